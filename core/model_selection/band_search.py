"""What a band search found.

What the searches share: their limits, and the way from samples to a chosen subset.

Trial classification on every subset of the bands.

Sequential forward floating selection.

The subset that best separates the hardest pair of classes, by branch and bound.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.folds import make_folds
from ..data.legend import Legend
from ..data.samples import Samples
from ..data.tables import Table
from ..estimators import as_classifier
from ..estimators.base import Classifier
from ..features.separability import classes_to_compare, jeffries_matusita
from ..runtime.errors import InputError, LimitError
from ..runtime.feedback import Feedback, running
from ..runtime.settings import Integer, check_choice, check_whole
from .cross_validation import held_out_decisions
from .subset_scores import CRITERIA, PairDistances, Subset, SubsetScorer, is_batched

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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

MAX_COUNT = 100
BAND_COUNT = Integer(
    "Number of bands",
    "How many bands to choose. With 0, every size is tried, and the search takes the smallest subset whose "
    "cross-validated error is within one standard error of the lowest error.",
    0,
    maximum=MAX_COUNT,
)
MAX_FOLDS = 20
MAX_BATCHED_TRIALS = 2_000_000
MAX_OTHER_TRIALS = 5_000
MAX_TRIAL_WORK = 2 * 10**12  # bands tried, over all subsets, x pixels x classes
MAX_COVARIANCE_VALUES = 250_000_000  # (folds + 2) x classes x bands x bands: 2 GB
QUICK_WORK = 10**8  # a larger search is validated in 2 folds, which together cost about as much as the search
LISTED_BY_ERROR, LISTED_BY_DISTANCE = 1_000, 20  # subsets of each size in the table
USE_SEQUENTIAL = "Use 'Sequential search' (sequentialsearch), or fewer BANDS or another COUNT."

ROUND_SUBSETS = 2**15

MAX_SIZES = 30  # tried when no count is given
OVERSHOOT = 1  # sizes past the last, from which the search can float back to it

FORMS = ("worst pair", "hardest pair")
MAX_SUBSETS = 100_000_000  # a bound may prune nothing, so the limit is on them all
BATCH_SUBSETS = 2**14
SIEVE_ENDS = (1, 3, 7)
PROBES = 256  # subsets of each kind that show which pairs to look at first
SLACK = 1e-6  # a bound must fall short by more than rounding can explain


@dataclass(frozen=True)
class Selection:
    """The error of each subset serves only to rank it. `validation` estimates the accuracy of the choice."""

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
    leakage: str = ""  # why no error is given, if none is
    validation: ErrorMatrix | None = None  # of a search by error, repeated inside each fold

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
        """The nested cross-validation error, which is NaN if it is unknown, or else the chosen subset's distance."""
        if self.criterion == "error":
            return 1 - self.validation.overall_accuracy if self.validation else math.nan
        return self.chosen.overall if self.criterion == "all pairs" else self.chosen.distance

    @property
    def leaders(self) -> list[Subset]:
        """The best subset of each size."""
        return [ranked[0] for ranked in self.by_size]

    def ranked(self) -> list[Subset]:
        """The best first, by the criterion."""
        return sorted((each for ranked in self.by_size for each in ranked), key=lambda each: each.key)

    def numbers_of(self, subset: Subset) -> str:
        """As 3,4,8, which the BANDS of any algorithm takes."""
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


def least_error(leaders: Sequence[Subset]) -> Subset:
    return min(leaders, key=lambda each: math.inf if math.isnan(each.error) else each.error)


def smallest_as_good(leaders: Sequence[Subset]) -> Subset:
    """The first of subsets of rising size whose error is within one standard error of the least."""
    best = least_error(leaders)
    return next((each for each in leaders if each.error <= best.error + best.standard_error), best)


@dataclass(frozen=True)
class Search:
    """Chooses `count` bands. With 0, it takes the smallest size whose error is within a standard error of the least."""

    count: int = 0
    classifier: Classifier | str = "maximumlikelihood"
    folds: int = 5
    seed: int = 0

    title: ClassVar[str]
    remedy: ClassVar[str] = USE_SEQUENTIAL

    def __post_init__(self) -> None:
        check_whole(self.count, "number of bands", 0, MAX_COUNT)
        check_whole(self.folds, "number of folds", 2, MAX_FOLDS)
        check_whole(self.seed, "seed", 0)
        self.trial_classifier()

    @property
    def ranks_by(self) -> str:
        return "error"

    def sizes(self, bands: int) -> Sequence[int]:
        return [self.count] if self.count else range(1, bands + 1)

    def trials(self, bands: int) -> dict[int, int]:
        """How many subsets of each size it will classify."""
        return dict.fromkeys(self.sizes(bands), LISTED_BY_DISTANCE if is_batched(self.trial_classifier()) else 1)

    def explore(self, judge: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        """For each of its sizes, the best subsets in order."""
        raise NotImplementedError

    def trial_classifier(self) -> Classifier:
        """A classifier that is given by name takes the search's seed."""
        classifier = as_classifier(self.classifier)
        if isinstance(self.classifier, str) and "seed" in classifier.settings():
            return replace(classifier, seed=self.seed)  # type: ignore[call-arg]
        return classifier

    def check(self, bands: int) -> None:
        """Refuse a search that cannot be run on that many bands, or would not finish."""
        if self.count > bands:
            raise InputError(f"COUNT is {self.count}, but there are only {bands} bands. Give 1 to {bands}, or 0.")
        classifier = self.trial_classifier()
        limit = MAX_BATCHED_TRIALS if is_batched(classifier) else MAX_OTHER_TRIALS
        self.check_subsets(sum(self.trials(bands).values()), bands, limit, f" for {classifier.title.lower()}")

    def check_subsets(self, subsets: int, bands: int, limit: int, whose: str = "") -> None:
        if subsets > limit:
            wanted = f"{self.count} of {bands} bands" if self.count else f"any number of {bands} bands"
            size = f"{subsets:,}" if subsets < 10**21 else f"{Decimal(subsets):.1e}"
            raise LimitError(
                f"Choosing {wanted} means {size} subsets, and the limit{whose} is {limit:,}. {self.remedy}"
            )

    def select(self, values: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None) -> Selection:
        """Search (n, bands) values with n class codes or names. No group is split between training and testing."""
        return self.select_samples(Samples.from_arrays(values, labels, groups))

    def select_samples(self, samples: Samples, feedback: Feedback | None = None) -> Selection:
        """A search by error is then repeated inside folds, since the error of the best of many subsets is too low."""
        with running(feedback) as feedback:
            samples = classes_to_compare(samples)
            if samples.leakage or self.ranks_by != "error":
                return self._search(samples, feedback)
            is_quick = is_batched(self.trial_classifier()) and self._work(samples) * len(samples) <= QUICK_WORK
            folds = make_folds(samples, self.folds if is_quick else 2, self.seed)
            found = self._search(samples, feedback.part(0, 1 / folds.count))
            try:
                part = feedback.part(1 / folds.count, 1)
                decisions = held_out_decisions(self.trial_classifier(), samples, folds, part, [self])
            except InputError as error:  # a fold can be too small where the whole is not
                feedback.warn(f"The error of the chosen bands is unknown, because a fold failed. {error}")
                return found
            return replace(found, validation=ErrorMatrix.of(decisions, samples.indices(), samples.legend.names))

    def in_fold(self, training: Samples, tested: np.ndarray, feedback: Feedback) -> tuple[Samples, np.ndarray]:
        positions = self._search(training.present(), feedback).positions
        return training.with_bands(positions), tested[:, positions]

    def _search(self, samples: Samples, feedback: Feedback) -> Selection:
        with running(feedback) as feedback:
            self._check_work(samples)
            judge = SubsetScorer(samples, self.trial_classifier(), self.folds, self.seed, feedback)
            by_size = self._explored_and_tried(judge, feedback)
            chosen = smallest_as_good([ranked[0] for ranked in by_size])
            if math.isnan(chosen.error) and judge.trials.refusal and (self.ranks_by == "error" or not self.count):
                raise judge.trials.refusal
            judge.warn_of_weak_classes(chosen, feedback)
            feedback.progress(1)
            numbers = tuple(range(1, judge.band_count + 1))
            about = (judge.tried, judge.folds.count, samples.legend, samples.band_names, numbers, samples.leakage)
            return Selection(self.title, self.ranks_by, judge.classifier.title, chosen, by_size, *about)

    def _explored_and_tried(self, judge: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        if self.ranks_by == "error":
            return self.explore(judge, feedback)
        by_size = self.explore(judge, feedback.part(0, 0.8))
        parts = feedback.part(0.8, 1).parts([ranked[0].size for ranked in by_size])
        return [judge.with_errors(ranked, part) for ranked, part in zip(by_size, parts)]

    def _work(self, samples: Samples) -> int:
        """Per pixel."""
        return sum(size * count for size, count in self.trials(len(samples.band_names)).items()) * len(samples.legend)

    def _check_work(self, samples: Samples) -> None:
        (pixels, bands), classes = samples.values.shape, len(samples.legend)
        self.check(bands)
        if (self.folds + 2) * classes * bands**2 > MAX_COVARIANCE_VALUES:
            raise LimitError(f"The covariances of {classes} classes in {bands:,} bands are too large. Use fewer BANDS.")
        trials = self.trials(bands)
        work = self._work(samples)
        if work * pixels > MAX_TRIAL_WORK:
            raise LimitError(
                f"Trying {sum(trials.values()):,} subsets on {pixels:,} training pixels is too much work, and the "
                f"limit for this search is {MAX_TRIAL_WORK // work:,} pixels. {self.remedy}"
            )


@dataclass(frozen=True)
class ExhaustiveSearch(Search):
    """Keeps the subset of least cross-validated error. The distance of the hardest pair breaks a tie."""

    title = "Exhaustive search"

    def trials(self, bands: int) -> dict[int, int]:
        return {size: math.comb(bands, size) for size in self.sizes(bands)}

    def explore(self, judge: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        trials = self.trials(judge.band_count)
        feedback.info(f"Trying {sum(trials.values()):,} subsets in {judge.folds.count} folds.")
        parts = feedback.parts([count * (size + 2) for size, count in trials.items()])
        return [_best_of_size(judge, size, part) for size, part in zip(trials, parts)]


def _best_of_size(judge: SubsetScorer, size: int, feedback: Feedback) -> list[Subset]:
    """In rounds, so that memory does not grow with the search."""
    every, total = itertools.combinations(range(judge.band_count), size), math.comb(judge.band_count, size)
    counts = [min(ROUND_SUBSETS, total - start) for start in range(0, total, ROUND_SUBSETS)]
    best: list[Subset] = []
    for count, part in zip(counts, feedback.parts(counts)):
        best += judge.ranked(np.array(list(itertools.islice(every, count))), "error", part, LISTED_BY_ERROR)
        best = sorted(best, key=lambda each: each.key)[:LISTED_BY_ERROR]
    return best


@dataclass(frozen=True)
class SequentialSearch(Search):
    """Adds the band that helps most, then drops any band whose loss leaves the best smaller subset yet seen.

    `criterion` is "error", or the Bhattacharyya distance of the "worst pair" or of "all pairs".
    """

    criterion: str = "error"

    title = "Sequential search"
    remedy = "Rank by separability (CRITERION), or use fewer BANDS or a smaller COUNT."

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self.criterion, CRITERIA, "criterion")

    @property
    def ranks_by(self) -> str:
        return self.criterion

    def sizes(self, bands: int) -> Sequence[int]:
        return super().sizes(min(bands, MAX_SIZES))

    def trials(self, bands: int) -> dict[int, int]:
        return self._additions(bands) if self.criterion == "error" else super().trials(bands)

    def _additions(self, bands: int) -> dict[int, int]:
        """The subsets of each size on the way up. Floating adds to them."""
        return {size: bands - size + 1 for size in range(1, min(self.sizes(bands)[-1] + OVERSHOOT, bands) + 1)}

    def explore(self, judge: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        walk, bands = _Walk(judge, self.criterion), judge.band_count
        weights = [count * (size + 2) for size, count in self._additions(bands).items()]
        for size, part in enumerate(feedback.parts(weights), 1):
            walk.climb_to(size, part)
            part.progress(1)
        maximum = LISTED_BY_ERROR if self.criterion == "error" else LISTED_BY_DISTANCE
        by_size = [sorted(walk.seen[size].values(), key=_order)[:maximum] for size in self.sizes(bands)]
        if not self.count and bands > MAX_SIZES:
            feedback.info(f"Sizes up to {MAX_SIZES} were tried. Set COUNT for more bands than that.")
        return by_size


def _order(subset: Subset) -> tuple[object, ...]:
    return subset.key, subset.positions


class _Walk:
    """No subset is scored twice. Each step back strictly improves some size's best, so the walk ends."""

    def __init__(self, judge: SubsetScorer, criterion: str) -> None:
        self._judge, self._criterion = judge, criterion
        self.seen: dict[int, dict[tuple[int, ...], Subset]] = defaultdict(dict)
        self._best: dict[int, Subset] = {}
        self._current: tuple[int, ...] = ()

    def climb_to(self, size: int, feedback: Feedback) -> None:
        """Until the walk rests on a subset of this size."""
        while len(self._current) < size:
            self._move(additions(self._current, self._judge.band_count), feedback)
            feedback = feedback.part(1, 1)
            self._current = self._best[len(self._current) + 1].positions
            while len(self._current) > 2 and self._move(removals(self._current), feedback):
                self._current = self._best[len(self._current) - 1].positions

    def _move(self, subsets: list[tuple[int, ...]], feedback: Feedback) -> bool:
        """Score subsets of one size, and say whether one of them is the best of that size so far."""
        size = len(subsets[0])
        unseen = [each for each in subsets if each not in self.seen[size]]
        ranked = self._judge.ranked(np.array(unseen), self._criterion, feedback) if unseen else []
        self.seen[size].update((each.positions, each) for each in ranked)
        improved = bool(ranked) and (size not in self._best or ranked[0].key < self._best[size].key)
        if improved:
            self._best[size] = ranked[0]
        return improved


def additions(subset: Sequence[int], bands: int) -> list[tuple[int, ...]]:
    return [tuple(sorted((*subset, band))) for band in range(bands) if band not in subset]


def removals(subset: Sequence[int]) -> list[tuple[int, ...]]:
    return [tuple(band for band in subset if band != dropped) for dropped in subset]


@dataclass(frozen=True)
class MaxMinDistance(Search):
    """Keeps the subset whose "worst pair" has the greatest Bhattacharyya distance.

    The classic `form`, "hardest pair", finds the closest pair on all bands and separates just that one.
    """

    form: str = "worst pair"

    title = "Max-min distance"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self.form, FORMS, "form")

    @property
    def ranks_by(self) -> str:
        return self.form

    def check(self, bands: int) -> None:
        self.check_subsets(sum(math.comb(bands, size) for size in self.sizes(bands)), bands, MAX_SUBSETS)
        super().check(bands)

    def explore(self, judge: SubsetScorer, feedback: Feedback) -> list[list[Subset]]:
        if self.form == "hardest pair":
            judge.distances = judge.distances.only(judge.distances.of(np.arange(judge.band_count)[None]).argmin(axis=1))
            names = [judge.samples.legend.names[position] for position in judge.distances.pairs[0]]
            feedback.info(f"On all bands, the hardest pair is '{names[0]}' and '{names[1]}'.")
        sizes = self.sizes(judge.band_count)
        parts = feedback.parts([math.comb(judge.band_count, size) for size in sizes])
        return [BranchAndBound(judge, size, part).best() for size, part in zip(sizes, parts)]


class BranchAndBound:
    """Finds the best subsets of one size, a band at a time, with the most promising bands first.

    A branch is the bands taken so far. It is cut if even those and all the later bands together fall short
    of the floor, which is the distance that a subset needs to be listed.
    """

    def __init__(self, judge: SubsetScorer, size: int, feedback: Feedback) -> None:
        self._judge, self._size, self._bands, self._feedback = judge, size, judge.band_count, feedback
        self._order, swaps = _first_guess(judge.distances, judge.band_count, size)
        worth = np.sort(judge.distances.smallest(swaps))
        self._floor = worth[-LISTED_BY_DISTANCE] if len(worth) >= LISTED_BY_DISTANCE else 0.0
        pairs = _most_telling(self._falls_short(judge.distances.of(_spread(swaps, judge.band_count))))
        # A pair or two are enough to turn most subsets away, so the others are not worked out.
        self._sieves = [judge.distances.only(some) for some in np.split(pairs, SIEVE_ENDS) if len(some)]
        self._settled = 0

    def best(self) -> list[Subset]:
        branches: Iterable[np.ndarray] = [np.empty((1, 0), np.int64)]
        for _ in range(self._size):
            branches = _gathered(self._grown(branches))
        best: list[Subset] = []
        tried = self._judge.tried
        for leaves in branches:
            tried += len(leaves)
            subsets = np.sort(self._order[leaves])
            subsets = subsets[~self._turned_away(subsets, PairDistances.smallest)]
            best += self._judge.ranked(subsets, "worst pair", self._feedback, LISTED_BY_DISTANCE)
            best = sorted(best, key=lambda each: (each.key, each.positions))[:LISTED_BY_DISTANCE]
            if len(best) == LISTED_BY_DISTANCE:
                self._floor = max(self._floor, best[-1].distance)
            self._settle(len(leaves))
        self._judge.tried = tried
        return best

    def _grown(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each branch with one more band, as (branches, depth) rising places in the order."""
        for branches in batches:
            wanted, last = self._size - branches.shape[1], branches.max(axis=1, initial=-1)
            for place in range(last.min() + 1, self._bands - wanted + 1):
                rows = np.flatnonzero(last < place)
                cut = rows[self._hopeless(branches[rows], place)]
                last[cut] = self._bands  # later places leave them fewer bands still
                self._settle(len(cut) * math.comb(self._bands - place, wanted))
                growing = branches[last < place]
                yield np.column_stack([growing, np.full(len(growing), place)])

    def _hopeless(self, branches: np.ndarray, place: int) -> np.ndarray:
        """Which branches fall short with every band from `place` on. Few leaves are cheaper to try than to bound."""
        rest, depth = np.arange(place, self._bands), branches.shape[1]
        leaves = math.comb(len(rest), self._size - depth)
        if not len(branches) or leaves * self._size**2 < len(rest) * (depth + len(rest)) ** 2 // 2:
            return np.zeros(len(branches), bool)
        widest = np.column_stack([branches, np.tile(rest, (len(branches), 1))])
        return self._turned_away(np.sort(self._order[widest]), PairDistances.ceilings)

    def _turned_away(self, subsets: np.ndarray, measure: Callable[..., np.ndarray]) -> np.ndarray:
        away = np.zeros(len(subsets), bool)
        for sieve in self._sieves:
            away[~away] = self._falls_short(measure(sieve, subsets[~away]))
        return away

    def _falls_short(self, distances: np.ndarray) -> np.ndarray:
        return distances * (1 + SLACK) + SLACK**2 < self._floor

    def _settle(self, subsets: int) -> None:
        self._settled += subsets
        self._feedback.progress(self._settled / math.comb(self._bands, self._size))


def _first_guess(distances: PairDistances, bands: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The bands, with a greedy choice first and the rest by their worth in its last step, and its neighbours."""
    order: list[int] = []
    for _ in range(size):
        worth = distances.smallest(np.array(additions(order, bands)))
        rest = np.setdiff1d(np.arange(bands), order)[np.argsort(-worth, kind="stable")].tolist()
        order.append(rest.pop(0))
    swaps = sorted({each for fewer in removals(order) for each in additions(fewer, bands)})
    return np.array(order + rest), np.array(swaps)


def _spread(swaps: np.ndarray, bands: int) -> np.ndarray:
    """Some good subsets and some arbitrary ones. They sway the speed, and never the result."""
    arbitrary = np.random.default_rng(0).random((min(PROBES, len(swaps)), bands)).argsort()[:, : swaps.shape[1]]
    return np.concatenate([swaps[:: len(swaps) // PROBES + 1], np.sort(arbitrary)])


def _most_telling(short: np.ndarray) -> np.ndarray:
    """From where (subsets, pairs) fall short: pairs that each turn away the most subsets that are left."""
    pairs = []
    while short.any():
        pairs.append(int(short.sum(axis=0).argmax()))
        short = short[~short[:, pairs[-1]]]
    return np.array(pairs or [0])


def _gathered(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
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
