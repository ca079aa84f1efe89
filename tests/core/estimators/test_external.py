"""Classifiers of other libraries in Thematica's workflows."""

import pickle

import numpy as np
import pytest
from support import oracles
from support.files import read, snapshot
from support.scenes import NAMES, small_pixels

from thematica import core

PIXELS = small_pixels().reshape(4, -1).T.astype(float)


class NearestMean:
    """It has only fit and predict."""

    def fit(self, X, y):
        self.labels = np.unique(y)
        self.means = np.array([X[y == label].mean(axis=0) for label in self.labels])

    def predict(self, X):
        return self.labels[np.linalg.norm(X[:, None] - self.means, axis=2).argmin(axis=1)]


@pytest.fixture
def pipeline():
    pytest.importorskip("sklearn")
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(copy=False), LogisticRegression(class_weight={NAMES[0]: 3}))


def test_a_pipeline_maps_as_it_predicts(pipeline, scene, tmp_path, tiny_windows):
    result = core.classify(*scene.arguments, tmp_path / "map.tif", pipeline, scores=tmp_path / "p.tif")
    assert not hasattr(pipeline[-1], "coef_")
    values, codes = oracles.training_pixels(scene)
    assert result.samples.values.sum() == values.sum()
    expected = pipeline.fit(values.astype(float), np.array(NAMES)[codes - 1]).predict_proba(PIXELS.copy())
    assert np.allclose(read(tmp_path / "p.tif").reshape(3, -1).T, expected, rtol=0, atol=1e-4)
    assert np.array_equal(read(tmp_path / "map.tif").ravel(), expected.argmax(axis=1) + 1)
    for model in (pipeline, pickle.loads(pickle.dumps(result.model))):
        core.apply_model(scene.image, model, tmp_path / "again.tif")
        assert np.array_equal(read(tmp_path / "again.tif"), read(tmp_path / "map.tif"))


def test_cross_validating_a_pipeline(pipeline, scene, log):
    result = core.cross_validate_samples(core.extract_samples(*scene.arguments), pipeline, feedback=log)
    assert result.best.title == "Pipeline" and result.best.assessment.overall.value > 0.7


def test_fit_and_predict_are_enough(scene, tmp_path, log):
    estimator = NearestMean()
    core.classify(*scene.arguments, tmp_path / "own.tif", estimator, report=tmp_path / "report.html", feedback=log)
    core.classify(*scene.arguments, tmp_path / "ours.tif", "minimumdistance")
    assert np.array_equal(read(tmp_path / "own.tif"), read(tmp_path / "ours.tif"))
    assert "NearestMean classification" in (tmp_path / "report.html").read_text()
    assert not vars(estimator)
    samples = core.extract_samples(*scene.arguments)
    own, ours = core.cross_validate_samples(samples, [estimator, "minimumdistance"], feedback=log).trials
    assert np.array_equal(own.fold_accuracies, ours.fold_accuracies)


@pytest.mark.parametrize(
    ("option", "message"),
    [("model", "cannot be saved"), ("scores", "no predict_proba"), ("confidence", "no predict_proba")],
)
def test_what_it_cannot_do_is_refused_before_any_input_is_read(option, message, tmp_path):
    with pytest.raises(core.InputError, match=message):
        core.classify(
            "absent.tif", "absent.gpkg", "class", tmp_path / "m.tif", NearestMean(), **{option: tmp_path / "x"}
        )


def test_its_model_cannot_be_saved_later(scene, tmp_path):
    model = core.classify(*scene.arguments, tmp_path / "map.tif", NearestMean()).model
    before = snapshot(tmp_path)
    with pytest.raises(core.InputError, match="cannot be saved"):
        core.save_model(model, tmp_path / "model.npz")
    with pytest.raises(core.InputError, match="cannot be saved"):
        core.apply_model(scene.image, model, tmp_path / "again.tif", save_as=tmp_path / "model.npz")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda self, X: X[:, 0] / 7, "but the classes are"),
        (lambda self, X: np.full(len(X), "other"), "predicted 'other'"),
        (lambda self, X: 1 / 0, "Broken.predict failed with ZeroDivisionError"),
    ],
)
def test_a_faulty_estimator_is_named(predict, message, scene, tmp_path):
    with pytest.raises(core.InputError, match=message):
        core.classify(*scene.arguments, tmp_path / "map.tif", type("Broken", (NearestMean,), {"predict": predict})())


@pytest.mark.parametrize("wrong", [None, 3, ["svm"], core.RandomForest, core.PrincipalComponents()])
def test_a_wrong_type_of_classifier(wrong, scene, tmp_path):
    with pytest.raises(core.InputError, match="The classifier cannot be"):
        core.classify(*scene.arguments, tmp_path / "map.tif", wrong)
