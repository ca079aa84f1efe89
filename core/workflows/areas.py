"""Stratified estimates of accuracy and area, from a map and a probability sample."""

from __future__ import annotations

from ..accuracy.stratified import AreaEstimate, estimate
from ..feedback import Feedback, running
from ..io.image import PathLike, RasterLike
from ..io.map_legend import open_map
from ..io.staging import staged
from ..io.tables import write_csv
from ..io.vectors import FeaturesLike
from ..reports.accuracy import summary, with_interval
from ..reports.areas import area_report
from .reference import ReferenceSamples
from .reporting import write_report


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
                write_csv(table_draft, result.table())
            names = class_map.image.name, samples.features.name
            write_report(report_draft, lambda: area_report(result, *names, feedback), feedback)
            feedback.progress(1)
            return result
