"""Running a model over an image's blocks, on this machine or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..feedback import Feedback
from ..io.block import Block
from ..io.cluster import map_blocks_on_cluster
from ..io.engine import map_blocks
from ..io.image import Image
from ..io.layout import Layout
from ..io.mask import Mask
from ..io.pixel_sample import PixelSample
from ..io.writer import RasterOutput, pass_feedback, write_results
from ..model import Model
from .models import model_contents, restored_model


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
