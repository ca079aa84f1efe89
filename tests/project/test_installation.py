"""Each way to install classifies an image from outside the checkout."""

import configparser
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import oracles
from support.command_line import QgisProcess
from support.files import read
from support.scenes import ROOT

from thematica import core

# Python raises ImportError for a module whose entry is None.
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["qgis", "PyQt5", "PyQt6", "scipy", "matplotlib", "sklearn", "jinja2", "dask"]))
from thematica import core
core.classify(*sys.argv[1:], "map.tif")
del sys.modules["jinja2"]
core.classify(*sys.argv[1:], "map.tif", report="report.html")
print(core.__file__)
"""


RELOADED = """
import os, sys
import qgis.core, qgis.utils
application = qgis.core.QgsApplication([], False, sys.argv[1])
application.initQgis()
sys.path.insert(0, sys.argv[1])
qgis.utils.plugin_paths.append(sys.argv[1])
qgis.utils.updateAvailablePlugins()
for _ in range(2):
    assert qgis.utils.loadPlugin("thematica") and qgis.utils.startProcessingPlugin("thematica")
    provider = application.processingRegistry().providerById("thematica")
    print(len(provider.algorithms()), len(sys.modules["thematica.core"].classifier_types()), flush=True)
    assert qgis.utils.unloadPlugin("thematica")
os._exit(0)
"""


def output_of(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return Path(output_of(sys.executable, ROOT / "scripts" / "build_zip.py", tmp_path_factory.mktemp("dist")))


@pytest.fixture(scope="module")
def repository():
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    return ROOT


def check_plugin(plugins, scene):
    results = QgisProcess(plugins)("maximumlikelihood", **scene.parameters, OUTPUT="map.tif", REPORT="report.html")
    assert np.array_equal(read(plugins / results["OUTPUT"]), oracles.expected_map(scene))
    assert "<img" in (plugins / results["REPORT"]).read_text()


def test_the_zip_keeps_the_plugin_repositorys_rules(archive):
    with zipfile.ZipFile(archive) as opened:
        paths = [Path(name) for name in opened.namelist()]
        metadata = configparser.ConfigParser(interpolation=None)
        metadata.read_string(opened.read("thematica/metadata.txt").decode())
    general = metadata["general"]
    required = (
        "name",
        "description",
        "about",
        "version",
        "qgisMinimumVersion",
        "author",
        "email",
        "tracker",
        "repository",
    )
    assert all(general[key] for key in required)
    assert (general["qgisMaximumVersion"], general["hasProcessingProvider"]) == ("4.99", "yes")
    assert f'version = "{general["version"]}"' in (ROOT / "pyproject.toml").read_text().splitlines()
    assert core.__version__ == general["version"]
    assert {path.parts[0] for path in paths} == {"thematica"}
    assert {Path("thematica", name) for name in ("LICENSE", "__init__.py", general["icon"])} <= set(paths)
    assert not [
        path for path in paths for part in path.parts if part.startswith(".") or part in ("tests", "__pycache__")
    ]
    assert archive.stat().st_size < 25_000_000


def test_from_the_zip(archive, scene, tmp_path):
    shutil.unpack_archive(archive, tmp_path / "plugins")
    check_plugin(tmp_path / "plugins", scene)


def test_loading_again_as_an_upgrade_does(archive, tmp_path):
    pytest.importorskip("qgis.core", reason="QGIS is not installed")
    shutil.unpack_archive(archive, tmp_path)
    assert output_of(sys.executable, "-c", RELOADED, tmp_path).splitlines() == ["57 13"] * 2


def test_from_a_git_clone(repository, scene, tmp_path):
    output_of("git", "clone", "--quiet", repository, tmp_path / "plugins" / "thematica")
    check_plugin(tmp_path / "plugins", scene)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_from_pip_without_qgis(repository, scene, tmp_path, source):
    """With numpy and GDAL alone, and then with Jinja2 for a report that keeps its tables."""
    pip, offline = [sys.executable, "-m", "pip"], ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        output_of(*pip, "wheel", *offline, "--wheel-dir", tmp_path, package)
        (package,) = tmp_path.glob("*.whl")
    output_of(*pip, "install", *offline, "--no-compile", "--target", tmp_path / "site", package)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    used = output_of(
        sys.executable,
        "-W",
        "error::FutureWarning",
        "-c",
        WITHOUT_EXTRAS,
        *scene.arguments,
        cwd=tmp_path,
        env=environment,
    )
    assert Path(used).is_relative_to(tmp_path / "site")
    assert (tmp_path / "site" / "thematica" / "py.typed").exists()
    assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(scene))
    report = (tmp_path / "report.html").read_text()
    assert "<table" in report
    assert "<img" not in report


def test_the_demo(scene, tmp_path):
    pytest.importorskip("qgis.core", reason="QGIS is not installed")
    demo = [sys.executable, ROOT / "scripts" / "demo.py", "--output"]
    lines = output_of(*demo, tmp_path / "synthetic").splitlines()
    assert f"Map: {tmp_path / 'synthetic' / 'map.tif'}" in lines
    assert set(np.unique(read(tmp_path / "synthetic" / "map.tif"))) == {1, 2, 3, 4, 5}
    assert "Overall accuracy" in (tmp_path / "synthetic" / "accuracy.html").read_text()
    output_of(*demo, "own", "image.tif", "training.gpkg", "class", cwd=tmp_path)
    assert np.array_equal(read(tmp_path / "own" / "map.tif"), oracles.expected_map(scene))


def test_missing_scipy_is_explained(scene, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with pytest.raises(
        core.ThematicaError, match=r"needs the Python package scipy.*apt install python3-scipy.*flatpak"
    ):
        core.classify(*scene.arguments, tmp_path / "map.tif", core.MaximumLikelihood(reject=0.01))
