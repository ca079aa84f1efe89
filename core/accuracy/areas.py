"""Accuracy and area from a stratified random sample: Olofsson et al. (2014) and Stehman (2014)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..data.labels import Label, clean_label, label_key
from ..data.tables import Table, Tabular
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from .assessment import Assessment
from .change_estimates import ChangeEstimates, estimate_changes
from .design import Design, Strata
from .intervals import Estimate
from .matrix import ErrorMatrix
from .tally import Tally, check_lengths, distinct_labels
from .zone_estimates import ZoneEstimates

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


AREA_COLUMNS = (
    *("class", "area_ha", "area_ci_ha", "area_se_ha", "mapped_ha", "share", "share_se"),
    *("users", "users_se", "users_ci", "producers", "prod_se", "prod_ci"),
    *("area_low_ha", "area_high_ha", "users_low", "users_high", "prod_low", "prod_high"),
)
MAX_UNSAMPLED = 0.1  # the share of a class's estimated area that may be mapped in strata without a point


@dataclass(frozen=True)
class AreaEstimate(Tabular):
    """Weighted areas and accuracies. Each list has a value for each class of `plain.names`."""

    assessment: Assessment
    design: Design
    hectares: Sequence[Estimate]
    shares: Sequence[Estimate]
    mapped_hectares: np.ndarray  # NaN where it is not known
    zones: ZoneEstimates | None = None  # None unless zones were given
    changes: ChangeEstimates | None = None  # None unless the classes are from-to pairs

    @property
    def plain(self) -> ErrorMatrix:
        """The error matrix of unweighted counts."""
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
        """The number of points in each stratum."""
        return self.design.samples

    @property
    def uncovered_hectares(self) -> float:
        """The area of the strata that have no point."""
        return self.design.uncovered_hectares

    def table(self) -> Table:
        """A row per class, with its area and accuracies, their standard errors and their 95% intervals."""
        rows = []
        for position, name in enumerate(self.plain.names):
            area, share = self.hectares[position], self.shares[position]
            users, producers = self.users[position], self.producers[position]
            row = [name, area.value, area.margin, area.error, self.mapped_hectares[position], share.value, share.error]
            row += [users.value, users.error, users.margin, producers.value, producers.error, producers.margin]
            row += [area.low, area.high, users.low, users.high, producers.low, producers.high]
            rows.append(tuple(row))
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
    """Estimate class areas and accuracy from the labels of a stratified random sample.

    Args:
        mapped: The mapped class of each sample, as a code or a name.
        reference: The true class of each sample.
        pixels: The number of pixels in each stratum, by its code or name.
        strata: The stratum of each sample. By default, the strata are the mapped classes.
        pixel_hectares: The area of one pixel, in hectares.

    Returns:
        An `AreaEstimate`, with `hectares`, `shares`, `overall`, `users`, `producers` and `table()`.
    """
    with running(feedback) as feedback:
        check_lengths(mapped, strata)
        tally = Tally.of_labels(mapped, reference, None, feedback)
        labels = [clean_label(key, "The sizes of the strata") for key in pixels]
        of_sample = _find_strata(mapped if strata is None else strata, labels, feedback)
        sizes = np.array(list(pixels.values()), float)
        hectares = sizes * pixel_hectares
        if not (np.isfinite(hectares) & (sizes > 0) & (pixel_hectares > 0)).all():
            raise InputError("The size of a stratum or the area of a pixel is not above 0. Remove any empty strata.")
        names = [str(label) for label in labels]
        design = Design(Strata(names, sizes, hectares), of_sample, tally.counts, are_classes=strata is None)
        design.warn_of_thin_strata(feedback)
        if design.are_classes:
            by_name = dict(zip(map(label_key, names), hectares))
            mapped_hectares = np.array([by_name.get(label_key(name), 0.0) for name in tally.names])
        else:
            mapped_hectares = np.full(len(tally.names), math.nan)
        return estimate(Assessment(tally, design=design), mapped_hectares, feedback)


def estimate(assessment: Assessment, mapped_hectares: np.ndarray, feedback: Feedback) -> AreaEstimate:
    """The area of each class, from an assessment that has a design."""
    names, design = assessment.tally.names, cast(Design, assessment.design)
    points = design.by_class(assessment.tally.reference, len(names))
    hectares, shares = design.hectares(points), design.shares(points, design.samples - points)
    # A stratum that is a small part of the map can still hold most of a rare class.
    seen = assessment.matrix.cells.sum(axis=1)[: len(names)] * design.covered_hectares
    unsampled = np.minimum(mapped_hectares - seen, design.uncovered_hectares)
    for position, area in enumerate(hectares):
        if unsampled[position] > max(area.error, MAX_UNSAMPLED * area.value, 0):
            feedback.warn(f"The area of '{names[position]}' is undefined, because much of it is in unsampled strata.")
            hectares[position] = shares[position] = Estimate(math.nan)
    changes = estimate_changes(assessment.tally, design, hectares)
    return AreaEstimate(assessment, design, hectares, shares, mapped_hectares, changes=changes)


def _find_strata(values: ArrayLike, strata: Sequence[Label | None], feedback: Feedback) -> np.ndarray:
    """The position of each value among `strata`."""

    def key(label: Label | None) -> Label | None:
        return None if label is None else label_key(label)

    positions = {key(label): position for position, label in enumerate(strata)}
    labels, inverse = distinct_labels(values, "The strata", feedback)
    unknown = [label for label in labels if key(label) not in positions]
    if unknown:
        raise InputError(f"There is no size for the strata {listed(unknown)}. Give the number of pixels of each.")
    return np.array([positions[key(label)] for label in labels])[inverse]
