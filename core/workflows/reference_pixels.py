"""Reference features as samples, with the classes of the training data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..accuracy.matching import match_reference, rests_on_our_numbers
from ..errors import InputError, LimitError
from ..feedback import Feedback
from ..footprints import among_places, places_of_runs
from ..io.image import Image
from ..io.sampling import PixelBatch, Sampler, describe_left_out
from ..io.vectors import Features
from ..legend import Legend
from ..samples import Samples
from .leakage import leakage

MOST_VALUES = 100_000_000


class Reference(Sampler):
    """A reference layer laid on an image. Every point counts."""

    def __init__(self, image: Image, features: Features, field: str, feedback: Feedback) -> None:
        most = MOST_VALUES // (len(image.bands) + 5)
        super().__init__([image], features, field, feedback, repeat_points=True, most_pixels=most)
        if self.footprints.pixel_count() > most:
            raise LimitError(
                f"'{features.name}' covers too many pixels, and the limit is {most:,}. Use points drawn within it."
            )
        self._band_names, self._leakage = image.band_names, leakage(image, self)
        self._places = places_of_runs(self.footprints.runs)

    def covers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether any reference feature lies on each pixel."""
        return among_places(self._places, rows, columns)

    def read(self, legend: Legend, feedback: Feedback) -> Samples:
        return self.samples(list(self.batches(feedback)), legend, feedback)

    def samples(self, batches: Sequence[PixelBatch], legend: Legend, feedback: Feedback) -> Samples:
        """Their legend is `legend` and any class that only the reference has."""
        name, left_out = self.features.name, describe_left_out(self.left_out)
        if not any(len(batch.parts) for batch in batches):
            raise InputError(f"'{name}' has no usable sample ({left_out}). Check that it lies on the image.")
        if left_out:
            feedback.warn(f"Left out of '{name}': {left_out}.")
        parts, rows, columns = map(np.concatenate, zip(*((each.parts, each.rows, each.columns) for each in batches)))
        values = np.concatenate([batch.values[0].T for batch in batches], dtype=np.float64)
        if rests_on_our_numbers(legend, self.labels):
            raise InputError(f"The training classes are names, and those of '{name}' are codes. Use one kind for both.")
        legend, codes = match_reference(legend, (), self.labels, feedback)
        labels, ids = np.array(codes)[self.part_labels[parts]], self.part_feature_ids[parts]
        about = legend, self._band_names, self.has_areas
        return Samples(values, labels, parts, ids, rows, columns, *about, leakage=self._leakage)
