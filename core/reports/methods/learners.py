"""The random forest part of a report.

The neural network's part of a report.

The support vector machine's part of a report.

The nearest neighbours' part of a report.

What the automatic classifier tried, and why it chose.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...data.samples import Samples
from ...data.tables import Table
from ...estimators.forest.classifier import RandomForest
from ...estimators.neighbours import NearestNeighbours
from ...estimators.network import NeuralNetwork
from ...estimators.svm import SupportVectorMachine
from ...model_selection.automatic import AS_GOOD, AutoClassifier
from ...runtime.errors import listed
from ...runtime.feedback import Feedback
from ..accuracy import training_matrix
from ..charts import ACCENT, Chart, class_bars
from ..document import Figures, Heading, Matrix, Part, TableView, Text, shown
from . import method_details
from .rules import NO_VALIDATION

if TYPE_CHECKING:
    from matplotlib.figure import Figure


CHARTED_BANDS = 25


@method_details.register(RandomForest)
def _forest_details(
    forest: RandomForest, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    figures = [
        ("Trees", f"{forest.trees:,}"),
        ("Leaves in a tree", f"{forest.leaf_count / forest.trees:,.0f}"),
        ("Bands per split", str(forest.tried_bands)),
    ]
    validation = [NO_VALIDATION] if forest.leaked_ else _out_of_bag(forest)
    return [Heading("The forest"), Figures(figures), *validation, *_importance(forest, band_names)]


def _out_of_bag(forest: RandomForest) -> list[Part]:
    legend, counts = forest.legend_, forest.out_of_bag_
    judged = counts.sum(axis=0)
    rows = list(zip(legend.names, forest.weights_, judged, 1 - np.diag(counts) / judged))
    table = Table(["Class", "Weight of a vote", "Pixels judged", "Out-of-bag error"], rows)
    figures = [
        ("Out-of-bag error", shown(forest.out_of_bag_error_, ".2%")),
        ("Out-of-bag mean class accuracy", shown(forest.out_of_bag_matrix_.mean_class_accuracy, ".2%")),
    ]
    return [
        Figures(figures),
        Text(
            "Out of bag, each training pixel is judged by just the trees that never saw it. Those trees did see its "
            "neighbours in the same polygon, so the map's error is higher. Cross-validate by polygon for a fairer "
            "figure, and report accuracy from independent reference data."
        ),
        TableView(table, formats=["", ".3g", "", ".2%"], colours=legend.colours),
        training_matrix(forest.out_of_bag_matrix_),
    ]


def _importance(forest: RandomForest, band_names: tuple[str, ...]) -> list[Part]:
    order = np.argsort(-forest.importances_, kind="stable")
    names, shares = [band_names[position] for position in order], forest.importances_[order]
    top = slice(CHARTED_BANDS)
    return [
        Heading("Band importance"),
        Text(
            "A band's share of the Gini impurity that all the splits removed. Correlated bands divide their share, "
            "and a band with many distinct values gains a little by chance."
        ),
        class_bars(names[top], 100 * shares[top], [ACCENT], "Importance, %", "The most important bands."),
        TableView(Table(["Band", "Importance"], list(zip(names, shares))), formats=["", ".2%"]),
    ]


@method_details.register(NeuralNetwork)
def _network_details(
    network: NeuralNetwork, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    figures = [
        ("Layers", " – ".join(map(str, network.sizes))),
        ("Weights", f"{len(network.weights_):,}"),
        ("Training steps", f"{network.steps_[network.best_check_]:,}"),
    ]
    if network.leaked_:
        return [Heading("The network"), Figures(figures), NO_VALIDATION]
    figures.append(("Held-out error", f"{network.held_out_errors_[network.best_check_]:.1%}"))
    return [
        Heading("The network"),
        Figures(figures),
        Text(
            "The network learnt from all groups, and was kept as it stood when its copies did best on the groups "
            f"held out from them. Losses and errors follow the class balance ({network.balance}). They describe the "
            "training areas and not the map, and they chose when to stop, so they are optimistic."
        ),
        Chart(partial(_draw_curve, network), "The learning curve. The dashed line marks the network that was kept."),
    ]


def _draw_curve(network: NeuralNetwork, figure: Figure) -> None:
    losses, errors = figure.subplots(1, 2)
    losses.plot(network.steps_, network.training_losses_, ".-", color="#8a939e", label="Training pixels")
    losses.plot(network.steps_, network.held_out_losses_, ".-", color=ACCENT, label="Held-out groups")
    losses.legend()
    errors.plot(network.steps_, 100 * network.held_out_errors_, ".-", color=ACCENT)
    for axes, label in ((losses, "Loss (Brier score)"), (errors, "Held-out error, %")):
        axes.axvline(network.steps_[network.best_check_], color="#444", linestyle="--", linewidth=1)
        axes.set(xlabel="Training steps", ylabel=label)
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
        axes.grid(axis="y")


@method_details.register(SupportVectorMachine)
def _svm_details(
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


@method_details.register(NearestNeighbours)
def _neighbours_details(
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


@method_details.register(AutoClassifier)
def _automatic_details(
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
