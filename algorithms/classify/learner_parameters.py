"""Parameters that the learners share."""

from __future__ import annotations

from ...core.classifiers.shared.balancing import BALANCES
from .. import parameters as declare
from ..inputs import Inputs
from ..parameters import Parameter
from ..translation import tr


def balance_parameter() -> Parameter:
    help = tr(
        "How far small classes are weighted up. Moderate gives each at least a third of the largest class's weight, "
        "full gives all the same, and none weighs each by its training pixels, even in very large polygons."
    )
    return declare.choice("BALANCE", tr("Class balance"), help, [tr("Moderate"), tr("Full"), tr("None")])


def read_balance(inputs: Inputs) -> str:
    return inputs.choice("BALANCE", list(BALANCES))


def max_samples_parameter(default: int, most: int) -> Parameter:
    help = tr("Above this, the largest classes are thinned at random, and the log says so. More pixels map slower.")
    return declare.integer("MAX_SAMPLES", tr("Most training pixels"), help, default, 2, most)
