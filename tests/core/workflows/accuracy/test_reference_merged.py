"""A map from 'Merge classes' against a reference that has the classes from before or after the merge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from osgeo import gdal
from support.assessments import write_points
from support.feedback import Recorder
from support.files import read, write_raster

from thematica import core
from thematica.core.data.legend import ClassStyle, MapCoding
from thematica.core.io.raster.maps import attach_legend

NAMES = np.array(["", "crop", "oak", "pine", "water"])
TRUE = np.tile(np.repeat(np.arange(1, 5, dtype=np.uint8), [12, 9, 6, 3]), (10, 1))
MAPPED = np.where(np.arange(10)[:, None] < 8, TRUE, TRUE % 4 + 1).astype(np.uint8)  # 80% correct
ROWS, COLUMNS = np.indices(TRUE.shape).reshape(2, -1)
BY_NAME = core.Legend.of(NAMES[1:].tolist())
BY_CODE = core.Legend.of([1, 2, 3, 4], {code: ClassStyle(str(NAMES[code]), "#112233") for code in range(1, 5)})
FOREST = np.array([0, 1, 2, 2, 4])


def named_raster(path, codes, legend):
    dataset = gdal.Open(write_raster(path, codes), gdal.GA_Update)
    attach_legend(dataset.GetRasterBand(1), MapCoding.of(legend))
    return str(path)


def merged_map(folder, *merges, legend=BY_CODE):
    path = named_raster(folder / "map.tif", MAPPED, legend)
    for step, each in enumerate(merges):
        core.merge_classes(path, folder / f"merged{step}.tif", each, feedback=Recorder())
        path = folder / f"merged{step}.tif"
    return path


def points_of(folder, labels):
    return write_points(folder / "points.gpkg", COLUMNS, ROWS, labels.ravel().tolist()), "class"


@pytest.mark.parametrize("legend", [BY_CODE, BY_NAME], ids=["codes", "names"])
@pytest.mark.parametrize("labels", [TRUE, NAMES[TRUE], np.char.upper(NAMES[TRUE])], ids=["codes", "names", "capitals"])
def test_former_classes_are_read_as_the_merged_class(tmp_path, log, legend, labels):
    merged = merged_map(tmp_path, {"oak": "forest", "pine": "forest"}, legend=legend)
    reference, wrong = points_of(tmp_path, labels), FOREST[MAPPED] != FOREST[TRUE]
    result = core.assess_accuracy(merged, *reference, error_map=tmp_path / "errors.tif", feedback=log)
    assert (result.matrix.names, result.overall.value) == (("crop", "forest", "water"), pytest.approx(1 - wrong.mean()))
    assert np.array_equal(read(tmp_path / "errors.tif"), wrong)
    assert "as 'forest'" in "".join(log.warned)
    areas = core.estimate_areas(merged, *reference, feedback=log)
    assert [share.value for share in areas.shares] == pytest.approx([0.4, 0.5, 0.1])
    both = core.compare_accuracy(tmp_path / "map.tif", merged, *reference, resamples=100, feedback=log)
    assert (both.first.overall.value, both.second.overall.value) == (0.8, result.overall.value)
    truth = named_raster(tmp_path / "truth.tif", TRUE, legend)
    assert np.array_equal(core.compare_maps(merged, truth, feedback=log).matrix.counts, result.matrix.counts)


def test_the_record_survives_a_filter_and_a_second_merge(run, tmp_path):
    merged = merged_map(tmp_path, {"oak": "forest", "pine": "forest"}, {"forest": "land", "crop": "land"})
    filtered = run("majorityfilter", INPUT=merged, OUTPUT=tmp_path / "filtered.tif")["OUTPUT"]
    got = run("accuracy", CLASSIFIED=filtered, REFERENCE=points_of(tmp_path, NAMES[TRUE])[0], REFERENCE_FIELD="class")
    assert got["OVERALL_ACCURACY"] == pytest.approx(np.mean((read(filtered) == 4) == (TRUE == 4)))


@pytest.mark.parametrize("merges", [{1: 2, 2: 1}, {3: 2, 4: 3}, {4: "Unclassified", 3: 4}])
def test_former_codes_that_now_mean_another_class_are_refused(tmp_path, log, merges):
    with pytest.raises(core.InputError, match=r"'Merge classes' changed the meaning of \d"):
        core.assess_accuracy(merged_map(tmp_path, merges), *points_of(tmp_path, TRUE), feedback=log)


def test_a_reference_with_the_new_codes_may_have_a_class_that_the_map_lacks(tmp_path, log):
    labels = np.array([0, 2, 1, 1, 3])[TRUE]
    labels[0, 0] = 4
    merged = merged_map(tmp_path, {1: 2, 2: 1, 3: 1, 4: 3})
    result = core.assess_accuracy(merged, *points_of(tmp_path, labels), feedback=log)
    assert result.overall.value == pytest.approx(np.mean(read(merged) == labels))
    assert "only the reference has '4'" in log.text


def test_a_class_that_became_unclassified_counts_as_errors_with_a_warning(tmp_path, log):
    result = core.assess_accuracy(merged_map(tmp_path, {4: "Unclassified"}), *points_of(tmp_path, TRUE), feedback=log)
    assert result.overall.value == pytest.approx(0.8 * 0.9)
    assert "only the reference has '4'. These samples count as errors" in log.text


@settings(max_examples=25)
@given(st.lists(st.integers(1, 6), min_size=4, max_size=4))
def test_any_merge_gives_the_right_accuracy_or_a_refusal(tmp_path_factory, targets):
    folder, recode = tmp_path_factory.mktemp("merge"), np.array([0, *targets])
    merged = merged_map(folder, dict(enumerate(targets, 1)))
    expected = pytest.approx(np.mean(recode[MAPPED] == recode[TRUE]))
    new, old = write_raster(folder / "new.tif", recode[TRUE].astype(np.uint8)), write_raster(folder / "old.tif", TRUE)
    assert core.compare_maps(merged, new, feedback=Recorder()).overall.value == expected
    try:
        assert core.compare_maps(merged, old, feedback=Recorder()).overall.value == expected
    except core.InputError as error:
        assert "changed the meaning" in str(error)
