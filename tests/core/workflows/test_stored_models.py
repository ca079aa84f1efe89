"""Models that a release wrote map identically for ever, and no damage to one gets past the reader."""

import contextlib
import copy
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support.files import read

from thematica import core
from thematica.core.estimators.base import METHODS

STORED = Path(__file__).parents[2] / "stored_models"
MODELS = sorted(STORED.glob("v*/*.npz"))
ODD_VALUES = [None, True, -1, 0, 1.5, 2**31, 10**30, 1e308, float("nan"), "", "x", "\ud800", [], {}, [[]], {"x": 1}]
EACH_MODEL = pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")


def test_every_method_has_a_stored_model_in_the_current_format():
    """scripts/write_stored_models.py adds those that are missing."""
    models = map(core.load_model, MODELS)
    assert {model.method.name for model in models if model.version == core.Model.version} == set(METHODS)


@EACH_MODEL
def test_it_maps_as_it_did(path, tmp_path, log):
    core.apply_model(STORED / "image.tif", path, tmp_path / "result.tif", report=tmp_path / "report.html", feedback=log)
    result, expected = read(tmp_path / "result.tif"), read(path.with_suffix(".tif"))
    assert (
        np.allclose(result, expected, rtol=1e-5, atol=1e-4) if result.dtype.kind == "f" else (result == expected).all()
    )


def mutated_json(node, generator):
    """One leaf or branch replaced, or removed."""
    node = copy.copy(node)
    if not isinstance(node, (dict, list)) or not node or generator.random() < 0.1:
        return ODD_VALUES[generator.integers(len(ODD_VALUES))]
    key = list(node if isinstance(node, dict) else range(len(node)))[generator.integers(len(node))]
    if generator.random() < 0.1:
        del node[key]
    else:
        node[key] = mutated_json(node[key], generator)
    return node


def mutated_array(array, generator):
    kind, changed = generator.integers(8), array.copy()
    if kind < 4 and array.size:
        odd = (
            [-1, 0, 1, 2, 255, 2**31 - 1, -(2**62), 2**62]
            if array.dtype.kind != "f"
            else [0, -1, 1e300, -1e300, 1e-320]
        )
        place = generator.integers(array.size) if kind < 3 else slice(None)
        changed.reshape(-1)[place] = np.array(generator.choice(odd)).astype(array.dtype)
        return changed
    if kind == 4:
        return array.astype(generator.choice(["f2", "f4", ">f8", "i1", "u1", "u8", ">i4", "?"]))
    return (
        array[: generator.integers(2)]
        if kind == 5 and array.ndim
        else array.T[::-1]
        if kind == 6 and array.ndim
        else array[None]
    )


def mutate(source, target, generator):
    if generator.random() < 0.15:
        data = np.frombuffer(source.read_bytes(), np.uint8).copy()
        data[generator.integers(-400, 100, 2)] = generator.integers(0, 256, 2)  # the zip's own records
        target.write_bytes(data.tobytes())
        return
    arrays = dict(np.load(source))
    name = "header" if generator.random() < 0.35 else generator.choice(sorted(set(arrays) - {"header"}))
    if name in ("header", "contents"):
        document = json.loads(arrays[name].tobytes())
        part = "settings" if name == "header" and generator.random() < 0.5 else None
        document = (
            {**document, part: mutated_json(document[part], generator)} if part else mutated_json(document, generator)
        )
        arrays[name] = np.frombuffer(json.dumps(document).encode(), np.uint8)
    else:
        with np.errstate(all="ignore"):
            arrays[name] = mutated_array(arrays[name], generator)
    np.savez(target, **arrays)


@EACH_MODEL
def test_any_mutation_gives_a_working_model_or_a_clear_error(path, tmp_path):
    pixels, target, refused = read(STORED / "image.tif").reshape(4, -1).T[::40], tmp_path / "mutant.npz", 0
    tracemalloc.start()
    try:
        for seed in range(100):
            mutate(path, target, np.random.default_rng(seed))
            try:
                method = core.load_model(target).method
            except (core.ModelError, core.LimitError):
                refused += 1
                continue
            if isinstance(method, core.Classifier):
                positions = method.predict_positions(pixels)
                assert 0 <= positions.min() <= positions.max() < len(method.legend_) + method.rejects, seed
                assert method.predict_scores(pixels).shape == (len(pixels), len(method.legend_))
            else:
                assert len(method.transform(pixels)) == len(pixels)
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()
    assert refused > 30


def test_any_mutation_of_the_record_of_the_image_gives_a_map_or_a_clear_error(tmp_path, log):
    stored = dict(np.load(STORED / "v2" / "maximumlikelihood.npz"))
    for seed in range(60):
        generator, arrays = np.random.default_rng(seed), dict(stored)
        name = ("image_spectra", "class_spectra", "header")[seed % 3]
        if name == "header":
            header = json.loads(arrays[name].tobytes())
            header["bands"][0]["info"] = mutated_json({"wavelength": 490.0, "width": 60.0, "role": "blue"}, generator)
            arrays[name] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        else:
            with np.errstate(all="ignore"):
                arrays[name] = mutated_array(arrays[name], generator)
        np.savez(tmp_path / "mutant.npz", **arrays)
        with contextlib.suppress(core.ModelError):
            core.apply_model(STORED / "image.tif", tmp_path / "mutant.npz", tmp_path / "map.tif", feedback=log)
