"""The automatic classifier."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...accuracy.folds import Folds, make_folds
from ...errors import check_whole, listed
from ...feedback import Feedback
from ...method import METHODS
from ...samples import Samples
from ..base import Classifier
from ..shared.balancing import PolygonWeights
from .choosing import MOST_MEMBERS, Contest
from .trials import CANDIDATES, held_out_probabilities

TRIAL_PIXELS = 5_000
TRIAL_VALUES = 250_000  # pixels x bands
FOLDS = 5
RADIUS_RANGE = (1, 5)
FIGURES = ("accuracy_", "mean_class_accuracy_", "option_accuracies_")
NOT_GIVEN = -1.0  # stands for NaN in a model file, which holds only finite numbers


@dataclass(eq=False)
class AutoClassifier(Classifier):
    """Cross-validates the classifiers by group, and keeps the best one or the mean probabilities of the best few.

    `accuracy_` and `mean_class_accuracy_` are cross-validated with the choice made again for each fold. They are NaN
    if the samples have `leakage`.
    """

    seed: int = 0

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

    def __post_init__(self) -> None:
        check_whole(self.seed, "seed", 0)

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        maximum = min(TRIAL_PIXELS, TRIAL_VALUES // self.band_count_)
        # The rule that cleaned the samples would win on them, so the comparison includes the removed pixels.
        polygons = PolygonWeights.of(samples.uncleaned or samples)
        tried, weights = polygons.subsample(maximum, self.seed, feedback.quiet())
        tried = polygons.marked(tried)
        feedback.info(f"Comparing {len(CANDIDATES)} classifiers by cross-validation on {len(tried):,} pixels.")
        folds = make_folds(tried, FOLDS, self.seed)
        probabilities = held_out_probabilities(tried, folds, self.seed, feedback.part(0, 0.85))
        contest = Contest(probabilities, tried.indices(), weights)
        options, blend = contest.options(), contest.choice()
        self.option_titles_ = [" + ".join(CANDIDATES[member].title for member in option) for option in options]
        self.option_briers_, self.chosen_option_ = np.array(list(options.values())), list(options).index(blend)
        self.optimistic_ = np.isin(self.legend_.codes, folds.optimistic)
        feedback.info(f"Chosen: {self.option_titles_[self.chosen_option_]}.")
        if samples.leakage:
            self.accuracy_ = self.mean_class_accuracy_ = np.nan
            self.option_accuracies_ = np.full(len(options), np.nan)
            feedback.info(f"No cross-validated accuracy is given. {samples.leakage}")
        else:
            self.option_accuracies_ = np.array([contest.accuracy(contest.decisions(option)) for option in options])
            self._validate(contest, folds, feedback)
        steps = feedback.part(0.85, 1).parts([1] * len(blend))
        self.members_ = [
            CANDIDATES[member].untrained(self.seed).fit_samples(samples, step) for member, step in zip(blend, steps)
        ]

    def _validate(self, contest: Contest, folds: Folds, feedback: Feedback) -> None:
        decisions = contest.unflattered_decisions(folds.of_sample)
        self.accuracy_, self.mean_class_accuracy_ = contest.accuracy(decisions), contest.mean_class_accuracy(decisions)
        feedback.info(
            f"Nested cross-validation accuracy on the training areas: {self.accuracy_:.2%}. "
            f"Mean class accuracy: {self.mean_class_accuracy_:.2%}."
        )
        if folds.optimistic:
            lone = listed(self.legend_.only(folds.optimistic).names)
            feedback.warn(
                f"There is only one area of {lone}, so the cross-validated accuracy is optimistic. Draw more."
            )

    def context_radius(self, samples: Samples) -> int:
        """Half the side of a typical training polygon, since patches on the ground are at least that large.

        It is not tuned by validation, because the inside of a polygon always rewards more smoothing.
        """
        size = samples.median_polygon_size()
        return int(np.clip(np.rint(np.sqrt(size) / 2), *RADIUS_RANGE)) if size else 0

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
        """Each member's arrays go under its position, and what is text goes as JSON in `contents`."""
        members = [{"method": member.name, "settings": member.settings()} for member in self.members_]
        contents = json.dumps({"members": members, "options": self.option_titles_}).encode()
        arrays = {**super().arrays(), "contents": np.frombuffer(contents, np.uint8)}
        arrays.update({name: np.where(np.isnan(arrays[name]), NOT_GIVEN, arrays[name]) for name in FIGURES})
        for position, member in enumerate(self.members_):
            arrays.update({f"{position}.{name}": array for name, array in member.arrays().items()})
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        contents = json.loads(arrays["contents"].tobytes())
        self.option_titles_ = [title.encode().decode() for title in contents["options"]]
        format_1 = {"mean_class_accuracy_": np.array(NOT_GIVEN)}
        super().restore({**format_1, **arrays}, {**sizes, "options": len(self.option_titles_)})
        for name in FIGURES:
            setattr(self, name, np.where(getattr(self, name) == NOT_GIVEN, np.nan, getattr(self, name)))
        if not 1 <= len(contents["members"]) <= MOST_MEMBERS or not 0 <= self.chosen_option_ < len(self.option_titles_):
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
