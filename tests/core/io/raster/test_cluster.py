"""Against a real Dask cluster of separate processes, on loopback."""

import contextlib
import gc
import re
import shutil
import socket
import sys

import numpy as np
import pytest
from support.cluster import local_cluster
from support.feedback import Recorder
from support.files import box, read, write_raster, write_vector
from support.scenes import ROOT, small_pixels

from thematica import core
from thematica.core.io.raster import cluster
from thematica.core.io.raster import engine as layout


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    pytest.importorskip("distributed", reason="Dask is not installed")
    with local_cluster(tmp_path_factory.mktemp("cluster"), workers=2) as running:
        yield running


@pytest.fixture
def job(scene, tmp_path, monkeypatch):
    """An image of about 90 windows, and a model that smooths."""
    monkeypatch.setattr(layout, "WINDOW_PIXELS", 1024)
    tiles = ["TILED=YES", "BLOCKXSIZE=32", "BLOCKYSIZE=32"]
    image = write_raster(tmp_path / "large.tif", np.tile(small_pixels(3), (1, 4, 4)), options=tiles)
    core.classify(*scene.arguments, tmp_path / "first.tif", bands=[1, 4], smoothing=1, model=tmp_path / "model.npz")
    core.apply_model(image, tmp_path / "model.npz", tmp_path / "local.tif", scores=tmp_path / "local_p.tif")
    return image, tmp_path / "model.npz"


def test_the_same_map_through_processing(dask, job, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which the workers do not share
    mask = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 360, 100)])
    outputs = {"OUTPUT": tmp_path / "map.tif", "PROBABILITIES": tmp_path / "p.tif"}
    run("applymodel", INPUT="large.tif", MODEL=job[1], MASK=mask, SCHEDULER=dask.address, **outputs)
    gc.collect()  # QGIS writes large.tif.aux.xml to the current folder when it closes the layer
    assert "on 2 Dask workers" in run.log.text
    assert np.array_equal(read("map.tif")[:100], read("local.tif")[:100])
    assert np.array_equal(read("p.tif")[:, :100], read("local_p.tif")[:, :100])
    assert (read("map.tif")[100:] == 255).all()


def test_a_saved_transform(dask, job, tmp_path):
    model, mask = tmp_path / "pc.npz", write_vector(tmp_path / "mask.gpkg", [box(0, 0, 360, 100)])
    core.principal_components(job[0], tmp_path / "local_pc.tif", count=2, mask=mask, model=model)
    core.apply_model(job[0], model, tmp_path / "pc.tif", mask=mask, scheduler=dask.address)
    components = read(tmp_path / "pc.tif")
    assert np.array_equal(components, read(tmp_path / "local_pc.tif"), equal_nan=True)
    assert np.isfinite(components[:, :100]).all()
    assert np.isnan(components[:, 100:]).all()


def test_the_manuals_folder_of_scenes(dask, job, tmp_path):
    (tmp_path / "scenes").mkdir()
    for name in "ab":
        shutil.copy(job[0], tmp_path / "scenes" / f"{name}.tif")
    names = {"core": core}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "cluster.md").read_text(), re.DOTALL)[1], names)
    names["map_folder"](tmp_path / "scenes", tmp_path / "maps", job[1], dask.address)
    assert all(np.array_equal(read(tmp_path / "maps" / f"{name}.tif"), read(tmp_path / "local.tif")) for name in "ab")


def test_cancelling(dask, job, tmp_path):
    with pytest.raises(core.Cancelled):
        core.apply_model(*job, tmp_path / "map.tif", scheduler=dask.address, feedback=Recorder(cancel_at=0.3))
    assert not (tmp_path / "map.tif").exists()


def test_a_file_that_workers_cannot_see(dask, job, tmp_path):
    image = write_raster(tmp_path / "private.tif", small_pixels())

    def remove_once_connected(message):
        if "Dask worker" in message:
            (tmp_path / "private.tif").unlink()

    feedback = core.Feedback(on_info=remove_once_connected)
    with pytest.raises(core.InputError, match="same path"):
        core.apply_model(image, job[1], tmp_path / "map.tif", scheduler=dask.address, feedback=feedback)


def test_an_image_or_mask_in_memory_is_refused(dask, job, tmp_path):
    path = write_raster("/vsimem/private.tif", small_pixels())
    for image, mask in ((small_pixels(), None), (path, None), (job[0], path)):
        with pytest.raises(core.InputError, match="memory"):
            core.apply_model(image, job[1], tmp_path / "map.tif", mask_raster=mask, scheduler=dask.address)


def test_a_download_that_takes_longer_than_a_poll(dask, job, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.0005)  # shorter than any download
    core.apply_model(*job, tmp_path / "map.tif", scores=tmp_path / "p.tif", scheduler=dask.address)
    assert np.array_equal(read(tmp_path / "p.tif"), read(tmp_path / "local_p.tif"))


@pytest.mark.parametrize("joins_later", [False, True])
def test_a_worker_of_another_version_is_refused(job, tmp_path, joins_later):
    pytest.importorskip("distributed", reason="Dask is not installed")
    other = tmp_path / "other" / "thematica"
    other.mkdir(parents=True)
    (other / "core").symlink_to(ROOT / "core")
    shutil.copy(ROOT / "__init__.py", other)
    (other / "metadata.txt").write_text("[general]\nversion=0.0.7\n")
    with local_cluster(tmp_path, workers=0) as running:

        def join_when_waiting(message):
            if "Waiting" in message:
                running.add_workers(1, other.parent)

        if not joins_later:
            running.add_workers(1, other.parent)
        feedback = core.Feedback(on_info=join_when_waiting)
        with pytest.raises(core.InputError, match=r"worker .*has Thematica 0\.0\.7\. Install version"):
            core.apply_model(*job, tmp_path / "map.tif", scheduler=running.address, feedback=feedback)
    assert not (tmp_path / "map.tif").exists()


def test_a_worker_killed_in_mid_run(dask, job, tmp_path):
    def kill(fraction):
        if fraction > 0.2:
            dask.workers[0].kill()

    core.apply_model(*job, tmp_path / "map.tif", scheduler=dask.address, feedback=core.Feedback(on_progress=kill))
    assert dask.workers[0].wait() != 0
    assert np.array_equal(read(tmp_path / "map.tif"), read(tmp_path / "local.tif"))


def test_no_scheduler_and_no_dask_are_explained(job, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with contextlib.suppress(ImportError):
            import distributed  # noqa: F401

            with pytest.raises(core.InputError, match="Cannot reach a Dask scheduler"):
                core.apply_model(*job, tmp_path / "map.tif", scheduler=address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(core.InputError, match="pip install"):
            core.apply_model(*job, tmp_path / "map.tif", scheduler=address)
