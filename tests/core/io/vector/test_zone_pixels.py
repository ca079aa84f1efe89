import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, ogr, osr
from support.feedback import Recorder
from support.files import TRANSFORM, UTM, box, point, reference, write_raster, xy

from thematica import core
from thematica.core.io.raster.opening import open_image
from thematica.core.io.vector import spooling
from thematica.core.io.vector import zones as module
from thematica.core.io.vector.zones import Zones

SHAPE = (40, 50)
ROTATED = (500_000.0, 8.0, 6.0, 5_000_000.0, 6.0, -8.0)
SOUTH_UP = (500_000.0, 10.0, 0.0, 5_000_000.0, 0.0, 10.0)
DEGREES = (14.1, 0.0003, 0.0, 45.3, 0.0, -0.0003)


def image_of(folder, transform=TRANSFORM, epsg=UTM, shape=SHAPE):
    return open_image(write_raster(folder / "map.tif", np.ones(shape, np.uint8), transform, epsg), None, Recorder())


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return image_of(tmp_path_factory.mktemp("zones"))


def layer(texts, epsg=UTM, order=ogr.wkbNDR):
    shapes = [bytes(ogr.CreateGeometryFromWkt(text).ExportToIsoWkb(order)) if text else b"" for text in texts]
    return core.Features("zones", reference(epsg).ExportToWkt(), range(len(shapes)), shapes)


def polygon(*rings, transform=TRANSFORM):
    closed = (", ".join(xy(*each, transform) for each in [*ring, ring[0]]) for ring in rings)
    return "POLYGON (" + ", ".join(f"({ring})" for ring in closed) + ")"


def masks(image, features, members=None, tile=(16, 13)):
    """(zones, rows, columns) how often each zone was given each pixel."""
    with np.errstate(all="ignore"):
        zones = Zones.of(features, image.grid, image.name, Recorder(), members)
    found = np.zeros((zones.count, *image.grid.window.shape), int)
    for window in image.grid.window.tiles(*tile):
        for owners, places in zones.pixels(window, Recorder()):
            assert (np.diff(owners) >= 0).all()
            np.add.at(found, (owners, window.row + places // window.width, window.column + places % window.width), 1)
    return found


def burnt(text, transform=TRANSFORM, shape=SHAPE):
    raster = gdal.GetDriverByName("MEM").Create("", *shape[::-1], 1)
    raster.SetGeoTransform(transform)
    source = (ogr.GetDriverByName("MEM") or ogr.GetDriverByName("Memory")).CreateDataSource("")
    one = source.CreateLayer("one")
    feature = ogr.Feature(one.GetLayerDefn())
    feature.SetGeometry(ogr.CreateGeometryFromWkt(text).GetLinearGeometry())
    one.CreateFeature(feature)
    gdal.PushErrorHandler("CPLQuietErrorHandler")
    gdal.RasterizeLayer(raster, [1], one, burn_values=[1])
    gdal.PopErrorHandler()
    return raster.ReadAsArray()


@pytest.mark.parametrize("transform", [TRANSFORM, ROTATED, SOUTH_UP])
def test_overlapping_and_self_intersecting_polygons_agree_with_gdal(tmp_path, monkeypatch, transform):
    for name in ("BATCH_BYTES", "BATCH_CROSSINGS", "BATCH_PIXELS"):
        monkeypatch.setattr(module, name, 300)
    random = np.random.default_rng(1)
    texts = [polygon(list(random.uniform(-15, 65, (7, 2))), transform=transform) for _ in range(30)]
    found = masks(image_of(tmp_path, transform), layer(texts))
    np.testing.assert_array_equal(found, [burnt(text, transform) for text in texts])


def triangles(seed, transform):
    """A tessellation of the whole image, with its vertices on the centres and corners of pixels."""
    nodes = np.stack(np.meshgrid(np.arange(-10, 61, 10), np.arange(-10, 51, 10)), axis=-1).astype(float)
    nodes += np.random.default_rng(seed).integers(-2, 3, nodes.shape) / 2
    return [
        polygon(
            [nodes[row, column], nodes[row + down, column + 1 - down], nodes[row + 1, column + 1]], transform=transform
        )
        for row in range(6)
        for column in range(7)
        for down in (0, 1)
    ]


def covered(image, features):
    with np.errstate(all="ignore"):
        centreless = Zones.of(features, image.grid, image.name, Recorder()).beneath[0]
    return np.delete(masks(image, features), centreless, axis=0).sum(axis=0)


@given(st.integers(0, 1000))
def test_adjacent_zones_share_no_pixel_and_lose_none(image, seed):
    assert (covered(image, layer(triangles(seed, TRANSFORM))) == 1).all()


@pytest.mark.parametrize(
    ("transform", "epsg", "other"), [(DEGREES, 4326, 4326), (DEGREES, 4326, UTM), (TRANSFORM, UTM, 4326)]
)
def test_adjacent_zones_in_degrees_and_in_another_crs(tmp_path, transform, epsg, other):
    shapes = [ogr.CreateGeometryFromWkt(text) for text in triangles(3, transform)]
    for shape in shapes:
        shape.Transform(osr.CoordinateTransformation(reference(epsg), reference(other)))
    features = layer([shape.ExportToWkt() for shape in shapes], other)
    assert (covered(image_of(tmp_path, transform, epsg), features) == 1).all()


def test_a_boundary_through_pixel_centres_gives_them_to_one_side(image):
    found = masks(image, layer([box(0.5, 0.5, 10, 5), box(0.5, 5.5, 4, 5), box(4.5, 5.5, 6, 5)]))
    assert found.sum(axis=(1, 2)).tolist() == [50, 20, 30]
    assert (found.sum(axis=0)[:10, 1:11] == 1).all()


@pytest.mark.parametrize("order", [ogr.wkbNDR, ogr.wkbXDR])
def test_every_kind_of_geometry(image, order):
    holed = polygon([(2, 2), (30, 3), (28, 31), (1, 25)], [(10, 10), (20, 10), (15, 20.2)])
    raised = ogr.CreateGeometryFromWkt(holed)
    raised.Set3D(True)
    curved = f"CURVEPOLYGON (CIRCULARSTRING ({xy(5, 20)}, {xy(25.1, 20)}, {xy(5, 20)}))"
    several = f"MULTIPOLYGON (EMPTY, {box(0, 0, 5, 5)[8:]}, {box(3, 3, 5, 5)[8:]})"
    mixed = f"GEOMETRYCOLLECTION ({point(1, 1)}, {holed})"
    texts = [
        holed,
        raised.ExportToIsoWkt(),
        mixed,
        curved,
        several,
        None,
        "POLYGON EMPTY",
        point(3, 3),
        box(90, 0, 5, 5),
    ]
    found = masks(image, layer(texts, order=order))
    np.testing.assert_array_equal(found[:4], [burnt(holed)] * 3 + [burnt(curved)])
    np.testing.assert_array_equal(found[4], burnt(box(0, 0, 5, 5)) | burnt(box(3, 3, 5, 5)))
    assert not found[5:].any()


def test_features_of_one_zone_give_each_pixel_once(image):
    texts = [box(0, 0, 20, 20), box(5, 5, 3, 3), box(10, 10, 20, 20)]
    found = masks(image, layer(texts), np.array([1, 0, 1]))
    np.testing.assert_array_equal(found, [burnt(texts[1]), burnt(texts[0]) | burnt(texts[2])])


def test_a_zone_without_a_pixel_centre_gets_the_pixel_beneath_it(image):
    hourglass = polygon([(30, 0), (36, 0), (33.1, 5.5), (36, 11), (30, 11), (32.9, 5.5)])
    found = masks(image, layer([box(20.1, 17.1, 0.2, 0.2), box(3.6, 4, 0.2, 9), box(-0.4, 3, 0.2, 0.2), hourglass]))
    assert np.argwhere(found[:3]).tolist() == [[0, 17, 20], [1, 8, 3]]
    np.testing.assert_array_equal(found[3], burnt(hourglass))


def test_long_edges_are_straight_in_their_own_crs_and_the_far_side_of_the_globe_is_ignored(tmp_path):
    transform, shape = (400_000.0, 500.0, 0.0, 5_100_000.0, 0.0, -500.0), (300, 400)
    texts = [
        "POLYGON ((-80 45.5, 100 45.5, 100 89, -80 89, -80 45.5))",
        "POLYGON ((-170 -5, -160 -5, -160 5, -170 5, -170 -5))",
    ]
    found = masks(image_of(tmp_path, transform, shape=shape), layer(texts, 4326), tile=(256, 256))
    rows, columns = np.indices(shape) + 0.5
    centres = np.c_[(400_000 + 500 * columns).ravel(), (5_100_000 - 500 * rows).ravel()]
    latitudes = np.array(
        osr.CoordinateTransformation(reference(UTM), reference(4326)).TransformPoints(centres.tolist())
    )
    clear = np.abs(latitudes[:, 1] - 45.5) > 1e-4
    np.testing.assert_array_equal(found[0].ravel()[clear], latitudes[clear, 1] > 45.5)
    assert not found[1].any()


@pytest.mark.parametrize("epsg", [4326, 32660])
def test_a_zone_across_the_antimeridian(tmp_path, epsg):
    transform = (179.5, 0.02, 0, 10.4, 0, -0.02) if epsg == 4326 else (775_000, 2000, 0, 1_150_000, 0, -2000)
    text = "POLYGON ((179.8 9.9, {0} 9.9, {0} 10.2, 179.8 10.2, 179.8 9.9))"
    image = image_of(tmp_path, transform, epsg)
    wrapped, unwrapped = (masks(image, layer([text.format(east)], 4326)) for east in (-179.8, 180.2))
    np.testing.assert_array_equal(wrapped, unwrapped)
    assert wrapped.sum() == pytest.approx(20 * 15 if epsg == 4326 else 43.8 * 33.2 / 4, 0.05)


def test_layers_without_polygons_on_the_image_are_refused(image):
    with pytest.raises(core.InputError, match="has no polygons"):
        masks(image, layer([point(1, 1), None]))
    with pytest.raises(core.InputError, match="has no polygons"):
        masks(image, layer([]))
    with pytest.raises(core.InputError, match=r"features cover x 501000 to 501050.*raster covers x 500000"):
        masks(image, layer([box(100, 0, 5, 5)]))


def test_the_edges_of_many_zones_are_not_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "MEMORY_BYTES", 2**14)
    for name in ("BATCH_BYTES", "BATCH_CROSSINGS"):
        monkeypatch.setattr(module, name, 2**14)
    image = image_of(tmp_path, shape=(500, 1000))
    # Each zone is one column of pixels, with a vertex in every row.
    sides = [[(x, y) for y in range(501)] for x in range(201)]
    features = layer([polygon(left + right[::-1]) for left, right in zip(sides, sides[1:])])
    tracemalloc.start()
    try:
        zones = Zones.of(features, image.grid, image.name, Recorder())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * 1000 * module.EDGE.itemsize / 2
    owners, places = map(np.concatenate, zip(*zones.pixels(image.grid.window, Recorder())))
    assert len(places) == len(set(places.tolist())) == 200 * 500 and np.array_equal(owners, places % 1000)
