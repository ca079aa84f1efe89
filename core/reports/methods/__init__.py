"""The report section that is specific to one classifier. Each module here registers some with `method_section`."""

from __future__ import annotations

from functools import singledispatch
from typing import Any

from ...estimators.base import Classifier
from ...runtime.imports import import_modules
from ..charts import BandAxis
from ..document import Part, Text

NO_VALIDATION = Text(
    "No validation figure is given. The bands were made or chosen from the same training data, or the training points "
    "were cleaned, so any figure would overestimate accuracy. Assess the map on independent reference data."
)


@singledispatch
def method_section(classifier: Classifier, bands: BandAxis, diagnostics: Any) -> list[Part]:
    """`diagnostics` is the result of the classifier's method of that name."""
    return []


import_modules(__name__)
