"""Running a model over an image's blocks, on this machine or on a cluster.

Running a trained classifier over an image.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from ..data.bands import BandInfo
from ..data.legend import MapCoding
from ..estimators.base import Classifier
from ..estimators.model import Model
from ..estimators.projection import Projection
from ..io.output.rasters import RasterOutput, pass_feedback, write_results
from ..io.output.staging import Staging
from ..io.paths import PathLike
from ..io.raster.cluster import map_blocks_on_cluster
from ..io.raster.engine import Layout, map_blocks
from ..io.raster.image import Image, float_type
from ..io.raster.maps import score_metadata
from ..io.raster.mask import Mask
from ..io.raster.pixel_sample import PixelSample
from ..io.raster.reader import Block
from ..runtime.feedback import Feedback
from ..spatial.filters import smoothed, smoothing_halo
from .models import digest_with_bands, model_contents, restored_model

BlockResult = tuple[list[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ModelWork:
    """A subclass does the work on one block. Any fields that it adds are plain data, which Dask can send."""

    model: Model
    mask: Mask
    feedback: Feedback

    def __call__(self, block: Block, *mask_blocks: Block) -> Any:
        raise NotImplementedError

    def new_sample(self, image: Image) -> PixelSample | None:
        """An empty sample for the pass to fill, or None if the pass skips part of the image."""
        return PixelSample(image) if self.mask.footprints is None else None

    def _write(
        self,
        image: Image,
        outputs: Sequence[RasterOutput],
        scheduler: str | None,
        halo: int = 0,
        work_bytes: int = 0,
        arrays_of: Callable[[Any], Sequence[np.ndarray]] = list,
        sample: PixelSample | None = None,
    ) -> None:
        """`arrays_of` takes each block's result, in the calling thread. `work_bytes` is what a pixel needs besides.

        A pass on this machine also fills `sample`.
        """

        def work(block: Block, *mask_blocks: Block) -> Any:
            if sample is not None:
                sample.add(block)
            return self(block, *mask_blocks)

        images = [image, *self.mask.images]
        layout = Layout.of(images, sum(output.pixel_bytes for output in outputs) + work_bytes, halo)
        plan = pass_feedback(outputs, self.feedback), layout, self.mask.cells(layout), halo
        if scheduler:
            results = map_blocks_on_cluster(scheduler, images, _Shipment(self), *plan)
        else:
            results = map_blocks(images, work, *plan)
        with closing(results):
            arrays = ((window, arrays_of(result)) for window, result in results)
            write_results(arrays, image.grid, layout, outputs, self.feedback)


class _Shipment:
    """Makes the work again on a cluster's worker, from the same plain data as a model file holds."""

    def __init__(self, work: ModelWork) -> None:
        self._kind, self._contents = type(work), model_contents(replace(work.model, spectra=None))
        self._rest = {field.name: getattr(work, field.name) for field in fields(work)}
        del self._rest["model"], self._rest["feedback"]

    def __call__(self, feedback: Feedback) -> ModelWork:
        if self not in _RESTORED:
            _RESTORED[self] = restored_model(*self._contents)
        return self._kind(model=_RESTORED[self], feedback=feedback, **self._rest)


# A forest's tables take longer to derive than a task runs. They are kept apart, as workers pass shipments on.
_RESTORED: WeakKeyDictionary[_Shipment, Model] = WeakKeyDictionary()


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
        return cls(staging.temporary_path(output), staging.optional(confidence), staging.optional(scores), count)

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


@dataclass(frozen=True)
class BlockProjection(ModelWork):
    """The components of an image whose bands in use are the model's."""

    def write(
        self,
        image: Image,
        draft: Path,
        compress: bool = True,
        scheduler: str | None = None,
        sample: PixelSample | None = None,
    ) -> None:
        method = cast(Projection, self.model.method)
        infos = _component_infos(method, image, digest_with_bands(self.model.training_digest, image))
        output = RasterOutput(draft, method.component_names, float_type([image]), compress=compress, band_info=infos)
        self._write(image, [output], scheduler, sample=sample)

    def __call__(self, block: Block, *mask_blocks: Block) -> list[np.ndarray]:
        method, valid = cast(Projection, self.model.method), self.mask.valid(block, mask_blocks).ravel()
        components = np.empty((len(method.axes_), valid.size), np.result_type(np.float32, block.raw.dtype))
        if valid.any():
            method.project(block.physical().reshape(len(block.raw), -1), components)
        if not valid.all():
            np.copyto(components, np.nan, where=~valid)
        return [components]


def _component_infos(method: Projection, image: Image, digest: str) -> list[BandInfo]:
    """A component is identified by its weights, rounded so that a second fit to the same pixels gives the same id."""
    dates = {band.info.date for band in image.bands}
    info = BandInfo(date=dates.pop() if len(dates) == 1 else "", transform=method.name, training_digest=digest)
    infos = []
    for axis in method.axes_:
        size = np.abs(axis).max() or 1
        weights = np.rint(1e5 * axis / size).astype(np.int64).tolist()
        text = f"{weights} {size:.5g} {[f'{value:.5g}' for value in method.centre_]}"
        infos.append(replace(info, transform_id=hashlib.sha256(text.encode()).hexdigest()[:16]))
    return infos
