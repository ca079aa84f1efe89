"""Saving the result of a task as tables, layers and reports."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..data.tables import Points, Polygons, Table
from ..io.output.staging import Staging, staged
from ..io.output.tables import write_points, write_polygons, write_table
from ..io.output.temporary import write_text
from ..io.paths import PathLike
from ..reports.document import Report
from ..runtime.errors import Cancelled
from ..runtime.feedback import Feedback

Result = TypeVar("Result")
FAILURE_PAGE = '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>No report</title><p>{}</p></html>\n'


def write_report(temporary_path: Path, build: Callable[[], Report], feedback: Feedback) -> None:
    """Build and write the report. A failure to build it does not discard the other outputs.

    The page then gives the cause, so that the report of an earlier run is not left to describe the new outputs.
    """
    try:
        page = build().html()
    except Cancelled:
        raise
    except Exception as cause:  # matplotlib and Jinja2 can raise any type
        reason = str(cause).rstrip(".") or type(cause).__name__
        message = f"The report could not be made: {reason}. The other outputs are complete."
        feedback.warn(message)
        page = FAILURE_PAGE.format(html.escape(message))
    write_text(temporary_path, page.encode(errors="replace").decode())  # a file name can hold bytes that are not text


class Outputs(Generic[Result]):
    """The files of one run. Name them all first, so that a bad path is refused before the work, and then call `save`.

    A path of None is an output that was not asked for.
    """

    def __init__(self, staging: Staging, feedback: Feedback) -> None:
        self._staging, self._feedback = staging, feedback
        self._writers: list[tuple[Path, Callable[[Path, Result], None]]] = []

    def raster(self, path: PathLike) -> Path:
        """The temporary path of an output that the work writes itself, block by block."""
        return self._staging.temporary_path(path)

    def optional_raster(self, path: PathLike | None) -> Path | None:
        return self._staging.optional(path)

    def file(self, path: PathLike | None, write: Callable[[Path, Result], None]) -> None:
        if temporary := self._staging.optional(path):
            self._writers.append((temporary, write))

    def table(self, path: PathLike | None, table_of: Callable[[Result], Table]) -> None:
        self.file(path, lambda temporary, result: write_table(temporary, table_of(result), self._feedback))

    def points(self, path: PathLike | None, points_of: Callable[[Result], Points]) -> None:
        self.file(path, lambda temporary, result: write_points(temporary, points_of(result), self._feedback))

    def polygons(self, path: PathLike | None, polygons_of: Callable[[Result], Polygons]) -> None:
        self.file(path, lambda temporary, result: write_polygons(temporary, polygons_of(result), self._feedback))

    def report(self, path: PathLike | None, render: Callable[[Result], Report]) -> None:
        """A report that cannot be drawn does not discard the other outputs."""
        self.file(path, lambda temporary, result: write_report(temporary, lambda: render(result), self._feedback))

    def save(self, result: Result) -> Result:
        for temporary, write in self._writers:
            write(temporary, result)
        self._feedback.progress(1)
        return result


@contextmanager
def saving(inputs: Iterable[PathLike], feedback: Feedback) -> Iterator[Outputs[Any]]:
    """The outputs appear together when the block ends without an error. None may replace one of the `inputs`."""
    with staged(inputs, feedback) as staging:
        yield Outputs(staging, feedback)
