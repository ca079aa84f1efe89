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
from ...io.output.staging import staged
from ...io.output.tables import write_layer
from ...io.paths import PathLike
from ...io.vector.features import Features, FeaturesLike, Parts, as_features, list_parts, with_parts
from ...io.vector.provenance import SOURCE_ID, SOURCE_SIZE, carried_numbers
from ...model_selection.holdout import VALIDATION_SHARE, check_share, hold_out
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback, running

SPAN = 10_000  # points have no pixels here, so their extent is given this many


@dataclass(frozen=True)
class Split:
    """A multipart feature may be on both sides, with some of its parts on each."""

    training: Features
    validation: Features
    legend: Legend
    table: Table  # the parts of each class on each side


def split_samples(
    training: FeaturesLike,
    class_field: str,
    output: PathLike | None = None,
    validation: PathLike | None = None,
    *,
    share: float = VALIDATION_SHARE,
    group_field: str | None = None,
    seed: int = 0,
    feedback: Feedback | None = None,
) -> Split:
    """Hold back about `share` of each class's polygons, lines or points, and never divide a group."""
    check_share(share)
    with running(feedback) as feedback:
        features = as_features(training, feedback)
        with staged(features.files) as staging:
            drafts = staging.optional(output), staging.optional(validation)
            labels, parts = _labelled_parts(features, class_field, feedback.part(0, 0.6))
            classes = np.array(labels, object)[parts.features]
            groups = _groups(parts, classes, features.groups(group_field)[parts.features], feedback)
            firsts, units = _units(features, parts, classes, groups)
            held = hold_out(classes[firsts], groups[firsts], share, seed, feedback=feedback)[units]
            if not held.any():
                raise InputError(
                    f"No class of '{features.name}' has two polygons or groups, so nothing can be held back. "
                    "Draw more areas, or check the group field."
                )
            legend = Legend.of(labels, features.styles)
            split = Split(*_sides(features, parts, held), legend, _counted(classes, held, legend, feedback))
            for draft, side in zip(drafts, (split.training, split.validation)):
                if draft:
                    _write(draft, side, feedback)
            feedback.progress(1)
            return split


def _labelled_parts(features: Features, field: str, feedback: Feedback) -> tuple[list[Label | None], Parts]:
    origin, labels = features.describe_field(field), features.labels(field, feedback)
    parts = list_parts(features, [position for position, label in enumerate(labels) if label is not None], feedback)
    unusable = len(labels) - len(np.unique(parts.features))
    if unusable == len(labels):
        raise InputError(f"{origin} has no feature with a class and a geometry. Check the filter and selection.")
    if unusable:
        subject = (
            f"1 feature of '{features.name}' has"
            if unusable == 1
            else f"{unusable:,} features of '{features.name}' have"
        )
        feedback.warn(f"{subject} no class or no geometry, and will stay in training.")
    return labels, parts


def _groups(parts: Parts, classes: np.ndarray, given: np.ndarray, feedback: Feedback) -> np.ndarray:
    """A part's value of the group field, or else itself, or for a point its spatial block."""
    groups, loose = np.where(given > 0, -given, np.arange(len(given))), parts.is_point & (given == 0)

    def block(chosen: np.ndarray) -> None:
        xs, ys = parts.xs[chosen], parts.ys[chosen]
        scale = SPAN / (max(np.ptp(xs), np.ptp(ys)) or 1)
        groups[chosen] = max(groups.max(), 0) + 1 + spatial_blocks(-ys * scale, xs * scale)

    if loose.any():
        block(loose)
    crowded = []
    for label in sorted(set(classes[loose]), key=str):
        own = classes == label
        if loose[own].all() and own.sum() > 1 and np.ptp(groups[own]) == 0:
            block(own)
            crowded.append(label)
    if crowded:
        feedback.warn(
            f"The points of {listed(crowded)} lie in one spatial block each, which had to be split, so their "
            "accuracy on the validation layer will be optimistic. Add points further away."
        )
    return groups


def _units(features: Features, parts: Parts, classes: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the share counts: the first part of each unit, and each part's unit. The points of a polygon are one."""
    ids, sizes = (carried_numbers(features, name)[parts.features] for name in (SOURCE_ID, SOURCE_SIZE))
    polygons = zip(groups.tolist(), ids.tolist(), classes.tolist(), (parts.is_point & (sizes > 0)).tolist())
    first_of: dict[object, int] = {}
    firsts = [first_of.setdefault(key, at) if key[-1] else at for at, key in enumerate(polygons)]
    return np.unique(firsts, return_inverse=True)


def _sides(features: Features, parts: Parts, held: np.ndarray) -> tuple[Features, Features]:
    numbers: tuple[defaultdict[int, list[int]], ...] = (defaultdict(list), defaultdict(list))
    for position, number, side in zip(parts.features.tolist(), parts.numbers.tolist(), held.tolist()):
        numbers[side][position].append(number)
    kept, moved = numbers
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


def _counted(classes: np.ndarray, held: np.ndarray, legend: Legend, feedback: Feedback) -> Table:
    counts = np.zeros((len(legend), 2), np.int64)
    for (label, side), count in Counter(zip(classes.tolist(), held.tolist())).items():
        counts[legend.find(label), int(side)] += count
    rows = [(name, *both) for name, both in zip(legend.names, counts.tolist())]
    for name, kept, moved in rows:
        feedback.info(f"Class '{name}': {kept:,} for training and {moved:,} for validation.")
    return Table(["class", "training", "validation"], rows)


def _write(draft: Path, features: Features, feedback: Feedback) -> None:
    for name, column in features.columns.items():
        for text in {cell for cell in column if isinstance(cell, str) and "\ufffd" not in cell}:
            check_encoding(text, features.describe_field(name))
    table = Table(list(features.columns), list(zip(*features.columns.values())))
    write_layer(draft, table, features.geometries, features.crs, feedback)
