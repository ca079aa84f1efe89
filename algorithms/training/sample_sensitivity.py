"""The samplesensitivity algorithm."""

from __future__ import annotations

from qgis.core import QgsProcessingOutputNumber

from ...core.feedback import Feedback
from ...core.table import number_in
from ...core.training.sensitivity import MOST_MINIMUM, MOST_REPEATS, SensitivitySettings
from ...core.workflows.sensitivity import check_source, sample_sensitivity
from .. import parameters as declare
from ..base import TRAINING, Algorithm
from ..classifier_choice import classifier_parameter, read_classifier
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from .points import class_style
from .reference import check_reference, reference_arguments, reference_parameters


class SampleSensitivityAlgorithm(Algorithm):
    key = "samplesensitivity"
    title = tr("Sample size sensitivity")
    section = TRAINING
    keywords = (
        "learning curve",
        "sample size",
        "training fraction",
        "stratified random",
        "roi",
        "land cover",
        "update map",
    )
    help = tr(
        "Shows how accuracy depends on the amount of training data. It draws stratified random samples of several "
        "sizes, from training areas or from an existing land-cover raster, trains on each, and scores it.\n\n"
        "It names the peak and the smallest size that is as good, and can write that sample as a training layer, so "
        "that an old map trains a new one. Reference pixels never enter training."
    )

    def parameters(self) -> list[Parameter]:
        strata = tr("An existing map to draw samples from, instead of training areas. It may have any grid.")
        reference = tr("Independent features to score on. Without them, some of the source is held out.")
        sizes = tr(
            "Percentages of each class, such as 0.5,1,2. By default, 0.1 to 15 of a raster and 5 to 100 of a layer."
        )
        repeats = tr("How many random samples to draw at each size.")
        minimum = tr("The fewest pixels to draw of a class. By default two for each band, and at least ten.")
        statistics = tr("Training and validation means and deviations, for each size, class and band.")
        sample = tr("A sample of the smallest size that is as good as the peak. From a raster, its field is class.")
        return [
            *declare.samples(optional=True),
            declare.raster("STRATA", tr("Land-cover raster"), strata, optional=True),
            *declare.advanced(
                *reference_parameters(reference),
                classifier_parameter(tr("The classifier to train, with its default settings.")),
                declare.text("PERCENTAGES", tr("Sizes, in percent"), sizes),
                declare.integer("REPEATS", tr("Repeats"), repeats, SensitivitySettings.repeats, 1, MOST_REPEATS),
                declare.integer("MINIMUM", tr("Minimum pixels per class"), minimum, None, 1, MOST_MINIMUM),
                declare.seed(),
            ),
            declare.vector_output(
                "TABLE", tr("Accuracy by size"), tr("Overall accuracy and kappa, with their spread.")
            ),
            declare.vector_output("STATISTICS", tr("Statistics by size"), statistics),
            declare.vector_output("OUTPUT", tr("Training sample"), sample, declare.POINTS),
            declare.report_output(tr("The curves, and how much to train on."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("BEST_FRACTION", tr("Smallest size that is as good as the peak, from 0 to 1")),
            QgsProcessingOutputNumber("PEAK_FRACTION", tr("Size with the highest accuracy, from 0 to 1")),
            QgsProcessingOutputNumber("OVERALL_ACCURACY", tr("Mean accuracy at the best size, from 0 to 1")),
            QgsProcessingOutputNumber("MEAN_CLASS_ACCURACY", tr("Mean class accuracy at the best size, from 0 to 1")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()
        check_source(inputs.given("TRAINING"), inputs.given("CLASS_FIELD"), inputs.given("STRATA"))
        if inputs.given("TRAINING"):
            inputs.check_samples()
        check_reference(inputs)
        _settings(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        strata = inputs.optional_raster("STRATA")
        source = {"image": inputs.raster(), "bands": inputs.bands(), "strata": strata} if strata else inputs.samples()
        result = sample_sensitivity(
            **source,
            **reference_arguments(inputs),
            classifier=read_classifier(inputs),
            settings=_settings(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        curve = result.curve
        results.table("TABLE", curve.table())
        if results.wanted("STATISTICS"):
            results.table("STATISTICS", curve.statistics_table())
        if results.wanted("OUTPUT"):
            results.points("OUTPUT", result.points(feedback), class_style(result.origin))
        results.set(BEST_FRACTION=result.best_fraction, PEAK_FRACTION=curve.fractions[curve.peak])
        results.set(OVERALL_ACCURACY=curve.accuracies[curve.best].mean())
        results.set(MEAN_CLASS_ACCURACY=curve.mean_class_accuracies[curve.best].mean())


def _settings(inputs: Inputs) -> SensitivitySettings:
    """With semicolons between the sizes, a comma is a decimal comma."""
    text = inputs.text("PERCENTAGES").replace("%", "")
    words = text.replace(";" if ";" in text else ",", " ").split()
    return SensitivitySettings(
        fractions=[round(number_in(word, "A size in PERCENTAGES") / 100, 12) for word in words] or None,
        repeats=inputs.integer("REPEATS"),
        minimum=inputs.optional_integer("MINIMUM"),
        seed=inputs.integer("SEED"),
    )
