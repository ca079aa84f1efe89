"""Points and polygons keep their places, their CRS and every field in each format."""

import math

import pytest
from osgeo import gdal, ogr, osr
from support.files import reference
from support.locks import windows_locks  # noqa: F401

from thematica import core
from thematica.core.data.tables import Points, Table
from thematica.core.io.output.staging import staged
from thematica.core.io.output.tables import write_layer, write_points

FORMATS = ["gpkg", "sqlite", "shp", "geojson", "geojsonl", "fgb", "kml", "csv", "xlsx", "ods"]
COLUMNS = ["class", "id", "stratum_ha", "src_key", "name", "reference"]
ROWS = [['лес, "a" <b>', 7, 1234.567891, 2**52 + 1, "one", None], ["007", 7, 0.000125, -3, "two", None]]
XS, YS = [630_534.25, 644_999.125], [215_488.5, 228_114.0625]


def unnamed_crs():
    crs = osr.SpatialReference()
    crs.ImportFromProj4("+proj=lcc +lat_1=36.2 +lat_2=34.3 +lat_0=33.75 +lon_0=-79 +x_0=609601.22 +datum=WGS84")
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return crs


def read_with_gdal(path, crs):
    """Each feature's fields, by their names in lower case, and its geometry in `crs`."""
    options = ["X_POSSIBLE_NAMES=x", "Y_POSSIBLE_NAMES=y"] if path.suffix == ".csv" else []
    dataset, found = gdal.OpenEx(str(path), gdal.OF_VECTOR, open_options=options), []
    for feature in list(dataset.GetLayer()):
        row, geometry = {name.lower(): value for name, value in feature.items().items()}, feature.geometry()
        if path.suffix in (".xlsx", ".ods") and (row.get("x") or row.get("wkt")):
            geometry = ogr.CreateGeometryFromWkt(row.get("wkt") or f"POINT ({row['x']} {row['y']})")
            assert osr.SpatialReference(path.with_suffix(".prj").read_text()).IsSame(crs)
        elif geometry:
            geometry = geometry.Clone()
            geometry.AssignSpatialReference(dataset.GetLayer().GetSpatialRef())
            geometry.TransformTo(crs)
        found.append((row, geometry))
    return found


@pytest.mark.parametrize("crs", [reference(32119), unnamed_crs()], ids=["EPSG", "unnamed"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_points_keep_their_fields_and_places(tmp_path, suffix, crs):
    with staged(()) as staging:
        write_points(
            staging.temporary_path(tmp_path / f"p.{suffix}"), Points(Table(COLUMNS, ROWS), XS, YS, crs.ExportToWkt())
        )
    found = read_with_gdal(tmp_path / f"p.{suffix}", crs)
    assert len(found) == 2
    for (row, geometry), expected, x, y in zip(found, ROWS, XS, YS):
        assert geometry.GetPoint_2D() == pytest.approx((x, y), abs=0.02, rel=0)
        row["id"] = row["id_" if suffix == "kml" else "id"]
        assert [type(cell)(row[name]) for name, cell in zip(COLUMNS, expected[:-1])] == expected[:-1]
        assert not row.get("reference")


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_point_without_a_place_keeps_its_row(tmp_path, suffix):
    if suffix == "fgb" and int(gdal.VersionInfo()) < 3_07_00_00:
        with pytest.raises(core.OutputError, match=r"no geometry, use \.gpkg"), staged(()) as staging:
            write_points(
                staging.temporary_path(tmp_path / "p.fgb"), Points(Table(["a"], [[1]] * 2), [1, math.nan], [1, 1], "")
            )
        return
    points = Points(Table(["class"], [["a"], ["b"]]), [XS[0], math.nan], [YS[0], math.nan], unnamed_crs().ExportToWkt())
    with staged(()) as staging:
        write_points(staging.temporary_path(tmp_path / f"p.{suffix}"), points)
    found = read_with_gdal(tmp_path / f"p.{suffix}", unnamed_crs())
    assert [(row["class"], geometry is None) for row, geometry in found] == [("a", False), ("b", True)]


@pytest.mark.parametrize("kind", [ogr.wkbUnknown, ogr.wkbMultiPolygon])
@pytest.mark.parametrize("suffix", FORMATS)
def test_polygons_keep_their_areas(tmp_path, suffix, kind):
    squares = [ogr.CreateGeometryFromWkt(f"POINT ({x} {y})").Buffer(100, 1) for x, y in zip(XS, YS)]
    shapes = [bytes(each.ExportToWkb()) for each in (squares[0], squares[0].Union(squares[1]))]
    with staged(()) as staging:
        temporary = staging.temporary_path(tmp_path / f"p.{suffix}")
        write_layer(temporary, Table(["WKT"], [["a"], ["b"]]), shapes, unnamed_crs().ExportToWkt(), kind=kind)
    areas = [geometry.GetArea() for _, geometry in read_with_gdal(tmp_path / f"p.{suffix}", unnamed_crs())]
    assert areas == pytest.approx([20_000, 40_000], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("p.kml", "a", "needs longitude and latitude"), ("p.shp", "é" * 128, "too long"), ("p.tif", "a", "End its name")],
)
def test_a_format_that_would_lose_something_is_refused(tmp_path, name, text, message):
    with pytest.raises(core.OutputError, match=message), staged(()) as staging:
        write_points(staging.temporary_path(tmp_path / name), Points(Table(["note"], [[text]]), [1.0], [2.0], ""))
    assert not list(tmp_path.iterdir())
