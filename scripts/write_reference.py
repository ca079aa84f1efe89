"""Write docs/algorithms.md and docs/api.md from the code. Run it through scripts/in-env."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """# Algorithm reference

This page is generated from the code. Run an algorithm as `qgis_process run thematica:ID -- NAME=value ...`.
Give a choice as its number, a list by repeating the name, and a matrix as its cells separated by commas.
Names in **bold** are required. An optional output is only written if you give it a destination.
"""
API_INTRODUCTION = """# Python reference

This page is generated from the code. It lists every public name of `thematica.core`. For an introduction and the
accepted types of input, see [Python](python.md). In every function, `feedback` is a `Feedback` object that receives
progress and messages, and can cancel the run.
"""
API_SECTIONS = {
    "Tasks on images and layers": lambda member: inspect.isfunction(member) and ".workflows." in member.__module__,
    "Functions on arrays and samples": inspect.isfunction,
    "Classifiers and transforms": lambda member: hasattr(member, "stored"),
    "Errors and warnings": lambda member: issubclass(member, Exception),
    "Other classes": inspect.isclass,
}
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


def api_reference(core: Any) -> str:
    sections: dict[str, list[Any]] = {title: [] for title in API_SECTIONS}
    for member in (getattr(core, name) for name in sorted(core.__all__) if not name.startswith("_")):
        sections[next(title for title, fits in API_SECTIONS.items() if fits(member))].append(member)
    lines = [API_INTRODUCTION, "| Section | Names |", "|---|---|"]
    for title, members in sections.items():
        lines.append(f"| {title} | {', '.join(f'[{each.__name__}](#{each.__name__.lower()})' for each in members)} |")
    for title, members in sections.items():
        lines += [f"\n## {title}", *(line for member in members for line in _api_entry(member))]
    return "\n".join(lines) + "\n"


def _api_entry(member: Any) -> Iterator[str]:
    yield f"\n### {member.__name__}\n"
    if not (inspect.isclass(member) and issubclass(member, Exception)):
        yield f"```text\n{member.__name__}{_signature(member)}\n```\n"
    yield _markdown(inspect.cleandoc(member.__doc__ or ""))
    if inspect.isclass(member):
        yield from _settings_table(member)
        yield from _methods_table(member)


def _markdown(docstring: str) -> str:
    """The indented entries under a heading such as "Args:" become a list."""
    text = re.sub(r"^(Args|Attributes|Returns|Raises):\n", r"**\1**\n\n", docstring, flags=re.MULTILINE)
    text = re.sub(r"^    (\w[\w, ]*?): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {4,}", "  ", text, flags=re.MULTILINE)


def _signature(function: Any) -> str:
    """Without annotations, which are long and name internal types."""
    parameters = (each for each in inspect.signature(function).parameters.values() if each.name != "self")
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
    return re.sub(r"=<[^=]*>(?=[,)])", "=...", text)  # the text of a function includes its address


def _settings_table(owner: type) -> Iterator[str]:
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    declared = {each.name: each.metadata["setting"] for each in fields if "setting" in each.metadata}
    if declared:
        yield "\n| Setting | Meaning |\n|---|---|"
    for name, setting in declared.items():
        options = ", ".join(f"`{option!r}`" for option in getattr(setting, "options", ()))
        yield f"| `{name}` | {setting.title}. {setting.help}{f' Choices: {options}.' if options else ''} |"


def _methods_table(owner: type) -> Iterator[str]:
    """The public methods and properties that the class itself documents."""
    rows = []
    for name, raw in vars(owner).items():
        is_property = isinstance(raw, (property, cached_property))
        member = (raw.fget if isinstance(raw, property) else raw.func) if is_property else getattr(owner, name)
        if not name.startswith("_") and inspect.isroutine(member) and member.__doc__:
            summary = " ".join(inspect.cleandoc(member.__doc__).partition("\n\n")[0].split()).replace("|", "\\|")
            rows.append(f"| `{name}{'' if is_property else _signature(member)}` | {summary} |")
    yield from ["\n| Member | Meaning |\n|---|---|", *rows] if rows else ()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as parent:
        Path(parent, "thematica").symlink_to(ROOT)
        sys.path.insert(0, parent)
        kinds = importlib.import_module("thematica.algorithms.provider").algorithm_types()
    (ROOT / "docs" / "api.md").write_text(api_reference(sys.modules["thematica.core"]), encoding="utf-8")
    (ROOT / "docs" / "algorithms.md").write_text(reference([kind() for kind in kinds]), encoding="utf-8")
