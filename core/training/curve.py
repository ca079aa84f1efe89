"""The result of the sensitivity experiment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..samples import Samples
from ..table import Table
from .comparison import LEAST_REFERENCE, BandStatistics, mean_of_defined
from .population import Population

ROUNDING = 1e-12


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
        return np.where(self.validation.counts >= LEAST_REFERENCE, mean_of_defined(figures, (1, 3)), np.nan)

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
