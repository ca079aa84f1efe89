"""A map in a report: its picture with the confidence, and the areas of its classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.legend import MapCoding
from ..data.tables import Table
from ..model_selection.classification import Thumbnail
from .accuracy import hectare_format
from .charts import Chart, class_bars, short
from .document import Part, TableView, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_KEY_CLASSES, KEY_COLUMNS = 24, 4
WIDTH, MAX_HEIGHT = 7.5, 5.0  # inches
LOW_CONFIDENCE = 0.5
MAPPED_AREAS = (
    "These are mapped areas, measured on the ellipsoid. They include the map's errors, so they can be far from the "
    "true areas. For unbiased areas with confidence intervals, run 'Area estimate' (areaestimate)."
)


def mapped_areas(
    entries: Sequence[tuple[int, str, str]], pixels: np.ndarray, hectares: np.ndarray | None
) -> list[Part]:
    """The size of each class, whose code, name and colour are in `entries`. Without `hectares`, only in pixels."""
    codes, names, colours = zip(*entries)
    sizes = pixels if hectares is None else hectares
    columns = {"Class": (names, ""), "Code": (codes, "d"), "Mapped pixels": (pixels, "")}
    if hectares is not None:
        columns["Mapped area, ha"] = hectares, hectare_format(hectares.sum() or 1)
    columns["Share"] = sizes / sizes.sum(), ".2%"
    cells, formats = zip(*columns.values())
    axis = "Mapped pixels" if hectares is None else "Mapped area, ha"
    return [
        TableView(Table(list(columns), list(zip(*cells))), formats=formats, colours=colours),
        Text(
            "The size of the pixels on the ground is unknown, so there are no hectares."
            if hectares is None
            else MAPPED_AREAS
        ),
        class_bars(names, sizes, colours, axis, "The size of each class in the map."),
    ]


def map_picture(thumbnail: Thumbnail, coding: MapCoding) -> Chart:
    """The two pictures side by side, or one above the other if the map is wide."""
    codes, names, colours = zip(*coding.entries())
    height, width = thumbnail.codes.shape
    stacked, keyed = width > 2.5 * height, min(len(names), MAX_KEY_CLASSES)
    inches = np.clip((1.7 if stacked else 0.43) * WIDTH * height / width, 1.2, MAX_HEIGHT)
    key_inches = 0.2 * -(-keyed // KEY_COLUMNS) + 0.1

    def draw(figure: Figure) -> None:
        from matplotlib.colors import to_rgba_array
        from matplotlib.patches import Patch

        panels = figure.add_gridspec(2, 1, height_ratios=[inches, key_inches])
        halves = panels[0].subgridspec(*((2, 1) if stacked else (1, 2)))
        left, right = figure.add_subplot(halves[0]), figure.add_subplot(halves[1])
        picture = np.zeros((height, width, 4), np.uint8)
        for code, colour in zip(codes, np.rint(255 * to_rgba_array(colours))):
            picture[thumbnail.codes == code] = colour
        left.imshow(picture, interpolation="none")
        shown = right.imshow(thumbnail.confidence, "viridis", vmin=0, vmax=1, interpolation="none")
        figure.colorbar(shown, ax=[left, right] if stacked else right, shrink=0.7)
        key = figure.add_subplot(panels[1])
        # matplotlib hides a label that starts with an underscore, so a zero-width space is put before each.
        labels = ["\u200b" + short(name, 22) for name in names[:keyed]]
        key.legend([Patch(color=colour) for colour in colours[:keyed]], labels, loc="upper left", ncol=KEY_COLUMNS)
        for axes, title in ((left, "Map"), (right, "Confidence"), (key, "")):
            axes.set_title(title)
            axes.set_axis_off()

    known = thumbnail.confidence[np.isfinite(thumbnail.confidence)]
    caption = "The map, and the confidence in each pixel's class."
    if thumbnail.step > 1:
        caption += f" One row and column in {thumbnail.step} is shown."
    if known.size:
        caption += (
            f" Confidence is below {LOW_CONFIDENCE} at {np.mean(known < LOW_CONFIDENCE):.0%} of these pixels. "
            "New training areas help most in the dark parts."
        )
    return Chart(draw, caption, (WIDTH, inches + key_inches + 0.6))
