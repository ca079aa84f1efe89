import itertools
import math
import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.feedback import Recorder
from support.selection_oracles import held_out_error, overlapping, pair_distances, planted

from thematica import core
from thematica.core.data.folds import make_folds
from thematica.core.model_selection import band_search, subset_scores
from thematica.core.model_selection.subset_scores import SubsetErrors, SubsetScorer
from thematica.core.reports.selection import selection_report, selection_summary

SEARCHES = [core.ExhaustiveSearch, core.MaxMinDistance, core.SequentialSearch]
FLAWS = {
    "none": lambda x, y: x,
    "constant band": lambda x, y: x * [1, 0, 1, 1] + 3,
    "repeated band": lambda x, y: x[:, [0, 1, 0, 3]],
    "sum of bands": lambda x, y: np.column_stack([x[:, :2], x[:, 0] + x[:, 1], x[:, 3]]),
    "float32 sum": lambda x, y: np.column_stack([x[:, :3] + 1e4, x[:, 0] + x[:, 1] + 1e4]).astype(np.float32),
    "identical pixels": lambda x, y: np.where(y[:, None] == 0, 0.5, x),
    "saturated in a class": lambda x, y: np.where((y[:, None] == 1) & [False, True, False, False], 9, x),
    "constant in each class": lambda x, y: np.column_stack([x[:, :3], y]),
    "few values": lambda x, y: np.rint(x / 3),
    "far and tiny": lambda x, y: x * [1, 1e-20, 1e9, 1] + [1e7, 0, 0, 0],
}
pytestmark = pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")


def flawed(flaw, counts, seed=0):
    values, labels, groups = overlapping(counts, 4, seed)
    return core.Samples.from_arrays(FLAWS[flaw](values, labels), labels, groups)


def assert_trials_match(classifier, samples, folds=3):
    dealt = make_folds(samples, folds)
    with np.errstate(all="ignore"):
        errors = SubsetErrors(classifier, samples, dealt, core.Feedback())
        for size in range(1, 5):
            subsets = np.array(list(itertools.combinations(range(4), size)))
            expected = [held_out_error(classifier, samples, dealt, subset) for subset in subsets]
            np.testing.assert_array_equal(errors.of(subsets, core.Feedback())[:, 0], expected)


@pytest.mark.parametrize("counts", [(30, 24, 21), (20, 4, 1)])
@pytest.mark.parametrize("flaw", FLAWS)
def test_batched_trials_give_the_classifiers_own_errors(flaw, counts):
    assert_trials_match(core.MaximumLikelihood(), flawed(flaw, counts))


@settings(max_examples=12)
@given(st.sampled_from(list(FLAWS)), st.lists(st.integers(1, 9), min_size=2, max_size=4), st.integers(0, 99))
def test_batched_trials_on_tiny_classes(flaw, counts, seed):
    assert_trials_match(core.MaximumLikelihood(), flawed(flaw, counts, seed), folds=2)


@pytest.mark.parametrize(
    "chosen", [{"priors": "proportional"}, {"priors": {0: 0, 1: 5, 2: 1}}, {"reject": 0.2}, {"loss": {(0, 1): 30}}]
)
def test_trials_heed_the_classifiers_settings(chosen):
    assert_trials_match(core.MaximumLikelihood(**chosen), flawed("none", (900, 24, 12)))


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_subsets_distance_is_its_separability(flaw):
    samples = flawed(flaw, (20, 3, 12))
    for subset in core.ExhaustiveSearch().select_samples(samples).ranked():
        some = samples.with_bands(subset.positions)
        expected = core.Separability.of(some).bhattacharyya[np.triu_indices(3, 1)] if np.ptp(some.values) else 0
        assert subset.distance == pytest.approx(np.min(expected), rel=1e-5)
        assert subset.overall == pytest.approx(-np.log(np.mean(np.exp(-expected))), rel=1e-5)


def test_errors_equal_scikit_learns_on_a_real_scene(real_scene):
    analysis = pytest.importorskip("sklearn.discriminant_analysis")
    samples = core.extract_samples(*real_scene.arguments, bands=[1, 3, 4, 5], feedback=Recorder()).present()
    folds, classes = make_folds(samples).of_sample, len(samples.legend)

    class Unbiased:
        def fit(self, values):
            self.covariance_ = np.cov(values.T)

    oracle = analysis.QuadraticDiscriminantAnalysis(
        solver="eigen", priors=np.full(classes, 1 / classes), tol=0, covariance_estimator=Unbiased()
    )
    for subset in core.ExhaustiveSearch(3).select_samples(samples).ranked():
        values, codes = samples.values[:, subset.positions], samples.codes
        wrong = sum(
            np.sum(oracle.fit(values[folds != k], codes[folds != k]).predict(values[folds == k]) != codes[folds == k])
            for k in range(5)
        )
        assert subset.error == wrong / len(samples)


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("search", SEARCHES)
def test_planted_bands_are_found(search, count):
    with np.errstate(all="raise"):
        found = search(count).select(*planted(8, [1, 4, 6], gap=7))
        assert found.table().column("chosen").count(1) == 1
    assert (found.positions, found.bands) == ([1, 4, 6], [2, 5, 7])


def test_exhaustive_search_ranks_every_subset(monkeypatch):
    monkeypatch.setattr(band_search, "SUBSETS_PER_ROUND", 4)
    values, labels, groups = overlapping([30, 30, 30], 6, 3)
    samples = core.Samples.from_arrays(values, labels, groups)
    folds = make_folds(samples, 4, 7)
    expected = sorted(
        (
            held_out_error(core.MaximumLikelihood(), samples, folds, each),
            -pair_distances(values, labels, each).min(),
            each,
        )
        for each in itertools.combinations(range(6), 3)
    )
    found = core.ExhaustiveSearch(3, folds=4, seed=7).select_samples(samples)
    assert [each.positions for each in found.ranked()] == [each for *_, each in expected]
    assert (found.chosen.error, found.tried) == (expected[0][0], 20)


def test_separability_breaks_a_tie_and_the_lower_band_wins_what_is_left():
    values, labels, groups = planted(4, [], classes=2)
    values += labels[:, None] * [20, 0, 40, 0]
    values[:, 3] = 3 * values[:, 2]
    found = core.ExhaustiveSearch(1).select(values, labels, groups)
    assert [(each.positions[0], each.error) for each in found.ranked()[:3]] == [(2, 0), (3, 0), (0, 0)]


def test_the_size_is_the_smallest_within_a_standard_error():
    values, labels, _ = overlapping([50, 50, 50], 6, 6)
    samples = core.Samples.from_arrays(values + np.random.default_rng(0).normal(0, 2, values.shape), labels)
    found, folds = core.ExhaustiveSearch().select_samples(samples), make_folds(samples).of_sample
    best = min(found.leaders, key=lambda each: each.error)
    some, rates = samples.values[:, best.positions], []
    for held in (folds == fold for fold in range(5)):
        rates.append(
            np.mean(core.MaximumLikelihood().fit(some[~held], labels[~held]).predict(some[held]) != labels[held])
        )
    assert best.standard_error == pytest.approx(np.std(rates, ddof=1) / math.sqrt(5))
    within = [each.size for each in found.leaders if each.error <= best.error + best.standard_error]
    assert found.chosen.size == within[0] < best.size


@pytest.mark.parametrize("name", sorted(set(core.classifier_types()) - {"autoclassify"}))
def test_any_classifier_can_be_tried(name):
    samples = core.Samples.from_arrays(*planted(3, [0, 2], classes=3, pixels=12, gap=9))
    search = core.ExhaustiveSearch(3, name, folds=2)
    expected = held_out_error(core.classifier_types()[name](), samples, make_folds(samples, 2), range(3))
    assert search.select_samples(samples).chosen.error == expected


def test_bands_that_a_classifier_cannot_use_are_ranked_last():
    arrays = planted(4, [0, 2], classes=3)
    found = core.ExhaustiveSearch(0, "correlation").select(*arrays)
    assert math.isnan(found.ranked()[-1].error)
    assert found.chosen.size > 1
    with pytest.raises(core.InputError, match="band"):
        core.ExhaustiveSearch(1, "correlation").select(*arrays)


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(1, 10), st.sampled_from(list(band_search.FORM.options)))
def test_branch_and_bound_equals_brute_force(seed, count, form):
    values, labels, groups = overlapping([40, 40, 40], 10, seed)
    hardest = pair_distances(values, labels, range(10)).argmin()
    every = {each: pair_distances(values, labels, each) for each in itertools.combinations(range(10), count)}
    scores = {each: found.min() if form == "worst pair" else found[hardest] for each, found in every.items()}
    found = core.MaxMinDistance(count, form=form).select(values, labels, groups)
    assert [each.positions for each in found.ranked()] == sorted(scores, key=scores.get, reverse=True)[:20]
    assert found.score == pytest.approx(max(scores.values()))


@pytest.mark.parametrize("counts", [(40, 40, 40), (40, 11, 40), (40, 5, 9, 40, 30)])
@pytest.mark.parametrize("count", [4, 8, 11])
def test_pruning_loses_nothing_with_small_classes_and_dependent_bands(counts, count, monkeypatch):
    monkeypatch.setattr(band_search, "BATCH_SUBSETS", 200)
    values, labels, groups = overlapping(counts, 14, count)
    values[:, 5], values[:, 9] = values[:, 1] - values[:, 2], 4
    samples = core.Samples.from_arrays(values, labels, groups)
    scorer = SubsetScorer(samples, core.MaximumLikelihood(), 2, 0, core.Feedback())
    expected = scorer.ranked(
        np.array(list(itertools.combinations(range(14), count))), "worst pair", core.Feedback(), 20
    )
    found = core.MaxMinDistance(count).select_samples(samples)
    assert [each.positions for each in found.ranked()] == [each.positions for each in expected]


def test_branch_and_bound_prunes():
    found = core.MaxMinDistance(14).select(*overlapping([60, 60, 60], 20, 0))
    assert found.tried < math.comb(20, 14) / 5


@pytest.mark.parametrize("criterion", ["error", "worst pair", "all pairs"])
def test_floating_drops_a_band_that_has_become_needless(criterion):
    """Band 0 is the best alone, but bands 1 and 2 share their noise, so their difference is far better."""
    values, labels, groups = planted(4, [], classes=2, pixels=300)
    shared = values[:, 1].copy()
    values[:, 0] += 2 * labels
    values[:, 1] = shared + labels
    values[:, 2] = shared + 0.05 * values[:, 2]
    search = core.SequentialSearch(criterion=criterion)
    assert [each.positions for each in search.select(values, labels, groups).leaders[:2]] == [(0,), (1, 2)]
    assert core.SequentialSearch(2, criterion=criterion).select(values, labels, groups).positions == [1, 2]


def test_hyperspectral_classes_smaller_than_the_band_count_are_not_shrunk(log):
    values, labels, groups = planted(200, [17, 90, 151], gap=6)
    found = core.SequentialSearch(3).select_samples(core.Samples.from_arrays(values, labels, groups), log)
    assert (found.positions, log.warned) == ([17, 90, 151], [])
    assert found.chosen.distance == pytest.approx(pair_distances(values, labels, found.positions).min())


@pytest.mark.parametrize(
    ("search", "bands", "message"),
    [
        (core.ExhaustiveSearch(10), 200, "22,451,004,309,013,280 subsets.*sequentialsearch"),
        (core.ExhaustiveSearch(), 2000, r"1\.1e\+602 subsets"),
        (core.ExhaustiveSearch(0, "randomforest"), 13, "8,191 subsets.*random forest"),
        (core.MaxMinDistance(5), 200, "2,535,650,040 subsets.*sequentialsearch"),
        (core.SequentialSearch(0, "randomforest"), 400, "CRITERION"),
        (core.MaxMinDistance(5), 4, "only 4 bands"),
    ],
)
def test_a_search_that_cannot_finish_is_refused(search, bands, message):
    with pytest.raises(core.InputError, match=message):
        search.select(*planted(bands, [], classes=2, pixels=6))


def test_too_many_pixels_for_the_subsets_are_refused():
    with pytest.raises(core.LimitError, match="60,000 training pixels"):
        core.ExhaustiveSearch().select(*planted(20, [], classes=6, pixels=10_000))


@pytest.mark.parametrize("chosen", [{"count": -1}, {"count": 2.5}, {"folds": 1}, {"classifier": "x"}, {"criterion": 1}])
def test_bad_settings_are_refused(chosen):
    with pytest.raises(core.InputError):
        core.SequentialSearch(**chosen)


@pytest.mark.parametrize("search", [*SEARCHES, partial(core.SequentialSearch, criterion="all pairs")])
def test_progress_rises_and_a_search_can_be_cancelled(search, log, monkeypatch):
    monkeypatch.setattr(subset_scores, "BATCH_VALUES", 5000)
    samples = core.Samples.from_arrays(*planted(9, [1, 4, 6]))
    search().select_samples(samples, log)
    steps = np.diff([0, *log.fractions])
    assert (steps.min() > -1e-9, steps.max() < 0.3, log.fractions[-1]) == (True, True, 1)
    with pytest.raises(core.Cancelled):
        search().select_samples(samples, Recorder(cancel_at=0.3))


def test_a_class_of_one_area_is_named(log):
    values, labels, groups = planted(4, [1, 2, 3])
    core.ExhaustiveSearch(2).select_samples(core.Samples.from_arrays(values, labels, groups * (labels > 0)), log)
    assert "optimistic for '0'" in log.text


def one_large_polygon():
    """Bands 0 and 1 separate the class of one large polygon. Only band 2 separates the two small classes."""
    groups = np.arange(11).repeat([4000] + [25] * 10)
    labels = np.array([0] + [1] * 5 + [2] * 5)[groups]
    values = np.random.default_rng(0).normal(size=(len(labels), 3))
    values[labels > 0] += [3.5, 3, 0]
    values[labels == 2, 2] += 3
    return values, labels, groups


@pytest.mark.parametrize(
    "search",
    [
        core.ExhaustiveSearch(2, "nearestneighbours"),
        core.SequentialSearch(2, core.RandomForest(trees=10), folds=3),
    ],
)
def test_a_large_polygon_does_not_make_a_learners_search_ignore_small_classes(search):
    found = search.select(*one_large_polygon())
    assert 2 in found.positions
    assert found.validation.producers_accuracy.min() > 0.75  # without band 2, the small classes get 0.5


def test_a_large_polygon_does_not_hide_the_errors_of_small_classes():
    values, labels, groups = one_large_polygon()
    found = core.ExhaustiveSearch(2, "nearestneighbours").select(values[:, :2], labels, groups)
    # The small classes are at chance, and the large class has 1.1 times the weight of each.
    assert (found.chosen.error, found.score) == pytest.approx((1 / 3.1, 1 / 3.1), abs=0.06)
    assert found.validation.counts.sum() == len(labels)
    assert "weight in the errors is limited" in selection_report(found, "image", core.Feedback()).html()


def test_the_score_of_arrays_is_computed_when_it_is_read():
    values, labels, groups = overlapping([30, 30, 30], 5, 1)
    search = core.ExhaustiveSearch(2)
    expected = search.select_samples(core.Samples.from_arrays(values, labels, groups))
    found = search.select(values, labels, groups)
    assert found.positions == expected.positions and "validation" not in vars(found)
    values[:] = 0
    assert pickle.loads(pickle.dumps(found)).score == found.score == expected.score > 0


@pytest.mark.parametrize(("classifier", "folds"), [("maximumlikelihood", 5), ("minimumdistance", 2)])
def test_the_summary_says_when_the_score_comes_from_fewer_folds(classifier, folds):
    values, labels = planted(3, [0, 1], classes=3)[:2]  # without groups, each pixel is its own
    summary = selection_summary(core.ExhaustiveSearch(2, classifier).select(values, labels))
    assert f"each of {folds} folds" in summary
    assert ("may be a little high" in summary) == (folds == 2)


def test_a_search_on_few_polygons_is_validated_in_all_folds():
    """Two folds gave errors of up to 23% on a scene whose error is under 3%."""
    values, labels = planted(3, [0, 1], classes=3)[:2]
    groups = np.unique(labels, return_inverse=True)[1] * 6 + np.arange(len(labels)) // 3 % 6
    assert core.ExhaustiveSearch(2, "minimumdistance").select(values, labels, groups).nested_folds == 5


def test_a_scikit_learn_estimator_can_be_tried():
    analysis = pytest.importorskip("sklearn.discriminant_analysis")
    found = core.SequentialSearch(2, analysis.LinearDiscriminantAnalysis()).select(*planted(4, [0, 2], classes=3))
    assert found.positions == [0, 2] and found.score < 0.1
    assert "<table>" in found._repr_html_()
