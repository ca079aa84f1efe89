"""Print the purity and the seams of segments, and the accuracy of object-based maps, on scenes of ../shared/data.

Run it as: scripts/in-env python benchmarks/objects.py [--otb]
"""

from __future__ import annotations

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from cases.objects import CITY_SIZE, mean_shift
from harness import ROOT, SHARED, SYSTEM_ENVIRONMENT
from osgeo import gdal
from quality import QUALITY, read

SIZES = {"dubai_city": (100, 1000), "dubai_desert": (100, 1000), "slovenia": (20, 100), "indian_pines": (20, 100)}
PARCELS = SHARED / "data" / "series" / "slovenia"


def purity(ids: np.ndarray, truth: np.ndarray) -> float:
    """The share of the tested pixels that have the commonest true class of their segment."""
    classes = int(truth.max()) + 1
    counts = np.bincount((ids.astype(np.int64) * classes + truth)[truth > 0], minlength=(int(ids.max()) + 1) * classes)
    return counts.reshape(-1, classes).max(axis=1).sum() / counts.sum()


def on_block_edges(ids: np.ndarray, side: int) -> int:
    """The length of the segments' boundaries that lies on the edges of blocks."""
    return sum(np.count_nonzero(np.diff(each, axis=0)[side - 1 :: side]) for each in (ids, ids.T))


def print_segments(core: Any, folder: Path, with_otb: bool) -> None:
    workflow: Any = sys.modules[core.segment.__module__]
    side, budget = workflow.BLOCK_SIDE, workflow.MERGING_PIXELS
    print(
        "| Scene | Method | Segments | Purity | Boundary on block edges, relative to one block |\n" + "|---" * 5 + "|"
    )
    for name in ("dubai_city", "dubai_desert"):
        image, truth = QUALITY / name / "image.tif", read(QUALITY / name / "truth.tif")
        size = CITY_SIZE
        if with_otb:
            words = map(str, mean_shift(image, folder / "otb.tif"))
            subprocess.run(list(words), env=SYSTEM_ENVIRONMENT, check=True, capture_output=True)
            ids = read(folder / "otb.tif")
            size = ids.size // len(np.unique(ids)) + 2
            print(f"| {name} | OTB mean shift | {len(np.unique(ids)):,} | {purity(ids, truth):.3f} | |")
        ids = core.segment_array(image, size)
        workflow.BLOCK_SIDE, workflow.MERGING_PIXELS = 4096, 2**30
        ratio = on_block_edges(ids, side) / on_block_edges(core.segment_array(image, size), side)
        workflow.BLOCK_SIDE, workflow.MERGING_PIXELS = side, budget
        print(f"| {name} | Size {size} | {ids.max():,} | {purity(ids, truth):.3f} | {ratio:.3f} |", flush=True)


def print_maps(core: Any, folder: Path) -> None:
    pixels, scores, output = folder / "pixels.tif", folder / "scores.tif", folder / "map.tif"
    quiet = core.Feedback(on_warning=len)
    print("\n| Scene | Pixels | Smoothed | Objects | From the map | From probabilities |\n" + "|---" * 6 + "|")
    for name, sizes in SIZES.items():
        image, truth = QUALITY / name / "image.tif", read(QUALITY / name / "truth.tif")

        def accuracy(path: Path, truth: np.ndarray = truth) -> str:
            return f"{100 * np.mean((read(path) == truth)[truth > 0]):.1f}"

        core.classify(
            image, QUALITY / name / "training.gpkg", "code", pixels, "randomforest", scores=scores, feedback=quiet
        )
        core.smooth_probabilities(scores, output)
        start = f"| {name} | {accuracy(pixels)} | {accuracy(output)}"
        choices = {f"Size {size}": {"segments": core.segment_array(image, size)} for size in sizes}
        if name == "slovenia":
            choices["Parcels"] = {"objects": parcels_on(image, folder), "keep_outside": True}
        for title, objects in choices.items():
            cells = []
            for source in (pixels, scores):
                core.classify_objects(source, output, **objects, feedback=quiet)
                cells.append(accuracy(output))
            print(f"{start} | {title} | {' | '.join(cells)} |", flush=True)


def parcels_on(image: Path, folder: Path) -> Path:
    """Slovenia's parcels, moved from their true position to the made-up grid of the scene."""
    true, scene = gdal.Open(str(PARCELS / "labels.tif")), gdal.Open(str(image))
    corners = [(0, 0), (true.RasterXSize, 0), (0, true.RasterYSize)]
    options = ["-a_srs", scene.GetProjection(), "-order", "1"]
    for corner in corners:
        places = (gdal.ApplyGeoTransform(each.GetGeoTransform(), *corner) for each in (true, scene))
        options += ["-gcp", *(repr(value) for place in places for value in place)]
    gdal.VectorTranslate(str(folder / "parcels.gpkg"), str(PARCELS / "parcels.gpkg"), options=options).FlushCache()
    return folder / "parcels.gpkg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--otb", action="store_true", help="also run OTB's mean shift, and match its number of segments"
    )
    options = parser.parse_args()
    gdal.UseExceptions()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "thematica").symlink_to(ROOT)
        sys.path.insert(0, scratch)
        core = importlib.import_module("thematica.core")
        print_segments(core, Path(scratch), options.otb)
        print_maps(core, Path(scratch))


if __name__ == "__main__":
    main()
