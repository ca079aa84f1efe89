"""QGIS style files (.qml): writing the style of a map, and checking whether a saved style suits a layer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from osgeo import gdal

from ..gdal_calls import Node, element, ignored_gdal_errors, to_text

Entries = Iterable[tuple[int, str, str]]  # each class's code, name and colour


def style_text(file: Path, entries: Entries) -> str:
    """A style that lists only the classes. With the colour table alone, QGIS would show 256 rows."""
    classes = [element("paletteEntry", value=code, label=name, color=rgb, alpha=255) for code, name, rgb in entries]
    renderer = element(
        "rasterrenderer", element("colorPalette", *classes), type="paletted", band=1, opacity=1, alphaBand=-1
    )
    style = element("qgis", element("pipe", renderer), version="3.22.0", styleCategories="Symbology")
    return f"<!DOCTYPE qgis>\n<!-- Written by Thematica for the {file.suffix.lower()} file -->\n{to_text(style)}"


def style_classes(style: str) -> dict[str, str]:
    """The class names in a paletted raster style, by value. The result is empty for any other style."""
    return {each.get("value", ""): each.get("label", "").casefold() for each in _elements(style, "paletteEntry")}


def style_is_for_raster(style: str) -> bool | None:
    """True for a raster style, False for a vector style, and None if it has no symbols of either kind."""
    if _elements(style, "rasterrenderer"):
        return True
    return False if _elements(style, "renderer-v2") else None


def style_fits(style: str, new_style: str, is_raster: bool) -> bool:
    """A raster style fits if it names exactly the new map's classes. A vector style fits if it has a single symbol."""
    if is_raster:
        return bool(new_style) and style_classes(style) == style_classes(new_style)
    return [each.get("type") for each in _elements(style, "renderer-v2")] == ["singleSymbol"]


def xml_attributes(node: Node) -> dict[str, str]:
    return {child[1]: child[2][1] for child in node[2:] if child[0] == gdal.CXT_Attribute}


def _elements(style: str, tag: str) -> list[dict[str, str]]:
    """The attributes of each element with this tag. A damaged style has none."""
    with ignored_gdal_errors():
        return list(_find(gdal.ParseXMLString(style), tag))
    return []


def _find(node: Node | None, tag: str) -> Iterator[dict[str, str]]:
    if not node:
        return
    _, name, *children = node
    if name == tag:
        yield xml_attributes(node)
    for child in children:
        yield from _find(child, tag)
