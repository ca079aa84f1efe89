"""What the automatic classifier tried, and why it chose."""

from __future__ import annotations

import numpy as np

from ...classifiers.automatic import AutoClassifier
from ...classifiers.automatic.choosing import AS_GOOD
from ...errors import listed
from ...feedback import Feedback
from ...samples import Samples
from ...table import Table
from ..document import Figures, Heading, Part, TableView, Text, shown
from . import method_details
from .shared import NO_VALIDATION


@method_details.register(AutoClassifier)
def _details(
    classifier: AutoClassifier, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    chosen, order = int(classifier.chosen_option_), np.argsort(classifier.option_briers_, kind="stable")
    reason = (
        "It has the lowest" if chosen == order[0] else f"It is the quickest of those within {AS_GOOD} of the lowest"
    )
    parts: list[Part] = [
        Heading("The choice"),
        Text(
            f"Chosen: {classifier.option_titles_[chosen]}. {reason} Brier score, which is the mean squared error of "
            "the probabilities on training areas that were held out. A blend averages its members' probabilities."
        ),
    ]
    if classifier.leaked_:
        return [*parts, NO_VALIDATION]
    columns = classifier.option_titles_, classifier.option_briers_, classifier.option_accuracies_
    rows = [(*(column[option] for column in columns), "chosen" if option == chosen else "") for option in order]
    figures = [
        ("Nested cross-validation accuracy", f"{classifier.accuracy_:.2%}"),
        ("Mean class accuracy", shown(float(classifier.mean_class_accuracy_), ".2%")),
    ]
    return [
        *parts,
        TableView(
            Table(["Option", "Brier score", "Held-out accuracy", ""], rows),
            "Selecting the highest of many scores overestimates accuracy. Quote the figures below.",
            ["", ".4f", ".2%"],
        ),
        Figures(figures),
        Text(
            "For these figures the choice was made again for each fold, from the scores on the other folds. Very large "
            "polygons have a limited weight, as in training. The figures are before any smoothing, and describe the "
            "training areas and not the map. Assess the map on independent points." + _optimism(classifier)
        ),
    ]


def _optimism(classifier: AutoClassifier) -> str:
    lone = [name for name, flag in zip(classifier.legend_.names, classifier.optimistic_) if flag]
    return f" The figures are optimistic for {listed(lone)}, whose only area was split spatially." if lone else ""
