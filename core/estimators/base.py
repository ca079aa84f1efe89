"""What a model file can hold: a method's settings, and the arrays that it learnt.

The one interface of classifiers.

Putting bands on one scale, for the learners that would otherwise follow the widest band.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from ..data.legend import Legend, MapCoding
from ..data.samples import Samples, as_pixel_table
from ..numerics.covariance import constant_bands_error, finite_spreads
from ..numerics.products import argmin_rows
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import slices
from ..runtime.settings import Configurable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

PIECE_VALUES = 2**21

FARTHEST = 1e6  # standard deviations: an undeclared fill value must not overflow
PIECE_NANOSECONDS = 10**8

METHODS: dict[str, type[Method]] = {}


@dataclasses.dataclass(eq=False)
class Method(Configurable):
    """A subclass is a dataclass whose fields are its settings, checked in `__post_init__`.

    `stored` lists the learnt attributes as "kind: dimension, ...". The kind is float, int or bool.
    Dimensions of one name must agree, and `bands` and `classes` are the model's own.
    """

    name: ClassVar[str]  # in model files, so it never changes
    title: ClassVar[str]
    stored: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(getattr(self, name)) for name in self.stored}

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        """Take arrays from a model file, which is untrusted. Raises ValueError or KeyError if they do not fit."""
        known = dict(sizes)
        for name, layout in self.stored.items():
            setattr(self, name, checked_array(name, arrays[name], layout, known))
        self._prepare()

    def _prepare(self) -> None:
        """Derive what prediction needs from the stored arrays. Raises ValueError if they make no sense."""


def checked_array(name: str, array: np.ndarray, layout: str, sizes: dict[str, int]) -> np.ndarray:
    kind, _, listed = layout.partition(":")
    dimensions = listed.replace(",", " ").split()
    if array.dtype.kind not in {"float": "f", "int": "iu", "bool": "b"}[kind] or array.ndim != len(dimensions):
        raise ValueError(f"'{name}' has the wrong type or shape")
    if any(sizes.setdefault(dimension, size) != size for dimension, size in zip(dimensions, array.shape)):
        raise ValueError(f"'{name}' has the wrong size")
    if not np.isfinite(array).all():
        raise ValueError(f"'{name}' is not finite")
    return array


Self = TypeVar("Self", bound="Classifier")


@dataclasses.dataclass(eq=False)
class Classifier(Method):
    """A subclass writes `_learn` and `evaluate`, and `decide` too if it has a faster way to the same answer.

    `fit` and `predict` take a row a pixel, as in scikit-learn. The rest takes (bands, n) finite values of any
    real type, as rasters are read, and must be safe in several threads at once. A decision is a position in
    `legend_`, or `len(legend_)` for unclassified.
    """

    has_probabilities: ClassVar[bool] = True  # otherwise its scores are distances
    validates_itself: ClassVar[bool] = False  # its report has its own cross-validation
    training_share: ClassVar[float] = 0.07  # of a typical run's time, for the progress bar
    piece_pixels: ClassVar[int] = 2**16  # the most in one call, for a rule that does not cut them to the cache itself

    if TYPE_CHECKING:  # learnt, so not settings
        legend_: Legend = dataclasses.field(init=False)
        band_count_: int = dataclasses.field(init=False)
    leaked_ = False  # its samples had `leakage`, so it gives no validation figure

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        """Set the `stored` attributes. `samples.legend` also has classes without pixels, and `legend_` has not."""
        raise NotImplementedError

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n,) decisions and the (classes, n) probabilities or distances."""
        raise NotImplementedError

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        """The (n,) decisions, equal to those of `evaluate` at every pixel."""
        return self.evaluate(pixels)[0]

    def decide_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """The decisions for (classes, n) probabilities that context has changed."""
        return argmin_rows(-probabilities)

    def context_radius(self, samples: Samples) -> int:
        """The radius for smoothing the probabilities, if the user gives none."""
        return 0

    @property
    def rejects(self) -> bool:
        """Whether it can leave a pixel unclassified."""
        return False

    @property
    def rejection_warning(self) -> str:
        """What to say if a pixel is left unclassified, where the user did not ask for that."""
        return ""

    @property
    def values_per_pixel(self) -> int:
        """The rows of the largest array that a decision needs."""
        return max(self.band_count_, len(self.legend_))

    def confidence(self, decisions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """From 0 to 1: the assigned class's probability, or 1 - its distance / the nearest other's."""
        assigned = np.arange(len(scores))[:, None] == decisions
        own = np.where(assigned, scores, 0).sum(axis=0)
        if self.has_probabilities:
            return own
        margin = 1 - own / np.where(assigned, np.inf, scores).min(axis=0)
        return np.where((decisions < len(scores)) & (margin > 0), margin, 0)

    def pieces(self, count: int) -> list[slice]:
        """Slices of `count` pixels, each small enough for one call to stay within memory and be quick to cancel."""
        step = max(256, min(self.piece_pixels, PIECE_VALUES // self.values_per_pixel))
        return slices(count, step)

    def arrays(self) -> dict[str, np.ndarray]:
        return {**super().arrays(), **({"leaked_": np.array(True)} if self.leaked_ else {})}

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        self.leaked_ = "leaked_" in arrays
        super().restore(arrays, sizes)

    def clone(self: Self) -> Self:
        """An untrained classifier with the same settings."""
        return dataclasses.replace(self)

    def fit(self: Self, values: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from (n, bands) values and n class codes or names."""
        return self.fit_samples(Samples.from_arrays(values, labels, groups))

    def fit_samples(self: Self, samples: Samples, feedback: Feedback | None = None) -> Self:
        with running(feedback) as feedback:
            self.legend_, self.band_count_ = samples.present().legend, samples.values.shape[1]
            self.leaked_ = bool(samples.leakage)
            if len(self.legend_) < 2:
                raise InputError(
                    f"Training needs at least two classes with usable pixels, and found "
                    f"{listed(self.legend_.names) or 'none'}. Check the class field, or draw another class."
                )
            self._learn(samples, feedback)
            self._prepare()
            feedback.progress(1)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The labels that `predict` returns, in the order of the scores."""
        return np.array(self.legend_.names if self.legend_.numbered else self.legend_.codes)

    @property
    def unclassified_(self) -> int | str:
        """What `predict` returns for a rejected pixel, or for one with a missing value."""
        return "" if self.legend_.numbered else MapCoding.of(self.legend_, rejects=True).unclassified or 0

    def predict(self, values: ArrayLike) -> np.ndarray:
        """The class of each row of (n, bands) values."""
        positions = self.predict_positions(values)
        return np.append(self.classes_, self.unclassified_)[positions]

    def predict_positions(self, values: ArrayLike, feedback: Feedback | None = None) -> np.ndarray:
        """The decision for each row of (n, bands) values."""
        return self._by_rows(self.decide, values, np.array(len(self._trained_legend())), feedback)

    def predict_scores(self, values: ArrayLike, feedback: Feedback | None = None) -> np.ndarray:
        """The (n, classes) probabilities or distances of (n, bands) values."""
        missing = np.full(len(self._trained_legend()), np.nan)
        return self._by_rows(lambda pixels: self.evaluate(pixels)[1].T, values, missing, feedback)

    def predict_proba(self, values: ArrayLike) -> np.ndarray:
        if not self.has_probabilities:
            raise InputError(f"{self.title} has distances and no probabilities. Use predict_scores.")
        return self.predict_scores(values)

    def _trained_legend(self) -> Legend:
        if not hasattr(self, "legend_"):
            raise InputError(f"{self.title} has not been trained. Call fit first.")
        return self.legend_

    def _by_rows(
        self,
        rule: Callable[[np.ndarray], np.ndarray],
        values: ArrayLike,
        missing: np.ndarray,
        feedback: Feedback | None,
    ) -> np.ndarray:
        table = as_pixel_table(values)
        if table.shape[1] != self.band_count_:
            raise InputError(f"The classifier learnt {self.band_count_} bands, but the values have {table.shape[1]}.")
        results = np.full((len(table), *missing.shape), missing)
        with running(feedback) as feedback:
            for piece in self.pieces(len(table)):
                feedback.check()
                pixels = np.array(table[piece].T, order="C")
                finite = np.isfinite(pixels).all(axis=0)
                if finite.all():
                    results[piece] = rule(pixels)
                elif finite.any():
                    results[piece][finite] = rule(pixels.compress(finite, axis=1))
        return results


@dataclass(eq=False)
class StandardisedClassifier(Classifier):
    """Works on z = (x - mean) * gain. The gain is 1 / standard deviation, or 0 for a band that was constant."""

    stored = {"means_": "float: bands", "gains_": "float: bands"}

    def _learn_scale(self, samples: Samples) -> np.ndarray:
        """Returns the samples' (bands, n) standardised values."""
        offsets = samples.values - samples.values[0]  # so that a constant band has a deviation of exactly 0
        deviations = finite_spreads(offsets.std(axis=0))
        if not deviations.any():
            raise constant_bands_error()
        means = samples.values[0] + offsets.mean(axis=0)
        rounded = means.astype(np.float32)  # which a float32 kernel subtracts without error
        self.means_ = np.where(np.abs(rounded - means) <= 1e-3 * deviations, rounded, means)
        self.gains_ = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
        return self.standardised(samples.values.T)

    def standardised(self, pixels: np.ndarray) -> np.ndarray:
        """(bands, n) float64."""
        values = pixels.astype(np.float64, order="C")
        values -= self.means_[:, None]
        values *= self.gains_[:, None]
        return np.clip(values, -FARTHEST, FARTHEST, out=values)

    def _pieces_costing(self, count: int, nanoseconds: int) -> list[slice]:
        """`pieces` that are quick to cancel, given roughly what one pixel costs."""
        step = min(super().pieces(1)[0].stop, max(1, PIECE_NANOSECONDS // (256 * nanoseconds + 1)) * 256)
        return slices(count, step)
