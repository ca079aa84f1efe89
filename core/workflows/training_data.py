"""From an image and training data to samples, with a check that validating on them would not leak."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.digest import combine_digests
from ..data.grid import pixel_keys
from ..data.samples import CLEANING_BIAS, Samples, numbered_by_appearance
from ..io.layers import LayerLike, as_features
from ..io.raster.image import Band, Image, RasterLike, as_raster
from ..io.raster.maps import ClassMap, open_map
from ..io.raster.opening import open_image
from ..io.raster.probe import no_data_error
from ..io.raster.zero_fill import zeros_are_data
from ..io.sampling import CONFLICT, Sampler, describe_left_out
from ..io.vector.features import Features
from ..io.vector.provenance import gap_runs, layer_legend
from ..runtime.cache import Cache
from ..runtime.errors import InputError, LimitError, counted, listed
from ..runtime.feedback import Feedback, running
from ..runtime.limits import MAX_TRAINING_VALUES

# Band numbers that are pasted into BANDS carry no metadata, so this process remembers its most recent band searches.
_SEARCHES: Cache[str] = Cache(256)


def extract_samples(
    image: RasterLike,
    training: LayerLike,
    class_field: str | None = None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    feedback: Feedback | None = None,
) -> Samples:
    """Read the labelled pixels of an image.

    Args:
        image: The image.
        training: Polygons, lines or points in any CRS, or a raster or array of labels.
        class_field: The field with the class of each feature. Labels need none.
        bands: The band numbers to use, from 1. By default, all bands.
        group_field: Features with the same value in this field are never split between training and testing.

    Returns:
        The pixels in raster order, with their values, classes, groups and positions.
    """
    with running(feedback) as feedback:
        return TrainingData.open(image, training, class_field, bands, group_field, feedback).samples(feedback)


@dataclass(frozen=True)
class TrainingData:
    """An opened image and training layer. Opening is quick, so outputs can be checked before `samples` reads."""

    image: Image
    features: Features
    class_field: str
    group_field: str | None = None
    make_sampler: Callable[..., Sampler] = Sampler

    @classmethod
    def open(
        cls,
        image: RasterLike,
        training: LayerLike,
        class_field: str | None,
        bands: Sequence[int] | None,
        group_field: str | None,
        feedback: Feedback,
    ) -> TrainingData:
        return cls.on(open_training_image(image, bands, feedback), training, class_field, group_field, feedback)

    @classmethod
    def on(
        cls, image: Image, training: LayerLike, class_field: str | None, group_field: str | None, feedback: Feedback
    ) -> TrainingData:
        """As `open`, for an image that is already open."""
        features = as_features(training, feedback, image)
        return cls(image, features, features.class_field(class_field), group_field)

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.image.files, *self.features.files)

    def samples(self, feedback: Feedback) -> Samples:
        """The samples in raster order, so that the storage and the order of the features cannot affect a result."""
        return self.read(feedback)[0]

    def samples_and_image(self, feedback: Feedback) -> tuple[Samples, Image]:
        """The samples, and the image to map. Its zero-fill rule is off if they show that zeros are data."""
        samples, sampler, _ = self.read(feedback)
        return samples, sampler.image

    def read(self, feedback: Feedback) -> tuple[Samples, Sampler, np.ndarray]:
        """The samples, their sampler, and the part that covers each pixel. The sampler has the image to map."""
        placing, reading, rereading = feedback.parts([2, 3, 0])
        sampler = self._sampler(placing)
        samples, parts = self._read(sampler, reading)
        if self.image.zero_fill and sampler.possible_fill:
            plain = replace(self.image, zero_fill=False)
            zeros, _ = self._read(sampler.again(plain, np.concatenate(sampler.possible_fill)), rereading)
            if zeros_are_data(samples, zeros):
                sampler = sampler.again(plain)
                samples, parts = self._read(sampler, rereading)
                feedback.info(
                    f"Some training pixels are 0 in all bands, so zeros in '{self.image.name}' are treated as data "
                    "and not as fill."
                )
        if not len(parts) and not sampler.left_out[CONFLICT]:
            raise no_data_error(self.image, sampler.has_data, f"under all of '{self.features.name}'")
        self._log(samples, sampler, feedback)
        if sampler.provenance.cleaning:
            samples = replace(samples, uncleaned=self._uncleaned(samples, sampler, parts, rereading))
        return samples, sampler, parts

    def _read(self, sampler: Sampler, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        groups, provenance = sampler.part_groups(self.group_field), sampler.provenance
        parts, rows, columns, values = _read_in_raster_order(sampler, len(self.image.bands), feedback)
        legend = layer_legend(self.features, self.class_field, sampler.labels)
        codes = np.array([legend.codes[legend.position(label, self.class_field)] for label in sampler.labels])
        samples = Samples(
            values,
            codes[sampler.part_labels][parts],
            numbered_by_appearance(groups[parts]),
            provenance.feature_ids[parts],
            rows,
            columns,
            legend,
            self.image.band_names,
            from_areas=sampler.has_areas or provenance.from_areas,
            digest=sampler.digest,
            leakage=leakage(self.image, sampler),
            source_polygon_size=0.0 if sampler.has_areas else provenance.polygon_size,
            wavelengths=tuple(band.info.wavelength for band in self.image.bands),
        )
        absent = [(code, name) for code, name, count in zip(legend.codes, legend.names, samples.counts()) if not count]
        missing = {code: self._why_missing(name, sampler.missing_bands[codes == code]) for code, name in absent}
        return replace(samples, missing=missing), parts

    def _uncleaned(self, samples: Samples, sampler: Sampler, parts: np.ndarray, feedback: Feedback) -> Samples | None:
        """The cleaned points together with the pixels that cleaning removed, which are read again from the image."""
        runs = gap_runs(self.features, sampler.footprints, self.image.grid)
        gaps = sampler.again(sampler.image, runs[np.isin(runs["part"], parts)])
        if not 0 < gaps.footprints.pixel_count() <= self._maximum_pixels - len(samples):
            return None
        owners, rows, columns, values = _read_in_raster_order(gaps, len(self.image.bands), feedback)
        pixel_of_part = np.zeros(len(sampler.part_labels), np.int64)
        pixel_of_part[parts] = np.arange(len(parts))
        # A relabelled pixel is both a gap and a point. The gap comes first, since it has the original class.
        rows, columns = np.concatenate([rows, samples.rows]), np.concatenate([columns, samples.columns])
        order = np.unique(pixel_keys(rows, columns), return_index=True)[1]
        before = samples.take(np.concatenate([pixel_of_part[owners], np.arange(len(samples))])[order])
        return replace(
            before, values=np.vstack([values, samples.values])[order], rows=rows[order], columns=columns[order]
        )

    @property
    def _maximum_pixels(self) -> int:
        return MAX_TRAINING_VALUES // (len(self.image.bands) + 5)

    def _sampler(self, feedback: Feedback) -> Sampler:
        bands, maximum = len(self.image.bands), self._maximum_pixels
        sampler = self.make_sampler([self.image], self.features, self.class_field, feedback, max_pixels=maximum)
        if sampler.footprints.pixel_count() > maximum:
            raise LimitError(
                f"'{self.features.name}' covers more than {maximum:,} pixels, which is the limit for "
                f"{counted(bands, 'band')}. Use smaller areas, or points drawn within them."
            )
        return sampler

    def _why_missing(self, name: str, missing_bands: np.ndarray) -> str:
        bands = self._describe_bands(missing_bands)
        if not bands:
            return (
                f"Class '{name}' has no usable pixel and is left out. Its features lie outside the image, on nodata, "
                "or on the features of another class. Move them, or draw new ones."
            )
        return (
            f"Class '{name}' has no usable pixel and is left out, because there is no data under its features in "
            f"{bands}. To keep the class, leave {bands} out of BANDS."
        )

    def _describe_bands(self, missing_bands: np.ndarray) -> str:
        """Text for the bands in some rows of `Sampler.missing_bands`. Empty if that is none or all of the bands."""
        bands = [band for band, is_missing in zip(self.image.bands, missing_bands.any(axis=0)) if is_missing]
        if len(bands) in (0, len(self.image.bands)):
            return ""
        names = [band.description for band in bands]
        numbers = f"{'bands' if len(bands) > 1 else 'band'} {listed(band.number for band in bands)}"
        return f"{numbers} ({listed(names)})" if all(names) else numbers

    def _log(self, samples: Samples, sampler: Sampler, feedback: Feedback) -> None:
        left_out, bands = describe_left_out(sampler.left_out), self._describe_bands(sampler.missing_bands)
        if left_out:
            remedy = f" Some of these samples lack data only in {bands}, which BANDS can leave out." if bands else ""
            feedback.warn(f"Left out of '{self.features.name}': {left_out}.{remedy}")
        for code, name, count in zip(samples.legend.codes, samples.legend.names, samples.counts()):
            if count:
                feedback.info(f"Class {code}, '{name}': {counted(count, 'pixel')}.")
            else:
                feedback.warn(samples.missing[code])


def open_training_image(raster: RasterLike, bands: Sequence[int] | None, feedback: Feedback) -> Image:
    """Open an image, but refuse a classified map, which would only be copied. A stack may include a map."""
    source = as_raster(raster)
    image = open_image(source, bands, feedback)
    if image.data_band_count == 1 and _shows_classes(open_map(source, feedback.quiet())):
        raise InputError(
            f"'{image.name}' is a classified map or has a colour palette, so its values are not measurements. Choose "
            "the image to classify. To use a map as one of several bands, stack it with the image."
        )
    return _with_search_digest(image)


def with_digest(bands: Sequence[Band], digest: str) -> tuple[Band, ...]:
    """The bands, with a record that the samples of the digest were used to choose them."""
    return tuple(
        replace(band, info=replace(band.info, training_digest=combine_digests(band.info.training_digest, digest)))
        for band in bands
    )


def remember_search(image: Image, chosen: Sequence[Band], digest: str) -> None:
    key = _search_key(image, chosen)
    _SEARCHES.put(key, combine_digests(_SEARCHES.get(key) or "", digest))


def _with_search_digest(image: Image) -> Image:
    """If a search chose exactly the bands in use, they get the digest of its samples."""
    digest = _SEARCHES.get(_search_key(image, image.bands))
    return replace(image, bands=with_digest(image.bands, digest)) if digest else image


def _search_key(image: Image, bands: Sequence[Band]) -> tuple[object, ...]:
    numbers = frozenset(band.number for band in bands)
    if image.memory:
        return image.memory.checksum, numbers
    changed = os.path.getmtime(image.path) if os.path.exists(image.path) else None
    return os.path.realpath(image.path), changed, numbers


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
            f"The points of '{name}' were {cleaning}. {CLEANING_BIAS} Run 'Cross-validate' on the original training "
            "layer, and set CLEANING to repeat that step in each fold. Or validate on independent samples."
        )
    return ""


def _shows_classes(raster: ClassMap) -> bool:
    """A palette of greys is only a way to store a black-and-white photograph."""
    return len(raster.legend) > 0 or any(colour[1:] != colour[1:3] * 3 for colour in raster.palette.values())


def _read_in_raster_order(sampler: Sampler, bands: int, feedback: Feedback) -> tuple[np.ndarray, ...]:
    """Parts, rows, columns and values. Only one row of cells is held twice, and unused capacity takes no memory."""
    capacity, end = sampler.footprints.pixel_count(), 0
    arrays = (*(np.empty(capacity, kind) for kind in (np.int32, np.int64, np.int64)), np.empty((capacity, bands)))
    for batches in sampler.strips(feedback):
        order = np.argsort(np.concatenate([pixel_keys(batch.rows, batch.columns) for batch in batches]), kind="stable")
        destinations = np.empty_like(order)
        destinations[order] = np.arange(end, end + len(order))
        end += len(order)
        for batch in batches:
            feedback.check()
            own, destinations = np.split(destinations, [len(batch.parts)])
            for array, found in zip(arrays, (batch.parts, batch.rows, batch.columns, batch.values[0].T)):
                array[own] = found
    return tuple(array[:end] for array in arrays)
