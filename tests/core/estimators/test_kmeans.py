"""K-means and ISODATA on arrays, against scikit-learn and plain numpy."""

import colorsys
import itertools

import numpy as np
import pytest
from support.files import physical

from thematica import core
from thematica.core.data.bands import BandInfo
from thematica.core.data.legend import distinct_colours, rgb
from thematica.core.estimators.kmeans import ImageBands, KMeans


def blobs(count=5, size=200, bands=4, seed=0):
    """Well separated groups, from the darkest to the brightest, and each row's group from 1."""
    generator = np.random.default_rng(seed)
    means = 500 + 100 * np.arange(count)[:, None] + generator.uniform(-40, 40, (count, bands))
    groups = generator.permutation(np.repeat(np.arange(count), size))
    return means[groups] + generator.normal(0, 5, (len(groups), bands)), groups + 1


def squared_distances(values, fitted):
    return np.array([np.square((values - centre) * fitted.weights_).sum(axis=1) for centre in fitted.centres_])


def test_inertia_is_as_low_as_that_of_scikit_learn(real_scene):
    cluster = pytest.importorskip("sklearn.cluster")
    values = physical(real_scene.image).reshape(-1, physical(real_scene.image)[0].size).T
    values = values[np.isfinite(values).all(axis=1)][::3]
    fitted = KMeans().fit(values)
    inertia = squared_distances(values, fitted).min(axis=0).sum()
    assert (fitted.weights_ == 1).all()
    assert inertia <= 1.01 * cluster.KMeans(10, n_init=3, random_state=0).fit(values).inertia_
    assert -fitted.score(values) == pytest.approx(inertia)
    assert fitted.mean_square_ == pytest.approx(inertia / len(values), rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_any_values_get_their_nearest_centre(seed):
    generator = np.random.default_rng(seed)
    shape, count = (generator.integers(30, 400), generator.integers(1, 9)), int(generator.integers(2, 20))
    values = generator.gamma(2, size=shape) * 10.0 ** generator.integers(-9, 9)
    values += values.max() * generator.choice([0, -3, 1e6])
    fitted = KMeans(count, scaling=generator.choice(["never", "always"]).item(), starts=2, seed=seed).fit(values)
    codes = fitted.predict(values)
    assert np.array_equal(codes, squared_distances(values, fitted).argmin(axis=0) + 1)
    assert sorted(set(codes)) == list(range(1, count + 1))
    means = [values[codes == code].mean(axis=0) for code in fitted.classes_]
    assert np.allclose(means, fitted.centres_, rtol=0, atol=1e-6 * np.ptp(values))
    assert (np.diff(fitted.centres_ @ fitted.weights_) > 0).all()


def test_the_seed_decides_the_result():
    values = np.random.default_rng(0).random((500, 3))
    first, again, other = (KMeans(starts=1, seed=seed).fit(values).centres_ for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other)


def test_a_few_far_pixels_get_a_cluster():
    values, groups = blobs(3, 20_000)
    values[:4], groups[:4] = values[:4] + 8000, 4
    assert np.array_equal(KMeans(4, starts=2).fit_predict(values), groups)


@pytest.mark.parametrize("count", [3, 5, 9])
def test_isodata_finds_the_number_of_groups(count):
    values, groups = blobs()
    assert np.array_equal(KMeans(count, isodata=True).fit_predict(values), groups)


def test_isodata_keeps_to_its_limits():
    values, _ = blobs()
    assert len(KMeans(6, isodata=True, split_deviation=0, merge_distance=0).fit(values).centres_) == 12
    assert len(KMeans(6, isodata=True, merge_distance=100).fit(values).centres_) == 3
    values[:5] += 1000
    assert KMeans(6).fit(values).shares_.min() == 0.005
    assert KMeans(6, isodata=True, min_share=0.02).fit(values).shares_.min() >= 0.02


def test_an_index_beside_digital_numbers_is_not_ignored():
    generator = np.random.default_rng(0)
    groups = generator.integers(2, size=600)
    indices = 0.7 * groups[:, None] + generator.normal(0, 0.02, (600, 2))
    values = np.column_stack([generator.normal(2000, 300, 600), indices, np.full(600, 7)])
    assert np.array_equal(KMeans(2).fit_predict(values), groups + 1)
    assert np.allclose(KMeans(2).fit(values).weights_, [*1 / values.std(axis=0)[:3], 0])
    assert 0.4 < np.mean(KMeans(2, scaling="never").fit_predict(values) == groups + 1) < 0.6


@pytest.mark.parametrize(
    ("infos", "factor", "is_standardised"),
    [
        ([BandInfo(wavelength=490), BandInfo(wavelength=1375)], 0.01, False),
        ([BandInfo(wavelength=10900), BandInfo(wavelength=490)], 0.0003, True),
        ([BandInfo(transform="principalcomponents")] * 2, 0.0003, False),
        ([BandInfo(units="reflectance"), BandInfo(units="kelvin")], 1, True),
        ([BandInfo(wavelength=490), BandInfo()], 1, True),
    ],
)
def test_the_description_of_the_bands_decides_whether_to_standardise(infos, factor, is_standardised):
    values = blobs(bands=2)[0] * [1, factor]
    assert (KMeans().fit_pixels(values, ImageBands(["a", "b"], infos)).weights_ != 1).any() == is_standardised


@pytest.mark.parametrize("fills", [[-9999], [65535], [-3.4e38], [-3.4e38, -3.402823e38, 65535, -9999]], ids=str)
@pytest.mark.parametrize("bands", [slice(None), slice(1, 2)], ids=["all bands", "one band"])
def test_undeclared_fill_changes_no_cluster(fills, bands):
    values, groups = blobs()
    filled = np.vstack([values, values, values])
    filled[len(values) :, bands] = np.resize(fills, 2 * len(values))[:, None]
    with pytest.warns(core.ThematicaWarning, match="66.67% of the pixels .* probably fill"):
        fitted = KMeans(5).fit(filled)
    assert fitted.predict(filled).tolist() == [*groups, *[0] * 2 * len(values)]
    assert np.array_equal(fitted.centres_, KMeans(5).fit(values).centres_)


@pytest.mark.parametrize("isodata", [False, True])
def test_fewer_different_pixels_than_clusters(isodata):
    values = np.repeat([[0.1, 0.2], [0.7, 0.3], [0.9, 0.9]], [20_000, 9000, 100], axis=0)
    with pytest.warns(core.ThematicaWarning, match="only 3 different spectra"):
        fitted = KMeans(isodata=isodata, min_share=0).fit(values)
    assert fitted.centres_.tolist() == [[0.1, 0.2], [0.7, 0.3], [0.9, 0.9]]
    for same in (np.ones((5, 2)), np.full((5, 2), np.nan)):
        with pytest.raises(core.InputError, match="at least two different spectra"):
            KMeans().fit(same)


def test_clusters_are_named_after_their_most_common_class(log):
    values, groups = blobs(6)
    counts = {("water", 1): 100, ("forest", 2): 80, ("forest", 3): 50, ("crop", 3): 45, ("heath", 3): 20}
    counts.update({("crop", 4): 3, ("water", 5): 2})  # three are 6% of their class, and two are strays
    rows = np.concatenate([np.flatnonzero(groups == group)[:count] for (_, group), count in counts.items()])
    labels = np.repeat([name for name, _ in counts], list(counts.values()))
    fitted = KMeans(6).fit(values).name_clusters(core.Samples.from_arrays(values[rows], labels), log)
    named = "water (cluster 1)", "forest (cluster 2)", "forest (cluster 3)", "crop (cluster 4)"
    assert fitted.legend_.names == (*named, "Cluster 5", "Cluster 6") and fitted.uncovered_ == [5, 6]
    assert np.array_equal(fitted.predict(values), groups)
    assert fitted.table().column("purity") == [1, 1, 50 / 115, 1, 1, None]
    uncovered, mixed, unused = log.warned
    assert "33.3% of the pixels: 5, 6." in uncovered and "'forest (cluster 3)'" in mixed and "'heath'" in unused


def test_colours_are_natural_in_any_order_of_the_bands():
    spectra = np.repeat([[300.0, 500, 1200], [400, 1300, 500], [1500, 700, 600]], 50, axis=0)  # red, green, blue
    for order in ([0, 1, 2], [2, 1, 0], [1, 2, 0]):
        bands = ImageBands(np.array(["red", "green", "blue"])[order].tolist(), [BandInfo()] * 3)
        colours = KMeans(3).fit_pixels(spectra[:, order], bands).legend_.colours
        hues = [colorsys.rgb_to_hsv(*rgb(colour))[0] for colour in colours]
        assert hues == pytest.approx([2 / 3, 1 / 3, 0], abs=0.1)


@pytest.mark.parametrize(("count", "gap"), [(10, 45), (40, 40), (250, 20)])
def test_equal_colours_become_distinct(count, gap):
    colours = np.array([rgb(each) for each in distinct_colours(np.full((count, 3), 0.4), np.arange(count))])
    assert np.abs(colours[-1] - 102).max() < 8
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations([*colours, np.zeros(3)], 2)) >= gap


def test_it_is_no_supervised_classifier(scene):
    assert "kmeans" not in core.classifier_types()
    with pytest.raises(core.InputError, match="does not learn from training data"):
        core.cross_validate(*scene.arguments, KMeans())
