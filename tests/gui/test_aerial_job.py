"""The page "From an aerial image to polygons", followed with the layers that the dialogs suggest."""

import shutil

import numpy as np
import pytest
from support.files import read
from support.panel import Analyst
from support.scenes import ROOT


def test_from_an_image_to_polygons_and_labelling(desktop, tmp_path):
    def run(key, **changes):
        (layer,) = desktop.run(key, **changes)
        return layer

    desktop.project.write(str(tmp_path / "job.qgz"))
    analyst = Analyst(desktop, shutil.copy(ROOT / "sample" / "synthetic.tif", tmp_path))
    analyst.draw_tutorial()
    drawn = read(analyst.make_map().source()).ravel()
    segments = read(run("segment").source()).ravel()
    objects = read(run("classifyobjects").source()).ravel()
    votes = np.zeros((segments.max() + 1, 256), int)
    np.add.at(votes, (segments, drawn), 1)
    assert (votes[segments, objects] == votes.max(axis=1)[segments]).all()

    finished = run("majorityfilter", RADIUS=0, MINIMUM_AREA=5, DIAGONAL=False)
    polygons, codes = list(run("maptopolygons").getFeatures()), read(finished.source())
    pixel = finished.rasterUnitsPerPixelX() ** 2 / 10_000
    for code in range(1, 6):
        hectares = sum(each["area_ha"] for each in polygons if each["code"] == code)
        assert hectares == pytest.approx(np.count_nonzero(codes == code) * pixel, rel=0.002)

    panel = desktop.plugin.panel
    desktop.open_tab(1)
    assert panel.label.map.layer() is finished
    desktop.click("Draw Points")
    desktop.wait_until(lambda: panel.label.form.point)
    desktop.wait_for_canvas()
    assert [each.name() for each in desktop.canvas.layers()] == ["synthetic"]
