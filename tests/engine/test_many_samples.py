"""The short cuts for millions of samples give what the plain way gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, ogr
from support.files import box, write_raster, write_vector, xy

from thematica import core
from thematica.core.classifiers.shared.covariance import ClassStatistics
from thematica.core.distinct import distinct
from thematica.core.footprints import as_runs, run_pixels
from thematica.core.io import burning, layout
from thematica.core.io.training_places import places_of, places_of_runs
from thematica.core.samples import band_ranges, numbered_by_appearance

seeds = st.integers(0, 2**32 - 1)


def in_stretches(generator, most, count=60):
    return generator.integers(-most, most, count).repeat(generator.integers(1, 5, count))[:count]


@given(seeds, st.integers(1, 60))
def test_counting_by_stretches(seed, count):
    generator = np.random.default_rng(seed)
    codes, ids = in_stretches(generator, 3, count), in_stretches(generator, 6, count) * 10**15
    samples = core.Samples.from_arrays(np.zeros((count, 1)), codes)
    own = [np.flatnonzero(codes == code).tolist() for code in sorted(set(codes))]
    assert [each.tolist() for each in samples.members()] == own
    assert samples.counts().tolist() == [len(each) for each in own]
    assert samples.distinct_counts(ids).tolist() == [len(set(ids[each])) for each in own]
    assert numbered_by_appearance(ids).tolist() == [list(dict.fromkeys(ids)).index(each) for each in ids]
    assert distinct(ids).tolist() == sorted(set(ids))
    nothing = samples.take(np.zeros(count, bool))
    assert not nothing.counts().any()
    assert not nothing.distinct_counts(nothing.groups).any()


@given(seeds, st.integers(0, 12))
def test_places_are_the_edges_of_the_union(seed, count):
    rows, starts, lengths = np.random.default_rng(seed).integers(1, (4, 12, 5), (count, 3)).T
    runs = as_runs(0, rows, starts, starts + lengths)
    _, rows, columns = run_pixels(runs)
    keys = set((rows << 32 | columns).tolist())
    edges = sorted(keys ^ {key + 1 for key in keys})
    assert places_of(rows, columns).tolist() == places_of_runs(runs).tolist() == edges


@pytest.mark.parametrize("shape", [(1, 3), (341, 12), (5000, 12), (3, 5000)])
def test_band_ranges(shape):
    values = np.random.default_rng(0).normal(size=shape)
    assert np.array_equal(band_ranges(values), (values.min(axis=0), values.max(axis=0)))


def test_statistics_over_several_chunks():
    values = np.random.default_rng(0).normal(1e4, 3, (40_000, 12))
    found = ClassStatistics.of(core.Samples.from_arrays(values, np.arange(len(values)) % 2))
    assert np.allclose(found.means[1], values[1::2].mean(axis=0), rtol=1e-13, atol=0)
    assert np.allclose(found.covariances[1], np.cov(values[1::2].T), rtol=0, atol=1e-11)


def test_many_small_polygons_over_many_cells_equal_gdals_rasterising(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "WINDOW_PIXELS", 256)
    monkeypatch.setattr(burning, "BURN_PIXELS", 4096)
    generator = np.random.default_rng(0)
    pixels = generator.integers(1, 999, (2, 96, 96)).astype(np.uint16)
    image = str(tmp_path / "tiled.tif")
    options = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]
    gdal.Translate(image, str(write_raster(tmp_path / "image.tif", pixels)), creationOptions=options)
    shapes = [box(90.2, 90.2, 20, 20)]
    for left, top in generator.uniform(-3, 88, (300, 2)):
        ring = np.array([(0, 0), (6, 1), (2, 6), (0, 0)]) * generator.uniform(0.9, 1.3) + (left, top)
        shapes.append("POLYGON ((" + ", ".join(xy(*corner) for corner in ring) + "))")
    layer = write_vector(tmp_path / "areas.gpkg", shapes, c=[1] * len(shapes))
    samples = core.extract_samples(image, layer, "c", feedback=core.Feedback(on_warning=len))
    burnt, areas = gdal.Translate("", image, format="MEM", bandList=[1]), ogr.Open(str(layer))
    gdal.RasterizeLayer(burnt, [1], areas.GetLayer(), burn_values=[0])
    rows, columns = np.nonzero(burnt.ReadAsArray() == 0)
    assert np.array_equal([samples.rows, samples.columns], [rows, columns])
    assert np.array_equal(samples.values, pixels[:, rows, columns].T)
