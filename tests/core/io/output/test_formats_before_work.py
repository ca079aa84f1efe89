"""A format that cannot store an output is refused before the pixels are worked on."""

import numpy as np
import pytest
from support.feedback import Recorder
from support.files import read, snapshot, write_raster

from thematica import core


@pytest.fixture
def tasks(scene, tmp_path):
    """Each takes the path of one raster output, and a feedback."""
    image, training, other = scene.image, scene.arguments, tmp_path / "other.tif"
    classes, scores, model = (tmp_path / name for name in ("map.tif", "scores.tif", "model.npz"))
    core.classify(*training, classes, scores=scores, model=model)
    parcels, floats = training[1], write_raster(tmp_path / "floats.tif", read(image).astype(np.float32))
    return {
        "segment": lambda path, **log: core.segment(image, path, **log),
        "map": lambda path, **log: core.classify(*training, path, "randomforest", **log),
        "scores": lambda path, **log: core.classify(*training, other, "randomforest", scores=path, **log),
        "model": lambda path, **log: core.apply_model(image, model, other, scores=path, normalise=True, **log),
        "clusters": lambda path, **log: core.cluster_image(image, other, scores=path, **log),
        "components": lambda path, **log: core.principal_components(image, path, **log),
        "fisher": lambda path, **log: core.fisher_transform(*training, path, **log),
        "search": lambda path, **log: core.select_bands(floats, *training[1:], output=path, **log),
        "normalise": lambda path, **log: core.normalise(image, image, path, **log),
        "magnitude": lambda path, **log: core.detect_change(image, image, other, magnitude=path, **log),
        "change": lambda path, **log: core.change_matrix(classes, classes, path, **log),
        "objects": lambda path, **log: core.classify_objects(scores, other, objects=parcels, confidence=path, **log),
        "sieve": lambda path, **log: core.majority_filter(classes, path, minimum_size=5, **log),
        "merge": lambda path, **log: core.merge_classes(classes, path, {1: 2}, **log),
        "errors": lambda path, **log: core.assess_accuracy(classes, *training[1:], error_map=path, **log),
        "differences": lambda path, **log: core.compare_maps(classes, classes, error_map=path, **log),
    }


CASES = [
    *(f"segment.{suffix}" for suffix in ("gpkg", "png", "jp2", "vrt")),
    *(f"{name}.gpkg" for name in ("scores", "model", "clusters", "components", "normalise")),
    *(f"{name}.png" for name in ("fisher", "search", "magnitude", "objects")),
    *(f"{name}.jpg" for name in ("map", "change", "sieve", "merge", "errors", "differences")),
]


@pytest.mark.parametrize("case", CASES)
def test_the_refusal_comes_before_the_work(case, tasks, tmp_path):
    log, before = Recorder(), snapshot(tmp_path)
    with pytest.raises(core.OutputError, match=case):
        tasks[case.partition(".")[0]](tmp_path / case, feedback=log)
    assert max(log.fractions, default=0) <= 0.1 and snapshot(tmp_path) == before


@pytest.mark.parametrize("name", sorted({case.partition(".")[0] for case in CASES}))
def test_a_format_that_can_store_it_is_accepted(name, tasks, tmp_path, log):
    for path in (tmp_path / "a.tif", tmp_path / "b.img"):
        tasks[name](path, feedback=log)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), read(tmp_path / "b.img"))


@pytest.mark.parametrize("suffix", ["png", "jp2", "gpkg", "asc", "img", "dat", "bil"])
@pytest.mark.parametrize(("kind", "extreme"), [("int16", -300), ("uint16", 60_000), ("int32", 20_000_001)])
def test_no_format_clips_values(tmp_path, kind, extreme, suffix):
    pixels, path = np.full((40, 40), 5, kind), tmp_path / f"stack.{suffix}"
    pixels[0] = extreme
    try:
        core.stack_bands([write_raster(tmp_path / "in.tif", pixels)], path)
    except core.OutputError:
        assert suffix in ("png", "jp2", "gpkg") and kind != "uint16" and not path.exists()
    else:
        assert np.array_equal(read(path), pixels)
