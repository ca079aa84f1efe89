"""The report on the classes of segments or parcels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..data.legend import MapCoding
from ..data.tables import Table
from ..runtime.feedback import Feedback
from .charts import ACCENT, AMBER, Chart
from .document import Figures, Heading, Part, Report, TableView, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOW_CONFIDENCE = 0.6
BINS = 20


def objects_report(
    coding: MapCoding,
    decisions: np.ndarray,
    confidence: np.ndarray,
    pixels: np.ndarray,
    from_map: bool,
    names: tuple[str, str],
    feedback: Feedback,
) -> Report:
    """The arrays have a value per object. `names` are those of the classified raster and of the objects."""
    entries, has_class = coding.entries(), pixels > 0
    decisions, confidence, pixels = decisions[has_class], confidence[has_class], pixels[has_class]
    counts, sizes, sums, low = (
        np.bincount(decisions, weights, len(entries))
        for weights in (None, pixels, confidence, confidence < np.float32(LOW_CONFIDENCE))
    )
    below = f"Confidence below {LOW_CONFIDENCE:.0%}"
    figures = [
        ("Objects with a class", f"{len(pixels):,}"),
        ("Objects with no valid pixel", f"{len(has_class) - len(pixels):,}"),
        ("Median size in pixels", f"{np.median(pixels):,.0f}"),
        (below, f"{int(low.sum()):,}"),
    ]
    columns = [name for _, name, _ in entries], counts, sizes.astype(int), sums / counts, low.astype(int)
    table = Table(["Class", "Objects", "Pixels", "Mean confidence", below], list(zip(*columns)))
    meaning = "the share of its pixels that have its class" if from_map else "the mean probability of its class"
    parts: list[Part] = [
        Figures(figures),
        Heading("Classes"),
        TableView(table, formats=["", "", "", ".1%"], colours=[colour for _, _, colour in entries]),
        Heading("Confidence"),
        Text(
            f"The confidence of an object is {meaning}. It is not an accuracy: use 'Accuracy assessment' for that. "
            "An object with low confidence often contains several land covers, so check those first. If there are "
            "many, use smaller segments or divide the parcels."
        ),
        _histogram(np.histogram(confidence, BINS, (0, 1))[0]),
    ]
    return Report("Classify objects", "Classes from: {}. Objects: {}".format(*names), parts, feedback)


def _histogram(counts: np.ndarray) -> Chart:
    def draw(figure: Figure) -> None:
        axes, starts = figure.add_subplot(), np.arange(BINS) / BINS
        colours = [AMBER if start < LOW_CONFIDENCE else ACCENT for start in starts]
        axes.bar(100 * starts, counts, 95 / BINS, align="edge", color=colours)
        axes.set(xlim=(0, 100), xlabel="Confidence (%)", ylabel="Objects")
        axes.locator_params(axis="y", integer=True)

    return Chart(draw, f"The number of objects by confidence. Amber bars are below {LOW_CONFIDENCE:.0%}.", (7.5, 2.8))
