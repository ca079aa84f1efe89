"""Cross-validating classifiers on an image and its training areas."""

from __future__ import annotations

from collections.abc import Sequence

from ...data.folds import FOLDS
from ...estimators import ClassifierLike
from ...io.layers import LayerLike
from ...io.paths import PathLike
from ...io.raster.image import RasterLike
from ...io.vector.provenance import warn_of_map_samples
from ...model_selection.cross_validation import (
    FOLD_BY,
    CrossValidation,
    CrossValidationSettings,
    FoldStep,
    as_classifiers,
    run_cross_validation,
)
from ...reports.cross_validation import cross_validation_report
from ...runtime.feedback import Feedback, running
from ..outputs import saving
from ..training_data import TrainingData


def cross_validate(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None = None,
    classifiers: ClassifierLike | Sequence[ClassifierLike] = "maximumlikelihood",
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    folds: int = FOLDS.default,
    by: str = FOLD_BY.default,
    block_size: float | None = None,
    seed: int = 0,
    steps: Sequence[FoldStep] = (),
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> CrossValidation:
    """Cross-validate classifiers on the same folds of training areas, without dividing any polygon.

    The result describes the training areas. The accuracy of the whole map is usually lower.

    Args:
        image: The image, as a path, a dataset or a (bands, rows, columns) array.
        training: The training areas, as a path or a GeoDataFrame, or a raster or array of labels.
        class_field: The field with the class of each feature. It is not needed for a label raster.
        classifiers: A classifier, its id, or any estimator with `fit` and `predict`; or a list of these.
        bands: The numbers of the bands to use, from 1. By default, all bands are used.
        group_field: Features with the same value in this field stay in one fold.
        folds: The number of folds. With few groups, fewer folds are used.
        by: "polygon" makes the folds from whole groups, and "block" from whole spatial blocks.
        block_size: The side of a block, in pixels. By default, it is a tenth of the extent of the samples.
        seed: The random seed of the folds.
        steps: Steps to repeat in order on the training samples of each fold, such as `PurifySettings()`,
            `FisherTransform()` or `SequentialSearch()`. Every held-out sample is still tested.
        table: Where to write a row of figures for each classifier.
        report: Where to write an HTML report.

    Returns:
        A `CrossValidation`. Its `trials` have a `title` and an `assessment` per classifier. `best` is the first.
    """
    untrained = as_classifiers(classifiers)
    settings = CrossValidationSettings(by=by, folds=folds, block_size=block_size, seed=seed, steps=steps)
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        warn_of_map_samples(data.features, feedback)
        with saving(data.files, feedback) as outputs:
            outputs.table(table, CrossValidation.table)
            names = data.image.name, data.features.name
            outputs.report(report, lambda result: cross_validation_report(result, *names, feedback))
            sampling, validating = feedback.parts([1, 9])
            return outputs.save(run_cross_validation(data.samples(sampling), untrained, settings, validating))
