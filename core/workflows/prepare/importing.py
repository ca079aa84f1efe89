"""Importing Sentinel-2 and Landsat products as reflectance images with their clouds masked."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.clouds import CLEAR, CLOUDY, sky_states, sky_tables
from ...data.footprints import paint
from ...data.grid import Grid, Window
from ...data.tables import Table, Tabular
from ...io.output.rasters import RasterOutput, check_formats, pass_feedback, write_bands, write_stack
from ...io.output.true_colour import write_true_colour_style
from ...io.paths import PathLike, as_path, public_name
from ...io.products.bands import check_present, chosen_bands, open_band, open_file
from ...io.products.decoding import Piece, burn_strips, read_strips, resampler_for, strips_of
from ...io.products.finding import Download, find_downloads, opened, seekable
from ...io.products.product import KELVIN, Product, ProductBand
from ...io.products.sentinel2 import read_cloud_polygons
from ...io.raster.area import Area
from ...io.raster.image import Image
from ...io.raster.mask import OutsideError
from ...io.raster.reader import Block
from ...io.raster.vrt import VirtualBand, VirtualMask, VirtualStack
from ...io.vector.features import FeaturesLike
from ...runtime.errors import InputError, OutputError, as_list, counted, listed
from ...runtime.feedback import Feedback, running
from ...runtime.settings import COMPRESS, Configurable, Flag, Real, setting
from ...spatial.bit_mask import BitMask
from ..outputs import saving

MASK_CLOUDS = Flag(
    "Mask clouds and shadows",
    "Pixels that the product marks as cloud, cirrus or cloud shadow become nodata. Snow is kept.",
    True,
)
CLOUD_BUFFER = Real(
    "Cloud buffer, in metres",
    "Also mask the pixels within this distance of a cloud or shadow. The products' masks often miss thin cloud edges.",
    0.0,
    minimum=0,
    maximum=5000,
    decimals=1,
)
RESOLUTION = Real(
    "Pixel size, in metres",
    "By default, that of the finest chosen band: 10 for Sentinel-2 and 30 for Landsat. Coarser bands are repeated, "
    "and finer bands are averaged.",
    None,
    minimum=10,
    maximum=1000,
    decimals=2,
)
NODATA = 0
SAME_SIZE = 1e-6  # two pixel sizes that differ by this fraction are the same


@dataclass(frozen=True)
class ImportSettings(Configurable):
    resolution: float | None = setting(RESOLUTION, advanced=True)
    mask_clouds: bool = setting(MASK_CLOUDS)
    cloud_buffer: float = setting(CLOUD_BUFFER, advanced=True)
    compress: bool = setting(COMPRESS, advanced=True)


@dataclass(frozen=True)
class ImportedProduct(Tabular):
    """The result of importing one product.

    Attributes:
        path: The image that was written.
        name: The provider's identifier of the product.
        date: The date of the acquisition, as YYYY-MM-DD.
        bands: The names of the image's bands.
        clear_share: The share of the pixels with data that are clear, from 0 to 1. It is None if clouds were not
            masked, or if the area has no data.
    """

    path: str
    name: str
    date: str
    bands: tuple[str, ...]
    clear_share: float | None

    def table(self) -> Table:
        """One row, with the product, its date, its bands and its clear share."""
        row = self.name, self.date, " ".join(self.bands), self.clear_share
        return Table(("product", "date", "bands", "clear_share"), [row])


def import_product(
    product: PathLike,
    output: PathLike,
    *,
    bands: Sequence[str] | str | None = None,
    resolution: float | None = None,
    mask_clouds: bool = MASK_CLOUDS.default,
    cloud_buffer: float = CLOUD_BUFFER.default,
    extent: Sequence[float] | None = None,
    extent_crs: str | None = None,
    mask: FeaturesLike | None = None,
    compress: bool = COMPRESS.default,
    feedback: Feedback | None = None,
) -> ImportedProduct:
    """Write a Sentinel-2 or Landsat product as one reflectance image, with clouds and their shadows as nodata.

    Args:
        product: The archive (.zip, .tar or .tar.gz), the folder, the metadata file, or any band file of the product.
        output: A raster file such as .tif, or a .vrt file that refers to the product's files.
        bands: Names such as "B4" or "B8A", roles such as "nir", or "default", "thermal" and "all". By default, the
            reflective bands that are useful for land cover, in order of wavelength.
        resolution: The pixel size in metres. By default, that of the finest chosen band.
        mask_clouds: Whether the clouds, cirrus and cloud shadows that the product marks become nodata.
        cloud_buffer: The distance in metres around them that is masked too.
        extent: Import only this rectangle: (xmin, ymin, xmax, ymax).
        extent_crs: The CRS of `extent`, such as "EPSG:4326". By default, the product's.
        mask: Import only the pixels inside these polygons. The image is cropped to them.
        compress: Whether to compress the output. Without compression, the import is faster.

    Returns:
        An `ImportedProduct`, with the date, the band names and the clear share.
    """
    settings = ImportSettings(resolution, mask_clouds, cloud_buffer, compress)
    with running(feedback) as feedback:
        area, downloads = Area.of(extent, extent_crs, mask, feedback), find_downloads(product, feedback)
        _check_one(product, [each.name for each in downloads])
        with opened(downloads[0], feedback) as products:
            plans = _plans(products, bands, settings, area, feedback)
            _check_one(product, [plan.product.name for plan in plans])
            with saving([*area.files, *_files(downloads[0], products)], feedback) as outputs:
                temporary_path = outputs.raster(output)
                return outputs.save(plans[0].write(temporary_path, as_path(output, "output"), downloads[0], feedback))


def import_products(
    products: Sequence[PathLike] | PathLike,
    folder: PathLike,
    *,
    bands: Sequence[str] | str | None = None,
    resolution: float | None = None,
    mask_clouds: bool = MASK_CLOUDS.default,
    cloud_buffer: float = CLOUD_BUFFER.default,
    extent: Sequence[float] | None = None,
    extent_crs: str | None = None,
    mask: FeaturesLike | None = None,
    compress: bool = COMPRESS.default,
    feedback: Feedback | None = None,
) -> list[ImportedProduct]:
    """Import several products, each as `import_product` does. A product outside the extent or mask is left out.

    Args:
        products: Archives, metadata files or folders. A folder may hold many products.
        folder: Where to write the images. Each is a GeoTIFF with the name of its product.
        bands: As in `import_product`. Roles such as "red" and "nir" choose the same bands of different sensors.
        resolution: The pixel size in metres. By default, that of the finest chosen band.
        mask_clouds: Whether the clouds, cirrus and cloud shadows that each product marks become nodata.
        cloud_buffer: The distance in metres around them that is masked too.
        extent: Import only this rectangle: (xmin, ymin, xmax, ymax).
        extent_crs: The CRS of `extent`, such as "EPSG:4326". By default, each product's own.
        mask: Import only the pixels inside these polygons. The images are cropped to them.
        compress: Whether to compress the output. Without compression, the import is faster.

    Returns:
        An `ImportedProduct` for each image, in order of date.
    """
    settings = ImportSettings(resolution, mask_clouds, cloud_buffer, compress)
    target = Path(as_path(folder, "output folder", OutputError))
    if target.is_file():
        raise OutputError(f"The output folder '{target}' is a file. Choose a folder.")
    sources = [products] if isinstance(products, os.PathLike) else as_list(products, "products")
    if not sources:
        raise InputError("There is nothing to import. Give a list of products.")
    with running(feedback) as feedback:
        area = Area.of(extent, extent_crs, mask, feedback)
        every = (download for source in sources for download in find_downloads(source, feedback))
        downloads = list({(each.name, each.part): each for each in every}.values())
        for download in downloads:  # so that a missing file in the last product is found before the work
            if not download.needs_unpacking:
                with opened(download, feedback) as found:
                    _plans_inside(found, bands, settings, area, feedback.quiet())
        results: dict[str, ImportedProduct] = {}
        with saving(area.files, feedback) as outputs:
            for download, step in zip(downloads, feedback.parts([1] * len(downloads))):
                with opened(download, feedback) as found:
                    new = [each for each in found if each.name not in results]
                    plans = _plans_inside(new, bands, settings, area, step)
                    for plan, part in zip(plans, step.parts([1] * len(plans)) if plans else ()):
                        path = target / (re.sub(r"[^\w-]", "_", plan.product.name) + ".tif")
                        results[plan.product.name] = plan.write(outputs.raster(path), str(path), download, part)
            if not results:
                raise InputError("None of the products overlaps the extent or mask. Check the area and its CRS.")
            return outputs.save(sorted(results.values(), key=lambda each: (each.date, each.name)))


@dataclass(frozen=True)
class _Plan:
    """The files that one image is made from, and its place. Making a plan decodes no pixels."""

    product: Product
    settings: ImportSettings
    bands: Sequence[ProductBand]
    images: Sequence[Image]  # the file of each band
    clouds: Image | str | None  # a cloud band, or the path of a GML mask
    grid: Grid  # of the whole product
    window: Window
    runs: np.ndarray | None  # the pixels inside the mask polygons

    @classmethod
    def of(cls, product: Product, names: object, settings: ImportSettings, area: Area, feedback: Feedback) -> _Plan:
        bands = chosen_bands(product, names)
        base = min(bands, key=lambda band: (band.is_panchromatic, band.layer.resolution))
        resolution = settings.resolution or base.layer.resolution
        check_present(product, bands, resolution)
        images = [open_band(product, band.layer, resolution) for band in bands]
        grid = _grid(images, images[bands.index(base)], settings.resolution)
        window, runs = area.on(replace(images[0], name=product.name, grid=grid), feedback)
        clouds = _open_clouds(product, resolution) if settings.mask_clouds else None
        return cls(product, settings, bands, images, clouds, grid, window, runs)

    def write(self, temporary_path: Path, path: str, download: Download, feedback: Feedback) -> ImportedProduct:
        is_virtual = temporary_path.suffix.lower() == ".vrt"
        if is_virtual:
            write_stack(self._virtual_stack(download), temporary_path, feedback)
        self._log_start(feedback)
        output = self._output(temporary_path)
        check_formats([] if is_virtual else [output], self.grid.cut(self.window), feedback)
        # The band with the fewest pixels is also decoded under the clouds, to count the pixels that have data.
        sizes = [image.grid.width * image.grid.height for image in self.images]
        positions = [int(np.argmin(sizes))] if is_virtual else range(len(sizes))
        weights = [min(sizes) / 4, *(sizes[position] for position in positions)]
        first, *steps = pass_feedback([output], feedback).parts(weights)
        masks = self._masks(first)
        tally = _Tally(int(np.argmin(sizes)))
        with closing(self._strips(download, dict(zip(positions, steps)), masks, tally)) as strips:
            if not is_virtual:
                write_bands(strips, self.grid.cut(self.window), output, feedback)
                write_true_colour_style(temporary_path, feedback.part(1, 1))
            elif self.clouds is not None:
                for _ in strips:
                    continue
        share = tally.clear / tally.measured if tally.measured and self.clouds is not None else None
        if self.clouds is not None or not is_virtual:
            self._log_result(tally, feedback)
        return ImportedProduct(path, self.product.name, self.product.date, tuple(output.band_names), share)

    def _output(self, temporary_path: Path) -> RasterOutput:
        """The counts are kept, with a scale and an offset. Only brightness temperature is not linear in them."""
        has_temperature = any(band.thermal_constants for band in self.bands)
        return RasterOutput(
            temporary_path,
            [band.name for band in self.bands],
            "float32" if has_temperature else "uint16",
            NODATA,
            units=[(1, 0) if band.thermal_constants else (band.scale, band.offset) for band in self.bands],
            compress=self.settings.compress,
            band_info=[replace(band.info, product="") if band.thermal_constants else band.info for band in self.bands],
        )

    def _masks(self, feedback: Feedback) -> _Masks:
        """A cloud just outside the window also has a buffer, so clouds are read in a larger window."""
        inside = kept = measured = None
        if self.runs is not None:
            inside = kept = measured = BitMask(self.window)
            for strip in strips_of(self.window):
                feedback.check()
                inside.set_rows(strip.row, paint(self.runs, strip))
        if self.clouds is None:
            return _Masks(measured, kept)
        across, down = (self.settings.cloud_buffer / abs(size) for size in self.grid.transform[1::4])
        around = self.window.grown(int(max(across, down)) + 1 if across else 0).overlap(self.grid.window)
        cloudy, seen = BitMask(around), BitMask(around)
        for strip, states in self._sky(self.clouds, around, feedback):
            cloudy.set_rows(strip.row, states == CLOUDY)
            seen.set_rows(strip.row, states >= CLEAR)
        cloudy = cloudy.buffered(across, down, feedback) if across else cloudy
        measured, kept = BitMask(self.window), BitMask(self.window)
        for strip in strips_of(self.window):
            has_data = seen.get(strip) if inside is None else seen.get(strip) & inside.get(strip)
            measured.set_rows(strip.row, has_data)
            kept.set_rows(strip.row, has_data & ~cloudy.get(strip))
        return _Masks(measured, kept)

    def _sky(self, clouds: Image | str, window: Window, feedback: Feedback) -> Iterator[Piece]:
        if isinstance(clouds, str):
            return burn_strips(read_cloud_polygons(clouds), self.grid, window, feedback)
        tables = sky_tables(self.product.cloud_type)
        return read_strips(clouds, self.grid, window, lambda block: sky_states(tables, block.raw), feedback, None, True)

    def _strips(
        self, download: Download, steps: dict[int, Feedback], masks: _Masks, tally: _Tally
    ) -> Generator[tuple[int, Window, np.ndarray], None, None]:
        """The position, place and values of each strip of each band. The places are in the output."""
        for position, feedback in steps.items():
            band, is_counted = self.bands[position], position == tally.position
            wanted = masks.measured if is_counted else masks.kept
            with ExitStack() as stack:
                image = stack.enter_context(seekable(self.images[position], download, feedback))
                strips = read_strips(image, self.grid, self.window, _counts, feedback, wanted)
                for strip, counts in stack.enter_context(closing(strips)):
                    values = counts if masks.kept is None else masks.kept.applied(counts, strip)
                    if is_counted:
                        tally.add(counts if masks.measured is None else masks.measured.applied(counts, strip), values)
                    place = Window(0, strip.row - self.window.row, strip.width, strip.height)
                    yield position, place, _brightness_temperature(values, band) if band.thermal_constants else values

    def _virtual_stack(self, download: Download) -> VirtualStack:
        obstacles = {
            "refer to the files inside this archive": download.needs_unpacking,
            "hold a cloud buffer": self.clouds is not None and self.settings.cloud_buffer > 0,
            "hold mask polygons": self.runs is not None,
            "hold the cloud polygons of this product": isinstance(self.clouds, str),
            "compute brightness temperature": any(band.thermal_constants for band in self.bands),
            "average pixels as this pixel size needs": any(
                resampler_for(each, self.grid).shrinks for each in self.images
            ),
        }
        for obstacle, applies in obstacles.items():
            if applies:
                raise InputError(f"A VRT cannot {obstacle}. Save the output as a GeoTIFF (.tif).")
        sources = []
        for band, image in zip(self.bands, self.images):
            stored = replace(
                image.bands[0], description=band.name, scale=band.scale, offset=band.offset, info=band.info
            )
            sources.append(VirtualBand(image, stored))
        mask = VirtualMask(self.clouds, self.product.cloud_type) if isinstance(self.clouds, Image) else None
        return VirtualStack.of(sources, self.grid.cut(self.window), mask)

    def _log_start(self, feedback: Feedback) -> None:
        product, size = self.product, f"{self.window.width:,} x {self.window.height:,} pixels"
        feedback.info(f"'{product.name}' is {product.title}, from {product.date}.")
        kind = "brightness" if any(band.thermal_constants for band in self.bands) else "surface"
        for units in dict.fromkeys(band.info.units for band in self.bands):
            names = [band.name for band in self.bands if band.info.units == units]
            quantity = f"{kind} temperature in kelvin" if units == KELVIN else units
            feedback.info(f"Importing {counted(len(names), 'band')} as {quantity}: {', '.join(names)}.")
        feedback.info(f"The image has {size} of {self.grid.transform[1]:g} m.")

    def _log_result(self, tally: _Tally, feedback: Feedback) -> None:
        name, buffer = self.product.name, self.settings.cloud_buffer
        if not tally.measured:
            feedback.warn(f"'{name}' has no data in this area, so the image is empty.")
        elif self.clouds is None:
            feedback.info("Clouds and their shadows were not masked.")
        else:
            source = public_name(self.clouds) if isinstance(self.clouds, str) else self.clouds.name
            around = f", with a buffer of {buffer:g} m" if buffer else ""
            feedback.info(
                f"Clear: {tally.clear / tally.measured:.1%} of the {counted(tally.measured, 'pixel')} with data. "
                f"The rest is masked from '{source}'{around}."
            )
            if self.product.unmarked:
                feedback.info(f"Not masked, because this product does not mark them: {self.product.unmarked}.")
            if not tally.clear:
                feedback.warn(
                    f"'{name}' has no clear pixel in this area, so the image is empty. "
                    f"Use another date, or turn off '{MASK_CLOUDS.title}'."
                )


@dataclass(frozen=True)
class _Masks:
    """None stands for every pixel."""

    measured: BitMask | None  # inside the area, and not fill according to the cloud band
    kept: BitMask | None  # also clear


@dataclass
class _Tally:
    """The pixels of one band that have data, before and after masking the clouds."""

    position: int
    measured: int = 0
    clear: int = 0

    def add(self, measured: np.ndarray, clear: np.ndarray) -> None:
        self.measured += int(np.count_nonzero(measured))
        self.clear += int(np.count_nonzero(clear))


def _plans(
    products: Sequence[Product], bands: object, settings: ImportSettings, area: Area, feedback: Feedback
) -> list[_Plan]:
    """The plans of the tiles that overlap the area. It is an error if none does."""
    if len(products) == 1:
        return [_Plan.of(products[0], bands, settings, area, feedback)]
    plans = _plans_inside(products, bands, settings, area, feedback.quiet())
    if not plans:
        raise OutsideError("None of the product's tiles overlaps the extent or mask. Check the area and its CRS.")
    return plans


def _plans_inside(
    products: Sequence[Product], bands: object, settings: ImportSettings, area: Area, feedback: Feedback
) -> list[_Plan]:
    plans = []
    for product in products:
        try:
            plans.append(_Plan.of(product, bands, settings, area, feedback))
        except OutsideError:
            feedback.warn(f"'{product.name}' lies outside the extent or mask, and was left out.")
    return plans


def _check_one(source: PathLike, names: Sequence[str]) -> None:
    if len(names) > 1:
        raise InputError(
            f"'{public_name(os.fspath(source))}' holds {len(names)} products or tiles: "
            f"{listed(map(public_name, names), maximum=5)}. Choose one of them, or use 'Import several products'."
        )


def _files(download: Download, products: Sequence[Product]) -> list[str]:
    """The files that no output may replace."""
    layers = [layer for each in products for layer in (each.clouds, *(band.layer for band in each.bands))]
    return (
        [download.archive]
        if download.archive
        else [download.path, *(f for each in layers for f in each.files.values())]
    )


def _open_clouds(product: Product, resolution: float) -> Image | str:
    path = product.clouds.file_for(resolution)
    if not path:
        raise InputError(
            f"'{product.name}' has no file for its cloud mask: '{product.clouds.expected}'. "
            f"Download that file, or turn off '{MASK_CLOUDS.title}'."
        )
    return path if product.cloud_type == "gml" else open_file(path, len(sky_tables(product.cloud_type)))


def _grid(images: Sequence[Image], base: Image, resolution: float | None) -> Grid:
    """The grid of a band file with this pixel size, or else a grid that covers the base band."""
    if resolution is None:
        return base.grid
    for image in (base, *images):
        if abs(image.grid.transform[1] / resolution - 1) < SAME_SIZE:
            return image.grid
    left, width, _, top, _, height = base.grid.transform
    lengths = base.grid.width * abs(width), base.grid.height * abs(height)
    columns, rows = (int(np.ceil(length / resolution - SAME_SIZE)) for length in lengths)
    return Grid(columns, rows, (left, resolution, 0.0, top, 0.0, float(np.sign(height)) * resolution), base.grid.crs)


def _counts(block: Block) -> np.ndarray:
    if block.unmasked is None and set(block.bands[0].nodata) == {(NODATA, NODATA)}:
        return block.raw[0]
    return block.raw[0] * block.valid()


def _brightness_temperature(counts: np.ndarray, band: ProductBand) -> np.ndarray:
    """T = K2 / ln(K1 / L + 1) for the radiance L, as in the Landsat Data Users Handbooks."""
    k1, k2 = band.thermal_constants or (0, 0)
    radiance = np.arange(2**16) * band.scale + band.offset
    table = np.where(radiance > 0, k2 / np.log(k1 / radiance + 1), NODATA).astype(np.float32)
    table[NODATA] = NODATA
    return table.take(counts)
