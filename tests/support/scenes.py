"""Scenes to test on: a small synthetic one, and the real ones of ../shared/data where that is present."""

import atexit
import csv
import functools
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from .files import TRANSFORM, box, write_raster, write_vector

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
NAMES = ("crop", "forest", "water")
# Column, row, width and height. Each class has a third of the columns.
BOXES = [(column + shift, row, 8, 6) for column in (3, 33, 63) for shift, row in ((0, 4), (12, 25), (5, 48))]


@dataclass
class Scene:
    image: str
    training: str
    field: str
    reference: str = ""
    files: tuple = ()

    @property
    def arguments(self):
        """For core's workflows."""
        return self.image, self.training, self.field

    @property
    def parameters(self):
        """For Processing."""
        return {"INPUT": self.image, "TRAINING": self.training, "CLASS_FIELD": self.field}


def small_pixels(seed=0):
    """(4, 60, 90) UInt16 values of three overlapping classes with unlike covariances, side by side."""
    random = np.random.default_rng(seed)
    means = np.array([[900, 1100, 1000, 2500], [800, 1000, 850, 2700], [850, 950, 800, 2200]])
    thirds = [mean + random.standard_normal((60, 30, 4)) @ random.normal(0, 50, (4, 4)) for mean in means]
    return np.rint(np.concatenate(thirds, axis=1).transpose(2, 0, 1)).astype(np.uint16)


def small_training(path, labels=NAMES, transform=TRANSFORM):
    return write_vector(path, [box(*each, transform) for each in BOXES], **{"class": np.repeat(labels, 3).tolist()})


def small_scene(folder):
    return Scene(write_raster(folder / "image.tif", small_pixels()), small_training(folder / "training.gpkg"), "class")


@functools.cache
def _linked_shared():
    """Links to the shared files, because QGIS writes statistics beside any raster that it opens."""
    folder = Path(tempfile.mkdtemp(prefix="thematica-shared-"), "shared")
    atexit.register(shutil.rmtree, folder.parent)
    for path in filter(Path.is_file, SHARED.resolve().glob("**/*")):
        if path.name.endswith(".aux.xml"):  # QGIS would write through the link
            continue
        link = folder / path.relative_to(SHARED.resolve())
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    return folder


def shared(*parts):
    path = _linked_shared().joinpath(*parts)
    if not path.exists():
        pytest.skip(f"../shared/{'/'.join(parts)} is absent")
    return path


def shared_scene(name, folder):
    """One-band files are stacked by GDAL, so that the scene does not rest on the code under test."""
    data = shared("data", name)
    if name == "amazon_sentinel2":
        return Scene(str(data / "image.tif"), str(data / "training.gpkg"), "class", files=(str(data / "image.tif"),))
    files = tuple(sorted(map(str, [*data.glob("*_B?.TIF"), *data.glob("lsat7_*.tif")])))
    image = str(folder / "stack.vrt")
    gdal.BuildVRT(image, list(files), separate=True).FlushCache()
    if name == "amazon_landsat5":
        return Scene(image, str(data / "training.gpkg"), "class", files=files)
    return Scene(image, str(data / "landsat96_polygons.shp"), "label", str(data / "landsat96_points.shp"), files)


def read_statlog():
    with shared("data", "statlog", "satellite.csv").open() as file:
        rows = np.array(list(csv.reader(file))[1:])
    values, labels = rows[:, :-1].astype(float), rows[:, -1]
    return values[:4435], labels[:4435], values[4435:], labels[4435:]
