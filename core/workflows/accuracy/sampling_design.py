"""Drawing a stratified random sample of points on a map, for the user to label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...accuracy.design import Strata
from ...accuracy.sampling import (
    ALLOCATION,
    DIGITS,
    EXPECTED_ACCURACY,
    MINIMUM_PER_CLASS,
    TARGET_ERROR,
    SampleDesign,
    SamplingSettings,
    Spacing,
    expected_error,
    first_digits,
    random_keys,
)
from ...data.responses import reference_choices
from ...data.tables import Points
from ...io.ground import Ground
from ...io.paths import PathLike
from ...io.raster.class_counts import classes_of
from ...io.raster.engine import map_blocks
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, as_classes, open_map
from ...io.raster.reader import Block
from ...reports.areas import design_report
from ...runtime.errors import InputError, counted, listed
from ...runtime.feedback import Feedback, running
from ..outputs import saving
from .reference_design import MapSizes, design_table

# More pixels than needed become candidates, so that no stratum has too few by chance.
CANDIDATES_PER_POINT = 1.2
CANDIDATES_PER_SPACED_POINT = 20
EXTRA_CANDIDATES = 200


def design_sample(
    classified: RasterLike,
    output: PathLike | None = None,
    *,
    target_error: float = TARGET_ERROR.default,
    expected_accuracy: float = EXPECTED_ACCURACY.default,
    class_accuracies: Mapping[Any, float] | None = None,
    size: int | None = None,
    allocation: str = ALLOCATION.default,
    minimum: int = MINIMUM_PER_CLASS.default,
    spacing: float = 0,
    seed: int = 0,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> SampleDesign:
    """Draw a stratified random sample of points, with the classes of a map as the strata.

    Args:
        classified: The map: a raster of class codes, as a path, a dataset or an array.
        output: Where to write the points. They have the empty fields `reference` and `note`, and fields that hold
            the design.
        target_error: The standard error of overall accuracy that the sample should give.
        expected_accuracy: The expected user's accuracy of the classes, above 0 and below 1.
        class_accuracies: The expected user's accuracy of classes that differ from that, by code or name.
        size: The total number of points. If it is given, `target_error` is not used.
        allocation: How the points are divided among the classes: "minimum", "proportional" or "equal".
        minimum: The minimum number of points per class, for the allocation "minimum".
        spacing: The minimum distance between points, in metres on the ground.
        seed: The random seed.
        table: Where to write the area and the number of points of each class.
        report: Where to write an HTML report.

    Returns:
        A `SampleDesign`, with `points`, `size`, `samples` (per class), `expected_error` and `table()`.
    """
    settings = SamplingSettings(
        target_error=target_error,
        allocation=allocation,
        size=size,
        minimum=minimum,
        expected_accuracy=expected_accuracy,
        class_accuracies=class_accuracies or {},
        spacing=spacing,
        seed=seed,
    )
    with running(feedback) as feedback:
        class_map = as_classes(open_map(classified, feedback), feedback)
        with saving(class_map.image.files, feedback) as outputs:
            outputs.points(output, lambda design: design.points)
            outputs.table(table, SampleDesign.table)
            outputs.report(report, lambda design: design_report(design, class_map.image.name, feedback))
            return outputs.save(_draw_sample(class_map, settings, feedback))


def _draw_sample(class_map: ClassMap, settings: SamplingSettings, feedback: Feedback) -> SampleDesign:
    counting, searching, choosing = feedback.parts([35, 55, 10])
    image, sizes = class_map.image, MapSizes([class_map], "", counting)
    codes = sorted(sizes.pixels(0))
    if not codes:
        raise InputError(f"'{image.name}' is nodata everywhere. Check its nodata value.")
    strata = sizes.strata(0, codes)
    expected = _expected_accuracies(class_map, codes, settings)
    wanted = settings.points_per_stratum(strata, expected, feedback)
    limits = _key_limits(strata, wanted, settings.spacing)
    candidates = _candidates(image, sizes.ground, codes, limits, settings.seed, searching)
    chosen = _choose(candidates, strata, wanted, sizes.ground, settings.spacing, choosing)
    drawn = np.bincount(chosen[0], minlength=len(codes))
    points = _points(chosen, class_map, codes, strata, settings.seed)
    error = expected_error(strata.hectares, expected, drawn)
    design = SampleDesign(points, codes, strata, expected, drawn, error, settings.spacing, settings.seed)
    _log_summary(design, wanted, settings, feedback)
    return design


def _expected_accuracies(class_map: ClassMap, codes: Sequence[int], settings: SamplingSettings) -> np.ndarray:
    legend = class_map.legend.with_codes(codes)
    by_code = {
        legend.codes[legend.position(label, "Expected accuracies")]: accuracy
        for label, accuracy in settings.class_accuracies.items()
    }
    return np.array([by_code.get(code, settings.expected_accuracy) for code in codes])


def _key_limits(strata: Strata, wanted: np.ndarray, spacing: float) -> np.ndarray:
    """For each stratum, the random key per hectare below which a pixel is a candidate."""
    candidates = wanted * (CANDIDATES_PER_SPACED_POINT if spacing else CANDIDATES_PER_POINT) + EXTRA_CANDIDATES
    return np.where(2 * candidates >= strata.pixels, np.inf, candidates / strata.hectares)


def _candidates(
    image: Image, ground: Ground, codes: Sequence[int], limits: np.ndarray, seed: int, feedback: Feedback
) -> np.ndarray:
    """The (3, n) stratum, row and column of the candidates, lowest key first.

    A pixel's probability is proportional to its ground area.
    """
    stratum_of: dict[int | None, int] = {code: position for position, code in enumerate(codes)}
    limits = np.append(limits, -1)  # for nodata, whose stratum is -1
    ceilings = np.clip(limits * ground.max_hectares * DIGITS + 1, 0, DIGITS - 1).astype(np.uint16)

    def draw(block: Block) -> tuple[np.ndarray, np.ndarray]:
        classes, (left, top, width, _) = classes_of(block, image.name), block.window
        strata = np.array([stratum_of.get(code, -1) for code in classes.codes])
        digits, positions = first_digits(block.window, seed).ravel(), classes.positions.ravel()
        # The first digit of the key excludes most pixels, so few exact keys need to be computed.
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
    """Small strata are filled first, because the spacing leaves them the least room."""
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


def _points(chosen: np.ndarray, class_map: ClassMap, codes: Sequence[int], strata: Strata, seed: int) -> Points:
    """The points are shuffled, so that their order does not reveal the mapped class to the person who labels them."""
    of_point, rows, columns = chosen[:, np.random.default_rng(seed).permutation(chosen.shape[1])]
    grid, legend = class_map.image.grid, class_map.legend_with(codes)
    table = design_table(of_point, codes, strata, grid, seed, reference_choices(list(zip(legend.codes, legend.names))))
    return Points(table, *grid.centres(columns, rows), grid.crs)


def _log_summary(design: SampleDesign, wanted: np.ndarray, settings: SamplingSettings, feedback: Feedback) -> None:
    by_stratum = zip(design.strata.names, design.samples, wanted)
    incomplete = [f"{name}: {drawn} of {planned}" for name, drawn, planned in by_stratum if drawn < planned]
    if incomplete:
        feedback.warn(f"The spacing left no room for some points ({listed(incomplete)}). Use a smaller spacing.")
    error = design.expected_error
    feedback.info(f"The sample has {counted(design.size, 'point')}. The expected standard error is {error:.4f}.")
    if settings.misses_target(error):
        feedback.warn(
            f"The expected standard error of {error:.4f} is above the target of {settings.target_error}. "
            "Use more points, or an allocation that is closer to proportional."
        )
