"""Which class each class of a map becomes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union

from ..data.labels import Label, clean_label, label_key
from ..data.legend import UNCLASSIFIED_NAME, Legend, default_colours
from ..runtime.errors import InputError, LimitError
from ..runtime.limits import MAX_CLASS_CODE

Merges = Union[Mapping[Any, Any], Iterable[Sequence[Any]]]
Entry = tuple[int, str, str]
ORIGIN = "Merges"


@dataclass(frozen=True)
class Merging:
    legend: Legend  # of the result
    positions: tuple[int, ...]  # for each old class, its place in that legend. Its length is unclassified.

    @classmethod
    def of(cls, legend: Legend, merges: Merges) -> Merging:
        """All rows apply at once to the old classes, so two classes can swap their codes or their names."""
        targets = _targets(legend, merge_rows(merges))
        entries = _new_entries(legend, targets)
        kept = sorted({entry for entry in entries if entry})
        if not kept:
            raise InputError(f"{ORIGIN}: every class would be unclassified. Keep at least one.")
        codes, names, colours = zip(*kept)
        positions = tuple(kept.index(entry) if entry else len(kept) for entry in entries)
        return cls(Legend(codes, names, colours, legend.numbered), positions)


def merge_rows(merges: Merges) -> list[tuple[Label, Label]]:
    """Each row's class and what it becomes, as clean codes or names."""
    rows = []
    for old, new in merges.items() if isinstance(merges, Mapping) else merges:
        source, target = clean_label(old, ORIGIN), clean_label(new, ORIGIN)
        if source is None or target is None:
            raise InputError(f"{ORIGIN}: the row '{old}', '{new}' is incomplete. Give a class and what it becomes.")
        if isinstance(target, int) and abs(target) > MAX_CLASS_CODE:
            raise LimitError(f"{ORIGIN}: {target} is beyond ±{MAX_CLASS_CODE:,}. Use a smaller class code.")
        rows.append((source, target))
    return rows


def _targets(legend: Legend, rows: list[tuple[Label, Label]]) -> dict[int, Label]:
    """By old position: the listed classes in their order, and then the rest, which stay themselves."""
    targets: dict[int, Label] = {}
    for source, target in rows:
        position = legend.position(source, ORIGIN)
        if targets.setdefault(position, target) != target:
            raise InputError(f"{ORIGIN}: class '{legend.names[position]}' is listed twice. Keep one row.")
    return {**targets, **{position: code for position, code in enumerate(legend.codes) if position not in targets}}


def _new_entries(legend: Legend, targets: dict[int, Label]) -> list[Entry | None]:
    """What each old class becomes, or None for unclassified."""
    old = legend.entries()
    joined = {position: legend.find(target) for position, target in targets.items()}
    # A code whose class moves away, and is wanted by nobody under its name, is free to be taken.
    held = {to for position, to in joined.items() if to == position or isinstance(targets[position], str)}
    joined = {position: to if to in held else None for position, to in joined.items()}
    for position, target in targets.items():
        if joined[position] == position and isinstance(target, str):  # its own name in other letter case
            old[position] = (old[position][0], target, old[position][2])
    entries: dict[int, Entry | None] = {position: old[to] for position, to in joined.items() if to is not None}
    taken = [entry for entry in entries.values() if entry]
    claimed = {target for target in targets.values() if isinstance(target, int)}
    made: dict[Label, Entry | None] = {label_key(UNCLASSIFIED_NAME): None}
    for position, target in targets.items():
        if position not in entries:
            key = label_key(target)
            if key not in made:
                taken.append(_made_from(old[position], target, taken, legend.codes, claimed))
                made[key] = taken[-1]
            entries[position] = made[key]
    return [entries[position] for position in range(len(old))]


def _made_from(first: Entry, target: Label, taken: list[Entry], reserved: Sequence[int], claimed: set[int]) -> Entry:
    """A new class keeps what it can of its first member: the colour, and the code or the name."""
    (code, name, colour), (codes, names, colours) = first, zip(*taken) if taken else ((), (), ())
    if (code, name, colour) in taken:  # another class has moved into its place
        colour = default_colours([str(target)], colours)[0]
    if isinstance(target, str):
        if code in codes or code in claimed:
            code = next(free for free in itertools.count(1) if free not in (*reserved, *claimed, *codes))
        return code, target, colour
    return target, str(target) if name in (str(first[0]), *names) else name, colour
