"""Outputs appear whole or not at all, and nothing else is lost."""

import gc
import os

import numpy as np
import pytest
from osgeo import gdal
from support import oracles
from support.disk import Disk
from support.feedback import Recorder
from support.files import read, snapshot, write_raster
from support.formats import MAP_FORMATS
from support.locks import windows_locks  # noqa: F401
from support.scenes import NAMES, small_pixels, small_training

from thematica import core
from thematica.core.io.raster.maps import read_legend


def all_outputs(folder):
    names = {"output": "map.tif", "model": "map.npz", "confidence": "c.tif", "scores": "p.tif", "report": "map.html"}
    return {key: folder / name for key, name in names.items()}


def test_a_map_is_tiled_and_compressed_with_names_and_colours(scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "new" / "map.tif")
    info = gdal.Info(str(tmp_path / "new" / "map.tif"), format="json")
    assert info["metadata"]["IMAGE_STRUCTURE"]["COMPRESSION"] == "DEFLATE"
    assert info["bands"][0]["block"] == [256, 256]
    assert info["bands"][0]["categories"] == ["", *NAMES]
    assert info["bands"][0]["colorTable"]["entries"][3] == [0x2F, 0x6F, 0xC4, 255]
    assert sorted(snapshot(tmp_path / "new")) == ["map.qml", "map.tif", "map.tif.aux.xml"]
    (tmp_path / "new" / "map.tif").rename(tmp_path / "alone.tif")
    assert read_legend(tmp_path / "alone.tif")[0].names == NAMES


@pytest.mark.parametrize(
    ("suffix", "driver"), [("img", "HFA"), ("dat", "ENVI"), ("png", "PNG"), ("jp2", "JP2OpenJPEG"), ("nc", "netCDF")]
)
def test_other_formats_go_by_extension(scene, tmp_path, suffix, driver):
    output = tmp_path / f"map.{suffix}"
    core.classify(*scene.arguments, output)
    assert gdal.Open(str(output)).GetDriver().ShortName == driver
    assert np.array_equal(read(output), oracles.expected_map(scene))
    assert read_legend(output)[0].names == NAMES
    assert not any("source" in name or name.startswith(".") for name in snapshot(tmp_path))


@pytest.mark.parametrize("name", ["map.jpg", "map.vrt", "map.unknown"])
def test_a_format_that_cannot_hold_the_map_is_refused(scene, tmp_path, name):
    before = snapshot(tmp_path)
    with pytest.raises(core.OutputError, match=r"Use \.tif"):
        core.classify(*scene.arguments, tmp_path / name)
    assert snapshot(tmp_path) == before


def test_several_bands_are_refused_in_netcdf(scene, tmp_path):
    before = snapshot(tmp_path)
    with pytest.raises(core.OutputError, match=r"several bands.*Use \.tif"):
        core.stack_bands([scene.image], tmp_path / "stack.nc")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("suffix", MAP_FORMATS)
def test_a_map_is_the_same_in_every_format(scene, tmp_path, suffix):
    path = tmp_path / f"map.{suffix}"
    core.classify(*scene.arguments, path)
    assert np.array_equal(read(path), oracles.expected_map(scene))


def test_an_output_never_replaces_an_input(scene, tmp_path):
    stack, model = tmp_path / "stack.vrt", tmp_path / "model.npz"
    core.stack_bands([scene.image], stack)
    core.classify(*scene.arguments, tmp_path / "map.tif", model=model)
    (tmp_path / "link.tif").symlink_to(scene.image)
    before = snapshot(tmp_path)
    for output in (scene.image, scene.training, stack, tmp_path / "link.tif", tmp_path / "x" / ".." / "image.tif"):
        with pytest.raises(core.OutputError, match="also an input"):
            core.classify(stack, scene.training, "class", output)
    with pytest.raises(core.OutputError, match="also an input"):
        core.apply_model(scene.image, model, tmp_path / "map.tif", report=model)
    with pytest.raises(core.OutputError, match="Two outputs"):
        core.classify(*scene.arguments, tmp_path / "map.tif", confidence=tmp_path / "map.tif")
    assert snapshot(tmp_path) == before


def test_another_layers_style_is_left_alone(scene, tmp_path):
    (tmp_path / "training.qml").write_text("the analyst's own")
    core.classify(*scene.arguments, tmp_path / "training.tif", report=tmp_path / "training.html")
    assert (tmp_path / "training.qml").read_text() == "the analyst's own"


@pytest.mark.parametrize("other", ["a.dat", "a.fgb", "a.csv", "a.TIF"])
def test_a_namesakes_style_is_left_alone(scene, tmp_path, other):
    (tmp_path / other).write_text("some layer")
    (tmp_path / "a.qml").write_text("the analyst's own")
    core.classify(*scene.arguments, tmp_path / "a.tif")
    assert (tmp_path / "a.qml").read_text() == "the analyst's own"


def test_a_new_output_inherits_nothing(scene, tmp_path):
    output = tmp_path / "map.tif"
    core.classify(*scene.arguments, output)
    dataset = gdal.Open(str(output))
    dataset.BuildOverviews("NEAREST", [2])
    dataset.GetRasterBand(1).ComputeStatistics(False)
    del dataset
    core.classify(scene.image, small_training(tmp_path / "other.gpkg", [10, 20, 30]), "class", output)
    assert "STATISTICS" not in gdal.Info(str(output))
    assert not (tmp_path / "map.tif.ovr").exists()
    assert "forest" not in (tmp_path / "map.qml").read_text()
    core.stack_bands([scene.image], output)
    assert [name for name in snapshot(tmp_path) if name.startswith("map")] == ["map.tif"]


@pytest.mark.parametrize("moment", [0, 0.05, 0.1, 0.5, 0.9, 1])
def test_cancelling_leaves_the_earlier_files(scene, tmp_path, moment):
    core.classify(*scene.arguments, **all_outputs(tmp_path), bands=[1, 2])
    before = snapshot(tmp_path)
    with pytest.raises(core.Cancelled):
        core.classify(*scene.arguments, **all_outputs(tmp_path), feedback=Recorder(cancel_at=moment - 1e-9))
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("room", [0, 500, 3_000, 20_000, 100_000, 150_000])
def test_a_full_disk_leaves_the_earlier_files(scene, tmp_path, room):
    image = write_raster(tmp_path / "large.tif", np.concatenate([small_pixels(seed) for seed in range(6)], axis=1))
    core.classify(image, scene.training, "class", **all_outputs(tmp_path), bands=[1, 2])
    before = snapshot(tmp_path)
    with pytest.raises(core.OutputError, match="disk has room"), Disk() as disk:
        disk.fill(room)
        core.classify(image, scene.training, "class", **all_outputs(tmp_path), bands=[1])  # large probability files
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("locked", ["map.tif", "map.qml", "map.html"])
def test_a_file_that_cannot_be_replaced_undoes_the_whole_run(scene, tmp_path, monkeypatch, locked):
    """As on Windows, when another program has it open."""
    core.classify(*scene.arguments, **all_outputs(tmp_path), bands=[1, 2])
    before, real_replace = snapshot(tmp_path), os.replace

    def replace(source, destination):
        if tmp_path / locked in (source, destination):
            raise PermissionError(13, "Permission denied")
        real_replace(source, destination)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(core.OutputError, match=locked):
        core.classify(*scene.arguments, **all_outputs(tmp_path))
    assert snapshot(tmp_path) == before


def test_a_path_that_cannot_be_written_is_refused(scene, tmp_path):
    for output in (tmp_path, tmp_path / "image.tif" / "map.tif"):
        with pytest.raises(core.OutputError, match=r"folder"):
            core.classify(*scene.arguments, output)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["map.tif", "map.img", "p.gpkg", "p.shp", "p.geojson", "p.fgb", "p.xlsx"])
@pytest.mark.parametrize("room", [0, 300, 2_000])
def test_a_full_disk_gives_one_error_and_nothing_else(scene, tmp_path, name, room):
    noise = write_raster(tmp_path / "noise.tif", np.random.default_rng(0).integers(1, 9, (200, 200), np.uint8))
    before = snapshot(tmp_path)
    with pytest.raises(core.OutputError, match="disk has room"), Disk() as disk:
        disk.fill(room)
        if name.startswith("map"):
            core.stack_bands([noise], tmp_path / name)
        else:
            core.design_sample(noise, tmp_path / name, size=500)
    gc.collect()
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("suffix", sorted(set(MAP_FORMATS) - {"nc"}))  # the NetCDF library keeps a failed file open
@pytest.mark.parametrize("side", [6, 300])
def test_a_file_that_almost_fits_is_never_committed(tmp_path, suffix, side):
    noise = write_raster(tmp_path / "noise.tif", np.random.default_rng(0).integers(1, 3, (side, side), np.uint8))
    core.majority_filter(noise, tmp_path / "whole" / f"map.{suffix}")
    with pytest.raises(core.OutputError), Disk() as disk:
        disk.fill(max(map(len, snapshot(tmp_path / "whole").values())) - 10)
        core.majority_filter(noise, tmp_path / "short" / f"map.{suffix}")
    assert not snapshot(tmp_path / "short")


@pytest.mark.parametrize("path", [None, "", 3, True, b"map.tif", "m\0.tif", ["map.tif"], np.zeros((2, 2))], ids=repr)
def test_an_output_that_is_not_a_path_is_refused(scene, tmp_path, path):
    before = snapshot(tmp_path)
    with pytest.raises(core.OutputError, match="path"):
        core.classify(*scene.arguments, path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["confidence", "scores", "model", "report"])
@pytest.mark.parametrize("path", [True, 0.5, np.zeros((2, 2))], ids=["bool", "float", "array"])
def test_an_optional_output_that_is_not_a_path_is_refused(scene, tmp_path, name, path):
    with pytest.raises(core.OutputError, match="must be a file path"):
        core.classify(*scene.arguments, tmp_path / "map.tif", **{name: path})
    assert not (tmp_path / "map.tif").exists()
