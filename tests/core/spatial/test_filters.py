import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support.files import band_names, box, nodata_of, read, write_raster, write_vector
from support.scenes import NAMES, small_pixels

from thematica import core
from thematica.core.io.raster.maps import open_map, read_legend
from thematica.core.spatial.filters import window_sums

TILES = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]
EIGHT = np.ones((3, 3))


def plain_majority(values, voting, radius):
    result = values.copy()
    for row, column in np.argwhere(voting):
        near = np.s_[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1]
        codes, votes = np.unique(values[near][voting[near]], return_counts=True)
        leaders = codes[votes == votes.max()]
        result[row, column] = values[row, column] if values[row, column] in leaders else leaders[0]
    return result


def plain_smoothing(probabilities, radius):
    """With NaN for nodata."""
    known = np.nan_to_num(probabilities).astype(float)
    triangle = np.convolve(*[np.ones(2 * radius + 1)] * 2)
    means = np.array([ndimage.convolve(plane, np.outer(triangle, triangle), mode="constant") for plane in known])
    patches = [ndimage.label(plane >= 0.9, EIGHT)[0] for plane in np.nan_to_num(probabilities)]
    kept = np.any([(labels > 0) & (np.bincount(labels.ravel())[labels] >= 3) for labels in patches], axis=0)
    return np.where(kept | np.isnan(probabilities), probabilities, means / np.maximum(means.sum(axis=0), 1e-30))


@given(st.integers(0, 12), st.integers(0, 99))
def test_window_sums(radius, seed):
    values = np.random.default_rng(seed).integers(0, 99, (2, 30, 41))
    windows = np.lib.stride_tricks.sliding_window_view(values, (2 * radius + 1,) * 2, axis=(1, 2))
    assert np.array_equal(window_sums(values, radius), windows.sum(axis=(3, 4)))


@pytest.mark.parametrize(
    ("radius", "codes", "dtype"),
    [(1, [0, 1, 2], "uint8"), (2, [-7, 0, 300, 9], "float32"), (9, range(1, 140), "int16")],
)
def test_majority_at_seams_and_beside_nodata(tmp_path, tiny_windows, radius, codes, dtype):
    values = np.random.default_rng(0).choice([*codes, 200], (40, 50)).astype(dtype)
    core.majority_filter(
        write_raster(tmp_path / "map.tif", values, nodata=200, options=TILES), tmp_path / "o.tif", radius=radius
    )
    expected = np.where(values == 200, nodata_of(tmp_path / "o.tif"), plain_majority(values, values != 200, radius))
    assert np.array_equal(read(tmp_path / "o.tif"), expected)


@given(st.integers(0, 4), st.integers(0, 99), st.booleans())
def test_majority_of_an_array(radius, seed, masked):
    values = np.random.default_rng(seed).choice([-7, 0, 300, 200], (9, 12))
    gaps = values == 200
    given = np.ma.masked_array(values.copy(), gaps) if masked else np.where(gaps, np.nan, values)
    found = np.ma.masked_invalid(core.local_majority(given, radius))
    assert np.array_equal(found.filled(200), plain_majority(values, ~gaps, radius))
    assert np.array_equal(np.ma.masked_invalid(given).filled(200), values)


@given(st.integers(1, 4), st.integers(0, 99))
def test_smoothing_of_an_array(radius, seed):
    probabilities = np.random.default_rng(seed).dirichlet([0.2] * 3, (9, 12)).transpose(2, 0, 1).astype(np.float32)
    probabilities[:, 3:5, 6] = np.nan
    expected = plain_smoothing(probabilities, radius)
    assert core.local_probabilities(probabilities, radius) == pytest.approx(expected, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize(
    ("function", "array", "message"),
    [
        (core.local_majority, np.ones((2, 3, 3)), "height, width"),
        (core.local_majority, np.arange(1600).reshape(40, 40), "1,600 different values"),
        (core.local_probabilities, np.ones((3, 3)), "classes, height, width"),
        (core.local_probabilities, np.full((2, 3, 3), 50), "from 0 to 1"),
    ],
)
def test_unfit_arrays_are_refused(function, array, message):
    with pytest.raises(core.InputError, match=message):
        function(array)


def test_majority_keeps_names_colours_and_the_training_digest(scene, tmp_path):
    samples = core.classify(*scene.arguments, tmp_path / "map.tif", bands=[1]).samples
    core.majority_filter(tmp_path / "map.tif", tmp_path / "o.tif", minimum_size=5)
    assert read_legend(tmp_path / "o.tif") == read_legend(tmp_path / "map.tif")
    assert open_map(tmp_path / "o.tif", core.Feedback()).training_digest == samples.digest != ""


def test_the_sieve_spares_long_lines_nodata_and_unclassified_pixels(tmp_path):
    values = np.ones((20, 30), np.uint8)
    values[np.arange(20), np.arange(20)] = 2
    values[2:4, 20:22], values[10, 25], values[15, 25] = 3, 0, 255
    path = write_raster(tmp_path / "map.tif", values, nodata=255)
    (tmp_path / "map.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><CategoryNames><Category>Unclassified</Category>'
        "<Category>land</Category></CategoryNames></PAMRasterBand></PAMDataset>"
    )
    core.majority_filter(path, tmp_path / "o.tif", radius=0, minimum_size=5)
    assert np.array_equal(read(tmp_path / "o.tif"), np.where(values == 3, 1, values))
    assert (read_legend(tmp_path / "o.tif")[0].names, read_legend(tmp_path / "o.tif")[1]) == (("land", "2", "3"), 0)


def test_an_image_is_no_map(scene, tmp_path):
    with pytest.raises(core.InputError, match="has 4 bands"):
        core.majority_filter(scene.image, tmp_path / "o.tif")
    with pytest.raises(core.InputError, match="not a whole number"):
        core.majority_filter(write_raster(tmp_path / "ndvi.tif", np.full((3, 3), 0.5)), tmp_path / "o.tif")
    with pytest.raises(core.InputError, match="does not hold probabilities"):
        core.smooth_probabilities(write_raster(tmp_path / "b.tif", small_pixels()[:2]), tmp_path / "o.tif")


@pytest.mark.parametrize("radius", [1, 3])
def test_smoothing_in_one_pass_or_two_equals_scipy(scene, tmp_path, tiny_windows, log, radius):
    pixels = small_pixels()
    pixels[0, 12:20, 14:50] = 0
    arguments = write_raster(tmp_path / "holed.tif", pixels, nodata=0, options=TILES), scene.training, "class"
    paths = {name: tmp_path / f"{name}.tif" for name in ("raw", "p", "one", "two", "p1", "p2", "applied")}
    core.classify(*arguments, paths["raw"], bands=[1, 4], scores=paths["p"], feedback=log)
    core.classify(
        *arguments, paths["one"], bands=[1, 4], scores=paths["p1"], smoothing=radius, model=tmp_path / "m.npz"
    )
    core.smooth_probabilities(paths["p"], paths["two"], radius=radius, scores=paths["p2"])
    core.apply_model(arguments[0], tmp_path / "m.npz", paths["applied"])
    exact = core.load_model(tmp_path / "m.npz").method.predict_proba(pixels[[0, 3]].reshape(2, -1).T)
    exact = np.where(pixels[0] == 0, np.nan, exact.T.reshape(3, 60, 90))
    expected = plain_smoothing(exact, radius)
    for name, values in {"p": exact, "p1": expected, "p2": plain_smoothing(read(paths["p"]), radius)}.items():
        assert np.allclose(read(paths[name]), values, rtol=0, atol=1e-4, equal_nan=True)
    for name in ("one", "two", "applied"):
        assert np.array_equal(
            read(paths[name]), np.where(pixels[0] == 0, 255, np.nan_to_num(expected).argmax(axis=0) + 1)
        )
        assert read_legend(paths[name])[0].names == NAMES
    assert (read(paths["one"]) != read(paths["raw"])).sum() > 50


def test_a_mask_does_not_change_the_smoothed_map_inside_it(scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "whole.tif", bands=[1], smoothing=3)
    core.classify(
        *scene.arguments,
        tmp_path / "part.tif",
        bands=[1],
        smoothing=3,
        mask=write_vector(tmp_path / "m.gpkg", [box(25, 5, 9, 30)]),
    )
    expected = np.full((60, 90), 255)
    expected[5:35, 25:34] = read(tmp_path / "whole.tif")[5:35, 25:34]
    assert np.array_equal(read(tmp_path / "part.tif"), expected)


@pytest.mark.parametrize("classifier", ["maximumlikelihood", "randomforest"])
def test_a_one_pixel_river_survives_while_speckle_goes(tmp_path, classifier):
    random = np.random.default_rng(0)
    truth = np.ones((60, 90), int)
    truth[:, 45:], truth[50:, :12] = 2, 3
    river = np.zeros(truth.shape, bool)
    river[np.rint(30 + 8 * np.sin(np.arange(90) / 9)).astype(int), np.arange(90)] = True
    truth[river] = 3
    means = np.array([[0, 0, 0], [50, 60, 70], [52, 61, 71], [35, 40, 20]])
    image = write_raster(tmp_path / "i.tif", means[truth].transpose(2, 0, 1) + random.normal(size=(3, 60, 90)))
    areas = write_vector(tmp_path / "t.gpkg", [box(5, 2, 15, 15), box(60, 2, 15, 15), box(0, 50, 12, 10)], c=[1, 2, 3])
    core.classify(image, areas, "c", tmp_path / "raw.tif", classifier, scores=tmp_path / "p.tif")
    core.smooth_probabilities(tmp_path / "p.tif", tmp_path / "smooth.tif")
    assert np.array_equal(read(tmp_path / "smooth.tif") == 3, truth == 3)
    assert np.mean(read(tmp_path / "smooth.tif") != truth) < np.mean(read(tmp_path / "raw.tif") != truth) / 10


def test_another_tools_percentages(run, tmp_path):
    percent = np.random.default_rng(0).integers(20, 100, (30, 30)).astype(np.uint8)
    source = write_raster(tmp_path / "p.tif", np.array([percent, 100 - percent]), names=["wet", "dry"])
    results = run("smoothprobabilities", INPUT=source, OUTPUT=tmp_path / "o.tif", PROBABILITIES=tmp_path / "q.tif")
    assert np.allclose(read(results["PROBABILITIES"]), plain_smoothing(read(source) / np.float32(100), 3), atol=8e-5)
    assert band_names(results["PROBABILITIES"]) == list(read_legend(results["OUTPUT"])[0].names) == ["wet", "dry"]
    filtered = run("majorityfilter", INPUT=results["OUTPUT"], RADIUS=2, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert np.array_equal(read(filtered), plain_majority(read(results["OUTPUT"]), np.ones((30, 30), bool), 2))


def test_another_tools_colour_table_and_a_layers_style_are_kept(run, tmp_path):
    from osgeo import gdal
    from qgis.core import QgsPalettedRasterRenderer, QgsRasterLayer
    from qgis.PyQt.QtGui import QColor

    path = write_raster(tmp_path / "cover.tif", np.tile(np.repeat(np.uint8([10, 20]), 5), (5, 1)))
    dataset, table = gdal.Open(path, gdal.GA_Update), gdal.ColorTable()
    table.CreateColorRamp(10, (0, 100, 0), 20, (255, 187, 34))
    dataset.GetRasterBand(1).SetColorTable(table)
    del dataset
    layer = QgsRasterLayer(f"{path}|option:NUM_THREADS=2")
    output = run("majorityfilter", INPUT=layer, OUTPUT=tmp_path / "o.tif")["OUTPUT"]
    assert read_legend(output)[0].entries() == [(10, "10", "#006400"), (20, "20", "#ffbb22")]
    styled = [(10, "trees", "#112233"), (20, "shrubs", "#445566")]
    classes = [QgsPalettedRasterRenderer.Class(code, QColor(colour), name) for code, name, colour in styled]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))
    assert read_legend(run("majorityfilter", INPUT=layer, OUTPUT=output)["OUTPUT"])[0].entries() == styled
