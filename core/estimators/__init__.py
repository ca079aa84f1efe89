"""Classifiers: a file or a folder for each family, arrays in and arrays out."""

from __future__ import annotations

from ..runtime.errors import InputError, listed
from ..runtime.imports import import_modules
from .base import METHODS, Classifier

import_modules(__name__)


def classifier_types() -> dict[str, type[Classifier]]:
    """Every classifier, by the name of its Processing algorithm."""
    return {name: method for name, method in METHODS.items() if issubclass(method, Classifier)}


def as_classifier(classifier: Classifier | str) -> Classifier:
    """An untrained classifier: a copy of one, or the named one with its default settings."""
    if isinstance(classifier, Classifier):
        return classifier.clone()
    known = classifier_types()
    if classifier not in known:
        raise InputError(f"There is no classifier '{classifier}'. Use one of {listed(sorted(known))}.")
    return known[classifier]()
