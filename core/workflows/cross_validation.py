"""Cross-validating classifiers on an image and its training areas."""

from __future__ import annotations

from collections.abc import Sequence

from ..accuracy.trials import CrossValidation, as_classifiers, check_folding, cross_validate_samples
from ..accuracy.validation import FoldStep
from ..classifiers import Classifier
from ..feedback import Feedback, running
from ..io.image import PathLike, RasterLike
from ..io.staging import staged
from ..io.tables import write_csv
from ..io.vectors import FeaturesLike
from ..reports.cross_validation import cross_validation_report
from .reporting import write_report
from .training import TrainingData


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
                write_csv(table_draft, result.table())
            names = data.image.name, data.features.name
            write_report(report_draft, lambda: cross_validation_report(result, *names, feedback), feedback)
            return result
