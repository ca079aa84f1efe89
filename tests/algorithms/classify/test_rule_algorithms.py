"""The decision rules through Processing: each parameter reaches its setting."""

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsVectorLayer
from scipy.spatial.distance import cdist
from support import oracles
from support.files import band_names, read
from support.scenes import NAMES, small_pixels

from thematica import core

BAYES = {"PRIOR_MODE": 1, "LOSS": ["water", "crop", "2,5"], "REJECT": 0.05, "CLASS_REJECT": "forest,0"}
BAYES_SETTINGS = {
    "priors": "proportional",
    "loss": [("water", "crop", 2.5)],
    "reject": 0.05,
    "class_reject": {"forest": 0},
}
CASES = {
    "maximumlikelihood": (BAYES, BAYES_SETTINGS),
    "gaussianmixture": ({**BAYES, "MAX_SUBCLASSES": 2, "SEED": 5}, {**BAYES_SETTINGS, "max_subclasses": 2, "seed": 5}),
    "minimumdistance": (
        {"METRIC": 1, "STANDARDISE": True, "MAX_DISTANCE": 3},
        {"metric": "taxicab", "standardise": True, "max_distance": 3},
    ),
    "mahalanobis": ({"COVARIANCE": 1, "REJECT": 0.1}, {"covariance": "pooled", "reject": 0.1}),
    "fisher": (
        {"PRIOR_MODE": 2, "PRIORS": "crop,8,forest,1,water,1"},
        {"priors": {"crop": 8, "forest": 1, "water": 1}},
    ),
    "spectralangle": ({"THRESHOLD": 0.05}, {"threshold": 0.05}),
    "correlation": ({"THRESHOLD": 0.995}, {"threshold": 0.995}),
    "parallelepiped": (
        {"BOX": 1, "DEVIATIONS": 2, "OVERLAP": 3},
        {"box": "deviations", "deviations": 2, "overlap": "unclassified"},
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("by_default", [True, False])
def test_parameters_reach_the_classifier(name, by_default, run, scene, tmp_path):
    parameters, settings = ({}, {}) if by_default else CASES[name]
    classifier = core.classifier_types()[name](**settings)
    scores = "PROBABILITIES" if classifier.has_probabilities else "DISTANCES"
    outputs = {"OUTPUT": tmp_path / "map.tif", "MODEL": tmp_path / "model.npz", scores: tmp_path / "scores.tif"}
    run(name, **scene.parameters, **parameters, **outputs)
    core.classify(*scene.arguments, tmp_path / "core.tif", classifier)
    run("applymodel", INPUT=scene.image, MODEL=outputs["MODEL"], OUTPUT=tmp_path / "again.tif")
    assert core.load_model(outputs["MODEL"]).method.settings() == classifier.settings()
    assert np.array_equal(read(outputs["OUTPUT"]), read(tmp_path / "core.tif"))
    assert np.array_equal(read(tmp_path / "again.tif"), read(tmp_path / "core.tif"))
    assert band_names(outputs[scores]) == list(NAMES)


def test_loss_and_reject_on_the_command_line(qgis_process, scene, tmp_path):
    qgis_process(
        "maximumlikelihood", **scene.parameters, LOSS="water,crop,50", REJECT=0.01, OUTPUT=tmp_path / "map.tif"
    )
    losses = np.array([[0, 1, 1], [1, 0, 1], [50, 1, 0]])
    expected = oracles.expected_map(scene, lambda *data: oracles.bayes_labels(*data, losses=losses, tails=0.01))
    assert np.array_equal(read(tmp_path / "map.tif"), expected)


def test_fisher_reports_its_weighted_cutoff(run, scene, tmp_path):
    two = QgsVectorLayer(scene.training)
    two.setSubsetString("fid <= 4")
    run(
        "fisher",
        **{**scene.parameters, "TRAINING": two},
        CUTOFF=1,
        OUTPUT="TEMPORARY_OUTPUT",
        REPORT=tmp_path / "r.html",
    )
    assert "weighted by sample sizes" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(("name", "metric"), [("spectralangle", "cosine"), ("correlation", "correlation")])
@pytest.mark.parametrize("header", ["\ufeffCLASS;b1;b2;b3;b4", "class;490;560;665;842"])
def test_spectra_from_a_spreadsheet(name, metric, header, run, scene, tmp_path):
    table = tmp_path / "spectra.csv"
    table.write_text(f"{header}\nsoil;0,9;1,1;1;2,5\n\n;;;;\ntree;0,8;1;0,85;2,7\n", encoding="utf-8")
    run(name, INPUT=scene.image, SPECTRA=table, OUTPUT=tmp_path / "map.tif", REPORT=tmp_path / "report.html")
    distances = cdist([[0.9, 1.1, 1, 2.5], [0.8, 1, 0.85, 2.7]], small_pixels().reshape(4, -1).T, metric)
    assert np.array_equal(read(tmp_path / "map.tif").ravel(), distances.argmin(axis=0) + 1)
    assert "The 2 reference spectra" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("maximumlikelihood", {"LOSS": "water,swamp,2"}, "no class 'swamp'"),
        ("maximumlikelihood", {"LOSS": "water,crop,-2"}, "'water' mapped as 'crop' has -2"),
        ("maximumlikelihood", {"LOSS": "water,crop,much"}, "'water' mapped as 'crop' is 'much'"),
        ("maximumlikelihood", {"LOSS": "water,2"}, "rows of 3"),
        ("mahalanobis", {"CLASS_REJECT": "water,5"}, "Class 'water' has 5"),
        ("mahalanobis", {"CLASS_REJECT": "water,0.1,water,0.2"}, "'water' is listed twice"),
        ("spectralangle", {"THRESHOLD": 10}, "in radians"),
        ("spectralangle", {"TRAINING": None, "CLASS_FIELD": None}, "Neither training areas nor"),
        ("correlation", {"CLASS_FIELD": None}, "has no field"),
    ],
)
def test_mistakes_are_named(name, parameters, message, run, scene, tmp_path):
    with pytest.raises(QgsProcessingException, match=message):
        run(name, **{**scene.parameters, **parameters}, OUTPUT=tmp_path / "map.tif")
    assert not (tmp_path / "map.tif").exists()
