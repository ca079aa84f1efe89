"""A run's files appear together or not at all."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from qgis.core import QgsProcessingContext, QgsProcessingException, QgsProject, QgsVectorLayer
from support.disk import Disk
from support.files import read_rows, snapshot
from support.locks import windows_locks  # noqa: F401
from support.qgis_host import Log
from support.recipes import Workbench, definition, outputs

from thematica import core
from thematica.algorithms.results import Results


@pytest.fixture(scope="module")
def bench(qgis_app, tmp_path_factory):
    return Workbench(tmp_path_factory.mktemp("bench"))


def table_in(file, table):
    return f"ogr:dbname='{file}' table=\"{table}\" (geom)"


def before_sink(monkeypatch, last, action):
    real_layer = Results.layer

    def layer(results, name, *arguments, **keywords):
        if name == last:
            action()
        real_layer(results, name, *arguments, **keywords)

    monkeypatch.setattr(Results, "layer", layer)


@pytest.mark.parametrize("fault", ["cancel", "full disk"])
@pytest.mark.parametrize(
    ("key", "last"),
    [
        ("splitsamples", "VALIDATION"),
        ("accuracy", "ERRORS"),
        ("maxmindistance", "TABLE"),
        ("refinetraining", "REMOVED"),
    ],
)
def test_a_fault_at_the_last_sink_leaves_every_earlier_file(key, last, fault, run, bench, tmp_path, monkeypatch):
    files, disk = outputs(key, tmp_path), Disk()
    for path in files.values():
        Path(path).write_text("earlier")
    before = snapshot(tmp_path)
    before_sink(monkeypatch, last, (lambda: run.log.cancel()) if fault == "cancel" else (lambda: disk.fill(1000)))
    with pytest.raises(QgsProcessingException, match="Cancelled" if fault == "cancel" else "disk has room"), disk:
        run(key, **bench.inputs(key), **files)
    assert snapshot(tmp_path) == before


def test_cancelling_leaves_the_tables_of_a_geopackage(run, bench, tmp_path, monkeypatch):
    file = tmp_path / "both.gpkg"
    parameters = {**bench.inputs("splitsamples"), "OUTPUT": table_in(file, "t"), "VALIDATION": table_in(file, "v")}
    run("splitsamples", load=True, **parameters)
    loaded = QgsProject.instance().mapLayers().values()
    assert [each.renderer().type() for each in loaded] == ["categorizedSymbol"] * 2
    before_sink(monkeypatch, "VALIDATION", lambda: run.log.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("splitsamples", **parameters, SHARE=0.7)
    assert [QgsVectorLayer(f"{file}|layername={name}").featureCount() for name in "tv"] == [6, 3]


def test_a_table_that_cannot_be_written_in_place_leaves_the_files(run, bench, tmp_path):
    files = {"OUTPUT": tmp_path / "t.gpkg", "VALIDATION": table_in(tmp_path / "absent" / "v.gdb", "v")}
    with pytest.raises(QgsProcessingException, match="Cannot write"):
        run("splitsamples", **bench.inputs("splitsamples"), **files)
    assert not snapshot(tmp_path)


@pytest.mark.parametrize("whole", ["OUTPUT", "VALIDATION"])
def test_one_output_can_be_a_table_in_anothers_file(whole, run, bench, tmp_path):
    file = tmp_path / "both.gpkg"
    files = {**dict.fromkeys(("OUTPUT", "VALIDATION"), table_in(file, "added")), whole: file}
    run("splitsamples", **bench.inputs("splitsamples"), **files)
    assert {QgsVectorLayer(f"{file}|layername={name}").featureCount() for name in ("both", "added")} == {3, 6}


def test_outputs_of_one_name_take_no_style_from_each_other(run, bench, tmp_path):
    files = {"ERROR_MAP": tmp_path / "e.tif", "ERRORS": tmp_path / "e.shp", "TABLE": tmp_path / "e.csv"}
    for _ in range(2):
        run("accuracy", **bench.inputs("accuracy"), **files)
        assert "e.qml" not in snapshot(tmp_path)
    assert len(read_rows(files["TABLE"])) > 3


@pytest.mark.parametrize("suffix", ["shp", "csv", "gpkg"])
def test_a_new_layer_inherits_no_style(suffix, run, bench, tmp_path):
    files = {"OUTPUT": tmp_path / f"t.{suffix}", "VALIDATION": "TEMPORARY_OUTPUT"}
    run("splitsamples", **bench.inputs("splitsamples"), **files)
    (tmp_path / "t.qml").write_text("of the earlier classes")
    run("splitsamples", **bench.inputs("splitsamples"), **files)
    assert "t.qml" not in snapshot(tmp_path)


def test_a_table_and_its_namesake_map_leave_each_others_style(run, bench, scene, tmp_path):
    (tmp_path / "t.qml").write_text("made by hand")
    for name in "tm":
        run("signatures", **bench.inputs("signatures"), TABLE=tmp_path / f"{name}.csv")
    core.classify(*scene.arguments, tmp_path / "m.tif")
    assert (tmp_path / "t.qml").read_text() == "made by hand"
    assert "forest" in (tmp_path / "m.qml").read_text()


def test_two_runs_at_once_in_one_qgis(run, bench, tmp_path, monkeypatch):
    """Both have temporary files in the folder when one of them is cancelled."""
    both, logs = threading.Barrier(2, timeout=60), {"cancelled": Log(), "whole": Log()}
    before_sink(monkeypatch, "VALIDATION", lambda: (both.wait(), logs["cancelled"].cancel(), both.wait()))

    def attempt(name):
        files = {side: str(tmp_path / f"{name} {side}.gpkg") for side in ("OUTPUT", "VALIDATION")}
        parameters = {**bench.inputs("splitsamples"), **files}
        return definition("splitsamples").create().run(parameters, QgsProcessingContext(), logs[name])[1]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(attempt, logs)) == [False, True]
    assert {name: len(read_rows(tmp_path / name)) for name in snapshot(tmp_path)} == {
        "whole OUTPUT.gpkg": 6,
        "whole VALIDATION.gpkg": 3,
    }
