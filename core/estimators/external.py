"""Using a classifier of another library, such as a scikit-learn pipeline, wherever one of Thematica's can be used."""

from __future__ import annotations

import copy
import threading
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..data.labels import clean_labels
from ..data.legend import Legend
from ..data.samples import Samples
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback
from .base import Classifier, TrainingSummary
from .blocks import OUTPUT, Request
from .conventions import label_positions

# Another library's code may not be thread-safe, or may share one random generator. It can use threads of its own.
_ONE_AT_A_TIME = threading.RLock()


class Predictor(Protocol):
    """Any object with scikit-learn's `fit` and `predict`."""

    def fit(self, X: Any, y: Any) -> Any: ...

    def predict(self, X: Any) -> Any: ...


def is_predictor(candidate: object) -> bool:
    return not isinstance(candidate, type) and all(hasattr(candidate, name) for name in ("fit", "predict"))


@dataclass(eq=False)
class ExternalClassifier(Classifier):
    """Fits a copy of `estimator`, which is then `estimator_`. Its labels are the user's own class codes or names."""

    estimator: Any

    training_share = 0.2

    def __post_init__(self) -> None:
        # These are class attributes in other classifiers. This class has no `name` of its own, so it is not registered.
        kind = type(self.estimator).__name__
        vars(self).update(name=kind, title=kind, has_probabilities=hasattr(self.estimator, "predict_proba"))

    @classmethod
    def from_fitted(cls, estimator: Any) -> ExternalClassifier:
        """Use an estimator that the user has fitted, as it is."""
        wrapped = cls(estimator)
        if not (hasattr(estimator, "classes_") and hasattr(estimator, "n_features_in_")):
            raise InputError(f"{wrapped.title} has no classes_ or no n_features_in_. Give a fitted classifier.")
        names = getattr(estimator, "feature_names_in_", ())
        wrapped._start_fitting(TrainingSummary.without_ranges(estimator.n_features_in_, names))
        wrapped.legend_ = Legend.of(clean_labels(np.ravel(estimator.classes_).tolist(), "classes_"))
        wrapped.estimator_ = estimator
        return wrapped

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        clone = getattr(self.estimator, "__sklearn_clone__", None)
        self.estimator_ = clone() if clone else copy.deepcopy(self.estimator)
        labels = self._legend_labels()[self.legend_.positions(samples.codes)]
        self._call("fit", samples.values.copy(), labels)  # a copy, because some estimators scale values in place

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self._positions(self._call("predict", _as_rows(pixels)))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Without probabilities, the distance is 0 to the predicted class and 1 to the others."""
        decisions = self.decide(pixels)
        if not self.has_probabilities:
            return decisions, (np.arange(len(self.legend_))[:, None] != decisions).astype(np.float64)
        classes = getattr(self.estimator_, "classes_", np.sort(self._legend_labels()))
        probabilities = np.zeros((len(self.legend_), len(decisions)))
        for position, column in zip(
            self._positions(classes), np.transpose(self._call("predict_proba", _as_rows(pixels)))
        ):
            probabilities[position] += column  # two spellings of a name are one class
        return decisions, probabilities

    def check_request(self, request: Request) -> None:
        super().check_request(request)
        if request.rasters != (OUTPUT,) and not self.has_probabilities:
            raise InputError(
                f"{self.title} has no predict_proba, so it gives no confidence or scores. Skip those outputs."
            )

    def check_savable(self) -> None:
        raise InputError(
            f"{self.title} is not one of Thematica's classifiers, so it cannot be saved. Skip the model "
            "output and pass the returned model to apply_model, or use one of Thematica's classifiers."
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"attributes": vars(self), "arrays": None}

    def _call(self, method: str, *arguments: np.ndarray) -> Any:
        try:
            with _ONE_AT_A_TIME:
                return getattr(self.estimator_, method)(*arguments)
        except Exception as cause:  # another library can raise any type
            raise InputError(f"{self.title}.{method} failed with {type(cause).__name__}: {cause}") from cause

    def _positions(self, labels: Any) -> np.ndarray:
        """The positions in the legend of labels that the estimator returned."""
        distinct, inverse = np.unique(labels, return_inverse=True)
        is_continuous = distinct.dtype.kind == "f" and (distinct % 1).any()
        positions = np.array([-1]) if is_continuous else label_positions(distinct, self.legend_)
        if (positions < 0).any():
            raise InputError(
                f"{self.title} predicted {listed(distinct.tolist(), 5)}, but the classes are "
                f"{listed(self.legend_.names)}. Use a classifier that predicts the labels that it was trained on."
            )
        return positions[inverse.ravel()]


def _as_rows(pixels: np.ndarray) -> np.ndarray:
    """(bands, n) pixels as a new (n, bands) array, of the type that was used in training."""
    return np.array(pixels.T, np.float64, order="C")
