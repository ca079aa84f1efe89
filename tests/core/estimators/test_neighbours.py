"""Nearest neighbours, against brute force and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thematica.core.estimators import neighbours
from thematica.core.estimators.neighbours import NearestNeighbours, _ProductSearch, _TreeSearch


def assert_equals_brute_force(search, points, owners, count, values):
    distances = sum((band[:, None] - other) ** 2 for band, other in zip(values, points))
    nearest = np.sort(distances.argsort(axis=1, kind="stable")[:, :count])
    results = {}
    for part in search(points, owners, count)(values):
        results.update((pixel, (found, squares)) for pixel, found, squares in zip(*part))
    assert len(results) == values.shape[1]
    for pixel, (found, squares) in results.items():
        if len(found) == 1 and set(owners[nearest[pixel]]) == {owners[found[0]]}:
            continue  # a certain vote
        assert np.array_equal(np.sort(found), nearest[pixel])
        assert np.array_equal(squares, distances[pixel, found])


@pytest.mark.parametrize("search", [_ProductSearch, _TreeSearch])
@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 400), st.integers(1, 20), st.sampled_from([2, 9, 9999]))
def test_searches_equal_brute_force_with_ties_to_the_earlier_point(search, seed, bands, size, count, levels):
    random, count = np.random.default_rng(seed), min(count, size)
    points, values = (random.integers(levels, size=(bands, each)) / levels for each in (size, 5 + seed // 3))
    points[0, 0], values[0, :5] = 300, [1e6, -1e6, 1e3, 299, 150]
    assert_equals_brute_force(search, points, np.arange(size), count, values)


@pytest.mark.parametrize(
    ("bands", "levels", "offset"), [(1, 500, 0), (2, 40, 0), (2, 9999, 300), (3, 9999, 0), (40, 9, 0)]
)
def test_many_small_tiles_lose_no_neighbour(bands, levels, offset, monkeypatch):
    """There are so many pixels that a tile has few candidates, often of one class."""
    monkeypatch.setattr(neighbours, "CHUNK_VALUES", 2**15)
    monkeypatch.setattr(neighbours, "BATCH_CANDIDATES", 2**12)
    random = np.random.default_rng(bands)
    points, values = (offset + random.integers(levels, size=(bands, each)) / levels for each in (500, 5001))
    owners = np.where(points[0] < offset + 0.5, 0, np.arange(500))
    assert_equals_brute_force(_ProductSearch, points, owners, 5, values)


def test_probabilities_do_not_depend_on_the_other_pixels():
    random = np.random.default_rng(0)
    values = random.normal(size=(6000, 3)).round(1)
    model = NearestNeighbours().fit(values[:900], values[:900, 0] + random.normal(size=900) / 2 > 0)
    parts = [model.predict_proba(part) for part in np.split(values, [1, 3, 70, 500])]
    assert np.array_equal(np.concatenate(parts), model.predict_proba(values))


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
