import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, ogr, osr
from support import oracles
from support.files import box, point, read, reference, write_raster, write_vector, xy
from support.scenes import BOXES, NAMES, Scene, small_pixels, small_training

from thematica import core
from thematica.core.io.raster.maps import read_legend
from thematica.core.io.vector import rasterising as burning


def extract(scene, folder, geometries, labels, log=None, **options):
    path = write_vector(
        folder / f"areas{len(list(folder.iterdir()))}.gpkg", geometries, c=labels, **options.pop("columns", {})
    )
    return core.extract_samples(scene.image, path, "c", feedback=log or core.Feedback(on_warning=len), **options)


def places(samples, code=None):
    chosen = slice(None) if code is None else samples.codes == code
    return set(zip(samples.columns[chosen].tolist(), samples.rows[chosen].tolist()))


def assert_same(samples, clean):
    for name in ("values", "codes", "groups", "rows", "columns"):
        assert np.array_equal(getattr(samples, name), getattr(clean, name)), name


def test_real_samples_equal_gdals_rasterising(real_scene, log):
    samples = core.extract_samples(*real_scene.arguments, feedback=log)
    values, labels = oracles.training_pixels(real_scene)
    assert np.array_equal(samples.values, values)
    assert np.array_equal(samples.codes, labels)


def test_each_pixel_remembers_its_feature_and_place(scene):
    samples = core.extract_samples(*scene.arguments)
    assert np.array_equal(samples.values, small_pixels()[:, samples.rows, samples.columns].T)
    for feature_id, (column, row, width, height) in enumerate(BOXES, 1):
        own = samples.take(samples.feature_ids == feature_id)
        assert places(own) == {(column + x, row + y) for x in range(width) for y in range(height)}
        assert len(set(own.groups)) == 1
    assert len(set(samples.groups)) == 9


@given(st.integers(0, 2**32 - 1))
def test_any_polygon_gives_the_centres_that_it_covers(tmp_path_factory, seed):
    from matplotlib.path import Path

    folder = tmp_path_factory.mktemp("polygon")
    scene = Scene(write_raster(folder / "image.tif", small_pixels()), "", "")
    corners = np.random.default_rng(seed).uniform(-20, 110, (7, 2))  # crosses itself and the image's edge
    ring = [*corners, corners[0]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(burning, "BURN_PIXELS", 700)
        samples = extract(scene, folder, ["POLYGON ((" + ", ".join(xy(*each) for each in ring) + "))"], [1])
    centres = np.argwhere(np.ones((90, 60)))
    assert places(samples) == set(map(tuple, centres[Path(ring).contains_points(centres + 0.5)].tolist()))


@pytest.mark.parametrize(("name", "epsg"), [("a.geojson", 4326), ("a.shp", 3857), ("a.gpkg", 3035)])
def test_another_crs_and_format(scene, tmp_path, name, epsg):
    change = osr.CoordinateTransformation(reference(32633), reference(epsg))
    geometries = [ogr.CreateGeometryFromWkt(box(*each)) for each in BOXES]
    assert not any(geometry.Transform(change) for geometry in geometries)
    path = write_vector(tmp_path / name, [each.ExportToWkt() for each in geometries], epsg, c=np.repeat(NAMES, 3))
    assert_same(core.extract_samples(scene.image, path, "C"), core.extract_samples(*scene.arguments))


def test_dissolved_3d_and_reordered_layers_change_nothing(scene, tmp_path):
    rings = [box(*each).removeprefix("POLYGON ").replace(",", " 7,").replace("))", " 7))") for each in BOXES]
    dissolved = [f"MULTIPOLYGON Z ({', '.join(rings[start : start + 3])})" for start in (6, 0, 3)]
    assert_same(
        extract(scene, tmp_path, dissolved, ["water", "crop", "forest"]), core.extract_samples(*scene.arguments)
    )


def test_curves_lines_points_and_slivers(scene, tmp_path):
    circle = f"CURVEPOLYGON (CIRCULARSTRING ({xy(6.7, 10)}, {xy(13.3, 10)}, {xy(6.7, 10)}))"
    line = f"LINESTRING ({xy(20.5, 3.5)}, {xy(24.5, 3.5)}, {xy(24.5, 5.5)})"
    flat = f"POLYGON (({xy(50.1, 7.1)}, {xy(50.3, 7.1)}, {xy(50.2, 7.1)}, {xy(50.1, 7.1)}))"
    mixed = f"GEOMETRYCOLLECTION ({point(70, 1)}, MULTIPOINT (({xy(71.9, 2.1)})))"
    samples = extract(scene, tmp_path, [circle, line, box(40.1, 7.6, 0.2, 0.2), flat, mixed], [1, 2, 3, 4, 5])
    assert places(samples, 1) == {(x, y) for x in range(20) for y in range(20) if np.hypot(x - 9.5, y - 9.5) < 3.3}
    assert places(samples, 2) == {(20, 3), (21, 3), (22, 3), (23, 3), (24, 3), (24, 4), (24, 5)}
    assert [places(samples, code) for code in (3, 4, 5)] == [{(40, 7)}, {(50, 7)}, {(70, 1), (71, 2)}]


def test_overlaps_count_once_and_disputes_are_left_out(scene, tmp_path, log):
    geometries = [
        box(0, 0, 4, 4),
        box(2, 0, 4, 4),
        point(1, 1),
        box(5, 0, 3, 2),
        None,
        "POLYGON EMPTY",
        box(99, 0, 2, 2),
        box(9, 9, 2, 2),
    ]
    samples = extract(scene, tmp_path, geometries, [1, 1, 1, 2, 1, 1, 3, None], log)
    assert samples.counts().tolist() == [22, 4, 0]
    for words in (
        "two classes: 2",
        "no class: 1",
        "no geometry: 2",
        "outside the raster: 1",
        "Class '3' has no usable pixel",
    ):
        assert words in log.text


def test_a_feature_that_the_crs_cannot_hold_is_outside(scene, tmp_path, log):
    path = write_vector(
        tmp_path / "a.gpkg", ["POINT (15.001 45.152)", "POINT (15 95)", "LINESTRING (15 95, 16 96)"], 4326, c=[1, 2, 2]
    )
    assert core.extract_samples(scene.image, path, "c", feedback=log).counts().tolist() == [1, 0]
    assert "outside the raster: 2" in log.text


def test_groups(scene, tmp_path):
    points = [point(1, 1), point(2, 1), point(80, 50), point(81, 50)]
    assert extract(scene, tmp_path, points, [1, 1, 2, 2]).groups.tolist() == [0, 0, 1, 1]
    columns = {"source_feature": [7, 8, 7, None], "site": ["a", "a", "a", "b"]}
    assert extract(scene, tmp_path, points, [1, 1, 2, 2], columns=columns).groups.tolist() == [0, 1, 0, 2]
    assert extract(scene, tmp_path, points, [1, 1, 2, 2], columns=columns, group_field="site").groups.tolist() == [
        0,
        0,
        0,
        1,
    ]


def test_csv_points(scene, tmp_path, log):
    (tmp_path / "points.csv").write_text("X,Y,class\n500015,4999985,1\n500805,4999495, 2\n")
    samples = core.extract_samples(scene.image, tmp_path / "points.csv", "class", feedback=log)
    assert (places(samples, 1), places(samples, 2)) == ({(1, 1)}, {(80, 50)})


def test_names_that_are_not_utf8_are_refused(scene, tmp_path):
    (tmp_path / "points.csv").write_bytes("x,y,class\n500015,4999985,água\n".encode("cp1252"))
    with pytest.raises(core.InputError, match="Save the file as UTF-8"):
        core.extract_samples(scene.image, tmp_path / "points.csv", "class")


def test_a_file_of_several_layers_needs_one_named(scene, tmp_path):
    gdal.VectorTranslate(
        scene.training, write_vector(tmp_path / "o.gpkg", [point(1, 1)]), accessMode="update", layerName="other"
    )
    with pytest.raises(core.InputError, match="layername="):
        core.extract_samples(*scene.arguments)
    assert len(core.extract_samples(scene.image, f"{scene.training}|layername=training", "class")) == 9 * 48


@pytest.mark.parametrize(
    ("labels", "codes", "names", "dtype"),
    [
        ([0, 1, 255], [0, 1, 255], None, "uint8"),
        ([10.0, 300.0, 65535.0], [10, 300, 65535], None, "uint16"),
        ([-32768, 0, 7], [-32768, 0, 7], None, "int16"),
        (["-5", " 070000 ", "2.0"], [-5, 70000, 2], None, "int32"),
        (["лес ", "\u00a0Água", "水"], [2, 1, 3], ["Água", "лес", "水"], "uint8"),
        (["b", "1", "a"], [3, 1, 2], ["1", "a", "b"], "uint8"),
        (["<script>", "=1+1", 'a"b,c&'], [1, 2, 3], ["<script>", "=1+1", 'a"b,c&'], "uint8"),
    ],
)
def test_codes_stay_and_names_travel(scene, tmp_path, labels, codes, names, dtype):
    output = tmp_path / "map.tif"
    core.classify(
        scene.image, small_training(tmp_path / "other.gpkg", labels), "class", output, report=tmp_path / "r.html"
    )
    assert np.array_equal(read(output), np.array(codes)[oracles.expected_map(scene) - 1])
    assert read(output).dtype == dtype
    assert gdal.Info(str(output), format="json")["bands"][0]["noDataValue"] not in codes
    assert list(read_legend(output)[0].names) == (names or [str(code) for code in sorted(codes)])
    assert "<script>" not in (tmp_path / "r.html").read_text() + (tmp_path / "map.qml").read_text()


def test_symbols_that_differ_in_case_stay_apart_with_a_warning(scene, tmp_path, log):
    samples = extract(scene, tmp_path, [box(0, 0, 2, 2), box(5, 5, 3, 3)], ["wa", "Wa"], log)
    assert samples.counts().tolist() == [9, 4]
    assert "letter case: 'Wa', 'wa'" in log.text


@pytest.mark.parametrize(
    ("geometries", "labels", "message"),
    [
        ([box(200, 0, 5, 5)], [1], "features cover x 502000 to 502050.*raster covers x 500000 to 500900"),
        ([point(1, 1), point(2, 2)], [1.0, 2.5], "holds 2.5"),
        ([point(i % 90, i // 90) for i in range(300)], list(range(300)), "looks like an id"),
        ([point(1, 1)] * 2002, list(range(1001)) * 2, "limit is 1,000"),
        ([point(1, 1)], [2**40], "smaller class codes"),
        ([point(1, 1)], [None], "no feature with a class"),
    ],
    ids=["elsewhere", "fractions", "an id", "too many", "huge code", "all null"],
)
def test_refusals(scene, tmp_path, geometries, labels, message):
    with pytest.raises(core.InputError, match=message):
        extract(scene, tmp_path, geometries, labels)


def test_too_much_training_is_refused_before_it_is_all_rasterised(tmp_path):
    side = 2**30
    transform = "<GeoTransform>500000,10,0,5000000,0,-10</GeoTransform>"
    (tmp_path / "vast.vrt").write_text(
        f'<VRTDataset rasterXSize="{2**20}" rasterYSize="{side}">{transform}<VRTRasterBand/></VRTDataset>'
    )
    with pytest.raises(core.LimitError, match="more than 83,333,333 pixels"):
        extract(Scene(str(tmp_path / "vast.vrt"), "", ""), tmp_path, [box(0, 0, 10**5, 10**6)], [1])


def test_a_missing_field_lists_the_others(scene):
    with pytest.raises(core.InputError, match=r"no field 'kind'.*'class'"):
        core.extract_samples(scene.image, scene.training, "kind")
