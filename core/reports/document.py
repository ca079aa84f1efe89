"""The parts of a report, and their rendering as one HTML page. The template escapes all text."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Union

import numpy as np

from ..data.tables import Table, is_undefined
from ..runtime.errors import OutputError
from ..runtime.feedback import Feedback
from .charts import Chart

UNDEFINED = "undefined"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    numbered: bool = False


@dataclass(frozen=True)
class Figures:
    """The main results, as pairs of a label and a value."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class TableView:
    """A table. `formats` has a format specification per column. `colours` has a colour swatch per row, from the top."""

    table: Table
    caption: str = ""
    formats: Sequence[str] = ()
    colours: Sequence[str] = ()

    def cells(self) -> list[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is a number."""
        formats = [*self.formats, *[""] * len(self.table.columns)]
        return [
            [(shown(cell, spec), not isinstance(cell, str)) for cell, spec in zip(row, formats)]
            for row in self.table.rows
        ]


@dataclass(frozen=True)
class Matrix:
    """A table with labelled axes, whose first column names the rows.

    `shades` runs from -1 (bad, red) to 1 (good, blue), and colours the cells after that column, from the top left.
    """

    table: Table
    shades: np.ndarray
    row_axis: str
    column_axis: str
    caption: str = ""
    format: str = ""

    def cells(self) -> list[list[tuple[str, float]]]:
        shades = np.zeros((len(self.table.rows), len(self.table.columns) - 1))
        shades[: len(self.shades), : self.shades.shape[1]] = np.nan_to_num(self.shades).clip(-1, 1)
        return [
            [(shown(cell, self.format), shade) for cell, shade in zip(row[1:], row_shades)]
            for row, row_shades in zip(self.table.rows, shades.round(3).tolist())
        ]


Part = Union[Heading, Text, Bullets, Figures, TableView, Matrix, Chart]


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    parts: Sequence[Part]
    feedback: Feedback  # its warnings are shown at the top of the page

    def html(self) -> str:
        try:
            import jinja2
        except ImportError as cause:
            raise OutputError(
                "Reports need Jinja2. Install it in QGIS's Python, or do not request a report."
            ) from cause
        loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        return environment.get_template("report.html").render(report=self, parts=self._named_parts())

    def _named_parts(self) -> Iterator[tuple[str, Part]]:
        for part in self.parts:
            self.feedback.check()
            yield type(part).__name__, part


def shown(cell: object, spec: str = "") -> str:
    """A cell as text. An undefined ratio is shown as "undefined", and never as 0."""
    if isinstance(cell, str):
        return cell
    if is_undefined(cell):
        return UNDEFINED
    return format(cell, spec or (",d" if isinstance(cell, numbers.Integral) else ".4g"))
