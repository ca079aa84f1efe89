"""The report of a band search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..features.selection.judge import Subset
from ..features.selection.result import Selection, least_error
from ..features.separability import jeffries_matusita
from ..feedback import Feedback
from ..table import Table
from .charts import ACCENT, Chart, class_bars
from .document import Figures, Heading, Part, Report, TableView, Text, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LISTED, CHARTED_BANDS = 20, 24
RULES = {
    "error": "cross-validated error, and then by the Bhattacharyya distance of their hardest pair of classes",
    "worst pair": "the Bhattacharyya distance of their hardest pair of classes",
    "hardest pair": "the Bhattacharyya distance of the pair of classes that is hardest on all bands",
    "all pairs": "a soft minimum of all pairs' Bhattacharyya distances, -ln mean exp(-B)",
}
SCOPE = (
    "The lowest of many errors is too low, so the tables and the chart show only how far each subset's error is above "
    "the lowest. The distances are optimistic, because the same samples chose the bands. "
    "Report the accuracy of a map from independent reference data."
)


def selection_summary(found: Selection) -> str:
    chosen = found.chosen
    return (
        f"Chose {chosen.size} of {len(found.band_names)} bands: {found.numbers_of(chosen)} ({found.names_of(chosen)}). "
        f"The Bhattacharyya distance of {_pair(found, chosen)} is {chosen.distance:.3f}, which is optimistic because "
        f"the same samples chose the bands. {_validation(found)}"
    )


def _validation(found: Selection) -> str:
    if found.validation:
        return (
            f"With the search repeated in each fold, the cross-validated error is {found.score:.2%}, and mean class "
            f"accuracy is {found.validation.mean_class_accuracy:.2%}."
        )
    if found.leakage:
        return f"No error is given. {found.leakage}"
    return "To estimate the accuracy, run 'Cross-validate' on all the bands, with this search as its BAND_STEP."


def selection_report(found: Selection, image_name: str, feedback: Feedback) -> Report:
    chosen = found.chosen
    figures = [("Chosen bands", found.numbers_of(chosen).replace(",", ", "))]
    if found.validation:
        figures += [
            ("Nested cross-validation error", shown(found.score, ".2%")),
            ("Mean class accuracy", shown(found.validation.mean_class_accuracy, ".2%")),
        ]
    figures += [("Hardest pair's JM", f"{jeffries_matusita(chosen.distance):.3f}")]
    figures += [("Subsets scored", f"{found.tried:,}")]
    method = (
        f"The chosen bands are {found.names_of(chosen)}. Subsets are ranked by {RULES[found.criterion]}. Errors are "
        f"those of {found.classifier.lower()} in {found.folds} folds that never split a group of training pixels."
    )
    rivals = next(ranked for ranked in found.by_size if ranked[0] is chosen)[:LISTED]
    parts: list[Part] = [Figures(figures), Text(method), Text(_validation(found)), Text(SCOPE)]
    parts += _sizes(found) if len(found.by_size) > 1 else []
    parts += [Heading(f"The best subsets of size {chosen.size}"), _subset_table(found, rivals, "Rank")]
    parts += [_band_use(found, rivals)] if len(rivals) > 1 and chosen.size > 1 else []
    return Report(found.search, f"Image: {image_name}", parts, feedback)


def _pair(found: Selection, subset: Subset) -> str:
    return " / ".join(found.legend.names[position] for position in subset.pair)


def _sizes(found: Selection) -> list[Part]:
    best = least_error(found.leaders)
    text = (
        f"The error is lowest at size {best.size}, with a standard error of "
        f"{best.standard_error:.2%}. The smallest size within one standard error of it is {found.chosen.size}."
    )
    return [
        Heading("How many bands"),
        Text(text),
        _size_chart(found, best),
        _subset_table(found, found.leaders, "Size"),
    ]


def _size_chart(found: Selection, best: Subset) -> Chart:
    def draw(figure: Figure) -> None:
        axes, chosen = figure.subplots(), found.chosen
        sizes, errors, spreads = np.transpose([(each.size, each.error, each.standard_error) for each in found.leaders])
        axes.errorbar(
            sizes, 100 * (errors - best.error), 100 * spreads, color=ACCENT, marker="o", markersize=4, capsize=2
        )
        limit = 100 * best.standard_error
        axes.axhline(limit, color="#8793a1", linestyle="--", linewidth=1, label="One standard error")
        excess = 100 * (chosen.error - best.error)
        axes.plot(chosen.size, excess, "o", color="#d1392e", markersize=9, zorder=3, label="Chosen")
        axes.set(xlabel="Number of bands", ylabel="Error above the lowest, points")
        axes.locator_params(axis="x", integer=True)
        axes.grid(axis="y")
        axes.legend()

    return Chart(draw, "The error of the best subset of each size, with one standard error on either side.")


def _subset_table(found: Selection, subsets: Sequence[Subset], first: str) -> TableView:
    lowest = least_error(found.ranked()).error
    rows = [
        [
            each.size if first == "Size" else rank,
            found.numbers_of(each).replace(",", ", ") + (" (chosen)" if each is found.chosen else ""),
            each.error - lowest,
            each.standard_error,
            _pair(found, each),
            each.distance,
            float(jeffries_matusita(each.distance)),
        ]
        for rank, each in enumerate(subsets, 1)
    ]
    columns = [first, "Band numbers", "Excess error", "Standard error", "Hardest pair", "Bhattacharyya", "JM"]
    caption = "Excess error is above the lowest. JM is the hardest pair's Jeffries-Matusita distance, from 0 to 2."
    return TableView(Table(columns, rows), caption, ["", "", ".2%", ".2%", "", ".3f", ".3f"])


def _band_use(found: Selection, rivals: Sequence[Subset]) -> Chart:
    uses = np.bincount(np.ravel([each.positions for each in rivals]))
    order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)][:CHARTED_BANDS].tolist()
    colours = [ACCENT if position in found.chosen.positions else "#c9d8e6" for position in order]
    names = [f"{found.band_numbers[position]}: {found.band_names[position]}" for position in order]
    caption = "How often each band is in those subsets. The chosen ones are dark."
    return class_bars(names, 100 * uses[order] / len(rivals), colours, "Share of the subsets, %", caption)
