"""The figures in the decision rules' reports."""

import base64
import html

import numpy as np
import pytest
from scipy import stats
from support import oracles
from support.classes import gaussian_classes
from support.scenes import small_training

from thematica import core
from thematica.core.estimators.distance import Mahalanobis, MinimumDistance
from thematica.core.estimators.fisher import Fisher
from thematica.core.estimators.gaussian import GaussianMixture
from thematica.core.estimators.parallelepiped import Parallelepiped
from thematica.core.estimators.spectral import Correlation, SpectralAngle
from thematica.core.numerics.canonical import wilks_tests
from thematica.core.reports.charts import BandAxis, Chart, class_key
from thematica.core.reports.document import Report
from thematica.core.reports.methods import method_section


def test_expected_error_and_risk_of_two_equal_gaussians(log):
    """Means 2 deviations apart, for which both have a closed form."""
    values, labels = [[-1], [0], [1], [1], [2], [3]], [1, 1, 1, 2, 2, 2]
    expected = core.MaximumLikelihood({1: 0.7, 2: 0.3}, {(2, 1): 5}).fit(values, labels).expected_errors(log)
    cut = 1 + np.log(0.7 / (0.3 * 5)) / 2
    missed = 0.7 * stats.norm.sf(cut), 0.3 * stats.norm.cdf(cut - 2)
    assert expected.error == pytest.approx(sum(missed), abs=3 * expected.standard_error)
    assert expected.standard_error < 0.002
    assert expected.risk == pytest.approx(missed[0] + 5 * missed[1], abs=0.005)
    assert expected.rejected == 0


def test_expected_rejection(log):
    training, labels, _ = gaussian_classes(np.random.default_rng(0), spread=100)
    expected = core.MaximumLikelihood(reject=0.1, class_reject={3: 0}).fit(training, labels).expected_errors(log)
    assert expected.shares[:, -1] == pytest.approx([0.1, 0.1, 0], abs=0.004)
    assert expected.error == 0


def test_two_classes_have_hotellings_test_and_the_classical_contributions():
    training, labels, _ = gaussian_classes(np.random.default_rng(1), classes=2, spread=0.5)
    training, labels = training[15:], labels[15:]
    difference = np.subtract(*oracles.class_means(training, labels))
    terms = np.linalg.solve(oracles.pooled_covariance(training, labels), difference) * difference
    f = (65 - 4 - 1) / (63 * 4) * (25 * 40 / 65) * terms.sum()
    fisher = Fisher().fit(training, labels)
    (test,) = wilks_tests(fisher.canonical_, fisher.counts_)
    assert test[1:] == pytest.approx((f, 4, 60, stats.f.sf(f, 4, 60)))
    assert fisher.canonical_.contributions(fisher.covariance_)[0] == pytest.approx(terms / terms.sum())


def test_one_band_is_an_analysis_of_variance():
    training, labels, _ = gaussian_classes(np.random.default_rng(2), classes=5, bands=1, spread=0.5)
    fisher = Fisher().fit(training, labels)
    (test,) = wilks_tests(fisher.canonical_, fisher.counts_)
    assert (test.f, test.p_value) == pytest.approx(tuple(stats.f_oneway(*training.reshape(5, -1))))


def test_three_classes_have_the_exact_f_of_wilks_lambda():
    training, labels, _ = gaussian_classes(np.random.default_rng(3))
    determinants = np.linalg.det([oracles.pooled_covariance(training, labels) * 117, np.cov(training.T) * 119])
    root = np.sqrt(determinants[0] / determinants[1])
    fisher = Fisher().fit(training, labels)
    test = wilks_tests(fisher.canonical_, fisher.counts_)[0]
    assert test[:4] == pytest.approx((root**2, (1 - root) / root * (120 - 4 - 2) / 4, 8, 228))


@pytest.mark.parametrize(
    ("classifier", "phrases"),
    [
        (core.MaximumLikelihood(loss={("b", "c"): 7.5}, reject=0.01), ["lowest expected loss", ">7.5<", ">3.644<"]),
        (GaussianMixture(), ["Subclasses", "Expected error"]),
        (MinimumDistance("taxicab", True, 4), ["taxicab", "above 4, the pixel is unclassified"]),
        (Mahalanobis("pooled", 0.01), ["pooled covariance", "4 degrees of freedom"]),
        (Fisher(), ["Function 2", "Higher values favour", "Between / within", "values of the training pixels"]),
        (SpectralAngle(0.2), ["above 0.2 radians"]),
        (Correlation(0.9), ["below 0.9"]),
        (Parallelepiped("deviations"), ["mean ± 3 × its standard deviation", "Only in its own box"]),
    ],
)
def test_each_rule_explains_itself_trained_or_loaded(classifier, phrases, scene, tmp_path, log):
    name = "<script>$x^"
    training = small_training(tmp_path / "named.gpkg", [name, "b", "c"])
    result = core.classify(scene.image, training, "class", tmp_path / "map.tif", classifier)
    fitted = result.model.method
    trained, loaded = (
        method_section(fitted, BandAxis.of(result.samples), fitted.diagnostics(samples, log))
        for samples in (result.samples, None)
    )
    page = Report("", "", trained, core.Feedback()).html()
    assert [phrase for phrase in [*phrases, html.escape(name)] if phrase not in page] == []
    assert "<script>" not in page
    assert "undefined" not in page
    assert len(trained) - 1 <= len(loaded) <= len(trained)


@pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")
@pytest.mark.parametrize("method", [Fisher, Mahalanobis, MinimumDistance, Correlation, Parallelepiped, GaussianMixture])
def test_degenerate_training_still_has_a_report(method, log):
    samples = core.Samples.from_arrays([[1, 2, 3, 1], [1, 1, 1, 1], [3, 2, 9, 1]], ["a", "b", "c"])
    with np.errstate(all="ignore"):
        fitted = method().fit_samples(samples)
        parts = method_section(fitted, BandAxis.of(samples), fitted.diagnostics(samples, log))
        assert (
            ">nan<"
            not in Report("", "", [part for part in parts if not isinstance(part, Chart)], core.Feedback()).html()
        )


def test_a_key_shows_a_name_that_starts_with_an_underscore():
    chart = Chart(lambda figure: class_key(figure.subplots(), core.Legend.of(["_bare", "crop"]), 2), "")
    assert "_bare" in base64.b64decode(chart.data_uri().partition(",")[2]).decode()
