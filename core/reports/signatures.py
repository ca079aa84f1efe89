"""The health report on training data."""

from __future__ import annotations

import numpy as np

from ..feedback import Feedback
from ..table import Table
from ..training.advice import training_advice
from ..training.band_pairs import telling_pairs
from ..training.signatures import AMPLE_PER_BAND, PIXELS_PER_BAND, Signatures
from . import signature_charts as charts
from .accuracy import training_matrix
from .document import Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text

SHORT_LIST = 6
MOST_MATRIX_BANDS = 16
MOST_ROWS = 300
ALL_WELL = "No fault was found. Classify, then assess the map on independent reference data."
SHAPE_NOTE = (
    "Thousands of pixels fail any test, so the verdict goes by size and not by p. Skew is on the scale of one band's "
    "skewness: under 0.5 is close, and over 1 is far. Tails is kurtosis over a Gaussian's: within a factor of 1.2 is "
    "close, and beyond 1.5 is far. A Gaussian has 1% of its pixels outside the 99% ellipsoid."
)


def signatures_report(signatures: Signatures, layer_name: str, image_name: str, feedback: Feedback) -> Report:
    samples, items = signatures.samples, training_advice(signatures)
    figures = [
        ("Classes", len(signatures.classes)),
        ("Pixels", len(samples)),
        ("Independent bands", len(signatures.used_bands)),
    ]
    pairs = telling_pairs(signatures.statistics, signatures.used_bands, charts.ACROSS, feedback)
    rest: list[Part] = [Text("Of less importance:"), Bullets(items[SHORT_LIST:MOST_ROWS])]
    parts: list[Part] = [
        Heading("What to do"),
        Bullets(items[:SHORT_LIST] or [ALL_WELL], numbered=True),
        Heading("Classes"),
        Figures([(label, f"{count:,}") for label, count in figures]),
        _classes(signatures),
        *(rest if items[SHORT_LIST:] else []),
        Heading("Spectra"),
        *(
            [Text(f"Charts show the first {charts.MOST_CLASSES} classes.")]
            if signatures.classes[charts.MOST_CLASSES :]
            else []
        ),
        charts.profiles(signatures),
        *([charts.scatter_plots(signatures, pairs)] if pairs else []),
        charts.histograms(signatures),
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
    for each in signatures.lookalikes[:MOST_ROWS]:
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
    return [Heading("Is each class one Gaussian?"), found, *charts.quantile_plots(signatures)]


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
        drawn = charts.side_by_side(training, reference, names, bands, "Means, with one deviation on either side.")
    cells = np.stack(figures, axis=-1).tolist()
    rows = [[name, band, *row] for name, by_band in zip(names, cells) for band, row in zip(bands, by_band)]
    notes = ["Shift is the difference of the means, in validation deviations."] if reference else []
    notes += [f"These are the first {MOST_ROWS} rows, and the output table has all."] if rows[MOST_ROWS:] else []
    formats = ["", "", *[".5g"] * min(len(columns), 4), "+.2f"]
    table = TableView(Table(["Class", "Band", *columns], rows[:MOST_ROWS]), " ".join(notes), formats)
    return [Heading("Training against validation" if reference else "Means and deviations"), *drawn, table]


def _covariances(signatures: Signatures) -> list[Part]:
    bands = signatures.samples.band_names
    if len(bands) > MOST_MATRIX_BANDS:
        return [Heading("Covariances"), Text("There are too many bands to show. See the output table.")]
    parts: list[Part] = [Heading("Covariances"), Text("They divide by n - 1. Shading is the correlation.")]
    classes = zip(signatures.classes[: charts.MOST_CLASSES], signatures.statistics.covariances)
    for (each, covariance), deviations in zip(classes, signatures.training.deviations):
        cells = np.where(np.isnan(deviations), np.nan, covariance).tolist()
        table = Table(["Band", *bands], [[band, *row] for band, row in zip(bands, cells)])
        parts.append(Matrix(table, covariance / np.outer(deviations, deviations), "", each.name))
    return parts
