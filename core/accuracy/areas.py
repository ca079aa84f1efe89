"""Accuracy and area from a stratified random sample: Olofsson et al. (2014) and Stehman (2014)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..data.labels import clean_label, label_key
from ..data.tables import Table
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from .assessment import Assessment
from .design import Design, Strata
from .intervals import Estimate
from .matrix import ErrorMatrix
from .tally import Tally, check_lengths, distinct_labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


AREA_COLUMNS = (
    *("class", "area_ha", "area_ci_ha", "area_se_ha", "mapped_ha", "share", "share_se"),
    *("users", "users_se", "users_ci", "producers", "prod_se", "prod_ci"),
    *("area_low_ha", "area_high_ha", "users_low", "users_high", "prod_low", "prod_high"),
)
MAX_UNSAMPLED = 0.1  # of a class's estimated area, the part that may be mapped in strata without a point


@dataclass(frozen=True)
class AreaEstimate:
    """Weighted figures, with a value for each class of `plain.names`. `plain` has the unweighted counts."""

    assessment: Assessment
    design: Design
    hectares: Sequence[Estimate]
    shares: Sequence[Estimate]
    mapped_hectares: np.ndarray  # NaN where it is not known

    @property
    def plain(self) -> ErrorMatrix:
        return self.assessment.tally.matrix()

    @property
    def proportions(self) -> np.ndarray:
        """The error matrix as shares of the whole area."""
        return self.assessment.matrix.cells

    @property
    def overall(self) -> Estimate:
        return self.assessment.overall

    @property
    def users(self) -> list[Estimate]:
        return self.assessment.users

    @property
    def producers(self) -> list[Estimate]:
        return self.assessment.producers

    @property
    def left_out(self) -> Mapping[str, int]:
        return self.assessment.left_out

    @property
    def strata(self) -> Strata:
        return self.design.strata

    @property
    def samples(self) -> np.ndarray:
        """The points in each stratum."""
        return self.design.samples

    @property
    def uncovered_hectares(self) -> float:
        """Of the strata that have no point."""
        return self.design.uncovered_hectares

    def table(self) -> Table:
        figures = zip(self.plain.names, self.hectares, self.mapped_hectares, self.shares, self.users, self.producers)
        rows = [
            (
                *(name, area.value, area.margin, area.error, mapped, *share[:2]),
                *(*used[:2], used.margin, *made[:2], made.margin),
                *(*area[2:], *used[2:], *made[2:]),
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
        positions = {key if key is None else label_key(key): position for position, key in enumerate(keys)}
        found = [positions.get(label if label is None else label_key(label)) for label in labels]
        unknown = [label for label, position in zip(labels, found) if position is None]
        if unknown:
            raise InputError(f"There is no size for the strata {listed(unknown)}. Give each its number of pixels.")
        if not (np.isfinite(sizes * pixel_hectares) & (sizes > 0) & (pixel_hectares > 0)).all():
            raise InputError("A stratum's size or the pixel's area is not above 0. Leave empty strata out.")
        known = Strata([str(key) for key in keys], sizes, sizes * pixel_hectares)
        by_name = dict(zip(map(label_key, known.names), known.hectares)) if strata is None else {}
        areas = np.array([by_name.get(label_key(name), 0.0 if by_name else math.nan) for name in tally.names])
        design = Design(known, np.array(found)[inverse], tally.counts, strata is None)
        design.warn_of_thin_strata(feedback)
        return estimate(Assessment(tally, design=design), areas, feedback)


def estimate(assessment: Assessment, mapped_hectares: np.ndarray, feedback: Feedback) -> AreaEstimate:
    """From an assessment that has a design."""
    names, design = assessment.tally.names, cast(Design, assessment.design)
    points = design.by_class(assessment.tally.reference, len(names))
    hectares, shares = design.hectares(points), design.shares(points, design.samples - points)
    # A stratum that is a small part of the map can be most of a rare class.
    seen = assessment.matrix.cells.sum(axis=1)[: len(names)] * design.covered_hectares
    unsampled = np.minimum(mapped_hectares - seen, design.uncovered_hectares)
    for position, area in enumerate(hectares):
        if unsampled[position] > max(area.error, MAX_UNSAMPLED * area.value, 0):
            feedback.warn(f"The area of '{names[position]}' is undefined, because much of it has no point.")
            hectares[position] = shares[position] = Estimate(math.nan)
    return AreaEstimate(assessment, design, hectares, shares, mapped_hectares)
