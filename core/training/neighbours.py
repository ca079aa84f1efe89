"""How far each sample's spectral neighbours agree with its label."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..distinct import grouped
from ..feedback import Feedback
from ..optional import scipy_module
from ..parallel import run_tasks, slices
from ..samples import Samples
from ..thinning import thinned_classes

VOTERS = 12_000  # a fixed electorate keeps the work linear in the samples
LEAST_CLASS_VOTERS = 200
USUAL_AGREEMENT_SHARE = 1 / 3  # a class that overlaps others everywhere is judged by its own standard


@dataclass(frozen=True)
class Votes:
    agreement: np.ndarray  # (n,) from 0 to 1
    outvoted: np.ndarray  # (n,) whether that is too little
    rivals: np.ndarray  # (n,) position of the other class with the most neighbours
    rival_shares: np.ndarray  # (n,) its share of the neighbours


def neighbour_votes(
    points: np.ndarray, samples: Samples, count: int, least: float, generator: np.random.Generator, feedback: Feedback
) -> Votes:
    """Poll each sample's `count` nearest voters. Voters who lose such a poll themselves have no say in it.

    Without that, wrong labels that happen to lie together would vouch for each other.
    """
    quota = max(VOTERS // int(np.count_nonzero(samples.counts())), LEAST_CLASS_VOTERS)
    voters = thinned_classes(samples, quota, generator)
    poll = partial(_poll, points, samples.indices(), count, least)
    share = len(voters) / (len(voters) + len(samples))
    trusted = voters[~poll(voters, voters, feedback.part(0, share)).outvoted]
    return poll(trusted if len(trusted) > 1 else voters, np.arange(len(samples)), feedback.part(share, 1))


def _poll(
    points: np.ndarray,
    labels: np.ndarray,
    count: int,
    least: float,
    voters: np.ndarray,
    judged: np.ndarray,
    feedback: Feedback,
) -> Votes:
    """Agreement is the own class's share of the neighbours: by head, or with classes weighted alike if that is higher.

    By head alone, a rare class is outvoted wherever it meets a common one. By weight alone, the reverse.
    """
    classes, count = labels.max() + 1, min(count, len(voters) - 1)
    weights = 1 / np.maximum(np.bincount(labels[voters], minlength=classes), 1)
    tree = scipy_module("spatial").cKDTree(points[voters], leafsize=32)

    def vote(asking: np.ndarray) -> tuple[np.ndarray, ...]:
        nearest = voters[tree.query(points[asking], count + 1)[1]]
        heard = nearest != asking[:, None]
        heard[heard.all(axis=1), -1] = False
        each, own = np.arange(len(asking)), labels[asking]
        ballots = (each[:, None] * classes + labels[nearest])[heard]
        shares = np.bincount(ballots, minlength=len(each) * classes).reshape(-1, classes) / count
        agreement = np.maximum(shares[each, own], shares[each, own] * weights[own] / (shares @ weights))
        shares[each, own] = -1
        return agreement, shares.argmax(axis=1), shares.max(axis=1)

    tasks = [partial(vote, judged[piece]) for piece in slices(len(judged), 2**12)]
    agreement, rivals, rival_shares = map(np.concatenate, zip(*run_tasks(tasks, len(tasks), feedback)))
    bars, (order, firsts) = np.zeros(classes), grouped(labels[judged])
    for own in np.split(order, firsts[1:]):
        feedback.check()
        bars[labels[judged[own[0]]]] = min(least, USUAL_AGREEMENT_SHARE * np.percentile(agreement[own], 75))
    return Votes(agreement, agreement < bars[labels[judged]], rivals, rival_shares)
