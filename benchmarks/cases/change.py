"""Change between two maps and between two images."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial

from harness import Bench, Case, Contender

from .feature_builders import OPTIONS, otb
from .normalising import later_date

# The script that an analyst would write. It counts pixels, and does not measure them on the ellipsoid.
NUMPY = """
import sys
import numpy as np
from osgeo import gdal
gdal.UseExceptions()
before, after, output, *options = sys.argv[1:]
codes = gdal.Open(before).ReadAsArray() * np.uint8(16) + gdal.Open(after).ReadAsArray()
print(np.bincount(codes.ravel()))
result = gdal.GetDriverByName("GTiff").Create(output, *codes.shape[::-1], 1, gdal.GDT_Byte, options)
result.GetRasterBand(1).WriteArray(codes)
result.FlushCache()
"""


def cases(bench: Bench) -> Iterator[Case]:
    for side in sorted({bench.side(1000), bench.side(10980)}):
        yield Case(f"Change matrix, landsat {side}", partial(two_maps, bench, side))
    for side in sorted({bench.side(1000), bench.side(4000)}):
        yield Case(f"Detect change, landsat {side}", partial(two_images, bench, side))


def two_maps(bench: Bench, side: int) -> list[Contender]:
    scene, before, after = bench.scene("landsat", side), bench.scratch / "before.tif", bench.scratch / "after.tif"
    for path, classifier in ((before, "maximumlikelihood"), (after, "minimumdistance")):
        bench.measure(bench.core("classify", scene / "image.tif", scene / "training.gpkg", "code", path, classifier))
    output, table = bench.scratch / "from-to.tif", bench.scratch / "pairs.csv"
    script = [sys.executable, "-c", NUMPY, before, after, output, *OPTIONS[True]]
    return [
        bench.process("changematrix", BEFORE=before, AFTER=after, OUTPUT=output, TABLE=table),
        bench.core("change_matrix", before, after, output, table=table),
        bench.core("change_matrix", before, after, table=table, title="core, table only"),
        bench.process("comparemaps", "comparemaps in qgis_process", CLASSIFIED=before, REFERENCE=after, TABLE=table),
        bench.core("compare_maps", before, after, table=table, title="comparemaps in core"),
        Contender("numpy, in memory", script, is_peer=True),
    ]


def two_images(bench: Bench, side: int) -> list[Contender]:
    before, output = bench.scene("landsat", side) / "image.tif", bench.scratch / "change.tif"
    after, magnitude = later_date(before), bench.scratch / "magnitude.tif"
    one_pass = otb(bench, "MultivariateAlterationDetector", ["-in1", before, "-in2", after], False)
    return [
        bench.process("detectchange", BEFORE=before, AFTER=after, OUTPUT=output),
        bench.core("detect_change", before, after, output),
        bench.core("detect_change", before, after, output, magnitude=magnitude, title="core, with the magnitude"),
        Contender("OTB, one pass of MAD only, uncompressed", one_pass.words, is_peer=True, system=True),
    ]
