"""The automatic classifier, which chooses one classifier or a blend of several by cross-validation."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.folds import Folds, make_folds
from ..data.samples import PER_PIXEL, Samples
from ..estimators.base import METHODS, Classifier
from ..estimators.sample_weights import PolygonWeights
from ..runtime.errors import Cancelled, ThematicaError, counted, listed
from ..runtime.feedback import Feedback
from ..runtime.parallel import run_tasks
from ..runtime.settings import SEED, setting

MAX_MEMBERS = 4
BRIER_TOLERANCE = 0.002  # about one pixel in a thousand, which does not justify slower mapping
TRIAL_PIXELS, TRIAL_VALUES = 5_000, 250_000  # the comparison uses at most this many pixels, and pixels * bands
TRIAL_FOLDS = 5
MIN_RADIUS, MAX_RADIUS = 1, 5  # for smoothing
ACCURACY_ARRAYS = ("accuracy_", "mean_class_accuracy_", "option_accuracies_")
STORED_NAN = -1.0  # stands for NaN in a model file, which holds only finite numbers

Blend = tuple[int, ...]  # positions in CANDIDATES. Their probabilities are averaged.


class Candidate(NamedTuple):
    """A classifier and its settings, as one entry of the comparison."""

    method: str
    settings: Mapping[str, Any]
    relative_time: int  # roughly, its time to map a pixel as a multiple of maximum likelihood's

    def untrained(self, seed: int) -> Classifier:
        kind: Any = METHODS[self.method]
        seeded = {field.name: seed for field in dataclasses.fields(kind) if field.name == "seed"}
        return kind(**self.settings, **seeded)

    @property
    def title(self) -> str:
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        return METHODS[self.method].title + (f" ({settings})" if settings else "")


CANDIDATES = (
    Candidate("maximumlikelihood", {}, 1),
    Candidate("gaussianmixture", {}, 3),
    Candidate("neuralnetwork", {}, 3),
    Candidate("randomforest", {}, 15),
    Candidate("nearestneighbours", {"neighbours": 7}, 30),
    Candidate("nearestneighbours", {"neighbours": 25}, 50),
    Candidate("svm", {"cost": 10}, 30),
    Candidate("svm", {"cost": 1}, 40),
)


@dataclass(eq=False)
class AutoClassifier(Classifier):
    """Cross-validates the classifiers by group, and keeps the best one or the mean probabilities of the best few.

    `accuracy_` and `mean_class_accuracy_` are cross-validated with the choice made again for each fold. They are NaN
    if the samples have `leakage`. `seed` fixes the subsample, the folds and the seeds of the candidates.
    """

    seed: int = setting(SEED, advanced=True)

    name = "autoclassify"
    title = "Automatic"
    validates_itself = True
    training_share = 0.6
    stored = {
        "accuracy_": "float:",
        "mean_class_accuracy_": "float:",
        "option_accuracies_": "float: options",
        "option_briers_": "float: options",
        "chosen_option_": "int:",
        "optimistic_": "bool: classes",
    }

    @property
    def limits_polygons(self) -> bool:
        return True

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        maximum = min(TRIAL_PIXELS, TRIAL_VALUES // self.band_count_)
        # The rule that cleaned the samples would win on them, so the comparison includes the removed pixels.
        polygons = PolygonWeights.of(samples.uncleaned or samples)
        tried, weights = polygons.subsample(maximum, self.seed, feedback.quiet())
        tried = polygons.marked(tried)
        feedback.info(f"Comparing {len(CANDIDATES)} classifiers by cross-validation on {len(tried):,} pixels.")
        folds = make_folds(tried, TRIAL_FOLDS, self.seed)
        comparing, training = feedback.parts([85, 15])
        probabilities = _held_out_probabilities(tried, folds, self.seed, comparing)
        comparison = ModelComparison(probabilities, tried.indices(), weights)
        options, blend = comparison.options(), comparison.choice()
        self.option_titles_ = [" + ".join(CANDIDATES[member].title for member in option) for option in options]
        self.option_briers_, self.chosen_option_ = np.array(list(options.values())), list(options).index(blend)
        self.optimistic_ = np.isin(self.legend_.codes, folds.optimistic)
        feedback.info(f"Chosen: {self.option_titles_[self.chosen_option_]}.")
        if samples.leakage:
            self.accuracy_ = self.mean_class_accuracy_ = np.nan
            self.option_accuracies_ = np.full(len(options), np.nan)
            feedback.info(f"No cross-validated accuracy is given. {samples.leakage}")
        else:
            self.option_accuracies_ = np.array(
                [comparison.accuracy(comparison.decisions(option)) for option in options]
            )
            self._validate(comparison, folds, feedback)
        if samples.uncleaned:
            samples = _with_confirmed(samples, tried.take(comparison.decisions(blend) == comparison.truth), feedback)
        steps = training.parts([1] * len(blend))
        self.members_ = [
            CANDIDATES[member].untrained(self.seed).fit_samples(samples, step) for member, step in zip(blend, steps)
        ]

    def _validate(self, comparison: ModelComparison, folds: Folds, feedback: Feedback) -> None:
        decisions = comparison.nested_predictions(folds.of_sample)
        self.accuracy_, self.mean_class_accuracy_ = (
            comparison.accuracy(decisions),
            comparison.mean_class_accuracy(decisions),
        )
        feedback.info(
            f"Nested cross-validation accuracy on the training areas: {self.accuracy_:.2%}. "
            f"Mean class accuracy: {self.mean_class_accuracy_:.2%}."
        )
        if folds.optimistic:
            names = listed(self.legend_.only(folds.optimistic).names)
            feedback.warn(
                f"There is only one area of {names}, so the cross-validated accuracy is optimistic. Draw more areas."
            )

    def context_radius(self, samples: Samples) -> int:
        """Half the side of a typical training polygon, since patches on the ground are at least that large.

        It is not tuned by validation, because more smoothing always scores better inside a polygon.
        """
        size = samples.median_polygon_size()
        return int(np.clip(np.rint(np.sqrt(size) / 2), MIN_RADIUS, MAX_RADIUS)) if size else 0

    def evaluate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(self.members_) == 1:
            return self.members_[0].evaluate(pixels)
        probabilities = np.mean([member.evaluate(pixels)[1] for member in self.members_], axis=0, dtype=np.float64)
        return self.decide_probabilities(probabilities), probabilities

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self.members_[0].decide(pixels) if len(self.members_) == 1 else super().decide(pixels)

    def pieces(self, count: int) -> list[slice]:
        return max((member.pieces(count) for member in self.members_), key=len)

    def arrays(self) -> dict[str, np.ndarray]:
        """The names of a member's arrays start with its position. Text is stored as JSON in `contents`."""
        members = [{"method": member.name, "settings": member.settings()} for member in self.members_]
        contents = json.dumps({"members": members, "options": self.option_titles_}).encode()
        arrays = {**super().arrays(), "contents": np.frombuffer(contents, np.uint8)}
        arrays.update({name: np.where(np.isnan(arrays[name]), STORED_NAN, arrays[name]) for name in ACCURACY_ARRAYS})
        for position, member in enumerate(self.members_):
            arrays.update({f"{position}.{name}": array for name, array in member.arrays().items()})
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        contents = json.loads(arrays["contents"].tobytes())
        self.option_titles_ = [title.encode().decode() for title in contents["options"]]
        format_1 = {"mean_class_accuracy_": np.array(STORED_NAN)}
        super().restore({**format_1, **arrays}, {**sizes, "options": len(self.option_titles_)})
        for name in ACCURACY_ARRAYS:
            setattr(self, name, np.where(getattr(self, name) == STORED_NAN, np.nan, getattr(self, name)))
        if not 1 <= len(contents["members"]) <= MAX_MEMBERS or not 0 <= self.chosen_option_ < len(self.option_titles_):
            raise ValueError("the blend is not valid")
        self.members_ = []
        for position, stored in enumerate(contents["members"]):
            member = METHODS[stored["method"]](**stored["settings"])
            if not isinstance(member, Classifier) or member.validates_itself or not member.has_probabilities:
                raise ValueError("a member of the blend is not valid")
            member.legend_, member.band_count_ = self.legend_, self.band_count_
            keys = {name: f"{position}.{name}" for name in member.stored}
            member.restore({name: arrays[key] for name, key in keys.items() if key in arrays}, sizes)
            self.members_.append(member)

    @property
    def rejects(self) -> bool:
        return len(self.members_) == 1 and self.members_[0].rejects


@dataclass(frozen=True)
class ModelComparison:
    """Scores the candidates and their blends by their held-out probabilities."""

    probabilities: Mapping[int, np.ndarray]  # (n, classes), held out, by position in CANDIDATES
    truth: np.ndarray  # (n,) position of each sample's class
    weights: np.ndarray  # (n,) how many training pixels each sample stands for, after limiting large polygons

    def part(self, rows: np.ndarray) -> ModelComparison:
        return ModelComparison(
            {key: each[rows] for key, each in self.probabilities.items()}, self.truth[rows], self.weights[rows]
        )

    def _blended(self, blend: Blend) -> np.ndarray:
        return np.mean([self.probabilities[member] for member in blend], axis=0)

    def decisions(self, blend: Blend) -> np.ndarray:
        return self._blended(blend).argmax(axis=1)

    def accuracy(self, decisions: np.ndarray) -> float:
        return float(np.average(decisions == self.truth, weights=self.weights))

    def mean_class_accuracy(self, decisions: np.ndarray) -> float:
        correct = np.bincount(self.truth, self.weights * (decisions == self.truth))
        return float(np.mean(correct / np.bincount(self.truth, self.weights)))

    def brier(self, blend: Blend) -> float:
        """The mean squared error of the probabilities. With few polygons, it varies less than accuracy."""
        errors = self._blended(blend)
        errors[np.arange(len(errors)), self.truth] -= 1
        return float(np.average((errors**2).sum(axis=1), weights=self.weights))

    def options(self) -> dict[Blend, float]:
        """The Brier score of each candidate, and of blends of the best two, three and four kinds of classifier."""
        scores: dict[Blend, float] = {(position,): self.brier((position,)) for position in self.probabilities}
        best_of_kind: dict[str, int] = {}
        for (position,) in sorted(scores, key=scores.__getitem__):
            best_of_kind.setdefault(CANDIDATES[position].method, position)
        ranked = tuple(best_of_kind.values())[:MAX_MEMBERS]
        return {**scores, **{ranked[:size]: self.brier(ranked[:size]) for size in range(2, len(ranked) + 1)}}

    def choice(self) -> Blend:
        """The fastest option whose Brier score is within the tolerance of the lowest."""
        scores = self.options()
        good = [blend for blend, score in scores.items() if score <= min(scores.values()) + BRIER_TOLERANCE]
        return min(good, key=lambda blend: (sum(CANDIDATES[member].relative_time for member in blend), scores[blend]))

    def nested_predictions(self, of_fold: np.ndarray) -> np.ndarray:
        """Classify each fold with the option chosen on the other folds, so that no sample affects its own option."""
        decisions = np.empty_like(self.truth)
        for fold in np.unique(of_fold):
            held = of_fold == fold
            decisions[held] = self.part(held).decisions(self.part(~held).choice())
        return decisions


def _with_confirmed(cleaned: Samples, confirmed: Samples, feedback: Feedback) -> Samples:
    """The cleaned samples, and the removed pixels whose class the chosen blend confirms from other training areas.

    Cleaning also removes correct pixels that only its own classifier cannot separate. A flexible one needs them.
    """
    kept, candidates = (each.rows.astype(np.int64) << 32 | each.columns for each in (cleaned, confirmed))
    restored = confirmed.take(~np.isin(candidates, kept) & np.isin(confirmed.codes, cleaned.present().legend.codes))
    feedback.info(f"Cross-validation confirmed the class of {counted(len(restored), 'removed pixel')}, now used too.")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(cleaned, name), getattr(restored, name)]) for name in PER_PIXEL
    }
    return dataclasses.replace(cleaned, **joined)


def _held_out_probabilities(samples: Samples, folds: Folds, seed: int, feedback: Feedback) -> dict[int, np.ndarray]:
    """(n, classes) probabilities, by position in CANDIDATES. A candidate that cannot use the samples is left out."""
    trials = [(position, fold) for position in range(len(CANDIDATES)) for fold in range(folds.count)]
    tasks = (
        partial(_trial, CANDIDATES[position].untrained(seed), samples, folds.of_sample == fold, feedback.quiet())
        for position, fold in trials
    )
    found = {position: np.zeros((len(samples), len(samples.legend))) for position in range(len(CANDIDATES))}
    errors = []
    for result, (position, fold) in zip(run_tasks(tasks, len(trials), feedback), trials):
        if position in found and isinstance(result, ThematicaError):
            feedback.info(f"{CANDIDATES[position].title} was not tried. {result}")
            errors.append(result)
            del found[position]
        elif position in found and isinstance(result, np.ndarray):
            found[position][folds.of_sample == fold] = result
    if not found:
        raise errors[0]
    return found


def _trial(
    classifier: Classifier, samples: Samples, held: np.ndarray, feedback: Feedback
) -> np.ndarray | ThematicaError:
    training = samples.take(~held)
    present = training.counts() > 0
    probabilities = np.tile(present.astype(float), (int(held.sum()), 1))
    if np.count_nonzero(present) > 1:
        try:
            trained = classifier.fit_samples(training, feedback)
            probabilities[:, present] = trained.predict_scores(samples.values[held], feedback)
        except Cancelled:
            raise
        except ThematicaError as error:
            return error
    return probabilities
