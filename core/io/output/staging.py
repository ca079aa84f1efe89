"""Outputs that appear whole or not at all."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path

from ...runtime.errors import OutputError, listed
from ..paths import PathLike
from . import containers
from .containers import Location
from .drafts import EARLIER, WRITE_REMEDY, TemporaryOutput, remove_abandoned, scratch_file, write_errors, write_text
from .sidecars import Sidecars, is_same_file

__all__ = [
    "WRITE_REMEDY",
    "Staging",
    "check_outputs",
    "scratch_file",
    "staged",
    "transaction",
    "write_errors",
    "write_text",
]

LOCK_RETRIES = 5
Move = tuple[Path, Path]


class Staging:
    """Each output is written in a temporary folder beside its final place, and all are moved in once all are whole.

    An input or output may be one layer of a file, as in "project.gpkg|layername=training".
    """

    def __init__(self, inputs: Iterable[PathLike]) -> None:
        self._inputs = [Location.of(path) for path in inputs]
        self._drafts: dict[Location, TemporaryOutput] = {}

    def temporary_path(self, final: PathLike) -> Path:
        """Where to write `final`. Ask before the work starts, so that a bad path is refused at once."""
        folder = Location.of(final).file.parent
        if all(target.file.parent != folder for target in self._drafts):
            remove_abandoned(folder)
        return self._reserve(final)

    def optional(self, final: PathLike | None) -> Path | None:
        return self.temporary_path(final) if final else None

    def _reserve(self, final: PathLike) -> Path:
        target = Location.of(final)
        if any(target.is_same(other) for other in self._drafts):
            raise OutputError(f"Two outputs are both '{target}'. Give each its own name.")
        with write_errors(target.file):
            if target.file.is_dir():
                raise OutputError(f"'{final}' is a folder. Give the name of a file.")
            self._refuse_input(target)
            if target.file.exists() and not os.access(target.file, os.W_OK):
                raise PermissionError(0, "the file is read-only")
            containers.check_target(target)
            target.file.parent.mkdir(parents=True, exist_ok=True)
            self._drafts[target] = TemporaryOutput(target.file)
        return self._drafts[target].path

    def _refuse_input(self, target: Location, draft: Path | None = None) -> None:
        same_file = (each for each in self._inputs if is_same_file(target.file, each.file))
        if any(containers.overlap(target, each, draft) for each in same_file):
            raise OutputError(f"The output '{target}' is also an input, and would be destroyed. Choose another name.")

    def _commit(self) -> None:
        """Moves can be undone, so they come first. Layers are then added to databases in SQL transactions."""
        moves: list[Move] = []
        additions: list[tuple[Location, Path]] = []
        for target, draft in self._drafts.items():
            self._refuse_input(target, draft.path)
            planned = {final: source for source, final in moves}
            with write_errors(target.file):
                arriving = containers.new_file(target, draft.path, planned.get(target.file))
                moves += self._moves(target, draft, arriving, planned)
            if arriving != draft.path:
                additions.append((target, draft.path))
        done: list[Move] = []
        try:
            for source, destination in moves:
                with write_errors(destination):
                    _move(source, destination)
                done.append((source, destination))
            containers.add_layers(additions)
        except BaseException:
            self._undo(done)
            raise

    def _moves(
        self, target: Location, draft: TemporaryOutput, arriving: Path | None, planned: dict[Path, Path]
    ) -> list[Move]:
        """Old sidecars out, the file itself in, new sidecars in: no moment pairs a file with another's sidecars."""
        file = target.file
        containers.keep_other_statistics(target, draft.path)
        changes = Sidecars(draft.path, [each.file for each in self._drafts], planned).changes(bool(target.layer))
        for path in () if containers.is_database(file) else (*changes.stale, *changes.new):
            self._refuse_input(Location(path))
        draft.earlier(file).parent.mkdir()
        moves = [*changes.backups, *((path, draft.earlier(path)) for path in changes.stale)]
        if arriving and file.exists() and not _linked(file, draft.earlier(file)):
            moves.append((file, draft.earlier(file)))
        moves += [(arriving, file)] if arriving else []
        return [*moves, *((path, final) for final, path in changes.new.items())]

    def _undo(self, done: list[Move]) -> None:
        try:
            for source, destination in reversed(done):
                os.replace(destination, source)
            for target, draft in self._drafts.items():
                if not target.file.exists() and draft.earlier(target.file).exists():
                    os.replace(draft.earlier(target.file), target.file)
        except OSError as cause:
            for draft in self._drafts.values():
                draft.holds_earlier = True
            folders = listed(str(draft.path.with_name(EARLIER)) for draft in self._drafts.values())
            raise OutputError(f"Cannot put the earlier files back: {cause.strerror}. Look in {folders}.") from cause

    def _discard(self) -> None:
        for draft in self._drafts.values():
            draft.discard()


def _move(source: Path, destination: Path) -> None:
    """On Windows, a virus scanner or a map that is being drawn can lock a file for a moment."""
    for _ in range(LOCK_RETRIES):
        with suppress(PermissionError):
            return os.replace(source, destination)
        time.sleep(0.1)
    return os.replace(source, destination)


def _linked(path: Path, link: Path) -> bool:
    """A hard link keeps the earlier file without its name ever being empty. FAT and some shares have none."""
    try:
        os.link(path, link)
    except OSError:
        return False
    return True


_transaction: ContextVar[Staging | None] = ContextVar("transaction", default=None)  # each thread has its own
Committer = Callable[[Callable[[], None]], None]


@contextmanager
def staged(inputs: Iterable[PathLike]) -> Iterator[Staging]:
    """Commit the drafts if the block ends well, and otherwise leave everything as it was.

    Inside a `transaction`, the drafts wait for the end of that.
    """
    outer = _transaction.get()
    if outer:
        outer._inputs += map(Location.of, inputs)
    with nullcontext(outer) if outer else _committing(Staging(inputs)) as staging:
        yield staging


@contextmanager
def transaction(inputs: Iterable[PathLike], committer: Committer | None = None) -> Iterator[None]:
    """The outputs of every `staged` block in this thread appear together at the end. Until then, none can be read.

    `committer` is given the commit to call, so that a host can close its own handles to the files first.
    """
    with _committing(Staging(inputs), committer) as staging:
        token = _transaction.set(staging)
        try:
            yield
        finally:
            _transaction.reset(token)


@contextmanager
def _committing(staging: Staging, committer: Committer | None = None) -> Iterator[Staging]:
    try:
        yield staging
        if committer:
            committer(staging._commit)
        else:
            staging._commit()
    finally:
        staging._discard()


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Refuse what `Staging.temporary_path` would, and write nothing."""
    staging = Staging(inputs)
    try:
        for output in outputs:
            staging._reserve(output)
    finally:
        staging._discard()
