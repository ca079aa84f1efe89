"""Parts that the sections of several decision rules share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...classifiers.shared.rejection import squared_limits
from ...legend import Legend
from ...table import Table
from ..charts import Chart, band_axis, class_key
from ..document import Matrix, Part, TableView, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TICKS = 16
MOST_KEYS = 16
MOST_LINES = 300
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
    if len(legend) <= MOST_KEYS:
        class_key(figure.axes[0], legend, MOST_KEYS, 28)


def spectra_chart(
    spectra: np.ndarray, owners: np.ndarray, legend: Legend, band_names: Sequence[str], caption: str
) -> Chart:
    """A line for each of the (n, bands) spectra, in its class's colour."""
    step = -(-len(spectra) // MOST_LINES)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        places = band_axis(axes, band_names, MOST_TICKS, 14)
        for spectrum, owner in zip(spectra[::step], owners[::step]):
            axes.plot(places, spectrum, color=legend.colours[owner], marker="." if len(places) <= MOST_TICKS else "")
        axes.grid(axis="y")
        add_class_key(figure, legend)

    return Chart(draw, caption if step == 1 else f"{caption} One in {step} is drawn.")
