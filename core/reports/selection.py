"""The report on how well the training classes can be told apart.

The report of a band search.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.tables import Table
from ..features.separability import GOOD, MEASURES, POOR, Separability, jeffries_matusita
from ..model_selection.band_search import Selection, least_error
from ..model_selection.subset_scores import Subset
from ..runtime.feedback import Feedback
from .charts import ACCENT, Chart, class_axis, class_bars, short
from .document import Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MATRIX_CLASSES, LISTED_PAIRS, CHARTED_PAIRS, ADVISED_PAIRS = 40, 200, 12, 10
TITLES = ("Euclidean", "Mahalanobis", "B", "JM", "D", "TD", "Error bound", "Error estimate")
FORMATS = ("", "", ".4g", ".2f", ".3f", ".3f", ".4g", ".3f", ".2%", ".2%")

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


def separability_summary(found: Separability) -> str:
    pairs, distances = found.pairs(), found.jeffries_matusita
    overlapping = np.count_nonzero(np.triu(distances < GOOD, 1))
    text = (
        f"The hardest pair is {_named(found, pairs[0])}, with a Jeffries-Matusita distance of "
        f"{distances[pairs[0]]:.3f} out of 2. Pairs under {GOOD}: {overlapping:,} of {len(pairs):,}."
    )
    if found.leakage:
        text += f" The distances describe only these samples, and no error is given. {found.leakage}"
    return text


def separability_report(found: Separability, image_name: str, feedback: Feedback) -> Report:
    pairs = found.pairs()
    figures = [
        ("Least Jeffries-Matusita", f"{found.jeffries_matusita[pairs[0]]:.3f}"),
        ("Error between that pair", shown(found.error_estimate[pairs[0]], ".2%")),
        ("Classes", str(len(found.legend))),
        ("Bands", str(len(found.band_names))),
    ]
    advice: list[Part] = [] if found.leakage else [Heading("What to do"), Bullets(_advice(found, pairs))]
    parts: list[Part] = [
        Figures(figures),
        Text(separability_summary(found)),
        *advice,
        Heading("Jeffries-Matusita distances"),
        _matrix(found, pairs),
        Heading("Pairs, the hardest first"),
        *([] if found.leakage else [_error_chart(found, pairs[:CHARTED_PAIRS])]),
        _pair_table(found, pairs),
        Text(
            "Every figure takes each class as one Gaussian, and describes the training areas and not the map. "
            "Errors are between the two classes alone, with equal priors. Few or small areas make classes look "
            "better separated than they are."
        ),
        Heading("Training data"),
        TableView(
            Table(["Class", "Pixels"], list(zip(found.legend.names, found.counts))), colours=found.legend.colours
        ),
        Text(f"Bands: {', '.join(found.band_names)}."),
    ]
    return Report("Class separability", f"Image: {image_name}", parts, feedback)


def _named(found: Separability, pair: tuple[int, int]) -> str:
    return f"'{found.legend.names[pair[0]]}' and '{found.legend.names[pair[1]]}'"


def _advice(found: Separability, pairs: list[tuple[int, int]]) -> list[str]:
    distances = found.jeffries_matusita
    weak = [pair for pair in pairs if distances[pair] < GOOD]
    if not weak:
        return [f"Nothing. Every pair is well separated, at {GOOD} or more."]
    merge = [pair for pair in weak if distances[pair] < POOR]
    remedies = [
        ("Merge", merge, "These bands barely tell them apart. If both are needed, add bands or dates."),
        ("Redraw", weak[len(merge) :], "They overlap, so keep their areas away from edges and mixed cover."),
    ]
    advice = [f"{verb} {_listed_pairs(found, some)}. {why}" for verb, some, why in remedies if some]
    culprit = int(found.error_estimate.sum(axis=0).argmax())
    if sum(culprit in pair for pair in weak) > 1:
        advice.append(
            f"Start with '{found.legend.names[culprit]}', which is confused the most. If it has spectral subclasses, "
            "train each as its own class, and join them on the map with 'Merge classes'."
        )
    return advice


def _listed_pairs(found: Separability, pairs: list[tuple[int, int]]) -> str:
    named = [f"{_named(found, pair)} ({found.jeffries_matusita[pair]:.2f})" for pair in pairs[:ADVISED_PAIRS]]
    return "; ".join(named) + (f"; and {len(pairs) - len(named):,} more" if len(pairs) > len(named) else "")


def _matrix(found: Separability, pairs: list[tuple[int, int]]) -> Matrix:
    order = list(dict.fromkeys(position for pair in pairs for position in pair))[:MATRIX_CLASSES]
    names, distances = [found.legend.names[each] for each in order], found.jeffries_matusita[np.ix_(order, order)]
    rows = [[name, *row[:place], "", *row[place + 1 :]] for place, (name, row) in enumerate(zip(names, distances))]
    shades = np.where(distances < GOOD, -np.interp(distances, [POOR, GOOD], [1, 0.15]), 0.3)
    np.fill_diagonal(shades, 0)
    caption = (
        f"From 0 (alike) to 2 (apart), with the hardest pair first. Red is under {GOOD}, and darkest under {POOR}."
    )
    if len(order) < len(found.legend):
        caption += f" These are the {len(order)} hardest classes."
    return Matrix(Table(["Class", *names], rows), shades, "Class", "Against", caption, ".3f")


def _pair_table(found: Separability, pairs: list[tuple[int, int]]) -> TableView:
    names, measures = found.legend.names, [getattr(found, name) for name in MEASURES]
    rows = [[names[a], names[b], *(each[a, b] for each in measures)] for a, b in pairs[:LISTED_PAIRS]]
    caption = "B is Bhattacharyya, JM Jeffries-Matusita (0 to 2), D divergence and TD transformed divergence (0 to 2)."
    if len(pairs) > LISTED_PAIRS:
        caption += f" These are the {LISTED_PAIRS} hardest of {len(pairs):,} pairs, and the table output has all."
    return TableView(Table(["Class", "Against", *TITLES], rows), caption, FORMATS)


def _error_chart(found: Separability, pairs: list[tuple[int, int]]) -> Chart:
    def draw(figure: Figure) -> None:
        axes, names, cells = figure.subplots(), found.legend.names, tuple(np.transpose(pairs))
        places = class_axis(axes, [f"{short(names[a], 12)} / {short(names[b], 13)}" for a, b in pairs])
        axes.barh(places, 100 * found.error_bound[cells], color="#c9d8e6", label="Bhattacharyya bound")
        axes.barh(places, 100 * found.error_estimate[cells], color=ACCENT, label="Estimate")
        axes.set_xlabel("Probability of error, %")
        axes.legend(loc="lower right")

    return Chart(draw, "The error between the classes of the hardest pairs.", (7.5, 1 + 0.26 * len(pairs)))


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
