"""Reports on new bands: principal and canonical components, spectral indices and local statistics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from ..data.samples import Samples
from ..data.tables import Table
from ..estimators.model import Model
from ..estimators.projection import PrincipalComponents, Projection
from ..numerics.covariance import means_and_deviations
from ..runtime.feedback import Feedback
from .charts import ACCENT, MAX_DRAWN, BandAxis, Chart, of_the_first, short
from .document import Bullets, Figures, Heading, Matrix, Part, Report, TableView, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


SHOWN_COMPONENTS = 12  # as columns of a table
SCREE_COMPONENTS = 30
POINTS_PER_CLASS = 200
NAMED_CLASSES = 16
LOADING_COLOURS = (ACCENT, "#d1392e", "#3a8f4b")  # of the components whose loadings are plotted


def transform_report(model: Model, image_name: str, samples: Samples | None, feedback: Feedback) -> Report:
    method = cast(Projection, model.method)
    measure = "variance" if isinstance(method, PrincipalComponents) else "separation"
    figures = [
        ("Bands", str(len(model.bands))),
        ("Components kept", f"{len(method.axes_)} of {len(method.eigenvalues_)}"),
        (f"Share of {measure} kept", f"{method.shares_[: len(method.axes_)].sum():.2%}"),
    ]
    parts = [Figures(figures), *_eigenvalues(method, measure)]
    if samples is not None:
        parts += _classes(method, samples.present())
    bands = BandAxis([band.name for band in model.bands], [band.info.wavelength for band in model.bands])
    parts += _loadings(method, bands)
    return Report(method.title, f"Image: {image_name}", parts, feedback)


def derived_bands_report(
    title: str, image_name: str, summary: Table, notes: Sequence[str], feedback: Feedback
) -> Report:
    """`summary` has one row per new band: its name, number, definition, valid pixels, minimum, mean and maximum."""
    kept = summary.column("Number")[0] - 1
    figures = Figures([("New bands", str(len(summary.rows))), ("Bands kept from the image", str(kept))])
    parts: list[Part] = [figures, Heading("New bands"), TableView(summary, formats=[""] * 4 + [".6g"] * 3)]
    if notes:
        parts += [Heading("Bands used"), Bullets(notes)]
    return Report(title, f"Image: {image_name}", parts, feedback)


def _eigenvalues(method: Projection, measure: str) -> list[Part]:
    numbers = range(1, len(method.eigenvalues_) + 1)
    names = [f"{method.prefix}{number}" for number in numbers]
    kept = ["yes" if number <= len(method.axes_) else "no" for number in numbers]
    rows = list(zip(names, method.eigenvalues_, method.shares_, np.cumsum(method.shares_), kept))
    table = Table(["Component", "Eigenvalue", f"Share of {measure}", "Cumulative", "Kept"], rows)
    meaning = (
        f"An eigenvalue of the {method.matrix} matrix is the variance of its component."
        if isinstance(method, PrincipalComponents)
        else "An eigenvalue is the component's sum of squares between the classes, divided by that within the classes."
    )
    scree = _scree(100 * method.shares_[:SCREE_COMPONENTS], len(method.axes_), measure)
    return [Heading("Components"), Text(meaning), scree, TableView(table, formats=["", ".6g", ".2%", ".2%"])]


def _scree(percentages: np.ndarray, kept: int, measure: str) -> Chart:
    numbers = np.arange(1, len(percentages) + 1)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.bar(numbers, percentages, color=[ACCENT if number <= kept else "#b8c0c8" for number in numbers])
        axes.plot(numbers, np.cumsum(percentages), "o-", color="#333333", markersize=3, linewidth=1)
        axes.set(xlabel="Component", ylabel=f"Share of {measure}, %", xticks=numbers, ylim=(0, 104))
        axes.grid(axis="y")

    return Chart(draw, "Scree plot. The blue components were kept, and the line is the cumulative share.")


def _loadings(method: Projection, bands: BandAxis) -> list[Part]:
    names, loadings = method.component_names[:SHOWN_COMPONENTS], method.loadings_[:SHOWN_COMPONENTS].T
    table = Table(["Band", *names], [(name, *row) for name, row in zip(bands.names, loadings)])
    caption = "The correlation of each band with each component: blue is positive, and red is negative."
    rows = list(zip(bands.names, method.centre_, *method.axes_[:SHOWN_COMPONENTS]))

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        bands.draw(axes)
        for name, values, colour in zip(names, method.loadings_, LOADING_COLOURS):
            bands.plot(axes, values, colour, label=name)
        axes.set(ylabel="Correlation with the component", ylim=(-1.05, 1.05))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return [
        Heading("Loadings"),
        Chart(draw, "The loadings of the first components."),
        Matrix(table, loadings, "Band", "Component", caption, ".2f"),
        Heading("Weights"),
        Text("A component is weight x (value - mean), summed over all bands."),
        TableView(Table(["Band", "Mean", *names], rows), formats=["", ".6g"]),
    ]


def _classes(method: Projection, samples: Samples) -> list[Part]:
    legend, members = samples.legend, samples.members()
    means = method.transform(means_and_deviations(samples.values, members)[0])[:, :SHOWN_COMPONENTS]
    table = Table(["Class", *method.component_names[:SHOWN_COMPONENTS]], list(zip(legend.names, *means.T)))
    caption = "Class means, in units of the pooled standard deviation within classes."
    scatters = [
        method.transform(samples.values[each[:: len(each) // POINTS_PER_CLASS + 1]]) for each in members[:MAX_DRAWN]
    ]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        one_axis = len(method.axes_) == 1
        for position, (points, colour, name) in enumerate(zip(scatters, legend.colours, legend.names)):
            heights = np.full(len(points), -position) if one_axis else points[:, 1]
            axes.scatter(points[:, 0], heights, s=9, color=colour, alpha=0.7, linewidths=0)
            if len(legend) <= NAMED_CLASSES:
                axes.text(points[:, 0].mean(), heights.max(), short(name), ha="center", va="bottom")
        axes.set_xlabel(method.component_names[0])
        axes.set_ylabel("" if one_axis else method.component_names[1])
        axes.tick_params(left=not one_axis, labelleft=not one_axis)

    return [
        Heading("Classes"),
        Chart(draw, "Training pixels on the first components." + of_the_first(len(legend)), (7.5, 4.4)),
        TableView(table, caption, ["", *[".2f"] * SHOWN_COMPONENTS], legend.colours),
    ]
