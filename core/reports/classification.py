"""The report on a model that was applied to an image."""

from __future__ import annotations

from functools import singledispatch

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.samples import Samples
from ..data.tables import Table
from ..estimators.base import Classifier, Method
from ..estimators.projection import Projection
from ..model_selection.classification import Classification
from ..runtime.errors import counted
from ..runtime.feedback import Feedback
from .accuracy import hectare_format, matrix_view
from .charts import BandAxis
from .cross_validation import cross_validation_section
from .document import Figures, Heading, Part, Report, TableView, Text
from .features import transform_report
from .map_picture import map_picture, mapped_areas
from .methods import method_section


def model_report(result: Classification, feedback: Feedback) -> Report:
    return _report(result.model.method, result, feedback)


@singledispatch
def _report(method: Method, result: Classification, feedback: Feedback) -> Report:
    """Each kind of method registers its own report. Without one, the report only lists the bands."""
    return Report(method.title, f"Image: {result.image_name}", _bands(result), feedback)


@_report.register(Projection)
def _transform_report(method: Projection, result: Classification, feedback: Feedback) -> Report:
    return transform_report(result.model, result.image_name, result.samples, feedback)


@_report.register(Classifier)
def _classifier_report(classifier: Classifier, result: Classification, feedback: Feedback) -> Report:
    """It starts with the accuracy on held-out pixels, which is in the details if the classifier validates itself."""
    samples, bands = result.samples, result.model.bands
    axis = BandAxis([band.name for band in bands], [band.info.wavelength for band in bands])
    details = method_section(classifier, axis, result.diagnostics)
    parts = cross_validation_section(result.validation)
    if classifier.validates_itself:
        parts += details
    if result.counts is not None:
        parts += _map(result, classifier, result.counts)
    if not classifier.validates_itself:
        parts += details
    if samples is not None:
        parts += _training_data(samples)
    if result.training_matrix is not None:
        parts += _training_accuracy(result.training_matrix)
    parts += _bands(result)
    return Report(f"{classifier.title} classification", f"Image: {result.image_name}", parts, feedback)


def _map(result: Classification, classifier: Classifier, counts: np.ndarray) -> list[Part]:
    samples, thumbnail, radius = result.samples, result.thumbnail, result.model.smoothing
    figures = [("Classes", str(len(classifier.legend_))), ("Bands", str(classifier.band_count_))]
    if samples is not None:
        figures.append(("Training pixels", f"{len(samples):,}"))
    figures.append(("Mapped pixels", f"{counts.sum():,}"))
    if result.hectares is not None:
        total = result.hectares.sum()
        figures.append(("Mapped area, ha", format(total, hectare_format(total or 1))))
    if radius:
        figures.append(("Smoothing radius", counted(radius, "pixel")))
    entries = classifier.coding.entries()
    return [
        Heading("The map"),
        Figures(figures),
        *([map_picture(thumbnail, classifier.coding)] if thumbnail else []),
        *mapped_areas(entries, counts[: len(entries)], result.hectares),
    ]


def _training_data(samples: Samples) -> list[Part]:
    features, groups = samples.distinct_counts(samples.feature_ids), samples.distinct_counts(samples.groups)
    rows = list(zip(samples.legend.names, samples.counts(), features, groups))
    table = Table(["Class", "Pixels", "Features", "Groups"], rows)
    return [Heading("Training data"), TableView(table, colours=samples.legend.colours)]


def _training_accuracy(matrix: ErrorMatrix) -> list[Part]:
    text = (
        f"Accuracy on the training pixels is {matrix.overall_accuracy:.2%}, and mean class accuracy on them is "
        f"{matrix.mean_class_accuracy:.2%}. The classifier was trained on these pixels, so both figures "
        "overestimate the accuracy of the map. To publish an accuracy, use independent reference data."
    )
    return [Text(text), matrix_view(matrix)]


def _bands(result: Classification) -> list[Part]:
    return [Heading("Bands"), TableView(result.model.table(), formats=["", "", ".6g", ".6g"])]
