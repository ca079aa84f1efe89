"""Maximum likelihood on whole tiles and on other kinds of storage, and stacking."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from harness import PEER_PROGRAMS, Bench, Case, Contender
from storage import DEFLATE, OPTIONS, PLAIN, VRT, band_files, stored_as


def cases(bench: Bench) -> Iterator[Case]:
    for name in ("sentinel", "landsat"):
        # The other peers would take many minutes on a whole tile.
        yield Case(f"Maximum likelihood, {name} {bench.side(10980)}", partial(plain, bench, name, 10980, "sklearn"))
        for side in (4000, 1000):
            yield Case(
                f"Maximum likelihood, {name} {bench.side(side)}", partial(plain, bench, name, side, *PEER_PROGRAMS)
            )
    for storage in [each for each in (*OPTIONS, VRT) if each != PLAIN]:
        yield Case(f"Maximum likelihood, sentinel {bench.side(4000)} as {storage}", partial(stored, bench, storage))
    yield Case(f"Stack 12 bands to GeoTIFF, sentinel {bench.side(4000)}", partial(stacked, bench))


def plain(bench: Bench, name: str, side: int, *tools: str) -> list[Contender]:
    scene = bench.scene(name, bench.side(side))
    return bench.classifier("maximumlikelihood", scene) + bench.peers("likelihood", scene, *tools)


def stored(bench: Bench, storage: str) -> list[Contender]:
    """A copy of the scene in its own folder, so that the peer reads the same file."""
    scene = bench.scene("sentinel", bench.side(4000))
    folder = stored_as(scene / "image.tif", storage).parent
    (folder / "training.gpkg").write_bytes((scene / "training.gpkg").read_bytes())
    return bench.classifier("maximumlikelihood", folder) + bench.peers("likelihood", folder, "sklearn")


def stacked(bench: Bench) -> list[Contender]:
    files, output = band_files(bench.scene("sentinel", bench.side(4000)) / "image.tif"), bench.scratch / "stack.tif"
    options = [word for option in [*OPTIONS[DEFLATE], "INTERLEAVE=BAND"] for word in ("-co", option)]
    merge = ["gdal_merge.py", "-q", "-separate", *options, "-o", bench.scratch / "merged.tif", *files]
    fresh = ["sh", "-c", 'rm -f "$0" && exec "$@"', bench.scratch / "merged.tif", *merge]
    return [
        bench.process("stackbands", INPUT=files, OUTPUT=output),
        bench.core("stack_bands", files, output),
        Contender("gdal_merge", fresh, is_peer=True),
    ]
