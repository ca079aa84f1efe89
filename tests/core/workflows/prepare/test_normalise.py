from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal
from support.feedback import Recorder
from support.files import TRANSFORM, band_names, box, read, snapshot, write_raster, write_vector
from support.scenes import shared, small_pixels
from support.two_dates import GAINS, OFFSETS, chiapas, clouded, landscape, later

from thematica import core
from thematica.core.estimators.spatial import SpatialClassifier
from thematica.core.io.raster import pixel_sample
from thematica.core.io.raster.image import describe_image
from thematica.core.workflows import radiometry

GROUND = landscape()
ELSEWHERE = (600_000.0, *TRANSFORM[1:])


@pytest.fixture
def match(tmp_path, log):
    """Normalises pixels to others. The dictionaries are arguments of `write_raster`."""

    def call(pixels, reference=GROUND, own=(), other=(), **options):
        image = write_raster(tmp_path / "image.tif", pixels, **dict(own))
        target = write_raster(tmp_path / "reference.tif", reference, **dict(other))
        call.result = core.normalise(image, target, tmp_path / "out.tif", feedback=log, **options)
        return read(tmp_path / "out.tif")

    return call


def error(found, expected=GROUND):
    return np.abs(found - expected).mean()


def test_the_output_is_the_gain_and_offset_that_are_reported(match, log):
    pixels = later(GROUND).round().astype("uint16")
    pixels[2, 5, 5] = 0
    found, result = match(pixels, own={"nodata": 0}), match.result
    assert np.allclose(result.gains, 1 / GAINS, rtol=0.01) and np.allclose(result.offsets, -OFFSETS / GAINS, atol=25)
    expected = (pixels * result.gains[:, None, None] + result.offsets[:, None, None]).astype("float32")
    expected[:, 5, 5] = np.nan
    assert np.array_equal(found, expected, equal_nan=True) and result.method == "irmad" and not log.warned


def changed():
    ground = GROUND.copy()
    ground[:, :56] = landscape(seed=5)[:, :56]
    return later(ground), GROUND


def with_sea():
    ground = GROUND.copy()
    ground[:, :56] = np.random.default_rng(0).normal(200, 5, ground[:, :56].shape)
    image = later(ground)
    image[:, :56] = np.random.default_rng(1).normal(800, 15, ground[:, :56].shape)
    return image, ground


HARD = {
    "cloud": lambda: (clouded(later(GROUND), np.s_[:50, :]), GROUND),
    "saturated cloud": lambda: (clouded(later(GROUND), np.s_[:50, :], low=1), GROUND),
    "haze": lambda: (clouded(later(GROUND), np.s_[:32, :], 0, 0.2), GROUND),
    "cloud in both": lambda: (clouded(later(GROUND), np.s_[:25, :]), clouded(GROUND, np.s_[30:50, :])),
    "change": changed,
    "sea": with_sea,
}


@pytest.mark.parametrize("case", HARD)
def test_most_of_the_image_may_be_unusable(case, match):
    assert error(match(*HARD[case]())[:, 56:], GROUND[:, 56:]) < 9  # the noise alone gives 8


@pytest.mark.parametrize("bands", [1, 2, 200])
def test_any_number_of_bands(bands, match):
    ground = landscape(bands)
    assert error(match(clouded(later(ground), np.s_[:20, :]), ground).reshape(ground.shape)[:, 20:], ground[:, 20:]) < 9


@pytest.mark.parametrize("method", ["irmad", "statistics"])
@pytest.mark.parametrize("pixels", [GROUND, (GROUND // 40).astype("uint8"), GROUND * 1e-9, GROUND + 1e9])
def test_an_image_matches_itself(method, pixels, match, log):
    assert np.allclose(match(pixels, pixels, method=method), pixels, rtol=1e-6, atol=0) and not log.warned


@pytest.mark.parametrize("method", ["irmad", "statistics"])
def test_constant_repeated_quality_and_terrain_bands(method, match, log):
    flags, height = np.zeros((2, 80, 100)), landscape(1, seed=7)
    flags[0, :10], flags[1, 70:] = 4, 2
    image = np.concatenate([later(GROUND), later(GROUND)[:1], np.full((1, 80, 100), 7), flags[:1], height + 50])
    reference = np.concatenate([GROUND, GROUND[:1], np.full((1, 80, 100), 5), flags[1:], height])
    names = {"names": [""] * 7 + ["DEM"]}
    found = match(image, reference, names, names, method=method)
    assert error(found[:5], reference[:5]) < 9 and (found[5] == 5).all() and np.array_equal(found[6:], image[6:])
    assert not log.warned


def test_a_dead_band_is_named(match, log):
    pixels = later(GROUND)
    pixels[1] = 3
    assert (match(pixels)[1] == 3).all() and "constant in only one" in log.warned[0] and "'Band 2'" in log.warned[0]


def test_bands_are_matched_by_meaning_and_keep_it(match, log, tmp_path):
    image = np.concatenate([later(GROUND), landscape(1, seed=3)])
    own = {"names": ["B02", "B03", "B04", "B08", "B05"]}
    other = {"names": ["nir", "red", "green", "blue"], "units": (1e-4, 0)}
    assert error(match(image, GROUND[::-1], own, other), GROUND * 1e-4) < 9e-4
    assert band_names(tmp_path / "out.tif") == own["names"][:4] and "'B05'" in log.warned[0]
    assert [band.info.wavelength for band in describe_image(tmp_path / "out.tif").bands] == [
        band.info.wavelength for band in describe_image(tmp_path / "image.tif").bands[:4]
    ]


def test_the_colour_bands_are_tagged(match, tmp_path):
    names = {"names": ["blue", "green", "red", "nir"]}
    match(later(GROUND)[:4], GROUND[:4], own=names, other=names)
    bands = gdal.Info(str(tmp_path / "out.tif"), format="json")["bands"]
    assert [band["colorInterpretation"] for band in bands] == ["Blue", "Green", "Red", "Undefined"]


def test_bands_without_names_are_matched_by_position(match):
    assert error(match(later(GROUND), bands=[4, 2]), GROUND[[3, 1]]) < 9
    flags = np.ones((1, 80, 100))
    found = match(np.concatenate([flags, later(GROUND)]), own={"names": ["QA_PIXEL", "", "", "", ""]})
    assert error(found[1:]) < 9 and (found[0] == 1).all()


def test_bands_can_be_paired_by_hand(match):
    with pytest.raises(core.InputError, match=r"gives 4 bands.*gives 3.*Reference bands"):
        match(later(GROUND), GROUND[:3])
    assert error(match(later(GROUND), GROUND[2::-1], bands=[1, 3], reference_bands=[3, 1]), GROUND[[0, 2]]) < 9


@pytest.mark.parametrize("warp", ["-tr 5 5", "-t_srs EPSG:4326", "-te 500500 4999000 501500 4999800"])
def test_a_reference_on_another_grid(warp, tmp_path):
    ground = GROUND[:, :20, :25].repeat(4, axis=1).repeat(4, axis=2)
    gdal.Warp(str(tmp_path / "w.tif"), write_raster(tmp_path / "a.tif", ground), options=f"{warp} -dstnodata 0")
    result = core.normalise(write_raster(tmp_path / "b.tif", later(ground)), tmp_path / "w.tif", tmp_path / "out.tif")
    assert result.method == "irmad" and error(read(tmp_path / "out.tif"), ground) < 9


@pytest.mark.parametrize("cloudy_rows", [0, 20, 45])
def test_images_that_do_not_overlap_are_matched_by_statistics(cloudy_rows, match, log):
    pixels, reference = clouded(later(GROUND), np.s_[:cloudy_rows, :]), landscape(seed=4)
    assert error(match(pixels, reference, other={"transform": ELSEWHERE})[:, 45:], GROUND[:, 45:]) < 25
    assert match.result.method == "statistics" and "similar shares" in log.warned[0] and len(log.warned) == 1
    with pytest.raises(core.InputError, match=r"0 valid pixels in common.*Robust statistics"):
        match(pixels, reference, other={"transform": ELSEWHERE}, method="irmad")


def test_a_poor_fit_is_never_silent(match, log):
    with pytest.raises(core.InputError, match="No unchanged pixels"):
        match(landscape(seed=4))
    pixels = later(GROUND)
    pixels[2] = landscape(seed=4)[2]
    match(pixels)
    assert "poor" in log.warned[0] and "Band 3" in log.warned[0] and "Band 2" not in log.warned[0]
    match(np.random.default_rng(0).exponential(500, GROUND.shape), method="statistics")
    assert "differ in shape" in log.warned[1]


def test_a_mask_chooses_the_pixels_to_fit(match, tmp_path):
    pixels = later(GROUND)
    pixels[:, 10:] += 700
    inside = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 100, 10)])
    found = match(pixels, mask=inside)
    assert error(found[:, :10], GROUND[:, :10]) < 9 and np.isfinite(found).all() and match.result.pixels == 1000


def test_the_sample_does_not_depend_on_the_blocks(match, monkeypatch):
    monkeypatch.setattr(radiometry, "SAMPLE_PIXELS", 700)
    whole = match(later(GROUND))
    monkeypatch.setattr("thematica.core.io.raster.engine.WINDOW_PIXELS", 256)
    tiles = {"options": ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]}
    assert np.array_equal(match(later(GROUND), GROUND, tiles, tiles), whole) and match.result.pixels == 700


@pytest.fixture
def small_squares(monkeypatch):
    monkeypatch.setattr(pixel_sample, "TILE", 16)
    monkeypatch.setattr(pixel_sample, "SQUARES_PIXELS", GROUND[0].size // 4)
    monkeypatch.setattr(pixel_sample, "MIN_VALID_PIXELS", GROUND[0].size // 16)


def test_a_large_image_is_sampled_in_the_same_squares_however_it_is_stored(match, small_squares):
    results = []
    for options in ([], ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=32"]):
        assert error(match(later(GROUND), own={"options": options}, other={"options": options})) < 9
        results.append(match.result)
    assert results[0].pixels == results[1].pixels == pytest.approx(GROUND[0].size / 4, rel=0.1)
    assert np.array_equal(results[0].gains, results[1].gains)


def test_a_large_image_that_is_mostly_nodata_is_sampled_everywhere(match, small_squares):
    pixels = np.full(GROUND.shape, np.nan)
    pixels[:, 16:32] = later(GROUND)[:, 16:32]
    assert error(match(pixels)[:, 16:32], GROUND[:, 16:32]) < 9 and match.result.pixels == GROUND[0, 16:32].size


def test_equal_central_quantiles_give_no_huge_gain(match):
    pixels = np.random.default_rng(0).choice([0.1024, 0.3072, 0.512], GROUND.shape, p=[0.15, 0.7, 0.15])
    found = match(pixels, method="statistics")
    assert np.allclose(found.std(axis=(1, 2)), GROUND.std(axis=(1, 2)), rtol=0.5)


def test_arrays(tmp_path, log):
    assert core.normalise(later(GROUND), GROUND, tmp_path / "a.tif").method == "irmad"
    assert core.normalise(later(GROUND), GROUND[:, :70], tmp_path / "b.tif", feedback=log).method == "statistics"


def test_refusals_leave_no_output(scene, tmp_path):
    core.classify(scene.image, scene.training, "class", tmp_path / "map.tif")
    empty = small_pixels()
    empty[1] = 0
    cases = {
        "is a classified map": tmp_path / "map.tif",
        "'Band 2' is nodata everywhere": write_raster(tmp_path / "empty.tif", empty, nodata=0),
        "No measured band varies": write_raster(tmp_path / "flat.tif", np.ones_like(empty)),
        "25 valid pixels": write_raster(tmp_path / "tiny.tif", small_pixels()[:, :5, :5]),
    }
    before = snapshot(tmp_path)
    for message, reference in cases.items():
        with pytest.raises(core.InputError, match=message):
            core.normalise(scene.image, reference, tmp_path / "out.tif")
    with pytest.raises(core.OutputError):
        core.normalise(scene.image, tmp_path / "flat.tif", tmp_path / "flat.tif")
    with pytest.raises(core.Cancelled):
        core.normalise(scene.image, scene.image, tmp_path / "out.tif", feedback=Recorder(cancel_at=0.5))
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("method", ["irmad", "statistics"])
def test_the_report_gives_the_fit_and_keeps_names_as_text(method, match, tmp_path):
    names = {"names": ["<script>$a$", "b", "c", "d"]}
    match(later(GROUND), GROUND, names, names, method=method, report=tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    assert f"{match.result.gains[1]:.6g}" in page and "&lt;script&gt;$a$" in page and "<script>" not in page


def test_taizhou(tmp_path, log):
    folder = shared("data", "two_dates", "taizhou")
    core.normalise(folder / "2003TM", folder / "2000TM", tmp_path / "out.tif", feedback=log)
    reference, unchanged = read(folder / "2000TM").astype(float), read(folder / "reference.tif") == 1
    assert error(read(folder / "2003TM")[:, unchanged], reference[:, unchanged]) == pytest.approx(14.9, abs=0.05)
    # Regression on the labelled pixels themselves gives 4.1.
    assert error(read(tmp_path / "out.tif")[:, unchanged], reference[:, unchanged]) < 4.3 and not log.warned


@pytest.mark.parametrize("bands", [None, range(1, 7)])
def test_a_forest_of_1999_maps_chiapas_in_2002(bands, tmp_path, log):
    first, second, training, labels = chiapas()
    model = core.classify(first, training, "id", tmp_path / "map.tif", "randomforest", bands=bands).model

    def accuracy(image, **options):
        core.apply_model(image, model, tmp_path / "later.tif", feedback=log, **options)
        return (read(tmp_path / "later.tif") == labels)[labels > 0].mean()

    with pytest.raises(core.ModelError, match=r"another date.*'Normalise image'.*REFERENCE.*NORMALISE"):
        accuracy(second)
    assert accuracy(second, check_units=False) < 0.15
    core.normalise(second, first, tmp_path / "matched.tif", feedback=log)
    assert np.array_equal(read(tmp_path / "matched.tif")[7], read(second)[7]) and "poor" in log.warned[0]
    assert accuracy(tmp_path / "matched.tif") >= 0.7
    assert accuracy(second, reference=first) >= 0.7
    assert accuracy(second, normalise=True) >= 0.69  # what matching the quartiles of both whole images gives


class TestApplyModel:
    @pytest.fixture
    def trained(self, scene, tmp_path):
        core.classify(scene.image, scene.training, "class", tmp_path / "map.tif", model=tmp_path / "model.npz")
        hazy = write_raster(tmp_path / "hazy.tif", later(small_pixels(), noise=0), units=(0.5, 10))
        return tmp_path / "model.npz", hazy, read(tmp_path / "map.tif")

    def test_with_and_without_a_reference(self, trained, scene, tmp_path):
        model, hazy, expected = trained
        with pytest.raises(core.ModelError, match="Normalise image"):
            core.apply_model(hazy, model, tmp_path / "a.tif")
        core.apply_model(hazy, model, tmp_path / "a.tif", reference=scene.image)
        core.apply_model(hazy, model, tmp_path / "b.tif", normalise=True)
        assert np.array_equal(read(tmp_path / "a.tif"), expected)
        assert (read(tmp_path / "b.tif") == expected).mean() > 0.97

    def test_spatial_features_are_made_from_the_normalised_values(self, trained, scene, tmp_path):
        model = core.classify(*scene.arguments, tmp_path / "s.tif", SpatialClassifier(core.Fisher())).model
        core.apply_model(trained[1], model, tmp_path / "a.tif", reference=scene.image)
        assert np.array_equal(read(tmp_path / "a.tif"), read(tmp_path / "s.tif"))

    def test_the_training_image_is_left_as_it_is(self, trained, scene, tmp_path):
        core.apply_model(scene.image, trained[0], tmp_path / "a.tif", normalise=True)
        assert np.array_equal(read(tmp_path / "a.tif"), trained[2])

    def test_what_normalising_cannot_repair_is_refused(self, trained, scene, tmp_path):
        model, hazy, _ = trained
        with pytest.raises(core.ModelError, match="band order"):
            core.apply_model(small_pixels()[::-1], model, tmp_path / "a.tif", normalise=True)
        with pytest.raises(core.ModelError, match="even after normalising"):
            core.apply_model(scene.image, model, tmp_path / "a.tif", reference=hazy)
        with pytest.raises(core.OutputError):
            core.apply_model(hazy, model, scene.image, reference=scene.image)

    def test_a_model_without_a_sample_needs_a_reference(self, trained, scene, tmp_path):
        model, hazy = replace(core.load_model(trained[0]), spectra=None), trained[1]
        with pytest.raises(core.ModelError, match="REFERENCE"):
            core.apply_model(hazy, model, tmp_path / "a.tif", normalise=True)
        core.apply_model(hazy, model, tmp_path / "a.tif", reference=scene.image)
        assert np.array_equal(read(tmp_path / "a.tif"), trained[2])

    def test_on_a_cluster(self, trained, scene, tmp_path):
        pytest.importorskip("distributed")
        from support.cluster import local_cluster

        model, hazy, expected = trained
        core.apply_model(hazy, model, tmp_path / "here.tif", normalise=True)
        with local_cluster(tmp_path, 1) as cluster:
            core.apply_model(hazy, model, tmp_path / "a.tif", reference=scene.image, scheduler=cluster.address)
            core.apply_model(hazy, model, tmp_path / "b.tif", normalise=True, scheduler=cluster.address)
        assert np.array_equal(read(tmp_path / "a.tif"), expected)
        assert np.array_equal(read(tmp_path / "b.tif"), read(tmp_path / "here.tif"))
