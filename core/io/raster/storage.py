"""How a raster is stored: the files that it is read from, and the size of its blocks."""

from __future__ import annotations

import html
import math
import re

from osgeo import gdal

from ..gdal_calls import open_raster

READ_REMEDY = "Check that the file is a complete, readable raster."
TILE = 256  # the side of an output's tiles, in pixels
MAX_FILES_ACROSS = 4  # a wider mosaic is read in tiles, even if its files are stored in strips
MAX_NESTING = 16
INSPECTED_SOURCES = 16
INLINE_VRT = re.compile(r">(&lt;VRTDataset[^<]*)<")


def storage_of(dataset: gdal.Dataset, number: int = 1, depth: int = 0) -> tuple[tuple[str, ...], tuple[int, int]]:
    """The files of a raster, and the block size of band `number`. A VRT has the block size of its widest source."""
    files = tuple(dataset.GetFileList() or ())
    if files and dataset.GetDescription().startswith("GPKG:"):  # so that outputs can be added to the same GeoPackage
        files = (f"{files[0]}|layername={dataset.GetDescription().rpartition(':')[2]}", *files[1:])
    if dataset.GetDriver().ShortName == "ENVI":
        _check_length(dataset, files[0])
    width, height = dataset.GetRasterBand(number).GetBlockSize()
    if dataset.GetDriver().ShortName != "VRT" or depth > MAX_NESTING:
        return files, (width, height)
    widest = 0
    for path in _sources_to_inspect(dataset, files):
        source = open_raster(path) if gdal.IdentifyDriverEx(path, gdal.OF_RASTER) else None
        if source is None or not source.RasterCount:
            continue
        source_files, block = storage_of(source, depth=depth + 1)
        files += source_files
        if source.RasterXSize > widest:
            widest = source.RasterXSize
            width, height = block if block[0] < widest else _block_over_strips(dataset, source, block[1])
    return tuple(dict.fromkeys(files)), (width, height)


def _sources_to_inspect(vrt: gdal.Dataset, files: tuple[str, ...]) -> list[str]:
    """A mosaic may have thousands of sources, so take the first few, and every VRT, since it lists more files."""
    sources = [path for path in files if path != vrt.GetDescription()]
    nested = [path for path in sources[INSPECTED_SOURCES:] if path.lower().endswith(".vrt")]
    inline = map(html.unescape, dict.fromkeys(INLINE_VRT.findall(vrt.GetMetadata("xml:VRT")[0])))
    return [*sources[:INSPECTED_SOURCES], *nested, *inline]


def _block_over_strips(vrt: gdal.Dataset, source: gdal.Dataset, rows: int) -> tuple[int, int]:
    """A strip across a mosaic of many files would open them all, and GDAL keeps only a hundred files open."""
    vrt_pixel, source_pixel = (math.hypot(*each.GetGeoTransform()[1::3]) for each in (vrt, source))
    is_wide = vrt.RasterXSize > MAX_FILES_ACROSS * source.RasterXSize
    if is_wide and math.isclose(vrt_pixel, source_pixel, rel_tol=0.01):
        return math.ceil(source.RasterXSize / TILE) * TILE, max(rows, TILE)
    return vrt.RasterXSize, rows


def _check_length(dataset: gdal.Dataset, path: str) -> None:
    """GDAL treats a truncated ENVI file as a sparse file, and would return zeros for the missing part."""
    header = dataset.GetMetadata("ENVI")
    value_bytes = len(dataset.GetRasterBand(1).ReadRaster(0, 0, 1, 1))
    data_bytes = dataset.RasterXSize * dataset.RasterYSize * dataset.RasterCount * value_bytes
    is_compressed = header.get("file_compression", "0") != "0"
    if not is_compressed and gdal.VSIStatL(path).size < data_bytes + int(header.get("header_offset", 0)):
        raise RuntimeError(f"'{path}' is shorter than its header says")
