"""The nearest neighbours' part of a report."""

from __future__ import annotations

import numpy as np

from ...classifiers.neighbours import NearestNeighbours
from ...feedback import Feedback
from ...samples import Samples
from ...table import Table
from ..document import Heading, Part, TableView, Text
from . import method_details


@method_details.register(NearestNeighbours)
def _details(
    classifier: NearestNeighbours, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend, owners = classifier.legend_, classifier.pixel_classes_.astype(np.int64)
    votes = "in inverse proportion to their squared distances" if classifier.weighting == "distance" else "equally"
    counts = np.bincount(owners, minlength=len(legend))
    return [
        Heading("Decision rule"),
        Text(
            f"The training pixels nearest in standardised bands vote {votes}, with k = "
            f"{min(int(classifier.voters_), len(owners))}. A training pixel is its own nearest neighbour, so accuracy "
            "on those pixels says nothing."
        ),
        TableView(Table(["Class", "Pixels in the model"], list(zip(legend.names, counts))), colours=legend.colours),
    ]
