import io
import json
import zipfile

import numpy as np
import pytest
from support import oracles
from support.files import read, write_raster
from support.scenes import NAMES, small_pixels

from thematica import core
from thematica.core.io.raster.maps import read_legend
from thematica.core.model_selection import candidates

BANDS = ["B02", "B03", "B04", "B08"]


@pytest.fixture
def model(scene, tmp_path):
    image = write_raster(tmp_path / "named.tif", small_pixels(), names=BANDS, units=(1e-4, 0))
    core.classify(image, scene.training, "class", tmp_path / "first.tif", model=tmp_path / "model.npz")
    return tmp_path / "model.npz"


def applied(model, pixels, units=(1e-4, 0), names=(), **options):
    image = write_raster(model.with_name("other.tif"), pixels, names=names, units=units)
    core.apply_model(image, model, model.with_name("map.tif"), **options)
    return read(model.with_name("map.tif"))


def rewritten(model, header=(), **arrays):
    stored = dict(np.load(model))
    text = json.dumps({**json.loads(stored["header"].tobytes()), **dict(header)})
    np.savez(model, **{**stored, **arrays, "header": np.frombuffer(text.encode(), np.uint8)})
    return model


def test_the_file_is_a_plain_archive_with_a_json_header(model, scene):
    header = json.loads(np.load(model, allow_pickle=False)["header"].tobytes())
    values, _ = oracles.training_pixels(scene)
    assert (header["format"], header["version"], header["method"]) == ("thematica-model", 3, "maximumlikelihood")
    assert header["classes"]["names"] == list(NAMES)
    assert [band["description"] for band in header["bands"]] == BANDS
    assert [band["maximum"] for band in header["bands"]] == pytest.approx(values.max(axis=0) * 1e-4)


def test_a_model_maps_another_image(model, scene):
    expected = oracles.likelihood_labels(*oracles.training_pixels(scene), small_pixels(5).reshape(4, -1).T)
    assert np.array_equal(applied(model, small_pixels(5)).ravel(), expected)
    assert read_legend(model.with_name("map.tif")) == read_legend(model.with_name("first.tif"))


def test_a_model_moves_between_differently_scaled_products(model, scene):
    assert np.array_equal(applied(model, small_pixels() * 4 + 8000, units=(2.5e-5, -0.2)), oracles.expected_map(scene))


def test_bands_are_found_by_name_or_given(model, scene):
    shuffled = small_pixels()[[3, 0, 0, 2, 1]]
    assert np.array_equal(applied(model, shuffled, names=["b8", "B01", "B2", "B4", "B3"]), oracles.expected_map(scene))
    assert np.array_equal(applied(model, shuffled, bands=[2, 5, 4, 1]), oracles.expected_map(scene))


def test_a_model_of_some_bands_finds_them_again(scene, tmp_path):
    model = tmp_path / "model.npz"
    core.classify(*scene.arguments, tmp_path / "first.tif", bands=[4, 2], model=model)
    for pixels in (small_pixels(), small_pixels()[[3, 1]]):
        assert np.array_equal(applied(model, pixels, units=None), read(tmp_path / "first.tif"))


def test_bands_that_a_selection_named_by_number(scene, tmp_path):
    model, names = tmp_path / "model.npz", ["Band 3", "Band 4"]
    core.classify(*scene.arguments, tmp_path / "first.tif", bands=[4, 3], model=model)
    assert np.array_equal(applied(model, small_pixels()[2:], None, names), read(tmp_path / "first.tif"))
    with pytest.raises(core.ModelError, match="needs 2 bands"):
        applied(model, small_pixels()[[0, 3]], None, ["Band 1", "Band 4"])
    selected = write_raster(tmp_path / "selected.tif", small_pixels()[2:], names=names)
    core.classify(selected, scene.training, "class", tmp_path / "first.tif", model=model)
    assert np.array_equal(applied(model, small_pixels(), None), read(tmp_path / "first.tif"))


def test_wholly_other_names_go_by_position_with_a_warning(model, scene):
    with pytest.warns(core.ThematicaWarning, match="matched by position"):
        assert np.array_equal(applied(model, small_pixels(), names=list("abcd")), oracles.expected_map(scene))


def test_a_mismatch_names_both_sides(model):
    with pytest.raises(core.ModelError, match=r"needs 4 bands \('B02'.*gives 3 \('Band 1'"):
        applied(model, small_pixels()[:3])
    with pytest.raises(core.ModelError, match=r"'B08'\).*'B11'\)"):
        applied(model, small_pixels(), names=["B02", "B03", "B04", "B11"])
    with pytest.raises(core.ModelError, match=r"other units: 'B02' ranged from 0\.0.* ranges from \d{3}"):
        applied(model, small_pixels(), units=None)
    assert applied(model, small_pixels(), units=None, check_units=False).all()


def test_custom_priors_survive(scene, tmp_path):
    classifier = core.MaximumLikelihood({"crop": 8, "forest": np.float32(1), np.int64(3): 1})
    trained = core.classify(*scene.arguments, tmp_path / "map.tif", classifier).model
    core.save_model(trained, tmp_path / "any name.model")
    assert core.load_model(tmp_path / "any name.model").method.priors_.tolist() == pytest.approx([0.8, 0.1, 0.1])


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": 99}, {}, "Update Thematica"),
        ({"method": "oracle"}, {}, "'oracle', which this release lacks"),
        ({"format": "other"}, {}, "not a Thematica model"),
        ({"settings": {"unknown": 1}}, {}, "damaged"),
        (
            {"classes": {"codes": [1, 2, 3], "names": NAMES, "colours": ['"><script>'] * 3, "numbered": True}},
            {},
            "classes",
        ),
        ({}, {"means_": np.zeros((2, 4))}, "wrong size"),
        ({}, {"means_": np.full((3, 4), np.nan)}, "not finite"),
        ({}, {"covariances_": -np.ones((3, 4, 4))}, "damaged"),
        ({}, {"used_bands_": np.array([0, 1, 2, 9])}, "used bands"),
        ({}, {"means_": np.array([{}], object)}, "not a plain array"),
    ],
)
def test_damaged_foreign_and_newer_files(model, header, arrays, message):
    with pytest.raises(core.ModelError, match=message):
        core.load_model(rewritten(model, header, **arrays))


def test_files_that_are_no_model(model, scene, tmp_path):
    (tmp_path / "cut.npz").write_bytes(model.read_bytes()[:-200])
    np.savez(tmp_path / "plain.npz", values=np.ones(3))
    for path in (scene.image, tmp_path / "cut.npz", tmp_path / "plain.npz", tmp_path / "absent.npz", tmp_path):
        with pytest.raises(core.ModelError):
            core.load_model(path)


def test_an_array_that_claims_to_be_huge_is_not_allocated(model):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (2**40,)})
    with zipfile.ZipFile(model, "a") as archive:
        archive.writestr("huge.npy", claim.getvalue())
    with pytest.raises(core.ModelError, match="stated size"):
        core.load_model(model)


@pytest.mark.parametrize("saved", [False, True])
def test_a_classifier_fitted_on_arrays_maps_an_image(saved, scene, tmp_path, log):
    model = core.MaximumLikelihood().fit(*oracles.training_pixels(scene))
    if saved:
        core.save_model(model, tmp_path / "bare.npz")
        model = tmp_path / "bare.npz"
    core.apply_model(scene.image, model, tmp_path / "map.tif", feedback=log)
    assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(scene))
    assert "cannot check that" in log.text
    scaled = write_raster(tmp_path / "scaled.tif", small_pixels(), units=(1e-4, 0))
    with pytest.raises(core.ModelError, match="other units"):
        core.apply_model(scaled, model, tmp_path / "map.tif")


def test_a_transform_fitted_on_arrays_is_saved_and_applied(scene, tmp_path):
    pixels = small_pixels().reshape(4, -1).T
    transform = core.PrincipalComponents(2).fit(pixels)
    core.save_model(transform, tmp_path / "bare.npz")
    core.apply_model(scene.image, tmp_path / "bare.npz", tmp_path / "components.tif")
    assert np.allclose(read(tmp_path / "components.tif").reshape(2, -1).T, transform.transform(pixels), atol=1e-3)


def test_an_estimator_remembers_the_names_of_its_bands(model, scene, tmp_path):
    named = core.extract_samples(tmp_path / "named.tif", scene.training, "class")
    reversed_image = write_raster(tmp_path / "reversed.tif", small_pixels()[::-1], names=BANDS[::-1], units=(1e-4, 0))
    for estimator in (core.MaximumLikelihood().fit_samples(named), core.load_model(model).method):
        core.apply_model(reversed_image, estimator, tmp_path / "map.tif")
        assert np.array_equal(read(tmp_path / "map.tif"), oracles.expected_map(scene))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [(None, "type NoneType"), (core.Fisher, "cannot be of type"), (core.Fisher(), "not been fitted")],
)
def test_a_wrong_type_of_model(wrong, message, scene, tmp_path):
    with pytest.raises(core.InputError, match=message):
        core.apply_model(scene.image, wrong, tmp_path / "map.tif")
    with pytest.raises(core.InputError, match=message):
        core.save_model(wrong, tmp_path / "model.npz")
    with pytest.raises(core.InputError):
        core.load_model(wrong)


def test_results_show_themselves_in_a_notebook(scene, tmp_path):
    result = core.classify(*scene.arguments, tmp_path / "map.tif")
    counts = np.bincount(oracles.training_pixels(scene)[1])[1:]
    assert list(result.table()) == [
        {"code": code, "class": name, "training_pixels": count} for code, name, count in zip((1, 2, 3), NAMES, counts)
    ]
    assert all(name in shown._repr_html_() for name in NAMES for shown in (result, result.model))
    components = core.apply_model(scene.image, core.FisherTransform().fit_samples(result.samples), tmp_path / "cd.tif")
    assert "CD2" in components._repr_html_() and "Band 4" in components.model._repr_html_()


@pytest.mark.parametrize("classifier", ["maximumlikelihood", "autoclassify"])
def test_the_report_leads_with_the_held_out_accuracy(classifier, scene, tmp_path, log, monkeypatch):
    monkeypatch.setattr(candidates, "CANDIDATES", candidates.CANDIDATES[:1])
    core.classify(*scene.arguments, tmp_path / "map.tif", classifier, report=tmp_path / "report.html", feedback=log)
    page = (tmp_path / "report.html").read_text().lower().partition("<h2")[2]
    assert page.index("cross-validat") < page.index("mapped pixels") < page.index("accuracy on the training pixels")
