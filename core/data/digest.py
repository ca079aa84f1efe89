"""A digest: a short text that shows whether two layers hold the same samples, without revealing where they are.

Each site (a polygon, a line or a point) has a key, which is a hash of its position. A digest keeps so few bits of
each key that at least 1 position in 64 matches by chance, so a search of the image finds mostly false sites.
A layer is recognised when more of its sites match than chance explains.
"""

from __future__ import annotations

import hashlib
import math
import re

import numpy as np

MAX_SITES = 200  # if there are more sites, a digest keeps a sample of them, chosen by their keys
SLOTS_PER_SITE = (2, 64)  # minimum and maximum. About one position in this many matches by chance.
DECOYS_PER_SITE = 50  # pixels that match by chance, for each true site
KEY_BITS, SLOT_BITS = 31, 15  # a key's low bits give its slot, and the others decide whether it is sampled
FALSE_ALARM = 3e-4
FALSE_ALARM_SAME_COUNT = 0.02  # an equal number of sites, all of which match, is evidence too
SEPARATOR = "+"
FORMAT = re.compile(r"1-([0-9]{1,2})-([1-9][0-9]{0,4})-([0-9]{1,4})-((?:[0-9a-f]{4})+)")


def site_keys(cells: np.ndarray) -> np.ndarray:
    """The key of each of (n, 2) whole-number positions. Files store these keys, so the hash must never change."""
    packed = cells.astype("<i8").tobytes()
    hashes = b"".join(hashlib.sha256(packed[at : at + 16]).digest()[:4] for at in range(0, len(packed), 16))
    return np.frombuffer(hashes, "<u4").astype(np.int64) % 2**KEY_BITS


def make_digest(keys: np.ndarray, image_pixels: int) -> str:
    """The digest has only digits, lower-case letters and hyphens, which every raster format can store."""
    keys = np.unique(keys)
    halvings = max(0, math.ceil(math.log2(max(len(keys), 1) / MAX_SITES)))
    kept = _sampled(keys, halvings)[: 2 * MAX_SITES]
    if not len(kept):
        return ""
    slots = len(kept) * int(np.clip(image_pixels / (DECOYS_PER_SITE * len(keys)), *SLOTS_PER_SITE))
    return f"1-{halvings}-{slots}-{len(kept)}-{np.unique(_slots(kept, slots)).astype('>u2').tobytes().hex()}"


def combine_digests(*digests: str) -> str:
    """A digest that recognises the samples of any of these. Empty and repeated ones are dropped."""
    return SEPARATOR.join(sorted({each for digest in digests for each in digest.split(SEPARATOR) if each}))


def matching_share(keys: np.ndarray, digest: str) -> float:
    """The estimated share of the sites that are in the digest, or 0 if chance explains the matches."""
    found = (FORMAT.fullmatch(each) for each in digest.split(SEPARATOR))
    return min(1.0, sum(_matching_share(np.unique(keys), *match.groups()) for match in found if match))


def _matching_share(keys: np.ndarray, halvings: str, slots: str, count: str, table: str) -> float:
    filled, tested = np.frombuffer(bytes.fromhex(table), ">u2"), _sampled(keys, int(halvings))
    matches, chance = int(np.isin(_slots(tested, int(slots)), filled).sum()), len(filled) / int(slots)
    limit = FALSE_ALARM_SAME_COUNT if matches == len(tested) == int(count) else FALSE_ALARM
    if matches <= chance * len(tested) or _binomial_tail(matches, len(tested), chance) > limit:
        return 0.0
    return (matches / len(tested) - chance) / (1 - chance)


def _sampled(keys: np.ndarray, halvings: int) -> np.ndarray:
    return keys[(keys >> SLOT_BITS) < 2 ** (KEY_BITS - SLOT_BITS) >> halvings]


def _slots(keys: np.ndarray, count: int) -> np.ndarray:
    """Scaling is used instead of a remainder, so that two digests of one layer reveal little more than one does."""
    return (keys % 2**SLOT_BITS) * count >> SLOT_BITS


def _binomial_tail(successes: int, trials: int, chance: float) -> float:
    """The probability of at least this many successes."""
    counts = np.arange(1, trials + 1)
    ratios = np.log((trials - counts + 1) / counts * chance / (1 - chance))
    return float(np.exp(trials * math.log1p(-chance) + np.cumsum(ratios)[successes - 1 :]).sum())
