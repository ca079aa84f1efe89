"""Parts that the sections of several decision rules share.

The maximum likelihood and Gaussian mixture parts of a report.

The parts of a report for the rules that go by distances, angles and boxes.

The Fisher part of a report: the functions, the bands' contributions, their significance, and histograms.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...data.legend import Legend
from ...data.samples import Samples
from ...data.tables import Table
from ...estimators.bayes import squared_limits, zero_one_losses
from ...estimators.distance import Mahalanobis, MinimumDistance
from ...estimators.fisher import Fisher
from ...estimators.gaussian import BayesClassifier, GaussianMixture, MaximumLikelihood, expectation
from ...estimators.parallelepiped import Parallelepiped
from ...estimators.spectral import SpectralAngle, SpectralMatcher
from ...numerics.canonical import wilks_tests
from ...runtime.feedback import Feedback
from ..charts import MAX_DRAWN, Chart, band_axis, class_key, of_the_first
from ..document import Figures, Heading, Matrix, Part, TableView, Text
from . import method_details

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MAX_TICKS = 16
MAX_KEYS = 16
MAX_LINES = 300

OVERLAP_RULES = {
    "nearest": "goes to the nearest of their means",
    "smallest": "goes to the smallest of them",
    "first": "goes to the one with the lowest code",
    "unclassified": "is unclassified too",
}

MAX_HISTOGRAMS = 3
BINS = 70
NO_VALIDATION = Text(
    "No validation figure is given. The bands were made or chosen from the same training data, or the training points "
    "were cleaned, so any figure would overestimate accuracy. Assess the map on independent reference data."
)


def class_matrix(legend: Legend, values: np.ndarray) -> Table:
    return Table(["Class", *legend.names], [(name, *row) for name, row in zip(legend.names, values)])


def closeness_matrix(legend: Legend, distances: np.ndarray, row_axis: str, caption: str) -> Matrix:
    """(classes, classes) distances, the closest pairs in the strongest red."""
    others = np.where(np.eye(len(legend), dtype=bool), np.inf, distances)
    shades = -(np.min(others[others > 0], initial=np.inf) / others)
    table = class_matrix(legend, np.where(np.isinf(others), 0, distances))
    return Matrix(
        table, shades, row_axis, "To class", f"{caption} The closest pairs, in red, are easiest to confuse.", ".4g"
    )


def band_table(
    legend: Legend, band_names: Sequence[str], values: Sequence[Sequence[object]], caption: str
) -> TableView:
    """A row a band, from (classes, bands) values."""
    return TableView(
        Table(["Band", *legend.names], list(zip(band_names, *values))), caption, [".6g"] * (len(legend) + 1)
    )


def rejection_parts(legend: Legend, tails: np.ndarray, bands: int) -> list[Part]:
    if not tails.any():
        return []
    limits = [limit if np.isfinite(limit) else "none" for limit in np.sqrt(squared_limits(tails, bands))]
    table = Table(
        ["Class", "Rejection probability", "Greatest Mahalanobis distance"], list(zip(legend.names, tails, limits))
    )
    caption = (
        f"A pixel beyond its class's limit is unclassified. The limits are chi-square, with {bands} degrees of freedom."
    )
    return [TableView(table, caption, colours=legend.colours)]


def add_class_key(figure: Figure, legend: Legend) -> None:
    """Beside the first axes, unless there are too many classes to read."""
    if len(legend) <= MAX_KEYS:
        class_key(figure.axes[0], legend, MAX_KEYS, 28)


def spectra_chart(
    spectra: np.ndarray, owners: np.ndarray, legend: Legend, band_names: Sequence[str], caption: str
) -> Chart:
    """A line for each of the (n, bands) spectra, in its class's colour."""
    step = -(-len(spectra) // MAX_LINES)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        places = band_axis(axes, band_names, MAX_TICKS, 14)
        for spectrum, owner in zip(spectra[::step], owners[::step]):
            axes.plot(places, spectrum, color=legend.colours[owner], marker="." if len(places) <= MAX_TICKS else "")
        axes.grid(axis="y")
        add_class_key(figure, legend)

    return Chart(draw, caption if step == 1 else f"{caption} One in {step} is drawn.")


@method_details.register(MaximumLikelihood)
def _likelihood(
    classifier: MaximumLikelihood, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    return [*_gaussian_rule(classifier, "one Gaussian"), *_expected(classifier, feedback)]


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
        *_gaussian_rule(classifier, "a mixture of Gaussians"),
        Heading("Subclasses"),
        TableView(Table(["Class", "Subclasses", "Their shares"], rows), caption, colours=legend.colours),
        spectra_chart(classifier.means_, owners, legend, used, "The mean of each subclass."),
        *_expected(classifier, feedback),
    ]


def _has_losses(classifier: BayesClassifier) -> bool:
    return not np.array_equal(classifier.losses_, zero_one_losses(len(classifier.losses_)))


def _gaussian_rule(classifier: BayesClassifier, model: str) -> list[Part]:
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


@method_details.register(MinimumDistance)
def _minimum_distance(
    classifier: MinimumDistance, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend, means = classifier.legend_, classifier.means_
    metric = "Euclidean" if classifier.metric == "euclidean" else "taxicab"
    rule = f"A pixel goes to the class whose mean is nearest by {metric} distance."
    rule += " Each band is first divided by its standard deviation in training." if classifier.standardise else ""
    rule += f" Beyond {classifier.max_distance:g} it is unclassified." if classifier.rejects else ""
    return [
        Heading("Decision rule"),
        Text(rule),
        spectra_chart(means, np.arange(len(legend)), legend, band_names, "The class means."),
        band_table(legend, band_names, means.tolist(), "The class means."),
        closeness_matrix(
            legend, classifier.predict_scores(means, feedback), "From mean", "Distances between the means."
        ),
    ]


@method_details.register(Mahalanobis)
def _mahalanobis(
    classifier: Mahalanobis, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend, means = classifier.legend_, np.zeros((len(classifier.legend_), len(band_names)))
    means[:, classifier.used_bands_] = classifier.means_
    covariance = "the pooled covariance" if classifier.covariance == "pooled" else "that class's own covariance"
    caption = "The Mahalanobis distance of each mean from each class."
    return [
        Heading("Decision rule"),
        Text(f"A pixel goes to the class from which its Mahalanobis distance is least, under {covariance}."),
        *rejection_parts(legend, classifier.tails_, len(classifier.used_bands_)),
        closeness_matrix(legend, classifier.predict_scores(means, feedback), "From mean", caption),
    ]


@method_details.register(SpectralMatcher)
def _spectral(
    classifier: SpectralMatcher, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend, spectra, owners = classifier.legend_, classifier.spectra_, classifier.owners_
    if isinstance(classifier, SpectralAngle):
        rule, measure = "makes the smallest angle with its own", "angle, in radians,"
        limit = f" If that angle is above {classifier.threshold:g} radians" if classifier.threshold else ""
    else:
        rule, measure = "has the highest correlation r with its own", "1 - r"
        limit = "" if classifier.threshold is None else f" If that is below {classifier.threshold:g}"
    limit += ", it is unclassified." if limit else ""
    distances = np.full((len(legend), len(legend)), np.nan)
    np.fmin.at(distances, owners, classifier.predict_scores(spectra, feedback))
    distances[np.isnan(distances.T)] = np.nan
    return [
        Heading("Decision rule"),
        Text(f"A pixel goes to the class whose reference spectrum {rule}.{limit}"),
        spectra_chart(spectra, owners, legend, band_names, f"The {len(spectra):,} reference spectra."),
        closeness_matrix(legend, distances, "From class", f"The least {measure} between the classes' spectra."),
    ]


@method_details.register(Parallelepiped)
def _parallelepiped(
    classifier: Parallelepiped, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    span = "range" if classifier.box == "range" else f"mean ± {classifier.deviations:g} standard deviations"
    walls = [
        [f"{low:.6g} to {high:.6g}" for low, high in zip(lower, upper)]
        for lower, upper in zip(classifier.lower_, classifier.upper_)
    ]
    return [
        Heading("Decision rule"),
        Text(
            f"Each class's box spans its {span} in every band. A pixel in no box is unclassified, "
            f"and one in several {OVERLAP_RULES[classifier.overlap]}."
        ),
        band_table(classifier.legend_, band_names, walls, "The boxes, walls included."),
        *([] if samples is None else [_box_coverage(classifier, samples, feedback)]),
    ]


def _box_coverage(classifier: Parallelepiped, samples: Samples, feedback: Feedback) -> TableView:
    legend = classifier.legend_
    positions, counts = legend.positions(samples.codes), np.zeros((len(legend), 3))
    for piece in classifier.pieces(len(samples)):
        feedback.check()
        inside, own = classifier.inside(samples.values[piece].T), positions[piece]
        kinds = np.where(inside[own, np.arange(len(own))], inside.sum(axis=0) > 1, 2)
        np.add.at(counts, (own, kinds), 1)
    rows = [(name, *row / row.sum()) for name, row in zip(legend.names, counts)]
    table = Table(["Class", "In its own box only", "In its own and another", "Outside its own"], rows)
    return TableView(table, "Where each class's training pixels lie.", ["", ".1%", ".1%", ".1%"], legend.colours)


@method_details.register(Fisher)
def _details(
    classifier: Fisher, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    legend, used = classifier.legend_, [band_names[position] for position in classifier.used_bands_]
    functions = [f"Function {number}" for number in range(1, len(classifier.canonical.axes) + 1)]
    rows = list(zip(legend.names, classifier.priors_, *classifier.centroids.T))
    return [
        Heading("Discriminant functions"),
        Text(_fisher_rule(classifier)),
        _coefficients(classifier, used, functions),
        TableView(Table(["Class", "Prior", *functions], rows), "The classes' projected means.", (), legend.colours),
        *([] if samples is None else [_histograms(classifier, samples, functions, feedback)]),
        Heading("What each band contributes"),
        _contributions(classifier, used, functions),
        Heading("Separation and its significance"),
        NO_VALIDATION if classifier.leaked_ else _significance(classifier, functions),
    ]


def _fisher_rule(classifier: Fisher) -> str:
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
    legend, shown = classifier.legend_, functions[:MAX_HISTOGRAMS]
    members, projected = samples.present().members()[:MAX_DRAWN], np.empty((len(samples), len(shown)))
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
