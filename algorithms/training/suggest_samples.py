"""The suggestsamples algorithm."""

from __future__ import annotations

from ...core.feedback import Feedback
from ...core.reports.suggestion import REASON_COLOURS
from ...core.training.suggestion import MOST_POINTS, MOST_SPACING, STRATEGIES, SuggestSettings
from ...core.workflows.suggesting import suggest_samples
from .. import parameters as declare
from ..base import TRAINING, Algorithm
from ..classify.common import mask_parameters
from ..inputs import Inputs
from ..parameters import Parameter
from ..results import Results
from ..styling import categorised
from ..translation import tr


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
            declare.integer("COUNT", tr("Points"), tr("How many to suggest."), SuggestSettings.count, 1, MOST_POINTS),
            *declare.advanced(
                declare.choice("STRATEGY", tr("Look for"), strategy, strategies),
                declare.real("SPACING", tr("Spacing, in pixels"), spacing, None, 0, MOST_SPACING),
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
        entries = [(reason, reason, colour) for reason, colour in REASON_COLOURS.items()]
        results.points("OUTPUT", layer.points, categorised("reason", entries))
