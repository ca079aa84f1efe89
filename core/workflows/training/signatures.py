"""The health of a training layer."""

from __future__ import annotations

from collections.abc import Sequence

from ...io.output.staging import staged
from ...io.output.tables import write_table
from ...io.paths import PathLike
from ...io.raster.image import RasterLike
from ...io.vector.features import FeaturesLike, as_features
from ...reports.signatures import SHORT_LIST, signatures_report
from ...runtime.feedback import Feedback, running
from ...training.advice import training_advice
from ...training.signatures import Signatures
from ..outputs import write_report
from ..training_data import TrainingData
from .reference import Reference


def class_signatures(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    reference: FeaturesLike | None = None,
    reference_field: str | None = None,
    seed: int = 0,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Signatures:
    """Each class's statistics and faults. `table` is a CSV file. `reference_field` is `class_field` by default."""
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        features = None if reference is None else as_features(reference, feedback)
        with staged([*data.files, *(features.files if features else ())]) as staging:
            table_draft, report_draft = staging.optional(table), staging.optional(report)
            samples, validation = data.samples(feedback.part(0, 0.15)), None
            if features:
                field = reference_field or class_field
                laid = Reference(data.image, features, field, samples.legend.codes, feedback.part(0.15, 0.2))
                validation = laid.read(samples.legend, feedback.part(0.2, 0.25))
                shared = laid.covers(samples.rows, samples.columns).sum()
                if shared:
                    feedback.warn(f"Pixels of '{features.name}' that are also training pixels: {shared:,}.")
            result = Signatures.of(samples, validation, seed, feedback.part(0.25, 0.6 if report else 1))
            for number, text in enumerate(training_advice(result)[:SHORT_LIST], 1):
                feedback.info(f"{number}. {text}")
            if table_draft:
                write_table(table_draft, result.table())
            names = data.features.name, data.image.name
            write_report(report_draft, lambda: signatures_report(result, *names, feedback.part(0.6, 1)), feedback)
            feedback.progress(1)
        return result
