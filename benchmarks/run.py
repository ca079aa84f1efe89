"""Time Thematica beside its peers, and print a Markdown table. Run it as: scripts/in-env python benchmarks/run.py"""

from __future__ import annotations

import argparse
import importlib
import pkgutil
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import cases
from harness import PEER_PROGRAMS, SHARED, Bench, Case


def all_cases(bench: Bench) -> Iterator[Case]:
    for module in pkgutil.iter_modules(cases.__path__):
        yield from importlib.import_module(f"cases.{module.name}").cases(bench)


def cells(bench: Bench, case: Case, repeats: int, pattern: str) -> dict[str, str]:
    """A row of the table, by column."""
    chosen = [each for each in case.contenders() if each.installed and re.search(pattern, each.title)]
    timed = [(each, bench.median(each, repeats)) for each in chosen]
    if case.in_columns:
        columns = {each.title: f"{timing.seconds:.1f}" for each, timing in timed}
        return {"Case": case.title, **columns, "Peak MB": f"{max(timing.megabytes for _, timing in timed):.0f}"}
    peers = sorted((timing.seconds, each.title) for each, timing in timed if each.is_peer)
    ours = [
        f"{each.title} {timing.seconds:.2f} s, {timing.megabytes:.0f} MB"
        + (f" (**{peers[0][0] / timing.seconds:.1f}x**)" if peers else "")
        for each, timing in timed
        if not each.is_peer
    ]
    theirs = "; ".join(f"{title} {seconds:.1f} s" for seconds, title in peers)
    return {"Case": case.title, "Thematica (times the fastest peer)": "; ".join(ours), "Peers": theirs}


def print_tables(rows: Iterable[dict[str, str]]) -> None:
    for header, alike in groupby(rows, key=list):
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in alike:
            print(f"| {' | '.join(row.values())} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose title matches this expression")
    parser.add_argument("--contenders", default="", help="run only the contenders whose title matches this expression")
    parser.add_argument("--list", action="store_true", help="print the titles and stop")
    parser.add_argument("--side", type=int, default=sys.maxsize, help="cap the scenes' side, for a quick run")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each quick contender; the median is shown")
    parser.add_argument("--peers", default=",".join(PEER_PROGRAMS), help="the classification peers to run")
    parser.add_argument("--scenes", type=Path, default=Path(tempfile.gettempdir(), "thematica-scenes"))
    options = parser.parse_args()
    if not SHARED.exists():
        sys.exit("The benchmark grows its scenes from ../shared, which is absent.")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.scenes, Path(scratch), options.side, options.peers.split(","))
        chosen = [case for case in all_cases(bench) if re.search(options.pattern, case.title, re.IGNORECASE)]
        if options.list:
            print(*(case.title for case in chosen), sep="\n")
        else:
            print_tables(cells(bench, case, options.repeats, options.contenders) for case in chosen)


if __name__ == "__main__":
    main()
