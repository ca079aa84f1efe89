"""The random forest on both scenes, and with the large trees that 50,000 noisy pixels give."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import SHARED, Bench, Case, Contender
from osgeo import gdal, ogr

gdal.UseExceptions()
NOISY_PIXELS = 50_000
SQUARE_SIDE = 7
FIT = """
import sys, time
from thematica import core
{setup}
samples = core.extract_samples(sys.argv[1] + "/image.tif", sys.argv[1] + "/training.gpkg", "code")
start = time.perf_counter()
{forest}.fit(samples.values, samples.codes)
print("seconds:", time.perf_counter() - start)
"""


def cases(bench: Bench) -> Iterator[Case]:
    for name in ("landsat", "sentinel"):
        yield Case(f"Random forest, {name} {bench.side(4000)}", partial(mapped, bench, name))
    yield Case(f"Random forest of {NOISY_PIXELS:,} noisy pixels, landsat {bench.side(2000)}", partial(large, bench))
    yield Case(f"Random forest, training on {NOISY_PIXELS:,} noisy pixels", partial(trained, bench))


def mapped(bench: Bench, name: str) -> list[Contender]:
    """OTB is slower than scikit-learn on both scenes, and would take minutes."""
    scene = bench.scene(name, bench.side(4000))
    return bench.classifier("randomforest", scene) + bench.peers("forest", scene, "sklearn")


def large(bench: Bench) -> list[Contender]:
    scene = noisy_scene(bench)
    return bench.classifier("randomforest", scene) + bench.peers("forest", scene, "sklearn")


def trained(bench: Bench) -> list[Contender]:
    """Thematica's time includes the out-of-bag error, which scikit-learn's does not."""
    scene = noisy_scene(bench)
    ours = FIT.format(setup="", forest="core.RandomForest()")
    theirs = FIT.format(
        setup="from sklearn.ensemble import RandomForestClassifier", forest="RandomForestClassifier(100, n_jobs=-1)"
    )
    return [
        Contender("core", [sys.executable, "-c", ours, scene]),
        Contender("scikit-learn", [sys.executable, "-c", theirs, scene], is_peer=True),
    ]


def noisy_scene(bench: Bench) -> Path:
    """The landsat scene, labelled by North Carolina's land-cover map, which is four years older than the image."""
    scene = bench.scene("landsat", bench.side(2000))
    folder = scene / "noisy_squares"
    if not (folder / "training.gpkg").exists():
        folder.mkdir(exist_ok=True)
        (folder / "image.tif").unlink(missing_ok=True)
        (folder / "image.tif").symlink_to(scene / "image.tif")
        write_noisy_training(gdal.Open(str(scene / "image.tif")), folder / "training.gpkg")
    return folder


def write_noisy_training(image: gdal.Dataset, path: Path) -> None:
    """A block of 250 x 200 pixels, as polygons within squares.

    With whole patches as polygons, the forest would limit their weight, and train on a twentieth of the pixels.
    """
    cover = gdal.Open(str(SHARED / "data" / "north_carolina" / "strata.tif")).ReadAsArray(60, 50, 250, 200)
    labels = gdal.GetDriverByName("MEM").Create("", 250, 200, 1, gdal.GDT_Byte)
    labels.SetGeoTransform(image.GetGeoTransform())
    codes = np.unique(cover, return_inverse=True)[1].reshape(cover.shape) + 1
    chessboard = (np.indices(cover.shape) // SQUARE_SIDE).sum(axis=0) % 2
    labels.GetRasterBand(1).WriteArray(codes + 100 * chessboard)
    training = ogr.GetDriverByName("GPKG").CreateDataSource(str(path), ["VERSION=1.2"])
    layer = training.CreateLayer("training", image.GetSpatialRef(), ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("code", ogr.OFTInteger))
    layer.StartTransaction()
    gdal.Polygonize(labels.GetRasterBand(1), None, layer, 0)
    layer.CommitTransaction()
    training.ExecuteSQL("UPDATE training SET code = code % 100")
