"""From an image and a training layer to samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import LimitError
from ..feedback import Feedback, running
from ..io.image import Image, RasterLike
from ..io.opening import open_image
from ..io.probe import no_data_error
from ..io.sampling import CONFLICT, Sampler, describe_left_out
from ..io.vectors import Features, FeaturesLike, as_features
from ..legend import Legend
from ..limits import MAX_TRAINING_VALUES
from ..samples import Samples, numbered_by_appearance


@dataclass(frozen=True)
class TrainingData:
    """An opened image and training layer. Opening is quick, so outputs can be checked before `samples` reads."""

    image: Image
    features: Features
    class_field: str
    group_field: str | None = None

    @classmethod
    def open(
        cls,
        image: RasterLike,
        training: FeaturesLike,
        class_field: str,
        bands: Sequence[int] | None,
        group_field: str | None,
        feedback: Feedback,
    ) -> TrainingData:
        return cls(open_image(image, bands, feedback), as_features(training, feedback), class_field, group_field)

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.image.files, *self.features.files)

    def samples(self, feedback: Feedback) -> Samples:
        """In raster order, so that neither the storage nor the order of the features can sway a result."""
        sampler = self._sampler(feedback.part(0, 0.4))
        groups = sampler.part_groups(self.group_field)
        parts, rows, columns, values = _read_in_raster_order(sampler, len(self.image.bands), feedback.part(0.4, 1))
        if not len(parts) and not sampler.left_out[CONFLICT]:
            raise no_data_error(self.image, sampler.has_data, f"under all of '{self.features.name}'")
        legend = Legend.of(sampler.labels, self.features.styles)
        codes = np.array([legend.codes[legend.position(label, self.class_field)] for label in sampler.labels])
        samples = Samples(
            values,
            codes[sampler.part_labels][parts],
            numbered_by_appearance(groups[parts]),
            sampler.part_feature_ids[parts],
            rows,
            columns,
            legend,
            self.image.band_names,
            sampler.has_areas,
            sampler.digest,
        )
        self._tell(samples, describe_left_out(sampler.left_out), feedback)
        return samples

    def _sampler(self, feedback: Feedback) -> Sampler:
        bands = len(self.image.bands)
        most = MAX_TRAINING_VALUES // (bands + 5)
        sampler = Sampler([self.image], self.features, self.class_field, feedback, most_pixels=most)
        if sampler.footprints.pixel_count() > most:
            raise LimitError(
                f"'{self.features.name}' covers more than {most:,} pixels, which is the limit for {bands} bands. "
                "Use smaller areas, or points drawn within them."
            )
        return sampler

    def _tell(self, samples: Samples, left_out: str, feedback: Feedback) -> None:
        if left_out:
            feedback.warn(f"Left out of '{self.features.name}': {left_out}.")
        for code, name, count in zip(samples.legend.codes, samples.legend.names, samples.counts()):
            if count:
                feedback.info(f"Class {code}, '{name}': {count:,} pixels.")
            else:
                feedback.warn(
                    f"Class '{name}' has no usable pixel and is left out. Its features lie outside the image, "
                    "on nodata, or on another class's."
                )


def _read_in_raster_order(sampler: Sampler, bands: int, feedback: Feedback) -> tuple[np.ndarray, ...]:
    """Parts, rows, columns and values. Only one row of cells is held twice. Room that stays empty costs no memory."""
    room, end = sampler.footprints.pixel_count(), 0
    arrays = (*(np.empty(room, kind) for kind in (np.int32, np.int64, np.int64)), np.empty((room, bands)))
    for batches in sampler.strips(feedback):
        order = np.argsort(np.concatenate([batch.rows << 32 | batch.columns for batch in batches]), kind="stable")
        destinations = np.empty_like(order)
        destinations[order] = np.arange(end, end + len(order))
        end += len(order)
        for batch in batches:
            feedback.check()
            own, destinations = np.split(destinations, [len(batch.parts)])
            for array, found in zip(arrays, (batch.parts, batch.rows, batch.columns, batch.values[0].T)):
                array[own] = found
    return tuple(array[:end] for array in arrays)


def extract_samples(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    feedback: Feedback | None = None,
) -> Samples:
    """The labelled pixels under polygons, lines or points in any CRS."""
    with running(feedback) as feedback:
        return TrainingData.open(image, training, class_field, bands, group_field, feedback).samples(feedback)
