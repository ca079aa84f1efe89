"""How often each pixel is drawn for a tree, and how much a vote for each class counts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Union

import numpy as np

from ...errors import InputError, check_choice, is_within
from ...legend import Legend
from ...samples import Samples
from ..shared.priors import by_class

ClassWeights = Union[str, Mapping[Any, float]]
WEIGHT_MODES = ("none", "balanced")
WEIGHT_RANGE = (1e-9, 1e9)
IN_BAG = 1 - np.exp(-1)  # the share of the pixels that a plain bootstrap sample holds
MIN_TREE_PIXELS = 200  # of a limited class. If its weight is less, its votes are scaled down instead.


def check_weights(weights: ClassWeights) -> None:
    if not isinstance(weights, Mapping):
        check_choice(weights, WEIGHT_MODES, "class weights")
        return
    least, most = WEIGHT_RANGE
    for label, weight in weights.items():
        if not is_within(weight, least, most):
            raise InputError(f"Class weights: '{label}' has {weight}. Give a number from {least:g} to {most:g}.")


def rates_and_votes(
    given: ClassWeights, legend: Legend, kept: Samples, weights: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray]:
    """How often a bootstrap sample draws each pixel, or None for once, and the weight of a vote for each class.

    `legend` also has the classes without pixels. `weights` are the pixels', if large polygons are limited.
    """
    rates, drawn, votes = None, kept.counts().astype(np.float64), np.ones(len(kept.legend))
    if weights is not None:
        labels, weights = kept.indices(), weights / weights.max()
        totals = np.bincount(labels, weights)
        drawn = np.maximum(totals, np.minimum(drawn, MIN_TREE_PIXELS))
        # A full-grown tree responds to which pixels it has, and hardly to how often it has them.
        rates = -np.log1p(-IN_BAG * np.minimum(weights * (drawn / totals)[labels], 1))
        votes = totals / drawn
    if given == "balanced":
        return rates, drawn.mean() / drawn
    custom = by_class(given if isinstance(given, Mapping) else {}, legend, "Class weights")
    return rates, (votes * np.nan_to_num(custom, nan=1)[np.isin(legend.codes, kept.legend.codes)]).clip(*WEIGHT_RANGE)
