"""K-means and ISODATA: clusters of similar pixels, with their colours and, from training samples, their names."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.bands import COLOURS, BandInfo, BandRoles, is_spectral
from ..data.fill import LARGEST, fill_limits
from ..data.legend import Legend, cluster_name, distinct_colours
from ..data.samples import Samples, band_ranges, check_samples, unrepeated_bands
from ..data.tables import Table
from ..numerics.covariance import check_no_overflow
from ..numerics.linear import NearestMean
from ..runtime.errors import InputError, counted, listed
from ..runtime.feedback import Feedback, running
from ..runtime.settings import SEED, Choice, Flag, Integer, Real, setting
from .base import Classifier, TrainingSummary
from .centres import ROUGH_TOLERANCE, Partition, WeightedPixels
from .conventions import column_names
from .dataset_shift import OTHER_UNITS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_CLUSTERS = 250
# A class covers a cluster if it has this many of its training pixels there, or this share of them.
MIN_COVER_PIXELS, MIN_COVER_SHARE = 10, 0.05
MIXED_BELOW = 0.6  # the share of a cluster's training pixels that have the class it is named after
STRETCH_PERCENTILES, GAMMA = (1, 99), 0.7
LIGHTEST = 0.87  # white would look like nodata
SATURATION = 1.5  # the mean of many pixels is greyer than they are
RAMP = np.array([(0.27, 0.0, 0.33), (0.23, 0.32, 0.55), (0.13, 0.57, 0.55), (0.37, 0.79, 0.38), (0.99, 0.91, 0.15)])

COUNT = Integer(
    "Number of clusters",
    "Use two or three times the number of classes that you expect, because a class usually has several spectra.",
    10,
    minimum=2,
    maximum=MAX_CLUSTERS,
)
ISODATA = Flag(
    "Split and merge clusters (ISODATA)",
    "Split wide clusters, merge near ones and remove small ones. The number of clusters can then halve or double.",
    False,
)
SCALING = Choice(
    "Standardise the bands",
    "Divide each band by its standard deviation, so that every band has the same weight. 'Automatic' does this only "
    "if the bands have different units, such as reflectance and elevation.",
    "automatic",
    {"automatic": "Automatic", "never": "Never", "always": "Always"},
)
STARTS = Integer("Random starts", "The best result of this many starts is kept.", 10, minimum=1, maximum=1000)
_IN_SPREADS = "The unit is the image's spread: the root mean square distance of its pixels from their mean."
SPLIT_DEVIATION = Real(
    "ISODATA: maximum standard deviation",
    f"A cluster is split if its standard deviation in any direction is larger than this. {_IN_SPREADS}",
    0.3,
    minimum=0,
)
MERGE_DISTANCE = Real(
    "ISODATA: minimum distance",
    f"Two clusters are merged if their centres are nearer than this. {_IN_SPREADS}",
    0.3,
    minimum=0,
)
MIN_SHARE = Real(
    "ISODATA: minimum share of the pixels",
    "A smaller cluster is removed, and its pixels go to the other clusters. 0.005 is 0.5% of the pixels.",
    0.005,
    minimum=0,
    maximum=0.5,
)


class ImageBands(NamedTuple):
    """What is known about the bands. It decides whether they are standardised, and the clusters' colours."""

    names: Sequence[str]
    infos: Sequence[BandInfo]
    is_8_bit: bool = False


@dataclass(eq=False)
class KMeans(Classifier):
    """Divides pixels into `count` clusters without training data, and assigns each pixel to the nearest centre.

    The clusters have the codes 1, 2, 3 and so on, from the darkest to the brightest. The best of `starts` starts from
    `seed` is kept. `scaling` is "automatic", "never" or "always", and says when the bands are standardised.
    `isodata` splits and merges clusters, by `split_deviation`, `merge_distance` and `min_share`.

    After `fit`, `centres_` has the (clusters, bands) centres and `table()` describes the clusters. `mean_square_` is
    the inertia per pixel: the mean squared distance to the nearest centre, after each band is multiplied by `weights_`.
    """

    count: int = setting(COUNT)
    isodata: bool = setting(ISODATA, advanced=True)
    split_deviation: float = setting(SPLIT_DEVIATION, advanced=True)
    merge_distance: float = setting(MERGE_DISTANCE, advanced=True)
    min_share: float = setting(MIN_SHARE, advanced=True)
    scaling: str = setting(SCALING, advanced=True)
    starts: int = setting(STARTS, advanced=True)
    seed: int = setting(SEED, advanced=True)

    name = "kmeans"
    title = "K-means"
    has_probabilities = False
    needs_labels = False
    _estimator_type = "clusterer"
    stored = {
        "centres_": "float: classes, bands",
        "weights_": "float: bands",
        "floors_": "float: bands",  # a value at or below this is fill
        "ceilings_": "float: bands",
        "shares_": "float: classes",
        "variances_": "float: classes",  # the mean squared distance of a cluster's pixels from its centre
        "overlap_": "int: classes, training_classes",  # training pixels, by cluster and by class of `legend_.classes`
    }

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> KMeans:
        """Find the clusters of (n, bands) values `X`. Rows with a missing value are left out, and `y` is ignored."""
        table = self._fitting_table(X, y).astype(np.float64, copy=False)
        names = column_names(X) or [f"Band {number}" for number in range(1, table.shape[1] + 1)]
        bands = ImageBands(names, [BandInfo()] * len(names))
        return self.fit_pixels(table[np.isfinite(table).all(axis=1)], bands)._name_bands(X)

    def fit_predict(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Find the clusters of (n, bands) values, and return the code of each row's cluster."""
        return self.fit(X).predict(X)

    def fit_samples(self, samples: Samples, feedback: Feedback | None = None) -> KMeans:
        """Find the clusters of the pixels of `Samples`, and name them after the samples' classes."""
        names = check_samples(samples).band_names
        self.fit_pixels(samples.values, ImageBands(names, [BandInfo()] * len(names)), feedback)
        return self.name_clusters(samples, feedback)

    def fit_pixels(self, pixels: np.ndarray, bands: ImageBands, feedback: Feedback | None = None) -> KMeans:
        """As `fit`, for finite float64 values of an image whose bands are described."""
        with running(feedback) as feedback:
            self._start_fitting(TrainingSummary.without_ranges(pixels.shape[1], bands.names))
            values = self._without_fill(np.ascontiguousarray(pixels.T), bands.names, feedback)
            count = self._possible_count(values, feedback)
            self.training_ = TrainingSummary(tuple(bands.names), *band_ranges(values.T))
            origin = values[:, 0] + (values - values[:, :1]).mean(axis=1)  # exact for a constant band
            centred = values - origin[:, None]
            deviations = check_no_overflow(np.sqrt(np.square(centred).mean(axis=1)))
            kept = unrepeated_bands(values.T)
            self.weights_ = np.isin(np.arange(len(values)), kept).astype(float)
            if repeated := [name for name, weight in zip(bands.names, self.weights_) if not weight]:
                feedback.info(f"Bands that repeat an earlier band are not used: {listed(repeated)}.")
            if self.scaling == "always" or (self.scaling == "automatic" and _differ_in_units(values, bands, kept)):
                self.weights_ *= np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
                reason = " because they seem to have different units" if self.scaling == "automatic" else ""
                feedback.info(f"The bands were standardised{reason}.")
            # The search works in units of the spread, so that float32 suits values of any size.
            spread = float(np.linalg.norm(deviations * self.weights_))
            centred *= self.weights_[:, None] / spread
            found = self._search(WeightedPixels(centred, np.ones(centred.shape[1]), feedback), count, feedback)
            self._describe(values, found, bands)
            self._prepare()
        return self

    def name_clusters(self, samples: Samples, feedback: Feedback | None = None) -> KMeans:
        """Name each cluster after the class that most of its `Samples` have. `uncovered_` lists those without one."""
        with running(feedback) as feedback:
            samples, count = check_samples(samples).present(), len(self.classes_)
            classes = samples.legend
            cells = self.predict_positions(samples.values, feedback) * len(classes) + samples.indices()
            self.overlap_ = np.bincount(cells, minlength=(count + 1) * len(classes)).reshape(count + 1, -1)[:count]
            owners = self._owners()
            names = [cluster_name(code, owner) for code, owner in enumerate(_names_at(owners, classes), 1)]
            self.legend_ = replace(self.legend_, names=tuple(names), classes=classes)
            self.training_ = self.training_._replace(digest=samples.digest)
            self._log_names(classes, owners, feedback)
        return self

    @property
    def uncovered_(self) -> list[int]:
        """The codes of the clusters that no training class covers."""
        return [code for code, owner in zip(self.legend_.codes, self._owners()) if owner < 0]

    @property
    def mean_square_(self) -> float:
        return float(self.shares_ @ self.variances_)

    def table(self) -> Table:
        """A row per cluster: its share of the pixels, their RMS distance from the centre, its class, and the centre."""
        self.check_fitted()
        legend, pixels = self.legend_, self.overlap_.sum(axis=1)
        columns: dict[str, Sequence[object]] = {"code": legend.codes, "name": legend.names}
        columns.update(share=self.shares_.tolist(), rms_distance=np.sqrt(self.variances_).tolist())
        if legend.classes:
            purities = [max(row) / sum(row) if any(row) else None for row in self.overlap_.tolist()]
            columns["class"] = _names_at(self._owners(), legend.classes)
            columns.update(training_pixels=pixels.tolist(), purity=purities)
        bands = self.training_.band_names or [f"Band {number}" for number in range(1, self.band_count_ + 1)]
        rows = [(*row, *centre) for row, centre in zip(zip(*columns.values()), self.centres_.tolist())]
        return Table([*columns, *bands], rows, {"class": str} if legend.classes else {})

    def score(self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of (n, bands) values, as in scikit-learn. Unclassified rows and `y` are ignored."""
        squares = np.where(self.predict(X) == self.unclassified_, 0, self.predict_scores(X).min(axis=1) ** 2)
        return -float(np.sum(squares * (1 if sample_weight is None else np.ravel(sample_weight))))

    @property
    def rejects(self) -> bool:
        return bool(self._filled_bands)

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        decisions, squares = self._rule.evaluate(pixels)
        return self._rejecting_fill(decisions, pixels), np.sqrt(squares, out=squares)

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self._rejecting_fill(self._rule.decide(pixels), pixels)

    def _prepare(self) -> None:
        if self.weights_.min() < 0 or self.overlap_.shape[1] != len(self.legend_.classes or ()):
            raise ValueError("the clusters are not valid")
        self._rule = NearestMean(self.centres_, self.weights_)
        self._filled_bands = np.flatnonzero((self.floors_ > -LARGEST) | (self.ceilings_ < LARGEST)).tolist()

    def _legend_labels(self) -> np.ndarray:
        self.check_fitted()
        return np.array(self.legend_.codes)

    def _rejecting_fill(self, decisions: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        for band in self._filled_bands:
            values = pixels[band].astype(np.float64)
            decisions[(values <= self.floors_[band]) | (values >= self.ceilings_[band])] = len(self.centres_)
        return decisions

    def _without_fill(self, values: np.ndarray, names: Sequence[str], feedback: Feedback) -> np.ndarray:
        """Fill would take clusters and distort the standard deviations. A huge value would also swamp all others."""
        self.floors_, self.ceilings_ = np.array([fill_limits(band) for band in values]).T
        is_fill = (values <= self.floors_[:, None]) | (values >= self.ceilings_[:, None])
        if not is_fill.any():
            return values
        shown = ", ".join(f"{value:.6g}" for value in np.unique(values[is_fill])[:5].tolist())
        feedback.warn(
            f"{is_fill.any(axis=0).mean():.2%} of the pixels have a value ({shown}) that is far from all other values "
            f"in {listed([name for name, band in zip(names, is_fill) if band.any()], 5)}, so it is probably fill or "
            "saturation. These pixels are left unclassified. To make them nodata, declare that value as nodata."
        )
        return values.compress(~is_fill.any(axis=0), axis=1)

    def _possible_count(self, values: np.ndarray, feedback: Feedback) -> int:
        """A few pixels usually show that there are enough different ones."""
        for pixels in (values[:, : 8 * MAX_CLUSTERS], values):
            different = len(np.unique(pixels.T, axis=0)) if pixels.size else 0
            if different >= self.count:
                return self.count
        if different < 2:
            raise InputError(
                f"K-means needs at least two different spectra, and found {different} in "
                f"{counted(values.shape[1], 'sample')}. Check the image, the bands and the mask."
            )
        feedback.warn(f"The pixels have only {different} different spectra, so there are only {different} clusters.")
        return different

    def _search(self, pixels: WeightedPixels, count: int, feedback: Feedback) -> Partition:
        """The starts are compared on a coreset, and the best one is completed on all the pixels."""
        generator = np.random.default_rng(self.seed)
        coreset, tried = pixels.coreset(generator), []
        for start in range(self.starts):
            found = coreset.lloyd(coreset.seeds(count, generator), ROUGH_TOLERANCE)
            tried.append((found.inertia, start, found.centres))
            feedback.progress(0.6 * (start + 1) / self.starts)
        centres = min(tried)[2]
        # The coreset may have fewer different pixels than the whole sample. A repeated centre moves to a missing one.
        centres = np.resize(centres, (count, centres.shape[1]))
        if self.isodata:
            limits = self.split_deviation, self.merge_distance, self.min_share
            centres = coreset.isodata(coreset.lloyd(centres), *limits).centres
            feedback.info(f"ISODATA started with {count} clusters and ended with {len(centres)}.")
        return pixels.lloyd(centres)

    def _describe(self, values: np.ndarray, found: Partition, bands: ImageBands) -> None:
        """Set the centres in physical units, in order of brightness, and the legend."""
        groups = [values.compress(found.members == cluster, axis=1) for cluster in range(len(found.centres))]
        centres = np.array([each[:, 0] + (each - each[:, :1]).mean(axis=1) for each in groups])
        variances = np.array([each.var(axis=1) @ self.weights_**2 for each in groups])
        order = np.argsort(found.centres.sum(axis=1), kind="stable")
        self.centres_, self.variances_ = centres[order], variances[order]
        self.shares_, self.overlap_ = found.sizes[order] / found.sizes.sum(), np.zeros((len(order), 0), np.int64)
        codes = tuple(range(1, len(order) + 1))
        colours = distinct_colours(_natural_colours(self.centres_, values, bands), self.shares_)
        fit = hashlib.sha256(" ".join(f"{value:.6g}" for value in self.centres_.flat).encode()).hexdigest()[:12]
        self.legend_ = Legend(codes, tuple(map(cluster_name, codes)), tuple(colours), numbered=True, clustering=fit)

    def _owners(self) -> np.ndarray:
        """For each cluster, the position of its class, or -1. A few stray training pixels do not name a cluster."""
        needed = np.clip(MIN_COVER_SHARE * self.overlap_.sum(axis=0), 1, MIN_COVER_PIXELS)
        votes = np.column_stack([np.zeros(len(self.overlap_)), self.overlap_ * (self.overlap_ >= needed)])
        return votes.argmax(axis=1) - 1

    def _log_names(self, classes: Legend, owners: np.ndarray, feedback: Feedback) -> None:
        names, pixels = self.legend_.names, self.overlap_.sum(axis=1)
        feedback.info(f"The clusters are named {listed(names, MAX_CLUSTERS)}.")
        if self.uncovered_:
            feedback.warn(
                f"No training class covers these clusters, which hold {self.shares_[owners < 0].sum():.1%} of the "
                f"pixels: {listed(self.uncovered_, MAX_CLUSTERS)}. Look at them, and add training areas there."
            )
        mixed = (owners >= 0) & (self.overlap_.max(axis=1) < MIXED_BELOW * pixels)
        if mixed.any():
            feedback.warn(
                f"Less than {MIXED_BELOW:.0%} of the training pixels agree with the name of "
                f"{listed([names[at] for at in np.flatnonzero(mixed)])}. Use more clusters or other bands."
            )
        unused = [name for position, name in enumerate(classes.names) if position not in owners]
        if unused:
            feedback.warn(
                f"No cluster is named after {listed(unused)}, because other classes have more training pixels in the "
                "same clusters. Use more clusters, or a supervised classifier."
            )


def _names_at(positions: np.ndarray, classes: Legend) -> list[str]:
    return [classes.names[at] if at >= 0 else "" for at in positions.tolist()]


def _differ_in_units(values: np.ndarray, bands: ImageBands, kept: Sequence[int]) -> bool:
    """By the `kept` bands' descriptions if they show it, and otherwise by the size of the (bands, n) values."""
    values, described = values[kept], [(bands.names[at], bands.infos[at]) for at in kept]
    kinds = {(info.units, info.transform, is_spectral(name, info)) for name, info in described}
    (units, transform, spectral), *others = kinds
    if others or units or transform:
        return bool(others)
    sizes = np.abs(values[np.ptp(values, axis=1) > 0]).mean(axis=1)
    one_decides = not spectral and sizes.max() > OTHER_UNITS * np.median(sizes)
    has_fractions = sizes.min() <= 1 and sizes.max() > OTHER_UNITS  # such as an index beside digital numbers
    return bool(one_decides or has_fractions)


def _natural_colours(centres: np.ndarray, values: np.ndarray, bands: ImageBands) -> np.ndarray:
    """(clusters, 3) from 0 to 1: the centres as the image shows them in true colour, or a ramp for too few bands."""
    if len(values) < len(COLOURS):
        places = np.linspace(0, len(RAMP) - 1, len(centres))
        return np.column_stack([np.interp(places, np.arange(len(RAMP)), channel) for channel in RAMP.T])
    shown = BandRoles(dict(enumerate(bands.names)), dict(enumerate(bands.infos)), "").true_colour(bands.is_8_bit)
    low, high = np.percentile(values[shown], STRETCH_PERCENTILES, axis=1)
    colours = ((centres[:, shown] - low) / np.where(high > low, high - low, 1)).clip(0, 1) ** GAMMA
    greys = colours.mean(axis=1, keepdims=True)
    return LIGHTEST * (greys + SATURATION * (colours - greys)).clip(0, 1)
