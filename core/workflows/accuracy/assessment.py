"""Assessing maps against reference data: accuracy, the difference between two maps, and class areas."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ...accuracy.areas import AreaEstimate, estimate
from ...accuracy.assessment import Assessment
from ...accuracy.comparison import RESAMPLES, Comparison, compare
from ...data.tables import Table
from ...io.layers import LayerLike, as_features
from ...io.output.rasters import check_format
from ...io.output.tables import write_layer
from ...io.paths import PathLike
from ...io.raster.image import RasterLike
from ...io.vector.features import Features, FeaturesLike
from ...reports.accuracy import accuracy_report, summary, with_interval
from ...reports.areas import area_report, describe_zones
from ...reports.comparison import comparison_report, conclusion
from ...runtime.feedback import Feedback, running
from ...runtime.settings import SEED
from ..deliver.areas import open_zones, place_zones
from ..outputs import saving
from .reference import ReferenceData, ReferenceSamples, on_grid_of, open_maps
from .reference_raster import assess_against_raster

FEW_CLUSTERS = 10


def assess_accuracy(
    classified: RasterLike,
    reference: LayerLike,
    reference_field: str | None = None,
    *,
    group_field: str | None = None,
    strata: RasterLike | None = None,
    training: LayerLike | None = None,
    table: PathLike | None = None,
    class_table: PathLike | None = None,
    errors: PathLike | None = None,
    error_map: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Assessment:
    """Assess the accuracy of a map with reference data. Points from `design_sample` are weighted by their design.

    Args:
        classified: The map: a raster of class codes, as a path, a dataset or an array.
        reference: Points, lines or polygons of known class, or a raster or array of labels.
        reference_field: The field with the true class, as a code or a name. It is not needed for a label raster.
        group_field: Samples with the same value in this field are a cluster. By default, each polygon or line is one.
        strata: The raster in whose classes the points were drawn. Points from `design_sample` do not need it.
        training: The layer that trained the map, for an exact count of the samples that were also training pixels.
        table: Where to write the error matrix.
        class_table: Where to write the figures for each class.
        errors: Where to write the reference features at which the map is wrong.
        error_map: Where to write a raster that is 1 where the map is wrong and 0 where it is correct.
        report: Where to write an HTML report.

    Returns:
        An `Assessment`, with `overall`, `producers`, `users`, `kappa`, `matrix` and `class_table()`.
    """
    with running(feedback) as feedback:
        data = ReferenceData([classified], reference, reference_field, strata, training, feedback)
        with saving(data.files, feedback) as outputs:
            outputs.table(table, _matrix_table)
            outputs.table(class_table, Assessment.class_table)
            outputs.file(errors, lambda path, result: _write_errors(path, result, data.features, feedback))
            names = data.map_names[0], data.features.name
            outputs.report(report, lambda result: accuracy_report(result, *names, feedback))
            return outputs.save(_assess(data, group_field, outputs.optional_raster(error_map), feedback))


def compare_maps(
    classified: RasterLike,
    reference: RasterLike,
    *,
    training: LayerLike | None = None,
    table: PathLike | None = None,
    class_table: PathLike | None = None,
    error_map: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Assessment:
    """Compare a map with a reference raster, at every pixel of the map.

    Args:
        classified: The map: a raster of class codes, as a path, a dataset or an array.
        reference: A raster of the true classes. If it has another grid, it is resampled by nearest neighbour.
        training: The layer that trained the map, for an exact count of the samples that were also training pixels.
        table: Where to write the error matrix.
        class_table: Where to write the figures for each class.
        error_map: Where to write a raster that is 1 where the map is wrong and 0 where it is correct.
        report: Where to write an HTML report.

    Returns:
        An `Assessment`, as from `assess_accuracy`.
    """
    with running(feedback) as feedback:
        class_map, truth = open_maps([classified, reference], feedback)
        truth = on_grid_of(truth, class_map, feedback)
        layer = None if training is None else as_features(training, feedback, class_map.image)
        with saving([*class_map.image.files, *truth.image.files, *(layer.files if layer else ())], feedback) as outputs:
            outputs.table(table, _matrix_table)
            outputs.table(class_table, Assessment.class_table)
            names = class_map.image.name, truth.image.name
            outputs.report(report, lambda result: accuracy_report(result, *names, feedback, is_census=True))
            result = assess_against_raster(class_map, truth, layer, outputs.optional_raster(error_map), feedback)
            feedback.info(summary(result))
            return outputs.save(result)


def compare_accuracy(
    classified: RasterLike,
    other: RasterLike,
    reference: LayerLike,
    reference_field: str | None = None,
    *,
    group_field: str | None = None,
    strata: RasterLike | None = None,
    training: LayerLike | None = None,
    resamples: int = RESAMPLES.default,
    seed: int = 0,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Comparison:
    """Test whether two maps differ in accuracy, on the reference samples where both have data.

    Args:
        classified: The first map: a raster of class codes, as a path, a dataset or an array.
        other: The second map. It may have another grid and other class codes.
        reference: Points, lines or polygons of known class, or a raster or array of labels.
        reference_field: The field with the true class, as a code or a name. It is not needed for a label raster.
        group_field: Samples with the same value in this field are a cluster. By default, each polygon or line is one.
        strata: The raster in whose classes the points were drawn. Points from `design_sample` do not need it.
        training: The layer that trained the maps, for an exact count of the samples that were also training pixels.
        resamples: The number of bootstrap resamples for the intervals.
        seed: The random seed of the bootstrap.
        table: Where to write each map's accuracy and kappa, and their differences.
        report: Where to write an HTML report.

    Returns:
        A `Comparison`, with McNemar's `p_value`, `accuracy_difference`, `kappa_difference` and `table()`.
    """
    RESAMPLES.check(resamples)
    SEED.check(seed)
    with running(feedback) as feedback:
        data = ReferenceData([classified, other], reference, reference_field, strata, training, feedback)
        with saving(data.files, feedback) as outputs:
            outputs.table(table, Comparison.table)
            names = _distinct_names(*data.map_names)
            outputs.report(report, lambda result: comparison_report(result, names, data.features.name, feedback))
            return outputs.save(_compare(data, group_field, resamples, seed, feedback))


def estimate_areas(
    classified: RasterLike,
    reference: LayerLike,
    reference_field: str,
    *,
    strata: RasterLike | None = None,
    training: LayerLike | None = None,
    zones: FeaturesLike | None = None,
    zone_field: str | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> AreaEstimate:
    """Estimate the true area of each class, and the accuracy of a map, from a stratified random sample.

    Args:
        classified: The map: a raster of class codes, as a path, a dataset or an array.
        reference: The labelled points of the sample. Polygons and lines are refused.
        reference_field: The field with the true class, as a code or a name.
        strata: The raster in whose classes the points were drawn. Points from `design_sample` do not need it.
            For other points, the default is the map itself.
        training: The layer that trained the map, for an exact count of the samples that were also training pixels.
        zones: Polygons, such as districts. Each gets its own estimates, if enough of the points lie in it.
        zone_field: The field that names the zones, as in `class_areas`.
        table: Where to write the area and the accuracies of each class, or with zones a row per zone and class.
        report: Where to write an HTML report.

    Returns:
        An `AreaEstimate`, with `hectares`, `shares`, `overall`, `users`, `producers` and `table()` for the whole map.
        With zones, `zones.table()` has their estimates. For a from-to map, `changes` has the hectares that `changed`,
        and the `gains`, `losses` and `net` change of each class.
    """
    with running(feedback) as feedback:
        data = ReferenceData([classified], reference, reference_field, strata, training, feedback, stratified=True)
        layer = open_zones(zones, zone_field, feedback)
        with saving([*data.files, *(layer.files if layer else ())], feedback) as outputs:
            outputs.table(table, lambda result: (result.zones or result).table())
            outputs.report(report, lambda result: area_report(result, data.map_names[0], data.features.name, feedback))
            return outputs.save(_estimate_areas(data, layer, zone_field, feedback))


def _assess(data: ReferenceData, group_field: str | None, error_map: Path | None, feedback: Feedback) -> Assessment:
    reading, writing = feedback.parts([2, 1 if error_map else 0])
    check_format(error_map, data.images[0].grid, reading)
    samples = ReferenceSamples(data, reading)
    result = samples.assess(0, group_field, feedback)
    _warn_of_few_clusters(result, data.features.name, feedback)
    if error_map:
        samples.write_error_map(error_map, writing)
    feedback.info(summary(result))
    return result


def _compare(data: ReferenceData, group_field: str | None, resamples: int, seed: int, feedback: Feedback) -> Comparison:
    reading, testing = feedback.parts([3, 2])
    samples = ReferenceSamples(data, reading)
    first, second = (samples.assess(which, group_field, feedback) for which in ((1, 0) if data.is_swapped else (0, 1)))
    _warn_of_few_clusters(first, data.features.name, feedback)
    result = compare(first, second, resamples, seed, testing)
    names = _distinct_names(*data.map_names)
    for name, assessment in zip(names, (first, second)):
        feedback.info(f"'{name}': {summary(assessment)}")
    feedback.info(conclusion(result, names))
    return result


def _estimate_areas(data: ReferenceData, zones: Features | None, field: str | None, feedback: Feedback) -> AreaEstimate:
    placing, reading, estimating = feedback.parts([1, 3, 3] if zones else [0, 1, 0])
    placed = place_zones(zones, field, data.images[0], placing) if zones else None
    samples = ReferenceSamples(data, reading)
    assessment = samples.assess(0, None, feedback)
    result = estimate(assessment, samples.mapped_hectares(assessment.tally.names), feedback)
    feedback.info(summary(assessment))
    for name, area in zip(assessment.tally.names, result.hectares):
        feedback.info(f"Estimated area of '{name}', in hectares: {with_interval(area, ',.2f')}.")
    if result.changes:
        feedback.info(f"Estimated area of all changes, in hectares: {with_interval(result.changes.changed, ',.2f')}.")
    if placed is None:
        return result
    by_zone = samples.zone_estimates(assessment, *placed, estimating)
    (feedback.warn if len(by_zone.estimated) < len(by_zone.points) else feedback.info)(describe_zones(by_zone))
    return replace(result, zones=by_zone)


def _distinct_names(first: str, second: str) -> tuple[str, str]:
    return (first, second) if first != second else (f"{first} (first)", f"{second} (second)")


def _warn_of_few_clusters(result: Assessment, name: str, feedback: Feedback) -> None:
    clusters = result.tally.cluster_count
    if clusters is not None and clusters < FEW_CLUSTERS:
        feedback.warn(
            f"The samples of '{name}' come from only {clusters} of its polygons or groups. The intervals are therefore "
            "wide or undefined, and tests detect only large differences. More areas help more than larger areas."
        )


def _matrix_table(result: Assessment) -> Table:
    return result.matrix.table()


def _write_errors(path: Path, result: Assessment, features: Features, feedback: Feedback) -> None:
    errors, geometries = result.error_table(), dict(zip(features.ids, features.geometries))
    write_layer(path, errors, (geometries[each] for each in errors.column("feature")), features.crs, feedback)
