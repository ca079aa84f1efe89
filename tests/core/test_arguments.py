"""What a notebook user may pass by mistake gets a Thematica error, and what the library returns can be passed back."""

import pickle

import numpy as np
import pytest
from support.files import band_names, read

from thematica import core

PIXELS = np.ones((9, 4))
MISTAKES = {
    "feedback": lambda scene, path: core.classify(*scene.arguments, path, feedback=print),
    "purify": lambda scene, path: core.purify(PIXELS),
    "refine": lambda scene, path: core.refine(PIXELS),
    "cross_validate_samples": lambda scene, path: core.cross_validate_samples(PIXELS),
    "fit_samples": lambda scene, path: core.Fisher().fit_samples(PIXELS),
    "select_samples": lambda scene, path: core.ExhaustiveSearch().select_samples(PIXELS),
    "settings": lambda scene, path: core.purify_samples(*scene.arguments, settings={"edge": 1}),
    "other settings": lambda scene, path: core.refine_training(*scene.arguments, settings=core.PurifySettings()),
    "steps": lambda scene, path: core.cross_validate(*scene.arguments, steps=core.FisherTransform()),
    "indices": lambda scene, path: core.spectral_indices(scene.image, path, 3),
    "merges": lambda scene, path: core.merge_classes(scene.image, path, 5),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_type_is_explained(mistake, scene, tmp_path):
    with pytest.raises(core.WrongTypeError):
        MISTAKES[mistake](scene, tmp_path / "output.tif")


def test_arrays_serve_as_lists(scene, tmp_path):
    core.stack_bands([scene.image], tmp_path / "stack.vrt", names=np.array(list("abcd")))
    core.spectral_indices(tmp_path / "stack.vrt", tmp_path / "ratio.tif", ratios=np.array([[1, 2]]))
    assert band_names(tmp_path / "ratio.tif") == ["a / b"]


def test_returned_points_train_as_their_file_does(scene, tmp_path):
    points = core.purify_samples(*scene.arguments, tmp_path / "kept.gpkg").kept_points()
    direct = core.classify(scene.image, points, "class", tmp_path / "direct.tif")
    core.classify(scene.image, tmp_path / "kept.gpkg", "class", tmp_path / "file.tif")
    assert np.array_equal(read(tmp_path / "direct.tif"), read(tmp_path / "file.tif"))
    assert direct.samples.from_areas
    assert "<th>source_feature</th>" in points._repr_html_()


def test_new_settings_discard_the_fit(scene, tmp_path):
    """Otherwise a saved model would have the new settings and the old arrays."""
    classifier = core.MinimumDistance().fit_samples(core.extract_samples(*scene.arguments))
    classifier.set_params(metric="taxicab")
    with pytest.raises(core.InputError, match="not been fitted"):
        core.save_model(classifier, tmp_path / "model.npz")


def test_cancelling_can_cross_a_process_boundary():
    assert str(pickle.loads(pickle.dumps(core.Cancelled()))) == "Cancelled."
