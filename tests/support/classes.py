"""Random classes, for tests of the classifiers."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)


def gaussian_classes(random, classes=3, bands=4, count=40, spread=2.0):
    """Training values, their codes, and other values from the same classes."""
    means = random.normal(0, spread, (classes, bands))
    shapes = random.normal(size=(classes, bands, bands)) * 0.4 + np.eye(bands) * random.uniform(1, 3, (classes, 1, 1))
    draws = [np.concatenate(means[:, None] + random.normal(size=(classes, n, bands)) @ shapes) for n in (count, 300)]
    return draws[0], np.repeat(np.arange(1, classes + 1), count), draws[1]


def across_boundaries(rule, values):
    """Pairs of pixels on either side of a boundary of `rule(values)`, too close for float32 to tell apart."""
    near, far = values[:200].copy(), values[-200:].copy()
    side = rule(near)
    for _ in range(26):
        middle = (near + far) / 2
        same = rule(middle) == side
        near[same], far[~same] = middle[same], middle[~same]
    return np.concatenate([near, far])


def rings(count, seed=0):
    """Classes that no flat boundary parts."""
    values = np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return values, np.digitize(np.hypot(*values.T), [0.5, 0.85])


def clumps_of_random_class():
    """Any pixel's class is plain from its own group, and cannot be told from the other groups."""
    random, groups = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    return random.normal(size=(60, 5))[groups] + random.normal(0, 0.01, (480, 5)), groups % 2, groups
