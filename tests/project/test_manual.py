"""The manual's examples run, its links lead somewhere, and its reference is the code's."""

import inspect
import re
import runpy

import pytest
from support.manual import NEED_MORE, examples_in, run_examples
from support.scenes import ROOT

from thematica import core

DOCS = ROOT / "docs"
PAGES = {page.relative_to(DOCS).as_posix(): page for page in sorted(DOCS.glob("**/*.md"))}
PAGES["README.md"] = ROOT / "README.md"
EXAMPLES = {name: examples_in(page.read_text()) for name, page in PAGES.items()}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks and page not in NEED_MORE])
def test_examples_run(page, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(EXAMPLES[page], scene, tmp_path)


def test_the_example_classifier_is_all_that_it_takes(run, scene, tmp_path, monkeypatch):
    import dataclasses

    import numpy as np
    import processing
    from support.files import read

    from thematica.algorithms.classify.base import ClassifierAlgorithm
    from thematica.core.estimators.base import METHODS

    monkeypatch.setitem(METHODS, "nearestmedian", None)  # so that it is gone afterwards
    names = {"np": np, "dataclass": dataclasses.dataclass, "Classifier": core.Classifier, "tr": str}
    names.update(ClassifierAlgorithm=ClassifierAlgorithm, __name__=__name__)
    exec("\n".join(EXAMPLES["architecture.md"]), names)
    outputs = {
        "OUTPUT": str(tmp_path / "map.tif"),
        "MODEL": str(tmp_path / "m.npz"),
        "REPORT": str(tmp_path / "r.html"),
    }
    processing.run(names["NearestMedianAlgorithm"]().create(), {**scene.parameters, **outputs})
    again = run("applymodel", INPUT=scene.image, MODEL=outputs["MODEL"], OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert np.array_equal(read(again), read(outputs["OUTPUT"]))
    assert np.mean(read(again) == np.repeat([1, 2, 3], 30)) > 0.7


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    for file, anchor in re.findall(r"\]\(([^)#:\s]*)(?:#([^)]*))?\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    assert name in ("README.md", "index.md") or f"({name})" in (DOCS / "index.md").read_text()


def test_paths_in_the_toolbox_lead_somewhere(qgis_app):
    from thematica.algorithms.provider import algorithm_types

    text = " ".join(" ".join(map(prose, PAGES.values())).split())
    named = set(re.findall(r"(\d\. [A-Z][a-z ]+ > [^*>]+)\*\*", text))
    assert len(named) > 10
    assert named - {f"{kind.section.title} > {kind.title}" for kind in algorithm_types()} == set()


def test_the_reference_is_up_to_date(qgis_app):
    from thematica.algorithms.provider import algorithm_types

    reference = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["reference"]
    written = (ROOT / "docs" / "algorithms.md").read_text()
    assert written == reference([kind() for kind in algorithm_types()]), "run scripts/write_reference.py"


def test_the_python_reference_is_up_to_date():
    api_reference = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["api_reference"]
    written = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert written == api_reference(core), "run scripts/write_reference.py"


def test_every_public_name_is_listed_and_documented():
    public = {name for name, member in vars(core).items() if not name.startswith("_") and not inspect.ismodule(member)}
    assert public == set(core.__all__) - {"__version__"}
    generated = [name for name in public if (getattr(core, name).__doc__ or f"{name}(").startswith(f"{name}(")]
    assert generated == []
