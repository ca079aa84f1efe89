"""The support vector machine's part of a report."""

from __future__ import annotations

import numpy as np

from ...classifiers.svm import SupportVectorMachine
from ...feedback import Feedback
from ...samples import Samples
from ...table import Table
from ..document import Heading, Matrix, Part, TableView, Text
from . import method_details
from .shared import NO_VALIDATION


@method_details.register(SupportVectorMachine)
def _details(
    machine: SupportVectorMachine, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend = machine.legend_
    counts = np.bincount(machine.vector_classes_.astype(np.int64), minlength=len(legend))
    parts: list[Part] = [
        Heading("Support vectors"),
        Text(
            f"Each pair of classes has a machine with {machine.describe_kernel()}. Its support vectors are the "
            "training pixels on or beyond the margin, so a class that needs many of them overlaps others."
        ),
        TableView(Table(["Class", "Support vectors"], list(zip(legend.names, counts))), colours=legend.colours),
    ]
    if machine.searched_errors_.size:
        parts += [Heading("The search"), NO_VALIDATION if machine.leaked_ else _search(machine)]
    return parts


def _search(machine: SupportVectorMachine) -> Matrix:
    errors, gammas, costs = machine.searched_errors_, machine.searched_gammas_, machine.searched_costs_
    rows = [(f"{gamma:.4g}" if gamma else "linear", *row) for gamma, row in zip(gammas, errors)]
    chosen = np.outer(gammas == machine.gamma_, costs == machine.cost_)
    caption = (
        "The share of held-out pixels whose class lost to any other, weighted by the class balance. The shaded pair "
        "was chosen, so its figure is optimistic. It describes the training areas and not the map."
    )
    return Matrix(
        Table(["Gamma", *(f"{cost:.4g}" for cost in costs)], rows), 0.5 * chosen, "Gamma", "C", caption, ".1%"
    )
