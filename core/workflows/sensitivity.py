"""The sensitivity experiment on files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..classifiers import Classifier, as_classifier
from ..classifiers.gaussian import MaximumLikelihood
from ..errors import InputError
from ..feedback import Feedback, running
from ..io.image import Image, PathLike, RasterLike
from ..io.map_legend import ClassMap, open_map
from ..io.staging import staged
from ..io.tables import write_csv, write_points
from ..io.vectors import Features, FeaturesLike, as_features
from ..reports.sensitivity import conclusion, sensitivity_report
from ..table import Points
from ..training import buckets
from ..training.curve import Curve
from ..training.sensitivity import RASTER_FRACTIONS, SensitivitySettings, learning_curve, run_experiment
from .reference_pixels import Reference
from .reporting import write_report
from .sample_points import Origin
from .strata_pool import pool_strata
from .training import TrainingData, open_training_image

STRATA_CLASS_FIELD = "class"


@dataclass(frozen=True)
class Sensitivity:
    curve: Curve
    origin: Origin

    @property
    def best_fraction(self) -> float:
        return self.curve.fractions[self.curve.best]

    def points(self, feedback: Feedback) -> Points:
        """A sample of the best size, as a training layer."""
        curve = self.curve
        sample = curve.best_sample()
        if not curve.population.holds(curve.population.wanted(self.best_fraction, curve.minimum)):
            feedback.warn(
                f"The best size is too large for a layer, so its largest classes were cut: {len(sample):,} points."
            )
        return self.origin.training_points(sample)


def check_source(has_training: bool, has_class_field: bool, has_strata: bool) -> None:
    if has_training == has_strata:
        raise InputError("Give either training areas or a land-cover raster to draw samples from, and not both.")
    if has_training and not has_class_field:
        raise InputError("The training areas have no class field. Choose the field that holds the class.")


def sample_sensitivity(
    image: RasterLike,
    training: FeaturesLike | None = None,
    class_field: str | None = None,
    classifier: Classifier | str = "maximumlikelihood",
    settings: SensitivitySettings | None = None,
    *,
    strata: RasterLike | None = None,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    reference: FeaturesLike | None = None,
    reference_field: str | None = None,
    output: PathLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Sensitivity:
    """Train on random samples of several sizes from `training` or from the class raster `strata`, and score them.

    `output` is a layer of points: a sample of the smallest size that is as good as the peak. `table` is a CSV file.
    """
    check_source(training is not None, bool(class_field), strata is not None)
    field, untrained = reference_field or class_field or "", as_classifier(classifier)
    if reference is not None and not field:
        raise InputError("The reference layer has no class field. Choose the field that holds the true class.")
    settings = settings or SensitivitySettings()
    with running(feedback) as feedback:
        opened = open_training_image(image, bands, feedback)
        features = None if reference is None else as_features(reference, feedback)
        source: TrainingData | ClassMap
        if training is not None:
            source = TrainingData(opened, as_features(training, feedback), class_field or "", group_field)
        else:
            source = open_map(strata or "", feedback)
        layer = source.features if isinstance(source, TrainingData) else source.image
        with staged([*opened.files, *layer.files, *(features.files if features else ())]) as staging:
            draft, table_draft, report_draft = map(staging.optional, (output, table, report))
            if isinstance(source, TrainingData):
                result = _from_layer(source, features, field, untrained, settings, feedback.part(0, 0.95))
            else:
                codes = source.legend.codes
                laid = Reference(opened, features, field, codes, feedback.part(0, 0.02)) if features else None
                result = _from_strata(opened, source, laid, untrained, settings, feedback.part(0.02, 0.95))
            feedback.info(conclusion(result.curve))
            if draft:
                write_points(draft, result.points(feedback), feedback)
            if table_draft:
                write_csv(table_draft, result.curve.table())
            about = layer.name, features.name if features else None, isinstance(source, ClassMap)
            write_report(report_draft, lambda: sensitivity_report(result.curve, *about, feedback), feedback)
            feedback.progress(1)
        return result


def _from_layer(
    data: TrainingData,
    reference_features: Features | None,
    reference_field: str,
    classifier: Classifier,
    settings: SensitivitySettings,
    feedback: Feedback,
) -> Sensitivity:
    samples, origin = Origin.read(data, feedback.part(0, 0.05))
    validation, weights = None, None
    if reference_features:
        reference = Reference(
            data.image, reference_features, reference_field, samples.legend.codes, feedback.part(0.05, 0.07)
        )
        validation = reference.read(samples.legend, feedback.part(0.07, 0.1))
        weights = reference.weights(validation, feedback)
        shared = reference.covers(samples.rows, samples.columns)
        if shared.all():
            raise InputError("The reference covers every training pixel. Give independent reference data, or none.")
        if shared.any():
            feedback.info(f"{shared.sum():,} training pixels are under the reference, and were kept out of training.")
        samples = samples.take(~shared)
    curve = learning_curve(samples, validation, classifier, settings, feedback.part(0.1, 1), weights=weights)
    return Sensitivity(curve, origin)


def _from_strata(
    image: Image,
    strata: ClassMap,
    reference: Reference | None,
    classifier: Classifier,
    settings: SensitivitySettings,
    feedback: Feedback,
) -> Sensitivity:
    needs_only_moments = type(classifier) is MaximumLikelihood and len(image.bands) <= buckets.MOST_BANDS
    summed = buckets.buckets_needed(max(settings.fractions or RASTER_FRACTIONS)) if needs_only_moments else 0
    read = 0.8 if summed else 0.1
    population, validation = pool_strata(image, strata, reference, summed, settings.seed, feedback.part(0, read))
    validation.check_validation()
    weights = reference.weights(validation, feedback) if reference else None
    curve = run_experiment(
        population, validation, classifier, settings, RASTER_FRACTIONS, feedback.part(read, 1), weights
    )
    legend, sources = population.pool.legend, np.arange(population.pool.groups.max() + 1) + 1
    return Sensitivity(curve, Origin(image.grid, STRATA_CLASS_FIELD, legend, legend.codes, sources))
