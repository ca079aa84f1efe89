"""The accuracy of a map against a reference layer, a reference raster, or beside another map."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..accuracy.comparison import RESAMPLES, Comparison, check_resamples, compare
from ..accuracy.figures import Assessment
from ..feedback import Feedback, running
from ..io.ground import Ground
from ..io.image import PathLike, RasterLike
from ..io.map_legend import ClassMap, open_map
from ..io.staging import staged
from ..io.tables import write_csv
from ..io.vectors import FeaturesLike, as_features
from ..reports.accuracy import accuracy_report, summary
from ..reports.comparison import comparison_report, verdict
from .error_maps import write_error_layer, write_raster_verdicts, write_sample_verdicts
from .reference import ReferenceSamples, on_grid_of
from .reference_raster import read_reference_raster
from .reporting import write_report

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
            return _concluded(result, (class_map.image.name, features.name), drafts, feedback)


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
            return _concluded(result, names, drafts, feedback, every_pixel=True)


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
                write_csv(table_draft, result.table())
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


def _concluded(
    result: Assessment,
    names: tuple[str, str],
    drafts: Sequence[Path | None],
    feedback: Feedback,
    every_pixel: bool = False,
) -> Assessment:
    table, class_table, report = drafts
    feedback.info(summary(result))
    if table:
        write_csv(table, result.matrix.table())
    if class_table:
        write_csv(class_table, result.class_table())
    write_report(report, lambda: accuracy_report(result, *names, every_pixel, feedback), feedback)
    feedback.progress(1)
    return result
