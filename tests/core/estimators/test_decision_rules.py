"""Every closed-form rule against its float64 oracle, and what theory promises of them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from support import oracles
from support.classes import across_boundaries, gaussian_classes, seeds
from support.files import read

from thematica import core
from thematica.core.estimators.distance import Mahalanobis, MinimumDistance
from thematica.core.estimators.fisher import Fisher
from thematica.core.estimators.gaussian import GaussianMixture, MaximumLikelihood
from thematica.core.estimators.parallelepiped import Parallelepiped
from thematica.core.estimators.spectral import Correlation, SpectralAngle

pytestmark = pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")


def by_distance(metric, limited, make, standardise=False, score=lambda distances: distances):
    """A limit leaves about a fifth of the training pixels unclassified."""

    def case(training, labels):
        scales = training.std(axis=0, ddof=1) if standardise else 1

        def scores(values):
            return score(oracles.mean_distances(training / scales, labels, values / scales, metric))

        limit = np.percentile(scores(training).min(axis=0), 80) * 1.001 if limited else None
        return make(limit), lambda values: oracles.nearest_labels(labels, scores(values), limit or np.inf), scores

    return case


def minimum_distance(metric, limited=False, standardise=False):
    ours = metric.replace("cityblock", "taxicab")
    return by_distance(metric, limited, lambda limit: MinimumDistance(ours, standardise, limit or 0), standardise)


def angle(limited):
    return by_distance("cosine", limited, SpectralAngle, score=lambda distances: np.arccos(1 - distances))


def correlation(limited):
    return by_distance("correlation", limited, lambda limit: Correlation(limit and 1 - limit))


def mahalanobis(covariance, reject=0.0):
    def case(training, labels):
        first, *others = np.unique(labels).tolist()
        tails = [reject * 4] + [reject] * len(others)

        def scores(values):
            return oracles.mahalanobis_distances(training, labels, values, covariance == "pooled")

        def rule(values):
            distances = scores(values)
            return oracles.unless_in_tail(labels, distances.argmin(axis=0), distances, tails, values.shape[1])

        return Mahalanobis(covariance, reject, {first: reject * 4}), rule, scores

    return case


def fisher(priors):
    def case(training, labels):
        counts = np.unique(labels, return_counts=True)[1]
        weights = counts[:, None] if priors == "proportional" else 1

        def scores(values):
            distances = oracles.mahalanobis_distances(training, labels, values, pooled=True)
            return softmax(np.log(weights) - distances**2 / 2, axis=0)

        return Fisher(priors=priors), lambda values: oracles.nearest_labels(labels, -scores(values)), scores

    return case


def bayes(with_loss, reject=0.0):
    def case(training, labels):
        codes = np.unique(labels).tolist()
        priors, losses = np.arange(1.0, len(codes) + 1), 1 - np.eye(len(codes))
        losses[0, 1:], losses[1, 0], losses[1, 1] = 20, 0.5, 0.1
        listed = {(a, b): losses[i, j] for i, a in enumerate(codes[:2]) for j, b in enumerate(codes)}
        tails = [0] + [reject] * (len(codes) - 1)
        classifier = MaximumLikelihood(dict(zip(codes, priors)), listed if with_loss else (), reject, {codes[0]: 0})
        return (
            classifier,
            lambda values: oracles.bayes_labels(training, labels, values, priors, losses if with_loss else None, tails),
            lambda values: softmax(oracles.log_posteriors(training, labels, values, priors), axis=0),
        )

    return case


def boxes(box, overlap):
    def case(training, labels):
        members = [training[labels == label] for label in np.unique(labels)]
        lower, upper = (np.array([end(each, axis=0) for each in members])[:, None] for end in (np.min, np.max))
        if box == "deviations":
            reach = np.array([2.5 * each.std(axis=0, ddof=1) for each in members])
            lower, upper = ((oracles.class_means(training, labels) + sign * reach)[:, None] for sign in (-1, 1))

        def rule(values):
            inside = ((lower <= values) & (values <= upper)).all(axis=2)
            ranks = {
                "nearest": oracles.mean_distances(training, labels, values, "euclidean"),
                "smallest": (upper - lower).prod(axis=2),
                "first": 0,
                "unclassified": np.where(inside.sum(axis=0) > 1, np.inf, 0),
            }
            return oracles.nearest_labels(labels, np.where(inside, ranks[overlap], np.inf), 1e300)

        def scores(values):
            return np.linalg.norm(values - values.clip(lower, upper), axis=2)

        return Parallelepiped(box, 2.5, overlap), rule, scores

    return case


CASES = {
    "euclidean": minimum_distance("euclidean"),
    "euclidean, standardised and limited": minimum_distance("euclidean", True, True),
    "taxicab": minimum_distance("cityblock"),
    "taxicab, standardised and limited": minimum_distance("cityblock", True, True),
    "mahalanobis": mahalanobis("class"),
    "mahalanobis, rejecting": mahalanobis("class", 0.02),
    "pooled": mahalanobis("pooled"),
    "pooled, rejecting": mahalanobis("pooled", 0.02),
    "fisher": fisher("equal"),
    "fisher with priors": fisher("proportional"),
    "angle": angle(False),
    "angle, limited": angle(True),
    "correlation": correlation(False),
    "correlation, limited": correlation(True),
    "loss": bayes(True),
    "reject": bayes(False, 0.05),
    "loss and reject": bayes(True, 0.05),
    "range, nearest": boxes("range", "nearest"),
    "range, first": boxes("range", "first"),
    "deviations, smallest": boxes("deviations", "smallest"),
    "deviations, unclassified": boxes("deviations", "unclassified"),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
GAUSSIAN_RULES = [
    MaximumLikelihood(loss={(1, 2): 9}, reject=0.1),
    Mahalanobis("class", 0.1),
    Mahalanobis("pooled", 0.1),
    Fisher(),
]


@pytest.fixture(scope="module")
def real_pixels(real_scene):
    values, valid = oracles.image_pixels(real_scene.image)
    return *oracles.training_pixels(real_scene), values[valid]


@each_case
def test_every_pixel_of_the_real_scenes(case, real_pixels):
    training, labels, values = real_pixels
    classifier, rule, _ = case(training, labels)
    stored = values.astype(np.uint16) if (values.astype(np.uint16) == values).all() else values.astype(np.float32)
    assert np.array_equal(classifier.fit(training, labels).predict(stored), rule(values))


@each_case
def test_map_scores_and_saved_model(case, scene, tmp_path):
    classifier, rule, scores = case(*oracles.training_pixels(scene))
    paths = {name: tmp_path / f"{name}.tif" for name in ("output", "scores", "confidence")}
    core.classify(*scene.arguments, classifier=classifier, model=tmp_path / "model.npz", **paths)
    core.apply_model(scene.image, tmp_path / "model.npz", tmp_path / "again.tif")
    values = oracles.image_pixels(scene.image)[0].reshape(-1, 4)
    assert np.array_equal(read(paths["output"]).ravel(), rule(values))
    assert np.array_equal(read(tmp_path / "again.tif").ravel(), rule(values))
    tolerance = 1e-4 if classifier.has_probabilities else 1e-7  # distances are not rounded
    assert np.allclose(read(paths["scores"]).reshape(3, -1), scores(values), rtol=1e-6, atol=tolerance)
    assert 0 <= read(paths["confidence"]).min() < read(paths["confidence"]).max() <= 1


@each_case
@settings(max_examples=4)
@given(seed=seeds, classes=st.integers(2, 6), bands=st.integers(3, 12))
def test_pixels_very_close_to_a_boundary(case, seed, classes, bands):
    training, labels, values = gaussian_classes(np.random.default_rng(seed), classes, bands, 60)
    classifier, rule, _ = case(training, labels)
    pixels = across_boundaries(rule, values)
    assert np.array_equal(classifier.fit(training, labels).predict(pixels), rule(pixels))


@pytest.mark.parametrize("name", ["reject", "loss", "mahalanobis", "pooled, rejecting", "taxicab", "angle, limited"])
def test_many_bands(name):
    random = np.random.default_rng(8)
    labels = np.repeat([1, 2, 3, 4, 5], 200)
    training, values = 5 + random.normal(0, 0.2, (5, 70))[labels - 1] + random.normal(size=(2, 1000, 70))
    classifier, rule, _ = CASES[name](training, labels)
    pixels = np.concatenate([values, across_boundaries(rule, values)])
    assert np.array_equal(classifier.fit(training, labels).predict(pixels), rule(pixels))


@pytest.mark.parametrize(("scale", "shift"), [(1e-40, 0), (1e-22, 0), (1e18, 0), (1e40, 0), (1, 3e4)])
@each_case
def test_values_that_float32_cannot_hold(case, scale, shift):
    training, labels, values = gaussian_classes(np.random.default_rng(5))
    training, values = (training + shift) * scale, (values + shift) * scale
    classifier, rule, _ = case(training, labels)
    assert np.array_equal(classifier.fit(training, labels).predict(values), rule(values))


@each_case
def test_wild_pixels_are_decided_as_in_float64_and_affect_no_other(case):
    training, labels, values = gaussian_classes(np.random.default_rng(6))
    classifier = case(training, labels)[0].fit(training, labels)
    for size in (1e6, 1e12, 1e18, 1e25, 3e37):
        pixels = np.concatenate([values, values[::9] / np.abs(values).max() * size]).astype(np.float32).T
        with np.errstate(all="ignore"):
            assert np.array_equal(classifier.decide(pixels), classifier.evaluate(pixels)[0])


@pytest.mark.parametrize("classifier", GAUSSIAN_RULES, ids=str)
@settings(max_examples=10)
@given(seed=seeds)
def test_gaussian_rules_ignore_an_affine_change_of_bands(classifier, seed):
    random = np.random.default_rng(seed)
    training, labels, values = gaussian_classes(random)
    matrix, shift = random.normal(size=(4, 4)) * 10.0 ** random.integers(-6, 6, 4), random.normal(0, 10, 4)
    changed = classifier.clone().fit(training @ matrix + shift, labels).predict(values @ matrix + shift)
    assert np.array_equal(changed, classifier.clone().fit(training, labels).predict(values))


@pytest.mark.parametrize("classifier", [*GAUSSIAN_RULES, GaussianMixture(), MinimumDistance(standardise=True)], ids=str)
def test_a_constant_band_changes_nothing(classifier):
    training, labels, values = gaussian_classes(np.random.default_rng(7))
    padded = classifier.clone().fit(np.insert(training, 1, 0.1, axis=1), labels)
    expected = classifier.clone().fit(training, labels).predict(values)
    assert np.array_equal(padded.predict(np.insert(values, 1, 0.1, axis=1)), expected)


@given(seeds)
def test_the_angle_ignores_brightness_and_correlation_an_offset_too(seed):
    random = np.random.default_rng(seed)
    training, labels, values = gaussian_classes(random)
    gains, offsets = 10 ** random.uniform(-3, 3, (len(values), 1)), random.normal(0, 50, (len(values), 1))
    for classifier, changed in ((SpectralAngle(0.8), values * gains), (Correlation(0.5), values * gains + offsets)):
        assert np.array_equal(classifier.fit(training, labels).predict(changed), classifier.predict(values))


@given(seeds, st.floats(0.01, 100), st.floats(0, 5))
def test_a_zero_one_loss_is_maximum_likelihood(seed, wrong, toll):
    training, labels, values = gaussian_classes(np.random.default_rng(seed))
    loss = [(true, assigned, wrong * (true != assigned) + toll * true) for true in (1, 2, 3) for assigned in (1, 2, 3)]
    predicted = MaximumLikelihood(loss=loss).fit(training, labels).predict(values)
    assert np.array_equal(predicted, oracles.likelihood_labels(training, labels, values))


@pytest.mark.parametrize("method", [MaximumLikelihood, Mahalanobis, GaussianMixture])
@settings(max_examples=4)
@given(seed=seeds, bands=st.integers(1, 6), share=st.floats(0.005, 0.6))
def test_rejection_at_p_drops_a_share_p(method, seed, bands, share):
    training, labels, _ = gaussian_classes(np.random.default_rng(seed), 2, bands, 5000, spread=1e4)
    repeated = np.column_stack([training, training[:, 0]])  # adds no degree of freedom
    dropped = np.mean(method(reject=share).fit(repeated, labels).predict(repeated) == 0)
    assert dropped == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / len(labels)))


def test_smoothing_keeps_the_losses(scene, tmp_path):
    areas = []
    for loss in ((), {("water", "crop"): 1000, ("water", "forest"): 1000}):
        core.classify(*scene.arguments, tmp_path / "map.tif", MaximumLikelihood(loss=loss), smoothing=2)
        areas.append(np.count_nonzero(read(tmp_path / "map.tif") == 3))
    assert areas[0] < areas[1]


def test_statlog_errors(statlog):
    training, labels, values, truth = statlog
    errors = [np.sum(each().fit(training, labels).predict(values) != truth) for each in (MinimumDistance, Fisher)]
    assert errors == [450, 321]  # 22.50% and 16.05% of 2,000


def test_fisher_equals_scikit_learn(real_pixels):
    analysis = pytest.importorskip("sklearn.discriminant_analysis")
    training, labels, values = real_pixels
    classes = len(np.unique(labels))
    expected = analysis.LinearDiscriminantAnalysis(priors=np.ones(classes) / classes).fit(training, labels)
    assert np.array_equal(Fisher().fit(training, labels).predict(values), expected.predict(values))


@given(seeds, st.sampled_from(["midpoint", "weighted"]))
def test_fisher_cuts_two_classes_where_the_textbook_does(seed, cutoff):
    training, labels, values = gaussian_classes(np.random.default_rng(seed), classes=2, count=100)
    training, labels = training[75:], labels[75:]
    means = oracles.class_means(training, labels)
    direction = np.linalg.solve(oracles.pooled_covariance(training, labels), means[0] - means[1])
    cut = np.average(means @ direction, weights=[25, 100] if cutoff == "weighted" else None)
    classifier = Fisher(cutoff).fit(training, labels)
    assert np.array_equal(classifier.predict(values), np.where(values @ direction > cut, 1, 2))
    on_the_cut = direction * cut / (direction @ direction)
    assert classifier.predict_proba([on_the_cut])[0] == pytest.approx([0.5, 0.5])
    assert classifier.canonical_.project(on_the_cut)[0] == pytest.approx(classifier.cut(), abs=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "taxicab"])
def test_a_tie_goes_to_the_first_class_and_the_limit_is_inclusive(metric):
    classifier = MinimumDistance(metric, max_distance=5).fit([[0, 0], [10, 0], [0, 41]], [7, 8, 9])
    assert classifier.predict(np.array([[5, 0], [15, 0], [16, 0]], np.uint8)).tolist() == [7, 8, 0]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32])
def test_boxes_hold_the_same_pixels_in_any_type(dtype):
    classifier = Parallelepiped().fit([[-9], [3.0000001], [4.0000001], [6.9999999], [300], [400]], [1, 1, 2, 2, 3, 3])
    assert classifier.predict(np.array([[0], [3], [4], [5], [7], [255]], dtype)).tolist() == [1, 1, 0, 2, 0, 0]


@pytest.mark.parametrize("method", [MinimumDistance, Mahalanobis, Fisher, SpectralAngle, Parallelepiped])
@pytest.mark.parametrize("classes", [255, 256])
def test_many_classes_leave_room_for_unclassified(method, classes):
    training, labels, values = gaussian_classes(np.random.default_rng(3), classes, 3, 10, spread=20)
    limits = {MinimumDistance: {"max_distance": 3}, Mahalanobis: {"reject": 0.2}, SpectralAngle: {"threshold": 0.05}}
    classifier = method(**limits.get(method, {})).fit(training, labels)
    decisions = classifier.predict_positions(values[::50])
    with np.errstate(all="ignore"):
        assert np.array_equal(decisions, classifier.evaluate(values[::50].T)[0])
    assert (classes in decisions) == classifier.rejects


@pytest.mark.parametrize(
    ("make", "warning"),
    [
        (Fisher, "pooled covariance of 3 pixels in 2 bands is singular"),
        (lambda: Mahalanobis("pooled"), "pooled covariance .* is singular"),
        (Mahalanobis, "Class 'a' has only 1 pixel for"),
        (GaussianMixture, "Class 'a' has only 1 pixel for"),
        (Parallelepiped, "Class 'a' has a single value in 'Band 1', 'Band 2'"),
    ],
)
def test_one_pixel_per_class(make, warning):
    pixels = [[0, 0], [10, 0], [0, 10]]
    with pytest.warns(core.ThematicaWarning, match=warning):
        assert make().fit(pixels, ["a", "b", "c"]).predict(pixels).tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MaximumLikelihood(loss={(1, "swamp"): 2}), "Losses: there is no class 'swamp'"),
        (lambda: MaximumLikelihood(loss={(1, 2): -2}), "'1' mapped as '2' has -2"),
        (lambda: MaximumLikelihood(loss={(1, 2): np.nan}), "'1' mapped as '2' has nan"),
        (lambda: MaximumLikelihood(loss=[(1, 2, 3), ("1", "2", 4)]), "'1' mapped as '2' is listed twice"),
        (lambda: MaximumLikelihood(loss=[(1, 2)]), "rows of true class, assigned class and loss"),
        (lambda: MaximumLikelihood(loss=[(code, code, 1) for code in (1, 2, 3)]), "every decision costs the same"),
        (lambda: MaximumLikelihood(reject=1), "'Rejection probability' cannot be 1"),
        (lambda: GaussianMixture(class_reject={2: -0.1}), "Class '2' has -0.1"),
        (lambda: GaussianMixture(max_subclasses=0), "'Maximum subclasses' cannot be 0"),
        (lambda: Mahalanobis(class_reject={"swamp": 0.1}), "Rejection: there is no class 'swamp'"),
        (lambda: Mahalanobis("shared"), "'class', 'pooled'"),
        (lambda: MinimumDistance(max_distance=-1), "'Maximum distance' cannot be -1"),
        (lambda: Fisher("weighted"), "for two classes, and there are 3"),
        (lambda: Fisher("weighted", "proportional"), "Choose one of them"),
        (lambda: SpectralAngle(5), "in radians"),
        (lambda: Correlation(90), "'Minimum correlation' cannot be 90.* -1 .* 1"),
        (lambda: Parallelepiped(deviations=0), "above 0"),
    ],
)
def test_bad_settings_name_the_entry(make, message):
    with pytest.raises(core.InputError, match=message):
        make().fit(*gaussian_classes(np.random.default_rng(1))[:2])


@pytest.mark.parametrize(
    ("classifier", "name", "change"),
    [
        (MaximumLikelihood(), "losses_", np.negative),
        (MaximumLikelihood(), "tails_", np.ones_like),
        (GaussianMixture(), "subclass_counts_", lambda counts: counts * 10**12),
        (GaussianMixture(), "shares_", np.zeros_like),
        (MinimumDistance(), "weights_", np.negative),
        (Mahalanobis(), "covariances_", lambda covariances: covariances[:2]),
        (Mahalanobis("pooled"), "covariances_", np.negative),
        (MaximumLikelihood(), "covariances_", lambda covariances: np.full_like(covariances, 2) - np.eye(4)),
        (Fisher(), "counts_", np.zeros_like),
        (Fisher(), "covariance_", np.zeros_like),
        (SpectralAngle(), "owners_", lambda owners: owners + 1),
        (SpectralAngle(), "owners_", np.zeros_like),
        (Correlation(), "spectra_", np.ones_like),
        (Parallelepiped(), "lower_", lambda lower: lower + 1e6),
    ],
)
def test_a_damaged_model_is_refused(classifier, name, change, scene, tmp_path):
    model = core.classify(*scene.arguments, tmp_path / "map.tif", classifier).model
    setattr(model.method, name, change(getattr(model.method, name)))
    core.save_model(model, tmp_path / "model.npz")
    with pytest.raises(core.ModelError, match="damaged"):
        core.load_model(tmp_path / "model.npz")
