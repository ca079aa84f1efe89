"""Reading and writing rasters: probabilities, overviews, and images in one strip."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Case, Contender, warmed
from osgeo import gdal
from storage import stored_as

TILE_SIDE = 10980
WITHOUT_OVERVIEWS = "from thematica.core.io.output import overviews; overviews.MIN_SIDE = 2**31; "
# From opening the file until the canvas's renderer has drawn the whole map. Starting QGIS is not counted.
DRAWING = """
import os, sys, time
os.environ["QT_QPA_PLATFORM"] = "offscreen"
from qgis.core import QgsApplication, QgsCoordinateReferenceSystem, QgsMapRendererParallelJob, QgsMapSettings
from qgis.core import QgsRasterLayer
from qgis.PyQt.QtCore import QSize
application = QgsApplication([], False)
application.initQgis()
QgsCoordinateReferenceSystem("EPSG:4326").toWkt()
start = time.perf_counter()
layer, settings = QgsRasterLayer(sys.argv[1]), QgsMapSettings()
settings.setLayers([layer])
settings.setDestinationCrs(layer.crs())
settings.setOutputSize(QSize(1600, 1000))
settings.setExtent(layer.extent())
job = QgsMapRendererParallelJob(settings)
job.start()
job.waitForFinished()
print("seconds:", time.perf_counter() - start, flush=True)
os._exit(job.renderedImage().pixelColor(800, 500) == settings.backgroundColor())
"""


def cases(bench: Bench) -> Iterator[Case]:
    side = bench.side(TILE_SIDE)
    for name in ("landsat", "sentinel"):
        yield Case(f"Probabilities and confidence, {name} {side}", partial(probabilities, bench, name))
    yield Case(f"Overviews: maximum likelihood, landsat {side}", partial(classifying, bench))
    yield Case(f"Overviews: merging classes, landsat {side}", partial(merging, bench))
    yield Case(f"Overviews: drawing the map in QGIS, landsat {side}", partial(drawing, bench))
    for storage in ("one DEFLATE strip", "one LZW strip"):
        yield Case(f"Training at the bottom, sentinel {bench.side(4000)} as {storage}", partial(strip, bench, storage))


def probabilities(bench: Bench, name: str) -> list[Contender]:
    scene = bench.scene(name, bench.side(TILE_SIDE))
    samples = {"INPUT": scene / "image.tif", "TRAINING": scene / "training.gpkg", "CLASS_FIELD": "code"}
    paths = {key: bench.scratch / f"{key}.tif" for key in ("OUTPUT", "PROBABILITIES", "CONFIDENCE")}
    return [
        bench.process("maximumlikelihood", "the map alone", **samples, OUTPUT=paths["OUTPUT"]),
        bench.process("maximumlikelihood", "with both", **samples, **paths),
    ]


def classifying(bench: Bench) -> list[Contender]:
    return with_and_without(mapping(bench))


def merging(bench: Bench) -> list[Contender]:
    """The quickest algorithm that writes a map, so overviews are the largest part of it."""
    bench.measure(mapping(bench))
    return with_and_without(bench.core("merge_classes", bench.scratch / "map.tif", bench.scratch / "new.tif", {1: 2}))


def drawing(bench: Bench) -> list[Contender]:
    bench.measure(mapping(bench))
    original, plain = bench.scratch / "map.tif", bench.scratch / "plain.tif"
    gdal.Translate(str(plain), str(original), creationOptions=["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1"])
    shutil.copy(original.with_suffix(".qml"), plain.with_suffix(".qml"))
    paths = {"with overviews": original, "without": plain}
    return [Contender(title, [sys.executable, "-c", DRAWING, path]) for title, path in paths.items()]


def mapping(bench: Bench) -> Contender:
    scene = bench.scene("landsat", bench.side(TILE_SIDE))
    return bench.core("classify", scene / "image.tif", scene / "training.gpkg", "code", bench.scratch / "map.tif")


def with_and_without(call: Contender) -> list[Contender]:
    *python, code = call.words
    return [Contender("with overviews", call.words), Contender("without", [*python, f"{WITHOUT_OVERVIEWS}{code}"])]


def strip(bench: Bench, storage: str) -> list[Contender]:
    """The worst case: the image is upside down, so all of it must be decoded to reach the training areas."""
    scene = bench.scene("sentinel", bench.side(4000))
    folder = stored_as(upside_down(scene / "image.tif"), storage).parent
    shutil.copy(scene / "training.gpkg", folder)
    return bench.classifier("maximumlikelihood", folder) + bench.peers("likelihood", folder, "sklearn")


def upside_down(image: Path) -> Path:
    path = image.parent / "upside-down" / image.name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        copy = gdal.Translate("", str(image), format="MEM")
        x, width, _, y, _, height = copy.GetGeoTransform()
        copy.WriteArray(copy.ReadAsArray()[:, ::-1].copy())
        copy.SetGeoTransform((x, width, 0, y + height * copy.RasterYSize, 0, -height))
        gdal.Translate(str(path), copy)
    return warmed(path)
