"""The whole path on real scenes, through the real qgis_process."""

import numpy as np
import pytest
from qgis.core import QgsRasterLayer
from support import oracles
from support.files import read, read_rows


def test_stack_classify_and_assess(real_scene, qgis_process, qgis_app, tmp_path):
    stack, classified = tmp_path / "stack.vrt", tmp_path / "map.tif"
    qgis_process("stackbands", INPUT=real_scene.files, OUTPUT=stack)
    qgis_process("maximumlikelihood", **{**real_scene.parameters, "INPUT": stack}, OUTPUT=classified)
    assert np.array_equal(read(classified), oracles.expected_map(real_scene))

    reference = real_scene.reference or real_scene.training
    results = qgis_process("accuracy", CLASSIFIED=classified, REFERENCE=reference, REFERENCE_FIELD=real_scene.field)
    if real_scene.reference:
        assert (results["SAMPLES_USED"], round(results["OVERALL_ACCURACY"], 3)) == (562, 0.479)
    else:
        labels = oracles.burnt_labels(real_scene)
        assert results["OVERALL_ACCURACY"] == pytest.approx(np.mean((read(classified) == labels)[labels > 0]))

    layer = QgsRasterLayer(str(classified))
    names = sorted({row[real_scene.field] for row in read_rows(real_scene.training)} - {"agriculture"})
    assert [each.label for each in layer.renderer().classes()] == names
    assert len({each.color.name() for each in layer.renderer().classes()}) == len(names)


def test_a_failure_exits_with_one_clear_message(scene, qgis_process, tmp_path):
    done = qgis_process.attempt("maximumlikelihood", **scene.parameters, BANDS="2,9", OUTPUT=tmp_path / "map.tif")
    assert done.returncode != 0
    assert "has no band 9" in done.stderr + done.stdout
    assert "Traceback" not in done.stderr + done.stdout
