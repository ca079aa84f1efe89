"""The report on how well the training classes can be told apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..features.separability import GOOD, MEASURES, POOR, Separability
from ..feedback import Feedback
from ..table import Table
from .charts import ACCENT, Chart, class_axis, short
from .document import Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MATRIX_CLASSES, LISTED_PAIRS, CHARTED_PAIRS, ADVISED_PAIRS = 40, 200, 12, 10
TITLES = ("Euclidean", "Mahalanobis", "B", "JM", "D", "TD", "Error bound", "Error estimate")
FORMATS = ("", "", ".4g", ".2f", ".3f", ".3f", ".4g", ".3f", ".2%", ".2%")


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
