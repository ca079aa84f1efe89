"""The random forest classifier, with its class weights and its out-of-bag error."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Union

import numpy as np

from ...accuracy.matrix import ErrorMatrix
from ...data.legend import Legend
from ...data.samples import Samples
from ...numerics.products import argmin_rows
from ...runtime.errors import counted
from ...runtime.feedback import Feedback
from ...runtime.parallel import core_count, equal_slices, run_tasks
from ...runtime.settings import MAX_INTEGER, SEED, Integer, Real, setting
from ..base import Classifier, Decided, Evaluate
from ..bayes import ChoiceOrByClass, by_class
from ..blocks import PixelBlock, gather
from ..sample_weights import PolygonWeights, max_samples_setting
from .growing import MAX_NODES, Grower
from .trees import LEAF, MAX_DEPTH, Trees
from .voting import GROUP, Voter

MIN_WEIGHT, MAX_WEIGHT = 1e-9, 1e9
IN_BAG = 1 - np.exp(-1)  # the share of the pixels that a plain bootstrap sample contains
MIN_TREE_PIXELS = 200  # of a class with limited weight. If its weight is less, its votes are scaled down instead.
# The more pixels are sorted together, the more similar those in a group are, and the fewer nodes it reaches.
SORTED_VALUES = 2**22  # pixels x bands or classes
PIECE_VOTES = 100 * 2**17  # trees x pixels, in a call that cannot be cancelled
STAGES = (0.58, 0.78, 1)  # shares of the trees. After each, pixels whose class can no longer change are skipped.

TREES = Integer(
    "Trees", "More trees give more stable probabilities. Time is proportional to their number.", 100, 1, 2_000
)
BANDS_PER_SPLIT = Integer(
    "Bands per split",
    "The number of random bands from which each node chooses. The default is the square root of the number of bands.",
    None,
    minimum=1,
)
MIN_LEAF = Integer(
    "Minimum leaf size",
    "The minimum number of training pixels in a leaf. Larger leaves are faster, and less sensitive to wrong labels.",
    1,
    minimum=1,
)
DEPTH = Integer(
    "Maximum depth",
    "The maximum number of tests from the root to a leaf. By default, trees grow until each leaf has one class.",
    None,
    minimum=1,
    maximum=MAX_DEPTH,
)
CLASS_WEIGHTS = ChoiceOrByClass(
    "Class weights",
    "The weight of a vote for each class. Without weights, a forest favours the classes with the most training pixels, "
    "although the weight of very large polygons is always limited. 'Balanced' finds more pixels of the rare classes, "
    "but also assigns more pixels to them wrongly.",
    "none",
    {"none": "None", "balanced": "Balanced", None: "Custom"},
    Real("Class weight", "", 1.0, MIN_WEIGHT, MAX_WEIGHT),
)

ClassWeights = Union[str, Mapping[Any, float]]


@dataclass(eq=False)
class RandomForest(Classifier):
    """Grows `trees` decision trees on bootstrap samples. A class's probability is its share of their votes.

    Each node chooses among `bands_per_split` random bands, by default the square root of their number. A leaf has at
    least `min_leaf` pixels, and a tree at most `max_depth` levels. `class_weights` multiply the votes: "none",
    "balanced" (inversely proportional to the training pixels), or a mapping from class code or name to weight, in which
    a missing class has 1. Above `max_samples` pixels, the largest classes are subsampled. The pixels of very large
    polygons are drawn less often. `seed` fixes all random choices.
    """

    trees: int = setting(TREES)
    bands_per_split: int | None = setting(BANDS_PER_SPLIT, advanced=True)
    min_leaf: int = setting(MIN_LEAF, advanced=True)
    max_depth: int | None = setting(DEPTH, advanced=True)
    class_weights: ClassWeights = setting(CLASS_WEIGHTS, advanced=True, parameter="WEIGHT_MODE")
    max_samples: int = setting(max_samples_setting(50_000, MAX_INTEGER), advanced=True)
    seed: int = setting(SEED, advanced=True)

    name = "randomforest"
    title = "Random forest"
    training_share = 0.2
    stored = {
        "roots_": "int: trees",
        "node_bands_": "int: nodes",
        "node_thresholds_": "float: nodes",
        "node_children_": "int: nodes",
        "weights_": "float: classes",
        "importances_": "float: bands",
        "out_of_bag_": "int: classes, classes",  # pixel counts, with the assigned class in rows
    }

    @property
    def tried_bands(self) -> int:
        return min(self.bands_per_split or math.isqrt(self.band_count_), self.band_count_)

    @property
    def out_of_bag_error_(self) -> float:
        """The error when each training pixel is classified by the trees not trained on it. NaN if there are none."""
        tested = int(self.out_of_bag_.sum())
        return 1 - int(np.trace(self.out_of_bag_)) / tested if tested else math.nan

    @property
    def out_of_bag_matrix_(self) -> ErrorMatrix:
        return ErrorMatrix(self.out_of_bag_, self.legend_.names)

    @property
    def leaf_count(self) -> int:
        return int(np.count_nonzero(self.node_bands_ == LEAF))

    @property
    def limits_polygons(self) -> bool:
        return True

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        polygons, legend = PolygonWeights.of(samples), samples.legend
        samples, weights = polygons.subsample(self.max_samples, self.seed, feedback)
        labels = samples.indices()
        limited = weights if polygons.limited.any() else None
        rates, self.weights_ = _rates_and_votes(self.class_weights, legend, samples, limited)
        grower = Grower(samples.values, labels, self.tried_bands, self.min_leaf, self.max_depth, rates)
        growing, testing = feedback.parts([9, 1])
        trees, out_of_bag, gains = grower.grow(self.trees, self.seed, growing)
        self.roots_, self.node_bands_, self.node_thresholds_, self.node_children_ = trees
        self.importances_ = gains / (gains.sum() or 1)
        self._prepare()
        self.out_of_bag_ = np.zeros((len(self.legend_),) * 2, np.int64)
        if not self.leaked_:
            self.out_of_bag_ = self._out_of_bag_counts(samples.values, labels, out_of_bag, testing)
        self._log_summary(feedback)

    def _log_summary(self, feedback: Feedback) -> None:
        leaves = counted(round(self.leaf_count / self.trees), "leaf", "leaves")
        feedback.info(f"Grew {counted(self.trees, 'tree')}, with {leaves} per tree on average.")
        if self.leaf_count == self.trees:
            feedback.warn(
                "No tree could be split, so every pixel gets the same class. Use smaller leaves or more pixels."
            )
        if self.out_of_bag_.any():
            feedback.info(
                f"Out-of-bag error on the training pixels: {self.out_of_bag_error_:.2%}. "
                f"Mean class accuracy: {self.out_of_bag_matrix_.mean_class_accuracy:.2%}."
            )

    def _out_of_bag_counts(
        self, values: np.ndarray, labels: np.ndarray, out_of_bag: np.ndarray, feedback: Feedback
    ) -> np.ndarray:
        classes = len(self.legend_)

        def count_pairs(piece: slice) -> np.ndarray:
            ranks, order = self._voter.ranked(values[piece].T)
            allowed = np.unpackbits(out_of_bag[:, piece.start // 8 :], axis=1, count=ranks.shape[1])[:, order]
            votes = self._voter.votes(ranks, range(self.trees), feedback, allowed)
            pairs = self._winners(votes).astype(np.intp) * classes + labels[piece][order]
            return np.bincount(pairs[votes.any(axis=0)], minlength=classes**2)

        pieces = equal_slices(len(values), min(self._piece_size, len(values) // core_count() + GROUP), GROUP)
        counts = sum(run_tasks((partial(count_pairs, piece) for piece in pieces), len(pieces), feedback))
        return np.reshape(counts, (classes, classes))

    def _prepare(self) -> None:
        if len(self.roots_) != self.trees or len(self.node_bands_) > MAX_NODES:
            raise ValueError("the number of trees or nodes is not valid")
        if not MIN_WEIGHT <= self.weights_.min() <= self.weights_.max() <= MAX_WEIGHT:
            raise ValueError("the class weights are not valid")
        trees = Trees(self.roots_, self.node_bands_, self.node_thresholds_, self.node_children_)
        if not hasattr(self, "_voter") or any(new is not old for new, old in zip(trees, self._voter.trees)):
            self._voter: Voter = Voter(trees, self.band_count_, len(self.legend_))

    @property
    def _piece_size(self) -> int:
        return min(PIECE_VOTES // self.trees, SORTED_VALUES // 4 // self.values_per_pixel)

    def pieces(self, count: int) -> list[slice]:
        return equal_slices(count, self._piece_size, GROUP)

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        votes = np.empty((len(self.legend_), pixels.shape[1]), np.uint16)
        for piece in self.pieces(pixels.shape[1]):
            ranks, order = self._voter.ranked(pixels[:, piece])
            votes[:, piece] = _unsorted(self._voter.votes(ranks, range(self.trees), Feedback()), order)
        shares = votes * self.weights_[:, None]
        shares /= shares.sum(axis=0)
        return self._winners(votes), shares

    def decide(self, pixels: np.ndarray, feedback: Feedback | None = None) -> np.ndarray:
        ranks, order = self._voter.ranked(pixels)
        decisions = np.empty(pixels.shape[1], np.uint16)
        decisions[order] = self._decide_in_stages(ranks, feedback or Feedback())
        return decisions

    def _decide_pixels(
        self, block: PixelBlock, wanted: np.ndarray, evaluate: Evaluate | None, feedback: Feedback
    ) -> Iterator[Decided]:
        """For a map alone, the pieces are larger, and `decide` checks for cancelling."""
        if evaluate:
            yield from super()._decide_pixels(block, wanted, evaluate, feedback)
            return
        raw = block.raw.reshape(len(block.raw), -1)
        for piece in equal_slices(wanted.size, SORTED_VALUES // self.values_per_pixel):
            if wanted[piece].any():
                yield piece, self.decide(block.physical(gather(raw[:, piece], wanted[piece])), feedback), np.empty(0)

    def _decide_in_stages(self, ranks: np.ndarray, feedback: Feedback) -> np.ndarray:
        decisions, undecided = np.empty(ranks.shape[1], np.uint16), np.arange(ranks.shape[1], dtype=np.uint32)
        votes, done = np.zeros((len(self.legend_), ranks.shape[1]), np.uint16), 0
        for share in STAGES if self._voter.restarts_cheaply else (1,):
            trees = range(done, math.ceil(share * self.trees))
            self._voter.votes(ranks, trees, feedback, earlier=votes)
            decisions[undecided], done = self._winners(votes), trees.stop
            contested = np.flatnonzero(self._contested(votes, self.trees - done))
            if done == self.trees or not len(contested):
                break
            undecided, ranks, votes = undecided[contested], ranks.take(contested, axis=1), votes.take(contested, axis=1)
        return decisions

    def _weighted(self, votes: np.ndarray) -> np.ndarray:
        return votes.view(np.int16) if (self.weights_ == 1).all() else votes * self.weights_[:, None]

    def _winners(self, votes: np.ndarray) -> np.ndarray:
        return argmin_rows(-self._weighted(votes))

    def _contested(self, votes: np.ndarray, remaining: int) -> np.ndarray:
        """Whether another class could still equal the leading class if it got all the remaining votes."""
        contenders = self._weighted(votes + np.uint16(remaining)) >= self._weighted(votes).max(axis=0)
        return np.add.reduce(contenders, axis=0, dtype=np.uint16) > 1


def _rates_and_votes(
    given: ClassWeights, legend: Legend, kept: Samples, weights: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray]:
    """How often a bootstrap sample draws each pixel, or None for once, and the weight of a vote for each class.

    `legend` also has the classes without pixels. `weights` are those of the pixels, if any class is limited.
    """
    rates, drawn, votes = None, kept.counts().astype(np.float64), np.ones(len(kept.legend))
    if weights is not None:
        labels, weights = kept.indices(), weights / weights.max()
        totals = np.bincount(labels, weights)
        drawn = np.maximum(totals, np.minimum(drawn, MIN_TREE_PIXELS))
        # A fully grown tree depends on which pixels were drawn, and hardly on how often each was drawn.
        rates = -np.log1p(-IN_BAG * np.minimum(weights * (drawn / totals)[labels], 1))
        votes = totals / drawn
    if given == "balanced":
        return rates, drawn.mean() / drawn
    custom = by_class(given if isinstance(given, Mapping) else {}, legend, "Class weights")
    has_pixels = np.isin(legend.codes, kept.legend.codes)
    return rates, (votes * np.nan_to_num(custom[has_pixels], nan=1)).clip(MIN_WEIGHT, MAX_WEIGHT)


def _unsorted(array: np.ndarray, order: np.ndarray | slice) -> np.ndarray:
    if isinstance(order, slice):
        return array
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return array.take(places, axis=-1)
