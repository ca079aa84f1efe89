"""Killed processes, runs side by side, and many runs in a row."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import oracles
from support.feedback import Recorder
from support.files import read
from support.locks import windows_locks  # noqa: F401
from support.scenes import ROOT, small_training

from thematica import core
from thematica.core.io.output.staging import staged
from thematica.core.io.output.temporary import OWNER

# Dies without warning at a fraction of the progress, or just before the n-th file is moved.
DYING_RUN = """
import os, signal, sys
from thematica import core
kind, moment = sys.argv[1], float(sys.argv[2])
moves, real_replace = [], os.replace
def die_if(due):
    if due:
        os.kill(os.getpid(), signal.SIGKILL)
def replace(*paths):
    die_if(kind == "move" and len(moves) == moment)
    moves.append(real_replace(*paths))
os.replace = replace
feedback = core.Feedback(on_progress=lambda fraction: die_if(kind == "progress" and fraction >= moment))
core.classify("image.tif", "coded.gpkg", "class", "out/map.tif", model="out/model.npz", feedback=feedback)
"""


@pytest.fixture
def coded(tmp_path):
    return small_training(tmp_path / "coded.gpkg", [10, 20, 30])


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


@pytest.mark.parametrize(
    ("kind", "moment"), [("progress", 0.05), ("progress", 0.99), *(("move", n) for n in (0, 2, 3, 5))]
)
def test_a_killed_run_leaves_only_whole_files(scene, coded, tmp_path, kind, moment):
    out = tmp_path / "out"
    core.classify(scene.image, coded, "class", out / "map.tif", model=out / "model.npz")
    new = visible(out)
    core.classify(*scene.arguments, out / "map.tif", model=out / "model.npz")
    old = visible(out)
    kill_a_run(tmp_path, kind, moment)
    left = visible(out)
    if kind == "progress" or moment == 0:
        assert left == old
    # Within the moves, which take microseconds, a sidecar may be missing but is never the other map's.
    generation = old if left["map.tif"] == old["map.tif"] else new
    assert all(left[name] == generation[name] for name in left if name.startswith("map"))
    assert core.load_model(out / "model.npz").method.legend_.codes in ((1, 2, 3), (10, 20, 30))


def test_runs_side_by_side_do_not_disturb_each_other(scene, tmp_path, tiny_windows):
    def attempt(number):
        output, log = tmp_path / f"{number}.tif", Recorder(cancel_at=0.5 if number % 3 == 1 else None)
        image = scene.training if number % 3 == 2 else scene.image
        try:
            core.classify(image, scene.training, "class", output, report=output.with_suffix(".html"), feedback=log)
        except core.ThematicaError as error:
            return type(error)
        return np.array_equal(read(output), expected)

    expected = oracles.expected_map(scene)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(attempt, range(6))) == [True, core.Cancelled, core.InputError] * 2


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it counts handles in /proc")
def test_fifty_runs_leak_nothing(run, scene, tmp_path):
    """With loaded layers: QGIS keeps a file that it opened by path in a pool for a minute, for any algorithm."""
    from qgis.core import QgsRasterLayer, QgsVectorLayer

    inputs = {"INPUT": QgsRasterLayer(scene.image), "TRAINING": QgsVectorLayer(scene.training), "CLASS_FIELD": "class"}
    outputs = {"OUTPUT": tmp_path / "map.tif", "PROBABILITIES": tmp_path / "p.tif", "MODEL": tmp_path / "m.npz"}

    def use():
        run("maximumlikelihood", **inputs, **outputs)
        with pytest.raises(
            core.Cancelled
        ):  # in core, because PyQGIS itself keeps the frames of any algorithm that raises
            core.apply_model(scene.image, outputs["MODEL"], tmp_path / "again.tif", feedback=Recorder(cancel_at=0.5))

    def resources():
        gc.collect()
        with open("/proc/self/statm") as file:
            resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return np.array(
            [threading.active_count(), len(os.listdir("/proc/self/fd")), tracemalloc.get_traced_memory()[0], resident]
        )

    for _ in range(5):
        use()
    tracemalloc.start()
    try:
        levels = [resources()]
        for _ in range(2):
            for _ in range(25):
                use()
            levels.append(resources())
    finally:
        tracemalloc.stop()
    # A leak shows in both halves. One of Python's own tables can double in either, once.
    growth = np.diff(levels, axis=0).min(axis=0)
    assert (growth <= [0, 0, 250_000, 15_000_000]).all(), levels
    assert not list(tmp_path.glob(".thematica-*"))


def kill_a_run(folder, kind, moment):
    """Returns the temporary folders that it left."""
    (folder / "thematica").symlink_to(ROOT)
    done = subprocess.run([sys.executable, "-c", DYING_RUN, kind, str(moment)], cwd=folder, check=False)
    assert done.returncode == -signal.SIGKILL
    return sorted((folder / "out").glob(".thematica-*"))


def test_the_next_run_clears_a_killed_runs_drafts_and_no_others(scene, coded, tmp_path):
    out = tmp_path / "out"
    elsewhere, abandoned = kill_a_run(tmp_path, "progress", 0.99)
    (elsewhere / OWNER).write_text("another machine\n")
    (out / ".thematica-notes").mkdir()
    (out / ".thematica-notes" / "mine.txt").write_text("the analyst's own")
    (out / ".thematica-file").write_text("the analyst's own")
    shutil.copytree(abandoned, tmp_path / "rescued")
    (out / ".thematica-link").symlink_to(tmp_path / "rescued")
    with staged(()) as staging:
        live = staging.temporary_path(out / "live.txt")
        live.write_text("live")
        core.classify(*scene.arguments, out / "other.tif")
    assert (out / "live.txt").read_text() == "live"
    kept = {elsewhere.name, ".thematica-notes", ".thematica-file", ".thematica-link"}
    assert {path.name for path in out.glob(".thematica-*")} == kept
    assert (tmp_path / "rescued" / OWNER).exists()


def test_the_only_copy_of_an_earlier_file_is_never_cleared(scene, coded, tmp_path):
    out = tmp_path / "out"
    core.classify(*scene.arguments, out / "map.tif")
    style = (out / "map.qml").read_bytes()
    kill_a_run(tmp_path, "move", 2)
    core.classify(*scene.arguments, out / "other.tif")
    assert [path.read_bytes() for path in out.glob("**/map.qml") if path.parent.name == ".earlier"] == [style]


def test_earlier_files_that_cannot_be_put_back_are_kept(scene, tmp_path, monkeypatch):
    """As when a network drive is disconnected."""
    core.classify(*scene.arguments, tmp_path / "map.tif")
    style, moves, real_replace = (tmp_path / "map.qml").read_bytes(), [], os.replace

    def replace(*paths):
        if len(moves) == 2:
            raise OSError(5, "Input/output error")
        moves.append(real_replace(*paths))

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(core.OutputError, match=r"Look in .*\.earlier"):
        core.classify(*scene.arguments, tmp_path / "map.tif")
    assert [path.read_bytes() for path in tmp_path.glob(".thematica-*/.earlier/map.qml")] == [style]
