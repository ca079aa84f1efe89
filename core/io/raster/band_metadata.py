"""Reading a band's description and units from any file, and writing them into every output."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from urllib.parse import quote, unquote

import numpy as np
from osgeo import gdal

from ...data.bands import COLOURS, MAX_REFLECTANCE, BandInfo, band_label, completed, nanometres
from ...data.sensors import Scene, date_in, scene_of_file, sentinel_product
from ..paths import public_name

BAND_KEY = "THEMATICA_BAND"
LEGEND_KEY = "THEMATICA_LEGEND"  # of a map
DIGEST_KEY = "THEMATICA_TRAINING_DIGEST"  # of a map
DATE_KEYS = ("acquisitiondatetime", "acquisition_time", "acquisition_date", "date_acquired", "product_start_time")
ENVI_SENSORS = {"landsat tm": "landsat-tm", "landsat etm": "landsat-etm", "landsat oli": "landsat-oli"}
MODIS_DIVISOR = 10_000
SAMPLE_SIDE = 64

Items = Mapping[str, str]


def as_item(content: object) -> str:
    """A metadata item: JSON, percent-encoded because NetCDF drops quotes and reads text in braces as an array."""
    return quote(json.dumps(content, separators=(",", ":")), safe=":#[]")


def info_item(info: BandInfo) -> str:
    return as_item({**info.to_json(), "colour": info.colour} if info.colour else info.to_json())


def attach_info(band: gdal.Band, info: BandInfo) -> None:
    if info.to_json() or info.colour:
        band.SetMetadataItem(BAND_KEY, info_item(info))


class BandMetadata:
    """The metadata of one open raster. Use it inside `gdal_errors`."""

    def __init__(self, dataset: gdal.Dataset, path: str) -> None:
        self._bands = [dataset.GetRasterBand(number) for number in range(1, dataset.RasterCount + 1)]
        # Older GDAL keeps the band metadata of a GeoPackage in a domain of the dataset.
        self._own = [
            {**_items(dataset, f"BAND_{number}"), **_items(band, "", "IMAGERY")}
            for number, band in enumerate(self._bands, 1)
        ]
        self._shared = _items(dataset, "", "ENVI")
        self._stem = "" if path.startswith("<") else PurePath(public_name(path)).stem
        self._scene = _scene(self._shared, "" if path.startswith("<") else path)
        self._lists = {key: self._envi_list(key) for key in ("wavelength", "fwhm", "bbl")}

    def infos(self) -> list[BandInfo]:
        """A one-band file without a band name is described by the file's name."""
        names = [band.GetDescription().strip() for band in self._bands]
        if len(names) == 1 and not band_label(names[0]) and (not names[0] or band_label(self._stem)):
            names = [self._stem]
        return completed([self._stated(position, name) for position, name in enumerate(names)], names)

    def calibration(self, position: int) -> tuple[float, float]:
        """The scale and offset that give physical values, including those in metadata that GDAL does not apply."""
        band, own = self._bands[position], self._own[position]
        scale, offset = band.GetScale() or 1.0, band.GetOffset() or 0.0
        is_16_bit = band.DataType in (gdal.GDT_Int16, gdal.GDT_UInt16)
        if (scale, offset) == (MODIS_DIVISOR, 0) and is_16_bit and BAND_KEY.lower() not in own:
            return 1 / scale, 0.0  # MODIS vegetation products store the divisor as their scale
        if (scale, offset) != (1, 0):
            return scale, offset
        divisor = self._envi_divisor
        if is_16_bit and band_label(own.get("bandname", "")):  # Sentinel-2, through GDAL's driver
            divisor = _number(self._shared, "quantification_value", "boa_quantification_value")
            offset = _number(own, "radio_add_offset", "boa_add_offset")
            offset = offset or (-1000.0 if self._scene.product == "sentinel-2" else 0.0)  # older GDAL omits it
        return (1 / divisor, offset / divisor) if divisor > 0 else (1.0, 0.0)

    @cached_property
    def _envi_divisor(self) -> float:
        """0 if there is none. A header often keeps its factor after the values were converted to reflectance."""
        divisor, band = _number(self._shared, "reflectance_scale_factor"), self._bands[len(self._bands) // 2]
        if divisor <= MAX_REFLECTANCE or band.DataType not in (gdal.GDT_Float32, gdal.GDT_Float64):
            return divisor
        sample = band.ReadAsArray(buf_xsize=min(band.XSize, SAMPLE_SIDE), buf_ysize=min(band.YSize, SAMPLE_SIDE))
        positive = sample[(sample > 0) & (sample != band.GetNoDataValue())]
        return 0.0 if len(positive) and np.percentile(positive, 99) <= MAX_REFLECTANCE else divisor

    def _stated(self, position: int, name: str) -> BandInfo:
        band, own = self._bands[position], self._own[position]
        with suppress(KeyError, ValueError):
            return BandInfo.from_json(json.loads(unquote(own[BAND_KEY.lower()])))
        own = {**{key: values[position] for key, values in self._lists.items() if values}, **own}
        units = own.get("wavelength_units") or own.get("wavelength_unit") or self._shared.get("wavelength_units", "")
        stated = _number(own, "wavelength", "central_wavelength")
        wavelength = nanometres(stated, units) or nanometres(_number(own, "central_wavelength_um"), "um")
        width = _number(own, "fwhm", "bandwidth") * wavelength / stated if stated else 0.0
        tag = gdal.GetColorInterpretationName(band.GetColorInterpretation()).lower()
        info = BandInfo(
            wavelength=wavelength,
            width=round(width, 3) or nanometres(_number(own, "fwhm_um"), "um"),
            role="nir" if tag == "nir" else "",
            colour=tag if tag in COLOURS else "",
            units=band.GetUnitType(),
            date=_date(own) or self._scene.date,
            training_digest=own.get(DIGEST_KEY.lower(), ""),
            bad=_number(own, "bbl", default=1) == 0,
        )
        # A product's folder also holds quality bands and angles, and users name their own results after the scene.
        if wavelength or band_label(name):
            is_count = band.DataType in (gdal.GDT_Byte, gdal.GDT_UInt16, gdal.GDT_Int16)
            return replace(info, sensor=self._scene.sensor, product=self._scene.product if is_count else "")
        return info

    def _envi_list(self, key: str) -> list[str]:
        """A copy with other bands may keep the original's header, so a list of another length is ignored."""
        values = self._shared.get(key, "").strip("{} ").split(",")
        return values if len(values) == len(self._bands) else []


def _items(owner: gdal.MajorObject, *domains: str) -> dict[str, str]:
    return {str(key).lower(): str(value) for domain in domains for key, value in owner.GetMetadata(domain).items()}


def _number(items: Items, *keys: str, default: float = 0.0) -> float:
    """The first of these items that is a finite number."""
    for key in keys:
        with suppress(KeyError, ValueError):
            if math.isfinite(float(items[key])):
                return float(items[key])
    return default


def _date(items: Items) -> str:
    return next((date_in(items[key]) for key in DATE_KEYS if key in items), "")


def _scene(items: Items, path: str) -> Scene:
    if items.get("product_type", "").startswith("S2MSI"):
        baseline = _number(items, "processing_baseline")
        return Scene("sentinel-2", sentinel_product(baseline) if baseline else "", _date(items))
    named = scene_of_file(path)
    sensor = ENVI_SENSORS.get(items.get("sensor_type", "").lower().rstrip("+"), named.sensor)
    return Scene(sensor, named.product, _date(items) or named.date)
