"""A band's description on disk."""

from __future__ import annotations

import json
from urllib.parse import quote

from osgeo import gdal

from ..bands import BandInfo

BAND_KEY = "THEMATICA_BAND"


def attach_info(band: gdal.Band, info: BandInfo) -> None:
    if info != BandInfo():
        band.SetMetadataItem(BAND_KEY, quote(json.dumps(info.to_json(), separators=(",", ":")), safe=":"))
