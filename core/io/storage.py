"""How a raster lies on disk."""

from __future__ import annotations

import html
import math
import re

from osgeo import gdal

from .gdal_calls import open_raster

MOST_FILES_ACROSS = 4
MOST_NESTING = 16
INLINE_VRT = re.compile(r">(&lt;VRTDataset[^<]*)<")
TILE = 256  # of outputs


def storage_of(dataset: gdal.Dataset, number: int = 1, depth: int = 0) -> tuple[tuple[str, ...], tuple[int, int]]:
    """The files behind a raster, and its block size. A VRT's own blocks mean nothing, so it takes its sources'."""
    files = tuple(dataset.GetFileList() or ())
    if files and dataset.GetDescription().startswith("GPKG:"):  # so that outputs can join it in the GeoPackage
        files = (f"{files[0]}|layername={dataset.GetDescription().rpartition(':')[2]}", *files[1:])
    if dataset.GetDriver().ShortName == "ENVI":
        _check_length(dataset, files[0])
    width, height = dataset.GetRasterBand(number).GetBlockSize()
    if dataset.GetDriver().ShortName != "VRT" or depth > MOST_NESTING:
        return files, (width, height)
    sources = [path for path in files if path != dataset.GetDescription()]
    finest = 0
    # A mosaic may have thousands of sources. The first ones speak for the rest, but any VRT hides more files.
    hiding = [path for path in sources[16:] if path.lower().endswith(".vrt")]
    inline = map(html.unescape, dict.fromkeys(INLINE_VRT.findall(dataset.GetMetadata("xml:VRT")[0])))
    for path in (*sources[:16], *hiding, *inline):
        source = open_raster(path) if gdal.IdentifyDriverEx(path, gdal.OF_RASTER) else None
        if source is None or not source.RasterCount:
            continue
        more, block = storage_of(source, depth=depth + 1)
        files += more
        if source.RasterXSize > finest:
            finest = source.RasterXSize
            width, height = block if block[0] < finest else _stripped_block(dataset, source, block[1])
    return tuple(dict.fromkeys(files)), (width, height)


def _stripped_block(dataset: gdal.Dataset, source: gdal.Dataset, rows: int) -> tuple[int, int]:
    """A strip across a mosaic of many files would open them all, and GDAL keeps only a hundred open."""
    own, theirs = (math.hypot(*each.GetGeoTransform()[1::3]) for each in (dataset, source))
    if not math.isclose(own, theirs, rel_tol=0.01) or dataset.RasterXSize <= MOST_FILES_ACROSS * source.RasterXSize:
        return dataset.RasterXSize, rows
    return -(-source.RasterXSize // TILE) * TILE, max(rows, TILE)


def _check_length(dataset: gdal.Dataset, path: str) -> None:
    """GDAL takes a short ENVI file for a sparse one, and would give zeros for what is missing."""
    header = dataset.GetMetadata("ENVI")
    value_bytes = len(dataset.GetRasterBand(1).ReadRaster(0, 0, 1, 1))
    needed = dataset.RasterXSize * dataset.RasterYSize * dataset.RasterCount * value_bytes
    if header.get("file_compression", "0") == "0" and gdal.VSIStatL(path).size < needed + int(
        header.get("header_offset", 0)
    ):
        raise RuntimeError(f"'{path}' is shorter than its header says")
