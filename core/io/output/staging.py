"""Staging: outputs are written to temporary paths, and then committed (moved into place) together or not at all."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path

from ...runtime.errors import OutputError, listed
from ...runtime.feedback import Feedback
from ..paths import PathLike, as_path
from . import containers
from .containers import Location
from .sidecars import Sidecars, is_same_file
from .temporary import EARLIER, TemporaryOutput, remove_abandoned, write_errors

LOCK_RETRIES = 5
Move = tuple[Path, Path]  # the source and the destination
Committer = Callable[[Callable[[], None]], None]

_transaction: ContextVar[Staging | None] = ContextVar("transaction", default=None)  # each thread has its own


class Staging:
    """The outputs of one run. Each is written in a temporary folder, and they are moved when all are complete.

    An input or output may be one layer of a file, as in "project.gpkg|layername=training".
    """

    def __init__(self, inputs: Iterable[PathLike], feedback: Feedback | None = None) -> None:
        self._feedback = feedback  # copying a large layer into a database can be cancelled
        self._inputs = [Location.of(path) for path in inputs]
        self._outputs: dict[Location, TemporaryOutput] = {}

    def temporary_path(self, final: PathLike) -> Path:
        """Where to write `final`. Call this before the work starts, so that a bad path is refused at once."""
        folder = _output_location(final).file.parent
        if all(target.file.parent != folder for target in self._outputs):
            remove_abandoned(folder)
        return self._reserve(final)

    def optional(self, final: PathLike | None) -> Path | None:
        """As `temporary_path`, for an output that the user may skip."""
        return self.temporary_path(final) if final is not None and is_requested(final) else None

    def _reserve(self, final: PathLike) -> Path:
        target = _output_location(final)
        if any(target.is_same(other) for other in self._outputs):
            raise same_destination_error(target)
        with write_errors(target.file):
            if target.file.is_dir():
                raise OutputError(f"'{final}' is a folder. Give the name of a file.")
            self._refuse_input(target)
            if target.file.exists() and not os.access(target.file, os.W_OK):
                raise PermissionError(0, "the file is read-only")
            containers.check_target(target)
            target.file.parent.mkdir(parents=True, exist_ok=True)
            self._outputs[target] = TemporaryOutput(target.file)
        return self._outputs[target].path

    def _refuse_input(self, target: Location, temporary: Path | None = None) -> None:
        same_file = (each for each in self._inputs if is_same_file(target.file, each.file))
        if any(containers.overlap(target, each, temporary) for each in same_file):
            raise OutputError(f"The output '{target}' is also an input, and would be destroyed. Choose another name.")

    def _commit(self) -> None:
        """First move the files, which can be undone. Then add layers to databases, in SQL transactions."""
        moves: list[Move] = []
        additions: list[tuple[Location, Path]] = []
        for target, output in self._outputs.items():
            self._refuse_input(target, output.path)
            planned = {final: source for source, final in moves}
            with write_errors(target.file):
                new_file = containers.new_file(target, output.path, planned.get(target.file))
                moves += self._moves(target, output, new_file, planned)
            if new_file != output.path:
                additions.append((target, output.path))
        done: list[Move] = []
        try:
            for source, destination in moves:
                with write_errors(destination):
                    _move(source, destination)
                done.append((source, destination))
            containers.add_layers(additions, self._feedback)
        except BaseException:
            self._undo(done)
            raise

    def _moves(
        self, target: Location, output: TemporaryOutput, new_file: Path | None, planned: dict[Path, Path]
    ) -> list[Move]:
        """Move the old sidecars away, then the new file into place, and then the new sidecars.

        In this order, the old file never has new sidecars, and the new file never has old ones.
        """
        file = target.file
        containers.keep_other_statistics(target, output.path)
        changes = Sidecars(output.path, [each.file for each in self._outputs], planned).changes(bool(target.layer))
        if not containers.is_database(file):
            for path in (*changes.stale, *changes.new):
                self._refuse_input(Location(path))
        output.earlier(file).parent.mkdir()
        moves = [*changes.backups, *((path, output.earlier(path)) for path in changes.stale)]
        if new_file and file.exists() and not _linked(file, output.earlier(file)):
            moves.append((file, output.earlier(file)))
        if new_file:
            moves.append((new_file, file))
        return [*moves, *((path, final) for final, path in changes.new.items())]

    def _undo(self, done: list[Move]) -> None:
        try:
            for source, destination in reversed(done):
                os.replace(destination, source)
            for target, output in self._outputs.items():
                if not target.file.exists() and output.earlier(target.file).exists():
                    os.replace(output.earlier(target.file), target.file)
        except OSError as cause:
            for output in self._outputs.values():
                output.holds_earlier = True
            folders = listed(str(output.path.with_name(EARLIER)) for output in self._outputs.values())
            raise OutputError(f"Cannot restore the earlier files: {cause.strerror}. Look in {folders}.") from cause

    def _discard(self) -> None:
        for output in self._outputs.values():
            output.discard()


@contextmanager
def staged(inputs: Iterable[PathLike], feedback: Feedback | None = None) -> Iterator[Staging]:
    """Commit the outputs if the block ends without an error. Otherwise, leave all files as they were.

    Inside a `transaction`, the outputs are committed when the transaction ends.
    """
    outer = _transaction.get()
    if outer:
        outer._inputs += map(Location.of, inputs)
    with nullcontext(outer) if outer else _committing(Staging(inputs, feedback)) as staging:
        yield staging


@contextmanager
def transaction(
    inputs: Iterable[PathLike], committer: Committer | None = None, feedback: Feedback | None = None
) -> Iterator[None]:
    """The outputs of every `staged` block in this thread appear together at the end. Until then, none can be read.

    `committer` receives the function that commits, so that QGIS can close the files before it calls that function.
    """
    with _committing(Staging(inputs, feedback), committer) as staging:
        token = _transaction.set(staging)
        try:
            yield
        finally:
            _transaction.reset(token)


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise the error that `Staging.temporary_path` would raise for any of these outputs. No output is written."""
    staging = Staging(inputs)
    try:
        for output in outputs:
            staging._reserve(output)
    finally:
        staging._discard()


def is_requested(path: object) -> bool:
    """Whether an optional output was asked for. Raises `OutputError` if the value is not a path."""
    return path is not None and path is not False and bool(as_path(path, "output", OutputError))


def same_destination_error(destination: object) -> OutputError:
    return OutputError(f"Two outputs have the same destination, '{destination}'. Give each its own name.")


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


def _output_location(path: object) -> Location:
    text = as_path(path, "output", OutputError)
    if not text or "\0" in text:
        raise OutputError(f"{text!r} is not a valid path for an output. Give the name of a file.")
    return Location.of(text)


def _move(source: Path, destination: Path) -> None:
    """Retry, because on Windows a virus scanner or a map that is being drawn can lock a file for a moment."""
    for _ in range(LOCK_RETRIES):
        with suppress(PermissionError):
            return os.replace(source, destination)
        time.sleep(0.1)
    return os.replace(source, destination)


def _linked(path: Path, link: Path) -> bool:
    """Try to keep a file as a hard link, so that its path is never absent. FAT and some network drives cannot."""
    try:
        os.link(path, link)
    except OSError:
        return False
    return True
