"""The block engine on a Dask cluster. Workers read their own windows, and only results pass through the client."""

from __future__ import annotations

import math
import os
import pkgutil
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from ...data.grid import Window
from ...runtime.errors import InputError, ThematicaError, counted
from ...runtime.feedback import Feedback, running
from .engine import Layout, map_blocks
from .image import Image

CELLS_PER_TASK = 4  # a task has an overhead of several milliseconds, and a cell takes only tens of milliseconds
CONNECT_SECONDS = 10
POLL_SECONDS = 0.2
PACKAGE = __name__.partition(".")[0]
METADATA = (PACKAGE, "metadata.txt")  # every release has it, and the standard library can read it


@dataclass(frozen=True)
class _Job:
    images: Sequence[Image]
    work: Callable[..., Any]
    layout: Layout
    halo: int

    def run(self, cells: Sequence[Window]) -> tuple[list[tuple[Window, Any]], list[str]]:
        """Return the results and any warnings. It uses one thread, because a worker runs several tasks at once."""
        with running(Feedback(on_warning=len)) as feedback:
            work = partial(self.work, feedback)
            results = map_blocks(self.images, work, feedback, self.layout, cells, self.halo, 1)
            return list(results), feedback.warnings


def map_blocks_on_cluster(
    address: str,
    images: Sequence[Image],
    work: Callable[..., Any],
    feedback: Feedback,
    layout: Layout,
    cells: Sequence[Window],
    halo: int,
) -> Generator[tuple[Window, Any], None, None]:
    """As `map_blocks`, but `work` takes a worker's `Feedback` before the blocks, and Dask must be able to send it."""
    for image in images:
        image.check_on_disk("A Dask worker")
    located = [
        replace(image, path=os.path.abspath(image.path)) if os.path.exists(image.path) else image for image in images
    ]
    step = 1 if layout.shares_cells else CELLS_PER_TASK
    batches = (cells[start : start + step] for start in range(0, len(cells), step))
    count = math.ceil(len(cells) / step)

    # Dask sends the code of a nested function, so a worker that joins later can report any version.
    def run(job: _Job, batch: Sequence[Window]) -> tuple[bytes | None, Any]:
        return pkgutil.get_data(*METADATA), job.run(batch)

    with _connected(address, feedback) as client:
        # A task's result, unlike scattered data, is made again if the worker that holds it dies.
        job = client.submit(replace, _Job(located, work, layout, halo), pure=False)
        pending: deque[Any] = deque()
        ahead = 0
        for done in range(count):
            if done % 16 == 0:  # workers can join and leave
                ahead = 2 * max(1, sum(client.nthreads().values()))
            more = list(islice(batches, max(0, ahead - len(pending))))
            pending.extend(client.submit(run, job, batch, pure=False) for batch in more)
            metadata, (results, warnings) = _awaited(pending.popleft(), client, address, feedback)
            _check_version("a Dask worker", metadata)
            for warning in warnings:
                feedback.warn(warning)
            feedback.progress((done + 1) / count)
            yield from results


@contextmanager
def _connected(address: str, feedback: Feedback) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as cause:
        raise InputError(
            'A cluster needs Dask in this Python. Install it with: python -m pip install "dask[distributed]"'
        ) from cause
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as cause:
        raise InputError(
            f"Cannot reach a Dask scheduler at '{address}'. Check the address, and that the scheduler is running."
        ) from cause
    with client:
        count = _check_versions(client, address)
        workers = counted(count, "Dask worker")
        feedback.info(f"Mapping on {workers}." if count else "Waiting for a Dask worker to join.")
        yield client


def _check_versions(client: Any, address: str) -> int:
    """Check the versions on the scheduler and on every worker, and return the number of workers."""
    workers = client.run(pkgutil.get_data, *METADATA, on_error="ignore")
    _check_version(f"the scheduler at {address}", client.run_on_scheduler(pkgutil.get_data, *METADATA))
    for place, metadata in workers.items():
        _check_version(f"the worker at {place}", metadata)
    return len(workers)


def _check_version(place: str, metadata: bytes | None) -> None:
    theirs, ours = _version(metadata), _version(pkgutil.get_data(*METADATA))
    if theirs != ours:
        problem = f"has Thematica {theirs}" if theirs else f"does not have the package '{PACKAGE}'"
        raise InputError(
            f"On the cluster, {place} {problem}. Install version {ours}, which this computer has, "
            "on the scheduler and on every worker, and restart them."
        )


def _version(metadata: bytes | None) -> str:
    found = re.search(rb"^version *= *(\S+)", metadata or b"", re.MULTILINE)
    return found[1].decode() if found else ""


def _awaited(future: Any, client: Any, address: str, feedback: Feedback) -> Any:
    """The result of a task. The run can be cancelled while it waits."""
    import asyncio  # slow to load, and only a cluster needs it

    async def fetch() -> Any:
        return await future

    # A timeout on the Dask future would cancel its download, and the next poll would start it again.
    download = asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop)
    try:
        feedback.check()
        while not (wait([download], POLL_SECONDS).done or download.cancelled()):
            feedback.check()
    finally:
        download.cancel()
    try:
        return download.result()
    except Exception as cause:
        if client.status == "running":  # a worker of another version may have joined
            with suppress(OSError):
                _check_versions(client, address)
        if isinstance(cause, InputError):
            raise InputError(f"On a Dask worker: {cause} Every worker must see the file at the same path.") from cause
        raise ThematicaError(f"The cluster at '{address}' failed: {cause!r}. See its log, and run again.") from cause
