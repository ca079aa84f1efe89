"""What the algorithms that give training pixels as points share.

The optional reference layer of the algorithms that judge training data.

The signatures algorithm.

The purifysamples algorithm.

The refinetraining algorithm.

The samplesensitivity algorithm.

The suggestsamples algorithm.

The splitsamples algorithm.

Algorithms that judge and improve training data.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from qgis.core import QgsFeature, QgsGeometry, QgsProcessingFeatureSource, QgsProcessingOutputNumber

from ..core import Features, InputError
from ..core.data.labels import clean_label
from ..core.data.legend import Legend
from ..core.data.tables import number_in
from ..core.model_selection.holdout import VALIDATION_SHARE, check_share
from ..core.reports.cleaning import REASON_COLOURS
from ..core.reports.suggestion import SUGGESTION_COLOURS
from ..core.runtime.feedback import Feedback
from ..core.training.purification import MAX_DISTANCE, MAX_EDGE, MAX_NEIGHBOURS, REASONS, PurifySettings
from ..core.training.refinement import ACTIONS, FOLD_RANGE, MAX_ROUNDS, RefineSettings
from ..core.training.sensitivity import MAX_MINIMUM, MAX_REPEATS, SensitivitySettings
from ..core.training.suggestion import MAX_POINTS, MAX_SPACING, STRATEGIES, SuggestSettings
from ..core.workflows.training.cleaning import purify_samples, refine_training
from ..core.workflows.training.points import Origin
from ..core.workflows.training.sensitivity import check_source, sample_sensitivity
from ..core.workflows.training.signatures import class_signatures
from ..core.workflows.training.splitting import split_samples
from ..core.workflows.training.suggestion import suggest_samples
from ..qgis_bridge.styles import Style, categorised
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .accuracy import own_features
from .base import TRAINING, Algorithm
from .classifier_choice import classifier_parameter, read_classifier
from .classify.base import mask_parameters
from .inputs import Inputs
from .parameters import Parameter
from .results import Results


def kept_output() -> Parameter:
    help = tr(
        "A point for each kept pixel, to train on with the same class field. Its other fields record the polygon "
        "and the group that it came from, so that the points train as the polygons did."
    )
    return declare.vector_output("OUTPUT", tr("Kept samples"), help, declare.POINTS, optional=False)


def class_style(origin: Origin) -> Style:
    """A map trained on the points takes its names and colours from this."""
    return categorised(origin.class_field, origin.categories())


def reference_parameters(help: str) -> list[Parameter]:
    field = tr("The true class: a code or a name. By default, the field named like the class field.")
    return [
        declare.vector("REFERENCE", tr("Reference"), help, optional=True),
        declare.field("REFERENCE_FIELD", tr("Reference field"), field, "REFERENCE", optional=True),
    ]


def _field_parameter(inputs: Inputs) -> str:
    return "REFERENCE_FIELD" if inputs.text("REFERENCE_FIELD") else "CLASS_FIELD"


def check_reference(inputs: Inputs) -> None:
    if inputs.given("REFERENCE"):
        if not inputs.text(_field_parameter(inputs)):
            raise InputError(tr("REFERENCE has no REFERENCE_FIELD. Choose the field that holds the true class."))
        inputs.check_field("REFERENCE", _field_parameter(inputs))


def reference_arguments(inputs: Inputs) -> dict[str, Any]:
    field = _field_parameter(inputs)
    return {"reference": inputs.optional_features("REFERENCE", [field]), "reference_field": inputs.text(field) or None}


class SignaturesAlgorithm(Algorithm):
    key = "signatures"
    title = tr("Signatures")
    section = TRAINING
    keywords = (
        "create signatures",
        "roi statistics",
        "spectral profile",
        "scatter plot",
        "histogram",
        "normality",
        "health",
    )
    help = tr(
        "A health report on the training data, which opens with what to do about it. Run it before you classify.\n\n"
        "It shows each class's spectrum, histograms and scatter plots, whether it has enough pixels and polygons, "
        "whether it is one Gaussian, what it is confused with, and which polygons look like another class."
    )

    def parameters(self) -> list[Parameter]:
        reference = tr("Independent features of known class, whose statistics are set beside the training data's.")
        table = tr("A row for each class and band: pixels, polygons, mean, deviation, range and covariances.")
        return [
            *declare.samples(),
            *declare.advanced(*reference_parameters(reference), declare.seed()),
            declare.vector_output("TABLE", tr("Class statistics"), table),
            declare.report_output(tr("The advice, tables and charts, as one HTML page."), by_default=True),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()
        check_reference(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        signatures = class_signatures(
            **inputs.samples(),
            **reference_arguments(inputs),
            seed=inputs.integer("SEED"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        if results.wanted("TABLE"):
            results.table("TABLE", signatures.table())


class PurifySamplesAlgorithm(Algorithm):
    key = "purifysamples"
    title = tr("Purify samples")
    section = TRAINING
    keywords = ("clean", "roi", "training samples", "label noise", "outliers", "mixed pixels", "edit", "n-d visualizer")
    help = tr(
        "Removes training pixels that are mislabelled, mixed or outlying, and gives the rest as points to train on. "
        "A pixel goes if the pixels most like it are of other classes, or if it lies alone far from its class.\n\n"
        "Rare classes have an equal vote, a real second look of a class is spared, and the tests never take more than "
        "half of a class. Never purify reference data: that would flatter the map."
    )

    def parameters(self) -> list[Parameter]:
        usual = PurifySettings()
        edge = tr(
            "Also remove this many pixels from the edge of each polygon. A narrow one keeps its innermost pixels."
        )
        neighbours = tr("How many of the spectrally nearest training pixels vote on each pixel's class.")
        agreement = tr("Remove a pixel if a smaller share of its neighbours has its class. 0 turns the vote off.")
        distance = tr(
            "Remove a lone pixel beyond this many times its class's robust 97.5% ellipsoid. 0 turns this off."
        )
        polygons = tr("Remove a polygon that is typical of another class and foreign to the other polygons of its own.")
        removed = tr("A point for each removed pixel, with the reason and the class that it looks like.")
        return [
            *declare.samples(),
            declare.integer("EDGE", tr("Edge to trim, in pixels"), edge, usual.edge, 0, MAX_EDGE),
            *declare.advanced(
                declare.integer("NEIGHBOURS", tr("Neighbours"), neighbours, usual.neighbours, 1, MAX_NEIGHBOURS),
                declare.real("AGREEMENT", tr("Least agreement"), agreement, usual.agreement, 0, 1),
                declare.real(
                    "OUTLIER_DISTANCE", tr("Outlier distance"), distance, usual.outlier_distance, 0, MAX_DISTANCE
                ),
                declare.flag("WHOLE_POLYGONS", tr("Remove mislabelled polygons"), polygons, usual.whole_polygons),
                declare.seed(),
            ),
            kept_output(),
            declare.vector_output("REMOVED", tr("Removed samples"), removed, declare.POINTS),
            declare.report_output(tr("What was removed from each class and polygon, and what to do about it.")),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("KEPT_COUNT", tr("Pixels kept")),
            QgsProcessingOutputNumber("REMOVED_COUNT", tr("Pixels removed")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        settings = PurifySettings(
            neighbours=inputs.integer("NEIGHBOURS"),
            agreement=inputs.real("AGREEMENT"),
            outlier_distance=inputs.real("OUTLIER_DISTANCE"),
            edge=inputs.integer("EDGE"),
            whole_polygons=inputs.flag("WHOLE_POLYGONS"),
            seed=inputs.integer("SEED"),
        )
        layer = purify_samples(
            **inputs.samples(), settings=settings, report=results.optional_path("REPORT"), feedback=feedback
        )
        results.points("OUTPUT", layer.kept_points(), class_style(layer.origin))
        if results.wanted("REMOVED"):
            entries = list(zip(REASONS, REASONS, REASON_COLOURS))[1:]
            results.points("REMOVED", layer.removed_points(), categorised("reason", entries))
        keep = layer.purification.keep
        results.set(KEPT_COUNT=keep.sum(), REMOVED_COUNT=(~keep).sum())


class RefineTrainingAlgorithm(Algorithm):
    key = "refinetraining"
    title = tr("Refine training")
    section = TRAINING
    keywords = ("adaptive", "iterative", "relabel", "clean", "roi", "training samples", "label noise", "self-training")
    help = tr(
        "Trains a classifier, checks every training pixel against it, drops or relabels those that fail, and repeats "
        "until the target is met or nothing changes. It keeps the round that does best on held-out polygons, which "
        "may be the data as given.\n\n"
        "The accuracy that it reports comes from polygons that had no part in training or in choosing the round."
    )

    def parameters(self) -> list[Parameter]:
        usual = RefineSettings()
        action = tr("Leave a failing pixel out, or give it the class that the classifier chose.")
        target = tr("Stop once accuracy on held-out polygons reaches this, from 0 to 1.")
        rounds = tr("Stop after this many rounds in any case.")
        folds = tr("The polygons are dealt into this many folds. The time grows with its square.")
        removed = tr("A point for each dropped pixel, with the class that it looks like.")
        return [
            *declare.samples(),
            classifier_parameter(tr("The rule to train and to check against, with its default settings.")),
            *declare.advanced(
                declare.choice("ACTION", tr("Pixels that fail"), action, [tr("Drop"), tr("Relabel")]),
                declare.real("TARGET", tr("Target accuracy"), target, usual.target, 0, 1),
                declare.integer("ROUNDS", tr("Maximum rounds"), rounds, usual.rounds, 1, MAX_ROUNDS),
                declare.integer("FOLDS", tr("Folds"), folds, usual.folds, *FOLD_RANGE),
                declare.seed(),
            ),
            kept_output(),
            declare.vector_output("REMOVED", tr("Removed samples"), removed, declare.POINTS),
            declare.model_output(),
            declare.report_output(tr("Each round, and whether refining helped."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("OVERALL_ACCURACY", tr("Held-out accuracy after refining, from 0 to 1")),
            QgsProcessingOutputNumber("MEAN_CLASS_ACCURACY", tr("Held-out mean class accuracy after refining")),
            QgsProcessingOutputNumber("INITIAL_ACCURACY", tr("Held-out accuracy before refining, from 0 to 1")),
            QgsProcessingOutputNumber("KAPPA", tr("Held-out kappa after refining")),
            QgsProcessingOutputNumber("BEST_ROUND", tr("Best round")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        settings = RefineSettings(
            action=inputs.choice("ACTION", ACTIONS),
            target=inputs.real("TARGET"),
            rounds=inputs.integer("ROUNDS"),
            folds=inputs.integer("FOLDS"),
            seed=inputs.integer("SEED"),
        )
        layer = refine_training(
            **inputs.samples(),
            classifier=read_classifier(inputs),
            settings=settings,
            model=results.optional_path("MODEL"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.points("OUTPUT", layer.kept_points(), class_style(layer.origin))
        if results.wanted("REMOVED"):
            results.points("REMOVED", layer.removed_points(), class_style(layer.origin))
        before, after = layer.refinement.before, layer.refinement.after
        results.set(
            OVERALL_ACCURACY=after.overall_accuracy if after else math.nan,
            MEAN_CLASS_ACCURACY=after.mean_class_accuracy if after else math.nan,
            KAPPA=after.kappa if after else math.nan,
            INITIAL_ACCURACY=before.overall_accuracy if before else math.nan,
            BEST_ROUND=layer.refinement.best,
        )


class SampleSensitivityAlgorithm(Algorithm):
    key = "samplesensitivity"
    title = tr("Sample size sensitivity")
    section = TRAINING
    keywords = (
        "learning curve",
        "sample size",
        "training fraction",
        "stratified random",
        "roi",
        "land cover",
        "update map",
    )
    help = tr(
        "Shows how accuracy depends on the amount of training data. It draws stratified random samples of several "
        "sizes, from training areas or from an existing land-cover raster, trains on each, and scores it.\n\n"
        "It names the peak and the smallest size that is as good, and can write that sample as a training layer, so "
        "that an old map trains a new one. Reference pixels never enter training."
    )

    def parameters(self) -> list[Parameter]:
        strata = tr("An existing map to draw samples from, instead of training areas. It may have any grid.")
        reference = tr("Independent features to score on. Without them, some of the source is held out.")
        sizes = tr(
            "Percentages of each class, such as 0.5,1,2. By default, 0.1 to 15 of a raster and 5 to 100 of a layer."
        )
        repeats = tr("How many random samples to draw at each size.")
        minimum = tr("The fewest pixels to draw of a class. By default two for each band, and at least ten.")
        statistics = tr("Training and validation means and deviations, for each size, class and band.")
        sample = tr("A sample of the smallest size that is as good as the peak. From a raster, its field is class.")
        return [
            *declare.samples(optional=True),
            declare.raster("STRATA", tr("Land-cover raster"), strata, optional=True),
            *declare.advanced(
                *reference_parameters(reference),
                classifier_parameter(tr("The classifier to train, with its default settings.")),
                declare.text("PERCENTAGES", tr("Sizes, in percent"), sizes),
                declare.integer("REPEATS", tr("Repeats"), repeats, SensitivitySettings.repeats, 1, MAX_REPEATS),
                declare.integer("MINIMUM", tr("Minimum pixels per class"), minimum, None, 1, MAX_MINIMUM),
                declare.seed(),
            ),
            declare.vector_output(
                "TABLE", tr("Accuracy by size"), tr("Overall accuracy and kappa, with their spread.")
            ),
            declare.vector_output("STATISTICS", tr("Statistics by size"), statistics),
            declare.vector_output("OUTPUT", tr("Training sample"), sample, declare.POINTS),
            declare.report_output(tr("The curves, and how much to train on."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("BEST_FRACTION", tr("Smallest size that is as good as the peak, from 0 to 1")),
            QgsProcessingOutputNumber("PEAK_FRACTION", tr("Size with the highest accuracy, from 0 to 1")),
            QgsProcessingOutputNumber("OVERALL_ACCURACY", tr("Mean accuracy at the best size, from 0 to 1")),
            QgsProcessingOutputNumber("MEAN_CLASS_ACCURACY", tr("Mean class accuracy at the best size, from 0 to 1")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()
        check_source(inputs.given("TRAINING"), inputs.given("CLASS_FIELD"), inputs.given("STRATA"))
        if inputs.given("TRAINING"):
            inputs.check_samples()
        check_reference(inputs)
        _settings(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        strata = inputs.optional_raster("STRATA")
        source = {"image": inputs.raster(), "bands": inputs.bands(), "strata": strata} if strata else inputs.samples()
        result = sample_sensitivity(
            **source,
            **reference_arguments(inputs),
            classifier=read_classifier(inputs),
            settings=_settings(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        curve = result.curve
        results.table("TABLE", curve.table())
        if results.wanted("STATISTICS"):
            results.table("STATISTICS", curve.statistics_table())
        if results.wanted("OUTPUT"):
            results.points("OUTPUT", result.points(feedback), class_style(result.origin))
        results.set(BEST_FRACTION=result.best_fraction, PEAK_FRACTION=curve.fractions[curve.peak])
        results.set(OVERALL_ACCURACY=curve.accuracies[curve.best].mean())
        results.set(MEAN_CLASS_ACCURACY=curve.mean_class_accuracies[curve.best].mean())


def _settings(inputs: Inputs) -> SensitivitySettings:
    """With semicolons between the sizes, a comma is a decimal comma."""
    text = inputs.text("PERCENTAGES").replace("%", "")
    words = text.replace(";" if ";" in text else ",", " ").split()
    return SensitivitySettings(
        fractions=[round(number_in(word, "A size in PERCENTAGES") / 100, 12) for word in words] or None,
        repeats=inputs.integer("REPEATS"),
        minimum=inputs.optional_integer("MINIMUM"),
        seed=inputs.integer("SEED"),
    )


class SuggestSamplesAlgorithm(Algorithm):
    key = "suggestsamples"
    title = tr("Suggest samples")
    section = TRAINING
    keywords = (
        "active learning",
        "uncertainty",
        "roi",
        "training samples",
        "where to draw",
        "missing class",
        "novelty",
    )
    help = tr(
        "Shows where to draw next: spread-out points where a model is least sure, and where pixels resemble none of "
        "its classes. Label them or draw polygons there, add those to the training data, and train again.\n\n"
        "The points are chosen for being hard, so never use them to assess accuracy."
    )

    def parameters(self) -> list[Parameter]:
        strategy = tr("Uncertain pixels are nearly tied between two classes. Unfamiliar ones are far from all.")
        strategies = [tr("Uncertain and unfamiliar pixels"), tr("Uncertain pixels"), tr("Unfamiliar pixels")]
        spacing = tr("The least distance between points. By default it follows from the area and their number.")
        existing = tr("No pixel under these features is suggested.")
        bands = tr("The image's bands in the model's order. Needed only if they cannot be matched automatically.")
        units = tr("Refuse an image whose values differ so much from the training image's that the result is wrong.")
        points = tr("Each has an empty class field to fill in, the reason, and the two likeliest classes.")
        return [
            declare.image(),
            declare.model(tr("The Model output of a classifier.")),
            declare.integer("COUNT", tr("Points"), tr("How many to suggest."), SuggestSettings.count, 1, MAX_POINTS),
            *declare.advanced(
                declare.choice("STRATEGY", tr("Look for"), strategy, strategies),
                declare.real("SPACING", tr("Spacing, in pixels"), spacing, None, 0, MAX_SPACING),
                declare.vector("TRAINING", tr("Existing training areas"), existing, optional=True),
                declare.band("BANDS", tr("Bands"), bands, multiple=True),
                declare.flag("CHECK_UNITS", tr("Check the units"), units, default=True),
                declare.seed(),
            ),
            *mask_parameters(),
            declare.vector_output("OUTPUT", tr("Suggested samples"), points, declare.POINTS, optional=False),
            declare.report_output(tr("Which classes the model hesitates between, and how much is unfamiliar.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        settings = SuggestSettings(
            count=inputs.integer("COUNT"),
            strategy=inputs.choice("STRATEGY", STRATEGIES),
            spacing=inputs.optional_real("SPACING"),
            seed=inputs.integer("SEED"),
        )
        layer = suggest_samples(
            inputs.raster(),
            inputs.file("MODEL"),
            settings=settings,
            bands=inputs.bands(),
            existing=inputs.optional_features("TRAINING"),
            mask=inputs.optional_features("MASK"),
            mask_raster=inputs.optional_raster("MASK_RASTER"),
            report=results.optional_path("REPORT"),
            check_units=inputs.flag("CHECK_UNITS"),
            feedback=feedback,
        )
        entries = [(reason, reason, colour) for reason, colour in SUGGESTION_COLOURS.items()]
        results.points("OUTPUT", layer.points, categorised("reason", entries))


class SplitSamplesAlgorithm(Algorithm):
    key = "splitsamples"
    title = tr("Split samples")
    section = TRAINING
    page = "validation.md"
    keywords = ("subset features", "train test split", "hold out", "validation", "stratified")
    help = tr(
        "Divides a layer at random into training and validation, class by class, and keeps all its fields.\n\n"
        "Neighbouring pixels are alike, so a polygon or a group is never divided, and points move by spatial block. "
        "The parts of a multipart feature may go to different sides. A class of one polygon stays in training."
    )

    def parameters(self) -> list[Parameter]:
        _, areas, classes, _, groups = declare.samples()
        share = tr("The share of each class's polygons or points to hold back. Each side gets at least one.")
        kept, held = tr("The features to train on."), tr("The features held back, for 'Accuracy assessment'.")
        return [
            areas,
            classes,
            declare.real("SHARE", tr("Share for validation"), share, VALIDATION_SHARE, 0, 1),
            groups,
            *declare.advanced(declare.seed()),
            declare.vector_output("OUTPUT", tr("Training"), kept, declare.ANY_GEOMETRY, optional=False),
            declare.vector_output("VALIDATION", tr("Validation"), held, declare.ANY_GEOMETRY, optional=False),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_field("TRAINING", "CLASS_FIELD")
        check_share(inputs.real("SHARE"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        source, field = inputs.source("TRAINING"), inputs.text("CLASS_FIELD")
        features = inputs.features("TRAINING", ["CLASS_FIELD", "GROUP_FIELD"], on=None)
        split = split_samples(
            features,
            field,
            share=inputs.real("SHARE"),
            group_field=inputs.text("GROUP_FIELD") or None,
            seed=inputs.integer("SEED"),
            feedback=feedback,
        )
        style = categorised(field, _categories(features, field, split.legend))
        for name, side in (("OUTPUT", split.training), ("VALIDATION", split.validation)):
            results.layer(
                name, source.fields(), _with_all_fields(side, source), source.wkbType(), source.sourceCrs(), style
            )


def _categories(features: Features, field: str, legend: Legend) -> list[tuple[object, str, str]]:
    """The layer's own names and colours, so that a map trained on the output has them too."""
    positions = {value: legend.find(clean_label(value)) for value in set(features.column(field))}
    ordered = sorted((at, str(value), value) for value, at in positions.items() if at is not None)
    return [(value, legend.names[at], legend.colours[at]) for at, _, value in ordered]


def _with_all_fields(side: Features, source: QgsProcessingFeatureSource) -> Iterator[QgsFeature]:
    geometries = dict(zip(side.ids, side.geometries))
    for feature in own_features(source):
        if feature.id() in geometries:
            if geometries[feature.id()]:
                geometry = QgsGeometry()
                geometry.fromWkb(geometries[feature.id()])
                feature.setGeometry(geometry)
            yield feature
