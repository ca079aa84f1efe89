"""The majorityfilter algorithm.

The smoothprobabilities algorithm.

The mergeclasses algorithm.

Algorithms that improve a map.
"""

from __future__ import annotations

from .. import core
from ..core.runtime.feedback import Feedback
from ..core.spatial.filters import DEFAULT_MAJORITY_RADIUS, DEFAULT_RADIUS, MAX_RADIUS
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
        "Removes speckle from a map by giving each pixel the commonest class around it, and can then merge small "
        "patches into their largest neighbour. Nodata and unclassified pixels neither vote nor change.\n\n"
        "It also removes thin features. To keep them, set the radius to 0 and use only the minimum size, "
        "or use 'Smooth probabilities'."
    )

    def parameters(self) -> list[Parameter]:
        radius = tr("In pixels: 1 is a window of 3 x 3, and 2 of 5 x 5. In a tie, a pixel keeps its class if it can.")
        size = tr(
            "In pixels. Smaller patches are merged after the filter. Pixels that touch at a corner are one patch."
        )
        return [
            declare.raster("INPUT", tr("Map"), tr("A classified raster, from Thematica or any other tool.")),
            declare.integer("RADIUS", tr("Radius"), radius, DEFAULT_MAJORITY_RADIUS, maximum=MAX_RADIUS),
            declare.integer("MINIMUM_SIZE", tr("Minimum mapping unit"), size, 0),
            map_output(),
        ]

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.majority_filter(
            inputs.raster(),
            results.path("OUTPUT", map_style),
            radius=inputs.integer("RADIUS"),
            minimum_size=inputs.integer("MINIMUM_SIZE"),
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
        "Makes a map from class probabilities, letting each pixel's neighbours settle its doubts. Patches and lines "
        "whose class is at least 90% sure stay as they are, so clear edges and thin rivers survive.\n\n"
        "A classifier's own 'Smoothing radius' does the same in one pass, with no file between."
    )

    def parameters(self) -> list[Parameter]:
        source = tr("A band for each class, as a classifier's Probabilities output has.")
        radius = tr("In pixels. About half the width of the smallest patch that matters is a good choice.")
        return [
            declare.raster("INPUT", tr("Probabilities"), source),
            declare.integer("RADIUS", tr("Radius"), radius, DEFAULT_RADIUS, 1, MAX_RADIUS),
            map_output(),
            confidence_output(),
            scores_output(has_probabilities=True),
        ]

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.smooth_probabilities(
            inputs.raster(),
            results.path("OUTPUT", map_style),
            radius=inputs.integer("RADIUS"),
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
        "Merges, renames or renumbers the classes of a map, and keeps their names and colours right. "
        "Classes that you do not list stay as they are.\n\n"
        "A class with several looks, such as bare and green fields, is best trained as several classes "
        "and merged here afterwards."
    )

    def parameters(self) -> list[Parameter]:
        merges = tr(
            "A row for each class to change, by name or code. It becomes another class, a new name, a new code, "
            "or Unclassified. All rows apply at once. On the command line: pine,forest,oak,forest."
        )
        return [
            declare.raster("INPUT", tr("Map"), tr("A classified raster, from Thematica or any other tool.")),
            declare.matrix("MERGES", tr("Merges"), merges, [tr("Class"), tr("Becomes")]),
            map_output(),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        merge_rows(inputs.rows("MERGES"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        core.merge_classes(inputs.raster(), results.path("OUTPUT", map_style), inputs.rows("MERGES"), feedback=feedback)
