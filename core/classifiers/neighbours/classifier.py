"""k nearest neighbours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...errors import check_choice, check_whole
from ...feedback import Feedback
from ...optional import has_scipy
from ...samples import Samples
from ..products import least
from ..shared.balancing import PIXELS_PER_WEIGHT, PolygonWeights
from ..shared.standardising import StandardisedClassifier
from .search import ProductSearch, TreeSearch

WEIGHTINGS = ("distance", "equal")
MOST_NEIGHBOURS, MOST_PIXELS = 200, 200_000
TOUCHING = 1e-12  # added to squared distances, so that an identical pixel has a finite vote


@dataclass(eq=False)
class NearestNeighbours(StandardisedClassifier):
    """The nearest training pixels vote, by inverse squared "distance" or with "equal" `weighting`."""

    neighbours: int = 7
    weighting: str = "distance"
    max_samples: int = 20_000
    seed: int = 0

    name = "nearestneighbours"
    title = "Nearest neighbours"
    training_share = 0.01
    stored = {
        **StandardisedClassifier.stored,
        "pixels_": "float: pixels, bands",
        "pixel_classes_": "int: pixels",
        "class_weights_": "float: classes",
        "pixel_weights_": "float: pixels",
        "voters_": "int:",
    }

    def __post_init__(self) -> None:
        check_whole(self.neighbours, "number of neighbours", 1, MOST_NEIGHBOURS)
        check_choice(self.weighting, WEIGHTINGS, "weighting")
        check_whole(self.max_samples, "number of training pixels", 2, MOST_PIXELS)
        check_whole(self.seed, "seed", 0)

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        polygons = PolygonWeights.of(samples)
        kept, weights = polygons.subsample(self.max_samples, self.seed, feedback)
        class_weights = polygons.class_totals / kept.counts()  # a pixel also votes for those that were left out
        self.class_weights_ = class_weights / min(class_weights.min(), 1)
        # Where a pixel has a fraction of a vote, more must vote, or one pixel of a small class would outvote them all.
        factor = np.clip(1 / class_weights.min(), 1, PIXELS_PER_WEIGHT)
        self.voters_ = min(round(self.neighbours * factor), MOST_NEIGHBOURS)
        self._learn_scale(kept)
        # The earlier pixel wins a tie, which must not favour the top of the image.
        order = np.random.default_rng(self.seed).permutation(len(kept))
        self.pixels_, self.pixel_classes_ = kept.values[order], kept.indices()[order]
        self.pixel_weights_ = weights[order] / class_weights[self.pixel_classes_]
        if len(kept) < self.voters_:
            feedback.warn(f"There are only {len(kept)} training pixels, so all of them vote. Draw more areas.")

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        format_1 = {"pixel_weights_": np.ones(arrays["pixel_classes_"].shape), "voters_": np.array(self.neighbours)}
        super().restore({**format_1, **arrays}, sizes)

    def _prepare(self) -> None:
        if not 1 <= self.voters_ <= MOST_NEIGHBOURS or not (self.pixel_weights_ > 0).all():
            raise ValueError("the votes are not valid")
        owners = self.pixel_classes_.astype(np.int64)
        if not 0 < len(owners) <= MOST_PIXELS or owners.min() < 0 or owners.max() >= len(self.legend_):
            raise ValueError("the training pixels' classes are not valid")
        points, count = self.standardised(self.pixels_.T), min(int(self.voters_), len(owners))
        if not np.isfinite(points).all() or self.class_weights_.min() < 1:
            raise ValueError("the training pixels are not valid")
        useful = _first_copies(points.T, count)
        points, self._owners = np.ascontiguousarray(points[:, useful]), owners[useful]
        self._weights = self.pixel_weights_[useful]
        use_tree = suits_tree(len(useful), self.band_count_) and has_scipy("spatial")
        self._search = (TreeSearch if use_tree else ProductSearch)(points, count)

    def pieces(self, count: int) -> list[slice]:
        return self._pieces_costing(count, len(self._owners) * (1 + self.band_count_ // 32) + 1_000 * int(self.voters_))

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, distances = self._search(self.standardised(pixels))
        weights = self._weights.take(points) / (distances + TOUCHING if self.weighting == "distance" else 1)
        count = len(points)
        cells = self._owners[points] * count + np.arange(count)[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), len(self.legend_) * count).reshape(-1, count)
        votes *= self.class_weights_[:, None]
        votes /= votes.sum(axis=0)
        return least(-votes), votes


def suits_tree(points: int, bands: int) -> bool:
    """Where the two searches were measured to cross, on satellite spectra."""
    return points > 200 * bands**2 and bands <= 16


def _first_copies(points: np.ndarray, count: int) -> np.ndarray:
    """The rows that can ever be a neighbour: of identical ones, only the first `count`."""
    order = np.lexsort(points.T)
    is_new = np.append(True, np.diff(points[order], axis=0).any(axis=1))
    places = np.arange(len(order))
    return np.sort(order[places - np.maximum.accumulate(places * is_new) < count])
