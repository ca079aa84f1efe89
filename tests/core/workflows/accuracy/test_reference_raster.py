"""A map against a reference raster."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal
from support.assessments import SECOND, samples_of, write_points
from support.files import TRANSFORM, read, write_raster

from thematica import core
from thematica.core.data.legend import ClassStyle, MapCoding
from thematica.core.io.raster.maps import attach_legend
from thematica.core.workflows.accuracy.assessment import compare_maps


def cells_of(matrix):
    return {(matrix.row_names[r], matrix.names[c]): matrix.counts[r, c] for r, c in zip(*np.nonzero(matrix.counts))}


def with_legend(path, codes, legend, rejects=False):
    dataset = gdal.Open(write_raster(path, np.array([codes], np.uint8)), gdal.GA_Update)
    attach_legend(dataset.GetRasterBand(1), MapCoding.of(legend, rejects))
    return str(path)


def coded(names):
    return core.Legend.of(names, {code: ClassStyle(name, "#112233") for code, name in names.items()})


def test_congalton_and_green_from_rasters(run, tmp_path):
    first, second = (
        write_raster(tmp_path / f"{n}.tif", codes[None].astype(np.uint8)) for n, codes in enumerate(samples_of(SECOND))
    )
    got = run("comparemaps", CLASSIFIED=first, REFERENCE=second, REPORT=tmp_path / "r.html", TABLE=tmp_path / "t.csv")
    assert (round(got["KAPPA"], 6), round(got["KAPPA_VARIANCE"], 8), got["SAMPLES_USED"]) == (0.640415, 0.00101429, 336)
    assert "census" in (tmp_path / "r.html").read_text()
    assert (tmp_path / "t.csv").read_text().replace('"', "").splitlines()[1] == "1,45,4,12,24,85"


STORED = {
    "uint8": [0, 1, 2, 254, 255],
    "int16": [-32768, -3, 0, 200, 700],
    "uint16": [1, 2, 3, 4, 65535],
    "int32": [-(2**31) + 1, -1, 0, 70_000, 2**31 - 1],
    "float32": [-2, 0, 1, 300, 2**24],
}


@given(st.sampled_from(sorted(STORED)), st.sampled_from(sorted(STORED)), st.integers(0, 10**6))
def test_any_storage_gives_the_pixels_own_counts(tmp_path_factory, first, second, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("pair")
    shape, codes, gaps = random.integers(5, 12, 2), [], []
    for number, kind in enumerate((first, second)):
        pool = random.choice(STORED[kind], 3, replace=False)
        codes.append(random.choice(pool, shape))
        gaps.append(codes[-1] == pool[0])
        write_raster(folder / f"{number}.tif", codes[-1].astype(kind), nodata=float(pool[0]))
    files, quiet, in_map = (folder / "0.tif", folder / "1.tif"), core.Feedback(on_warning=str), set(codes[0][~gaps[0]])
    used = ~(gaps[0] | gaps[1] | np.isin(codes[1], list({-1, -32768} - in_map)))
    if in_map.isdisjoint(codes[1][used]):
        with pytest.raises(core.InputError, match="no code in common" if used.any() else "No pixel has a class"):
            compare_maps(*files, feedback=quiet)
        return
    result = compare_maps(*files, error_map=folder / "e.tif", feedback=quiet)
    assert cells_of(result.matrix) == Counter(zip(*(each[used].astype(str) for each in codes)))
    assert sum(result.left_out.values()) == np.count_nonzero(~used)
    assert np.array_equal(read(folder / "e.tif"), np.where(used, codes[0] != codes[1], 255))


def test_many_blocks_add_up(tmp_path, log):
    codes = np.random.default_rng(0).integers(0, 5, (2, 1101, 1203), dtype=np.uint8)
    codes[0, :600] = 0
    first = write_raster(tmp_path / "a.tif", codes[0], nodata=0, options=["TILED=YES"])
    result = compare_maps(first, write_raster(tmp_path / "b.tif", codes[1], nodata=0), feedback=log)
    assert np.array_equal(result.matrix.counts, np.bincount((codes[0] * 5 + codes[1]).ravel()).reshape(5, 5)[1:, 1:])


def test_another_grid_is_aligned_by_nearest_neighbour(tmp_path, log):
    coarse = np.random.default_rng(0).integers(1, 4, (10, 10), dtype=np.uint8)
    classified = write_raster(
        tmp_path / "map.tif", np.pad(np.kron(coarse, np.ones((3, 3), np.uint8)), ((0, 0), (0, 4)), "edge")
    )
    reference = write_raster(tmp_path / "ref.tif", coarse, (TRANSFORM[0], 30, 0, TRANSFORM[3], 0, -30))
    result = compare_maps(classified, reference, feedback=log)
    assert (result.overall.value, result.matrix.total, sum(result.left_out.values())) == (1, 900, 120)
    assert "nearest neighbour" in log.text


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (core.Legend.of(["crop", "wood"]), core.Legend.of(["bog", "crop"]), {("crop", "bog"), ("wood", "crop")}),
        (coded({1: "crop", 2: "wood"}), coded({1: "wood", 2: "crop"}), {("crop", "wood"), ("wood", "crop")}),
        (coded({1: "crop", 2: "wood"}), coded({1: "crop", 2: "forest"}), {("crop", "crop"), ("wood", "wood")}),
        (core.Legend.of([1, 2]), coded({1: "crop", 2: "wood"}), {("crop", "crop"), ("wood", "wood")}),
    ],
)
def test_classes_match_by_name_where_codes_cannot_be_trusted(tmp_path, log, ours, theirs, expected):
    files = with_legend(tmp_path / "a.tif", [1, 2], ours), with_legend(tmp_path / "b.tif", [1, 2], theirs)
    result = compare_maps(*files, error_map=tmp_path / "e.tif", feedback=log)
    assert set(cells_of(result.matrix)) == expected
    assert read(tmp_path / "e.tif").mean() == 1 - result.overall.value


def test_unclassified_is_an_error_in_the_map_and_unknown_in_the_reference(tmp_path, log):
    legend = core.Legend.of(["a", "b"])
    files = (
        with_legend(tmp_path / name, codes, legend, True)
        for name, codes in (("a.tif", [0, 1, 2]), ("b.tif", [1, 0, 2]))
    )
    result = compare_maps(*files, feedback=log)
    assert cells_of(result.matrix) == {("Unclassified", "a"): 1, ("b", "b"): 1}
    assert result.left_out == {"pixels unclassified in the reference": 1}


@pytest.mark.parametrize(
    ("values", "transform", "message"),
    [
        (np.arange(1600, dtype=np.uint16), TRANSFORM, "over 1,000 values"),
        (np.r_[1, 1.5, np.full(1598, 2)], TRANSFORM, "1.5, which is not a class code"),
        (np.full(1600, np.nan), TRANSFORM, "No pixel has a class in both"),
        (np.ones(1600), (0, 10, 0, 0, 0, -10), "does not overlap"),
    ],
)
def test_what_is_no_reference_map_is_refused(tmp_path, values, transform, message):
    classified = write_raster(tmp_path / "map.tif", np.ones((40, 40), np.uint8))
    with pytest.raises(core.InputError, match=message):
        compare_maps(classified, write_raster(tmp_path / "ref.tif", values.reshape(40, 40), transform))


def test_maps_references_strata_and_training_may_be_arrays(tmp_path, log):
    true = np.tile(np.repeat([1, 2, 3], 10), (30, 1))
    mapped = np.where(np.random.default_rng(0).random(true.shape) < 0.8, true, true % 3 + 1)
    labels = np.where((np.indices(true.shape) % 5 < 3).all(axis=0), true, 0)
    assert compare_maps(mapped, true, training=labels, feedback=log).overall.value == np.mean(mapped == true)
    result = core.assess_accuracy(mapped, labels, training=labels, feedback=log)
    assert result.overall.value == np.mean((mapped == true)[labels > 0])
    assert (result.tally.cluster_count, result.reuse.count) == (36, 324)
    on_file = write_raster(tmp_path / "true.tif", true.astype(np.uint8))
    points = write_points(tmp_path / "p.gpkg", np.arange(30), 0, true[0]), "class"
    both = core.compare_accuracy(mapped, on_file, *points, strata=true, feedback=log)
    assert (both.first.overall.value, both.second.overall.value) == pytest.approx((np.mean(mapped[0] == true[0]), 1))
