"""Every algorithm that takes an image or samples, through Processing, on scenes of awkward sizes."""

import pytest
from qgis.core import QgsProcessingException
from support.recipes import ALGORITHMS, QUICK, definition, outputs
from support.shapes import NAMED

MUST_WORK = {"signatures", "purifysamples", "refinetraining", "maximumlikelihood", "autoclassify"}


@pytest.mark.parametrize("shape", ["large clean polygons", "more bands than pixels", "one pixel per class"])
def test_a_result_or_an_error_without_a_traceback(shape, run, tmp_path, monkeypatch):
    monkeypatch.setattr("thematica.core.estimators.network.PATIENCE", 0)
    scene = NAMED[shape].write(tmp_path)
    for key in ALGORITHMS:
        names = {each.name() for each in definition(key).parameterDefinitions()}
        if "CLASS_FIELD" not in names and key not in ("principalcomponents", "localstatistics"):
            continue
        (tmp_path / key).mkdir()
        wanted = {**scene.parameters, "COUNT": 1, **QUICK.get(key, {})}
        given = {name: value for name, value in wanted.items() if name in names}
        try:
            run(key, **given, **outputs(key, tmp_path / key, report=key == "signatures"))
        except QgsProcessingException as error:
            assert key not in MUST_WORK and "Traceback" not in str(error), f"{key}: {error}"
