"""Reading a map against a reference raster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..accuracy.figures import Assessment, Reuse
from ..accuracy.matching import NO_LABEL_CODES, raster_labels, rests_on_our_numbers, warn_of_one_sided
from ..errors import InputError
from ..feedback import Feedback
from ..io.class_counts import Codes, count_classes
from ..io.map_legend import ClassMap
from ..io.sampling import describe_left_out
from ..io.vectors import Features
from ..labels import Label
from ..legend import Legend
from .reference import Matched, sampler_of, warn_of_reuse


def read_reference_raster(
    class_map: ClassMap, truth: ClassMap, training: Features | None, feedback: Feedback
) -> tuple[Assessment, Matched, list[int]]:
    """The assessment, how the classes were matched, and the reference's code for each matched label."""
    pixels, _ = count_classes([class_map.image, truth.image], feedback)
    names = class_map.image.name, truth.image.name
    in_map = {*class_map.legend.codes, *(code for code, _ in pixels if code is not None)}
    (mapped, reference, counts), left_out = _usable(pixels, truth, NO_LABEL_CODES - in_map, names, feedback)
    codes, positions = np.unique(reference, return_inverse=True)
    labels = raster_labels(class_map.legend, truth.legend, codes.tolist(), feedback)
    named = replace(class_map, legend=_with_names_from(truth.legend, class_map.legend, labels))
    matched = Matched.of(named, list(in_map), labels, feedback)
    if rests_on_our_numbers(truth.legend, labels):
        matched = replace(matched, numbering=truth.legend)
    reused = _count_under(training, class_map, truth, codes, feedback.part(1, 1)) if training else 0
    reuse = Reuse(reused, int(counts.sum()))
    result = Assessment(matched.tally(mapped, positions, counts).trimmed(), left_out, reuse=reuse)
    warn_of_one_sided(result.matrix, feedback)
    warn_of_reuse(reuse, names[1], names[0], feedback)
    return result, matched, codes.tolist()


def _count_under(layer: Features, class_map: ClassMap, truth: ClassMap, codes: np.ndarray, feedback: Feedback) -> int:
    """The pixels under a layer where the map has data and the reference has one of `codes`."""
    sampler = sampler_of([class_map.image, truth.image], layer, [True] * len(layer.ids), feedback, repeat_points=False)
    return sum(int(np.isin(batch.values[1], codes).sum()) for batch in sampler.batches(feedback))


def _with_names_from(reference: Legend, legend: Legend, labels: Sequence[Label]) -> Legend:
    """A class that is matched by code, and that only the reference names, takes that name."""
    named = {code for code, name, _ in legend.entries() if name != str(code)}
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
