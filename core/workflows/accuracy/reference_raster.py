"""Comparing a map with a reference raster, pixel by pixel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...accuracy.assessment import Assessment, Reuse
from ...accuracy.matching import NO_LABEL_CODES, raster_labels, uses_generated_codes
from ...data.labels import Label
from ...data.legend import Legend
from ...io.output.rasters import RasterOutput, check_format, write_rasters
from ...io.raster.class_counts import Codes, classes_of, count_classes
from ...io.raster.image import Image
from ...io.raster.maps import ClassMap
from ...io.raster.reader import Block
from ...io.sampling import describe_left_out
from ...io.vector.features import Features
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback
from .reference import ERROR_MAP_CODING, ClassMatch, sampler_of, warn_about


def assess_against_raster(
    class_map: ClassMap, truth: ClassMap, training: Features | None, error_map: Path | None, feedback: Feedback
) -> Assessment:
    """`truth` is the reference, on the grid of the map."""
    counting, writing = feedback.parts([1, 2 if error_map else 0])
    images, names = (class_map.image, truth.image), (class_map.image.name, truth.image.name)
    check_format(error_map, images[0].grid, counting)
    pixels, _ = count_classes(images, counting)
    in_map = {*class_map.legend.codes, *(code for code, _ in pixels if code is not None)}
    (mapped, reference, counts), left_out = _usable(pixels, truth, NO_LABEL_CODES - in_map, names, feedback)
    codes, positions = np.unique(reference, return_inverse=True)
    match = match_maps(class_map, list(in_map), truth.legend, codes.tolist(), feedback)
    reused = _count_under(training, images, codes, counting.part(1, 1)) if training else 0
    tally = match.tally(mapped, positions, counts).trimmed()
    result = Assessment(tally, left_out, reuse=Reuse(reused, int(counts.sum())))
    warn_about(result, truth.image.name, class_map.image.name, feedback)
    if error_map:
        _write_error_map(error_map, images, match, codes.tolist(), writing)
    return result


def match_maps(
    class_map: ClassMap, map_codes: Sequence[int], reference: Legend, codes: Sequence[int], feedback: Feedback
) -> ClassMatch:
    """Match the `codes` of a reference raster, whose legend is `reference`, to the classes of a map."""
    labels = raster_labels(class_map.legend, reference, codes, feedback)
    named = replace(class_map, legend=_with_names_from(reference, class_map.legend, labels))
    match = ClassMatch.of(named, map_codes, labels, feedback)
    return replace(match, doubtful_codes=reference) if uses_generated_codes(reference, labels) else match


def _count_under(layer: Features, images: Sequence[Image], codes: np.ndarray, feedback: Feedback) -> int:
    """The number of pixels under a layer where the map has data and the reference has one of `codes`."""
    sampler = sampler_of(images, layer, [True] * len(layer.ids), feedback, repeat_points=False)
    return sum(int(np.isin(batch.values[1], codes).sum()) for batch in sampler.batches(feedback))


def _with_names_from(reference: Legend, legend: Legend, labels: Sequence[Label]) -> Legend:
    """A class that is matched by code, and that only the reference names, takes that name."""
    named: set[Label] = set(legend.own_names())
    named.update(label for label, _ in legend.former_labels)  # A merged class must not return to the map's legend.
    offered = ((code, name) for code, name, _ in reference.entries() if code in labels and code not in named)
    names = {code: name for code, name in offered if name not in legend.names}
    return legend.only(set(legend.codes) - set(names)).with_classes(names)


def _usable(
    pixels: Counter[Codes], truth: ClassMap, unlabelled: Collection[int], names: Sequence[str], feedback: Feedback
) -> tuple[np.ndarray, Counter[str]]:
    """Rows of the map's code, the reference's code and their count, and the pixels left out by reason."""
    left_out: Counter[str] = Counter()
    usable = []
    for (mapped, reference), count in pixels.items():
        if mapped is None:
            left_out["pixels on the map's nodata"] += count
        elif reference is None:
            left_out["pixels outside the reference or on its nodata"] += count
        elif reference == truth.unclassified:
            left_out["pixels unclassified in the reference"] += count
        elif reference in unlabelled:
            left_out[f"pixels of {reference} in the reference, which is read as 'not labelled'"] += count
        else:
            usable.append((mapped, reference, count))
    if not usable:
        raise InputError(
            f"No pixel has a class in both '{names[0]}' and '{names[1]}' ({describe_left_out(left_out)}). "
            "Check their extents and nodata values."
        )
    if left_out:
        feedback.warn(f"Left out of '{names[0]}': {describe_left_out(left_out)}.")
    return np.array(usable, np.int64).T, left_out


def _write_error_map(
    path: Path, images: Sequence[Image], match: ClassMatch, reference_codes: Sequence[int], feedback: Feedback
) -> None:
    """`reference_codes` are the values of the reference raster for the labels of `match`."""
    positions: dict[int | None, int] = {code: position for position, code in enumerate(reference_codes)}

    def find_errors(*blocks: Block) -> list[np.ndarray]:
        mapped, reference = (classes_of(block, image.name) for block, image in zip(blocks, images))
        labels = np.array([positions.get(code, -1) for code in reference.codes])
        # A lookup table for each pair of codes. The first mapped code is nodata.
        errors = np.full((len(mapped.codes), len(labels)), ERROR_MAP_CODING.nodata, ERROR_MAP_CODING.dtype)
        errors[1:, labels >= 0] = match.wrong(np.array(mapped.codes[1:])[:, None], labels[labels >= 0])
        return [errors.take(mapped.positions.astype(np.intp) * len(labels) + reference.positions)]

    write_rasters(images, find_errors, [RasterOutput.for_map(path, ERROR_MAP_CODING)], feedback)
