"""The neural network's part of a report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ...classifiers.network import NeuralNetwork
from ...feedback import Feedback
from ...samples import Samples
from ..charts import ACCENT, Chart
from ..document import Figures, Heading, Part, Text
from . import method_details
from .shared import NO_VALIDATION

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@method_details.register(NeuralNetwork)
def _details(
    network: NeuralNetwork, band_names: tuple[str, ...], samples: Samples | None, feedback: Feedback
) -> list[Part]:
    figures = [
        ("Layers", " – ".join(map(str, network.sizes))),
        ("Weights", f"{len(network.weights_):,}"),
        ("Training steps", f"{network.steps_[network.best_check_]:,}"),
    ]
    if network.leaked_:
        return [Heading("The network"), Figures(figures), NO_VALIDATION]
    figures.append(("Held-out error", f"{network.held_out_errors_[network.best_check_]:.1%}"))
    return [
        Heading("The network"),
        Figures(figures),
        Text(
            "The network learnt from all groups, and was kept as it stood when its copies did best on the groups "
            f"held out from them. Losses and errors follow the class balance ({network.balance}). They describe the "
            "training areas and not the map, and they chose when to stop, so they are optimistic."
        ),
        Chart(partial(_draw_curve, network), "The learning curve. The dashed line marks the network that was kept."),
    ]


def _draw_curve(network: NeuralNetwork, figure: Figure) -> None:
    losses, errors = figure.subplots(1, 2)
    losses.plot(network.steps_, network.training_losses_, ".-", color="#8a939e", label="Training pixels")
    losses.plot(network.steps_, network.held_out_losses_, ".-", color=ACCENT, label="Held-out groups")
    losses.legend()
    errors.plot(network.steps_, 100 * network.held_out_errors_, ".-", color=ACCENT)
    for axes, label in ((losses, "Loss (Brier score)"), (errors, "Held-out error, %")):
        axes.axvline(network.steps_[network.best_check_], color="#444", linestyle="--", linewidth=1)
        axes.set(xlabel="Training steps", ylabel=label)
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
        axes.grid(axis="y")
