"""The total change and each class's gain, loss and net change, from a stratified sample of from-to pairs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.transitions import Transition, transition_classes
from .design import Design
from .intervals import Estimate
from .tally import Tally


@dataclass(frozen=True)
class ChangeEstimates:
    """Hectares, by the name of the class. The intervals of the pairs cannot be added to give these."""

    changed: Estimate
    gains: Mapping[str, Estimate]
    losses: Mapping[str, Estimate]
    net: Mapping[str, Estimate]


def estimate_changes(tally: Tally, design: Design, hectares: Sequence[Estimate]) -> ChangeEstimates | None:
    """None unless the classes are from-to pairs. A figure is undefined if one of its pairs' `hectares` is."""
    classes = transition_classes(tally.names)
    if not classes:
        return None
    before, after = np.array([Transition.named(name) for name in tally.names]).T
    is_undefined = np.isnan([each.value for each in hectares])

    def area(pairs: np.ndarray) -> Estimate:
        if is_undefined[pairs].any():
            return Estimate(math.nan)
        return design.hectares(design.total(pairs[tally.reference])[None])[0]

    def net(signs: np.ndarray) -> Estimate:
        if is_undefined[signs != 0].any():
            return Estimate(math.nan)
        share = design.difference(signs[tally.reference])[0]
        uncovered = np.array([0, 0, -1, 1]) * design.uncovered_hectares
        return Estimate(*(np.array(share) * design.covered_hectares + uncovered).tolist())

    signs = {name: (after == name).astype(int) - (before == name) for name in classes}
    return ChangeEstimates(
        area(before != after),
        {name: area(each > 0) for name, each in signs.items()},
        {name: area(each < 0) for name, each in signs.items()},
        {name: net(each) for name, each in signs.items()},
    )
