"""How often each pixel is drawn for a tree, and how much a vote for each class counts.

The random forest as a classifier.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Union

import numpy as np

from ...accuracy.matrix import ErrorMatrix
from ...data.legend import Legend
from ...data.samples import Samples
from ...numerics.products import argmin_rows
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback
from ...runtime.parallel import run_tasks, slices
from ...runtime.settings import check_choice, check_whole, is_within
from ..base import Classifier
from ..bayes import by_class
from ..sample_weights import PolygonWeights
from .growing import MAX_NODES, Grower
from .trees import LEAF, MAX_DEPTH, Trees
from .voting import WORD, Voter

WEIGHT_MODES = ("none", "balanced")
WEIGHT_RANGE = (1e-9, 1e9)
IN_BAG = 1 - np.exp(-1)  # the share of the pixels that a plain bootstrap sample holds
MIN_TREE_PIXELS = 200  # of a limited class. If its weight is less, its votes are scaled down instead.

MAX_TREES = 2_000
STAGES = (0.58, 0.78, 1)  # shares of the trees, after which the pixels that are settled drop out

ClassWeights = Union[str, Mapping[Any, float]]


def check_weights(weights: ClassWeights) -> None:
    if not isinstance(weights, Mapping):
        check_choice(weights, WEIGHT_MODES, "class weights")
        return
    minimum, maximum = WEIGHT_RANGE
    for label, weight in weights.items():
        if not is_within(weight, minimum, maximum):
            raise InputError(f"Class weights: '{label}' has {weight}. Give a number from {minimum:g} to {maximum:g}.")


def rates_and_votes(
    given: ClassWeights, legend: Legend, kept: Samples, weights: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray]:
    """How often a bootstrap sample draws each pixel, or None for once, and the weight of a vote for each class.

    `legend` also has the classes without pixels. `weights` are the pixels', if large polygons are limited.
    """
    rates, drawn, votes = None, kept.counts().astype(np.float64), np.ones(len(kept.legend))
    if weights is not None:
        labels, weights = kept.indices(), weights / weights.max()
        totals = np.bincount(labels, weights)
        drawn = np.maximum(totals, np.minimum(drawn, MIN_TREE_PIXELS))
        # A full-grown tree responds to which pixels it has, and hardly to how often it has them.
        rates = -np.log1p(-IN_BAG * np.minimum(weights * (drawn / totals)[labels], 1))
        votes = totals / drawn
    if given == "balanced":
        return rates, drawn.mean() / drawn
    custom = by_class(given if isinstance(given, Mapping) else {}, legend, "Class weights")
    return rates, (votes * np.nan_to_num(custom, nan=1)[np.isin(legend.codes, kept.legend.codes)]).clip(*WEIGHT_RANGE)


@dataclass(eq=False)
class RandomForest(Classifier):
    """Trees grown on bootstrap samples each give a pixel one vote, and its probabilities are the votes' shares.

    Each node tries `bands_per_split` random bands, by default the square root of their number. `class_weights`
    multiply the votes: "none", "balanced" (inversely to the training pixels), or a mapping from class code or name
    to weight, in which a missing class has 1. Over `max_samples` pixels, the largest classes are thinned. The pixels
    of very large polygons are drawn less often: see `PolygonWeights`.
    """

    trees: int = 100
    bands_per_split: int | None = None
    min_leaf: int = 1
    max_depth: int | None = None
    class_weights: ClassWeights = "none"
    max_samples: int = 50_000
    seed: int = 0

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

    def __post_init__(self) -> None:
        check_whole(self.trees, "number of trees", 1, MAX_TREES)
        check_whole(self.min_leaf, "smallest leaf", 1)
        check_whole(self.max_samples, "most training pixels", 2)
        check_whole(self.seed, "seed", 0, 2**63 - 1)
        if self.bands_per_split is not None:
            check_whole(self.bands_per_split, "number of bands per split", 1)
        if self.max_depth is not None:
            check_whole(self.max_depth, "greatest depth", 1, MAX_DEPTH)
        check_weights(self.class_weights)

    @property
    def tried_bands(self) -> int:
        return min(self.bands_per_split or math.isqrt(self.band_count_), self.band_count_)

    @property
    def out_of_bag_error_(self) -> float:
        """Of the training pixels, each judged by the trees that never saw it. NaN if none was judged."""
        judged = int(self.out_of_bag_.sum())
        return 1 - int(np.trace(self.out_of_bag_)) / judged if judged else math.nan

    @property
    def out_of_bag_matrix_(self) -> ErrorMatrix:
        return ErrorMatrix(self.out_of_bag_, self.legend_.names)

    @property
    def leaf_count(self) -> int:
        return int(np.count_nonzero(self.node_bands_ == LEAF))

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        polygons, legend = PolygonWeights.of(samples), samples.legend
        samples, weights = polygons.subsample(self.max_samples, self.seed, feedback)
        labels = samples.indices()
        limited = weights if polygons.limited.any() else None
        rates, self.weights_ = rates_and_votes(self.class_weights, legend, samples, limited)
        grower = Grower(samples.values, labels, self.tried_bands, self.min_leaf, self.max_depth, rates)
        trees, unseen, gains = grower.grow(self.trees, self.seed, feedback.part(0, 0.9))
        self.roots_, self.node_bands_, self.node_thresholds_, self.node_children_ = trees
        self.importances_ = gains / (gains.sum() or 1)
        self._prepare()
        self.out_of_bag_ = np.zeros((len(self.legend_),) * 2, np.int64)
        if not self.leaked_:
            self.out_of_bag_ = self._judge_unseen(samples.values, labels, unseen, feedback.part(0.9, 1))
        self._log_summary(feedback)

    def _log_summary(self, feedback: Feedback) -> None:
        feedback.info(f"Grew {self.trees:,} trees, with {self.leaf_count / self.trees:,.0f} leaves on average.")
        if self.leaf_count == self.trees:
            feedback.warn("No tree could be split, so every pixel gets one class. Use smaller leaves or more pixels.")
        if self.out_of_bag_.any():
            feedback.info(
                f"Out-of-bag error on the training pixels: {self.out_of_bag_error_:.2%}. "
                f"Mean class accuracy: {self.out_of_bag_matrix_.mean_class_accuracy:.2%}."
            )

    def _judge_unseen(
        self, values: np.ndarray, labels: np.ndarray, unseen: np.ndarray, feedback: Feedback
    ) -> np.ndarray:
        classes = len(self.legend_)

        def tally(piece: slice) -> np.ndarray:
            ranks, order = self._voter.ranked(values[piece].T)
            allowed = np.unpackbits(unseen[:, piece.start // 8 :], axis=1, count=ranks.shape[1])[:, order]
            votes = self._voter.votes(ranks, range(self.trees), allowed)
            pairs = self._winners(votes).astype(np.intp) * classes + labels[piece][order]
            return np.bincount(pairs[votes.any(axis=0)], minlength=classes**2)

        pieces = self.pieces(len(values))
        counts = sum(run_tasks((partial(tally, piece) for piece in pieces), len(pieces), feedback))
        return np.reshape(counts, (classes, classes))

    def _prepare(self) -> None:
        if len(self.roots_) != self.trees or len(self.node_bands_) > MAX_NODES:
            raise ValueError("the number of trees or nodes is not valid")
        if not WEIGHT_RANGE[0] <= self.weights_.min() <= self.weights_.max() <= WEIGHT_RANGE[1]:
            raise ValueError("the class weights are not valid")
        trees = Trees(self.roots_, self.node_bands_, self.node_thresholds_, self.node_children_)
        if not hasattr(self, "_voter") or any(new is not old for new, old in zip(trees, self._voter.trees)):
            self._voter: Voter = Voter(trees, self.band_count_, len(self.legend_))

    def pieces(self, count: int) -> list[slice]:
        """Of about one size, in whole words."""
        parts = math.ceil(count / self._voter.max_pixels) or 1
        step = math.ceil(count / parts / WORD) * WORD or 1
        return slices(count, step)

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        votes = np.empty((len(self.legend_), pixels.shape[1]), np.uint16)
        for piece in self.pieces(pixels.shape[1]):
            ranks, order = self._voter.ranked(pixels[:, piece])
            votes[:, piece] = _unsorted(self._voter.votes(ranks, range(self.trees)), order)
        shares = votes * self.weights_[:, None]
        shares /= shares.sum(axis=0)
        return self._winners(votes), shares

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        decisions = np.empty(pixels.shape[1], np.uint16)
        for piece in self.pieces(pixels.shape[1]):
            ranks, order = self._voter.ranked(pixels[:, piece])
            decisions[piece][order] = self._decide_in_stages(ranks)
        return decisions

    def _decide_in_stages(self, ranks: np.ndarray) -> np.ndarray:
        decisions, undecided = np.empty(ranks.shape[1], np.uint16), np.arange(ranks.shape[1])
        votes, done = np.zeros((len(self.legend_), ranks.shape[1]), np.uint16), 0
        for share in STAGES if self._voter.restarts_cheaply else (1,):
            trees = range(done, math.ceil(share * self.trees))
            votes += self._voter.votes(ranks, trees)
            decisions[undecided], done = self._winners(votes), trees.stop
            going = np.flatnonzero(self._contested(votes, self.trees - done))
            if done == self.trees or not len(going):
                break
            undecided, ranks, votes = undecided[going], ranks.take(going, axis=1), votes.take(going, axis=1)
        return decisions

    def _weighted(self, votes: np.ndarray) -> np.ndarray:
        return votes.view(np.int16) if (self.weights_ == 1).all() else votes * self.weights_[:, None]

    def _winners(self, votes: np.ndarray) -> np.ndarray:
        return argmin_rows(-self._weighted(votes))

    def _contested(self, votes: np.ndarray, remaining: int) -> np.ndarray:
        """Whether a second class could reach the leader with all the remaining votes."""
        rivals = self._weighted(votes + np.uint16(remaining)) >= self._weighted(votes).max(axis=0)
        return np.add.reduce(rivals, axis=0, dtype=np.uint16) > 1


def _unsorted(array: np.ndarray, order: np.ndarray | slice) -> np.ndarray:
    if isinstance(order, slice):
        return array
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return array.take(places, axis=-1)
