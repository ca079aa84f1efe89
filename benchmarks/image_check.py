"""Print how often 'Apply model' refuses a usable image, and how often it accepts one that it maps wrongly.

Run it as: scripts/in-env python benchmarks/image_check.py [tuning|held-out]
"""

from __future__ import annotations

import importlib
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import ROOT, SHARED
from osgeo import gdal

DATA = SHARED / "data"
CHIAPAS = DATA / "two_dates" / "chiapas"
METHODS = ("maximumlikelihood", "randomforest", "spectralangle")
WRONG, RIGHT = 0.8, 0.95  # agreement with the map of the unchanged image
SAMPLED = 2048


class Scene(NamedTuple):
    image: Path | str
    training: Path
    field: str
    bands: list[int] | None = None
    dates: tuple[tuple[Path, list[int]], ...] = ()  # the same place at other times


class Case(NamedTuple):
    kind: str
    pixels: np.ndarray
    original: np.ndarray | None = None  # None if the image must be accepted


def quality(name: str, bands: list[int] | None = None, others: tuple[list[int], ...] = ()) -> Scene:
    image = DATA / "quality" / name / "image.tif"
    return Scene(image, image.with_name("training.gpkg"), "code", bands, tuple((image, each) for each in others))


def span(first: int, count: int) -> list[int]:
    return list(range(first, first + count))


def scenes(group: str, folder: Path) -> dict[str, Scene]:
    """The limits in core/estimators/dataset_shift.py were chosen on the tuning scenes alone."""
    amazon = Scene(DATA / "amazon_sentinel2" / "image.tif", DATA / "amazon_sentinel2" / "training.gpkg", "class")
    if group == "tuning":
        first, second = sorted(CHIAPAS.glob("*.gtif"))
        return {
            "Amazon, Sentinel-2": amazon,
            "Amazon, 4 bands": amazon._replace(bands=[2, 3, 4, 8]),
            "Chiapas": Scene(first, CHIAPAS / "training_data.shp", "class", span(1, 6), ((second, span(1, 6)),)),
            "North Carolina": quality("north_carolina"),
            "Indian Pines": quality("indian_pines"),
            "Dubai city (RGB)": quality("dubai_city"),
        }
    stack, files = str(folder / "landsat5.vrt"), sorted(map(str, (DATA / "amazon_landsat5").glob("*.TIF")))
    gdal.BuildVRT(stack, files, separate=True).FlushCache()
    return {
        "Amazon, Landsat 5": Scene(stack, DATA / "amazon_landsat5" / "training.gpkg", "class"),
        "Slovenia, 5 dates": quality("slovenia"),
        "Slovenia, 1 date": quality("slovenia", span(53, 13), tuple(span(first, 13) for first in (1, 14, 27, 40))),
        "Taizhou": quality("taizhou", span(1, 6), (span(7, 6),)),
        "Dubai desert (RGB)": quality("dubai_desert"),
    }


def read(path: Path | str, bands: list[int] | None) -> np.ndarray:
    """(height, width, bands)"""
    return np.moveaxis(gdal.Open(str(path)).ReadAsArray(band_list=bands).astype(np.float32), 0, 2)


def sampled(image: np.ndarray) -> np.ndarray:
    """As in the plugin, two images of one size are sampled at the same positions."""
    pixels = image.reshape(-1, image.shape[-1])
    pixels = pixels[np.random.default_rng(0).choice(len(pixels), min(SAMPLED, len(pixels)), replace=False)]
    return pixels[np.isfinite(pixels).all(axis=1)].astype(np.float64)


def crop_windows(image: np.ndarray, count: int, random: np.random.Generator) -> Iterator[tuple[slice, slice]]:
    while count:
        side = random.choice([8, 20, 40])
        row, column = random.integers(np.array(image.shape[:2]) - side)
        window = slice(row, row + side), slice(column, column + side)
        if np.isfinite(image[window]).all():
            count -= 1
            yield window


def usable_cases(image: np.ndarray, classes: np.ndarray, random: np.random.Generator) -> Iterator[Case]:
    pixels = sampled(image)
    yield Case("Whole image or other half", pixels)
    yield from (Case("Crop", sampled(image[window])) for window in crop_windows(image, 8, random))
    labels, counts = np.unique(classes, return_counts=True)
    yield from (Case("One class", pixels[classes == label]) for label in labels[counts >= 30][:5])
    for cover in (0.3, 0.6):
        opacity = np.where(random.random(len(pixels)) < cover, random.uniform(0.2, 1, len(pixels)), 0)[:, None]
        yield Case("Simulated cloud", pixels + opacity * (1.5 * np.percentile(pixels, 99.5) - pixels))
    yield Case("Noise", pixels + 0.1 * pixels.std(axis=0) * random.standard_normal(pixels.shape))
    yield Case("Noise", pixels * (1 + 0.02 * random.standard_normal(pixels.shape)))


def changed_cases(pixels: np.ndarray, where: str, random: np.random.Generator) -> Iterator[Case]:
    bands, mean = pixels.shape[1], pixels.mean()
    yield from (Case(f"Offset, {where}", pixels + share * mean, pixels) for share in (0.01, 0.1, 0.4, -0.2))
    yield from (Case(f"Gain, {where}", pixels * gain, pixels) for gain in (1.02, 1.15, 2, 0.7, 1e-4))
    orders = np.arange(bands)[::-1], np.roll(np.arange(bands), 1), [2, 1, 0, *range(3, bands)]
    yield from (Case(f"Band order, {where}", pixels[:, order], pixels) for order in orders)
    per_band = pixels * random.uniform(0.8, 1.2, bands) + pixels.std(axis=0) * random.normal(0, 0.3, bands)
    yield Case(f"Gain and offset per band, {where}", per_band, pixels)


def cases(scene: Scene, image: np.ndarray, part: Any, labeller: Any) -> Iterator[Case]:
    random, tested = np.random.default_rng(1), image[part]
    yield from usable_cases(tested, labeller.predict_positions(sampled(tested)), random)
    yield from changed_cases(sampled(tested), "scene", random)
    yield from changed_cases(sampled(tested[next(crop_windows(tested, 1, random))]), "crop", random)
    for path, bands in scene.dates:
        other = read(path, bands)[part]
        yield Case("Real date, scene", sampled(other), sampled(tested))
        for window in crop_windows(tested, 3, random):
            yield Case("Real date, crop", sampled(other[window]), sampled(tested[window]))
        if path.parent == CHIAPAS:  # band 8 is Fmask, where 2 is shadow and 4 is cloud
            clouds = read(path, [7, 8])[part][..., 1:] > 0
            yield Case("Real cloud", sampled(np.where(clouds, other, tested)))


def measure(core: Any, scene: Scene) -> Iterator[tuple[str, str, bool, bool]]:
    """For each case and method: its kind, whether its map is right or wrong, whether it was refused, and why."""
    shift, quiet = importlib.import_module("thematica.core.estimators.dataset_shift"), core.Feedback(on_warning=len)
    image = read(scene.image, scene.bands)
    samples = core.extract_samples(scene.image, scene.training, scene.field, bands=scene.bands, feedback=quiet)
    row, column = image.shape[0] // 2, image.shape[1] // 2
    for trained, tested, inside in (
        (np.s_[:], np.s_[:], samples.rows >= 0),
        (np.s_[:, :column], np.s_[:, column:], samples.columns < column),
        (np.s_[row:], np.s_[:row], samples.rows >= row),
    ):
        own = samples.take(inside)
        spectra = shift.TrainingSpectra.of(sampled(image[trained]), own)
        methods = [core.classifier_types()[name]().fit_samples(own, quiet) for name in METHODS]
        for case in cases(scene, image, tested, methods[1]):
            for method in methods:
                outcome = "usable"
                if case.original is not None:
                    same = np.mean(method.predict_positions(case.pixels) == method.predict_positions(case.original))
                    outcome = "wrong" if same < WRONG else "right" if same >= RIGHT else "between"
                with np.errstate(all="ignore"):
                    found = shift.find_shift(spectra, case.pixels, method)
                named = bool(found and found.change and case.kind.split(",")[0].lower().endswith(found.change.kind))
                yield case.kind, outcome, found is not None, named


def main(group: str, folder: Path) -> None:
    (folder / "thematica").symlink_to(ROOT)
    sys.path.insert(0, str(folder))
    core = importlib.import_module("thematica.core")
    gdal.UseExceptions()
    counts: dict[tuple[str, str, str], np.ndarray] = defaultdict(lambda: np.zeros(3, int))
    for name, scene in scenes(group, folder).items():
        for kind, outcome, refused, named in measure(core, scene):
            for key in ((outcome, "RGB" if "RGB" in name else "multispectral", kind), (outcome, "scene", name)):
                counts[key] += 1, refused, named
    print("| Map | Images | Case | Runs | Refused | Cause named |\n|---|---|---|---|---|---|")
    for key, row in sorted(counts.items()):
        print("|", " | ".join([*key, *map(str, row)]), "|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else "held-out", Path(scratch))
