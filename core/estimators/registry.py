"""Finding a classifier by its id."""

from __future__ import annotations

from typing import Union

from ..runtime.errors import InputError, WrongTypeError, listed
from .base import METHODS, Classifier
from .external import ExternalClassifier, Predictor, is_predictor

ClassifierLike = Union[Classifier, Predictor, str]


def classifier_types() -> dict[str, type[Classifier]]:
    """Return the class of every supervised classifier, by the id of its Processing algorithm."""
    supervised = {name: kind for name, kind in METHODS.items() if issubclass(kind, Classifier) and kind.needs_labels}
    return {name: kind for name, kind in supervised.items() if kind.has_algorithm}


def as_classifier(classifier: ClassifierLike) -> Classifier:
    """An unfitted classifier, from an id, one of Thematica's classifiers, or any object with `fit` and `predict`."""
    if isinstance(classifier, Classifier):
        if not classifier.needs_labels:
            raise InputError(f"{classifier.title} does not learn from training data. Use it with cluster_image.")
        return classifier.clone()
    if is_predictor(classifier):
        return ExternalClassifier(classifier)
    if not isinstance(classifier, str):
        raise WrongTypeError(
            f"The classifier cannot be {classifier!r:.80}. Give an id such as 'randomforest', or an object with the "
            "methods fit and predict, such as RandomForest()."
        )
    known = classifier_types()
    if classifier not in known:
        raise InputError(f"There is no classifier '{classifier}'. Use one of {listed(sorted(known))}.")
    return known[classifier]()
