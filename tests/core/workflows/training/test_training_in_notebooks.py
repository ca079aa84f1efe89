"""The training data tools with arrays, another library's classifier, and notebook display."""

import numpy as np
import pytest
from support import oracles
from support.scenes import small_pixels

from thematica import core

FEW = core.SensitivitySettings([0.5, 1], repeats=2)


def test_arrays_give_the_same_results_as_files(scene):
    pixels, labels = small_pixels(), oracles.burnt_labels(scene)
    on_files = core.class_signatures(
        *scene.arguments, reference=scene.training, feedback=core.Feedback(on_warning=print)
    )
    on_arrays = core.class_signatures(pixels, labels, None, reference=labels, feedback=core.Feedback(on_warning=print))
    assert np.array_equal(on_arrays.training.means, on_files.training.means)
    assert on_arrays.reference.means == pytest.approx(on_files.reference.means)
    expected = core.purify_samples(*scene.arguments).purification.keep
    assert np.array_equal(core.purify_samples(pixels, labels, None).purification.keep, expected)
    assert core.sample_sensitivity(pixels, labels, settings=FEW).curve.pixels[-1].tolist() == [96] * 3
    strata = np.repeat(np.repeat([[1, 2, 3]], 60, axis=0), 30, axis=1).astype(np.uint8)
    assert core.sample_sensitivity(pixels, strata=strata, reference=labels, settings=FEW).curve.validation_count == 432


def test_results_display_as_tables(scene):
    refined = core.refine_training(*scene.arguments, settings=core.RefineSettings(rounds=1))
    for result, column in [
        (core.class_signatures(*scene.arguments), "cov_1"),
        (core.purify_samples(*scene.arguments), "share removed"),
        (refined, "held_out_accuracy"),
        (core.sample_sensitivity(*scene.arguments, settings=FEW), "overall_accuracy"),
        (core.suggest_samples(scene.image, refined.model), "novelty"),
        (core.split_samples(scene.training, "class"), "validation"),
    ]:
        assert f"<th>{column}</th>" in result._repr_html_()


def test_another_librarys_classifier_refines_but_is_not_saved(scene, tmp_path):
    classifier = pytest.importorskip("sklearn.naive_bayes").GaussianNB()
    arguments = *scene.arguments, tmp_path / "kept.gpkg", classifier, core.RefineSettings(rounds=1)
    with pytest.raises(core.ThematicaError, match="save"):
        core.refine_training(*arguments, model=tmp_path / "model.npz")
    assert not (tmp_path / "kept.gpkg").exists()
    assert core.refine_training(*arguments, report=tmp_path / "report.html").refinement.after.total == 432
