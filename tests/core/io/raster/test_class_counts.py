"""Counting the classes of a map, whatever its type and however far apart its codes are."""

import numpy as np
import pytest
from support.files import write_raster

from thematica import core
from thematica.core.io.raster.class_counts import complete_legend, count_classes
from thematica.core.io.raster.maps import open_map


@pytest.mark.parametrize(
    ("dtype", "codes"),
    [("uint8", [0, 1, 255]), ("uint16", [0, 3000, 65535]), ("int16", [-9000, 0, 5]), ("float32", [-1, 2, 70000])],
)
def test_every_code_is_counted_and_listed(tmp_path, dtype, codes):
    values = np.random.default_rng(0).choice([*codes, 7], (31, 45)).astype(dtype)
    class_map = open_map(write_raster(tmp_path / "map.tif", values, nodata=7), core.Feedback())
    pixels, _ = count_classes([class_map.image], core.Feedback())
    assert pixels == {(None if code == 7 else code,): np.sum(values == code) for code in [*codes, 7]}
    assert list(complete_legend(class_map, core.Feedback()).codes) == codes


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.arange(1600, dtype=np.uint16).reshape(40, 40), "over 1,000 values"), (np.full((3, 3), 2.0**40), "too large")],
)
def test_a_raster_past_the_limits_is_no_map(tmp_path, values, message):
    with pytest.raises(core.LimitError, match=message):
        core.majority_filter(write_raster(tmp_path / "map.tif", values), tmp_path / "o.tif")
