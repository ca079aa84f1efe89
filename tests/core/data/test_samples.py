import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.feedback import Recorder

from thematica import core
from thematica.core.data.samples import subsample_by_class


def samples_of(counts):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    return core.Samples.from_arrays(np.arange(len(labels))[:, None], labels)


@given(st.lists(st.integers(2, 60), min_size=2, max_size=6), st.integers(1, 250))
def test_classes_are_cut_to_the_largest_cap_that_fits(counts, maximum):
    log = Recorder()
    kept = subsample_by_class(samples_of(counts), maximum, 0, log)
    cap = max([1] + [cap for cap in range(61) if np.minimum(counts, cap).sum() <= maximum])
    assert kept.counts().tolist() == np.minimum(counts, cap).tolist()
    assert (np.diff(kept.values[:, 0]) > 0).all()
    assert (f"at most {cap} of each class" in log.text) == (sum(counts) > maximum)


def test_the_seed_fixes_the_draw_and_an_empty_class_is_no_obstacle(log):
    samples = samples_of([50, 5, 50])
    samples = samples.take(samples.codes != 1)
    first, again, other = (subsample_by_class(samples, 20, seed, log) for seed in (1, 1, 2))
    assert first.counts().tolist() == [10, 0, 10]
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)
