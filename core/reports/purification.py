"""The report on purifying training samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..errors import listed
from ..feedback import Feedback
from ..table import Table
from ..training.purification import EDGE, KEPT, MISLABELLED, MIXED, OUTLIER, REASONS, Purification
from .charts import MOST_DRAWN, Chart, class_axis, of_the_first
from .document import Bullets, Figures, Heading, Part, Report, TableView, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REASON_COLOURS = ("#c9d3dd", "#8793a1", "#7b3294", "#d1392e", "#e0a526", "#2b6ca3")
NOTABLE_SHARE = 0.1
WORST_POLYGONS = 15
MEANINGS = (
    "Edge: within the trimmed border of a polygon.",
    "Mislabelled polygon: the whole polygon is typical of another class and foreign to its own.",
    "Mislabelled: at least two thirds of the most similar pixels belong to one other class.",
    "Mixed: few of the most similar pixels share its class, and no one class has two thirds of them.",
    "Outlier: far from its class, with no classmates near it.",
)
CAUTION = (
    "Purifying removes the hard pixels, so cross-validation on the kept points will look better whether or not the "
    "map is. Compare maps on independent reference data, and never purify that."
)


def purification_report(result: Purification, layer_name: str, feedback: Feedback) -> Report:
    legend, present = result.samples.present().legend, result.samples.counts() > 0
    counts = result.counts()[present]
    rows = [[name, sum(row), *row, 1 - row[KEPT] / sum(row)] for name, row in zip(legend.names, counts.tolist())]
    table = Table(["Class", "Pixels", *map(str.capitalize, REASONS), "Removed"], rows)
    figures = [("Pixels", f"{counts.sum():,}"), ("Kept", f"{result.keep.sum():,}")]
    parts: list[Part] = [
        Figures([*figures, ("Removed", f"{1 - result.keep.mean():.1%}")]),
        Heading("What to do"),
        Bullets([*_advice(result), CAUTION], numbered=True),
        Heading("What was removed"),
        TableView(table, formats=[*[""] * (len(REASONS) + 2), ".1%"], colours=legend.colours),
        _reasons_chart(legend.names[:MOST_DRAWN], counts[:MOST_DRAWN], of_the_first(len(legend))),
        Bullets(MEANINGS),
        *_worst_polygons(result),
    ]
    return Report("Purified training samples", f"Training data: {layer_name}", parts, feedback)


def _advice(result: Purification) -> list[str]:
    names = result.samples.legend.names
    advice = [
        f"Check the label of feature {polygon.feature_id}. It says '{names[polygon.own]}', but {polygon.share:.0%} of "
        f"a polygon of it looks like '{names[polygon.other]}', so that polygon was removed."
        for polygon in result.polygons[:WORST_POLYGONS]
    ]
    for name, members in zip(names, result.samples.members()):
        reasons = result.reasons[members]
        rivals = result.resembles[members[np.isin(reasons, (MISLABELLED, MIXED))]]
        if len(rivals) > NOTABLE_SHARE * len(members):
            rival = names[np.bincount(rivals).argmax()]
            advice.append(
                f"{len(rivals) / len(members):.0%} of '{name}' looks like other classes, most often '{rival}'. Look at "
                "those removed points on the image. If their labels are right, the bands cannot tell the classes "
                "apart: add another date or texture, or merge the two."
            )
        if np.sum(reasons == OUTLIER) > NOTABLE_SHARE * len(members) / 2:
            advice.append(
                f"{np.mean(reasons == OUTLIER):.0%} of '{name}' are outliers. Look for cloud, shadow, roads or "
                "shoreline inside its areas, and redraw around them."
            )
    bands = len(result.samples.band_names)
    thin = [name for name, row in zip(names, result.counts()) if row[KEPT] < 10 * bands <= row.sum()]
    if thin:
        advice.append(f"Draw more of {listed(thin)}: under ten pixels for each band are left.")
    return advice or ["Nothing stands out. Train on the kept points."]


def _reasons_chart(names: tuple[str, ...], counts: np.ndarray, note: str) -> Chart:
    shares = 100 * counts / counts.sum(axis=1, keepdims=True)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        places, starts = class_axis(axes, names), np.cumsum(shares, axis=1) - shares
        for reason in np.flatnonzero(counts.sum(axis=0)):
            colour = REASON_COLOURS[reason]
            axes.barh(places, shares[:, reason], left=starts[:, reason], color=colour, label=REASONS[reason])
        axes.set_xlabel("Share of the class's pixels, %")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return Chart(draw, "What became of each class." + note, (7.5, max(1.8, 0.8 + 0.26 * len(names))))


def _worst_polygons(result: Purification) -> list[Part]:
    samples, failed = result.samples, ~np.isin(result.reasons, (KEPT, EDGE))
    if not samples.from_areas or not failed.any():
        return []
    names, positions = samples.legend.names, samples.indices()
    order, starts, sizes = samples.polygons()
    shares, rows = np.add.reduceat(failed[order], starts) / sizes, []
    for worst in np.argsort(-shares, kind="stable")[: min(WORST_POLYGONS, int(np.count_nonzero(shares)))]:
        members = order[starts[worst] + np.arange(sizes[worst])]
        rivals = np.bincount(result.resembles[members[failed[members]]] + 1)
        rival = ["no class", *names][rivals.argmax()]
        first = members[0]
        rows.append([samples.feature_ids[first], names[positions[first]], len(members), failed[members].mean(), rival])
    table = Table(["Feature id", "Class", "Pixels", "Failed", "Mostly like"], rows)
    return [
        Heading("Polygons that lost most"),
        Text("Redrawing these is better than purifying them."),
        TableView(table, formats=["d", "", "", ".0%"]),
    ]
