"""The pairs of bands whose scatter plots say most.

Training and validation statistics side by side.

Everything that the health report knows of training samples.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.folds import make_folds
from ..data.samples import Samples, band_ranges, numbered_by_appearance, thinned_classes
from ..data.tables import Table
from ..estimators.gaussian import MaximumLikelihood
from ..features.separability import gaussian_measures, jeffries_matusita
from ..model_selection.cross_validation import held_out_decisions
from ..numerics.covariance import ClassStatistics, informative_statistics, means_and_deviations
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import run_tasks
from .class_shape import Normality, Split, find_split, storage_steps
from .outliers import Lookalike, lookalike_polygons

MAX_BANDS = 16  # of many bands, an evenly spaced few stand for their neighbours
MAX_CLASSES = 16
RIDGE = 1e-6

MIN_REFERENCE = 10  # pixels of a class, for its validation statistics to mean much

SIZES = ("too few", "few", "enough", "ample")
PIXELS_PER_BAND = 10
AMPLE_PER_BAND = 30
VALIDATED_PIXELS = 200_000
MAX_COVARIANCE_COLUMNS = 200


def informative_pairs(
    statistics: ClassStatistics, bands: np.ndarray, count: int, feedback: Feedback
) -> list[np.ndarray]:
    """Among independent `bands`. Each pair is the one that best separates the classes that those before it do not."""
    bands = bands[np.unique(np.linspace(0, len(bands) - 1, MAX_BANDS).round().astype(int))]
    pairs = list(bands[np.transpose(np.triu_indices(len(bands), 1))])
    distances = np.array([_bhattacharyya(statistics.with_bands(pair), feedback.part(0, 0)) for pair in pairs])
    chosen: list[int] = []
    for _ in range(min(count, len(pairs))):
        reached = distances[chosen].max(axis=0, initial=0)
        # The small second term decides once every class is apart.
        scores = (jeffries_matusita(np.maximum(distances, reached)) + 1e-3 * np.log1p(distances)).sum(axis=1)
        scores[chosen] = -1
        chosen.append(int(scores.argmax()))
    return [pairs[each] for each in chosen]


def _bhattacharyya(statistics: ClassStatistics, feedback: Feedback) -> np.ndarray:
    """Between each two classes. A little of the total covariance keeps a flat class measurable."""
    covariances = statistics.covariances[:MAX_CLASSES] + RIDGE * np.diag(np.diag(statistics.total()))
    if len(covariances) < 2:
        return np.zeros(1)
    return gaussian_measures(statistics.means[:MAX_CLASSES], covariances, feedback)[1].ravel()


@dataclass(frozen=True)
class BandStatistics:
    """What a class has too few pixels for is NaN."""

    counts: np.ndarray  # (classes,)
    means: np.ndarray  # (classes, bands)
    deviations: np.ndarray  # (classes, bands), dividing by n - 1

    @classmethod
    def of(cls, samples: Samples, names: Sequence[str]) -> BandStatistics:
        """Of the named classes, in that order, whether or not `samples` has them."""
        by_name = dict(zip(samples.legend.names, samples.members()))
        means, deviations = np.full((2, len(names), samples.values.shape[1]), np.nan)
        counts = np.array([len(by_name.get(name, ())) for name in names])
        if counts.any():
            members = [by_name[name] for name, count in zip(names, counts) if count]
            means[counts > 0], deviations[counts > 0] = means_and_deviations(samples.values, members)
        deviations[counts < 2] = np.nan
        return cls(counts, means, deviations)

    def shifts(self, validation: BandStatistics) -> np.ndarray:
        """(classes, bands) training mean less validation mean, in validation deviations."""
        return (self.means - validation.means) / _nonzero(validation.deviations)

    def spread_ratios(self, validation: BandStatistics) -> np.ndarray:
        """(classes, bands) training deviation over validation deviation."""
        return self.deviations / _nonzero(validation.deviations)


def _nonzero(deviations: np.ndarray) -> np.ndarray:
    return np.where(deviations > 0, deviations, np.nan)


def mean_of_defined(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """As `numpy.nanmean`, without its warning where nothing is defined."""
    counts = np.isfinite(values).sum(axis=axis)
    return np.where(np.isfinite(values), values, 0).sum(axis=axis) / np.where(counts, counts, np.nan)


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
        paired = len(names) if len(names) <= MAX_COVARIANCE_COLUMNS else 0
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
    generator, maximum = np.random.default_rng(seed), VALIDATED_PIXELS // len(samples.legend)
    samples = samples.take(thinned_classes(samples, maximum, generator))
    decisions = held_out_decisions(MaximumLikelihood(), samples, make_folds(samples, seed=seed), feedback)
    return ErrorMatrix.of(decisions, samples.indices(), samples.legend.names)
