"""What the accuracy algorithms share.

The accuracy algorithm.

The comparemaps algorithm.

The compareaccuracy algorithm.

The samplingdesign algorithm.

The areaestimate algorithm.

The crossvalidate algorithm.

Algorithms that assess a map.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsFeatureIterator,
    QgsFeatureRequest,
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
from ..core.accuracy.comparison import MAX_RESAMPLES, MIN_RESAMPLES, RESAMPLES
from ..core.accuracy.sampling import ALLOCATIONS, MINIMUM_PER_CLASS, check_expectations
from ..core.data.legend import Legend
from ..core.data.tables import Table, number_in
from ..core.estimators.projection import FisherTransform
from ..core.model_selection.band_search import MAX_COUNT, ExhaustiveSearch, MaxMinDistance, SequentialSearch
from ..core.model_selection.cross_validation import FOLD_UNITS, FoldStep, check_folding
from ..core.runtime.feedback import Feedback
from ..core.training.purification import PurifySettings
from ..core.training.refinement import RefineSettings
from ..core.workflows.accuracy.assessment import assess_accuracy, compare_accuracy, compare_maps, estimate_areas
from ..core.workflows.accuracy.cross_validation import cross_validate
from ..core.workflows.accuracy.reference import drawn_areas_error
from ..core.workflows.accuracy.reference_design import check_reference_field
from ..core.workflows.accuracy.sampling_design import EXPECTED_ACCURACY, MAX_POINTS, TARGET_ERROR, design_sample
from ..qgis_bridge.sinks import features_for, fields_for
from ..qgis_bridge.styles import categorised, map_style
from ..qgis_bridge.translation import tr
from . import parameters as declare
from .base import ACCURACY, Algorithm
from .classifier_choice import classifier_names, classifier_titles
from .inputs import Inputs
from .parameters import Parameter
from .results import Results

FIGURES = {
    "OVERALL_ACCURACY": tr("Overall accuracy, from 0 to 1"),
    "OVERALL_LOW": tr("Lower end of its 95% interval"),
    "OVERALL_HIGH": tr("Upper end of its 95% interval"),
    "MEAN_CLASS_ACCURACY": tr("Mean of the classes' producer's accuracies, from 0 to 1"),
    "KAPPA": tr("Kappa"),
    "KAPPA_VARIANCE": tr("Variance of kappa"),
    "KAPPA_Z": tr("Z of kappa"),
    "QUANTITY_DISAGREEMENT": tr("Quantity disagreement"),
    "ALLOCATION_DISAGREEMENT": tr("Allocation disagreement"),
    "SAMPLES_USED": tr("Samples used"),
}
LEFT_OUT = {"SAMPLES_LEFT_OUT": tr("Samples and features left out")}


def numbers(titles: Mapping[str, str]) -> list[QgsProcessingOutputNumber]:
    return [QgsProcessingOutputNumber(name, title) for name, title in titles.items()]


def classified() -> Parameter:
    return declare.raster("CLASSIFIED", tr("Map"), tr("A classified raster, from Thematica or any other tool."))


def reference(help: str = "") -> list[Parameter]:
    return [
        declare.vector(
            "REFERENCE",
            tr("Reference"),
            help or tr("Points, lines or polygons of known class, in any CRS, or a table with coordinate columns."),
        ),
        declare.field("REFERENCE_FIELD", tr("Reference field"), tr("The true class: a code or a name."), "REFERENCE"),
    ]


def cluster_field() -> Parameter:
    help = tr(
        "Samples with the same value, such as those of one site, are a cluster and not independent. By default this "
        "is source_feature if the layer has it. Otherwise each polygon is a cluster, and points are independent."
    )
    return declare.field("GROUP_FIELD", tr("Group field"), help, "REFERENCE", optional=True)


def strata() -> Parameter:
    help = tr(
        "The raster in whose classes the points were drawn. Points from 'Sampling design' carry their strata and do "
        "not need it. Give it for a stratified sample from another tool or from an earlier release."
    )
    return declare.raster("STRATA", tr("Strata"), help, optional=True)


def training() -> Parameter:
    help = tr(
        "The layer that trained the map, to count exactly the reference pixels that were also training pixels. "
        "Without it, only features that are the same in both layers are recognised."
    )
    return declare.vector("TRAINING", tr("Training areas"), help, optional=True)


def matrix_output(name: str = "TABLE") -> Parameter:
    help = tr("The unweighted counts with totals, with the map in rows and the reference in columns.")
    return declare.vector_output(name, tr("Error matrix"), help)


def class_table_output() -> Parameter:
    help = tr("For each class: producer's and user's accuracy with 95% intervals, omission, commission and F1.")
    return declare.vector_output("CLASS_TABLE", tr("Class accuracies"), help)


def error_map_output() -> Parameter:
    help = tr("1 where the map is wrong, 0 where it is right, and nodata where it was not tested.")
    return declare.raster_output("ERROR_MAP", tr("Error map"), help, optional=True)


def report_output() -> Parameter:
    return declare.report_output(tr("The figures, charts and method, as one HTML page."), by_default=True)


def check_reference(inputs: Inputs) -> None:
    inputs.raster("CLASSIFIED")
    inputs.optional_raster("STRATA")
    inputs.check_field("REFERENCE", "REFERENCE_FIELD")
    source = inputs.source("REFERENCE")
    check_reference_field(inputs.text("REFERENCE_FIELD"), source.fields().names(), source.sourceName())


def reference_arguments(inputs: Inputs, *more_fields: str) -> dict[str, Any]:
    return {
        "classified": inputs.raster("CLASSIFIED"),
        "reference": inputs.features("REFERENCE", ["REFERENCE_FIELD", *more_fields], on="CLASSIFIED"),
        "reference_field": inputs.text("REFERENCE_FIELD"),
        "strata": inputs.optional_raster("STRATA"),
        "training": inputs.optional_features("TRAINING", on="CLASSIFIED"),
    }


def hand_over(result: Assessment, results: Results, matrix_name: str = "TABLE") -> None:
    """The two tables, and the values of `FIGURES`."""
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


def own_features(source: QgsProcessingFeatureSource) -> QgsFeatureIterator:
    """As the layer has them, with every field, in its own CRS, and valid or not."""
    return source.getFeatures(QgsFeatureRequest(), QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks)


class AccuracyAlgorithm(Algorithm):
    key = "accuracy"
    title = tr("Accuracy assessment")
    section = ACCURACY
    keywords = (
        *("compute confusion matrix", "error matrix", "using ground truth ROIs", "validation"),
        *("kappa", "producer", "user", "omission", "commission", "f1"),
    )
    help = tr(
        "Compares a map with reference points or polygons that had no part in training. It gives the error matrix, "
        "overall, producer's and user's accuracy with 95% intervals, mean class accuracy, F1, kappa, and quantity and "
        "allocation disagreement. Classes are matched by code or by name.\n\n"
        "Pixels of one polygon are not independent, so the intervals treat each polygon as a cluster.\n\n"
        "Points from 'Sampling design' are weighted by their design, so the figures describe the whole map. Other "
        "samples have equal weights, unless you give their strata."
    )

    def parameters(self) -> list[Parameter]:
        errors = tr("The reference features where the map is wrong, with the class that it has there.")
        return [
            classified(),
            *reference(),
            *declare.advanced(cluster_field(), strata(), training()),
            matrix_output(),
            class_table_output(),
            declare.vector_output("ERRORS", tr("Errors"), errors, declare.ANY_GEOMETRY),
            error_map_output(),
            report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return numbers({**FIGURES, **LEFT_OUT})

    def check(self, inputs: Inputs) -> None:
        check_reference(inputs)

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = assess_accuracy(
            **reference_arguments(inputs, "GROUP_FIELD"),
            group_field=inputs.text("GROUP_FIELD") or None,
            error_map=results.optional_path("ERROR_MAP", map_style),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        hand_over(result, results)
        results.set(SAMPLES_LEFT_OUT=sum(result.left_out.values()))
        if results.wanted("ERRORS"):
            _write_errors(result.error_table(), inputs.source("REFERENCE"), results)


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
            classified(),
            declare.raster("REFERENCE", tr("Reference map"), tr("A classified raster that is taken to be true.")),
            *declare.advanced(training()),
            matrix_output(),
            class_table_output(),
            error_map_output(),
            report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return numbers({**FIGURES, **LEFT_OUT})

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
        hand_over(result, results)
        results.set(SAMPLES_LEFT_OUT=sum(result.left_out.values()))


class CompareAccuracyAlgorithm(Algorithm):
    key = "compareaccuracy"
    title = tr("Compare two maps' accuracy")
    section = ACCURACY
    keywords = ("mcnemar", "significance test", "paired bootstrap", "kappa z test", "difference")
    help = tr(
        "Tests whether two maps really differ in accuracy on one reference sample. It gives McNemar's test, and "
        "paired bootstrap intervals for the differences in overall accuracy and kappa. Both treat each reference "
        "polygon as a cluster. For points from 'Sampling design', the figures and the test are weighted by the design."
        "\n\n"
        "A p-value below 0.05 says that chance is an unlikely cause of the difference. Only samples where both maps "
        "have data are used. The maps may have different grids and class codes."
    )

    def parameters(self) -> list[Parameter]:
        resamples = tr("More make the bootstrap intervals steadier. The p-value does not depend on them.")
        table = tr("Each map's accuracy and kappa, and the differences with 95% intervals.")
        return [
            classified(),
            declare.raster("OTHER", tr("Second map"), tr("The classified raster to compare it with.")),
            *reference(),
            *declare.advanced(
                cluster_field(),
                strata(),
                training(),
                declare.integer("RESAMPLES", tr("Resamples"), resamples, RESAMPLES, MIN_RESAMPLES, MAX_RESAMPLES),
                declare.seed(),
            ),
            declare.vector_output("TABLE", tr("Differences"), table),
            report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return numbers(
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
        check_reference(inputs)
        inputs.raster("OTHER")

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = compare_accuracy(
            **reference_arguments(inputs, "GROUP_FIELD"),
            other=inputs.raster("OTHER"),
            group_field=inputs.text("GROUP_FIELD") or None,
            resamples=inputs.integer("RESAMPLES"),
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
        "Works out how many reference points a map needs, shares them among its classes, and draws them at random.\n\n"
        "Fill in each point's empty field 'reference' with its true class, without looking at the map. "
        "Then run 'Area estimate' or 'Accuracy assessment'. The other fields hold the design, so keep them. The points "
        "then also serve for a later version of the map, or for another map of the same area."
    )

    def parameters(self) -> list[Parameter]:
        target = tr(
            "Of overall accuracy. 0.01 gives a 95% interval of about ±2 points. Halving it takes 4 times the points."
        )
        allocation = tr(
            "A minimum for each class, with the rest by area, suits most maps. Proportional favours overall accuracy, "
            "and equal favours the user's accuracy of rare classes. Every class gets at least two points."
        )
        rules = [tr("Minimum per class"), tr("Proportional"), tr("Equal")]
        points = tr("In random order, with an empty field for the true class, and fields that hold the design.")
        return [
            classified(),
            declare.real("TARGET_ERROR", tr("Target standard error"), target, TARGET_ERROR, 0, 1),
            declare.choice("ALLOCATION", tr("Allocation"), allocation, rules),
            *declare.advanced(*_details(), declare.seed()),
            declare.vector_output("OUTPUT", tr("Sample points"), points, declare.POINTS, optional=False),
            declare.vector_output("TABLE", tr("Strata"), tr("Each class's area and number of points.")),
            declare.report_output(tr("The strata and the method, as one HTML page.")),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        titles = {
            "SAMPLE_SIZE": tr("Points drawn"),
            "EXPECTED_ERROR": tr("Expected standard error of overall accuracy"),
        }
        return numbers(titles)

    def check(self, inputs: Inputs) -> None:
        inputs.raster("CLASSIFIED")
        accuracies = [inputs.real("EXPECTED_ACCURACY"), *_class_accuracies(inputs).values()]
        check_expectations(accuracies, inputs.real("TARGET_ERROR"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        design = design_sample(
            inputs.raster("CLASSIFIED"),
            target_error=inputs.real("TARGET_ERROR"),
            expected_accuracy=inputs.real("EXPECTED_ACCURACY"),
            class_accuracies=_class_accuracies(inputs),
            size=inputs.optional_integer("SIZE"),
            allocation=inputs.choice("ALLOCATION", ALLOCATIONS),
            minimum=inputs.integer("MINIMUM"),
            spacing=inputs.real("SPACING"),
            seed=inputs.integer("SEED"),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.points("OUTPUT", design.points, _blind_style)
        results.table("TABLE", design.table())
        results.set(SAMPLE_SIZE=design.size, EXPECTED_ERROR=design.expected_error)


def _details() -> list[Parameter]:
    size = tr("The number of points in all. If it is given, the target standard error is not used.")
    minimum = tr("For the allocation with a minimum: the fewest points that a class gets, if it has that many pixels.")
    expected = tr("A guess at the classes' user's accuracy, from 0 to 1. The nearer to 0.5, the larger the sample.")
    by_class = tr("For classes that differ from the guess above. On the command line: forest,0.9,crop,0.7.")
    spacing = tr("No two points are nearer than this on the ground. Keep it small beside the map's patches.")
    return [
        declare.integer("SIZE", tr("Number of points"), size, None, 2, MAX_POINTS),
        declare.integer("MINIMUM", tr("Minimum per class"), minimum, MINIMUM_PER_CLASS, 2, MAX_POINTS),
        declare.real("EXPECTED_ACCURACY", tr("Expected user's accuracy"), expected, EXPECTED_ACCURACY, 0, 1),
        declare.matrix("CLASS_ACCURACIES", tr("Expected accuracy by class"), by_class, [tr("Class"), tr("Accuracy")]),
        declare.real("SPACING", tr("Minimum spacing, in metres"), spacing, 0, 0),
    ]


def _class_accuracies(inputs: Inputs) -> dict[str, float]:
    rows = inputs.rows("CLASS_ACCURACIES")
    accuracies = {label: number_in(text, f"The expected accuracy of class '{label}'") for label, text in rows}
    if len(accuracies) < len(rows):
        raise InputError("Expected accuracies: a class is listed twice. Keep one entry for each.")
    return accuracies


def _blind_style(layer: QgsVectorLayer) -> None:
    """One colour that shows on any image, since a colour by class would tell the labeller what the map says."""
    symbol = QgsSymbol.defaultSymbol(layer.geometryType())
    symbol.setColor(QColor("#ffe600"))
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))


DRAWN = (QgsWkbTypes.GeometryType.LineGeometry, QgsWkbTypes.GeometryType.PolygonGeometry)


class AreaEstimateAlgorithm(Algorithm):
    key = "areaestimate"
    title = tr("Area estimate")
    section = ACCURACY
    keywords = ("olofsson", "stehman", "stratified", "area-weighted accuracy", "error-adjusted area", "hectares")
    help = tr(
        "Estimates each class's true area and the map's accuracy, with 95% intervals, from labelled points of a "
        "stratified random sample. Counting a map's pixels gives biased areas, and this corrects them.\n\n"
        "'Sampling design' draws such points. Drawn polygons are not a probability sample, and are refused.\n\n"
        "Its points carry their design, so they also serve for a map that was changed or replaced after they were "
        "drawn (Stehman 2014). Other points are taken to be drawn in the map's classes (Olofsson et al. 2014), unless "
        "you give their strata. Hectares are true ground areas."
    )

    def parameters(self) -> list[Parameter]:
        table = tr("For each class: its area in hectares and its accuracies, with standard errors and 95% intervals.")
        return [
            classified(),
            *reference(tr("The labelled points of a simple or stratified random sample, in any CRS.")),
            strata(),
            *declare.advanced(training()),
            declare.vector_output("TABLE", tr("Areas and accuracies"), table),
            report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputNumber]:
        return numbers(
            {
                "OVERALL_ACCURACY": tr("Weighted overall accuracy, from 0 to 1"),
                "OVERALL_STANDARD_ERROR": tr("Its standard error"),
                **{name: FIGURES[name] for name in ("OVERALL_LOW", "OVERALL_HIGH", "MEAN_CLASS_ACCURACY")},
                "UNCOVERED_HA": tr("Hectares in strata without a sample"),
                "SAMPLES_USED": FIGURES["SAMPLES_USED"],
                **LEFT_OUT,
            }
        )

    def check(self, inputs: Inputs) -> None:
        check_reference(inputs)
        source = inputs.source("REFERENCE")
        if QgsWkbTypes.geometryType(source.wkbType()) in DRAWN:
            raise drawn_areas_error(source.sourceName())

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = estimate_areas(
            **reference_arguments(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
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


CLEANINGS = (None, PurifySettings, RefineSettings)
BAND_STEPS: tuple[Any, ...] = (None, FisherTransform, ExhaustiveSearch, MaxMinDistance, SequentialSearch)


class CrossValidateAlgorithm(Algorithm):
    key = "crossvalidate"
    title = tr("Cross-validate")
    section = ACCURACY
    page = "validation.md"
    keywords = ("k-fold", "spatial cross-validation", "block", "compare classifiers", "model selection")
    help = tr(
        "Tests classifiers on training areas that they have not seen, a fold at a time, and never splits a polygon "
        "between training and testing. Choose several to compare them on the same folds. The numeric outputs and "
        "the error matrix are those of the most accurate.\n\n"
        "Classifiers run with their default settings. To test other settings, ask the classifier for its report.\n\n"
        "Purified or refined points are refused, and so are bands that the same samples made or chose, because the "
        "accuracy would be too high. Give the original layer and image, and choose the step to repeat in each fold.\n\n"
        "The result describes the training areas and not the map, which is usually less accurate."
    )

    def parameters(self) -> list[Parameter]:
        chosen = tr("One or more, all tested on the same folds.")
        units = tr("Spatial blocks also keep nearby polygons together, which is the harder test.")
        folds = tr("Each is tested by a classifier trained on the rest. With few polygons there are fewer.")
        size = tr("The side of a spatial block, in pixels. By default, ten blocks span the training areas.")
        table = tr("For each classifier, the best first: accuracy with its 95% interval, kappa and class means.")
        cleaning = tr("Cleans the training samples of each fold, with default settings. All test pixels are scored.")
        band_step = tr("Makes or chooses the bands from the training samples of each fold, after any cleaning.")
        count = tr("How many bands or components that step keeps. With 0, the step decides.")
        return [
            *declare.samples(),
            declare.choices("CLASSIFIER", tr("Classifiers"), chosen, classifier_titles(), [0]),
            *declare.advanced(
                declare.choice("FOLD_BY", tr("Folds by"), units, [tr("Polygon"), tr("Spatial block")]),
                declare.integer("FOLDS", tr("Folds"), folds, 5, 2, 1000),
                declare.integer("BLOCK_SIZE", tr("Block size"), size, None, 1),
                declare.choice("CLEANING", tr("Cleaning in each fold"), cleaning, _titles(CLEANINGS)),
                declare.choice("BAND_STEP", tr("Transform or search in each fold"), band_step, _titles(BAND_STEPS)),
                declare.integer("COUNT", tr("Number of bands to keep"), count, 0, maximum=MAX_COUNT),
                declare.seed(),
            ),
            declare.vector_output("TABLE", tr("Classifiers' accuracies"), table),
            matrix_output("MATRIX"),
            class_table_output(),
            report_output(),
        ]

    def values(self) -> list[QgsProcessingOutputDefinition]:
        return [*numbers(FIGURES), QgsProcessingOutputString("BEST", tr("Id of the best classifier"))]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()
        check_folding(inputs.choice("FOLD_BY", FOLD_UNITS), inputs.optional_integer("BLOCK_SIZE"))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        result = cross_validate(
            **inputs.samples(),
            classifiers=list(dict.fromkeys(inputs.choices("CLASSIFIER", classifier_names()))),
            folds=inputs.integer("FOLDS"),
            by=inputs.choice("FOLD_BY", FOLD_UNITS),
            block_size=inputs.optional_integer("BLOCK_SIZE"),
            seed=inputs.integer("SEED"),
            steps=_steps(inputs),
            report=results.optional_path("REPORT"),
            feedback=feedback,
        )
        results.table("TABLE", result.table())
        hand_over(result.best.assessment, results, "MATRIX")
        results.set(BEST=result.best.classifier.name)


def _titles(steps: Sequence[type[FoldStep] | None]) -> list[str]:
    return [tr(step.title if step else "None") for step in steps]


def _steps(inputs: Inputs) -> list[FoldStep]:
    cleaning, band_step = inputs.choice("CLEANING", CLEANINGS), inputs.choice("BAND_STEP", BAND_STEPS)
    count, seed = inputs.integer("COUNT"), inputs.integer("SEED")
    steps: list[FoldStep] = [cleaning(seed=seed)] if cleaning else []
    if band_step is FisherTransform:
        steps.append(FisherTransform(count or None))
    elif band_step:
        steps.append(band_step(count, seed=seed))
    return steps
