"""The report on training points that were drawn from a map."""

from __future__ import annotations

from ..data.tables import Table
from ..runtime.errors import counted
from ..runtime.feedback import Feedback
from ..training.map_samples import MapSamples
from .charts import class_bars
from .document import Bullets, Figures, Heading, Part, Report, TableView, shown

NEXT_STEPS = (
    "Train a classifier on the points, with the class field 'code' or 'class'. A random forest tolerates the map's "
    "errors well.",
    "If the land cover has changed since the map was made, 'Purify samples' can remove points that are now wrong.",
    "Assess the new map on independent points from 'Sampling design'. The training points repeat the old map's "
    "errors and avoid edges, so they cannot measure accuracy or area.",
)


def map_samples_report(result: MapSamples, map_name: str, feedback: Feedback) -> Report:
    legend, settings = result.legend, result.settings
    figures = [
        ("Points", shown(result.counts.sum())),
        ("Classes", shown(len(legend))),
        ("Distance from edges", counted(settings.edge, "pixel")),
        ("Random seed", str(settings.seed)),
    ]
    table = Table(["Code", "Class", "Pixels", "Interior pixels", "Points", "Points near an edge"], result.table().rows)
    caption = "An interior pixel has only its own class within the distance. A narrow class has few such pixels."
    parts: list[Part] = [
        Figures(figures),
        Heading("Classes"),
        TableView(table, caption, ["d"], legend.colours),
        class_bars(legend.names, result.counts, legend.colours, "Points", "The number of points of each class."),
        Heading("What to do next"),
        Bullets(NEXT_STEPS, numbered=True),
    ]
    return Report("Samples from a map", f"Map: {map_name}.", parts, feedback)
