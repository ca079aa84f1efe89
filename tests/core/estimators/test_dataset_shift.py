"""A model refuses an image that it cannot map, names the cause, and accepts every image that it can map."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.files import box, nodata_of, read, write_raster, write_vector
from support.scenes import shared, shared_scene, small_pixels, small_training

from thematica import core

STORED = Path(__file__).parents[2] / "stored_models"
QUIET = core.Feedback(on_warning=len)


def applied(model, pixels, folder, **options):
    core.apply_model(write_raster(folder / "new.tif", pixels), model, folder / "new_map.tif", feedback=QUIET, **options)
    return read(folder / "new_map.tif")


def trained(pixels, folder, method="maximumlikelihood", **options):
    image, training = write_raster(folder / "old.tif", pixels), small_training(folder / "old.gpkg")
    core.classify(image, training, "class", folder / "old_map.tif", method, model=folder / "model.npz", **options)
    return folder / "model.npz"


def three_covers(means=((300, 400, 250, 200), (250, 450, 250, 3000), (1600, 2000, 2300, 2900)), widths=(30,) * 3):
    """Well separated classes, side by side."""
    random = np.random.default_rng(sum(widths[:1]))
    parts = [random.normal(mean, 40, (60, width, len(mean))) for mean, width in zip(means, widths)]
    return np.concatenate(parts, axis=1).transpose(2, 0, 1).astype(np.float32)


@pytest.fixture(scope="module", params=["maximumlikelihood", "randomforest"])
def amazon(request, tmp_path_factory):
    """The model, the pixels and their map."""
    folder = tmp_path_factory.mktemp("amazon")
    scene = shared_scene("amazon_sentinel2", folder)
    core.classify(*scene.arguments, folder / "map.tif", request.param, model=folder / "model.npz", feedback=QUIET)
    return core.load_model(folder / "model.npz"), read(scene.image).astype(np.float32), read(folder / "map.tif")


def test_a_sentinel_2_offset_is_named_and_the_remedy_works(tmp_path):
    model = trained(three_covers(), tmp_path)
    with pytest.raises(core.ModelError, match=r"offset of about 1000 .*baseline 04\.00.*CHECK_UNITS") as caught:
        applied(model, three_covers() + 1000, tmp_path)
    assert not (tmp_path / "new_map.tif").exists()
    scale, offset = map(float, re.search(r"scale of (\S+) and an offset of (\S+),", str(caught.value)).groups())
    core.stack_bands([tmp_path / "new.tif"], tmp_path / "fixed.vrt", scale=scale, offset=offset)
    core.apply_model(tmp_path / "fixed.vrt", model, tmp_path / "fixed.tif", feedback=QUIET)
    assert np.array_equal(read(tmp_path / "fixed.tif"), read(tmp_path / "old_map.tif"))
    assert applied(model, three_covers() + 1000, tmp_path, check_units=False).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda pixels: pixels + 1000, "offset of about 1000 "),
        (lambda pixels: pixels - 1000, "offset of about -1000 "),
        (lambda pixels: pixels[:, 120:] + 1000, "offset of about 1000 "),
        (lambda pixels: pixels * 2, "gain.* about 2 times"),
        (lambda pixels: pixels / 10_000, r"gain.* about 0\.0001 times"),
        (lambda pixels: (pixels - 1000) / 10_000, r"gain.* about 0\.0001, with an offset of about -0\.1\."),
        (lambda pixels: pixels[::-1], "band order.* 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1"),
        (lambda pixels: np.roll(pixels, 3, axis=0), "band order.* 4, 5, 6, 7, 8, 9, 10, 11, 12, 1, 2, 3"),
    ],
)
def test_the_cause_is_named_on_a_real_scene(amazon, change, cause, tmp_path):
    with pytest.raises(core.ModelError, match=cause):
        applied(amazon[0], change(amazon[1]), tmp_path)


def test_components_without_a_description_are_refused(amazon, tmp_path):
    core.principal_components(write_raster(tmp_path / "image.tif", amazon[1]), tmp_path / "pc.tif")
    with pytest.raises(core.ModelError, match="components"):
        applied(amazon[0], read(tmp_path / "pc.tif"), tmp_path)


def test_crops_clouds_and_noise_are_accepted_on_a_real_scene(amazon, tmp_path):
    model, pixels, expected = amazon
    for code in np.unique(expected):
        assert (applied(model, pixels[:, expected == code][:, None, :200], tmp_path) == code).all()
    for window in (np.s_[:12, :12], np.s_[100:130, 20:50], np.s_[200:, :], np.s_[50:51, 60:61]):
        assert np.array_equal(applied(model, pixels[(..., *window)], tmp_path).ravel(), expected[window].ravel())
    cloudy = pixels.copy()
    cloudy[:, 100:] = np.random.default_rng(0).normal(8000, 500, cloudy[0, 100:].shape)
    assert np.array_equal(applied(model, cloudy, tmp_path)[:100], expected[:100])
    applied(model, pixels * 1.01 + np.random.default_rng(0).normal(0, 20, pixels.shape), tmp_path)


def test_a_hazy_date_is_refused_with_the_remedy(tmp_path):
    folder = shared("data", "two_dates", "chiapas")
    first, second = sorted(folder.glob("*.gtif"))
    model = core.classify(
        first, folder / "training_data.shp", "class", tmp_path / "map.tif", "randomforest", bands=range(1, 7)
    ).model
    with pytest.raises(core.ModelError, match=r"another date.*Train on this image"):
        core.apply_model(second, model, tmp_path / "later.tif")
    core.apply_model(first, model, tmp_path / "again.tif")


@pytest.mark.parametrize("means", [np.eye(3) * 500 + 200, np.arange(1, 4)[:, None] * np.full(3, 500)])
@pytest.mark.parametrize("widths", [(3, 20, 67), (0, 0, 90), (0, 88, 2)])
def test_other_class_shares_are_not_taken_for_an_offset_or_a_band_order(means, widths, tmp_path):
    """One class is exactly another with an offset, or with its bands in another order."""
    image = write_raster(tmp_path / "old.tif", three_covers(means, (67, 20, 3)))
    areas = [box(column, 5, 3, 30) for column in (10, 70, 87)]
    training = write_vector(tmp_path / "old.gpkg", areas, code=[1, 2, 3])
    model = core.classify(image, training, "code", tmp_path / "map.tif").model
    assert (applied(model, three_covers(means, widths), tmp_path) == np.repeat([1, 2, 3], widths)).all()


@pytest.mark.parametrize(("method", "offset"), [("spectralangle", 0), ("correlation", 5000)])
def test_a_change_that_the_method_ignores_is_accepted(method, offset, tmp_path):
    model = trained(three_covers(), tmp_path, method)
    for columns in (slice(None), slice(40, 50)):
        result = applied(model, three_covers()[..., columns] * 1e4 + offset * 1e4, tmp_path)
        assert np.array_equal(result, read(tmp_path / "old_map.tif")[:, columns])
    with pytest.raises(core.ModelError, match="band order"):
        applied(model, three_covers()[::-1], tmp_path)


def test_a_mask_limits_what_is_judged(tmp_path):
    model, cloudy = trained(three_covers(), tmp_path), three_covers()
    cloudy[:, 4:] += 9000
    with pytest.raises(core.ModelError):
        applied(model, cloudy, tmp_path)
    applied(model, cloudy, tmp_path, mask=write_vector(tmp_path / "clear.gpkg", [box(0, 0, 90, 4)]))
    applied(model, cloudy, tmp_path, mask_raster=write_raster(tmp_path / "clear.tif", np.uint8(cloudy[0] < 5000)))


@pytest.mark.parametrize("masked", [False, True])
def test_the_training_image_is_accepted_whatever_else_it_holds(masked, tmp_path, tiny_windows):
    pixels = np.random.default_rng(0).uniform(4000, 60_000, (4, 200, 150)).astype(np.uint16)
    pixels[:, :60, :90] = small_pixels()
    mask = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 20, 10)]) if masked else None
    applied(trained(pixels, tmp_path, mask=mask), pixels, tmp_path)


def test_the_record_does_not_depend_on_storage_or_threads(scene, tmp_path, tiny_windows):
    pixels, records = np.tile(small_pixels(), (1, 2, 2)) + np.arange(180, dtype=np.uint16), []
    for options in ((), ("TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=16")):
        image = write_raster(tmp_path / "image.tif", pixels, options=options)
        result = core.classify(image, scene.training, "class", tmp_path / "map.tif", smoothing=len(options))
        records.append(result.model.spectra)
    assert np.array_equal(records[0].image, records[1].image)
    assert not set(map(tuple, records[0].classes)) & set(map(tuple, result.samples.values))


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_gives_a_map_or_a_refusal_and_accepts_its_own_image(seed, tmp_path):
    random = np.random.default_rng(seed)
    bands = random.choice([1, 2, 3, 30])
    pixels = three_covers(random.uniform(0, 1000, (3, bands))).astype(float) * random.choice([1e-12, 1, 1e12])
    pixels += random.choice([0, 1e6]) * pixels.std()
    pixels[1:2] = pixels[1:2] * (seed % 2)
    model = trained(pixels, tmp_path, "minimumdistance", feedback=QUIET)
    for part in (pixels, pixels[:, 30:], pixels[:, :3, :3]):
        applied(model, part, tmp_path)
    for other in (np.ones_like(pixels), -pixels, pixels * 1e200, pixels[:, :1, :1] * 7):
        try:
            applied(model, other, tmp_path)
        except core.ModelError as error:
            assert not re.search(r"\b(nan|inf)\b", str(error))


def test_transforms_and_suggestions_are_checked_too(scene, tmp_path):
    shifted = write_raster(tmp_path / "shifted.tif", small_pixels() + 1000)
    for model in (
        core.principal_components(scene.image, tmp_path / "pc.tif"),
        core.fisher_transform(*scene.arguments, tmp_path / "fisher.tif"),
        core.refine_training(*scene.arguments, feedback=QUIET).model,
    ):
        applied(model, small_pixels(), tmp_path)
        applied(model, small_pixels()[:, :10, :10], tmp_path)
        with pytest.raises(core.ModelError, match="offset of about 1000"):
            core.apply_model(shifted, model, tmp_path / "out.tif")
    with pytest.raises(core.ModelError, match="offset of about 1000"):
        core.suggest_samples(shifted, model)


def test_the_zero_fill_rule_is_that_of_training(scene, tmp_path):
    pixels = small_pixels()
    pixels[:, :2] = 0
    for rule in (True, False):
        image = core.Raster(scene.image, zero_fill=rule)
        core.classify(image, scene.training, "class", tmp_path / "map.tif", model=tmp_path / "model.npz")
        result = applied(tmp_path / "model.npz", pixels, tmp_path)
        assert (result[:2] == nodata_of(tmp_path / "new_map.tif")).all() == rule


def test_a_format_1_model_stays_one_and_maps_as_before(tmp_path):
    core.save_model(core.load_model(STORED / "v1" / "maximumlikelihood.npz"), tmp_path / "saved.npz")
    old, new = (np.load(path) for path in (STORED / "v1" / "maximumlikelihood.npz", tmp_path / "saved.npz"))
    assert json.loads(old["header"].tobytes()) == json.loads(new["header"].tobytes())
    pixels = read(STORED / "image.tif") + 1000
    pixels[:, :2] = 0
    assert (applied(tmp_path / "saved.npz", pixels, tmp_path) != nodata_of(tmp_path / "new_map.tif")).all()


def test_through_processing(run, tmp_path):
    from qgis.core import QgsProcessingException

    image, training = write_raster(tmp_path / "old.tif", three_covers()), small_training(tmp_path / "old.gpkg")
    model, output = str(tmp_path / "model.npz"), str(tmp_path / "map.tif")
    run("maximumlikelihood", INPUT=image, TRAINING=training, CLASS_FIELD="class", OUTPUT=output, MODEL=model)
    shifted = write_raster(tmp_path / "new.tif", three_covers() + 1000)
    with pytest.raises(QgsProcessingException, match="offset of about 1000"):
        run("applymodel", INPUT=shifted, MODEL=model, OUTPUT=output)
    run("applymodel", INPUT=shifted, MODEL=model, OUTPUT=output, CHECK_UNITS=False)


def test_values_from_0_to_1_are_not_taken_for_the_shadows_of_an_8_bit_image(tmp_path):
    pixels = (three_covers()[1:] / 14).clip(1, 255)
    pixels[:, -3:] = 1
    with pytest.raises(core.ModelError, match="gain"):
        applied(trained(pixels, tmp_path), pixels[:, :20, 25:40] / 255, tmp_path)
