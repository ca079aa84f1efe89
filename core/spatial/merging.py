"""Merging, renaming and renumbering the classes of a map."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Union

from ..data.labels import Label, clean_label, label_key
from ..data.legend import CLUSTER_SUFFIX, UNCLASSIFIED_NAME, UNNAMED_CLUSTER, Legend, default_colours
from ..runtime.errors import InputError, LimitError, as_list
from ..runtime.limits import MAX_CLASS_CODE, MAX_CLASSES

Merges = Union[Mapping[Any, Any], Iterable[Sequence[Any]]]
ORIGIN = "Merges"  # names the input in error messages


@dataclass(frozen=True)
class Merging:
    legend: Legend  # of the result
    positions: tuple[int, ...]  # of each old class in that legend. len(legend) means unclassified.

    @classmethod
    def of(cls, legend: Legend, merges: Merges) -> Merging:
        """All rows apply at once to the old classes, so two classes can swap their codes or their names."""
        rows = merge_rows(merges)
        if legend.classes and not rows:
            return cls.by_class(legend, legend.classes)
        targets = _targets(legend, rows)
        entries = _new_entries(legend, targets)
        kept = sorted({entry for entry in entries if entry})
        if not kept:
            raise InputError(f"{ORIGIN}: every class would be unclassified. Keep at least one.")
        codes, names, colours = zip(*kept)
        positions = tuple(kept.index(entry) if entry else len(kept) for entry in entries)
        new_codes = {code: entry.code if entry else None for code, entry in zip(legend.codes, entries)}
        merged = replace(legend, codes=codes, names=names, colours=colours)
        if sum(isinstance(target, int) for _, target in rows) >= len(legend):
            merged = _without_clusters(merged)
        return cls(replace(merged, former_labels=_former_labels(legend, merged, new_codes)), positions)

    @classmethod
    def by_class(cls, clusters: Legend, classes: Legend) -> Merging:
        """Each named cluster joins its class, with that class's code and colour."""
        found = [classes.find(CLUSTER_SUFFIX.sub("", name)) for name in clusters.names]
        # The others get codes from the next hundred, because reference data may use the next code for a missing class.
        first = min(max(*classes.codes, 0) // 100 * 100 + 101, MAX_CLASS_CODE - 2 * MAX_CLASSES)
        free = (code for code in itertools.count(first) if code not in classes.codes)
        codes = [next(free) if at is None else classes.codes[at] for at in found]
        others = {code: name for code, name, at in zip(codes, clusters.names, found) if at is None}
        merged = replace(classes.with_classes(others), clustering=clusters.clustering)
        return cls(merged, tuple(map(merged.codes.index, codes)))


def merge_rows(merges: Merges) -> list[tuple[Label, Label]]:
    """The old and the new class of each row, as checked codes or names."""
    rows = []
    for old, new in merges.items() if isinstance(merges, Mapping) else as_list(merges, "merges"):
        source, target = clean_label(old, ORIGIN), clean_label(new, ORIGIN)
        if source is None or target is None:
            raise InputError(f"{ORIGIN}: the row '{old}', '{new}' is incomplete. Give the old and the new class.")
        if isinstance(target, int) and abs(target) > MAX_CLASS_CODE:
            raise LimitError(f"{ORIGIN}: {target} is beyond ±{MAX_CLASS_CODE:,}. Use a smaller class code.")
        rows.append((source, target))
    return rows


class _Entry(NamedTuple):
    code: int
    name: str
    colour: str


def _without_clusters(legend: Legend) -> Legend:
    """A user who gives every cluster a code has chosen classes, to which the clusters' names no longer apply."""
    names = tuple(
        str(code) if legend.clustering and (UNNAMED_CLUSTER.fullmatch(name) or CLUSTER_SUFFIX.search(name)) else name
        for code, name, _ in legend.entries()
    )
    return replace(legend, names=names, numbered=legend.numbered and names == legend.names, classes=None)


def _former_labels(
    old: Legend, new: Legend, new_codes: Mapping[int, int | None]
) -> tuple[tuple[Label, int | None], ...]:
    """The codes and names whose meaning changed, in this merge or an earlier one, each with its new code."""
    former = [(label, None if code is None else new_codes.get(code)) for label, code in old.former_labels]
    for code, name, _ in old.entries():
        labels: list[Label] = [code] if name == str(code) else [code, name]
        for label in labels:
            position = new.find(label)
            if position is None or new.codes[position] != new_codes[code]:
                former.append((label, new_codes[code]))
    return tuple(dict.fromkeys(former))


def _targets(legend: Legend, rows: list[tuple[Label, Label]]) -> dict[int, Label]:
    """The target of each old class, by its position. Listed classes come first. The others keep their own code."""
    targets: dict[int, Label] = {}
    for source, target in rows:
        position = legend.position(source, ORIGIN)
        if targets.setdefault(position, target) != target:
            raise InputError(f"{ORIGIN}: class '{legend.names[position]}' is listed twice. Keep one row.")
    return {**targets, **{position: code for position, code in enumerate(legend.codes) if position not in targets}}


def _new_entries(legend: Legend, targets: dict[int, Label]) -> list[_Entry | None]:
    """The new class of each old class, or None for unclassified."""
    old = [_Entry(*entry) for entry in legend.entries()]
    matches = {position: legend.find(target) for position, target in targets.items()}
    # An old class remains if it is its own target, or if a row refers to it by name. Otherwise its code is free.
    remaining = {
        match for position, match in matches.items() if match == position or isinstance(targets[position], str)
    }
    for position, target in targets.items():
        if matches[position] == position and isinstance(target, str):  # only the letter case of the name changes
            old[position] = old[position]._replace(name=target)
    entries: dict[int, _Entry | None] = {
        position: old[match] for position, match in matches.items() if match is not None and match in remaining
    }
    used = [entry for entry in entries.values() if entry]
    requested_codes = {target for target in targets.values() if isinstance(target, int)}
    created: dict[Label, _Entry | None] = {label_key(UNCLASSIFIED_NAME): None}
    for position, target in targets.items():
        if position not in entries:
            key = label_key(target)
            if key not in created:
                used.append(_new_class(old[position], target, used, legend.codes, requested_codes))
                created[key] = used[-1]
            entries[position] = created[key]
    return [entries[position] for position in range(len(old))]


def _new_class(
    first: _Entry, target: Label, used: list[_Entry], old_codes: Sequence[int], requested_codes: set[int]
) -> _Entry:
    """Where possible, a new class keeps the colour of its first member, and that member's code or name."""
    code, name, colour = first
    if first in used:  # another class was merged into the old class, and now has its colour
        colour = default_colours([str(target)], [entry.colour for entry in used])[0]
    if isinstance(target, str):
        unavailable = requested_codes | {entry.code for entry in used}
        if code in unavailable:
            code = next(free for free in itertools.count(1) if free not in unavailable and free not in old_codes)
        return _Entry(code, target, colour)
    if name == str(code) or any(entry.name == name for entry in used):
        name = str(target)
    return _Entry(target, name, colour)
