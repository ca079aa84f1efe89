"""Band searches: exhaustive search, sequential floating search, and max-min distance by branch and bound."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.folds import FOLDS, Folds, make_folds
from ..data.legend import Legend
from ..data.samples import Samples, check_samples
from ..data.tables import Table, Tabular
from ..estimators import as_classifier
from ..estimators.base import Classifier
from ..features.separability import classes_to_compare, jeffries_matusita
from ..runtime.errors import InputError, LimitError, counted
from ..runtime.feedback import Feedback, running
from ..runtime.settings import SEED, Choice, Configurable, Integer, setting
from .cross_validation import held_out_decisions
from .subset_scores import PairDistances, Subset, SubsetScorer, error_weights, is_batched

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

BAND_COUNT = Integer(
    "Number of bands",
    "How many bands to choose. With 0, every size is tried, and the search takes the smallest subset whose "
    "cross-validated error is within one standard error of the lowest error.",
    0,
    maximum=100,
)
CRITERION = Choice(
    "Criterion",
    "How subsets are ranked. Separability is the Bhattacharyya distance between two classes. Its computing time does "
    "not depend on the classifier or on the number of training pixels.",
    "error",
    {
        "error": "Cross-validated error",
        "worst pair": "Separability of the least separable pair",
        "all pairs": "Separability of all pairs",
    },
)
FORM = Choice(
    "Form",
    "The default form ranks each subset by its own least separable pair of classes. The classic form finds the least "
    "separable pair on all bands and considers only that pair, so another pair may be separated less well.",
    "worst pair",
    {
        "worst pair": "Least separable pair of each subset",
        "hardest pair": "Least separable pair on all bands (classic)",
    },
)

COLUMNS = {
    "rank": int,
    "bands": str,
    "names": str,
    "size": int,
    "error": float,
    "standard_error": float,
    "bhattacharyya": float,
    "jeffries_matusita": float,
    "class_a": str,
    "class_b": str,
    "all_pairs": float,
    "chosen": int,
}

MAX_BATCHED_SUBSETS = 2_000_000  # classified by maximum likelihood
MAX_OTHER_SUBSETS = 5_000  # classified by any other classifier
MAX_DISTANCE_SUBSETS = 100_000_000  # all subsets count, because branch and bound may prune none
MAX_WORK = 2 * 10**12  # the sum of the subsets' sizes x pixels x classes
MAX_COVARIANCE_VALUES = 250_000_000  # (folds + 2) x classes x bands x bands: 2 GB
QUICK_WORK = 10**8  # a larger search may be validated in 2 folds, which together take about as long as the search
MIN_GROUPS_FOR_TWO_FOLDS = 20  # per class. With fewer, training on half of them overestimates the error greatly.
LISTED_BY_ERROR, LISTED_BY_DISTANCE = 1_000, 20  # subsets of each size in the table
SUBSETS_PER_ROUND = 2**15

# Sequential search
MAX_SIZES = 30  # tried when no count is given
OVERSHOOT = 1  # extra sizes, so that the last size can also be improved by removing a band

# Branch and bound
BATCH_SUBSETS = 2**14
FILTER_ENDS = (1, 3, 7)  # pairs of classes are tested in groups that end at these positions
PROBES = 256  # subsets of each kind that are used to choose which pairs to test first
TOLERANCE = 1e-6  # a branch is pruned only if rounding cannot explain its low bound


@dataclass(frozen=True)
class Selection(Tabular):
    """The result of a band search: the chosen `bands` or `positions`, their `score`, and a `table` of the best subsets.

    The error of a subset is used only to rank it. `validation` estimates the accuracy of the choice.
    """

    search: str  # its title
    criterion: str
    classifier: str  # its title
    chosen: Subset
    by_size: Sequence[Sequence[Subset]]  # for each size, the best subsets in order
    tried: int
    folds: int
    legend: Legend
    band_names: tuple[str, ...]  # of every band that was searched
    band_numbers: tuple[int, ...]  # in the image, from 1
    wavelengths: tuple[float, ...]  # as in `Samples`
    leakage: str = ""  # the reason, if no error can be given
    weighted: bool = False  # whether the errors limit the weight of large polygons
    nested_folds: int = 0  # in how many folds the search is repeated, if it is a search by error
    nested: ErrorMatrix | Callable[[], ErrorMatrix | None] | None = None  # the result, or a function that computes it

    @cached_property
    def validation(self) -> ErrorMatrix | None:
        """The error matrix of the nested cross-validation, or None if there is none."""
        return self.nested() if callable(self.nested) else self.nested

    @property
    def bands(self) -> list[int]:
        """The chosen bands' numbers in the image, from 1."""
        return [self.band_numbers[position] for position in self.chosen.positions]

    @property
    def positions(self) -> list[int]:
        """The chosen columns of the samples' values, from 0."""
        return list(self.chosen.positions)

    @property
    def score(self) -> float:
        """For a search by error, the nested cross-validation error (NaN if unknown). Otherwise the distance."""
        if self.criterion == "error":
            return 1 - self.validation.overall_accuracy if self.validation else math.nan
        return self.chosen.overall if self.criterion == "all pairs" else self.chosen.distance

    @property
    def leaders(self) -> list[Subset]:
        """The best subset of each size."""
        return [ranked[0] for ranked in self.by_size]

    def ranked(self) -> list[Subset]:
        """The listed subsets of all sizes, with the best first."""
        return sorted((each for ranked in self.by_size for each in ranked), key=lambda each: each.key)

    def numbers_of(self, subset: Subset) -> str:
        """The band numbers as text, such as 3,4,8. The BANDS parameter of any algorithm accepts this."""
        return ",".join(str(self.band_numbers[position]) for position in subset.positions)

    def names_of(self, subset: Subset) -> str:
        return ", ".join(self.band_names[position] for position in subset.positions)

    def table(self) -> Table:
        return Table(list(COLUMNS), [self._row(rank, each) for rank, each in enumerate(self.ranked(), 1)], COLUMNS)

    def _row(self, rank: int, subset: Subset) -> list[object]:
        about = [rank, self.numbers_of(subset), self.names_of(subset), subset.size]
        errors = [math.nan, math.nan] if self.leakage else [subset.error, subset.standard_error]
        figures = [*errors, subset.distance, float(jeffries_matusita(subset.distance))]
        pair = [self.legend.names[position] for position in subset.pair]
        return [*about, *figures, *pair, subset.overall, int(subset is self.chosen)]


@dataclass(frozen=True)
class Search(Configurable):
    """What the band searches have in common. A subclass implements `best_subsets`."""

    count: int = setting(BAND_COUNT)
    classifier: Classifier | str = "maximumlikelihood"
    folds: int = setting(FOLDS, advanced=True)
    seed: int = setting(SEED, advanced=True)

    title: ClassVar[str]
    remedy: ClassVar[str] = "Use 'Sequential search' (sequentialsearch), fewer BANDS or another COUNT."

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trial_classifier()  # refuses an unknown name

    @property
    def ranks_by(self) -> str:
        return "error"

    def sizes(self, bands: int) -> Sequence[int]:
        return [self.count] if self.count else range(1, bands + 1)

    def subset_counts(self, bands: int) -> dict[int, int]:
        """How many subsets of each size the search will classify."""
        return dict.fromkeys(self.sizes(bands), LISTED_BY_DISTANCE if is_batched(self.trial_classifier()) else 1)

    def best_subsets(self, scorer: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        """For each of the search's sizes, the best subsets in order."""
        raise NotImplementedError

    def trial_classifier(self) -> Classifier:
        """An untrained classifier. If it is given by name, it gets the search's seed."""
        classifier = as_classifier(self.classifier)
        if isinstance(self.classifier, str) and "seed" in classifier.settings():
            return replace(classifier, seed=self.seed)  # type: ignore[call-arg]
        return classifier

    def check(self, bands: int) -> None:
        """Refuse a search that cannot be run on that many bands, or would not finish."""
        if self.count > bands:
            available = counted(bands, "band")
            raise InputError(f"COUNT is {self.count}, but the search has only {available}. Give 1 to {bands}, or 0.")
        classifier = self.trial_classifier()
        limit = MAX_BATCHED_SUBSETS if is_batched(classifier) else MAX_OTHER_SUBSETS
        self._check_subsets(sum(self.subset_counts(bands).values()), bands, limit, f" for {classifier.title.lower()}")

    def _check_subsets(self, subsets: int, bands: int, limit: int, qualifier: str = "") -> None:
        if subsets > limit:
            wanted = f"{self.count} of {bands} bands" if self.count else f"any number of the {bands} bands"
            size = f"{subsets:,}" if subsets < 10**21 else f"{Decimal(subsets):.1e}"
            raise LimitError(
                f"Choosing {wanted} requires {size} subsets, and the limit{qualifier} is {limit:,}. {self.remedy}"
            )

    def select(self, values: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None) -> Selection:
        """Choose among the columns of an array.

        Args:
            values: (n, bands) pixel values.
            labels: n class codes or names.
            groups: n group identifiers, such as polygon numbers. No group is split between training and testing.

        Returns:
            A result with the chosen column `positions`. For a search by error, its `score` needs a nested
            cross-validation, which runs when the score is first read.
        """
        samples = classes_to_compare(Samples.from_arrays(values, labels, groups))
        found, folds = self._search(samples, Feedback()), self._nested_folds(samples)
        if folds is None:
            return found
        samples = replace(samples, values=samples.values.copy())  # the caller may change the array in the meantime
        return replace(found, nested_folds=folds.count, nested=partial(self._validate, samples, folds))

    def select_samples(self, samples: Samples, feedback: Feedback | None = None) -> Selection:
        """Choose among the bands of samples, such as those of `extract_samples`."""
        check_samples(samples)
        with running(feedback) as feedback:
            samples = classes_to_compare(samples)
            folds = self._nested_folds(samples)
            if folds is None:
                return self._search(samples, feedback)
            searching, validating = feedback.parts([1, folds.count - 1])
            found = self._search(samples, searching)
            return replace(found, nested_folds=folds.count, nested=self._validate(samples, folds, validating))

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        """As a step of cross-validation: search the training samples, and keep the chosen bands on both sides."""
        positions = self._search(training.present(), feedback).positions
        return training.with_bands(positions), tested[:, positions]

    def _nested_folds(self, samples: Samples) -> Folds | None:
        """The lowest of many errors underestimates the true error, so a search by error is repeated in these folds."""
        if samples.leakage or self.ranks_by != "error":
            return None
        is_quick = is_batched(self.trial_classifier()) and self._work(samples) * len(samples) <= QUICK_WORK
        has_few_groups = samples.distinct_counts(samples.groups).min() < MIN_GROUPS_FOR_TWO_FOLDS
        return make_folds(samples, self.folds if is_quick or has_few_groups else 2, self.seed)

    def _validate(self, samples: Samples, folds: Folds, feedback: Feedback | None = None) -> ErrorMatrix | None:
        with running(feedback) as feedback:
            classifier = self.trial_classifier()
            try:
                decisions = held_out_decisions(classifier, samples, folds, feedback, [self])
            except InputError as error:  # a fold can have too few samples even if the whole set has enough
                feedback.warn(f"The error of the chosen bands is unknown, because a fold failed. {error}")
                return None
            return _error_matrix(decisions, samples, classifier)

    def _search(self, samples: Samples, feedback: Feedback) -> Selection:
        with running(feedback) as feedback:
            self._check_work(samples)
            scorer = SubsetScorer(samples, self.trial_classifier(), self.folds, self.seed, feedback)
            by_size = self._ranked_with_errors(scorer, feedback)
            chosen = _smallest_within_standard_error([ranked[0] for ranked in by_size])
            needs_error = self.ranks_by == "error" or not self.count
            if needs_error and math.isnan(chosen.error) and scorer.errors.failure:
                raise scorer.errors.failure
            scorer.warn_of_weak_classes(chosen, feedback)
            feedback.progress(1)
            return Selection(
                search=self.title,
                criterion=self.ranks_by,
                classifier=scorer.classifier.title,
                chosen=chosen,
                by_size=by_size,
                tried=scorer.tried,
                folds=scorer.folds.count,
                legend=samples.legend,
                band_names=samples.band_names,
                band_numbers=tuple(range(1, scorer.band_count + 1)),
                wavelengths=samples.wavelengths,
                leakage=samples.leakage,
                weighted=scorer.errors.weights is not None,
            )

    def _ranked_with_errors(self, scorer: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        if self.ranks_by == "error":
            return self.best_subsets(scorer, feedback)
        searching, classifying = feedback.parts([4, 1])
        by_size = self.best_subsets(scorer, searching)
        parts = classifying.parts([ranked[0].size for ranked in by_size])
        return [scorer.with_errors(ranked, part) for ranked, part in zip(by_size, parts)]

    def _work(self, samples: Samples) -> int:
        """The work per pixel, in the units of MAX_WORK."""
        counts = self.subset_counts(len(samples.band_names))
        return sum(size * count for size, count in counts.items()) * len(samples.legend)

    def _check_work(self, samples: Samples) -> None:
        (pixels, bands), classes = samples.values.shape, len(samples.legend)
        self.check(bands)
        if (self.folds + 2) * classes * bands**2 > MAX_COVARIANCE_VALUES:
            raise LimitError(f"The covariances of {classes} classes in {bands:,} bands are too large. Use fewer BANDS.")
        subsets, work = sum(self.subset_counts(bands).values()), self._work(samples)
        if work * pixels > MAX_WORK:
            raise LimitError(
                f"Trying {counted(subsets, 'subset')} on {pixels:,} training pixels would take too long. The limit "
                f"for this search is {MAX_WORK // work:,} pixels. {self.remedy}"
            )


@dataclass(frozen=True)
class ExhaustiveSearch(Search):
    """Tries every subset of bands, and keeps the one with the lowest cross-validated error.

    A tie is decided by the Bhattacharyya distance of the least separable pair of classes.
    Call `select` on arrays, pass the search to `select_bands`, or use it as a step of `cross_validate`.

    Args:
        classifier: The classifier whose error is measured, or its name.
    """

    title = "Exhaustive search"

    def subset_counts(self, bands: int) -> dict[int, int]:
        return {size: math.comb(bands, size) for size in self.sizes(bands)}

    def best_subsets(self, scorer: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        counts = self.subset_counts(scorer.band_count)
        feedback.info(f"Trying {counted(sum(counts.values()), 'subset')} in {scorer.folds.count} folds.")
        parts = feedback.parts([count * (size + 2) for size, count in counts.items()])
        return [_best_of_size(scorer, size, part) for size, part in zip(counts, parts)]


@dataclass(frozen=True)
class SequentialSearch(Search):
    """Sequential forward floating selection, for images with many bands.

    It adds the best band, and then removes bands for as long as that improves on the best smaller subset so far.
    Call `select` on arrays, pass the search to `select_bands`, or use it as a step of `cross_validate`.

    Args:
        classifier: The classifier whose error is measured, or its name.
        criterion: "error", or the Bhattacharyya distance of the "worst pair" of classes or of "all pairs".
    """

    criterion: str = setting(CRITERION, advanced=True)

    title = "Sequential search"
    remedy = "Rank by separability (CRITERION), or use fewer BANDS or a smaller COUNT."

    @property
    def ranks_by(self) -> str:
        return self.criterion

    def sizes(self, bands: int) -> Sequence[int]:
        return super().sizes(min(bands, MAX_SIZES))

    def subset_counts(self, bands: int) -> dict[int, int]:
        return self._forward_counts(bands) if self.criterion == "error" else super().subset_counts(bands)

    def _forward_counts(self, bands: int) -> dict[int, int]:
        """How many subsets of each size the forward steps score. The backward steps score some more."""
        return {size: bands - size + 1 for size in range(1, min(self.sizes(bands)[-1] + OVERSHOOT, bands) + 1)}

    def best_subsets(self, scorer: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        selection, bands = _FloatingSelection(scorer, self.criterion), scorer.band_count
        weights = [count * (size + 2) for size, count in self._forward_counts(bands).items()]
        for size, part in enumerate(feedback.parts(weights), 1):
            selection.grow_to(size, part)
            part.progress(1)
        maximum = LISTED_BY_ERROR if self.criterion == "error" else LISTED_BY_DISTANCE
        by_size = [sorted(selection.seen[size].values(), key=_rank)[:maximum] for size in self.sizes(bands)]
        if not self.count and bands > MAX_SIZES:
            feedback.info(f"Subsets of up to {MAX_SIZES} bands were tried. To choose more bands, set COUNT.")
        return by_size


@dataclass(frozen=True)
class MaxMinDistance(Search):
    """Keeps the subset in which the least separable pair of classes has the largest Bhattacharyya distance.

    Call `select` on arrays, pass the search to `select_bands`, or use it as a step of `cross_validate`.

    Args:
        classifier: The classifier whose error is measured, or its name.
        form: "worst pair" ranks each subset by its own least separable pair. "hardest pair", the classic form,
            considers only the pair that is least separable on all bands.
    """

    form: str = setting(FORM, advanced=True)

    title = "Max-min distance"

    @property
    def ranks_by(self) -> str:
        return self.form

    def check(self, bands: int) -> None:
        self._check_subsets(sum(math.comb(bands, size) for size in self.sizes(bands)), bands, MAX_DISTANCE_SUBSETS)
        super().check(bands)

    def best_subsets(self, scorer: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        if self.form == "hardest pair":
            on_all_bands = scorer.distances.of(np.arange(scorer.band_count)[None])
            scorer.distances = scorer.distances.only(on_all_bands.argmin(axis=1))
            first, second = (scorer.samples.legend.names[position] for position in scorer.distances.pairs[0])
            feedback.info(f"On all bands, the least separable pair is '{first}' and '{second}'.")
        sizes = self.sizes(scorer.band_count)
        parts = feedback.parts([math.comb(scorer.band_count, size) for size in sizes])
        return [_BranchAndBound(scorer, size, part).best() for size, part in zip(sizes, parts)]


def lowest_error(leaders: Sequence[Subset]) -> Subset:
    return min(leaders, key=lambda each: math.inf if math.isnan(each.error) else each.error)


def _smallest_within_standard_error(leaders: Sequence[Subset]) -> Subset:
    """From subsets in order of size, the first whose error is within one standard error of the lowest error."""
    best = lowest_error(leaders)
    return next((each for each in leaders if each.error <= best.error + best.standard_error), best)


def _error_matrix(decisions: np.ndarray, samples: Samples, classifier: Classifier) -> ErrorMatrix:
    """Its accuracies use the same weights as the errors of the search."""
    matrix = ErrorMatrix.of(decisions, samples.indices(), samples.legend.names)
    weights = error_weights(classifier, samples)
    if weights is None:
        return matrix
    proportions = np.zeros(matrix.counts.shape)
    np.add.at(proportions, (decisions, samples.indices()), weights / weights.sum())
    return replace(matrix, proportions=proportions)


def _rank(subset: Subset) -> tuple[object, ...]:
    """A sort key. Among equally good subsets, the one with earlier bands comes first."""
    return subset.key, subset.positions


def _with_one_more(subset: Sequence[int], bands: int) -> list[tuple[int, ...]]:
    return [tuple(sorted((*subset, band))) for band in range(bands) if band not in subset]


def _with_one_fewer(subset: Sequence[int]) -> list[tuple[int, ...]]:
    return [tuple(band for band in subset if band != dropped) for dropped in subset]


def _best_of_size(scorer: SubsetScorer, size: int, feedback: Feedback) -> list[Subset]:
    """Subsets are scored in rounds, so that memory does not grow with the search."""
    every, total = itertools.combinations(range(scorer.band_count), size), math.comb(scorer.band_count, size)
    counts = [min(SUBSETS_PER_ROUND, total - start) for start in range(0, total, SUBSETS_PER_ROUND)]
    best: list[Subset] = []
    for count, part in zip(counts, feedback.parts(counts)):
        best += scorer.ranked(np.array(list(itertools.islice(every, count))), "error", part, LISTED_BY_ERROR)
        best = sorted(best, key=_rank)[:LISTED_BY_ERROR]
    return best


class _FloatingSelection:
    """No subset is scored twice. Each backward step improves the best subset of some size, so the search ends."""

    def __init__(self, scorer: SubsetScorer, criterion: str) -> None:
        self._scorer, self._criterion = scorer, criterion
        self.seen: dict[int, dict[tuple[int, ...], Subset]] = defaultdict(dict)
        self._best: dict[int, Subset] = {}
        self._current: tuple[int, ...] = ()

    def grow_to(self, size: int, feedback: Feedback) -> None:
        """Add and remove bands until the current subset has this size and no removal is an improvement."""
        while len(self._current) < size:
            self._move(_with_one_more(self._current, self._scorer.band_count), feedback)
            feedback = feedback.part(1, 1)  # the number of further steps is unknown
            self._current = self._best[len(self._current) + 1].positions
            while len(self._current) > 2 and self._move(_with_one_fewer(self._current), feedback):
                self._current = self._best[len(self._current) - 1].positions

    def _move(self, subsets: list[tuple[int, ...]], feedback: Feedback) -> bool:
        """Score subsets of one size, and return whether one of them is the best of that size so far."""
        size = len(subsets[0])
        unseen = [each for each in subsets if each not in self.seen[size]]
        ranked = self._scorer.ranked(np.array(unseen), self._criterion, feedback) if unseen else []
        self.seen[size].update((each.positions, each) for each in ranked)
        improved = bool(ranked) and (size not in self._best or ranked[0].key < self._best[size].key)
        if improved:
            self._best[size] = ranked[0]
        return improved


class _BranchAndBound:
    """Finds the best subsets of one size by adding one band at a time, with the most promising bands first.

    A branch is the bands taken so far. It is pruned if its distance would be below the threshold even with all later
    bands added. The threshold is the distance that a subset needs to be listed.
    """

    def __init__(self, scorer: SubsetScorer, size: int, feedback: Feedback) -> None:
        self._scorer, self._size, self._bands, self._feedback = scorer, size, scorer.band_count, feedback
        self._order, swaps = _greedy_order(scorer.distances, scorer.band_count, size)
        scores = np.sort(scorer.distances.smallest(swaps))
        self._threshold = scores[-LISTED_BY_DISTANCE] if len(scores) >= LISTED_BY_DISTANCE else 0.0
        pairs = _most_selective_pairs(
            self._below_threshold(scorer.distances.of(_probe_subsets(swaps, scorer.band_count)))
        )
        # One or two pairs are enough to reject most subsets, so the other pairs' distances are rarely computed.
        self._filters = [scorer.distances.only(some) for some in np.split(pairs, FILTER_ENDS) if len(some)]
        self._done = 0

    def best(self) -> list[Subset]:
        branches: Iterable[np.ndarray] = [np.empty((1, 0), np.int64)]
        for _ in range(self._size):
            branches = _rebatched(self._grown(branches))
        best: list[Subset] = []
        tried = self._scorer.tried
        for leaves in branches:
            tried += len(leaves)
            subsets = np.sort(self._order[leaves])
            subsets = subsets[~self._rejected(subsets, PairDistances.smallest)]
            best += self._scorer.ranked(subsets, "worst pair", self._feedback, LISTED_BY_DISTANCE)
            best = sorted(best, key=_rank)[:LISTED_BY_DISTANCE]
            if len(best) == LISTED_BY_DISTANCE:
                self._threshold = max(self._threshold, best[-1].distance)
            self._advance(len(leaves))
        self._scorer.tried = tried
        return best

    def _grown(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each branch with one more band, as (branches, depth) increasing positions in the order of the bands."""
        for branches in batches:
            wanted, last = self._size - branches.shape[1], branches.max(axis=1, initial=-1)
            for position in range(last.min() + 1, self._bands - wanted + 1):
                rows = np.flatnonzero(last < position)
                pruned = rows[self._can_prune(branches[rows], position)]
                last[pruned] = self._bands  # later positions leave even fewer bands, so these branches end here
                self._advance(len(pruned) * math.comb(self._bands - position, wanted))
                growing = branches[last < position]
                yield np.column_stack([growing, np.full(len(growing), position)])

    def _can_prune(self, branches: np.ndarray, position: int) -> np.ndarray:
        """Which branches stay below the threshold even with every band from `position` on."""
        rest, depth = np.arange(position, self._bands), branches.shape[1]
        leaves = math.comb(len(rest), self._size - depth)
        scoring_is_cheaper = leaves * self._size**2 < len(rest) * (depth + len(rest)) ** 2 // 2
        if not len(branches) or scoring_is_cheaper:
            return np.zeros(len(branches), bool)
        widest = np.column_stack([branches, np.tile(rest, (len(branches), 1))])
        return self._rejected(np.sort(self._order[widest]), PairDistances.upper_bounds)

    def _rejected(self, subsets: np.ndarray, measure: Callable[..., np.ndarray]) -> np.ndarray:
        rejected = np.zeros(len(subsets), bool)
        for pairs in self._filters:
            rejected[~rejected] = self._below_threshold(measure(pairs, subsets[~rejected]))
        return rejected

    def _below_threshold(self, distances: np.ndarray) -> np.ndarray:
        return distances * (1 + TOLERANCE) + TOLERANCE**2 < self._threshold

    def _advance(self, subsets: int) -> None:
        self._done += subsets
        self._feedback.progress(self._done / math.comb(self._bands, self._size))


def _greedy_order(distances: PairDistances, bands: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """All bands in order of promise, and the subsets that differ from a greedy choice by at most one band.

    The greedy choice comes first. The other bands follow in the order of their scores in its last step.
    """
    order: list[int] = []
    for _ in range(size):
        scores = distances.smallest(np.array(_with_one_more(order, bands)))
        rest = np.setdiff1d(np.arange(bands), order)[np.argsort(-scores, kind="stable")].tolist()
        order.append(rest.pop(0))
    swaps = sorted({each for fewer in _with_one_fewer(order) for each in _with_one_more(fewer, bands)})
    return np.array(order + rest), np.array(swaps)


def _probe_subsets(swaps: np.ndarray, bands: int) -> np.ndarray:
    """Some good subsets and some random ones. They affect only the speed of the search, not its result."""
    random = np.random.default_rng(0).random((min(PROBES, len(swaps)), bands)).argsort()[:, : swaps.shape[1]]
    return np.concatenate([swaps[:: len(swaps) // PROBES + 1], np.sort(random)])


def _most_selective_pairs(below: np.ndarray) -> np.ndarray:
    """From a (subsets, pairs) mask of low distances: pairs that each reject most of the remaining subsets."""
    pairs = []
    while below.any():
        pairs.append(int(below.sum(axis=0).argmax()))
        below = below[~below[:, pairs[-1]]]
    return np.array(pairs or [0])


def _rebatched(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Small arrays joined into batches, none of them empty."""
    waiting, count = [], 0
    for piece in pieces:
        waiting.append(piece)
        count += len(piece)
        if count >= BATCH_SUBSETS:
            yield np.concatenate(waiting)
            waiting, count = [], 0
    if count:
        yield np.concatenate(waiting)
