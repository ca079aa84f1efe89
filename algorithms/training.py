"""The algorithms that check, clean, size, extend and split training data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsProcessingFeatureSource,
    QgsProcessingOutputNumber,
    QgsWkbTypes,
)

from ..core import Features, InputError
from ..core.data.labels import clean_label
from ..core.data.legend import Legend
from ..core.data.tables import number_in
from ..core.model_selection.holdout import VALIDATION_SHARE
from ..core.reports.cleaning import REASON_COLOURS
from ..core.reports.signatures import FINDING_COLOURS
from ..core.reports.suggestion import SUGGESTION_COLOURS
from ..core.runtime.feedback import Feedback
from ..core.training.map_samples import MapSampleSettings
from ..core.training.polygon_check import FINDINGS
from ..core.training.purification import REASONS, PurifySettings
from ..core.training.refinement import RefineSettings
from ..core.training.sensitivity import SensitivitySettings
from ..core.training.suggestion import SuggestSettings
from ..core.workflows.training.cleaning import purify_samples, refine_training
from ..core.workflows.training.from_map import samples_from_map
from ..core.workflows.training.points import Origin
from ..core.workflows.training.sensitivity import check_source, sample_sensitivity
from ..core.workflows.training.signatures import class_signatures
from ..core.workflows.training.splitting import split_samples
from ..core.workflows.training.suggestion import suggest_samples
from ..qgis_bridge.layers import geometry_of, own_features
from ..qgis_bridge.sinks import features_for, fields_for
from ..qgis_bridge.styles import Style, categorised
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import TRAINING, Algorithm
from .classifier_choice import classifier_parameter, read_classifier
from .classify.base import check_optional_training, mask_parameters
from .inputs import Inputs
from .parameters import Parameter
from .results import Results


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
        "Checks the quality of the training data, and writes a report that starts with advice on how to improve it. "
        "Run it before you classify.\n\n"
        "The report shows each class's spectrum, histograms and scatter plots. It also shows whether a class has "
        "enough pixels and polygons, whether it has a normal distribution, which classes it is confused with, and "
        "which polygons resemble another class."
    )

    def parameters(self) -> list[Parameter]:
        reference = tr("Independent features of known class. Their statistics are compared with the training data.")
        table = tr(
            "One row per class and band, with the numbers of pixels and polygons, the mean, standard deviation, range "
            "and covariances."
        )
        suspects = tr("The training polygons that resemble another class, with their feature ids and that class.")
        return [
            *declare.samples(),
            *declare.advanced(*_reference_parameters(reference), declare.seed()),
            declare.vector_output("TABLE", tr("Class statistics"), table),
            declare.vector_output("SUSPECTS", tr("Suspect polygons"), suspects, declare.POLYGONS),
            declare.report_output(tr("The advice, tables and charts, as one HTML page."), by_default=True),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()
        _check_reference(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        signatures = class_signatures(
            **inputs.samples(),
            **_reference_arguments(inputs),
            seed=inputs.integer("SEED"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        if results.wanted("TABLE"):
            results.table("TABLE", signatures.table())
        table, crs = signatures.suspect_table(), QgsCoordinateReferenceSystem.fromWkt(signatures.crs)
        fields, style = fields_for(table), categorised("finding", list(zip(FINDINGS, FINDINGS, FINDING_COLOURS)))
        features = _with_shapes(features_for(table, fields), signatures.suspect_shapes)
        results.layer("SUSPECTS", fields, features, QgsWkbTypes.Type.MultiPolygon, crs, style)


class PurifySamplesAlgorithm(Algorithm):
    key = "purifysamples"
    title = tr("Purify samples")
    section = TRAINING
    keywords = ("clean", "roi", "training samples", "label noise", "outliers", "mixed pixels", "edit", "n-d visualizer")
    help = tr(
        "Removes training pixels that are mislabelled, mixed or outliers, and writes the other pixels as points that "
        "you can train on. A pixel is removed if the most similar pixels belong to other classes, or if it is isolated "
        "and far from its class. If few labels seem to be wrong, only clearly wrong pixels are removed.\n\n"
        "Rare classes are protected, spectral subclasses are kept, and the tests never remove "
        "more than half of a class. Never purify reference data, because the map's accuracy would be overestimated."
    )

    def parameters(self) -> list[Parameter]:
        removed = tr("One point per removed pixel, with the reason and the class that the pixel resembles.")
        return [
            *declare.samples(),
            *declare.settings(PurifySettings, "edge"),
            *declare.settings(PurifySettings, "neighbours", "agreement", "outlier_distance", "whole_polygons"),
            *declare.settings(PurifySettings, "min_noise", "seed"),
            _kept_output(),
            declare.vector_output("REMOVED", tr("Removed samples"), removed, declare.POINTS),
            declare.report_output(tr("The pixels removed from each class and polygon, with advice.")),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("KEPT_COUNT", tr("Pixels kept")),
            QgsProcessingOutputNumber("REMOVED_COUNT", tr("Pixels removed")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        settings = inputs.build(PurifySettings)
        layer = purify_samples(
            **inputs.samples(), settings=settings, report=results.optional_path("REPORT"), feedback=feedback
        )
        results.points("OUTPUT", layer.kept_points(), _class_style(layer.origin))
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
        "Purifies the training data. It then trains a classifier, drops or relabels the training pixels that it "
        "misclassifies, and repeats this while the accuracy on held-out polygons rises. It keeps the purified data, "
        "unless another iteration or the original data is significantly better.\n\n"
        "The reported accuracy comes from nested cross-validation: it is measured on polygons that were used neither "
        "for training nor for selecting the iteration."
    )

    def parameters(self) -> list[Parameter]:
        removed = tr("One point per dropped pixel, with the class that the pixel resembles.")
        return [
            *declare.samples(),
            classifier_parameter(
                tr(
                    "The classifier that checks the training pixels, with its default settings. Choose "
                    "the one that will make the map, because the refined points can be worse for other classifiers."
                )
            ),
            *declare.settings(RefineSettings),
            _kept_output(),
            declare.vector_output("REMOVED", tr("Removed samples"), removed, declare.POINTS),
            declare.model_output(),
            declare.report_output(tr("The result of each iteration, and whether refining helped."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("OVERALL_ACCURACY", tr("Held-out accuracy after refining, from 0 to 1")),
            QgsProcessingOutputNumber("MEAN_CLASS_ACCURACY", tr("Held-out mean class accuracy after refining")),
            QgsProcessingOutputNumber("INITIAL_ACCURACY", tr("Held-out accuracy before refining, from 0 to 1")),
            QgsProcessingOutputNumber("KAPPA", tr("Held-out kappa after refining")),
            QgsProcessingOutputNumber("BEST_ROUND", tr("Selected iteration")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        layer = refine_training(
            **inputs.samples(),
            classifier=read_classifier(inputs),
            settings=inputs.build(RefineSettings),
            model=results.optional_path("MODEL"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.points("OUTPUT", layer.kept_points(), _class_style(layer.origin))
        if results.wanted("REMOVED"):
            results.points("REMOVED", layer.removed_points(), _class_style(layer.origin))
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
        "sizes, either from training areas or from an existing land-cover raster. It trains a classifier on each "
        "sample and measures its accuracy. Reference pixels are never used for training.\n\n"
        "The recommended size is the smallest one whose accuracy is within one standard deviation of the highest "
        "accuracy. A sample of that size can be saved as a training layer, so that you can use an old map as the "
        "training data for a new one."
    )

    def parameters(self) -> list[Parameter]:
        strata = tr("An existing map to draw samples from, instead of training areas. It can have any grid.")
        reference = tr(
            "Independent features on which accuracy is measured. Without them, part of the training areas or of the "
            "land-cover raster is held out."
        )
        sizes = tr(
            "Percentages of each class, such as 0.5,1,2. By default they range from 0.1 to 15 for a land-cover raster, "
            "and from 5 to 100 for training areas."
        )
        table = tr("The overall accuracy and kappa at each size, with their standard deviations.")
        statistics = tr("The training and validation means and standard deviations, per size, class and band.")
        sample = tr("A sample of the recommended size. If it is drawn from a raster, its class field is named 'class'.")
        return [
            *declare.samples(optional=True),
            declare.raster("STRATA", tr("Land-cover raster"), strata, optional=True),
            *declare.advanced(
                *_reference_parameters(reference),
                classifier_parameter(tr("The classifier to train. It uses its default settings.")),
                declare.text("PERCENTAGES", tr("Sample sizes, in percent"), sizes),
            ),
            *declare.settings(SensitivitySettings),
            declare.vector_output("TABLE", tr("Accuracy by size"), table),
            declare.vector_output("STATISTICS", tr("Statistics by size"), statistics),
            declare.vector_output("OUTPUT", tr("Training sample"), sample, declare.POINTS),
            declare.report_output(tr("The learning curves, and the recommended sample size."), by_default=True),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return [
            QgsProcessingOutputNumber("BEST_FRACTION", tr("Recommended sample size, from 0 to 1")),
            QgsProcessingOutputNumber("PEAK_FRACTION", tr("Sample size with the highest accuracy, from 0 to 1")),
            QgsProcessingOutputNumber("OVERALL_ACCURACY", tr("Overall accuracy at the recommended size, from 0 to 1")),
            QgsProcessingOutputNumber("MEAN_CLASS_ACCURACY", tr("Mean class accuracy at the recommended size")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()
        check_source(inputs.given("TRAINING"), inputs.given("STRATA"))
        check_optional_training(inputs)
        _check_reference(inputs)
        _sensitivity_settings(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        strata = inputs.optional_raster("STRATA")
        source = {"image": inputs.raster(), "bands": inputs.bands(), "strata": strata} if strata else inputs.samples()
        result = sample_sensitivity(
            **source,
            **_reference_arguments(inputs),
            classifier=read_classifier(inputs),
            settings=_sensitivity_settings(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        curve = result.curve
        results.table("TABLE", curve.table())
        if results.wanted("STATISTICS"):
            results.table("STATISTICS", curve.statistics_table())
        if results.wanted("OUTPUT"):
            results.points("OUTPUT", result.points(feedback), _class_style(result.origin))
        results.set(
            BEST_FRACTION=result.best_fraction,
            PEAK_FRACTION=curve.fractions[curve.peak],
            OVERALL_ACCURACY=curve.accuracies[curve.best].mean(),
            MEAN_CLASS_ACCURACY=curve.mean_class_accuracies[curve.best].mean(),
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
        "Suggests where to add training data. It places well-spaced points where a model is most uncertain, and where "
        "pixels resemble none of its classes. Label the points or draw polygons there, add them to the training data, "
        "and train again.\n\n"
        "The points are selected because they are difficult to classify, so never use them to assess accuracy."
    )

    def parameters(self) -> list[Parameter]:
        existing = tr("No pixel under these features is suggested.")
        points = tr("Each point has an empty class field to fill in, the reason, and the two most likely classes.")
        return [
            declare.image(),
            declare.model(tr("The Model output of a classifier.")),
            *declare.settings(SuggestSettings, "count", "strategy", "spacing"),
            *declare.advanced(
                declare.vector("TRAINING", tr("Existing training areas"), existing, optional=True),
                *declare.model_checks(),
                declare.seed(),
            ),
            *mask_parameters(),
            declare.vector_output("OUTPUT", tr("Suggested samples"), points, declare.POINTS, optional=False),
            declare.report_output(tr("The classes that are uncertain, and the share of the image that is unfamiliar.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        layer = suggest_samples(
            inputs.raster(),
            inputs.file("MODEL"),
            settings=inputs.build(SuggestSettings),
            bands=inputs.bands(),
            existing=inputs.optional_features("TRAINING"),
            **inputs.masks(),
            report=results.optional_path("REPORT"),
            check_units=inputs.flag("CHECK_UNITS"),
            feedback=feedback,
        )
        entries = [(reason, reason, colour) for reason, colour in SUGGESTION_COLOURS.items()]
        results.points("OUTPUT", layer.points, categorised("reason", entries))


class SamplesFromMapAlgorithm(Algorithm):
    key = "samplesfrommap"
    title = tr("Samples from a map")
    section = TRAINING
    keywords = ("training points", "land cover", "update map", "stratified random", "worldcover", "corine", "nlcd")
    help = tr(
        "Draws training points from an existing land-cover map, so that you can classify an image without drawing "
        "training areas. The points are a stratified random sample that keeps away from the edges of the classes, "
        "where maps are most often wrong. They have the map's codes, names and colours.\n\n"
        "The map may have any resolution, extent and CRS. Give the image that you will classify, so that all points "
        "lie on its data.\n\n"
        "The points repeat the map's errors, so they are for training only. To assess a map, use 'Sampling design'."
    )

    def parameters(self) -> list[Parameter]:
        image = declare.image()
        image.setFlags(image.flags() | Parameter.Flag.FlagOptional)
        image.setHelp(tr("The image that you will classify. Points are drawn only where it has data."))
        size, *others = declare.settings(MapSampleSettings)
        bands, mask = tr("The image's bands that must have data. By default, all."), tr("Draw only in these polygons.")
        points = tr("The training points. Use 'code' or 'class' as their class field.")
        return [
            declare.raster("CLASSIFIED", tr("Land-cover map"), tr("A raster of class codes."), suggest="map"),
            image,
            declare.extent(tr("Draw only inside this rectangle. By default, the whole image or else the whole map.")),
            size,
            *others,
            *declare.advanced(
                declare.band("BANDS", tr("Bands"), bands, multiple=True),
                declare.vector("MASK", tr("Mask polygons"), mask, declare.POLYGONS, optional=True),
            ),
            declare.vector_output("OUTPUT", tr("Training points"), points, declare.POINTS, optional=False),
            declare.vector_output("TABLE", tr("Points per class"), tr("The pixels and points of each class.")),
            declare.report_output(tr("The pixels and points of each class, and what to do next.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster("CLASSIFIED")
        inputs.optional_raster("INPUT")
        inputs.bands()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        drawn = samples_from_map(
            inputs.raster("CLASSIFIED"),
            settings=inputs.build(MapSampleSettings),
            image=inputs.optional_raster("INPUT"),
            bands=inputs.bands(),
            **inputs.area(),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.points("OUTPUT", drawn.points, categorised("code", drawn.legend.entries()))
        results.table("TABLE", drawn.table())


class SplitSamplesAlgorithm(Algorithm):
    key = "splitsamples"
    title = tr("Split samples")
    section = TRAINING
    page = "validation.md"
    keywords = ("subset features", "train test split", "hold out", "validation", "stratified")
    help = tr(
        "Divides each class of a layer at random into training and validation features, and keeps all fields.\n\n"
        "Neighbouring pixels are similar, so a polygon or a group is never divided, and points in the same spatial "
        "block stay together. The parts of a multipart feature can go to different outputs. A class with only one "
        "polygon stays in the training layer."
    )

    def parameters(self) -> list[Parameter]:
        _, areas, classes, _, groups = declare.samples()
        kept, held = tr("The features to train on."), tr("The features to use in 'Accuracy assessment'.")
        return [
            areas,
            classes,
            declare.setting("SHARE", VALIDATION_SHARE),
            groups,
            *declare.advanced(declare.seed()),
            declare.vector_output("OUTPUT", tr("Training"), kept, declare.ANY_GEOMETRY, optional=False),
            declare.vector_output("VALIDATION", tr("Validation"), held, declare.ANY_GEOMETRY, optional=False),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_field("TRAINING", "CLASS_FIELD")
        VALIDATION_SHARE.check(inputs.real("SHARE"))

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


def _kept_output() -> Parameter:
    help = tr(
        "One point per kept pixel. Use this layer as training data, with the same class field. Its other fields record "
        "each point's polygon and group, so that the points are treated like the original polygons."
    )
    return declare.vector_output("OUTPUT", tr("Kept samples"), help, declare.POINTS, optional=False)


def _class_style(origin: Origin) -> Style:
    """A map that is trained on the points takes its class names and colours from this style."""
    return categorised(origin.class_field, origin.categories())


def _reference_parameters(help: str) -> list[Parameter]:
    field = tr("The field with the true class, as a code or a name. By default it has the name of the class field.")
    return [
        declare.vector("REFERENCE", tr("Reference"), help, optional=True),
        declare.field("REFERENCE_FIELD", tr("Reference field"), field, "REFERENCE", optional=True),
    ]


def _reference_field(inputs: Inputs) -> str:
    """The parameter that names the class field of the reference layer."""
    return "REFERENCE_FIELD" if inputs.text("REFERENCE_FIELD") else "CLASS_FIELD"


def _check_reference(inputs: Inputs) -> None:
    if inputs.given("REFERENCE"):
        if not inputs.text(_reference_field(inputs)):
            raise InputError(tr("REFERENCE has no REFERENCE_FIELD. Choose the field that holds the true class."))
        inputs.check_field("REFERENCE", _reference_field(inputs))


def _reference_arguments(inputs: Inputs) -> dict[str, Any]:
    field = _reference_field(inputs)
    return {"reference": inputs.optional_features("REFERENCE", [field]), "reference_field": inputs.text(field) or None}


def _sensitivity_settings(inputs: Inputs) -> SensitivitySettings:
    """If the sizes are separated by semicolons, a comma is read as a decimal comma."""
    text = inputs.text("PERCENTAGES").replace("%", "")
    words = text.replace(";" if ";" in text else ",", " ").split()
    fractions = [round(number_in(word, "A size in PERCENTAGES") / 100, 12) for word in words]
    return inputs.build(SensitivitySettings, fractions=fractions or None)


def _categories(features: Features, field: str, legend: Legend) -> list[tuple[object, str, str]]:
    """The layer's own names and colours, so that a map trained on the output has them too."""
    positions = {value: legend.find(clean_label(value)) for value in set(features.column(field))}
    ordered = sorted((at, str(value), value) for value, at in positions.items() if at is not None)
    return [(value, legend.names[at], legend.colours[at]) for at, _, value in ordered]


def _with_shapes(features: Iterable[QgsFeature], shapes: Iterable[bytes]) -> Iterator[QgsFeature]:
    for feature, shape in zip(features, shapes):
        feature.setGeometry(geometry_of(shape))
        yield feature


def _with_all_fields(side: Features, source: QgsProcessingFeatureSource) -> Iterator[QgsFeature]:
    """The layer's original features, with only the parts that belong to this side of the split."""
    geometries = dict(zip(side.ids, side.geometries))
    for feature in own_features(source):
        if feature.id() in geometries:
            if geometries[feature.id()]:
                feature.setGeometry(geometry_of(geometries[feature.id()]))
            yield feature
