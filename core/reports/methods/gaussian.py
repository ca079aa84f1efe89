"""The maximum likelihood and Gaussian mixture parts of a report."""

from __future__ import annotations

import numpy as np

from ...classifiers.gaussian import GaussianMixture
from ...classifiers.gaussian.expected import expectation
from ...classifiers.gaussian.likelihood import BayesClassifier, MaximumLikelihood
from ...classifiers.gaussian.losses import zero_one_losses
from ...feedback import Feedback
from ...samples import Samples
from ...table import Table
from ..document import Figures, Heading, Matrix, Part, TableView, Text
from . import method_details
from .shared import NO_VALIDATION, class_matrix, rejection_parts, spectra_chart


@method_details.register(MaximumLikelihood)
def _likelihood(
    classifier: MaximumLikelihood, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    return [*_rule(classifier, "one Gaussian"), *_expected(classifier, feedback)]


@method_details.register(GaussianMixture)
def _mixture(
    classifier: GaussianMixture, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend, (owners, shares) = classifier.legend_, classifier.gaussians()
    rows = [
        (name, count, ", ".join(f"{share:.0%}" for share in np.sort(shares[owners == position])[::-1]))
        for position, (name, count) in enumerate(zip(legend.names, classifier.subclass_counts_))
    ]
    caption = f"The number of least BIC, up to {classifier.max_subclasses}."
    used = [band_names[position] for position in classifier.used_bands_]
    return [
        *_rule(classifier, "a mixture of Gaussians"),
        Heading("Subclasses"),
        TableView(Table(["Class", "Subclasses", "Their shares"], rows), caption, colours=legend.colours),
        spectra_chart(classifier.means_, owners, legend, used, "The mean of each subclass."),
        *_expected(classifier, feedback),
    ]


def _has_losses(classifier: BayesClassifier) -> bool:
    return not np.array_equal(classifier.losses_, zero_one_losses(len(classifier.losses_)))


def _rule(classifier: BayesClassifier, model: str) -> list[Part]:
    legend, losses = classifier.legend_, classifier.losses_
    aim = "least expected loss" if _has_losses(classifier) else "highest posterior probability"
    priors = Table(["Class", "Prior"], list(zip(legend.names, classifier.priors_)))
    parts: list[Part] = [
        Heading("Decision rule"),
        Text(f"Each class is {model}, and a pixel goes to the class with the {aim}."),
        TableView(priors, formats=["", ".4f"], colours=legend.colours),
    ]
    if _has_losses(classifier):
        table, caption = class_matrix(legend, losses.T), "The loss of each decision."
        parts.append(Matrix(table, -losses.T / losses.max(), "Assigned class", "True class", caption, ".4g"))
    return [*parts, *rejection_parts(legend, classifier.tails_, len(classifier.used_bands_))]


def _expected(classifier: BayesClassifier, feedback: Feedback) -> list[Part]:
    if classifier.leaked_:
        return [Heading("Expected error and risk"), NO_VALIDATION]
    expected, legend = expectation(classifier, feedback), classifier.legend_
    figures = [("Expected error", f"{expected.error:.2%}"), ("Risk: expected loss per pixel", f"{expected.risk:.4g}")]
    figures += [("Expected unclassified", f"{expected.rejected:.2%}")] if classifier.rejects else []
    columns = np.diag(expected.shares), expected.class_errors, expected.shares[:, -1], expected.class_risks
    table = Table(["True class", "Right", "Wrong", "Unclassified", "Risk"], list(zip(legend.names, *columns)))
    return [
        Heading("Expected error and risk"),
        Figures(figures),
        Text(
            "These would hold if the classes followed the fitted Gaussians exactly and occurred as often as their "
            f"priors say, so a real map is usually worse. They come from {expected.draws:,} simulated pixels of each "
            f"class, which leaves the error uncertain by {196 * expected.standard_error:.2f} points (95%). "
            "An unclassified pixel counts as neither right nor wrong, and has no loss."
        ),
        TableView(table, formats=["", ".2%", ".2%", ".2%", ".4f"], colours=legend.colours),
    ]
