"""How accuracy depends on the amount of training data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..accuracy.folds import make_folds
from ..accuracy.matrix import ErrorMatrix
from ..accuracy.validation import trial_decisions
from ..classifiers import Classifier, as_classifier
from ..classifiers.gaussian import MaximumLikelihood
from ..distinct import distinct
from ..errors import InputError, LimitError, check_whole, listed
from ..features.separability import classes_to_compare
from ..feedback import Feedback, running
from ..parallel import run_tasks
from ..samples import Samples
from ..thinning import thinned
from .comparison import BandStatistics
from .curve import Curve, Trial
from .population import Population, Shuffle

RASTER_FRACTIONS = (0.001, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15)
LAYER_FRACTIONS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0)
MOST_SIZES = 50
MOST_REPEATS = 100
MOST_MINIMUM = 100_000
HELD_OUT_PIXELS = 20_000
HELD_OUT_FOLDS = 3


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
            check_whole(len(self.fractions), "number of sizes", 1, MOST_SIZES)
            wrong = [100 * fraction for fraction in self.fractions if not 0 < fraction <= 1]
            if wrong:
                raise InputError(f"A sample cannot be {wrong[0]:g}% of a class. Give sizes above 0 and up to 100%.")
        check_whole(self.repeats, "number of repeats", 1, MOST_REPEATS)
        check_whole(1 if self.minimum is None else self.minimum, "minimum number of pixels", 1, MOST_MINIMUM)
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
