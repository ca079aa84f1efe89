"""The health report on training data.

The charts of the health report.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.samples import thinned
from ..data.tables import Table
from ..runtime.feedback import Feedback
from ..training.advice import training_advice
from ..training.signatures import AMPLE_PER_BAND, PIXELS_PER_BAND, BandStatistics, Signatures, informative_pairs
from .accuracy import training_matrix
from .charts import ACCENT, Chart, band_axis, class_key, short
from .document import Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


SHORT_LIST = 6
MAX_MATRIX_BANDS = 16
MAX_ROWS = 300
ALL_WELL = "No fault was found. Classify, then assess the map on independent reference data."
SHAPE_NOTE = (
    "Thousands of pixels fail any test, so the verdict goes by size and not by p. Skew is on the scale of one band's "
    "skewness: under 0.5 is close, and over 1 is far. Tails is kurtosis over a Gaussian's: within a factor of 1.2 is "
    "close, and beyond 1.5 is far. A Gaussian has 1% of its pixels outside the 99% ellipsoid."
)

MAX_CLASSES = 24
MAX_HISTOGRAMS = 12
SCATTER_POINTS = 1_500
HISTOGRAM_PIXELS = 20_000
JAGGED_PIXELS = 1_000  # a smaller class's histogram is smoothed
ELLIPSE_SHARE = 0.95
ACROSS = 3
REFERENCE_COLOUR = "#d1392e"


def signatures_report(signatures: Signatures, layer_name: str, image_name: str, feedback: Feedback) -> Report:
    samples, items = signatures.samples, training_advice(signatures)
    figures = [
        ("Classes", len(signatures.classes)),
        ("Pixels", len(samples)),
        ("Independent bands", len(signatures.used_bands)),
    ]
    pairs = informative_pairs(signatures.statistics, signatures.used_bands, ACROSS, feedback)
    rest: list[Part] = [Text("Of less importance:"), Bullets(items[SHORT_LIST:MAX_ROWS])]
    parts: list[Part] = [
        Heading("What to do"),
        Bullets(items[:SHORT_LIST] or [ALL_WELL], numbered=True),
        Heading("Classes"),
        Figures([(label, f"{count:,}") for label, count in figures]),
        _classes(signatures),
        *(rest if items[SHORT_LIST:] else []),
        Heading("Spectra"),
        *([Text(f"Charts show the first {MAX_CLASSES} classes.")] if signatures.classes[MAX_CLASSES:] else []),
        profiles(signatures),
        *([scatter_plots(signatures, pairs)] if pairs else []),
        histograms(signatures),
        *_lookalikes(signatures),
        *_confusion(signatures),
        *_shapes(signatures),
        *_statistics(signatures),
        *_covariances(signatures),
    ]
    return Report("Training data health", f"Training data: {layer_name}. Image: {image_name}.", parts, feedback)


def _classes(signatures: Signatures) -> TableView:
    bands, rows = len(signatures.used_bands), []
    for each in signatures.classes:
        shape = each.normality.verdict if each.normality else "untested"
        count, modes = len(each.members), "several" if each.split else "one found"
        rows.append([each.name, count, each.polygons, each.groups, count / bands, each.size, shape, modes])
    features = "Polygons" if signatures.samples.from_areas else "Features"
    table = Table(["Class", "Pixels", features, "Groups", "Pixels per band", "Size", "Gaussian", "Modes"], rows)
    caption = f"{PIXELS_PER_BAND} pixels per band are enough for a covariance, and {AMPLE_PER_BAND} are ample."
    return TableView(table, caption, ["", "", "", "", ",.1f"], signatures.samples.legend.colours)


def _lookalikes(signatures: Signatures) -> list[Part]:
    if not signatures.samples.from_areas:
        return []
    names, rows = signatures.samples.legend.names, []
    for each in signatures.lookalikes[:MAX_ROWS]:
        verdict = "probably mislabelled" if each.sure else "check it" if each.typical else "unlike any class"
        rows.append([each.feature_id, names[each.own], len(each.members), names[each.other], each.share, verdict])
    table = Table(["Feature id", "Class", "Pixels", "Looks like", "Share", "Verdict"], rows)
    caption = "Each polygon was classified by maximum likelihood with itself left out. Select one in QGIS with $id."
    found = TableView(table, caption, ["d", "", "", "", ".0%"]) if rows else Text("None was found.")
    return [Heading("Polygons that look like another class"), found]


def _confusion(signatures: Signatures) -> list[Part]:
    if signatures.samples.leakage:
        return [Heading("Confusion between classes"), Text(f"No accuracy is given. {signatures.samples.leakage}")]
    if signatures.confusion is None:
        return []
    lone = any(each.groups == 1 for each in signatures.classes)
    text = (
        f"Maximum likelihood recognises {signatures.confusion.overall_accuracy:.1%} of the pixels of groups that it "
        f"was not trained on, and its mean class accuracy is {signatures.confusion.mean_class_accuracy:.1%}. "
        "These figures describe the training areas and not the map."
    )
    caveat = " A class of one group had to be split in space, so its figure is optimistic." if lone else ""
    return [Heading("Confusion between classes"), Text(text + caveat), training_matrix(signatures.confusion)]


def _shapes(signatures: Signatures) -> list[Part]:
    tested = [(each.name, each.normality) for each in signatures.classes if each.normality]
    rows = [
        [
            name,
            n.verdict,
            n.skew_size,
            n.tail_ratio,
            n.beyond,
            n.skewness,
            _p(n.skewness_p),
            n.kurtosis,
            _p(n.kurtosis_p),
        ]
        for name, n in tested
    ]
    columns = ["Class", "Verdict", "Skew", "Tails", "Outside 99%", "Mardia's skewness", "p", "Mardia's kurtosis", "p"]
    table = TableView(Table(columns, rows), SHAPE_NOTE, ["", "", ".2f", ".2f", ".1%", ".2f", "", ".1f"])
    found = table if rows else Text("No class has enough different pixels to tell.")
    return [Heading("Is each class one Gaussian?"), found, *quantile_plots(signatures)]


def _p(probability: float) -> str:
    return "<0.001" if probability < 0.001 else f"{probability:.3f}"


def _statistics(signatures: Signatures) -> list[Part]:
    names, bands = signatures.samples.legend.names, signatures.samples.band_names
    training, reference = signatures.training, signatures.reference
    if reference is None:
        figures, columns, drawn = [training.means, training.deviations], ["Mean", "Deviation"], []
    else:
        figures = [
            training.means,
            reference.means,
            training.deviations,
            reference.deviations,
            training.shifts(reference),
        ]
        columns = ["Training mean", "Validation mean", "Training deviation", "Validation deviation", "Shift"]
        drawn = side_by_side(training, reference, names, bands, "Means, with one deviation on either side.")
    cells = np.stack(figures, axis=-1).tolist()
    rows = [[name, band, *row] for name, by_band in zip(names, cells) for band, row in zip(bands, by_band)]
    notes = ["Shift is the difference of the means, in validation deviations."] if reference else []
    notes += [f"These are the first {MAX_ROWS} rows, and the output table has all."] if rows[MAX_ROWS:] else []
    formats = ["", "", *[".5g"] * min(len(columns), 4), "+.2f"]
    table = TableView(Table(["Class", "Band", *columns], rows[:MAX_ROWS]), " ".join(notes), formats)
    return [Heading("Training against validation" if reference else "Means and deviations"), *drawn, table]


def _covariances(signatures: Signatures) -> list[Part]:
    bands = signatures.samples.band_names
    if len(bands) > MAX_MATRIX_BANDS:
        return [Heading("Covariances"), Text("There are too many bands to show. See the output table.")]
    parts: list[Part] = [Heading("Covariances"), Text("They divide by n - 1. Shading is the correlation.")]
    classes = zip(signatures.classes[:MAX_CLASSES], signatures.statistics.covariances)
    for (each, covariance), deviations in zip(classes, signatures.training.deviations):
        cells = np.where(np.isnan(deviations), np.nan, covariance).tolist()
        table = Table(["Band", *bands], [[band, *row] for band, row in zip(bands, cells)])
        parts.append(Matrix(table, covariance / np.outer(deviations, deviations), "", each.name))
    return parts


def _panels(figure: Figure, count: int) -> list[Axes]:
    across = min(count, ACROSS)
    return [figure.add_subplot(math.ceil(count / across), across, number + 1) for number in range(count)]


def _panels_size(count: int, height: float = 2.1) -> tuple[float, float]:
    return min(9.0, 1.5 + 3 * count), 0.3 + height * math.ceil(count / ACROSS)


def _shown(signatures: Signatures, maximum: int) -> list[tuple[int, np.ndarray, str]]:
    """Each class's position, some of its values, and its colour."""
    generator, samples = np.random.default_rng(0), signatures.samples
    classes = enumerate(zip(signatures.classes[:MAX_CLASSES], samples.legend.colours))
    return [(at, samples.values[thinned(each.members, maximum, generator)], colour) for at, (each, colour) in classes]


def profiles(signatures: Signatures) -> Chart:
    def draw(figure: Figure) -> None:
        axes, training = figure.subplots(), signatures.training
        places = band_axis(axes, signatures.samples.band_names, 16)
        for mean, deviation, colour in zip(
            training.means[:MAX_CLASSES], training.deviations, signatures.samples.legend.colours
        ):
            axes.plot(places, mean, "o-", color=colour, ms=3)
            axes.fill_between(places, mean - deviation, mean + deviation, color=colour, alpha=0.14, lw=0)
        axes.grid(axis="y")
        class_key(axes, signatures.samples.legend, MAX_CLASSES)

    height = max(3.8, 0.21 * min(len(signatures.classes), MAX_CLASSES) + 0.8)
    return Chart(draw, "Each class's mean, with one standard deviation on either side.", (9, height))


def histograms(signatures: Signatures) -> Chart:
    names = signatures.samples.band_names
    bands = np.unique(np.linspace(0, len(names) - 1, MAX_HISTOGRAMS).round().astype(int))

    def draw(figure: Figure) -> None:
        shown = _shown(signatures, HISTOGRAM_PIXELS)
        for axes, band in zip(_panels(figure, len(bands)), bands):
            edges = _bin_edges([values[:, band] for _, values, _ in shown])
            for _, values, colour in shown:
                counts = np.histogram(values[:, band], edges)[0]
                counts = np.convolve(counts, [1, 2, 1], "same") if len(values) < JAGGED_PIXELS else counts
                axes.plot((edges[:-1] + edges[1:]) / 2, counts / max(counts.max(), 1), color=colour, lw=1.2)
            axes.set(title=short(names[band]), yticks=[])

    return Chart(
        draw, "Histograms, each scaled to its own peak. Two humps mean two looks.", _panels_size(len(bands), 1.7)
    )


def _bin_edges(classes: list[np.ndarray]) -> np.ndarray:
    """A bin spans a whole number of stored steps, or whole numbers would look like a comb."""
    tails = np.array([0.005, 0.995])
    low, high = np.transpose([np.sort(values)[np.rint(tails * (len(values) - 1)).astype(int)] for values in classes])
    gaps = np.diff(np.unique(np.concatenate(classes)))
    step = gaps.min() if len(gaps) else 1.0
    width = step * max(1, np.ceil((high.max() - low.min()) / 50 / step))
    return low.min() - step / 2 + width * np.arange(-2, (high.max() - low.min()) // width + 4)


def scatter_plots(signatures: Signatures, pairs: list[np.ndarray]) -> Chart:
    turn = np.linspace(0, 2 * np.pi, 73)
    circle = math.sqrt(-2 * math.log(1 - ELLIPSE_SHARE)) * np.array([np.cos(turn), np.sin(turn)])

    def draw(figure: Figure) -> None:
        shown, names = (
            _shown(signatures, SCATTER_POINTS // len(signatures.classes[:MAX_CLASSES])),
            signatures.samples.band_names,
        )
        for axes, pair in zip(_panels(figure, len(pairs)), pairs):
            statistics = signatures.statistics.with_bands(pair)
            for position, values, colour in shown:
                variances, directions = np.linalg.eigh(statistics.covariances[position])
                outline = statistics.means[position][:, None] + directions * np.sqrt(variances.clip(0)) @ circle
                axes.plot(*values[:, pair].T, ".", color=colour, ms=3, alpha=0.5, mew=0)
                axes.plot(*outline, color=colour, lw=1.3)
            axes.set(xlabel=short(names[pair[0]]), ylabel=short(names[pair[1]]))

    caption = (
        f"The band pairs that separate the classes best, each adding to those before it. An ellipse holds "
        f"{ELLIPSE_SHARE:.0%} of the class's Gaussian. Colours are as in the spectra."
    )
    return Chart(draw, caption, _panels_size(len(pairs), 3))


def quantile_plots(signatures: Signatures) -> list[Chart]:
    classes = zip(signatures.classes[:MAX_CLASSES], signatures.samples.legend.colours)
    tested = [(each.name, each.normality.quantiles, colour) for each, colour in classes if each.normality]

    def draw(figure: Figure) -> None:
        for axes, (name, (expected, observed), colour) in zip(_panels(figure, len(tested)), tested):
            axes.plot([0, expected[-1]], [0, expected[-1]], color="#8793a1", lw=1)
            axes.plot(expected, observed, ".", color=colour, ms=5)
            axes.set(title=short(name), xlabel="Chi-square", ylabel="Observed")

    caption = "Squared Mahalanobis distances. A Gaussian follows the line, and points above its end are heavy tails."
    return [Chart(draw, caption, _panels_size(len(tested)))] if tested else []


def side_by_side(
    training: BandStatistics, validation: BandStatistics, names: Sequence[str], bands: Sequence[str], caption: str
) -> list[Chart]:
    both = np.flatnonzero((training.counts > 0) & (validation.counts > 0))[:MAX_CLASSES]

    def draw(figure: Figure) -> None:
        panels = _panels(figure, len(both))
        for axes, position in zip(panels, both):
            places = band_axis(axes, bands, 6)
            for side, colour, label in ((training, ACCENT, "Training"), (validation, REFERENCE_COLOUR, "Validation")):
                mean, deviation = side.means[position], side.deviations[position]
                axes.plot(places, mean, "o-", color=colour, ms=2.5, lw=1.2, label=label)
                axes.fill_between(places, mean - deviation, mean + deviation, color=colour, alpha=0.14, lw=0)
            axes.set_title(short(names[position]))
        panels[0].legend()

    return [Chart(draw, caption, _panels_size(len(both)))] if len(both) else []
