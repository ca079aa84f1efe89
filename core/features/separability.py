"""The separability of each pair of classes, with each class modelled as one Gaussian."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.legend import Legend
from ..data.samples import Samples
from ..data.tables import Table, Tabular
from ..numerics.covariance import fit_gaussians, means_and_deviations
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import run_tasks, slices

POOR, GOOD = 1.0, 1.9  # Jeffries-Matusita distances at which the error can reach 25% and 2.5%
NODES = 1024  # of the integral that gives the Bayes error
BATCH_VALUES = 2**18
MEASURES = (
    "euclidean",
    "mahalanobis",
    "bhattacharyya",
    "jeffries_matusita",
    "divergence",
    "transformed_divergence",
    "error_bound",
    "error_estimate",
)


def jeffries_matusita(bhattacharyya: np.ndarray | float) -> np.ndarray:
    """The Jeffries-Matusita distance, on the scale from 0 to 2."""
    return -2 * np.expm1(-np.asarray(bhattacharyya))


def classes_to_compare(samples: Samples) -> Samples:
    """The samples with only the classes that have pixels in their legend. There must be at least two."""
    present = samples.present()
    if len(present.legend) < 2:
        raise InputError(
            "A comparison needs at least two classes with usable pixels, but found "
            f"{listed(present.legend.names) or 'none'}. Check the class field, or draw another class."
        )
    return present


@dataclass(frozen=True)
class Separability(Tabular):
    """The distances and the error between every two classes. `Separability.of(samples)` computes them.

    The measures are `euclidean`, `mahalanobis`, `bhattacharyya`, `jeffries_matusita`, `divergence`,
    `transformed_divergence`, `error_bound` and `error_estimate`. Each is a symmetric (classes, classes) array in the
    order of `legend`. The errors assume equal priors.
    """

    legend: Legend
    band_names: tuple[str, ...]
    counts: np.ndarray  # pixels in each class
    euclidean: np.ndarray
    mahalanobis: np.ndarray  # with the mean of the two covariances
    bhattacharyya: np.ndarray
    divergence: np.ndarray
    error_estimate: np.ndarray  # of the Bayes rule between the two Gaussians
    leakage: str = ""  # why the errors are undefined, if they are

    @classmethod
    def of(cls, samples: Samples, feedback: Feedback | None = None) -> Separability:
        """Measure the samples' classes, with the means and covariances that maximum likelihood would use."""
        with running(feedback) as feedback:
            samples = classes_to_compare(samples)
            _, statistics, covariances = fit_gaussians(samples, feedback)
            means = means_and_deviations(samples.values, samples.members())[0]
            euclidean = np.array([np.linalg.norm(means - mean, axis=1) for mean in means])
            mahalanobis, bhattacharyya, divergence, error = gaussian_measures(statistics.means, covariances, feedback)
            if samples.leakage:
                error = np.full_like(error, np.nan)
            figures = euclidean, mahalanobis, bhattacharyya, divergence, error
            return cls(samples.legend, samples.band_names, statistics.counts, *figures, samples.leakage)

    @property
    def jeffries_matusita(self) -> np.ndarray:
        return jeffries_matusita(self.bhattacharyya)

    @property
    def transformed_divergence(self) -> np.ndarray:
        """From 0 to 2."""
        return jeffries_matusita(self.divergence / 8)

    @property
    def error_bound(self) -> np.ndarray:
        with np.errstate(under="ignore"):
            return np.exp(-self.bhattacharyya) / 2 * (np.nan if self.leakage else 1)

    def pairs(self) -> list[tuple[int, int]]:
        """Every pair of classes as positions in the legend, with the least separable pair first."""
        first, second = np.triu_indices(len(self.legend), 1)
        order = np.argsort(self.bhattacharyya[first, second], kind="stable")
        return list(zip(first[order].tolist(), second[order].tolist()))

    def table(self) -> Table:
        """One row per pair of classes, with the least separable pair first."""
        names, codes = self.legend.names, self.legend.codes
        measures = np.stack([getattr(self, name) for name in MEASURES], axis=-1)
        rows = [[names[a], names[b], codes[a], codes[b], *measures[a, b].tolist()] for a, b in self.pairs()]
        return Table(["class_a", "class_b", "code_a", "code_b", *MEASURES], rows)


def gaussian_measures(means: np.ndarray, covariances: np.ndarray, feedback: Feedback) -> np.ndarray:
    """(4, classes, classes): Mahalanobis distance, Bhattacharyya distance, divergence and Bayes error.

    `means` is (classes, bands), and `covariances` (classes, bands, bands) and positive definite.
    """
    classes, bands = means.shape
    scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2).mean(axis=0))
    factors = np.linalg.cholesky(covariances / np.outer(scales, scales))
    first, second = np.triu_indices(classes, 1)

    def measure(batch: slice) -> np.ndarray:
        a, b = first[batch], second[batch]
        return _measures(*_diagonalised(factors[a], factors[b], (means[b] - means[a]) / scales))

    step = max(1, BATCH_VALUES // (bands * max(bands, NODES)))
    tasks = [partial(measure, batch) for batch in slices(len(first), step)]
    measures = np.zeros((4, classes, classes))
    measures[-1] = 0.5  # a class against itself
    measures[:, first, second] = measures[:, second, first] = np.hstack(list(run_tasks(tasks, len(tasks), feedback)))
    return measures


def _diagonalised(first: np.ndarray, second: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The second class's (pairs, bands) variances and squared mean, on axes that make the first standard normal.

    `first` and `second` are Cholesky factors. One change of axes makes both covariances diagonal.
    """
    whitened = np.linalg.solve(first, np.concatenate([second, offsets[:, :, None]], axis=2))
    axes, spreads, _ = np.linalg.svd(whitened[:, :, :-1])
    return spreads**2, np.einsum("pij,pi->pj", axes, whitened[:, :, -1]) ** 2


def _measures(variances: np.ndarray, squares: np.ndarray) -> np.ndarray:
    mahalanobis = (2 * squares / (1 + variances)).sum(axis=1)
    variance_terms = (variances - 1) ** 2 / variances
    bhattacharyya = mahalanobis / 8 + np.log1p(variance_terms / 4).sum(axis=1) / 4
    divergence = (variance_terms + squares * (1 + 1 / variances)).sum(axis=1) / 2
    overlap = np.exp(-bhattacharyya)
    minimum_share = overlap / (1 + np.sqrt(-np.expm1(-2 * bhattacharyya)))  # the Bayes error's lower bound
    error = overlap / 2 * _share_of_bound(variances, squares).clip(minimum_share, 1)
    return np.array([np.sqrt(mahalanobis), bhattacharyya, divergence, error])


def _share_of_bound(variances: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The Bayes error as a share of the Bhattacharyya bound, by one integral whatever the number of bands.

    min(p, q) = sqrt(pq) exp(-|ln p/q| / 2), and exp(-|h| / 2) is the Fourier transform of a Cauchy density.
    So the share is the mean of Re M((1 + i tan a) / 2) / M(1 / 2) over angles a from 0 to pi / 2, where
    M(s) is the integral of p^s q^(1 - s), which for Gaussians is a product over the axes.
    """
    tangents = np.tan((np.arange(NODES) + 0.5) * np.pi / 2 / NODES)
    tilt = (variances - 1) / (variances + 1)
    slopes = tilt[:, :, None] * tangents
    growth = slopes**2
    pull = (squares * variances / (1 + variances) ** 3)[:, :, None] * tangents**2 / (1 + growth)
    size = -(pull + np.log1p(growth) / 4).sum(axis=1)
    drift = (np.log(variances) + squares * tilt / (1 + variances)).sum(axis=1)[:, None] * tangents / 4
    phase = drift + (pull * slopes - np.arctan(slopes) / 2).sum(axis=1)
    size -= (np.gradient(phase, axis=1) / 2) ** 6  # damps oscillations too fast for the nodes: their integral is 0
    return (np.exp(size) * np.cos(phase)).mean(axis=1)
