"""The result of applying a model to an image, with the classifier's accuracy on its training samples."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.samples import Samples
from ..data.tables import Table, Tabular
from ..estimators.base import Classifier
from ..estimators.blocks import OUTPUT
from ..estimators.model import Model
from ..runtime.errors import Cancelled
from ..runtime.feedback import Feedback
from .cross_validation import CrossValidation, try_cross_validation


class Thumbnail(NamedTuple):
    """Every `step`th row and column of a map and of its confidence."""

    codes: np.ndarray
    confidence: np.ndarray
    step: int


class MapSummary(NamedTuple):
    """What a pass over the image collects for the report."""

    counts: np.ndarray  # the mapped pixels of each class, and then the unclassified pixels
    thumbnail: Thumbnail | None = None


@dataclass(frozen=True)
class Classification(Tabular):
    """What `classify` and `apply_model` return. `table()` lists the classes, or the components of a transform."""

    model: Model
    samples: Samples | None = field(repr=False)  # None if an existing model was applied
    warnings: Sequence[str]
    image_name: str
    # The rest is computed only for a report.
    counts: np.ndarray | None = None  # the mapped pixels of each class, and then the unclassified pixels
    hectares: np.ndarray | None = None  # of the same pixels, on the ellipsoid. None if the image has no CRS.
    validation: CrossValidation | str | None = field(default=None, repr=False)  # from `try_cross_validation`
    training_matrix: ErrorMatrix | None = field(default=None, repr=False)  # of the training pixels themselves
    diagnostics: Any = field(default=None, repr=False)  # from `Method.diagnostics`
    thumbnail: Thumbnail | None = field(default=None, repr=False)

    def table(self) -> Table:
        output = self.model.method.rasters()[OUTPUT]
        if output.coding is None:
            return Table(["band", "name"], list(enumerate(output.band_names, 1)))
        legend = output.coding.legend
        columns: dict[str, Sequence[object]] = {"code": legend.codes, "class": legend.names}
        if self.samples is not None:
            columns["training_pixels"] = self.samples.present().counts().tolist()
        if self.counts is not None:
            columns["mapped_pixels"] = self.counts[: len(legend)].tolist()
        if self.hectares is not None:
            columns["area_ha"] = self.hectares[: len(legend)].tolist()
        return Table(list(columns), list(zip(*columns.values())))

    def _repr_html_(self) -> str:
        lines = [f"{self.model.method.title}, applied to '{self.image_name}'."]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + super()._repr_html_()


def with_report_figures(result: Classification, summary: MapSummary, feedback: Feedback) -> Classification:
    """Compute what only the report needs. A failure here, such as too little memory, does not discard the map."""
    result = replace(result, counts=summary.counts, thumbnail=summary.thumbnail)
    method, samples = result.model.method, result.samples
    try:
        result = replace(result, diagnostics=method.diagnostics(samples, feedback.part(0, 0)))
        if samples is not None and isinstance(method, Classifier):
            matrix = method.training_matrix(samples, feedback)
            result = replace(result, training_matrix=matrix, validation=try_cross_validation(method, samples, feedback))
    except Cancelled:
        raise
    except Exception as cause:
        feedback.warn(f"Some figures of the report could not be computed: {cause!r}. The other outputs are complete.")
    return result
