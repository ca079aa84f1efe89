"""Write docs/algorithms.md from the algorithms themselves. Run it through scripts/in-env."""

from __future__ import annotations

import importlib
import sys
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """# Algorithm reference

This page is generated from the code. Run an algorithm as `qgis_process run thematica:ID -- NAME=value ...`.
A choice goes by its number, a list by repeating the name, and a matrix as its cells with commas between.
Names in **bold** are required. An output that you do not name is not made.
"""
KINDS = {
    "source": "vector layer",
    "multilayer": "rasters",
    "enum": "choice",
    "string": "text",
    "rasterDestination": "raster output",
    "fileDestination": "file output",
    "sink": "layer output",
}


def reference(algorithms: list[Any]) -> str:
    ordered = sorted(algorithms, key=lambda algorithm: (algorithm.group(), algorithm.name()))
    groups = [(title, list(members)) for title, members in groupby(ordered, lambda algorithm: algorithm.group())]
    lines = [INTRODUCTION, "| Group | Algorithms |", "|---|---|"]
    lines += [f"| {title} | {', '.join(f'[{a.name()}](#{a.name()})' for a in members)} |" for title, members in groups]
    return "\n".join([*lines, *(line for algorithm in ordered for line in _section(algorithm))]) + "\n"


def _section(algorithm: Any) -> Iterator[str]:
    yield f"\n## {algorithm.name()}\n"
    yield f"**{algorithm.displayName()}.** {algorithm.help} [More]({algorithm.manual_page()})\n"
    yield "| Name | Kind | Default | Meaning |\n|---|---|---|---|"
    for parameter in algorithm.all_parameters():
        optional = parameter.flags() & parameter.Flag.FlagOptional or parameter.defaultValue() is not None
        name = f"`{parameter.name()}`" if optional else f"**`{parameter.name()}`**"
        default = "" if parameter.defaultValue() is None else parameter.defaultValue()
        yield f"| {name} | {KINDS.get(parameter.type(), parameter.type())} | {default} | {_meaning(parameter)} |"
    for value in algorithm.values():
        yield f"| `{value.name()}` | result | | {value.description()} |"


def _meaning(parameter: Any) -> str:
    text = f"{parameter.description()}. {parameter.help()}"
    if parameter.type() == "enum":
        text += (
            " Choices: " + "; ".join(f"{number} {option}" for number, option in enumerate(parameter.options())) + "."
        )
    if parameter.type() == "matrix":
        text += f" Columns: {', '.join(parameter.headers())}."
    return text.replace("|", "\\|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as parent:
        Path(parent, "thematica").symlink_to(ROOT)
        sys.path.insert(0, parent)
        kinds = importlib.import_module("thematica.algorithms.provider").algorithm_types()
    (ROOT / "docs" / "algorithms.md").write_text(reference([kind() for kind in kinds]), encoding="utf-8")
