"""Prior probabilities of the classes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Union

import numpy as np

from ...errors import InputError, is_within, listed
from ...feedback import Feedback
from ...legend import Legend
from ...samples import Samples

Priors = Union[str, Mapping[Any, float]]
PRIOR_MODES = ("equal", "proportional")


def check_priors(priors: Priors) -> None:
    if not isinstance(priors, Mapping):
        if not isinstance(priors, str) or priors not in PRIOR_MODES:
            raise InputError(f"Priors must be {listed(PRIOR_MODES)} or a prior for each class, not {priors!r}.")
        return
    for label, prior in priors.items():
        if not is_within(prior, 0, math.inf):
            raise InputError(f"Priors: class '{label}' has {prior}. Give a number that is 0 or more.")


def class_priors(priors: Priors, samples: Samples) -> np.ndarray:
    """A prior for each class that has pixels. They sum to 1, so custom ones may be percentages or areas."""
    return priors_by_counts(priors, samples.legend, samples.counts())


def priors_by_counts(priors: Priors, legend: Legend, counts: np.ndarray) -> np.ndarray:
    if isinstance(priors, Mapping):
        weights = _custom_weights(priors, legend, counts)
    else:
        weights = counts if priors == "proportional" else np.ones(len(counts))
    weights = weights[counts > 0]
    if not weights.any():
        raise InputError("Priors: every class has 0. Give at least one class a larger prior.")
    weights = weights / weights.max()
    return weights / weights.sum()


def warn_of_zero_priors(priors: np.ndarray, legend: Legend, feedback: Feedback) -> None:
    impossible = [name for name, prior in zip(legend.names, priors) if not prior]
    if impossible:
        feedback.warn(f"With a prior of 0, the probability of {listed(impossible)} is 0 at every pixel.")


def prior_penalties(priors: np.ndarray) -> np.ndarray:
    """-2 ln prior, which is on the scale of a squared Mahalanobis distance."""
    if priors.min() < 0 or not priors.any():
        raise ValueError("the priors are not valid")
    return -2 * np.log(priors)


def by_class(entries: Mapping[Any, float], legend: Legend, origin: str) -> np.ndarray:
    """The number that the user gave for each class, by code or name, or NaN."""
    values = np.full(len(legend), np.nan)
    for label, value in entries.items():
        position = legend.position(label, origin)
        if not np.isnan(values[position]):
            raise InputError(f"{origin}: class '{legend.names[position]}' is listed twice. Keep one entry.")
        values[position] = value
    return values


def _custom_weights(priors: Mapping[Any, float], legend: Legend, counts: np.ndarray) -> np.ndarray:
    weights = by_class(priors, legend, "Priors")
    missing = [legend.names[i] for i in np.flatnonzero(np.isnan(weights) & (counts > 0))]
    if missing:
        raise InputError(f"Priors: there is none for {listed(missing)}. Give every class one.")
    return weights
