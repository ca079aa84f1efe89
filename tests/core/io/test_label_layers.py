"""Training and reference data as labels or as a data frame."""

import numpy as np
import pytest
from osgeo import gdal
from support.files import box, read, write_raster, write_vector

from thematica import core

BOXES = [(1, 2, 10, 8), (3, 20, 12, 9), (28, 1, 9, 9), (30, 22, 14, 10)]
CODES = [3, 3, 300, 300]


@pytest.fixture
def values():
    values = np.random.default_rng(0).normal(100, 20, (3, 40, 50))
    values[:, :, 25:] += 30
    return values


@pytest.fixture
def image(tmp_path, values):
    return write_raster(tmp_path / "image.tif", values, names=("450 nm", "660 nm", "height"))


@pytest.fixture
def labels():
    labels = np.zeros((40, 50), int)
    for (column, row, width, height), code in zip(BOXES, CODES):
        labels[row : row + height, column : column + width] = code
    return labels


@pytest.fixture
def layer(tmp_path):
    return write_vector(tmp_path / "areas.gpkg", [box(*each) for each in BOXES], cover=CODES)


def assert_same(first, second):
    for name in ("values", "codes", "groups", "rows", "columns"):
        assert np.array_equal(getattr(first, name), getattr(second, name)), name
    assert (first.legend, first.from_areas) == (second.legend, second.from_areas)


def test_labels_in_any_form_give_the_samples_of_their_polygons(image, values, labels, layer, tmp_path, tiny_windows):
    expected = core.extract_samples(image, layer, "cover")
    file = write_raster(tmp_path / "labels.tif", np.where(labels, labels, -1).astype(np.int16), nodata=-1)
    finer = write_raster(
        tmp_path / "finer.tif", labels.repeat(2, 0).repeat(2, 1).astype(np.int16), (5e5, 5, 0, 5e6, 0, -5)
    )
    masked = np.ma.masked_array(np.where(labels, labels, 9), labels == 0)
    for source in (labels, np.where(labels, labels, np.nan), masked, file, finer, gdal.Open(file)):
        assert_same(core.extract_samples(image, source), expected)
    for source in (labels, file):
        assert_same(core.extract_samples(values, source, "ignored"), expected)


@pytest.mark.parametrize("seed", range(8))
def test_any_pattern_gives_exactly_its_pixels_and_a_group_per_patch(tmp_path, values, seed):
    ndimage = pytest.importorskip("scipy.ndimage")
    generator = np.random.default_rng(seed)
    labels = generator.choice([0, 1, -2], (40, 50), p=generator.dirichlet([3, 3, 3]))
    transform = [(11.1, 1 / 3600, 0, 47.3, 0, -1 / 3600), (10, 0.01, 0.002, 50, 0.003, 0.01)][seed % 2]
    samples = core.extract_samples(write_raster(tmp_path / "image.tif", values, transform, 4326), labels)
    assert np.array_equal([samples.rows, samples.columns], np.nonzero(labels))
    assert np.array_equal(samples.codes, labels[labels != 0])
    patches = sum(code * ndimage.label(labels == code, np.ones((3, 3)))[0] for code in (1, -2))[labels != 0]
    assert len(set(zip(patches, samples.groups))) == len(set(patches)) == len(set(samples.groups))


def test_a_map_as_labels_keeps_its_names(image, tmp_path):
    named = write_vector(tmp_path / "named.gpkg", [box(*each) for each in BOXES], cover=["west"] * 2 + ["east"] * 2)
    core.classify(image, named, "cover", tmp_path / "map.tif")
    samples = core.extract_samples(image, tmp_path / "map.tif")
    assert samples.legend == core.extract_samples(image, named, "cover").legend
    assert np.array_equal(samples.codes, read(tmp_path / "map.tif").ravel())


def test_a_class_with_code_0_is_not_dropped_silently(image, tmp_path):
    layer = write_vector(tmp_path / "zero.gpkg", [box(*each) for each in BOXES], cover=[0, 0, 1, 1])
    core.classify(image, layer, "cover", tmp_path / "map.tif")
    with pytest.warns(core.ThematicaWarning, match="code 0 means 'not labelled'"):
        core.extract_samples(image, tmp_path / "map.tif")


def test_unusable_labels_are_refused(image, labels, tmp_path):
    for source, message in [
        (labels.T, r"'in-memory labels' are \(50, 40\).*\(40, 50\)"),
        (labels * 0, "no labelled pixel"),
        (labels / 7, "not a whole number"),
        (labels.astype(str), "real numbers"),
        (image, "has 3 bands"),
        (tmp_path / "absent.gpkg", r"Cannot read 'absent\.gpkg'"),
        (labels.tolist(), "a GeoDataFrame, or an array"),
        (None, "a GeoDataFrame, or an array"),
    ]:
        with pytest.raises(core.InputError, match=message):
            core.extract_samples(image, source)


def test_a_layer_needs_the_name_of_its_class_field(image, layer):
    with pytest.raises(core.InputError, match=r"no class field.*'cover'"):
        core.extract_samples(image, layer)
    for fields in ({"class_field": 0}, {"class_field": np.array(CODES)}, {"class_field": "cover", "group_field": [1]}):
        with pytest.raises(core.InputError, match="by its name, as text"):
            core.extract_samples(image, layer, **fields)


def test_a_geodataframe_gives_the_samples_of_its_file(image, layer):
    frame, expected = pytest.importorskip("geopandas").read_file(layer), core.extract_samples(image, layer, "cover")
    assert_same(core.extract_samples(image, frame, "cover"), expected)
    assert_same(core.extract_samples(image, frame.to_crs(4326).rename_geometry("shape"), "cover"), expected)
    for kind in ("Int64", "float32", "category", "string"):
        assert_same(core.extract_samples(image, frame.astype({"cover": kind}), "cover"), expected)
    assert set(core.extract_samples(image, frame.iloc[[1, 3]], "cover").feature_ids) == {1, 3}


def test_missing_values_in_a_geodataframe_are_counted(image, layer):
    frame = pytest.importorskip("geopandas").read_file(layer).astype({"cover": "Int64"})
    frame.loc[0, "cover"], frame.loc[2, "geometry"] = None, None
    with pytest.warns(core.ThematicaWarning, match="no class: 1; features with no geometry: 1"):
        assert len(core.extract_samples(image, frame.set_axis(list("abcd")), "cover")) == 12 * 9 + 14 * 10


def test_a_data_frame_with_coordinates_is_a_layer_of_points(image, values):
    frame = pytest.importorskip("pandas").DataFrame({"x": [500_005, 500_305], "y": [4_999_995] * 2, "cover": [1, 2]})
    with pytest.warns(core.ThematicaWarning, match="no CRS"):
        assert np.array_equal(core.extract_samples(image, frame, "cover").values, values[:, 0, [0, 30]].T)


def test_samples_know_their_wavelengths(image, labels):
    samples = core.extract_samples(image, labels)
    assert samples.wavelengths == (450, 660, 0)
    assert samples.with_bands([2, 0]).wavelengths == (0, 450)
    assert core.Samples.from_arrays(samples.values, samples.codes).with_bands([0]).wavelengths == ()


TASKS = {
    "classify": lambda *data, folder: core.classify(*data, folder / "map.tif").samples,
    "cross_validate": lambda *data, folder: core.cross_validate(*data),
    "measure_separability": lambda *data, folder: core.measure_separability(*data),
    "select_bands": lambda *data, folder: core.select_bands(*data, folder / "bands.tif"),
    "class_signatures": lambda *data, folder: core.class_signatures(*data, reference=data[1]),
    "sample_sensitivity": lambda *data, folder: core.sample_sensitivity(*data).curve,
}


@pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")
@pytest.mark.parametrize("task", TASKS)
def test_a_task_on_arrays_gives_the_table_of_the_files(task, values, labels, layer, tmp_path):
    unnamed = write_raster(tmp_path / "unnamed.tif", values)
    expected = TASKS[task](unnamed, layer, "cover", folder=tmp_path).table()
    assert list(TASKS[task](values, labels, None, folder=tmp_path).table()) == list(expected)


@pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")
def test_a_whole_project_on_arrays(values, labels, tmp_path):
    output, points = tmp_path / "output.tif", tmp_path / "points.gpkg"
    core.fisher_transform(values, labels, None, output)
    core.principal_components(values, output)
    core.local_statistics(values, output)
    core.spectral_indices(values, output, roles={"red": 1, "nir": 2})
    core.stack_bands([values, values[0]], output)
    for clean in (core.purify_samples, core.refine_training):
        clean(values, labels, None, points)
        assert set(core.read_features(points).column("class")) == {3, 300}
    assert len(core.split_samples(labels, None).validation.ids) == 2
    model = core.classify(values, labels, None, output, scores=tmp_path / "scores.tif").model
    mapped = read(output)
    core.apply_model(values, model, output, mask_raster=labels)
    assert np.array_equal(read(output)[labels > 0], mapped[labels > 0])
    core.suggest_samples(values, model, points, existing=labels)
    core.sample_sensitivity(values, strata=labels.astype(float) + 1)
    core.smooth_probabilities(read(tmp_path / "scores.tif"), output)
    core.majority_filter(mapped, output)
    core.design_sample(mapped, points)
    accuracy = pytest.approx(np.mean(mapped[labels > 0] == labels[labels > 0]))
    assert core.assess_accuracy(mapped, labels, None, training=labels).matrix.overall_accuracy == accuracy
    assert core.compare_maps(mapped, np.ma.masked_equal(labels, 0)).matrix.overall_accuracy == accuracy
    is_north = np.arange(40)[:, None] < 15
    core.sample_sensitivity(values, labels * is_north, reference=labels * ~is_north)
    core.compare_accuracy(mapped, output, labels, None)
