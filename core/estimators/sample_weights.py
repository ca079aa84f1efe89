"""Weights of training pixels, so that a learner does not ignore a rare class or one that has only small polygons."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from ..data.samples import Samples, class_cap, subsample_by_class, thinned
from ..runtime.errors import listed
from ..runtime.feedback import Feedback
from ..runtime.settings import Choice, Integer

# The minimum weight of a class, as a share of the largest class's.
MIN_CLASS_WEIGHTS = {"moderate": 1 / 3, "full": 1.0, "none": 0.0}
MIN_POLYGON_SIZE = 20  # pixels. Smaller polygons count as this size, so that a sliver does not make the others large.
SIZE_STEP, SIZE_RANGE = 3, 10  # ratios of polygon sizes: see `has_large_polygons`
MAX_CLASS_WEIGHT = 1.1  # of a limited class, as a multiple of the largest class without large polygons
# A limited class keeps this many pixels per unit of weight, and at least this many, to describe its shape.
PIXELS_PER_WEIGHT, MIN_KEPT_PIXELS = 4, 500

BALANCE = Choice(
    "Class balance",
    "How much the weight of small classes is increased. 'Moderate' gives each class at least a third of the weight of "
    "the largest class. 'Full' gives all classes the same weight. 'None' weights each class by its number of training "
    "pixels, even if some polygons are very large.",
    "moderate",
    {"moderate": "Moderate", "full": "Full", "none": "None"},
)


def max_samples_setting(default: int, maximum: int) -> Integer:
    """The limit on training pixels, which each learner sets for itself."""
    help = (
        "Above this number, the largest classes are subsampled at random, and the log reports it. "
        "More training pixels make training and mapping slower."
    )
    return Integer("Maximum training pixels", help, default, 2, maximum)


def has_large_polygons(sizes: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """(classes,) whether a class has much larger polygons than another, from each polygon's size and class position.

    Classes are compared by their largest polygons. Sizes that rise gradually tend to follow the classes' areas on the
    ground, which is useful to a learner. So a class counts only if it is above a step in the sorted sizes, or far
    above a class that has several small polygons.
    """
    largest = np.full(owners.max() + 1, MIN_POLYGON_SIZE)
    np.maximum.at(largest, owners, sizes)
    ordered = np.sort(largest)
    before_step = ordered[:-1][ordered[1:] > SIZE_STEP * ordered[:-1]]
    far_below = largest[(np.bincount(owners) > 1) & (SIZE_RANGE * largest < ordered[-1])]
    return largest > np.concatenate([before_step, far_below, ordered[-1:]]).min()


@dataclass(frozen=True)
class MarkedSamples(Samples):
    """A subsample with a record of the classes that had large polygons before subsampling."""

    large_codes: tuple[int, ...] = ()


@dataclass(frozen=True)
class PolygonWeights:
    """The weight of each class and polygon, in pixels. It is their size, unless the polygons are very unequal."""

    samples: Samples  # every class of the legend has pixels
    order: np.ndarray  # (n,) the pixels' indices by polygon
    sizes: np.ndarray  # (polygons,)
    owners: np.ndarray  # (polygons,) position of the class
    class_totals: np.ndarray  # (classes,)

    @classmethod
    def of(cls, samples: Samples, limit: bool = True) -> PolygonWeights:
        samples = samples.present()
        order, starts, sizes = samples.polygons()
        owners = samples.legend.positions(samples.codes[order[starts]])
        totals, large = samples.counts(), has_large_polygons(sizes, owners)
        if isinstance(samples, MarkedSamples):
            large = np.isin(samples.legend.codes, samples.large_codes)
        if limit and large.any() and not large.all():
            totals = np.minimum(totals, int(MAX_CLASS_WEIGHT * totals[~large].max()))
        return cls(samples, order, sizes, owners, totals)

    @property
    def limited(self) -> np.ndarray:
        """(classes,) whether the weight of a class is less than its number of pixels."""
        return self.class_totals < self.samples.counts()

    def shares(self, totals: np.ndarray) -> np.ndarray:
        """Divide (classes,) totals among the polygons. Small polygons get their size, and the others equal parts."""
        shares = self.sizes.astype(np.float64)
        for position in np.flatnonzero(totals < self.samples.counts()):
            own = self.owners == position
            shares[own] = np.minimum(shares[own], class_cap(shares[own], totals[position]))
        return shares

    def per_pixel(self, shares: np.ndarray) -> np.ndarray:
        """(n,) each pixel's part of its polygon's share."""
        weights = np.empty(len(self.samples))
        weights[self.order] = (shares / self.sizes).repeat(self.sizes)
        return weights

    def subsample(self, maximum: int, seed: int, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        """At most `maximum` pixels, and their (n,) weights, which sum to `class_totals` in each class."""
        counts = self.samples.counts()
        if not self.limited.any():
            kept = subsample_by_class(self.samples, maximum, seed, feedback)
            return kept, (counts / kept.counts())[kept.indices()]
        wanted = np.minimum(counts, np.maximum(PIXELS_PER_WEIGHT * self.class_totals, MIN_KEPT_PIXELS))
        quotas = self.shares(np.minimum(wanted, max(1, int(class_cap(wanted, maximum)))))
        # Rounding the running sum keeps each class's total exact.
        by_class, whole = np.argsort(self.owners, kind="stable"), np.empty_like(self.sizes)
        whole[by_class] = np.diff(np.rint(np.cumsum(quotas[by_class])), prepend=0)
        generator = np.random.default_rng(seed)
        polygons = zip(np.split(self.order, np.cumsum(self.sizes)[:-1]), whole)
        chosen = np.sort(np.concatenate([thinned(pixels, count, generator) for pixels, count in polygons]))
        kept = self.samples.take(chosen)
        weights = self.per_pixel(self.shares(self.class_totals) / quotas * self.sizes)[chosen]
        feedback.info(
            f"The weight of {listed(np.array(kept.legend.names)[self.limited].tolist())} is limited to that of "
            f"{self.class_totals.max():,} pixels per class, because other classes have much smaller polygons. "
            f"Training on {len(kept):,} of the {len(self.samples):,} training pixels."
        )
        return kept, weights * (self.class_totals / np.bincount(kept.indices(), weights))[kept.indices()]

    def marked(self, kept: Samples) -> MarkedSamples:
        """A subsample, in which learners limit the same classes as they would in all the samples."""
        codes = np.array(self.samples.legend.codes)[self.limited]
        given = {field.name: getattr(kept, field.name) for field in fields(Samples)}
        return MarkedSamples(**given, large_codes=tuple(codes.tolist()))

    def balanced(self, balance: str, maximum: int, seed: int, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        """`subsample`, with the weight of small classes increased as `balance` says, and a mean weight of 1."""
        kept, weights = self.subsample(maximum, seed, feedback)
        shares = np.maximum(self.class_totals, MIN_CLASS_WEIGHTS[balance] * self.class_totals.max())
        return kept, weights * (shares / shares.sum() * len(kept) / self.class_totals)[kept.indices()]
