"""Fisher's canonical axes: the directions along which the classes are furthest apart relative to their spread."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .covariance import ClassStatistics, regularised_pooled
from .distributions import f_tail
from .quadratic import factorised


@dataclass(frozen=True)
class CanonicalAxes:
    """A pixel's canonical values are axes @ (x - centre), with the identity as their pooled covariance."""

    centre: np.ndarray  # (bands,) the mean of all pixels
    axes: np.ndarray  # (functions, bands), in order of decreasing separation
    eigenvalues: np.ndarray  # (functions,) between-class over within-class sum of squares

    def project(self, values: np.ndarray) -> np.ndarray:
        """The (n, functions) canonical values of (n, bands) values."""
        return (values - self.centre) @ self.axes.T

    def contributions(self, pooled: np.ndarray) -> np.ndarray:
        """Each band's share of each function's separation, as (functions, bands). A row sums to 1.

        For two classes, it is the coefficient times the difference of the band's means, over the sum of those.
        """
        return self.axes * (self.axes @ pooled)


class WilksTest(NamedTuple):
    """Tests whether one function and the later ones separate the class means. NaN if there are too few pixels."""

    wilks_lambda: float
    f: float
    freedom: int
    residual_freedom: float
    p_value: float


def wilks_tests(canonical: CanonicalAxes, counts: np.ndarray) -> list[WilksTest]:
    """One test per function, with Rao's F, which for two classes is Hotelling's exact test."""
    bands, classes, tests = len(canonical.centre), len(counts), []
    for first in range(len(canonical.eigenvalues)):
        p, q = bands - first, classes - 1 - first
        root = np.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * q > 2 else 1.0
        residual = (counts.sum() - 1 - (bands + classes) / 2) * root - p * q / 2 + 1
        residual = residual if counts.sum() - classes >= bands else np.nan
        log_inverse = np.log1p(canonical.eigenvalues[first:]).sum()
        f = np.expm1(log_inverse / root) * residual / (p * q)
        tests.append(WilksTest(np.exp(-log_inverse), f, p * q, residual, f_tail(f, p * q, residual)))
    return tests


def canonical_axes(statistics: ClassStatistics) -> CanonicalAxes:
    """The min(classes - 1, bands) solutions of B a = eigenvalue W a, for between and within scatter B and W.

    The bands must be independent, as `informative_statistics` leaves them. On each axis, the band with the
    largest standardised coefficient has a positive one, so the signs depend on neither the solver nor the units.
    """
    return canonical_axes_of(statistics.counts, statistics.means, regularised_pooled(statistics))


def canonical_axes_of(counts: np.ndarray, means: np.ndarray, pooled: np.ndarray) -> CanonicalAxes:
    """The canonical axes, from the classes' sizes and means and a pooled covariance that is not singular."""
    centre = means[0] + counts @ (means - means[0]) / counts.sum()
    whitening = factorised(pooled)[1]
    white_means = whitening @ (means - centre).T
    directions, spreads, _ = np.linalg.svd(white_means * np.sqrt(counts), full_matrices=False)
    functions = min(len(counts) - 1, len(centre))
    axes = directions[:, :functions].T @ whitening
    signs = leading_signs(axes * np.sqrt(np.diag(pooled)))
    eigenvalues = spreads[:functions] ** 2 / max(counts.sum() - len(counts), 1)
    return CanonicalAxes(centre, signs[:, None] * axes, eigenvalues)


def leading_signs(rows: np.ndarray) -> np.ndarray:
    """The sign of each row's largest entry."""
    leading = np.abs(rows).astype(np.float32).argmax(axis=1)  # rounded, so that a tie goes to the first band
    return np.sign(rows[np.arange(len(rows)), leading])
