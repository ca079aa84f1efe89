"""Everything that the health report knows of training samples."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..accuracy.folds import make_folds
from ..accuracy.matrix import ErrorMatrix
from ..accuracy.validation import held_out_decisions
from ..classifiers.gaussian import MaximumLikelihood
from ..classifiers.shared.covariance import ClassStatistics, informative_statistics
from ..feedback import Feedback, running
from ..parallel import run_tasks
from ..samples import Samples, band_ranges, numbered_by_appearance
from ..table import Table
from ..thinning import thinned_classes
from .comparison import BandStatistics
from .modes import Split, find_split, storage_steps
from .normality import Normality
from .polygons import Lookalike, lookalike_polygons

SIZES = ("too few", "few", "enough", "ample")
PIXELS_PER_BAND = 10
AMPLE_PER_BAND = 30
VALIDATED_PIXELS = 200_000
MOST_COVARIANCE_COLUMNS = 200


@dataclass(frozen=True)
class Signature:
    """One class."""

    name: str
    members: np.ndarray  # indices of its samples
    polygons: int  # or features of another kind
    groups: int
    size: str  # one of SIZES
    largest_share: float  # of its pixels, in one group
    normality: Normality | None
    split: Split | None


@dataclass(frozen=True)
class Signatures:
    samples: Samples  # with a legend of just the classes that have pixels
    absent: tuple[str, ...]  # the classes that have none
    classes: list[Signature]
    statistics: ClassStatistics
    used_bands: np.ndarray  # positions of those that are not constant or a combination of others
    lookalikes: list[Lookalike]
    confusion: ErrorMatrix | None  # maximum likelihood on held-out groups, if there are two classes and no leakage
    reference: BandStatistics | None  # in the same order of classes
    untrained: tuple[str, ...]  # reference classes with no training pixel

    @classmethod
    def of(
        cls, samples: Samples, reference: Samples | None = None, seed: int = 0, feedback: Feedback | None = None
    ) -> Signatures:
        """Classes of `reference` are matched to those of `samples` by name, which for a bare code is its digits."""
        with running(feedback) as feedback:
            absent = tuple(name for name, count in zip(samples.legend.names, samples.counts()) if not count)
            samples = samples.present()
            used = informative_statistics(samples, feedback)[0]
            steps, classes = storage_steps(samples.values), zip(samples.legend.names, samples.members())
            tasks = [
                partial(_signature, samples, name, each, len(used), steps, seed, feedback) for name, each in classes
            ]
            signatures = list(run_tasks(tasks, len(tasks), feedback.part(0.1, 0.5)))
            lookalikes = lookalike_polygons(samples, feedback.part(0.5, 0.75))
            can_validate = len(signatures) > 1 and not samples.leakage
            confusion = _confusion(samples, seed, feedback.part(0.75, 1)) if can_validate else None
            names, known = samples.legend.names, reference.present().legend.names if reference is not None else ()
            compared = None if reference is None else BandStatistics.of(reference, names)
            untrained = tuple(name for name in known if name not in names)
            statistics = ClassStatistics.of(samples, feedback)
            return cls(samples, absent, signatures, statistics, used, lookalikes, confusion, compared, untrained)

    @property
    def training(self) -> BandStatistics:
        counts = self.statistics.counts
        deviations = np.sqrt(np.diagonal(self.statistics.covariances, axis1=1, axis2=2))
        return BandStatistics(counts, self.statistics.means, np.where(counts[:, None] > 1, deviations, np.nan))

    def table(self) -> Table:
        """A row for each class and band. `cov_2` is that band's covariance with the second band in use."""
        names, training, reference, rows = self.samples.band_names, self.training, self.reference, []
        paired = len(names) if len(names) <= MOST_COVARIANCE_COLUMNS else 0
        for position, (each, code) in enumerate(zip(self.classes, self.samples.legend.codes)):
            values = self.samples.values[each.members]
            figures = [training.means[position], training.deviations[position], *band_ranges(values)]
            figures += [reference.means[position], reference.deviations[position]] if reference else []
            covariance = self.statistics.covariances[position, :paired] * (1 if len(values) > 1 else np.nan)
            start = [each.name, code, len(values), each.polygons]
            rows += [[*start, name, *cells] for name, cells in zip(names, np.vstack([*figures, covariance]).T.tolist())]
        columns = ["class", "code", "pixels", "polygons", "band", "mean", "deviation", "minimum", "maximum"]
        columns += ["reference_mean", "reference_deviation"] if reference else []
        return Table([*columns, *(f"cov_{number + 1}" for number in range(paired))], rows)


def _signature(
    samples: Samples, name: str, members: np.ndarray, bands: int, steps: np.ndarray, seed: int, feedback: Feedback
) -> Signature:
    own = samples.take(members, feedback)
    size = SIZES[int(np.searchsorted([bands + 1, PIXELS_PER_BAND * bands, AMPLE_PER_BAND * bands], len(own), "right"))]
    sizes = np.bincount(numbered_by_appearance(own.groups))
    normality, split = Normality.of(own.values, seed, feedback), find_split(own.values, steps, seed, feedback)
    polygons = len(own.polygons()[1])
    return Signature(name, members, polygons, len(sizes), size, sizes.max() / len(own), normality, split)


def _confusion(samples: Samples, seed: int, feedback: Feedback) -> ErrorMatrix:
    generator, most = np.random.default_rng(seed), VALIDATED_PIXELS // len(samples.legend)
    samples = samples.take(thinned_classes(samples, most, generator))
    decisions = held_out_decisions(MaximumLikelihood(), samples, make_folds(samples, seed=seed), feedback)
    return ErrorMatrix.of(decisions, samples.indices(), samples.legend.names)
