"""Writing rasters block by block. Each is written as a GeoTIFF, and then converted if another format is wanted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import product
from math import ceil
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from ...data.bands import COLOURS, BandInfo
from ...data.grid import Grid, Window
from ...data.legend import Legend, MapCoding
from ...estimators.blocks import rounded
from ...runtime.errors import OutputError
from ...runtime.feedback import Feedback
from ..gdal_calls import gdal_errors, open_raster
from ..raster.band_metadata import attach_info
from ..raster.engine import Layout, map_blocks
from ..raster.image import Image, Raster, describe_image
from ..raster.maps import DIGEST_KEY, attach_legend
from ..raster.reader import Block
from ..raster.storage import TILE
from ..raster.vrt import VirtualStack
from .overviews import add_overviews
from .sidecars import Sidecars
from .styles import style_text
from .temporary import WRITE_REMEDY, close_dataset, closing_dataset, gdal_write_errors, scratch_file, write_text

TIFF_SUFFIXES = (".tif", ".tiff", "")
FORMAT_OPTIONS = {
    ".jp2": "-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100",
    ".img": "-co COMPRESSED=YES",
    **dict.fromkeys((".dat", ".bsq", ".envi"), "-of ENVI"),
}
CONVERSION_STARTS = 0.8  # the fraction of the progress at which conversion to another format begins


@dataclass(frozen=True)
class RasterOutput:
    """A raster to write, and the metadata of its bands."""

    path: Path  # from `Staging.temporary_path`
    band_names: Sequence[str]
    dtype: str = "float32"
    nodata: float | None = np.nan
    coding: MapCoding | None = None  # only for a classified map
    units: Sequence[tuple[float, float]] = ()  # each band's scale and offset
    band_metadata: Sequence[Mapping[str, str]] = ()
    training_digest: str = ""  # of the samples that trained a map
    compress: bool = True
    band_info: Sequence[BandInfo] = ()
    is_rounded: bool = False  # see `RasterSpec`

    @classmethod
    def for_map(cls, path: Path, coding: MapCoding, training_digest: str = "") -> RasterOutput:
        return cls(path, ["Class"], coding.dtype, coding.nodata, coding, training_digest=training_digest)

    @property
    def pixel_bytes(self) -> int:
        return len(self.band_names) * np.dtype(self.dtype).itemsize


def write_rasters(
    images: Sequence[Image],
    work: Callable[..., Sequence[np.ndarray]],
    outputs: Sequence[RasterOutput],
    feedback: Feedback,
    halo: int = 0,
) -> None:
    """Read the images and write the outputs in one pass, on the grid of the first image.

    `work` receives a block of each image, and returns an array of shape ([bands,] height, width) for each output.
    """
    layout = Layout.of(images, sum(output.pixel_bytes for output in outputs), halo)
    results = map_blocks(images, work, pass_feedback(outputs, feedback), layout, halo=halo)
    with closing(results):
        write_results(results, images[0].grid, layout, outputs, feedback)


def check_format(path: Path | None, grid: Grid, feedback: Feedback, dtype: str = "", bands: int = 1) -> None:
    """Refuse a format that cannot store such a raster, before work that precedes the writing. No `dtype` means a map.

    If the type or the bands are not known yet, give the least that the result can need.
    """
    if path is None:
        return
    output = RasterOutput.for_map(path, MapCoding.of(Legend.of([1, 2])))
    if dtype:
        output = RasterOutput(path, [""] * bands, dtype, np.nan if np.dtype(dtype).kind == "f" else 0)
    check_formats([output], grid, feedback)


def check_formats(outputs: Sequence[RasterOutput], grid: Grid, feedback: Feedback) -> None:
    """As `check_format`, for outputs that are fully known."""
    for output in outputs:
        if not _is_tiff(output.path):
            _try_format(output, grid, feedback.part(0, 0))


def pass_feedback(outputs: Sequence[RasterOutput], feedback: Feedback) -> Feedback:
    """The feedback for the pass over the image. Part of the progress is reserved if an output must be converted."""
    return feedback if all(_is_tiff(output.path) for output in outputs) else feedback.part(0, CONVERSION_STARTS)


def write_results(
    results: Iterable[tuple[Window, Sequence[np.ndarray]]],
    grid: Grid,
    layout: Layout,
    outputs: Sequence[RasterOutput],
    feedback: Feedback,
) -> None:
    """Write the arrays of each window to the outputs. A window that is not in `results` is nodata."""
    with _writers(grid, layout.tile, outputs, feedback) as writers:
        for window, arrays in results:
            for writer, array in zip(writers, arrays):
                writer.write(window, array)


def write_bands(
    planes: Iterable[tuple[int, Window, np.ndarray]], grid: Grid, output: RasterOutput, feedback: Feedback
) -> None:
    """Write one band after another, from each band's position and windows that consist of whole tiles."""
    with _writers(grid, (TILE, TILE), [output], feedback) as (writer,):
        for position, window, plane in planes:
            writer.write(window, plane, position + 1)


def write_stack(stack: VirtualStack, temporary_path: Path, feedback: Feedback) -> None:
    """Write a VRT if the path ends in .vrt, and otherwise a copy of the pixels."""
    if temporary_path.suffix.lower() == ".vrt":
        write_text(temporary_path, stack.text(folder=temporary_path.parent.parent))
        return

    def copy(block: Block) -> list[np.ndarray]:
        return [block.raw if block.unmasked is None else np.where(block.unmasked, block.raw, fill)]

    fill = np.array(stack.nodata or 0, stack.dtype)
    image = describe_image(Raster(stack.text(), "the stacked rasters"))
    units = [(band.scale, band.offset) for band in image.bands]
    infos = [band.info for band in image.bands]
    output = RasterOutput(temporary_path, image.band_names, stack.dtype, stack.nodata, units=units, band_info=infos)
    write_rasters([image], copy, [output], feedback)


@contextmanager
def _writers(
    grid: Grid, tile: tuple[int, int], outputs: Sequence[RasterOutput], feedback: Feedback
) -> Iterator[list[_TiffWriter]]:
    for output in outputs:
        if output.coding:
            write_text(output.path.with_suffix(".qml"), style_text(output.path, output.coding.entries()))
    check_formats(outputs, grid, feedback)
    with ExitStack() as stack:
        writers = [stack.enter_context(closing(_TiffWriter(output, grid, tile))) for output in outputs]
        yield writers
        for writer in writers:
            writer.finish()
    for output in outputs:
        if not _is_tiff(output.path):
            _convert(output, feedback.part(CONVERSION_STARTS, 1))
        _check_complete(output)


def sieve(source: Path, target: Path, min_pixels: int, feedback: Feedback, diagonal: bool = True) -> None:
    """Write a map in which each patch of fewer than `min_pixels` is merged into its largest neighbour.

    Pixels are connected by a side and, with `diagonal`, by a corner. Nodata is not changed, and is not a neighbour.
    The memory that GDAL needs for this grows with the map.
    """
    try:
        with gdal_errors("Cannot sieve the map", WRITE_REMEDY, OutputError), ExitStack() as stack:
            dataset = stack.enter_context(closing_dataset(open_raster(str(source))))
            band = dataset.GetRasterBand(1)
            shape = dataset.RasterXSize, dataset.RasterYSize, 1, band.DataType
            result = gdal.GetDriverByName("GTiff").Create(str(target), *shape, ["BIGTIFF=IF_SAFER"])
            stack.enter_context(closing_dataset(result))
            result.SetGeoTransform(dataset.GetGeoTransform())
            sieved = result.GetRasterBand(1)
            neighbours = 8 if diagonal else 4
            gdal.SieveFilter(band, band.GetMaskBand(), sieved, min_pixels, neighbours, callback=feedback.try_progress)
            result.FlushCache()
    finally:
        feedback.check()


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def _tiff_path(path: Path) -> Path:
    return path if _is_tiff(path) else scratch_file(path, "source.tif")


class _TiffWriter:
    def __init__(self, output: RasterOutput, grid: Grid, tile: tuple[int, int]) -> None:
        self._path, self._dtype, self._is_rounded = output.path, np.dtype(output.dtype), output.is_rounded
        options = _tiff_options(output, tile)
        data_type = gdal_array.NumericTypeCodeToGDALTypeCode(self._dtype)
        with gdal_write_errors(self._path):
            self._dataset = gdal.GetDriverByName("GTiff").Create(
                str(_tiff_path(output.path)), grid.width, grid.height, len(output.band_names), data_type, options
            )
            with ExitStack() as on_failure:
                on_failure.callback(close_dataset, self._dataset)
                self._dataset.SetGeoTransform(grid.transform)
                self._dataset.SetProjection(grid.crs)
                for position in range(len(output.band_names)):
                    _describe_band(self._dataset.GetRasterBand(position + 1), output, position)
                is_final_map = output.coding is not None and _is_tiff(output.path)
                self._overviews = add_overviews(self._dataset, self._dtype) if is_final_map else []
                on_failure.pop_all()

    def write(self, window: Window, array: np.ndarray, first_band: int = 1) -> None:
        with gdal_write_errors(self._path):
            for number, plane in enumerate(array.reshape(-1, *window.shape), first_band):
                band = self._dataset.GetRasterBand(number)
                stored = rounded(plane) if self._is_rounded else plane
                band.WriteArray(np.ascontiguousarray(stored, self._dtype), window.column, window.row)
                band.FlushCache()
                for overview in self._overviews:
                    overview.add(window, plane)

    def finish(self) -> None:
        with gdal_write_errors(self._path):
            for overview in self._overviews:
                overview.finish()

    def close(self) -> None:
        with gdal_write_errors(self._path):
            try:
                self._dataset.FlushCache()
            finally:
                close_dataset(self._dataset)


def _tiff_options(output: RasterOutput, tile: tuple[int, int]) -> list[str]:
    options = ["TILED=YES", f"BLOCKXSIZE={tile[0]}", f"BLOCKYSIZE={tile[1]}", "INTERLEAVE=BAND", "BIGTIFF=IF_SAFER"]
    if not output.coding:
        options.append("PHOTOMETRIC=MINISBLACK")  # otherwise GDAL tags a fourth band as alpha
    if output.compress:  # ZSTD is faster, but QGIS for macOS often cannot read it
        options += ["COMPRESS=DEFLATE", "ZLEVEL=1", "NUM_THREADS=ALL_CPUS"]
        if not output.coding and np.dtype(output.dtype).kind != "f":
            options.append("PREDICTOR=2")
    return options


def _check_complete(output: RasterOutput) -> None:
    """GDAL does not always report that the last bytes of a file, or of its .aux.xml, did not fit on the disk."""
    tiff, sidecars = _tiff_path(output.path), output.path.parent.glob("*.aux.xml")
    with gdal_write_errors(output.path):
        is_complete = (
            _end_of_blocks(tiff) <= tiff.stat().st_size
            and all(path.read_bytes().rstrip().endswith(b"</PAMDataset>") for path in sidecars)
            and (tiff == output.path or _contents(tiff, rows=1) == _contents(output.path, rows=1))
        )
        if not is_complete:
            raise RuntimeError("the file is incomplete")


def _end_of_blocks(tiff: Path) -> float:
    """The position in the file at which the last block ends. It is infinite if a block was not written."""
    with closing_dataset(open_raster(str(tiff))) as dataset:
        bands = [dataset.GetRasterBand(number) for number in range(1, dataset.RasterCount + 1)]
        bands += [bands[0].GetOverview(level) for level in range(bands[0].GetOverviewCount())]
        return max(
            sum(float(band.GetMetadataItem(f"BLOCK_{key}_{x}_{y}", "TIFF") or "inf") for key in ("OFFSET", "SIZE"))
            for band in bands
            for x, y in _blocks(band)
        )


def _blocks(band: gdal.Band) -> Iterator[tuple[int, int]]:
    width, height = band.GetBlockSize()
    return product(range(ceil(band.XSize / width)), range(ceil(band.YSize / height)))


def _describe_band(band: gdal.Band, output: RasterOutput, position: int) -> None:
    band.SetDescription(output.band_names[position])
    if output.nodata is not None:
        band.SetNoDataValue(float(output.nodata))
    if output.units and output.units[position] != (1, 0):
        band.SetScale(output.units[position][0])
        band.SetOffset(output.units[position][1])
    if output.band_metadata:
        band.SetMetadata(dict(output.band_metadata[position]))
    if output.band_info:
        attach_info(band, output.band_info[position])
        role = output.band_info[position].role
        # The first band of each colour is tagged, so that other programs show true colour.
        if role in COLOURS and all(info.role != role for info in output.band_info[:position]):
            band.SetColorInterpretation(gdal.GCI_RedBand + COLOURS.index(role))
    if output.training_digest:
        band.SetMetadataItem(DIGEST_KEY, output.training_digest)
    if output.coding:
        attach_legend(band, output.coding)


def _try_format(output: RasterOutput, grid: Grid, feedback: Feedback) -> None:
    """Convert a small raster first, so that a format that cannot store the result is refused before the work."""
    if output.path.suffix.lower() == ".vrt":
        raise OutputError(f"'{output.path.name}' would be a VRT, which cannot store pixels. Use .tif.")
    window = Window(0, 0, 32, 32)
    with closing(_TiffWriter(output, grid.cut(window), (32, 32))) as writer:
        writer.write(window, _trial_values(output, (len(output.band_names), *window.shape)))
    _convert(output, feedback, verify=True)
    Sidecars(output.path).changes()  # raises an error if a sidecar belongs to another dataset
    for path in output.path.parent.iterdir():
        if path.is_file() and path.suffix != ".qml":
            path.unlink()


def _trial_values(output: RasterOutput, shape: tuple[int, ...]) -> np.ndarray:
    """From the whole range of an integer type, because GDAL clips the values if a format has only a smaller type."""
    generator = np.random.default_rng(0)
    if output.coding:
        return generator.choice(output.coding.values(), shape)
    if np.dtype(output.dtype).kind == "f":
        return generator.random(shape) * 100
    limits = np.iinfo(output.dtype)
    return generator.integers(limits.min + 1, min(limits.max, 2**31), shape)


def _convert(output: RasterOutput, feedback: Feedback, verify: bool = False) -> None:
    source, suffix = _tiff_path(output.path), output.path.suffix.lower()
    options = FORMAT_OPTIONS.get(suffix, "")
    if suffix == ".bil" and Sidecars(output.path).header_is_taken():
        options = "-of ENVI -co INTERLEAVE=BIL"  # the same pixels, with a header that can take another name
    remedy = f"Use .tif. If that fails too, {WRITE_REMEDY.lower()}"
    try:
        with gdal_errors(f"Cannot write '{output.path.name}'", remedy, OutputError):
            with closing_dataset(open_raster(str(source))) as dataset:
                close_dataset(
                    gdal.Translate(str(output.path), dataset, options=options, callback=feedback.try_progress)
                )
                if suffix == ".gpkg":
                    _keep_band_metadata(dataset, output.path)
            if verify and _contents(source) != _contents(output.path):
                raise RuntimeError("this format cannot store the result exactly")
    finally:
        feedback.check()


def _keep_band_metadata(source: gdal.Dataset, path: Path) -> None:
    """Older versions of GDAL drop the band metadata of a GeoPackage. Store it where newer versions do."""
    with closing_dataset(gdal.OpenEx(str(path), gdal.OF_RASTER | gdal.OF_UPDATE)) as dataset:
        for number in range(1, source.RasterCount + 1):
            items = source.GetRasterBand(number).GetMetadata()
            if not items.keys() <= dataset.GetRasterBand(number).GetMetadata().keys():
                dataset.SetMetadata(items, f"BAND_{number}")


def _contents(path: Path, rows: int | None = None) -> tuple[bytes, str]:
    """The last `rows` of pixels, or all of them, and the nodata value."""
    with closing_dataset(open_raster(str(path))) as dataset:
        if not dataset.RasterCount:  # NetCDF stores each band as a separate variable
            raise RuntimeError("this format cannot store several bands as one raster")
        rows = rows or dataset.RasterYSize
        pixels = dataset.ReadAsArray(0, dataset.RasterYSize - rows, dataset.RasterXSize, rows)
        return np.nan_to_num(pixels.astype(np.float64)).tobytes(), str(dataset.GetRasterBand(1).GetNoDataValue())
