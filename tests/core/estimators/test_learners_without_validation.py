"""Samples with leakage give a model and a map, but no validation figure, now or from the saved model."""

import re
from dataclasses import replace

import numpy as np
import pytest

from thematica import core
from thematica.core.reports.charts import BandAxis
from thematica.core.reports.document import Report
from thematica.core.reports.methods import method_section
from thematica.core.reports.signatures import signatures_report

LEAKAGE = "The bands were made from these samples."
FIGURE = re.compile(r"(accuracy|error)\W*(<[^>]*>\s*)*\d+\.\d+%|\d+\.\d+% held-out", re.IGNORECASE)
CLASSIFIERS = {
    "automatic": core.AutoClassifier(),
    "forest": core.RandomForest(trees=10),
    "network": core.NeuralNetwork(max_steps=100),
    "svm": core.SupportVectorMachine(search=True),
    "likelihood": core.MaximumLikelihood(),
}


@pytest.fixture
def leaky(scene):
    samples = core.extract_samples(*scene.arguments)
    return replace(samples.take(np.arange(0, len(samples), 4)), leakage=LEAKAGE)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_no_figure_in_the_log_or_in_a_saved_models_report(name, leaky, log):
    trained, restored = CLASSIFIERS[name].clone().fit_samples(leaky, log), CLASSIFIERS[name].clone()
    restored.legend_, restored.band_count_ = trained.legend_, trained.band_count_
    restored.restore(trained.arrays(), {"bands": 4, "classes": 3})
    assert np.array_equal(restored.predict(leaky.values), trained.predict(leaky.values))
    diagnostics = restored.diagnostics(None, log)
    page = Report("", "", method_section(restored, BandAxis.of(leaky), diagnostics), log).html()
    assert "No validation figure is given" in page and not FIGURE.search(page + log.text)
    if name == "automatic":
        assert LEAKAGE in log.text
        for each in (trained, restored):
            assert np.isnan([each.accuracy_, each.mean_class_accuracy_, *each.option_accuracies_]).all()


def test_signatures_and_separability_give_no_accuracy(leaky, log):
    signatures, separability = core.Signatures.of(leaky), core.Separability.of(leaky)
    assert signatures.confusion is None and LEAKAGE in signatures_report(signatures, "a", "b", log).html()
    assert np.isnan([separability.error_bound, separability.error_estimate]).all()
    assert np.isfinite(separability.bhattacharyya).all()
