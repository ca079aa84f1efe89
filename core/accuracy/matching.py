"""Matching reference labels to a map's classes: by code or by name, never by position."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from ..data.labels import Label
from ..data.legend import Legend
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from .matrix import ErrorMatrix

# ArcGIS marks points that are not labelled yet with -1. The others are the usual codes for a missing value.
NO_LABEL_CODES = frozenset({-1, -99, -999, -9999, -32768})


def match_reference(
    legend: Legend, map_codes: Iterable[int], labels: Sequence[Label], feedback: Feedback
) -> tuple[Legend, list[int]]:
    """A legend of the classes of both sides, and the code of each reference label in it."""
    legend = legend.with_codes(map_codes)
    positions = [legend.find(label) for label in labels]
    strangers = sorted((label for label, position in zip(labels, positions) if position is None), key=str)
    for label in strangers:
        sharing = [code for code, name, _ in legend.entries() if name.casefold() == f"{label} ({code})".casefold()]
        if len(sharing) > 1:
            raise InputError(
                f"The map's classes {listed(sharing)} are all named '{label}'. Join them with 'Merge classes', or "
                "choose a reference field that holds the map's codes."
            )
    if len(strangers) == len(labels):
        raise no_common_class_error(legend, strangers)
    if rests_on_our_numbers(legend, labels):
        feedback.warn(
            f"The map was trained on names, and the reference has codes. They are read as {_numbering(legend)}. "
            "If the reference numbers its classes in another way, choose its field of names."
        )
    free = (code for code in itertools.count(1) if code not in legend.codes and code not in labels)
    added = {label: label if isinstance(label, int) else next(free) for label in strangers}
    codes = [added[label] if at is None else legend.codes[at] for label, at in zip(labels, positions)]
    return legend.with_classes({code: str(label) for label, code in added.items()}), codes


def no_common_class_error(legend: Legend, labels: Sequence[Label]) -> InputError:
    if any(isinstance(label, str) for label in labels):
        return InputError(
            f"No reference class ({listed(labels)}) is a class of the map ({listed(legend.names)}). "
            "Choose the reference field that holds the map's codes or names."
        )
    return InputError(
        f"The two sides number their classes in different ways, and have no code in common. The reference has "
        f"{listed(labels)}, and the map has {_numbering(legend)}. Choose a reference that has the map's codes or "
        "names, or renumber the map with 'Merge classes'."
    )


def rests_on_our_numbers(legend: Legend, labels: Sequence[Label]) -> bool:
    """Whether bare codes are matched to a legend whose codes were made up from names."""
    return legend.numbered and all(isinstance(label, int) for label in labels)


def refuse_other_numbering(matrix: ErrorMatrix, legend: Legend, doubtful: bool) -> None:
    """Stop if the classes agree far better when paired in another way than by code, which no bad map explains.

    Codes are `doubtful` if they were made up from names, or changed after the reference was drawn. Others are
    trusted, unless they look shifted, as 0, 1, 2 against 1, 2, 3.
    """
    if not (doubtful or _look_shifted(matrix)):
        return
    counts, paired = matrix.counts[: len(matrix.names)].copy(), 0
    agreeing = int(np.trace(counts))
    while counts.any():
        row, column = np.unravel_index(counts.argmax(), counts.shape)
        paired += int(counts[row, column])
        counts[row], counts[:, column] = 0, 0
    if paired - agreeing > max((0.2 if doubtful else 0.5) * matrix.total, 2 * matrix.total**0.5):
        raise InputError(
            f"The two sides number their classes in different ways. Read as {_numbering(legend)}, "
            f"{agreeing / matrix.total:.0%} of the samples agree, but paired otherwise {paired / matrix.total:.0%} do. "
            "Use names on both sides, or train on the field of codes, or renumber the map with 'Merge classes'."
        )


def _look_shifted(matrix: ErrorMatrix) -> bool:
    """Each side has a class that the other lacks, and the classes that both have almost never agree."""
    mapped, referenced = matrix.mapped_totals > 0, matrix.reference_totals > 0
    shared = int(matrix.reference_totals[mapped].sum())
    one_sided = (mapped & ~referenced).any() and (referenced & ~mapped).any()
    return bool(one_sided and shared >= 10 and matrix.correct.sum() < 0.1 * shared)


def raster_labels(legend: Legend, reference: Legend, codes: Sequence[int], feedback: Feedback) -> list[Label]:
    """What stands for each code of a reference raster: its name where codes cannot be trusted, and else itself."""
    named = {code: name for code, name in zip(reference.codes, reference.names) if name != str(code)}
    found = {code: legend.find(name) for code, name in named.items()}
    shared = {code: legend.codes[position] for code, position in found.items() if position is not None}
    numbered = legend.numbered, reference.numbered
    if all(numbered) or (shared and any(numbered)) or any(theirs != ours for theirs, ours in shared.items()):
        feedback.info("The classes were matched by name.")
        return [named.get(code, code) for code in codes]
    feedback.info("The classes were matched by code.")
    if reference.numbered:
        feedback.warn(
            f"The reference was trained on names, and the map has codes. They are read as {_numbering(reference)}."
        )
    return list(codes)


def warn_of_one_sided(matrix: ErrorMatrix, feedback: Feedback) -> None:
    mapped, referenced = matrix.mapped_totals > 0, matrix.reference_totals > 0
    remedy = " If the map's classes were merged or renamed, do the same in the reference."
    for side, alone, advice in (("map", mapped & ~referenced, ""), ("reference", referenced & ~mapped, remedy)):
        if alone.any():
            names = listed(itertools.compress(matrix.names, alone))
            feedback.warn(f"Among the samples, only the {side} has {names}.{advice}")
    if referenced.sum() == 1:
        feedback.warn(
            f"The reference has one class, '{matrix.names[int(referenced.argmax())]}', so only its producer's accuracy "
            "means anything. Add samples of the other classes."
        )


def _numbering(legend: Legend) -> str:
    return listed(code if name == str(code) else f"{code} = {name}" for code, name in zip(legend.codes, legend.names))
