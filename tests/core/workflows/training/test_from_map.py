"""Training points from a map, against GDAL's own reading of the map and plain numpy."""

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from support.feedback import Recorder
from support.files import TRANSFORM, UTM, box, read_rows, reference, snapshot, write_raster, write_vector
from support.scenes import shared, small_pixels

from thematica import core
from thematica.core.io.raster.maps import read_legend
from thematica.core.training.map_samples import edge_nearness

THIRDS = np.tile(np.repeat(np.uint8([50, 10, 80]), 30), (60, 1))
STYLES = {
    10: core.ClassStyle("tree cover", "#006400"),
    50: core.ClassStyle("built, =1+1", "#fa0000"),
    80: core.ClassStyle("água", "#0064c8"),
}
Settings = core.MapSampleSettings


def places(result, transform=TRANSFORM):
    """The rows and columns of the points, and their codes."""
    columns = (np.array(result.points.xs) - transform[0]) / transform[1]
    rows = (np.array(result.points.ys) - transform[3]) / transform[5]
    assert np.allclose([rows % 1, columns % 1], 0.5)
    return rows.astype(int), columns.astype(int), np.array(result.points.table.column("code"))


def interior(classes, radius):
    padded = np.pad(classes.astype(float), radius, constant_values=np.nan)
    squares = np.lib.stride_tricks.sliding_window_view(padded, (2 * radius + 1,) * 2)
    return (squares == classes[:, :, None, None]).all(axis=(2, 3))


def patches(seed, count=4):
    generator = np.random.default_rng(seed)
    classes = np.kron(generator.integers(count, size=(6, 9)), np.ones((11, 10), int))[:60]
    return np.where(generator.random(classes.shape) < 0.003, generator.integers(count, size=classes.shape), classes)


@pytest.mark.parametrize("radius", [0, 1, 2, 5])
def test_edge_nearness(radius):
    classes = patches(radius)
    reaches = {radius >> halvings for halvings in range(4)} - {0}
    expected = sum((~interior(classes, reach)).astype(int) for reach in reaches) + np.zeros(classes.shape)
    assert np.array_equal(edge_nearness(np.pad(classes, radius, constant_values=-1), radius), expected)


@pytest.mark.parametrize("seed", range(3))
def test_points_are_the_stratified_sample_of_the_interior(seed, tmp_path, tiny_windows):
    classes, edge = np.array([-7, 0, 3, 70_000], np.int32)[patches(seed)], seed + 1
    tiles = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]
    path = write_raster(tmp_path / "map.tif", classes, nodata=3, options=tiles)
    result = core.samples_from_map(path, settings=Settings(100, edge, minimum=10, seed=seed))
    rows, columns, codes = places(result)
    inner, counts = np.where(interior(classes, edge), classes, 3), dict(zip([-7, 0, 70_000], result.counts.tolist()))
    assert np.array_equal([rows, columns], core.draw_pixels(inner, counts, seed))
    assert np.array_equal(codes, classes[rows, columns]) and len(codes) == 100
    pixels = np.array([np.sum(classes == code) for code in counts])
    assert np.abs(result.counts - 100 * pixels / pixels.sum()).max() < 1
    assert [row[2:4] for row in result.table().rows] == [(n, np.sum(inner == c)) for c, n in zip(counts, pixels)]


def test_a_narrow_class_gets_its_innermost_pixels(tmp_path, log):
    classes = THIRDS.copy()
    classes[:, 15], classes[:, 44:47] = 1, 2
    result = core.samples_from_map(
        write_raster(tmp_path / "map.tif", classes), None, Settings(400, 2, minimum=40), feedback=log
    )
    _, columns, codes = places(result)
    assert columns[codes == 1].tolist() == [15] * 40 and columns[codes == 2].tolist() == [45] * 40
    assert "points near an edge ('1': 40, '2': 40)" in log.warned[0]


def test_a_class_without_points_is_named(tmp_path, log):
    """The map is three times as fine as the image, and class 1 lies between the centres of the image's pixels."""
    classes, pixels = np.kron(THIRDS, np.ones((3, 3), np.uint8)), small_pixels()
    classes[:, 30], pixels[3, :, 60:] = 1, 0
    fine = write_raster(tmp_path / "map.tif", classes, (TRANSFORM[0], 10 / 3, 0, TRANSFORM[3], 0, -10 / 3))
    image = write_raster(tmp_path / "image.tif", pixels, nodata=0)
    assert set(places(core.samples_from_map(fine, image=image, feedback=log))[2]) == {10, 50}
    assert "no points of '1', '80'" in log.warned[0]
    assert set(places(core.samples_from_map(fine, image=image, bands=[1, 2], feedback=log))[2]) == {10, 50, 80}


@pytest.mark.parametrize("size", [3, 10])
def test_the_distance_is_in_the_pixels_of_a_coarser_map(size, scene, tmp_path):
    classes = THIRDS[::size, ::size]
    coarse = write_raster(tmp_path / "map.tif", classes, (TRANSFORM[0], 10 * size, 0, TRANSFORM[3], 0, -10 * size))
    rows, columns, codes = places(core.samples_from_map(coarse, None, Settings(60, minimum=5), image=scene.image))
    assert interior(classes, 1)[rows // size, columns // size].all() and len(codes) > 20
    assert np.array_equal(codes, THIRDS[rows, columns])


def test_a_map_of_the_world_in_degrees_is_read_only_under_the_image(scene, tmp_path):
    local, world = str(tmp_path / "degrees.tif"), str(tmp_path / "world.vrt")
    own = write_raster(tmp_path / "map.tif", THIRDS)
    gdal.Warp(local, own, dstSRS="EPSG:4326", xRes=2e-4, yRes=2e-4, targetAlignedPixels=True, dstNodata=0).FlushCache()
    gdal.BuildVRT(world, [local], outputBounds=(-180, -90, 180, 90)).FlushCache()
    rows, columns, codes = places(core.samples_from_map(world, image=scene.image))
    assert interior(THIRDS, 1)[rows, columns].all() and np.array_equal(codes, THIRDS[rows, columns])
    bounds = TRANSFORM[0], TRANSFORM[3] - 600, TRANSFORM[0] + 550, TRANSFORM[3]
    result = core.samples_from_map(world, extent=bounds, extent_crs="EPSG:32633")
    assert result.legend.codes == (10, 50) and np.allclose(result.points.xs, 15, atol=0.01)


def test_an_extent_on_a_rotated_map(tmp_path):
    x, y = TRANSFORM[0], TRANSFORM[3]
    path = write_raster(tmp_path / "map.tif", THIRDS, (x, 7, 7, y, 7, -7))
    whole, part = (
        set(zip(each.points.xs, each.points.ys))
        for extent in (None, (x + 400, y - 50, x + 600, y + 150))
        for each in [core.samples_from_map(path, settings=Settings(size=9000, edge=0), extent=extent)]
    )
    inside = {(east, north) for east, north in whole if 400 < east - x < 600 and -50 < north - y < 150}
    assert len(inside) > 300 and inside == part


@pytest.mark.parametrize("map_pixel", [10, 40, 60])
@pytest.mark.parametrize(
    ("extent", "epsg"),
    [((500_303, 4_999_617, 500_707, 4_999_883), 32633), ((1_443_600, 5_070_400, 1_443_900, 5_070_650), 32631)],
)
def test_every_point_is_inside_the_extent(tmp_path, extent, epsg, map_pixel):
    classes = write_raster(tmp_path / "map.tif", THIRDS, (TRANSFORM[0], map_pixel, 0, TRANSFORM[3], 0, -map_pixel))
    image = write_raster(tmp_path / "image.tif", np.ones((60, 90), np.uint8))
    moved = osr.CoordinateTransformation(reference(UTM), reference(epsg))

    def drawn(**area):
        points = core.samples_from_map(classes, settings=Settings(size=9000, edge=0), image=image, **area).points
        return {each[:2] for each in moved.TransformPoints(list(zip(points.xs, points.ys)))}

    inside = {(x, y) for x, y in drawn() if extent[0] < x < extent[2] and extent[1] < y < extent[3]}
    assert len(inside) > 50 and drawn(extent=extent, extent_crs=f"EPSG:{epsg}") == inside


def test_an_extent_that_is_the_whole_world(tmp_path):
    path = write_raster(tmp_path / "map.tif", THIRDS)
    drawn = core.samples_from_map(path, extent=(-180, -90, 180, 90), extent_crs="EPSG:4326")
    assert drawn.points.xs == core.samples_from_map(path).points.xs


def test_an_undeclared_missing_value_gets_no_points(scene, tmp_path, log):
    classes = THIRDS.astype(np.int16)
    classes[:10], classes[50:] = -9999, -1
    result = core.samples_from_map(write_raster(tmp_path / "map.tif", classes), image=scene.image, feedback=log)
    assert result.legend.codes == (-1, 10, 50, 80) and places(result)[0].min() == 11
    assert log.warned == ["In 'map.tif', -9999 is read as nodata, and not as a class."]


def test_a_mask_and_unclassified_pixels(tmp_path):
    styles = {**STYLES, 10: core.ClassStyle("Unclassified", "#000000")}
    land_cover = core.Raster(write_raster(tmp_path / "map.tif", THIRDS), styles=styles)
    mask = write_vector(tmp_path / "mask.gpkg", [box(5, 10, 10, 20), box(40, 10, 40, 20)])
    rows, columns, _ = places(core.samples_from_map(land_cover, mask=mask))
    assert set(zip(rows, columns)) == {(r, c) for r in range(10, 30) for c in (*range(5, 15), *range(61, 80))}


def test_bad_input_and_cancelling_leave_no_file(scene, tmp_path):
    good, output = write_raster(tmp_path / "map.tif", THIRDS), tmp_path / "points.gpkg"
    far = write_raster(tmp_path / "far.tif", THIRDS, (600_000, *TRANSFORM[1:]))
    refused = [
        ("has 4 bands", scene.image, {}),
        ("not a whole number", THIRDS / 3, {}),
        ("over 1,000 values", np.arange(5400, dtype=np.int32).reshape(60, 90), {}),
        ("has no class", write_raster(tmp_path / "empty.tif", THIRDS * 0, nodata=0), {}),
        ("does not overlap", far, {"image": scene.image}),
        ("does not overlap", good, {"extent": (0, 0, 1, 1)}),
        ("too few for 3 classes", good, {"settings": Settings(4)}),
    ]
    before = snapshot(tmp_path)
    for message, land_cover, options in refused:
        with pytest.raises(core.ThematicaError, match=message):
            core.samples_from_map(land_cover, output, **options)
    with pytest.raises(core.Cancelled):
        core.samples_from_map(good, output, feedback=Recorder(cancel_at=0.5))
    assert snapshot(tmp_path) == before


@pytest.fixture
def land_cover(tmp_path):
    return core.Raster(write_raster(tmp_path / "old.tif", THIRDS), styles=STYLES)


@pytest.mark.parametrize("field", ["code", "class"])
@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".csv"])
def test_codes_names_and_colours_reach_the_new_map(field, suffix, land_cover, scene, tmp_path, log):
    points, kept, output = tmp_path / f"points{suffix}", tmp_path / f"kept{suffix}", tmp_path / "new.tif"
    core.samples_from_map(land_cover, points, Settings(600))
    core.purify_samples(scene.image, points, field, kept, feedback=log)
    for training in (points, kept):
        core.classify(scene.image, training, field, output, feedback=log)
        assert read_legend(output)[0].entries() == [(code, *style) for code, style in STYLES.items()]
        for assess in (core.estimate_areas, core.assess_accuracy):
            with pytest.raises(core.InputError, match="not a probability sample"):
                assess(output, training, field, feedback=log)


def test_points_can_be_corrected_and_given_a_new_class(land_cover, scene, tmp_path):
    points = str(tmp_path / "points.gpkg")
    core.samples_from_map(land_cover, points, Settings(600))
    ogr.Open(points, 1).ExecuteSQL("UPDATE points SET class = iif(fid <= 5, 'água', 'cloud') WHERE fid <= 20")
    samples = core.extract_samples(scene.image, points, "class")
    assert samples.legend.codes == (1, 10, 50, 80) and samples.counts().tolist() == [15, 180, 200, 205]


def test_validation_groups_the_points_in_blocks(land_cover, scene, tmp_path):
    core.samples_from_map(land_cover, tmp_path / "points.gpkg", Settings(600))
    samples = core.extract_samples(scene.image, tmp_path / "points.gpkg", "code")
    groups = [samples.groups == group for group in np.unique(samples.groups)]
    assert len(groups) <= 100 and max(max(np.ptp(samples.rows[g]), np.ptp(samples.columns[g])) for g in groups) < 9
    assert core.cross_validate(scene.image, tmp_path / "points.gpkg", "code").best.assessment.overall.value > 0.9


def test_the_old_map_of_north_carolina_trains_a_better_forest_than_its_polygons(north_carolina, tmp_path, log):
    points, output, scene = tmp_path / "points.gpkg", tmp_path / "map.tif", north_carolina
    strata, report = shared("data", "north_carolina", "strata.tif"), tmp_path / "report.html"
    core.samples_from_map(strata, points, image=scene.image, report=report, feedback=log)
    assert len(read_rows(points)) == 5000 and "5,000" in report.read_text()
    accuracies = []
    for training, field in ((points, "code"), (scene.training, "id")):
        core.classify(scene.image, training, field, output, core.RandomForest(trees=20), feedback=log)
        accuracies.append(core.assess_accuracy(output, scene.reference, "id", feedback=log).matrix.overall_accuracy)
    assert accuracies[0] > accuracies[1] + 0.05
