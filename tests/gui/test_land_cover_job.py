"""The page "From downloads to a land-cover map", followed with the panel open and the layers that are suggested."""

import numpy as np
import pytest
from qgis.PyQt.QtWidgets import QLineEdit, QToolButton
from support.files import box, physical, write_vector
from support.labelling import label_and_estimate
from support.panel import Analyst
from support.products import landsat, packed

NAMES = ("crop", "forest", "water")


def test_from_cloudy_archives_to_areas_per_district(desktop, tmp_path):
    random, truth = np.random.default_rng(0), np.tile(np.repeat([0, 1, 2], [30, 45, 15]), (60, 1))
    spectra, archives, dates = random.uniform(0.05, 0.4, (6, 3)), [], []
    for month, satellite in enumerate(("LC08", "LC09", "LE07")):
        clouds = np.indices(truth.shape)[0] // 20 == month
        dates.append(np.where(clouds, np.nan, spectra[:, truth] + random.normal(0, 0.01, (6, 60, 90))))
        cloudy, date = np.nan_to_num(dates[-1], nan=0.8), f"2023-0{month + 5}-01"
        archives.append(packed(landsat(tmp_path, cloudy, date, clouds, satellite=satellite, size=10)))

    def choose_archives(files):
        files.setDirectory(str(tmp_path))
        files.findChild(QLineEdit).setText(" ".join(f'"{each.name}"' for each in archives))
        desktop.button("Open", files).click()

    def in_list_of_inputs(button):
        def choose(dialog):
            desktop.click(dialog.mainWidget().wrappers["INPUT"].wrappedWidget().findChild(QToolButton))
            desktop.button(button, dialog).click()
            desktop.button("OK", dialog).click()

        return choose

    desktop.project.write(str(tmp_path / "job.qgz"))
    desktop.plugin.action.trigger()
    desktop.expect_dialog(choose_archives)
    assert len(desktop.run("importproducts", in_list_of_inputs("Add File(s)…"))) == 3
    (composite,) = desktop.run("composite", in_list_of_inputs("Select All"))
    assert physical(composite.source()) == pytest.approx(np.nanmedian(dates, axis=0), abs=1e-4)

    analyst = Analyst(desktop, composite)
    assert analyst.state.image is composite
    analyst.draw_rectangles(dict(zip(NAMES, [(5, 10), (40, 10), (78, 10)])))
    analyst.make_map()
    (finished,) = desktop.run("majorityfilter", MINIMUM_AREA=0.5)
    areas = label_and_estimate(desktop, finished, lambda column, row: [NAMES[truth[row, column]]])
    assert areas == pytest.approx(dict(zip(NAMES, np.bincount(truth.ravel()) * 0.01)), rel=0.002)

    districts = desktop.add(write_vector(tmp_path / "districts.gpkg", [box(0, 0, 90, 40)], name=["North"]))
    (table,) = desktop.run("areaestimate", ZONES=districts.id(), ZONE_FIELD="name")
    in_north = {each["class"]: each["area_ha"] for each in table.getFeatures()}
    assert in_north == pytest.approx({name: area * 2 / 3 for name, area in areas.items()}, rel=0.002)
    (polygons,) = desktop.run("maptopolygons")
    desktop.wait_for_canvas()
    assert polygons in desktop.canvas.layers() and polygons.featureCount() == 3
