"""The report on suggested training samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..data.tables import Table
from ..runtime.feedback import Feedback
from ..training.suggestion import SMALL_MARGIN, Suggestions
from .charts import ACCENT, RED, Chart
from .document import Bullets, Figures, Heading, Part, Report, TableView

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUGGESTION_COLOURS = {"uncertain": ACCENT, "unfamiliar": RED}
NOTABLE_UNFAMILIAR_SHARE = 0.03
MAX_PAIRS = 10


def suggestion_report(result: Suggestions, image_name: str, feedback: Feedback) -> Report:
    pairs = result.uncertain_pairs(MAX_PAIRS)
    figures = [
        ("Suggested points", f"{len(result.chosen):,}"),
        ("Uncertain pixels", f"{result.uncertain_share:.1%}"),
        ("Unfamiliar pixels", f"{result.unfamiliar_share:.1%}"),
    ]
    parts: list[Part] = [
        Figures(figures),
        Heading("What to do"),
        Bullets(_advice(pairs, result.unfamiliar_share), numbered=True),
        Heading("Locations of the points"),
        Chart(lambda figure: _draw_locations(figure, result), "The suggested points in the image.", (6.5, 5)),
    ]
    if pairs.rows:
        caption = (
            f"A pixel is uncertain if the margin between its two most likely classes is less than {SMALL_MARGIN}, on a "
            "scale from 0 to 1."
        )
        parts += [Heading("Uncertain pixels by pair of classes"), TableView(pairs, caption, ["", "", ".2%"])]
    return Report("Suggested training samples", f"Image: {image_name}", parts, feedback)


def _advice(pairs: Table, unfamiliar_share: float) -> list[str]:
    advice = []
    if unfamiliar_share > NOTABLE_UNFAMILIAR_SHARE:
        advice.append(
            f"Start with the unfamiliar points: {unfamiliar_share:.0%} of the image resembles no class. They can show "
            "a missing class, a new spectral subclass of an existing class, or clouds and shadows that you should "
            "mask. To get more of them, set 'Pixels to suggest' to 'Unfamiliar pixels'."
        )
    if pairs.rows:
        first, second = pairs.rows[0][:2]
        advice.append(
            f"The model is most often uncertain between '{first}' and '{second}'. Draw training areas of both classes "
            "near the boundaries between them."
        )
    return [
        *advice,
        "Fill in the class of each point, or draw a small polygon there. Skip any point whose class you are unsure of.",
        "Add them to the training data, train the classifier again, and then run 'Suggest samples' again.",
        "Never use these points to assess accuracy. They were selected because they are difficult to classify.",
    ]


def _draw_locations(figure: Figure, result: Suggestions) -> None:
    axes, candidates = figure.subplots(), result.candidates
    for reason, chosen in zip(("unfamiliar", "uncertain"), np.split(result.chosen, [result.unfamiliar_count])):
        axes.scatter(candidates.columns[chosen], candidates.rows[chosen], 16, SUGGESTION_COLOURS[reason], label=reason)
    axes.update_datalim(np.column_stack([candidates.columns, candidates.rows]))
    axes.autoscale()
    axes.invert_yaxis()
    axes.set(xlabel="Column", ylabel="Row", aspect="equal", adjustable="datalim")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
