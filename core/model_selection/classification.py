"""The result of applying a model to an image, with the classifier's accuracy on its training samples."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class TrainingAccuracy:
    validation: CrossValidation | str | None  # as `try_cross_validation` returns it
    matrix: ErrorMatrix | None  # of the training pixels themselves

    @classmethod
    def of(cls, classifier: Classifier, samples: Samples, feedback: Feedback) -> TrainingAccuracy:
        """A failure here, such as too little memory, must not discard the finished map."""
        try:
            validation = try_cross_validation(classifier, samples, feedback)
            decisions, legend = classifier.predict_positions(samples.values, feedback), classifier.legend_
            return cls(validation, ErrorMatrix.of(decisions, legend.positions(samples.codes), legend.names))
        except Cancelled:
            raise
        except Exception as cause:
            message = f"The accuracy could not be computed: {cause!r}. The other outputs are complete."
            feedback.warn(message)
            return cls(message, None)


@dataclass(frozen=True)
class Classification(Tabular):
    """What `classify` and `apply_model` return. `table()` lists the classes, or the components of a transform."""

    model: Model
    samples: Samples | None = field(repr=False)  # None if an existing model was applied
    warnings: Sequence[str]
    image_name: str
    # These two are computed only for a report.
    counts: np.ndarray | None = None  # the mapped pixels of each class, and then the unclassified pixels
    accuracy: TrainingAccuracy | None = field(default=None, repr=False)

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
        return Table(list(columns), list(zip(*columns.values())))

    def _repr_html_(self) -> str:
        lines = [f"{self.model.method.title}, applied to '{self.image_name}'."]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + super()._repr_html_()
