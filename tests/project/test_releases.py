"""Scripts and models that follow the manual of an earlier release still work. The manuals come from git's history."""

import io
import re
import subprocess
import zipfile

import numpy as np
import pytest
from support.files import read
from support.manual import NEED_MORE, examples_in, run_examples
from support.scenes import ROOT, small_scene

from thematica import core

RELEASES = {"0.2.0": "7fb5d8c", "0.3.0": "28f9445", "0.4.0": "0de448e"}


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    words = ["git", "-C", ROOT, "archive", "--format=zip", RELEASES[request.param], "docs/*.md", "models"]
    archive = subprocess.run(words, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this checkout lacks git's history")
    folder = tmp_path_factory.mktemp("release")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return folder


def test_its_python_examples_run(release, tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    pages = {page.name: examples_in(page.read_text()) for page in sorted(release.glob("docs/*.md"))}
    assert pages["python.md"]
    for name in sorted(pages, key="python.md".__eq__):  # its last examples may be skipped
        if pages[name] and name not in NEED_MORE:
            (tmp_path / name).mkdir()
            monkeypatch.chdir(tmp_path / name)
            assert run_examples(pages[name], small_scene(tmp_path / name), tmp_path / name), name


def test_its_algorithms_keep_their_parameters_and_outputs(release, qgis_app):
    from support.recipes import definition

    sections = (release / "docs" / "algorithms.md").read_text().split("\n## ")[1:]
    assert len(sections) > 30
    for section in sections:
        algorithm = definition(section.split()[0])
        names = {each.name() for each in [*algorithm.parameterDefinitions(), *algorithm.outputDefinitions()]}
        assert set(re.findall(r"^\| \**`(\w+)`", section, re.MULTILINE)) <= names, algorithm.name()


def test_its_example_models_run(release, qgis_app, tmp_path):
    import processing
    from qgis.core import QgsProcessingModelAlgorithm
    from support.recipes import Workbench

    bench = Workbench(tmp_path)
    inputs = {"TRAINING": bench.training, "CLASS_FIELD": "class", "OTHER": bench.image}
    inputs.update(REFERENCE=bench.reference, REFERENCE_FIELD="class")
    for name, output in {"whole_path": "smooth:Map", "purified": "pure:Purified", "transfer": "apply:Map"}.items():
        model = QgsProcessingModelAlgorithm()
        assert model.fromFile(str(release / "models" / f"{name}.model3"))
        outputs = {each.name(): "TEMPORARY_OUTPUT" for each in model.destinationParameterDefinitions()}
        image = [bench.image] if name == "whole_path" else bench.image
        result = processing.run(model, {**inputs, **outputs, "INPUT": image})
        assert np.mean(read(result[output]) == np.repeat([1, 2, 3], 30)) > 0.85, name


def test_its_python_names_remain(release):
    text = "".join(page.read_text() for page in release.glob("docs/*.md") if page.name != "architecture.md")
    assert set(re.findall(r"(?<![\w.])core\.(\w+)\b(?!\.py)", text)) - set(core.__all__) == set()
