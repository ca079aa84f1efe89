"""Reports on class separability and on band searches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.tables import Table
from ..features.separability import GOOD, MEASURES, POOR, Separability, jeffries_matusita
from ..model_selection.band_search import Selection, lowest_error
from ..model_selection.subset_scores import Subset
from ..runtime.errors import counted
from ..runtime.feedback import Feedback
from .charts import ACCENT, BandAxis, Chart, band_labels, class_axis, class_bars, short
from .document import Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MATRIX_CLASSES, LISTED_PAIRS, CHARTED_PAIRS, ADVISED_PAIRS = 40, 200, 12, 10
MEASURE_TITLES = ("Euclidean", "Mahalanobis", "B", "JM", "D", "TD", "Error bound", "Error estimate")
PAIR_FORMATS = ("", "", ".4g", ".2f", ".3f", ".3f", ".4g", ".3f", ".2%", ".2%")
PALE = "#c9d8e6"

LISTED_SUBSETS, CHARTED_BANDS = 20, 24
CRITERIA = {
    "error": "cross-validated error, and then by the Bhattacharyya distance of their least separable pair of classes",
    "worst pair": "the Bhattacharyya distance of their least separable pair of classes",
    "hardest pair": "the Bhattacharyya distance of the pair of classes that is least separable on all bands",
    "all pairs": "a soft minimum of the Bhattacharyya distances B of all pairs of classes: -ln(mean(exp(-B)))",
}
WEIGHTED = "Some polygons are much larger than others, so their weight in the errors is limited, as it is in training."
FEWER_FOLDS = "To save time, each fold was trained on half of the training areas, so this error may be a little high."
SEARCH_CAVEAT = (
    "Selecting the lowest of many errors underestimates the true error. The tables and the chart therefore show only "
    "how much each subset's error exceeds the lowest. The distances are optimistic, because the same samples were used "
    "to choose the bands. To report the accuracy of a map, use independent reference data."
)


def separability_summary(found: Separability) -> str:
    pairs, distances = found.pairs(), found.jeffries_matusita
    overlapping = np.count_nonzero(np.triu(distances < GOOD, 1))
    text = (
        f"The least separable pair is {_named(found, pairs[0])}, with a Jeffries-Matusita distance of "
        f"{distances[pairs[0]]:.3f} out of 2. Number of pairs with a distance below {GOOD}: {overlapping:,} of "
        f"{len(pairs):,}."
    )
    if found.leakage:
        text += f" The distances describe only these samples, and no error is given. {found.leakage}"
    return text


def separability_report(found: Separability, image_name: str, feedback: Feedback) -> Report:
    pairs = found.pairs()
    figures = [
        ("Lowest Jeffries-Matusita distance", f"{found.jeffries_matusita[pairs[0]]:.3f}"),
        ("Error between these two classes", shown(found.error_estimate[pairs[0]], ".2%")),
        ("Classes", str(len(found.legend))),
        ("Bands", str(len(found.band_names))),
    ]
    advice: list[Part] = [] if found.leakage else [Heading("Advice"), Bullets(_advice(found, pairs))]
    parts: list[Part] = [
        Figures(figures),
        Text(separability_summary(found)),
        *advice,
        Heading("Jeffries-Matusita distances"),
        _matrix(found, pairs),
        Heading("Pairs of classes, the least separable first"),
        *([] if found.leakage else [_error_chart(found, pairs[:CHARTED_PAIRS])]),
        _pair_table(found, pairs),
        Text(
            "All figures model each class as one Gaussian distribution. They describe the training areas, not the map. "
            "Each error is for the two classes alone, with equal priors. If the training areas are few or small, the "
            "classes appear better separated than they are."
        ),
        Heading("Training data"),
        TableView(
            Table(["Class", "Pixels"], list(zip(found.legend.names, found.counts))), colours=found.legend.colours
        ),
        Text(f"Bands: {', '.join(found.band_names)}."),
    ]
    return Report("Class separability", f"Image: {image_name}", parts, feedback)


def selection_summary(found: Selection) -> str:
    chosen = found.chosen
    return (
        f"Chose {chosen.size} of {counted(len(found.band_names), 'band')}: {found.numbers_of(chosen)} "
        f"({found.names_of(chosen)}). {_validation(found)} The Bhattacharyya distance of {_pair(found, chosen)} is "
        f"{chosen.distance:.3f}. This distance is optimistic, because the same samples were used to choose the bands."
    )


def selection_report(found: Selection, image_name: str, feedback: Feedback) -> Report:
    chosen = found.chosen
    figures = [("Chosen bands", found.numbers_of(chosen).replace(",", ", "))]
    if found.validation:
        figures += [
            ("Nested cross-validation error", shown(found.score, ".2%")),
            ("Mean class accuracy", shown(found.validation.mean_class_accuracy, ".2%")),
        ]
    figures.append(("Lowest Jeffries-Matusita distance", f"{jeffries_matusita(chosen.distance):.3f}"))
    figures.append(("Subsets scored", f"{found.tried:,}"))
    method = (
        f"Chosen: {found.names_of(chosen)}. Subsets are ranked by {CRITERIA[found.criterion]}. The errors are those "
        f"of the classifier '{found.classifier}' in {found.folds} folds. No group of training pixels is split "
        "between folds."
    )
    best_subsets = next(ranked for ranked in found.by_size if ranked[0] is chosen)[:LISTED_SUBSETS]
    parts: list[Part] = [Figures(figures), Text(method), Text(_validation(found)), Text(SEARCH_CAVEAT)]
    if found.validation:
        rows = list(zip(found.legend.names, found.validation.reference_totals, found.validation.producers_accuracy))
        table = Table(["Class", "Training pixels", "Producer's accuracy"], rows)
        caption = "The accuracy of each class in the nested cross-validation."
        parts.append(TableView(table, caption, ["", "", ".2%"], found.legend.colours))
    if len(found.by_size) > 1:
        parts += _sizes(found)
    parts += [
        Heading(f"The best subsets of {counted(chosen.size, 'band')}"),
        _subset_table(found, best_subsets, "Rank"),
    ]
    if len(best_subsets) > 1 and chosen.size > 1:
        parts.append(_band_use(found, best_subsets))
    return Report(found.search, f"Image: {image_name}", parts, feedback)


def _named(found: Separability, pair: tuple[int, int]) -> str:
    return f"'{found.legend.names[pair[0]]}' and '{found.legend.names[pair[1]]}'"


def _advice(found: Separability, pairs: list[tuple[int, int]]) -> list[str]:
    distances = found.jeffries_matusita
    weak = [pair for pair in pairs if distances[pair] < GOOD]
    if not weak:
        return [f"No change is needed. Every pair is well separated, with a distance of {GOOD} or more."]
    merge = [pair for pair in weak if distances[pair] < POOR]
    remedies = [
        ("Merge", merge, "They are almost the same in these bands. If you need both classes, add bands or dates."),
        ("Redraw", weak[len(merge) :], "Their values overlap. Draw their areas away from edges and mixed land cover."),
    ]
    advice = [f"{verb} {_listed_pairs(found, some)}. {why}" for verb, some, why in remedies if some]
    most_confused = int(found.error_estimate.sum(axis=0).argmax())
    if sum(most_confused in pair for pair in weak) > 1:
        advice.append(
            f"Start with '{found.legend.names[most_confused]}', which is most often confused with other classes. If it "
            "has spectral subclasses, train each as a separate class, and then combine them with 'Merge classes'."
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
        "From 0 (identical) to 2 (fully separated), with the least separable pair first. "
        f"Distances below {GOOD} are red, and those below {POOR} are darkest."
    )
    if len(order) < len(found.legend):
        caption += f" Only the {len(order)} least separable classes are shown."
    return Matrix(Table(["Class", *names], rows), shades, "Class", "Other class", caption, ".3f")


def _pair_table(found: Separability, pairs: list[tuple[int, int]]) -> TableView:
    names, measures = found.legend.names, [getattr(found, name) for name in MEASURES]
    rows = [[names[a], names[b], *(each[a, b] for each in measures)] for a, b in pairs[:LISTED_PAIRS]]
    caption = (
        "B is the Bhattacharyya distance, JM is the Jeffries-Matusita distance (0 to 2), D is the divergence, and TD "
        "is the transformed divergence (0 to 2)."
    )
    if len(pairs) > LISTED_PAIRS:
        caption += (
            f" Only the first {LISTED_PAIRS} of {len(pairs):,} pairs are shown. The table output has all of them."
        )
    return TableView(Table(["Class", "Other class", *MEASURE_TITLES], rows), caption, PAIR_FORMATS)


def _error_chart(found: Separability, pairs: list[tuple[int, int]]) -> Chart:
    def draw(figure: Figure) -> None:
        axes, names, cells = figure.subplots(), found.legend.names, tuple(np.transpose(pairs))
        places = class_axis(axes, [f"{short(names[a], 12)} / {short(names[b], 13)}" for a, b in pairs])
        axes.barh(places, 100 * found.error_bound[cells], color=PALE, label="Bhattacharyya bound")
        axes.barh(places, 100 * found.error_estimate[cells], color=ACCENT, label="Estimate")
        axes.set_xlabel("Probability of error, %")
        axes.legend(loc="lower right")

    return Chart(draw, "The probability of error for the least separable pairs.", (7.5, 1 + 0.26 * len(pairs)))


def _validation(found: Selection) -> str:
    if found.validation:
        sentences = [
            f"With the search repeated in each of {found.nested_folds} folds, the cross-validated error is "
            f"{found.score:.2%}, and the mean class accuracy is {found.validation.mean_class_accuracy:.2%}."
        ]
        if found.weighted:
            sentences.append(WEIGHTED)
        if found.nested_folds < found.folds:
            sentences.append(FEWER_FOLDS)
        return " ".join(sentences)
    if found.leakage:
        return f"No error is given. {found.leakage}"
    return "To estimate the accuracy, run 'Cross-validate' on all bands, and choose this search in BAND_STEP."


def _pair(found: Selection, subset: Subset) -> str:
    return " / ".join(found.legend.names[position] for position in subset.pair)


def _sizes(found: Selection) -> list[Part]:
    best = lowest_error(found.leaders)
    text = (
        f"The error is lowest with {counted(best.size, 'band')}, and its standard error is {best.standard_error:.2%}. "
        f"The smallest subset within one standard error of it has {counted(found.chosen.size, 'band')}."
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
        axes.set(xlabel="Number of bands", ylabel="Excess error, percentage points")
        axes.locator_params(axis="x", integer=True)
        axes.grid(axis="y")
        axes.legend()

    return Chart(draw, "The error of the best subset of each size, with one standard error on either side.")


def _subset_table(found: Selection, subsets: Sequence[Subset], first: str) -> TableView:
    lowest = lowest_error(found.ranked()).error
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
    columns = [first, "Band numbers", "Excess error", "Standard error", "Least separable pair", "Bhattacharyya", "JM"]
    caption = (
        "Excess error is the subset's error minus the lowest error. Both distances are those of the least separable "
        "pair of classes. JM is the Jeffries-Matusita distance, from 0 to 2."
    )
    return TableView(Table(columns, rows), caption, ["", "", ".2%", ".2%", "", ".3f", ".3f"])


def _band_use(found: Selection, best_subsets: Sequence[Subset]) -> Chart:
    uses = np.bincount(np.ravel([each.positions for each in best_subsets]), minlength=len(found.band_names))
    percentages, axis = 100 * uses / len(best_subsets), "Share of the subsets, %"
    colours = np.where(np.isin(np.arange(len(uses)), found.positions), ACCENT, PALE)
    caption = "How often each band occurs in these subsets. The chosen bands are dark."
    bands = BandAxis(found.band_names, found.wavelengths)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.vlines(found.wavelengths, 0, percentages, colors=colours.tolist(), linewidth=4)
        bands.draw(axes)
        axes.set(ylabel=axis, ylim=(0, 104))
        axes.grid(axis="y")

    if bands.has_wavelengths:
        return Chart(draw, caption)
    order = np.argsort(-uses, kind="stable")[:CHARTED_BANDS]
    order = order[uses[order] > 0]
    labels = band_labels(found.band_names)
    names = [f"{found.band_numbers[position]}: {labels[position]}" for position in order]
    return class_bars(names, percentages[order], colours[order].tolist(), axis, caption)
