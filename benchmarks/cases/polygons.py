"""Converting a map to polygons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from harness import Bench, Case, Contender


def cases(bench: Bench) -> Iterator[Case]:
    for side in (1000, 4000, 10980):
        yield Case(f"Polygons of a smoothed map, landsat {bench.side(side)}", partial(polygons, bench, side))


def polygons(bench: Bench, side: int) -> list[Contender]:
    """Each run writes a new GeoPackage, because gdal_polygonize would append to an earlier one."""
    source, output = bench.scratch / "map.tif", bench.scratch / "polygons.gpkg"
    bench.measure(bench.classifier("maximumlikelihood", bench.scene("landsat", bench.side(side)), SMOOTHING=3)[0])
    contenders = [
        bench.process("maptopolygons", CLASSIFIED=source, OUTPUT=output),
        bench.core("map_to_polygons", source, output),
        bench.core("map_to_polygons", source, output, title="core, simplified", tolerance=1),
        Contender("gdal_polygonize", ["gdal_polygonize.py", "-q", source, output], is_peer=True),
    ]
    anew = ["sh", "-c", 'rm -f "$0"; exec "$@"', output]
    return [replace(each, words=[*anew, *each.words]) for each in contenders if each.installed]
