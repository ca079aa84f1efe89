"""The neural network, the support vector machine and nearest neighbours, through Processing."""

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from support.files import read
from support.learner_walks import walk

from thematica import core

CASES = [
    ("neuralnetwork", {}, {}, "The learning curve"),
    (
        "neuralnetwork",
        {"LAYERS": "12, 7", "BALANCE": 1, "LEARNING_RATE": 0.01, "MAX_STEPS": 250, "SEED": 3},
        {"layers": (12, 7), "balance": "full", "learning_rate": 0.01, "max_steps": 250, "seed": 3},
        "4 – 12 – 7 – 3",
    ),
    ("svm", {}, {}, "gamma 0.5 and C 10"),
    ("svm", {"KERNEL": 1, "SEARCH": True}, {"kernel": "linear", "search": True}, "Search for C and gamma"),
    (
        "svm",
        {"COST": 3, "GAMMA": 0.25, "BALANCE": 2, "MAX_SAMPLES": 90, "SEED": 3},
        {"cost": 3, "gamma": 0.25, "balance": "none", "max_samples": 90, "seed": 3},
        "gamma 0.25 and C 3",
    ),
    ("nearestneighbours", {}, {}, "its 7 nearest training pixels"),
    (
        "nearestneighbours",
        {"NEIGHBOURS": 3, "WEIGHTING": 1, "MAX_SAMPLES": 90, "SEED": 3},
        {"neighbours": 3, "weighting": "equal", "max_samples": 90, "seed": 3},
        "votes are equal",
    ),
]


@pytest.mark.parametrize(("algorithm", "parameters", "settings", "words"), CASES)
def test_the_map_follows_the_saved_model(run, scene, tmp_path, algorithm, parameters, settings, words):
    first, again, scores, saved, report = (tmp_path / name for name in ("a.tif", "b.tif", "p.tif", "m.npz", "r.html"))
    run(algorithm, **scene.parameters, **parameters, OUTPUT=first, MODEL=saved, PROBABILITIES=scores)
    run("applymodel", INPUT=scene.image, MODEL=saved, OUTPUT=again, REPORT=report)
    model = core.load_model(saved).method
    assert model.settings() == core.classifier_types()[algorithm](**settings).settings()
    expected = walk(model, read(scene.image).reshape(4, -1).T).T.reshape(3, 60, 90)
    assert np.array_equal(read(first), expected.argmax(axis=0) + 1)
    assert np.array_equal(read(again), read(first))
    assert np.allclose(read(scores), expected, rtol=0, atol=1e-4)
    assert np.mean(read(first) == np.repeat([1, 2, 3], 30)) > 0.9
    assert words in report.read_text(encoding="utf-8")


@pytest.mark.parametrize(("layers", "message"), [("wide", "LAYERS is 'wide'"), ("64,0", "hidden layer' cannot be 0")])
def test_bad_layers_are_refused(run, scene, tmp_path, layers, message):
    with pytest.raises(QgsProcessingException, match=message):
        run("neuralnetwork", **scene.parameters, LAYERS=layers, OUTPUT=tmp_path / "map.tif")
    assert not (tmp_path / "map.tif").exists()
