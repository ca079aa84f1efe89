"""The QGIS style file beside a map, and whether a saved style describes a layer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from osgeo import gdal

from ..gdal_calls import Node, element, ignored_gdal_errors, to_text

Entries = Iterable[tuple[int, str, str]]  # each class's code, name and colour


def style_text(file: Path, entries: Entries) -> str:
    """A .qml that lists only the classes, where the colour table alone would give 256 rows."""
    classes = [element("paletteEntry", value=code, label=name, color=rgb, alpha=255) for code, name, rgb in entries]
    renderer = element(
        "rasterrenderer", element("colorPalette", *classes), type="paletted", band=1, opacity=1, alphaBand=-1
    )
    style = element("qgis", element("pipe", renderer), version="3.22.0", styleCategories="Symbology")
    return f"<!DOCTYPE qgis>\n<!-- Written by Thematica for the {file.suffix.lower()} file -->\n{to_text(style)}"


def style_classes(style: str) -> dict[str, str]:
    """The names in a paletted raster style, by value. Empty for any other style."""
    return {each.get("value", ""): each.get("label", "").casefold() for each in _elements(style, "paletteEntry")}


def style_is_for_raster(style: str) -> bool | None:
    """None if the style has no symbols of either kind."""
    return True if _elements(style, "rasterrenderer") else False if _elements(style, "renderer-v2") else None


def style_fits(style: str, new_style: str, is_raster: bool) -> bool:
    """A map's style must name exactly its classes. Another style fits only if it does not depend on the values."""
    if is_raster:
        return bool(new_style) and style_classes(style) == style_classes(new_style)
    return [each.get("type") for each in _elements(style, "renderer-v2")] == ["singleSymbol"]


def _elements(style: str, tag: str) -> list[dict[str, str]]:
    """The attributes of each element with this tag. A damaged style has none."""
    with ignored_gdal_errors():
        return list(_find(gdal.ParseXMLString(style), tag))
    return []


def _find(node: Node | None, tag: str) -> Iterator[dict[str, str]]:
    _, name, *children = node or (None, "")
    if name == tag:
        yield {child[1]: child[2][1] for child in children if child[0] == gdal.CXT_Attribute}
    for child in children:
        yield from _find(child, tag)
