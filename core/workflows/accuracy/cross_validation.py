"""Cross-validating classifiers on an image and its training areas."""

from __future__ import annotations

from collections.abc import Sequence

from ...estimators.base import Classifier
from ...io.output.staging import staged
from ...io.output.tables import write_table
from ...io.paths import PathLike
from ...io.raster.image import RasterLike
from ...io.vector.features import FeaturesLike
from ...model_selection.cross_validation import (
    CrossValidation,
    FoldStep,
    as_classifiers,
    check_folding,
    cross_validate_samples,
)
from ...reports.cross_validation import cross_validation_report
from ...runtime.feedback import Feedback, running
from ..outputs import write_report
from ..training_data import TrainingData


def cross_validate(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
    classifiers: Classifier | str | Sequence[Classifier | str] = "maximumlikelihood",
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    folds: int = 5,
    by: str = "polygon",
    block_size: float | None = None,
    seed: int = 0,
    steps: Sequence[FoldStep] = (),
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> CrossValidation:
    """Test each classifier on the same folds of whole polygons, or with `by="block"` of whole spatial blocks.

    `steps`, such as `PurifySettings()`, `FisherTransform()` or `SequentialSearch()`, are repeated in each fold.
    """
    untrained = as_classifiers(classifiers)
    check_folding(by, block_size)
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        with staged(data.files) as staging:
            table_draft, report_draft = staging.optional(table), staging.optional(report)
            samples = data.samples(feedback.part(0, 0.1))
            part = feedback.part(0.1, 1)
            result = cross_validate_samples(
                samples, untrained, folds=folds, by=by, block_size=block_size, seed=seed, steps=steps, feedback=part
            )
            if table_draft:
                write_table(table_draft, result.table())
            names = data.image.name, data.features.name
            write_report(report_draft, lambda: cross_validation_report(result, *names, feedback), feedback)
            return result
