"""Measuring how well an image's bands separate the training classes, and choosing among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..features.separability import Separability
from ..io.output.staging import staged
from ..io.output.tables import write_table
from ..io.paths import PathLike
from ..io.raster.image import Band, Image, RasterLike
from ..io.raster.vrt import VirtualBand, VirtualStack
from ..io.vector.features import FeaturesLike
from ..model_selection.band_search import ExhaustiveSearch, Search, Selection
from ..reports.selection import selection_report, selection_summary, separability_report, separability_summary
from ..runtime.feedback import Feedback, running
from .features.stacking import write_stack
from .outputs import write_report
from .training_data import TrainingData, remember_search, with_digest


def measure_separability(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Separability:
    """The distances and error between every two training classes. `table` is CSV, with the hardest pair first."""
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        with staged(data.files) as staging:
            table_draft, report_draft = staging.optional(table), staging.optional(report)
            found = Separability.of(data.samples(feedback.part(0, 0.6)), feedback.part(0.6, 1))
            feedback.info(separability_summary(found))
            if table_draft:
                write_table(table_draft, found.table())
            write_report(report_draft, lambda: separability_report(found, data.image.name, feedback), feedback)
        return found


def select_bands(
    image: RasterLike,
    training: FeaturesLike,
    class_field: str,
    output: PathLike | None = None,
    search: Search | None = None,
    *,
    bands: Sequence[int] | None = None,
    group_field: str | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Selection:
    """Run a search, by default an exhaustive one, and write the chosen bands as a VRT or a raster file.

    `table` is CSV, with the best subsets in order.
    """
    search = search or ExhaustiveSearch()
    with running(feedback) as feedback:
        data = TrainingData.open(image, training, class_field, bands, group_field, feedback)
        searched = data.image.bands
        search.check(len(searched))
        with staged(data.files) as staging:
            draft, table_draft, report_draft = map(staging.optional, (output, table, report))
            if draft:
                _stack_of(data.image, searched).text()  # what cannot be written is refused before the search
            end = 0.7 if draft and draft.suffix.lower() != ".vrt" else 1
            samples = data.samples(feedback.part(0, 0.05))
            found = search.select_samples(samples, feedback.part(0.05, end))
            found = replace(found, band_numbers=tuple(band.number for band in searched))
            feedback.info(selection_summary(found))
            chosen = tuple(searched[position] for position in found.positions)
            if len(chosen) < len(searched):
                chosen = with_digest(chosen, samples.digest)
                remember_search(data.image, chosen, samples.digest)
            if draft:
                write_stack(_stack_of(data.image, chosen), draft, feedback.part(end, 1))
            if table_draft:
                write_table(table_draft, found.table())
            write_report(report_draft, lambda: selection_report(found, data.image.name, feedback), feedback)
        return found


def _stack_of(image: Image, bands: Sequence[Band]) -> VirtualStack:
    """A band without a name is named for its number in the image, which it would otherwise lose."""
    return VirtualStack.of([VirtualBand(image, replace(band, description=band.name)) for band in bands], image.grid)
