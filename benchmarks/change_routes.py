"""The three routes to a change map on Taizhou. Run it as: scripts/in-env python benchmarks/change_routes.py"""

from __future__ import annotations

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import ROOT, SHARED
from osgeo import gdal
from sklearn.cluster import KMeans
from sklearn.metrics import cohen_kappa_score

DATES = [SHARED / "data" / "two_dates" / "taizhou" / name for name in ("2000TM", "2003TM")]
LABELS = SHARED / "data" / "quality" / "taizhou"  # a stack of both dates. 1 is changed and 2 is unchanged.


def read(path: object) -> np.ndarray:
    return gdal.Open(str(path)).ReadAsArray()


def routes() -> Iterator[tuple[str, np.ndarray]]:
    """Each route's changed pixels."""
    from thematica import core

    core.detect_change(*DATES, "detected.tif")
    yield "Detect change", read("detected.tif") == 2

    core.classify(LABELS / "image.tif", LABELS / "training.gpkg", "code", "direct.tif", "randomforest")
    yield "Random forest on the stack", read("direct.tif") == 1

    # The scene has no land-cover labels. Clusters of the first date stand in for them, where nothing was detected.
    pixels = read(DATES[0]).reshape(6, -1).T.astype(float)
    clusters = KMeans(5, n_init=3, random_state=0).fit(pixels[::20]).predict(pixels).reshape(400, 400) + 1
    labels = clusters * (read("detected.tif") == 1) * (np.random.default_rng(0).random(clusters.shape) < 0.02)
    for number, image in enumerate(DATES):
        core.classify(image, labels, None, "map.tif", "randomforest")
        core.majority_filter("map.tif", f"{number}.tif")
    unchanged = core.change_matrix("0.tif", "1.tif", "from-to.tif").codes().diagonal()[:-1]
    yield "Change matrix of two maps", ~np.isin(read("from-to.tif"), unchanged)


def main() -> None:
    gdal.UseExceptions()
    warnings.simplefilter("ignore")
    truth = read(LABELS / "truth.tif")
    print("| Route | Kappa | Overall accuracy | Scene mapped as changed |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "thematica").symlink_to(ROOT)
        sys.path.insert(0, scratch)
        os.chdir(scratch)
        for name, changed in routes():
            found, true = changed[truth > 0], truth[truth > 0] == 1
            kappa, accuracy = cohen_kappa_score(found, true), np.mean(found == true)
            print(f"| {name} | {kappa:.3f} | {accuracy:.1%} | {changed.mean():.1%} |")


if __name__ == "__main__":
    main()
