"""The conventions of scikit-learn, which every classifier and transform follows without depending on that package.

Some messages use scikit-learn's words, because its users search for them and its checks expect them.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from ..data.labels import clean_label
from ..data.legend import Legend
from ..data.samples import as_pixel_table
from ..runtime.errors import InputError, WrongTypeError, listed
from ..runtime.settings import Configurable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Self = TypeVar("Self", bound="Estimator")


class UnavailableError(InputError, AttributeError):
    """An estimator is not fitted, or lacks a method. It is an AttributeError so that `hasattr` returns False."""


@dataclasses.dataclass(eq=False)
class Estimator(Configurable):
    """A dataclass whose fields are its settings. They are checked when it is made, and again by `fit`."""

    title: ClassVar[str]
    _estimator_type: ClassVar[str]  # "classifier", "clusterer" or "transformer". scikit-learn before 1.6 reads it.
    needs_labels: ClassVar[bool] = True

    if TYPE_CHECKING:  # set by fitting, so not settings
        band_count_: int = dataclasses.field(init=False)

    def settings(self) -> dict[str, Any]:
        """The arguments that would make this estimator again."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def clone(self: Self) -> Self:
        """An unfitted estimator with the same settings."""
        return dataclasses.replace(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name. `deep` has no effect, because no setting is itself an estimator."""
        return self.settings()

    def set_params(self: Self, **settings: Any) -> Self:
        """Change settings by name. The next `fit` checks and uses them."""
        unknown = sorted(settings.keys() - self.settings().keys())
        if unknown:
            raise InputError(f"{self.title} has no setting {listed(unknown)}. Use one of {listed(self.settings())}.")
        vars(self).update(settings)
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of bands in training."""
        self.check_fitted()
        return self.band_count_

    def check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise UnavailableError(f"{self.title} has not been fitted. Call fit first.")

    def _fitting_table(self, X: ArrayLike, y: ArrayLike | None) -> np.ndarray:
        if y is None and self.needs_labels:
            raise InputError(f"{self.title} requires y to be passed, but the target y is None. Give the class labels.")
        table = _as_table(X)
        if not len(table):
            raise InputError("X has no rows. Give one row per pixel.")
        return table

    def _predicting_table(self, X: ArrayLike) -> np.ndarray:
        """The values as an (n, bands) array, if they have the bands that were used in training."""
        self.check_fitted()
        table = _as_table(X)
        if table.shape[1] != self.band_count_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting {self.band_count_} features "
                "as input. Give the bands that were used in training."
            )
        given, trained = column_names(X), tuple(getattr(self, "feature_names_in_", ()))
        if given and trained and given != trained:
            raise InputError(
                f"X has the columns {listed(given)}, but training used {listed(trained)}. "
                "Give the same columns in the same order."
            )
        return table

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "band_count_")

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn 1.6 and later calls this."""
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags, TransformerTags

        is_classifier, is_transformer = (self._estimator_type == kind for kind in ("classifier", "transformer"))
        return Tags(
            estimator_type=None if is_transformer else self._estimator_type,
            target_tags=TargetTags(required=self.needs_labels),
            classifier_tags=ClassifierTags() if is_classifier else None,
            transformer_tags=TransformerTags() if is_transformer else None,
            input_tags=InputTags(allow_nan=True),
        )

    def _more_tags(self) -> dict[str, bool]:
        """The same tags, for scikit-learn before 1.6."""
        return {"allow_nan": True, "requires_y": self.needs_labels}


def column_names(X: ArrayLike) -> tuple[str, ...]:
    """The column names of a DataFrame if they are all text, and otherwise none."""
    names = tuple(getattr(X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def as_labels(y: Any) -> np.ndarray:
    """One label per pixel, with None or NaN where it is missing."""
    labels = np.asarray(y)
    if labels.dtype.kind == "O" and hasattr(y, "isna"):  # pandas has a missing value of its own
        labels = np.where(y.isna(), np.array(None), labels)
    elif labels.dtype.kind == "U" and not isinstance(y, np.ndarray) and "nan" in labels:
        labels = np.array(y, object)  # numpy would make NaN in a list of names a class called "nan"
    if labels.ndim == 0 or labels.size != len(labels):
        raise InputError(f"y should be a 1d array with one label per pixel, but its shape is {labels.shape}.")
    if labels.dtype.kind == "f" and (labels > np.floor(labels)).any():
        raise InputError("y holds continuous values, and a class code must be a whole number. Give codes or names.")
    return labels.ravel()


def label_positions(labels: np.ndarray, legend: Legend) -> np.ndarray:
    """The position in the legend of each code or name, or -1 if the legend lacks it."""
    values = labels.tolist()
    found = {value: legend.find(clean_label(value, "y")) for value in set(values)}
    return np.array([-1 if found[value] is None else found[value] for value in values], np.int64)


def original_labels(labels: np.ndarray, legend: Legend) -> np.ndarray:
    """For each class of the legend, the value that `labels` has for it. Of several spellings, the most common."""
    by_position: dict[int | None, Any] = {}
    for value, _ in Counter(labels.tolist()).most_common():
        by_position.setdefault(legend.find(clean_label(value, "y")), value)
    return np.array([by_position[position] for position in range(len(legend))], labels.dtype)


def _as_table(X: Any) -> np.ndarray:
    if hasattr(X, "toarray"):
        raise WrongTypeError("X is a sparse matrix, which is not supported. Convert it with toarray().")
    table = np.asanyarray(X)
    if table.dtype.kind == "c":
        raise InputError("Complex data not supported. Convert the values to amplitude first.")
    if table.ndim != 2:
        raise InputError(
            f"X has the shape {table.shape}. Reshape your data to one row per pixel and one column per band."
        )
    if not table.shape[1]:
        raise InputError(f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required. Give a band.")
    if table.dtype.kind == "O":  # such as a DataFrame with nullable columns
        try:
            table = X.to_numpy(np.float64, na_value=np.nan) if hasattr(X, "columns") else table.astype(np.float64)
        except (TypeError, ValueError) as cause:
            raise WrongTypeError(f"X holds values that are not numbers ({cause}). Give only band values.") from cause
    return as_pixel_table(table)
