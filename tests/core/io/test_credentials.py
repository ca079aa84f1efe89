"""Layers in cloud storage, against a server on loopback. Their credentials are used, and never shown or stored."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import object_store, oracles
from support.files import read

from thematica import core
from thematica.core.io.paths import without_secrets

KEY = "KEYcanary"
SUFFIX = f"|credential:AWS_ACCESS_KEY_ID={KEY}|credential:AWS_SECRET_ACCESS_KEY=canary+1/canary_2"
needs_gdal_3_6 = pytest.mark.skipif(not hasattr(gdal, "SetPathSpecificOption"), reason="GDAL is older than 3.6")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """The folder of buckets. The server and its settings stay until this process ends.

    QGIS closes some layers only then, and GDAL would look for their sidecars at the default address, which is Amazon's.
    """
    folder, (reading, _) = tmp_path_factory.mktemp("store"), os.pipe()  # the other end closes with this process
    words = [sys.executable, object_store.__file__, str(folder), KEY]
    server = subprocess.Popen(words, stdin=reading, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    endpoint = f"127.0.0.1:{int(server.stdout.readline())}"
    os.environ.update(AWS_S3_ENDPOINT=endpoint, AWS_HTTPS="NO", AWS_VIRTUAL_HOSTING="FALSE")
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    # With a key, though a wrong one, GDAL never asks another host for credentials.
    os.environ.update(AWS_ACCESS_KEY_ID="wrong", AWS_SECRET_ACCESS_KEY="wrong")
    return folder


@pytest.fixture
def remote(store, scene):
    """Gives the source of a file of the scene, in a bucket that no other test has opened."""
    bucket = uuid.uuid4().hex
    (store / bucket).symlink_to(Path(scene.image).parent)
    return lambda name: f"/vsis3/{bucket}/{name}{SUFFIX}"


def assert_no_secret(folder, *texts):
    stored = [path.read_bytes() for path in folder.iterdir()]
    stored += [np.load(path)["header"].tobytes() for path in folder.glob("*.npz")]
    assert not [each for each in (*stored, *(text.encode() for text in texts)) if b"canary" in each.lower()]


@needs_gdal_3_6
def test_in_core(remote, scene, tmp_path, log, tiny_windows):
    image, out = remote("image.tif"), tmp_path / "out"
    with pytest.raises(core.InputError):
        core.stack_bands([image.partition("|")[0]], out / "stack.vrt")
    outputs = {"model": out / "model.npz", "report": out / "report.html"}
    core.classify(image, remote("training.gpkg|layername=training"), "class", out / "map.tif", **outputs, feedback=log)
    core.stack_bands([image], out / "stack.vrt", feedback=log)
    assert np.array_equal(read(out / "map.tif"), oracles.expected_map(scene))
    assert np.array_equal(read(out / "stack.vrt"), read(scene.image))
    assert_no_secret(out, log.text)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("/vsicurl/https://me:canary@example.org/a/B4.tif?sv=1&sig=can/ary", "/vsicurl/https://example.org/a/B4.tif"),
        ("PG:dbname=gis password='can ary' user=me", "PG:dbname=gis user=me"),
        ("/data/what?.gpkg|layername=a@b", "/data/what?.gpkg|layername=a@b"),
    ],
)
def test_other_secrets_in_a_source(source, shown):
    assert without_secrets(source) == shown


def test_errors_in_core(remote, scene, tmp_path):
    for image, training in ((remote("absent.tif"), scene.training), (scene.image, remote("absent.gpkg"))):
        with pytest.raises(core.InputError, match="absent") as caught:
            core.classify(image, training, "class", tmp_path / "map.tif")
        assert "canary" not in str(caught.value)


@pytest.mark.parametrize("loaded", [False, True])
def test_in_processing(remote, run, scene, tmp_path, loaded, tiny_windows):
    from qgis.core import Qgis, QgsRasterLayer, QgsVectorLayer

    if Qgis.QGIS_VERSION_INT < 34000:
        pytest.skip("QGIS puts credentials in a source from version 3.40")
    image, training, out = remote("image.tif"), remote("training.gpkg"), tmp_path / "out"
    if loaded:
        image, training = QgsRasterLayer(image, "image"), QgsVectorLayer(training, "areas")
    outputs = {"OUTPUT": out / "map.tif", "MODEL": out / "model.npz", "REPORT": out / "report.html"}
    run("maximumlikelihood", INPUT=image, TRAINING=training, CLASS_FIELD="class", **outputs)
    first = run.log.text
    run("stackbands", INPUT=[image, image], OUTPUT=out / "stack.vrt")
    assert np.array_equal(read(out / "map.tif"), oracles.expected_map(scene))
    assert_no_secret(out, first, run.log.text)


@pytest.mark.parametrize(
    "change", [{"INPUT": "absent.tif"}, {"TRAINING": "absent.gpkg"}, {"TRAINING": "training.gpkg"}]
)
def test_errors_in_processing(remote, run, scene, change):
    from qgis.core import QgsProcessingException

    parameters = {**scene.parameters, **{name: remote(file) for name, file in change.items()}, "CLASS_FIELD": "absent"}
    with pytest.raises(QgsProcessingException) as caught:
        run("maximumlikelihood", **parameters, OUTPUT="TEMPORARY_OUTPUT")
    assert "canary" not in str(caught.value) + run.log.text
