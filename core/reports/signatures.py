"""The report on class signatures and the quality of training data."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..data.samples import Samples, thinned
from ..data.tables import Table
from ..numerics.covariance import PIXELS_PER_BAND
from ..runtime.feedback import Feedback
from ..training.advice import MAIN_ADVICE, training_advice
from ..training.class_shape import Normality
from ..training.signatures import LARGE_PER_BAND, SUFFICIENT_PER_BAND, BandStatistics, Signatures, evenly_spaced
from .accuracy import training_matrix
from .charts import ACCENT, AMBER, GREY, RED, BandAxis, Chart, band_labels, class_key, short
from .document import Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FINDING_COLOURS = (RED, AMBER, GREY)
MAX_ROWS = 300
MAX_MATRIX_BANDS = 16
MAX_CLASSES = 24  # in a chart
MAX_HISTOGRAMS = 12
PANELS_PER_ROW = 3
SCATTER_POINTS = 1_500
HISTOGRAM_PIXELS = 20_000
SMOOTHED_BELOW = 1_000  # the histogram of a class with fewer pixels is smoothed
ELLIPSE_SHARE = 0.95
NO_PROBLEMS = "No problem was found. Classify the image, and then assess the map on independent reference data."
NORMALITY_CAPTION = (
    "With thousands of pixels, even a tiny departure from normality is significant. The rating therefore depends on "
    "the size of the departure, and not on p. Skew is on the same scale as the skewness of a single band: below 0.5 "
    "is good, and above 1 is poor. The tail ratio is the kurtosis divided by that of a normal distribution: within a "
    "factor of 1.2 is good, and beyond a factor of 1.5 is poor. A normal distribution has 1% of its pixels outside "
    "the 99% ellipsoid."
)


def signatures_report(signatures: Signatures, layer_name: str, image_name: str, feedback: Feedback) -> Report:
    advice = training_advice(signatures)
    figures = [
        ("Classes", f"{len(signatures.classes):,}"),
        ("Pixels", f"{len(signatures.samples):,}"),
        ("Independent bands", f"{len(signatures.used_bands):,}"),
    ]
    parts: list[Part] = [
        Heading("What to do"),
        Bullets(advice[:MAIN_ADVICE] or [NO_PROBLEMS], numbered=True),
        Heading("Classes"),
        Figures(figures),
        _class_table(signatures),
    ]
    if len(advice) > MAIN_ADVICE:
        parts += [Text("Less important problems:"), Bullets(advice[MAIN_ADVICE:MAX_ROWS])]
    for section in (_spectra, _suspect_polygons, _confusion, _normality, _statistics, _covariances):
        parts += section(signatures)
    return Report("Training data quality", f"Training data: {layer_name}. Image: {image_name}.", parts, feedback)


def comparison_charts(
    training: BandStatistics, validation: BandStatistics, samples: Samples, caption: str
) -> list[Chart]:
    """The training and validation spectra of each class that has both. `samples` gives the classes and bands."""
    classes = np.flatnonzero((training.counts > 0) & (validation.counts > 0))[:MAX_CLASSES]

    def draw(figure: Figure) -> None:
        panels, bands = _panels(figure, len(classes)), BandAxis.of(samples)
        for axes, position in zip(panels, classes):
            bands.draw(axes)
            for side, colour, label in ((training, ACCENT, "Training"), (validation, RED, "Validation")):
                bands.plot(axes, side.means[position], colour, side.deviations[position], lw=1.2, label=label)
            axes.set_title(short(samples.legend.names[position]))
        panels[0].legend()

    return [Chart(draw, caption, _panels_size(len(classes), 2.4))] if len(classes) else []


def _class_table(signatures: Signatures) -> TableView:
    rows = []
    for each in signatures.classes:
        pixels = len(each.members)
        per_band = pixels / len(signatures.used_bands)
        normality = each.normality.rating if each.normality else "not tested"
        subclasses = "none found" if each.minor_subclass is None else "two or more"
        rows.append([each.name, pixels, each.polygons, each.groups, per_band, each.size, normality, subclasses])
    features = "Polygons" if signatures.samples.from_areas else "Features"
    columns = ["Class", "Pixels", features, "Groups", "Pixels per band", "Sample size", "Normality", "Subclasses"]
    caption = (
        "The last four columns matter only for classifiers that fit a normal distribution, such as maximum "
        f"likelihood. With fewer than {PIXELS_PER_BAND} pixels per band the sample is too small, and the classifier "
        "shrinks the class's covariance matrix towards the pooled one. "
        f"{SUFFICIENT_PER_BAND} pixels per band are sufficient to estimate a covariance matrix. With "
        f"{LARGE_PER_BAND} or more, the sample is large."
    )
    return TableView(Table(columns, rows), caption, ["", "", "", "", ",.1f"], signatures.samples.legend.colours)


def _spectra(signatures: Signatures) -> list[Part]:
    parts: list[Part] = [Heading("Spectra")]
    if len(signatures.classes) > MAX_CLASSES:
        parts.append(Text(f"The charts show only the first {MAX_CLASSES} classes."))
    parts.append(_profiles(signatures))
    if signatures.scatter_pairs:
        parts.append(_scatter_plots(signatures))
    return [*parts, _histograms(signatures)]


def _suspect_polygons(signatures: Signatures) -> list[Part]:
    if not signatures.samples.from_areas:
        return []
    rows = signatures.suspect_table().rows[:MAX_ROWS]
    table = Table(["Feature id", "Class", "Pixels", "Resembles", "Distance ratio", "Finding"], rows)
    caption = (
        "The ratio is the polygon's spectral distance from the nearest polygons of its own class, divided by its "
        "distance from those of the other class. To see the polygons in QGIS, save the output 'Suspect polygons'."
    )
    found = TableView(table, caption, ["d", "", "", "", ".1f"]) if rows else Text("No such polygon was found.")
    return [Heading("Polygons that resemble another class"), found]


def _confusion(signatures: Signatures) -> list[Part]:
    heading, confusion = Heading("Confusion between classes"), signatures.confusion
    if signatures.samples.leakage:
        return [heading, Text(f"No accuracy is given. {signatures.samples.leakage}")]
    if confusion is None:
        return []
    rows = [
        [each.title, each.matrix.overall_accuracy, each.matrix.mean_class_accuracy] for each in signatures.validations
    ]
    table = TableView(Table(["Classifier", "Overall accuracy", "Mean class accuracy"], rows), "", ["", ".1%", ".1%"])
    text = (
        "Each classifier was cross-validated by group, on single pixels. These figures describe the training areas and "
        "not the map. The error matrix is that of the first classifier."
    )
    if confusion.total < len(signatures.samples):
        text += f" A random subsample of {confusion.total:,} pixels was used."
    if any(each.groups == 1 for each in signatures.classes):
        text += " A class with only one group had to be split spatially, so its accuracy is optimistic."
    return [heading, Text(text), table, training_matrix(confusion)]


def _normality(signatures: Signatures) -> list[Part]:
    heading = Heading("Normality of each class")
    rows = [[each.name, *_normality_cells(each.normality)] for each in signatures.classes if each.normality]
    if not rows:
        return [heading, Text("No class has enough different pixel values to be tested.")]
    columns = ["Class", "Normality", "Skew", "Tail ratio", "Outside 99% ellipsoid"]
    columns += ["Mardia's skewness", "p", "Mardia's kurtosis", "p"]
    table = TableView(Table(columns, rows), NORMALITY_CAPTION, ["", "", ".2f", ".2f", ".1%", ".2f", "", ".1f"])
    return [heading, table, *_quantile_plots(signatures)]


def _normality_cells(normality: Normality) -> list[object]:
    cells: list[object] = [normality.rating, normality.skew_size, normality.tail_ratio, normality.beyond]
    for measure, p in ((normality.skewness, normality.skewness_p), (normality.kurtosis, normality.kurtosis_p)):
        cells += [measure, "<0.001" if p < 0.001 else f"{p:.3f}"]
    return cells


def _statistics(signatures: Signatures) -> list[Part]:
    samples, training, reference = signatures.samples, signatures.training, signatures.reference
    parts: list[Part] = [Heading("Means and standard deviations")]
    figures, notes = {"Mean": training.means, "Standard deviation": training.deviations}, []
    if reference is not None:
        caption = "Class means. The shading is one standard deviation on either side."
        parts = [Heading("Training and validation pixels compared")]
        parts += comparison_charts(training, reference, samples, caption)
        figures = {
            "Training mean": training.means,
            "Validation mean": reference.means,
            "Training SD": training.deviations,
            "Validation SD": reference.deviations,
            "Shift": training.shifts(reference),
        }
        notes = ["SD is the standard deviation. Shift is the difference of the means, divided by the validation SD."]
    cells = np.stack(list(figures.values()), axis=-1).tolist()
    rows = []
    for name, by_band in zip(samples.legend.names, cells):
        rows += [[name, band, *row] for band, row in zip(samples.band_names, by_band)]
    if len(rows) > MAX_ROWS:
        notes.append(f"Only the first {MAX_ROWS} rows are shown. The output table has all rows.")
    formats = ["", "", *("+.2f" if column == "Shift" else ".5g" for column in figures)]
    return [*parts, TableView(Table(["Class", "Band", *figures], rows[:MAX_ROWS]), " ".join(notes), formats)]


def _covariances(signatures: Signatures) -> list[Part]:
    heading, bands = Heading("Covariances"), band_labels(signatures.samples.band_names)
    if len(bands) > MAX_MATRIX_BANDS:
        return [heading, Text("There are too many bands to show the covariances here. See the output table.")]
    parts: list[Part] = [heading, Text("These are sample covariances (divided by n - 1). Shading shows correlation.")]
    classes = zip(signatures.classes[:MAX_CLASSES], signatures.statistics.covariances, signatures.training.deviations)
    for each, covariance, deviations in classes:
        cells = np.where(np.isnan(deviations), np.nan, covariance).tolist()
        table = Table(["Band", *bands], [[band, *row] for band, row in zip(bands, cells)])
        parts.append(Matrix(table, covariance / np.outer(deviations, deviations), "", each.name))
    return parts


def _profiles(signatures: Signatures) -> Chart:
    training, legend = signatures.training, signatures.samples.legend

    def draw(figure: Figure) -> None:
        axes, bands = figure.subplots(), BandAxis.of(signatures.samples)
        bands.draw(axes)
        for mean, deviation, colour in zip(training.means[:MAX_CLASSES], training.deviations, legend.colours):
            bands.plot(axes, mean, colour, deviation)
        axes.set_ylabel("Pixel value")
        axes.grid(axis="y")
        class_key(axes, legend, MAX_CLASSES)

    height = max(3.8, 0.21 * min(len(legend), MAX_CLASSES) + 0.8)
    return Chart(draw, "Class means. The shading is one standard deviation on either side.", (9, height))


def _histograms(signatures: Signatures) -> Chart:
    labels = band_labels(signatures.samples.band_names, 28)
    bands = evenly_spaced(len(labels), MAX_HISTOGRAMS)

    def draw(figure: Figure) -> None:
        classes = _plotted_values(signatures, HISTOGRAM_PIXELS)
        for axes, band in zip(_panels(figure, len(bands)), bands):
            edges = _bin_edges([values[:, band] for values in classes])
            for values, colour in zip(classes, signatures.samples.legend.colours):
                counts = np.histogram(values[:, band], edges)[0]
                counts = np.convolve(counts, [1, 2, 1], "same") if len(values) < SMOOTHED_BELOW else counts
                axes.plot((edges[:-1] + edges[1:]) / 2, counts / max(counts.max(), 1), color=colour, lw=1.2)
            axes.set(title=labels[band], yticks=[])

    caption = "Histograms, each scaled to the same height. Two peaks in one class indicate two spectral subclasses."
    return Chart(draw, caption, _panels_size(len(bands), 1.7))


def _bin_edges(classes: list[np.ndarray]) -> np.ndarray:
    """The bin width is a multiple of the step between stored values. Otherwise bins would alternate in height."""
    tails = np.array([0.005, 0.995])
    low, high = np.transpose([np.sort(values)[np.rint(tails * (len(values) - 1)).astype(int)] for values in classes])
    gaps = np.diff(np.unique(np.concatenate(classes)))
    step = gaps.min() if len(gaps) else 1.0
    width = step * max(1, np.ceil((high.max() - low.min()) / 50 / step))
    return low.min() - step / 2 + width * np.arange(-2, (high.max() - low.min()) // width + 4)


def _scatter_plots(signatures: Signatures) -> Chart:
    pairs, labels = signatures.scatter_pairs, band_labels(signatures.samples.band_names, 28)
    angles = np.linspace(0, 2 * np.pi, 73)
    circle = math.sqrt(-2 * math.log(1 - ELLIPSE_SHARE)) * np.array([np.cos(angles), np.sin(angles)])

    def draw(figure: Figure) -> None:
        classes = _plotted_values(signatures, SCATTER_POINTS // min(len(signatures.classes), MAX_CLASSES))
        for axes, pair in zip(_panels(figure, len(pairs)), pairs):
            statistics = signatures.statistics.with_bands(pair)
            for position, (values, colour) in enumerate(zip(classes, signatures.samples.legend.colours)):
                variances, directions = np.linalg.eigh(statistics.covariances[position])
                ellipse = statistics.means[position][:, None] + directions * np.sqrt(variances.clip(0)) @ circle
                axes.plot(*values[:, pair].T, ".", color=colour, ms=3, alpha=0.5, mew=0)
                axes.plot(*ellipse, color=colour, lw=1.3)
            axes.set(xlabel=labels[pair[0]], ylabel=labels[pair[1]])

    caption = (
        "The first pair of bands separates the classes best, and each further pair adds the most separation. Each "
        f"ellipse contains {ELLIPSE_SHARE:.0%} of the class's normal distribution. The colours are the same as above."
    )
    return Chart(draw, caption, _panels_size(len(pairs), 3))


def _quantile_plots(signatures: Signatures) -> list[Chart]:
    classes = zip(signatures.classes[:MAX_CLASSES], signatures.samples.legend.colours)
    tested = [(each.name, each.normality.quantiles, colour) for each, colour in classes if each.normality]

    def draw(figure: Figure) -> None:
        for axes, (name, (expected, observed), colour) in zip(_panels(figure, len(tested)), tested):
            axes.plot([0, expected[-1]], [0, expected[-1]], color=GREY, lw=1)
            axes.plot(expected, observed, ".", color=colour, ms=5)
            axes.set(title=short(name), xlabel="Expected (chi-square)", ylabel="Observed")

    caption = (
        "Q-Q plots of squared Mahalanobis distances. A normal distribution follows the line. Points above the right "
        "end of the line indicate heavy tails."
    )
    return [Chart(draw, caption, _panels_size(len(tested), 2.3))] if tested else []


def _plotted_values(signatures: Signatures, maximum: int) -> list[np.ndarray]:
    """At most `maximum` random pixels of each class that is drawn."""
    generator, values = np.random.default_rng(0), signatures.samples.values
    return [values[thinned(each.members, maximum, generator)] for each in signatures.classes[:MAX_CLASSES]]


def _panels(figure: Figure, count: int) -> list[Axes]:
    columns = min(count, PANELS_PER_ROW)
    return [figure.add_subplot(math.ceil(count / columns), columns, number + 1) for number in range(count)]


def _panels_size(count: int, row_height: float) -> tuple[float, float]:
    return min(9.0, 1.5 + 3 * count), 0.3 + row_height * math.ceil(count / PANELS_PER_ROW)
