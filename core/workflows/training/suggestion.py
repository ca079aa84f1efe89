"""Suggesting where to draw training areas on an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.footprints import paint
from ...data.tables import Points, Table, Tabular
from ...estimators.model import Model
from ...io.layers import LayerLike, as_features
from ...io.paths import PathLike
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike, warn_of_missing_crs
from ...io.raster.mask import Mask
from ...io.raster.reader import Block
from ...io.vector.features import Features, FeaturesLike
from ...io.vector.rasterising import find_footprints
from ...reports.suggestion import suggestion_report
from ...runtime.errors import counted
from ...runtime.feedback import Feedback, running
from ...training.suggestion import Candidates, Suggestions, SuggestSettings, classifier_of, suggest
from ..models import ModelLike, as_model, check_image, open_image_for
from ..outputs import saving

MAX_CANDIDATES = 250_000
MAX_CANDIDATE_VALUES = 2**24


@dataclass(frozen=True)
class SuggestedLayer(Tabular):
    """The result of `suggest_samples`."""

    suggestions: Suggestions
    points: Points

    def table(self) -> Table:
        return self.points.table


def suggest_samples(
    image: RasterLike,
    model: ModelLike,
    output: PathLike | None = None,
    settings: SuggestSettings | None = None,
    *,
    bands: Sequence[int] | None = None,
    existing: LayerLike | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    report: PathLike | None = None,
    check_units: bool = True,
    feedback: Feedback | None = None,
) -> SuggestedLayer:
    """Suggest where on `image` to add training data for the classifier in `model`, as `suggest` does with `settings`.

    No pixel under the `existing` features is suggested. `bands`, `mask`, `mask_raster` and `check_units` are as in
    `apply_model`. The optional outputs are `output` (points with an empty field `class`) and `report` (HTML).

    Returns an object with the `suggestions` and their `points`.
    """
    settings = SuggestSettings.or_default(settings)
    with running(feedback) as feedback:
        on_mask, on_check, on_suggesting = feedback.parts([2, 0, 98])
        loaded, files = as_model(model)
        classifier_of(loaded)  # refuses a transform before the image is read
        opened = open_image_for(loaded, image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, on_mask)
        excluded = None if existing is None else as_features(existing, feedback, opened)
        with saving([*files, *opened.files, *area.files, *(excluded.files if excluded else ())], feedback) as outputs:
            outputs.points(output, lambda layer: layer.points)
            outputs.report(report, lambda layer: suggestion_report(layer.suggestions, opened.name, feedback))
            check_image(loaded, opened, area, check_units, on_check)
            return outputs.save(_suggested(loaded, opened, area, excluded, settings, on_suggesting))


def _suggested(
    model: Model, image: Image, area: Mask, excluded: Features | None, settings: SuggestSettings, feedback: Feedback
) -> SuggestedLayer:
    on_excluded, on_reading, on_selecting = feedback.parts([2, 68, 30])
    excluded_runs = None
    if excluded is not None:
        warn_of_missing_crs((image.name, image.grid.crs), (excluded.name, excluded.crs), feedback)
        excluded_runs = find_footprints(excluded, np.arange(len(excluded.ids)), image.grid, on_excluded).runs
    candidates = _candidates(image, area, excluded_runs, settings.seed, on_reading)
    result = suggest(model, candidates, settings, on_selecting)
    feedback.info(
        f"Suggested {counted(len(result.chosen), 'point')} with a minimum spacing of {result.spacing:.4g} (in pixels). "
        f"{result.unfamiliar_share:.1%} of the image resembles no class."
    )
    xs, ys = image.grid.centres(candidates.columns[result.chosen], candidates.rows[result.chosen])
    return SuggestedLayer(result, Points(result.table(), xs, ys, image.grid.crs))


def _candidates(
    image: Image, area: Mask, excluded_runs: np.ndarray | None, seed: int, feedback: Feedback
) -> Candidates:
    """The valid pixels on a regular grid. If masks or nodata leave only a few of them, a finer grid is read."""
    maximum = min(MAX_CANDIDATES, MAX_CANDIDATE_VALUES // len(image.bands))
    layout = Layout.of([image, *area.images])
    pixels = area.footprints.pixel_count() if area.footprints else image.grid.width * image.grid.height
    stride = math.ceil(math.sqrt(pixels / maximum))

    def on_grid(block: Block, *mask_blocks: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        valid, window = area.valid(block, mask_blocks), block.window
        if excluded_runs is not None:
            valid &= ~paint(excluded_runs, window)
        top, left = (np.random.default_rng(seed).integers(stride, size=2) - (window.row, window.column)) % stride
        rows, columns = np.nonzero(valid[top::stride, left::stride])
        rows, columns = window.row + top + stride * rows, window.column + left + stride * columns
        return block.at(rows, columns).physical().T, rows, columns, int(np.count_nonzero(valid))

    while True:
        blocks = map_blocks([image, *area.images], on_grid, feedback, layout, area.cells(layout))
        *arrays, valid_counts = zip(*(result for _, result in blocks))
        values, rows, columns = map(np.concatenate, arrays)
        finer = max(1, math.ceil(math.sqrt(sum(valid_counts) / maximum)))
        if 3 * finer > stride:
            order = np.lexsort((columns, rows))
            return Candidates(values[order], rows[order], columns[order], stride)
        stride, feedback = finer, feedback.part(1, 1)
