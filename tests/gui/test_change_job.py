"""The page "Mapping the change between two dates", with its three routes one after another in one project."""

import numpy as np
import pytest
from support.files import write_raster
from support.labelling import label_and_estimate
from support.panel import Analyst

NAMES = np.array(["crop", "forest"])


def test_three_routes_to_the_changed_area(desktop, tmp_path):
    random, before = np.random.default_rng(0), np.tile(np.repeat([0, 1], [30, 60]), (60, 1))
    after, spectra = before.copy(), random.uniform(500, 3000, (4, 2))
    after[30:50, 60:80] = 0
    cleared, texture = pytest.approx(400 * 0.01, rel=0.002), random.normal(0, 60, (4, 60, 90))

    def add_image(year, classes):
        pixels = spectra[:, classes] + texture + random.normal(0, 10, texture.shape)
        return desktop.add(write_raster(tmp_path / f"{year}.tif", pixels.astype(np.int16)))

    def shown():
        desktop.wait_for_canvas()
        return desktop.canvas.layers()

    def pair(column, row):
        return NAMES[[before[row, column], after[row, column]]]

    def make_map(image, examples):
        analyst.choose(analyst.page.layers.image, image.name())
        analyst.choose(analyst.page.layers.layer, "New layer")
        analyst.draw_rectangles(examples)
        assert next(each for each in shown() if each.providerType() == "gdal") is image
        assert analyst.page.controls.preview.enabled
        return analyst.make_map()

    desktop.project.write(str(tmp_path / "job.qgz"))
    later, earlier = add_image(2020, after), add_image(2010, before)
    (change,) = desktop.run("detectchange")
    analyst = Analyst(desktop, earlier)
    areas = label_and_estimate(desktop, change, lambda *at: ["changed" if len(set(pair(*at))) > 1 else "unchanged"])
    assert areas["changed"] == cleared

    desktop.open_tab(0)
    examples = {"crop": (5, 10), "forest": (40, 10)}
    maps = [make_map(image, examples).id() for image in (earlier, later)]
    outputs = desktop.run("changematrix", BEFORE=maps[0], AFTER=maps[1])
    from_to = next(each for each in outputs if each.isSpatial())
    assert label_and_estimate(desktop, from_to, pair)["forest to crop"] == cleared
    assert not any("training" in each.name() for each in shown())

    desktop.open_tab(0)
    (stack,) = desktop.run("stackbands", INPUT=[earlier.id(), later.id()])
    stack_map = make_map(stack, {"crop to crop": (5, 10), "forest to forest": (40, 10), "forest to crop": (65, 35)})
    assert label_and_estimate(desktop, stack_map, pair)["forest to crop"] == cleared
    assert "Area of all changes, in hectares: 4.00" in (tmp_path / f"{stack_map.name()}_areas.html").read_text("utf-8")
