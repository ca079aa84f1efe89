"""Every algorithm: small and large, through qgis_process and core, on other storage, and with all its outputs.

The imports need products, and are in importing.py.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path

from harness import Bench, Case, Code, Contender
from storage import DEFLATE, PLAIN, VRT, stored_as

from .accuracy import LABEL_POINTS
from .normalising import later_date
from .training_data import squares

SMALL, LARGE = (700, 2_500, 500), (3500, 100_000, 20_000)  # the side, the pixels to check, and the reference points
CLASSIFIERS = [
    *("maximumlikelihood", "minimumdistance", "mahalanobis", "fisher", "spectralangle", "correlation"),
    *("parallelepiped", "gaussianmixture", "neuralnetwork", "randomforest", "svm", "nearestneighbours", "autoclassify"),
]
SEARCHES = {
    "exhaustivesearch": "ExhaustiveSearch",
    "maxmindistance": "MaxMinDistance",
    "sequentialsearch": "SequentialSearch",
}
# qgis_process ignores the outputs that an algorithm lacks, unless the name means something else to it.
NOT_OUTPUTS = {"applymodel": "DISTANCES", "localstatistics": "STATISTICS", "principalcomponents": "MATRIX"}
OPTIONAL_OUTPUTS = {
    "REPORT": ".html",
    "MODEL": ".npz",
    **dict.fromkeys(("CONFIDENCE", "PROBABILITIES", "DISTANCES", "ERROR_MAP", "MAGNITUDE"), ".tif"),
    **dict.fromkeys(("TABLE", "CLASS_TABLE", "MATRIX", "STATISTICS"), ".csv"),
    **dict.fromkeys(("REMOVED", "ERRORS", "POLYGONS"), ".gpkg"),
}


@dataclass(frozen=True)
class Files:
    image: Path
    later: Path
    map: Path
    other_map: Path
    scores: Path
    model: Path
    segments: Path
    smooth_map: Path  # as a user would turn into polygons
    training: Path
    checked: Path  # more training, for the algorithms whose work is on the samples
    reference: Path

    def stored(self, storage: str) -> Files:
        rasters = ("image", "later", "map", "other_map", "scores", "segments", "smooth_map")
        return replace(self, **{name: stored_as(getattr(self, name), storage) for name in rasters})


@dataclass(frozen=True)
class Recipe:
    """One piece of work, both ways. The core function takes the parameters' values in their order, unless told."""

    call: str
    parameters: dict[str, object]
    arguments: list[object] | None = None
    keywords: dict[str, object] | None = None


def recipes(files: Files, out: Path) -> dict[str, Recipe]:
    raster, layer = {"OUTPUT": out / "output.tif"}, {"OUTPUT": out / "output.gpkg"}
    image, classified = {"INPUT": files.image}, {"CLASSIFIED": files.map}
    trained, checked = ({**image, "TRAINING": each, "CLASS_FIELD": "code"} for each in (files.training, files.checked))
    reference = {"REFERENCE": files.reference, "REFERENCE_FIELD": "code"}
    split = {"TRAINING": files.checked, "CLASS_FIELD": "code", **layer, "VALIDATION": out / "validation.gpkg"}
    images, dates = [files.image, files.later], "2024-05-01,2024-06-01"
    return {
        "composite": Recipe("composite", {"INPUT": images, **raster}),
        "timeseries": Recipe(
            "time_series",
            {"INPUT": images, **raster, "DATES": dates},
            [images, *raster.values()],
            {"dates": dates.split(",")},
        ),
        "normalise": Recipe("normalise", {"INPUT": files.later, "REFERENCE": files.image, **raster}),
        "stackbands": Recipe("stack_bands", {"INPUT": [files.image], **raster}),
        "spectralindices": Recipe(
            "spectral_indices",
            {**image, **raster, "RED": 3, "NIR": 4},
            [files.image, *raster.values()],
            {"roles": {"red": 3, "nir": 4}},
        ),
        "localstatistics": Recipe("local_statistics", {**image, **raster}),
        "principalcomponents": Recipe("principal_components", {**image, **raster}),
        "fishertransform": Recipe("fisher_transform", {**trained, **raster}),
        "signatures": Recipe("class_signatures", checked),
        "separability": Recipe("measure_separability", checked),
        "splitsamples": Recipe("split_samples", split),
        "purifysamples": Recipe("purify_samples", {**checked, **layer}),
        "refinetraining": Recipe("refine_training", {**checked, **layer}),
        "samplesensitivity": Recipe(
            "sample_sensitivity", {**checked, **layer}, [*checked.values()], {"output": layer["OUTPUT"]}
        ),
        "suggestsamples": Recipe("suggest_samples", {**image, "MODEL": files.model, **layer}),
        "samplesfrommap": Recipe("samples_from_map", {"CLASSIFIED": files.smooth_map, **layer}),
        **{
            name: Recipe("select_bands", {**checked, **raster}, keywords={"search": Code(f"core.{kind}()")})
            for name, kind in SEARCHES.items()
        },
        **{name: Recipe("classify", {**trained, **raster}, keywords={"classifier": name}) for name in CLASSIFIERS},
        "kmeans": Recipe("cluster_image", {**image, **raster}),
        "applymodel": Recipe("apply_model", {**image, "MODEL": files.model, **raster}),
        "smoothprobabilities": Recipe("smooth_probabilities", {"INPUT": files.scores, **raster}),
        "majorityfilter": Recipe("majority_filter", {"INPUT": files.map, **raster}),
        "mergeclasses": Recipe(
            "merge_classes", {"INPUT": files.map, **raster, "MERGES": "2,1"}, [files.map, *raster.values(), {2: 1}]
        ),
        "segment": Recipe("segment", {**image, **raster}),
        "classifyobjects": Recipe(
            "classify_objects",
            {"INPUT": files.scores, **raster, "SEGMENTS": files.segments},
            [files.scores, *raster.values()],
            {"segments": files.segments},
        ),
        "changematrix": Recipe("change_matrix", {"BEFORE": files.map, "AFTER": files.other_map, **raster}),
        "detectchange": Recipe("detect_change", {"BEFORE": files.image, "AFTER": files.later, **raster}),
        "accuracy": Recipe("assess_accuracy", {**classified, **reference}),
        "comparemaps": Recipe("compare_maps", {**classified, "REFERENCE": files.other_map}),
        "areaestimate": Recipe("estimate_areas", {**classified, **reference}),
        "samplingdesign": Recipe("design_sample", {**classified, **layer}),
        "crossvalidate": Recipe("cross_validate", checked),
        "compareaccuracy": Recipe("compare_accuracy", {**classified, "OTHER": files.other_map, **reference}),
        "classareas": Recipe(
            "class_areas",
            {**classified, "ZONES": files.checked, "TABLE": out / "areas.csv"},
            [files.map],
            {"zones": files.checked, "table": out / "areas.csv"},
        ),
        "maptopolygons": Recipe("map_to_polygons", {"CLASSIFIED": files.smooth_map, **layer}),
    }


def cases(bench: Bench) -> Iterator[Case]:
    for algorithm in recipes(Files(*[Path()] * len(fields(Files))), Path()):
        yield Case(f"`{algorithm}`", partial(contenders, bench, algorithm), in_columns=True)


@cache
def prepared(bench: Bench, side: int, pixels: int, points: int) -> Files:
    scene, folder = bench.scene("landsat", bench.side(side)), bench.scratch / f"toolbox{side}"
    image, training, drawn = scene / "image.tif", scene / "training.gpkg", folder / "drawn.gpkg"
    made = [folder / name for name in ("map.tif", "other.tif", "scores.tif", "model.npz", "ids.tif", "smooth.tif")]
    files = Files(image, later_date(image), *made, training, squares(bench, scene, pixels), folder / "reference.gpkg")
    bench.measure(bench.core("classify", image, training, "code", files.map, scores=files.scores, model=files.model))
    bench.measure(bench.core("classify", image, training, "code", files.other_map, "fisher"))
    bench.measure(bench.core("segment", image, files.segments))
    bench.measure(bench.core("majority_filter", files.map, files.smooth_map, radius=2))
    bench.measure(bench.core("design_sample", files.other_map, drawn, size=points))
    bench.measure(Contender("", [sys.executable, "-c", LABEL_POINTS, drawn, files.reference]))
    return files


def contenders(bench: Bench, algorithm: str) -> list[Contender]:
    def recipe(size: tuple[int, int, int], storage: str = PLAIN) -> Recipe:
        return recipes(prepared(bench, *size).stored(storage), bench.scratch)[algorithm]

    def process(title: str, work: Recipe, **more: object) -> Contender:
        return bench.process(algorithm, title, **{**more, **work.parameters})

    def core(title: str, work: Recipe) -> Contender:
        return bench.core(work.call, *work.arguments or work.parameters.values(), title=title, **work.keywords or {})

    outputs = {name: bench.scratch / f"{name.lower()}{suffix}" for name, suffix in OPTIONAL_OUTPUTS.items()}
    outputs.pop(NOT_OUTPUTS.get(algorithm, ""), None)
    return [
        process("Small, qgis_process", recipe(SMALL)),
        core("Small, core", recipe(SMALL)),
        process("Large, qgis_process", recipe(LARGE)),
        core("Large, core", recipe(LARGE)),
        core("DEFLATE, core", recipe(LARGE, DEFLATE)),
        core("VRT, core", recipe(LARGE, VRT)),
        process("All outputs, qgis_process", recipe(LARGE), **outputs),
    ]
