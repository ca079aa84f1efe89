"""Algorithms that refine a map: the majority filter, smoothing of probabilities, and merging classes."""

from __future__ import annotations

from .. import core
from ..core.runtime.feedback import Feedback
from ..core.spatial.filters import DIAGONAL, MAJORITY_RADIUS, MINIMUM_AREA, MINIMUM_SIZE, SMOOTHING_STEP_RADIUS
from ..core.spatial.merging import merge_rows
from ..qgis_bridge.styles import confidence_style, map_style
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import REFINE, Algorithm
from .classify.base import confidence_output, map_output, scores_output
from .inputs import Inputs
from .parameters import Parameter
from .results import Results


class MajorityFilterAlgorithm(Algorithm):
    key = "majorityfilter"
    title = tr("Majority filter")
    section = REFINE
    keywords = ("majority analysis", "mode", "sieve", "clump", "despeckle", "minimum mapping unit", "regularization")
    help = tr(
        "Removes speckle from a map by giving each pixel the most frequent class around it. It can then merge small "
        "patches into their largest neighbour. Nodata and unclassified pixels are not counted and do not change.\n\n"
        "The filter also removes thin features. To keep them, set the radius to 0 and use only the minimum mapping "
        "unit, or use 'Smooth probabilities'."
    )

    def parameters(self) -> list[Parameter]:
        return [
            _map_input(),
            declare.setting("RADIUS", MAJORITY_RADIUS),
            declare.setting("MINIMUM_SIZE", MINIMUM_SIZE),
            declare.setting("MINIMUM_AREA", MINIMUM_AREA),
            *declare.advanced(declare.setting("DIAGONAL", DIAGONAL)),
            map_output(),
        ]

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.majority_filter(
            inputs.raster(),
            results.path("OUTPUT", map_style),
            radius=inputs.setting("RADIUS", MAJORITY_RADIUS),
            minimum_size=inputs.setting("MINIMUM_SIZE", MINIMUM_SIZE),
            minimum_area=inputs.setting("MINIMUM_AREA", MINIMUM_AREA),
            diagonal=inputs.setting("DIAGONAL", DIAGONAL),
            feedback=feedback,
        )


class SmoothProbabilitiesAlgorithm(Algorithm):
    key = "smoothprobabilities"
    title = tr("Smooth probabilities")
    section = REFINE
    keywords = (
        "contextual",
        "despeckle",
        "salt and pepper",
        "smap",
        "relaxation",
        "edge preserving",
        "rule classifier",
    )
    help = tr(
        "Makes a map from class probabilities, after averaging each pixel's probabilities with those of its "
        "neighbours. Patches and lines whose class has a probability of at least 90% do not change, so clear edges "
        "and thin rivers are kept.\n\n"
        "The 'Smoothing radius' parameter of a classifier does the same in one step, without an intermediate file."
    )

    def parameters(self) -> list[Parameter]:
        source = tr("A raster with one band per class, such as the Probabilities output of a classifier.")
        return [
            declare.raster("INPUT", tr("Probabilities"), source, suggest="probabilities"),
            declare.setting("RADIUS", SMOOTHING_STEP_RADIUS),
            map_output(),
            confidence_output(),
            scores_output(has_probabilities=True),
        ]

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.smooth_probabilities(
            inputs.raster(),
            results.path("OUTPUT", map_style),
            radius=inputs.setting("RADIUS", SMOOTHING_STEP_RADIUS),
            confidence=results.optional_path("CONFIDENCE", confidence_style),
            scores=results.optional_path("PROBABILITIES", confidence_style),
            feedback=feedback,
        )


class MergeClassesAlgorithm(Algorithm):
    key = "mergeclasses"
    title = tr("Merge classes")
    section = REFINE
    page = "selection.md"
    keywords = ("combine classes", "reclassify", "recode", "rename", "remap", "macroclass", "lookup")
    help = tr(
        "Merges, renames or renumbers the classes of a map, and updates their names and colours. "
        "Classes that you do not list do not change. The map records the merge, so reference data with the former "
        "classes can still be used to assess it.\n\n"
        "If a class has spectral subclasses, such as bare and green fields, train each one as a separate class "
        "and merge them here afterwards. For a map of named clusters from 'K-means and ISODATA', leave the table "
        "empty to merge the clusters of each class."
    )

    def parameters(self) -> list[Parameter]:
        merges = tr(
            "One row per class to change, given by name or code. The new class is another class, a new name, a new "
            "code, or Unclassified. All rows are applied at the same time. On the command line: pine,forest,oak,forest."
        )
        return [
            _map_input(),
            declare.matrix("MERGES", tr("Classes to change"), merges, [tr("Class"), tr("New class")]),
            map_output(),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        merge_rows(inputs.rows("MERGES"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.merge_classes(inputs.raster(), results.path("OUTPUT", map_style), inputs.rows("MERGES"), feedback=feedback)


def _map_input() -> Parameter:
    help = tr("A classified raster, from Thematica or any other program.")
    return declare.raster("INPUT", tr("Input map"), help, suggest="map")
