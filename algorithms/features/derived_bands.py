"""What the algorithms that add bands to an image share."""

from __future__ import annotations

from typing import Any

from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from .styles import band_style


def append_parameter() -> Parameter:
    help = tr("Write the image's own bands first, so that the result can go straight into a classifier.")
    return declare.flag("APPEND", tr("Keep the image's bands"), help)


def compress_parameter() -> Parameter:
    help = tr("Without it, the run is about twice as fast. Real numbers shrink little, but nodata does.")
    return declare.advanced(declare.flag("COMPRESS", tr("Compress the output"), help, default=True))[0]


def derived_outputs(title: str) -> list[Parameter]:
    return [
        compress_parameter(),
        declare.raster_output("OUTPUT", title, tr("The new bands, named, as real numbers.")),
        declare.report_output(tr("Each new band's definition and range of values.")),
    ]


def derived_arguments(inputs: Inputs, results: Results) -> dict[str, Any]:
    """The layer opens on the last band, which is always a new one."""
    return {
        "image": inputs.raster(),
        "output": results.path("OUTPUT", lambda layer: band_style(layer, layer.bandCount())),
        "append": inputs.flag("APPEND"),
        "compress": inputs.flag("COMPRESS"),
        "report": results.optional_path("REPORT"),
    }
