"""QGIS style files (.qml): writing the style of a map, and checking whether a saved style suits a layer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from osgeo import gdal

from ...data.legend import rgb
from ...data.tables import Categories
from ..gdal_calls import Node, element, ignored_gdal_errors, to_text

Entries = Iterable[tuple[int, str, str]]  # each class's code, name and colour
SAMPLE_COLOUR = "#ffe600"  # of all sample points, because a colour per class would reveal the map
NO_VALUE = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"  # how QGIS stores null in a drop-down list


def style_text(file: Path, entries: Entries) -> str:
    """A style that lists only the classes. With the colour table alone, QGIS would show 256 rows."""
    classes = [
        element("paletteEntry", value=code, label=name, color=colour, alpha=255) for code, name, colour in entries
    ]
    renderer = element(
        "rasterrenderer", element("colorPalette", *classes), type="paletted", band=1, opacity=1, alphaBand=-1
    )
    style = element("qgis", element("pipe", renderer), version="3.22.0", styleCategories="Symbology")
    return f"<!DOCTYPE qgis>\n<!-- Written by Thematica for the {file.suffix.lower()} file -->\n{to_text(style)}"


def choices_style_text(choices: Mapping[str, Mapping[str, str]]) -> str:
    """A style for points, with a drop-down list for some fields. `choices` is that of a `Table`."""
    fields = []
    for name, entries in choices.items():
        shown = {NO_VALUE: "", **entries}.items()
        items = [_option(_option(name=text, value=value, type="QString"), type="Map") for value, text in shown]
        config = element("config", _option(_option(*items, name="map", type="List"), type="Map"))
        fields.append(element("field", element("editWidget", config, type="ValueMap"), name=name))
    colour = _option(
        _option(name="color", value="{},{},{},255".format(*rgb(SAMPLE_COLOUR)), type="QString"), type="Map"
    )
    symbol = element("symbol", element("layer", colour, **{"class": "SimpleMarker"}), name=0, type="marker")
    renderer = element("renderer-v2", element("symbols", symbol), type="singleSymbol")
    parts = renderer, element("fieldConfiguration", *fields)
    return f"<!DOCTYPE qgis>\n{to_text(element('qgis', *parts, version='3.22.0'))}"


def polygon_style_text(categories: Categories) -> str:
    """A style that fills polygons by the value of a field."""
    classes, symbols = [], []
    for number, (value, label, colour) in enumerate(categories.entries):
        classes.append(element("category", value=value, label=label, symbol=number, render="true"))
        # An outline of the same colour closes the thin lines that smoothed drawing leaves between neighbours.
        paint = "{},{},{},255".format(*rgb(colour))
        properties = {"color": paint, "outline_color": paint, "outline_width": 0}
        options = _option(
            *(_option(name=key, value=each, type="QString") for key, each in properties.items()), type="Map"
        )
        symbols.append(
            element("symbol", element("layer", options, **{"class": "SimpleFill"}), name=number, type="fill")
        )
    parts = element("categories", *classes), element("symbols", *symbols)
    renderer = element("renderer-v2", *parts, type="categorizedSymbol", attr=categories.field)
    return f"<!DOCTYPE qgis>\n{to_text(element('qgis', renderer, version='3.22.0', styleCategories='Symbology'))}"


def style_classes(style: str) -> dict[str, str]:
    """The class names in a paletted raster style, by value. The result is empty for any other style."""
    return {each.get("value", ""): each.get("label", "").casefold() for each in _elements(style, "paletteEntry")}


def style_is_for_raster(style: str) -> bool | None:
    """True for a raster style, False for a vector style, and None if it has no symbols of either kind."""
    if _elements(style, "rasterrenderer"):
        return True
    return False if _elements(style, "renderer-v2") else None


def style_fits(style: str, new_style: str, is_raster: bool) -> bool:
    """A raster style fits if it names exactly the new map's classes.

    A vector style fits if it has the categories of the new style. If that has none, it must have a single symbol,
    and the same entries in its drop-down lists.
    """
    if is_raster:
        return bool(new_style) and style_classes(style) == style_classes(new_style)
    if _categories(new_style):
        return _categories(style) == _categories(new_style)
    is_single = [each.get("type") for each in _elements(style, "renderer-v2")] == ["singleSymbol"]
    return is_single and (not new_style or _choices(style) == _choices(new_style))


def xml_attributes(node: Node) -> dict[str, str]:
    return {child[1]: child[2][1] for child in node[2:] if child[0] == gdal.CXT_Attribute}


def _option(*children: Node, **attributes: object) -> Node:
    return element("Option", *children, **attributes)


def _categories(style: str) -> set[tuple[str, str]]:
    """The value and label of each category of a vector style. QGIS adds one without a value, for all others."""
    return {(each["value"], each.get("label", "")) for each in _elements(style, "category") if each.get("value")}


def _choices(style: str) -> set[str]:
    """The values in a vector style's drop-down lists."""
    _, _, rest = style.partition("<fieldConfiguration>")
    options = _elements(f"<fields>{rest.partition('</fieldConfiguration>')[0]}</fields>", "Option")
    return {each["value"] for each in options if each.get("type") == "QString"}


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
