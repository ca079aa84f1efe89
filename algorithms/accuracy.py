"""The algorithms that assess maps, design samples, estimate areas and cross-validate classifiers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsProcessingFeatureSource,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsSingleSymbolRenderer,
    QgsSymbol,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtGui import QColor

from ..core import InputError
from ..core.accuracy.assessment import Assessment
from ..core.accuracy.comparison import RESAMPLES
from ..core.accuracy.sampling import SamplingSettings
from ..core.data.legend import Legend
from ..core.data.tables import Table, number_in
from ..core.estimators.projection import FisherTransform
from ..core.io.output.styles import SAMPLE_COLOUR
from ..core.model_selection.band_search import BAND_COUNT, ExhaustiveSearch, MaxMinDistance, SequentialSearch
from ..core.model_selection.cross_validation import CrossValidationSettings, FoldStep
from ..core.runtime.feedback import Feedback
from ..core.runtime.settings import Choice
from ..core.training.purification import PurifySettings
from ..core.training.refinement import RefineSettings
from ..core.workflows.accuracy.assessment import assess_accuracy, compare_accuracy, compare_maps, estimate_areas
from ..core.workflows.accuracy.cross_validation import cross_validate
from ..core.workflows.accuracy.reference import drawn_areas_error
from ..core.workflows.accuracy.reference_design import check_reference_field
from ..core.workflows.accuracy.sampling_design import design_sample
from ..qgis_bridge.layers import own_features
from ..qgis_bridge.sinks import features_for, fields_for
from ..qgis_bridge.styles import categorised, map_style, set_choices
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import ACCURACY, Algorithm
from .classifier_choice import classifier_names, classifier_titles
from .deliver.areas import check_zones, zone_parameters
from .inputs import Inputs
from .parameters import Parameter
from .results import Results

FIGURES = {
    "OVERALL_ACCURACY": tr("Overall accuracy, from 0 to 1"),
    "OVERALL_LOW": tr("Lower 95% limit of overall accuracy"),
    "OVERALL_HIGH": tr("Upper 95% limit of overall accuracy"),
    "MEAN_CLASS_ACCURACY": tr("Mean of the classes' producer's accuracies, from 0 to 1"),
    "KAPPA": tr("Kappa"),
    "KAPPA_VARIANCE": tr("Variance of kappa"),
    "KAPPA_Z": tr("Z of kappa"),
    "QUANTITY_DISAGREEMENT": tr("Quantity disagreement"),
    "ALLOCATION_DISAGREEMENT": tr("Allocation disagreement"),
    "SAMPLES_USED": tr("Samples used"),
}
LEFT_OUT = {"SAMPLES_LEFT_OUT": tr("Samples and features left out")}
LINES_AND_POLYGONS = (QgsWkbTypes.GeometryType.LineGeometry, QgsWkbTypes.GeometryType.PolygonGeometry)

# In Python, these three are the argument `steps`.
CLEANING = Choice(
    "Cleaning in each fold",
    "Cleans the training samples of each fold, with the default settings. All held-out pixels are still tested.",
    None,
    {None: "None", PurifySettings: PurifySettings.title, RefineSettings: RefineSettings.title},
)
BAND_STEP = Choice(
    "Transform or band search in each fold",
    "Computes or selects the bands from the training samples of each fold, after any cleaning.",
    None,
    {
        None: "None",
        FisherTransform: FisherTransform.title,
        ExhaustiveSearch: ExhaustiveSearch.title,
        MaxMinDistance: MaxMinDistance.title,
        SequentialSearch: SequentialSearch.title,
    },
)
KEPT_BANDS = replace(
    BAND_COUNT,
    title="Number of bands to keep",
    help="How many bands or components the transform or band search keeps. With 0, the number is chosen automatically.",
)


class AccuracyAlgorithm(Algorithm):
    key = "accuracy"
    title = tr("Accuracy assessment")
    section = ACCURACY
    keywords = (
        *("compute confusion matrix", "error matrix", "using ground truth ROIs", "validation"),
        *("kappa", "producer", "user", "omission", "commission", "f1"),
    )
    help = tr(
        "Compares a map with reference points or polygons that were not used for training. It gives the error matrix, "
        "overall, producer's and user's accuracy with 95% intervals, mean class accuracy, F1, kappa, and quantity and "
        "allocation disagreement. Classes are matched by code or by name.\n\n"
        "Pixels of one polygon are not independent, so the intervals treat each polygon as a cluster.\n\n"
        "Points from 'Sampling design' are weighted by their design, so the figures describe the whole map. Other "
        "samples have equal weights, unless you give their strata."
    )

    def parameters(self) -> list[Parameter]:
        errors = tr("The reference features where the map is wrong, with the class that the map has there.")
        return [
            _classified(),
            *_reference(),
            *declare.advanced(_group_field(), _strata(), _training()),
            _matrix_output(),
            _class_table_output(),
            declare.vector_output("ERRORS", tr("Errors"), errors, declare.ANY_GEOMETRY),
            _error_map_output(),
            _report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return _numbers({**FIGURES, **LEFT_OUT})

    def check(self, inputs: Inputs) -> None:
        _check_reference(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = assess_accuracy(
            **_reference_arguments(inputs, "GROUP_FIELD"),
            group_field=inputs.text("GROUP_FIELD") or None,
            error_map=results.optional_path("ERROR_MAP", map_style),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        _set_results(result, results)
        results.set(SAMPLES_LEFT_OUT=sum(result.left_out.values()))
        if results.wanted("ERRORS"):
            _write_errors(result.error_table(), inputs.source("REFERENCE"), results)


class CompareMapsAlgorithm(Algorithm):
    key = "comparemaps"
    title = tr("Compare with a reference map")
    section = ACCURACY
    keywords = ("confusion matrix using ground truth image", "error matrix", "cross tabulation", "kappa", "agreement")
    help = tr(
        "Compares every pixel of a map with a reference raster, and gives the same figures as 'Accuracy assessment'. "
        "A reference on another grid, or in another CRS, is aligned to the map by nearest neighbour.\n\n"
        "Classes are matched by name if both rasters name them and their codes cannot be trusted to agree, "
        "and otherwise by code. The log says which."
    )

    def parameters(self) -> list[Parameter]:
        return [
            _classified(),
            declare.raster("REFERENCE", tr("Reference map"), tr("A classified raster that is assumed to be correct.")),
            *declare.advanced(_training()),
            _matrix_output(),
            _class_table_output(),
            _error_map_output(),
            _report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return _numbers({**FIGURES, **LEFT_OUT})

    def check(self, inputs: Inputs) -> None:
        inputs.raster("CLASSIFIED")
        inputs.raster("REFERENCE")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = compare_maps(
            inputs.raster("CLASSIFIED"),
            inputs.raster("REFERENCE"),
            training=inputs.optional_features("TRAINING", on="CLASSIFIED"),
            error_map=results.optional_path("ERROR_MAP", map_style),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        _set_results(result, results)
        results.set(SAMPLES_LEFT_OUT=sum(result.left_out.values()))


class CompareAccuracyAlgorithm(Algorithm):
    key = "compareaccuracy"
    title = tr("Compare two maps' accuracy")
    section = ACCURACY
    keywords = ("mcnemar", "significance test", "paired bootstrap", "kappa z test", "difference")
    help = tr(
        "Tests whether two maps differ significantly in accuracy on one reference sample. It gives McNemar's test, "
        "and paired bootstrap intervals for the differences in overall accuracy and kappa. Both treat each reference "
        "polygon as a cluster. For points from 'Sampling design', the figures and the test are weighted by the design."
        "\n\n"
        "A p-value below 0.05 means that the difference is unlikely to be due to chance. Only samples where both maps "
        "have data are used. The maps may have different grids and class codes."
    )

    def parameters(self) -> list[Parameter]:
        table = tr("Each map's accuracy and kappa, and the differences with 95% intervals.")
        return [
            _classified(),
            declare.raster("OTHER", tr("Second map"), tr("The classified raster to compare it with.")),
            *_reference(),
            *declare.advanced(
                _group_field(),
                _strata(),
                _training(),
                declare.setting("RESAMPLES", RESAMPLES),
                declare.seed(),
            ),
            declare.vector_output("TABLE", tr("Differences"), table),
            _report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return _numbers(
            {
                "P_VALUE": tr("Two-sided p-value of McNemar's test"),
                "CHI_SQUARE": tr("McNemar's chi-square"),
                "ACCURACY_DIFFERENCE": tr("Overall accuracy, first map minus second"),
                "MEAN_CLASS_ACCURACY": tr("Mean class accuracy of the first map"),
                "OTHER_MEAN_CLASS_ACCURACY": tr("Mean class accuracy of the second map"),
                "KAPPA_DIFFERENCE": tr("Kappa, first map minus second"),
                "SAMPLES_USED": FIGURES["SAMPLES_USED"],
            }
        )

    def check(self, inputs: Inputs) -> None:
        _check_reference(inputs)
        inputs.raster("OTHER")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = compare_accuracy(
            **_reference_arguments(inputs, "GROUP_FIELD"),
            other=inputs.raster("OTHER"),
            group_field=inputs.text("GROUP_FIELD") or None,
            resamples=inputs.setting("RESAMPLES", RESAMPLES),
            seed=inputs.integer("SEED"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
        results.set(
            P_VALUE=result.p_value,
            CHI_SQUARE=result.chi_square,
            ACCURACY_DIFFERENCE=result.accuracy_difference.value,
            MEAN_CLASS_ACCURACY=result.first.matrix.mean_class_accuracy,
            OTHER_MEAN_CLASS_ACCURACY=result.second.matrix.mean_class_accuracy,
            KAPPA_DIFFERENCE=result.kappa_difference.value,
            SAMPLES_USED=result.first.matrix.total,
        )


class SamplingDesignAlgorithm(Algorithm):
    key = "samplingdesign"
    title = tr("Sampling design")
    section = ACCURACY
    keywords = ("create accuracy assessment points", "generate random sample", "stratified random", "sample size")
    help = tr(
        "Calculates how many reference points a map needs, divides them among its classes, and draws them at random."
        "\n\n"
        "Give the true class of each point without looking at the map: in the Label tab of the Thematica panel, or in "
        "the drop-down list of the field 'reference'. If you cannot decide, choose 'unsure'. Then run "
        "'Area estimate' or 'Accuracy assessment'. Keep the other fields, because they hold the design. With these "
        "fields, you can also use the points to assess a later version of the map, or another map of the same area."
    )

    def parameters(self) -> list[Parameter]:
        by_class = tr("For classes whose expected accuracy differs. On the command line: forest,0.9,crop,0.7.")
        headers = [tr("Class"), tr("Accuracy")]
        points = tr("The points in random order, with an empty field for the true class and fields for the design.")
        return [
            _classified(),
            *declare.settings(SamplingSettings, "target_error", "allocation", "size", "minimum", "expected_accuracy"),
            *declare.advanced(declare.matrix("CLASS_ACCURACIES", tr("Expected accuracy by class"), by_class, headers)),
            *declare.settings(SamplingSettings, "spacing", "seed"),
            declare.vector_output("OUTPUT", tr("Sample points"), points, declare.POINTS, optional=False),
            declare.vector_output("TABLE", tr("Strata"), tr("Each class's area and number of points.")),
            declare.report_output(tr("The strata and the method, as one HTML page.")),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        titles = {
            "SAMPLE_SIZE": tr("Points drawn"),
            "EXPECTED_ERROR": tr("Expected standard error of overall accuracy"),
        }
        return _numbers(titles)

    def check(self, inputs: Inputs) -> None:
        inputs.raster("CLASSIFIED")
        _sampling_settings(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        design = design_sample(
            inputs.raster("CLASSIFIED"),
            **vars(_sampling_settings(inputs)),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.points("OUTPUT", design.points, partial(_sample_style, design.points.table))
        results.table("TABLE", design.table())
        results.set(SAMPLE_SIZE=design.size, EXPECTED_ERROR=design.expected_error)


class AreaEstimateAlgorithm(Algorithm):
    key = "areaestimate"
    title = tr("Area estimate")
    section = ACCURACY
    keywords = ("olofsson", "stehman", "stratified", "area-weighted accuracy", "error-adjusted area", "hectares")
    help = tr(
        "Estimates each class's true area and the map's accuracy, with 95% intervals, from labelled points of a "
        "stratified random sample. Areas from counting pixels are biased, and this method corrects the bias.\n\n"
        "'Sampling design' draws such points. Drawn polygons are not a probability sample, and are refused.\n\n"
        "Points from 'Sampling design' store their design, so they can also assess a map that was changed or replaced "
        "after they were drawn (Stehman 2014). For other points, the strata are assumed to be the map's classes "
        "(Olofsson et al. 2014), unless you give a raster of strata. Hectares are true ground areas.\n\n"
        "Points that are 'unsure' or have no label are non-response. They are counted per stratum, and the labelled "
        "points of that stratum get their weight.\n\n"
        "With zones, such as districts, the table has a row for each zone and class. A zone needs at least 10 points "
        "for an estimate, and many more for a narrow interval. The table says why a zone has no estimate."
    )

    def parameters(self) -> list[Parameter]:
        table = tr(
            "For each class: its area in hectares and its accuracies, with standard errors and 95% intervals. With "
            "zones: the area of each class in each zone, with its 95% interval."
        )
        zones = tr("Polygons in any CRS, such as districts. Each gets its own estimates, if it has enough points.")
        areas = declare.vector_output("TABLE", tr("Areas and accuracies"), table)
        areas.setCreateByDefault(True)
        return [
            _classified(),
            *_reference(tr("The labelled points of a simple or stratified random sample, in any CRS.")),
            _strata(),
            *declare.advanced(_training(), *zone_parameters(zones)),
            areas,
            _report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return _numbers(
            {
                "OVERALL_ACCURACY": tr("Weighted overall accuracy, from 0 to 1"),
                "OVERALL_STANDARD_ERROR": tr("Standard error of overall accuracy"),
                **{name: FIGURES[name] for name in ("OVERALL_LOW", "OVERALL_HIGH", "MEAN_CLASS_ACCURACY")},
                "UNCOVERED_HA": tr("Hectares in strata without a sample"),
                "SAMPLES_USED": FIGURES["SAMPLES_USED"],
                **LEFT_OUT,
            }
        )

    def check(self, inputs: Inputs) -> None:
        _check_reference(inputs)
        check_zones(inputs)
        source = inputs.source("REFERENCE")
        if QgsWkbTypes.geometryType(source.wkbType()) in LINES_AND_POLYGONS:
            raise drawn_areas_error(source.sourceName())

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = estimate_areas(
            **_reference_arguments(inputs),
            **inputs.zones(),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", (result.zones or result).table())
        results.set(
            OVERALL_ACCURACY=result.overall.value,
            OVERALL_STANDARD_ERROR=result.overall.error,
            OVERALL_LOW=result.overall.low,
            OVERALL_HIGH=result.overall.high,
            MEAN_CLASS_ACCURACY=result.assessment.matrix.mean_class_accuracy,
            UNCOVERED_HA=result.uncovered_hectares,
            SAMPLES_USED=result.plain.total,
            SAMPLES_LEFT_OUT=sum(result.left_out.values()),
        )


class CrossValidateAlgorithm(Algorithm):
    key = "crossvalidate"
    title = tr("Cross-validate")
    section = ACCURACY
    page = "validation.md"
    keywords = ("k-fold", "spatial cross-validation", "block", "compare classifiers", "model selection")
    help = tr(
        "Divides the training areas into folds, and tests each fold with a classifier that is trained on the others. "
        "A polygon is never split between training and testing. Choose several classifiers to compare them on the "
        "same folds. The numeric outputs and the error matrix are then those of the most accurate one.\n\n"
        "Classifiers run with their default settings. To test other settings, run the classifier with a report.\n\n"
        "Purified or refined points are refused, and so are bands that were computed or selected with the same "
        "samples, because the accuracy would be too high. Use the original layer and image instead, and choose the "
        "step to repeat in each fold.\n\n"
        "The result describes the training areas. The whole map is usually less accurate."
    )

    def parameters(self) -> list[Parameter]:
        chosen = tr("One or more classifiers. All are tested on the same folds.")
        table = tr("One row per classifier, the best first: accuracy with its 95% interval, kappa and class means.")
        return [
            *declare.samples(),
            declare.choices("CLASSIFIER", tr("Classifiers"), chosen, classifier_titles(), [0]),
            *declare.settings(CrossValidationSettings, "by", "folds", "block_size"),
            *declare.advanced(
                declare.setting("CLEANING", CLEANING),
                declare.setting("BAND_STEP", BAND_STEP),
                declare.setting("COUNT", KEPT_BANDS),
                declare.seed(),
            ),
            declare.vector_output("TABLE", tr("Accuracy per classifier"), table),
            _matrix_output("MATRIX"),
            _class_table_output(),
            _report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputDefinition]:
        return [*_numbers(FIGURES), QgsProcessingOutputString("BEST", tr("Id of the best classifier"))]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()
        inputs.build(CrossValidationSettings)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = cross_validate(
            **inputs.samples(),
            classifiers=list(dict.fromkeys(inputs.choices("CLASSIFIER", classifier_names()))),
            **vars(inputs.build(CrossValidationSettings, steps=_fold_steps(inputs))),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
        _set_results(result.best.assessment, results, "MATRIX")
        results.set(BEST=result.best.classifier.name)


def _numbers(titles: Mapping[str, str]) -> list[QgsProcessingOutputNumber]:
    return [QgsProcessingOutputNumber(name, title) for name, title in titles.items()]


def _classified() -> Parameter:
    help = tr("A classified raster, from Thematica or any other tool.")
    return declare.raster("CLASSIFIED", tr("Map"), help, suggest="map")


def _reference(help: str = "") -> list[Parameter]:
    return [
        declare.vector(
            "REFERENCE",
            tr("Reference"),
            help or tr("Points, lines or polygons of known class, in any CRS, or a table with coordinate columns."),
        ),
        declare.field(
            "REFERENCE_FIELD",
            tr("Reference field"),
            tr("The field with the true class, as a code or a name."),
            "REFERENCE",
        ),
    ]


def _group_field() -> Parameter:
    help = tr(
        "Samples with the same value, such as those of one site, are treated as a cluster and not as independent. The "
        "default is the field source_feature, if the layer has it. Otherwise each polygon is a cluster, and points "
        "are independent."
    )
    return declare.field("GROUP_FIELD", tr("Group field"), help, "REFERENCE", optional=True)


def _strata() -> Parameter:
    help = tr(
        "The raster whose classes were the strata for drawing the points. Points from 'Sampling design' store their "
        "strata and do not need it. Give it for a stratified sample from another tool or from an earlier release."
    )
    return declare.raster("STRATA", tr("Strata"), help, optional=True)


def _training() -> Parameter:
    help = tr(
        "The layer that was used to train the map. It gives an exact count of the reference pixels that were also "
        "training pixels. Without it, only features that are identical in both layers are detected."
    )
    return declare.vector("TRAINING", tr("Training areas"), help, optional=True)


def _matrix_output(name: str = "TABLE") -> Parameter:
    help = tr("The unweighted counts with totals, with the map in rows and the reference in columns.")
    return declare.vector_output(name, tr("Error matrix"), help)


def _class_table_output() -> Parameter:
    help = tr("For each class: producer's and user's accuracy with 95% intervals, omission, commission and F1.")
    return declare.vector_output("CLASS_TABLE", tr("Class accuracies"), help)


def _error_map_output() -> Parameter:
    help = tr("1 where the map is wrong, 0 where it is correct, and nodata where it was not tested.")
    return declare.raster_output("ERROR_MAP", tr("Error map"), help, optional=True)


def _report_output() -> Parameter:
    return declare.report_output(tr("The figures, charts and method, as one HTML page."), by_default=True)


def _check_reference(inputs: Inputs) -> None:
    inputs.raster("CLASSIFIED")
    inputs.optional_raster("STRATA")
    inputs.check_field("REFERENCE", "REFERENCE_FIELD")
    source = inputs.source("REFERENCE")
    check_reference_field(inputs.text("REFERENCE_FIELD"), source.fields().names(), source.sourceName())


def _reference_arguments(inputs: Inputs, *more_fields: str) -> dict[str, Any]:
    return {
        "classified": inputs.raster("CLASSIFIED"),
        "reference": inputs.features("REFERENCE", ["REFERENCE_FIELD", *more_fields], on="CLASSIFIED"),
        "reference_field": inputs.text("REFERENCE_FIELD"),
        "strata": inputs.optional_raster("STRATA"),
        "training": inputs.optional_features("TRAINING", on="CLASSIFIED"),
    }


def _set_results(result: Assessment, results: Results, matrix_name: str = "TABLE") -> None:
    """Write the error matrix and the class table, and set the values of `FIGURES`."""
    matrix = result.matrix
    if results.wanted(matrix_name):
        results.table(matrix_name, matrix.table())
    if results.wanted("CLASS_TABLE"):
        results.table("CLASS_TABLE", result.class_table())
    results.set(
        OVERALL_ACCURACY=result.overall.value,
        OVERALL_LOW=result.overall.low,
        OVERALL_HIGH=result.overall.high,
        MEAN_CLASS_ACCURACY=matrix.mean_class_accuracy,
        KAPPA=result.kappa,
        KAPPA_VARIANCE=result.kappa_variance,
        KAPPA_Z=result.kappa_z,
        QUANTITY_DISAGREEMENT=matrix.quantity_disagreement,
        ALLOCATION_DISAGREEMENT=matrix.allocation_disagreement,
        SAMPLES_USED=matrix.total,
    )


def _write_errors(errors: Table, source: QgsProcessingFeatureSource, results: Results) -> None:
    fields = fields_for(errors)
    rows = dict(zip(errors.column("feature"), features_for(errors, fields)))

    def placed() -> Iterator[QgsFeature]:
        for original in own_features(source):
            if original.id() in rows:
                rows[original.id()].setGeometry(original.geometry())
                yield rows.pop(original.id())

    legend = Legend.of(errors.column("mapped"))
    entries = [(name, tr("Mapped as {}").format(name), colour) for _, name, colour in legend.entries()]
    results.layer("ERRORS", fields, placed(), source.wkbType(), source.sourceCrs(), categorised("mapped", entries))


def _sampling_settings(inputs: Inputs) -> SamplingSettings:
    rows = inputs.rows("CLASS_ACCURACIES")
    accuracies = {label: number_in(text, f"The expected accuracy of class '{label}'") for label, text in rows}
    if len(accuracies) < len(rows):
        raise InputError("Expected accuracies: a class is listed twice. Keep one entry for each.")
    return inputs.build(SamplingSettings, class_accuracies=accuracies)


def _sample_style(points: Table, layer: QgsVectorLayer) -> None:
    """One bright colour for all points. A colour per class would reveal the map to the person who labels them."""
    symbol = QgsSymbol.defaultSymbol(layer.geometryType())
    symbol.setColor(QColor(SAMPLE_COLOUR))
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))
    for name, choices in points.choices.items():
        set_choices(layer, layer.fields().lookupField(name), choices)


def _fold_steps(inputs: Inputs) -> list[FoldStep]:
    cleaning, band_step = inputs.setting("CLEANING", CLEANING), inputs.setting("BAND_STEP", BAND_STEP)
    count, seed = inputs.setting("COUNT", KEPT_BANDS), inputs.integer("SEED")
    steps: list[FoldStep] = [cleaning(seed=seed)] if cleaning else []
    if band_step is FisherTransform:
        steps.append(FisherTransform(count or None))
    elif band_step:
        steps.append(band_step(count, seed=seed))
    return steps
