import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import nodata_of, read, write_raster

from thematica import core
from thematica.core.io.raster.maps import open_map, read_legend
from thematica.core.spatial.merging import Merging

RED, GREEN, BLUE = "#ff0000", "#00ff00", "#0000ff"
CROP, FOREST, WATER = (1, "crop", RED), (2, "forest", GREEN), (7, "water", BLUE)
LEGEND = core.Legend(*zip(CROP, FOREST, WATER))


def outcome(merges):
    merging = Merging.of(LEGEND, merges)
    return [[*merging.legend.entries(), None][position] for position in merging.positions]


@pytest.mark.parametrize(
    ("merges", "expected"),
    [
        ({"crop": "forest"}, [FOREST, FOREST, WATER]),
        ({"1": 2.0}, [FOREST, FOREST, WATER]),
        ({"forest": " plants", 1: "Plants"}, [(2, "plants", GREEN), (2, "plants", GREEN), WATER]),
        ({"crop": "FOREST", "forest": "Forest"}, [(2, "Forest", GREEN), (2, "Forest", GREEN), WATER]),
        ({"water": -300}, [CROP, FOREST, (-300, "water", BLUE)]),
        ({"crop": "forest", "forest": "crop"}, [FOREST, CROP, WATER]),
        ({"water": "unclassified"}, [CROP, FOREST, None]),
    ],
)
def test_what_each_class_becomes(merges, expected):
    assert outcome(merges) == expected


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from([1, 2, 7]), st.sampled_from([1, 2, 3, 7, 0, "crop", "water", "a", "b"])))
def test_classes_are_joined_just_when_they_have_one_target(merges):
    targets = [merges.get(code, code) for code in LEGEND.codes]
    targets = [{"crop": 1, "water": 7}.get(target, target) for target in targets]
    entries = outcome(merges)
    assert all(target in entry[:2] for target, entry in zip(targets, entries))
    for part in zip(*entries):
        assert [part.index(each) for each in part] == [targets.index(each) for each in targets]


@pytest.mark.parametrize(
    ("merges", "message"),
    [
        ({"pine": "forest"}, "no class 'pine'"),
        ([("crop", "a"), (1, "b")], "'crop' is listed twice"),
        ({"crop": ""}, "incomplete"),
        ({"crop": 1.5}, "whole number"),
        ({"crop": 2**40}, "smaller class code"),
        (dict.fromkeys(LEGEND.names, "Unclassified"), "at least one"),
    ],
)
def test_bad_merges_are_refused(merges, message):
    with pytest.raises(core.InputError, match=message):
        Merging.of(LEGEND, merges)


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", 3), ("int16", -9999), ("float32", np.nan)])
def test_a_foreign_map_keeps_its_nodata_apart(tmp_path, dtype, nodata):
    source = write_raster(tmp_path / "in.tif", np.array([[0, 1, 5], [255, nodata, 1]], dtype), nodata=nodata)
    legend = core.merge_classes(source, tmp_path / "out.tif", {5: 0, 1: 70_000, 255: "snow"})
    assert read(tmp_path / "out.tif").tolist() == [[0, 70_000, 0], [255, nodata_of(tmp_path / "out.tif"), 70_000]]
    assert read_legend(tmp_path / "out.tif") == (legend, None)
    assert legend.names == ("0", "snow", "70000")


def test_unclassified_pixels_and_the_training_digest_survive(scene, tmp_path, log):
    before, after = tmp_path / "before.tif", tmp_path / "after.tif"
    core.classify(*scene.arguments, before, core.MaximumLikelihood(reject=0.1))
    core.merge_classes(before, after, {"crop": 0, "forest": 0})
    old, new = open_map(before, log), open_map(after, log)
    assert (read(before) == 0).any()
    assert np.array_equal(read(after), np.array([new.unclassified, 0, 0, 3])[read(before)])
    assert new.unclassified not in (0, 3, nodata_of(after))
    assert new.training_digest == old.training_digest != ""


def test_no_merges_make_a_copy_with_a_warning(tmp_path, log):
    source = write_raster(tmp_path / "in.tif", np.array([[1, 2]], np.uint8))
    core.merge_classes(source, tmp_path / "out.tif", {}, feedback=log)
    assert read(tmp_path / "out.tif").tolist() == [[1, 2]]
    assert "No class was changed" in log.text


def test_merging_an_array():
    classes = np.ma.masked_equal(np.array([[1, 2, 3], [4, 9, 2]], np.uint8), 9)
    merged = core.merged_classes(classes, {2: 1, 3: 70_000, 4: "Unclassified"})
    assert merged.tolist() == [[1, 1, 70_000], [0, None, 1]]
    assert classes[0, 1] == 2
    assert np.array_equal(core.merged_classes([[1, 2, np.nan]], {1: 2, 2: 1}), [[2, 1, np.nan]], equal_nan=True)
    with pytest.raises(core.InputError, match="no class '5'"):
        core.merged_classes(classes, {5: 1})
