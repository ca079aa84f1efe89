"""The report on purifying training samples.

The report on the adaptive loop.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.tables import Table
from ..runtime.errors import listed
from ..runtime.feedback import Feedback
from ..training.purification import EDGE, KEPT, MISLABELLED, MIXED, OUTLIER, REASONS, Purification
from ..training.refinement import Refinement
from .accuracy import training_matrix
from .charts import ACCENT, MAX_DRAWN, Chart, class_axis, of_the_first
from .document import Bullets, Figures, Heading, Part, Report, TableView, Text, shown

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

WORTHWHILE = 0.005
METHOD = (
    "The groups were dealt into folds. For each fold, the loop and the choice of its best round were repeated on the "
    "other folds alone, and the result was scored on every pixel of that fold with its label as given. Wrong labels "
    "there count as errors. This describes the training areas and not the map, which needs independent reference data."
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
        Bullets([*_purification_advice(result), CAUTION], numbered=True),
        Heading("What was removed"),
        TableView(table, formats=[*[""] * (len(REASONS) + 2), ".1%"], colours=legend.colours),
        _reasons_chart(legend.names[:MAX_DRAWN], counts[:MAX_DRAWN], of_the_first(len(legend))),
        Bullets(MEANINGS),
        *_worst_polygons(result),
    ]
    return Report("Purified training samples", f"Training data: {layer_name}", parts, feedback)


def _purification_advice(result: Purification) -> list[str]:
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


def refinement_summary(result: Refinement) -> str:
    before, after = result.before, result.after
    kept = f"Round {result.best} is the best, and keeps {result.keep.sum():,} of {len(result.samples):,} pixels."
    if before is None or after is None:
        return f"{kept} No accuracy is given. {result.samples.leakage}"
    return (
        f"{kept} Nested cross-validation accuracy is {after.overall_accuracy:.2%}, against "
        f"{before.overall_accuracy:.2%} without refining. Mean class accuracy is {after.mean_class_accuracy:.2%}, "
        f"against {before.mean_class_accuracy:.2%}."
    )


def refinement_report(result: Refinement, layer_name: str, feedback: Feedback) -> Report:
    before, after = result.before, result.after
    figures = [("Best round", str(result.best)), ("Pixels kept", f"{result.keep.sum():,} of {len(result.samples):,}")]
    rows = [
        [number, each.dropped, each.relabelled, each.fit, each.validation] for number, each in enumerate(result.rounds)
    ]
    columns = ["Round", "Dropped", "Relabelled", "Training pixels that pass", "Held out, for choosing"]
    stopped = Text(f"Round 0 is the training data as given. The loop stopped because {result.stopped_because}.")
    parts: list[Part]
    if before is None or after is None:
        rounds = TableView(Table(columns[:3], [row[:3] for row in rows]))
        parts = [Figures(figures), Text(refinement_summary(result)), Heading("Rounds"), stopped, rounds]
    else:
        accuracies = [
            ("Held-out accuracy before", shown(before.overall_accuracy, ".1%")),
            ("Held-out accuracy after", shown(after.overall_accuracy, ".1%")),
            ("Mean class accuracy before", shown(before.mean_class_accuracy, ".1%")),
            ("Mean class accuracy after", shown(after.mean_class_accuracy, ".1%")),
        ]
        parts = [
            Figures([*accuracies, *figures]),
            Heading("What to do"),
            Bullets(_refinement_advice(result, before, after), numbered=True),
            Heading("Rounds"),
            stopped,
            _rounds_chart(result),
            TableView(Table(columns, rows), formats=["", "", "", ".2%", ".2%"]),
            Heading("Classes"),
            _classes(result, before, after),
            Heading("Accuracy on groups that had no part in the choice"),
            Text(METHOD),
            training_matrix(after),
        ]
    subtitle = f"Training data: {layer_name}. Classifier: {result.classifier.title}."
    return Report("Refined training samples", subtitle, parts, feedback)


def _refinement_advice(result: Refinement, before: ErrorMatrix, after: ErrorMatrix) -> list[str]:
    gain = after.overall_accuracy - before.overall_accuracy
    if not result.best:
        advice = ["No round beat the training data as given, so every pixel was kept. Go on with the original layer."]
    elif gain < WORTHWHILE:
        advice = [
            f"Round {result.best} looked best, but on groups that had no part in that choice, refining changed "
            f"accuracy by {100 * gain:+.1f} points. The original layer will serve as well."
        ]
    else:
        advice = [f"Train on the refined points, or apply the model: refining gained {100 * gain:.1f} points."]
    counts, names = after.counts, after.names
    weak = [name for name, hits, count in zip(names, np.diag(counts), counts.sum(axis=0)) if 2 * hits < count]
    if weak:
        advice.append(
            f"Under half of the held-out pixels of {listed(weak)} are recognised, which refining cannot cure. Draw "
            "more polygons of them, and run 'Signatures' to see what they are confused with."
        )
    return advice


def _rounds_chart(result: Refinement) -> Chart:
    def draw(figure: Figure) -> None:
        accuracy, changes = figure.subplots(1, 2, gridspec_kw={"width_ratios": (3, 2)})
        numbers, rounds = np.arange(len(result.rounds)), result.rounds
        accuracy.plot(numbers, [100 * each.fit for each in rounds], "o--", color="#8793a1", label="Training pixels")
        accuracy.plot(numbers, [100 * each.validation for each in rounds], "o-", color=ACCENT, label="Held-out groups")
        accuracy.axvline(result.best, color="#e0a526", zorder=0, label="Best round")
        accuracy.legend()
        changes.bar(numbers, [each.dropped + each.relabelled for each in rounds], color=ACCENT)
        for axes, label in ((accuracy, "Accuracy, %"), (changes, "Pixels dropped or relabelled")):
            axes.set(xlabel="Round", ylabel=label, xticks=numbers[:: len(numbers) // 12 + 1])
            axes.grid(axis="y")

    return Chart(draw, "Accuracy on the training pixels rises by construction. Only the held-out line shows a gain.")


def _classes(result: Refinement, before: ErrorMatrix, after: ErrorMatrix) -> TableView:
    rows = []
    for position, members in enumerate(result.samples.members()):
        if len(members):
            kept, stayed = result.keep[members].sum(), np.sum(result.labels[members] == position)
            found = [matrix.counts[position, position] / len(members) for matrix in (before, after)]
            rows.append([after.names[position], len(members), len(members) - kept, kept - stayed, *found])
    table = Table(["Class", "Pixels", "Dropped", "Relabelled", "Recognised before", "Recognised after"], rows)
    caption = "Recognised is the producer's accuracy on held-out groups. No class loses more than half of its pixels."
    return TableView(table, caption, ["", "", "", "", ".1%", ".1%"], result.samples.present().legend.colours)
