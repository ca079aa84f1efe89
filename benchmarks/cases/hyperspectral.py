"""Maximum likelihood on real hyperspectral pixels. The synthetic scenes are in rules.py and scaling.py."""

from __future__ import annotations

import runpy
from collections.abc import Iterator
from functools import partial

from harness import SHARED, Bench, Case, Contender, warmed
from osgeo import gdal

# The classes with more training pixels than bands. scikit-learn refuses the other six.
LARGE_CLASSES = "code IN (2, 3, 5, 6, 8, 10, 11, 12, 14, 15)"


def cases(bench: Bench) -> Iterator[Case]:
    side = max(bench.side(1000), 145)
    yield Case(f"Maximum likelihood, Indian Pines {side}, 200 bands and 10 classes", partial(pines, bench, side))


def pines(bench: Bench, side: int) -> list[Contender]:
    """The real scene, grown as the others are."""
    data, scene = SHARED / "data" / "quality" / "indian_pines", bench.folder / f"pines{side}"
    if not (scene / "training.gpkg").exists():
        scene.mkdir(parents=True, exist_ok=True)
        grow, source = runpy.run_path(str(SHARED / "bench" / "make_scene.py")), gdal.Open(str(data / "image.tif"))
        large = bench.scratch / "large_classes.gpkg"
        gdal.VectorTranslate(str(large), str(data / "training.gpkg"), where=LARGE_CLASSES).FlushCache()
        grow["write_image"](source, side, scene / "image.tif", 0)
        grow["write_training"](source, large, "code", scene / "training.gpkg")
    warmed(scene / "image.tif")
    return bench.classifier("maximumlikelihood", scene) + bench.peers("likelihood", scene, "sklearn")
