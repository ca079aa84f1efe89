"""Segmenting and classifying objects. benchmarks/objects.py measures the quality of both."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import SHARED, Bench, Case, Contender
from osgeo import gdal

CITY_SIZE = 167  # gives no more segments than OTB's mean shift


def cases(bench: Bench) -> Iterator[Case]:
    yield Case("Segment, dubai_city", partial(segment_city, bench))
    for side in dict.fromkeys(map(bench.side, (4000, 10980))):
        yield Case(f"Segment, sentinel {side}", partial(segment_scene, bench, side))
        yield Case(f"Classify objects, sentinel {side}", partial(classify_segments, bench, side))


def mean_shift(image: Path, output: Path) -> list[object]:
    options = ["-filter", "meanshift", "-filter.meanshift.minsize", 50, "-mode", "raster"]
    return ["otbcli_Segmentation", "-in", image, *options, "-mode.raster.out", output, "uint32"]


def segment(bench: Bench, image: Path, size: int = 100) -> list[Contender]:
    output = bench.scratch / "segments.tif"
    return [
        bench.process("segment", INPUT=image, SIZE=size, OUTPUT=output),
        bench.core("segment", image, output, size=size),
    ]


def segment_city(bench: Bench) -> list[Contender]:
    """From a copy, because QGIS writes statistics beside the image."""
    gdal.UseExceptions()
    source, image = gdal.Open(str(SHARED / "data/quality/dubai_city/image.tif")), bench.scratch / "city.tif"
    window = [0, 0, bench.side(source.RasterXSize), bench.side(source.RasterYSize)]
    gdal.Translate(str(image), source, srcWin=window).FlushCache()
    peer = Contender("OTB mean shift", mean_shift(image, bench.scratch / "otb.tif"), is_peer=True, system=True)
    return [*segment(bench, image, CITY_SIZE), peer]


def segment_scene(bench: Bench, side: int) -> list[Contender]:
    return segment(bench, bench.scene("sentinel", side) / "image.tif")


def classify_segments(bench: Bench, side: int) -> list[Contender]:
    scene, folder = bench.scene("sentinel", side), bench.scratch
    image, scores, segments, output = scene / "image.tif", folder / "p.tif", folder / "ids.tif", folder / "map.tif"
    bench.measure(bench.core("classify", image, scene / "training.gpkg", "code", output, scores=scores))
    bench.measure(bench.core("segment", image, segments))
    return [
        bench.process("classifyobjects", INPUT=scores, SEGMENTS=segments, OUTPUT=output),
        bench.core("classify_objects", scores, output, segments=segments),
    ]
