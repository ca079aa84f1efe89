"""The sensitivity experiment reads a reference layer as an accuracy assessment does."""

import numpy as np
import pytest
from support.files import point, read_rows, write_raster, write_vector
from support.scenes import small_training

from thematica import core

ALL_PIXELS = core.SensitivitySettings(fractions=[1], repeats=1)


@pytest.fixture
def coded(scene, tmp_path):
    return scene.image, small_training(tmp_path / "coded.gpkg", [1, 2, 3]), "class"


def accuracy(arguments, reference, field):
    result = core.sample_sensitivity(*arguments, settings=ALL_PIXELS, reference=reference, reference_field=field)
    return result.curve.accuracies[0, 0]


@pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")
def test_minus_one_is_no_label(coded, tmp_path):
    places, labels = [point(column, 18) for column in range(90)], [1 + column // 30 for column in range(90)]
    half = write_vector(tmp_path / "half.gpkg", places[::2], truth=labels[::2])
    labels[1::2] = [-1] * 45
    assert accuracy(coded, write_vector(tmp_path / "r.gpkg", places, truth=labels), "truth") == accuracy(
        coded, half, "truth"
    )


@pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")
def test_designed_points_are_weighted(coded, tmp_path):
    strata = np.zeros((60, 90), np.uint8)  # in rows with no training pixel
    strata[12:22, :30], strata[12:14, 30:60] = 1, 2
    core.design_sample(
        write_raster(tmp_path / "strata.tif", strata, nodata=0), tmp_path / "drawn.gpkg", size=60, allocation="equal"
    )
    rows = read_rows(tmp_path / "drawn.gpkg")
    columns = {name: [row[name] for row in rows] for name in rows[0] if name not in ("wkt", "reference")}
    in_first = np.array(columns["stratum"]) == 1
    # The small stratum is labelled as a class that no training sample has, so all of it is wrong.
    reference = write_vector(
        tmp_path / "r.gpkg", [row["wkt"] for row in rows], truth=np.where(in_first, 1, 9), **columns
    )
    first = write_vector(
        tmp_path / "first.gpkg", [row["wkt"] for row in rows if row["stratum"] == 1], truth=[1] * in_first.sum()
    )
    assert in_first.mean() != pytest.approx(300 / 360, abs=0.02)
    assert accuracy(coded, reference, "truth") == pytest.approx(accuracy(coded, first, "truth") * 300 / 360, rel=1e-4)
    with pytest.raises(core.InputError, match="filled in from the map"):
        accuracy(coded, reference, "map_class")
