"""Comparing the maps of two dates: the change matrix and the from-to map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Optional

import numpy as np

from ...accuracy.matching import NO_LABEL_CODES
from ...change.matrix import ChangeMatrix
from ...data.digest import combine_digests
from ...data.grouping import looked_up
from ...data.labels import label_key
from ...data.legend import Legend
from ...io.ground import Ground
from ...io.output.rasters import RasterOutput, check_format, write_rasters
from ...io.paths import PathLike
from ...io.raster.class_counts import Codes, classes_of, count_classes
from ...io.raster.image import RasterLike
from ...io.raster.maps import ClassMap
from ...io.raster.reader import Block
from ...reports.change import change_matrix_report
from ...runtime.errors import InputError, LimitError, counted, listed
from ...runtime.feedback import Feedback, running
from ...runtime.limits import MAX_CLASSES
from ..accuracy.reference import ClassMatch, on_grid_of, open_maps
from ..accuracy.reference_raster import match_maps
from ..outputs import saving

MAX_PAIRS = 10_000
MIN_COMMON_SHARE = 0.5  # of the pixels on each date, for two names to be one class
Positions = dict[Optional[int], int]  # the row or column of the matrix, by a map's value


def change_matrix(
    before: RasterLike,
    after: RasterLike,
    output: PathLike | None = None,
    *,
    table: PathLike | None = None,
    class_table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> ChangeMatrix:
    """Compare the maps of two dates, and measure the area that went from each class to each class.

    Args:
        before: The earlier map: a raster of class codes, as a path, a dataset or an array.
        after: The later map. If it has another grid, it is resampled by nearest neighbour.
        output: Where to write the from-to map, with classes such as "forest to cropland", on the grid of `before`.
        table: Where to write the hectares of each from-to pair.
        class_table: Where to write each class's gain, loss and net change.
        report: Where to write an HTML report.

    Returns:
        A `ChangeMatrix`, with `hectares`, `gains`, `losses`, `changed_hectares`, `table()` and `class_table()`.
    """
    with running(feedback) as feedback:
        first, second = open_maps([before, after], feedback)
        maps = first, on_grid_of(second, first, feedback)
        with saving([*first.image.files, *second.image.files], feedback) as outputs:
            path = outputs.optional_raster(output)
            outputs.table(table, ChangeMatrix.table)
            outputs.table(class_table, ChangeMatrix.class_table)
            names = first.image.name, second.image.name
            outputs.report(report, lambda result: change_matrix_report(result, *names, feedback))
            counting, writing = feedback.parts([1, 1 if path else 0])
            check_format(path, first.image.grid, counting)
            result, positions = _cross_tabulate(maps, counting)
            _log_summary(result, names, feedback)
            if path:
                _write_map(path, maps, positions, result, writing)
            return outputs.save(result)


def _cross_tabulate(maps: Sequence[ClassMap], feedback: Feedback) -> tuple[ChangeMatrix, list[Positions]]:
    images = [each.image for each in maps]
    ground = Ground.of(images[0].grid, images[0].name, feedback, images[1].grid.crs)
    pixels, hectares = count_classes(images, feedback, ground)
    no_class = {None, *NO_LABEL_CODES.difference(*(each.legend.codes for each in maps))}
    if all(-1 in values for values in zip(*pixels)):  # as in maps of -1 and 1
        no_class.discard(-1)
    rows = [(*codes, count) for codes, count in pixels.items() if no_class.isdisjoint(codes)]
    pairs = np.array(rows, np.int64).reshape(-1, 3)
    classified = pairs[(pairs[:, 0] != maps[0].unclassified) & (pairs[:, 1] != maps[1].unclassified)]
    if not len(classified):
        raise InputError(
            f"No pixel has a class in both '{images[0].name}' and '{images[1].name}'. Check their extents and nodata "
            "values."
        )
    if len(classified) > MAX_PAIRS:
        raise LimitError(
            f"'{images[0].name}' and '{images[1].name}' have {len(classified):,} from-to pairs, and the limit is "
            f"{MAX_PAIRS:,}. Choose classified maps, or combine classes with 'Merge classes'. For images, use 'Detect "
            "change'."
        )
    _warn_of_gaps(pixels, no_class, maps, feedback)
    classes, positions = _common_classes([_without_renumbering(*each) for each in (maps, maps[::-1])], pairs, feedback)
    cells = tuple([own[code] for code in codes] for own, codes in zip(positions, pairs.T.tolist()))
    shape = (len(classes) + 1,) * 2
    result = ChangeMatrix(classes, np.zeros(shape, np.int64), np.zeros(shape))
    np.add.at(result.pixels, cells, pairs[:, 2])
    np.add.at(result.hectares, cells, [hectares[old, new] for old, new, _ in pairs.tolist()])
    _warn_of_unnamed_codes(result, maps, feedback)
    return result, positions


def _without_renumbering(class_map: ClassMap, other: ClassMap) -> ClassMap:
    """A named class gets a new code to separate it from the other map's class, so that one must not follow it."""
    legend, uses = class_map.legend, Counter(code for _, code in class_map.legend.former_labels)
    renumbered = {code for code in legend.own_names() if uses[code] == 1 and code not in other.legend.codes}
    named = other.legend.own_names()
    kept = (each for each in legend.former_labels if each[0] not in named or each[1] not in renumbered)
    return replace(class_map, legend=replace(legend, former_labels=tuple(kept)))


def _common_classes(maps: Sequence[ClassMap], pairs: np.ndarray, feedback: Feedback) -> tuple[Legend, list[Positions]]:
    """`pairs` has rows of a value of each map and their number of pixels."""
    if maps[1].legend.former_labels and not maps[0].legend.former_labels:
        # Only the first map's record of 'Merge classes' is applied to the other.
        classes, swapped = _common_classes(maps[::-1], pairs[:, [1, 0, 2]], feedback)
        return classes, swapped[::-1]
    first, second = maps
    own = sorted(set(pairs[:, 0].tolist()) - {first.unclassified})
    olds, news, counts = pairs[pairs[:, 1] != second.unclassified].T
    codes, labels = np.unique(news, return_inverse=True)
    try:
        match = match_maps(first, own, second.legend, codes.tolist(), feedback)
        match.tally(olds, labels, counts)  # refuses maps that number their classes in different ways
    except InputError as cause:
        raise InputError(
            f"The classes of '{first.image.name}' (the map) and '{second.image.name}' (the reference) cannot be "
            f"matched. {cause}"
        ) from cause
    recodings = dict(zip(own, own)), dict(zip(codes.tolist(), match.label_codes.tolist()))
    _check_other_names(maps, match, codes.tolist(), pairs[pairs[:, 0] != first.unclassified], feedback)
    colours = {**dict(zip(second.legend.codes, second.legend.colours)), **second.palette}
    added = {new: colours[old] for old, new in recodings[1].items() if old in colours and new not in first.legend.codes}
    classes = match.legend.only([*own, *recodings[1].values()]).recoloured({**added, **_among(first.palette, own)})
    positions: list[Positions] = [{old: classes.codes.index(new) for old, new in each.items()} for each in recodings]
    for class_map, each in zip(maps, positions):
        if class_map.unclassified is not None:
            each[class_map.unclassified] = len(classes)
    return classes, positions


def _among(palette: Mapping[int, str], codes: Sequence[int]) -> dict[int, str]:
    return {code: palette[code] for code in codes if code in palette}


def _check_other_names(
    maps: Sequence[ClassMap], match: ClassMatch, codes: Sequence[int], pairs: np.ndarray, feedback: Feedback
) -> None:
    """A code with two names is one class in two wordings only if both lie in mostly the same places.

    `codes` are the second map's values for the labels of `match`.
    """
    names, merged = match.legend.own_names(), {label for label, _ in match.legend.former_labels}
    recoding, others = dict(zip(codes, match.label_codes.tolist())), maps[1].legend.only(codes).own_names()
    olds, news, counts = pairs[np.isin(pairs[:, 1], codes)].T
    news = match.label_codes[np.searchsorted(codes, news)]
    alike: list[str] = []
    unlike: list[str] = []
    for code, name in others.items():
        new = recoding[code]
        if merged.isdisjoint((code, name)) and label_key(name) != label_key(names.get(new, name)):
            common = counts[(olds == new) & (news == new)].sum()
            is_alike = common > MIN_COMMON_SHARE * max(counts[olds == new].sum(), counts[news == new].sum())
            (alike if is_alike else unlike).append(f"{code}: {names[new]} / {name}")
    start = f"These codes have different names in '{maps[0].image.name}' and '{maps[1].image.name}'"
    renumber = "If they are different classes, give one of them a code that neither map has, with 'Merge classes'."
    if unlike:
        raise InputError(
            f"{start}, and lie in mostly different places: {listed(unlike)}. {renumber} If they are the same class, "
            "give them the same name."
        )
    if alike:
        feedback.warn(
            f"{start}, but lie in mostly the same places, so each counts as one class: {listed(alike)}. {renumber}"
        )


def _warn_of_unnamed_codes(result: ChangeMatrix, maps: Sequence[ClassMap], feedback: Feedback) -> None:
    """These are not errors, because 0 can be a class, and two crops can change places."""
    names, pixels = result.classes.names, result.pixels[:-1, :-1]
    if "0" in names and result.classes.own_names():
        feedback.warn(
            "The value 0 has no class name, but counts as a class. If it marks the area outside a map, declare it as "
            "nodata and run this again."
        )
    most = pixels > MIN_COMMON_SHARE * np.maximum.outer(pixels.sum(axis=1), pixels.sum(axis=0))
    moved = [f"{names[old]} to {names[new]}" for old, new in np.argwhere(most).tolist() if old != new]
    if moved and not all(each.legend.own_names() for each in maps):
        feedback.warn(
            f"The classes were matched by code, and most of the area of some went to one other class: {listed(moved)}. "
            "If the maps use different codes for the same class, renumber one of them with 'Merge classes'."
        )


def _warn_of_gaps(
    pixels: Counter[Codes], no_class: set[int | None], maps: Sequence[ClassMap], feedback: Feedback
) -> None:
    for side, class_map in enumerate(maps):
        if undeclared := sorted(code for code in {codes[side] for codes in pixels} & no_class if code is not None):
            feedback.warn(f"In '{class_map.image.name}', {listed(undeclared)} is read as nodata, and not as a class.")
        gaps = sum(
            count for codes, count in pixels.items() if codes[side] in no_class and codes[1 - side] not in no_class
        )
        if gaps:
            feedback.warn(
                f"Left out: {counted(gaps, 'pixel')} of '{maps[1 - side].image.name}' where '{class_map.image.name}' "
                "has no data."
            )


def _log_summary(result: ChangeMatrix, names: Sequence[str], feedback: Feedback) -> None:
    pairs = len(result.coding.legend)
    feedback.info(
        f"The class changed on {result.changed_hectares:,.2f} ha, which is {result.changed_share:.1%} of the compared "
        f"area. The maps have {counted(pairs, 'from-to pair')}."
    )
    if result.unclassified_hectares:
        feedback.info(f"{result.unclassified_hectares:,.2f} ha are unclassified in either map, and are not compared.")
    present = result.pixels.any(axis=1)[:-1], result.pixels.any(axis=0)[:-1]
    for name, own in zip(names, (present[0] & ~present[1], present[1] & ~present[0])):
        if own.any():
            feedback.warn(
                f"Only '{name}' has {listed(np.array(result.classes.names)[own].tolist())}, so all of that area counts "
                "as change. If the other map has such a class under another name or code, or if it marks clouds or "
                "gaps, correct it with 'Merge classes'."
            )
    if pairs > MAX_CLASSES:
        feedback.warn(
            f"The from-to map has over {MAX_CLASSES:,} classes, so the other algorithms cannot read it. Combine "
            "classes in both maps with 'Merge classes' first."
        )


def _write_map(
    path: Path, maps: Sequence[ClassMap], positions: Sequence[Positions], result: ChangeMatrix, feedback: Feedback
) -> None:
    images = [each.image for each in maps]
    codes = np.pad(result.codes(), (0, 1), constant_values=result.coding.nodata)  # position -1 is nodata

    def combine(*blocks: Block) -> list[np.ndarray]:
        old, new = sides = [classes_of(block, image.name) for block, image in zip(blocks, images)]
        rows, columns = ([own.get(code, -1) for code in side.codes] for own, side in zip(positions, sides))
        table = codes[np.ix_(rows, columns)]
        kind = np.min_scalar_type(table.size)
        cells = old.positions.astype(kind, copy=False) * kind.type(len(columns)) + new.positions
        return [looked_up(table, cells)]

    digest = combine_digests(*(each.training_digest for each in maps))
    write_rasters(images, combine, [RasterOutput.for_map(path, result.coding, digest)], feedback)
