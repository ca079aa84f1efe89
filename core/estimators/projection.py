"""Transforms that project pixels on a few axes: principal and canonical components."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..data.samples import Samples, as_pixel_table
from ..numerics.canonical import canonical_axes, leading_signs
from ..numerics.covariance import ClassStatistics, independent_bands, informative_statistics
from ..numerics.moments import CHUNK_VALUES, Moments
from ..numerics.products import Scratch, product
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.settings import check_choice, check_whole, is_within
from .base import Method

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


MATRICES = ("covariance", "correlation")
_SCRATCH = Scratch()


@dataclasses.dataclass(eq=False)
class Projection(Method):
    """A pixel's components are axes_ @ (x - centre_). `count` of them are kept, and by default all that there are."""

    count: int | None = None

    prefix: ClassVar[str]  # of the components' names
    stored = {
        "centre_": "float: bands",
        "axes_": "float: kept, bands",
        "eigenvalues_": "float: components",  # of those that were not kept too
        "loadings_": "float: kept, bands",  # the correlation of each component with each band
    }

    if TYPE_CHECKING:  # learnt, so not settings
        centre_: np.ndarray = dataclasses.field(init=False)
        eigenvalues_: np.ndarray = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        if self.count is not None:
            check_whole(self.count, "number of components", 1)

    @property
    def component_names(self) -> list[str]:
        return [f"{self.prefix}{number}" for number in range(1, len(self.axes_) + 1)]

    @property
    def shares_(self) -> np.ndarray:
        """Each eigenvalue's share of their sum."""
        return self.eigenvalues_ / (self.eigenvalues_.sum() or 1)

    def project(self, pixels: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill (kept, n) `out` with the components of (bands, n) pixels, worked out in float64."""
        step = max(512, CHUNK_VALUES // len(pixels) // 512 * 512)
        for start in range(0, pixels.shape[1], step):
            chunk = pixels[:, start : start + step]
            offsets = _SCRATCH.array("offsets", chunk.shape, np.float64)
            offsets[:] = chunk
            offsets -= self.centre_[:, None]
            components = _SCRATCH.array("components", (len(out), chunk.shape[1]), np.float64)
            out[:, start : start + step] = product(self.axes_, offsets, components)
        return out

    def transform(self, values: ArrayLike) -> np.ndarray:
        """The (n, kept) components of (n, bands) values. A row with a missing value gives NaN."""
        if not hasattr(self, "axes_"):
            raise InputError(f"{self.title} has not been fitted. Call fit first.")
        table = as_pixel_table(values)
        if table.shape[1] != len(self.centre_):
            raise InputError(f"The transform learnt {len(self.centre_)} bands, but the values have {table.shape[1]}.")
        with running(None):
            components = self.project(table.T, np.empty((len(self.axes_), len(table)))).T
        components[~np.isfinite(table).all(axis=1)] = np.nan
        return components

    def _keep(self, count: int | None, axes: np.ndarray, covariance: np.ndarray, feedback: Feedback) -> None:
        if count and count > len(axes):
            feedback.warn(f"{count} components were asked for, but the data have only {len(axes)}.")
        self.axes_ = np.ascontiguousarray(axes[:count])
        shared = self.axes_ @ covariance
        spreads = np.outer(np.sqrt((shared * self.axes_).sum(axis=1)), np.sqrt(np.diag(covariance)))
        self.loadings_ = np.divide(shared, spreads, out=np.zeros_like(shared), where=spreads > 0)

    def _prepare(self) -> None:
        if not 1 <= len(self.axes_) <= len(self.eigenvalues_) <= len(self.centre_) or self.eigenvalues_.min() < 0:
            raise ValueError("the components are not valid")


@dataclasses.dataclass(eq=False)
class PrincipalComponents(Projection):
    """Uncorrelated components, in order of variance.

    `variance`, from 0 to 1, keeps the fewest that hold that share of it. The correlation `matrix` weighs all bands
    alike. Each component's largest weight is positive, so its sign does not depend on the solver.
    """

    variance: float | None = None
    matrix: str = "covariance"

    name = "principalcomponents"
    title = "Principal components"
    prefix = "PC"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self.matrix, MATRICES, "matrix")
        if self.variance is None:
            return
        if not is_within(self.variance, 0, 1) or not self.variance:
            raise InputError(f"The share of variance cannot be {self.variance!r}. Give one above 0 and up to 1.")
        if self.count:
            raise InputError("Both a number of components and a share of variance are given. Keep one of them.")

    def fit(self, values: ArrayLike) -> PrincipalComponents:
        """Learn from (n, bands) values. Rows with a missing value are left out."""
        table = as_pixel_table(values)
        with running(None) as feedback:
            return self.fit_moments(Moments.of(table[np.isfinite(table).all(axis=1)].T), feedback)

    def fit_moments(self, moments: Moments, feedback: Feedback) -> PrincipalComponents:
        covariance = moments.covariance()
        if not np.isfinite(covariance).all():
            raise InputError("The image holds values too large to square. Declare its nodata value.")
        rank, spreads = len(independent_bands(covariance)), np.sqrt(np.diag(covariance))
        if not rank:
            raise InputError("No band varies over the valid pixels. Check the image and the chosen bands.")
        if rank < len(spreads):
            feedback.info(f"Constant bands, or combinations of others, leave {rank} components of {len(spreads)}.")
        weights = np.where(spreads > 0, 1 / spreads if self.matrix == "correlation" else 1.0, 0.0)
        eigenvalues, vectors = np.linalg.eigh(covariance * weights * weights[:, None])
        self.centre_, self.eigenvalues_ = moments.mean, np.maximum(eigenvalues[::-1][:rank], 0)
        vectors = vectors.T[::-1][:rank]
        axes = vectors * leading_signs(vectors)[:, None] * weights
        self._keep(self.count or self._enough(), axes, covariance, feedback)
        feedback.info(
            f"Kept {len(self.axes_)} of {rank} components, with {self.shares_[: len(self.axes_)].sum():.2%} "
            f"of the variance of {moments.count:,} pixels."
        )
        return self

    def _enough(self) -> int | None:
        if self.variance in (None, 1):
            return None
        return 1 + int(np.count_nonzero(np.cumsum(self.shares_)[:-1] < self.variance))


@dataclasses.dataclass(eq=False)
class FisherTransform(Projection):
    """Canonical discriminant components, in order of how well they separate the classes.

    There is one fewer than classes, at most. Each has a pooled within-class variance of 1.
    """

    name = "fishertransform"
    title = "Fisher transform"
    prefix = "CD"

    def fit(self, values: ArrayLike, labels: ArrayLike) -> FisherTransform:
        """Learn from (n, bands) values and n class codes or names."""
        return self.fit_samples(Samples.from_arrays(values, labels))

    def fit_samples(self, samples: Samples, feedback: Feedback | None = None) -> FisherTransform:
        with running(feedback) as feedback:
            names = samples.present().legend.names
            if len(names) < 2:
                raise InputError(
                    f"The Fisher transform needs at least two classes with usable pixels, and found "
                    f"{listed(names) or 'none'}. Check the class field, or use principal components."
                )
            used, statistics = informative_statistics(samples, feedback)
            canonical, every = canonical_axes(statistics), ClassStatistics.of(samples)
            axes = np.zeros((len(canonical.axes), samples.values.shape[1]))
            axes[:, used] = canonical.axes
            self.centre_, self.eigenvalues_ = every.grand_mean(), canonical.eigenvalues
            self._keep(self.count, axes, every.total(), feedback)
            feedback.info(
                f"Kept {len(self.axes_)} of {len(axes)} components, with "
                f"{self.shares_[: len(self.axes_)].sum():.2%} of the separation between the classes."
            )
        return self

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        """As a step of cross-validation: a copy learns from the training samples, and transforms both sides."""
        fitted = dataclasses.replace(self).fit_samples(training, feedback)
        values, names = fitted.transform(training.values), tuple(fitted.component_names)
        transformed = dataclasses.replace(training, values=values, band_names=names, uncleaned=None)
        return transformed, fitted.transform(tested)
