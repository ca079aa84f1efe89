"""Keeping the vertices of a very large layer in a temporary file, so that memory does not grow with them."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Sequence
from tempfile import SpooledTemporaryFile, gettempdir
from threading import Lock
from typing import Any

from ...runtime.errors import OutputError

MEMORY_BYTES = 2**24  # of one spool
LISTED_BYTES = 2**26  # of geometries, which are faster to read from a list


class Spool:
    """Bytes that are appended first, and then read by any thread. The file is deleted with the object."""

    def __init__(self) -> None:
        self._file, self._lock = SpooledTemporaryFile(MEMORY_BYTES), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as cause:
            raise OutputError(
                f"Cannot store the geometries in the temporary folder '{gettempdir()}': {cause.strerror}. "
                "Check that its disk has room."
            ) from cause

    def read(self, start: int, stop: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)


class Geometries(Sequence[bytes]):
    """The WKB of a layer's features. Those after the first `LISTED_BYTES` are spooled."""

    def __init__(self) -> None:
        self._listed: list[bytes] = []
        self._listed_bytes, self._spool, self._offsets = 0, Spool(), array("q", [0])

    def append(self, wkb: bytes) -> None:
        if self._listed_bytes < LISTED_BYTES:
            self._listed.append(wkb)
            self._listed_bytes += len(wkb)
        else:
            self._spool.append(wkb)
            self._offsets.append(self._offsets[-1] + len(wkb))

    def finished(self) -> Sequence[bytes]:
        """A plain list, unless some are spooled."""
        return self if len(self._offsets) > 1 else self._listed

    def __len__(self) -> int:
        return len(self._listed) + len(self._offsets) - 1

    def __getitem__(self, position: Any) -> Any:
        found = range(len(self))[position]
        if isinstance(found, range):
            return [self[each] for each in found]
        spooled = found - len(self._listed)
        return self._listed[found] if spooled < 0 else self._spool.read(*self._offsets[spooled : spooled + 2])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # a Dask worker cannot reach the file
