"""Dividing a layer into training and validation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.labels import Label, check_encoding
from ...data.legend import Legend
from ...data.samples import spatial_blocks
from ...data.tables import Table
from ...io.layers import LayerLike, as_features
from ...io.output.tables import write_layer
from ...io.paths import PathLike
from ...io.vector.features import Features, Parts, list_parts, with_parts
from ...io.vector.provenance import SOURCE_ID, SOURCE_SIZE, carried_numbers, layer_legend
from ...model_selection.holdout import VALIDATION_SHARE, hold_out
from ...runtime.errors import InputError, counted, listed
from ...runtime.feedback import Feedback, running
from ..outputs import saving

EXTENT_PIXELS = 10_000  # there is no image, so the extent of the points is divided into this many pixels


@dataclass(frozen=True)
class Split:
    """The result of `split_samples`. The parts of a multipart feature can be divided between the two layers."""

    training: Features
    validation: Features
    legend: Legend
    table: Table  # the number of parts of each class in each layer

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def split_samples(
    training: LayerLike,
    class_field: str | None,
    output: PathLike | None = None,
    validation: PathLike | None = None,
    *,
    share: float = VALIDATION_SHARE.default,
    group_field: str | None = None,
    seed: int = 0,
    feedback: Feedback | None = None,
) -> Split:
    """Divide the layer `training` at random into a training layer and a validation layer.

    About `share` of the polygons, lines or points of each class in `class_field` are used for validation. Features
    with the same value of `group_field` stay together. `seed` controls the random choice. `output` and `validation`
    are the optional paths of the two layers.

    Returns an object with the features `training` and `validation`, and a `table` of their numbers per class.
    """
    VALIDATION_SHARE.check(share)
    with running(feedback) as feedback:
        features = as_features(training, feedback)
        field = features.class_field(class_field)
        with saving(features.files, feedback) as outputs:
            outputs.file(output, lambda path, split: write_own_features(path, split.training, feedback))
            outputs.file(validation, lambda path, split: write_own_features(path, split.validation, feedback))
            return outputs.save(_split(features, field, group_field, share, seed, feedback))


def _split(
    features: Features, class_field: str, group_field: str | None, share: float, seed: int, feedback: Feedback
) -> Split:
    labels, parts = _labelled_parts(features, class_field, feedback.part(0, 0.6))
    classes = np.array(labels, object)[parts.features]
    groups = _groups(parts, classes, features.groups(group_field)[parts.features], feedback)
    firsts, units = _units(features, parts, classes, groups)
    held = hold_out(classes[firsts], groups[firsts], share, seed, feedback=feedback)[units]
    if not held.any():
        raise InputError(
            f"No class of '{features.name}' has two polygons or groups, so nothing can be held out for validation. "
            "Draw more areas, or check the group field."
        )
    legend = layer_legend(features, class_field, labels)
    return Split(*_sides(features, parts, held), legend, _count_table(classes, held, legend, feedback))


def _labelled_parts(features: Features, field: str, feedback: Feedback) -> tuple[list[Label | None], Parts]:
    origin, labels = features.describe_field(field), features.labels(field, feedback)
    parts = list_parts(features, [position for position, label in enumerate(labels) if label is not None], feedback)
    unusable = len(labels) - len(np.unique(parts.features))
    if unusable == len(labels):
        raise InputError(f"{origin} has no feature with a class and a geometry. Check the filter and selection.")
    if unusable:
        feedback.warn(
            f"'{features.name}' has {counted(unusable, 'feature')} with no class or no geometry. Such features stay "
            "in the training layer."
        )
    return labels, parts


def _groups(parts: Parts, classes: np.ndarray, given: np.ndarray, feedback: Feedback) -> np.ndarray:
    """Each part's group: its value of the group field, or else its spatial block (points) or the part itself."""
    groups = np.where(given > 0, -given, np.arange(len(given)))
    ungrouped = parts.is_point & (given == 0)

    def assign_blocks(chosen: np.ndarray) -> None:
        xs, ys = parts.xs[chosen], parts.ys[chosen]
        scale = EXTENT_PIXELS / (max(np.ptp(xs), np.ptp(ys)) or 1)
        groups[chosen] = max(groups.max(), 0) + 1 + spatial_blocks(-ys * scale, xs * scale)

    if ungrouped.any():
        assign_blocks(ungrouped)
    in_one_block = []
    for label in sorted(set(classes[ungrouped]), key=str):
        own = classes == label
        if ungrouped[own].all() and own.sum() > 1 and np.ptp(groups[own]) == 0:
            assign_blocks(own)
            in_one_block.append(label)
    if in_one_block:
        feedback.warn(
            f"The points of {listed(in_one_block)} are all in one spatial block per class. That block had to be "
            "split, so their accuracy on the validation layer will be optimistic. Add points in other places."
        )
    return groups


def _units(features: Features, parts: Parts, classes: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share is a share of units. A unit is one part, or all the points that came from one polygon.

    Returns the first part of each unit, and the unit of each part.
    """
    ids, sizes = (carried_numbers(features, name)[parts.features] for name in (SOURCE_ID, SOURCE_SIZE))
    firsts = np.arange(len(groups))
    from_polygons = np.flatnonzero(parts.is_point & (sizes > 0))
    polygons = zip(*(each[from_polygons].tolist() for each in (groups, ids, classes)))
    first_of: dict[object, int] = {}
    firsts[from_polygons] = [first_of.setdefault(key, part) for key, part in zip(polygons, from_polygons.tolist())]
    return np.unique(firsts, return_inverse=True)


def _sides(features: Features, parts: Parts, held: np.ndarray) -> tuple[Features, Features]:
    """The training features and the validation features."""
    kept: defaultdict[int, list[int]] = defaultdict(list)  # part numbers, by the feature's position
    moved: defaultdict[int, list[int]] = defaultdict(list)
    for position, number, is_held in zip(parts.features.tolist(), parts.numbers.tolist(), held.tolist()):
        (moved if is_held else kept)[position].append(number)
    divided = kept.keys() & moved.keys()
    staying = [position for position in range(len(features.ids)) if position in kept or position not in moved]
    return (
        _subset(features, staying, {position: kept[position] for position in divided}),
        _subset(features, list(moved), {position: moved[position] for position in divided}),
    )


def _subset(features: Features, positions: Sequence[int], parts: Mapping[int, Sequence[int]]) -> Features:
    whole = features.geometries
    return replace(
        features,
        ids=[features.ids[at] for at in positions],
        geometries=[with_parts(whole[at], parts[at], features.name) if at in parts else whole[at] for at in positions],
        columns={name: [column[at] for at in positions] for name, column in features.columns.items()},
    )


def _count_table(classes: np.ndarray, held: np.ndarray, legend: Legend, feedback: Feedback) -> Table:
    counts = np.zeros((len(legend), 2), np.int64)
    for (label, side), count in Counter(zip(classes.tolist(), held.tolist())).items():
        counts[legend.find(label), int(side)] += count
    rows = [(name, *both) for name, both in zip(legend.names, counts.tolist())]
    for name, kept, moved in rows:
        feedback.info(f"Class '{name}': {kept:,} for training and {moved:,} for validation.")
    return Table(["class", "training", "validation"], rows)


def write_own_features(path: Path, features: Features, feedback: Feedback, keeps_fid: bool = False) -> None:
    for name, column in features.columns.items():
        for text in {cell for cell in column if isinstance(cell, str) and "\ufffd" not in cell}:
            check_encoding(text, features.describe_field(name))
    table = Table(list(features.columns), list(zip(*features.columns.values())), keeps_fid=keeps_fid)
    write_layer(path, table, features.geometries, features.crs, feedback)
