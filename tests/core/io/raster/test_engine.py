import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, osr
from support import oracles
from support.feedback import Recorder
from support.files import TRANSFORM, box, read, reference, write_raster, write_vector
from support.scenes import Scene, small_pixels

from thematica import core
from thematica.core.data.grid import Grid, Window
from thematica.core.io.crs import transform_points
from thematica.core.io.raster import engine as layout
from thematica.core.io.raster import reader
from thematica.core.io.raster.engine import map_blocks
from thematica.core.io.raster.image import Image, describe_image
from thematica.core.runtime import parallel
from thematica.core.runtime.feedback import running

STORAGES = [["TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=16"], ["BLOCKYSIZE=7"], ["BLOCKYSIZE=60", "COMPRESS=DEFLATE"]]


@pytest.mark.parametrize("options", STORAGES)
def test_the_map_does_not_depend_on_blocks_or_threads(scene, tmp_path, tiny_windows, options):
    image = write_raster(tmp_path / "other.tif", small_pixels(), options=options)
    mask = write_vector(tmp_path / "mask.gpkg", [box(10, 5, 50, 40), box(40, 30, 200, 9)])
    core.classify(image, scene.training, scene.field, tmp_path / "map.tif", mask=mask)
    inside = np.zeros((60, 90), bool)
    inside[5:45, 10:60] = inside[30:39, 40:] = True
    assert np.array_equal(read(tmp_path / "map.tif"), np.where(inside, oracles.expected_map(scene), 255))


@pytest.mark.parametrize("options", STORAGES)
def test_halos_hold_the_neighbours_and_nothing_outside(tmp_path, tiny_windows, options):
    image = describe_image(write_raster(tmp_path / "image.tif", small_pixels(), options=options))
    padded = np.pad(small_pixels(), ((0, 0), (2, 2), (2, 2)))
    covered = np.zeros((60, 90), int)
    for window, block in map_blocks([image], lambda block: block, core.Feedback(), halo=2):
        rows, columns = window.grown(2).within(image.grid.window.grown(2))
        assert np.array_equal(block.raw, padded[:, rows, columns])
        assert np.array_equal(block.valid(), padded[0, rows, columns] > 0)
        covered[window.within(image.grid.window)] += 1
    assert (covered == 1).all()


@given(
    st.integers(1, 40_000),
    st.integers(1, 40_000),
    st.sampled_from([(256, 256), (1024, 1024), (100, 100), (0, 1), (0, 28), (0, 0), (640, 640)]),
    st.sampled_from([1, 24, 800]),
    st.sampled_from([0, 6]),
)
def test_windows_are_whole_output_tiles(width, height, block, pixel_bytes, halo):
    block = (block[0] or width, block[1] or height)
    image = Image("", "", Grid(width, height, TRANSFORM, ""), (), (), 1, block, (), pixel_bytes)
    plan = layout.Layout.of([image], halo=halo)
    windows = [window for cell in plan.cells() for window in plan.windows(cell)]
    assert sum(window.width * window.height for window in windows) == width * height
    assert all(window.column % plan.tile[0] == 0 and window.row % plan.tile[1] == 0 for window in windows)
    if block in ((256, 256), (1024, 1024), (width, 1)) and width > block[0] and height > block[1]:
        assert plan.cell[1] % block[1] == 0
        assert plan.cell[0] % block[0] == 0 or plan.cell[0] >= width


def test_a_vrt_is_cut_by_its_sources_blocks(tmp_path):
    strips = write_raster(tmp_path / "strips.tif", np.ones((300, 700), np.uint8), options=["BLOCKYSIZE=4"])
    gdal.BuildVRT(str(tmp_path / "inner.vrt"), [strips]).FlushCache()
    gdal.BuildVRT(str(tmp_path / "outer.vrt"), [str(tmp_path / "inner.vrt")]).FlushCache()
    image = describe_image(tmp_path / "outer.vrt")
    assert image.block == (700, 4)
    assert strips in image.files


def test_a_wide_mosaic_of_strips_is_read_a_few_files_at_a_time(tmp_path):
    values = np.random.default_rng(0).integers(0, 255, (300, 12 * 500), np.uint8)
    places = [(TRANSFORM[0] + 500 * step * TRANSFORM[1], *TRANSFORM[1:]) for step in range(12)]
    files = [write_raster(tmp_path / f"{n}.tif", part, places[n]) for n, part in enumerate(np.hsplit(values, 12))]
    gdal.BuildVRT(str(tmp_path / "mosaic.vrt"), files).FlushCache()
    blocks = dict(map_blocks([describe_image(tmp_path / "mosaic.vrt")], lambda block: block.raw[0], core.Feedback()))
    assert max(window.width for window in blocks) == 2048
    assert sum(block.size for block in blocks.values()) == values.size
    assert all(
        np.array_equal(block, values[window.within(Window(0, 0, 6000, 300))]) for window, block in blocks.items()
    )


@pytest.mark.parametrize(
    ("transform", "epsg", "shape"),
    [
        ((500_100, 10, 0, 4_999_950, 0, -10), 32633, (30, 200)),
        ((499_987, 31, 0, 5_000_004, 0, -29), 32633, (15, 25)),
        ((500_000, 3, 1, 5_000_000, 1, -3), 32633, (150, 250)),
        ((14.999, 0.0003, 0, 45.153, 0, -0.0002), 4326, (20, 30)),
    ],
)
def test_a_mask_raster_on_any_grid(scene, tmp_path, tiny_windows, transform, epsg, shape):
    values = np.random.default_rng(0).integers(0, 4, shape).astype(np.uint8)
    mask = write_raster(tmp_path / "mask.tif", values, transform, epsg, nodata=3)
    core.classify(*scene.arguments, tmp_path / "map.tif", mask_raster=mask)
    warped = gdal.Open(write_raster(tmp_path / "warped.tif", np.zeros((60, 90), np.uint8)), gdal.GA_Update)
    gdal.Warp(warped, mask, options=["-et", "0"])
    inside = warped.ReadAsArray() > 0
    assert 0.1 < inside.mean() < 0.6
    assert np.array_equal(read(tmp_path / "map.tif"), np.where(inside, oracles.expected_map(scene), 255))


def test_a_mosaic_does_not_fill_gdals_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CACHE_GROWTH_BYTES", 2**20)
    monkeypatch.setattr(layout, "WINDOW_PIXELS", 2**16)
    source = write_raster(tmp_path / "tile.tif", np.ones((6, 1500, 1500), np.uint16), options=["TILED=YES"])
    gdal.BuildVRT(str(tmp_path / "mosaic.vrt"), [source]).FlushCache()
    image, before = describe_image(tmp_path / "mosaic.vrt"), gdal.GetCacheUsed()
    cached = [used for _, used in map_blocks([image], lambda block: gdal.GetCacheUsed(), core.Feedback(), threads=1)]
    assert max(cached) - before < 2**22  # of 27 MB read


def test_points_off_the_globe_become_infinite():
    orthographic = osr.SpatialReference()
    orthographic.ImportFromProj4("+proj=ortho +datum=WGS84")
    xs, _ = transform_points(
        np.array([9e6, 0, 9e6]), np.zeros(3), orthographic.ExportToWkt(), reference(4326).ExportToWkt()
    )
    assert xs.tolist() == [np.inf, 0, np.inf]


def test_a_mask_elsewhere_is_refused(scene, tmp_path):
    with pytest.raises(core.InputError, match=r"No feature of 'mask\.gpkg'"):
        core.classify(
            *scene.arguments, tmp_path / "m.tif", mask=write_vector(tmp_path / "mask.gpkg", [box(500, 0, 9, 9)])
        )
    far = write_raster(tmp_path / "far.tif", np.ones((9, 9), np.uint8), (6e5, 10, 0, 5e6, 0, -10))
    with pytest.raises(core.InputError, match="does not overlap"):
        core.classify(*scene.arguments, tmp_path / "m.tif", mask_raster=far)


def test_progress_rises_to_the_end_in_the_callers_thread(scene, tmp_path, tiny_windows):
    seen = []
    feedback = core.Feedback(on_progress=lambda fraction: seen.append((fraction, threading.get_ident())))
    core.classify(*Scene(scene.image, scene.training, "class").arguments, tmp_path / "map.tif", feedback=feedback)
    fractions, threads = zip(*seen)
    assert (np.diff(fractions) > -1e-12).all()
    assert fractions[-1] == pytest.approx(1)
    assert set(threads) == {threading.get_ident()}


def test_cancelling_reaches_a_busy_worker():
    def endless():
        started.set()
        while True:
            feedback.check()
            time.sleep(0.001)

    started, threads = threading.Event(), threading.active_count()
    with running(core.Feedback(is_cancelled=started.is_set)) as feedback, pytest.raises(core.Cancelled):
        list(parallel.run_tasks([endless] * 9, 9, feedback))
    assert threading.active_count() == threads


def test_a_feedback_can_serve_several_runs(scene, tmp_path):
    log = Recorder()
    image = write_raster(tmp_path / "bare.tif", small_pixels(), epsg=None)
    assert core.classify(image, scene.training, "class", tmp_path / "a.tif", feedback=log).warnings
    assert not core.classify(*scene.arguments, tmp_path / "b.tif", feedback=log).warnings
