"""Print the fit of k-means beside scikit-learn's, and the accuracy of maps that are trained on an old map.

Run it as: scripts/in-env python benchmarks/without_training.py
"""

from __future__ import annotations

import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, SHARED
from osgeo import gdal
from sklearn.cluster import KMeans

gdal.UseExceptions()
DATA, CAROLINA = SHARED / "data", SHARED / "data" / "north_carolina"
COUNTS, SEEDS = (5, 10, 20), range(3)
OTHER_SCENES = ("taizhou", "slovenia", "indian_pines")
CLASSIFIERS = ("maximumlikelihood", "randomforest")
SAMPLES: dict[str, dict[str, object]] = {
    "Default settings": {},
    "Distance from edges 0": {"edge": 0},
    "Equal allocation": {"allocation": "equal"},
    "Proportional allocation": {"allocation": "proportional"},
}


def print_inertias(core: Any, scenes: dict[str, Path], folder: Path) -> None:
    """On all pixels of the map. scikit-learn fits all of them too, with its defaults."""
    print(f"| Scene | Bands | {' | '.join(f'{count} clusters' for count in COUNTS)} |\n|---|---|---|---|---|")
    for name, image in scenes.items():
        pixels, ratios, output = gdal.Open(str(image)).ReadAsArray().astype(float), [], folder / "map.tif"
        for count in COUNTS:
            core.cluster_image(image, output, core.KMeans(count))
            codes = gdal.Open(str(output)).ReadAsArray()
            values, members = pixels[:, codes <= count].T, codes[codes <= count]
            inertia = sum(np.sum(members == code) * values[members == code].var(axis=0).sum() for code in set(members))
            ratios.append(inertia / np.mean([KMeans(count, random_state=seed).fit(values).inertia_ for seed in SEEDS]))
        print(f"| {name} | {len(pixels)} | {' | '.join(f'{ratio:.3f}' for ratio in ratios)} |", flush=True)


def print_accuracies(core: Any, image: Path, folder: Path) -> None:
    quiet, points, kept = core.Feedback(on_warning=len), folder / "points.gpkg", folder / "kept.gpkg"

    def accuracies(training: Path, field: str) -> list[float]:
        found = []
        for name in CLASSIFIERS:
            core.classify(image, training, field, folder / "map.tif", name, feedback=quiet)
            result = core.assess_accuracy(folder / "map.tif", CAROLINA / "landsat96_points.shp", "id", feedback=quiet)
            found += [result.matrix.overall_accuracy, result.matrix.mean_class_accuracy]
        return found

    rows = {"The training polygons": [accuracies(CAROLINA / "landsat96_polygons.shp", "id")]}
    for title, settings in SAMPLES.items():
        for seed in SEEDS:
            chosen = core.MapSampleSettings(seed=seed, **settings)
            core.samples_from_map(CAROLINA / "strata.tif", points, chosen, image=image, feedback=quiet)
            rows.setdefault(title, []).append(accuracies(points, "code"))
            if not settings:
                core.purify_samples(image, points, "code", kept, feedback=quiet)
                rows.setdefault(f"{title}, purified", []).append(accuracies(kept, "code"))
    print("\n| Training data | Maximum likelihood | Random forest |\n|---|---|---|")
    for title, found in rows.items():
        print("| {} | {:.1%} / {:.1%} | {:.1%} / {:.1%} |".format(title, *np.mean(found, axis=0)))


def main(folder: Path) -> None:
    (folder / "thematica").symlink_to(ROOT)
    sys.path.insert(0, str(folder))
    core = importlib.import_module("thematica.core")
    core.stack_bands(sorted(CAROLINA.glob("lsat7_*.tif")), folder / "carolina.vrt")
    core.stack_bands(sorted(DATA.glob("amazon_landsat5/*.TIF")), folder / "amazon.vrt")
    scenes = {
        "Amazon, Sentinel-2": DATA / "amazon_sentinel2" / "image.tif",
        "Amazon, Landsat 5": folder / "amazon.vrt",
        "North Carolina": folder / "carolina.vrt",
        **{name.replace("_", " ").title(): DATA / "quality" / name / "image.tif" for name in OTHER_SCENES},
    }
    print_inertias(core, scenes, folder)
    print_accuracies(core, scenes["North Carolina"], folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
