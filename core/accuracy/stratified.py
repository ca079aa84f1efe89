"""Accuracy and area from a stratified random sample: Olofsson et al. (2014) and Stehman (2014)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, listed
from ..feedback import Feedback, running
from ..labels import clean_label
from ..table import Table
from .intervals import Estimate, ratio
from .matrix import ErrorMatrix
from .tally import Tally, check_lengths, distinct_labels, merged

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

AREA_COLUMNS = (
    *("class", "area_ha", "area_ci_ha", "area_se_ha", "mapped_ha", "share", "share_se"),
    *("users", "users_se", "users_ci", "producers", "prod_se", "prod_ci"),
)


@dataclass(frozen=True)
class Strata:
    names: Sequence[str]
    pixels: np.ndarray
    hectares: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.hectares / self.hectares.sum()


@dataclass(frozen=True)
class AreaEstimate:
    """Weighted figures, a value a class of `plain.names`. `plain` has the counts, which estimate nothing."""

    plain: ErrorMatrix
    proportions: np.ndarray  # the error matrix as shares of the whole area
    overall: Estimate
    users: Sequence[Estimate]
    producers: Sequence[Estimate]
    shares: Sequence[Estimate]
    strata: Strata
    samples: np.ndarray  # in each stratum
    strata_are_classes: bool
    mapped_hectares: np.ndarray  # NaN where it is not known
    left_out: Mapping[str, int] = field(default_factory=dict)

    @property
    def hectares(self) -> list[Estimate]:
        return [Estimate(*(float(part * self.strata.hectares.sum()) for part in share)) for share in self.shares]

    @property
    def uncovered_hectares(self) -> float:
        """Of the strata that have no sample."""
        return float(self.strata.hectares[self.samples == 0].sum())

    def table(self) -> Table:
        figures = zip(self.plain.names, self.hectares, self.mapped_hectares, self.shares, self.users, self.producers)
        rows = [
            (
                name,
                area.value,
                area.margin,
                area.error,
                mapped,
                *share[:2],
                *used[:2],
                used.margin,
                *made[:2],
                made.margin,
            )
            for name, area, mapped, share, used, made in figures
        ]
        return Table(AREA_COLUMNS, rows)


def estimate_from_labels(
    mapped: ArrayLike,
    reference: ArrayLike,
    pixels: Mapping[Any, float],
    strata: ArrayLike | None = None,
    *,
    pixel_hectares: float = 1.0,
    feedback: Feedback | None = None,
) -> AreaEstimate:
    """`pixels` has the size of each stratum. The strata are the mapped classes, unless each sample's is given."""
    with running(feedback) as feedback:
        check_lengths(mapped, strata)
        tally = Tally.of_labels(mapped, reference, None, feedback)
        keys = [clean_label(key, "The strata's sizes") for key in pixels]
        sizes = np.array(list(pixels.values()), float)
        labels, inverse = distinct_labels(mapped if strata is None else strata, "The strata", feedback)
        unknown = [label for label in labels if label not in keys]
        if unknown:
            raise InputError(f"There is no size for the strata {listed(unknown)}. Give each its number of pixels.")
        if not (np.isfinite(sizes * pixel_hectares) & (sizes > 0) & (pixel_hectares > 0)).all():
            raise InputError("A stratum's size or the pixel's area is not above 0. Leave empty strata out.")
        design = Strata([str(key) for key in keys], sizes, sizes * pixel_hectares)
        known = dict(zip(design.names, design.hectares)) if strata is None else {}
        areas = np.array([known.get(name, 0.0 if known else math.nan) for name in tally.names])
        of_entry = np.array([keys.index(label) for label in labels])[inverse]
        return estimate(tally, of_entry, design, strata is None, areas, feedback)


def estimate(
    tally: Tally, of_entry: np.ndarray, strata: Strata, are_classes: bool, mapped_ha: np.ndarray, feedback: Feedback
) -> AreaEstimate:
    """`of_entry` is the stratum of each entry of the tally."""
    (of_entry, mapped, reference), counts = merged([of_entry, tally.mapped, tally.reference], tally.counts)
    design = _Design(strata, of_entry, counts, corrected=not are_classes)
    _warn_of_thin_strata(strata, design.samples, feedback)
    plain, classes = tally.matrix(), len(tally.names)
    right, as_mapped, as_true = np.zeros((3, classes + 1, len(strata.names)))  # samples, by class and stratum
    np.add.at(right, (mapped, of_entry), counts * (mapped == reference))
    np.add.at(as_mapped, (mapped, of_entry), counts)
    np.add.at(as_true, (reference, of_entry), counts)
    proportions = np.full(plain.counts.shape, 0.0 if design.samples.all() else math.nan)
    np.add.at(proportions, (mapped, reference), counts * ratio(strata.weights, design.samples)[of_entry])
    return AreaEstimate(
        plain,
        proportions,
        design.ratio(right.sum(axis=0), design.samples),
        [design.ratio(right[each], as_mapped[each], one_stratum=are_classes) for each in range(classes)],
        [design.ratio(right[each], as_true[each]) for each in range(classes)],
        [design.ratio(as_true[each], design.samples) for each in range(classes)],
        strata,
        design.samples,
        are_classes,
        mapped_ha,
    )


class _Design:
    """Every figure is a ratio of two stratified means. Only Stehman's variances have the finite-population term."""

    def __init__(self, strata: Strata, of_entry: np.ndarray, counts: np.ndarray, corrected: bool) -> None:
        self._weights = strata.weights
        self.samples = np.bincount(of_entry, counts, len(strata.names)).astype(np.int64)
        unseen = np.maximum(1 - self.samples / strata.pixels, 0) if corrected else 1
        is_one_known_pixel = (strata.pixels == 1) & (self.samples == 1)
        self._spread = np.where(is_one_known_pixel, 0, ratio(unseen, self.samples - 1))

    def ratio(self, hits: np.ndarray, among: np.ndarray, one_stratum: bool = False) -> Estimate:
        """The share of the area of `among` that is `hits`, each given as samples in every stratum.

        With `one_stratum`, gaps in the others do no harm.
        """
        tops, bottoms = ratio(hits, self.samples), ratio(among, self.samples)
        used = among > 0 if one_stratum else slice(None)
        whole = (self._weights * bottoms)[used].sum()
        value = float(ratio((self._weights * tops)[used].sum(), whole))
        mean = tops - value * bottoms  # of a residual that is 1 - value for a hit, -value for a miss, and otherwise 0
        squares = (
            hits * (1 - value - mean) ** 2 + (among - hits) * (value + mean) ** 2 + (self.samples - among) * mean**2
        )
        variance = (self._weights**2 * ratio(squares, self.samples) * self._spread)[used].sum()
        return Estimate.normal(value, float(ratio(variance, whole**2)))


def _warn_of_thin_strata(strata: Strata, samples: np.ndarray, feedback: Feedback) -> None:
    names, empty, lone = np.array(strata.names, object), samples == 0, (samples == 1) & (strata.pixels != 1)
    if empty.any():
        feedback.warn(
            f"No sample lies in the strata {listed(names[empty])}, so {strata.hectares[empty].sum():,.2f} ha "
            f"({strata.weights[empty].sum():.2%} of the area) are not covered, and the areas, overall accuracy and "
            "producer's accuracies are undefined. Label at least two points in every stratum."
        )
    if lone.any():
        feedback.warn(
            f"The strata {listed(names[lone])} have one sample each, so their variance is undefined, and so are "
            "the intervals that depend on it. Label at least two points in every stratum."
        )
