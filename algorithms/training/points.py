"""What the algorithms that give training pixels as points share."""

from __future__ import annotations

from ...core.workflows.sample_points import Origin
from .. import parameters as declare
from ..parameters import Parameter
from ..results import Style
from ..styling import categorised
from ..translation import tr


def kept_output() -> Parameter:
    help = tr(
        "A point for each kept pixel, to train on with the same class field. Its other fields record the polygon "
        "and the group that it came from, so that the points train as the polygons did."
    )
    return declare.vector_output("OUTPUT", tr("Kept samples"), help, declare.POINTS, optional=False)


def class_style(origin: Origin) -> Style:
    """A map trained on the points takes its names and colours from this."""
    return categorised(origin.class_field, origin.categories())
