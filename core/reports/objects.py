"""The report on the classes of segments or parcels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..data.legend import MapCoding
from ..data.tables import Table
from ..runtime.feedback import Feedback, cancellable
from ..runtime.parallel import slices
from .charts import ACCENT, AMBER, Chart
from .document import Figures, Heading, Part, Report, TableView, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOW_CONFIDENCE = 0.6
BINS = 20
CHUNK_OBJECTS = 2**20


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
    entries, below = coding.entries(), f"Confidence below {LOW_CONFIDENCE:.0%}"
    totals, histogram = np.zeros((4, len(entries))), np.zeros(BINS, np.int64)
    for part in cancellable(slices(len(pixels), CHUNK_OBJECTS), feedback, 1):
        classes, shares, sizes = (each[part][pixels[part] > 0] for each in (decisions, confidence, pixels))
        weights = None, sizes, shares, shares < np.float32(LOW_CONFIDENCE)
        totals += [np.bincount(classes, each, len(entries)) for each in weights]
        histogram += np.histogram(shares, BINS, (0, 1))[0]
    counts, sizes, low = totals[[0, 1, 3]].astype(np.int64)
    figures = [
        ("Objects with a class", f"{counts.sum():,}"),
        ("Objects with no valid pixel", f"{len(pixels) - counts.sum():,}"),
        ("Mean size in pixels", f"{sizes.sum() / counts.sum():,.0f}"),
        (below, f"{low.sum():,}"),
    ]
    columns = [name for _, name, _ in entries], counts, sizes, totals[2] / counts, low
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
        _histogram(histogram),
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
