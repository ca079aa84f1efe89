"""The example models are in the toolbox, and run through qgis_process."""

import numpy as np
import pytest
from qgis.core import QgsApplication
from support import oracles, products
from support.files import physical, read, read_rows, write_raster
from support.recipes import Workbench
from support.scenes import NAMES, ROOT, Scene, small_pixels

from thematica.core.io.raster.maps import read_legend

TRUTH = np.repeat([1, 2, 3], 30)


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)


def labelled(bench):
    return {
        "TRAINING": bench.training,
        "CLASS_FIELD": "class",
        "REFERENCE": bench.reference,
        "REFERENCE_FIELD": "class",
    }


def test_they_are_in_the_toolbox_even_after_a_refresh(qgis_app):
    provider = QgsApplication.processingRegistry().providerById("thematica")
    for _ in range(2):
        examples = [each for each in provider.algorithms() if each.group() == "Example models"]
        assert len(examples) == len(list(ROOT.glob("models/*.model3"))) == 6
        assert all(each.canExecute()[0] and each.shortHelpString() for each in examples)
        provider.refreshAlgorithms()


def test_from_cloudy_archives_to_an_assessed_map(qgis_process, tmp_path):
    """Each date has a bright cloud over another third of the scene."""
    grid = (products.ORIGIN[0], 30, 0, products.ORIGIN[1], 0, -30)
    bench, archives = Workbench(tmp_path, transform=grid), []
    ground = small_pixels()[[0, 1, 2, 3, 0, 1]] / 10_000
    for third, satellite in enumerate(("LC08", "LC09", "LC08")):
        clouds = np.indices(ground.shape[1:])[0] // 20 == third
        product = products.landsat(tmp_path, np.where(clouds, 0.8, ground), f"2023-06-1{third}", clouds, 2, satellite)
        archives.append(products.packed(product))
    files = {"composite:Composite": "median.tif", "classify:Map": "map.tif", "assess:Accuracy": "accuracy.html"}
    outputs = {name: tmp_path / file for name, file in files.items()}
    qgis_process("From archives to an assessed map", INPUT=archives, **labelled(bench), **outputs)
    assert np.allclose(physical(tmp_path / "median.tif"), ground, atol=1e-4)
    assert np.mean(read(tmp_path / "map.tif") == TRUTH) > 0.97
    assert "Overall accuracy" in (tmp_path / "accuracy.html").read_text()


def test_from_band_files_to_an_assessed_map(bench, qgis_process, tmp_path):
    files = [write_raster(tmp_path / f"scene_B{n}.tif", plane) for n, plane in enumerate(small_pixels(), 1)]
    outputs = {"smooth:Map": tmp_path / "map.tif", "assess:Accuracy": tmp_path / "accuracy.html"}
    qgis_process("From band files to an assessed map", INPUT=files, **labelled(bench), **outputs)
    assert np.mean(read(tmp_path / "map.tif") == TRUTH) > 0.97
    assert read_legend(tmp_path / "map.tif")[0].names == NAMES
    assert "Overall accuracy" in (tmp_path / "accuracy.html").read_text()


def test_does_purifying_help(bench, qgis_process, tmp_path):
    outputs = {
        "plain:Unpurified": tmp_path / "u.tif",
        "pure:Purified": tmp_path / "v.tif",
        "compare:Comparison": tmp_path / "c.html",
    }
    qgis_process(ROOT / "models" / "purified.model3", INPUT=bench.image, **labelled(bench), **outputs)
    assert np.array_equal(read(tmp_path / "u.tif"), oracles.expected_map(Scene(bench.image, bench.training, "class")))
    assert np.mean(read(tmp_path / "v.tif") == TRUTH) > 0.9
    assert "McNemar" in (tmp_path / "c.html").read_text()


def test_train_on_one_image_and_map_another(bench, qgis_process, tmp_path):
    other = write_raster(tmp_path / "mirrored.tif", small_pixels()[:, :, ::-1])
    inputs = {"INPUT": bench.image, "TRAINING": bench.training, "CLASS_FIELD": "class", "OTHER": other}
    qgis_process(
        "Train on one image and map another",
        **inputs,
        **{"train:Model": tmp_path / "f.npz", "apply:Map": tmp_path / "map.tif"},
    )
    assert np.mean(read(tmp_path / "map.tif") == TRUTH[::-1]) > 0.85


def test_from_two_images_to_a_change_map(bench, qgis_process, tmp_path):
    """A block of the first class, away from the training areas, becomes the third."""
    pixels, truth = small_pixels().copy(), np.tile(TRUTH, (60, 1))
    pixels[:, 11:24, :25] = pixels[:, 11:24, 62:87]
    inputs = {"BEFORE": bench.image, "AFTER": write_raster(tmp_path / "after.tif", pixels)}
    for date in ("BEFORE", "AFTER"):
        inputs.update({f"{date}_TRAINING": bench.training, f"{date}_FIELD": "class"})
    files = {"earlier:The earlier map": "1.tif", "later:The later map": "2.tif", "compare:From-to map": "change.tif"}
    files.update(
        {"compare:From-to areas": "areas.gpkg", "compare:Change": "c.html", "sample:Points to label": "p.gpkg"}
    )
    qgis_process("From two images to a change map", **inputs, **{name: tmp_path / file for name, file in files.items()})
    legend, codes = read_legend(tmp_path / "change.tif")[0], read(tmp_path / "change.tif")
    is_mapped = codes == legend.codes[legend.names.index(f"{NAMES[0]} to {NAMES[2]}")]
    assert is_mapped[11:24, :25].mean() > 0.8 and is_mapped[26:].mean() < 0.01
    assert np.mean(read(tmp_path / "1.tif") == truth) > 0.97
    assert {row["map_class"] for row in read_rows(tmp_path / "p.gpkg")} == set(legend.names)


def test_from_an_aerial_image_to_polygons(bench, qgis_process, tmp_path):
    outputs = {"objects:Map": tmp_path / "map.tif", "trace:Polygons": tmp_path / "polygons.gpkg"}
    inputs = {"INPUT": bench.image, "TRAINING": bench.training, "CLASS_FIELD": "class", "SIZE": 30}
    qgis_process("From an aerial image to polygons", **inputs, **outputs)
    assert np.mean(read(tmp_path / "map.tif") == TRUTH) > 0.97
    rows = read_rows(tmp_path / "polygons.gpkg")
    areas = np.array([sum(row["area_ha"] for row in rows if row["class"] == name) for name in NAMES])
    assert np.allclose(areas / areas.sum(), 1 / 3, atol=0.02)
