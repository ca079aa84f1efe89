"""The exhaustivesearch algorithm."""

from __future__ import annotations

from ...core import ExhaustiveSearch
from ..translation import tr
from .common import KEYWORDS, SearchAlgorithm


class ExhaustiveSearchAlgorithm(SearchAlgorithm):
    key = "exhaustivesearch"
    title = tr("Exhaustive search")
    keywords = (*KEYWORDS, "all subsets", "band combination", "wrapper", "optimum index factor")
    help = tr(
        "Classifies the training areas with every subset of the bands, cross-validated by polygon, and keeps the "
        "subset with the least error. Separability breaks a tie.\n\n"
        "It suits images of up to about 20 bands. For more, use 'Sequential search'. SCORE is the error "
        "with the whole search repeated in each fold."
    )
    method = ExhaustiveSearch
    score = tr("Nested cross-validation error, from 0 to 1")
