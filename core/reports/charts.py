"""Charts as SVG images. Without matplotlib, a report keeps its tables."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.legend import Legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ACCENT = "#2b6ca3"
MAX_DRAWN = 100  # classes in a matrix or a chart
STYLE: Any = {
    "svg.fonttype": "none",  # the browser sets the text, so that any script shows
    "svg.hashsalt": "thematica",
    "text.parse_math": False,  # a $ in a name stays a $
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
}
_DRAWING = threading.Lock()  # matplotlib's settings and font cache belong to the whole process


@dataclass(frozen=True)
class Chart:
    """`draw` gets an empty figure of `size` inches."""

    draw: Callable[[Figure], object]
    caption: str
    size: tuple[float, float] = (7.5, 3.4)

    def data_uri(self) -> str | None:
        try:
            import matplotlib
            from matplotlib.figure import Figure
        except ImportError:
            return None
        svg = io.BytesIO()
        style = {key: value for key, value in STYLE.items() if key in matplotlib.rcParams}
        with _DRAWING, matplotlib.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support|constrained_layout")
            figure = Figure(figsize=self.size, constrained_layout=True)
            self.draw(figure)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def short(name: str, maximum: int = 28) -> str:
    """A name cut to fit an axis. Tables have it whole."""
    printable = "".join(character if character.isprintable() else " " for character in name)
    return printable if len(printable) <= maximum else printable[: maximum - 1] + "…"


def of_the_first(classes: int) -> str:
    """For the caption of a chart that cannot hold them all."""
    return f" These are the first {MAX_DRAWN} classes of {classes:,}." if classes > MAX_DRAWN else ""


def class_axis(axes: Axes, names: Sequence[str]) -> np.ndarray:
    """Put classes down the y axis, the first at the top, and return their places."""
    places = np.arange(len(names))
    axes.set_yticks(places)
    axes.set_yticklabels([short(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="x")
    return places


def band_axis(axes: Axes, names: Sequence[str], most_ticks: int, most_letters: int = 12) -> np.ndarray:
    """Put bands along the x axis, and return their places."""
    places = np.arange(len(names))
    ticks = places[:: -(-len(names) // most_ticks)]
    axes.set_xticks(ticks)
    axes.set_xticklabels([short(names[tick], most_letters) for tick in ticks], rotation=30, ha="right")
    return places


def class_key(axes: Axes, legend: Legend, most_classes: int, most_letters: int = 18) -> None:
    lines = [axes.plot([], [], color=colour, lw=4)[0] for colour in legend.colours[:most_classes]]
    # After a space of no width, since matplotlib hides a label that starts with an underscore.
    names = ["\u200b" * name.startswith("_") + short(name, most_letters) for name in legend.names[:most_classes]]
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1))


def class_bars(names: Sequence[str], values: np.ndarray, colours: Sequence[str], axis: str, caption: str) -> Chart:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.barh(class_axis(axes, names[:MAX_DRAWN]), values[:MAX_DRAWN], color=colours[:MAX_DRAWN])
        axes.set_xlabel(axis)

    return Chart(draw, caption + of_the_first(len(names)), (7.5, 0.8 + 0.26 * min(len(names), MAX_DRAWN)))
