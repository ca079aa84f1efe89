"""The reports on change: between two maps, and between two images."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..change.detection import LEGEND, TOLERANCE, DetectedChange
from ..change.matrix import ChangeMatrix
from ..data.tables import Table
from ..runtime.feedback import Feedback
from .accuracy import GROUND_AREAS, OLOFSSON, hectare_format, method_and_sources
from .charts import ACCENT, GREY, MAX_DRAWN, RED, Chart, class_axis, of_the_first, short
from .document import Figures, Heading, Matrix, Part, Report, TableView, Text, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FLOW_CLASSES = 12
MAX_LISTED_CHANGES = 15
MAX_MATRIX_CLASSES = 50
LABEL_ROOM = 0.07  # the least height of a class in the flow chart, as a share of the changed area
ESTIMATE = (
    "These are mapped areas. For areas with 95% intervals, run 'Sampling design' on this map, label its points, and "
    "run 'Area estimate'."
)
MAP_ERRORS = (
    "The errors of both maps appear as change. If each map is 90% correct and their errors are independent, up to 19% "
    "of the unchanged area is mapped as changed, which is often more than the real change. A shift between the maps, "
    "or another pixel size, adds change along every boundary."
)
SPECTRAL_CHANGE = (
    "The map shows where the spectra changed, for any reason. Clouds, shadows, harvests and the season appear too, and "
    "so do edges if the images are not aligned."
)
IRMAD = (
    "Iteratively reweighted multivariate alteration detection (IR-MAD) finds the combinations of each image's bands "
    "that agree best on unchanged pixels. The magnitude is the Mahalanobis distance of their differences from no "
    f"change. Its unit is the noise of unchanged pixels, with a tolerance of {TOLERANCE:.0%} of each band's standard "
    "deviation. No gain or offset of a band affects it."
)
AUTOMATIC = (
    "The threshold splits the magnitudes of a random sample into two groups by 2-means. If that split lies within the "
    "noise, there is no separate group of changed pixels, and a threshold that noise rarely reaches is used."
)
NIELSEN = (
    "Nielsen, A. A. (2007). The regularized iteratively reweighted MAD method for change detection in multi- and "
    "hyperspectral data. IEEE Transactions on Image Processing."
)


def change_matrix_report(result: ChangeMatrix, before: str, after: str, feedback: Feedback) -> Report:
    spec = hectare_format(result.flows.sum())
    figures = _headline(result, result.flows.sum())
    if result.unclassified_hectares:
        figures.append(("Unclassified on either date, ha", shown(result.unclassified_hectares, spec)))
    columns = ["Class", "Before, ha", "After, ha", "Unchanged, ha", "Gain, ha", "Loss, ha", "Net change, ha"]
    rows = [(*row, row[-1] / row[1] if row[1] else None) for row in result.class_table().rows]
    table = Table([*columns, "Net change"], rows)
    caption = "Only pixels that have a class on both dates are counted. The percentage is of the class's earlier area."
    parts: list[Part] = [
        Figures(figures),
        Text(f"{MAP_ERRORS} {ESTIMATE}"),
        Heading("Gains and losses"),
        TableView(table, caption, ["", *[spec] * 5, f"+{spec}", "+.1%"], result.classes.colours),
    ]
    if result.changed_hectares:
        changes = result.flows - np.diag(result.flows.diagonal())
        parts += [_gains_and_losses(result), Heading("Flows"), _flow_chart(result, changes, spec)]
        parts += [Heading("Largest changes"), _largest_changes(result, changes, spec)]
    parts += [Heading("Change matrix"), _matrix(result, spec), *method_and_sources([GROUND_AREAS], [OLOFSSON])]
    return Report("Change matrix", f"Before: {before}. After: {after}.", parts, feedback)


def detection_report(result: DetectedChange, before: str, after: str, feedback: Feedback) -> Report:
    correlations = ", ".join(f"{each:.3f}" for each in result.correlations)
    method = [f"{IRMAD} The canonical correlations are {correlations}.", *[AUTOMATIC] * result.is_automatic]
    method += [f"Bands of '{name}': {', '.join(bands)}." for name, bands in zip((before, after), result.bands)]
    parts = [
        Figures([*_headline(result, result.hectares.sum()), ("Threshold", shown(result.threshold))]),
        Text(f"{SPECTRAL_CHANGE} {ESTIMATE}"),
        Heading("Magnitude"),
        _histogram(result),
        _other_thresholds(result),
        *method_and_sources([*method, GROUND_AREAS], [NIELSEN]),
    ]
    return Report("Detect change", f"Before: {before}. After: {after}.", parts, feedback)


def _headline(result: ChangeMatrix | DetectedChange, total: float) -> list[tuple[str, str]]:
    return [
        ("Changed, ha", shown(result.changed_hectares, hectare_format(total))),
        ("Changed", shown(result.changed_share, ".1%")),
        ("Compared, ha", shown(total, hectare_format(total))),
    ]


def _gains_and_losses(result: ChangeMatrix) -> Chart:
    names, gains, losses = result.classes.names[:MAX_DRAWN], result.gains[:MAX_DRAWN], result.losses[:MAX_DRAWN]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        positions = class_axis(axes, names)
        axes.barh(positions, -losses, color=RED, label="Loss")
        axes.barh(positions, gains, color=ACCENT, label="Gain")
        axes.plot(gains - losses, positions, "D", color="white", mec="black", ms=5, label="Net change")
        axes.use_sticky_edges = False
        axes.set_xlabel("Hectares")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    caption = "A class can gain and lose much area and still have little net change."
    return Chart(draw, caption + of_the_first(len(result.classes)), (7.5, 1 + 0.26 * len(names)))


def _flow_chart(result: ChangeMatrix, changes: np.ndarray, spec: str) -> Chart:
    """A Sankey diagram. Unchanged land is left out, because it would usually hide the changes."""
    names, colours = list(result.classes.names), list(result.classes.colours)
    caption = "The changed area only. Each band is as wide as its area, and has the colour of its earlier class."
    if len(names) > MAX_FLOW_CLASSES:
        kept = np.sort(np.argsort(-result.gains - result.losses, kind="stable")[: MAX_FLOW_CLASSES - 1])
        members = np.eye(len(names))[kept]
        members = np.vstack([members, 1 - members.sum(axis=0)])
        changes = members @ changes @ members.T
        caption += f" The {len(names) - len(kept):,} classes with the least change are combined."
        names, colours = [*(names[each] for each in kept), "Other classes"], [*(colours[each] for each in kept), GREY]
    sizes = np.array([changes.sum(axis=1), changes.sum(axis=0)])
    slots = (sizes > 0) * np.maximum(sizes + 0.02 * changes.sum(), LABEL_ROOM * changes.sum())
    tops = slots.cumsum(axis=1) - (slots + sizes + slots.sum(axis=1, keepdims=True)) / 2
    starts, ends = tops[0][:, None] + changes.cumsum(axis=1) - changes, tops[1] + changes.cumsum(axis=0) - changes

    def draw(figure: Figure) -> None:
        axes, xs = figure.subplots(), np.linspace(0, 1, 40)
        for old, new in sorted(np.argwhere(changes).tolist(), key=lambda pair: changes[pair[0], pair[1]]):
            edge = starts[old, new] + (ends[old, new] - starts[old, new]) * xs**2 * (3 - 2 * xs)
            axes.fill_between(xs, edge, edge + changes[old, new], color=colours[old], alpha=0.55, lw=0)
        for side, (title, outwards, alignment) in enumerate((("From", -1, "right"), ("To", 1, "left"))):
            axes.set_title(title, loc="right" if side else "left", pad=12)
            for each in np.flatnonzero(sizes[side]):
                top, size = tops[side, each], sizes[side, each]
                axes.bar(side, size, 0.03 * outwards, top, align="edge", color=colours[each], ec=GREY, lw=0.4)
                label = f"{short(names[each], 24)}\n{size:{spec}} ha"
                axes.text(side + 0.045 * outwards, top + size / 2, label, ha=alignment, va="center")
        axes.invert_yaxis()
        axes.set_axis_off()

    return Chart(draw, caption, (7.5, max(3.5, 0.6 + 4.6 * slots.sum(axis=1).max() / changes.sum())))


def _largest_changes(result: ChangeMatrix, changes: np.ndarray, spec: str) -> TableView:
    names, pairs = result.classes.names, np.argwhere(changes)
    largest = pairs[np.argsort(-changes[changes > 0], kind="stable")[:MAX_LISTED_CHANGES]].tolist()
    rows = [(names[old], names[new], changes[old, new], changes[old, new] / changes.sum()) for old, new in largest]
    caption = f"The {len(rows)} largest of {len(pairs):,} changes." if len(rows) < len(pairs) else ""
    return TableView(Table(["From", "To", "Area, ha", "Share of the change"], rows), caption, ["", "", spec, ".1%"])


def _matrix(result: ChangeMatrix, spec: str) -> Part:
    names, flows = result.classes.names, result.flows
    if len(names) > MAX_MATRIX_CLASSES:
        return Text(f"A matrix of {len(names):,} classes is too large for this page. The table output has every pair.")
    table = Table(["", *names], [(name, *row) for name, row in zip(names, flows.tolist())])
    shades = flows / flows.sum(axis=1, keepdims=True) * (2 * np.eye(len(names)) - 1)
    caption = "Hectares, with the earlier class in rows. Shading shows the share of the earlier class."
    return Matrix(table, shades, "Before", "After", caption, spec)


def _histogram(result: DetectedChange) -> Chart:
    def draw(figure: Figure) -> None:
        axes, edges = figure.subplots(), np.linspace(0, 3 * result.threshold, 61)
        values, changed = np.minimum(result.magnitudes, edges[-2:].mean()), result.magnitudes > result.threshold
        for chosen, colour, name in zip((~changed, changed), (GREY, RED), LEGEND.names):
            axes.hist(values[chosen], edges.tolist(), color=colour, label=name, log=bool(chosen.any()))
        axes.axvline(result.threshold, color="black", lw=1, label="threshold")
        axes.set(xlabel="Magnitude", ylabel="Pixels (logarithmic scale)")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.tick_params(which="minor", labelleft=False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return Chart(draw, f"A random sample of {len(result.magnitudes):,} pixels. The last bar includes larger values.")


def _other_thresholds(result: DetectedChange) -> TableView:
    thresholds = result.threshold * np.array([0.75, 1, 1.25, 1.5, 2, 3])
    table = Table(["Threshold", "Changed"], [(each, np.mean(result.magnitudes > each)) for each in thresholds])
    return TableView(table, "The share of the sample that other values of 'Threshold' would map.", [".2f", ".1%"])
