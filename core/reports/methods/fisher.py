"""The Fisher part of a report: the functions, the bands' contributions, their significance, and histograms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...classifiers.fisher import Fisher
from ...classifiers.shared.canonical import wilks_tests
from ...feedback import Feedback
from ...samples import Samples
from ...table import Table
from ..charts import MOST_DRAWN, Chart, of_the_first
from ..document import Heading, Part, TableView, Text
from . import method_details
from .shared import NO_VALIDATION, add_class_key

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_HISTOGRAMS = 3
BINS = 70


@method_details.register(Fisher)
def _details(
    classifier: Fisher, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend, used = classifier.legend_, [band_names[position] for position in classifier.used_bands_]
    functions = [f"Function {number}" for number in range(1, len(classifier.canonical.axes) + 1)]
    rows = list(zip(legend.names, classifier.priors_, *classifier.centroids.T))
    return [
        Heading("Discriminant functions"),
        Text(_rule(classifier)),
        _coefficients(classifier, used, functions),
        TableView(Table(["Class", "Prior", *functions], rows), "The classes' projected means.", (), legend.colours),
        *([] if samples is None else [_histograms(classifier, samples, functions, feedback)]),
        Heading("What each band contributes"),
        _contributions(classifier, used, functions),
        Heading("Separation and its significance"),
        NO_VALIDATION if classifier.leaked_ else _significance(classifier, functions),
    ]


def _rule(classifier: Fisher) -> str:
    if len(classifier.legend_) > 2:
        priors = "" if np.ptp(classifier.priors_) == 0 else ", after allowing for the priors"
        return f"A pixel goes to the class whose projected mean is nearest over all the functions{priors}."
    below, above = (classifier.legend_.names[position] for position in np.argsort(classifier.centroids[:, 0]))
    if classifier.cutoff == "weighted":
        origin = "the mean of the projected class means, weighted by sample sizes"
    else:
        origin = "the midpoint of the projected class means" + (
            ", moved by the priors" if np.ptp(classifier.priors_) else ""
        )
    cut = f"{classifier.cut():.6g}"
    return f"A pixel is '{above}' if its function is above {cut}, and otherwise '{below}'. The cutoff is {origin}."


def _coefficients(classifier: Fisher, bands: Sequence[str], functions: Sequence[str]) -> TableView:
    canonical = classifier.canonical
    rows = [*zip(bands, *canonical.axes), ("Constant", *(-canonical.axes @ canonical.centre))]
    caption = (
        "A function is the constant plus each band's value times its coefficient. "
        "It is 0 at the mean of all training pixels, and its pooled standard deviation within classes is 1."
    )
    return TableView(Table(["Band", *functions], rows), caption, [".6g"] * (len(functions) + 1))


def _contributions(classifier: Fisher, bands: Sequence[str], functions: Sequence[str]) -> TableView:
    canonical, names = classifier.canonical, classifier.legend_.names
    shares = canonical.contributions(classifier.covariance_)
    standardised = canonical.axes * np.sqrt(np.diag(classifier.covariance_))
    # The class whose posterior rises fastest as the band does, with the other bands held.
    favoured = [names[position] for position in (classifier.centroids @ canonical.axes).argmax(axis=0)]
    overall = canonical.eigenvalues @ shares / canonical.eigenvalues.sum()
    columns = [
        "Band",
        "Higher values favour",
        "Share of the separation",
        *(f"{each}, standardised" for each in functions),
    ]
    caption = (
        "The shares sum to 100%. A negative one marks a band that helps by correcting others. A standardised "
        "coefficient is the change in a function for one pooled standard deviation of the band."
    )
    rows = list(zip(bands, favoured, overall, *standardised))
    return TableView(Table(columns, rows), caption, ["", "", ".1%", *["+.3f"] * len(functions)])


def _significance(classifier: Fisher, functions: Sequence[str]) -> TableView:
    ratios, rows = classifier.canonical.eigenvalues, []
    for name, ratio, test in zip(functions, ratios, wilks_tests(classifier.canonical, classifier.counts_)):
        freedom = f"{test.freedom:,} and {test.residual_freedom:,.0f}" if np.isfinite(test.f) else None
        p_value = "< 0.0001" if test.p_value < 1e-4 else test.p_value
        rows.append((name, ratio, ratio / ratios.sum(), test.wilks_lambda, test.f, freedom, p_value))
    columns = ["Function", "Between / within", "Share", "Wilks' lambda", "F", "Degrees of freedom", "p"]
    caption = (
        "The ratio is of the sums of squares between and within classes. Each test asks whether this function and "
        "those after it separate the class means. Neighbouring pixels are not independent, so p is too small."
    )
    return TableView(Table(columns, rows), caption, ["", ".4g", ".1%", ".4g", ",.1f", "", ".4f"])


def _histograms(classifier: Fisher, samples: Samples, functions: Sequence[str], feedback: Feedback) -> Chart:
    legend, shown = classifier.legend_, functions[:MOST_HISTOGRAMS]
    members, projected = samples.present().members()[:MOST_DRAWN], np.empty((len(samples), len(shown)))
    for piece in classifier.pieces(len(samples)):
        feedback.check()
        projected[piece] = classifier.canonical.project(samples.values[piece, classifier.used_bands_])[:, : len(shown)]
    has_cut = len(legend) == 2 and np.isfinite(classifier.cut())

    def draw(figure: Figure) -> None:
        for axes, name, values in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown, projected.T):
            edges = np.histogram_bin_edges(values, BINS)
            for indices, colour in zip(members, legend.colours):
                shares = 100 * np.histogram(values[indices], edges)[0] / len(indices)
                style = {"facecolor": f"{colour}66", "edgecolor": colour, "linewidth": 1}
                axes.hist(edges[:-1], edges, weights=shares, histtype="stepfilled", **style)
            axes.set_xlabel(name)
            axes.set_ylabel("% of the class")
            if has_cut:
                axes.axvline(classifier.cut(), color="#222222", linestyle="--", linewidth=1)
        add_class_key(figure, legend)

    caption = "The training pixels, projected." + (" The dashed line is the cutoff." if has_cut else "")
    return Chart(draw, caption + of_the_first(len(legend)), (7.5, 1.4 + 1.6 * len(shown)))
