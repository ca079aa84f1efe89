"""The classical decision rules on whole tiles and on 200 bands, and the Gaussian mixture."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from harness import SHARED, Bench, Case, Contender, warmed
from osgeo import gdal, ogr, osr

gdal.UseExceptions()
BANDS, CLASSES, PATCH = 200, 16, 40
# The title, the algorithm, and scikit-learn's method. SAGA takes several times as long as that.
LINEAR_RULES = [("Minimum distance", "minimumdistance", "distance"), ("Fisher", "fisher", "fisher")]
OTHERS = [("Spectral angle", "spectralangle", "angle"), ("Maximum likelihood", "maximumlikelihood", "likelihood")]
# scikit-learn has no classifier for mixtures, angles or Mahalanobis distances, so they are written as its users would.
SCIKIT_LEARN = """
import sys
sys.path.insert(0, sys.argv[1])
import numpy as np, peers
from pathlib import Path
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.mixture import GaussianMixture

class Mixtures:
    def fit(self, values, labels):
        self.classes, self.models = np.unique(labels), []
        for own in (values[labels == label] for label in self.classes):
            tried = [GaussianMixture(count, random_state=0).fit(own) for count in range(1, 7)]
            self.models.append(min(tried, key=lambda model: model.bic(own)))
        return self
    def predict(self, values):
        return self.classes[np.argmax([model.score_samples(values) for model in self.models], axis=0)]

class Angles:
    def fit(self, values, labels):
        self.classes = np.unique(labels)
        self.means = np.array([values[labels == label].mean(axis=0) for label in self.classes])
        return self
    def predict(self, values):
        return self.classes[cosine_similarity(values, self.means).argmax(axis=1)]

class Mahalanobis:
    def fit(self, values, labels):
        self.classes = np.unique(labels)
        self.models = [EmpiricalCovariance().fit(values[labels == label]) for label in self.classes]
        return self
    def predict(self, values):
        centred = (values - model.location_ for model in self.models)  # the models' own method is slower
        distances = [np.einsum("ij,ij->i", x @ model.precision_, x) for x, model in zip(centred, self.models)]
        return self.classes[np.argmin(distances, axis=0)]

kinds = {"mixture": Mixtures, "angle": Angles, "mahalanobis": Mahalanobis}
peers.sklearn_estimator = lambda method, classes: kinds[method]()
scene = Path(sys.argv[3])
peers.sklearn(sys.argv[2], scene / "image.tif", scene / "training.gpkg", Path(sys.argv[4]))
"""


def cases(bench: Bench) -> Iterator[Case]:
    tile, side = bench.side(10980), bench.side(4000)
    for title, algorithm, peer in [*LINEAR_RULES, ("Mahalanobis", "mahalanobis", "mahalanobis")]:
        yield Case(f"{title}, sentinel {tile}", partial(whole_tile, bench, algorithm, peer))
    yield Case(f"Spectral angle, landsat {side}", partial(angles, bench))
    yield Case(f"Other decision rules, sentinel {tile}", partial(other_rules, bench))
    for name in ("landsat", "sentinel"):
        yield Case(f"Gaussian mixture, {name} {side}", partial(mixtures, bench, name))
    for title, algorithm, peer in LINEAR_RULES + OTHERS:
        yield Case(f"{title}, {BANDS} bands and {CLASSES} classes", partial(hyperspectral, bench, algorithm, peer))


def scikit_learn(bench: Bench, method: str, scene: Path) -> list[Contender]:
    if method not in ("angle", "mixture", "mahalanobis"):
        return bench.peers(method, scene, "sklearn")
    words = [sys.executable, "-c", SCIKIT_LEARN, SHARED / "bench", method, scene, bench.scratch / "peer.tif"]
    return [replace(peer, words=words) for peer in bench.peers(method, scene, "sklearn")]


def whole_tile(bench: Bench, algorithm: str, peer: str) -> list[Contender]:
    scene = bench.scene("sentinel", bench.side(10980))
    return bench.classifier(algorithm, scene) + scikit_learn(bench, peer, scene)


def angles(bench: Bench) -> list[Contender]:
    scene = bench.scene("landsat", bench.side(4000))
    peers = scikit_learn(bench, "angle", scene) + bench.peers("angle", scene, "saga")
    return bench.classifier("spectralangle", scene) + peers


def other_rules(bench: Bench) -> list[Contender]:
    """Through qgis_process, beside plain maximum likelihood."""
    scene = bench.scene("sentinel", bench.side(10980))
    runs: dict[str, tuple[str, dict[str, object]]] = {
        "maximum likelihood": ("maximumlikelihood", {}),
        "with loss and rejection": ("maximumlikelihood", {"LOSS": "1,2,5", "REJECT": 0.001}),
        "pooled Mahalanobis": ("mahalanobis", {"COVARIANCE": 1}),
        "taxicab": ("minimumdistance", {"METRIC": 1}),
        "angle with a threshold": ("spectralangle", {"THRESHOLD": 0.1}),
        "correlation": ("correlation", {}),
        "parallelepiped": ("parallelepiped", {}),
    }
    return [replace(bench.classifier(name, scene, **extra)[0], title=title) for title, (name, extra) in runs.items()]


def mixtures(bench: Bench, name: str) -> list[Contender]:
    scene = bench.scene(name, bench.side(4000))
    return bench.classifier("gaussianmixture", scene) + scikit_learn(bench, "mixture", scene)


def hyperspectral(bench: Bench, algorithm: str, peer: str) -> list[Contender]:
    side = max(bench.side(1000), 4 * PATCH)
    scene = bench.folder / f"hyperspectral{side}"
    if not (scene / "training.gpkg").exists():
        scene.mkdir(parents=True, exist_ok=True)
        crs = osr.SpatialReference()
        crs.ImportFromEPSG(32633)
        write_cube(scene / "image.tif", side, crs)
        write_patches(scene / "training.gpkg", crs)
    warmed(scene / "image.tif")
    return bench.classifier(algorithm, scene) + scikit_learn(bench, peer, scene)


def write_cube(path: Path, side: int, crs: osr.SpatialReference) -> None:
    """Synthetic: square patches of similar smooth spectra, which vary in brightness and shape, under sensor noise."""
    random = np.random.default_rng(0)
    waves = np.cos(np.outer(np.arange(1, 13), np.linspace(0, np.pi, BANDS))) / np.arange(1, 13)[:, None]
    means = 3000 + random.normal(0, 500, 12) @ waves + random.normal(0, 120, (CLASSES, 12)) @ waves
    spreads = random.uniform(40, 160, (CLASSES, 12))
    image = gdal.GetDriverByName("GTiff").Create(str(path), side, side, BANDS, gdal.GDT_UInt16, ["TILED=YES"])
    image.SetGeoTransform((500_000, 1, 0, 5_000_000, 0, -1))
    image.SetSpatialRef(crs)
    for top in range(0, side, PATCH):
        rows, columns = np.ogrid[top : min(top + PATCH, side), :side]
        classes = rows // PATCH % 4 * 4 + columns // PATCH % 4
        values = means[classes] + (spreads[classes] * random.standard_normal((*classes.shape, 12))) @ waves
        values *= random.normal(1, 0.05, (*classes.shape, 1))
        values += 30 * random.standard_normal(values.shape, np.float32)
        image.WriteArray(np.rint(values).clip(1).astype(np.uint16).transpose(2, 0, 1), 0, top)
    image.FlushCache()


def write_patches(path: Path, crs: osr.SpatialReference) -> None:
    training = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = training.CreateLayer("training", crs, ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("code", ogr.OFTInteger))
    for position in range(CLASSES):
        x, y = 500_000 + position % 4 * PATCH, 5_000_000 - position // 4 * PATCH
        corners = [(x, y), (x + PATCH, y), (x + PATCH, y - PATCH), (x, y - PATCH), (x, y)]
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POLYGON (({', '.join(f'{a} {b}' for a, b in corners)}))"))
        feature["code"] = position + 1
        layer.CreateFeature(feature)
