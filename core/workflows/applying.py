"""Applying a saved model to an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..classifiers import Classifier
from ..errors import InputError
from ..feedback import Feedback, running
from ..io.image import PathLike, RasterLike
from ..io.mask import Mask
from ..io.staging import staged
from ..io.vectors import FeaturesLike
from ..method import Method
from ..model import Model
from ..reports.transforms import transform_report
from .classification import Classification, check_smoothing, concluded
from .mapping import BlockClassifier, MapRequest
from .model_input import check_image, open_image_for
from .models import as_model, write_model
from .reporting import write_report
from .transforms import BlockProjection


def apply_model(
    image: RasterLike,
    model: Model | PathLike,
    output: PathLike,
    *,
    bands: Sequence[int] | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    smoothing: int | None = None,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
    save_as: PathLike | None = None,
    check_units: bool = True,
    scheduler: str | None = None,
    feedback: Feedback | None = None,
) -> Classification:
    """Map an image with a saved model. Its bands are found by what they measure, unless `bands` gives them.

    An image whose values the model cannot map is refused, unless `check_units` is off.
    `smoothing` overrides the radius that the model was saved with. `save_as` writes the model too.
    `scheduler` is the address of a Dask scheduler, whose workers then do the work.
    A saved transform writes its components instead of a map.
    """
    with running(feedback) as feedback:
        loaded, files = as_model(model)
        loaded = loaded if smoothing is None else replace(loaded, smoothing=smoothing)
        _check_request(loaded.method, loaded.smoothing, bool(confidence or scores))
        opened = open_image_for(loaded, image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, feedback.part(0, 0.02))
        with staged([*files, *opened.files, *area.files]) as staging:
            request = MapRequest.staged(staging, output, confidence, scores, count=bool(report))
            report_draft, mapping = staging.optional(report), feedback.part(0.02, 1)
            check_image(loaded, opened, area, check_units, feedback.part(0.02, 0.02))
            if save_as:
                write_model(loaded, staging.draft(save_as))
            if isinstance(loaded.method, Classifier):
                counts = BlockClassifier(loaded, area, mapping, request).write(opened, scheduler=scheduler)
                return concluded(loaded, opened, None, counts, report_draft, feedback.part(1, 1))
            BlockProjection(loaded, area, mapping).write(opened, request.map, scheduler=scheduler)
            write_report(report_draft, lambda: transform_report(loaded, opened.name, None, feedback), feedback)
            return Classification(loaded, None, feedback.warnings)


def _check_request(method: Method, smoothing: int, with_scores: bool) -> None:
    if isinstance(method, Classifier):
        check_smoothing(method, smoothing)
    elif smoothing or with_scores:
        raise InputError(f"{method.title} gives no classes. Skip smoothing, confidence and scores.")
