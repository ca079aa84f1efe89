"""Folds, held-out decisions, the crossvalidate algorithm, and its part of a classifier's report."""

import html
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import box, read_rows, write_vector
from support.scenes import BOXES

from thematica import core
from thematica.core.data.folds import make_folds
from thematica.core.model_selection.cross_validation import cross_validate_samples, held_out_decisions, trial_decisions
from thematica.core.workflows.accuracy.cross_validation import cross_validate


def textbook_decisions(samples, folds):
    """Maximum likelihood, trained on the other folds."""
    decisions = np.empty(len(samples), int)
    for fold in range(folds.count):
        held, costs = folds.of_sample == fold, []
        for code in samples.legend.codes:
            own = samples.values[~held & (samples.codes == code)]
            offsets, covariance = samples.values[held] - own.mean(axis=0), np.cov(own.T)
            costs.append((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1) + np.linalg.slogdet(covariance)[1])
        decisions[held] = np.argmin(costs, axis=0)
    return decisions


@given(st.lists(st.integers(2, 9), min_size=2, max_size=5), st.integers(2, 7), st.integers(0, 99))
def test_folds_keep_groups_whole_and_spread_each_class(groups_by_class, count, seed):
    classes = np.repeat(np.arange(len(groups_by_class)), groups_by_class)
    groups = np.repeat(np.arange(len(classes)), np.random.default_rng(seed).integers(1, 5, len(classes)))
    folds = make_folds(core.Samples.from_arrays(groups[:, None], classes[groups], groups), count, seed)
    assert len(set(zip(groups, folds.of_sample))) == len(classes)
    assert (folds.count, folds.optimistic) == (min(count, len(classes)), ())
    for each, size in enumerate(groups_by_class):
        assert len(set(folds.of_sample[classes[groups] == each])) == min(size, count)


def test_held_out_decisions_are_the_textbooks(scene, log):
    samples = core.extract_samples(*scene.arguments)
    folds = make_folds(samples, 3)
    decisions = held_out_decisions(core.MaximumLikelihood(), samples, folds, log)
    assert np.array_equal(decisions, textbook_decisions(samples, folds))


def test_a_trial_without_a_class_keeps_the_whole_legend(scene, log):
    samples = core.extract_samples(*scene.arguments)
    assert set(trial_decisions(core.MaximumLikelihood(), samples.take(samples.codes > 1), samples.values, log)) == {
        1,
        2,
    }
    assert set(trial_decisions(core.MaximumLikelihood(), samples.take(samples.codes > 2), samples.values, log)) == {2}


def test_a_class_of_one_polygon_is_sliced_and_marked(scene, tmp_path, log):
    labels = ["crop"] * 3 + ["forest"] * 3 + ["water"]
    training = write_vector(tmp_path / "t.gpkg", [box(*each) for each in BOXES[:6]] + [box(63, 4, 20, 6)], name=labels)
    result = cross_validate(scene.image, training, "name", report=tmp_path / "r.html", feedback=log)
    samples = core.extract_samples(scene.image, training, "name")
    water = samples.codes == 3
    assert len(set(zip((samples.columns[water] - 63) // 4, result.folds.of_sample[water]))) == 5
    assert "figures for 'water' are optimistic" in log.text
    assert "water (optimistic)" in (tmp_path / "r.html").read_text()


def test_blocks_keep_neighbouring_polygons_together(scene, tmp_path, log):
    boxes = [(left + shift, top, 5, 6) for left in (2, 32, 62) for top in (2, 22, 42) for shift in (0, 6)]
    training = write_vector(tmp_path / "t.gpkg", [box(*each) for each in boxes], code=np.repeat([1, 2, 3], 6))
    samples = core.extract_samples(scene.image, training, "code")
    by_block = cross_validate_samples(samples, by="block", block_size=10).folds
    assert len(set(zip((samples.feature_ids - 1) // 2, by_block.of_sample))) == by_block.groups.max() + 1 == 9
    crowded = cross_validate_samples(samples, by="block", block_size=500, feedback=log)
    assert len(set(zip(samples.feature_ids, crowded.folds.of_sample))) == 18
    assert crowded.optimistic == ("1", "2", "3")


def test_a_class_that_no_training_fold_has_is_named(log):
    values = np.random.default_rng(0).normal(size=(41, 2))
    cross_validate_samples(core.Samples.from_arrays(values, ["a", "b"] * 20 + ["lone"]), feedback=log)
    assert "All samples of 'lone' are in one fold" in log.text


def test_classifiers_are_compared_on_the_same_folds(scene):
    lopsided = core.MaximumLikelihood({"crop": 1, "forest": 1e-300, "water": 1e-300})
    both = cross_validate(*scene.arguments, [lopsided, "maximumlikelihood"], seed=3)
    assert [each.title for each in both.trials] == ["Maximum likelihood (2)", "Maximum likelihood (1)"]
    assert both.best.assessment.overall == cross_validate(*scene.arguments, seed=3).best.assessment.overall
    assert both.p_values[1] == pytest.approx(2 / 2**6)  # the six polygons of forest and water all favour the best


def test_cross_validation_through_processing(run, scene, tmp_path):
    outputs = {"TABLE": tmp_path / "t.gpkg", "MATRIX": tmp_path / "m.gpkg", "REPORT": tmp_path / "r.html"}
    got = run("crossvalidate", **scene.parameters, **outputs)
    samples = core.extract_samples(*scene.arguments)
    expected = np.mean(textbook_decisions(samples, make_folds(samples)) == samples.indices())
    assert got["OVERALL_ACCURACY"] == read_rows(outputs["TABLE"])[0]["accuracy"] == pytest.approx(expected)
    assert got["KAPPA"] == pytest.approx((expected - 1 / 3) / (2 / 3))
    assert (got["BEST"], read_rows(outputs["MATRIX"])[-1]["Total"]) == ("maximumlikelihood", 432)
    assert "describes the training areas and not the map" in outputs["REPORT"].read_text()
    run("crossvalidate", **scene.parameters, **outputs, CLASSIFIER=[0, 1], FOLD_BY=1)
    assert len(read_rows(outputs["TABLE"])) == 2


def test_on_north_carolina_polygons_are_a_harder_test_than_pixels(north_carolina, log):
    samples = core.extract_samples(*north_carolina.arguments, feedback=log)
    by_polygon = cross_validate_samples(samples, feedback=log).best.assessment.overall
    by_pixel = cross_validate_samples(core.Samples.from_arrays(samples.values, samples.codes)).best.assessment.overall
    assert 0.479 < by_polygon.value < by_pixel.low
    assert by_polygon.high - by_polygon.low > 3 * (by_pixel.high - by_pixel.low)


@dataclass(eq=False)
class SelfValidating(core.MaximumLikelihood):
    validates_itself = True


@dataclass(eq=False)
class NeedsEverySample(core.MaximumLikelihood):
    def _learn(self, samples, feedback):
        if len(samples) < 432:
            raise core.InputError("Too few pixels.")
        super()._learn(samples, feedback)


def test_a_classifiers_report_has_its_cross_validated_accuracy(scene, tmp_path):
    def report(classifier):
        core.classify(*scene.arguments, tmp_path / "map.tif", classifier, report=tmp_path / "r.html")
        return (tmp_path / "r.html").read_text()

    classifier = core.MaximumLikelihood({"crop": 1, "forest": 1e-4, "water": 1})
    expected = cross_validate(*scene.arguments, classifier).best.assessment.overall.value
    assert f"Cross-validated accuracy</dt><dd>{expected:.2%}" in report(classifier)
    assert "Cross-validat" not in report(SelfValidating())
    assert "a fold failed. Too few pixels." in report(NeedsEverySample())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 1}, "from 2 to 1,000"),
        ({"block_size": 9}, "folds are by polygon"),
        ({"classifiers": []}, "at least one"),
    ],
)
def test_bad_folds_are_refused(scene, settings, message):
    with pytest.raises(core.InputError, match=message):
        cross_validate(*scene.arguments, **settings)


def test_every_classifier_can_be_cross_validated(scene, log):
    names = [name for name, method in core.classifier_types().items() if not method.validates_itself]
    result = cross_validate(*scene.arguments, names, folds=2, feedback=log)
    assert sorted(each.classifier.name for each in result.trials) == sorted(names)
    samples, held = core.extract_samples(*scene.arguments), result.folds.of_sample == 0
    for trial in result.trials:
        trained = trial.classifier.clone().fit_samples(samples.take(~held), log)
        right = trained.predict_positions(samples.values[held]) == samples.indices()[held]
        assert trial.fold_accuracies[0] == pytest.approx(right.mean())


def test_any_estimator_can_be_cross_validated_alone_or_in_a_list(scene):
    pytest.importorskip("sklearn")
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    pipeline = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis())
    samples = core.extract_samples(*scene.arguments)
    for alone in (cross_validate(*scene.arguments, pipeline), cross_validate_samples(samples, pipeline)):
        predicted = cross_val_predict(
            pipeline, samples.values, samples.codes, cv=PredefinedSplit(alone.folds.of_sample)
        )
        assert len(alone.trials) == 1
        assert alone.best.assessment.overall.value == pytest.approx(np.mean(predicted == samples.codes))
    several = cross_validate(*scene.arguments, [pipeline, LinearDiscriminantAnalysis(), "fisher"])
    assert len(several.trials) == 3
    assert all(html.escape(trial.title) in several._repr_html_() for trial in several.trials)


@pytest.mark.parametrize("classifiers", [None, 5, [5]])
def test_what_is_no_classifier_is_refused(scene, classifiers):
    with pytest.raises(core.ThematicaError, match="fit and predict"):
        cross_validate(*scene.arguments, classifiers)
