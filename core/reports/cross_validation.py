"""The report on cross-validation, and its part of every classifier's report."""

from __future__ import annotations

from ..data.tables import Table
from ..model_selection.cross_validation import CrossValidation
from ..runtime.feedback import Feedback
from . import accuracy as methods
from .accuracy import agreement_table, class_parts, confusions, headline, interval, interval_bars, matrix_view
from .comparison import shown_p
from .document import Figures, Heading, Part, Report, TableView, Text, shown

SCOPE = (
    "Cross-validation describes the training areas and not the map. Areas are drawn where a class is clear, so the "
    "map is usually less accurate than this. To publish its accuracy, use independent reference points."
)
FOLDS = (
    "The {:,} {} were dealt at random, class by class, into {} folds. Each fold was classified, pixel by pixel and "
    "without smoothing, by a classifier trained on the others, and the decisions were pooled in one error matrix."
)
STEPS = "Repeated in each fold, on its training samples only: {}. Every held-out pixel was scored."
SAME_FOLDS = (
    "All classifiers were tested on the same folds. The p-value compares each with the best by McNemar's test on "
    "whole groups. It and the intervals leave out the chance in training, and the best of many looks a little better "
    "than it is, so take them as a guide."
)


def cross_validation_report(result: CrossValidation, image: str, training: str, feedback: Feedback) -> Report:
    best, several = result.best, len(result.trials) > 1
    figures = [
        ("Best classifier" if several else "Classifier", best.title),
        *headline(best.assessment, "Cross-validated accuracy"),
        ("Folds", shown(result.folds.count)),
    ]
    paragraphs = [_folding(result), *[SAME_FOLDS] * several, methods.FIGURES, *methods.uncertainty(best.assessment)]
    parts = [
        Figures(figures),
        Text(SCOPE),
        Heading("Classifiers" if several else "Summary"),
        *_ranking(result),
        Heading(f"{best.title} in detail"),
        *_details(result),
        agreement_table(best.assessment),
        *methods.section(paragraphs, [methods.CONGALTON_AND_GREEN]),
    ]
    return Report("Cross-validation", f"Image: {image}. Training areas: {training}.", parts, feedback)


def cross_validation_section(result: CrossValidation | str | None) -> list[Part]:
    """A part of a classifier's report, from the result of `try_cross_validation`."""
    if result is None:
        return []
    heading = Heading("Cross-validation by polygon")
    if isinstance(result, str):
        return [heading, Text(result)]
    figures = Figures(headline(result.best.assessment, "Cross-validated accuracy"))
    return [heading, figures, Text(f"{_folding(result)} {SCOPE}"), *_details(result)]


def _folding(result: CrossValidation) -> str:
    units = "spatial blocks of whole polygons" if result.by == "block" else "polygons or groups"
    text = FOLDS.format(int(result.folds.groups.max()) + 1, units, result.folds.count)
    return f"{text} {STEPS.format(', then '.join(result.steps))}" if result.steps else text


def _ranking(result: CrossValidation) -> list[Part]:
    several, rows = len(result.trials) > 1, []
    for trial, (title, accuracy, _, _, kappa, f1, worst, best, p, by_class) in zip(result.trials, result.table().rows):
        against = ["the best" if trial is result.best else shown_p(p)] * several
        rows.append([title, accuracy, interval(trial.assessment.overall), by_class, kappa, f1, worst, best, *against])
    columns = [
        "Classifier",
        "Accuracy",
        "95% interval",
        "Mean class accuracy",
        "Kappa",
        "Mean F1",
        "Worst fold",
        "Best fold",
    ]
    table = Table(columns + ["p against the best"] * several, rows)
    series = {"Accuracy": [trial.assessment.overall for trial in result.trials]}
    bars = interval_bars(
        table.column("Classifier"), series, "Cross-validated accuracy, %", "Each classifier, with its 95% interval."
    )
    return [TableView(table, formats=["", ".2%", "", ".2%", ".4f", ".3f", ".1%", ".1%"]), *bars * several]


def _details(result: CrossValidation) -> list[Part]:
    assessment = result.best.assessment
    return [
        matrix_view(assessment.matrix),
        *class_parts(assessment, {name: f"{name} (optimistic)" for name in result.optimistic}),
        Text("The worst confusions:"),
        confusions(assessment.matrix),
    ]
