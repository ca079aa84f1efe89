"""The sequentialsearch algorithm."""

from __future__ import annotations

from typing import Any

from ...core import SequentialSearch
from ...core.features.selection.judge import CRITERIA
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..translation import tr
from .common import KEYWORDS, SearchAlgorithm


class SequentialSearchAlgorithm(SearchAlgorithm):
    key = "sequentialsearch"
    title = tr("Sequential search")
    keywords = (*KEYWORDS, "hyperspectral", "forward selection", "floating", "sffs", "stepwise")
    help = tr(
        "Chooses among many bands, such as a hyperspectral image's. It adds the band that helps most, and after "
        "each step drops any band that has become needless. With 0 for the number, it tries sizes up to 30.\n\n"
        "It finds a good subset, though not always the best. In a search by error, SCORE is the error with the "
        "whole search repeated in each fold."
    )
    method = SequentialSearch
    score = tr("Nested cross-validation error from 0 to 1, or the Bhattacharyya distance")

    def settings(self) -> list[Parameter]:
        help = tr(
            "What makes a subset better. Separability is Bhattacharyya distance, whose cost does not grow with the "
            "training pixels or depend on the classifier."
        )
        criteria = [tr("Cross-validated error"), tr("Separability of the worst pair"), tr("Separability of all pairs")]
        return [declare.choice("CRITERION", tr("Criterion"), help, criteria)]

    def read(self, inputs: Inputs) -> dict[str, Any]:
        return {"criterion": inputs.choice("CRITERION", CRITERIA)}
