"""Growth along each axis of the work: maximum likelihood to the stated limits, and every family to ten times."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import Bench, Case, Code, Contender, warmed
from osgeo import gdal, ogr

AXES = {
    "bands": (12, 120, 400),
    "classes": (5, 50, 255, 1000),
    "polygons": (1_000, 10_000, 100_000),
    "training pixels": (100_000, 1_000_000, 10_000_000),
}


class Job(NamedTuple):
    """Square polygons on a million pixels."""

    bands: int = 12
    classes: int = 5
    polygons: int = 1_000
    side: int = 7


JOBS = {
    "the usual job": Job(),
    "120 bands": Job(bands=120),
    "50 classes": Job(classes=50),
    "10,000 polygons": Job(polygons=10_000, side=2),  # about as many pixels
    "484,000 training pixels": Job(side=22),
}


def cases(bench: Bench) -> Iterator[Case]:
    for across in (1, 3, 10):
        yield Case(f"Scaling: a mosaic of {across * across * 4800**2:,} pixels", partial(mosaic, bench, across))
    for axis, sizes in AXES.items():
        make = {"bands": with_bands, "classes": with_classes, "polygons": with_polygons}.get(axis, with_pixels)
        yield from (Case(f"Scaling: {size:,} {axis}", partial(make, bench, size)) for size in sizes)
    for family in (learning, checking, improving, assessing):
        for title, job in JOBS.items():
            if family is not assessing or job.bands == Job().bands:  # a map has one band
                yield Case(f"Scaling of {family.__name__}: {title}", partial(family, bench, job), in_columns=True)


def classified(bench: Bench, image: Path, training: Path) -> list[Contender]:
    return [bench.core("classify", image, training, "code", bench.scratch / "map.tif")]


def squares(path: Path, image: Path, count: int, side: int, classes: int) -> Path:
    """Training squares spread evenly over the image, with the classes in turn."""
    source = gdal.Open(str(image))
    across = math.ceil(math.sqrt(count))
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = dataset.CreateLayer("training", source.GetSpatialRef(), ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("code", ogr.OFTInteger))
    layer.StartTransaction()
    for number in range(count):
        row, column = (place * (source.RasterXSize // across) for place in divmod(number, across))
        corners = [(column + side * x, row + side * y) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]
        ring = [term for corner in corners for term in gdal.ApplyGeoTransform(source.GetGeoTransform(), *corner)]
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetGeometry(ogr.CreateGeometryFromWkb(struct.pack("<BIII10d", 1, ogr.wkbPolygon, 1, 5, *ring)))
        feature["code"] = number % classes + 1
        layer.CreateFeature(feature)
    layer.CommitTransaction()
    return path


def mosaic(bench: Bench, across: int) -> list[Contender]:
    """One scene laid out many times in a VRT."""
    scene, tiles = bench.scene("landsat", 4800), []
    left, width, _, top, _, height = gdal.Open(str(scene / "image.tif")).GetGeoTransform()
    for row, column in np.ndindex(across, across):
        x, y = left + column * 4800 * width, top + row * 4800 * height
        tiles.append(str(bench.scratch / f"tile{row}_{column}.vrt"))
        gdal.Translate(tiles[-1], str(scene / "image.tif"), outputBounds=[x, y, x + 4800 * width, y + 4800 * height])
    gdal.BuildVRT(str(bench.scratch / "mosaic.vrt"), tiles).FlushCache()
    return classified(bench, bench.scratch / "mosaic.vrt", scene / "training.gpkg")


def with_bands(bench: Bench, bands: int) -> list[Contender]:
    image = many_bands(bench, bands)
    return classified(bench, image, squares(bench.scratch / "t.gpkg", image, 100, 15, 5))


def many_bands(bench: Bench, bands: int) -> Path:
    """A million pixels: the scene's bands interpolated to many, with noise in each."""
    scene, path = bench.scene("sentinel", 1000), bench.folder / f"bands{bands}.tif"
    if not path.exists():
        source, generator = gdal.Open(str(scene / "image.tif")), np.random.default_rng(0)
        values, options = source.ReadAsArray(), ["TILED=YES", "INTERLEAVE=BAND"]
        image = gdal.GetDriverByName("GTiff").Create(str(path), 1000, 1000, bands, gdal.GDT_UInt16, options)
        image.SetGeoTransform(source.GetGeoTransform())
        image.SetProjection(source.GetProjection())
        for number, place in enumerate(np.linspace(0, 10.999, bands), 1):
            plane = values[int(place)] * (1 - place % 1) + values[int(place) + 1] * (place % 1)
            image.GetRasterBand(number).WriteArray(plane + generator.normal(0, 20, plane.shape))
        del image
    return warmed(path)


def with_classes(bench: Bench, classes: int) -> list[Contender]:
    """A million pixels of 12 bands."""
    image = bench.scene("sentinel", 1000) / "image.tif"
    return classified(bench, image, squares(bench.scratch / "t.gpkg", image, 2 * classes, 10, classes))


def with_polygons(bench: Bench, count: int) -> list[Contender]:
    """Scattered over a whole tile, and timed without the mapping."""
    image = bench.scene("sentinel", bench.side(10980)) / "image.tif"
    return [bench.core("extract_samples", image, squares(bench.scratch / "t.gpkg", image, count, 3, 5), "code")]


def with_pixels(bench: Bench, pixels: int) -> list[Contender]:
    """On 16 million pixels of 12 bands."""
    image = bench.scene("sentinel", 4000) / "image.tif"
    return classified(bench, image, squares(bench.scratch / "t.gpkg", image, 100, round(math.sqrt(pixels / 100)), 5))


def inputs(bench: Bench, job: Job) -> tuple[Path, Path, str]:
    image, layer = many_bands(bench, job.bands), named(bench, job, "areas.gpkg")
    return image, layer if layer.exists() else squares(layer, image, job.polygons, job.side, job.classes), "code"


def named(bench: Bench, job: Job, name: str) -> Path:
    return bench.scratch / "-".join([*map(str, job), name])


def mapped(bench: Bench, job: Job, classifier: str) -> tuple[Path, Path]:
    """A map and its model."""
    output, model = (named(bench, job, classifier + suffix) for suffix in (".tif", ".npz"))
    if not output.exists():
        bench.measure(bench.core("classify", *inputs(bench, job), output, classifier, model=model))
    return output, model


def learning(bench: Bench, job: Job) -> list[Contender]:
    """Training alone. Here and below, counts of trees, steps, rounds and repeats are cut, for the time's sake."""
    samples = Code(f"core.extract_samples(*{tuple(map(str, inputs(bench, job)))!r})")
    learners = {
        "Fisher": "Fisher()",
        "forest": "RandomForest(trees=10)",
        "network": "NeuralNetwork(max_steps=300)",
        "SVM": "SupportVectorMachine(max_samples=1000)",
    }
    return [bench.core(f"{learner}.fit_samples", samples, title=title) for title, learner in learners.items()]


def checking(bench: Bench, job: Job) -> list[Contender]:
    given, search = inputs(bench, job), Code("core.SequentialSearch(count=3)")
    return [
        bench.core("class_signatures", *given, title="signatures"),
        bench.core("measure_separability", *given, report=bench.scratch / "report.html", title="separability, report"),
        bench.core("select_bands", *given, search=search, title="sequential search"),
        bench.core("cross_validate", *given, title="cross-validation"),
    ]


def improving(bench: Bench, job: Job) -> list[Contender]:
    given, (_, model) = inputs(bench, job), mapped(bench, job, "fisher")
    rounds, repeats = Code("core.RefineSettings(rounds=1)"), Code("core.SensitivitySettings(repeats=2)")
    return [
        bench.core("purify_samples", *given, title="purifying"),
        bench.core("refine_training", *given, settings=rounds, title="refining"),
        bench.core("sample_sensitivity", *given, settings=repeats, title="sensitivity"),
        bench.core("suggest_samples", given[0], model, title="suggesting"),
    ]


def assessing(bench: Bench, job: Job) -> list[Contender]:
    """The training areas serve as the reference. The design draws a point for each polygon, for the areas."""
    (first, _), (second, _) = mapped(bench, job, "fisher"), mapped(bench, job, "minimumdistance")
    reference, points = inputs(bench, job)[1:], bench.scratch / "design.gpkg"
    return [
        bench.core("split_samples", *reference, title="splitting"),
        bench.core("compare_accuracy", first, second, *reference, title="comparing"),
        bench.core("design_sample", first, points, size=job.polygons, title="design"),
        bench.core("estimate_areas", first, points, "stratum", title="areas"),
    ]
