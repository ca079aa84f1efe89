"""The engine of the panel: training again after every edit, and mapping what is on the screen."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import NamedTuple, cast

import numpy as np

from ..data.grid import Window
from ..data.samples import Samples
from ..data.view import Sampling, View
from ..estimators import ClassifierLike, as_classifier
from ..estimators.base import Classifier
from ..estimators.blocks import CONFIDENCE, OUTPUT, Request, gather, rounded, scatter
from ..estimators.model import Model
from ..io.raster.image import Image, RasterLike
from ..io.raster.pixel_cache import CACHE_BYTES, PixelCache
from ..io.raster.reader import Block
from ..io.sample_cache import CachedSampler, SampleCache
from ..io.vector.features import Features
from ..io.vector.rasterising import outline
from ..runtime.errors import InputError
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import core_count, run_tasks
from ..spatial.growing import grow_region, growing_radius
from .models import model_of
from .runner import fit_on_image
from .training_data import TrainingData, open_training_image

NOTHING, PENDING = -1, -2  # in a frame: nodata or outside the image, and not yet mapped
CONFIDENCE_LEVELS = 100
OVERVIEW_PIXELS = 2**20  # the whole image is never read at a lower resolution, so all small scales share their pixels
MAX_CONTEXT_PIXELS = 2**23
DRAFT_STEP, DRAFT_SECONDS = 4, 0.7  # a map that may take longer is first shown at a lower resolution
FRAME_SECONDS = 0.3  # work that takes longer than this shows its progress
DRAFTED_FRAME_SECONDS = 1.5  # the same once a draft covers the view, since each frame delays the last one

Speeds = dict[Hashable, deque[float]]  # for each kind of map, the pixels per second in its most recent pieces


@dataclass(frozen=True)
class Training:
    """What one version of the training areas gave. If there is no `model`, the `message` says why."""

    message: str = ""
    image: Image | None = None
    features: Features | None = None
    samples: Samples | None = None
    model: Model | None = None
    warnings: Sequence[str] = ()


class Frame(NamedTuple):
    """The map on the screen. A value is `NOTHING`, `PENDING`, a position in the legend, or a level of confidence."""

    values: np.ndarray  # (height, width). The position after the last class means unclassified.
    progress: float  # 1 in the last frame
    step: int  # 1 if the image was mapped at full resolution, so that the frame equals the final map
    omits_context: bool  # whether the model's smoothing and spatial features were left out, at a small scale


class LiveSession:
    """One image, opened once, with caches of its pixels. Only `train` must be called by one thread at a time."""

    def __init__(self, image: RasterLike, bands: Sequence[int] | None = None, feedback: Feedback | None = None) -> None:
        with running(feedback) as feedback:
            self.image = self._image_in_use = open_training_image(image, bands, feedback)
        self._samples, self._pixels = SampleCache(), PixelCache()
        self._speeds: Speeds = defaultdict(partial(deque, maxlen=9))
        self._last_view: tuple[View, Sampling] | None = None

    def train(
        self, features: Features, class_field: str, classifier: ClassifierLike, feedback: Feedback | None = None
    ) -> Training:
        """The samples and the model that `classify` would get. Bad input gives a message, and raises no error."""
        if not features.ids:
            return Training("Draw an area of each class.", self.image, features)
        with running(feedback) as feedback:
            result = Training("", self.image, features, warnings=feedback.warnings)
            data = TrainingData(self.image, features, class_field, None, partial(CachedSampler, self._samples))
            sampling, fitting = feedback.parts([1, 9])
            try:
                samples, image = data.samples_and_image(sampling)
                self._image_in_use, result = image, replace(result, image=image, samples=samples)
                if np.count_nonzero(samples.counts()) < 2:
                    return replace(result, message=next(iter(samples.missing.values()), "Draw a second class."))
                fitted = fit_on_image(as_classifier(classifier), samples, image, fitting)
                model = model_of(fitted, image, samples)
                return replace(result, model=replace(model, smoothing=fitted.context_radius(samples)))
            except InputError as error:
                return replace(result, message=str(error))

    def frames(
        self, model: Model, view: View, confidence: bool = False, feedback: Feedback | None = None
    ) -> Iterator[Frame]:
        """The map of a view. If that is slow to make, unfinished frames come first, with a draft where possible."""
        with running(feedback) as feedback:
            image, sampling = replace(self.image, zero_fill=model.zero_fill), self._sampling(view)
            yield from _Mapping(
                model, image, self._pixels, sampling, confidence, self._speeds, feedback.quiet()
            ).frames()

    def grow(self, x: float, y: float, tolerance: float = 1.0, feedback: Feedback | None = None) -> bytes:
        """The WKB polygon of the similar pixels around a point in the image's CRS. Empty if the point has no data."""
        with running(feedback) as feedback:
            radius = growing_radius(tolerance)
            block = self._around(x, y, radius, feedback)
            if block is None:
                return b""
            region = grow_region(block.raw, block.valid(), tolerance)
            return outline(region, self.image.grid.cut(block.window.grown(radius)))

    def spectrum(self, x: float, y: float, feedback: Feedback | None = None) -> np.ndarray | None:
        """The physical value of each band at a point in the image's CRS, or None if the point has no data."""
        with running(feedback) as feedback:
            block = self._around(x, y, 0, feedback)
            return None if block is None else block.physical()[:, 0, 0].astype(float)

    def overview(self, feedback: Feedback, side: int = 256) -> tuple[Block, int]:
        """At most `side` x `side` pixels from the whole image, and their step, as in `Image.reduced`."""
        image, step = self._image_in_use, self._max_step
        window = image.reduced(step).grid.window
        thinning = min(math.ceil(max(window.shape) / side), min(window.shape)) | 1  # odd, so that it has a centre
        reads = [
            partial(self._pixels.read, image, step, each, feedback) for each in self._pixels.pieces(image, step, window)
        ]
        deque(run_tasks(reads, len(reads), feedback), 0)  # fills the cache on all cores
        return _thinned(self._pixels.read(image, step, window, feedback), thinning, thinning // 2), step * thinning

    @property
    def _max_step(self) -> int:
        grid, pixels = self.image.grid, min(OVERVIEW_PIXELS, CACHE_BYTES // (4 * self.image.read_bytes))
        return min(math.ceil(math.sqrt(grid.width * grid.height / pixels)), grid.width, grid.height)

    def _sampling(self, view: View) -> Sampling:
        last = self._last_view
        if last is None or last[0] is not view:
            last = self._last_view = view, view.sampling(self.image.grid, self._max_step)
        return last[1]

    def _around(self, x: float, y: float, radius: int, feedback: Feedback) -> Block | None:
        grid = self.image.grid
        column, row = grid.to_pixel(np.array(x), np.array(y))
        if not (0 <= column < grid.width and 0 <= row < grid.height):
            return None
        block = self._pixels.read(self._image_in_use, 1, Window(int(column), int(row), 1, 1), feedback, radius)
        return block if block.valid()[radius, radius] else None


class _Mapping:
    """Maps one view with one model, in pieces. Those that need no reading come first, starting from the centre."""

    def __init__(
        self,
        model: Model,
        image: Image,
        pixels: PixelCache,
        sampling: Sampling,
        confidence: bool,
        speeds: Speeds,
        feedback: Feedback,
    ) -> None:
        self._method, self._image, self._pixels = cast(Classifier, model.method), image, pixels
        self._sampling, self._confidence, self._feedback = sampling, confidence, feedback
        self._request = Request((OUTPUT, CONFIDENCE) if confidence else (OUTPUT,), model.smoothing)
        self._halo, step = self._method.halo(self._request), sampling.step
        # Neighbours exist only at full resolution, and a large extent would take as long as the final map.
        self._omits_context = bool(self._halo and step > 1 and sampling.visible.size * step**2 > MAX_CONTEXT_PIXELS)
        self._uses_context = bool(self._halo) and not self._omits_context
        self._speeds, self._kind = speeds, (self._method.title, confidence, self._uses_context and step)
        self._values = np.full(sampling.visible.shape, PENDING, np.int16)

    def frames(self) -> Iterator[Frame]:
        cached, unread = self._pieces()
        pieces, count = [*cached, *unread], self._sampling.visible.size
        drafts = pieces if self._uses_context else cached
        speeds, interval = self._speeds[self._kind], FRAME_SECONDS
        if drafts and (not speeds or count > DRAFT_SECONDS * median(speeds) * min(core_count(), len(pieces))):
            deque(self._run(self._draft, drafts), 0)
            yield self._frame(0.0)
            interval = DRAFTED_FRAME_SECONDS if len(drafts) == len(pieces) else interval
        shown = time.monotonic()
        for done, _ in enumerate(self._run(self._map_context if self._uses_context else self._map_pixels, pieces), 1):
            if done < len(pieces) and time.monotonic() - shown > interval:
                yield self._frame(done / len(pieces))
                shown = time.monotonic()
        yield self._frame(1.0)

    def _pieces(self) -> tuple[list[Window], list[Window]]:
        step, window, _, visible = self._sampling
        pieces = [each for each in self._pixels.pieces(self._image, step, window) if visible[each.within(window)].any()]
        pieces.sort(key=lambda piece: _distance(piece, window))
        cached = [piece for piece in pieces if self._pixels.has(self._image, step, piece)]
        return cached, [piece for piece in pieces if piece not in cached]

    def _frame(self, progress: float) -> Frame:
        values = np.append(self._values, np.int16(NOTHING)).take(self._sampling.places)
        return Frame(values, progress, self._sampling.step, self._omits_context)

    def _run(self, work: Callable[[Window], None], pieces: Sequence[Window]) -> Iterator[None]:
        return run_tasks((partial(work, piece) for piece in pieces), len(pieces), self._feedback)

    @contextmanager
    def _timed(self, piece: Window) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._speeds[self._kind].append(piece.width * piece.height / max(time.perf_counter() - start, 1e-9))

    def _draft(self, piece: Window) -> None:
        block = _thinned(self._pixels.read(self._image, self._sampling.step, piece, self._feedback), DRAFT_STEP, 0)
        values = self._decide(block, block.valid()).repeat(DRAFT_STEP, axis=0).repeat(DRAFT_STEP, axis=1)
        self._values[piece.within(self._sampling.window)] = values[: piece.height, : piece.width]

    def _map_pixels(self, piece: Window) -> None:
        place = piece.within(self._sampling.window)
        block = self._pixels.read(self._image, self._sampling.step, piece, self._feedback)
        with self._timed(piece):
            self._values[place] = self._decide(block, block.valid() & self._sampling.visible[place])

    def _decide(self, block: Block, wanted: np.ndarray) -> np.ndarray:
        """From each pixel alone, even if the model has spatial features."""
        method, raw = self._method, gather(block.raw.reshape(len(block.raw), -1), wanted.ravel())
        found, values = np.empty(raw.shape[1], np.int16), np.full(wanted.shape, NOTHING, np.int16)
        for part in method.pieces(len(found)):
            self._feedback.check()
            pixels = block.physical(raw[:, part])
            found[part] = (
                _levels(method.confidence(*method.evaluate(pixels))) if self._confidence else method.decide(pixels)
            )
        scatter(values.ravel(), wanted.ravel(), found)
        return values

    def _map_context(self, piece: Window) -> None:
        """At full resolution, exactly as the final map is made."""
        step = self._sampling.step
        block = self._pixels.read(self._image, 1, piece.scaled(step), self._feedback, self._halo)
        shown = np.s_[step // 2 :: step, step // 2 :: step]
        wanted = np.zeros(block.window.shape, bool)
        wanted[shown] = block.without_halo(block.valid())[shown]
        with self._timed(piece):
            arrays = self._method.process_block(block, wanted.ravel(), self._request, self._feedback).arrays
        result, codes = arrays[-1].reshape(wanted.shape)[shown], self._method.coding.values()
        order = np.argsort(codes)
        found = _levels(result) if self._confidence else order.take(np.searchsorted(codes[order], result), mode="clip")
        self._values[piece.within(self._sampling.window)] = np.where(wanted[shown], found, NOTHING)


def _levels(confidence: np.ndarray) -> np.ndarray:
    return np.rint(rounded(confidence) * CONFIDENCE_LEVELS)


def _thinned(block: Block, step: int, first: int) -> Block:
    """One pixel in `step`, in each direction, of a block that has no halo."""
    raw = np.ascontiguousarray(block.raw[:, first::step, first::step])
    unmasked = None if block.unmasked is None else block.unmasked[first::step, first::step]
    return Block(Window(0, 0, raw.shape[2], raw.shape[1]), block.bands, raw, unmasked)


def _distance(first: Window, second: Window) -> float:
    """Between their centres."""
    across = first.column - second.column + (first.width - second.width) / 2
    return math.hypot(across, first.row - second.row + (first.height - second.height) / 2)
