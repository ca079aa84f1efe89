"""The change matrix of two maps, against numpy."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal
from support.feedback import Recorder
from support.files import TRANSFORM, nodata_of, read, read_rows, snapshot, write_raster
from support.named_maps import write_map

from thematica import core
from thematica.core.data.legend import ClassStyle, Legend
from thematica.core.io.raster.maps import read_legend

NAMES = np.array(["", "crop", "forest", "water"])
PIXEL_HECTARES = 0.01 / 0.9996**2  # on the central meridian of a UTM zone


def two_maps(classes=3, shape=(60, 90), seed=0):
    """A fifth of the pixels get a random class."""
    random = np.random.default_rng(seed)
    before = random.integers(1, classes + 1, shape).astype(np.uint8)
    return before, np.where(random.random(shape) < 0.2, random.integers(1, classes + 1, shape), before).astype(np.uint8)


def coded(names):
    """A legend in which the user chose the codes."""
    return Legend.of(names, {code: ClassStyle(name, "#336699") for code, name in names.items()})


def names_in(path):
    """The class name of each pixel, and "" for nodata."""
    legend, unclassified = read_legend(path)
    names = {nodata_of(path): "", **{code: name for code, name, _ in legend.entries(unclassified)}}
    return np.vectorize(names.__getitem__, [object])(read(path))


def joined(before, after):
    return before.astype(str).astype(object) + " to " + after.astype(str).astype(object)


def pixels_of(result):
    return {(row["from"], row["to"]): row["pixels"] for row in result.table()}


def test_the_map_and_the_tables(tmp_path, tiny_windows, log):
    before, after = two_maps()
    after[(before == 3) & (after == 1)] = 3
    files = [
        write_map(tmp_path / f"{n}.tif", each, Legend.of(NAMES[1:].tolist())) for n, each in enumerate((before, after))
    ]
    output, table, classes = tmp_path / "change.tif", tmp_path / "pairs.gpkg", tmp_path / "classes.gpkg"
    result = core.change_matrix(*files, output, table=table, class_table=classes, feedback=log)

    assert np.array_equal(names_in(output), joined(NAMES[before], NAMES[after])) and not log.warned
    expected, rows = Counter(zip(NAMES[before].flat, NAMES[after].flat)), read_rows(table)
    assert pixels_of(result) == expected and len(rows) == len(read_legend(output)[0]) == 8
    for row in rows:
        assert row["area_ha"] == pytest.approx(expected[row["from"], row["to"]] * PIXEL_HECTARES, rel=1e-6)
        assert (read(output) == row["code"]).sum() == row["pixels"]
    for code, row in enumerate(read_rows(classes), 1):
        old, new = before == code, after == code
        counts = np.array([old.sum(), new.sum(), (new & ~old).sum(), (old & ~new).sum(), new.sum() - old.sum()])
        found = [row[f"{name}_ha"] for name in ("before", "after", "gain", "loss", "net")]
        assert found == pytest.approx(counts * PIXEL_HECTARES, rel=1e-5)
    assert result.changed_share == pytest.approx(np.mean(before != after))


@given(st.lists(st.integers(-30, 70_000), min_size=1, max_size=20, unique=True), st.integers(0, 99))
def test_any_codes_with_nodata(tmp_path_factory, codes, seed):
    folder, values = (
        tmp_path_factory.mktemp("codes"),
        np.array([0, -50, *(code for code in codes if code != -1), 71_000]),
    )
    maps = [values[each] for each in two_maps(len(values) - 1, (40, 30), seed)]
    files = [write_raster(folder / f"{n}.tif", each.astype(np.float32), nodata=-50) for n, each in enumerate(maps)]
    result = core.change_matrix(*files, folder / "change.tif", feedback=Recorder())
    valid = (maps[0] != -50) & (maps[1] != -50)
    assert np.array_equal(names_in(folder / "change.tif"), np.where(valid, joined(*maps), ""))
    assert result.pixels.sum() == valid.sum() and result.gains.sum() == pytest.approx(result.losses.sum())


def test_areas_are_on_the_ellipsoid(tmp_path):
    before, after = two_maps(shape=(600, 20))
    place = {"transform": (10, 0.1, 0, 70, 0, -0.1), "epsg": 4326}
    files = [write_raster(tmp_path / f"{n}.tif", each, **place) for n, each in enumerate((before, after))]
    sines, e = np.sin(np.radians(70 - 0.1 * np.arange(601))), 0.0818191908426
    zones = sines / (1 - (e * sines) ** 2) + np.arctanh(e * sines) / e
    hectares = -np.diff(zones)[:, None] * 6356752.314245**2 / 2 * np.radians(0.1) / 10_000
    expected = [[(hectares * (before == old) * (after == new)).sum() for new in (1, 2, 3)] for old in (1, 2, 3)]
    np.testing.assert_allclose(core.change_matrix(*files).flows, expected, rtol=1e-5)


@pytest.mark.parametrize("numbered", [True, False])
def test_names_decide_where_the_codes_differ(numbered, tmp_path, log):
    before, after = two_maps()
    after[0] = 0
    first = write_map(tmp_path / "a.tif", before, coded({1: "crop", 2: "forest", 3: "water"}))
    legend = Legend.of(["Built", "Crop", "Forest", "Water"])
    legend = legend if numbered else coded(dict(zip(legend.codes, legend.names)))
    core.change_matrix(first, write_map(tmp_path / "b.tif", after + 1, legend), tmp_path / "c.tif", feedback=log)
    assert np.array_equal(names_in(tmp_path / "c.tif"), joined(NAMES[before], np.where(after, NAMES[after], "Built")))
    assert len(log.warned) == 1 and "Only 'b.tif' has 'Built'" in log.warned[0]


@pytest.mark.parametrize("order", [1, -1])
def test_either_map_may_have_the_names_or_merged_classes(order, tmp_path, log):
    maps = two_maps()
    named = write_map(tmp_path / "named.tif", maps[0], coded({1: "crop", 2: "forest", 3: "water"}))
    other = write_raster(tmp_path / "other.tif", maps[1])
    core.change_matrix(*[named, other][::order], tmp_path / "c.tif")
    assert np.array_equal(names_in(tmp_path / "c.tif"), joined(*[NAMES[each] for each in maps][::order]))

    core.merge_classes(named, tmp_path / "merged.tif", {"crop": "land", "forest": "land"})
    core.change_matrix(*[tmp_path / "merged.tif", other][::order], tmp_path / "c.tif", feedback=log)
    names = np.array(["", "land", "land", "water"])
    assert np.array_equal(names_in(tmp_path / "c.tif"), joined(*[names[each] for each in maps][::order]))


@pytest.mark.parametrize("legend", [Legend.of(["cloud", "crop", "forest"]), Legend.of([1, 2, 3])])
def test_clouds_that_were_made_unclassified_in_both_maps(legend, tmp_path, log):
    maps, files = two_maps(), [tmp_path / "a.tif", tmp_path / "b.tif"]
    for each, file in zip(maps, files):
        core.merge_classes(write_map(tmp_path / "map.tif", each, legend), file, {1: "Unclassified"})
    core.change_matrix(*files, tmp_path / "c.tif", feedback=log)
    expected = joined(*(np.array(["", *legend.names])[each] for each in maps))
    assert np.array_equal(names_in(tmp_path / "c.tif"), np.where(np.minimum(*maps) == 1, "Unclassified", expected))
    assert not log.warned


def test_one_code_with_two_names_in_the_same_places_is_one_class(tmp_path, log):
    maps = two_maps()
    files = [
        write_map(tmp_path / f"{name}.tif", each, coded({1: "crop", 2: "forest", 3: name}))
        for name, each in zip(("water", "lakes"), maps)
    ]
    assert core.change_matrix(*files, feedback=log).changed_share == pytest.approx(np.mean(maps[0] != maps[1]))
    assert "counts as one class: '3: water / lakes'" in log.warned[0]


@pytest.mark.parametrize("side", [0, 1])
def test_one_code_with_two_names_in_other_places_is_refused_until_one_is_changed(side, tmp_path, log):
    maps, names = two_maps(), [NAMES, np.array(["", "crop", "forest", "urban"])]
    maps[1][10:] = maps[1][10:] % 3 + 1
    files = [
        write_map(tmp_path / f"{n}.tif", maps[n], coded(dict(enumerate(names[n][1:].tolist(), 1)))) for n in (0, 1)
    ]
    with pytest.raises(core.InputError, match="mostly different places: '3: water / urban'"):
        core.change_matrix(*files, feedback=log)

    original, files[side] = files[side], tmp_path / "changed.tif"
    core.merge_classes(original, files[side], {3: 4})
    core.change_matrix(*files, tmp_path / "c.tif", feedback=log)
    assert np.array_equal(names_in(tmp_path / "c.tif"), joined(names[0][maps[0]], names[1][maps[1]]))

    same = names[1 - side]
    core.merge_classes(original, files[side], {3: same[3]})
    core.change_matrix(*files, tmp_path / "c.tif", feedback=log)
    assert np.array_equal(names_in(tmp_path / "c.tif"), joined(same[maps[0]], same[maps[1]]))


def test_codes_without_names_that_may_mean_something_else_give_a_warning(tmp_path, log):
    before, after = two_maps()
    core.change_matrix(write_raster(tmp_path / "a.tif", before), np.uint8([0, 2, 1, 3])[after], feedback=log)
    assert len(log.warned) == 1 and "one other class: '1 to 2', '2 to 1'." in log.warned[0]

    before[:5], after[:20] = 0, 0
    files = [write_map(tmp_path / f"{n}.tif", each, coded({1: "crop"})) for n, each in enumerate((before, after))]
    core.change_matrix(*files, feedback=log)
    assert len(log.warned) == 2 and "0 has no class name" in log.warned[1]


def test_unclassified_pixels_are_not_change(tmp_path, log):
    before, after = two_maps()
    before[:10], after[5:20], after[-1] = 0, 9, 255
    styles = [{code: ClassStyle(name, "#336699")} for code, name in ((0, "Unclassified"), (9, "Unclassified"))]
    files = write_raster(tmp_path / "a.tif", before), write_raster(tmp_path / "b.tif", after, nodata=255)
    maps = [core.Raster(file, styles=each) for file, each in zip(files, styles)]
    result = core.change_matrix(*maps, tmp_path / "c.tif", feedback=log)
    names = names_in(tmp_path / "c.tif")
    assert set(names[:20].flat) == {"Unclassified"} and set(names[-1]) == {""}
    assert np.array_equal(names[20:-1], joined(before, after)[20:-1])
    assert result.changed_share == pytest.approx(np.mean((before != after)[20:-1]))
    assert result.unclassified_hectares == pytest.approx(1800 * PIXEL_HECTARES)
    assert pixels_of(result)["Unclassified", "Unclassified"] == 450 and sum(pixels_of(result).values()) == 59 * 90
    assert log.warned == ["Left out: 90 pixels of 'a.tif' where 'b.tif' has no data."]


def test_an_undeclared_missing_value_is_nodata(tmp_path, log):
    before, after = (each.astype(np.int16) for each in two_maps())
    before[0], after[1] = -9999, -9999
    core.change_matrix(before, after, tmp_path / "c.tif", feedback=log)
    assert set(names_in(tmp_path / "c.tif")[:2].flat) == {""} and "-9999 is read as nodata" in log.text


def test_minus_one_is_a_class_if_both_maps_have_it(tmp_path, log):
    before, after = (2 * each.astype(np.int16) - 3 for each in two_maps(2))
    core.change_matrix(before, after, tmp_path / "c.tif", feedback=log)
    assert np.array_equal(names_in(tmp_path / "c.tif"), joined(before, after))


def test_a_later_map_in_another_crs(tmp_path, log):
    before, after = two_maps()
    first, second = write_raster(tmp_path / "a.tif", before), write_raster(tmp_path / "b.tif", after[:40], nodata=0)
    gdal.Warp(str(tmp_path / "warped.tif"), second, dstSRS="EPSG:4326", xRes=2e-5, yRes=2e-5).FlushCache()
    core.change_matrix(first, tmp_path / "warped.tif", tmp_path / "c.tif", feedback=log)
    names = names_in(tmp_path / "c.tif")
    assert np.array_equal(names[:40], joined(before, after)[:40]) and set(names[40:].flat) == {""}
    assert gdal.Open(str(tmp_path / "c.tif")).GetGeoTransform() == TRANSFORM


def test_maps_that_cannot_be_compared(tmp_path, log):
    before, after = two_maps()
    first, many = write_raster(tmp_path / "a.tif", before), np.random.default_rng(0).integers(150, size=(2, 200, 200))
    far = write_raster(tmp_path / "far.tif", after, (0, 10, 0, 0, 0, -10))
    empty = write_raster(tmp_path / "empty.tif", after * 0, nodata=0)
    earlier = snapshot(tmp_path)
    for maps, message in [
        ((first, after * 10), "'a.tif' .* cannot be matched.* no code in common"),
        ((first, after - 1), "number their classes in different ways"),
        ((first, far), "does not overlap"),
        ((first, empty), "No pixel has a class in both"),
        ((first, np.array([after, after])), "has 2 bands"),
        ((first, after / 2), "not a whole number"),
        (many, "from-to pairs, and the limit is 10,000"),
    ]:
        with pytest.raises(core.InputError, match=message):
            core.change_matrix(*maps, tmp_path / "c.tif", feedback=log)
    assert snapshot(tmp_path) == earlier


@pytest.mark.parametrize(("classes", "is_same"), [(1, True), (3, True), (3, False), (60, False)])
def test_the_report(classes, is_same, tmp_path, log):
    before, after = two_maps(classes, (100, 100))
    legend = Legend.of([f"<b>{number:02} $x$" for number in range(classes)])
    files = [
        write_map(tmp_path / f"{n}.tif", each, legend) for n, each in enumerate((before, before if is_same else after))
    ]
    result = core.change_matrix(*files, report=tmp_path / "r.html", feedback=log)
    page = (tmp_path / "r.html").read_text()
    assert "errors of both maps appear as change" in page and "&lt;b&gt;00" in page and "<b>00" not in page
    assert page.count("<img") == (0 if is_same else 2) and f"{result.changed_hectares:.2f}" in page
    assert ("the other algorithms cannot read it" in log.text) == (classes == 60)
