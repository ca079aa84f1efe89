"""The report section of k-means."""

from __future__ import annotations

import numpy as np

from ...data.legend import Legend
from ...data.tables import Table
from ...estimators.kmeans import KMeans
from ...runtime.errors import listed
from ..charts import MAX_DRAWN, BandAxis, of_the_first
from ..document import Heading, Matrix, Part, TableView, Text
from . import method_section
from .rules import spectra_chart

NEXT_STEP = (
    "A cluster is a group of similar spectra, and not yet a land-cover class. Compare the map with the image, and name "
    "the clusters with 'Merge classes'. Or run K-means again with training areas, which then name the clusters."
)
NAMED = (
    "Each cluster is named after the class that has the most training pixels in it. The accuracy tools count a cluster "
    "as its class. For a map of the classes, run 'Merge classes' with an empty table."
)


@method_section.register(KMeans)
def _clusters(method: KMeans, bands: BandAxis, diagnostics: None) -> list[Part]:
    legend, is_standardised = method.legend_, not np.isin(method.weights_, (0, 1)).all()  # a repeated band has 0
    rule = (
        f"A pixel is assigned to the cluster whose centre is nearest. Distances are in "
        f"{'standard deviations' if is_standardised else 'the units of the bands'}. The clusters are numbered from the "
        f"darkest to the brightest. The mean squared distance to the centres (the inertia per pixel) is "
        f"{method.mean_square_:.6g}. The random seed was {method.seed}."
    )
    rows = list(zip(legend.names, method.shares_, np.sqrt(method.variances_)))
    table = Table(["Cluster", "Share of the sample", "RMS distance to the centre"], rows)
    caption = "The sample is the pixels in which the clusters were found. A wide cluster may hold several classes."
    centres, shown = method.centres_, "The centre of each cluster."
    if is_standardised:
        centres = (centres - method.shares_ @ centres) * method.weights_
        shown = "The centre of each cluster, in standard deviations from the mean of the band."
    return [
        Heading("Clusters"),
        Text(rule),
        TableView(table, caption, ["", ".2%"], legend.colours),
        spectra_chart(centres, np.arange(len(legend)), legend, bands, shown),
        Heading("Names"),
        *(_names(method, legend.classes) if legend.classes else [Text(NEXT_STEP)]),
    ]


def _names(method: KMeans, classes: Legend) -> list[Part]:
    uncovered = "Every cluster is covered by a training class."
    if method.uncovered_:
        uncovered = f"No training class covers these clusters: {listed(method.uncovered_, len(method.legend_))}."
    counts = method.overlap_[:, :MAX_DRAWN]
    rows = [(name, *row) for name, row in zip(method.legend_.names, counts.tolist())]
    shades = counts / np.maximum(method.overlap_.sum(axis=1, keepdims=True), 1)
    caption = f"The training pixels in each cluster. This is not an accuracy.{of_the_first(len(classes))}"
    table = Table(["Cluster", *classes.names[:MAX_DRAWN]], rows)
    return [Text(NAMED), Text(uncovered), Matrix(table, shades, "Cluster", "Training class", caption)]
