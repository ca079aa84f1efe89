"""Hectares per class, beside 'Compare with a reference map' and QGIS's zonal histogram."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Bench, Case, Contender
from osgeo import gdal, ogr, osr

from .accuracy import classified

TILE = 10980


def cases(bench: Bench) -> Iterator[Case]:
    side = bench.side(TILE)
    many = max(100_000 * side**2 // TILE**2, 100)
    yield Case(f"Class areas, landsat {side}", partial(whole_map, bench))
    yield Case(f"Class areas in 25 districts, landsat {side}", partial(in_zones, bench, 25, 1.0, 500))
    yield Case(f"Class areas in {many:,} adjacent parcels, landsat {side}", partial(in_zones, bench, many, 1.0, 2))
    yield Case(f"Class areas in {many:,} plots of 25 pixels, landsat {side}", partial(in_zones, bench, many, 1 / 7, 1))


def whole_map(bench: Bench) -> list[Contender]:
    first, second = classified(bench, "maximumlikelihood"), classified(bench, "minimumdistance")
    table = bench.scratch / "areas.csv"
    return [
        bench.process("classareas", CLASSIFIED=first, TABLE=table),
        bench.core("class_areas", first, table=table),
        bench.process("comparemaps", "comparemaps", CLASSIFIED=first, REFERENCE=second, TABLE=table),
    ]


def in_zones(bench: Bench, count: int, scale: float, edge_vertices: int) -> list[Contender]:
    classes, table = classified(bench, "maximumlikelihood"), bench.scratch / "areas.csv"
    zones = write_zones(bench.scratch / f"zones-{count}-{edge_vertices}.gpkg", classes, count, scale, edge_vertices)
    words = [f"INPUT_RASTER={classes}", "RASTER_BAND=1", f"INPUT_VECTOR={zones}", f"OUTPUT={table}"]
    return [
        bench.process("classareas", CLASSIFIED=classes, ZONES=zones, ZONE_FIELD="name", TABLE=table),
        bench.core("class_areas", classes, zones, "name", table=table),
        Contender("QGIS zonal histogram", ["qgis_process", "run", "native:zonalhistogram", "--", *words], is_peer=True),
    ]


def write_zones(path: Path, raster: Path, count: int, scale: float, edge_vertices: int) -> Path:
    """Cells of a wavy lattice. With a `scale` of 1 they cover the raster, and otherwise each shrinks to its centre."""
    gdal.UseExceptions()
    image, across = gdal.Open(str(raster)), math.ceil(math.sqrt(count))
    left, width, _, top, _, height = image.GetGeoTransform()
    steps, ones = np.arange(edge_vertices) / edge_vertices, np.ones(edge_vertices)
    outline = np.array([np.r_[steps, ones, 1 - steps, 0 * ones, 0], np.r_[0 * ones, steps, ones, 1 - steps, 0]])
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = dataset.CreateLayer("zones", osr.SpatialReference(image.GetProjection()), ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("name", ogr.OFTString))
    layer.StartTransaction()
    for number in range(count):
        u, v = (outline - 0.5) * scale + 0.5 + np.array(divmod(number, across))[::-1, None]
        u, v = (
            u + 0.2 * np.sin(2.3 * v) * np.sin(np.pi * u / across),
            v + 0.2 * np.sin(1.7 * u) * np.sin(np.pi * v / across),
        )
        ring = np.c_[left + u / across * width * image.RasterXSize, top + v / across * height * image.RasterYSize]
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetField(0, f"zone {number}")
        header = b"\1" + np.array([ogr.wkbPolygon, 1, len(ring)], "<u4").tobytes()
        feature.SetGeometry(ogr.CreateGeometryFromWkb(header + ring.astype("<f8").tobytes()))
        layer.CreateFeature(feature)
    layer.CommitTransaction()
    return path
