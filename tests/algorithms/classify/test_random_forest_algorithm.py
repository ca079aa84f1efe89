import numpy as np
import pytest
from qgis.core import QgsProcessingException
from support.files import band_names, read

from thematica import core
from thematica.core import RandomForest


def test_every_output(run, scene, tmp_path):
    files = {"OUTPUT": "map.tif", "PROBABILITIES": "p.tif", "MODEL": "m.npz", "REPORT": "r.html"}
    outputs = {name: str(tmp_path / file) for name, file in files.items()}
    run("randomforest", **scene.parameters, **outputs)
    probabilities = read(outputs["PROBABILITIES"])
    assert band_names(outputs["PROBABILITIES"]) == ["crop", "forest", "water"]
    assert np.allclose(probabilities.sum(axis=0), 1)
    assert np.array_equal(read(outputs["OUTPUT"]), probabilities.argmax(axis=0) + 1)
    assert np.mean(read(outputs["OUTPUT"]) == np.repeat([1, 2, 3], 30)) > 0.9
    forest = core.load_model(outputs["MODEL"]).method
    assert forest.settings() == RandomForest().settings()
    report = (tmp_path / "r.html").read_text()
    assert f"{forest.out_of_bag_error_:.2%}" in report
    assert f"{forest.importances_.max():.2%}" in report


def test_settings_reach_the_forest(run, scene, tmp_path):
    settings = {"TREES": 7, "BANDS_PER_SPLIT": 3, "MIN_LEAF": 2, "MAX_DEPTH": 4, "MAX_SAMPLES": 90, "SEED": 5}
    outputs = {"OUTPUT": str(tmp_path / "map.tif"), "MODEL": str(tmp_path / "m.npz")}
    run("randomforest", **scene.parameters, **settings, WEIGHT_MODE=2, WEIGHTS=["water", "2,5"], **outputs)
    expected = RandomForest(7, 3, 2, 4, {"water": 2.5}, 90, 5)
    assert core.load_model(outputs["MODEL"]).method.settings() == expected.settings()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"WEIGHTS": ["water", 2]}, "Set it to Custom"),
        ({"WEIGHT_MODE": 2}, "WEIGHTS is empty"),
        ({"WEIGHT_MODE": 2, "WEIGHTS": ["water", 2, "water", 3]}, "twice"),
        ({"WEIGHT_MODE": 2, "WEIGHTS": ["water", "much"]}, "Give a number"),
        ({"WEIGHT_MODE": 2, "WEIGHTS": ["ice", 2]}, "ice"),
    ],
)
def test_mistaken_weights_are_explained(run, scene, tmp_path, weights, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("randomforest", **scene.parameters, **weights, OUTPUT=str(tmp_path / "map.tif"))
