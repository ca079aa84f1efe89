"""The accuracy of a map against a reference layer, a reference raster, or beside another map.

Stratified estimates of accuracy and area, from a map and a probability sample.

Rasters and layers of where a map is wrong.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...accuracy.areas import AreaEstimate, estimate
from ...accuracy.assessment import Assessment
from ...accuracy.comparison import RESAMPLES, Comparison, check_resamples, compare
from ...data.grid import Window
from ...data.legend import Legend, MapCoding
from ...data.tables import Table
from ...io.ground import Ground
from ...io.output.rasters import RasterOutput, pass_feedback, write_rasters, write_results
from ...io.output.staging import staged
from ...io.output.tables import write_layer, write_table
from ...io.paths import PathLike
from ...io.raster.class_counts import classes_of
from ...io.raster.engine import Layout
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, open_map
from ...io.raster.reader import Block
from ...io.vector.features import Features, FeaturesLike, as_features
from ...reports.accuracy import accuracy_report, summary, with_interval
from ...reports.areas import area_report
from ...reports.comparison import comparison_report, verdict
from ...runtime.feedback import Feedback, running
from ..outputs import write_report
from .reference import Matched, ReferenceSamples, on_grid_of, read_reference_raster

FEW_CLUSTERS = 10


def assess_accuracy(
    classified: RasterLike,
    reference: FeaturesLike,
    reference_field: str,
    *,
    group_field: str | None = None,
    strata: RasterLike | None = None,
    training: FeaturesLike | None = None,
    table: PathLike | None = None,
    class_table: PathLike | None = None,
    errors: PathLike | None = None,
    error_map: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Assessment:
    """Compare a map with reference points, lines or polygons.

    `table` is the error matrix and `class_table` each class's figures, as CSV. `errors` is a layer of the
    features where the map is wrong, and `error_map` a raster of right and wrong.

    Points from `design_sample` are weighted by their design, and other points by `strata` if that is given.
    `training` is the layer that trained the map, for an exact count of the samples that lie on it.
    """
    with running(feedback) as feedback:
        class_map = open_map(classified, feedback)
        samples = ReferenceSamples([class_map], reference, reference_field, feedback, strata, training)
        features = samples.features
        with staged(samples.files) as staging:
            drafts = [staging.optional(path) for path in (table, class_table, report)]
            errors_draft, map_draft = staging.optional(errors), staging.optional(error_map)
            read_at = 0.6 if map_draft else 0.95
            samples.read(feedback.part(0, read_at))
            result = samples.assessment(0, group_field, feedback)
            _warn_of_few_clusters(result, features.name, feedback)
            if errors_draft:
                write_error_layer(errors_draft, result.error_table(), features, feedback)
            if map_draft:
                write_sample_verdicts(map_draft, samples, feedback.part(read_at, 0.95))
            return _finish(result, (class_map.image.name, features.name), drafts, feedback)


def compare_maps(
    classified: RasterLike,
    reference: RasterLike,
    *,
    training: FeaturesLike | None = None,
    table: PathLike | None = None,
    class_table: PathLike | None = None,
    error_map: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Assessment:
    """Compare a map with a reference raster, at every pixel of the map. The options are as in `assess_accuracy`."""
    with running(feedback) as feedback:
        class_map = open_map(classified, feedback)
        truth = on_grid_of(open_map(reference, feedback), class_map, feedback)
        images, names = (class_map.image, truth.image), (class_map.image.name, truth.image.name)
        layer = None if training is None else as_features(training, feedback)
        with staged([*class_map.image.files, *truth.image.files, *(layer.files if layer else ())]) as staging:
            drafts = [staging.optional(path) for path in (table, class_table, report)]
            map_draft, read_at = staging.optional(error_map), 0.3 if error_map else 0.95
            result, matched, codes = read_reference_raster(class_map, truth, layer, feedback.part(0, read_at))
            if map_draft:
                write_raster_verdicts(map_draft, images, matched, codes, feedback.part(read_at, 0.95))
            return _finish(result, names, drafts, feedback, every_pixel=True)


def compare_accuracy(
    classified: RasterLike,
    other: RasterLike,
    reference: FeaturesLike,
    reference_field: str,
    *,
    group_field: str | None = None,
    strata: RasterLike | None = None,
    training: FeaturesLike | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Comparison:
    """Test whether two maps differ in accuracy, on the reference samples where both have data."""
    check_resamples(resamples)
    with running(feedback) as feedback:
        maps = [open_map(each, feedback) for each in (classified, other)]
        names = _told_apart(maps)
        order = (1, 0) if _is_finer(maps[1], maps[0]) else (0, 1)
        base, second = (maps[which] for which in order)
        pair = [base, on_grid_of(second, base, feedback)]
        samples = ReferenceSamples(pair, reference, reference_field, feedback, strata, training)
        layer_name = samples.features.name
        with staged(samples.files) as staging:
            table_draft, report_draft = staging.optional(table), staging.optional(report)
            samples.read(feedback.part(0, 0.6))
            one, another = (samples.assessment(which, group_field, feedback) for which in order)
            _warn_of_few_clusters(one, layer_name, feedback)
            result = compare(one, another, resamples, seed, feedback.part(0.6, 1))
            for name, each in zip(names, (one, another)):
                feedback.info(f"'{name}': {summary(each)}")
            feedback.info(verdict(result, names))
            if table_draft:
                write_table(table_draft, result.table())
            write_report(report_draft, lambda: comparison_report(result, names, layer_name, feedback), feedback)
            feedback.progress(1)
            return result


def _is_finer(one: ClassMap, other: ClassMap) -> bool:
    """The finer grid is the one to read both on, or its detail would be lost."""
    grids = one.image.grid, other.image.grid
    if grids[0].crs == grids[1].crs or not (grids[0].crs and grids[1].crs):
        return grids[0].pixel_area < 0.99 * grids[1].pixel_area
    return Ground(grids[0]).typical_hectares < 0.99 * Ground(grids[1]).typical_hectares


def _told_apart(maps: Sequence[ClassMap]) -> tuple[str, str]:
    first, second = (each.image.name for each in maps)
    return (first, second) if first != second else (f"{first} (first)", f"{second} (second)")


def _warn_of_few_clusters(result: Assessment, name: str, feedback: Feedback) -> None:
    clusters = result.tally.cluster_count
    if clusters is not None and clusters < FEW_CLUSTERS:
        feedback.warn(
            f"The samples of '{name}' come from only {clusters} of its polygons or groups, so intervals are wide or "
            "undefined, and tests are weak. Add more areas, rather than larger ones."
        )


def _finish(
    result: Assessment,
    names: tuple[str, str],
    drafts: Sequence[Path | None],
    feedback: Feedback,
    every_pixel: bool = False,
) -> Assessment:
    table, class_table, report = drafts
    feedback.info(summary(result))
    if table:
        write_table(table, result.matrix.table())
    if class_table:
        write_table(class_table, result.class_table())
    write_report(report, lambda: accuracy_report(result, *names, every_pixel, feedback), feedback)
    feedback.progress(1)
    return result


def estimate_areas(
    classified: RasterLike,
    reference: FeaturesLike,
    reference_field: str,
    *,
    strata: RasterLike | None = None,
    training: FeaturesLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> AreaEstimate:
    """Points from `design_sample` carry their design. Others were drawn in the map's classes, or in those of `strata`.

    `training` is the layer that trained the map, for an exact count of the points that lie on it.
    """
    with running(feedback) as feedback:
        class_map = open_map(classified, feedback)
        samples = ReferenceSamples([class_map], reference, reference_field, feedback, strata, training, stratified=True)
        with staged(samples.files) as staging:
            table_draft, report_draft = staging.optional(table), staging.optional(report)
            samples.read(feedback.part(0, 0.95))
            assessment = samples.assessment(0, None, feedback)
            result = estimate(assessment, samples.mapped_hectares(assessment.tally.names), feedback)
            feedback.info(summary(assessment))
            for name, area in zip(result.plain.names, result.hectares):
                feedback.info(f"Hectares of '{name}': {with_interval(area, ',.2f')}.")
            if table_draft:
                write_table(table_draft, result.table())
            names = class_map.image.name, samples.features.name
            write_report(report_draft, lambda: area_report(result, *names, feedback), feedback)
            feedback.progress(1)
            return result


VERDICTS = MapCoding.of(Legend((0, 1), ("Right", "Wrong"), ("#cfe0ee", "#d1392e")))


def write_error_layer(draft: Path, errors: Table, features: Features, feedback: Feedback) -> None:
    geometries = dict(zip(features.ids, features.geometries))
    write_layer(draft, errors, (geometries[each] for each in errors.column("feature")), features.crs, feedback)


def write_sample_verdicts(draft: Path, samples: ReferenceSamples, feedback: Feedback) -> None:
    """Nodata away from the samples. A pixel with several points is wrong if any of them says so."""
    image, outputs = samples.maps[0].image, [RasterOutput.for_map(draft, VERDICTS)]
    matched = samples.matched(0, feedback.quiet())

    def painted() -> Iterator[tuple[Window, list[np.ndarray]]]:
        for batch in samples.sampler.batches(pass_feedback(outputs, feedback)):
            if len(batch.parts):
                top, left = int(batch.rows.min()), int(batch.columns.min())
                rows, columns = batch.rows - top, batch.columns - left
                wrong = matched.wrong(batch.values[0][0], samples.sampler.part_labels[batch.parts])
                verdicts = np.full((rows.max() + 1, columns.max() + 1), VERDICTS.nodata, VERDICTS.dtype)
                verdicts[rows, columns] = 0
                verdicts[rows[wrong], columns[wrong]] = 1
                yield Window(left, top, verdicts.shape[1], len(verdicts)), [verdicts]

    write_results(painted(), image.grid, Layout.of([image]), outputs, feedback)


def write_raster_verdicts(
    draft: Path, images: Sequence[Image], matched: Matched, reference_codes: Sequence[int], feedback: Feedback
) -> None:
    """`reference_codes` are the reference raster's values for the matched labels."""
    labels: dict[int | None, int] = {code: position for position, code in enumerate(reference_codes)}

    def judge(*blocks: Block) -> list[np.ndarray]:
        mapped, reference = (classes_of(block, image.name) for block, image in zip(blocks, images))
        known = np.array([labels.get(code, -1) for code in reference.codes])
        verdicts = np.full((len(mapped.codes), len(known)), VERDICTS.nodata, VERDICTS.dtype)
        verdicts[1:, known >= 0] = matched.wrong(np.array(mapped.codes[1:])[:, None], known[known >= 0])
        return [verdicts.take(mapped.positions.astype(np.intp) * len(known) + reference.positions)]

    write_rasters(images, judge, [RasterOutput.for_map(draft, VERDICTS)], feedback)
