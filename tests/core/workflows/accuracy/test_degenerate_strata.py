"""Strata that leave no sampling error."""

import math

import numpy as np
import pytest
from support.assessments import write_points
from support.files import write_raster

from thematica import core

TRUTH = np.tile(np.repeat(np.uint8([1, 2]), 10), (20, 1))


@pytest.fixture
def maps(tmp_path):
    """Two maps that are wrong in their first two and first six rows."""
    wrong = [np.where(np.arange(20)[:, None] < rows, 3 - TRUTH, TRUTH) for rows in (2, 6)]
    return [write_raster(tmp_path / f"{number}.tif", each) for number, each in enumerate(wrong)]


def points_at(folder, chosen):
    rows, columns = np.nonzero(chosen)
    return write_points(folder / "points.gpkg", columns, rows, TRUTH[chosen].tolist()), "class"


def test_an_error_map_is_refused(maps, tmp_path, log):
    points, errors = points_at(tmp_path, np.indices((20, 20))[1] % 5 == 0), tmp_path / "errors.tif"
    core.assess_accuracy(maps[0], *points, error_map=errors, feedback=log)
    for task, rasters in (
        (core.compare_accuracy, maps),
        (core.assess_accuracy, maps[:1]),
        (core.estimate_areas, maps[:1]),
    ):
        with pytest.raises(core.InputError, match="has data only at the points"):
            task(*rasters, *points, strata=errors, feedback=log)


@pytest.mark.parametrize("order", [1, -1])
def test_a_census_has_an_exact_difference_and_no_test(maps, order, tmp_path, log):
    points, report = points_at(tmp_path, TRUTH > 0), tmp_path / "report.html"
    result = core.compare_accuracy(*maps[::order], *points, strata=maps[0], report=report, feedback=log)
    assert result.accuracy_difference == pytest.approx(np.array([0.2, 0, 0.2, 0.2]) * order, abs=1e-6)
    assert math.isnan(result.chi_square) and math.isnan(result.p_value)
    assert "no sampling error" in log.text and "no sampling error" in report.read_text()


def test_strata_in_which_all_points_agree_give_a_finite_test(maps, tmp_path, log):
    differ = tmp_path / "differ.tif"
    core.compare_maps(*maps, error_map=differ, feedback=log)
    points = points_at(tmp_path, np.indices((20, 20))[1] % 5 == 0)
    result = core.compare_accuracy(*maps, *points, strata=differ, feedback=log)
    assert result.accuracy_difference.value == pytest.approx(0.2) and result.accuracy_difference.low < 0.2
    assert 10 < result.chi_square < 1000 and result.p_value < 0.001
