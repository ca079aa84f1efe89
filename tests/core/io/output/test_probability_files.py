"""Probabilities are rounded, so that their files are small."""

import numpy as np
from osgeo import gdal
from support.files import box, read, write_raster, write_vector

from thematica import core
from thematica.core.estimators.blocks import rounded


def test_rounding_keeps_hundredths_and_gaps_and_the_order():
    values = np.linspace(0, 1, 1_000_001)
    assert np.abs(rounded(values) - values).max() < 0.00008
    assert (np.diff(rounded(values)) >= 0).all()
    assert np.array_equal(rounded(rounded(values)), rounded(values))
    exact = np.append(np.arange(101) / 100, np.nan).astype(np.float32)
    assert np.array_equal(rounded(exact), exact, equal_nan=True)


def test_the_file_has_plain_floats_in_half_the_size(tmp_path):
    pixels = np.random.default_rng(0).normal(size=(3, 256, 256)) + np.arange(256) // 64 * 1.5
    areas = write_vector(tmp_path / "t.gpkg", [box(64 * each, 0, 64, 40) for each in range(4)], c=[1, 2, 3, 4])
    paths = {name: tmp_path / f"{name}.tif" for name in ("output", "scores", "confidence")}
    model = core.classify(write_raster(tmp_path / "image.tif", pixels), areas, "c", **paths).model
    exact = model.method.predict_proba(pixels.reshape(3, -1).T).T.reshape(4, 256, 256)
    dataset = gdal.Open(str(paths["scores"]))
    assert (dataset.GetRasterBand(1).GetScale() or 1, dataset.ReadAsArray().dtype) == (1, np.float32)
    assert np.abs(dataset.ReadAsArray() - exact).max() < 1e-4
    assert np.array_equal(read(paths["confidence"]), read(paths["scores"]).max(axis=0))
    options = ["COMPRESS=DEFLATE", "TILED=YES", "INTERLEAVE=BAND"]
    write_raster(tmp_path / "exact.tif", exact.astype(np.float32), options=options)
    assert paths["scores"].stat().st_size < (tmp_path / "exact.tif").stat().st_size / 2
