"""Spaces in which distances between pixels mean something, whatever the bands' units."""

from __future__ import annotations

import numpy as np

from ..classifiers.products import product
from ..classifiers.quadratic import factorised
from ..feedback import Feedback
from ..parallel import slices
from ..thinning import thinned

MOST_AXES = 8  # further components of spectra hold mostly noise, and slow every search for neighbours
FITTING_PIXELS = 20_000
PIECE_PIXELS = 2**14
EMPTY_AXIS = 1e-10  # of the first axis's variance


def leading_components(values: np.ndarray, generator: np.random.Generator, feedback: Feedback) -> np.ndarray:
    """(n, bands) values on the first principal axes of the standardised bands. Wild values do not set the scale."""
    probe = values[thinned(np.arange(len(values)), FITTING_PIXELS, generator)]
    low, centre, high = np.percentile(probe, [5, 50, 95], axis=0)
    spans = np.where(high > low, high - low, np.ptp(probe, axis=0))
    scales = 1 / np.where(spans > 0, spans, np.inf)
    standard = ((probe - centre) * scales).clip(-3, 3)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(standard.T, bias=True)))
    count = int(np.clip(np.count_nonzero(variances > EMPTY_AXIS * variances[-1]), 1, MOST_AXES))
    projection = scales[:, None] * axes[:, ::-1][:, :count]
    points = np.empty((len(values), count))
    for piece in slices(len(values), PIECE_PIXELS):
        feedback.check()
        points[piece] = product(projection.T, (values[piece] - centre).T).T
    return points


def whitening(covariance: np.ndarray) -> np.ndarray:
    """W such that (x - mean) @ W has unit covariance."""
    return factorised(covariance)[1].T


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
