"""Detecting change between two images: on real pairs, and on real images with known differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal
from support.feedback import Recorder
from support.files import box, read, snapshot, write_raster, write_vector
from support.scenes import shared
from support.two_dates import chiapas, clouded, landscape, later

from thematica import core
from thematica.core.change.detection import ChangeDetector, two_means_split

PATCH = np.s_[10:30, 20:60]
NODATA = 255


def kappa(mapped, truth):
    """Of the labelled pixels. 1 is unchanged and 2 is changed."""
    found, true = mapped[truth > 0] == 2, truth[truth > 0] == 2
    chance = found.mean() * true.mean() + (1 - found.mean()) * (1 - true.mean())
    return (np.mean(found == true) - chance) / (1 - chance)


def pair(patch=PATCH):
    """Two dates with other gains and offsets, and the truth. The patch has become a new surface."""
    before, truth = landscape(), np.ones((80, 100), np.uint8)
    after, truth[patch] = before.copy(), 2
    surfaces = np.random.default_rng(5).uniform(-300, 300, (4, 80, 100)) + np.array(
        [[[3500]], [[400]], [[3500]], [[400]]]
    )
    after[(..., *patch)] = surfaces[(..., *patch)]
    return before, later(after), truth


@pytest.fixture
def detect(tmp_path, log):
    def run(before, after, **options):
        run.result = core.detect_change(before, after, tmp_path / "change.tif", feedback=log, **options)
        return read(tmp_path / "change.tif")

    return run


def test_the_map_its_magnitude_and_its_areas(detect, tmp_path, tiny_windows, log):
    before, after, truth = pair()
    before[1, 0], after[2, :, 0], truth[0], truth[:, 0] = np.nan, -1e30, NODATA, NODATA
    files = write_raster(tmp_path / "a.tif", before), write_raster(tmp_path / "b.tif", after, nodata=-1e30)
    assert np.array_equal(detect(*files, magnitude=tmp_path / "m.tif"), truth) and not log.warned
    magnitude = read(tmp_path / "m.tif")
    assert np.array_equal(np.where(np.isnan(magnitude), NODATA, 1 + (magnitude > detect.result.threshold)), truth)
    assert detect.result.table().column("pixels") == [79 * 99 - 800, 800]
    assert detect.result.changed_hectares == pytest.approx(8 / 0.9996**2, rel=1e-6)
    assert np.array_equal(detect(*files, threshold=0.5) == 2, magnitude > 0.5) and detect.result.threshold == 0.5


def test_magnitudes_follow_their_formula(log):
    before, after = (each.reshape(4, -1) for each in pair()[:2])
    detector = ChangeDetector.fit(before.T, after.T, log)
    first, second = ((x.T - mean) @ axes.T for x, mean, axes in zip((before, after), detector.centres, detector.axes))
    nearer = np.minimum((first**2).sum(axis=1), (second**2).sum(axis=1))
    expected = np.linalg.norm(first + second, axis=1) / np.sqrt(np.maximum(nearer / detector.usual_squares, 1))
    np.testing.assert_allclose(detector.magnitudes(before, after), expected, rtol=1e-6)


@given(st.integers(0, 999), st.integers(2, 40))
def test_the_split_has_the_least_variance_within_its_groups(seed, size):
    values = np.random.default_rng(seed).lognormal(size=size)

    def squares(limit):
        return sum(part.var() * len(part) for part in (values[values <= limit], values[values > limit]))

    assert squares(two_means_split(values)) == pytest.approx(min(map(squares, np.sort(values)[:-1])))


def test_units_band_order_and_useless_bands_do_not_matter(detect, tmp_path):
    before, after, truth = pair()
    detect(before, after, magnitude=tmp_path / "plain.tif")
    other = after[[2, 0, 3, 1]] * np.array([1e-6, 5, 1, 300])[:, None, None] + 1e4
    detect(np.concatenate([before, np.full((1, 80, 100), 7)]), other, magnitude=tmp_path / "other.tif")
    np.testing.assert_allclose(read(tmp_path / "other.tif"), read(tmp_path / "plain.tif"), rtol=1e-3, atol=1e-3)
    assert kappa(detect(before, after[:3]), truth) > 0.99
    stack = np.concatenate([before, after])
    assert np.array_equal(detect(stack, stack, before_bands=[1, 2, 3, 4], after_bands=[5, 6, 7, 8]), truth)


def test_a_repeated_band_does_not_matter(detect, tmp_path):
    before, after, _ = pair()
    detect(before, after, magnitude=tmp_path / "plain.tif")
    detect(before[[0, 0, 1, 2, 3]], after[[0, 1, 2, 3, 3, 3]], magnitude=tmp_path / "other.tif")
    np.testing.assert_allclose(read(tmp_path / "other.tif"), read(tmp_path / "plain.tif"), rtol=1e-5)


@pytest.mark.parametrize("sides", [[1], [0, 1]], ids=["one date", "both dates"])
@pytest.mark.parametrize(
    ("fill", "kind", "units"), [(-9999, "int16", (1e-4, -0.1)), (65535, "uint16", None), (-3.4e38, "float32", None)]
)
def test_undeclared_fill_is_nodata(fill, kind, units, sides, detect, tmp_path, log):
    *images, truth = pair()
    images = np.array(images).astype(kind)
    images[sides, :, 60:], truth[60:] = fill, NODATA
    files = [write_raster(tmp_path / f"{n}.tif", each, units=units) for n, each in enumerate(images)]
    assert np.array_equal(detect(*files), truth) and f"'1.tif' has the value {fill:g}," in log.warned[-1]


@pytest.mark.parametrize("sides", [[0], [1], [0, 1]], ids=["earlier", "later", "both"])
@pytest.mark.parametrize(("value", "bands"), [(255, 4), (255, 2), (0, 2), (0, 4)])
def test_a_black_or_white_border_is_nodata(value, bands, sides, detect, log):
    *images, truth = pair()
    images = np.clip(np.array(images)[:, :bands] / 22, 1, 254).astype(np.uint8)
    expected, border = detect(*images), np.add(*np.indices(truth.shape)) > 125
    images[sides] = np.where(border, value, images[sides])
    mapped = detect(*images)
    assert np.array_equal(mapped == NODATA, border) and np.mean(mapped[~border] == expected[~border]) > 0.995
    assert "are mapped as changed" not in log.text


@pytest.mark.parametrize("patch", [np.s_[40:60, 30:70], np.s_[-8:, -8:]], ids=["inside", "at a corner"])
def test_a_white_patch_is_change_with_a_warning(patch, detect, log):
    images = np.clip(np.array(pair()[:2]) / 30, 1, 254).astype(np.uint8)
    images[(1, ..., *patch)] = 255
    assert (detect(*images)[patch] == 2).all() and "are 255 in every band of 'later image'" in log.text


def by_otsu(before, after):
    """The difference of the standardised bands, split by Otsu's threshold."""
    difference = np.abs(np.subtract(*((each - each.mean()) / each.std() for each in (before, after))))
    limits = np.linspace(difference.min(), difference.max(), 256)[:-1]
    parts = [(difference[difference <= each], difference[difference > each]) for each in limits]
    return 1 + (difference > limits[np.argmin([a.var() * len(a) + b.var() * len(b) for a, b in parts])])


def pasted(image, share):
    """The first pixels become other surfaces of the same image, at least 1.5 standard deviations away."""
    pixels, generator = image.reshape(len(image), -1), np.random.default_rng(0)
    scaled, result, truth = pixels / pixels.std(axis=1, keepdims=True), pixels.copy(), np.ones(pixels.shape[1])
    for _ in range(100):
        left = np.flatnonzero(truth[: int(share * len(truth))] == 1)
        donors = generator.integers(len(truth), size=len(left))
        differs = np.square(scaled[:, left] - scaled[:, donors]).mean(axis=0) > 1.5**2
        result[:, left[differs]], truth[left[differs]] = pixels[:, donors[differs]], 2
    return result.reshape(image.shape), truth.reshape(image.shape[1:])


@pytest.mark.parametrize("band", ["NDVI", *range(6)])
def test_one_band_of_taizhou_is_as_good_as_a_difference(band, detect):
    folder = shared("data", "two_dates", "taizhou")
    images, truth = [read(folder / name).astype(float) for name in ("2000TM", "2003TM")], read(folder / "reference.tif")
    images = [(each[3] - each[2]) / (each[3] + each[2]) if band == "NDVI" else each[band] for each in images]
    assert kappa(detect(*images), truth) > kappa(by_otsu(*images), truth) - (0.07 if band == 3 else 0.02)


@pytest.mark.parametrize("share", [0.01, 0.05, 0.2, 0.4])
def test_pasted_change_in_two_real_dates_of_ndvi(share, detect):
    dates = read(shared("data", "quality", "slovenia", "image.tif")).reshape(5, 13, 101, 100)[2:4].astype(float)
    before, after = (dates[:, 7] - dates[:, 3]) / (dates[:, 7] + dates[:, 3])
    assert np.mean(detect(before, after) == 2) < 0.025
    [after], truth = pasted(after[None], share)
    assert kappa(detect(before, after), truth) > kappa(by_otsu(before, after), truth)


@pytest.mark.parametrize("share", [0.01, 0.2, 0.6])
def test_pasted_change_in_two_real_dates(share, detect):
    dates = read(shared("data", "quality", "slovenia", "image.tif")).reshape(5, 13, 101, 100).astype(float)
    after, truth = pasted(dates[3], share)
    assert kappa(detect(dates[2], after), truth) > 0.9


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_one_band_with_a_sea(share, noise, detect):
    before, sea = landscape(1, (200, 100))[0], np.s_[1 : 1 + int(share * 200)]
    before[sea] = 100
    after = later(before[None], 30)[0]
    before[sea], after[sea] = np.random.default_rng(0).normal(100, noise, (2, *before[sea].shape))
    assert np.mean(detect(before, after) == 2) < 0.002
    after[-4:] += 3000
    mapped = detect(before, after)
    assert np.mean(mapped[-4:] == 2) > 0.99 and np.mean(mapped[:-4] == 2) < 0.002


def test_one_band_that_is_the_same_or_unrelated(detect):
    before = landscape()[0]
    assert (detect(before, before) == 1).all() and (detect(before, 9 - before) == 1).all()
    with pytest.raises(core.InputError, match="little better than by chance"):
        detect(before, before[::-1])


def test_a_uniform_bright_patch_is_change_and_not_fill(detect):
    before, after, truth = pair()
    after[(..., *PATCH)] = 16_000
    assert np.array_equal(detect(before, after), truth)


def test_a_later_image_in_another_crs(detect, tmp_path):
    before, after, truth = pair()
    second = write_raster(tmp_path / "b.tif", after[:, :60], nodata=-1)
    gdal.Warp(str(tmp_path / "warped.tif"), second, dstSRS="EPSG:4326", xRes=3e-5, yRes=3e-5).FlushCache()
    truth[60:] = NODATA
    assert np.array_equal(detect(write_raster(tmp_path / "a.tif", before), tmp_path / "warped.tif"), truth)


@pytest.mark.parametrize("patch", [np.s_[:2, :3], np.s_[:56, :]], ids=["six pixels", "most of the scene"])
def test_little_or_much_change(patch, detect):
    before, after, truth = pair(patch)
    assert np.array_equal(detect(before, after), truth)


def test_clouds_and_masks(detect, tmp_path, log):
    before, after, truth = pair()
    after, cloud = clouded(after, np.s_[50:70, :]), np.zeros((1, 80, 100))
    cloud[:, 50:70] = 1
    assert np.array_equal(detect(before, after), np.where(cloud[0], 2, truth))  # they do not hide the real change

    expected, flagged = np.where(cloud[0], NODATA, truth), np.concatenate([after, cloud * 4])
    first = write_raster(tmp_path / "a.tif", before)
    named = write_raster(tmp_path / "b.tif", flagged, names=["", "", "", "", "Fmask"])
    assert np.array_equal(detect(first, named), expected)
    assert np.array_equal(detect(first, named, after_bands=[1, 2, 3, 4]), expected)
    assert np.array_equal(detect(first, after, clouds=[cloud * 0, cloud]), expected)
    assert np.array_equal(detect(first, after, mask_raster=1 - cloud), expected)
    polygons = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 100, 50), box(0, 70, 100, 10)])
    assert np.array_equal(detect(first, after, mask=polygons), expected)
    assert np.array_equal(detect(first, flagged), np.where(cloud[0], 2, truth)) and "CLOUD_BAND) to 5" in log.text


def test_terrain_is_not_used(detect, tmp_path, log):
    before, after, truth = pair()
    heights = np.random.default_rng(0).uniform(0, 99, (1, 80, 100))
    files = [
        write_raster(
            tmp_path / f"{n}.tif", np.concatenate([each, heights + n * 500 * (heights > 95)]), names=[*"abcd", "DEM"]
        )
        for n, each in enumerate((before, after))
    ]
    assert np.array_equal(detect(*files), truth) and "are not used: 'DEM'" in log.text


def test_two_images_of_noise_show_no_change(detect, log):
    assert np.mean(detect(*np.random.default_rng(0).normal(100, 5, (2, 4, 80, 100))) == 2) < 0.001
    assert "agree poorly" in log.text


def test_images_that_cannot_be_compared(tmp_path, log):
    before, after, _ = pair()
    first, far = (
        write_raster(tmp_path / "a.tif", before),
        write_raster(tmp_path / "far.tif", after, (0, 10, 0, 0, 0, -10)),
    )
    unrelated = np.random.default_rng(0).lognormal(size=(2, 4, 80, 100))
    core.change_matrix(*[(before[0] > 1500).astype(np.uint8)] * 2, tmp_path / "map.tif", feedback=log)
    earlier = snapshot(tmp_path)
    for images, options, message in [
        ((first, far), {}, "does not overlap"),
        ((first, tmp_path / "map.tif"), {}, "is a classified map"),
        ((first, after[0] // 1000), {}, "seems to be a map or a mask"),
        ((first, after * 0 + 5), {}, "'later image' has the same values everywhere"),
        ((first, after * np.array([1, np.nan, 1, 1])[:, None, None]), {}, "Band 2"),
        ((before[:, :5, :5], after[:, :5, :5]), {}, "25 valid pixels in common"),
        (unrelated, {}, "little better than by chance"),
        ((first, after), {"threshold": 0}, "'Threshold' cannot be 0"),
        ((first, after), {"clouds": [after[0]]}, "2 images but 1 cloud mask"),
    ]:
        with pytest.raises(core.InputError, match=message):
            core.detect_change(*images, tmp_path / "c.tif", feedback=log, **options)
    with pytest.raises(core.Cancelled):
        core.detect_change(first, after, tmp_path / "c.tif", feedback=Recorder(cancel_at=0.3))
    assert snapshot(tmp_path) == earlier


@pytest.mark.parametrize("is_same", [True, False])
def test_the_report(is_same, detect, tmp_path):
    before, after, _ = pair()
    detect(before, before if is_same else after, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 1 and (">0.0%" if is_same else ">10.0%") in page


def test_taizhou(detect, log):
    folder = shared("data", "two_dates", "taizhou")
    mapped, truth = detect(folder / "2000TM", folder / "2003TM"), read(folder / "reference.tif")
    assert kappa(mapped, truth) >= 0.93 and not log.warned
    # The real pair without its real change
    assert np.mean(detect(folder / "2000TM", folder / "2003TM", mask_raster=truth == 1)[truth == 1] == 2) < 0.005


def test_an_unchanged_town_in_a_forest(detect):
    image = read(shared("data", "amazon_sentinel2", "image.tif"))
    noisy = image * np.random.default_rng(0).normal(1, 0.03, image.shape)  # the bright town gets the most noise
    assert np.mean(detect(image, noisy) == 2) < 0.02


def test_chiapas_with_its_clouds(detect, log):
    first, second, _, _ = chiapas()
    fmask = read(second)[7]
    mapped = detect(first, second, cloud_band=8, cloud_type="fmask")
    assert np.array_equal(mapped == NODATA, fmask > 1) and detect.result.changed_share < 0.05
    assert "another season" in log.warned[0]


def test_slovenia_within_one_summer(detect):
    dates = read(shared("data", "quality", "slovenia", "image.tif")).reshape(5, 13, 101, 100)
    for first, second in ((2, 3), (3, 4), (2, 4)):  # the clear dates
        assert np.mean(detect(dates[first], dates[second]) == 2) < 0.025
    cleared, truth = dates[3].copy(), np.ones((101, 100))
    cleared[:, 30:36, 10:16], truth[30:36, 10:16] = cleared[:, 42:48, 62:68], 2  # a meadow in place of forest
    assert kappa(detect(dates[2], cleared), truth) > 0.8


DIFFERENCES = {
    "none": lambda image, noise: image,
    "gain and offset": lambda image, noise: 0.8 * image + 7,
    "noise": lambda image, noise: 1.2 * image + 0.1 * noise,
    "curvature": lambda image, noise: (image / image.max()) ** 0.8 * image.max() + 0.02 * noise,
    "shift": lambda image, noise: 0.7 * image + 0.3 * np.roll(image, 1, axis=1) + 0.03 * noise,
    "uneven haze": lambda image, noise: image + image.std(axis=(1, 2), keepdims=True) * np.linspace(0, 0.5, 150),
}


@pytest.mark.parametrize("difference", DIFFERENCES)
@pytest.mark.parametrize("path", ["two_dates/taizhou/2000TM", "amazon_sentinel2/image.tif"])
@pytest.mark.parametrize("bands", [np.s_[:6], np.s_[3:4]], ids=["six bands", "one band"])
def test_no_real_change_gives_almost_none(bands, path, difference, detect):
    image = read(shared("data", path))[bands, :150, :150].astype(float)
    noise = np.random.default_rng(0).normal(size=image.shape) * image.std(axis=(1, 2), keepdims=True)
    assert np.mean(detect(image, np.rint(DIFFERENCES[difference](image, noise))) == 2) < 0.005
