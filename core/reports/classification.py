"""The report that every classifier offers."""

from __future__ import annotations

from typing import cast

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.legend import MapCoding
from ..data.samples import Samples
from ..data.tables import Table
from ..estimators.base import Classifier
from ..estimators.model import Model
from ..model_selection.cross_validation import cross_validate_samples
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback
from .accuracy import matrix_view
from .charts import class_bars
from .cross_validation import cross_validation_section
from .document import Figures, Heading, Part, Report, TableView, Text
from .methods import method_details


def classification_report(
    model: Model, image_name: str, samples: Samples | None, counts: np.ndarray, feedback: Feedback
) -> Report:
    """`counts` has the mapped pixels of each class, and then the unclassified ones."""
    classifier = cast(Classifier, model.method)
    figures = [("Classes", str(len(classifier.legend_))), ("Bands", str(len(model.bands)))]
    figures += [] if samples is None else [("Training pixels", f"{len(samples):,}")]
    parts: list[Part] = [Figures([*figures, ("Mapped pixels", f"{counts.sum():,}")]), *_mapped(classifier, counts)]
    if samples is not None:
        parts += [] if classifier.validates_itself else _cross_validated(classifier, samples, feedback)
        parts += _training(classifier, samples, feedback)
    parts += method_details(classifier, tuple(band.name for band in model.bands), samples, feedback)
    ranges = [(band.name, band.number, band.minimum, band.maximum) for band in model.bands]
    table = Table(["Band", "Number in training", "Minimum in training", "Maximum in training"], ranges)
    parts += [Heading("Bands"), TableView(table, formats=["", "", ".6g", ".6g"])]
    return Report(f"{classifier.title} classification", f"Image: {image_name}", parts, feedback)


def _mapped(classifier: Classifier, counts: np.ndarray) -> list[Part]:
    codes, names, colours = zip(*MapCoding.of(classifier.legend_, classifier.rejects).entries())
    counts = counts[: len(codes)]
    shares = counts / counts.sum()
    table = Table(["Class", "Code", "Mapped pixels", "Share"], list(zip(names, codes, counts, shares)))
    return [
        Heading("The map"),
        TableView(table, formats=["", "d", "", ".2%"], colours=colours),
        class_bars(names, 100 * shares, colours, "Share of mapped pixels, %", "The classes' shares of the map."),
    ]


def _cross_validated(classifier: Classifier, samples: Samples, feedback: Feedback) -> list[Part]:
    if samples.leakage:
        return [Heading("Cross-validation by polygon"), Text(f"No accuracy is given. {samples.leakage}")]
    try:
        return cross_validation_section(cross_validate_samples(samples, classifier, feedback=feedback))
    except InputError as error:  # a fold can be too small to train on where the whole is not, and the map is good
        return [Heading("Cross-validation by polygon"), Text(f"It could not be done, since a fold failed. {error}")]


def _training(classifier: Classifier, samples: Samples, feedback: Feedback) -> list[Part]:
    legend = samples.legend
    counts = zip(legend.names, samples.counts(), *map(samples.distinct_counts, (samples.feature_ids, samples.groups)))
    decisions = classifier.predict_positions(samples.values, feedback)
    matrix = ErrorMatrix.of(decisions, classifier.legend_.positions(samples.codes), classifier.legend_.names)
    return [
        Heading("Training data"),
        TableView(Table(["Class", "Pixels", "Features", "Groups"], list(counts)), colours=legend.colours),
        Text(
            f"Accuracy on the training pixels is {matrix.overall_accuracy:.2%}, and mean class accuracy on them is "
            f"{matrix.mean_class_accuracy:.2%}. The classifier was trained on these pixels, so both figures "
            "overestimate the accuracy of the map. Report accuracy from independent reference data."
        ),
        matrix_view(matrix),
    ]
