"""The class names and colours in a raster attribute table, such as those of ArcGIS, ERDAS and CORINE.

A map's names and colours on disk: in its metadata, its colour table, its category names and a QGIS style.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
from osgeo import gdal

from ...data.labels import Label, check_encoding
from ...data.legend import HEX_COLOUR, ClassStyle, Legend, MapCoding, rgb
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback
from ..gdal_calls import gdal_errors, open_raster
from ..vector.features import read_features
from .band_metadata import DIGEST_KEY, LEGEND_KEY
from .image import READ_REMEDY, Image, Raster, RasterLike, as_raster
from .opening import open_image

NUMBER = re.compile(r"[+-]?\d[\d.,\s]*(?:[eE][+-]?\d+)?")
NAME_WORDS = re.compile("class|name|label|cover|legend|desc", re.IGNORECASE)
CHANNELS = ((gdal.GFU_Red, "red"), (gdal.GFU_Green, "green"), (gdal.GFU_Blue, "blue"))

SCORE_KEY = "THEMATICA_SCORE"


class Column(NamedTuple):
    name: str  # in lower case
    usage: int
    values: Sequence[Any]

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(value, str) for value in self.values)


class Row(NamedTuple):
    name: str  # empty if the table has none, as is the colour
    colour: str
    cells: Sequence[Any]


def read_attribute_table(band: gdal.Band, path: str) -> dict[int, Row]:
    """The rows by pixel value."""
    columns = _columns(band, path)
    codes = _numbers(columns, gdal.GFU_MinMax, "value") or _numbers(columns, gdal.GFU_Min, "min")
    cells = list(zip(*(column.values for column in columns)))
    rows = map(Row, _names(columns) or [""] * len(cells), _colours(columns) or [""] * len(cells), cells)
    return {int(code): row for code, row in zip(codes or range(len(cells)), rows) if code % 1 == 0}


def _columns(band: gdal.Band, path: str) -> list[Column]:
    """ArcGIS's own file is read directly, because only recent versions of GDAL attach it to the band."""
    if gdal.VSIStatL(sidecar := f"{path}.vat.dbf"):
        fields = read_features(sidecar, spatial=False).columns
        return [Column(name.casefold(), gdal.GFU_Generic, values) for name, values in fields.items()]
    table, columns = band.GetDefaultRAT(), []
    for at in range(table.GetColumnCount() if table else 0):
        get = table.GetValueAsString if table.GetTypeOfCol(at) == gdal.GFT_String else table.GetValueAsDouble
        values = [get(row, at) for row in range(table.GetRowCount())]
        columns.append(Column(table.GetNameOfCol(at).casefold(), table.GetUsageOfCol(at), values))
    return columns


def _numbers(columns: Sequence[Column], usage: int, *names: str) -> list[float]:
    """The numeric column that has this usage, or else one of these names."""
    found = [each for each in columns if each.usage == usage] + [each for each in columns if each.name in names]
    return next(([value or 0 for value in each.values] for each in found if each.is_numeric), [])


def _names(columns: Sequence[Column]) -> list[str]:
    """The text column that is marked as the names, or else the one that tells most classes apart."""
    candidates = []
    for column in columns:
        texts = [value.strip() if isinstance(value, str) else "" for value in column.values]
        words = {text for text in texts if text and not NUMBER.fullmatch(text) and not HEX_COLOUR.fullmatch(text)}
        if words:
            # A field such as CLASS_NAME comes before an abbreviation or a description.
            titled = len(NAME_WORDS.findall(column.name)) - ("desc" in column.name) / 2
            candidates.append(((column.usage == gdal.GFU_Name, titled > 0, len(words), titled), texts))
    return max(candidates, key=lambda each: each[0])[1] if candidates else []


def _colours(columns: Sequence[Column]) -> list[str]:
    channels = [_numbers(columns, usage, name, name[0]) for usage, name in CHANNELS]
    if not all(channels):
        texts = ([str(value).strip() for value in column.values] for column in columns)
        return next(([text.lower() for text in each] for each in texts if all(map(HEX_COLOUR.fullmatch, each))), [])
    levels = np.nan_to_num(np.array(channels, float).T)
    levels = np.rint(levels * (255 if levels.max() <= 1 else 1)).clip(0, 255)  # ArcGIS and ERDAS store 0 to 1
    return ["#" + bytes(row).hex() for row in levels.astype(np.uint8).tolist()] if levels.any() else []


@dataclass(frozen=True)
class ClassMap:
    """A raster of classes. A map from another tool may hold codes that its legend lacks, or have an empty legend."""

    image: Image
    legend: Legend
    unclassified: int | None
    training_digest: str  # of the samples that trained it, or empty
    palette: Mapping[int, str]  # colours by value, also of values that the legend lacks


def open_map(raster: RasterLike, feedback: Feedback) -> ClassMap:
    source = as_raster(raster)
    image = open_image(source, None, feedback)
    if len(image.bands) > 1:
        raise InputError(f"'{image.name}' has {len(image.bands)} bands, and a map has one. Choose a classified raster.")
    (legend, unclassified), palette = read_legend(source), _palette(source)
    return ClassMap(image, legend.recoloured(palette), unclassified, read_training_digest(image), palette)


def read_training_digest(image: Image) -> str:
    with gdal_errors(f"Cannot open '{image.name}'", READ_REMEDY):
        return _band_item(open_raster(image.path), image.bands[0].number, DIGEST_KEY)


def _band_item(dataset: gdal.Dataset, number: int, key: str) -> str:
    """Older versions of GDAL give a GeoPackage's band metadata only as a domain of the dataset."""
    return dataset.GetRasterBand(number).GetMetadataItem(key) or dataset.GetMetadataItem(key, f"BAND_{number}") or ""


def read_legend(raster: RasterLike) -> tuple[Legend, int | None]:
    """The classes that a map names, and its value for unclassified pixels if it has one."""
    source = as_raster(raster)
    with gdal_errors(f"Cannot open '{source.name}'", READ_REMEDY):
        dataset = open_raster(source.path)
        stored = _band_item(dataset, 1, LEGEND_KEY)
        if not stored:
            return _foreign_legend(dataset.GetRasterBand(1), source)
    try:
        parsed = json.loads(unquote(stored))
        return Legend.from_json(parsed), None if parsed["unclassified"] is None else int(parsed["unclassified"])
    except (ValueError, TypeError, KeyError) as cause:
        raise InputError(f"The class list inside '{source.name}' is damaged. Make the map again.") from cause


def _foreign_legend(band: gdal.Band, source: Raster) -> tuple[Legend, int | None]:
    """From category names, as ENVI and GRASS write them, or a raster attribute table, or else the layer's style."""
    table = read_attribute_table(band, source.path)
    choices = (
        dict(enumerate(band.GetCategoryNames() or ())),
        {code: row.name for code, row in table.items()},
        {code: style.name for code, style in _own_styles(source, table).items() if style.name != str(code)},
    )
    names = next((each for each in choices if any(name.strip() for name in each.values())), {})
    names = {code: name for code, name in names.items() if name.strip() and code != band.GetNoDataValue()}
    for name in names.values():
        check_encoding(name, f"The class list of '{source.name}'")
    unclassified = next((code for code, name in names.items() if name.strip().lower() == "unclassified"), None)
    codes = sorted(set(names) - {unclassified})
    named: dict[Label, ClassStyle] = {
        code: ClassStyle(names[code], colour) for code, _, colour in Legend.of(codes).entries()
    }
    return Legend.of(codes, named), unclassified


def _own_styles(source: Raster, table: Mapping[int, Row]) -> dict[int, ClassStyle]:
    """Without what QGIS makes of an attribute table by itself: random colours, and pixel counts as labels."""
    own = {}
    for code, (label, colour) in source.styles.items():
        row = table.get(code)
        if row and (NUMBER.fullmatch(label) or label in row.cells):
            label, colour = str(code), row.colour or colour
        own[code] = ClassStyle(label, colour)
    return own


def _palette(source: Raster) -> dict[int, str]:
    """Colours by value: the layer's own, over those of the file's colour table and its attribute table."""
    with gdal_errors(f"Cannot open '{source.name}'", READ_REMEDY):
        dataset = open_raster(source.path)
        band = dataset.GetRasterBand(1)
        colours, table = band.GetColorTable(), read_attribute_table(band, source.path)
        entries = [colours.GetColorEntry(code)[:3] for code in range(colours.GetCount())] if colours else []
    # GeoTIFF pads its table with black.
    stored = {code: "#" + bytes(entry).hex() for code, entry in enumerate(entries) if any(entry)}
    tabled = {code: row.colour for code, row in table.items() if row.colour}
    own = {code: style.colour for code, style in _own_styles(source, table).items()}
    return {**tabled, **stored, **own}


def attach_legend(band: gdal.Band, coding: MapCoding) -> None:
    """The metadata travels inside a GeoTIFF. The colour table and the categories are for other programs."""
    band.SetMetadataItem(LEGEND_KEY, _as_item(coding.legend, unclassified=coding.unclassified))
    entries = coding.entries()
    if coding.dtype not in ("uint8", "uint16"):
        return
    table = gdal.ColorTable()
    names = [""] * (max(code for code, _, _ in entries) + 1)
    for code, name, colour in entries:
        table.SetColorEntry(code, (*rgb(colour), 255))
        names[code] = name
    band.SetColorTable(table)
    band.SetCategoryNames(names)


def _as_item(legend: Legend, **more: object) -> str:
    """JSON, percent-encoded because NetCDF drops quotes and takes text in braces for an array."""
    return quote(json.dumps({**legend.to_json(), **more}, separators=(",", ":")), safe=":#[]")


def score_metadata(legend: Legend, has_probabilities: bool) -> list[dict[str, str]]:
    """Each band of scores names its class, so that a map can be made from them later."""
    kind = "probability" if has_probabilities else "distance"
    return [{SCORE_KEY: _as_item(legend.only([code]), kind=kind)} for code in legend.codes]


def read_score_classes(image: Image) -> tuple[Legend, list[int]]:
    """The classes of a raster of probabilities, and each band's code. Another tool's are numbered in band order."""
    with gdal_errors(f"Cannot open '{image.name}'", READ_REMEDY):
        dataset = open_raster(image.path)
        stored = [_band_item(dataset, band.number, SCORE_KEY) for band in image.bands]
    if not all(stored):
        codes = list(range(1, len(stored) + 1))
        return Legend.of([]).with_classes(dict(zip(codes, image.band_names))), codes
    try:
        parsed = [json.loads(unquote(text)) for text in stored]
        entries = [(each["codes"][0], each["names"][0], each["colours"][0]) for each in parsed]
        legend = Legend.from_json({**parsed[0], **dict(zip(("codes", "names", "colours"), zip(*sorted(entries))))})
    except (ValueError, TypeError, LookupError) as cause:
        raise InputError(f"The class list inside '{image.name}' is damaged. Make the raster again.") from cause
    if parsed[0].get("kind") != "probability":
        raise InputError(f"'{image.name}' holds distances, not probabilities. Run the majority filter on the map.")
    return legend, [code for code, _, _ in entries]
