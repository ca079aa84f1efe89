"""Reference samples that also trained the map are found and labelled as such."""

import pytest
from support.files import box, write_vector
from support.scenes import BOXES, NAMES

from thematica import core

LABEL = "Overall accuracy, on training samples"


@pytest.fixture
def classified(scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "map.tif", scores=tmp_path / "scores.tif")
    return tmp_path / "map.tif"


@pytest.mark.parametrize("step", ["none", "majority", "merge", "smooth"])
def test_the_training_layer_is_recognised_after_any_refinement(scene, classified, tmp_path, log, step):
    refined = tmp_path / "refined.tif"
    if step == "majority":
        core.majority_filter(classified, refined, minimum_size=4)
    elif step == "merge":
        core.merge_classes(classified, refined, {"crop": 7})
    elif step == "smooth":
        core.smooth_probabilities(tmp_path / "scores.tif", refined)
    report = tmp_path / "report.html"
    core.assess_accuracy(
        classified if step == "none" else refined, scene.training, "class", report=report, feedback=log
    )
    assert "were also training samples" in "".join(log.warned)
    assert LABEL in "".join(log.infos)
    assert LABEL in report.read_text()


def test_other_areas_are_not_taken_for_training_areas(scene, classified, tmp_path, log):
    areas = [box(left, 57, 5, 2) for left in (5, 35, 65)]
    reference = write_vector(tmp_path / "r.gpkg", areas, **{"class": NAMES})
    for training in (None, scene.training, write_vector(tmp_path / "empty.gpkg", [])):
        core.assess_accuracy(classified, reference, "class", training=training, feedback=log)
    assert "training" not in log.text


def test_the_training_layer_gives_an_exact_count_in_every_assessment(run, scene, classified, tmp_path):
    left, top, _, _ = BOXES[0]
    places = [f"POINT ({500_005 + 10 * x} {4_999_995 - 10 * y})" for x, y in [(left, top), (35, 58), (65, 58)] * 2]
    reference = write_vector(tmp_path / "r.gpkg", places, **{"class": list(NAMES) * 2})
    inputs = {"CLASSIFIED": classified, "REFERENCE": reference, "REFERENCE_FIELD": "class", "TRAINING": scene.training}
    for algorithm, more in (("accuracy", {}), ("areaestimate", {}), ("compareaccuracy", {"OTHER": classified})):
        got = run(algorithm, **inputs, **more, REPORT=tmp_path / "r.html")
        assert "2 samples of 'r' were also training pixels" in run.log.text
        assert "partly on training samples" in run.log.text
        assert "partly on training samples" in (tmp_path / "r.html").read_text()
        assert f"Mean class accuracy: {got['MEAN_CLASS_ACCURACY']:.2%}" in run.log.text
        assert "Mean class accuracy" in (tmp_path / "r.html").read_text()
    run("comparemaps", CLASSIFIED=classified, REFERENCE=classified, TRAINING=scene.training)
    assert f"{sum(width * height for _, _, width, height in BOXES)} samples of 'map' were also" in run.log.text
