"""Two maps against each other, many reference points, the stratified path, and cross-validation."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Bench, Case, Contender, warmed

from .training_data import squares

POINTS = 100_000
LABEL_POINTS = (
    "import sys; from osgeo import gdal; gdal.UseExceptions(); gdal.VectorTranslate(sys.argv[2], sys.argv[1], "
    "SQLStatement='SELECT geom, stratum AS code FROM drawn')"
)

# What an analyst would write. Each holds the whole raster in memory, which is the fastest way.
READ_POINTS = """
import sys
import geopandas, rasterio
from sklearn.metrics import cohen_kappa_score, confusion_matrix
points = geopandas.read_file(sys.argv[2])
with rasterio.open(sys.argv[1]) as raster:
    mapped = raster.read(1)[rasterio.transform.rowcol(raster.transform, points.geometry.x, points.geometry.y)]
print(confusion_matrix(points["code"], mapped), cohen_kappa_score(points["code"], mapped))
"""
CROSS_VALIDATE = """
import sys
import numpy as np
from osgeo import gdal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
gdal.UseExceptions()
image = gdal.Open(sys.argv[1])
burnt = gdal.GetDriverByName("MEM").Create("", image.RasterXSize, image.RasterYSize, 1, gdal.GDT_Int32)
burnt.SetGeoTransform(image.GetGeoTransform())
burnt.SetProjection(image.GetProjection())
gdal.Rasterize(burnt, sys.argv[2], attribute="key", SQLStatement="SELECT geom, fid * 100 + code AS key FROM squares")
keys = burnt.ReadAsArray()
values, (groups, labels) = image.ReadAsArray()[:, keys > 0].T.astype(float), np.divmod(keys[keys > 0], 100)
is_forest = sys.argv[3] == "randomforest"
estimator = RandomForestClassifier(n_jobs=-1) if is_forest else QuadraticDiscriminantAnalysis()
print(np.mean(cross_val_predict(estimator, values, labels, groups=groups, cv=StratifiedGroupKFold(5)) == labels))
"""


def cases(bench: Bench) -> Iterator[Case]:
    side = bench.side(10980)
    yield Case(f"Compare maps, landsat {side}", partial(two_maps, bench))
    yield Case(
        f"Accuracy at {POINTS:,} points, landsat {side}", partial(at_points, bench, "accuracy", "assess_accuracy")
    )
    yield Case(f"Area estimate, landsat {side}", partial(at_points, bench, "areaestimate", "estimate_areas"))
    yield Case(f"Sampling design, landsat {side}", partial(design, bench))
    for title, name in (("maximum likelihood", "maximumlikelihood"), ("the forest", "randomforest")):
        yield Case(f"Cross-validate {title}, {POINTS:,} pixels of landsat", partial(cross_validation, bench, name))


def classified(bench: Bench, classifier: str) -> Path:
    scene = bench.scene("landsat", bench.side(10980))
    path = bench.scratch / f"assessed-{classifier}.tif"
    if not path.exists():
        bench.measure(bench.core("classify", scene / "image.tif", scene / "training.gpkg", "code", path, classifier))
    return warmed(path)


def two_maps(bench: Bench) -> list[Contender]:
    first, second = classified(bench, "maximumlikelihood"), classified(bench, "minimumdistance")
    table = bench.scratch / "matrix.csv"
    otb = ["otbcli_ComputeConfusionMatrix", "-in", first, "-ref", "raster", "-ref.raster.in", second, "-out", table]
    return [
        bench.process("comparemaps", CLASSIFIED=first, REFERENCE=second, TABLE=table),
        bench.core("compare_maps", first, second, table=table),
        Contender("OTB", otb, is_peer=True, system=True),
    ]


def at_points(bench: Bench, algorithm: str, call: str) -> list[Contender]:
    """The points are drawn on one map and labelled by it, and assess another."""
    drawn, points = bench.scratch / "drawn.gpkg", bench.scratch / "labelled.gpkg"
    if not points.exists():
        bench.measure(bench.core("design_sample", classified(bench, "minimumdistance"), drawn, size=POINTS))
        bench.measure(Contender("", [sys.executable, "-c", LABEL_POINTS, drawn, points]))
    assessed = classified(bench, "maximumlikelihood")
    otb = ["otbcli_ComputeConfusionMatrix", "-in", assessed, "-out", bench.scratch / "matrix.csv", "-ref", "vector"]
    peers = [
        Contender("OTB", [*otb, "-ref.vector.in", points, "-ref.vector.field", "code"], is_peer=True, system=True),
        Contender("rasterio and scikit-learn", [sys.executable, "-c", READ_POINTS, assessed, points], is_peer=True),
    ]
    return [
        bench.process(algorithm, CLASSIFIED=assessed, REFERENCE=points, REFERENCE_FIELD="code"),
        bench.core(call, assessed, points, "code"),
        *(peers if algorithm == "accuracy" else []),
    ]


def cross_validation(bench: Bench, classifier: str) -> list[Contender]:
    scene = bench.scene("landsat", bench.side(4000))
    image, training = scene / "image.tif", squares(bench, scene, POINTS)
    choice = {"maximumlikelihood": 0, "randomforest": 9}[classifier]
    return [
        bench.process("crossvalidate", INPUT=image, TRAINING=training, CLASS_FIELD="code", CLASSIFIER=choice),
        bench.core("cross_validate", image, training, "code", classifier),
        Contender("scikit-learn", [sys.executable, "-c", CROSS_VALIDATE, image, training, classifier], is_peer=True),
    ]


def design(bench: Bench) -> list[Contender]:
    assessed, points = classified(bench, "maximumlikelihood"), bench.scratch / "design.gpkg"
    return [
        bench.process("samplingdesign", CLASSIFIED=assessed, OUTPUT=points),
        bench.core("design_sample", assessed, points),
    ]
