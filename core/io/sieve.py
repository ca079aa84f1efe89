"""GDAL's sieve, which merges small patches into their largest neighbour."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

from osgeo import gdal

from ..errors import OutputError
from ..feedback import Feedback
from .drafts import WRITE_REMEDY, closing_dataset
from .gdal_calls import gdal_errors, open_raster


def sieve(source: Path, target: Path, least_pixels: int, feedback: Feedback) -> None:
    """Patches touch by side or corner. Nodata is neither sieved nor a neighbour. Memory grows with the map."""

    def report(fraction: float, *_: object) -> bool:
        return feedback.try_progress(fraction)

    try:
        with gdal_errors("Cannot sieve the map", WRITE_REMEDY, OutputError), ExitStack() as stack:
            dataset = stack.enter_context(closing_dataset(open_raster(str(source))))
            band = dataset.GetRasterBand(1)
            shape = dataset.RasterXSize, dataset.RasterYSize, 1, band.DataType
            result = gdal.GetDriverByName("GTiff").Create(str(target), *shape, ["BIGTIFF=IF_SAFER"])
            stack.enter_context(closing_dataset(result))
            result.SetGeoTransform(dataset.GetGeoTransform())
            gdal.SieveFilter(band, band.GetMaskBand(), result.GetRasterBand(1), least_pixels, 8, callback=report)
            result.FlushCache()
    finally:
        feedback.check()
