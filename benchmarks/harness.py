"""Timing whole processes side by side, and the scenes that they run on."""

from __future__ import annotations

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
PEER_PROGRAMS = {"sklearn": None, "otb": "otbcli_ImageClassifier", "grass": "grass", "saga": "saga_cmd"}
PEER_TITLES = {"sklearn": "scikit-learn", "otb": "OTB", "grass": "GRASS", "saga": "SAGA"}
# Debian's programs must not see the libraries and data of a conda environment.
SYSTEM_ENVIRONMENT = {
    **{key: value for key, value in os.environ.items() if key in ("HOME", "LANG") or key.startswith("OPENBLAS_")},
    "PATH": "/usr/local/bin:/usr/bin:/bin",
}
# A child's peak memory starts at its parent's, so each contender is started by this small process.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - start, usage.ru_maxrss, sep="\\n")
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Contender:
    """A process to time. If its last line is "seconds: X", that stands in for the whole process's time."""

    title: str
    words: Sequence[object]
    is_peer: bool = False
    system: bool = False  # one of Debian's programs

    @property
    def installed(self) -> bool:
        return shutil.which(str(self.words[0])) is not None


@dataclass(frozen=True)
class Case:
    """`contenders` is called only if the case is run, so that it can make its inputs."""

    title: str
    contenders: Callable[[], Sequence[Contender]]
    in_columns: bool = False  # a column for each contender, for cases that all have the same ones


class Code(str):
    """An argument that is Python source."""

    __repr__ = str.__str__


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float


class Bench:
    def __init__(self, folder: Path, scratch: Path, most_side: int, tools: Sequence[str]) -> None:
        self.folder, self.scratch, self._most_side, self._tools = folder, scratch, most_side, tools
        (scratch / "thematica").symlink_to(ROOT)
        self._environment = {
            **os.environ,
            "PROJ_NETWORK": "OFF",  # conda turns it on
            "QGIS_PLUGINPATH": str(scratch),
            "QGIS_CUSTOM_CONFIG_PATH": str(scratch / "profile"),
            "PYTHONPATH": os.pathsep.join([str(scratch), os.environ.get("PYTHONPATH", "")]),
        }
        for folder in ("core", "algorithms", "qgis_bridge"):  # an installed plugin has its bytecode, as the peers have
            compileall.compile_dir(ROOT / folder, quiet=1)
        self.measure(Contender("", ["qgis_process", "plugins", "enable", "thematica"]))

    def side(self, wanted: int) -> int:
        return min(wanted, self._most_side)

    def scene(self, name: str, side: int) -> Path:
        """A folder with image.tif and training.gpkg (field `code`), read once so that nobody pays for the disk."""
        folder = self.folder / f"{name}{side}"
        if not (folder / "training.gpkg").exists():
            subprocess.run([sys.executable, SHARED / "bench" / "make_scene.py", name, str(side), folder], check=True)
        return warmed(folder / "image.tif").parent

    def process(self, algorithm: str, title: str = "qgis_process", **parameters: object) -> Contender:
        lists = {key: value if isinstance(value, list) else [value] for key, value in parameters.items()}
        words = [f"{key}={each}" for key, values in lists.items() for each in values]
        return Contender(title, ["qgis_process", "run", f"thematica:{algorithm}", "--", *words])

    def core(self, call: str, *arguments: object, title: str = "core", **keywords: object) -> Contender:
        """A Python process that makes one call, such as `classify`, with plain arguments."""
        plain = [repr(_plain(each)) for each in arguments] + [f"{k}={_plain(v)!r}" for k, v in keywords.items()]
        return Contender(title, [sys.executable, "-c", f"from thematica import core; core.{call}({', '.join(plain)})"])

    def peers(self, method: str, scene: Path, *tools: str) -> list[Contender]:
        """Those of the tools that are installed and chosen, run by ../shared/bench/peers.py."""
        found = []
        for tool in tools:
            program = PEER_PROGRAMS[tool]
            if tool in self._tools and (program is None or shutil.which(program)):
                words = [sys.executable, SHARED / "bench" / "peers.py", tool, method, scene]
                found.append(Contender(PEER_TITLES[tool], words, is_peer=True, system=program is not None))
        return found

    def classifier(
        self, algorithm: str, scene: Path, image: Path | None = None, **parameters: object
    ) -> list[Contender]:
        """A classifier with default settings through qgis_process, and through core if no parameter is added."""
        image, training, output = image or scene / "image.tif", scene / "training.gpkg", self.scratch / "map.tif"
        process = self.process(
            algorithm, INPUT=image, TRAINING=training, CLASS_FIELD="code", OUTPUT=output, **parameters
        )
        return [process] if parameters else [process, self.core("classify", image, training, "code", output, algorithm)]

    def measure(self, contender: Contender) -> Timing:
        environment = SYSTEM_ENVIRONMENT if contender.system else self._environment
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            words = [sys.executable, "-S", "-c", STOPWATCH, *map(str, contender.words)]
            child = subprocess.run(words, env=environment, stdout=output, stderr=errors, check=False)
            output.seek(0)
            errors.seek(0)
            if child.returncode:
                raise RuntimeError(f"{contender.title} failed:\n{errors.read()[-2000:]}")
            *_, last, seconds, kilobytes = ["", *filter(None, output.read().splitlines())]
        label, _, own = last.partition(": ")
        return Timing(float(own if label == "seconds" else seconds), int(kilobytes) / 1024)

    def median(self, contender: Contender, repeats: int) -> Timing:
        """Runs of over ten seconds are not repeated."""
        timings = [self.measure(contender)]
        timings += [self.measure(contender) for _ in range(repeats - 1) if timings[0].seconds < 10]
        return Timing(statistics.median(each.seconds for each in timings), max(each.megabytes for each in timings))


def warmed(path: Path) -> Path:
    with path.open("rb") as file:
        while file.read(2**22):
            continue
    return path


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return str(value) if isinstance(value, Path) else value
