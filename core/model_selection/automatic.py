"""The automatic classifier. On an image it blends pixels with their context, as blending.py describes.

Without an image, or without spatial features, it chooses one classifier or a blend of several by cross-validation,
as candidates.py describes.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..accuracy.matrix import ErrorMatrix
from ..data.folds import Folds, make_folds
from ..data.grid import pixel_keys
from ..data.samples import PER_PIXEL, Samples
from ..estimators.base import METHODS, Classifier, Decided, checked_array, prefixed, unprefixed
from ..estimators.blocks import PixelBlock, Request, gather, tile_values
from ..estimators.distilled import DistilledBlend
from ..estimators.sample_weights import PolygonWeights
from ..features.context import REACH, SPATIAL_FEATURES, Scene
from ..runtime.errors import counted, listed
from ..runtime.feedback import Feedback, running
from ..runtime.settings import SEED, setting
from .blending import PIXEL_SHARES, HeldOut, Lesson, MapTest, distil_and_test
from .candidates import MAX_MEMBERS, ModelComparison, blend_title, fit_blend, held_out_probabilities
from .cross_validation import TOO_CLOSE

TRIAL_PIXELS, TRIAL_VALUES = 5_000, 250_000  # the comparison uses at most this many pixels, and pixels * bands
TRIAL_FOLDS = 5
SCENE_PIXELS = 8_000  # the training pixels that are used with spatial features, at most
MIN_RADIUS, MAX_RADIUS = 1, 5  # for smoothing
ACCURACY_ARRAYS = ("accuracy_", "mean_class_accuracy_", "option_accuracies_", "class_accuracies_")
TEST_ARRAYS = {"class_accuracies_": "float: classes", "training_share_": "float:"}  # stored with spatial features
STORED_NAN = -1.0  # stands for NaN in a model file, which holds only finite numbers

USE_SPATIAL_FEATURES = replace(
    SPATIAL_FEATURES,
    help="If this is off, the classifiers are compared pixel by pixel. That is usually less accurate and slower, but "
    "the model can then map images with any pixel size.",
    default=True,
)


@dataclass(eq=False)
class AutoClassifier(Classifier):
    """Makes the most accurate map that it can, with no settings to choose.

    In `classify`, it blends classifiers of each pixel with classifiers of its context and texture. `predict` then uses
    only the first kind. In `fit`, or if `spatial_features` is False, it cross-validates Thematica's classifiers by
    group, and keeps the best one or the mean probabilities of the best few.

    `accuracy_` and `mean_class_accuracy_` are cross-validated with the choice made again for each fold. They are NaN
    if the samples have `leakage`, or lie too close together to be tested. `seed` fixes all random choices.
    """

    seed: int = setting(SEED, advanced=True)
    spatial_features: bool = setting(USE_SPATIAL_FEATURES, advanced=True)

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

    if TYPE_CHECKING:
        blend_: DistilledBlend | None = dataclasses.field(init=False)
    blend_ = None  # what maps the image, if it was trained with spatial features. Otherwise it has `members_`.

    @property
    def limits_polygons(self) -> bool:
        return True

    def _forget_fit(self) -> None:
        super()._forget_fit()
        vars(self).pop("blend_", None)

    def fit_scene(self, samples: Samples, scene: Scene, smoothing: int | None, feedback: Feedback) -> AutoClassifier:
        if not self.spatial_features:
            return self.fit_samples(samples, feedback)
        with running(feedback) as feedback:
            self._start_fitting_samples(samples)
            self.legend_, self.leaked_ = samples.present().legend, bool(samples.leakage)
            radius = self.context_radius(samples) if smoothing is None else smoothing
            self._learn_scene(samples, scene, radius, feedback)
        return self

    def _learn_scene(self, samples: Samples, scene: Scene, radius: int, feedback: Feedback) -> None:
        reading, choosing, training = feedback.parts([2, 2, 6])
        # The rule that cleaned the samples would win on them, so the choice includes the removed pixels.
        drawn = samples.uncleaned
        polygons = PolygonWeights.of(drawn.take(np.isin(drawn.codes, self.legend_.codes)) if drawn else samples)
        tried, weights = polygons.balanced("moderate", SCENE_PIXELS, self.seed, feedback)
        final = lesson = Lesson.read(tried, weights, scene, self.seed, reading)
        held_out = HeldOut.of(lesson, choosing)
        mixing = held_out.mixing()
        if samples.uncleaned:
            confirmed = tried.take(held_out.confirmed(mixing.pixel_share))
            cleaned = PolygonWeights.of(_with_confirmed(samples, confirmed, feedback))
            kept = cleaned.balanced("moderate", SCENE_PIXELS, self.seed, feedback.quiet())
            final = Lesson.read(*kept, scene, self.seed, training.part(0, 0))
        self.option_titles_ = [
            f"a weight of {1 - share:.2f} for context and {share:.2f} for the pixel" for share in PIXEL_SHARES
        ]
        self.option_briers_, self.option_accuracies_ = held_out.scores()
        self.chosen_option_ = PIXEL_SHARES.tolist().index(mixing.pixel_share)
        feedback.info(f"Chosen: {self.option_titles_[self.chosen_option_]}.")
        lesson = replace(lesson, samples=replace(tried, leakage=samples.leakage))
        self.blend_, test = distil_and_test(lesson, final, held_out, scene, radius, training)
        self.spatial_, self._training_matrix = self.blend_.features, final.error_matrix(self.blend_)
        self.members_: list[Classifier] = []
        self._keep_test(test, lesson, polygons.class_totals, feedback)

    def _keep_test(self, test: MapTest, lesson: Lesson, class_totals: np.ndarray, feedback: Feedback) -> None:
        tested, classes = test.decisions >= 0, len(self.legend_)
        truth, weights = lesson.samples.indices()[tested], lesson.weights[tested]
        totals = np.bincount(truth, weights, classes)
        self.class_accuracies_ = np.bincount(truth, weights * (test.decisions[tested] == truth), classes) / totals
        self.optimistic_ = np.isin(self.legend_.codes, test.folds.optimistic) & (totals > 0)
        self.accuracy_ = self.mean_class_accuracy_ = np.nan
        self.training_share_ = float(np.average(test.coverage[tested], weights=weights)) if tested.any() else 0.0
        if self.leaked_:
            self.option_accuracies_ = np.full(len(PIXEL_SHARES), np.nan)
            feedback.info(f"No cross-validated accuracy is given. {lesson.samples.leakage}")
            return
        if np.count_nonzero(totals) < 2:
            feedback.info(TOO_CLOSE.format(REACH))
        else:
            self.accuracy_ = float(np.average(self.class_accuracies_[totals > 0], weights=class_totals[totals > 0]))
            self.mean_class_accuracy_ = float(np.nanmean(self.class_accuracies_))
            self._log_accuracy(feedback)
            if not totals.all():
                names = listed(np.array(self.legend_.names)[totals == 0].tolist())
                feedback.info(f"These figures leave out {names}, whose areas are too close together to be tested.")
        if test.folds.optimistic:
            names = listed(self.legend_.only(test.folds.optimistic).names)
            feedback.warn(f"There is only one area of {names}, so it cannot be tested on another. Draw more areas.")

    def training_matrix(self, samples: Samples, feedback: Feedback) -> ErrorMatrix:
        return self._training_matrix if self.blend_ else super().training_matrix(samples, feedback)

    def _log_accuracy(self, feedback: Feedback) -> None:
        feedback.info(
            f"Nested cross-validation accuracy on the training areas: {self.accuracy_:.2%}. "
            f"Mean class accuracy: {self.mean_class_accuracy_:.2%}."
        )

    def _learn(self, samples: Samples, feedback: Feedback) -> None:
        maximum = min(TRIAL_PIXELS, TRIAL_VALUES // self.band_count_)
        # The rule that cleaned the samples would win on them, so the comparison includes the removed pixels.
        polygons = PolygonWeights.of(samples.uncleaned or samples)
        tried, weights = polygons.subsample(maximum, self.seed, feedback.quiet())
        tried = polygons.marked(tried)
        folds = make_folds(tried, TRIAL_FOLDS, self.seed)
        comparing, training = feedback.parts([85, 15])
        probabilities = held_out_probabilities(tried, folds, self.seed, comparing)
        comparison = ModelComparison(probabilities, tried.indices(), weights)
        options, blend = comparison.options(), comparison.choice()
        self.option_titles_ = list(map(blend_title, options))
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
        self.members_ = fit_blend(blend, samples, self.seed, training)

    def _validate(self, comparison: ModelComparison, folds: Folds, feedback: Feedback) -> None:
        decisions = comparison.nested_predictions(folds.of_sample)
        self.accuracy_, self.mean_class_accuracy_ = (
            comparison.accuracy(decisions),
            comparison.mean_class_accuracy(decisions),
        )
        self._log_accuracy(feedback)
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
        if self.blend_:
            probabilities = self.blend_.pixel_probabilities(pixels)
        elif len(self.members_) == 1:
            return self.members_[0].evaluate(pixels)
        else:
            probabilities = np.mean([member.evaluate(pixels)[1] for member in self.members_], axis=0, dtype=np.float64)
        return self.decide_probabilities(probabilities), probabilities

    def decide(self, pixels: np.ndarray) -> np.ndarray:
        return self.members_[0].decide(pixels) if len(self.members_) == 1 else super().decide(pixels)

    def pieces(self, count: int) -> list[slice]:
        return max((member.pieces(count) for member in self.members_), key=len, default=super().pieces(count))

    def halo(self, request: Request) -> int:
        return self.blend_.halo(request.smoothing) if self.blend_ else super().halo(request)

    def _decide_block(
        self, block: PixelBlock, wanted: np.ndarray, request: Request, feedback: Feedback
    ) -> Iterator[Decided]:
        if self.blend_ is None:
            yield from super()._decide_block(block, wanted, request, feedback)
            return
        classes, halo = len(self.legend_), self.halo(request)
        planes = self.band_count_ + 3 * classes
        for places, values, valid in tile_values(block, wanted, self.blend_.features, planes, halo, feedback):
            scores = gather(self.blend_.planes(values, valid, request.smoothing).reshape(classes, -1), wanted[places])
            yield places, self.decide_probabilities(scores), scores.clip(0, 1)

    def arrays(self) -> dict[str, np.ndarray]:
        """The names of a member's arrays start with its position. Text is stored as JSON in `contents`."""
        members = [{"method": member.name, "settings": member.settings()} for member in self.members_]
        contents = json.dumps({"members": members, "options": self.option_titles_}).encode()
        arrays = {**super().arrays(), "contents": np.frombuffer(contents, np.uint8)}
        if self.blend_:
            arrays.update(self.blend_.arrays(), **{name: np.asarray(getattr(self, name)) for name in TEST_ARRAYS})
        for name in arrays.keys() & ACCURACY_ARRAYS:
            arrays[name] = np.where(np.isnan(arrays[name]), STORED_NAN, arrays[name])
        for position, member in enumerate(self.members_):
            arrays.update(prefixed(str(position), member.arrays()))
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        contents = json.loads(arrays["contents"].tobytes())
        self.option_titles_ = [title.encode().decode() for title in contents["options"]]
        format_1 = {"mean_class_accuracy_": np.array(STORED_NAN)}
        super().restore({**format_1, **arrays}, {**sizes, "options": len(self.option_titles_)})
        if not contents["members"]:
            self.blend_ = DistilledBlend.restored(arrays, sizes)
            self.spatial_ = self.blend_.features
            for name, layout in TEST_ARRAYS.items():
                setattr(self, name, checked_array(name, arrays[name], layout, dict(sizes)))
        for name in vars(self).keys() & ACCURACY_ARRAYS:
            setattr(self, name, np.where(getattr(self, name) == STORED_NAN, np.nan, getattr(self, name)))
        if len(contents["members"]) > MAX_MEMBERS or not 0 <= self.chosen_option_ < len(self.option_titles_):
            raise ValueError("the blend is not valid")
        self.members_ = []
        for position, stored in enumerate(contents["members"]):
            member = METHODS[stored["method"]](**stored["settings"])
            if not isinstance(member, Classifier) or member.validates_itself or not member.has_probabilities:
                raise ValueError("a member of the blend is not valid")
            self.members_.append(self._restored_member(member, unprefixed(str(position), arrays), self.band_count_))

    @property
    def rejects(self) -> bool:
        return len(self.members_) == 1 and self.members_[0].rejects


def _with_confirmed(cleaned: Samples, confirmed: Samples, feedback: Feedback) -> Samples:
    """The cleaned samples, and the removed pixels whose class the chosen blend confirms from other training areas.

    Cleaning also removes correct pixels that only its own classifier cannot separate. A flexible one needs them.
    """
    kept, candidates = (pixel_keys(each.rows, each.columns) for each in (cleaned, confirmed))
    restored = confirmed.take(~np.isin(candidates, kept) & np.isin(confirmed.codes, cleaned.present().legend.codes))
    feedback.info(f"Cross-validation confirmed the class of {counted(len(restored), 'removed pixel')}, now used too.")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(cleaned, name), getattr(restored, name)]) for name in PER_PIXEL
    }
    return dataclasses.replace(cleaned, **joined)
