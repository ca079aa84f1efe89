"""The class names and colours in a raster attribute table, such as those of ArcGIS, ERDAS and CORINE."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal

from ...data.legend import HEX_COLOUR
from ..vector.features import read_features

NUMBER = re.compile(r"[+-]?\d[\d.,\s]*(?:[eE][+-]?\d+)?")
NAME_WORDS = re.compile("class|name|label|cover|legend|desc", re.IGNORECASE)
CHANNELS = ((gdal.GFU_Red, "red"), (gdal.GFU_Green, "green"), (gdal.GFU_Blue, "blue"))


class Row(NamedTuple):
    name: str  # empty if the table has none, as is the colour
    colour: str
    cells: Sequence[Any]


class _Column(NamedTuple):
    name: str  # in lower case
    usage: int
    values: Sequence[Any]

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(value, str) for value in self.values)


def read_attribute_table(band: gdal.Band, path: str) -> dict[int, Row]:
    """The rows by pixel value."""
    columns = _columns(band, path)
    codes = _numbers(columns, gdal.GFU_MinMax, "value") or _numbers(columns, gdal.GFU_Min, "min")
    cells = list(zip(*(column.values for column in columns)))
    rows = map(Row, _names(columns) or [""] * len(cells), _colours(columns) or [""] * len(cells), cells)
    return {int(code): row for code, row in zip(codes or range(len(cells)), rows) if code % 1 == 0}


def _columns(band: gdal.Band, path: str) -> list[_Column]:
    """ArcGIS's own file is read directly, because only recent versions of GDAL attach it to the band."""
    if gdal.VSIStatL(sidecar := f"{path}.vat.dbf"):
        fields = read_features(sidecar, spatial=False).columns
        return [_Column(name.casefold(), gdal.GFU_Generic, values) for name, values in fields.items()]
    table, columns = band.GetDefaultRAT(), []
    for at in range(table.GetColumnCount() if table else 0):
        get = table.GetValueAsString if table.GetTypeOfCol(at) == gdal.GFT_String else table.GetValueAsDouble
        values = [get(row, at) for row in range(table.GetRowCount())]
        columns.append(_Column(table.GetNameOfCol(at).casefold(), table.GetUsageOfCol(at), values))
    return columns


def _numbers(columns: Sequence[_Column], usage: int, *names: str) -> list[float]:
    """The numeric column that has this usage, or else one of these names."""
    found = [each for each in columns if each.usage == usage] + [each for each in columns if each.name in names]
    return next(([value or 0 for value in each.values] for each in found if each.is_numeric), [])


def _names(columns: Sequence[_Column]) -> list[str]:
    """The text column that is marked as the names, or else the one that distinguishes the most classes."""
    candidates = []
    for column in columns:
        texts = [value.strip() if isinstance(value, str) else "" for value in column.values]
        words = {text for text in texts if text and not NUMBER.fullmatch(text) and not HEX_COLOUR.fullmatch(text)}
        if words:
            # A field such as CLASS_NAME comes before an abbreviation or a description.
            titled = len(NAME_WORDS.findall(column.name)) - ("desc" in column.name) / 2
            candidates.append(((column.usage == gdal.GFU_Name, titled > 0, len(words), titled), texts))
    return max(candidates, key=lambda each: each[0])[1] if candidates else []


def _colours(columns: Sequence[_Column]) -> list[str]:
    channels = [_numbers(columns, usage, name, name[0]) for usage, name in CHANNELS]
    if not all(channels):
        texts = ([str(value).strip() for value in column.values] for column in columns)
        return next(([text.lower() for text in each] for each in texts if all(map(HEX_COLOUR.fullmatch, each))), [])
    levels = np.nan_to_num(np.array(channels, float).T)
    levels = np.rint(levels * (255 if levels.max() <= 1 else 1)).clip(0, 255)  # ArcGIS and ERDAS store 0 to 1
    return ["#" + bytes(row).hex() for row in levels.astype(np.uint8).tolist()] if levels.any() else []
