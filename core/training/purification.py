"""Removing mislabelled, mixed and outlying pixels from samples."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..data.samples import Samples
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback, running
from ..runtime.settings import check_real, check_whole
from .outliers import Lookalike, edge_pixels, isolated_outliers, leading_components, lookalike_polygons, neighbour_votes

KEPT, EDGE, POLYGON, MISLABELLED, MIXED, OUTLIER = range(6)
REASONS = ("kept", "edge", "mislabelled polygon", "mislabelled", "mixed", "outlier")
MAX_NEIGHBOURS = 200
MAX_EDGE = 100
MAX_DISTANCE = 1000
CLEAR_RIVAL = 2 / 3


@dataclass(frozen=True)
class PurifySettings:
    """An `agreement` or `outlier_distance` of 0 turns that test off. `edge` is in pixels."""

    neighbours: int = 15
    agreement: float = 0.3
    outlier_distance: float = 2.0
    edge: int = 0
    whole_polygons: bool = True
    seed: int = 0

    title: ClassVar[str] = "Purify samples"

    def __post_init__(self) -> None:
        check_whole(self.neighbours, "number of neighbours", 1, MAX_NEIGHBOURS)
        check_real(self.agreement, "minimum agreement", 0, 1)
        check_real(self.outlier_distance, "outlier distance", 0, MAX_DISTANCE)
        check_whole(self.edge, "edge to trim", 0, MAX_EDGE)
        check_whole(self.seed, "seed", 0)

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        return purify(training, self, feedback).kept, tested


@dataclass(frozen=True)
class Purification:
    samples: Samples  # all of them, as given
    reasons: np.ndarray  # (n,) positions in REASONS
    resembles: np.ndarray  # (n,) position in the legend of the class that a removed pixel looks like, or -1
    polygons: list[Lookalike]  # removed whole

    @property
    def keep(self) -> np.ndarray:
        return self.reasons == KEPT

    @property
    def kept(self) -> Samples:
        return self.samples.cleaned_to(self.samples.take(self.keep))

    def counts(self) -> np.ndarray:
        """(classes, reasons) pixels."""
        cells = self.samples.indices() * len(REASONS) + self.reasons
        return np.bincount(cells, minlength=len(self.samples.legend) * len(REASONS)).reshape(-1, len(REASONS))


def purify(samples: Samples, settings: PurifySettings | None = None, feedback: Feedback | None = None) -> Purification:
    """Trim edges, drop polygons that are plainly another class, then judge each pixel by its neighbours and distance.

    The tests after trimming never take more than half of a class.
    """
    settings = settings or PurifySettings()
    with running(feedback) as feedback:
        reasons, resembles = np.full(len(samples), KEPT), np.full(len(samples), -1)
        if settings.edge and samples.from_areas:
            reasons[edge_pixels(samples, settings.edge, feedback)] = EDGE
        elif settings.edge:
            feedback.warn("The training data has no polygons, so there are no edges to trim.")
        inner = np.flatnonzero(reasons == KEPT)
        if len(inner) < 2:
            raise InputError(f"Purifying compares pixels, and there is only {len(inner)}. Draw more training areas.")
        trimmed = samples.take(inner, feedback) if len(inner) < len(samples) else samples
        reasons[inner], resembles[inner], polygons = _judged(trimmed, settings, feedback)
        return Purification(samples, reasons, resembles, polygons)


def _judged(
    samples: Samples, settings: PurifySettings, feedback: Feedback
) -> tuple[np.ndarray, np.ndarray, list[Lookalike]]:
    generator = np.random.default_rng(settings.seed)
    reasons, resembles = np.full(len(samples), KEPT), np.full(len(samples), -1)
    allowances, polygons = samples.counts() // 2, []
    for polygon in lookalike_polygons(samples, feedback.part(0, 0.1)) if settings.whole_polygons else ():
        if polygon.sure and len(polygon.members) <= allowances[polygon.own]:
            reasons[polygon.members], resembles[polygon.members] = POLYGON, polygon.other
            allowances[polygon.own] -= len(polygon.members)
            polygons.append(polygon)
    rest = np.flatnonzero(reasons == KEPT)
    samples = samples.take(rest, feedback) if polygons else samples
    points = leading_components(samples.values, generator, feedback)
    votes = neighbour_votes(
        points, samples, settings.neighbours, settings.agreement, generator, feedback.part(0.1, 0.9)
    )
    spread = points.var(axis=0)
    for position, members in enumerate(samples.members()):
        feedback.progress(0.9 + 0.1 * position / len(samples.legend))
        if not len(members):
            continue
        agreement, outvoted = votes.agreement[members], votes.outvoted[members]
        failed = outvoted.copy()
        failed[~outvoted] = isolated_outliers(points[members[~outvoted]], spread, settings.outlier_distance, generator)
        worst = np.flatnonzero(failed)[np.argsort(agreement[failed], kind="stable")]
        if len(worst) > allowances[position]:
            feedback.warn(
                f"Over half of class '{samples.legend.names[position]}' failed, and only the worst half was removed. "
                "Check its labels, or merge it with the class that it resembles."
            )
        worst = worst[: allowances[position]]
        clear = votes.rival_shares[members[worst]] >= CLEAR_RIVAL
        reasons[rest[members[worst]]] = np.where(outvoted[worst], np.where(clear, MISLABELLED, MIXED), OUTLIER)
        resembles[rest[members[worst]]] = np.where(outvoted[worst], votes.rivals[members[worst]], -1)
    return reasons, resembles, polygons
