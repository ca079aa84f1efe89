"""The parameters for prior probabilities.

The parameters for losses and rejection.

The maximumlikelihood algorithm.

The gaussianmixture algorithm.

The minimumdistance and mahalanobis algorithms.

The fisher algorithm.

The spectralangle and correlation algorithms.

The parallelepiped algorithm.
"""

from __future__ import annotations

from typing import Any, ClassVar

from ...core import InputError, MaximumLikelihood
from ...core.data.tables import number_in
from ...core.estimators.bayes import PRIOR_MODES, Priors
from ...core.estimators.distance import COVARIANCES, METRICS, Mahalanobis, MinimumDistance
from ...core.estimators.fisher import CUTOFFS, Fisher
from ...core.estimators.gaussian import MAX_SUBCLASSES, GaussianMixture
from ...core.estimators.parallelepiped import BOXES, OVERLAPS, Parallelepiped
from ...core.estimators.spectral import Correlation, SpectralAngle, SpectralMatcher
from ...core.runtime.feedback import Feedback
from ...core.workflows.classify import classify_by_spectra
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from .base import ClassifierAlgorithm, map_arguments


def prior_parameters() -> list[Parameter]:
    mode = tr(
        "How likely each class is before the pixel is seen. Proportional follows the training pixels, "
        "so choose it only if they were sampled in proportion to area."
    )
    table = tr(
        "For custom priors: a row for each class, by name or code. They are scaled to sum to 1. "
        "On the command line: forest,60,water,40."
    )
    return declare.advanced(
        declare.choice("PRIOR_MODE", tr("Priors"), mode, [tr("Equal"), tr("Proportional"), tr("Custom")]),
        declare.matrix("PRIORS", tr("Custom priors"), table, [tr("Class"), tr("Prior")]),
    )


def read_priors(inputs: Inputs) -> Priors:
    mode, priors = inputs.choice("PRIOR_MODE", [*PRIOR_MODES, None]), read_by_class(inputs, "PRIORS")
    if mode and priors:
        raise InputError(f"Custom priors are given, but PRIOR_MODE is {mode}. Set it to Custom (2), or clear them.")
    if not mode and not priors:
        raise InputError("PRIOR_MODE is Custom, but PRIORS is empty. Give each class a prior.")
    return mode or priors


def read_by_class(inputs: Inputs, name: str) -> dict[str, float]:
    """A matrix with rows of a class and a number."""
    numbers: dict[str, float] = {}
    for label, text in inputs.rows(name):
        if label in numbers:
            raise InputError(f"{name}: class '{label}' is listed twice. Keep one entry.")
        numbers[label] = number_in(text, f"{name}: the entry for class '{label}'")
    return numbers


def rejection_parameters() -> list[Parameter]:
    general = tr(
        "Leaves a pixel unclassified if less than this share of its class would lie as far from the class's mean. "
        "0.01 drops 1% of a Gaussian class, and most of what was never trained. 0 classifies every pixel."
    )
    table = tr(
        "Another rejection probability for the classes that are listed, by name or code. "
        "On the command line: water,0.001,urban,0."
    )
    return declare.advanced(
        declare.with_decimals(declare.real("REJECT", tr("Rejection probability"), general, 0, 0, 1), 12),
        declare.matrix("CLASS_REJECT", tr("Rejection by class"), table, [tr("Class"), tr("Probability")]),
    )


def read_rejection(inputs: Inputs) -> dict[str, Any]:
    return {"reject": inputs.real("REJECT"), "class_reject": read_by_class(inputs, "CLASS_REJECT")}


def bayes_parameters() -> list[Parameter]:
    help = tr(
        "What it costs to map one class as another. A mistake that is not listed costs 1, and the right class 0. "
        "On the command line, to make missed scrub five times as costly: scrub,grass,5,scrub,forest,5."
    )
    losses = declare.matrix("LOSS", tr("Losses"), help, [tr("True class"), tr("Assigned class"), tr("Loss")])
    return [*prior_parameters(), *declare.advanced(losses), *rejection_parameters()]


def read_bayes_settings(inputs: Inputs) -> dict[str, Any]:
    losses = [
        (true, assigned, number_in(loss, f"The loss for '{true}' mapped as '{assigned}'"))
        for true, assigned, loss in inputs.rows("LOSS")
    ]
    return {"priors": read_priors(inputs), "loss": losses, **read_rejection(inputs)}


class MaximumLikelihoodAlgorithm(ClassifierAlgorithm):
    key = "maximumlikelihood"
    title = tr("Maximum likelihood")
    keywords = (
        "supervised",
        "classification",
        "mlc",
        "gaussian",
        "bayes",
        "quadratic discriminant",
        "qda",
        "risk",
        "reject fraction",
        "probability threshold",
    )
    help = tr(
        "Fits one Gaussian to each class's training pixels, and gives each pixel its most probable class.\n\n"
        "Choose it when each class is one compact cluster and has at least ten pixels for each band. "
        "If a class has several looks, such as bare and green fields, train each as its own class, or use "
        "'Gaussian mixture'.\n\n"
        "With losses it makes the decision of least expected loss, so that one mistake can cost more than another. "
        "With rejection, pixels unlike their class stay unclassified."
    )
    method = MaximumLikelihood

    def settings(self) -> list[Parameter]:
        return bayes_parameters()

    def classifier(self, inputs: Inputs) -> MaximumLikelihood:
        return MaximumLikelihood(**read_bayes_settings(inputs))


class GaussianMixtureAlgorithm(ClassifierAlgorithm):
    key = "gaussianmixture"
    title = tr("Gaussian mixture")
    keywords = ("supervised", "classification", "gmm", "subclasses", "mixture discriminant", "bayes", "em", "bic")
    help = tr(
        "Maximum likelihood for classes that are not one Gaussian. Each class is split into as many Gaussian "
        "subclasses as its pixels support, by the Bayesian information criterion.\n\n"
        "Choose it when a class has several looks, such as bare and green fields or sunlit and shaded slopes, "
        "and you want priors, losses or rejection. It needs more training pixels than maximum likelihood."
    )
    method = GaussianMixture

    def settings(self) -> list[Parameter]:
        help = tr("The most subclasses that one class may have. Mapping takes longer in proportion to their total.")
        maximum = declare.integer(
            "MAX_SUBCLASSES", tr("Most subclasses"), help, GaussianMixture.max_subclasses, 1, MAX_SUBCLASSES
        )
        return [*declare.advanced(maximum), *bayes_parameters(), *declare.advanced(declare.seed())]

    def classifier(self, inputs: Inputs) -> GaussianMixture:
        maximum, seed = inputs.integer("MAX_SUBCLASSES"), inputs.integer("SEED")
        return GaussianMixture(**read_bayes_settings(inputs), max_subclasses=maximum, seed=seed)


class MinimumDistanceAlgorithm(ClassifierAlgorithm):
    key = "minimumdistance"
    title = tr("Minimum distance")
    keywords = ("supervised", "classification", "nearest mean", "centroid", "euclidean", "manhattan", "city block")
    help = tr(
        "Gives each pixel the class whose mean is nearest. It assumes that every class spreads alike in every band.\n\n"
        "Choose it when there are only a few training pixels, or as a quick baseline. "
        "Standardise the bands if they are in different units, or the widest one decides alone."
    )
    method = MinimumDistance

    def settings(self) -> list[Parameter]:
        metric = tr("Taxicab sums the absolute differences, so one odd band sways it less.")
        standardise = tr("Divide each band by its standard deviation over all training pixels.")
        limit = tr(
            "A pixel further than this from every mean stays unclassified. It is in the bands' units, "
            "or in standard deviations if they are standardised. 0 sets no limit."
        )
        return [
            declare.choice("METRIC", tr("Distance"), metric, [tr("Euclidean"), tr("Taxicab")]),
            *declare.advanced(
                declare.flag("STANDARDISE", tr("Standardise the bands"), standardise),
                declare.real("MAX_DISTANCE", tr("Maximum distance"), limit, 0, 0),
            ),
        ]

    def classifier(self, inputs: Inputs) -> MinimumDistance:
        return MinimumDistance(
            inputs.choice("METRIC", METRICS), inputs.flag("STANDARDISE"), inputs.real("MAX_DISTANCE")
        )


class MahalanobisAlgorithm(ClassifierAlgorithm):
    key = "mahalanobis"
    title = tr("Mahalanobis distance")
    keywords = ("supervised", "classification", "covariance", "pooled", "statistical distance")
    help = tr(
        "Gives each pixel the class whose mean is nearest, measured in standard deviations along the class's own "
        "axes, so that units and correlations between bands do not matter.\n\n"
        "With each class's covariance it favours widely spread classes, which maximum likelihood corrects. "
        "Choose the pooled covariance when classes spread alike or have too few pixels for their own."
    )
    method = Mahalanobis

    def settings(self) -> list[Parameter]:
        help = tr("Each class's own, or one for all: their mean, weighted by their sizes.")
        covariance = declare.choice("COVARIANCE", tr("Covariance"), help, [tr("Per class"), tr("Pooled")])
        return [covariance, *rejection_parameters()]

    def classifier(self, inputs: Inputs) -> Mahalanobis:
        return Mahalanobis(inputs.choice("COVARIANCE", COVARIANCES), **read_rejection(inputs))


class FisherAlgorithm(ClassifierAlgorithm):
    key = "fisher"
    title = tr("Fisher's linear discriminant")
    keywords = ("supervised", "classification", "lda", "discriminant analysis", "canonical variates")
    help = tr(
        "Finds the combinations of bands that set the classes furthest apart for their spread, and gives each pixel "
        "the class that is nearest along them. It assumes that the classes share one covariance.\n\n"
        "Choose it when there are few pixels for the number of bands, or when you want to know why: the report gives "
        "the functions, each band's contribution and their significance."
    )
    method = Fisher

    def settings(self) -> list[Parameter]:
        help = tr(
            "Where two classes are divided: halfway between their projected means, or at the mean of those weighted "
            "by sample sizes, which lies nearer the larger class. More classes always meet halfway."
        )
        cutoff = declare.choice("CUTOFF", tr("Cutoff"), help, [tr("Midpoint"), tr("Weighted by sample sizes")])
        return [*declare.advanced(cutoff), *prior_parameters()]

    def classifier(self, inputs: Inputs) -> Fisher:
        return Fisher(inputs.choice("CUTOFF", CUTOFFS), read_priors(inputs))


class SpectralAlgorithm(ClassifierAlgorithm):
    """Its references are the means of the training areas, or the rows of a table."""

    method: ClassVar[type[SpectralMatcher]]

    def threshold(self) -> Parameter:
        raise NotImplementedError

    def settings(self) -> list[Parameter]:
        table = tr(
            "In place of training areas: a table with a row for each spectrum, a column for its class, and a column "
            "for each band, named as the image's bands or in their order. A class may have several rows."
        )
        field = tr("The table's column of classes. By default, the one called class, name or label, or else the first.")
        return [
            declare.vector("SPECTRA", tr("Reference spectra"), table, declare.NO_GEOMETRY, optional=True),
            *declare.advanced(
                declare.field("SPECTRA_FIELD", tr("Class field of the spectra"), field, "SPECTRA", optional=True),
                self.threshold(),
            ),
        ]

    def parameters(self) -> list[Parameter]:
        samples = declare.samples(optional=True)
        return [*samples, *super().parameters()[len(samples) :]]

    def classifier(self, inputs: Inputs) -> SpectralMatcher:
        return self.method(inputs.optional_real("THRESHOLD"))

    def check(self, inputs: Inputs) -> None:
        if inputs.given("SPECTRA") == inputs.given("TRAINING"):
            which = "Both training areas and" if inputs.given("SPECTRA") else "Neither training areas nor"
            raise InputError(f"{which} reference spectra are given. Give either TRAINING or SPECTRA.")
        if inputs.given("TRAINING"):
            inputs.check_field("TRAINING", "CLASS_FIELD")
        inputs.raster()
        inputs.bands()
        self.classifier(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        if inputs.given("TRAINING"):
            super().execute(inputs, results, feedback)
            return
        classify_by_spectra(
            inputs.raster(),
            inputs.table("SPECTRA"),
            **map_arguments(inputs, results, has_probabilities=False),
            classifier=self.classifier(inputs),
            class_field=inputs.text("SPECTRA_FIELD") or None,
            bands=inputs.bands(),
            model=results.optional_path("MODEL"),
            feedback=feedback,
        )


class SpectralAngleAlgorithm(SpectralAlgorithm):
    key = "spectralangle"
    title = tr("Spectral angle")
    keywords = ("supervised", "classification", "sam", "spectral angle mapper", "hyperspectral", "library", "endmember")
    help = tr(
        "Gives each pixel the class whose reference spectrum makes the smallest angle with its own. The references "
        "are the class means of training areas, or the rows of a table.\n\n"
        "Choose it for many bands, for library spectra, or where shade varies: brightness does not matter. So it "
        "cannot tell classes that differ only in brightness, and it assumes that 0 means no reflectance."
    )
    method = SpectralAngle

    def threshold(self) -> Parameter:
        help = tr("A pixel whose smallest angle is greater stays unclassified. 0.1 is 5.7°. By default, no limit.")
        return declare.real("THRESHOLD", tr("Greatest angle, in radians"), help, None, 0)


class CorrelationAlgorithm(SpectralAlgorithm):
    key = "correlation"
    title = tr("Spectral correlation")
    keywords = (
        "supervised",
        "classification",
        "scm",
        "spectral correlation mapper",
        "pearson",
        "hyperspectral",
        "library",
    )
    help = tr(
        "Gives each pixel the class whose reference spectrum correlates best with its own across the bands. The "
        "references are the class means of training areas, or the rows of a table.\n\n"
        "Choose it when only the shape of a spectrum can be trusted: neither brightness nor an offset common to all "
        "bands matters. It needs at least three bands, and works best with many. Its distances are 1 - r."
    )
    method = Correlation

    def threshold(self) -> Parameter:
        help = tr("A pixel whose best correlation is lower stays unclassified. By default, no limit.")
        return declare.real("THRESHOLD", tr("Least correlation"), help, None, -1, 1)


class ParallelepipedAlgorithm(ClassifierAlgorithm):
    key = "parallelepiped"
    title = tr("Parallelepiped")
    keywords = ("supervised", "classification", "box", "level slice", "min max", "thresholds")
    help = tr(
        "Gives each class an interval in every band, and each pixel the class whose box holds it. A pixel in no box "
        "stays unclassified, and one in several gets the nearest of their means unless you choose another rule.\n\n"
        "Choose it when you want plain thresholds that can be quoted, or only pixels that are like the training areas. "
        "Boxes fit correlated bands badly, so other rules are more accurate. Its distances are to the boxes, 0 inside."
    )
    method = Parallelepiped

    def settings(self) -> list[Parameter]:
        box = tr("From the least to the greatest training value, or so many standard deviations about the mean.")
        deviations = tr("How far a box by standard deviations reaches on each side of the mean.")
        overlap = tr("What a pixel in several boxes gets. The first class is the one with the lowest code.")
        overlaps = [tr("Nearest mean"), tr("Smallest box"), tr("First class"), tr("Unclassified")]
        return [
            declare.choice("BOX", tr("Boxes"), box, [tr("Range"), tr("Standard deviations")]),
            *declare.advanced(
                declare.real("DEVIATIONS", tr("Standard deviations"), deviations, Parallelepiped.deviations, 0),
                declare.choice("OVERLAP", tr("Where boxes overlap"), overlap, overlaps),
            ),
        ]

    def classifier(self, inputs: Inputs) -> Parallelepiped:
        box, overlap = inputs.choice("BOX", BOXES), inputs.choice("OVERLAP", OVERLAPS)
        return Parallelepiped(box, inputs.real("DEVIATIONS"), overlap)
