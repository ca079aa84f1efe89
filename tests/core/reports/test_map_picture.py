import numpy as np
import pytest
from support.files import box, read, write_raster, write_vector
from support.scenes import BOXES, NAMES, small_pixels

from thematica import core


@pytest.mark.parametrize(("name", "smoothing"), [("maximumlikelihood", 0), ("fisher", 2), ("minimumdistance", 0)])
def test_the_picture_is_a_regular_sample_of_the_rasters(name, smoothing, scene, tmp_path, tiny_windows, monkeypatch):
    monkeypatch.setattr("thematica.core.workflows.runner.THUMBNAIL_SIDE", 13)
    codes, confidence, page = tmp_path / "map.tif", tmp_path / "confidence.tif", tmp_path / "report.html"
    model = core.classify(*scene.arguments, codes, name, smoothing=smoothing, confidence=confidence).model
    thumbnail = core.apply_model(scene.image, model, tmp_path / "again.tif", report=page).thumbnail
    assert np.array_equal(read(tmp_path / "again.tif"), read(codes))
    assert np.array_equal(thumbnail.codes, read(codes)[::7, ::7])
    assert np.allclose(thumbnail.confidence, read(confidence)[::7, ::7])
    assert "One row and column in 7 is shown" in page.read_text()


def degrees_scene(folder):
    """Its pixels are much smaller in the north than in the south. Returns the hectares of a pixel in each row too."""
    transform = 10, 0.2, 0, 70, 0, -0.2
    pixels = small_pixels()
    pixels[:, :3, :9] = 0
    image = write_raster(folder / "degrees.tif", pixels, transform, 4326, nodata=0)
    areas = [box(*each, transform) for each in BOXES]
    training = write_vector(folder / "degrees.gpkg", areas, 4326, name=np.repeat(NAMES, 3).tolist())
    sines, e = np.sin(np.radians(70 - 0.2 * np.arange(61))), 0.0818191908426215
    zones = 6356752.314245**2 / 2 * (sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e)
    return image, training, -np.diff(zones) * np.radians(0.2) / 10_000


@pytest.mark.parametrize("name", ["maximumlikelihood", "parallelepiped", "randomforest"])
def test_the_report_has_each_class_in_hectares_on_the_ellipsoid(name, tmp_path):
    image, training, row_hectares = degrees_scene(tmp_path)
    trained = core.classify(image, training, "name", tmp_path / "map.tif", name, report=tmp_path / "1.html")
    applied = core.apply_model(image, trained.model, tmp_path / "map.img", report=tmp_path / "2.html")
    codes = [code for code, _, _ in trained.model.method.coding.entries()]
    expected = [row_hectares @ (read(tmp_path / "map.tif") == code).sum(axis=1) for code in codes]
    for result, page in ((trained, "1.html"), (applied, "2.html")):
        text = (tmp_path / page).read_text()
        assert result.hectares == pytest.approx(expected, rel=1e-5)
        assert all(f"{each:,.0f}" in text for each in result.hectares[:3])
        assert "These are mapped areas" in text and "areaestimate" in text and "the confidence in each pixel" in text


def test_there_are_no_hectares_without_a_report_or_a_crs(scene, tmp_path):
    result = core.classify(*scene.arguments, tmp_path / "map.tif")
    assert result.hectares is None
    bare = write_raster(tmp_path / "bare.tif", small_pixels(), epsg=None)
    assert core.apply_model(bare, result.model, tmp_path / "map.tif", report=tmp_path / "r.html").hectares is None
    assert "there are no hectares" in (tmp_path / "r.html").read_text()
