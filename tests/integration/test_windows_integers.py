"""Sums and products that overflow numpy's default integer on Windows."""

import numpy as np
from support.integers import windows_integers  # noqa: F401

from thematica import core
from thematica.core.data.folds import make_folds


def test_points_are_allocated_on_a_map_of_over_two_billion_pixels(windows_integers):  # noqa: F811
    pixels = [1_500_000_000, 1_500_000_000]
    assert core.allocate_samples(100, pixels, "proportional", pixels=pixels).tolist() == [50, 50]


def test_a_very_large_polygon_is_cut_into_many_equal_folds(windows_integers):  # noqa: F811
    labels = np.repeat([1, 2], [2_200_000, 1000])
    folds = make_folds(core.Samples.from_arrays(np.zeros((len(labels), 1)), labels, labels), 1000)
    assert np.bincount(folds.of_sample[labels == 1]).tolist() == [2200] * 1000
