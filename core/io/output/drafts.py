"""The temporary folder in which an output is written, and the removal of those that killed runs left."""

from __future__ import annotations

import secrets
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from osgeo import gdal

from ...runtime.errors import OutputError

WRITE_REMEDY = "Check that the folder can be written to, that the disk has room, and that no program has the file open."
PREFIX = ".thematica-"
SCRATCH, EARLIER = ".scratch", ".earlier"
OWNER = Path(SCRATCH, "owner")  # names the machine, and is locked for as long as the run lives


class TemporaryOutput:
    def __init__(self, target: Path) -> None:
        # Not tempfile.mkdtemp: on Windows it retries almost for ever in a read-only folder, and files keep
        # its private permissions after they are moved out.
        self.path = target.with_name(PREFIX + secrets.token_hex(5)) / target.name
        self.path.parent.mkdir()
        self.holds_earlier = False  # whether it may have the only copy of a replaced file
        self._held = ExitStack()
        with suppress(OSError):  # where files cannot be locked, the folder has no owner and is never cleared
            self.path.with_name(SCRATCH).mkdir()
            owner = self._held.enter_context((self.path.parent / OWNER).open("wb", buffering=0))
            _lock(owner)
            owner.write(_machine())

    def earlier(self, replaced: Path) -> Path:
        """Where a replaced file waits, in case the commit has to be undone."""
        return self.path.with_name(EARLIER) / replaced.name

    def discard(self) -> None:
        self._held.close()
        if not self.holds_earlier:
            shutil.rmtree(self.path.parent, ignore_errors=True)


def target_of(draft: Path) -> Path:
    return draft.parent.with_name(draft.name)


def written_with(draft: Path) -> list[Path]:
    """The sidecars that were written beside a draft."""
    return sorted(path for path in draft.parent.iterdir() if path.name not in (draft.name, SCRATCH, EARLIER))


def scratch_file(draft: Path, name: str) -> Path:
    """A place for an intermediate file. It is never committed."""
    with write_errors(draft):
        draft.with_name(SCRATCH).mkdir(exist_ok=True)
    return draft.with_name(SCRATCH) / name


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise OutputError(f"Cannot write '{path.name}': {cause.strerror or cause}. {WRITE_REMEDY}") from cause


def write_text(draft: Path, text: str) -> None:
    with write_errors(draft):
        draft.write_bytes(text.encode())


def close_dataset(dataset: gdal.Dataset | None) -> None:
    """A traceback can keep a dataset alive, and on Windows its file locked. `Close` is new in GDAL 3.8."""
    if dataset is not None:
        getattr(type(dataset), "Close", dataset.__swig_destroy__)(dataset)


@contextmanager
def closing_dataset(dataset: gdal.Dataset) -> Iterator[gdal.Dataset]:
    try:
        yield dataset
    finally:
        close_dataset(dataset)


def remove_abandoned(folder: Path) -> None:
    with suppress(PermissionError):  # a drop folder can be written to, but not listed
        for each in list(folder.glob(f"{PREFIX}*")):
            if _is_abandoned(each):
                shutil.rmtree(each, ignore_errors=True)


def _is_abandoned(folder: Path) -> bool:
    """Not every share carries locks between machines, so another machine's folder is never judged."""
    try:
        with (folder / OWNER).open("r+b", buffering=0) as owner:
            _lock(owner)
            return owner.read() == _machine() and not any(folder.glob(f"{EARLIER}/*"))
    except OSError:
        return False


def _machine() -> bytes:
    return f"{socket.gethostname()}\n".encode(errors="replace")


def _lock(file: BinaryIO) -> None:
    """Fails if any thread or process holds the lock. The system lets go of it when its holder dies."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
