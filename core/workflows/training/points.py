"""Samples as a layer of points that trains and validates as the layer that they came from did."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from ...data.grid import Grid
from ...data.grouping import grouped, run_starts
from ...data.labels import Label, clean_labels
from ...data.legend import Legend
from ...data.samples import Samples
from ...data.tables import Points, Table
from ...io.vector.features import SOURCE_FEATURE
from ...io.vector.provenance import (
    GAPS_PER_POINT,
    ROW,
    SOURCE_CLEANING,
    SOURCE_GAPS,
    SOURCE_ID,
    SOURCE_KEY,
    SOURCE_SIZE,
    carried_numbers,
    gaps_text,
)
from ...runtime.feedback import Feedback
from ...runtime.parallel import slices
from ..training_data import TrainingData

Choices = tuple[Sequence[object], np.ndarray]  # a column: its different values, and each pixel's position in those
CARRIED_TYPES = {SOURCE_ID: int, SOURCE_KEY: int, SOURCE_SIZE: float, SOURCE_CLEANING: str, SOURCE_GAPS: str}


@dataclass(frozen=True)
class Sites:
    """The polygon, line or point that gave each pixel of a layer."""

    places: np.ndarray  # (n,) rising
    parts: np.ndarray  # (n,)
    feature_ids: np.ndarray  # (parts,)
    keys: np.ndarray  # (parts,) in digests, or -1

    def columns(self, samples: Samples) -> list[Choices]:
        """The feature ids and keys of some of the pixels."""
        parts = self.parts[np.searchsorted(self.places, _places(samples))]
        return [(self.feature_ids.tolist(), parts), ([None if key < 0 else key for key in self.keys.tolist()], parts)]


@dataclass(frozen=True)
class Origin:
    """What turns samples back into features."""

    grid: Grid
    class_field: str
    legend: Legend
    labels: Sequence[Label]  # of each class of the legend, as the class field holds them
    sources: np.ndarray  # by group, its value of `source_feature`
    polygon_size: float = 0.0  # the layer's median, in pixels. 0 if it has no polygons.
    cleaning: str = ""  # the step that has removed or relabelled pixels, if any
    sites: Sites | None = None

    @classmethod
    def read(cls, data: TrainingData, feedback: Feedback) -> tuple[Samples, Origin]:
        """All the samples of a layer, and their origin."""
        samples, sampler, parts = data.read(feedback)
        given = set(clean_labels(data.features.column(data.class_field), data.class_field))
        legend = samples.legend
        labels: list[Label] = [code if code in given else name for code, name in zip(legend.codes, legend.names)]
        sources = _sources(data, samples, sampler.footprints.features[parts])
        sites = Sites(_places(samples), parts, sampler.provenance.feature_ids, sampler.site_keys())
        size, cleaning = samples.median_polygon_size(), sampler.provenance.cleaning
        return samples, cls(data.image.grid, data.class_field, legend, labels, sources, size, cleaning, sites)

    def categories(self) -> list[tuple[Label, str, str]]:
        """Each class's value in the class field, name and colour."""
        return list(zip(self._cells(), self.legend.names, self.legend.colours))

    def points(self, samples: Samples, **more: Choices) -> Points:
        """A point at the centre of each pixel, with `more` columns of text. Like neighbours share one row object."""
        cells, same = self._cells(), np.zeros(len(samples), np.int8)
        ids, keys = self.sites.columns(samples) if self.sites else [([None], same)] * 2
        carried = [ids, keys, ([float(self.polygon_size)], same), ([self.cleaning or None], same)]
        carried.append(_gaps(samples, samples.uncleaned, self.grid) if samples.uncleaned else ([None], same))
        columns = [(cells, samples.indices()), (self.sources.tolist(), samples.groups), *more.values(), *carried]
        starts = run_starts(*(positions for _, positions in columns))
        heads = zip(*([values[at] for at in positions[starts].tolist()] for values, positions in columns))
        rows = list(chain.from_iterable(map(repeat, heads, np.diff(starts, append=len(samples)).tolist())))
        names = [self.class_field, SOURCE_FEATURE, *more, *CARRIED_TYPES]
        types = {**dict.fromkeys(more, str), **CARRIED_TYPES, SOURCE_FEATURE: int, self.class_field: type(cells[0])}
        xs, ys = self.grid.centres(samples.columns, samples.rows)
        return Points(Table(names, rows, types), xs, ys, self.grid.crs)

    def training_points(self, samples: Samples, **more: Choices) -> Points:
        """As `points`. Names are numbered in sorted order, so a class with no pixel would shift the codes after it.

        Such a class keeps its place through one feature with no geometry.
        """
        points = self.points(samples, **more)
        counts = samples.counts()
        last = max((at for at in np.flatnonzero(counts).tolist() if isinstance(self.labels[at], str)), default=0)
        absent = [label for label, count in zip(self.labels[:last], counts) if not count]
        if not absent:
            return points
        table, nowhere = points.table, [math.nan] * len(absent)
        rows = [*table.rows, *((label, *[None] * (len(table.columns) - 1)) for label in absent)]
        table = Table(table.columns, rows, table.types)
        return Points(table, [*points.xs, *nowhere], [*points.ys, *nowhere], points.crs)

    def _cells(self) -> Sequence[Label]:
        """A field has one type, so codes among names become text."""
        has_names = any(isinstance(label, str) for label in self.labels)
        return [str(label) for label in self.labels] if has_names else self.labels


def _places(samples: Samples) -> np.ndarray:
    return samples.rows * ROW + samples.columns


def _gaps(kept: Samples, before: Samples, grid: Grid) -> Choices:
    """Each polygon's lost pixels, shared among its first kept points. Both sets are in raster order."""
    found = np.searchsorted(_places(kept), _places(before)).clip(max=len(kept) - 1)
    lost = before.take((_places(kept)[found] != _places(before)) | (kept.codes[found] != before.codes))
    holders = _by_polygon(kept)
    texts: list[object] = [None]
    positions = np.zeros(len(kept), np.int64)
    for polygon, pixels in _by_polygon(lost).items() if len(lost) else ():
        starts = run_starts(_places(lost.take(pixels)) - np.arange(len(pixels)))
        runs = np.column_stack(
            [lost.rows[pixels[starts]], lost.columns[pixels[starts]], np.diff(starts, append=len(pixels))]
        )
        for holder, some in zip(holders.get(polygon, ()), slices(len(runs), GAPS_PER_POINT)):
            positions[holder] = len(texts)
            texts.append(gaps_text((runs[some] - [kept.rows[holder], kept.columns[holder], 0]).tolist(), grid))
    return texts, positions


def _by_polygon(samples: Samples) -> dict[tuple[int, ...], np.ndarray]:
    order, starts, _ = samples.polygons()
    names = zip(*(each[order[starts]].tolist() for each in (samples.feature_ids, samples.groups, samples.codes)))
    return dict(zip(names, np.split(order, starts[1:])))


def _sources(data: TrainingData, samples: Samples, owners: np.ndarray) -> np.ndarray:
    """The first of these that tells all groups apart: the layer's own group values, feature ids, or numbers from 1.

    `owners` has the position in the layer of each pixel's feature.
    """
    order, firsts = grouped(samples.groups)
    ids = samples.feature_ids[order[firsts]].tolist()
    choices: list[Sequence[object]] = [ids, range(1, len(ids) + 1)]
    field = data.features.group_field(data.group_field)
    if field:
        values = carried_numbers(data.features, field)[owners[order[firsts]]].tolist()
        choices.insert(0, [int(value) if value.is_integer() else None for value in values])
    return np.array(next(each for each in choices if len({v for v in each if isinstance(v, int)}) == len(ids)))
