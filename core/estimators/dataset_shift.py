"""Whether an image resembles the one that a model was trained on, and if not, what changed.

Pixels are compared with their nearest neighbours in a sample of the training image, because band statistics also
change with the share of each class. docs/model-format.md describes the tests and gives their error rates.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.samples import Samples
from .base import Classifier, Method
from .spectral import Correlation, SpectralMatcher

IMAGE_PIXELS = 1024
CLASS_PIXELS = 512  # of all classes together
MAX_SPECTRA = 4096  # of both kinds, however many classes there are
AVERAGED_PIXELS = 4  # per stored class spectrum
FITTED_PIXELS = 192
FIT_ITERATIONS = 3
QUANTILES = np.linspace(0.05, 0.95, 19)
HISTOGRAM_AXES = 6
NEIGHBOURS = 3

# Distances are root mean squares over the bands, in standard deviations.
SHRINKAGE = 0.3  # added to each variance before whitening, so that noise in correlated bands is not magnified
MIN_RADIUS = 0.12  # within which a pixel resembles a stored one
MIN_DISTANCE = 0.02  # smaller distances are not evidence of a better match
MIN_FAMILIAR = 0.2  # the share of pixels that must resemble a stored one. The others may be cloud.
MAX_CLASS_ERROR = 0.03  # class means as close as this show that nothing changed
MIN_AGREEMENT = 0.85  # of the maps with and without a change, for a mild change to be harmless
STRICT_AGREEMENT = 0.95  # the same for a large change, which can only be a mistake
OTHER_UNITS = 20  # a ratio of magnitudes that no change of season or place explains
MIN_CLASS_SHARE = 0.05
MIN_MOVE = 0.05  # a change that moves pixels less than this is harmless, even if a sensitive method notices it
MILD_MOVE = 0.2
NOISE_HISTOGRAM = 0.55  # noise moves pixels away from their neighbours, but changes the histograms less than this
# A change with more parameters must match better than a simpler one by the difference of these.
PENALTIES = {"offset": 0.0, "gain": 0.0, "order": 0.0, "gain and offset": 0.2, "per band": 0.4}


@dataclass(frozen=True, eq=False)
class TrainingSpectra:
    """A sample of a training image, as (n, bands) physical values with no positions."""

    image: np.ndarray  # pixels from all over the image
    classes: np.ndarray  # local means of the training pixels of each class, so that a rare class is known too

    @classmethod
    def of(cls, pixels: np.ndarray, samples: Samples | None) -> TrainingSpectra:
        image = _random_rows(pixels, IMAGE_PIXELS).astype(np.float64)
        classes = [image[:0]]
        if samples is not None:
            members = samples.present().members()
            count = max(AVERAGED_PIXELS, CLASS_PIXELS // max(len(members), 4))
            classes += [_local_means(samples.values[_random_rows(each, count)]) for each in members]
        return cls(image, _random_rows(np.concatenate(classes), MAX_SPECTRA - IMAGE_PIXELS))


@dataclass(frozen=True, eq=False)
class Change:
    """Band i of the training image became band `order[i]` of the new one, times `gain`, plus `offset`."""

    kind: str  # a key of PENALTIES
    gain: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    order: np.ndarray | None = None

    @property
    def contraction(self) -> float:
        """Dividing by a large gain brings any pixels closer together, by this logarithm. That is no evidence."""
        return max(0.0, float(np.mean(np.log(np.abs(self.gain)))))

    def undone(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels if self.order is None else pixels[:, self.order]) - self.offset) / self.gain


class Shift(NamedTuple):
    """The evidence that a method cannot map an image."""

    change: Change | None  # None if no simple change explains the image
    familiar: float  # the share of pixels that resemble the training image
    band: int  # the position of the band whose median differs most
    medians: tuple[float, float]  # of that band, in the training image and in the new one
    decorrelated: bool  # whether correlated bands have become uncorrelated, as principal components are


class _Match(NamedTuple):
    """How well pixels match the training image.

    `forward` and `backward` are mean log distances to the nearest neighbour, which estimate cross-entropy
    (Kozachenko and Leonenko). They are 0 for another sample of the training image, and 0.69 at twice the distance.
    """

    familiar: float
    forward: float  # from the nearer half of the pixels to the training image. It is low for a crop.
    backward: float  # from the training image to the pixels. It is low for a cloudy scene.
    histogram: float  # the mean difference of the quantiles on the principal axes


def find_shift(spectra: TrainingSpectra, pixels: np.ndarray, method: Method) -> Shift | None:
    """None if there is no evidence that `method` cannot map the image of these (n, bands) pixels."""
    pixels = _random_rows(pixels, IMAGE_PIXELS).astype(np.float64)
    if len(spectra.image) <= NEIGHBOURS or np.array_equal(pixels, spectra.image):
        return None
    raw = _Space(spectra, None)
    space = _Space(spectra, method) if isinstance(method, SpectralMatcher) else raw
    if not (space.weights.any() and raw.weights.any()):
        return None
    before = space.match(pixels)
    familiar = before.familiar >= MIN_FAMILIAR or before.histogram < NOISE_HISTOGRAM
    familiar &= isinstance(method, SpectralMatcher) or not _is_scaled_down(spectra, pixels)
    if familiar and isinstance(method, Classifier) and space.class_error(pixels, method) < MAX_CLASS_ERROR:
        return None
    # Reference spectra from a table do not come from the image, so they suit other scenes too.
    is_library = isinstance(method, SpectralMatcher) and not len(spectra.classes)
    change, whole = _best_change(raw, space, pixels, before)
    if change and (whole or (familiar and isinstance(method, Classifier))):
        if _is_harmless(change, pixels, method, space):
            return None
    elif familiar or (is_library and not change):
        return None
    old, new = np.median(spectra.image, axis=0), np.median(pixels, axis=0)
    band = int(np.argmax(np.abs(new - old) * raw.weights))
    decorrelated = _mean_correlation(pixels) < _mean_correlation(spectra.image) / 4
    return Shift(change, before.familiar, band, (old[band], new[band]), decorrelated)


def _is_scaled_down(spectra: TrainingSpectra, pixels: np.ndarray) -> bool:
    """Values from 0 to 1 resemble the black pixels of an 8-bit image, but are far darker than any class."""
    known = spectra.classes if len(spectra.classes) else spectra.image
    darkest, usual = np.quantile(np.abs(known).max(axis=1), [0.02, 0.5])
    return bool(0 < np.quantile(np.abs(pixels).max(axis=1), 0.99) < min(darkest / 4, usual / OTHER_UNITS))


def _mean_correlation(pixels: np.ndarray) -> float:
    """The mean absolute correlation of two different bands. NaN if there are too few bands or pixels to tell."""
    varying = pixels[:, np.ptp(pixels, axis=0) > 0]
    if varying.shape[1] < 2 or len(varying) < FITTED_PIXELS:
        return np.nan
    return float(np.abs(np.corrcoef(varying.T))[np.triu_indices(varying.shape[1], 1)].mean())


def _best_change(raw: _Space, space: _Space, pixels: np.ndarray, before: _Match) -> tuple[Change | None, bool]:
    """The simplest change that explains the pixels, and whether they then match the whole training image."""
    found: list[tuple[float, Change, bool]] = []
    for change in _fitted_changes(raw, pixels):
        after = space.match(change.undone(pixels))
        whole = _matches_whole(before, after, change)
        if whole or _matches_part(before, after, change):
            # An exact match identifies the kind of change no better than a match within the sampling error does.
            cost = max(after.forward, -0.2) + max(after.backward, -0.2) + after.histogram + PENALTIES[change.kind]
            found.append((cost, change, whole))
    return min(found, key=lambda each: each[0])[1:] if found else (None, False)


def _matches_whole(before: _Match, after: _Match, change: Change) -> bool:
    """Whether undoing the change gives the training image's distribution. The limits were tuned on real scenes."""
    improvements = before.forward - after.forward, before.backward - after.backward
    close = max(after.forward, after.backward) < 0.45
    if change.kind == "per band":  # such a change can make almost any two histograms match
        return close and min(improvements[0] - change.contraction, improvements[1]) > 0.6
    if after.histogram < 0.1 and before.histogram > max(0.15, 3 * after.histogram):
        return True
    return close and min(improvements) > 0.15 and sum(improvements) > 0.7


def _matches_part(before: _Match, after: _Match, change: Change) -> bool:
    """Whether undoing a change of one parameter gives a crop of the training image."""
    if PENALTIES[change.kind]:
        return False
    improvement = before.forward - after.forward - change.contraction
    return after.forward < 0.5 and improvement > 0.75 and before.backward - after.backward > 0.2


def _is_harmless(change: Change, pixels: np.ndarray, method: Method, space: _Space) -> bool:
    """Whether the change barely moves the pixels, or leaves nearly all of them in the same class."""
    restored = change.undone(pixels)
    move = np.linalg.norm(space.whiten(pixels) - space.whiten(restored), axis=1).mean()
    if move < MIN_MOVE or not isinstance(method, Classifier):
        return bool(move < MILD_MOVE)
    right = method.predict_positions(restored)
    same, counts = method.predict_positions(pixels) == right, np.bincount(right)
    common = counts >= min(MIN_CLASS_SHARE * len(right), float(counts.max()))
    class_agreement = np.mean(np.bincount(right, same)[common] / counts[common])
    is_mild = change.kind == "per band" or (change.order is None and move < MILD_MOVE)
    allowed = 1 - (MIN_AGREEMENT if is_mild else STRICT_AGREEMENT)
    return bool(1 - same.mean() <= allowed and 1 - class_agreement <= 2 * allowed)


class _Space:
    """The training spectra in whitened coordinates. For a spectral matcher, these hold only the shape of a spectrum."""

    def __init__(self, spectra: TrainingSpectra, matcher: SpectralMatcher | None) -> None:
        self._matcher, self.image = matcher, spectra.image
        self.values = np.concatenate([spectra.image, spectra.classes])
        compared = self._compared_values(self.values)
        self._centre, self.weights = np.median(compared, axis=0), _band_weights(compared, compared[len(self.image) :])
        scaled = np.clip(np.nan_to_num((compared - self._centre) * self.weights), -3, 3)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scaled.T)))
        whitening = np.sqrt(SHRINKAGE / (variances + SHRINKAGE) / max(1, int(np.count_nonzero(self.weights))))
        self._axes = (self.weights[:, None] * axes * whitening)[:, ::-1]
        self._points = self.whiten(self.values)

        squares = np.partition(_squared_distances(self._points, self._points), NEIGHBOURS, axis=1)
        nearest = np.sqrt(np.maximum(np.sort(squares[:, : NEIGHBOURS + 1], axis=1), 0))
        own = nearest[: len(self.image), 1]
        radius = max(MIN_RADIUS, 2 * float(np.median(own)))
        self._radii = np.clip(nearest[:, -1], radius, 3 * radius)  # wider where the spectra are sparse
        self._own_forward, self._own_backward = _log_distance(_nearer_half(own) ** 2), _log_distance(own**2)
        self._quantiles = _leading_quantiles(self._points[: len(self.image)])
        self._spreads = np.maximum(self._quantiles.std(axis=0), MIN_DISTANCE)

    def _compared_values(self, pixels: np.ndarray) -> np.ndarray:
        if self._matcher is None:
            return pixels
        shapes = pixels - pixels.mean(axis=1, keepdims=True) if isinstance(self._matcher, Correlation) else pixels
        lengths = np.linalg.norm(shapes, axis=1, keepdims=True)
        return shapes / np.where(lengths > 0, lengths, 1)

    def whiten(self, pixels: np.ndarray) -> np.ndarray:
        points = np.nan_to_num((self._compared_values(pixels) - self._centre) @ self._axes, nan=1e9)
        return np.clip(points, -1e9, 1e9).astype(np.float32)

    def match(self, pixels: np.ndarray) -> _Match:
        points = self.whiten(pixels)
        squares = _squared_distances(points, self._points)
        return _Match(
            float((squares <= self._radii**2).any(axis=1).mean()),
            _log_distance(_nearer_half(squares.min(axis=1))) - self._own_forward,
            _log_distance(squares[:, : len(self.image)].min(axis=0)) - self._own_backward,
            float(np.mean(np.abs(_leading_quantiles(points) - self._quantiles) / self._spreads)),
        )

    def class_error(self, pixels: np.ndarray, classifier: Classifier) -> float:
        """The mean distance between the mean of a class in the pixels and its mean in the training spectra."""
        new, old = classifier.predict_positions(pixels), classifier.predict_positions(self.values)
        points, error = self.whiten(pixels), 0.0
        for position in np.unique(new):
            known = self._points[old == position] if position in old else self._points
            members = new == position
            error += np.linalg.norm(points[members].mean(axis=0) - known.mean(axis=0)) * members.mean()
        return error

    def pairs(self, pixels: np.ndarray, change: Change) -> tuple[np.ndarray, np.ndarray]:
        """The half of the pixels that match best once the change is undone, and the spectra that they match."""
        squares = _squared_distances(self.whiten(change.undone(pixels)), self._points)
        best = np.argsort(squares.min(axis=1), kind="stable")[: (len(pixels) + 1) // 2]
        return pixels[best], self.values[squares[best].argmin(axis=1)]


def _random_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, in a fixed random order."""
    return rows[np.random.default_rng(0).choice(len(rows), min(count, len(rows)), replace=False)]


def _local_means(values: np.ndarray) -> np.ndarray:
    """Means of similar pixels. The exact values of a training pixel could be found in the image and disclose a site."""
    deviations = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    return values[np.argsort(_squared_distances(scaled, scaled), axis=1)[:, :AVERAGED_PIXELS]].mean(axis=1)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = first @ (-2 * second.T)
    squares += (first * first).sum(axis=1)[:, None]
    squares += (second * second).sum(axis=1)
    return squares


def _band_weights(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """1 / the spread of each band, which clouds in the training image must not inflate. 0 for a constant band."""
    low, high = np.quantile(values, [0.05, 0.95], axis=0)
    spreads = np.where(high > low, (high - low) / 3.3, values.std(axis=0))
    if len(classes):
        spreads = np.where(np.ptp(classes, axis=0) > 0, np.minimum(spreads, 1.5 * classes.std(axis=0)), spreads)
    varies = (np.ptp(values, axis=0) > 0) & (np.abs(np.log10(spreads)) < 150)  # or its square is out of range
    return np.divide(1, spreads, out=np.zeros_like(spreads), where=varies)


def _nearer_half(distances: np.ndarray) -> np.ndarray:
    return np.sort(distances)[: (len(distances) + 1) // 2]


def _log_distance(squares: np.ndarray) -> float:
    return float(np.log(np.sqrt(np.maximum(squares, 0)) + MIN_DISTANCE).mean())


def _leading_quantiles(points: np.ndarray) -> np.ndarray:
    return np.quantile(points[:, :HISTOGRAM_AXES], QUANTILES, axis=0)


def _fitted_changes(space: _Space, pixels: np.ndarray) -> Iterator[Change]:
    """Changes that may explain the pixels, refined by the iterative closest point method.

    Each starts twice: as if the pixels were the whole training image, and as if they were a crop of one class.
    """
    weights, known, few = space.weights, space.values, pixels[:FITTED_PIXELS]
    new, old = np.quantile(pixels, QUANTILES, axis=0), np.quantile(space.image, QUANTILES, axis=0)
    median, squares = new[len(new) // 2], weights**2

    def refined(change: Change, fit: Callable[..., Change]) -> Change:
        for _ in range(FIT_ITERATIONS):
            change = fit(*space.pairs(few, change), weights)
        return change

    # For each kind of change, the median pixel after undoing the change that best fits it to each known spectrum.
    as_each_known = {
        _fit_offset: median - ((median - known) @ squares / squares.sum())[:, None],
        _fit_gain: median / (known @ (median * squares) / (known**2 @ squares))[:, None],
        _fit_order: np.sort(median)[known.argsort(axis=1).argsort(axis=1)],
    }
    for fit, undone in as_each_known.items():
        closest = known[np.nan_to_num((undone - known) ** 2 @ squares, nan=np.inf).argmin()]
        start = fit(new, old, weights)
        yield from (start, refined(start, fit), refined(fit(median[None], closest[None], weights), fit))
    yield Change("order", order=np.arange(len(weights))[::-1])
    yield _fit_gain_and_offset(new, old, weights)
    yield _fit_per_band(new, old)


def _fit_offset(new: np.ndarray, old: np.ndarray, weights: np.ndarray) -> Change:
    return Change("offset", offset=np.average((new - old).mean(axis=0), weights=weights**2))


def _fit_gain(new: np.ndarray, old: np.ndarray, weights: np.ndarray) -> Change:
    return Change("gain", gain=(new * old * weights**2).sum() / ((old * weights) ** 2).sum())


def _fit_gain_and_offset(new: np.ndarray, old: np.ndarray, weights: np.ndarray) -> Change:
    new_mean, old_mean = (np.average(each.mean(axis=0), weights=weights**2) for each in (new, old))
    gain = np.linalg.norm((new - new_mean) * weights) / np.linalg.norm((old - old_mean) * weights)
    return Change("gain and offset", gain, new_mean - gain * old_mean)


def _fit_per_band(new: np.ndarray, old: np.ndarray) -> Change:
    varies = (np.ptp(new, axis=0) > 0) & (np.ptp(old, axis=0) > 0)
    gains = np.where(varies, new.std(axis=0) / old.std(axis=0), 1)
    return Change("per band", gains, new.mean(axis=0) - gains * old.mean(axis=0))


def _fit_order(new: np.ndarray, old: np.ndarray, weights: np.ndarray) -> Change:
    """A greedy assignment of the new bands to the old ones."""
    costs = np.nan_to_num(_squared_distances(old.T - old.mean(), new.T - old.mean()))
    order = np.zeros(len(weights), np.int64)
    waiting = np.arange(len(weights)), np.arange(len(weights))
    while len(waiting[0]):  # each round pairs the bands that are each other's best match
        bands, sources = waiting
        left = costs[np.ix_(bands, sources)]
        best = left.argmin(axis=1)
        mutual = left.argmin(axis=0)[best] == np.arange(len(bands))
        order[bands[mutual]] = sources[best[mutual]]
        waiting = bands[~mutual], np.delete(sources, best[mutual])
    return Change("order", order=order)
