"""What to do about training data, in plain words, most important first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..runtime.errors import listed
from .signatures import MIN_REFERENCE, PIXELS_PER_BAND, Signature, Signatures, mean_of_defined

ENOUGH_GROUPS = 5
DOMINANT_SHARE = 0.6
CONFUSED_SHARE = 0.15
RECOGNISED = 0.95
NARROW = 0.7
SHIFTED = 0.7  # validation deviations, beyond two standard errors
NAMED = 6
FLEXIBLE = "use 'Gaussian mixture' or 'Random forest'"


class Item(NamedTuple):
    harm: float  # to a map, from 0 to 100
    text: str


def training_advice(signatures: Signatures) -> list[str]:
    checks = (_missing, _sizes, _polygons, _lookalikes, _modes, _confusions, _against_reference, _shapes)
    items = sorted((item for check in checks for item in check(signatures)), key=lambda item: -item.harm)
    return [text for _, text in items]


def _missing(signatures: Signatures) -> Iterator[Item]:
    causes = list(signatures.samples.missing.values())
    yield from (Item(100, cause) for cause in causes)
    if signatures.absent and not causes:
        yield Item(100, f"Draw {listed(signatures.absent)} again. A class without usable pixels is not mapped.")
    untrained = [name for name in signatures.untrained if name not in signatures.absent]
    if untrained:
        yield Item(
            95, f"Draw training areas for {listed(untrained)}, which the reference has and the training data lacks."
        )
    if len(signatures.classes) < 2:
        yield Item(99, "Draw a second class: a classifier needs at least two.")


def _sizes(signatures: Signatures) -> Iterator[Item]:
    bands = len(signatures.used_bands)
    for size, weight, effect in (("too few", 90, "cannot be estimated"), ("few", 62, "is unreliable")):
        small = [f"'{each.name}' ({len(each.members):,})" for each in signatures.classes if each.size == size]
        if small:
            yield Item(
                weight,
                f"Draw more of {', '.join(small)}, or use fewer bands. With {bands} bands a class needs "
                f"{PIXELS_PER_BAND * bands:,} pixels, and with so few its covariance {effect}.",
            )


def _polygons(signatures: Signatures) -> Iterator[Item]:
    unit = "polygons" if signatures.samples.from_areas else "places"
    lone = [each.name for each in signatures.classes if each.groups == 1]
    few = [each.name for each in signatures.classes if 1 < each.groups < ENOUGH_GROUPS]
    varied = [each for each in signatures.classes if each.groups >= ENOUGH_GROUPS]
    lopsided = [each.name for each in varied if each.largest_share > DOMINANT_SHARE]
    if lone:
        yield Item(
            70,
            f"Draw {listed(lone)} in more places. One area shows neither how a class varies across the image, nor "
            "whether it will be recognised elsewhere.",
        )
    if few:
        yield Item(
            40,
            f"Spread {listed(few)} over at least {ENOUGH_GROUPS} {unit}. Neighbouring pixels repeat each other, so "
            "several small areas teach more than one large.",
        )
    if lopsided:
        yield Item(30, f"Even out {listed(lopsided)}: one area has over {DOMINANT_SHARE:.0%} of the class's pixels.")


def _lookalikes(signatures: Signatures) -> Iterator[Item]:
    names, found = signatures.samples.legend.names, signatures.lookalikes
    kinds = (
        (
            85,
            [each for each in found if each.sure],
            "Relabel or delete {}: typical of that class, and foreign to its own.",
        ),
        (55, [each for each in found if each.typical and not each.sure], "Check the label of {}."),
    )
    for weight, polygons, text in kinds:
        cases = [f"feature {p.feature_id} ('{names[p.own]}' that looks like '{names[p.other]}')" for p in polygons]
        if cases:
            rest = f" and {len(cases) - NAMED:,} more" if len(cases) > NAMED else ""
            yield Item(weight, text.format(", ".join(cases[:NAMED]) + rest))
    unique = list(dict.fromkeys(each.feature_id for each in found if not each.typical))
    if unique:
        yield Item(
            45,
            f"Look at {_features(unique)}, unlike the rest of the class and unlike any other. If the label is right, "
            "draw more areas of that kind.",
        )


def _features(ids: list[int]) -> str:
    return f"feature{'s' * (len(ids) > 1)} {listed(ids, NAMED)}"


def _modes(signatures: Signatures) -> Iterator[Item]:
    names, confusion = signatures.samples.legend.names, signatures.confusion
    for position, each in enumerate(signatures.classes):
        if each.split is None:
            continue
        share, (whole, explained) = each.split.minor.mean(), _features_of_minor_mode(signatures, each)
        start = f"'{each.name}' has two spectral subclasses; the smaller has {share:.0%} of its pixels"
        start += f", mostly in {_features(whole)}." if explained else ", and they are mixed within its areas."
        minor = set(whole)
        suspects = [p for p in signatures.lookalikes if p.own == position and p.typical and p.feature_id in minor]
        if explained and suspects:
            if not suspects[0].sure:  # a sure one has its own advice
                yield Item(80, f"{start} That subclass resembles '{names[suspects[0].other]}', so check those labels.")
        elif confusion and confusion.counts[position, position] >= RECOGNISED * confusion.counts[:, position].sum():
            yield Item(20, f"{start} It is still recognised well, so act only if the map shows a fault.")
        elif explained:
            remedy = "Train those as a class of their own and merge the classes in the map, or"
            yield Item(60 + 20 * share, f"{start} {remedy} {FLEXIBLE}.")
        else:
            yield Item(58 + 20 * share, f"{start} If one does not belong, redraw around it. If both do, {FLEXIBLE}.")


def _features_of_minor_mode(signatures: Signatures, each: Signature) -> tuple[list[int], bool]:
    """The features that lie mostly in the smaller mode, and whether they hold most of it."""
    minor = each.split.minor if each.split else np.zeros(len(each.members))
    ids, owners = np.unique(signatures.samples.feature_ids[each.members], return_inverse=True)
    inside = np.bincount(owners, minor)
    mostly = inside > 0.7 * np.bincount(owners)
    return ids[mostly].tolist(), bool(inside[mostly].sum() > 0.7 * inside.sum())


def _confusions(signatures: Signatures) -> Iterator[Item]:
    if signatures.confusion is None:
        return
    names = signatures.confusion.names
    shares = (signatures.confusion.counts / signatures.confusion.counts.sum(axis=0))[: len(names)]
    np.fill_diagonal(shares, 0)
    for taken, true in np.argwhere(shares >= CONFUSED_SHARE):
        if (shares[taken, true], taken) > (shares[true, taken], true):
            yield Item(
                45 + 50 * shares[taken, true],
                f"Tell '{names[true]}' from '{names[taken]}' better: {shares[taken, true]:.0%} of its held-out pixels "
                f"are taken for that, and {shares[true, taken]:.0%} the other way. If the labels are right, add "
                "another date or texture, or merge the two.",
            )


def _against_reference(signatures: Signatures) -> Iterator[Item]:
    reference, names = signatures.reference, np.array(signatures.samples.legend.names)
    if reference is None:
        return
    training, known = signatures.training, reference.counts >= MIN_REFERENCE
    narrow = known & (mean_of_defined(training.spread_ratios(reference), axis=1) < NARROW)
    if narrow.any():
        yield Item(
            66,
            f"Draw more varied areas of {listed(names[narrow].tolist())}, and not only the purest: the training "
            f"pixels have under {NARROW:.0%} of the reference's spread, so ordinary pixels will go to other classes.",
        )
    shifts = np.abs(np.nan_to_num(training.shifts(reference)))
    shifted = np.flatnonzero(known & (shifts.max(axis=1) - 2 / np.sqrt(reference.counts) > SHIFTED))
    bands = signatures.samples.band_names
    cases = [f"'{names[at]}' ({shifts[at].max():.1f} deviations in {bands[shifts[at].argmax()]})" for at in shifted]
    if cases:
        yield Item(
            68,
            f"The training and reference means differ for {', '.join(cases)}. Check that both layers mean the same "
            "thing by the class and are of the same date, then draw areas that are more typical.",
        )


def _shapes(signatures: Signatures) -> Iterator[Item]:
    judged = [(each.name, each.normality.verdict) for each in signatures.classes if each.normality and not each.split]
    far = [name for name, verdict in judged if verdict == "far"]
    if far:
        yield Item(
            35,
            f"Run 'Purify samples' on {listed(far)}, which one Gaussian fits badly. If skew or heavy tails remain, "
            "prefer 'Random forest' to maximum likelihood.",
        )
