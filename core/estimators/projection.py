"""Transforms that project pixels on a few axes: principal components and canonical discriminant components."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..data.bands import BandInfo
from ..data.samples import Samples
from ..numerics.canonical import canonical_axes, leading_signs
from ..numerics.covariance import ClassStatistics, independent_bands, informative_statistics
from ..numerics.moments import CHUNK_VALUES, Moments
from ..numerics.products import Scratch, product
from ..runtime.errors import InputError, counted
from ..runtime.feedback import Feedback, running
from ..runtime.settings import Choice, Integer, Real, setting
from .base import Method, TrainingSummary
from .blocks import OUTPUT, BlockResult, PixelBlock, RasterSpec, Request
from .conventions import as_labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

COMPONENT_COUNT = Integer("Number of components", "How many components to keep. By default, all.", None, minimum=1)
VARIANCE = Real(
    "Share of variance",
    "Instead of a number of components: keep the fewest components that hold this share of the variance.",
    None,
    minimum=0,
    maximum=1,
    exclude_minimum=True,
)
MATRIX = Choice(
    "Matrix",
    "The correlation matrix gives every band the same weight. Choose it if the bands are in different units.",
    "covariance",
    {"covariance": "Covariance", "correlation": "Correlation"},
)
_SCRATCH = Scratch()


@dataclass(eq=False)
class Projection(Method):
    """A pixel's components are axes_ @ (x - centre_). The first `count` are kept, or by default all of them."""

    count: int | None = setting(COMPONENT_COUNT)

    _estimator_type = "transformer"
    prefix: ClassVar[str]  # of the components' names
    stored = {
        "centre_": "float: bands",
        "axes_": "float: kept, bands",
        "eigenvalues_": "float: components",  # of those that were not kept too
        "loadings_": "float: kept, bands",  # the correlation of each component with each band
    }

    if TYPE_CHECKING:  # set by fitting, so not settings
        centre_: np.ndarray = field(init=False)
        eigenvalues_: np.ndarray = field(init=False)

    def fit(self, X: ArrayLike, y: Any) -> Projection:
        raise NotImplementedError

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The (n, kept) components of (n, bands) values. A row with a missing value gives NaN."""
        table = self._predicting_table(X)
        with running(None):
            components = self._project(table.T, np.empty((len(self.axes_), len(table)))).T
        components[~np.isfinite(table).all(axis=1)] = np.nan
        return components

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Fit to (n, bands) values, and return their components."""
        return self.fit(X, y).transform(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The names of the components, for scikit-learn. They do not depend on `input_features`."""
        self.check_fitted()
        return np.array(self.component_names, object)

    @property
    def component_names(self) -> list[str]:
        return [f"{self.prefix}{number}" for number in range(1, len(self.axes_) + 1)]

    @property
    def shares_(self) -> np.ndarray:
        """Each eigenvalue's share of their sum."""
        return self.eigenvalues_ / (self.eigenvalues_.sum() or 1)

    def rasters(self, bands: Sequence[BandInfo] = (), float_type: str = "float32") -> dict[str, RasterSpec]:
        dates = {band.date for band in bands}
        date = dates.pop() if len(dates) == 1 else ""
        infos = [BandInfo(date=date, transform=self.name, transform_id=self._axis_id(axis)) for axis in self.axes_]
        return {OUTPUT: RasterSpec(self.component_names, float_type, infos)}

    def check_request(self, request: Request) -> None:
        if request.smoothing or request.rasters != (OUTPUT,):
            raise InputError(f"{self.title} gives no classes. Do not ask for smoothing, confidence or scores.")

    def process_block(self, block: PixelBlock, wanted: np.ndarray, request: Request, feedback: Feedback) -> BlockResult:
        components = np.empty((len(self.axes_), wanted.size), np.result_type(np.float32, block.raw.dtype))
        if wanted.any():
            self._project(block.physical().reshape(len(block.raw), -1), components)
        if not wanted.all():
            np.copyto(components, np.nan, where=~wanted)
        return BlockResult([components])

    def _axis_id(self, axis: np.ndarray) -> str:
        """A digest of a component's weights. They are rounded, so a second fit to the same pixels gives the same id."""
        size = np.abs(axis).max() or 1
        weights = np.rint(1e5 * axis / size).astype(np.int64).tolist()
        text = f"{weights} {size:.5g} {[f'{value:.5g}' for value in self.centre_]}"
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _project(self, pixels: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill (kept, n) `out` with the components of (bands, n) pixels, computed in float64."""
        step = max(512, CHUNK_VALUES // len(pixels) // 512 * 512)
        for start in range(0, pixels.shape[1], step):
            chunk = pixels[:, start : start + step]
            offsets = _SCRATCH.array("offsets", chunk.shape, np.float64)
            offsets[:] = chunk
            offsets -= self.centre_[:, None]
            components = _SCRATCH.array("components", (len(out), chunk.shape[1]), np.float64)
            out[:, start : start + step] = product(self.axes_, offsets, components)
        return out

    def _keep(self, count: int | None, axes: np.ndarray, covariance: np.ndarray, feedback: Feedback) -> None:
        """Keep the first `count` axes, and find their loadings."""
        if count and count > len(axes):
            feedback.warn(f"{count} components were asked for, but the data have only {len(axes)}.")
        self.axes_ = np.ascontiguousarray(axes[:count])
        shared = self.axes_ @ covariance
        spreads = np.outer(np.sqrt((shared * self.axes_).sum(axis=1)), np.sqrt(np.diag(covariance)))
        self.loadings_ = np.divide(shared, spreads, out=np.zeros_like(shared), where=spreads > 0)

    def _prepare(self) -> None:
        if not 1 <= len(self.axes_) <= len(self.eigenvalues_) <= len(self.centre_) or self.eigenvalues_.min() < 0:
            raise ValueError("the components are not valid")


@dataclass(eq=False)
class PrincipalComponents(Projection):
    """Uncorrelated components, in order of variance. It has `fit`, `transform` and `fit_transform`.

    `count` is the number of components to keep. Instead, `variance` (0 to 1) keeps the fewest components that hold
    that share of the variance. By default all are kept. `matrix` is "covariance", or "correlation" to give every band
    the same weight. Each component's largest weight is positive, so its sign does not depend on the solver.
    """

    variance: float | None = setting(VARIANCE)
    matrix: str = setting(MATRIX)

    name = "principalcomponents"
    title = "Principal components"
    prefix = "PC"
    needs_labels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.count and self.variance:
            raise InputError("Both a number of components and a share of variance are given. Keep one of them.")

    def fit(self, X: ArrayLike, y: object = None) -> PrincipalComponents:
        """Fit to (n, bands) values. Rows with a missing value are left out, and `y` is ignored."""
        table = self._fitting_table(X, None)
        with running(None) as feedback:
            self.fit_moments(Moments.of(table[np.isfinite(table).all(axis=1)].T), feedback)
        return self._name_bands(X)

    def fit_moments(self, moments: Moments, feedback: Feedback) -> PrincipalComponents:
        """Fit to the moments of the pixels, which can be summed block by block."""
        if moments.count < 2:
            raise InputError(
                f"Principal components need at least two valid pixels, and found {counted(moments.count, 'sample')}. "
                "Check the image and the mask."
            )
        self._start_fitting(TrainingSummary((), moments.minima, moments.maxima))
        covariance = moments.covariance()
        if not np.isfinite(covariance).all():
            raise InputError("The image has values that are too large for computing a variance. Set its nodata value.")
        rank, spreads = len(independent_bands(covariance)), np.sqrt(np.diag(covariance))
        if not rank:
            raise InputError("No band varies over the valid pixels. Check the image and the chosen bands.")
        if rank < len(spreads):
            feedback.info(
                f"The {len(spreads)} bands give only {counted(rank, 'component')}, because some bands are constant "
                "or are combinations of others."
            )
        weights = np.where(spreads > 0, 1 / spreads if self.matrix == "correlation" else 1.0, 0.0)
        eigenvalues, vectors = np.linalg.eigh(covariance * weights * weights[:, None])
        self.centre_, self.eigenvalues_ = moments.mean, np.maximum(eigenvalues[::-1][:rank], 0)
        vectors = vectors.T[::-1][:rank]
        axes = vectors * leading_signs(vectors)[:, None] * weights
        self._keep(self.count or self._count_for_variance(), axes, covariance, feedback)
        feedback.info(
            f"Kept {len(self.axes_)} of {counted(rank, 'component')}, with {self.shares_[: len(self.axes_)].sum():.2%} "
            f"of the variance of {moments.count:,} pixels."
        )
        return self

    def _count_for_variance(self) -> int | None:
        if self.variance in (None, 1):
            return None
        return 1 + int(np.count_nonzero(np.cumsum(self.shares_)[:-1] < self.variance))


@dataclass(eq=False)
class FisherTransform(Projection):
    """Canonical discriminant components, in order of how well they separate the classes.

    It has `fit`, `transform` and `fit_transform`. `count` is the number of components to keep. By default all are
    kept, which is at most one fewer than the number of classes. Each has a pooled within-class variance of 1.
    """

    name = "fishertransform"
    title = "Fisher transform"
    prefix = "CD"

    def fit(self, X: ArrayLike, y: ArrayLike) -> FisherTransform:
        """Fit to (n, bands) values `X` and n class codes or names `y`."""
        return self.fit_samples(Samples.from_arrays(self._fitting_table(X, y), as_labels(y)))._name_bands(X)

    def fit_samples(self, samples: Samples, feedback: Feedback | None = None) -> FisherTransform:
        """Fit to `Samples`, such as those from `extract_samples`."""
        with running(feedback) as feedback:
            self._start_fitting_samples(samples)
            used, statistics = informative_statistics(samples, feedback)
            canonical, every = canonical_axes(statistics), ClassStatistics.of(samples)
            axes = np.zeros((len(canonical.axes), samples.values.shape[1]))
            axes[:, used] = canonical.axes
            self.centre_, self.eigenvalues_ = every.grand_mean(), canonical.eigenvalues
            self._keep(self.count, axes, every.total(), feedback)
            feedback.info(
                f"Kept {len(self.axes_)} of {counted(len(axes), 'component')}, with "
                f"{self.shares_[: len(self.axes_)].sum():.2%} of the separation between the classes."
            )
        return self

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        """As a step of cross-validation: fit a copy to the training samples, and transform them and the test values."""
        fitted = self.clone().fit_samples(training, feedback)
        values, names = fitted.transform(training.values), tuple(fitted.component_names)
        transformed = replace(training, values=values, band_names=names, wavelengths=(), uncleaned=None)
        return transformed, fitted.transform(tested)
