"""The name that an output has inside a file of several layers. Writing and reading share this rule."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

DATABASES = (".gpkg", ".sqlite", ".db")
WORKBOOKS = (".xlsx", ".ods")
# The description of an output that was added beside other layers. The path of the file then means this layer.
OUTPUT_MARK = "Thematica output"
MAX_SHEET_NAME = 31  # Excel's limit


def output_names(file: Path) -> tuple[str, str]:
    """The file's own name, and a second one in case a raster and a vector layer both want it."""
    stem = file.stem[:MAX_SHEET_NAME] if file.suffix.lower() in WORKBOOKS else file.stem
    return stem, f"{stem}_2"


def own_layer(path: str | Path, names: Iterable[str]) -> str | None:
    """The layer among `names` that an output at this path wrote, if there is one."""
    file, by_name = Path(path), {name.casefold(): name for name in names}
    wanted = output_names(file) if file.suffix.lower() in (*DATABASES, *WORKBOOKS) else ()
    return next((by_name[name.casefold()] for name in wanted if name.casefold() in by_name), None)
