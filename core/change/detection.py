"""Change between two images without training: the magnitude of their MAD variates, and a threshold for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..data.legend import Legend
from ..data.samples import unrepeated_bands
from ..data.tables import Table, Tabular
from ..numerics.distributions import skewed_quantile
from ..numerics.products import ROW_PADDING, clip_below, product
from ..runtime.feedback import Feedback
from ..runtime.parallel import slices
from ..runtime.settings import Real
from .line import refit_line
from .mad import balancing_weights, fit_irmad, weighted_quantile

THRESHOLD = Real(
    "Threshold",
    "A pixel has changed if its magnitude is above this. By default it is chosen automatically, and the log gives it. "
    "Raise it to map only the stronger changes.",
    None,
    minimum=0,
    exclude_minimum=True,
)
LEGEND = Legend((1, 2), ("unchanged", "changed"), ("#e4e4e0", "#d1392e"))

CORE_SQUARES = 4  # per variate. Pixels with a chi-square up to this give the noise.
TOLERANCE = 0.2  # of a band's standard deviation, added to the noise
MAX_WIDENING = 3  # of that standard deviation, from the unchanged pixels to the whole scene
MIN_VARIANCE = 1e-3  # of a variate
# Quantiles of the magnitude of Gaussian noise, as normal deviates: 95%, 99.9% and 99.9999%.
USUAL, RARE, VERY_RARE = 1.645, 3.09, 4.753
NOISE_SPLIT = 1  # of the magnitude of Gaussian noise in one band
CLIPPING = 3  # times the rare magnitude
STRIP_PIXELS = 2**13  # few enough to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class ChangeDetector:
    """A fitted measure of change. A magnitude is a Mahalanobis distance from no change, in standard deviations.

    The fit is less exact for a rare land cover, such as a town in a forest. So the noise grows with a pixel's distance
    from the centre, if that is large on both dates.
    """

    centres: Sequence[np.ndarray]  # of each image's bands
    axes: Sequence[np.ndarray]  # (variates, bands) for each image. The sum of the two projections is the difference.
    usual_squares: float  # the squared distance from the centre above which the noise grows
    correlations: np.ndarray  # the canonical correlations, from the highest
    is_related: bool  # whether the images agree better than by chance

    @classmethod
    def fit(cls, before: np.ndarray, after: np.ndarray, feedback: Feedback) -> ChangeDetector:
        """From (n, bands) values of the same pixels, in random order. The images may have different bands."""
        bands, kept = (before.shape[1], after.shape[1]), [unrepeated_bands(each) for each in (before, after)]
        before, after = before.take(kept[0], axis=1), after.take(kept[1], axis=1)
        weights = balancing_weights(before, after)
        alteration = fit_irmad(before, after, weights, feedback)
        if len(alteration.correlations) == 1:
            alteration = refit_line(alteration, before, after, weights)
        axes, values, split = alteration.axes, np.hstack([before, after]), before.shape[1]
        freedom = axes.shape[1]
        # IR-MAD ends on the pixels that agree best, so it underestimates the noise. A wider set of pixels gives that.
        shares = weights * (alteration.chi_square(before, after) <= CORE_SQUARES * freedom)
        shares /= shares.sum()
        centre = shares @ values
        offsets = values - centre
        variates, variances = offsets @ axes, shares @ offsets**2
        # Without a tolerance, a slight shift or curvature between two very similar images would be highly significant.
        variances *= (TOLERANCE * _widening(values, variances, split)) ** 2
        noise = (variates.T * shares) @ variates + (axes.T * variances) @ axes + MIN_VARIANCE * np.eye(freedom)
        whitened = np.hsplit(np.linalg.solve(np.linalg.cholesky(noise), axes.T), [split])
        squares = np.minimum(*(_squares(own @ part.T) for own, part in zip(whitened, np.hsplit(offsets, [split]))))
        usual = weighted_quantile(squares, weights, 0.5) * (_noise(USUAL, freedom) / _noise(0, freedom)) ** 2
        is_related = alteration.beats_chance(before, after, weights)
        selections = [np.eye(count)[own] for count, own in zip(bands, kept)]  # a repeated band gets no weight
        centres, whitened = ([*map(np.matmul, each, selections)] for each in (np.split(centre, [split]), whitened))
        return cls(centres, whitened, max(usual, 1), alteration.correlations, is_related)

    def magnitudes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For (bands, n) values of any type. They are computed in float64, and returned as float32."""
        result = np.empty(before.shape[1], np.float32)
        # With a row of ones under the pixels, one product also subtracts the centre.
        matrices = [np.c_[axes, -axes @ centre] for axes, centre in zip(self.axes, self.centres)]
        buffers = [np.ones((len(pixels) + 1, STRIP_PIXELS + ROW_PADDING)) for pixels in (before, after)]
        for strip in slices(len(result), STRIP_PIXELS):
            count = len(result[strip])
            buffers[0][:-1, :count], buffers[1][:-1, :count] = before[:, strip], after[:, strip]
            first, second = (product(matrix, buffer[:, :count]) for matrix, buffer in zip(matrices, buffers))
            growth = clip_below(np.minimum(_squares(first), _squares(second)) / self.usual_squares, 1)
            first += second
            result[strip] = np.sqrt(_squares(first) / growth)
        return result

    def threshold(self, magnitudes: np.ndarray) -> float:
        """The split of a sample's magnitudes by 2-means, unless that only divides the noise."""
        usual, rare, very_rare = (_noise(each, len(self.correlations)) for each in (USUAL, RARE, VERY_RARE))
        # Without clipping, the split would separate clouds from everything else.
        split = two_means_split(np.minimum(magnitudes, CLIPPING * rare))
        if split > usual:
            return round(split, 2)
        if len(self.correlations) > 1:
            return round(very_rare, 2)
        # In one band, change overlaps the noise. The more it raises the split, the lower the threshold can be.
        return round(float(np.interp(split, [NOISE_SPLIT, usual], [rare, usual])), 2)


@dataclass(frozen=True, eq=False)
class DetectedChange(Tabular):
    """What `detect_change` returns. `table()` has the pixels and hectares that are unchanged and changed.

    Attributes:
        threshold: The magnitude above which a pixel has changed.
        pixels: The numbers of unchanged and of changed pixels.
        hectares: Their areas on the ellipsoid.
        correlations: The canonical correlations of the two images among unchanged pixels, from the highest.
        bands: The names of the bands that were used, for the earlier and for the later image.
    """

    threshold: float
    pixels: np.ndarray
    hectares: np.ndarray
    correlations: np.ndarray
    bands: Sequence[Sequence[str]]
    is_automatic: bool  # whether the threshold is
    magnitudes: np.ndarray = field(repr=False)  # of the sampled pixels

    @property
    def changed_hectares(self) -> float:
        return float(self.hectares[1])

    @property
    def changed_share(self) -> float:
        return float(self.hectares[1] / self.hectares.sum())

    def table(self) -> Table:
        return Table(["class", "pixels", "area_ha"], list(zip(LEGEND.names, self.pixels, self.hectares)))


def two_means_split(values: np.ndarray) -> float:
    """The midpoint of the two groups that have the least variance within them. It tries every split, as Otsu does."""
    ordered, sizes = np.sort(values.astype(float)), np.arange(1, len(values))
    sums = np.cumsum(ordered - ordered.mean())[:-1]
    size = int((sums**2 / sizes / sizes[::-1]).argmax()) + 1
    return float(ordered[:size].mean() + ordered[size:].mean()) / 2


def _squares(variates: np.ndarray) -> np.ndarray:
    return np.einsum("vn,vn->n", variates, variates)


def _noise(deviate: float, freedom: int) -> float:
    """The quantile of the magnitude of Gaussian noise that corresponds to a normal deviate."""
    return math.sqrt(freedom + math.sqrt(2 * freedom) * skewed_quantile(deviate, np.sqrt(8 / freedom)))


def _widening(values: np.ndarray, core_variances: np.ndarray, split: int) -> float:
    """How much more the whole scene varies than its unchanged pixels, in the image with less cloud.

    The unchanged pixels are often of one land cover, whose variation alone would give too small a tolerance.
    """
    varies = np.ptp(values, axis=0) > 0
    logs = np.log(values.var(axis=0) / core_variances) / 2
    return float(np.exp(min(logs[part][varies[part]].mean() for part in np.s_[:split, split:])).clip(1, MAX_WIDENING))
