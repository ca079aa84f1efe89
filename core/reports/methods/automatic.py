"""The report section of the automatic classifier: what it chose, why, and how accurate that was."""

from __future__ import annotations

import numpy as np

from ...data.tables import Table
from ...estimators.distilled import DistilledBlend
from ...model_selection.automatic import AutoClassifier
from ...model_selection.blending import USUAL_SHARE
from ...model_selection.candidates import BRIER_TOLERANCE
from ...model_selection.cross_validation import TOO_CLOSE
from ...runtime.errors import listed
from ..charts import BandAxis
from ..document import Bullets, Figures, Heading, Part, TableView, Text, shown
from . import NO_VALIDATION, method_section

CLEAR_DIFFERENCE = 0.075  # from the usual weight
FEW_LEFT = 0.5  # of a class's training pixels


@method_section.register(AutoClassifier)
def _automatic(classifier: AutoClassifier, bands: BandAxis, diagnostics: None) -> list[Part]:
    if classifier.blend_:
        return [*_blend(classifier, classifier.blend_), *_blend_accuracy(classifier)]
    chosen, order = int(classifier.chosen_option_), np.argsort(classifier.option_briers_, kind="stable")
    reason = (
        "It has the lowest"
        if chosen == order[0]
        else f"It is the fastest option within {BRIER_TOLERANCE} of the lowest"
    )
    parts: list[Part] = [
        Heading("Chosen classifier"),
        Text(
            f"Chosen: {classifier.option_titles_[chosen]}. {reason} Brier score, which is the mean squared error of "
            "the probabilities on training areas that were held out. A blend averages the probabilities of its "
            "classifiers."
        ),
    ]
    if classifier.leaked_:
        return [*parts, NO_VALIDATION]
    columns = classifier.option_titles_, classifier.option_briers_, classifier.option_accuracies_
    rows = [(*(column[option] for column in columns), "chosen" if option == chosen else "") for option in order]
    caption = (
        "Selecting the highest of many scores overestimates accuracy. Report the nested cross-validation figures above."
    )
    return [
        *parts,
        _figures(classifier),
        Text(
            "For these figures, the choice was repeated for each fold, using only the scores on the other folds. "
            "Very large polygons have a limited weight, as in training. The figures do not include smoothing. They "
            f"describe the training areas and not the map. Assess the map on independent points.{_optimism(classifier)}"
        ),
        TableView(Table(["Option", "Brier score", "Held-out accuracy", ""], rows), caption, ["", ".4f", ".2%"]),
    ]


def _blend(classifier: AutoClassifier, blend: DistilledBlend) -> list[Part]:
    share, distinct = blend.mixing
    if share < USUAL_SHARE - CLEAR_DIFFERENCE:
        reason = "Context has more weight, because it was clearly better on training areas that were held out."
    elif share > USUAL_SHARE + CLEAR_DIFFERENCE:
        reason = "The pixel has more weight, because context added little on training areas that were held out."
    else:
        reason = "The weights are about equal, because held-out training areas gave no clear reason to prefer either."
    items = [
        "Each pixel was classified twice: from its own band values, and from its context, which is the mean values "
        f"and the texture up to {classifier.reach} pixels away. Each time, a small neural network imitates two slower "
        "classifiers: extremely randomised trees and kernel ridge regression.",
        f"The results were blended, with {classifier.option_titles_[int(classifier.chosen_option_)]}. {reason}",
    ]
    if distinct.any():
        names = listed(np.array(classifier.legend_.names)[distinct].tolist())
        items.append(
            "Context and smoothing are ignored where the band values alone clearly show one of these classes in three "
            f"or more connected pixels: {names}. This keeps thin features such as rivers."
        )
    return [Heading("What was chosen, and why"), Bullets(items)]


def _blend_accuracy(classifier: AutoClassifier) -> list[Part]:
    heading, legend = Heading("Accuracy on the training areas"), classifier.legend_
    if classifier.leaked_:
        return [heading, NO_VALIDATION]
    if np.isnan(classifier.accuracy_):
        return [heading, Text(TOO_CLOSE.format(classifier.reach))]
    text = (
        "The whole model, with its blend and smoothing, was made again for each fold of the training areas. It was "
        f"trained only on pixels more than {classifier.reach} pixels from those that it was tested on. This left on "
        f"average {float(classifier.training_share_):.0%} of a class's pixels for training"
        f"{', which lowers the figures' if classifier.training_share_ < FEW_LEFT else ''}. "
        "They describe the training areas and not the map, whose edges and mixed pixels are harder. Assess the map on "
        f"independent points.{_optimism(classifier)}"
    )
    accuracies = classifier.class_accuracies_
    caption = "A class is undefined if its areas are too close together to be tested." * bool(
        np.isnan(accuracies).any()
    )
    table = Table(["Class", "Held-out pixels that were classified correctly"], list(zip(legend.names, accuracies)))
    return [heading, _figures(classifier), Text(text), TableView(table, caption, ["", ".1%"], legend.colours)]


def _figures(classifier: AutoClassifier) -> Figures:
    figures = [
        ("Nested cross-validation accuracy", f"{classifier.accuracy_:.2%}"),
        ("Mean class accuracy", shown(float(classifier.mean_class_accuracy_), ".2%")),
    ]
    return Figures(figures)


def _optimism(classifier: AutoClassifier) -> str:
    names = [name for name, flag in zip(classifier.legend_.names, classifier.optimistic_) if flag]
    return f" The figures are optimistic for {listed(names)}, whose only area was split spatially." if names else ""
