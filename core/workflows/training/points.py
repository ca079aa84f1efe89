"""Converting samples to points that record their source polygons, so that they train and validate like those."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np

from ...data.grid import Grid, pixel_keys
from ...data.grouping import grouped, run_starts
from ...data.labels import Label, clean_labels
from ...data.legend import Legend
from ...data.samples import Samples
from ...data.tables import Points, Table
from ...io.raster.image import Image
from ...io.vector.features import SOURCE_FEATURE
from ...io.vector.provenance import (
    GAPS_PER_POINT,
    SOURCE_CLASS,
    SOURCE_CLEANING,
    SOURCE_GAPS,
    SOURCE_ID,
    SOURCE_KEY,
    SOURCE_SIZE,
    carried_numbers,
    class_text,
    gaps_text,
)
from ...runtime.feedback import Feedback
from ...runtime.parallel import slices
from ..training_data import TrainingData

Categorical = tuple[Sequence[object], np.ndarray]  # a column: its distinct values, and each pixel's index into them
CARRIED_TYPES = {SOURCE_ID: int, SOURCE_KEY: int, SOURCE_SIZE: float, SOURCE_CLEANING: str, SOURCE_GAPS: str}


@dataclass(frozen=True)
class SourceParts:
    """The polygon, line or point from which each pixel of a training layer came."""

    places: np.ndarray  # (n,) pixel positions, in increasing order
    parts: np.ndarray  # (n,)
    feature_ids: np.ndarray  # (parts,)
    keys: np.ndarray  # (parts,) the hashes by which digests identify the parts, or -1

    def columns(self, samples: Samples) -> list[Categorical]:
        """The feature ids and keys of some of the pixels."""
        parts = self.parts[np.searchsorted(self.places, _places(samples))]
        return [(self.feature_ids.tolist(), parts), ([None if key < 0 else key for key in self.keys.tolist()], parts)]


@dataclass(frozen=True)
class Origin:
    """The information about a training layer that is needed to write its samples as features."""

    image: Image  # with the zero-fill rule that the samples have decided
    class_field: str
    legend: Legend
    labels: Sequence[Label]  # of each class of the legend, as the class field holds them
    sources: np.ndarray  # by group, its value of `source_feature`
    polygon_size: float = 0.0  # the layer's median, in pixels. 0 if it has no polygons.
    cleaning: str = ""  # the step that has removed or relabelled pixels, if any
    source_parts: SourceParts | None = None
    from_map: bool = False  # whether the points were drawn by `samples_from_map`

    @classmethod
    def read(cls, data: TrainingData, feedback: Feedback) -> tuple[Samples, Origin]:
        """All the samples of a layer, and their origin."""
        samples, sampler, parts = data.read(feedback)
        given = set(clean_labels(data.features.column(data.class_field), data.class_field))
        legend = samples.legend
        labels: list[Label] = [code if code in given else name for code, name in zip(legend.codes, legend.names)]
        sources = _sources(data, samples, sampler.footprints.features[parts])
        source_parts = SourceParts(_places(samples), parts, sampler.provenance.feature_ids, sampler.site_keys())
        size, cleaning = samples.median_polygon_size(), sampler.provenance.cleaning
        origin = cls(sampler.image, data.class_field, legend, labels, sources, size, cleaning, source_parts)
        return samples, replace(origin, from_map=bool(data.features.find_field(SOURCE_CLASS)))

    def categories(self) -> list[tuple[Label, str, str]]:
        """Each class's value in the class field, name and colour."""
        return list(zip(self._cells(), self.legend.names, self.legend.colours))

    def points(self, samples: Samples, **more: Categorical) -> Points:
        """A point at the centre of each pixel, with `more` columns of text."""

        def constant(value: object) -> Categorical:
            return [value], np.zeros(len(samples), np.int8)

        cells = self._cells()
        if self.from_map:
            more[SOURCE_CLASS] = [class_text(*entry) for entry in self.legend.entries()], samples.indices()
        columns = [
            (cells, samples.indices()),
            (self.sources.tolist(), samples.groups),
            *more.values(),
            *(self.source_parts.columns(samples) if self.source_parts else [constant(None)] * 2),
            constant(float(self.polygon_size)),
            constant(self.cleaning or None),
            _gaps(samples, samples.uncleaned, self.image.grid) if samples.uncleaned else constant(None),
        ]
        names = [self.class_field, SOURCE_FEATURE, *more, *CARRIED_TYPES]
        types = {**dict.fromkeys(more, str), **CARRIED_TYPES, SOURCE_FEATURE: int, self.class_field: type(cells[0])}
        xs, ys = self.image.grid.centres(samples.columns, samples.rows)
        return Points(Table(names, _rows(columns, len(samples)), types), xs, ys, self.image.grid.crs)

    def training_points(self, samples: Samples, **more: Categorical) -> Points:
        """Like `points`, but a class with no pixels can get one feature with no geometry.

        Class names are numbered in sorted order, so leaving such a class out would change the codes of later classes.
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
        """Each class's value in the class field. A field has one type, so codes become text if there are also names."""
        has_names = any(isinstance(label, str) for label in self.labels)
        return [str(label) for label in self.labels] if has_names else self.labels


def _rows(columns: Sequence[Categorical], count: int) -> list[tuple[object, ...]]:
    """Consecutive rows that are equal share one object, which saves time and memory."""
    starts = run_starts(*(indices for _, indices in columns))
    first_rows = zip(*([values[index] for index in indices[starts].tolist()] for values, indices in columns))
    lengths = np.diff(starts, append=count).tolist()
    return list(chain.from_iterable(map(repeat, first_rows, lengths)))


def _places(samples: Samples) -> np.ndarray:
    return pixel_keys(samples.rows, samples.columns)


def _gaps(kept: Samples, before: Samples, grid: Grid) -> Categorical:
    """Each polygon's removed or relabelled pixels, stored on its first kept points. Both sets are in raster order."""
    found = np.searchsorted(_places(kept), _places(before)).clip(max=len(kept) - 1)
    lost = before.take((_places(kept)[found] != _places(before)) | (kept.codes[found] != before.codes))
    kept_by_polygon = _by_polygon(kept)
    texts: list[object] = [None]
    positions = np.zeros(len(kept), np.int64)
    for polygon, pixels in _by_polygon(lost).items() if len(lost) else ():
        starts = run_starts(_places(lost.take(pixels)) - np.arange(len(pixels)))
        lengths = np.diff(starts, append=len(pixels))
        runs = np.column_stack([lost.rows[pixels[starts]], lost.columns[pixels[starts]], lengths])
        for point, some in zip(kept_by_polygon.get(polygon, ()), slices(len(runs), GAPS_PER_POINT)):
            positions[point] = len(texts)
            relative = runs[some] - [kept.rows[point], kept.columns[point], 0]
            texts.append(gaps_text(relative.tolist(), grid))
    return texts, positions


def _by_polygon(samples: Samples) -> dict[tuple[int, ...], np.ndarray]:
    order, starts, _ = samples.polygons()
    names = zip(*(each[order[starts]].tolist() for each in (samples.feature_ids, samples.groups, samples.codes)))
    return dict(zip(names, np.split(order, starts[1:])))


def _sources(data: TrainingData, samples: Samples, owners: np.ndarray) -> np.ndarray:
    """A distinct number for each group: the layer's own group values, or else feature ids, or else numbers from 1.

    `owners` has the position in the layer of each pixel's feature.
    """
    order, firsts = grouped(samples.groups)
    ids = samples.feature_ids[order[firsts]].tolist()
    field = data.features.group_field(data.group_field)
    if field:
        values = carried_numbers(data.features, field)[owners[order[firsts]]].tolist()
        numbers = [int(value) for value in values if value.is_integer()]
        if len(set(numbers)) == len(ids):
            return np.array(numbers)
    return np.array(ids) if len(set(ids)) == len(ids) else np.arange(1, len(ids) + 1)
