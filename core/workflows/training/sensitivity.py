"""One pass over an image and a land-cover raster, for all that the sensitivity experiment needs.

The sensitivity experiment on files.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ...accuracy.sampling import window_random_keys
from ...data.footprints import paint, runs_in_window
from ...data.samples import Samples
from ...data.tables import Points
from ...estimators import as_classifier
from ...estimators.base import Classifier
from ...estimators.gaussian import MaximumLikelihood
from ...io.output.staging import staged
from ...io.output.tables import write_points, write_table
from ...io.paths import PathLike
from ...io.raster.class_counts import as_codes
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, open_map
from ...io.raster.opening import aligned_to
from ...io.raster.probe import typical_values
from ...io.raster.reader import Block
from ...io.sampling import Gathered
from ...io.vector.features import Features, FeaturesLike, as_features
from ...reports.sensitivity import conclusion, sensitivity_report
from ...runtime.errors import InputError, LimitError
from ...runtime.feedback import Feedback, running
from ...training.population import MAX_BANDS, Catch, Pixels, Population, Reservoir, bucket_sums, buckets_needed
from ...training.sensitivity import RASTER_FRACTIONS, Curve, SensitivitySettings, learning_curve, run_experiment
from ..outputs import write_report
from ..training_data import TrainingData, open_training_image
from .points import Origin
from .reference import Reference

MAX_STRATA = 100

STRATA_CLASS_FIELD = "class"


def pool_strata(
    image: Image, strata: ClassMap, reference: Reference | None, summed: int, seed: int, feedback: Feedback
) -> tuple[Population, Samples]:
    """The pixels to train on, and those to score on: the reference's, or else some that were held out.

    Classes too large for memory come with the sums of `summed` buckets, if that is not 0.
    """
    images = [image, aligned_to(strata.image, image, feedback)]
    layout = Layout.of(images)
    work = _Pass(image, strata, reference, layout, summed, seed, feedback)
    reservoir, batches = work.reservoir, []
    with closing(map_blocks(images, work, feedback.part(0, 0.9), layout)) as results:
        for _, (catches, gathered) in results:
            _check_count(len({*reservoir.counts, *catches}), strata)
            reservoir.add(catches)
            if reference and gathered:
                batches.append(reference.record(gathered))
    if not reservoir.counts:
        raise InputError(f"'{strata.image.name}' has no class where '{image.name}' has data. Check their nodata.")
    legend = strata.legend.with_codes(reservoir.counts)
    for code, name in zip(legend.codes, legend.names):
        feedback.info(f"Class {code}, '{name}': {reservoir.counts[code]:,} pixels.")
    population, held_out = reservoir.divided(legend, hold_out=reference is None)
    if reference:
        return population, reference.samples(batches, legend, feedback)
    if not len(held_out):
        raise InputError(f"'{strata.image.name}' has too few pixels to hold any out. Give a reference layer.")
    return population, held_out


def _check_count(classes: int, strata: ClassMap) -> None:
    if classes > MAX_STRATA:
        raise LimitError(
            f"'{strata.image.name}' has over {MAX_STRATA} values. Choose a raster of classes, or merge some."
        )


class _Pass:
    def __init__(
        self,
        image: Image,
        strata: ClassMap,
        reference: Reference | None,
        layout: Layout,
        summed: int,
        seed: int,
        feedback: Feedback,
    ) -> None:
        self._strata, self._reference, self._summed, self._seed = strata, reference, summed, seed
        self._cell, self._runs = layout.cell, reference.footprints.by_cell(*layout.cell) if reference else {}
        self._origin = np.median(typical_values(image, feedback).astype(np.float64), axis=1)
        self.reservoir = Reservoir(image.band_names, self._origin)

    def __call__(self, block: Block, classes: Block) -> tuple[dict[int, Catch], Gathered | None]:
        window, valid, gathered = block.window, block.valid() & classes.valid(), None
        runs = runs_in_window(self._runs, self._cell, window)
        if self._reference and len(runs):
            gathered = self._reference.gather(runs, [block])
            valid &= ~paint(runs, window)
        keys = window_random_keys(window, self._seed).ravel()
        members = self._members(classes.physical()[0].ravel(), valid.ravel())
        return {code: self._catch(block, code, pixels, keys[pixels]) for code, pixels in members}, gathered

    def _members(self, codes: np.ndarray, valid: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        present = codes[valid]
        # Classes come in runs, so only the pixels that differ from the one before need sorting.
        values = np.unique(np.concatenate([present[:1], present[1:][present[1:] != present[:-1]]]))
        _check_count(len(values), self._strata)
        for value, code in zip(values, as_codes(values, self._strata.image.name).tolist()):
            if code != self._strata.unclassified:
                yield code, np.flatnonzero(valid & (codes == value))

    def _catch(self, block: Block, code: int, pixels: np.ndarray, keys: np.ndarray) -> Catch:
        window, raw = block.window, block.raw.reshape(len(block.raw), -1)
        low = np.flatnonzero(keys < self.reservoir.ceilings.get(code, 1))
        rows, columns = np.divmod(pixels[low], window.width)
        values = np.ascontiguousarray(block.physical(raw.take(pixels[low], axis=1)).T)
        sums = bucket_sums(raw, block.physical, pixels, keys, self._origin, self._summed) if self._summed else None
        return Catch(len(pixels), Pixels(keys[low], rows + window.row, columns + window.column, values), sums)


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
                write_table(table_draft, result.curve.table())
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
    needs_only_moments = type(classifier) is MaximumLikelihood and len(image.bands) <= MAX_BANDS
    summed = buckets_needed(max(settings.fractions or RASTER_FRACTIONS)) if needs_only_moments else 0
    read = 0.8 if summed else 0.1
    population, validation = pool_strata(image, strata, reference, summed, settings.seed, feedback.part(0, read))
    validation.check_validation()
    weights = reference.weights(validation, feedback) if reference else None
    curve = run_experiment(
        population, validation, classifier, settings, RASTER_FRACTIONS, feedback.part(read, 1), weights
    )
    legend, sources = population.pool.legend, np.arange(population.pool.groups.max() + 1) + 1
    return Sensitivity(curve, Origin(image.grid, STRATA_CLASS_FIELD, legend, legend.codes, sources))
