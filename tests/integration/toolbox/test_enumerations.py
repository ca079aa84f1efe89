"""Scripts and models store the position of an option, so the meaning of a position must never change.

Add a new option at the end of its list, and a new enumeration to `OPTIONS`. Never reorder or remove an option.
"""

import pytest
from support.recipes import ALGORITHMS, definition, outputs

from thematica import core
from thematica.algorithms.classifier_choice import FIXED_ORDER
from thematica.algorithms.inputs import Inputs

CLASSIFIERS = [
    "maximumlikelihood",
    "minimumdistance",
    "mahalanobis",
    "fisher",
    "spectralangle",
    "correlation",
    "parallelepiped",
    "gaussianmixture",
    "neuralnetwork",
    "randomforest",
    "svm",
    "nearestneighbours",
    "autoclassify",
]
PRIOR_MODES = ["equal", "proportional", None]  # None is for the priors in the table
BALANCES = ["moderate", "full", "none"]
SENSORS = [None, "landsat-tm", "landsat-etm", "landsat-oli", "sentinel-2"]
DATED_IMAGES = {
    "CLOUD_TYPE": [None, "binary", "scl", "qa_pixel", "fmask", "hls", "udm2"],
    "RESOLUTION": ["finest", "coarsest", "first"],
}
# The value that each position gives. A class is listed by its name.
OPTIONS = {
    "composite": {
        "STATISTICS": ["median", "mean", "minimum", "maximum", "deviation", "percentiles", "greenest", "first"],
        "SENSOR": SENSORS,
        **DATED_IMAGES,
    },
    "crossvalidate": {
        "CLASSIFIER": CLASSIFIERS,
        "FOLD_BY": ["polygon", "block"],
        "CLEANING": [None, "PurifySettings", "RefineSettings"],
        "BAND_STEP": [None, "FisherTransform", "ExhaustiveSearch", "MaxMinDistance", "SequentialSearch"],
    },
    "detectchange": {"CLOUD_TYPE": DATED_IMAGES["CLOUD_TYPE"]},
    "exhaustivesearch": {"CLASSIFIER": CLASSIFIERS},
    "fisher": {"CUTOFF": ["midpoint", "weighted"], "PRIOR_MODE": PRIOR_MODES},
    "gaussianmixture": {"PRIOR_MODE": PRIOR_MODES},
    "kmeans": {"SCALING": ["automatic", "never", "always"]},
    "localstatistics": {"STATISTICS": ["mean", "deviation"]},
    "mahalanobis": {"COVARIANCE": ["class", "pooled"]},
    "maximumlikelihood": {"PRIOR_MODE": PRIOR_MODES},
    "maxmindistance": {"FORM": ["worst pair", "hardest pair"], "CLASSIFIER": CLASSIFIERS},
    "minimumdistance": {"METRIC": ["euclidean", "taxicab"]},
    "nearestneighbours": {"WEIGHTING": ["distance", "equal"]},
    "neuralnetwork": {"BALANCE": BALANCES},
    "normalise": {"METHOD": ["automatic", "irmad", "statistics"]},
    "parallelepiped": {"BOX": ["range", "deviations"], "OVERLAP": ["nearest", "smallest", "first", "unclassified"]},
    "principalcomponents": {"MATRIX": ["covariance", "correlation"]},
    "randomforest": {"WEIGHT_MODE": ["none", "balanced", None]},
    "refinetraining": {"CLASSIFIER": CLASSIFIERS, "ACTION": ["drop", "relabel"]},
    "samplesensitivity": {"CLASSIFIER": CLASSIFIERS},
    "samplesfrommap": {"ALLOCATION": ["minimum", "proportional", "equal"]},
    "samplingdesign": {"ALLOCATION": ["minimum", "proportional", "equal"]},
    "sequentialsearch": {"CRITERION": ["error", "worst pair", "all pairs"], "CLASSIFIER": CLASSIFIERS},
    "spectralindices": {
        "INDICES": ["ndvi", "evi", "savi", "ndwi", "mndwi", "ndmi", "ndbi", "nbr", "bsi", "tasselledcap"],
        "SENSOR": SENSORS,
    },
    "stackbands": {
        "PRODUCT": [None, "landsat-c2-l2", "sentinel-2", "sentinel-2-old"],
        "CLOUD_TYPE": [None, "scl", "qa_pixel", "udm2"],
        "RESOLUTION": ["finest", "coarsest", "first"],
        "EXTENT": ["union", "intersection"],
        "RESAMPLING": ["nearest", "bilinear", "cubic", "average"],
    },
    "suggestsamples": {"STRATEGY": ["both", "uncertain", "unfamiliar"]},
    "svm": {"KERNEL": ["rbf", "linear"], "BALANCE": BALANCES},
    "timeseries": DATED_IMAGES,
}


@pytest.fixture
def options_read(monkeypatch):
    """The values among which each enumeration selects during a run, by the name of the parameter."""
    found = {}

    def recording(read):
        def record(inputs, name, options):
            found[name] = [getattr(option, "__name__", option) for option in options]
            return read(inputs, name, options)

        return record

    for method in ("choice", "choices"):
        monkeypatch.setattr(Inputs, method, recording(getattr(Inputs, method)))
    return found


@pytest.mark.parametrize("key", sorted({*ALGORITHMS, *OPTIONS}))
def test_every_enumeration_keeps_its_order(key, run, clean_bench, options_read, tmp_path):
    expected = OPTIONS.get(key, {})
    parameters = definition(key).parameterDefinitions()
    label_counts = {each.name(): len(each.options()) for each in parameters if each.type() == "enum"}
    assert label_counts == {name: len(values) for name, values in expected.items()}
    if expected:
        run(key, **clean_bench.inputs(key), **outputs(key, tmp_path))
        assert options_read == expected


def test_every_classifier_has_a_fixed_position():
    assert set(FIXED_ORDER) == set(core.classifier_types())
