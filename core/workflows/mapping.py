"""Running a trained classifier over an image."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from ..bands import BandInfo
from ..classifiers import Classifier
from ..context.smoothing import smoothed, smoothing_halo
from ..io.block import Block
from ..io.image import Image, PathLike
from ..io.map_legend import score_metadata
from ..io.pixel_sample import PixelSample
from ..io.staging import Staging
from ..io.writer import RasterOutput
from ..legend import MapCoding
from .model_work import ModelWork
from .models import digest_with_bands

BlockResult = tuple[list[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class MapRequest:
    """The drafts to write. What is not asked for is not computed."""

    map: Path
    confidence: Path | None = None
    scores: Path | None = None
    count: bool = False

    @classmethod
    def staged(
        cls,
        staging: Staging,
        output: PathLike,
        confidence: PathLike | None,
        scores: PathLike | None,
        count: bool = False,
    ) -> MapRequest:
        return cls(staging.draft(output), staging.optional(confidence), staging.optional(scores), count)

    def outputs(self, coding: MapCoding, has_probabilities: bool, training_digest: str = "") -> list[RasterOutput]:
        outputs = [RasterOutput.for_map(self.map, coding, training_digest)]
        info = BandInfo(transform="classification", training_digest=training_digest)
        outputs += [RasterOutput(self.confidence, ["Confidence"], band_info=[info])] if self.confidence else []
        if self.scores:
            names, metadata = coding.legend.names, score_metadata(coding.legend, has_probabilities)
            outputs.append(
                RasterOutput(
                    self.scores,
                    names,
                    band_metadata=metadata,
                    training_digest=training_digest,
                    band_info=[info] * len(names),
                )
            )
        return outputs


@dataclass(frozen=True)
class BlockClassifier(ModelWork):
    """The work on one block: its map, confidence and scores as requested, and its class counts."""

    request: MapRequest

    @property
    def classifier(self) -> Classifier:
        return cast(Classifier, self.model.method)

    @cached_property
    def _coding(self) -> MapCoding:
        return MapCoding.of(self.classifier.legend_, self.classifier.rejects)

    def write(self, image: Image, scheduler: str | None = None, sample: PixelSample | None = None) -> np.ndarray:
        """Returns the pixels mapped to each class and then to unclassified, or zeros if `request.count` is off."""
        digest = digest_with_bands(self.model.training_digest, image)
        outputs = self.request.outputs(self._coding, self.classifier.has_probabilities, digest)
        halo, classes = smoothing_halo(self.model.smoothing), len(self.classifier.legend_)
        counts = np.zeros(classes + 1, np.int64)

        def counted(result: BlockResult) -> list[np.ndarray]:
            counts[:] += result[1]
            return result[0]

        self._write(image, outputs, scheduler, halo, bool(halo) * 12 * classes, counted, sample)
        return counts

    def __call__(self, block: Block, *mask_blocks: Block) -> BlockResult:
        classifier, request, coding = self.classifier, self.request, self._coding
        wanted = block.without_halo(self.mask.valid(block, mask_blocks)).ravel()
        classes = len(classifier.legend_)
        arrays = [np.full(wanted.size, coding.nodata, coding.dtype)]
        arrays += [np.full(wanted.size, np.nan, np.float32)] if request.confidence else []
        arrays += [np.full((classes, wanted.size), np.nan, np.float32)] if request.scores else []
        counts = np.zeros(classes + 1, np.int64)
        pieces = (
            self._in_context(block, wanted) if self.model.smoothing else self._alone(block, wanted, len(arrays) > 1)
        )
        for piece, decisions, scores in pieces:
            results = [coding.encode(decisions)]
            results += [classifier.confidence(decisions, scores)] if request.confidence else []
            results += [scores] if request.scores else []
            for array, result in zip(arrays, results):
                _scatter(array[..., piece], wanted[piece], result)
            if classifier.rejection_warning and decisions.max() == classes:
                self.feedback.warn(classifier.rejection_warning)
            if request.count:
                counts += np.bincount(decisions, minlength=classes + 1)
        return arrays, counts

    def _alone(
        self, block: Block, wanted: np.ndarray, with_scores: bool
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each piece that has any, the decisions and scores of its wanted pixels."""
        raw = block.raw.reshape(len(block.raw), -1)
        for piece in self.classifier.pieces(wanted.size):
            self.feedback.check()
            if wanted[piece].any():
                pixels = block.physical(_gathered(raw[:, piece], wanted[piece]))
                if with_scores:
                    yield (piece, *self.classifier.evaluate(pixels))
                else:
                    yield piece, self.classifier.decide(pixels), np.empty(0)

    def _in_context(self, block: Block, wanted: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """As `_alone`, after smoothing. Neighbours outside the mask still speak, and a rejected pixel stays so."""
        if not wanted.any():
            return
        classes, valid = len(self.classifier.legend_), block.valid()
        probabilities, rejected = np.zeros((classes, valid.size), np.float32), np.zeros(valid.size, bool)
        for piece, decisions, scores in self._alone(block, valid.ravel(), with_scores=True):
            _scatter(probabilities[:, piece], valid.ravel()[piece], scores)
            _scatter(rejected[piece], valid.ravel()[piece], decisions == classes)
        scores = smoothed(probabilities.reshape(classes, *valid.shape), self.model.smoothing).reshape(classes, -1)
        scores = _gathered(scores, wanted)
        decisions = self.classifier.decide_probabilities(scores)
        decisions[block.without_halo(rejected.reshape(valid.shape)).ravel()[wanted]] = classes
        yield slice(None), decisions, scores


def _gathered(array: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return array if chosen.all() else array.compress(chosen, axis=-1)


def _scatter(array: np.ndarray, chosen: np.ndarray, values: np.ndarray) -> None:
    if values.shape == array.shape:
        array[...] = values
    else:  # a row at a time takes numpy's fast path for masks
        for row, row_values in zip(np.atleast_2d(array), np.atleast_2d(values)):
            row[chosen] = row_values
