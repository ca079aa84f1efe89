"""A Dask scheduler and workers on loopback, started as the manual says."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace


@contextmanager
def local_cluster(folder, workers):
    from distributed import Client

    (folder / "thematica").symlink_to(Path(__file__).resolve().parents[2])
    card = str(folder / "scheduler.json")
    with ExitStack() as stack:

        def start(*words, home=folder):
            words = [
                sys.executable,
                "-m",
                "dask",
                *words,
                "--host=127.0.0.1",
                "--no-dashboard",
                f"--scheduler-file={card}",
            ]
            words += ["--dashboard-address=127.0.0.1:0"]
            environment = {**os.environ, "PYTHONPATH": str(home)}
            process = stack.enter_context(subprocess.Popen(words, env=environment, cwd=home, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        def add_workers(count, home=folder):
            """`home` holds the package that they import."""
            for _ in range(count):
                processes.append(
                    start("worker", "--nthreads=1", "--no-nanny", f"--local-directory={folder}", home=home)
                )
            with Client(scheduler_file=card, set_as_default=False) as client:
                if processes:
                    client.wait_for_workers(len(processes), timeout=120)

        scheduler, processes = start("scheduler", "--port=0"), []
        add_workers(workers)
        address = json.loads(Path(card).read_text())["address"]
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=processes, add_workers=add_workers)
