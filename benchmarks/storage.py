"""Copies of a raster as users store it."""

from __future__ import annotations

from pathlib import Path

from harness import warmed
from osgeo import gdal

gdal.UseExceptions()
PLAIN, DEFLATE, VRT = "plain tiles", "DEFLATE tiles", "VRT of one-band files"
OPTIONS = {
    PLAIN: ["TILED=YES"],
    "strips": [],
    DEFLATE: ["TILED=YES", "COMPRESS=DEFLATE", "PREDICTOR=2", "ZLEVEL=1", "NUM_THREADS=ALL_CPUS"],
    "one DEFLATE strip": ["COMPRESS=DEFLATE", "PREDICTOR=2", "ZLEVEL=1", "BLOCKYSIZE=100000"],
    "one LZW strip": ["COMPRESS=LZW", "PREDICTOR=2", "BLOCKYSIZE=100000"],
    "LZW strips by band": ["COMPRESS=LZW", "INTERLEAVE=BAND", "NUM_THREADS=ALL_CPUS"],
}


def band_files(raster: Path) -> list[Path]:
    """Each band in DEFLATE tiles, beside the raster."""
    paths = []
    for number in range(1, gdal.Open(str(raster)).RasterCount + 1):
        path = raster.with_name(f"{raster.stem}_B{number}.tif")
        if not path.exists():
            gdal.Translate(str(path), str(raster), bandList=[number], creationOptions=OPTIONS[DEFLATE])
        paths.append(warmed(path))
    return paths


def stored_as(raster: Path, storage: str) -> Path:
    """In a folder beside the raster. A VRT keeps the name too, since peers expect it and GDAL goes by the contents."""
    path = raster.parent / storage.replace(" ", "-") / raster.name
    sources = band_files(raster) if storage == VRT else []
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        if sources:
            gdal.BuildVRT(str(path), [str(each) for each in sources], separate=True).FlushCache()
        else:
            gdal.Translate(str(path), str(raster), creationOptions=OPTIONS[storage])
    return warmed(path)
