"""Thinning samples at random, where there are more than a method needs or can take."""

from __future__ import annotations

import numpy as np

from .feedback import Feedback
from .samples import Samples


def thinned(indices: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    """At most `most` of the indices, drawn at random and kept in order."""
    return indices if len(indices) <= most else indices[np.sort(generator.choice(len(indices), most, replace=False))]


def thinned_classes(samples: Samples, most: int, generator: np.random.Generator) -> np.ndarray:
    """The indices of at most `most` pixels of each class, a class at a time."""
    return np.concatenate([thinned(members, most, generator) for members in samples.members()])


def subsample_by_class(samples: Samples, most: int, seed: int, feedback: Feedback) -> Samples:
    """At most `most` pixels, in their order, but never none of a class. The log says so if any were left out.

    Small classes stay whole and the others are cut at random to one size, so the classes' shares change.
    """
    if len(samples) <= most:
        return samples
    cap, generator = max(1, int(class_cap(samples.counts(), most))), np.random.default_rng(seed)
    kept = np.concatenate([generator.choice(each, min(len(each), cap), replace=False) for each in samples.members()])
    feedback.info(
        f"Learning from {len(kept):,} of the {len(samples):,} training pixels: "
        f"at most {cap:,} of each class, drawn at random."
    )
    return samples.take(np.sort(kept))


def class_cap(sizes: np.ndarray, total: int) -> float:
    """The cap under which the sizes sum to `total`. It is above them all if their sum is less."""
    ordered = np.sort(sizes)
    room = total - (np.cumsum(ordered) - ordered)  # once all smaller ones are in
    return float((room / np.arange(len(ordered), 0, -1)).max())
