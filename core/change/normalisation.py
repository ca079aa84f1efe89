"""Relative radiometric normalisation: the gain and offset of each band that match an image to a reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..data.bands import BandInfo, is_ancillary, is_spectral
from ..data.clouds import holds_flags
from ..data.tables import Table, Tabular
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Choice
from .mad import MAX_COMPONENTS, balancing_weights, brightness, fit_irmad, typicality

METHOD = Choice(
    "Method",
    "Unchanged pixels are the more accurate, but the images must overlap. Statistics assume that both images have "
    "similar shares of each land cover. Automatic uses unchanged pixels wherever the images overlap enough.",
    "automatic",
    {"automatic": "Automatic", "irmad": "Unchanged pixels (IR-MAD)", "statistics": "Robust statistics"},
)
MIN_PIXELS = 100
UNCHANGED = 0.05  # the no-change probability above which a pixel is counted as unchanged
MIN_CORRELATION = 0.7
REFITS = 3
QUANTILES = np.linspace(0.05, 0.95, 19)
CENTRAL = slice(4, -4)  # of the quantiles: from the lower to the upper quartile
CLOUD_SHARES = np.linspace(0, 0.7, 29)
TRIMMING_GAIN = 1.5  # leaving out bright pixels must divide the mismatch by this, or they are not taken for cloud
MAX_MISMATCH = 0.2  # the mean difference of the standardised quantiles, plus that of the correlations
TRIAL_PIXELS = 4096
SHOWN_PIXELS = 1500


@dataclass(frozen=True, eq=False)
class Normalisation(Tabular):
    """What `normalise` returns. A normalised value is gain x value + offset, in physical units.

    `table()` lists each band's gain, offset and fit. `method` is "irmad" or "statistics".
    """

    method: str
    names: Sequence[str]  # of the image's bands
    gains: np.ndarray
    offsets: np.ndarray
    fitted: np.ndarray  # False for a band that is copied
    correlations: np.ndarray  # of the unchanged pixels. NaN for statistics.
    differences: np.ndarray  # (2, bands) mean absolute, before and after: of the unchanged pixels, or of the quantiles
    pixels: int  # that were sampled from the image
    used_share: float  # of those pixels, the unchanged ones, or those that were not left out as cloud
    points: np.ndarray = field(repr=False)  # (2, n, fitted bands) in the image and the reference, for a chart
    used_points: np.ndarray = field(repr=False)

    def table(self) -> Table:
        columns = ["Band", "Gain", "Offset", "Correlation", "Difference before", "Difference after"]
        return Table(columns, list(zip(self.names, self.gains, self.offsets, self.correlations, *self.differences)))

    def summary(self) -> str:
        used = (
            f"the {self.used_share:.0%} of {self.pixels:,} sampled pixels that did not change (IR-MAD)"
            if self.method == "irmad"
            else f"robust statistics of {self.used_share:.0%} of {self.pixels:,} sampled pixels"
        )
        rows = zip(self.names, self.gains, self.offsets, self.fitted)
        lines = listed(f"{name}: gain {gain:.4g}, offset {add:.4g}" for name, gain, add, fitted in rows if fitted)
        return f"The image was normalised with {used}: {lines}."


def fit_normalisation(
    pixels: np.ndarray,
    reference: np.ndarray,
    paired: bool,
    names: Sequence[str],
    infos: Sequence[BandInfo],
    feedback: Feedback,
) -> Normalisation:
    """From (n, bands) samples in random order. If they are `paired`, their rows are the same places."""
    fitted, offsets = _bands_to_fit(pixels, reference, names, infos, feedback)
    new, old = pixels[:, fitted], reference[:, fitted]
    gains, correlations = np.ones(len(names)), np.full(len(names), np.nan)
    differences = np.full((2, len(names)), np.nan)
    if paired:
        prior = balancing_weights(new, old)
        probabilities = _no_change(new, old, prior, feedback)
        weights, used = probabilities * prior, probabilities > UNCHANGED
        gains[fitted], offsets[fitted] = _robust_regression(new, old, weights, feedback)
        correlations[fitted] = _correlations(new * gains[fitted] + offsets[fitted], old, weights, prior)
        _warn_of_weak_bands(names, correlations, feedback)
        share, points = float(used.mean()), np.array([new[:SHOWN_PIXELS], old[:SHOWN_PIXELS]])
        new, old = new[used], old[used]
    else:
        clear, old, mismatch = _without_clouds(new, old, feedback)
        _warn_of_other_shapes(mismatch, feedback)
        share, new, old = len(clear) / len(new), _quantiles(clear), _quantiles(old)
        gains[fitted], offsets[fitted] = _quantile_line(new, old)
        points, used = np.array([new, old]), np.ones(len(new), bool)
    differences[:, fitted] = np.abs([new - old, new * gains[fitted] + offsets[fitted] - old]).mean(axis=1)
    method = "irmad" if paired else "statistics"
    fit = gains, offsets, fitted, correlations, differences
    return Normalisation(method, names, *fit, len(pixels), share, points, used[:SHOWN_PIXELS])


def _bands_to_fit(
    pixels: np.ndarray, reference: np.ndarray, names: Sequence[str], infos: Sequence[BandInfo], feedback: Feedback
) -> tuple[np.ndarray, np.ndarray]:
    """Which bands get a gain, and the offsets of the others. A band that is constant in both images is only moved."""
    varies = np.array([np.ptp(each, axis=0) > 0 for each in (pixels, reference)])
    measured = np.array([is_spectral(name, info) for name, info in zip(names, infos)])
    flags = ~measured & varies.any(axis=0) & holds_flags(pixels[:TRIAL_PIXELS]) & holds_flags(reference[:TRIAL_PIXELS])
    copied = np.array([is_ancillary(name, info) for name, info in zip(names, infos)])
    if (varies.all(axis=0) & ~flags & ~copied).any():
        copied |= flags
    fitted, titles = varies.all(axis=0) & ~copied, np.array(names, object)
    if not fitted.any():
        raise InputError(
            f"No measured band varies in both the image and the reference ({listed(names)}), so no gain can be "
            "fitted. Check both rasters and their nodata values."
        )
    if copied.any():
        feedback.info(f"These bands hold quality flags or terrain, and keep their values: {listed(titles[copied])}.")
    if (flat := (varies[0] != varies[1]) & ~copied).any():
        feedback.warn(
            f"These bands are constant in only one of the images, so they were not normalised: {listed(titles[flat])}."
        )
    return fitted, np.where(varies.any(axis=0) | copied, 0, reference[0] - pixels[0])


def _no_change(new: np.ndarray, old: np.ndarray, prior: np.ndarray, feedback: Feedback) -> np.ndarray:
    """Each pixel's no-change probability."""
    alteration = fit_irmad(new, old, prior, feedback)
    if not alteration.beats_chance(new, old, prior):
        raise InputError(
            "No unchanged pixels were found: the image and the reference agree little better than by chance. Check "
            "that they are aligned, show the same place and are not covered by cloud. To match only their "
            "distributions, run 'Normalise image' with the method 'Robust statistics'."
        )
    return alteration.no_change(new, old)


def _robust_regression(
    new: np.ndarray, old: np.ndarray, weights: np.ndarray, feedback: Feedback
) -> tuple[np.ndarray, np.ndarray]:
    """IR-MAD accepts any mixture of the bands, so pixels that a gain and an offset do not explain lose weight too."""
    gains, offsets = _regression(new, old, weights)
    spreads = old.std(axis=0)
    for _ in range(REFITS):
        feedback.check()
        residuals = (old - gains * new - offsets) / spreads
        gains, offsets = _regression(new, old, weights * typicality(residuals, weights))
    return gains, offsets


def _regression(new: np.ndarray, old: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gains and offsets of a reduced major axis regression.

    That is orthogonal regression on standardised values. It allows for noise in both images, whatever their units.
    """
    shares = weights / weights.sum()
    new_mean, old_mean = shares @ new, shares @ old
    spreads = np.sqrt([shares @ (new - new_mean) ** 2, shares @ (old - old_mean) ** 2])
    overall = np.array([new.std(axis=0), old.std(axis=0)])
    spreads = np.where((spreads > 1e-9 * overall).all(axis=0), spreads, overall)
    gains = spreads[1] / spreads[0]
    return gains, old_mean - gains * new_mean


def _correlations(matched: np.ndarray, old: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each band's correlation among the pixels that agree in the other bands.

    Among the pixels that were selected with its help, even a band of pure noise would be well correlated.
    """
    shares = weights[:, None]
    if old.shape[1] > 1:
        squares = (matched - old) ** 2
        squares /= weights @ squares / weights.sum() + 1e-12 * old.var(axis=0)
        others = (squares.sum(axis=1, keepdims=True) - squares) / (old.shape[1] - 1)
        shares = prior[:, None] * np.exp(-others / 2)
    shares = shares / shares.sum(axis=0)
    first, second = (each - (shares * each).sum(axis=0) for each in (matched, old))
    products = [(shares * a * b).sum(axis=0) for a, b in ((first, second), (first, first), (second, second))]
    return np.nan_to_num(products[0] / np.sqrt(products[1]) / np.sqrt(products[2])).clip(-1, 1)


def _warn_of_weak_bands(names: Sequence[str], correlations: np.ndarray, feedback: Feedback) -> None:
    weak = [f"{name}: {value:.2f}" for name, value in zip(names, correlations) if value < MIN_CORRELATION]
    if weak:
        feedback.warn(
            f"The fit is poor in some bands. Among the unchanged pixels, their correlation with the reference is below "
            f"{MIN_CORRELATION}: {listed(weak)}. The usual causes are another season, uneven haze, a shift between the "
            "images, or another order of the bands. Assess any map of the result with reference data of its own date."
        )


def _warn_of_other_shapes(mismatch: float, feedback: Feedback) -> None:
    if mismatch > MAX_MISMATCH:
        feedback.warn(
            f"The fit is poor: the two distributions differ in shape, with a mismatch of {mismatch:.2f} where up to "
            f"{MAX_MISMATCH} is usual. The likely causes are haze, another season, or other shares of land cover. "
            "Mask any clouds, or use a reference image that overlaps the image."
        )


def _without_clouds(new: np.ndarray, old: np.ndarray, feedback: Feedback) -> tuple[np.ndarray, np.ndarray, float]:
    """Both samples without the share of their brightest pixels that makes them most alike, and their mismatch."""
    bands = slice(None, None, -(-new.shape[1] // MAX_COMPONENTS))
    new, old = (each[np.argsort(brightness(each), kind="stable")] for each in (new, old))
    shapes = []
    for pixels in (new, old):
        feedback.check()
        few = pixels[:: len(pixels) // TRIAL_PIXELS + 1, bands]
        shapes.append(np.array([_shape(_darkest(few, share)) for share in CLOUD_SHARES]))
    mismatches = np.abs(shapes[0][:, None] - shapes[1]).sum(axis=2)
    # Any two distributions become alike as both lose their tails, so that has a cost too.
    costs = (mismatches + 0.01) * (1 + np.add.outer(CLOUD_SHARES, CLOUD_SHARES))
    first, second = divmod(int(costs.argmin()), len(costs)) if TRIMMING_GAIN * costs.min() < costs[0, 0] else (0, 0)
    return _darkest(new, CLOUD_SHARES[first]), _darkest(old, CLOUD_SHARES[second]), mismatches[first, second]


def _darkest(pixels: np.ndarray, cloud_share: float) -> np.ndarray:
    return pixels[: max(2, round(len(pixels) * (1 - cloud_share)))]


def _quantiles(pixels: np.ndarray) -> np.ndarray:
    """Each is the mean of the ranks around it, because a plain quantile of an 8-bit band moves in large steps."""
    ordered = np.sort(pixels, axis=0)
    starts, stops = (np.round((QUANTILES + step) * (len(pixels) - 1)).astype(int) for step in (-0.025, 0.025))
    # The mean of equal values must be exactly that value, or its rounding error would be taken for a spread.
    return np.array([ordered[a] + (ordered[a : b + 1] - ordered[a]).mean(axis=0) for a, b in zip(starts, stops)])


def _shape(pixels: np.ndarray) -> np.ndarray:
    """What no gain or offset changes: the standardised quantiles, and the correlations, which clouds raise."""
    quantiles = _quantiles(pixels)
    standard = (quantiles - quantiles.mean(axis=0)) / quantiles.std(axis=0)
    clipped = np.clip(pixels, quantiles[0], quantiles[-1])
    correlations = np.atleast_2d(np.corrcoef(clipped.T))[np.triu_indices(pixels.shape[1], 1)]
    return np.nan_to_num(np.concatenate([each.ravel() / max(each.size, 1) for each in (standard, correlations)]))


def _quantile_line(new: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gains and offsets that match the quantiles between the quartiles, or all of them if those are equal."""
    gains = np.ones(new.shape[1])
    for part in (slice(None), CENTRAL):
        varies = (np.ptp(new[part], axis=0) > 0) & (np.ptp(old[part], axis=0) > 0)
        gains = np.where(varies, old[part].std(axis=0) / new[part].std(axis=0), gains)
    return gains, (old - gains * new)[CENTRAL].mean(axis=0)
