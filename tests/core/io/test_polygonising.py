"""Polygons against GEOS, GDAL's polygonising of the whole raster, and rasterising back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, ogr, osr
from support.feedback import Recorder
from support.files import TRANSFORM, reference, write_raster

from thematica import core
from thematica.core.io import polygonising
from thematica.core.io.gdal_calls import memory_vector
from thematica.core.io.raster.opening import open_image

SOUTH_UP = (500_000.0, 10.0, 0.0, 5_000_000.0, 0.0, 10.0)
ROTATED = (500_000.0, 8.0, 6.0, 5_000_000.0, 6.0, -8.0)


def traced(path, feedback=None, **options):
    """The value, hectares and geometry of each polygon."""
    feedback = feedback or core.Feedback()
    image = open_image(path, None, feedback)
    layer = polygonising.polygonise(image, {"value": int, "ha": float}, lambda *both: both, feedback, **options)
    return [(*row, ogr.CreateGeometryFromWkb(wkb)) for row, wkb in layer.features]


def in_strips(path, pixels, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(polygonising, "STRIP_PIXELS", pixels)
        return traced(path, **options)


def patches(seed, shape, classes, size):
    """Irregular patches of about this size, with codes from 0."""
    noise = np.random.default_rng(seed).random((classes, *shape))
    for axis in (1, 2):
        for _ in range(2):
            noise = sum(np.roll(noise, step, axis) for step in range(size))
    return noise.argmax(axis=0).astype(np.uint8)


def by_gdal(path):
    raster, vector = gdal.Open(path), memory_vector()
    band, layer = raster.GetRasterBand(1), vector.CreateLayer("all")
    layer.CreateField(ogr.FieldDefn("value", ogr.OFTInteger))
    gdal.Polygonize(band, band.GetMaskBand(), layer, 0)
    return [(each["value"], each.GetGeometryRef().Clone()) for each in layer]


def rasterised(polygons, shape, transform=TRANSFORM):
    raster, vector = gdal.GetDriverByName("MEM").Create("", *shape[::-1], 1, gdal.GDT_Float64), memory_vector()
    raster.SetGeoTransform(transform)
    raster.SetSpatialRef(reference(32633))
    layer = vector.CreateLayer("all", reference(32633))
    layer.CreateField(ogr.FieldDefn("value", ogr.OFTReal))
    for value, _, geometry in polygons:
        feature = ogr.Feature(layer.GetLayerDefn())
        feature["value"] = value
        feature.SetGeometry(geometry)
        layer.CreateFeature(feature)
    gdal.RasterizeLayer(raster, [1], layer, options=["ATTRIBUTE=value"])
    return raster.ReadAsArray()


def union(geometries):
    together = ogr.Geometry(ogr.wkbMultiPolygon)
    for geometry in geometries:
        together.AddGeometry(geometry)
    return together.UnionCascaded()


def true_hectares(geometry, epsg, step):
    """The geometry's own area in an equal-area projection of the ellipsoid."""
    equal_area, copy = osr.SpatialReference(), geometry.Clone()
    equal_area.ImportFromProj4("+proj=cea +datum=WGS84")
    copy.Segmentize(step)
    copy.Transform(osr.CoordinateTransformation(reference(epsg), equal_area))
    return copy.GetArea() / 10_000


def vertex_count(polygons):
    return sum(ring.GetPointCount() for _, _, geometry in polygons for ring in geometry)


maps = st.builds(
    patches,
    st.integers(0, 9999),
    st.tuples(st.integers(1, 30), st.integers(1, 30)),
    st.integers(2, 4),
    st.integers(1, 4),
)


@given(maps, st.integers(1, 12), st.sampled_from([TRANSFORM, SOUTH_UP, ROTATED]), st.sampled_from([None, 0]))
def test_strips_give_the_valid_polygons_of_the_whole_raster(tmp_path_factory, codes, rows, transform, nodata):
    path = write_raster(tmp_path_factory.mktemp("map") / "map.tif", codes, transform, nodata=nodata)
    polygons, expected = in_strips(path, rows * codes.shape[1]), by_gdal(path)

    def summary(value, geometry):
        return value, geometry.GetEnvelope(), geometry.GetArea(), geometry.Boundary().Length(), len(list(geometry))

    assert sorted(summary(value, each) for value, _, each in polygons) == sorted(summary(*each) for each in expected)
    assert all(geometry.IsValid() for _, _, geometry in polygons)
    assert (rasterised(polygons, codes.shape, transform) == codes).all()
    for _, _, geometry in polygons:
        xs, ys = np.array(geometry.GetGeometryRef(0).GetPoints()).T - np.array(transform)[[0, 3], None]
        assert xs[:-1] @ ys[1:] > xs[1:] @ ys[:-1]  # anticlockwise


@pytest.mark.parametrize("rows", [1, 2, 3, 7, 40])
def test_a_region_that_touches_itself_at_many_corners_is_valid(tmp_path, rows):
    codes = (np.random.default_rng(1).random((40, 40)) < 0.7).astype(np.uint8)
    path = write_raster(tmp_path / "map.tif", codes)
    polygons = in_strips(path, rows * 40)
    assert len(polygons) == len(by_gdal(path)) and all(geometry.IsValid() for _, _, geometry in polygons)
    assert (rasterised(polygons, codes.shape) == codes).all()


@given(maps, st.integers(3, 30), st.sampled_from([0.5, 1, 2, 5, 100]), st.sampled_from([None, 0]))
def test_simplified_polygons_are_valid_and_cover_the_map_once(tmp_path_factory, codes, rows, tolerance, nodata):
    path = write_raster(tmp_path_factory.mktemp("map") / "map.tif", codes, nodata=nodata)
    exact, simple = (in_strips(path, rows * codes.shape[1], tolerance=each) for each in (0, tolerance))
    assert sorted(value for value, _, _ in simple) == sorted(value for value, _, _ in exact)
    assert all(geometry.IsValid() for _, _, geometry in simple)
    if exact:
        covered = union(geometry for _, _, geometry in simple)
        assert covered.SymDifference(union(geometry for _, _, geometry in exact)).IsEmpty()
        assert sum(geometry.GetArea() for _, _, geometry in simple) == covered.GetArea()


@pytest.mark.parametrize("tolerance", [1, 3])
def test_simplifying_removes_most_vertices_and_keeps_within_the_tolerance(tmp_path, tolerance):
    path = write_raster(tmp_path / "map.tif", patches(0, (90, 90), 3, 12))
    exact, simple = traced(path), traced(path, tolerance=tolerance)
    assert vertex_count(simple) < 0.4 * vertex_count(exact)
    for (_, _, before), (_, _, after) in zip(exact, simple):
        outline = after.Boundary()
        for x, y in (point for ring in before for point in ring.GetPoints()):
            assert outline.Distance(ogr.CreateGeometryFromWkt(f"POINT ({x} {y})")) <= 10 * tolerance + 1e-6


@pytest.mark.parametrize("tolerance", [0, 2])
@pytest.mark.parametrize(
    ("epsg", "transform"),
    [(32633, TRANSFORM), (4326, (10, 0.01, 0, 70, 0, -0.01)), (3857, (1e6, 900, 0, 9e6, 0, -900)), (32633, ROTATED)],
)
def test_hectares_are_the_geometrys_own_area_on_the_ellipsoid(tmp_path, epsg, transform, tolerance):
    path = write_raster(tmp_path / "map.tif", patches(2, (50, 40), 3, 5), transform, epsg)
    for _, hectares, geometry in in_strips(path, 600, tolerance=tolerance):
        expected = true_hectares(geometry, epsg, transform[1] / 4)
        assert hectares == pytest.approx(expected, rel=1e-3 if tolerance else 1e-6)


@pytest.mark.parametrize("tolerance", [0, 2])
def test_dissolving_gives_one_valid_feature_per_value(tmp_path, tolerance):
    path = write_raster(tmp_path / "map.tif", patches(3, (40, 40), 3, 2))
    parts, dissolved = (in_strips(path, 400, tolerance=tolerance, dissolve=each) for each in (False, True))
    assert [value for value, _, _ in dissolved] == [0, 1, 2]
    for value, hectares, geometry in dissolved:
        assert geometry.IsValid()
        assert geometry.SymDifference(union(each for own, _, each in parts if own == value)).IsEmpty()
        assert hectares == pytest.approx(sum(each for own, each, _ in parts if own == value))


@pytest.mark.parametrize(
    ("dtype", "codes", "nodata"),
    [
        ("uint32", (5, 70_000, 2**31 - 1), 2**32 - 1),
        ("int16", (-32768, 0, 300), -1),
        ("float32", (-4, 0, 7), np.nan),
        ("float64", (1, 2, 3), -3.4e38),
    ],
)
def test_any_type_of_code(tmp_path, dtype, codes, nodata):
    positions = patches(4, (20, 30), 4, 3)
    path = write_raster(tmp_path / "map.tif", np.array([*codes, nodata], dtype)[positions], nodata=nodata)
    assert (rasterised(traced(path), positions.shape) == np.array([*codes, 0])[positions]).all()


def test_storage_does_not_change_simplified_polygons(tmp_path):
    codes, results = patches(5, (100, 64), 3, 6), []
    for options in (["BLOCKYSIZE=1"], ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"], ["BLOCKYSIZE=100"]):
        polygons = in_strips(write_raster(tmp_path / "map.tif", codes, options=options), 7 * 64, tolerance=2)
        results.append([(value, hectares, each.ExportToWkt()) for value, hectares, each in polygons])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("limit", "dissolve", "words"),
    [
        ("MAX_CORNERS", False, "over 100 corners"),
        ("MAX_DISSOLVED_CORNERS", True, "limit for dissolved polygons"),
        ("MAX_FEATURE_VERTICES", False, "A region of value 1"),
    ],
)
def test_limits_name_the_remedy(tmp_path, monkeypatch, limit, dissolve, words):
    monkeypatch.setattr(polygonising, limit, 100)
    path = write_raster(tmp_path / "map.tif", (np.random.default_rng(0).random((40, 40)) < 0.9).astype(np.uint8))
    with pytest.raises(core.LimitError, match=f"{words}.*minimum mapping unit"):
        in_strips(path, 200, dissolve=dissolve)


def test_cancelling_stops_before_the_last_strip(tmp_path):
    feedback = Recorder(cancel_at=0.3)
    with pytest.raises(core.Cancelled):
        in_strips(write_raster(tmp_path / "map.tif", patches(0, (60, 20), 3, 3)), 40, feedback=feedback)
    assert max(feedback.fractions) < 0.4
