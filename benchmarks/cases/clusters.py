"""K-means beside scikit-learn, and training points from a map beside the sampling design."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from harness import Bench, Case, Contender, warmed

# scikit-learn has its defaults, which make one start. It fits as many pixels as Thematica does, from a regular grid,
# and works in float32, which is its fastest type. Its map is not compressed.
SCIKIT_LEARN = """
import sys
import numpy as np
from osgeo import gdal
from sklearn.cluster import KMeans

gdal.UseExceptions()
source = gdal.Open(sys.argv[1])
width, height, bands = source.RasterXSize, source.RasterYSize, source.RasterCount
sample = source.ReadAsArray(buf_xsize=min(width, 362), buf_ysize=min(height, 362)).reshape(bands, -1).T
fitted = KMeans(10, random_state=0).fit(sample.astype(np.float32))
result = gdal.GetDriverByName("GTiff").Create(sys.argv[2], width, height, 1, gdal.GDT_Byte, ["TILED=YES"])
result.SetGeoTransform(source.GetGeoTransform())
result.SetProjection(source.GetProjection())
for top in range(0, height, 256):
    strip = source.ReadAsArray(0, top, width, min(256, height - top))
    pixels = strip.reshape(bands, -1).T.astype(np.float32, order="C")
    result.WriteArray(fitted.predict(pixels).reshape(strip.shape[1:]) + 1, 0, top)
result.FlushCache()
"""


def cases(bench: Bench) -> Iterator[Case]:
    sizes = ("landsat", 1000), ("landsat", 4000), ("sentinel", 10980)
    for name, side in dict.fromkeys((name, bench.side(side)) for name, side in sizes):
        yield Case(f"K-means, 10 clusters, {name} {side}", partial(clusters, bench, name, side))
    for side in dict.fromkeys(map(bench.side, (1000, 10980))):
        yield Case(f"Samples from a map, sentinel {side}", partial(from_map, bench, side))


def clusters(bench: Bench, name: str, side: int) -> list[Contender]:
    scene, output = bench.scene(name, side), bench.scratch / "map.tif"
    image = scene / "image.tif"
    words = [sys.executable, "-c", SCIKIT_LEARN, image, bench.scratch / "peer.tif"]
    return [
        bench.process("kmeans", INPUT=image, OUTPUT=output),
        bench.core("cluster_image", image, output),
        *(replace(peer, words=words) for peer in bench.peers("kmeans", scene, "sklearn")),
    ]


def from_map(bench: Bench, side: int) -> list[Contender]:
    scene, old, points = bench.scene("sentinel", side), bench.scratch / "old.tif", bench.scratch / "points.gpkg"
    image = scene / "image.tif"
    bench.measure(bench.core("classify", image, scene / "training.gpkg", "code", old))
    return [
        bench.process("samplesfrommap", CLASSIFIED=warmed(old), OUTPUT=points),
        bench.core("samples_from_map", old, points),
        bench.core("samples_from_map", old, points, image=image, title="with the image, core"),
        bench.core("design_sample", old, points, size=5000, title="sampling design, core"),
    ]
