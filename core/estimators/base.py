"""The base classes: `Method` for anything that is trained, saved and applied to an image, and `Classifier`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.bands import BandInfo
from ..data.legend import Legend, MapCoding
from ..data.samples import Samples, band_ranges, check_samples
from ..features.context import REACH, Scene, SpatialFeatures
from ..numerics.covariance import check_no_overflow, constant_bands_error
from ..numerics.products import argmin_rows, float32_centre
from ..runtime.errors import InputError, listed
from ..runtime.feedback import Feedback, running
from ..runtime.parallel import slices
from ..spatial.filters import SMOOTHING, smoothed, smoothing_halo
from .blocks import (
    CONFIDENCE,
    OUTPUT,
    SCORES,
    BlockResult,
    PixelBlock,
    RasterSpec,
    Request,
    gather,
    map_rasters,
    scatter,
)
from .conventions import Estimator, UnavailableError, as_labels, column_names, label_positions, original_labels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

PIECE_VALUES = 2**21
PIECE_NANOSECONDS = 10**8
SMOOTHING_BYTES = 12  # per pixel and class: three float32 arrays
FARTHEST = 1e6  # in standard deviations, so that an undeclared fill value does not overflow
# What fitting sets besides the stored arrays. A pickle keeps these too.
FITTED_ATTRIBUTES = ("band_count_", "training_", "feature_names_in_", "legend_", "_labels", "spatial_")

METHODS: dict[str, type[Method]] = {}  # every subclass that has a `name`

AnyMethod = TypeVar("AnyMethod", bound="Method")
Self = TypeVar("Self", bound="Classifier")
Fields = TypeVar("Fields")
# A piece of a block, as a slice or as indices, with the decisions and scores of its wanted pixels.
Decided = tuple[Any, np.ndarray, np.ndarray]
Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class TrainingSummary(NamedTuple):
    """The bands that a method was fitted on, so that it can be saved and applied without its training image."""

    band_names: tuple[str, ...]  # empty if they are unknown
    minima: np.ndarray
    maxima: np.ndarray
    digest: str = ""  # of the training samples

    @classmethod
    def without_ranges(cls, band_count: int, band_names: Sequence[str] = ()) -> TrainingSummary:
        """Unknown ranges are all 0."""
        return cls(tuple(band_names), np.zeros(band_count), np.zeros(band_count))


@dataclass(eq=False)
class Method(Estimator):
    """Anything that is trained, saved in a model file, and applied to an image to make rasters.

    To be saved, a subclass lists its fitted arrays in `stored`, each as "kind: dimension, ...". The kind is float,
    int or bool. Dimensions with the same name must have the same size, and the model gives `bands` and `classes`.

    To be applied, it writes `rasters` and `process_block`, and also `halo` if it uses neighbouring pixels.
    """

    name: ClassVar[str]  # in model files, so it never changes
    stored: ClassVar[Mapping[str, str]] = {}

    if TYPE_CHECKING:
        training_: TrainingSummary = field(init=False)
        spatial_: SpatialFeatures | None = field(init=False)
    spatial_ = None  # its spatial features, if it uses any

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    # Making rasters

    def rasters(self, bands: Sequence[BandInfo] = (), float_type: str = "float32") -> dict[str, RasterSpec]:
        """The rasters that it can make, by name, from an image with these bands whose values `float_type` can hold."""
        raise NotImplementedError

    def check_request(self, request: Request) -> None:
        """Raise `InputError` if it cannot do what is asked. This is called before fitting too."""

    @property
    def reach(self) -> int:
        """How many pixels away its spatial features look. 0 if it has none."""
        return REACH if self.spatial_ else 0

    def halo(self, request: Request) -> int:
        """How many pixels it needs on each side of a block."""
        return self.reach

    def work_bytes(self, request: Request) -> int:
        """The memory that it needs per pixel of a block, besides the image and the results."""
        return 0

    def process_block(self, block: PixelBlock, wanted: np.ndarray, request: Request, feedback: Feedback) -> BlockResult:
        """The requested rasters for one block. Several threads call this at once.

        `wanted` is a flat mask of the block's pixels without the halo. The other pixels must be nodata in the result.
        """
        raise NotImplementedError

    def diagnostics(self, samples: Samples | None, feedback: Feedback) -> Any:
        """Figures for the report that take time to compute. `samples` is None if an existing model was applied."""
        return None

    # Saving and restoring

    def check_savable(self) -> None:
        """Raise `InputError` if a model file cannot hold this method."""

    def arrays(self) -> dict[str, np.ndarray]:
        """The fitted arrays for a model file."""
        return {name: np.asarray(getattr(self, name)) for name in self.stored}

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        """Take the arrays of a model file, which is untrusted. Raises ValueError or KeyError if they do not fit."""
        known = dict(sizes)
        for name, layout in self.stored.items():
            setattr(self, name, checked_array(name, arrays[name], layout, known))
        self._prepare()

    def stored_sizes(self) -> dict[str, int]:
        """The dimensions in `stored` that the model gives."""
        return {"bands": self.band_count_}

    def _prepare(self) -> None:
        """Derive what prediction needs from the stored arrays. Raises ValueError if they are not valid."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a model file holds. Derived tables and the threads' buffers are made again."""
        attributes = {name: value for name, value in vars(self).items() if name in FITTED_ATTRIBUTES}
        arrays = self.arrays() if self.__sklearn_is_fitted__() else None
        return {"attributes": {**self.settings(), **attributes}, "arrays": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        if state["arrays"] is not None:
            with running(None):
                self.restore(state["arrays"], self.stored_sizes())

    # Fitting

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in ("band_count_", *self.stored))

    def _start_fitting(self, training: TrainingSummary) -> None:
        """Check the settings, which `set_params` may have changed, and forget an earlier fit."""
        self.__post_init__()
        self._forget_fit()
        self.training_, self.band_count_ = training, len(training.minima)

    def _forget_fit(self) -> None:
        for name in (*FITTED_ATTRIBUTES, *self.stored):
            vars(self).pop(name, None)

    def set_params(self: AnyMethod, **settings: Any) -> AnyMethod:
        """Change settings by name. An earlier fit is discarded, because it was made with other settings."""
        super().set_params(**settings)
        if settings:
            self._forget_fit()
        return self

    def _start_fitting_samples(self, samples: Samples) -> None:
        """As `_start_fitting`, for a method that needs classes."""
        names = check_samples(samples).present().legend.names
        if len(names) < 2:
            raise InputError(
                f"{self.title} needs at least two classes with usable pixels, and found "
                f"{f'only one class, {listed(names)}' if names else 'none'}. "
                "Check the class field, or draw areas of another class."
            )
        self._start_fitting(TrainingSummary(samples.band_names, *band_ranges(samples.values), samples.digest))

    def _name_bands(self: AnyMethod, X: ArrayLike) -> AnyMethod:
        """The columns of a DataFrame name the bands. An array has no names."""
        names = column_names(X)
        self.training_ = self.training_._replace(band_names=names)
        if names:
            self.feature_names_in_ = np.array(names, object)
        return self


@dataclass(eq=False)
class Classifier(Method):
    """The base class of every classifier. It has `fit`, `predict` and `score`, as in scikit-learn.

    Those methods take one row per pixel and one column per band.

    A subclass writes `_learn` and `evaluate`, and also `decide` if it has a faster way to the same answer. The last
    two take (bands, n) finite values of any real type, as rasters are read, and several threads call them at once.
    A decision is a position in `legend_`, or `len(legend_)` for an unclassified pixel.
    """

    has_probabilities: ClassVar[bool] = True  # otherwise its scores are distances
    has_algorithm: ClassVar[bool] = True  # whether its `name` is the id of a Processing algorithm
    validates_itself: ClassVar[bool] = False  # whether its training includes cross-validation
    training_share: ClassVar[float] = 0.07  # of a typical run's time, for the progress bar
    piece_pixels: ClassVar[int] = 2**16  # the maximum per call, so that the arrays fit in the processor's cache
    _estimator_type = "classifier"

    if TYPE_CHECKING:
        legend_: Legend = field(init=False)
    leaked_ = False  # whether its samples had `leakage`, so that it gives no validation figure

    # What a subclass writes

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        """Set the `stored` attributes. `samples.legend` includes classes without pixels, and `legend_` does not."""
        raise NotImplementedError

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n,) decisions and the (classes, n) probabilities or distances."""
        raise NotImplementedError

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        """The (n,) decisions, equal to those of `evaluate` at every pixel."""
        return self.evaluate(pixels)[0]

    def evaluate_for_rasters(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `evaluate`, with the same decisions. A faster rule may give probabilities that differ by 0.00004."""
        return self.evaluate(pixels)

    def decide_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """The decisions for (classes, n) probabilities that have been smoothed."""
        return argmin_rows(-probabilities)

    def context_radius(self, samples: Samples) -> int:
        """The radius for smoothing the probabilities, if the user gives none."""
        return 0

    @property
    def limits_polygons(self) -> bool:
        """Whether training limits the weight of very large polygons."""
        return False

    @property
    def rejects(self) -> bool:
        """Whether it can leave a pixel unclassified."""
        return False

    @property
    def rejection_warning(self) -> str:
        """The warning for an unclassified pixel, if the user did not ask for rejection."""
        return ""

    @property
    def values_per_pixel(self) -> int:
        """The number of rows of the largest array that a decision needs."""
        return max(self.band_count_, len(self.legend_))

    def confidence(self, decisions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """From 0 to 1: the assigned class's probability, or 1 - (its distance / the next smallest distance)."""
        assigned = np.arange(len(scores))[:, None] == decisions
        own = np.where(assigned, scores, 0).sum(axis=0)
        if self.has_probabilities:
            return own
        margin = 1 - own / np.where(assigned, np.inf, scores).min(axis=0)
        return np.where((decisions < len(scores)) & (margin > 0), margin, 0)

    def pieces(self, count: int) -> list[slice]:
        """Slices of `count` pixels, each small enough for one call to use little memory and time."""
        step = max(256, min(self.piece_pixels, PIECE_VALUES // self.values_per_pixel))
        return slices(count, step)

    # Arrays with one row per pixel

    def fit(self: Self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on (n, bands) values `X` and n class codes or names `y`, and return the classifier.

        `groups` gives each pixel's polygon, for the classifiers that weight or validate by polygon.
        Rows with a missing value or label are left out.
        """
        table, labels = self._fitting_table(X, y), as_labels(y)
        self.fit_samples(Samples.from_arrays(table, labels, groups))
        self._labels = original_labels(labels, self.legend_)
        return self._name_bands(X)

    def fit_samples(self: Self, samples: Samples, feedback: Feedback | None = None) -> Self:
        """Train on `Samples`, such as those from `extract_samples`, and return the classifier."""
        with running(feedback) as feedback:
            self._start_fitting_samples(samples)
            self.legend_, self.leaked_ = samples.present().legend, bool(samples.leakage)
            self._learn(samples, feedback)
            self._prepare()
            feedback.progress(1)
        return self

    def fit_scene(self: Self, samples: Samples, scene: Scene, smoothing: int | None, feedback: Feedback) -> Self:
        """As `fit_samples`, with the image around the samples, for the classifiers that use spatial features.

        `smoothing` is the radius that the user gave, for a classifier that validates its own map.
        """
        return self.fit_samples(samples, feedback)

    @property
    def classes_(self) -> np.ndarray:
        """The labels that `predict` returns, in the order of the columns of `predict_scores`."""
        return self._legend_labels()[self._score_order()]

    @property
    def unclassified_(self) -> int | str:
        """What `predict` returns for a rejected pixel, or for one with a missing value."""
        if any(isinstance(label, str) for label in self._legend_labels()):
            return ""
        return MapCoding.of(self.legend_, rejects=True).unclassified or 0

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of each row of (n, bands) values."""
        positions, labels = self.predict_positions(X), self._legend_labels()
        if (positions == len(labels)).any():
            labels = np.append(labels, self.unclassified_)
        return labels[positions]

    def predict_positions(self, X: ArrayLike, feedback: Feedback | None = None) -> np.ndarray:
        """For each row of (n, bands) values, the position of its class in `legend_`."""
        table = self._predicting_table(X)
        return self._by_rows(self.decide, table, np.array(len(self.legend_)), feedback)

    def predict_scores(self, X: ArrayLike, feedback: Feedback | None = None) -> np.ndarray:
        """The (n, classes) probabilities or distances of (n, bands) values."""
        table, order = self._predicting_table(X), self._score_order()
        missing = np.full(len(self.legend_), np.nan)
        return self._by_rows(lambda pixels: self.evaluate(pixels)[1][order].T, table, missing, feedback)

    @property
    def predict_proba(self) -> Callable[[ArrayLike], np.ndarray]:
        """`predict_proba(X)` gives the (n, classes) probabilities. A classifier that has only distances lacks it."""
        if not self.has_probabilities:
            raise UnavailableError(f"{self.title} has distances and no probabilities. Use predict_scores.")

        def predict_proba(X: ArrayLike) -> np.ndarray:  # scikit-learn reads the function's name
            return self.predict_scores(X)

        return predict_proba

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows of `X` whose predicted class is the one in `y`."""
        positions, labels = self.predict_positions(X), as_labels(y)
        if len(labels) != len(positions):
            raise InputError("X and y have different lengths. Give one label per row.")
        truth = label_positions(labels, self.legend_)
        return float(np.average(positions == truth, weights=None if sample_weight is None else np.ravel(sample_weight)))

    def training_matrix(self, samples: Samples, feedback: Feedback) -> ErrorMatrix:
        """The error matrix, without smoothing, of the samples that it has just been trained on."""
        decisions = self.predict_positions(samples.values, feedback)
        return ErrorMatrix.of(decisions, self.legend_.positions(samples.codes), self.legend_.names)

    def _legend_labels(self) -> np.ndarray:
        """The label of each class of `legend_`: as `fit` received it, or else its name or code."""
        self.check_fitted()
        if hasattr(self, "_labels"):
            return self._labels
        return np.array(self.legend_.names if self.legend_.numbered else self.legend_.codes)

    def _score_order(self) -> np.ndarray | slice:
        """scikit-learn expects sorted labels. The legend's order differs for digits in text, such as "10" and "2"."""
        is_text = hasattr(self, "_labels") and all(isinstance(label, str) for label in self._labels)
        return np.argsort(self._labels) if is_text else slice(None)

    def _by_rows(
        self,
        rule: Callable[[np.ndarray], np.ndarray],
        table: np.ndarray,
        missing: np.ndarray,
        feedback: Feedback | None,
    ) -> np.ndarray:
        """The rule's result for each row of the table, or `missing` for a row that is not finite."""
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

    # Making rasters

    @property
    def coding(self) -> MapCoding:
        """How its map stores the classes."""
        return MapCoding.of(self.legend_, self.rejects)

    def rasters(self, bands: Sequence[BandInfo] = (), float_type: str = "float32") -> dict[str, RasterSpec]:
        return map_rasters(self.coding, self.has_probabilities)

    def check_request(self, request: Request) -> None:
        if SMOOTHING.check(request.smoothing) and not self.has_probabilities:
            raise InputError(f"{self.title} has no probabilities to smooth. Run the majority filter on its map.")

    def halo(self, request: Request) -> int:
        return self.reach + smoothing_halo(request.smoothing)

    def work_bytes(self, request: Request) -> int:
        return SMOOTHING_BYTES * len(self.legend_) if request.smoothing and not self.spatial_ else 0

    def process_block(self, block: PixelBlock, wanted: np.ndarray, request: Request, feedback: Feedback) -> BlockResult:
        coding, classes = self.coding, len(self.legend_)
        specs = map_rasters(coding, self.has_probabilities)
        arrays = {name: specs[name].blank(wanted.size) for name in request.rasters}
        counts = np.zeros(classes + 1, np.int64)

        def store(name: str, piece: slice | np.ndarray, values: np.ndarray) -> None:
            if isinstance(piece, slice):
                scatter(arrays[name][:, piece], wanted[piece], values)
            else:
                scatter(arrays[name], gather(piece, wanted[piece]), values)

        for piece, decisions, scores in self._decide_block(block, wanted, request, feedback):
            store(OUTPUT, piece, coding.encode(decisions))
            if CONFIDENCE in arrays:
                store(CONFIDENCE, piece, self.confidence(decisions, scores))
            if SCORES in arrays:
                store(SCORES, piece, scores)
            if self.rejection_warning and decisions.max() == classes:
                feedback.warn(self.rejection_warning)
            if request.count:
                counts += np.bincount(decisions, minlength=classes + 1)
        return BlockResult(list(arrays.values()), counts)

    def _decide_block(
        self, block: PixelBlock, wanted: np.ndarray, request: Request, feedback: Feedback
    ) -> Iterator[Decided]:
        if request.smoothing:
            return self._decide_smoothed(block, wanted, request.smoothing, feedback)
        evaluate = None if request.rasters == (OUTPUT,) else self.evaluate_for_rasters
        return self._decide_pixels(block, wanted, evaluate, feedback)

    def _decide_pixels(
        self, block: PixelBlock, wanted: np.ndarray, evaluate: Evaluate | None, feedback: Feedback
    ) -> Iterator[Decided]:
        """Each pixel on its own. A piece with no wanted pixel is skipped."""
        raw = block.raw.reshape(len(block.raw), -1)
        for piece in self.pieces(wanted.size):
            feedback.check()
            if wanted[piece].any():
                pixels = block.physical(gather(raw[:, piece], wanted[piece]))
                if evaluate:
                    yield (piece, *evaluate(pixels))
                else:
                    yield piece, self.decide(pixels), np.empty(0)

    def _decide_smoothed(
        self, block: PixelBlock, wanted: np.ndarray, radius: int, feedback: Feedback
    ) -> Iterator[Decided]:
        """The block as one piece. Neighbours outside the mask are used too, and a rejected pixel stays unclassified."""
        if not wanted.any():
            return
        classes, shape, valid = len(self.legend_), block.raw.shape[1:], block.valid().ravel()
        probabilities, rejected = np.zeros((classes, valid.size), np.float32), np.zeros(valid.size, bool)
        for piece, decisions, scores in self._decide_pixels(block, valid, self.evaluate, feedback):
            scatter(probabilities[:, piece], valid[piece], scores)
            scatter(rejected[piece], valid[piece], decisions == classes)
        scores = gather(smoothed(probabilities.reshape(classes, *shape), radius).reshape(classes, -1), wanted)
        decisions = self.decide_probabilities(scores)
        decisions[block.without_halo(rejected.reshape(shape)).ravel()[wanted]] = classes
        yield slice(None), decisions, scores

    # Saving and restoring

    def arrays(self) -> dict[str, np.ndarray]:
        return {**super().arrays(), **({"leaked_": np.array(True)} if self.leaked_ else {})}

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        self.leaked_ = "leaked_" in arrays
        super().restore(arrays, sizes)

    def stored_sizes(self) -> dict[str, int]:
        return {**super().stored_sizes(), "classes": len(self.legend_)}

    def _restored_member(self, member: Classifier, arrays: Mapping[str, np.ndarray], bands: int) -> Classifier:
        """Restore a classifier that is a part of this one."""
        member.legend_, member.band_count_ = self.legend_, bands
        member.restore(arrays, member.stored_sizes())
        return member


@dataclass(eq=False)
class StandardisedClassifier(Classifier):
    """Works on z = (x - mean) * gain. The gain is 1 / standard deviation, or 0 for a band that was constant."""

    stored = {"means_": "float: bands", "gains_": "float: bands"}

    def _learn_scale(self, samples: Samples) -> np.ndarray:
        """Set the means and gains, and return the samples' (bands, n) standardised values."""
        offsets = samples.values - samples.values[0]  # so that a constant band has a deviation of exactly 0
        deviations = check_no_overflow(offsets.std(axis=0))
        if not deviations.any():
            raise constant_bands_error()
        self.means_ = float32_centre(samples.values[0] + offsets.mean(axis=0), 1e-3 * deviations)
        self.gains_ = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
        return self.standardised(samples.values.T)

    def standardised(self, pixels: np.ndarray) -> np.ndarray:
        """The (bands, n) pixels as standardised float64 values."""
        values = pixels.astype(np.float64, order="C")
        values -= self.means_[:, None]
        values *= self.gains_[:, None]
        return np.clip(values, -FARTHEST, FARTHEST, out=values)

    def _pieces_costing(self, count: int, nanoseconds: int) -> list[slice]:
        """As `pieces`, but small enough to cancel quickly when one pixel takes about this many nanoseconds."""
        step = min(super().pieces(1)[0].stop, max(1, PIECE_NANOSECONDS // (256 * nanoseconds + 1)) * 256)
        return slices(count, step)


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of one part of a method, under the names that they have in a model file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unprefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def restored_fields(kind: type[Fields], arrays: Mapping[str, np.ndarray], sizes: dict[str, int]) -> Fields:
    """A dataclass from the arrays that its own `stored` lists."""
    layouts = vars(kind)["stored"]
    return kind(**{name: checked_array(name, arrays[name], layout, sizes) for name, layout in layouts.items()})


def checked_array(name: str, array: np.ndarray, layout: str, sizes: dict[str, int]) -> np.ndarray:
    """The array, if it is finite and has a `layout` from `Method.stored`. Adds its dimensions to `sizes`."""
    kind, _, names = layout.partition(":")
    dimensions = names.replace(",", " ").split()
    if array.dtype.kind not in {"float": "f", "int": "iu", "bool": "b"}[kind] or array.ndim != len(dimensions):
        raise ValueError(f"'{name}' has the wrong type or shape")
    if any(sizes.setdefault(dimension, size) != size for dimension, size in zip(dimensions, array.shape)):
        raise ValueError(f"'{name}' has the wrong size")
    if not np.isfinite(array).all():
        raise ValueError(f"'{name}' is not finite")
    return array
