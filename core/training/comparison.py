"""Training and validation statistics side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..classifiers.shared.covariance import means_and_deviations
from ..samples import Samples

LEAST_REFERENCE = 10  # pixels of a class, for its validation statistics to mean much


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
