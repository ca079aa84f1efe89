"""Nearest neighbours, against brute force and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thematica.core.estimators.neighbours import NearestNeighbours, _ProductSearch, _TreeSearch


@pytest.mark.parametrize("search", [_ProductSearch, _TreeSearch])
@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 400), st.integers(1, 20), st.sampled_from([2, 9, 9999]))
def test_searches_equal_brute_force_with_ties_to_the_earlier_point(search, seed, bands, size, count, levels):
    random, count = np.random.default_rng(seed), min(count, size)
    points, values = (random.integers(levels, size=(bands, each)) / levels for each in (size, 200))
    points[0, 0], values[0, :5] = 300, [1e6, -1e6, 1e3, 299, 150]
    distances = sum((band[:, None] - other) ** 2 for band, other in zip(values, points))
    found, squares = search(points, count)(values)
    assert np.array_equal(np.sort(found), np.sort(distances.argsort(axis=1, kind="stable")[:, :count]))
    assert np.array_equal(squares, np.take_along_axis(distances, found, 1))


@pytest.mark.parametrize("bands", [2, 20])
@pytest.mark.parametrize(("weighting", "weights"), [("equal", "uniform"), ("distance", lambda d: d**-2)])
def test_votes_equal_scikit_learns(bands, weighting, weights):
    library = pytest.importorskip("sklearn.neighbors")
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(9000, bands)) * np.arange(1, bands + 1), random.integers(4, size=1000)
    ours = NearestNeighbours(5, weighting).fit(values[:1000], labels)
    scaled = values / values[:1000].std(axis=0)
    theirs = library.KNeighborsClassifier(5, weights=weights).fit(scaled[:1000], labels)
    assert np.allclose(ours.predict_proba(values[1000:]), theirs.predict_proba(scaled[1000:]), atol=1e-6)
    assert np.array_equal(ours.predict(values[1000:]), theirs.predict(scaled[1000:]))


def test_many_identical_pixels_vote_in_their_proportions():
    """The first rows are all of one class, as the top of an image would be."""
    values, labels = np.repeat([[0.0], [0], [9]], [300, 900, 5], axis=0), np.repeat([1, 2, 3], [300, 900, 5])
    shares = NearestNeighbours(100).fit(values, labels).predict_proba([[0.0]])[0]
    assert shares == pytest.approx([0.25, 0.75, 0], abs=0.1)
