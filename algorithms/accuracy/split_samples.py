"""The splitsamples algorithm."""

from __future__ import annotations

from collections.abc import Iterator

from qgis.core import QgsFeature, QgsGeometry, QgsProcessingFeatureSource

from ...core import Features
from ...core.accuracy.holdout import VALIDATION_SHARE, check_share
from ...core.feedback import Feedback
from ...core.labels import clean_label
from ...core.legend import Legend
from ...core.workflows.splitting import split_samples
from .. import parameters as declare
from ..base import TRAINING, Algorithm
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..styling import categorised
from ..translation import tr
from .common import own_features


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
