"""Reading a reference layer as samples, with its classes matched to those of the training data."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...accuracy.matching import NO_LABEL_CODES, match_reference, uses_generated_codes
from ...data.footprints import among_places, places_of_runs
from ...data.legend import Legend
from ...data.samples import Samples
from ...io.layers import LayerLike, as_features
from ...io.raster.image import Image
from ...io.sampling import PixelBatch, Sampler, describe_left_out
from ...io.vector.features import Features
from ...io.vector.provenance import warn_of_map_samples
from ...runtime.errors import InputError, LimitError
from ...runtime.feedback import Feedback
from ..accuracy.reference_design import DrawnPoints, check_reference_field
from ..training_data import leakage

MAX_VALUES = 100_000_000


class ReferenceLayer(NamedTuple):
    features: Features
    field: str


def open_reference(
    source: LayerLike | None, field: str | None, image: Image, feedback: Feedback
) -> ReferenceLayer | None:
    if source is None:
        return None
    features = as_features(source, feedback, image)
    return ReferenceLayer(features, features.class_field(field))


class ReferenceSampler(Sampler):
    """The pixels of an image under a reference layer. Several points in one pixel are each counted."""

    def __init__(self, image: Image, layer: ReferenceLayer, codes: Collection[int], feedback: Feedback) -> None:
        """`codes` are those of the training classes. A value such as -1 means "not labelled" unless it is one."""
        features, field = layer
        check_reference_field(field, features.columns, features.name)
        warn_of_map_samples(features, feedback)
        unlabelled = NO_LABEL_CODES.difference(codes)
        labels = [None if each in unlabelled else each for each in features.labels(field, feedback)]
        self._drawn = DrawnPoints.of(features, np.array([each is not None for each in labels], bool))
        features = replace(features, columns={**features.columns, field: labels})
        maximum = MAX_VALUES // (len(image.bands) + 5)
        super().__init__([image], features, field, feedback, repeat_points=True, max_pixels=maximum)
        if self.footprints.pixel_count() > maximum:
            raise LimitError(
                f"'{features.name}' covers too many pixels: the limit is {maximum:,}. Use a sample of points instead."
            )
        self._band_names, self._leakage = image.band_names, leakage(image, self)
        self._places = places_of_runs(self.footprints.runs)

    def covers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether any reference feature lies on each pixel."""
        return among_places(self._places, rows, columns)

    def weights(self, samples: Samples, feedback: Feedback) -> np.ndarray | None:
        """The area that each of this layer's samples represents, if the points record their sampling design."""
        if self._drawn is None:
            return None
        if self._drawn.sizes is None:
            feedback.warn(
                f"The points of '{self.features.name}' were drawn in strata of unknown size, so they are not weighted. "
                "The results can be used to compare sample sizes, but they are not the accuracy of a map. For that, "
                "use 'Accuracy assessment'."
            )
            return None
        strata = self._drawn.of_feature[self.footprints.features[samples.groups]]
        drawn, weights = strata >= 0, np.zeros(len(samples))
        if not drawn.any():
            return None
        weights[drawn] = self._drawn.sizes.strata.hectares[strata[drawn]] / np.bincount(strata[drawn])[strata[drawn]]
        feedback.info("The reference points are weighted by their sampling design.")
        return weights

    def read(self, legend: Legend, feedback: Feedback) -> Samples:
        return self.samples(list(self.batches(feedback)), legend, feedback)

    def samples(self, batches: Sequence[PixelBatch], legend: Legend, feedback: Feedback) -> Samples:
        """The legend of the result has the classes of `legend`, and any that occur only in the reference."""
        name, left_out = self.features.name, describe_left_out(self.left_out)
        if not any(len(batch.parts) for batch in batches):
            raise InputError(f"'{name}' has no usable sample ({left_out}). Check that it lies on the image.")
        if left_out:
            feedback.warn(f"Left out of '{name}': {left_out}.")
        parts, rows, columns = map(np.concatenate, zip(*((each.parts, each.rows, each.columns) for each in batches)))
        values = np.concatenate([batch.values[0].T for batch in batches], dtype=np.float64)
        if uses_generated_codes(legend, self.labels):
            raise InputError(
                f"The training classes are names, but the classes of '{name}' are codes. "
                "Use either names or codes in both layers."
            )
        legend, codes = match_reference(legend, (), self.labels, feedback)
        labels, ids = np.array(codes)[self.part_labels[parts]], self.part_feature_ids[parts]
        return Samples(
            values, labels, parts, ids, rows, columns, legend, self._band_names, self.has_areas, leakage=self._leakage
        )
