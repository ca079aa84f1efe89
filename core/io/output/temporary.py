"""Temporary files: the folder in which an output is written, helpers for writing there, and cleaning up.

An output `folder/map.tif` is first written as `folder/.thematica-XXXX/map.tif`. This is its temporary path.
"""

from __future__ import annotations

import secrets
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from osgeo import gdal

from ...runtime.errors import OutputError
from ..gdal_calls import gdal_errors

WRITE_REMEDY = "Check that the folder can be written to, that the disk has room, and that no program has the file open."
FOLDER_PREFIX = ".thematica-"
SCRATCH = ".scratch"  # the subfolder for intermediate files
EARLIER = ".earlier"  # the subfolder for the files that the output replaces
OWNER = Path(SCRATCH, "owner")  # contains the name of the computer, and is locked until the run ends


class TemporaryOutput:
    """The temporary folder of one output. It is beside the target, so that the output can be moved in one step."""

    def __init__(self, target: Path) -> None:
        # tempfile.mkdtemp is not suitable. On Windows it retries almost endlessly in a read-only folder,
        # and files keep its private permissions after they are moved out.
        self.path = target.with_name(FOLDER_PREFIX + secrets.token_hex(5)) / target.name
        self.path.parent.mkdir()
        self.holds_earlier = False  # whether it may have the only copy of a replaced file
        self._open_files = ExitStack()
        with suppress(OSError):  # where files cannot be locked, the folder has no owner and no other run removes it
            self.path.with_name(SCRATCH).mkdir()
            owner = self._open_files.enter_context((self.path.parent / OWNER).open("wb", buffering=0))
            _lock(owner)
            owner.write(_machine())

    def earlier(self, replaced: Path) -> Path:
        """Where a replaced file is kept, so that the commit can be undone."""
        return self.path.with_name(EARLIER) / replaced.name

    def discard(self) -> None:
        self._open_files.close()
        if not self.holds_earlier:
            shutil.rmtree(self.path.parent, ignore_errors=True)


def target_of(temporary: Path) -> Path:
    """The final path of an output."""
    return temporary.parent.with_name(temporary.name)


def written_with(temporary: Path) -> list[Path]:
    """The sidecar files that were written beside a temporary output."""
    return sorted(path for path in temporary.parent.iterdir() if path.name not in (temporary.name, SCRATCH, EARLIER))


def scratch_file(temporary: Path, name: str) -> Path:
    """The path for an intermediate file of an output. The file is deleted when the run ends."""
    with write_errors(temporary):
        temporary.with_name(SCRATCH).mkdir(exist_ok=True)
    return temporary.with_name(SCRATCH) / name


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Convert an error of the operating system to `OutputError`."""
    try:
        yield
    except OSError as cause:
        raise OutputError(f"Cannot write '{path.name}': {cause.strerror or cause}. {WRITE_REMEDY}") from cause


def gdal_write_errors(path: Path) -> AbstractContextManager[None]:
    """Convert an error of GDAL to `OutputError`."""
    return gdal_errors(f"Cannot write '{path.name}'", WRITE_REMEDY, OutputError)


def write_text(temporary: Path, text: str) -> None:
    with write_errors(temporary):
        temporary.write_bytes(text.encode())


def close_dataset(dataset: gdal.Dataset | None) -> None:
    """Close it now. A traceback can keep a dataset open, and Windows then keeps its file locked."""
    # `Close` is new in GDAL 3.8.
    if dataset is not None:
        getattr(type(dataset), "Close", dataset.__swig_destroy__)(dataset)


@contextmanager
def closing_dataset(dataset: gdal.Dataset) -> Iterator[gdal.Dataset]:
    try:
        yield dataset
    finally:
        close_dataset(dataset)


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary folders of runs that were killed."""
    with suppress(PermissionError):  # some folders can be written to, but not listed
        for each in list(folder.glob(f"{FOLDER_PREFIX}*")):
            if _is_abandoned(each):
                shutil.rmtree(each, ignore_errors=True)


def _is_abandoned(folder: Path) -> bool:
    """Locks do not work between computers on every network drive, so another computer's folder is always kept."""
    try:
        with (folder / OWNER).open("r+b", buffering=0) as owner:
            _lock(owner)
            return owner.read() == _machine() and not any(folder.glob(f"{EARLIER}/*"))
    except OSError:
        return False


def _machine() -> bytes:
    return f"{socket.gethostname()}\n".encode(errors="replace")


def _lock(file: BinaryIO) -> None:
    """Fails if any thread or process holds the lock. The system releases the lock when its process ends."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
