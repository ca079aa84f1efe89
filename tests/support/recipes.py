"""A way to run every algorithm on the small scene, for tests that must hold for the whole toolbox."""

import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from qgis.core import QgsApplication

from thematica import core
from thematica.algorithms.provider import algorithm_types

from . import products
from .files import TRANSFORM, point, read, read_rows, write_raster, write_vector
from .scenes import NAMES, small_pixels, small_training

ALGORITHMS = sorted(kind.key for kind in algorithm_types())
QUICK = {
    "randomforest": {"TREES": 10},
    "neuralnetwork": {"MAX_STEPS": 200},
    "samplesensitivity": {"REPEATS": 2},
    "spectralindices": {"RED": 3, "NIR": 4},
    "compareaccuracy": {"RESAMPLES": 200},
    "samplingdesign": {"SIZE": 200},
    "samplesfrommap": {"SIZE": 300},
    "kmeans": {"COUNT": 4, "STARTS": 2},
}
SUFFIXES = {"rasterDestination": ".tif", "sink": ".gpkg", "folderDestination": " folder"}


class Workbench:
    """Every kind of input. A test swaps one for a harder file that means the same."""

    def __init__(self, folder, names=NAMES, pixels=None, band_names=(), transform=TRANSFORM):
        folder.mkdir(exist_ok=True)
        pixels = small_pixels() if pixels is None else pixels
        self.image = write_raster(folder / "image.tif", pixels, transform, nodata=0, names=band_names)
        self.later = write_raster(folder / "later.tif", pixels[:, ::-1], transform, nodata=0, names=band_names)
        self.folder = folder
        self.training = small_training(folder / "training.gpkg", names, transform)
        places = [(column, row) for column in range(1, 90, 4) for row in (1, 16, 38, 58)]
        points, labels = [point(*each, transform) for each in places], [names[column // 30] for column, _ in places]
        self.reference = write_vector(folder / "reference.gpkg", points, **{"class": labels})
        self.map, self.other, self.scores, self.model = (str(folder / n) for n in ("a.tif", "b.tif", "p.tif", "m.npz"))
        quiet = core.Feedback(on_warning=len)
        core.classify(
            self.image, self.training, "class", self.map, scores=self.scores, model=self.model, feedback=quiet
        )
        core.classify(self.image, self.training, "class", self.other, bands=[1], feedback=quiet)
        self.merges = [names[0], "land", names[1], "land"]

    @cached_property
    def product(self):
        return str(products.packed(products.landsat(tempfile.mkdtemp(dir=self.folder))))

    def inputs(self, key):
        if key.startswith("importproduct"):
            return {"INPUT": self.product if key == "importproduct" else [self.product]}
        if key == "applymodel":
            return {"INPUT": self.image, "MODEL": self.model}
        special = {
            "composite": {"INPUT": [self.image, self.later]},
            "timeseries": {"INPUT": [self.image, self.later], "DATES": "2023-06-01,2023-06-17"},
            "normalise": {"REFERENCE": self.image},
            "stackbands": {"INPUT": [self.image]},
            "smoothprobabilities": {"INPUT": self.scores},
            "majorityfilter": {"INPUT": self.map},
            "mergeclasses": {"INPUT": self.map, "MERGES": self.merges},
            "comparemaps": {"REFERENCE": self.other},
            "changematrix": {"BEFORE": self.map, "AFTER": self.other},
            "detectchange": {"BEFORE": self.image, "AFTER": self.later},
            "classifyobjects": {"INPUT": self.scores, "OBJECTS": self.training},
            "classareas": {"ZONES": self.training, "ZONE_FIELD": "class"},
        }
        offered = {"INPUT": self.image, "TRAINING": self.training, "CLASS_FIELD": "class", "MODEL": self.model}
        offered.update(CLASSIFIED=self.map, OTHER=self.other, REFERENCE=self.reference, REFERENCE_FIELD="class")
        names = [each.name() for each in definition(key).parameterDefinitions() if not each.isDestination()]
        return {
            **{name: offered[name] for name in names if name in offered},
            **QUICK.get(key, {}),
            **special.get(key, {}),
        }


def definition(key):
    return QgsApplication.processingRegistry().algorithmById(f"thematica:{key}")


def outputs(key, folder, report=False):
    """A file in `folder` for every output."""
    files = {}
    for each in definition(key).destinationParameterDefinitions():
        skipped = (each.name() == "REPORT" and not report) or (key, each.name()) == ("applymodel", "DISTANCES")
        if not skipped:
            suffix = SUFFIXES.get(each.type()) or f".{each.defaultFileExtension()}"
            files[each.name()] = str(folder / f"{each.name().lower()}{suffix}")
    return files


def contents(results):
    """Results in a form that `assert_same` can compare."""
    readers = {".tif": read, ".gpkg": read_rows, ".npz": lambda path: len(core.load_model(path).bands), ".html": bool}

    def content(value):
        if isinstance(value, list):  # several rasters
            return np.array([read(each) for each in value])
        if Path(str(value)).is_dir():
            return " ".join(sorted(each.name for each in Path(value).iterdir()))
        return readers.get(Path(str(value)).suffix, lambda same: same)(value)

    return {name: content(value) for name, value in results.items()}


def assert_same(found, expected, where=""):
    if isinstance(expected, dict):
        assert len(found) == len(expected), where
        for (name, each), other in zip(expected.items(), found.values()):
            assert_same(other, each, f"{where}/{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for position, each in enumerate(expected):
            assert_same(found[position], each, f"{where}/{position}")
    elif isinstance(expected, (float, np.ndarray)):
        assert np.allclose(found, expected, rtol=1e-5, atol=1e-5, equal_nan=True), where
    else:
        assert found == expected, where
