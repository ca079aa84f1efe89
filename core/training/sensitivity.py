"""The sample size experiment: a learning curve of accuracy against the amount of training data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.folds import make_folds
from ..data.grouping import distinct
from ..data.samples import Samples, check_samples, thinned
from ..data.tables import Table, Tabular
from ..estimators import ClassifierLike, as_classifier
from ..estimators.base import Classifier
from ..estimators.gaussian import MaximumLikelihood
from ..features.separability import classes_to_compare
from ..model_selection.cross_validation import trial_decisions
from ..runtime.errors import InputError, LimitError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import run_tasks
from ..runtime.settings import SEED, Configurable, Integer, check_whole, setting
from .population import HELD_OUT_PIXELS, Population, Shuffle
from .signatures import MIN_REFERENCE_PIXELS, BandStatistics, mean_of_defined

RASTER_FRACTIONS = (0.001, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15)
LAYER_FRACTIONS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0)
MAX_SIZES = 50
HELD_OUT_FOLDS = 3
ROUNDING = 1e-12


@dataclass(frozen=True)
class SensitivitySettings(Configurable):
    """The settings of `learning_curve` and `sample_sensitivity`.

    `fractions` are the sample sizes, as shares of each class above 0 and up to 1. By default they range from 0.05 to 1
    for training areas, and from 0.001 to 0.15 for a land-cover raster.
    """

    fractions: Sequence[float] | None = None
    repeats: int = setting(
        Integer("Number of repeats", "The number of random samples that are drawn at each size.", 10, 1, 100),
        advanced=True,
    )
    minimum: int | None = setting(
        Integer(
            "Minimum pixels per class",
            "At least this many pixels are drawn from each class, if it has that many. The default is two per band, "
            "and at least ten.",
            None,
            minimum=1,
            maximum=100_000,
        ),
        advanced=True,
    )
    seed: int = setting(SEED, advanced=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fractions is not None:
            check_whole(len(self.fractions), "number of sizes", 1, MAX_SIZES)
            wrong = [100 * fraction for fraction in self.fractions if not 0 < fraction <= 1]
            if wrong:
                raise InputError(f"A sample cannot be {wrong[0]:g}% of a class. Give sizes above 0 and up to 100%.")

    def with_default_sizes(self, fractions: Sequence[float]) -> SensitivitySettings:
        """The same settings, with these `fractions` if none were given."""
        return replace(self, fractions=tuple(fractions if self.fractions is None else self.fractions))


@dataclass(frozen=True)
class Trial:
    """The result of training on one random sample."""

    accuracy: float
    kappa: float
    statistics: BandStatistics  # of its training sample
    mean_class_accuracy: float = np.nan


@dataclass(frozen=True)
class Curve(Tabular):
    """The result of `learning_curve`."""

    fractions: Sequence[float]  # the sample sizes, in increasing order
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
        """The position of the smallest size whose mean accuracy is within one standard deviation of the peak.

        All draws of 100% are identical, so a peak at 100% uses the standard deviation of the size before it.
        """
        means, peak = self.accuracies.mean(axis=1), self.peak
        tolerance = np.nan_to_num(spread(self.accuracies)[peak - 1 if self.fractions[peak] == 1 else peak])
        return int(np.argmax(means[peak] - means <= tolerance + ROUNDING))

    def best_sample(self) -> Samples:
        """The first draw of the best size, limited to the pixels in memory. The best draw would be optimistic."""
        wanted = self.population.wanted(self.fractions[self.best], self.minimum)
        return self.population.shuffled(self.seed, 0).pixels(wanted)

    def training(self, size: int) -> BandStatistics:
        """The statistics of the training samples of one size, averaged over the repeats."""
        drawn = [(trial.statistics.means, trial.statistics.deviations) for trial in self.trials[size]]
        return BandStatistics(self.pixels[size], *np.mean(drawn, axis=0))

    def shifts(self) -> np.ndarray:
        """(sizes, classes) mean distance between training and validation means, in validation deviations."""
        return self._by_class(np.abs(self._each(lambda trial: trial.statistics.shifts(self.validation))))

    def spread_ratios(self) -> np.ndarray:
        """(sizes, classes) mean of the training deviation over the validation deviation."""
        return self._by_class(self._each(lambda trial: trial.statistics.spread_ratios(self.validation)))

    def _by_class(self, figures: np.ndarray) -> np.ndarray:
        return np.where(self.validation.counts >= MIN_REFERENCE_PIXELS, mean_of_defined(figures, (1, 3)), np.nan)

    def table(self) -> Table:
        """One row per sample size."""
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
        """One row per sample size, class and band."""
        pool, validation, rows = self.population.pool, self.validation, []
        for size, fraction in enumerate(self.fractions):
            training = self.training(size)
            cells = np.stack([training.means, validation.means, training.deviations, validation.deviations], axis=-1)
            for position in np.flatnonzero(training.counts):
                start = [float(fraction), pool.legend.names[position], int(training.counts[position])]
                rows += [[*start, band, *row] for band, row in zip(pool.band_names, cells[position].tolist())]
        figures = ["training_mean", "validation_mean", "training_deviation", "validation_deviation"]
        return Table(["fraction", "class", "pixels", "band", *figures], rows)


def learning_curve(
    samples: Samples,
    validation: Samples | None = None,
    classifier: ClassifierLike = "maximumlikelihood",
    settings: SensitivitySettings | None = None,
    feedback: Feedback | None = None,
    *,
    weights: np.ndarray | None = None,
) -> Curve:
    """Train `classifier` on random shares of `samples`, and measure its accuracy on `validation`.

    The class codes of both must have the same meaning. Without `validation`, a third of the groups is held out.
    `weights` can give the area that each validation sample represents. `settings` has the sizes and repeats.

    Returns a `Curve`: `table()` has one row per size, `peak` is the row with the highest accuracy, and `best` is the
    row of the smallest size whose accuracy is within one standard deviation of that.
    """
    check_samples(samples)
    settings = SensitivitySettings.or_default(settings)
    with running(feedback) as feedback:
        (samples if validation is None else validation).check_validation()
        if validation is None:
            samples, validation = _held_out(samples, settings.seed, feedback)
        population = Population(samples, samples.counts())
        settings = settings.with_default_sizes(LAYER_FRACTIONS)
        return run_experiment(population, validation, weights, as_classifier(classifier), settings, feedback)


def run_experiment(
    population: Population,
    validation: Samples,
    weights: np.ndarray | None,
    classifier: Classifier,
    settings: SensitivitySettings,
    feedback: Feedback,
) -> Curve:
    """Train and test at each of `settings.fractions`. Only the validation pixels are classified."""
    classes_to_compare(population.pool)
    legend, tested = population.pool.legend, validation.present().legend
    combined = legend.with_classes({c: name for c, name in zip(tested.codes, tested.names) if c not in legend.codes})
    untrained = set(tested.codes) - set(population.pool.present().legend.codes)
    if untrained:
        feedback.warn(
            f"There are no training pixels for {listed(tested.only(untrained).names)}, so those validation pixels "
            "count as errors."
        )
    truth = combined.positions(validation.codes)
    positions = np.append(combined.positions(np.array(legend.codes)), len(combined))  # the last is "unclassified"
    minimum = settings.minimum or max(10, 2 * len(validation.band_names))
    fractions = _fractions_that_fit(population, sorted(set(settings.fractions or ())), minimum, feedback)

    def trial(shuffle: Shuffle, fraction: float) -> Trial:
        samples, counts = shuffle.draw(population.wanted(fraction, minimum), feedback)
        rule = classifier
        if isinstance(rule, MaximumLikelihood) and rule.priors == "proportional":
            # The number of sigma points is not the number of pixels.
            rule = replace(rule, priors={code: count for code, count in zip(legend.codes, counts.tolist()) if count})
        decisions = positions[trial_decisions(rule, samples, validation.values, feedback)]
        matrix = ErrorMatrix.of(decisions, truth, combined.names)
        if weights is not None:
            cells = np.bincount(decisions * len(combined) + truth, weights / weights.sum(), matrix.counts.size)
            matrix = replace(matrix, proportions=cells.reshape(matrix.counts.shape))
        statistics = replace(BandStatistics.of(samples, legend.names), counts=counts)
        return Trial(matrix.overall_accuracy, matrix.kappa, statistics, matrix.mean_class_accuracy)

    # Each repeat runs all sizes in turn, so that progress is steady.
    shuffles = (population.shuffled(settings.seed, repeat) for repeat in range(settings.repeats))
    tasks = (partial(trial, shuffle, fraction) for shuffle in shuffles for fraction in fractions)
    trials = list(run_tasks(tasks, settings.repeats * len(fractions), feedback, population.pool.copies_at_once()))
    by_size = [trials[size :: len(fractions)] for size in range(len(fractions))]
    statistics = BandStatistics.of(replace(validation, legend=combined), legend.names)
    return Curve(fractions, by_size, statistics, len(validation), population, settings.seed, minimum, classifier.title)


def spread(figures: np.ndarray) -> np.ndarray:
    """The standard deviation over the repeats of (sizes, repeats) figures. It is undefined for one repeat."""
    return figures.std(axis=1, ddof=1) if figures.shape[1] > 1 else np.full(len(figures), np.nan)


def _held_out(samples: Samples, seed: int, feedback: Feedback) -> tuple[Samples, Samples]:
    """Training and validation samples. The fold that is held out is the one that can test the most classes."""
    classes_to_compare(samples)
    folds = make_folds(samples, HELD_OUT_FOLDS, seed)
    folds.warn_if_optimistic(samples.legend, feedback)

    def classes_on_both_sides(held: np.ndarray) -> int:
        return len(np.intersect1d(distinct(samples.codes[held]), distinct(samples.codes[~held])))

    held = max((folds.of_sample == fold for fold in range(folds.count)), key=classes_on_both_sides)
    tested = thinned(np.flatnonzero(held), HELD_OUT_PIXELS, np.random.default_rng(seed))
    return samples.take(~held, feedback), samples.take(tested)


def _fractions_that_fit(
    population: Population, fractions: list[float], minimum: int, feedback: Feedback
) -> list[float]:
    fitting = [each for each in fractions if population.sums or population.holds(population.wanted(each, minimum))]
    problem = "would not fit in memory. Use smaller sizes, a smaller raster, or maximum likelihood with fewer bands."
    if not fitting:
        raise LimitError(f"A sample of {100 * fractions[0]:g}% {problem}")
    if fitting != fractions:
        feedback.warn(f"Sizes of {100 * fractions[len(fitting)]:g}% or more were left out, because they {problem}")
    return fitting
