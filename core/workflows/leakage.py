"""Finding out whether samples have already shaped the data on which they would be validated."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from ..digest import combine_digests
from ..io.image import Band, Image
from ..io.sampling import Sampler

# Band numbers that are pasted into BANDS carry no metadata, so this process remembers what its searches chose.
_SEARCHES: dict[tuple[object, ...], str] = {}


def leakage(image: Image, sampler: Sampler) -> str:
    """Why an accuracy on the layer's samples would be too high, and the remedy. Empty if it would not be."""
    name, cleaning = sampler.features.name, sampler.provenance.cleaning
    if sampler.reused(combine_digests(*(band.info.training_digest for band in image.bands))):
        return (
            f"Samples of '{name}' were used to make or choose the bands of '{image.name}', so an accuracy on the same "
            "samples would be too high. Run 'Cross-validate' on the original image with all its bands, and set "
            "BAND_STEP to repeat the transform or search in each fold. Or validate on independent samples."
        )
    if cleaning:
        return (
            f"The points of '{name}' were {cleaning}. They lack the pixels that are hardest to classify, so an "
            "accuracy on them would be too high. Run 'Cross-validate' on the original training layer, and set "
            "CLEANING to repeat that step in each fold. Or validate on independent samples."
        )
    return ""


def with_digest(bands: Sequence[Band], digest: str) -> tuple[Band, ...]:
    """The bands, marked as chosen by the samples of the digest."""
    return tuple(
        replace(band, info=replace(band.info, training_digest=combine_digests(band.info.training_digest, digest)))
        for band in bands
    )


def remember_search(image: Image, chosen: Sequence[Band], digest: str) -> None:
    key = _search_key(image, chosen)
    _SEARCHES[key] = combine_digests(_SEARCHES.get(key, ""), digest)


def with_search_digest(image: Image) -> Image:
    """If a search chose exactly the bands in use, they get the digest of its samples."""
    digest = _SEARCHES.get(_search_key(image, image.bands))
    return replace(image, bands=with_digest(image.bands, digest)) if digest else image


def _search_key(image: Image, bands: Sequence[Band]) -> tuple[object, ...]:
    changed = os.path.getmtime(image.path) if os.path.exists(image.path) else None
    return os.path.realpath(image.path), changed, frozenset(band.number for band in bands)
