"""What suggested samples gain over as many random ones, on North Carolina with strata.tif as the analyst.

python benchmarks/suggestion_gain.py [CLASSIFIER ...], with the plugin's parent folder on PYTHONPATH
"""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np
from harness import SHARED
from osgeo import gdal

from thematica import core
from thematica.core.estimators.model import ModelBand

DATA = SHARED / "data" / "north_carolina"
STACK = "/vsimem/stack.vrt"
ROUNDS, POINTS, RUNS, FIRST_PIXELS, SCORED_PIXELS = 4, 50, 10, 10, 10_000
QUIET = core.Feedback(on_warning=lambda message: None)


@dataclass(frozen=True)
class World:
    """No reference pixel, polygon pixel or scored pixel can be suggested or drawn."""

    pool: core.Candidates
    labels: np.ndarray
    polygons: core.Samples
    tests: list[tuple[np.ndarray, np.ndarray]]  # values and labels: of the reference points, then of strata.tif


def load() -> World:
    gdal.UseExceptions()
    stack = gdal.BuildVRT(STACK, sorted(map(str, DATA.glob("lsat7_*.tif"))), separate=True)
    stack.FlushCache()
    values, strata = stack.ReadAsArray().astype(float), gdal.Open(str(DATA / "strata.tif")).ReadAsArray()
    free = np.all([stack.GetRasterBand(n + 1).GetMaskBand().ReadAsArray() for n in range(len(values))], 0) & (
        strata > 0
    )
    polygons, points = (
        core.extract_samples(STACK, DATA / f"landsat96_{name}.shp", "id", feedback=QUIET)
        for name in ("polygons", "points")
    )
    for samples in (polygons, points):
        free[samples.rows, samples.columns] = False
    scored, drawable = np.split(np.random.default_rng(0).permutation(np.argwhere(free)), [SCORED_PIXELS])
    (rows, columns), (test_rows, test_columns) = drawable.T, scored.T
    tests = [(points.values, points.codes), (values[:, test_rows, test_columns].T, strata[test_rows, test_columns])]
    return World(core.Candidates(values[:, rows, columns].T, rows, columns), strata[rows, columns], polygons, tests)


def accuracies(world: World, name: str, from_polygons: bool, suggested: bool, seed: int) -> list[float]:
    random, pool, polygons = np.random.default_rng(seed), world.pool, world.polygons
    classes = [np.flatnonzero(world.labels == code) for code in np.unique(polygons.codes)]
    first = np.concatenate([random.choice(each, FIRST_PIXELS, replace=False) for each in classes])
    values, labels = (polygons.values, polygons.codes) if from_polygons else (pool.values[first], world.labels[first])
    left = np.delete(np.arange(len(world.labels)), [] if from_polygons else first)

    def trained() -> core.Classifier:
        return core.classifier_types()[name]().fit_samples(core.Samples.from_arrays(values, labels), QUIET)

    for _ in range(ROUNDS):
        # Each run sees another part of the image, or all would make the same suggestions from the polygons.
        offered = random.choice(left, len(left) // 4, replace=False)
        chosen = offered[:POINTS]
        if suggested:
            bands = tuple(ModelBand(n + 1, "", band.min(), band.max()) for n, band in enumerate(values.T))
            candidates = core.Candidates(pool.values[offered], pool.rows[offered], pool.columns[offered], stride=2)
            settings = core.SuggestSettings(POINTS, seed=seed)
            chosen = offered[core.suggest(core.Model(trained(), bands, len(bands)), candidates, settings).chosen]
        values, labels = np.vstack([values, pool.values[chosen]]), np.append(labels, world.labels[chosen])
        left = np.setdiff1d(left, chosen)
    classifier = trained()
    return [100 * np.mean(classifier.predict(pixels) == truth) for pixels, truth in world.tests]


def main() -> None:
    world = load()
    print("| Classifier | Start | Scored on | Random | Suggested | Gain and its standard error |")
    for name in sys.argv[1:] or ["maximumlikelihood", "randomforest"]:
        for start in ("polygons", f"{FIRST_PIXELS} pixels a class"):
            runs = [
                [accuracies(world, name, start == "polygons", way, seed) for seed in range(RUNS)]
                for way in (False, True)
            ]
            for test, (random, suggested) in zip(("reference", "strata.tif"), np.transpose(runs, (2, 0, 1))):
                gains = suggested - random
                gain = f"{gains.mean():+.1f} ± {gains.std(ddof=1) / RUNS**0.5:.1f}"
                print(f"| {name} | {start} | {test} | {random.mean():.1f}% | {suggested.mean():.1f}% | {gain} |")


if __name__ == "__main__":
    main()
