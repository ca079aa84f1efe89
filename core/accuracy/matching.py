"""Matching reference labels to a map's classes: by code or by name, never by position."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..data.labels import Label, label_key
from ..data.legend import Legend
from ..data.transitions import Transition, transition_classes
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from .matrix import ErrorMatrix

# ArcGIS marks points that are not labelled yet with -1. The others are the usual codes for a missing value.
NO_LABEL_CODES = frozenset({-1, -99, -999, -9999, -32768})
OTHER_NUMBERING = "The map and the reference number their classes in different ways"
CHANGE_NAMES = {"unchanged", "changed"}  # the codes of such a map are unrelated to those that training generates
NAME_CLUSTERS = (
    "Give each cluster a class name or code with 'Merge classes', or run 'K-means and ISODATA' with training areas."
)


def match_reference(
    legend: Legend, map_codes: Iterable[int], labels: Sequence[Label], feedback: Feedback
) -> tuple[Legend, list[int]]:
    """A legend of the classes of both sides, and the code of each reference label in it."""
    legend = legend.with_codes(map_codes)
    merged = _merged_labels(legend, labels, feedback)
    positions = [legend.find(merged.get(label, label)) for label in labels]
    unknown = sorted((label for label, position in zip(labels, positions) if position is None), key=str)
    for label in unknown:
        sharing = [code for code, name, _ in legend.entries() if name.casefold() == f"{label} ({code})".casefold()]
        if len(sharing) > 1:
            raise InputError(
                f"The map's classes {listed(sharing)} are all named '{label}'. Combine them with 'Merge classes', or "
                "choose a reference field that holds the map's codes."
            )
    clusters = legend.unnamed_clusters()
    if clusters and (len(unknown) == len(labels) or not clusters.keys().isdisjoint(labels)):
        raise _unnamed_clusters_error("map", clusters)
    if len(unknown) == len(labels):
        raise no_common_class_error(legend, unknown)
    if uses_generated_codes(legend, labels):
        feedback.warn(
            f"The map was trained on class names, but the reference has codes. They are read as {_numbering(legend)}. "
            "If the reference numbers its classes differently, choose a field with class names."
        )
    free = (code for code in itertools.count(1) if code not in legend.codes and code not in labels)
    added = {label: label if isinstance(label, int) else next(free) for label in unknown}
    codes = [added[label] if at is None else legend.codes[at] for label, at in zip(labels, positions)]
    return legend.with_classes({code: str(label) for label, code in added.items()}), codes


def former_codes(legend: Legend, labels: Sequence[Label]) -> list[set[int | None]]:
    """For each label, the codes that 'Merge classes' gave to classes that had this label. None is unclassified."""
    by_key: dict[Label, set[int | None]] = {}
    for label, code in legend.former_labels:
        by_key.setdefault(label_key(label), set()).add(code)
    return [by_key.get(label_key(label), set()) for label in labels]


def no_common_class_error(legend: Legend, labels: Sequence[Label]) -> InputError:
    if any(isinstance(label, str) for label in labels):
        return InputError(
            f"No reference class ({listed(labels)}) is a class of the map ({listed(legend.names)}). "
            "Choose the reference field that holds the map's codes or names."
        )
    return InputError(
        f"{OTHER_NUMBERING}, and have no code in common. The reference has {listed(labels)}, and the map has "
        f"{_numbering(legend)}. Choose a reference that has the map's codes or names, or renumber the map with "
        "'Merge classes'."
    )


def uses_generated_codes(legend: Legend, labels: Sequence[Label]) -> bool:
    """Whether reference codes are being matched to codes that Thematica generated from class names."""
    return legend.numbered and all(isinstance(label, int) for label in labels)


def refuse_other_numbering(matrix: ErrorMatrix, legend: Legend, doubtful: bool) -> None:
    """Stop if another pairing of the classes agrees far better than the pairing by code. A poor map does not do that.

    Codes are `doubtful` if they were generated from names, or changed after the reference was drawn. Other codes are
    trusted, unless they look shifted, such as 0, 1, 2 against 1, 2, 3.
    """
    if not (doubtful or _look_shifted(matrix)):
        return
    agreeing, paired = int(matrix.correct.sum()), _best_pairing(matrix)
    if paired - agreeing > max((0.2 if doubtful else 0.5) * matrix.total, 2 * matrix.total**0.5):
        raise InputError(
            f"{OTHER_NUMBERING}. With the codes read as {_numbering(legend)}, {agreeing / matrix.total:.0%} of the "
            f"samples agree. With another pairing of the classes, {paired / matrix.total:.0%} agree. Use class names "
            "in both, or train on the field with the codes, or renumber the map with 'Merge classes'."
        )


def raster_labels(legend: Legend, reference: Legend, codes: Sequence[int], feedback: Feedback) -> list[Label]:
    """The label for each code of a reference raster: its name if codes cannot be trusted, and otherwise the code."""
    clusters = reference.only(codes).unnamed_clusters()
    _check_same_clusters(legend, reference, clusters, len(clusters) == len(codes))
    named = reference.own_names()
    found = {code: legend.find(name) for code, name in named.items()}
    shared = {code: legend.codes[position] for code, position in found.items() if position is not None}
    numbered = legend.numbered, reference.numbered
    is_change = CHANGE_NAMES in (set(legend.names), set(reference.names))
    if all(numbered) or ((shared or is_change) and any(numbered)) or any(new != old for new, old in shared.items()):
        feedback.info("The classes were matched by name.")
        return [named.get(code, code) for code in codes]
    feedback.info("The classes were matched by code.")
    if reference.numbered:
        feedback.warn(
            "The reference map was trained on class names, but the map has codes. They are read as "
            f"{_numbering(reference)}."
        )
    return [clusters.get(code, code) for code in codes]


def warn_of_one_sided(matrix: ErrorMatrix, feedback: Feedback) -> None:
    """Warn about classes that only the map or only the reference has."""
    mapped, referenced = matrix.mapped_totals > 0, matrix.reference_totals > 0
    remedy = " These samples count as errors. If the map's classes were merged or renamed, change the reference too."
    for side, own, other, advice in (("map", mapped, referenced, ""), ("reference", referenced, mapped, remedy)):
        alone = own & ~other & ~_pairs_of_known_classes(matrix.names, other)
        if alone.any():
            names = listed(itertools.compress(matrix.names, alone))
            feedback.warn(f"Among the samples, only the {side} has {names}.{advice}")
    if referenced.sum() == 1:
        feedback.warn(
            f"The reference has one class, '{matrix.names[int(referenced.argmax())]}', so only its producer's accuracy "
            "is meaningful. Add samples of the other classes."
        )


def _pairs_of_known_classes(names: Sequence[str], known: np.ndarray) -> np.ndarray:
    """Which names are changes between classes of the `known` pairs. It is normal for one side to lack a rare change."""
    classes = set(transition_classes(list(itertools.compress(names, known))))
    return np.array([pair is not None and classes.issuperset(pair) for pair in map(Transition.named, names)], bool)


def _check_same_clusters(legend: Legend, reference: Legend, clusters: Mapping[int, str], are_all: bool) -> None:
    """`clusters` are the reference's clusters without a class. They match only those of the same model."""
    known = {*legend.names, *(label for label, _ in legend.former_labels)}
    shared = [name for name in clusters.values() if name in known]
    if shared and legend.clustering not in ("", reference.clustering):
        raise InputError(
            "The two maps were clustered separately, so clusters with the same number are not the same land cover "
            f"({listed(shared)}). {NAME_CLUSTERS} Or save the model of one map, and use 'Apply model' for the other."
        )
    if are_all and not shared:
        raise _unnamed_clusters_error("reference", clusters)


def _unnamed_clusters_error(side: str, clusters: Mapping[int, str]) -> InputError:
    return InputError(
        f"The {side} has clusters without a class ({listed(clusters.values())}), and their numbers are not class "
        f"codes. {NAME_CLUSTERS}"
    )


def _merged_labels(legend: Legend, labels: Sequence[Label], feedback: Feedback) -> dict[Label, int]:
    """The present code of each label that 'Merge classes' removed from the map.

    The result is empty if any label now belongs to another class, because the reference may then use the new labels.
    """
    merged = {}
    for label, codes in zip(labels, former_codes(legend, labels)):
        position = legend.find(label)
        if position is not None and codes - {legend.codes[position]}:
            return {}
        if position is None and len(codes) == 1 and (code := next(iter(codes))) is not None:
            merged[label] = code
    if merged:
        names = dict(zip(legend.codes, legend.names))
        readings = ", ".join(f"'{label}' as '{names.get(code, code)}'" for label, code in merged.items())
        feedback.warn(
            "The map was changed by 'Merge classes', so the same changes are applied to the reference classes: "
            f"{readings}."
        )
    return merged


def _best_pairing(matrix: ErrorMatrix) -> int:
    """How many samples agree if rows and columns are paired greedily, starting with the largest cell."""
    counts, paired = matrix.counts[: len(matrix.names)].copy(), 0
    while counts.any():
        row, column = np.unravel_index(counts.argmax(), counts.shape)
        paired += int(counts[row, column])
        counts[row], counts[:, column] = 0, 0
    return paired


def _look_shifted(matrix: ErrorMatrix) -> bool:
    """Each side has a class that the other lacks, and the classes that both have almost never agree."""
    mapped, referenced = matrix.mapped_totals > 0, matrix.reference_totals > 0
    shared = int(matrix.reference_totals[mapped].sum())
    one_sided = (mapped & ~referenced).any() and (referenced & ~mapped).any()
    return bool(one_sided and shared >= 10 and matrix.correct.sum() < 0.1 * shared)


def _numbering(legend: Legend) -> str:
    return listed(code if name == str(code) else f"{code} = {name}" for code, name in zip(legend.codes, legend.names))
