"""What a block costs on a Dask cluster, and what passes through the client. Run it through scripts/in-env."""

from __future__ import annotations

import importlib
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import ROOT, Bench

SIDE = 10980


def main(scratch: Path) -> None:
    scene = Bench(Path(tempfile.gettempdir(), "thematica-scenes"), scratch, SIDE, ()).scene("sentinel", SIDE)
    sys.path[:0] = [str(scratch), str(ROOT / "tests")]
    core, support = importlib.import_module("thematica.core"), importlib.import_module("support.cluster")
    image, model, output = scene / "image.tif", scratch / "model.npz", scratch / "map.tif"
    start = time.perf_counter()
    core.classify(image, scene / "training.gpkg", "code", output, model=model)
    print(f"One machine: {time.perf_counter() - start:.1f} s")
    (scratch / "cluster").mkdir()
    with support.local_cluster(scratch / "cluster", workers=2) as cluster:
        core.apply_model(image, model, output, scheduler=cluster.address)  # the workers import Thematica
        roles = {"Client": [psutil.Process()], "Scheduler": [psutil.Process(cluster.scheduler.pid)]}
        roles["Workers"] = [psutil.Process(worker.pid) for worker in cluster.workers]
        before, sent, start = _processor_times(roles), _loopback_bytes(), time.perf_counter()
        core.apply_model(image, model, output, scheduler=cluster.address)
        print(f"Two workers of one thread: {time.perf_counter() - start:.1f} s")
        for role, seconds in _processor_times(roles).items():
            print(f"{role}: {(seconds - before[role]) / SIDE**2 * 2**19 * 1000:.2f} ms of processor time per block")
        print(f"Network: {(_loopback_bytes() - sent) / SIDE**2:.2f} bytes per pixel, over all links")


def _processor_times(roles: dict[str, list[psutil.Process]]) -> dict[str, float]:
    return {role: sum(sum(process.cpu_times()[:2]) for process in processes) for role, processes in roles.items()}


def _loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
