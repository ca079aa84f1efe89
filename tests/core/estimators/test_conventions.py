"""Classifiers and transforms in scikit-learn's tools, with DataFrames, and in pickles."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.scenes import ROOT

from thematica import core
from thematica.core.estimators.base import METHODS
from thematica.core.model_selection import candidates

SMALL = {
    "randomforest": {"trees": 5},
    "gaussianmixture": {"max_subclasses": 2},
    "neuralnetwork": {"layers": (8,), "max_steps": 100},
}
EACH_METHOD = pytest.mark.parametrize("name", sorted(METHODS))

# The checks of scikit-learn that do not apply, with the reason.
NOT_FOR_ANY = {
    "check_do_not_raise_errors_in_init_or_set_params": "A wrong setting is refused at once, and not only by fit.",
}
NOT_FOR_CLASSIFIERS = {
    "check_estimators_unfitted": "It needs scikit-learn's own NotFittedError. Ours has the same base classes.",
    "check_supervised_y_2d": "It needs scikit-learn's own DataConversionWarning. A column of labels is accepted.",
}
DICTIONARY_DEFAULT = {"check_parameters_default_constructible": "The default of class_reject is an empty dictionary."}
ONE_BAND = {"check_fit2d_1feature": "One band is refused, as it should be, but the message says band and not feature."}
TWO_BAND_CHECKS = (
    "check_classifier_data_not_an_array",
    "check_classifiers_classes",
    "check_classifiers_train",
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_fit_check_is_fitted",
    "check_fit_idempotent",
    "check_n_features_in",
    "check_readonly_memmap_input",
)
NOT_FOR = {
    **dict.fromkeys(["maximumlikelihood", "gaussianmixture", "mahalanobis"], DICTIONARY_DEFAULT),
    "spectralangle": ONE_BAND,
    "correlation": {**ONE_BAND, **dict.fromkeys(TWO_BAND_CHECKS, "It fits two bands, and a correlation needs three.")},
}


@pytest.fixture(autouse=True)
def quick_candidates(monkeypatch):
    """The automatic classifier has no small settings. Each of its usual candidates is checked on its own."""
    quick = [each for each in candidates.CANDIDATES if each.method in ("maximumlikelihood", "nearestneighbours")]
    monkeypatch.setattr(candidates, "CANDIDATES", quick)


def small(name):
    return METHODS[name](**SMALL.get(name, {}))


def blobs(labels=(1, 2, 3), count=30):
    positions = np.tile(np.arange(len(labels)), count)
    values = np.random.default_rng(0).normal(size=(len(positions), 4)) + 20 + 12 * np.eye(4)[positions]
    return values, np.array(labels)[positions]


def results_of(method, values):
    if isinstance(method, core.Classifier):
        return [method.predict(values).tolist(), method.predict_scores(values).tolist()]
    return method.transform(values).tolist()


@EACH_METHOD
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(name):
    pytest.importorskip("sklearn", minversion="1.6")
    from sklearn.utils.estimator_checks import check_estimator

    estimator = small(name)
    excused = {**NOT_FOR_ANY, **NOT_FOR.get(name, {})}
    if isinstance(estimator, core.Classifier):
        excused.update(NOT_FOR_CLASSIFIERS)
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert {check: error for check, error in failed.items() if check not in excused} == {}
    assert sum(each["status"] == "passed" for each in results) > 35


@EACH_METHOD
@pytest.mark.filterwarnings("ignore:The network was still improving")
def test_a_pickle_predicts_the_same(name):
    values, labels = blobs(("10", "2", "7"))
    unfitted = pickle.loads(pickle.dumps(small(name)))
    assert unfitted.get_params() == small(name).get_params()
    fitted = unfitted.fit(values, labels)
    assert results_of(pickle.loads(pickle.dumps(fitted)), values + 1) == results_of(fitted, values + 1)


def test_a_grid_search_over_a_pipeline():
    pytest.importorskip("sklearn")
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import make_pipeline

    values, labels = blobs(("water", "crop", "forest"))
    pipeline = make_pipeline(core.PrincipalComponents(), core.MaximumLikelihood(loss={("crop", "water"): 2}))
    search = GridSearchCV(pipeline, {"principalcomponents__count": [1, 2]}, scoring="neg_log_loss", error_score="raise")
    assert search.fit(values, labels).predict(values).tolist() == labels.tolist()
    assert search.best_params_ == {"principalcomponents__count": 2}
    pipeline = make_pipeline(core.FisherTransform(), core.MinimumDistance())
    assert not hasattr(pipeline, "predict_proba")
    assert cross_val_score(pipeline, values, labels, error_score="raise").tolist() == [1] * 5


def test_settings_can_be_rebuilt_as_scikit_learn_before_1_3_does():
    for estimator in (
        core.MaximumLikelihood(loss={(1, 2): 3}),
        core.NeuralNetwork(layers=[4, 4]),
        *map(small, METHODS),
    ):
        settings = pickle.loads(pickle.dumps(estimator.get_params()))
        rebuilt = type(estimator)(**settings).get_params()
        assert all(rebuilt[name] is settings[name] for name in settings)


@pytest.mark.parametrize(
    "classes", [("10", "2", "07"), (3.0, -1.0, 0.0), (True, False), (" b", "a "), ("lake", "5"), np.uint8([9, 200])]
)
def test_labels_come_back_as_they_were_given(classes):
    values, labels = blobs(classes)
    classifier = core.MaximumLikelihood().fit(values, labels)
    predicted = classifier.predict(values)
    assert predicted.dtype == labels.dtype and predicted.tolist() == labels.tolist()
    assert classifier.classes_.tolist() == np.unique(labels).tolist()
    assert classifier.classes_[classifier.predict_proba(values).argmax(axis=1)].tolist() == labels.tolist()
    assert classifier.predict([[np.nan] * 4]).tolist() == [classifier.unclassified_]


def test_score_counts_unclassified_pixels_and_unknown_classes_as_errors():
    values, labels = blobs(("Water", "crop"), 20)
    classifier = core.MaximumLikelihood().fit(values, labels)
    tested = np.vstack([values[:3], [np.nan] * 4])
    assert classifier.score(tested, ["water", "crop", "town", "crop"]) == 0.5
    assert classifier.score(tested, ["water", "crop", "town", "crop"], sample_weight=[3, 1, 1, 0]) == 0.8


def test_dataframes():
    pandas = pytest.importorskip("pandas")
    values, labels = blobs(("water", "crop"))
    frame, series = (
        pandas.DataFrame(values, columns=list("bgrn")).astype("Float64"),
        pandas.Series(labels, dtype="string"),
    )
    frame.iloc[0, 0] = series.iloc[1] = pandas.NA
    with pytest.warns(core.ThematicaWarning, match="left out"):
        classifier = core.MaximumLikelihood().fit(frame, series)
    assert classifier.predict(frame).tolist() == ["", *labels[1:]]
    assert (classifier.feature_names_in_.tolist(), classifier.n_features_in_) == (list("bgrn"), 4)
    with pytest.raises(core.InputError, match="same columns in the same order"):
        classifier.predict(frame[list("nrgb")])
    assert not hasattr(classifier.fit(values, labels), "feature_names_in_")


def test_set_params_is_checked_by_the_next_fit():
    with pytest.raises(core.InputError, match="no setting 'depth'"):
        core.RandomForest().set_params(depth=1)
    with pytest.raises(core.InputError, match="cannot be 0"):
        core.RandomForest().set_params(trees=0).fit(*blobs())


def test_a_failed_fit_leaves_no_earlier_model_behind():
    classifier = core.MaximumLikelihood().fit(*blobs())
    with pytest.raises(core.InputError):
        classifier.fit(np.ones((4, 4)), [7, 7, 8, 8])
    with pytest.raises(core.InputError, match="has not been fitted"):
        classifier.predict(np.ones((1, 4)))


def test_scikit_learn_is_not_imported(tmp_path):
    (tmp_path / "thematica").symlink_to(ROOT)
    script = (
        "import sys; from thematica import core; X, y = [[0], [1], [8], [9]], [1, 1, 2, 2];"
        "core.MinimumDistance().set_params().fit(X, y).score(X, y); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
