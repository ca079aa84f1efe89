"""Large compressed TIFFs that are stored in one strip, or in one strip per band.

For any window of such a file, GDAL decodes the whole strip, in one call that cannot be cancelled. So DEFLATE is
decoded here, a few rows at a time. Other compressions are left to GDAL, but decoded only once.
"""

from __future__ import annotations

import os
import threading
import weakref
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal

from ...data.grid import Window
from ...runtime.cache import Cache
from ...runtime.feedback import Feedback
from ...runtime.parallel import core_count, result_of, started
from ..gdal_calls import gdal_errors, open_raster
from .memory import stored_type
from .storage import READ_REMEDY

MIN_BYTES = 2**24  # a smaller image is decoded in a moment
CHUNK_ROWS = 16
READ_BYTES = 2**17
MAX_DEFLATE_RATIO = 1032  # the limit of the format
MAX_CHECKPOINTS = 128  # per image. Each takes about 100 kB.
CHECKPOINT_BYTES = 2**21  # the minimum of decoded bytes between two of them
RECENT_BYTES_PER_CORE = 2**24  # a window. The latest chunks are kept, because other threads read them next.


class _Checkpoint(NamedTuple):
    """Decoding can start again from here."""

    chunk: int
    position: int  # in the file
    decoder: Any

    def copy(self) -> _Checkpoint:
        return self._replace(decoder=self.decoder.copy())


class _Decoding:
    """What the readers of one image share. The keys are the positions of strips, and of their chunks."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.turns: dict[int, threading.Lock] = {}
        self.reached: dict[int, _Checkpoint] = {}
        self.checkpoints: dict[tuple[int, int], _Checkpoint] = {}
        self.recent: Callable[[], Cache[bytes] | None] = lambda: None  # it goes with the last reader
        self.whole: dict[int, Future[np.ndarray]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker of a cluster starts with nothing."""
        return _Decoding, ()


@dataclass(frozen=True)
class SingleStrip:
    """How the pixels of such a file are stored."""

    shape: tuple[int, int, int]  # the rows, columns and bands of a strip
    dtype: str
    ranges: tuple[tuple[int, int], ...]  # the start and the end of each strip in the file
    predictor: int | None  # None if only GDAL can decode it
    decoding: _Decoding = field(default_factory=_Decoding, compare=False, repr=False)

    @property
    def row_bytes(self) -> int:
        return self.shape[1] * self.shape[2] * np.dtype(self.dtype).itemsize

    @property
    def spacing(self) -> int:
        """The number of chunks between two checkpoints."""
        rows = max(self.shape[0] * len(self.ranges) // MAX_CHECKPOINTS, CHECKPOINT_BYTES // self.row_bytes)
        return rows // CHUNK_ROWS + 1


def single_strip(dataset: gdal.Dataset, path: str) -> SingleStrip | None:
    """None for any other kind of storage."""
    first = dataset.GetRasterBand(1)
    height, width, count, dtype = dataset.RasterYSize, dataset.RasterXSize, dataset.RasterCount, stored_type(first)
    image_bytes = height * width * count * dtype.itemsize
    if dataset.GetDriver().ShortName != "GTiff" or image_bytes < MIN_BYTES:
        return None
    # GDAL presents one strip of bytes as blocks of one row, of which only the first has an offset.
    is_split = first.GetBlockSize() == [width, 1] and dtype.itemsize == 1
    if not (first.GetBlockSize() == [width, height] or (is_split and _has_only_first_block(first))):
        return None
    # Open it without its .aux.xml file, whose metadata may be that of an earlier file of this name.
    structure = gdal.OpenEx(path, gdal.OF_RASTER, sibling_files=[os.path.basename(path)]).GetMetadata("IMAGE_STRUCTURE")
    # GDAL computes a mask of NODATA_VALUES from the pixels, and would decode the strip again for each window of it.
    if "COMPRESSION" not in structure or first.GetMaskFlags() == gdal.GMF_PER_DATASET | gdal.GMF_NODATA:
        return None
    strips = 1 if structure.get("INTERLEAVE") == "PIXEL" else count
    ranges = []
    for band in map(dataset.GetRasterBand, range(1, strips + 1)):
        start, size = (int(band.GetMetadataItem(f"BLOCK_{key}_0_0", "TIFF") or 0) for key in ("OFFSET", "SIZE"))
        ranges.append((start, start + size))
    is_plain = (
        structure["COMPRESSION"] == "DEFLATE"
        and path in (dataset.GetFileList() or ())  # and not a subdataset
        and all(MAX_DEFLATE_RATIO * (end - start) >= image_bytes // strips for start, end in ranges)  # not sparse
        and _has_zlib_header(path, ranges[0][0])
        and "SOURCE_COLOR_SPACE" not in structure
        and not first.GetMetadataItem("NBITS", "IMAGE_STRUCTURE")
    )
    predictor = int(structure.get("PREDICTOR", 1)) if is_plain else None
    return SingleStrip((height, width, count // strips), dtype.name, tuple(ranges), predictor)


def _has_zlib_header(path: str, position: int) -> bool:
    """A TIFF may store the bits of each byte in reverse order, which GDAL's metadata does not show."""
    file = gdal.VSIFOpenL(path, "rb")
    try:
        gdal.VSIFSeekL(file, position, 0)
        return any(byte & 0x0F == zlib.DEFLATED for byte in gdal.VSIFReadL(1, 1, file) or b"")
    finally:
        gdal.VSIFCloseL(file)


def _has_only_first_block(band: gdal.Band) -> bool:
    offsets = (band.GetMetadataItem(f"BLOCK_OFFSET_0_{row}", "TIFF") for row in range(band.YSize))
    return bool(next(offsets)) and not any(offsets)


class StripReader:
    """Reads windows in one thread. Call it inside `gdal_errors`, and close it.

    The readers of an image take turns to advance one decoder, so a pass from the top down decodes each row once.
    """

    def __init__(self, strip: SingleStrip, path: str, name: str, feedback: Feedback) -> None:
        self._strip, self._path, self._name, self._feedback = strip, path, name, feedback
        self._shared = strip.decoding
        self._file: Any = None
        with self._shared.lock:
            self._recent = self._shared.recent() or Cache[bytes](RECENT_BYTES_PER_CORE * (core_count() + 1))
            self._shared.recent = weakref.ref(self._recent)

    def read(self, numbers: Sequence[int], window: Window, step: int, out: np.ndarray) -> None:
        """Fill the (bands, height, width) array, as `Image.reduced(step)` describes."""
        source = window.scaled(step)
        rows = np.arange(source.row + step // 2, source.row + source.height, step)
        columns = slice(source.column + step // 2, source.column + source.width, step)
        for chunk in np.unique(rows // CHUNK_ROWS).tolist():
            first, last = rows.searchsorted([chunk * CHUNK_ROWS, (chunk + 1) * CHUNK_ROWS]).tolist()
            within, values = slice(rows[first] % CHUNK_ROWS, rows[last - 1] % CHUNK_ROWS + 1, step), {}
            for plane, number in zip(out, numbers):
                strip, band = divmod(number - 1, self._strip.shape[2])
                if strip not in values:
                    values[strip] = self._rows(strip, chunk, within)
                plane[first:last] = values[strip][band, :, columns]

    def close(self) -> None:
        if self._file is not None:
            gdal.VSIFCloseL(self._file)
            self._file = None

    def _rows(self, strip: int, chunk: int, within: slice) -> np.ndarray:
        """The (bands, rows, columns) values of some rows of a chunk."""
        if self._strip.predictor is None:
            return self._whole(strip)[:, chunk * CHUNK_ROWS :][:, within]
        stored = np.frombuffer(self._inflated(strip, chunk), np.uint8).reshape(-1, self._strip.row_bytes)[within]
        (_, width, bands), dtype = self._strip.shape, np.dtype(self._strip.dtype)
        if self._strip.predictor == 3:  # differences of bytes. A row has the highest bytes of all its values first.
            parts = stored.reshape(len(stored), -1, bands).cumsum(1, np.uint8).reshape(-1, dtype.itemsize, width, bands)
            return parts.transpose(3, 0, 2, 1).copy().view(dtype.newbyteorder(">"))[..., 0]
        unsigned = np.dtype(f"u{dtype.itemsize}")
        in_file = unsigned.newbyteorder(">" if self._bytes_at(0, 2) == b"MM" else "<")
        values = np.ascontiguousarray(stored).view(in_file).reshape(-1, width, bands)
        values = values.transpose(2, 0, 1).astype(unsigned, order="C")
        if self._strip.predictor == 2:  # differences of values
            values.cumsum(2, unsigned, values)
        return values.view(dtype)

    def _whole(self, strip: int) -> np.ndarray:
        """GDAL decodes in another thread, so that a cancelled run does not wait for it."""
        with self._shared.lock:
            if strip not in self._shared.whole:
                self._shared.whole[strip] = started(partial(self._decode, strip))
        return result_of(self._shared.whole[strip], self._feedback)

    def _decode(self, strip: int) -> np.ndarray:
        height, width, bands = self._strip.shape
        with gdal_errors(f"Cannot read '{self._name}'", READ_REMEDY):
            values = open_raster(self._path).ReadAsArray(band_list=[strip * bands + n for n in range(1, bands + 1)])
            return values.reshape(bands, height, width).view(self._strip.dtype)

    def _inflated(self, strip: int, chunk: int) -> bytes:
        """The stored bytes of a chunk."""
        shared, (start, end), spacing = self._shared, self._strip.ranges[strip], self._strip.spacing
        if data := self._recent.get((strip, chunk)):
            return data
        with shared.turns.setdefault(strip, threading.Lock()):
            if data := self._recent.get((strip, chunk)):  # another reader has just passed it
                return data
            above = (shared.checkpoints.get((strip, each)) for each in range(chunk - chunk % spacing, 0, -spacing))
            at = next(filter(None, above), None) or _Checkpoint(0, start, zlib.decompressobj())
            reached = shared.reached.pop(strip, None)
            at = reached if reached and at.chunk <= reached.chunk <= chunk else at.copy()
            while True:
                self._feedback.check()
                data, at = self._next_chunk(at, end)
                self._recent.put((strip, at.chunk - 1), data, len(data))
                if at.chunk % spacing == 0:
                    shared.checkpoints[strip, at.chunk] = at.copy()
                if at.chunk > chunk:
                    shared.reached[strip] = at
                    return data

    def _next_chunk(self, at: _Checkpoint, end: int) -> tuple[bytes, _Checkpoint]:
        rows_left = self._strip.shape[0] - at.chunk * CHUNK_ROWS
        size = min(CHUNK_ROWS, rows_left) * self._strip.row_bytes
        data, position = self._inflate(at.decoder, at.position, end, size)
        is_complete = len(data) == size
        # Only the end of the stream verifies the checksum, and damage can move that end far past the last row.
        while is_complete and rows_left <= CHUNK_ROWS and not at.decoder.eof:
            self._feedback.check()
            surplus, position = self._inflate(at.decoder, position, end, READ_BYTES)
            is_complete = bool(surplus) or at.decoder.eof
        if not is_complete:
            raise RuntimeError("the file ends early or is damaged")
        return data, _Checkpoint(at.chunk + 1, position, at.decoder)

    def _inflate(self, decoder: Any, position: int, end: int, size: int) -> tuple[bytes, int]:
        """The next `size` bytes, or fewer at the end, and the new position in the file."""
        missing, parts = size, []
        while missing and not decoder.eof:
            data = self._bytes_at(position, min(READ_BYTES, end - position))
            try:
                parts.append(decoder.decompress(data, missing))
            except zlib.error as cause:
                raise RuntimeError("the compressed pixels are damaged") from cause
            if not data and not parts[-1]:
                break
            position += len(data) - len(decoder.unconsumed_tail)
            missing -= len(parts[-1])
        return b"".join(parts), position

    def _bytes_at(self, position: int, size: int) -> bytes:
        self._file = self._file or gdal.VSIFOpenL(self._path, "rb")
        if self._file is None:
            raise RuntimeError("the file cannot be opened")
        gdal.VSIFSeekL(self._file, position, 0)
        return gdal.VSIFReadL(1, size, self._file) or b""
