"""Total change, gains, losses and net change from a sample of from-to pairs."""

import numpy as np
import pytest

from thematica.core.accuracy.areas import estimate_from_labels
from thematica.core.accuracy.matching import warn_of_one_sided

PAIRS = np.array(["crop to crop", "crop to forest", "forest to crop", "forest to forest"])
PIXELS = np.array([40_000, 2_000, 6_000, 52_000], np.int64)
# For each mapped pair, the shares of the true pairs.
TRUTH = np.array([[0.94, 0.02, 0.02, 0.02], [0.3, 0.6, 0, 0.1], [0.1, 0, 0.7, 0.2], [0.02, 0.01, 0.03, 0.94]])
SIGNS = {"changed": [0, 1, 1, 0], "gain": [0, 1, 0, 0], "loss": [0, 0, 1, 0], "net": [0, 1, -1, 0]}


def of_forest(counts, feedback=None):
    mapped, true = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    sizes = dict(zip(PAIRS.tolist(), PIXELS))
    found = estimate_from_labels(PAIRS[mapped], PAIRS[true], sizes, feedback=feedback).changes
    return dict(zip(SIGNS, (found.changed, found.gains["forest"], found.losses["forest"], found.net["forest"])))


@pytest.mark.parametrize("figure", SIGNS)
def test_a_figure_is_the_textbook_stratified_total(figure):
    counts = np.rint(TRUTH * 100).astype(int)
    values = np.array([np.repeat(SIGNS[figure], row) for row in counts])
    error = np.sqrt(PIXELS**2 @ values.var(axis=1, ddof=1) / 100)
    assert of_forest(counts)[figure][:2] == pytest.approx((PIXELS @ values.mean(axis=1), error))


def test_the_intervals_cover_the_truth():
    random = np.random.default_rng(0)
    samples = [of_forest(np.array([random.multinomial(75, row) for row in TRUTH])) for _ in range(150)]
    for figure, signs in SIGNS.items():
        assert np.mean([each[figure].low <= PIXELS @ TRUTH @ signs <= each[figure].high for each in samples]) >= 0.95


def test_the_figures_are_undefined_without_points_in_a_large_stratum(log):
    counts = np.rint(TRUTH * 100).astype(int) * [[1], [1], [0], [1]]
    assert np.isnan([each.value for each in of_forest(counts, log).values()]).all()


def test_other_maps_have_no_changes():
    assert estimate_from_labels(["a", "a", "b", "b"], ["a", "b", "b", "b"], {"a": 10, "b": 10}).changes is None


@pytest.mark.parametrize(("found", "is_warned"), [("crop to forest", False), ("crop to bog", True)])
def test_a_pair_that_one_side_lacks_is_suspect_only_with_an_unknown_class(found, is_warned, log):
    mapped = np.repeat(PAIRS[[0, 2, 3]], 2).tolist()
    true = [*mapped[:2], found, found, *mapped[4:]]
    warn_of_one_sided(estimate_from_labels(mapped, true, dict.fromkeys(mapped, 100)).plain, log)
    assert ("only the reference has" in log.text) == is_warned and "only the map" not in log.text
