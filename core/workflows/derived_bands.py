"""Writing bands that are worked out from an image, alone or after the image's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..bands import BandInfo
from ..feedback import Feedback
from ..io.block import Block
from ..io.image import Image, PathLike
from ..io.staging import staged
from ..io.writer import RasterOutput, write_rasters
from ..reports.derived_bands import derived_bands_report
from ..reports.document import Report
from .reporting import write_report


@dataclass(frozen=True)
class DerivedBands:
    """`fill(block, out)` sets (bands, height, width) values for a block of `source`, with NaN for nodata."""

    title: str
    source: Image
    definitions: Sequence[tuple[str, str, BandInfo]]  # each band's name, how it is made, and its description
    fill: Callable[[Block, np.ndarray], None]
    dtype: str = "float32"
    halo: int = 0
    notes: Sequence[str] = ()


def float_type(images: Sequence[Image]) -> str:
    """The smaller type of real that holds the images' stored values."""
    return np.result_type(np.float32, *(image.dtype for image in images)).name


def write_derived(
    derived: DerivedBands,
    after: Image | None,
    output: PathLike,
    report: PathLike | None,
    compress: bool,
    feedback: Feedback,
) -> list[str]:
    """Returns the names of the output's bands. Those of `after` come first, with their stored values and units."""
    kept = after.bands if after else ()
    images = [derived.source, after] if after and after != derived.source else [derived.source]
    names = [band.name for band in kept] + [name for name, _, _ in derived.definitions]
    # Zero fill is written as nodata.
    infos = [replace(band.info, fill_group=0) for band in kept] + [info for _, _, info in derived.definitions]
    units = [(band.scale, band.offset) for band in kept] + [(1.0, 0.0)] * len(derived.definitions)
    dtype = np.result_type(derived.dtype, float_type([after] if after else [])).name
    summaries: list[np.ndarray] = []

    def work(*blocks: Block) -> list[np.ndarray]:
        values = np.empty((len(names), *blocks[0].window.shape), dtype)
        _copy_bands(blocks[-1], values[: len(kept)])
        derived.fill(blocks[0], values[len(kept) :])
        if report:
            summaries.append(np.array([_summary(plane) for plane in values[len(kept) :]]))
        return [values]

    with staged(derived.source.files) as staging:
        raster = RasterOutput(staging.draft(output), names, dtype, units=units, compress=compress, band_info=infos)
        report_draft = staging.optional(report)
        write_rasters(images, work, [raster], feedback, derived.halo)
        feedback.info(f"Wrote {len(names)} bands: {', '.join(names)}.")

        def page() -> Report:
            rows = [(*definition[:2], *row) for definition, row in zip(derived.definitions, _combined(summaries))]
            return derived_bands_report(derived.title, derived.source.name, len(kept), rows, derived.notes, feedback)

        write_report(report_draft, page, feedback)
    return names


def _copy_bands(block: Block, out: np.ndarray) -> None:
    for position, plane in enumerate(out):
        plane[:] = block.without_halo(block.raw[position])
        np.copyto(plane, np.nan, where=~block.without_halo(block.band_valid(position)))


def _summary(plane: np.ndarray) -> tuple[float, ...]:
    values = plane[~np.isnan(plane)]
    return len(values), values.min(initial=np.inf), values.sum(dtype=np.float64), values.max(initial=-np.inf)


def _combined(summaries: list[np.ndarray]) -> list[tuple[float, ...]]:
    """Each band's pixel count, least value, mean and greatest value."""
    counts, minima, sums, maxima = np.transpose(summaries)
    rows = zip(counts.sum(axis=1).astype(np.int64), minima.min(axis=1), sums.sum(axis=1), maxima.max(axis=1))
    return [(n, low, total / n, high) if n else (0, np.nan, np.nan, np.nan) for n, low, total, high in rows]
