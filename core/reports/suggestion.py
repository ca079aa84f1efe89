"""The report on where to draw next."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from ..data.legend import Legend
from ..data.tables import Table
from ..runtime.feedback import Feedback
from ..training.suggestion import Suggestions
from .charts import ACCENT, Chart
from .document import Bullets, Figures, Heading, Part, Report, TableView

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUGGESTION_COLOURS = {"uncertain": ACCENT, "unfamiliar": "#d1392e"}
CLOSE_CALL = 0.2
NOTABLE_UNFAMILIAR = 0.03
SHOWN_PAIRS = 10


def suggestion_report(result: Suggestions, legend: Legend, image_name: str, feedback: Feedback) -> Report:
    close, unfamiliar = result.margins < CLOSE_CALL, float(np.mean(result.strangeness > 1))
    pairs = np.sort(result.contenders, axis=1)
    points = Counter(map(tuple, pairs[result.chosen[result.unfamiliar_count :]].tolist()))
    rows = [
        [legend.names[first], legend.names[second], count / len(close), points[first, second]]
        for (first, second), count in Counter(map(tuple, pairs[close].tolist())).most_common(SHOWN_PAIRS)
    ]
    figures = [("Close calls", f"{close.mean():.1%}"), ("Like no class", f"{unfamiliar:.1%}")]
    parts: list[Part] = [
        Figures([("Points", f"{len(result.chosen):,}"), *figures]),
        Heading("What to do"),
        Bullets(_advice(rows, unfamiliar), numbered=True),
        Heading("Where the points are"),
        Chart(lambda figure: _draw_places(figure, result), "The suggested points on the image's grid.", (6.5, 5)),
    ]
    if rows:
        table = Table(["Class", "Against", "Share of the image", "Points"], rows)
        caption = f"A close call is a pixel whose best class leads the next by a margin under {CLOSE_CALL}."
        parts += [Heading("Close calls"), TableView(table, caption, ["", "", ".2%"])]
    return Report("Where to draw next", f"Image: {image_name}", parts, feedback)


def _advice(pairs: list[list], unfamiliar: float) -> list[str]:
    advice = []
    if unfamiliar > NOTABLE_UNFAMILIAR:
        advice.append(
            f"Start with the unfamiliar points: {unfamiliar:.0%} of the image resembles no class. They may show a "
            "missing class, another look of a class that you have, or cloud and shadow to mask. "
            "To see more of them, look for unfamiliar pixels only."
        )
    if pairs:
        advice.append(
            f"The model hesitates most between '{pairs[0][0]}' and '{pairs[0][1]}'. Draw both where they meet."
        )
    return [
        *advice,
        "Fill in each point's class, or draw a small polygon there. Skip any that you cannot label with confidence.",
        "Add them to the training data, train again and ask for more.",
        "Never use these points to assess accuracy: they were chosen for being hard.",
    ]


def _draw_places(figure: Figure, result: Suggestions) -> None:
    axes, candidates = figure.subplots(), result.candidates
    for reason, chosen in zip(("unfamiliar", "uncertain"), np.split(result.chosen, [result.unfamiliar_count])):
        axes.scatter(candidates.columns[chosen], candidates.rows[chosen], 16, SUGGESTION_COLOURS[reason], label=reason)
    axes.set_xlim(candidates.columns.min() - 1, candidates.columns.max() + 1)
    axes.set_ylim(candidates.rows.max() + 1, candidates.rows.min() - 1)
    axes.set(xlabel="Column", ylabel="Row", aspect="equal")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
