"""The hidden folder in which an output is written, and the clearing of those that killed runs left."""

from __future__ import annotations

import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

PREFIX = ".thematica-"
SCRATCH, EARLIER = ".scratch", ".earlier"
OWNER = Path(SCRATCH, "owner")  # names the machine, and is locked for as long as the run lives


class Draft:
    def __init__(self, target: Path) -> None:
        for folder in list(target.parent.glob(f"{PREFIX}*")):
            if _is_abandoned(folder):
                shutil.rmtree(folder, ignore_errors=True)
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=target.parent), target.name)
        self.holds_earlier = False  # whether it may have the only copy of a replaced file
        self._held = ExitStack()
        with suppress(OSError):  # where files cannot be locked, the folder has no owner and is never cleared
            self.path.with_name(SCRATCH).mkdir()
            owner = self._held.enter_context((self.path.parent / OWNER).open("wb", buffering=0))
            _lock(owner)
            owner.write(_machine())

    def sidecars(self) -> list[Path]:
        return [path for path in self.path.parent.iterdir() if path.name not in (self.path.name, SCRATCH, EARLIER)]

    def earlier(self, replaced: Path) -> Path:
        """Where a replaced file waits, in case the commit has to be undone."""
        return self.path.with_name(EARLIER) / replaced.name

    def discard(self) -> None:
        self._held.close()
        if not self.holds_earlier:
            shutil.rmtree(self.path.parent, ignore_errors=True)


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
