import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.feedback import Recorder
from support.files import band_names, box, read, write_raster, write_vector
from support.scenes import small_pixels

from thematica import core
from thematica.core.estimators.projection import FisherTransform, PrincipalComponents
from thematica.core.io.raster import engine as layout
from thematica.core.numerics.moments import Moments
from thematica.core.workflows.features.transforms import fisher_transform, principal_components

PIXELS = small_pixels()
TABLE = PIXELS.reshape(4, -1).T.astype(float)
LABELS = np.tile(np.repeat([1, 2, 3], 30), 60)


def by_svd(table, standardise=False):
    centred = (table - table.mean(axis=0)) / (table.std(axis=0, ddof=1) if standardise else 1)
    axes = np.linalg.svd(centred, full_matrices=False)[2]
    return centred @ np.array([axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes]).T


def as_rows(path):
    return read(path).reshape(-1, len(TABLE)).T


@given(st.integers(1, 100), st.lists(st.integers(0, 3000), max_size=4), st.sampled_from([0, 1e9]))
def test_moments_of_parts_add_up_to_those_of_the_whole(bands, cuts, offset):
    offsets = np.random.default_rng(bands).integers(-50, 50, (bands, 3000)).astype(float)
    moments = sum(map(Moments.of, np.split(offsets + offset, sorted(cuts), axis=1)), Moments.none(bands))
    assert np.allclose(moments.covariance(), np.cov(offsets), rtol=0, atol=1e-5 if offset else 1e-10)
    assert np.allclose(moments.mean - offset, offsets.mean(axis=1), rtol=0, atol=1e-6)
    assert np.array_equal([moments.minima, moments.maxima], np.percentile(offsets, [0, 100], axis=1) + offset)


@pytest.mark.parametrize("matrix", ["covariance", "correlation"])
def test_components_equal_the_singular_value_decomposition(matrix, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "WINDOW_PIXELS", 512)
    method = principal_components(scene.image, tmp_path / "pc.tif", matrix=matrix).method
    expected = by_svd(TABLE, matrix == "correlation")
    assert np.allclose(as_rows(tmp_path / "pc.tif"), expected, rtol=1e-6, atol=1e-6)
    assert np.allclose(PrincipalComponents(matrix=matrix).fit(TABLE).transform(TABLE), expected)
    assert np.allclose(method.eigenvalues_, expected.var(axis=0, ddof=1))
    assert np.allclose(method.loadings_, np.corrcoef(expected.T, TABLE.T)[:4, 4:])
    assert band_names(tmp_path / "pc.tif") == ["PC1", "PC2", "PC3", "PC4"]


def test_real_scenes_agree_with_scikit_learn(real_scene, tmp_path):
    decomposition = pytest.importorskip("sklearn.decomposition")
    principal_components(real_scene.image, tmp_path / "pc.tif", count=3)
    ours = read(tmp_path / "pc.tif")
    valid = np.isfinite(ours[0])
    theirs = decomposition.PCA(3, svd_solver="full").fit_transform(read(real_scene.image)[:, valid].T.astype(float))
    assert np.allclose(ours[:, valid].T, theirs, rtol=1e-6, atol=1e-5)


def test_a_share_of_variance_keeps_the_fewest_that_reach_it():
    shares = np.cumsum(by_svd(TABLE).var(axis=0)) / TABLE.var(axis=0).sum()
    wanted = [0.01, shares[1] - 1e-9, shares[1] + 1e-9, 1]
    assert [len(PrincipalComponents(variance=each).fit(TABLE).axes_) for each in wanted] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("stored", "units", "factor"),
    [(PIXELS + 1e12, None, 1), (PIXELS * 1e-60, None, 1e-60), (PIXELS, (1e-4, -0.1), 1e-4), (PIXELS, (-2, 5), -2)],
)
def test_units_and_offsets_change_only_the_scale(stored, units, factor, tmp_path):
    model = principal_components(write_raster(tmp_path / "a.tif", stored, units=units), tmp_path / "pc.tif")
    assert np.allclose(as_rows(tmp_path / "pc.tif") / factor, by_svd(TABLE), rtol=1e-6, atol=1e-3)
    assert all(band.minimum < band.maximum for band in model.bands)


@pytest.mark.parametrize("matrix", ["covariance", "correlation"])
def test_constant_and_repeated_bands_add_no_component(matrix):
    padded = np.column_stack([np.full(len(TABLE), 0.1), TABLE])
    components = PrincipalComponents(matrix=matrix).fit(padded).transform(padded)
    assert np.allclose(components, by_svd(TABLE, matrix == "correlation"))
    with pytest.warns(core.ThematicaWarning, match="only 4"):
        assert len(PrincipalComponents(5, matrix=matrix).fit(TABLE[:, [0, 1, 2, 3, 0]]).axes_) == 4


def test_nodata_and_masked_pixels_count_for_nothing(tmp_path):
    pixels = PIXELS.astype(np.float32)
    pixels[1, 5], pixels[2, :, 7], pixels[3, 9, 9] = -3.4e38, np.nan, np.inf
    image = write_raster(tmp_path / "a.tif", pixels, nodata=-3.4e38)
    principal_components(image, tmp_path / "pc.tif", mask=write_vector(tmp_path / "m.gpkg", [box(0, 0, 50, 60)]))
    valid = ((np.abs(pixels) < 1e9).all(axis=0) & (np.arange(90) < 50)).ravel()
    assert np.isnan(as_rows(tmp_path / "pc.tif")[~valid]).all()
    assert np.allclose(as_rows(tmp_path / "pc.tif")[valid], by_svd(TABLE[valid]), rtol=1e-6, atol=1e-6)


def test_canonical_components_whiten_the_classes_and_order_their_separation():
    method = FisherTransform().fit(TABLE, LABELS)
    components = method.transform(TABLE)
    means = np.array([components[each == LABELS].mean(axis=0) for each in (1, 2, 3)])
    within = components - means[LABELS - 1]
    assert np.allclose(within.T @ within / (len(TABLE) - 3), np.eye(2))
    assert np.allclose(1800 * means.T @ means / (len(TABLE) - 3), np.diag(method.eigenvalues_))
    assert method.eigenvalues_[0] > method.eigenvalues_[1]
    padded = np.column_stack([np.ones(len(TABLE)), TABLE, TABLE[:, 0]])
    assert np.allclose(FisherTransform().fit(padded, LABELS).transform(padded), components)


def test_the_fisher_transform_of_an_image_agrees_with_scikit_learn(scene, tmp_path):
    analysis = pytest.importorskip("sklearn.discriminant_analysis")
    method = fisher_transform(*scene.arguments, tmp_path / "cd.tif").method
    samples = core.extract_samples(*scene.arguments)
    theirs = analysis.LinearDiscriminantAnalysis().fit(samples.values, samples.codes)
    correlations = np.corrcoef(as_rows(tmp_path / "cd.tif").T, theirs.transform(TABLE).T)
    assert np.allclose(np.abs(np.diag(correlations, 2)), 1, rtol=0, atol=1e-9)
    assert np.allclose(method.shares_, theirs.explained_variance_ratio_)


def test_a_saved_transform_loads_and_a_damaged_one_does_not(scene, tmp_path):
    model = principal_components(scene.image, tmp_path / "pc.tif", count=2, model=tmp_path / "m.npz")
    assert np.allclose(core.load_model(tmp_path / "m.npz").method.transform(TABLE), by_svd(TABLE)[:, :2])
    model.method.eigenvalues_ = np.ones(1)
    core.save_model(model, tmp_path / "m.npz")
    with pytest.raises(core.ModelError, match="damaged"):
        core.load_model(tmp_path / "m.npz")


def test_a_row_with_a_missing_value_gives_nan():
    table = TABLE.copy()
    table[0, 1], table[1, 2] = np.nan, np.inf
    components = PrincipalComponents().fit(table).transform(table)
    assert np.isnan(components[:2]).all()
    assert np.allclose(components[2:], by_svd(TABLE[2:]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PrincipalComponents(0), "Number of components"),
        (lambda: PrincipalComponents(variance=95), "at most 1"),
        (lambda: PrincipalComponents(2, 0.9), "Keep one"),
        (lambda: PrincipalComponents(matrix="other"), "correlation"),
        (lambda: PrincipalComponents().fit(np.ones((5, 2))), "No band varies"),
        (lambda: PrincipalComponents().fit(TABLE * 1e200), "too large"),
        (lambda: PrincipalComponents().transform(TABLE), "fit first"),
        (lambda: PrincipalComponents().fit(TABLE).transform(TABLE[:, :2]), "expecting 4 features"),
        (lambda: FisherTransform().fit(TABLE, LABELS * 0), "two classes"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(core.InputError, match=message):
        call()


def test_an_empty_band_is_named_and_a_cancelled_run_leaves_nothing(scene, tmp_path):
    image = write_raster(tmp_path / "a.tif", PIXELS * np.array([1, 0, 1, 1], np.uint16)[:, None, None], nodata=0)
    with pytest.raises(core.InputError, match="'Band 2' is nodata everywhere"):
        principal_components(image, tmp_path / "pc.tif")
    with pytest.raises(core.Cancelled):
        principal_components(scene.image, tmp_path / "pc.tif", feedback=Recorder(cancel_at=0.2))
    assert not (tmp_path / "pc.tif").exists()
