"""Samples with planted bands, and textbook ways to score band subsets one at a time."""

import itertools

import numpy as np

from thematica import core
from thematica.core.model_selection.cross_validation import held_out_decisions


def planted(bands, informative, classes=4, pixels=60, seed=0, gap=4.0):
    """Values, labels and groups. Informative band i sets class i + 1 apart, and the other bands are noise."""
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), pixels)
    values = random.standard_normal((len(labels), bands))
    for label, band in enumerate(informative, 1):
        values[labels == label, band] += gap
    return values, labels, np.arange(len(labels)) // 6


def overlapping(counts, bands, seed):
    """Samples of classes with unlike means and covariances, in groups of three."""
    random = np.random.default_rng(seed)
    mixes = random.normal(size=(len(counts), bands, bands))
    values = [random.normal(size=(n, bands)) @ mix + random.normal(0, 2, bands) for n, mix in zip(counts, mixes)]
    labels = np.repeat(np.arange(len(counts)), counts)
    return np.concatenate(values), labels, labels * 1000 + np.arange(len(labels)) // 3


def bhattacharyya(first, second):
    a, b = (np.atleast_2d(np.cov(each.T)) for each in (first, second))
    offset, mean = first.mean(axis=0) - second.mean(axis=0), (a + b) / 2
    log_ratio = np.linalg.slogdet(mean)[1] - (np.linalg.slogdet(a)[1] + np.linalg.slogdet(b)[1]) / 2
    return offset @ np.linalg.inv(mean) @ offset / 8 + log_ratio / 2


def pair_distances(values, labels, subset):
    members = [values[labels == label][:, list(subset)] for label in np.unique(labels)]
    return np.array([bhattacharyya(*pair) for pair in itertools.combinations(members, 2)])


def held_out_error(classifier, samples, folds, subset):
    """NaN where the classifier refuses the bands."""
    try:
        decisions = held_out_decisions(classifier, samples.with_bands(list(subset)), folds, core.Feedback())
    except core.InputError:
        return np.nan
    return np.mean(decisions != samples.indices())
