"""A stratified random sample of a map, ready to be labelled."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...accuracy.design import Strata
from ...accuracy.sampling import (
    ALLOCATIONS,
    DIGITS,
    MINIMUM_PER_CLASS,
    SampleDesign,
    Spacing,
    allocate_samples,
    check_expectations,
    expected_error,
    first_digits,
    random_keys,
    sample_size,
)
from ...data.tables import Points
from ...io.ground import Ground
from ...io.output.staging import staged
from ...io.output.tables import write_points, write_table
from ...io.paths import PathLike
from ...io.raster.class_counts import classes_of, count_classes
from ...io.raster.engine import map_blocks
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, open_map
from ...io.raster.reader import Block
from ...reports.areas import design_report
from ...runtime.errors import InputError, LimitError, listed
from ...runtime.feedback import Feedback, running
from ...runtime.settings import check_choice
from ..outputs import write_report
from .reference import ground_of, strata_of, summed
from .reference_design import design_table

EXPECTED_ACCURACY, TARGET_ERROR = 0.8, 0.01
MAX_POINTS = 200_000
NEAR_TARGET = 1.1
SPARE_CANDIDATES = 200  # with a fifth more, no stratum ever falls short by chance
CANDIDATES_IF_SPACED = 20


def design_sample(
    classified: RasterLike,
    output: PathLike | None = None,
    *,
    target_error: float = TARGET_ERROR,
    expected_accuracy: float = EXPECTED_ACCURACY,
    class_accuracies: Mapping[Any, float] | None = None,
    size: int | None = None,
    allocation: str = "minimum",
    minimum: int = MINIMUM_PER_CLASS,
    spacing: float = 0,
    seed: int = 0,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> SampleDesign:
    """Draw points in each class: `size` in all, or enough for `target_error`, the standard error of overall accuracy.

    `class_accuracies` has the expected user's accuracy of the classes that differ from `expected_accuracy`.
    `spacing` is in metres on the ground.
    """
    check_choice(allocation, ALLOCATIONS, "allocation")
    check_expectations([expected_accuracy, *(class_accuracies or {}).values()], target_error)
    if not 0 <= spacing < math.inf:
        raise InputError(f"The spacing is {spacing}. Give metres, or 0 for none.")
    with running(feedback) as feedback:
        class_map = open_map(classified, feedback)
        image = class_map.image
        with staged(image.files) as staging:
            points_draft, table_draft, report_draft = (staging.optional(path) for path in (output, table, report))
            ground = ground_of(image, "", feedback)
            pixels, hectares = (summed(each, 0) for each in count_classes([image], feedback.part(0, 0.35), ground))
            codes = sorted(pixels)
            strata = strata_of(class_map, codes, pixels, hectares)
            if not codes:
                raise InputError(f"'{image.name}' is nodata everywhere. Check its nodata value.")
            expected = _expected(class_map, codes, expected_accuracy, class_accuracies or {})
            wanted = _allocation(strata, expected, target_error, size, allocation, minimum, feedback)
            candidates = _candidates(
                image, ground, codes, _limits(strata, wanted, spacing), seed, feedback.part(0.35, 0.9)
            )
            chosen = _choose(candidates, strata, wanted, ground, spacing, feedback.part(0.9, 1))
            drawn = np.bincount(chosen[0], minlength=len(codes))
            points = _points(chosen, image, codes, strata, seed)
            error = expected_error(strata.hectares, expected, drawn)
            design = SampleDesign(points, codes, strata, expected, drawn, error, spacing, seed)
            _log_summary(design, wanted, None if size else target_error, feedback)
            if points_draft:
                write_points(points_draft, points, feedback)
            if table_draft:
                write_table(table_draft, design.table())
            write_report(report_draft, lambda: design_report(design, image.name, feedback), feedback)
            feedback.progress(1)
            return design


def _expected(class_map: ClassMap, codes: Sequence[int], usual: float, given: Mapping[Any, float]) -> np.ndarray:
    legend = class_map.legend.with_codes(codes)
    by_code = {legend.codes[legend.position(label, "Expected accuracies")]: each for label, each in given.items()}
    return np.array([by_code.get(code, usual) for code in codes])


def _allocation(
    strata: Strata, expected: np.ndarray, target: float, size: int | None, rule: str, minimum: int, feedback: Feedback
) -> np.ndarray:
    """Minimums for many rare classes can starve the large ones. The sample then grows until it is near the target."""
    smallest_total = int(np.minimum(strata.pixels, max(minimum if rule == "minimum" else 0, 2)).sum())
    total = size or max(sample_size(strata.hectares, expected, target), smallest_total)
    if rule == "minimum" and total < smallest_total:
        feedback.warn(f"{total:,} points are too few for {minimum} in each class, so they were shared equally.")
    while True:
        if total > MAX_POINTS:
            raise LimitError(f"The sample would have over {MAX_POINTS:,} points. Ask for fewer, or a larger error.")
        counts = allocate_samples(total, strata.hectares, rule, minimum, strata.pixels)
        near = expected_error(strata.hectares, expected, counts) <= NEAR_TARGET * target
        if size or rule != "minimum" or near or counts.sum() < total:
            return counts
        total = math.ceil(total * 1.02)


def _limits(strata: Strata, wanted: np.ndarray, spacing: float) -> np.ndarray:
    """For each stratum, the lot per hectare below which a pixel is a candidate."""
    candidates = wanted * (CANDIDATES_IF_SPACED if spacing else 1.2) + SPARE_CANDIDATES
    return np.where(2 * candidates >= strata.pixels, np.inf, candidates / strata.hectares)


def _candidates(
    image: Image, ground: Ground, codes: Sequence[int], limits: np.ndarray, seed: int, feedback: Feedback
) -> np.ndarray:
    """Rows of stratum, row and column, the lowest lots first. A pixel's chance follows its ground area."""
    stratum_of: dict[int | None, int] = {code: position for position, code in enumerate(codes)}
    limits = np.append(limits, -1)
    ceilings = np.clip(limits * ground.most_hectares * DIGITS + 1, 0, DIGITS - 1).astype(np.uint16)

    def draw(block: Block) -> tuple[np.ndarray, np.ndarray]:
        classes, (left, top, width, _) = classes_of(block, image.name), block.window
        strata = np.array([stratum_of.get(code, -1) for code in classes.codes])
        digits, positions = first_digits(block.window, seed).ravel(), classes.positions.ravel()
        near = np.flatnonzero(digits <= ceilings[strata].max())
        near = near[digits[near] <= ceilings[strata].take(positions[near])]
        places = np.array([strata[positions[near]], near // width + top, near % width + left])
        keys = random_keys(places[1], places[2], seed) / ground.pixel_hectares(places[1], places[2])
        drawn = keys < limits[places[0]]
        return keys[drawn], places[:, drawn]

    keys, places = zip(*(found for _, found in map_blocks([image], draw, feedback)))
    return np.concatenate(places, axis=1)[:, np.argsort(np.concatenate(keys))]


def _choose(
    candidates: np.ndarray, strata: Strata, wanted: np.ndarray, ground: Ground, spacing: float, feedback: Feedback
) -> np.ndarray:
    """Small strata go first, since they have the least room."""
    spacer, chosen = Spacing(spacing), []
    ends = np.cumsum(np.bincount(candidates[0], minlength=len(wanted)))
    by_stratum = np.split(candidates[:, np.argsort(candidates[0], kind="stable")], ends[:-1], axis=1)
    for done, stratum in enumerate(np.argsort(strata.hectares, kind="stable")):
        feedback.progress(done / len(wanted))
        own = by_stratum[stratum]
        if spacing:
            own = own[:, spacer.take(ground.places(own[2] + 0.5, own[1] + 0.5), wanted[stratum], feedback)]
        chosen.append(own[:, : wanted[stratum]])
    return np.concatenate(chosen, axis=1)


def _points(chosen: np.ndarray, image: Image, codes: Sequence[int], strata: Strata, seed: int) -> Points:
    """Shuffled, so that the order tells whoever labels them nothing of the class."""
    of_point, rows, columns = chosen[:, np.random.default_rng(seed).permutation(chosen.shape[1])]
    xs, ys = image.grid.centres(columns, rows)
    return Points(design_table(of_point, codes, strata, image.grid, seed), xs, ys, image.grid.crs)


def _log_summary(design: SampleDesign, wanted: np.ndarray, target: float | None, feedback: Feedback) -> None:
    short = [
        f"{name}: {got} of {want}" for name, got, want in zip(design.strata.names, design.samples, wanted) if got < want
    ]
    if short:
        feedback.warn(f"The spacing left no room for some points ({listed(short)}). Use a smaller one.")
    feedback.info(f"{design.size:,} points, for an expected standard error of {design.expected_error:.4f}.")
    if target and design.expected_error > NEAR_TARGET * target:
        feedback.warn(
            f"These points should give a standard error of {design.expected_error:.4f}, above the target of {target}. "
            "Take more points, or allocate them more nearly in proportion to area."
        )
