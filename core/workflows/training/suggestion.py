"""Suggesting where to draw training areas on an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.footprints import paint
from ...data.tables import Points, Table
from ...estimators.model import Model
from ...io.output.staging import staged
from ...io.output.tables import write_points
from ...io.paths import PathLike
from ...io.raster.engine import Layout, map_blocks
from ...io.raster.image import Image, RasterLike, warn_of_missing_crs
from ...io.raster.mask import Mask
from ...io.raster.reader import Block
from ...io.vector.features import Features, FeaturesLike, as_features
from ...io.vector.rasterising import find_footprints
from ...reports.suggestion import suggestion_report
from ...runtime.feedback import Feedback, running
from ...training.suggestion import Candidates, Suggestions, SuggestSettings, classifier_of, suggest
from ..models import as_model, check_image, open_image_for
from ..outputs import write_report

CANDIDATES = 250_000
CANDIDATE_VALUES = 2**24


@dataclass(frozen=True)
class SuggestedLayer:
    suggestions: Suggestions
    points: Points


def suggest_samples(
    image: RasterLike,
    model: Model | PathLike,
    output: PathLike | None = None,
    settings: SuggestSettings | None = None,
    *,
    bands: Sequence[int] | None = None,
    existing: FeaturesLike | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    report: PathLike | None = None,
    check_units: bool = True,
    feedback: Feedback | None = None,
) -> SuggestedLayer:
    """Points worth labelling next, with an empty field `class`. No pixel under `existing` features is suggested."""
    settings = settings or SuggestSettings()
    with running(feedback) as feedback:
        loaded, files = as_model(model)
        legend = classifier_of(loaded).legend_
        opened = open_image_for(loaded, image, bands, feedback)
        area = Mask.of(opened, mask, mask_raster, feedback.part(0, 0.02))
        drawn = None if existing is None else as_features(existing, feedback)
        with staged([*files, *opened.files, *area.files, *(drawn.files if drawn else ())]) as staging:
            draft, report_draft = staging.optional(output), staging.optional(report)
            check_image(loaded, opened, area, check_units, feedback.part(0.02, 0.02))
            taken = None if drawn is None else _runs_under(drawn, opened, feedback.part(0.02, 0.04))
            candidates = _candidates(opened, area, taken, settings.seed, feedback.part(0.04, 0.7))
            result = suggest(loaded, candidates, settings, feedback.part(0.7, 1))
            feedback.info(
                f"Suggested {len(result.chosen):,} points at least {result.spacing:.4g} pixels apart. "
                f"{np.mean(result.strangeness > 1):.1%} of the image resembles no class."
            )
            points = _points(result, opened, legend.names)
            if draft:
                write_points(draft, points)
            write_report(report_draft, lambda: suggestion_report(result, legend, opened.name, feedback), feedback)
        return SuggestedLayer(result, points)


def _runs_under(features: Features, image: Image, feedback: Feedback) -> np.ndarray:
    warn_of_missing_crs((image.name, image.grid.crs), (features.name, features.crs), feedback)
    return find_footprints(features, np.arange(len(features.ids)), image.grid, feedback).runs


def _candidates(image: Image, area: Mask, taken: np.ndarray | None, seed: int, feedback: Feedback) -> Candidates:
    """The valid pixels of a lattice. If masks or nodata leave few of them, a finer lattice is read."""
    maximum, layout = min(CANDIDATES, CANDIDATE_VALUES // len(image.bands)), Layout.of([image, *area.images])
    pixels = area.footprints.pixel_count() if area.footprints else image.grid.width * image.grid.height
    stride = math.ceil(math.sqrt(pixels / maximum))

    def on_lattice(block: Block, *mask_blocks: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        valid, window = area.valid(block, mask_blocks), block.window
        if taken is not None:
            valid &= ~paint(taken, window)
        top, left = (np.random.default_rng(seed).integers(stride, size=2) - (window.row, window.column)) % stride
        rows, columns = np.nonzero(valid[top::stride, left::stride])
        rows, columns = window.row + top + stride * rows, window.column + left + stride * columns
        return block.at(rows, columns).physical().T, rows, columns, int(np.count_nonzero(valid))

    while True:
        found = map_blocks([image, *area.images], on_lattice, feedback, layout, area.cells(layout))
        *arrays, counts = zip(*(result for _, result in found))
        values, rows, columns = map(np.concatenate, arrays)
        finer = max(1, math.ceil(math.sqrt(sum(counts) / maximum)))
        if 3 * finer > stride:
            order = np.lexsort((columns, rows))
            return Candidates(values[order], rows[order], columns[order], stride)
        stride, feedback = finer, feedback.part(1, 1)


def _points(result: Suggestions, image: Image, names: Sequence[str]) -> Points:
    rows = []
    for number, index in enumerate(result.chosen.tolist()):
        reason = "unfamiliar" if number < result.unfamiliar_count else "uncertain"
        contenders = [names[position] for position in result.contenders[index]]
        rows.append([number + 1, None, reason, *contenders, result.margins[index], result.strangeness[index]])
    table = Table(["number", "class", "reason", "likeliest", "runner_up", "margin", "novelty"], rows, {"class": str})
    candidates = result.candidates
    xs, ys = image.grid.centres(candidates.columns[result.chosen], candidates.rows[result.chosen])
    return Points(table, xs, ys, image.grid.crs)
