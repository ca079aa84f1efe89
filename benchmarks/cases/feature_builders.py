"""Principal components, the Fisher transform, NDVI and local statistics."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Case, Contender

# What Thematica writes, with compression and without.
OPTIONS = {False: ["TILED=YES", "INTERLEAVE=BAND"]}
OPTIONS[True] = [*OPTIONS[False], "COMPRESS=DEFLATE", "ZLEVEL=1", "NUM_THREADS=ALL_CPUS"]
SCIKIT_LEARN = """
import sys
from osgeo import gdal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
gdal.UseExceptions()
image, training, output, *options = sys.argv[1:]
source = gdal.Open(image)
burnt = gdal.GetDriverByName("MEM").Create("", source.RasterXSize, source.RasterYSize)
burnt.SetGeoTransform(source.GetGeoTransform())
burnt.SetProjection(source.GetProjection())
gdal.Rasterize(burnt, training, attribute="code")
labels = burnt.ReadAsArray()
rows, columns = labels.nonzero()
corner = source.ReadAsArray(0, 0, int(columns.max()) + 1, int(rows.max()) + 1)
fitted = LinearDiscriminantAnalysis().fit(corner[:, rows, columns].T, labels[rows, columns])
(height, width), count = labels.shape, len(fitted.explained_variance_ratio_)
result = gdal.GetDriverByName("GTiff").Create(output, width, height, count, gdal.GDT_Float32, options)
for top in range(0, height, 256):
    strip = source.ReadAsArray(0, top, width, min(256, height - top))
    result.WriteArray(fitted.transform(strip.reshape(len(strip), -1).T).T.reshape(count, -1, width), 0, top)
result.FlushCache()
"""
GRASS = """set -e
r.external -o input="$1" band=8 output=band
g.region raster=band
r.neighbors input=band output=mean,deviation method=average,stddev size=5 nprocs=$(nproc)
i.group group=both input=mean,deviation
r.out.gdal -fc --overwrite input=both output="$2" type=Float32 createopt="$3"
"""


def cases(bench: Bench) -> Iterator[Case]:
    builders = {
        "Three principal components": components,
        "NDVI": ndvi,
        "Fisher transform": canonical,
        "Mean and deviation of one band": texture,
    }
    for title, builder in builders.items():
        for compress in (True, False):
            storage = "" if compress else ", uncompressed"
            yield Case(f"{title}, sentinel {bench.side(5490)}{storage}", partial(on_scene, builder, bench, compress))
    for name in ("landsat", "sentinel"):
        yield Case(f"Local statistics of all bands, {name} {bench.side(3500)}", partial(all_bands, bench, name))


def all_bands(bench: Bench, name: str) -> list[Contender]:
    """Through core, beside maximum likelihood."""
    scene, output = bench.scene(name, bench.side(3500)), bench.scratch / "bands.tif"
    image, training = scene / "image.tif", scene / "training.gpkg"
    return [
        bench.core("local_statistics", image, output, title="default"),
        bench.core("local_statistics", image, output, title="uncompressed", compress=False),
        bench.core("classify", image, training, "code", bench.scratch / "map.tif", title="maximum likelihood"),
    ]


def on_scene(builder: Callable[..., list[Contender]], bench: Bench, compress: bool) -> list[Contender]:
    return builder(
        bench, bench.scene("sentinel", bench.side(5490)) / "image.tif", bench.scratch / "bands.tif", compress
    )


def otb(bench: Bench, application: str, words: list[object], compress: bool) -> Contender:
    """Its own default is strips, uncompressed."""
    options = "?" + "".join(f"&gdal:co:{option}" for option in OPTIONS[True]) if compress else ""
    command = [f"otbcli_{application}", *words, "-out", f"{bench.scratch / 'otb.tif'}{options}"]
    return Contender("OTB", command, is_peer=True, system=True)


def components(bench: Bench, image: Path, output: Path, compress: bool) -> list[Contender]:
    return [
        bench.process("principalcomponents", INPUT=image, COUNT=3, COMPRESS=compress, OUTPUT=output),
        bench.core("principal_components", image, output, count=3, compress=compress),
        otb(bench, "DimensionalityReduction", ["-in", image, "-method", "pca", "-nbcomp", 3], compress),
    ]


def canonical(bench: Bench, image: Path, output: Path, compress: bool) -> list[Contender]:
    training = image.with_name("training.gpkg")
    peer = [sys.executable, "-c", SCIKIT_LEARN, image, training, bench.scratch / "peer.tif", *OPTIONS[compress]]
    return [
        bench.core("fisher_transform", image, training, "code", output, compress=compress),
        Contender("scikit-learn", peer, is_peer=True),
    ]


def ndvi(bench: Bench, image: Path, output: Path, compress: bool) -> list[Contender]:
    peer = ["gdal_calc.py", "--quiet", "--overwrite", "-A", image, "--A_band=8", "-B", image, "--B_band=4"]
    peer += ["--calc=(A.astype(float32) - B) / (A.astype(float32) + B)", "--type=Float32"]
    peer += [f"--outfile={bench.scratch / 'calculated.tif'}", *(f"--co={option}" for option in OPTIONS[compress])]
    return [
        bench.process("spectralindices", INPUT=image, RED=4, NIR=8, COMPRESS=compress, OUTPUT=output),
        bench.core("spectral_indices", image, output, "ndvi", roles={"red": 4, "nir": 8}, compress=compress),
        Contender("gdal_calc", peer, is_peer=True),
    ]


def texture(bench: Bench, image: Path, output: Path, compress: bool) -> list[Contender]:
    peer = ["grass", "--tmp-location", image, "--exec", "sh", "-c", GRASS, "sh", image, bench.scratch / "peer.tif"]
    return [
        bench.core("local_statistics", image, output, 2, bands=[8], compress=compress),
        Contender("GRASS", [*peer, ",".join(OPTIONS[compress])], is_peer=True, system=True),
        otb(bench, "LocalStatisticExtraction", ["-in", image, "-channel", 8, "-radius", 2], compress),
    ]
