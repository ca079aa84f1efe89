"""The random forest part of a report."""

from __future__ import annotations

import numpy as np

from ...classifiers.forest import RandomForest
from ...feedback import Feedback
from ...samples import Samples
from ...table import Table
from ..accuracy import training_matrix
from ..charts import ACCENT, class_bars
from ..document import Figures, Heading, Part, TableView, Text, shown
from . import method_details
from .shared import NO_VALIDATION

CHARTED_BANDS = 25


@method_details.register(RandomForest)
def _details(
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
