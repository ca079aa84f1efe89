"""Advice on training data: the problems that its signatures show, and their remedies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..runtime.errors import counted, listed
from .polygon_check import SuspectPolygon
from .signatures import MIN_REFERENCE_PIXELS, SUFFICIENT_PER_BAND, Signatures, mean_of_defined

MIN_GROUPS = 5
DOMINANT_SHARE = 0.6  # of a class's pixels in one group
CONFUSED_SHARE = 0.15  # of a class's held-out pixels assigned to one other class
HIGH_ACCURACY = 0.95
MAJORITY = 0.7
MIN_SPREAD_RATIO = 0.7  # of the training standard deviation to that of the reference
MAX_SHIFT = 0.7  # between the means, in reference standard deviations, after subtracting two standard errors
MAX_LISTED = 6
FLEXIBLE_CLASSIFIERS = "'Gaussian mixture' or 'Random forest'"


class _Advice(NamedTuple):
    priority: float  # from 0 to 100, by how much the problem harms a map
    text: str


def training_advice(signatures: Signatures) -> list[str]:
    """Describe each problem that `signatures` shows in the training data, together with its remedy.

    Returns one text per problem, with the most important first. The list is empty if no problem was found.
    """
    checks = (_missing, _sizes, _groups, _labels, _subclasses, _confusions, _reference_differences, _normality)
    advice = [each for check in checks for each in check(signatures)]
    return [each.text for each in sorted(advice, key=lambda each: -each.priority)]


def _missing(signatures: Signatures) -> Iterator[_Advice]:
    causes = list(signatures.samples.missing.values())
    yield from (_Advice(100, cause) for cause in causes)
    if signatures.absent and not causes:
        yield _Advice(
            100,
            f"Draw new training areas for {listed(signatures.absent)}. A class with no usable pixels does not appear "
            "in the map.",
        )
    untrained = [name for name in signatures.untrained if name not in signatures.absent]
    if untrained:
        yield _Advice(
            95,
            f"Draw training areas for {listed(untrained)}. Each class in the reference data needs training data too.",
        )
    if len(signatures.classes) < 2:
        yield _Advice(99, "Draw training areas for a second class. A classifier needs at least two classes.")


def _sizes(signatures: Signatures) -> Iterator[_Advice]:
    bands = len(signatures.used_bands)
    for size, priority, effect in (("too small", 90, "cannot be estimated"), ("small", 62, "is unreliable")):
        small = [each for each in signatures.classes if each.size == size]
        if small:
            classes = ", ".join(f"'{each.name}' ({counted(len(each.members), 'pixel')})" for each in small)
            yield _Advice(
                priority,
                f"Draw more training areas for {classes}, or use fewer bands. With so few pixels, the covariance "
                f"{effect}. For {counted(bands, 'band')}, a class needs {SUFFICIENT_PER_BAND * bands:,} pixels.",
            )


def _groups(signatures: Signatures) -> Iterator[_Advice]:
    single = [each.name for each in signatures.classes if each.groups == 1]
    few = [each.name for each in signatures.classes if 1 < each.groups < MIN_GROUPS]
    unequal = [
        each.name for each in signatures.classes if each.groups >= MIN_GROUPS and each.largest_share > DOMINANT_SHARE
    ]
    if single:
        yield _Advice(
            70,
            f"Draw training areas for {listed(single)} in more places. One area cannot show how a class varies across "
            "the image, or whether it will be classified correctly elsewhere.",
        )
    if few:
        units = "polygons" if signatures.samples.from_areas else "separate locations"
        yield _Advice(
            40,
            f"Use at least {MIN_GROUPS} {units} per class for {listed(few)}. Neighbouring pixels are very similar, so "
            "several small areas give more information than one large area.",
        )
    if unequal:
        yield _Advice(
            30,
            f"Make the training areas of {listed(unequal)} more equal in size. One area has more than "
            f"{DOMINANT_SHARE:.0%} of the pixels of its class.",
        )


def _labels(signatures: Signatures) -> Iterator[_Advice]:
    names, suspects = signatures.samples.legend.names, signatures.suspect_polygons

    def described(polygons: list[SuspectPolygon]) -> str:
        cases = [
            f"feature {each.feature_id} (labelled '{names[each.own]}', but resembles '{names[each.other]}')"
            for each in polygons[:MAX_LISTED]
        ]
        rest = f" and {len(polygons) - MAX_LISTED:,} more" if len(polygons) > MAX_LISTED else ""
        return ", ".join(cases) + rest

    mislabelled = [each for each in suspects if each.mislabelled]
    doubtful = [each for each in suspects if each.typical and not each.mislabelled]
    unusual = list(dict.fromkeys(each.feature_id for each in suspects if not each.typical))
    if mislabelled:
        yield _Advice(
            85,
            f"Relabel or delete {described(mislabelled)}. The pixels are typical of the other class, and very "
            "different from the rest of their own class.",
        )
    if doubtful:
        yield _Advice(55, f"Check the label of {described(doubtful)}.")
    if unusual:
        yield _Advice(
            45,
            f"Inspect {_features(unusual)}. The pixels differ from the rest of their class, and also from all other "
            "classes. If the label is correct, draw more areas of this kind.",
        )


def _features(ids: list[int]) -> str:
    return f"{'feature' if len(ids) == 1 else 'features'} {listed(ids, MAX_LISTED)}"


def _subclasses(signatures: Signatures) -> Iterator[_Advice]:
    names, confusion = signatures.samples.legend.names, signatures.confusion
    for position, each in enumerate(signatures.classes):
        if each.minor_subclass is None:
            continue
        share = each.minor_subclass.mean()
        features = _features_of_subclass(signatures.samples.feature_ids[each.members], each.minor_subclass)
        problem = f"'{each.name}' has two spectral subclasses; the smaller has {share:.0%} of its pixels"
        problem += f", mostly in {_features(features)}." if features else ". They are mixed within the training areas."
        ids = set(features)
        suspects = [p for p in signatures.suspect_polygons if p.own == position and p.typical and p.feature_id in ids]
        if suspects:
            if not suspects[0].mislabelled:  # a mislabelled polygon has its own advice
                other = names[suspects[0].other]
                yield _Advice(80, f"{problem} That subclass resembles '{other}', so check its labels.")
        elif confusion and confusion.counts[position, position] >= HIGH_ACCURACY * confusion.counts[:, position].sum():
            yield _Advice(20, f"{problem} The class is still classified well. Change it only if the map has errors.")
        elif features:
            yield _Advice(
                60 + 20 * share,
                f"{problem} Train that subclass as a separate class, and merge the two classes in the map. "
                f"Alternatively, use {FLEXIBLE_CLASSIFIERS}.",
            )
        else:
            yield _Advice(
                58 + 20 * share,
                f"{problem} If one subclass does not belong to the class, redraw the areas to exclude it. If both "
                f"belong to it, use {FLEXIBLE_CLASSIFIERS}.",
            )


def _features_of_subclass(feature_ids: np.ndarray, in_subclass: np.ndarray) -> list[int]:
    """The features that are mostly in a subclass. The list is empty unless together they contain most of it."""
    ids, owners = np.unique(feature_ids, return_inverse=True)
    inside = np.bincount(owners, in_subclass)
    mostly_inside = inside > MAJORITY * np.bincount(owners)
    return ids[mostly_inside].tolist() if inside[mostly_inside].sum() > MAJORITY * inside.sum() else []


def _confusions(signatures: Signatures) -> Iterator[_Advice]:
    if signatures.confusion is None:
        return
    names = signatures.confusion.names
    shares = (signatures.confusion.counts / signatures.confusion.counts.sum(axis=0))[: len(names)]
    np.fill_diagonal(shares, 0)
    for assigned, true in np.argwhere(shares >= CONFUSED_SHARE):
        share, reverse = shares[assigned, true], shares[true, assigned]
        if (share, assigned) > (reverse, true):  # each pair is reported once, in its worse direction
            yield _Advice(
                45 + 50 * share,
                f"'{names[true]}' is often confused with '{names[assigned]}': {share:.0%} of its held-out pixels are "
                f"classified as '{names[assigned]}'. The error in the opposite direction is {reverse:.0%}. If the "
                "labels are correct, add bands from another date or texture bands, or merge the two classes.",
            )


def _reference_differences(signatures: Signatures) -> Iterator[_Advice]:
    training, reference = signatures.training, signatures.reference
    if reference is None:
        return
    names, bands = np.array(signatures.samples.legend.names), signatures.samples.band_names
    comparable = reference.counts >= MIN_REFERENCE_PIXELS
    narrow = comparable & (mean_of_defined(training.spread_ratios(reference), axis=1) < MIN_SPREAD_RATIO)
    if narrow.any():
        yield _Advice(
            66,
            f"Draw more varied areas of {listed(names[narrow].tolist())}, and not only the purest examples. The "
            f"standard deviation of the training pixels is less than {MIN_SPREAD_RATIO:.0%} of that of the reference "
            "pixels, so many ordinary pixels will be assigned to other classes.",
        )
    shifts = np.abs(np.nan_to_num(training.shifts(reference)))
    shifted = comparable & (shifts.max(axis=1) - 2 / np.sqrt(reference.counts) > MAX_SHIFT)
    cases = [
        f"'{name}' (by {by_band.max():.1f} standard deviations in {bands[by_band.argmax()]})"
        for name, by_band in zip(names[shifted], shifts[shifted])
    ]
    if cases:
        yield _Advice(
            68,
            f"The training and reference means differ for {', '.join(cases)}. Check that both layers use the same "
            "class definitions and describe the same date. Then draw more typical training areas.",
        )


def _normality(signatures: Signatures) -> Iterator[_Advice]:
    unimodal = [each for each in signatures.classes if each.minor_subclass is None]
    poor = [each.name for each in unimodal if each.normality and each.normality.rating == "poor"]
    if poor:
        yield _Advice(
            35,
            f"A normal (Gaussian) distribution fits {listed(poor)} poorly. Run 'Purify samples'. If the distribution "
            "is still skewed or has heavy tails, use 'Random forest' instead of maximum likelihood.",
        )
