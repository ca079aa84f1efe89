"""The report on the adaptive loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..errors import listed
from ..feedback import Feedback
from ..table import Table
from ..training.refinement import Refinement
from .accuracy import training_matrix
from .charts import ACCENT, Chart
from .document import Bullets, Figures, Heading, Part, Report, TableView, Text, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORTHWHILE = 0.005
METHOD = (
    "The groups were dealt into folds. For each fold, the loop and the choice of its best round were repeated on the "
    "other folds alone, and the result was scored on every pixel of that fold with its label as given. Wrong labels "
    "there count as errors. This describes the training areas and not the map, which needs independent reference data."
)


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
            Bullets(_advice(result, before, after), numbered=True),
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


def _advice(result: Refinement, before: ErrorMatrix, after: ErrorMatrix) -> list[str]:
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
