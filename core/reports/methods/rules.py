"""The report sections of the classical decision rules: Gaussian, distance, spectral, parallelepiped and Fisher."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...data.legend import Legend
from ...data.tables import Table
from ...estimators.bayes import squared_limits
from ...estimators.distance import Mahalanobis, MinimumDistance
from ...estimators.fisher import Fisher, FisherDiagnostics
from ...estimators.gaussian import BayesClassifier, ExpectedErrors, GaussianMixture, MaximumLikelihood
from ...estimators.parallelepiped import Parallelepiped
from ...estimators.spectral import SpectralAngle, SpectralMatcher
from ...numerics.distributions import Z
from ...runtime.errors import counted
from ..charts import MAX_DRAWN, BandAxis, Chart, class_key, of_the_first
from ..document import Figures, Heading, Matrix, Part, TableView, Text
from . import NO_VALIDATION, method_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_KEY_CLASSES = 16
MAX_DRAWN_SPECTRA = 300
HISTOGRAM_BINS = 70
OVERLAP_RULES = {
    "nearest": "is assigned to the one whose mean is nearest",
    "smallest": "is assigned to the smallest of them",
    "first": "is assigned to the class with the lowest code",
    "unclassified": "is also unclassified",
}


@method_section.register(MaximumLikelihood)
def _likelihood(classifier: MaximumLikelihood, bands: BandAxis, expected: ExpectedErrors | None) -> list[Part]:
    return [*_bayes_rule(classifier, "one Gaussian"), *_expected_errors(classifier, expected)]


@method_section.register(GaussianMixture)
def _mixture(classifier: GaussianMixture, bands: BandAxis, expected: ExpectedErrors | None) -> list[Part]:
    legend, used = classifier.legend_, classifier.used_bands_
    owners, shares = classifier.gaussians()
    rows = []
    for position, name in enumerate(legend.names):
        own_shares = sorted(shares[owners == position], reverse=True)
        rows.append((name, len(own_shares), ", ".join(f"{share:.0%}" for share in own_shares)))
    caption = (
        f"Each class has the number of subclasses, up to {classifier.max_subclasses}, with the lowest Bayesian "
        "information criterion (BIC)."
    )
    means = np.full((len(owners), len(bands.names)), np.nan)
    means[:, used] = classifier.means_
    return [
        *_bayes_rule(classifier, "a mixture of Gaussians"),
        Heading("Subclasses"),
        TableView(Table(["Class", "Subclasses", "Shares of the class"], rows), caption, colours=legend.colours),
        spectra_chart(means, owners, legend, bands, "The mean of each subclass."),
        *_expected_errors(classifier, expected),
    ]


def _bayes_rule(classifier: BayesClassifier, model: str) -> list[Part]:
    legend, losses = classifier.legend_, classifier.losses_
    aim = "lowest expected loss" if classifier.has_losses else "highest posterior probability"
    priors = Table(["Class", "Prior"], list(zip(legend.names, classifier.priors_)))
    parts: list[Part] = [
        Heading("Decision rule"),
        Text(f"Each class is modelled as {model}. A pixel is assigned to the class with the {aim}."),
        TableView(priors, formats=["", ".4f"], colours=legend.colours),
    ]
    if classifier.has_losses:
        table, caption = _class_matrix(legend, losses.T), "The loss of each decision."
        parts.append(Matrix(table, -losses.T / losses.max(), "Assigned class", "True class", caption, ".4g"))
    return [*parts, *_rejection(legend, classifier.tails_, len(classifier.used_bands_))]


def _rejection(legend: Legend, tails: np.ndarray, band_count: int) -> list[Part]:
    if not tails.any():
        return []
    limits = [limit if np.isfinite(limit) else "none" for limit in np.sqrt(squared_limits(tails, band_count))]
    rows = list(zip(legend.names, tails, limits))
    table = Table(["Class", "Rejection probability", "Maximum Mahalanobis distance"], rows)
    caption = (
        "A pixel beyond the limit of its class is unclassified. The limits come from the chi-square distribution "
        f"with {counted(band_count, 'degree')} of freedom."
    )
    return [TableView(table, caption, colours=legend.colours)]


def _expected_errors(classifier: BayesClassifier, expected: ExpectedErrors | None) -> list[Part]:
    heading, legend = Heading("Expected error and risk"), classifier.legend_
    if expected is None:
        return [heading, NO_VALIDATION]
    figures = [("Expected error", f"{expected.error:.2%}"), ("Risk: expected loss per pixel", f"{expected.risk:.4g}")]
    if classifier.rejects:
        figures.append(("Expected unclassified", f"{expected.rejected:.2%}"))
    columns = np.diag(expected.shares), expected.class_errors, expected.shares[:, -1], expected.class_risks
    table = Table(["True class", "Correct", "Wrong", "Unclassified", "Risk"], list(zip(legend.names, *columns)))
    return [
        heading,
        Figures(figures),
        Text(
            "These figures assume that the classes follow the fitted Gaussians exactly, and occur in proportion to "
            f"their priors. A real map is usually worse. They come from {expected.draws:,} simulated pixels per class, "
            f"so the expected error is uncertain by ±{100 * Z * expected.standard_error:.2f} percentage points (95% "
            "confidence). An unclassified pixel counts as neither correct nor wrong, and has no loss."
        ),
        TableView(table, formats=["", ".2%", ".2%", ".2%", ".4f"], colours=legend.colours),
    ]


@method_section.register(MinimumDistance)
def _minimum_distance(classifier: MinimumDistance, bands: BandAxis, distances: np.ndarray) -> list[Part]:
    legend, means = classifier.legend_, classifier.means_
    metric = "Euclidean" if classifier.metric == "euclidean" else "taxicab"
    rule = f"A pixel is assigned to the class whose mean is nearest by {metric} distance."
    if classifier.standardise:
        rule += " Each band is first divided by its standard deviation over the training pixels."
    if classifier.rejects:
        rule += f" If that distance is above {classifier.max_distance:g}, the pixel is unclassified."
    return [
        Heading("Decision rule"),
        Text(rule),
        spectra_chart(means, np.arange(len(legend)), legend, bands, "The class means."),
        _band_table(legend, bands, means.tolist(), "The class means."),
        _distance_matrix(legend, distances, "From mean", "The distances between the class means."),
    ]


@method_section.register(Mahalanobis)
def _mahalanobis(classifier: Mahalanobis, bands: BandAxis, distances: np.ndarray) -> list[Part]:
    legend = classifier.legend_
    covariance = "the pooled covariance" if classifier.covariance == "pooled" else "each class's own covariance"
    return [
        Heading("Decision rule"),
        Text(f"A pixel is assigned to the class with the lowest Mahalanobis distance, using {covariance}."),
        *_rejection(legend, classifier.tails_, len(classifier.used_bands_)),
        _distance_matrix(legend, distances, "From mean", "The Mahalanobis distance from each mean to each class."),
    ]


@method_section.register(SpectralMatcher)
def _spectral(classifier: SpectralMatcher, bands: BandAxis, distances: np.ndarray) -> list[Part]:
    legend, spectra, threshold = classifier.legend_, classifier.spectra_, classifier.threshold
    if isinstance(classifier, SpectralAngle):
        best, measure = "smallest angle", "angle, in radians,"
        limit = f" If that angle is above {threshold:g} radians, the pixel is unclassified." if threshold else ""
    else:
        best, measure = "highest correlation r", "value of 1 - r"
        limit = "" if threshold is None else f" If r is below {threshold:g}, the pixel is unclassified."
    return [
        Heading("Decision rule"),
        Text(f"A pixel is assigned to the class whose reference spectrum has the {best} with its spectrum.{limit}"),
        spectra_chart(spectra, classifier.owners_, legend, bands, f"The {len(spectra):,} reference spectra."),
        _distance_matrix(legend, distances, "From class", f"The smallest {measure} between the classes' spectra."),
    ]


@method_section.register(Parallelepiped)
def _parallelepiped(classifier: Parallelepiped, bands: BandAxis, coverage: np.ndarray | None) -> list[Part]:
    legend = classifier.legend_
    span = "range" if classifier.box == "range" else f"mean ± {classifier.deviations:g} × its standard deviation"
    intervals = [
        [f"{low:.6g} to {high:.6g}" for low, high in zip(lower, upper)]
        for lower, upper in zip(classifier.lower_, classifier.upper_)
    ]
    parts: list[Part] = [
        Heading("Decision rule"),
        Text(
            f"In every band, the box of a class spans its {span}. A pixel in no box is unclassified. "
            f"A pixel in several boxes {OVERLAP_RULES[classifier.overlap]}."
        ),
        _band_table(legend, bands, intervals, "The limits of the boxes. A value equal to a limit is inside the box."),
    ]
    if coverage is not None:
        columns = ["Class", "Only in its own box", "In its own box and another", "Outside its own box"]
        table = Table(columns, list(zip(legend.names, *coverage.T)))
        parts.append(TableView(table, "Shares of each class's training pixels.", ["", *[".1%"] * 3], legend.colours))
    return parts


@method_section.register(Fisher)
def _fisher(classifier: Fisher, bands: BandAxis, diagnostics: FisherDiagnostics) -> list[Part]:
    legend, used = classifier.legend_, [bands.names[position] for position in classifier.used_bands_]
    functions = [f"Function {number}" for number in range(1, len(classifier.canonical_.axes) + 1)]
    coefficients = [*zip(used, *classifier.canonical_.axes), ("Constant", *diagnostics.constants)]
    centroids = list(zip(legend.names, classifier.priors_, *classifier.centroids_.T))
    caption = (
        "A function is the constant plus the sum of each band's value times its coefficient. "
        "It is 0 at the mean of all training pixels, and its pooled standard deviation within classes is 1."
    )
    return [
        Heading("Discriminant functions"),
        Text(_fisher_rule(classifier)),
        TableView(Table(["Band", *functions], coefficients), caption, [".6g"] * (len(functions) + 1)),
        TableView(Table(["Class", "Prior", *functions], centroids), "The projected class means.", (), legend.colours),
        *([_histograms(classifier, diagnostics.projected, functions)] if diagnostics.projected else []),
        Heading("Contribution of each band"),
        _contributions(legend, diagnostics, used, functions),
        Heading("Separation and its significance"),
        _significance(classifier, diagnostics, functions) if diagnostics.tests else NO_VALIDATION,
    ]


def _fisher_rule(classifier: Fisher) -> str:
    priors = ", adjusted for the priors" if np.ptp(classifier.priors_) else ""
    if len(classifier.legend_) > 2:
        return f"A pixel is assigned to the class whose projected mean is nearest over all the functions{priors}."
    below, above = (classifier.legend_.names[position] for position in np.argsort(classifier.centroids_[:, 0]))
    origin = f"the midpoint of the projected class means{priors}"
    if classifier.cutoff == "weighted":
        origin = "the mean of the projected class means, weighted by sample sizes"
    cut = f"{classifier.cut():.6g}"
    return f"A pixel is '{above}' if its function is above {cut}, and otherwise '{below}'. The cutoff is {origin}."


def _contributions(
    legend: Legend, diagnostics: FisherDiagnostics, band_names: Sequence[str], functions: Sequence[str]
) -> TableView:
    favoured = [legend.names[position] for position in diagnostics.favoured]
    columns = ["Band", "Higher values favour", "Share of the separation"]
    columns += [f"{name}, standardised" for name in functions]
    caption = (
        "The shares sum to 100%. A band with a negative share helps by correcting other bands. A standardised "
        "coefficient is the change in a function per pooled standard deviation of the band."
    )
    rows = list(zip(band_names, favoured, diagnostics.band_shares, *diagnostics.standardised))
    return TableView(Table(columns, rows), caption, ["", "", ".1%", *["+.3f"] * len(functions)])


def _significance(classifier: Fisher, diagnostics: FisherDiagnostics, functions: Sequence[str]) -> TableView:
    ratios, rows = classifier.canonical_.eigenvalues, []
    for name, ratio, test in zip(functions, ratios, diagnostics.tests):
        freedom = f"{test.freedom:,} and {test.residual_freedom:,.0f}" if np.isfinite(test.f) else None
        p_value = "< 0.0001" if test.p_value < 1e-4 else test.p_value
        rows.append((name, ratio, ratio / ratios.sum(), test.wilks_lambda, test.f, freedom, p_value))
    columns = ["Function", "Between / within", "Share", "Wilks' lambda", "F", "Degrees of freedom", "p"]
    caption = (
        "'Between / within' is the ratio of the sums of squares between and within classes. Each row tests whether "
        "this function and the later ones separate the class means. Neighbouring pixels are not independent, so the "
        "p-values are too small."
    )
    return TableView(Table(columns, rows), caption, ["", ".4g", ".1%", ".4g", ",.1f", "", ".4f"])


def _histograms(classifier: Fisher, projected: Sequence[np.ndarray], functions: Sequence[str]) -> Chart:
    legend, count = classifier.legend_, projected[0].shape[1]
    has_cutoff = len(legend) == 2 and np.isfinite(classifier.cut())

    def draw(figure: Figure) -> None:
        for column, axes in enumerate(figure.subplots(count, squeeze=False)[:, 0]):
            by_class = [values[:, column] for values in projected]
            edges = np.histogram_bin_edges(np.concatenate(by_class), HISTOGRAM_BINS)
            for values, colour in zip(by_class[:MAX_DRAWN], legend.colours):
                shares = 100 * np.histogram(values, edges)[0] / len(values)
                style = {"facecolor": f"{colour}66", "edgecolor": colour, "linewidth": 1}
                axes.hist(edges[:-1], edges, weights=shares, histtype="stepfilled", **style)
            axes.set(xlabel=functions[column], ylabel="% of the class")
            if has_cutoff:
                axes.axvline(classifier.cut(), color="#222222", linestyle="--", linewidth=1)
        _add_class_key(figure, legend)

    caption = "The function values of the training pixels." + (" The dashed line is the cutoff." if has_cutoff else "")
    return Chart(draw, caption + of_the_first(len(legend)), (7.5, 1.4 + 1.6 * count))


def _class_matrix(legend: Legend, values: np.ndarray) -> Table:
    return Table(["Class", *legend.names], [(name, *row) for name, row in zip(legend.names, values)])


def _distance_matrix(legend: Legend, distances: np.ndarray, row_axis: str, caption: str) -> Matrix:
    """(classes, classes) distances, with the strongest red for the closest pairs."""
    others = np.where(np.eye(len(legend), dtype=bool), np.inf, distances)
    shades = -(np.min(others[others > 0], initial=np.inf) / others)
    table = _class_matrix(legend, np.where(np.isinf(others), 0, distances))
    caption += " The closest pairs, in red, are the most likely to be confused."
    return Matrix(table, shades, row_axis, "To class", caption, ".4g")


def _band_table(legend: Legend, bands: BandAxis, values: Sequence[Sequence[object]], caption: str) -> TableView:
    """One row per band, from (classes, bands) values."""
    table = Table(["Band", *legend.names], list(zip(bands.names, *values)))
    return TableView(table, caption, [".6g"] * (len(legend) + 1))


def spectra_chart(spectra: np.ndarray, owners: np.ndarray, legend: Legend, bands: BandAxis, caption: str) -> Chart:
    """One line for each of the (n, bands) spectra, in the colour of its class."""
    step = math.ceil(len(spectra) / MAX_DRAWN_SPECTRA)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        bands.draw(axes)
        for spectrum, owner in zip(spectra[::step], owners[::step]):
            bands.plot(axes, spectrum, legend.colours[owner])
        axes.grid(axis="y")
        _add_class_key(figure, legend)

    return Chart(draw, caption if step == 1 else f"{caption} Only one spectrum in every {step} is shown.")


def _add_class_key(figure: Figure, legend: Legend) -> None:
    """Put a key beside the first axes, unless there are too many classes to read it."""
    if len(legend) <= MAX_KEY_CLASSES:
        class_key(figure.axes[0], legend, MAX_KEY_CLASSES, 28)
