"""Samples as a layer of points that trains and validates as the layer that they came from did."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..distinct import grouped, stretch_starts
from ..grid import Grid
from ..io.vectors import SOURCE_FEATURE
from ..labels import Label, clean_labels
from ..legend import Legend
from ..samples import Samples
from ..table import Points, Table
from .training import TrainingData

Choices = tuple[Sequence[object], np.ndarray]  # a column: its different values, and each pixel's position in those


@dataclass(frozen=True)
class Origin:
    """What turns samples back into features."""

    grid: Grid
    class_field: str
    legend: Legend
    labels: Sequence[Label]  # of each class of the legend, as the class field holds them
    sources: np.ndarray  # by group, its value of `source_feature`

    @classmethod
    def of(cls, data: TrainingData, samples: Samples) -> Origin:
        """`samples` are all of the layer's."""
        given = set(clean_labels(data.features.column(data.class_field), data.class_field))
        legend = samples.legend
        labels: list[Label] = [code if code in given else name for code, name in zip(legend.codes, legend.names)]
        return cls(data.image.grid, data.class_field, legend, labels, _sources(data, samples))

    def categories(self) -> list[tuple[Label, str, str]]:
        """Each class's value in the class field, name and colour."""
        return list(zip(self._cells(), self.legend.names, self.legend.colours))

    def points(self, samples: Samples, **more: Choices) -> Points:
        """A point at the centre of each pixel, with `more` columns of text. Like neighbours share one row object."""
        cells = self._cells()
        columns = [(cells, samples.indices()), (self.sources.tolist(), samples.groups), *more.values()]
        starts = stretch_starts(*(positions for _, positions in columns))
        heads = zip(*([values[at] for at in positions[starts].tolist()] for values, positions in columns))
        rows = np.fromiter(heads, object, len(starts)).repeat(np.diff(starts, append=len(samples))).tolist()
        types = {**dict.fromkeys(more, str), SOURCE_FEATURE: int, self.class_field: type(cells[0])}
        xs, ys = self.grid.centres(samples.columns, samples.rows)
        return Points(Table([self.class_field, SOURCE_FEATURE, *more], rows, types), xs, ys, self.grid.crs)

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


def _sources(data: TrainingData, samples: Samples) -> np.ndarray:
    """The first of these that tells all groups apart: the layer's own group values, feature ids, or numbers from 1."""
    order, firsts = grouped(samples.groups)
    ids = samples.feature_ids[order[firsts]].tolist()
    choices: list[Sequence[object]] = [ids, range(1, len(ids) + 1)]
    field = data.features.group_field(data.group_field)
    if field:
        values = dict(zip(data.features.ids, data.features.column(field)))
        choices.insert(0, [values[each] for each in ids])
    return np.array(next(each for each in choices if len({v for v in each if isinstance(v, int)}) == len(ids)))
