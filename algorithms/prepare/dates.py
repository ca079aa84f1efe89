"""Algorithms that combine images of several dates."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from typing import Any

from ...core.change.compositing import DEFAULT_PERCENTILES, STATISTICS, statistic_names
from ...core.change.series import STEP, as_date
from ...core.data.tables import number_in
from ...core.features.indices import SENSOR
from ...core.runtime.feedback import Feedback
from ...core.runtime.settings import Integer
from ...core.workflows.prepare.compositing import composite, time_series
from ...core.workflows.prepare.observations import ObservationSettings
from ...qgis_bridge.styles import band_style, image_style
from ...qgis_bridge.translation import tr
from .. import parameters as declare
from ..base import PREPARE, Algorithm
from ..inputs import Inputs
from ..parameters import POLYGONS, Parameter
from ..results import Results

ROLE_HELP = "For the greenest pixel: the band's number in the first image. Needed only if the bands have no names."
ROLE_BANDS = {
    "red": Integer("Red band", ROLE_HELP, None, minimum=1),
    "nir": Integer("Near-infrared band", ROLE_HELP, None, minimum=1),
}


class CompositeAlgorithm(Algorithm):
    key = "composite"
    title = tr("Composite")
    section = PREPARE
    page = "dates.md"
    keywords = ("cloud-free", "mosaic", "median", "temporal statistics", "percentile", "greenest pixel", "r.series")
    help = tr(
        "Makes one cloud-free image from several dates or neighbouring scenes. Each pixel gets the median, or another "
        "statistic, of the dates on which it is clear. Several statistics together describe how a pixel changes "
        "through the year, which helps to classify vegetation.\n\n"
        "Clouds must be nodata, as after 'Import product', or be marked by cloud masks. The images may differ in CRS, "
        "extent, pixel size, scale and band order: bands are matched by what they measure."
    )

    def parameters(self) -> list[Parameter]:
        statistics = tr(
            "Each gives one band per input band. The greenest pixel is from the date with the highest NDVI. The first "
            "clear pixel follows the order of the images. The percentiles are in the advanced parameters."
        )
        percentiles = tr("Numbers from 0 to 100, separated by commas. Choose 'Percentiles' in the statistics too.")
        default = ",".join(map(str, DEFAULT_PERCENTILES))
        return [
            _images(),
            declare.choices("STATISTICS", tr("Statistics"), statistics, list(map(tr, STATISTICS.values())), [0]),
            *_area_and_clouds(),
            *declare.advanced(declare.text("PERCENTILES", tr("Percentiles"), percentiles, default)),
            *_period(tr("Earlier images are left out."), tr("Later images are left out.")),
            *_options(),
            *declare.advanced(declare.setting("SENSOR", SENSOR)),
            *declare.advanced(*(declare.setting(role.upper(), each) for role, each in ROLE_BANDS.items())),
            *_outputs(tr("Composite"), tr("Every band for each statistic, with floating-point values.")),
        ]

    def check(self, inputs: Inputs) -> None:
        _input_arguments(inputs)
        statistic_names(**_statistics(inputs))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        roles = {role: inputs.setting(role.upper(), each) for role, each in ROLE_BANDS.items()}
        composite(
            **_arguments(inputs, results),
            **_statistics(inputs),
            sensor=inputs.setting("SENSOR", SENSOR),
            roles={role: number for role, number in roles.items() if number},
            feedback=feedback,
        )


class TimeSeriesAlgorithm(Algorithm):
    key = "timeseries"
    title = tr("Time series")
    section = PREPARE
    page = "dates.md"
    keywords = ("gap filling", "interpolation", "multitemporal", "phenology", "crops", "data cube", "temporal stack")
    help = tr(
        "Turns dated images into one stack at regular steps. Each pixel is interpolated between the dates on which it "
        "is clear, so a cloud on one date does not remove it. Use this to classify crops and other classes that "
        "differ in their seasons.\n\n"
        "Dates come from the metadata, the band names or the file names. The steps fall on the same days of every "
        "year, so a model that is trained on one year can be applied to the next."
    )

    def parameters(self) -> list[Parameter]:
        start = tr("It is the first step. By default, the steps count from 1 January and enclose the images.")
        return [
            _images(),
            declare.setting("STEP", STEP),
            *_area_and_clouds(),
            *_period(start, tr("No step is later.")),
            *_options(),
            *_outputs(tr("Time series"), tr("Every band for each step, with floating-point values.")),
        ]

    def check(self, inputs: Inputs) -> None:
        _input_arguments(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        time_series(**_arguments(inputs, results), step=inputs.setting("STEP", STEP), feedback=feedback)


def _images() -> Parameter:
    return declare.rasters("INPUT", tr("Images"), tr("One image per date or scene, or one file with dated bands."))


def _period(start_help: str, end_help: str) -> list[Parameter]:
    form = tr("A date such as 2024-05-31.")
    return declare.advanced(
        declare.text("START", tr("First date"), f"{form} {start_help}"),
        declare.text("END", tr("Last date"), f"{form} {end_help}"),
    )


def _area_and_clouds() -> list[Parameter]:
    masks = tr(
        "Needed only if clouds are not nodata: one mask per image, or one file with a band per date. They are matched "
        "to the images by date, or else by order."
    )
    clouds = declare.rasters("CLOUDS", tr("Cloud masks"), masks, optional=True)
    return [declare.extent(tr("Only this rectangle is written. By default, the area that any image covers.")), clouds]


def _options() -> list[Parameter]:
    dates = tr(
        "One date per image in the same order, such as 2024-05-01,2024-05-31. For one file, the dates of its bands. "
        "By default, they come from the metadata or the names."
    )
    mask = tr("Only the pixels inside these polygons are written, and the output is cropped to them.")
    return [
        *declare.advanced(
            declare.vector("MASK", tr("Mask polygons"), mask, POLYGONS, optional=True),
            declare.text("DATES", tr("Dates"), dates),
        ),
        *declare.settings(ObservationSettings),
        declare.zero_fill(),
        declare.compress(),
    ]


def _outputs(title: str, help: str) -> list[Parameter]:
    count = tr("The number of dates on which each pixel is clear.")
    return [
        declare.raster_output("OUTPUT", title, help),
        declare.raster_output("COUNT", tr("Clear dates"), count, optional=True),
        declare.report_output(tr("The clear share of each image, and the number of clear dates per pixel.")),
    ]


def _items(inputs: Inputs, name: str) -> list[str]:
    return re.findall(r"[^,;\s]+", inputs.words(name))


def _statistics(inputs: Inputs) -> dict[str, Any]:
    percentiles = [number_in(word, "A percentile") for word in _items(inputs, "PERCENTILES")]
    return {"statistics": inputs.choices("STATISTICS", list(STATISTICS)), "percentiles": percentiles}


def _input_arguments(inputs: Inputs) -> dict[str, Any]:
    start, end = (as_date(text) if (text := inputs.text(name).strip()) else None for name in ("START", "END"))
    return {
        "images": [replace(each, zero_fill=inputs.flag("ZERO_FILL")) for each in inputs.rasters("INPUT")],
        "clouds": inputs.rasters("CLOUDS") if inputs.given("CLOUDS") else None,
        "dates": [as_date(word) for word in _items(inputs, "DATES")],
        "start": start,
        "end": end,
    }


def _arguments(inputs: Inputs, results: Results) -> dict[str, Any]:
    return {
        **_input_arguments(inputs),
        **asdict(inputs.build(ObservationSettings)),
        **inputs.area(),
        "compress": inputs.flag("COMPRESS"),
        "output": results.path("OUTPUT", image_style),
        "count": results.optional_path("COUNT", band_style),
        "report": results.optional_path("REPORT"),
    }
