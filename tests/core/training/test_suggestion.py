"""Suggesting where to add training data."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import softmax
from support import oracles
from support.files import box, read_rows, write_raster, write_vector
from support.scenes import small_pixels

from thematica import core
from thematica.core.training.suggestion import SuggestSettings
from thematica.core.workflows.training import suggestion as suggesting
from thematica.core.workflows.training.suggestion import suggest_samples


def trained(scene, tmp_path, classifier="maximumlikelihood"):
    return core.classify(*scene.arguments, tmp_path / "map.tif", classifier, model=tmp_path / "m.npz").model


def places(layer):
    result = layer.suggestions
    return np.column_stack([result.candidates.rows, result.candidates.columns])[result.chosen]


def test_uncertain_points_have_the_smallest_margins_that_the_spacing_allows(scene, tmp_path):
    layer = suggest_samples(scene.image, trained(scene, tmp_path), settings=SuggestSettings(12, "uncertain", 7))
    values = small_pixels().reshape(4, -1).T
    probabilities = np.sort(softmax(oracles.log_posteriors(*oracles.training_pixels(scene), values), axis=0), axis=0)
    margins, expected = probabilities[-1] - probabilities[-2], []
    for place in (divmod(index, 90) for index in np.argsort(margins)):
        if len(expected) < 12 and all(np.hypot(*np.subtract(place, other)) >= 7 for other in expected):
            expected.append(place)
    assert np.array_equal(places(layer), expected)
    assert layer.points.table.column("margin") == pytest.approx(
        [margins[90 * row + column] for row, column in expected]
    )


@pytest.mark.parametrize("classifier", ["maximumlikelihood", "gaussianmixture", "minimumdistance", "randomforest"])
def test_an_unknown_cover_is_found_by_default(classifier, scene, tmp_path):
    pixels = small_pixels()
    pixels[:, 14:22, 50:60] += np.uint16(2000)
    layer = suggest_samples(write_raster(tmp_path / "new.tif", pixels), trained(scene, tmp_path, classifier))
    found = places(layer)
    assert len(found) == 50 and pdist(found).min() >= 0.3 * np.sqrt(5400 / 50)
    inside = ((found >= (14, 50)) & (found < (22, 60))).all(axis=1)
    assert "unfamiliar" in np.array(layer.points.table.column("reason"))[inside]


def test_nodata_masks_and_existing_areas_are_avoided(scene, log, tmp_path):
    pixels = small_pixels()
    pixels[2, :, :4] = 0
    image, mask = (
        write_raster(tmp_path / "n.tif", pixels, nodata=0),
        write_vector(tmp_path / "k.gpkg", [box(0, 0, 12, 12)]),
    )
    settings = SuggestSettings(500, spacing=0)
    layer = suggest_samples(
        image, trained(scene, tmp_path), None, settings, mask=mask, existing=scene.training, feedback=log
    )
    free = oracles.burnt_labels(scene)[:12, :12] == 0
    free[:, :4] = False
    assert sorted(places(layer).tolist()) == np.argwhere(free).tolist()
    assert f"Only {free.sum()} points could be placed" in log.text
    with pytest.raises(core.InputError, match="No pixel is left"):
        suggest_samples(image, tmp_path / "m.npz", mask=mask, existing=mask)


def test_a_large_image_is_read_on_a_lattice_whatever_its_storage(scene, monkeypatch, tmp_path):
    monkeypatch.setattr(suggesting, "MAX_CANDIDATES", 5000)
    model, pixels = trained(scene, tmp_path), np.tile(small_pixels(), (1, 12, 10))
    images = [write_raster(tmp_path / f"{n}.tif", pixels, options=each) for n, each in enumerate(([], ["TILED=YES"]))]
    first, second = (suggest_samples(image, model) for image in images)
    assert np.array_equal(places(first), places(second)) and 4000 < len(first.suggestions.margins) <= 5000
    sliver = np.zeros((720, 900), np.uint8)
    sliver[100:105] = 1
    masked = suggest_samples(images[0], model, mask_raster=write_raster(tmp_path / "k.tif", sliver))
    assert len(masked.suggestions.margins) == 4500


def test_in_processing(scene, run, tmp_path):
    expected = suggest_samples(scene.image, trained(scene, tmp_path), tmp_path / "c.gpkg", SuggestSettings(9))
    files = {"OUTPUT": tmp_path / "p.gpkg", "REPORT": tmp_path / "r.html"}
    run("suggestsamples", True, INPUT=scene.image, MODEL=tmp_path / "m.npz", COUNT=9, **files)
    rows = read_rows(files["OUTPUT"])
    assert rows == read_rows(tmp_path / "c.gpkg") and rows[0]["class"] is None
    row, column = places(expected)[0]
    assert rows[0]["wkt"] == f"POINT ({500_005 + 10 * column} {4_999_995 - 10 * row})"
    assert "Never use these points" in files["REPORT"].read_text()
