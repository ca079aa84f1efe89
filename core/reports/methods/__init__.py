"""What a classifier's report says of that classifier alone. A module here registers with `method_details`."""

from __future__ import annotations

from functools import singledispatch

from ...data.samples import Samples
from ...estimators.base import Classifier
from ...runtime.feedback import Feedback
from ...runtime.imports import import_modules
from ..document import Part


@singledispatch
def method_details(
    classifier: Classifier, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    """`samples` is None when a saved model was applied."""
    return []


import_modules(__name__)
