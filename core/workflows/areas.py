"""Stratified estimates of accuracy and area, from a map and a probability sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..accuracy.matching import warn_of_one_sided
from ..accuracy.stratified import AreaEstimate, Strata, estimate
from ..errors import InputError
from ..feedback import Feedback, running
from ..footprints import POINT
from ..io.class_counts import Codes, count_classes
from ..io.ground import Ground
from ..io.image import Image, PathLike, RasterLike
from ..io.map_legend import ClassMap, open_map
from ..io.staging import staged, write_text
from ..io.tables import write_csv
from ..io.vectors import SOURCE_FEATURE, FeaturesLike, as_features
from ..reports.areas import area_report, with_margin
from .reference import Matched, ReferenceSamples, on_grid_of


def estimate_areas(
    classified: RasterLike,
    reference: FeaturesLike,
    reference_field: str,
    *,
    strata: RasterLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> AreaEstimate:
    """The points were drawn at random within the map's classes, or within `strata` if that is given."""
    with running(feedback) as feedback:
        class_map, features = open_map(classified, feedback), as_features(reference, feedback)
        maps = [class_map] + ([on_grid_of(open_map(strata, feedback), class_map, feedback)] if strata else [])
        images = [each.image for each in maps]
        with staged([*features.files, *(file for image in images for file in image.files)]) as staging:
            table_draft, report_draft = staging.optional(table), staging.optional(report)
            samples = ReferenceSamples(maps, features, reference_field, feedback.part(0, 0.1))
            _refuse_drawn_areas(samples)
            samples.read(feedback.part(0.1, 0.3))
            ground = ground_of(class_map.image, features.crs, feedback)
            result = _estimate(samples, *count_classes(images, feedback.part(0.3, 0.95), ground), feedback)
            feedback.info(f"The weighted overall accuracy is {with_margin(result.overall, '.2%')}.")
            for name, area in zip(result.plain.names, result.hectares):
                feedback.info(f"Hectares of '{name}': {with_margin(area, ',.2f')}.")
            if table_draft:
                write_csv(table_draft, result.table())
            if report_draft:
                names = [image.name for image in images]
                write_text(report_draft, area_report(result, names, features.name, feedback).html())
            feedback.progress(1)
            return result


def ground_of(image: Image, other_crs: str, feedback: Feedback) -> Ground:
    if not (image.grid.crs or other_crs):
        feedback.warn(f"'{image.name}' has no CRS, so its units are taken for metres. Assign one for true areas.")
    return Ground(replace(image.grid, crs=image.grid.crs or other_crs))


def strata_of(
    class_map: ClassMap, pixels: Mapping[Codes, int], hectares: Mapping[Codes, float]
) -> tuple[list[int], Strata]:
    """The codes that the last counted raster has where all have data, and the size of each."""
    sizes, areas = _summed(pixels, -1), _summed(hectares, -1)
    codes = sorted(sizes)
    known = {code: name for code, name, _ in class_map.legend.entries(class_map.unclassified)}
    names = [known.get(code, str(code)) for code in codes]
    return codes, Strata(names, np.array([sizes[code] for code in codes]), np.array([areas[code] for code in codes]))


def _summed(amounts: Mapping[Codes, float], side: int) -> Counter[int]:
    sums: Counter[int] = Counter()
    for codes, amount in amounts.items():
        if None not in codes:
            sums[codes[side]] += amount  # type: ignore[index, assignment]
    return sums


def drawn_areas_error(name: str, held: str = "polygons or lines") -> InputError:
    return InputError(
        f"'{name}' holds {held}. Drawn areas are not a probability sample: their pixels had no known chance of being "
        "chosen, so no weighting makes them stand for the map. Draw points with 'Sampling design' (samplingdesign) "
        "and label those, or use 'Accuracy assessment' for plain figures."
    )


def _refuse_drawn_areas(samples: ReferenceSamples) -> None:
    if (samples.sampler.footprints.dimensions != POINT).any():
        raise drawn_areas_error(samples.features.name)
    if samples.features.groups(None).any():
        raise drawn_areas_error(samples.features.name, f"points taken from drawn areas, with a field {SOURCE_FEATURE}")


def _estimate(
    samples: ReferenceSamples, pixels: Mapping[Codes, int], hectares: Mapping[Codes, float], feedback: Feedback
) -> AreaEstimate:
    class_map, mapped = samples.maps[0], _summed(hectares, 0)
    _warn_of_unstratified(hectares, samples.maps, feedback)
    codes, strata = strata_of(samples.maps[-1], pixels, hectares)
    matched = Matched.of(class_map, list(mapped), samples.sampler.labels, feedback)
    # A mapped class keeps its row even if no sample has it.
    kept = {*mapped, *matched.label_codes[samples.labels].tolist()}
    matched = replace(matched, legend=matched.legend.only(kept))
    tally = matched.tally(samples.codes[0], samples.labels, samples.counts)
    warn_of_one_sided(tally.matrix(), feedback)
    areas = np.array([0.0 if code == matched.unclassified else mapped[code] for code in matched.legend.codes], float)
    result = estimate(tally, np.searchsorted(codes, samples.codes[-1]), strata, len(samples.maps) == 1, areas, feedback)
    return replace(result, left_out=samples.left_out)


def _warn_of_unstratified(hectares: Mapping[Codes, float], maps: Sequence[ClassMap], feedback: Feedback) -> None:
    outside = sum(area for codes, area in hectares.items() if codes[0] is not None and codes[-1] is None)
    if outside:
        feedback.warn(
            f"{outside:,.2f} ha of '{maps[0].image.name}' lie in no stratum of '{maps[-1].image.name}'. "
            "The estimates do not cover them."
        )
