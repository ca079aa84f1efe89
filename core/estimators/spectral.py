"""Classifiers that match the shape of a spectrum and ignore its brightness: spectral angle and correlation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from ..data.samples import Samples
from ..numerics.covariance import means_and_deviations
from ..numerics.linear import Float32Prefilter
from ..numerics.products import Scratch, argmin_rows, product
from ..runtime.errors import InputError, LimitError, counted, listed
from ..runtime.feedback import Feedback, running
from ..runtime.settings import Real, setting
from .base import Classifier, TrainingSummary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


Self = TypeVar("Self", bound="SpectralMatcher")
MAX_SPECTRA = 10_000
MAX_ANGLE = Real(
    "Maximum angle, in radians",
    "A pixel is left unclassified if its smallest angle is larger. 0.1 is 5.7°. By default there is no limit.",
    None,
    minimum=0,
    maximum=math.pi,
)
MIN_CORRELATION = Real(
    "Minimum correlation",
    "A pixel is left unclassified if its highest correlation is lower than this. By default there is no limit.",
    None,
    minimum=-1,
    maximum=1,
)


@dataclass(eq=False)
class SpectralMatcher(Classifier):
    """Assigns the class of the reference spectrum whose shape has the highest cosine with the pixel's.

    `fit` uses the class means as references, and `fit_spectra` uses the spectra that it is given.
    """

    threshold: float | None = None

    has_probabilities = False
    stored = {"spectra_": "float: spectra, bands", "owners_": "int: spectra"}
    min_bands: ClassVar[int]
    shapeless: ClassVar[str]  # the word for a spectrum that has no shape

    def _remove_level(self, spectra: np.ndarray) -> None:
        """Subtract from (bands, n) spectra, in place, what is not part of their shape."""

    def _distances(self, cosines: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _min_cosine(self) -> float | None:
        raise NotImplementedError

    def fit_spectra(self: Self, spectra: ArrayLike, labels: ArrayLike, feedback: Feedback | None = None) -> Self:
        """Use (spectra, bands) references and the class of each. A class may have several."""
        with running(feedback) as feedback:
            samples = Samples.from_arrays(spectra, labels, feedback=feedback).present()
            if len(samples) > MAX_SPECTRA:
                raise LimitError(
                    f"There are {len(samples):,} spectra, and the limit is {MAX_SPECTRA:,}. Average some of them."
                )
            self._start_fitting(TrainingSummary.without_ranges(samples.values.shape[1]))
            self.legend_ = samples.legend
            order = np.argsort(samples.indices(), kind="stable")
            self._set_references(samples.values[order], samples.indices()[order], feedback)
            self._prepare()
        return self

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        means, _ = means_and_deviations(samples.values, samples.present().members())
        self._set_references(means, np.arange(len(means)), feedback)

    def _set_references(self, spectra: np.ndarray, owners: np.ndarray, feedback: Feedback) -> None:
        if self.band_count_ < self.min_bands:
            raise InputError(
                f"{self.title} needs at least {self.min_bands} bands, "
                f"but the input has {counted(self.band_count_, 'band')}. Use more bands, or use 'Minimum distance'."
            )
        names, has_shape = self.legend_.names, self._shapes(spectra.T)[1] > 0
        self.spectra_, self.owners_ = spectra[has_shape], owners[has_shape]
        usable = [names[owner] for owner in np.unique(self.owners_)]
        if len(usable) < 2:
            raise InputError(
                f"{self.title} needs at least two classes whose spectra are not {self.shapeless}, "
                f"and found {listed(usable) or 'none'}. Add another class."
            )
        if not has_shape.all():
            affected = listed(names[owner] for owner in np.unique(owners[~has_shape]))
            feedback.warn(f"A spectrum of {affected} is {self.shapeless}, so no pixel can match it.")

    def _shapes(self, spectra: np.ndarray, scratch: Scratch | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The float64 shapes of (bands, n) spectra, and their lengths."""
        shapes = (scratch or Scratch()).array("shapes", spectra.shape, np.float64)
        shapes[:] = spectra
        self._remove_level(shapes)
        return shapes, np.sqrt(np.einsum("bn,bn->n", shapes, shapes))

    def _prepare(self) -> None:
        owners, classes = self.owners_.astype(np.int64), len(self.legend_)
        shapes, lengths = self._shapes(self.spectra_.T)
        in_order = (np.diff([0, *owners, classes - 1]) >= 0).all()
        if not (in_order and len(set(owners)) >= 2 and len(owners) <= MAX_SPECTRA and lengths.all()):
            raise ValueError("the spectra are not valid")
        self._directions, self._scratch = np.ascontiguousarray((shapes / lengths).T), Scratch()
        self._prefilter = Float32Prefilter(-self._directions, np.zeros(len(owners)), np.zeros(self.band_count_))
        self._classes = np.append(owners, classes).astype(np.min_scalar_type(classes))
        self._one_each = np.array_equal(owners, np.arange(classes))
        self._bounds = np.searchsorted(owners, np.arange(classes + 1))

    @property
    def rejects(self) -> bool:
        return True

    @property
    def rejection_warning(self) -> str:
        if self._min_cosine() is not None:
            return ""
        return f"Pixels with a {self.shapeless} spectrum have no shape to match, and were left unclassified."

    @property
    def values_per_pixel(self) -> int:
        return max(self.band_count_, len(self.legend_), len(self.owners_))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A pixel without a shape, or a class without a spectrum, gets the largest possible distance."""
        shapes, lengths = self._shapes(pixels, self._scratch)
        cosines = self._best_of_classes(product(self._directions, shapes) / lengths)
        decisions, floor = argmin_rows(-cosines), self._min_cosine()
        shapeless = ~((lengths > 0) & (lengths < np.inf))
        cosines[:, shapeless] = -1
        decisions[shapeless if floor is None else shapeless | (cosines.max(axis=0) < floor)] = len(cosines)
        return decisions, self._distances(np.clip(cosines, -1, 1, out=cosines))

    def _best_of_classes(self, cosines: np.ndarray) -> np.ndarray:
        if self._one_each:
            return cosines
        return np.array([each.max(axis=0, initial=-2) for each in np.split(cosines, self._bounds[1:-1])])

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        """A pixel without a shape has the same cost for every spectrum, so the prefilter never decides it."""
        floor = self._min_cosine()
        allowed = None if floor is None else lambda pixels, _: -floor * self._shapes(pixels, self._scratch)[1]
        rows, unclear = self._prefilter.winners(pixels, allowed)
        decisions = rows if self._one_each else self._classes.take(rows, mode="clip")
        if len(unclear):
            decisions[unclear] = self.evaluate(pixels[:, unclear])[0]
        return decisions

    def diagnostics(self, samples: Samples | None, feedback: Feedback) -> np.ndarray:
        """The (classes, classes) smallest distances between the classes' spectra. NaN for a class without one."""
        distances = np.full((len(self.legend_), len(self.legend_)), np.nan)
        np.fmin.at(distances, self.owners_, self.predict_scores(self.spectra_, feedback))
        distances[np.isnan(distances.T)] = np.nan
        return distances


@dataclass(eq=False)
class SpectralAngle(SpectralMatcher):
    """Assigns the class whose reference spectrum has the smallest angle with the pixel's spectrum.

    `threshold` is the maximum angle in radians; None or 0 sets no limit. The scores are the angles.
    `fit` uses the class means as references, and `fit_spectra` uses the spectra that it is given.
    """

    threshold: float | None = setting(MAX_ANGLE, advanced=True)

    name = "spectralangle"
    title = "Spectral angle"
    min_bands = 2
    shapeless = "zero"

    def _distances(self, cosines: np.ndarray) -> np.ndarray:
        return np.arccos(cosines, out=cosines)

    def _min_cosine(self) -> float | None:
        return math.cos(self.threshold) if self.threshold else None


@dataclass(eq=False)
class Correlation(SpectralMatcher):
    """Assigns the class whose reference spectrum has the highest Pearson correlation r with the pixel's spectrum.

    `threshold` is the minimum r; None sets no limit. The scores are 1 - r.
    `fit` uses the class means as references, and `fit_spectra` uses the spectra that it is given.
    """

    threshold: float | None = setting(MIN_CORRELATION, advanced=True)

    name = "correlation"
    title = "Spectral correlation"
    min_bands = 3
    shapeless = "flat"

    def _remove_level(self, spectra: np.ndarray) -> None:
        spectra -= spectra[0].copy()  # so that a flat spectrum leaves exactly 0
        spectra -= spectra.mean(axis=0)

    def _distances(self, cosines: np.ndarray) -> np.ndarray:
        return 1 - cosines

    def _min_cosine(self) -> float | None:
        return self.threshold
