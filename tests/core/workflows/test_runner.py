"""One runner for every kind of method, over a whole image or one window."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.files import read, write_raster
from support.scenes import small_pixels

from thematica import core
from thematica.core.estimators.base import Method
from thematica.core.estimators.blocks import OUTPUT, BlockResult, RasterSpec
from thematica.core.workflows.classify import predict_window

WINDOWS = [(0, 0, 7, 5), (25, 11, 40, 17), (89, 0, 1, 1)]


def cut(array, window):
    column, row, width, height = window
    return array.reshape(-1, *array.shape[-2:])[:, row : row + height, column : column + width]


@pytest.mark.parametrize(
    ("classifier", "smoothing"),
    [(core.MaximumLikelihood(reject=0.05), 2), ("minimumdistance", 0), (core.RandomForest(5), 0)],
)
def test_a_window_equals_the_map(classifier, smoothing, scene, tmp_path):
    pixels = small_pixels()
    pixels[:, 12:15, 20:30] = 0
    image = write_raster(tmp_path / "holes.tif", pixels, nodata=0, units=(1e-4, 0))
    paths = {name: tmp_path / f"{name}.tif" for name in ("output", "confidence", "scores")}
    model = core.classify(image, scene.training, "class", classifier=classifier, smoothing=smoothing, **paths).model
    for window in WINDOWS:
        arrays = predict_window(image, model, window, confidence=True, scores=True)
        for name, path in paths.items():
            assert arrays[name].dtype == read(path).dtype
            assert np.array_equal(arrays[name], cut(read(path), window), equal_nan=True)
        assert np.array_equal(predict_window(image, model, window)["output"], arrays["output"])


def test_a_window_of_components_may_reach_outside_the_image(scene, tmp_path):
    model = core.principal_components(scene.image, tmp_path / "components.tif", count=2)
    components = predict_window(scene.image, model, (-2, 0, 9, 5))["output"]
    assert np.isnan(components[:, :, :2]).all()
    assert np.array_equal(components[:, :, 2:], cut(read(tmp_path / "components.tif"), (0, 0, 7, 5)))
    for window in [(0, 0, 0, 5), (0, 0, 5), (0, 0, 1.5, 2), None]:
        with pytest.raises(core.InputError, match="The window cannot be"):
            predict_window(scene.image, model, window)


@dataclass(eq=False)
class LeftNeighbour(Method):
    """Neither a classifier nor a projection, and it needs a halo."""

    title = "Left neighbour"
    band_count_ = 4

    def rasters(self, bands=(), float_type="float32"):
        return {OUTPUT: RasterSpec(["Left"])}

    def halo(self, request):
        return 1

    def process_block(self, block, wanted, request, feedback):
        return BlockResult([np.where(wanted, block.physical()[0, 1:-1, :-2].ravel(), np.nan)])


def test_a_new_kind_of_method_needs_no_change_to_the_runner(scene, tmp_path, tiny_windows):
    core.apply_model(scene.image, LeftNeighbour(), tmp_path / "left.tif", report=tmp_path / "report.html")
    assert np.array_equal(read(tmp_path / "left.tif")[:, 1:], small_pixels()[0, :, :-1])
    assert "Left neighbour" in (tmp_path / "report.html").read_text()
