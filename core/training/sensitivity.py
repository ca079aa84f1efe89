"""The result of the sensitivity experiment.

How accuracy depends on the amount of training data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.folds import make_folds
from ..data.grouping import distinct
from ..data.samples import Samples, thinned
from ..data.tables import Table
from ..estimators import as_classifier
from ..estimators.base import Classifier
from ..estimators.gaussian import MaximumLikelihood
from ..features.separability import classes_to_compare
from ..model_selection.cross_validation import trial_decisions
from ..runtime.errors import InputError, LimitError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import run_tasks
from ..runtime.settings import check_whole
from .population import HELD_OUT_PIXELS, Population, Shuffle
from .signatures import MIN_REFERENCE, BandStatistics, mean_of_defined

ROUNDING = 1e-12

RASTER_FRACTIONS = (0.001, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15)
LAYER_FRACTIONS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0)
MAX_SIZES = 50
MAX_REPEATS = 100
MAX_MINIMUM = 100_000
HELD_OUT_FOLDS = 3


@dataclass(frozen=True)
class Trial:
    accuracy: float
    kappa: float
    statistics: BandStatistics  # of its training sample
    mean_class_accuracy: float = np.nan


@dataclass(frozen=True)
class Curve:
    fractions: Sequence[float]  # rising
    trials: Sequence[Sequence[Trial]]  # by size and repeat
    validation: BandStatistics  # for the classes of the population's legend
    validation_count: int
    population: Population
    seed: int
    minimum: int
    classifier_title: str

    def _each(self, figure: Callable[[Trial], object]) -> np.ndarray:
        return np.array([[figure(trial) for trial in trials] for trials in self.trials])

    @property
    def accuracies(self) -> np.ndarray:
        """(sizes, repeats)"""
        return self._each(lambda trial: trial.accuracy)

    @property
    def mean_class_accuracies(self) -> np.ndarray:
        return self._each(lambda trial: trial.mean_class_accuracy)

    @property
    def kappas(self) -> np.ndarray:
        return self._each(lambda trial: trial.kappa)

    @property
    def pixels(self) -> np.ndarray:
        """(sizes, classes) training pixels."""
        return self._each(lambda trial: trial.statistics.counts).mean(axis=1).round().astype(np.int64)

    @property
    def peak(self) -> int:
        """The position of the size with the highest mean accuracy."""
        means = self.accuracies.mean(axis=1)
        return int(np.argmax(means >= means.max() - ROUNDING))

    @property
    def best(self) -> int:
        """The position of the smallest size whose mean is within one of the peak's deviations of the peak.

        Draws of all the pixels are all alike, so a peak there takes the deviation of the size before it.
        """
        means, peak = self.accuracies.mean(axis=1), self.peak
        tolerance = np.nan_to_num(spread(self.accuracies)[peak - 1 if self.fractions[peak] == 1 else peak])
        return int(np.argmax(means[peak] - means <= tolerance + ROUNDING))

    def best_sample(self) -> Samples:
        """The first draw of the best size, and not the luckiest. It is cut to what the population holds in memory."""
        wanted = self.population.wanted(self.fractions[self.best], self.minimum)
        return self.population.shuffled(self.seed, 0).pixels(wanted)

    def training(self, size: int) -> BandStatistics:
        """Averaged over the repeats."""
        drawn = [(trial.statistics.means, trial.statistics.deviations) for trial in self.trials[size]]
        return BandStatistics(self.pixels[size], *np.mean(drawn, axis=0))

    def shifts(self) -> np.ndarray:
        """(sizes, classes) mean distance between training and validation means, in validation deviations."""
        return self._by_class(np.abs(self._each(lambda trial: trial.statistics.shifts(self.validation))))

    def spread_ratios(self) -> np.ndarray:
        """(sizes, classes) mean of the training deviation over the validation deviation."""
        return self._by_class(self._each(lambda trial: trial.statistics.spread_ratios(self.validation)))

    def _by_class(self, figures: np.ndarray) -> np.ndarray:
        return np.where(self.validation.counts >= MIN_REFERENCE, mean_of_defined(figures, (1, 3)), np.nan)

    def table(self) -> Table:
        """A row a size."""
        accuracies, kappas = self.accuracies, self.kappas
        columns = {
            "fraction": np.array(self.fractions, float),
            "pixels": self.pixels.sum(axis=1),
            "overall_accuracy": accuracies.mean(axis=1),
            "accuracy_sd": spread(accuracies),
            "accuracy_min": accuracies.min(axis=1),
            "accuracy_max": accuracies.max(axis=1),
            "kappa": kappas.mean(axis=1),
            "kappa_sd": spread(kappas),
            "mean_shift": mean_of_defined(self.shifts(), 1),
            "deviation_ratio": mean_of_defined(self.spread_ratios(), 1),
            "mean_class_accuracy": self.mean_class_accuracies.mean(axis=1),
        }
        return Table(list(columns), list(zip(*(column.tolist() for column in columns.values()))))

    def statistics_table(self) -> Table:
        """A row for each size, class and band."""
        pool, validation, rows = self.population.pool, self.validation, []
        for size, fraction in enumerate(self.fractions):
            training = self.training(size)
            cells = np.stack([training.means, validation.means, training.deviations, validation.deviations], axis=-1)
            for position in np.flatnonzero(training.counts):
                start = [float(fraction), pool.legend.names[position], int(training.counts[position])]
                rows += [[*start, band, *row] for band, row in zip(pool.band_names, cells[position].tolist())]
        figures = ["training_mean", "validation_mean", "training_deviation", "validation_deviation"]
        return Table(["fraction", "class", "pixels", "band", *figures], rows)


def spread(figures: np.ndarray) -> np.ndarray:
    """The standard deviation over the repeats of (sizes, repeats) figures. It is undefined for one repeat."""
    return figures.std(axis=1, ddof=1) if figures.shape[1] > 1 else np.full(len(figures), np.nan)


@dataclass(frozen=True)
class SensitivitySettings:
    """`fractions` are shares of each class, above 0 and up to 1. By default they suit the source.

    `minimum` is the fewest pixels drawn of a class that has them: by default two for each band, and at least ten.
    """

    fractions: Sequence[float] | None = None
    repeats: int = 10
    minimum: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.fractions is not None:
            check_whole(len(self.fractions), "number of sizes", 1, MAX_SIZES)
            wrong = [100 * fraction for fraction in self.fractions if not 0 < fraction <= 1]
            if wrong:
                raise InputError(f"A sample cannot be {wrong[0]:g}% of a class. Give sizes above 0 and up to 100%.")
        check_whole(self.repeats, "number of repeats", 1, MAX_REPEATS)
        check_whole(1 if self.minimum is None else self.minimum, "minimum number of pixels", 1, MAX_MINIMUM)
        check_whole(self.seed, "seed", 0)

    def least_pixels(self, bands: int) -> int:
        return self.minimum or max(10, 2 * bands)


def learning_curve(
    samples: Samples,
    validation: Samples | None = None,
    classifier: Classifier | str = "maximumlikelihood",
    settings: SensitivitySettings | None = None,
    feedback: Feedback | None = None,
    *,
    weights: np.ndarray | None = None,
) -> Curve:
    """Train on shares of `samples`, and score on `validation`, whose codes must mean the same classes.

    Without it, a third of the groups is held out. `weights` has the area that each validation sample stands for.
    """
    settings = settings or SensitivitySettings()
    with running(feedback) as feedback:
        (samples if validation is None else validation).check_validation()
        if validation is None:
            samples, validation = _held_out(samples, settings.seed, feedback)
        population = Population(samples, samples.counts())
        return run_experiment(
            population, validation, as_classifier(classifier), settings, LAYER_FRACTIONS, feedback, weights
        )


def _held_out(samples: Samples, seed: int, feedback: Feedback) -> tuple[Samples, Samples]:
    classes_to_compare(samples)
    folds = make_folds(samples, HELD_OUT_FOLDS, seed)
    folds.warn_if_optimistic(samples.legend, feedback)
    choices, codes = [folds.of_sample == fold for fold in range(folds.count)], samples.codes
    held = max(choices, key=lambda held: len(np.intersect1d(distinct(codes[held]), distinct(codes[~held]))))
    tested = thinned(np.flatnonzero(held), HELD_OUT_PIXELS, np.random.default_rng(seed))
    return samples.take(~held, feedback), samples.take(tested)


def run_experiment(
    population: Population,
    validation: Samples,
    classifier: Classifier,
    settings: SensitivitySettings,
    usual_fractions: Sequence[float],
    feedback: Feedback,
    weights: np.ndarray | None = None,
) -> Curve:
    """Only the validation pixels are ever classified."""
    classes_to_compare(population.pool)
    legend, known = population.pool.legend, validation.present().legend
    names = legend.with_classes({c: name for c, name in zip(known.codes, known.names) if c not in legend.codes})
    untrained = set(known.codes) - set(population.pool.present().legend.codes)
    if untrained:
        feedback.warn(f"There is nothing to train {listed(known.only(untrained).names)} on, so it counts as errors.")
    truth, minimum = names.positions(validation.codes), settings.least_pixels(len(validation.band_names))
    positions = np.append(names.positions(np.array(legend.codes)), len(names))
    fractions = _feasible(
        population,
        sorted(set(usual_fractions if settings.fractions is None else settings.fractions)),
        minimum,
        feedback,
    )

    def trial(shuffle: Shuffle, fraction: float) -> Trial:
        draw = shuffle.draw(population.wanted(fraction, minimum), feedback)
        rule = classifier
        if isinstance(rule, MaximumLikelihood) and rule.priors == "proportional":  # stand-ins do not show the counts
            rule = replace(rule, priors={code: n for code, n in zip(legend.codes, draw.counts.tolist()) if n})
        decisions = trial_decisions(rule, draw.samples, validation.values, feedback)
        matrix = ErrorMatrix.of(positions[decisions], truth, names.names)
        if weights is not None:
            cells = np.bincount(positions[decisions] * len(names) + truth, weights / weights.sum(), matrix.counts.size)
            matrix = replace(matrix, proportions=cells.reshape(matrix.counts.shape))
        statistics = replace(BandStatistics.of(draw.samples, legend.names), counts=draw.counts)
        return Trial(matrix.overall_accuracy, matrix.kappa, statistics, matrix.mean_class_accuracy)

    # Each repeat takes every size in turn, so that progress is even.
    shuffles = (population.shuffled(settings.seed, repeat) for repeat in range(settings.repeats))
    tasks = (partial(trial, shuffle, fraction) for shuffle in shuffles for fraction in fractions)
    trials = list(run_tasks(tasks, settings.repeats * len(fractions), feedback, population.pool.copies_at_once()))
    by_size = [trials[size :: len(fractions)] for size in range(len(fractions))]
    compared = BandStatistics.of(replace(validation, legend=names), legend.names)
    return Curve(fractions, by_size, compared, len(validation), population, settings.seed, minimum, classifier.title)


def _feasible(population: Population, fractions: list[float], minimum: int, feedback: Feedback) -> list[float]:
    fit = [each for each in fractions if population.sums or population.holds(population.wanted(each, minimum))]
    problem = "would not fit in memory. Use smaller sizes, a smaller raster, or maximum likelihood on fewer bands."
    if not fit:
        raise LimitError(f"A sample of {100 * fractions[0]:g}% {problem}")
    if fit != fractions:
        feedback.warn(f"Sizes from {100 * fractions[len(fit)]:g}% up were left out, since they {problem}")
    return fit
