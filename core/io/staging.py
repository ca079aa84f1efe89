"""Outputs that appear whole or not at all."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

from ..errors import OutputError, listed
from .drafts import SCRATCH, Draft
from .image import PathLike

WRITE_REMEDY = "Check that the folder can be written to, that the disk has room, and that no program has the file open."
# GDAL and QGIS would take these for the new file's own statistics, overviews, mask, table or index.
SIDECARS = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".vat.dbf", ".vat.cpg", "-wal", "-shm")
SHAPEFILE_SIDECARS = (".prj", ".qpj", ".cpg", ".qix", ".sbn", ".sbx")
NOT_LAYERS = (".html", ".htm", ".npz", ".qml", ".qmd", ".qgz", ".qgs", ".hdr", ".tfw", ".pdf")


class Staging:
    """Each output is written in a hidden folder beside its final place, and all are moved in once all are whole."""

    def __init__(self, inputs: Iterable[PathLike]) -> None:
        self._inputs = [Path(path) for path in inputs]
        self._drafts: dict[Path, Draft] = {}

    def draft(self, final: PathLike) -> Path:
        """Where to write `final`. Ask before the work starts, so that a bad path is refused at once."""
        target = Path(os.path.realpath(final))
        self._refuse_clash(target)
        if target.is_dir():
            raise OutputError(f"'{final}' is a folder. Give the name of a file.")
        with write_errors(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists() and not os.access(target, os.W_OK):
                raise PermissionError(0, "the file is read-only")
            self._drafts[target] = Draft(target)
        return self._drafts[target].path

    def optional(self, final: PathLike | None) -> Path | None:
        return self.draft(final) if final else None

    def _refuse_clash(self, target: Path) -> None:
        if target in self._drafts:
            raise OutputError(f"Two outputs are both '{target}'. Give each its own name.")
        if target.exists() and any(path.exists() and target.samefile(path) for path in self._inputs):
            raise OutputError(f"The output '{target}' is also an input, and would be destroyed. Choose another name.")

    def _commit(self) -> None:
        moves = [move for target, draft in self._drafts.items() for move in self._moves(draft, target)]
        for path, uses in Counter(destination for _, destination in moves).items():
            if uses > 1:
                raise OutputError(f"Two outputs both need '{path}'. Give each its own name.")
        done: list[tuple[Path, Path]] = []
        try:
            for source, destination in moves:
                with write_errors(destination):
                    os.replace(source, destination)
                done.append((source, destination))
        except BaseException:
            self._undo(done)
            raise

    def _undo(self, done: list[tuple[Path, Path]]) -> None:
        try:
            for source, destination in reversed(done):
                os.replace(destination, source)
            for target, draft in self._drafts.items():
                if not target.exists() and draft.earlier(target).exists():
                    os.replace(draft.earlier(target), target)
        except OSError as cause:
            for draft in self._drafts.values():
                draft.holds_earlier = True
            folders = listed(str(draft.earlier(target).parent) for target, draft in self._drafts.items())
            raise OutputError(f"Cannot put the earlier files back: {cause.strerror}. Look in {folders}.") from cause

    def _moves(self, draft: Draft, target: Path) -> list[tuple[Path, Path]]:
        """Old sidecars out, the file itself in, new sidecars in: no moment pairs a file with another's sidecars."""
        new = {target.with_name(path.name): path for path in draft.sidecars()}
        old = {*new, *(target.with_name(target.name + suffix) for suffix in SIDECARS)}
        old |= {target.with_suffix(suffix) for suffix in SHAPEFILE_SIDECARS if target.suffix.lower() == ".shp"}
        style = target.with_suffix(".qml")
        if _owns_style(target, {*target.parent.iterdir(), *self._drafts} - old - {target}):
            old.add(style)
        else:
            old.discard(style)
            new.pop(style, None)
        for path in new:
            self._refuse_clash(path)
        with write_errors(target):
            draft.earlier(target).parent.mkdir()
        moves = [(path, draft.earlier(path)) for path in sorted(old) if path.exists()]
        if target.exists() and not _linked(target, draft.earlier(target)):
            moves.append((target, draft.earlier(target)))
        return [*moves, (draft.path, target), *((path, final) for final, path in new.items())]

    def _discard(self) -> None:
        for draft in self._drafts.values():
            draft.discard()


def scratch_file(draft: Path, name: str) -> Path:
    """A place for a step on the way to a draft. It is never committed."""
    with write_errors(draft):
        draft.with_name(SCRATCH).mkdir(exist_ok=True)
    return draft.with_name(SCRATCH) / name


def _linked(path: Path, link: Path) -> bool:
    """A hard link keeps the earlier file without its name ever being empty. FAT and some shares have none."""
    try:
        os.link(path, link)
    except OSError:
        return False
    return True


def style_mark(layer: Path) -> str:
    return f"Written by Thematica for the {layer.suffix.lower()} file"


def _owns_style(target: Path, other_files: Iterable[Path]) -> bool:
    """QGIS gives name.qml to every layer called name.*, so another layer's style must be left alone."""
    style = target.with_suffix(".qml")
    if target.suffix.lower() in NOT_LAYERS:
        return False
    if style.is_file() and style_mark(target).encode() in style.read_bytes():
        return True
    unstyled = NOT_LAYERS if style.exists() else (*NOT_LAYERS, ".csv")  # a table takes no harm from a map's style
    if target.suffix.lower() == ".csv" and not target.exists():  # it brings no style, and replaces no styled layer
        return False
    return all(path.suffix.lower() in unstyled for path in other_files if path.with_suffix(".qml") == style)


_transaction: ContextVar[Staging | None] = ContextVar("transaction", default=None)  # each thread has its own


@contextmanager
def staged(inputs: Iterable[PathLike]) -> Iterator[Staging]:
    """Commit the drafts if the block ends well, and otherwise leave everything as it was.

    Inside a `transaction`, the drafts wait for the end of that.
    """
    outer = _transaction.get()
    if outer:
        outer._inputs += map(Path, inputs)
    with nullcontext(outer) if outer else _committing(Staging(inputs)) as staging:
        yield staging


@contextmanager
def transaction(inputs: Iterable[PathLike]) -> Iterator[None]:
    """The outputs of every `staged` block in this thread appear together at the end. Until then, none can be read."""
    with _committing(Staging(inputs)) as staging:
        token = _transaction.set(staging)
        try:
            yield
        finally:
            _transaction.reset(token)


@contextmanager
def _committing(staging: Staging) -> Iterator[Staging]:
    try:
        yield staging
        staging._commit()
    finally:
        staging._discard()


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Refuse what `Staging.draft` would, and write nothing."""
    staging = Staging(inputs)
    try:
        for output in outputs:
            staging.draft(output)
    finally:
        staging._discard()


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise OutputError(f"Cannot write '{path.name}': {cause.strerror or cause}. {WRITE_REMEDY}") from cause


def write_text(draft: Path, text: str) -> None:
    with write_errors(draft):
        draft.write_bytes(text.encode())
