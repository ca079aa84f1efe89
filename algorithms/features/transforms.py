"""The principalcomponents and fishertransform algorithms."""

from __future__ import annotations

from typing import Any

from ...core.features.projection import MATRICES, PrincipalComponents
from ...core.feedback import Feedback
from ...core.workflows.transforms import fisher_transform, principal_components
from .. import parameters as declare
from ..base import FEATURES, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..translation import tr
from .derived_bands import compress_parameter
from .styles import components_style


class PrincipalComponentsAlgorithm(Algorithm):
    key = "principalcomponents"
    title = tr("Principal components")
    section = FEATURES
    keywords = ("pca", "forward pc rotation", "eigenvector", "dimensionality reduction", "karhunen-loeve", "scree")
    help = tr(
        "Turns correlated bands into uncorrelated components, in order of variance, so that a few of them hold "
        "most of the image. The report has the loadings and a scree plot.\n\n"
        "Each image has its own components. To classify a second image with the same classifier, save the Model "
        "here and run 'Apply model' on that image, which gives it the same components."
    )

    def parameters(self) -> list[Parameter]:
        variance = tr("Instead of a number: keep the fewest components that hold this percentage of the variance.")
        matrix = tr("Correlation gives every band the same weight. Choose it if the bands are in different units.")
        return [
            declare.image(),
            _count(tr("How many components to keep. By default, all of them.")),
            declare.real("VARIANCE", tr("Variance to keep, %"), variance, None, 1, 100),
            declare.choice("MATRIX", tr("Matrix"), matrix, [tr("Covariance"), tr("Correlation")]),
            *declare.advanced(declare.bands()),
            *_masks_and_outputs(tr("Statistics come from there alone."), tr("Eigenvalues, scree plot and loadings.")),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.raster()
        inputs.bands()
        PrincipalComponents(**_settings(inputs))

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        arguments = {**_settings(inputs), **_arguments(inputs, results)}
        principal_components(inputs.raster(), bands=inputs.bands(), **arguments, feedback=feedback)


class FisherTransformAlgorithm(Algorithm):
    key = "fishertransform"
    title = tr("Fisher transform")
    section = FEATURES
    keywords = ("canonical", "discriminant analysis", "lda", "cda", "feature extraction", "dimensionality reduction")
    help = tr(
        "Finds the combinations of bands that best separate the training classes, and writes them as an image: "
        "at most one fewer than there are classes. The report plots the classes on them.\n\n"
        "Principal components keep variance, whatever it comes from. These keep what tells your classes apart. "
        "Save the Model to give another image the same components with 'Apply model'."
    )

    def parameters(self) -> list[Parameter]:
        return [
            *declare.samples(),
            _count(tr("How many components to keep. By default, all: one fewer than the classes, at most.")),
            *_masks_and_outputs(
                tr("Training areas elsewhere still count."), tr("The classes, scree plot and loadings.")
            ),
        ]

    def check(self, inputs: Inputs) -> None:
        inputs.check_samples()

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        count = inputs.optional_integer("COUNT") or None
        fisher_transform(**inputs.samples(), count=count, **_arguments(inputs, results), feedback=feedback)


def _count(help: str) -> Parameter:
    return declare.integer("COUNT", tr("Number of components"), help, None)


def _settings(inputs: Inputs) -> dict[str, Any]:
    percentage = inputs.optional_real("VARIANCE")
    return {
        "count": inputs.optional_integer("COUNT") or None,
        "variance": None if percentage is None else percentage / 100,
        "matrix": inputs.choice("MATRIX", MATRICES),
    }


def _masks_and_outputs(mask_note: str, report: str) -> list[Parameter]:
    polygons = f"{tr('Transform only inside these polygons.')} {mask_note}"
    raster = f"{tr('Transform only where this raster is neither 0 nor nodata.')} {mask_note}"
    return [
        *declare.advanced(
            declare.vector("MASK", tr("Mask polygons"), polygons, declare.POLYGONS, optional=True),
            declare.raster("MASK_RASTER", tr("Mask raster"), raster, optional=True),
        ),
        compress_parameter(),
        declare.raster_output("OUTPUT", tr("Components"), tr("A band for each component, the strongest first.")),
        declare.model_output(),
        declare.report_output(report),
    ]


def _arguments(inputs: Inputs, results: Results) -> dict[str, Any]:
    return {
        "mask": inputs.optional_features("MASK"),
        "mask_raster": inputs.optional_raster("MASK_RASTER"),
        "output": results.path("OUTPUT", components_style),
        "model": results.optional_path("MODEL"),
        "record_image": False,
        "compress": inputs.flag("COMPRESS"),
        "report": results.optional_path("REPORT"),
    }
