"""The sample size experiment, with samples from training areas or from a land-cover raster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...accuracy.sampling import window_random_keys
from ...data.footprints import paint, runs_in_window
from ...data.samples import Samples
from ...data.tables import Points, Table, Tabular
from ...estimators import ClassifierLike, as_classifier
from ...estimators.base import Classifier
from ...estimators.gaussian import MaximumLikelihood
from ...io.layers import LayerLike
from ...io.paths import PathLike
from ...io.raster.class_counts import as_codes
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, as_classes, open_map
from ...io.raster.opening import aligned_to
from ...io.raster.probe import typical_values
from ...io.raster.reader import Block
from ...io.sampling import Gathered
from ...io.vector.features import Features
from ...reports.sensitivity import Sources, sensitivity_report, sensitivity_summary
from ...runtime.errors import InputError, LimitError, counted
from ...runtime.feedback import Feedback, running
from ...training.population import (
    MAX_SUMMED_BANDS,
    ClassBlock,
    Pixels,
    Population,
    Reservoir,
    bucket_sums,
    buckets_needed,
)
from ...training.sensitivity import RASTER_FRACTIONS, Curve, SensitivitySettings, learning_curve, run_experiment
from ..outputs import saving
from ..training_data import TrainingData, open_training_image
from .points import Origin
from .reference import ReferenceLayer, ReferenceSampler, open_reference

MAX_STRATA = 100
STRATA_CLASS_FIELD = "class"


@dataclass(frozen=True)
class Sensitivity(Tabular):
    """The result of `sample_sensitivity`."""

    curve: Curve
    origin: Origin

    @property
    def best_fraction(self) -> float:
        return self.curve.fractions[self.curve.best]

    def table(self) -> Table:
        return self.curve.table()

    def points(self, feedback: Feedback) -> Points:
        """A sample of the recommended size, as a training layer."""
        sample, population = self.curve.best_sample(), self.curve.population
        if not population.holds(population.wanted(self.best_fraction, self.curve.minimum)):
            feedback.warn(
                "A sample of the recommended size is too large for a layer, so its largest classes were reduced. "
                f"The layer has {counted(len(sample), 'point')}."
            )
        return self.origin.training_points(sample)


def sample_sensitivity(
    image: RasterLike,
    training: LayerLike | None = None,
    class_field: str | None = None,
    classifier: ClassifierLike = "maximumlikelihood",
    settings: SensitivitySettings | None = None,
    *,
    strata: RasterLike | None = None,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    reference: LayerLike | None = None,
    reference_field: str | None = None,
    output: PathLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Sensitivity:
    """Train `classifier` on random samples of the sizes in `settings`, and measure the accuracy at each size.

    The samples are drawn either from `training` or from the land-cover raster `strata`. `image`, `class_field`,
    `bands` and `group_field` are as in `classify`. Accuracy is measured on `reference`, whose classes are in
    `reference_field` or by default in `class_field`. Without `reference`, part of the source is held out.
    The optional outputs are `output` (a sample of the recommended size as points), `table` and `report` (HTML).

    Returns an object with the `curve`, as `learning_curve` gives it, and `best_fraction`: the smallest size whose
    accuracy is within one standard deviation of the highest.
    """
    check_source(training is not None, strata is not None)
    untrained, settings = as_classifier(classifier), SensitivitySettings.or_default(settings)
    with running(feedback) as feedback:
        opened = open_training_image(image, bands, feedback)
        layer = open_reference(reference, reference_field or class_field, opened, feedback)
        source: Features | Image
        if training is not None:
            data = TrainingData.on(opened, training, class_field, group_field, feedback)
            source, experiment = data.features, partial(_from_layer, data)
        elif strata is not None:
            land_cover = as_classes(open_map(strata, feedback), feedback)
            source, experiment = land_cover.image, partial(_from_strata, opened, land_cover)
        sources = Sources(source.name, strata is not None, layer.features.name if layer else None)
        with saving([*opened.files, *source.files, *(layer.features.files if layer else ())], feedback) as outputs:
            outputs.points(output, lambda result: result.points(feedback))
            outputs.table(table, Sensitivity.table)
            outputs.report(report, lambda result: sensitivity_report(result.curve, sources, feedback))
            result = experiment(layer, untrained, settings, feedback.part(0, 0.95))
            feedback.info(sensitivity_summary(result.curve))
            return outputs.save(result)


def check_source(has_training: bool, has_strata: bool) -> None:
    if has_training == has_strata:
        raise InputError("Give either training areas or a land-cover raster to draw samples from, but not both.")


def _from_layer(
    data: TrainingData,
    layer: ReferenceLayer | None,
    classifier: Classifier,
    settings: SensitivitySettings,
    feedback: Feedback,
) -> Sensitivity:
    on_training, on_placing, on_reference, on_trials = feedback.parts([5, 2, 3, 90])
    samples, origin = Origin.read(data, on_training)
    validation, weights = None, None
    if layer:
        reference = ReferenceSampler(origin.image, layer, samples.legend.codes, on_placing)
        validation = reference.read(samples.legend, on_reference)
        weights = reference.weights(validation, feedback)
        shared = reference.covers(samples.rows, samples.columns)
        if shared.all():
            raise InputError("The reference covers every training pixel. Give independent reference data, or none.")
        if shared.any():
            feedback.info(f"Left out {counted(int(shared.sum()), 'training pixel')} that the reference covers.")
        samples = samples.take(~shared)
    return Sensitivity(learning_curve(samples, validation, classifier, settings, on_trials, weights=weights), origin)


def _from_strata(
    image: Image,
    strata: ClassMap,
    layer: ReferenceLayer | None,
    classifier: Classifier,
    settings: SensitivitySettings,
    feedback: Feedback,
) -> Sensitivity:
    settings = settings.with_default_sizes(RASTER_FRACTIONS)
    needs_only_moments = type(classifier) is MaximumLikelihood and len(image.bands) <= MAX_SUMMED_BANDS
    buckets = buckets_needed(max(settings.fractions or ())) if needs_only_moments else 0
    on_placing, on_reading, on_trials = feedback.parts([2, 78, 20] if buckets else [2, 10, 88])
    reference = ReferenceSampler(image, layer, strata.legend.codes, on_placing) if layer else None
    population, validation = _StrataReader(image, strata, reference, buckets, settings.seed, on_reading).read()
    validation.check_validation()
    weights = reference.weights(validation, feedback) if reference else None
    curve = run_experiment(population, validation, weights, classifier, settings, on_trials)
    legend, group_numbers = population.pool.legend, np.arange(population.pool.groups.max() + 1) + 1
    return Sensitivity(curve, Origin(image, STRATA_CLASS_FIELD, legend, legend.codes, group_numbers))


class _StrataReader:
    """Collects all that the experiment needs in one pass over the image and the land-cover raster.

    If `buckets` is not 0, the moments of that many buckets are summed for each class.
    """

    def __init__(
        self,
        image: Image,
        strata: ClassMap,
        reference: ReferenceSampler | None,
        buckets: int,
        seed: int,
        feedback: Feedback,
    ) -> None:
        self._strata, self._reference, self._buckets = strata, reference, buckets
        self._seed, self._feedback = seed, feedback
        self._images = [image, aligned_to(strata.image, image, feedback)]
        self._layout = Layout.of(self._images)
        self._reference_runs = reference.footprints.by_cell(*self._layout.cell) if reference else {}
        origin = np.median(typical_values(image, feedback).astype(np.float64), axis=1)
        self._reservoir = Reservoir(image.band_names, tuple(band.info.wavelength for band in image.bands), origin)

    def read(self) -> tuple[Population, Samples]:
        """The pixels to train on, and those to validate on: the reference pixels, or else held-out pixels."""
        reservoir, reference, feedback, batches = self._reservoir, self._reference, self._feedback, []
        with closing(map_blocks(self._images, self._read_block, feedback.part(0, 0.9), self._layout)) as results:
            for _, (classes, gathered) in results:
                self._check_class_count(len({*reservoir.counts, *classes}))
                reservoir.add(classes)
                if reference and gathered:
                    batches.append(reference.record(gathered))
        name = self._strata.image.name
        if not reservoir.counts:
            raise InputError(f"'{name}' has no class where '{self._images[0].name}' has data. Check their nodata.")
        legend = self._strata.legend.with_codes(reservoir.counts)
        for code, class_name in zip(legend.codes, legend.names):
            feedback.info(f"Class {code}, '{class_name}': {counted(reservoir.counts[code], 'pixel')}.")
        population, held_out = reservoir.divided(legend, hold_out=reference is None)
        if reference:
            return population, reference.samples(batches, legend, feedback)
        if not len(held_out):
            raise InputError(f"'{name}' has too few pixels to hold any out for validation. Give a reference layer.")
        return population, held_out

    def _read_block(self, block: Block, classes: Block) -> tuple[dict[int, ClassBlock], Gathered | None]:
        window, valid, gathered = block.window, block.valid() & classes.valid(), None
        runs = runs_in_window(self._reference_runs, self._layout.cell, window)
        if self._reference and len(runs):
            gathered = self._reference.gather(runs, [block])
            valid &= ~paint(runs, window)
        keys = window_random_keys(window, self._seed).ravel()
        members = self._members(classes.physical()[0].ravel(), valid.ravel())
        return {code: self._class_block(block, code, pixels, keys[pixels]) for code, pixels in members}, gathered

    def _members(self, codes: np.ndarray, valid: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each class's code, and the indices of its pixels."""
        present = codes[valid]
        # Adjacent pixels usually have the same class, so only those that differ from the previous one are sorted.
        values = np.unique(np.concatenate([present[:1], present[1:][present[1:] != present[:-1]]]))
        self._check_class_count(len(values))
        for value, code in zip(values, as_codes(values, self._strata.image.name).tolist()):
            if code != self._strata.unclassified:
                yield code, np.flatnonzero(valid & (codes == value))

    def _class_block(self, block: Block, code: int, pixels: np.ndarray, keys: np.ndarray) -> ClassBlock:
        window, raw, reservoir = block.window, block.raw.reshape(len(block.raw), -1), self._reservoir
        kept = np.flatnonzero(keys < reservoir.key_limits.get(code, 1))
        rows, columns = np.divmod(pixels[kept], window.width)
        values = np.ascontiguousarray(block.physical(raw.take(pixels[kept], axis=1)).T)
        sums = (
            bucket_sums(raw, block.physical, pixels, keys, reservoir.origin, self._buckets) if self._buckets else None
        )
        return ClassBlock(len(pixels), Pixels(keys[kept], rows + window.row, columns + window.column, values), sums)

    def _check_class_count(self, count: int) -> None:
        if count > MAX_STRATA:
            raise LimitError(
                f"'{self._strata.image.name}' has over {MAX_STRATA} values. Choose a raster of classes, or merge "
                "some of its classes."
            )
