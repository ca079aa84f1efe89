"""The charts of the health report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..thinning import thinned
from ..training.comparison import BandStatistics
from ..training.signatures import Signatures
from .charts import ACCENT, Chart, band_axis, class_key, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CLASSES = 24
MOST_HISTOGRAMS = 12
SCATTER_POINTS = 1_500
HISTOGRAM_PIXELS = 20_000
JAGGED_PIXELS = 1_000  # a smaller class's histogram is smoothed
ELLIPSE_SHARE = 0.95
ACROSS = 3
REFERENCE_COLOUR = "#d1392e"


def _panels(figure: Figure, count: int) -> list[Axes]:
    across = min(count, ACROSS)
    return [figure.add_subplot(math.ceil(count / across), across, number + 1) for number in range(count)]


def _panels_size(count: int, height: float = 2.1) -> tuple[float, float]:
    return min(9.0, 1.5 + 3 * count), 0.3 + height * math.ceil(count / ACROSS)


def _shown(signatures: Signatures, most: int) -> list[tuple[int, np.ndarray, str]]:
    """Each class's position, some of its values, and its colour."""
    generator, samples = np.random.default_rng(0), signatures.samples
    classes = enumerate(zip(signatures.classes[:MOST_CLASSES], samples.legend.colours))
    return [(at, samples.values[thinned(each.members, most, generator)], colour) for at, (each, colour) in classes]


def profiles(signatures: Signatures) -> Chart:
    def draw(figure: Figure) -> None:
        axes, training = figure.subplots(), signatures.training
        places = band_axis(axes, signatures.samples.band_names, 16)
        for mean, deviation, colour in zip(
            training.means[:MOST_CLASSES], training.deviations, signatures.samples.legend.colours
        ):
            axes.plot(places, mean, "o-", color=colour, ms=3)
            axes.fill_between(places, mean - deviation, mean + deviation, color=colour, alpha=0.14, lw=0)
        axes.grid(axis="y")
        class_key(axes, signatures.samples.legend, MOST_CLASSES)

    height = max(3.8, 0.21 * min(len(signatures.classes), MOST_CLASSES) + 0.8)
    return Chart(draw, "Each class's mean, with one standard deviation on either side.", (9, height))


def histograms(signatures: Signatures) -> Chart:
    names = signatures.samples.band_names
    bands = np.unique(np.linspace(0, len(names) - 1, MOST_HISTOGRAMS).round().astype(int))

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
            _shown(signatures, SCATTER_POINTS // len(signatures.classes[:MOST_CLASSES])),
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
    classes = zip(signatures.classes[:MOST_CLASSES], signatures.samples.legend.colours)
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
    both = np.flatnonzero((training.counts > 0) & (validation.counts > 0))[:MOST_CLASSES]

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
