"""Band searches beside scikit-learn, timed on samples that are already in memory, and merging a map's classes."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # this file is also run as a contender
from harness import SHARED, Bench, Case, Contender

if TYPE_CHECKING:
    from thematica.core import Samples

SAMPLED = 40  # the loop is timed on every 40th subset, and scaled up


def cases(bench: Bench) -> Iterator[Case]:
    yield Case("Exhaustive search, 4,095 subsets of 12 bands", partial(beside, exhaustive, loop))
    yield Case("Sequential search, 10 of 200 bands, 16 classes", partial(beside, sequential, selector))
    yield Case("Max-min distance, 6 of 36 bands", partial(beside, max_min))
    yield Case(f"Merge classes, landsat {bench.side(10980)}", partial(merged, bench))


def beside(ours: Callable, *peers: Callable) -> list[Contender]:
    return [
        Contender(
            "core" if each is ours else "scikit-learn", [sys.executable, __file__, each.__name__], each is not ours
        )
        for each in (ours, *peers)
    ]


def merged(bench: Bench) -> list[Contender]:
    bench.measure(bench.classifier("maximumlikelihood", bench.scene("landsat", bench.side(10980)))[1])
    source, output = bench.scratch / "map.tif", bench.scratch / "merged.tif"
    options = [f"--co={option}" for option in ("TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "NUM_THREADS=ALL_CPUS")]
    calc = ["gdal_calc.py", "--quiet", "--overwrite", "-A", source, f"--outfile={output}", "--calc=where(A==2,1,A)"]
    return [
        bench.process("mergeclasses", INPUT=source, MERGES="2,1", OUTPUT=output),
        bench.core("merge_classes", source, output, {2: 1}),
        Contender("gdal_calc", [*calc, *options], is_peer=True),
    ]


def sentinel() -> Samples:
    from thematica import core

    folder = SHARED / "data" / "amazon_sentinel2"
    return core.extract_samples(folder / "image.tif", folder / "training.gpkg", "class")


def hyperspectral() -> Samples:
    """Smooth spectra with correlated noise: 200 pixels of each class, in 10 groups."""
    from thematica import core

    random, labels = np.random.default_rng(0), np.repeat(np.arange(16), 200)
    smooth = 0.3 * np.cumsum(random.normal(size=(3200, 200)) + random.normal(size=(16, 200))[labels], axis=1)
    return core.Samples.from_arrays(smooth + random.normal(size=smooth.shape), labels, np.arange(3200) // 20)


def timed(work: Callable, *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def exhaustive() -> float:
    from thematica import core

    return timed(core.ExhaustiveSearch().select_samples, sentinel())


def sequential() -> float:
    from thematica import core

    return timed(core.SequentialSearch(10).select_samples, hyperspectral())


def max_min() -> float:
    from thematica import core

    rows = np.loadtxt(SHARED / "data" / "statlog" / "satellite.csv", str, delimiter=",", skiprows=1)
    return timed(core.MaxMinDistance(6).select, rows[:, :-1].astype(float), rows[:, -1])


def peer_setting(samples: Samples) -> tuple:
    """The same classifier and folds."""
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    from thematica.core.data.folds import make_folds

    folds, classes = make_folds(samples).of_sample, len(samples.legend)
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(5)]
    return QuadraticDiscriminantAnalysis(priors=np.full(classes, 1 / classes), tol=0), splits


def loop() -> float:
    samples = sentinel()
    classifier, splits = peer_setting(samples)
    subsets = [each for size in range(1, 13) for each in itertools.combinations(range(12), size)]

    def work() -> None:
        for subset in subsets[::SAMPLED]:
            values = samples.values[:, subset]
            for train, test in splits:
                np.sum(classifier.fit(values[train], samples.codes[train]).predict(values[test]) != samples.codes[test])

    return timed(work) * len(subsets) / len(subsets[::SAMPLED])


def selector() -> float:
    from sklearn.feature_selection import SequentialFeatureSelector

    samples = hyperspectral()
    classifier, splits = peer_setting(samples)
    search = SequentialFeatureSelector(classifier, n_features_to_select=10, cv=splits)
    return timed(search.fit, samples.values, samples.codes)


if __name__ == "__main__":
    print(f"seconds: {globals()[sys.argv[1]]()}")
