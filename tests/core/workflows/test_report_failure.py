"""A report that cannot be made never costs the other outputs."""

import sys

import pytest
from support.files import read

from thematica import core
from thematica.core.reports.charts import Chart
from thematica.core.reports.document import Report
from thematica.core.workflows.outputs import write_report


def test_the_outputs_are_kept_without_the_report_library(scene, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    model, report = tmp_path / "model.npz", tmp_path / "report.html"
    runs = [
        lambda output: core.classify(*scene.arguments, output, model=model, report=report),
        lambda output: core.apply_model(scene.image, model, output, report=report),
        lambda output: core.fisher_transform(*scene.arguments, output, model=model, report=report),
        lambda output: core.apply_model(scene.image, model, output, report=report),
    ]
    for number, run in enumerate(runs):
        report.write_text("An earlier report")
        with pytest.warns(core.ThematicaWarning, match=r"report could not be made.*Jinja2"):
            run(tmp_path / f"{number}.tif")
        assert read(tmp_path / f"{number}.tif").size
        assert "Jinja2" in report.read_text()


def test_a_chart_that_raises_gives_a_page_with_the_cause(tmp_path):
    pytest.importorskip("matplotlib")
    feedback, chart = core.Feedback(on_warning=len), Chart(lambda figure: getattr(figure, "<stairs>"), "")
    write_report(tmp_path / "report.html", lambda: Report("Title", "", [chart], feedback), feedback)
    assert "&lt;stairs&gt;" in (tmp_path / "report.html").read_text()
    assert "<stairs>" in feedback.warnings[0]


def test_cancelling_is_not_a_failure_of_the_report(tmp_path):
    feedback = core.Feedback(is_cancelled=lambda: True)
    with pytest.raises(core.Cancelled):
        write_report(tmp_path / "report.html", feedback.check, feedback)


def test_the_map_is_kept_if_the_cross_validation_for_its_report_fails(scene, tmp_path):
    class FitsOnce(core.MinimumDistance):
        def clone(self):
            if hasattr(self, "legend_"):
                raise MemoryError
            return super().clone()

    with pytest.warns(core.ThematicaWarning, match="could not be computed: MemoryError"):
        core.classify(*scene.arguments, tmp_path / "map.tif", FitsOnce(), report=tmp_path / "report.html")
    assert read(tmp_path / "map.tif").size
    assert "Mapped pixels" in (tmp_path / "report.html").read_text()
