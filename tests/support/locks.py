"""Windows' file locks, on Linux: a file that this process holds open cannot be renamed, replaced or deleted."""

import os
from contextlib import suppress

import pytest

HANDLES = "/proc/self/fd"


def open_files():
    found = set()
    for handle in os.listdir(HANDLES):
        with suppress(OSError):
            status = os.stat(f"{HANDLES}/{handle}")
            found.add((status.st_dev, status.st_ino))
    return found


def locking(function):
    def locked(*paths, **options):
        for path in paths:
            with suppress(FileNotFoundError):
                status = os.stat(path, dir_fd=options.get("dir_fd"))
                if (status.st_dev, status.st_ino) in open_files():
                    raise PermissionError(13, "The file is being used by another process", str(path))
        return function(*paths, **options)

    return locked


@pytest.fixture(autouse=True)
def windows_locks(monkeypatch):
    """Import this to run every test of a module with the locks."""
    if os.path.isdir(HANDLES):
        for name in ("replace", "rename", "unlink", "remove"):
            monkeypatch.setattr(os, name, locking(getattr(os, name)))
