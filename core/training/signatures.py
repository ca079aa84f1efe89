"""Class signatures: the statistics of each class, and the checks of the training data's quality."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.samples import Samples, band_ranges, numbered_by_appearance
from ..data.tables import Table, Tabular
from ..estimators.fisher import Fisher
from ..estimators.forest import RandomForest
from ..estimators.gaussian import MaximumLikelihood
from ..features.separability import gaussian_measures, jeffries_matusita
from ..numerics.covariance import PIXELS_PER_BAND, ClassStatistics, informative_statistics, means_and_deviations
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import run_tasks
from ..runtime.settings import SEED
from .class_shape import Normality, minor_subclass, storage_steps
from .confusion import Confusion
from .polygon_check import SuspectPolygon, suspect_polygons

SIZES = ("too small", "small", "sufficient", "large")
SUFFICIENT_PER_BAND = 10  # pixels of a class
LARGE_PER_BAND = 30
MIN_REFERENCE_PIXELS = 10  # of a class. With fewer, its reference statistics are too uncertain to compare.
MAX_VALIDATED_PIXELS, MAX_VALIDATED_VALUES = 20_000, 2**21
VALIDATED_TREES = 30
MAX_COVARIANCE_COLUMNS = 200

# The search for informative band pairs
SCATTER_PAIRS = 3
PAIR_BANDS = 16  # of more bands, this many are taken at even intervals
PAIR_CLASSES = 16
RIDGE = 1e-6  # of the total variance, so that a constant class has a finite distance


@dataclass(frozen=True)
class BandStatistics:
    """Each class's mean and standard deviation per band. A value is NaN if the class has too few pixels for it."""

    counts: np.ndarray  # (classes,)
    means: np.ndarray  # (classes, bands)
    deviations: np.ndarray  # (classes, bands), dividing by n - 1

    @classmethod
    def of(cls, samples: Samples, names: Sequence[str]) -> BandStatistics:
        """For the named classes in that order, including any that `samples` does not have."""
        by_name = dict(zip(samples.legend.names, samples.members()))
        means, deviations = np.full((2, len(names), samples.values.shape[1]), np.nan)
        counts = np.array([len(by_name.get(name, ())) for name in names])
        if counts.any():
            members = [by_name[name] for name, count in zip(names, counts) if count]
            means[counts > 0], deviations[counts > 0] = means_and_deviations(samples.values, members)
        deviations[counts < 2] = np.nan
        return cls(counts, means, deviations)

    def shifts(self, validation: BandStatistics) -> np.ndarray:
        """(classes, bands) the training mean minus the validation mean, in validation standard deviations."""
        return (self.means - validation.means) / _nan_for_zero(validation.deviations)

    def spread_ratios(self, validation: BandStatistics) -> np.ndarray:
        """(classes, bands) the training standard deviation divided by the validation standard deviation."""
        return self.deviations / _nan_for_zero(validation.deviations)


@dataclass(frozen=True)
class Signature:
    """The checks of one class."""

    name: str
    members: np.ndarray  # indices of its samples
    polygons: int  # or lines or points
    groups: int
    size: str  # one of SIZES
    largest_share: float  # the share of its pixels that are in its largest group
    normality: Normality | None
    minor_subclass: np.ndarray | None  # if it has two spectral subclasses, True for each pixel of the smaller


@dataclass(frozen=True)
class Signatures(Tabular):
    """The statistics and quality checks of training samples. Create it with `Signatures.of` or `class_signatures`.

    `table()` has the statistics of each class and band, and `training_advice` describes the problems that were found.
    """

    samples: Samples  # their legend has only the classes that have pixels
    absent: tuple[str, ...]  # the classes that have no pixels
    classes: list[Signature]
    statistics: ClassStatistics
    used_bands: np.ndarray  # positions of the bands that are not constant or a combination of other bands
    suspect_polygons: list[SuspectPolygon]
    validations: list[Confusion]  # of several classifiers, the best first. Empty for one class, or with leakage.
    reference: BandStatistics | None  # with the classes in the same order
    untrained: tuple[str, ...]  # the reference classes that have no training pixels
    suspect_shapes: Sequence[bytes] = ()  # the WKB of each suspect polygon, if the samples were read from a layer
    crs: str = ""  # of those shapes, as WKT

    @classmethod
    def of(
        cls, samples: Samples, reference: Samples | None = None, seed: int = 0, feedback: Feedback | None = None
    ) -> Signatures:
        """Check `samples`, and compare them with the independent samples `reference` if those are given.

        Classes are matched by name. The name of a class that has only a code is that code as text.
        """
        SEED.check(seed)
        with running(feedback) as feedback:
            _, on_classes, on_polygons, on_confusion = feedback.parts([5, 25, 10, 60])
            absent = tuple(name for name, count in zip(samples.legend.names, samples.counts()) if not count)
            samples = samples.present()
            names, used = samples.legend.names, informative_statistics(samples, feedback)[0]
            reference_names = () if reference is None else reference.present().legend.names
            can_validate = len(names) > 1 and not samples.leakage
            return cls(
                samples=samples,
                absent=absent,
                classes=_check_classes(samples, len(used), seed, on_classes),
                statistics=ClassStatistics.of(samples, feedback),
                used_bands=used,
                suspect_polygons=suspect_polygons(samples, on_polygons),
                validations=_validations(samples, seed, on_confusion) if can_validate else [],
                reference=None if reference is None else BandStatistics.of(reference, names),
                untrained=tuple(name for name in reference_names if name not in names),
            )

    @property
    def confusion(self) -> ErrorMatrix | None:
        """The cross-validated error matrix of the best classifier."""
        return self.validations[0].matrix if self.validations else None

    @property
    def training(self) -> BandStatistics:
        counts = self.statistics.counts
        deviations = np.sqrt(np.diagonal(self.statistics.covariances, axis1=1, axis2=2))
        return BandStatistics(counts, self.statistics.means, np.where(counts[:, None] > 1, deviations, np.nan))

    @cached_property
    def scatter_pairs(self) -> list[np.ndarray]:
        return informative_pairs(self.statistics, self.used_bands, SCATTER_PAIRS, Feedback())

    def table(self) -> Table:
        """One row per class and band. `cov_2` is the covariance of that band with the second band in use."""
        names, training, reference = self.samples.band_names, self.training, self.reference
        covariance_columns = len(names) if len(names) <= MAX_COVARIANCE_COLUMNS else 0
        rows = []
        for position, (each, code) in enumerate(zip(self.classes, self.samples.legend.codes)):
            values = self.samples.values[each.members]
            figures = [training.means[position], training.deviations[position], *band_ranges(values)]
            if reference:
                figures += [reference.means[position], reference.deviations[position]]
            covariance = self.statistics.covariances[position, :covariance_columns]
            figures += list(covariance if len(values) > 1 else np.full_like(covariance, np.nan))
            for band, cells in zip(names, np.transpose(figures).tolist()):
                rows.append([each.name, code, len(values), each.polygons, band, *cells])
        columns = ["class", "code", "pixels", "polygons", "band", "mean", "deviation", "minimum", "maximum"]
        if reference:
            columns += ["reference_mean", "reference_deviation"]
        return Table([*columns, *(f"cov_{number + 1}" for number in range(covariance_columns))], rows)

    def suspect_table(self) -> Table:
        """One row per suspect polygon, with the most clearly mislabelled first."""
        names = self.samples.legend.names
        rows = [
            [each.feature_id, names[each.own], len(each.members), names[each.other], each.ratio, each.finding]
            for each in self.suspect_polygons
        ]
        types = {"feature": int, "class": str, "pixels": int, "looks_like": str, "ratio": float, "finding": str}
        return Table(list(types), rows, types)


def informative_pairs(
    statistics: ClassStatistics, bands: np.ndarray, count: int, feedback: Feedback
) -> list[np.ndarray]:
    """Pairs of the independent `bands`, for scatter plots. Each pair adds the most separability to those before it."""
    bands = bands[evenly_spaced(len(bands), PAIR_BANDS)]
    pairs = list(bands[np.transpose(np.triu_indices(len(bands), 1))])
    distances = np.array([_bhattacharyya(statistics.with_bands(pair), feedback) for pair in pairs])
    chosen: list[int] = []
    for _ in range(min(count, len(pairs))):
        reached = distances[chosen].max(axis=0, initial=0)
        # The small second term breaks ties when all classes are already separated.
        scores = (jeffries_matusita(np.maximum(distances, reached)) + 1e-3 * np.log1p(distances)).sum(axis=1)
        scores[chosen] = -1
        chosen.append(int(scores.argmax()))
    return [pairs[each] for each in chosen]


def evenly_spaced(count: int, maximum: int) -> np.ndarray:
    """At most `maximum` of the positions from 0 to `count` - 1."""
    return np.unique(np.linspace(0, count - 1, maximum).round().astype(int))


def mean_of_defined(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """Like `numpy.nanmean`, but with no warning where all values are undefined."""
    counts = np.isfinite(values).sum(axis=axis)
    return np.where(np.isfinite(values), values, 0).sum(axis=axis) / _nan_for_zero(counts)


def _nan_for_zero(divisors: np.ndarray) -> np.ndarray:
    return np.where(divisors > 0, divisors, np.nan)


def _check_classes(samples: Samples, bands: int, seed: int, feedback: Feedback) -> list[Signature]:
    steps = storage_steps(samples.values)
    size_limits = [PIXELS_PER_BAND * bands, SUFFICIENT_PER_BAND * bands, LARGE_PER_BAND * bands]

    def check(name: str, members: np.ndarray) -> Signature:
        own = samples.take(members, feedback)
        group_sizes = np.bincount(numbered_by_appearance(own.groups))
        return Signature(
            name=name,
            members=members,
            polygons=len(own.polygons()[1]),
            groups=len(group_sizes),
            size=SIZES[int(np.searchsorted(size_limits, len(own), "right"))],
            largest_share=group_sizes.max() / len(own),
            normality=Normality.of(own.values, seed, feedback),
            minor_subclass=minor_subclass(own.values, steps, seed, feedback),
        )

    tasks = [partial(check, name, members) for name, members in zip(samples.legend.names, samples.members())]
    return list(run_tasks(tasks, len(tasks), feedback))


def _validations(samples: Samples, seed: int, feedback: Feedback) -> list[Confusion]:
    """Three unlike classifiers, so that the weakness of one is not blamed on the training data. The best is first."""
    maximum = min(MAX_VALIDATED_PIXELS, MAX_VALIDATED_VALUES // len(samples.band_names))
    classifiers = MaximumLikelihood(), Fisher(), RandomForest(trees=VALIDATED_TREES, seed=seed)
    found = []
    for classifier, step in zip(classifiers, feedback.parts([1, 1, 8])):
        with suppress(InputError):  # A fold can be too small for one classifier, and not for another.
            found.append(Confusion.of(classifier, samples, maximum, seed, step))
    return sorted(found, key=lambda each: -each.score)


def _bhattacharyya(statistics: ClassStatistics, feedback: Feedback) -> np.ndarray:
    """The distance for each pair of classes."""
    covariances = statistics.covariances[:PAIR_CLASSES] + RIDGE * np.diag(np.diag(statistics.total()))
    if len(covariances) < 2:
        return np.zeros(1)
    return gaussian_measures(statistics.means[:PAIR_CLASSES], covariances, feedback)[1].ravel()
