import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh

from thematica import core
from thematica.core.numerics.canonical import canonical_axes
from thematica.core.numerics.covariance import ClassStatistics


def axes_of(values, labels):
    return canonical_axes(ClassStatistics.of(core.Samples.from_arrays(values, labels)))


@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.integers(1, 7))
def test_axes_solve_the_generalised_eigenproblem(seed, classes, bands):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), random.integers(10, 40, classes))
    values = random.normal(size=(classes, bands))[labels] + random.normal(size=(len(labels), bands))
    fitted = np.array([values[labels == label].mean(axis=0) for label in range(classes)])[labels]
    within, between = (each.T @ each for each in (values - fitted, fitted - values.mean(axis=0)))
    eigenvalues, vectors = (each[..., ::-1][..., : classes - 1] for each in eigh(between, within))

    found = axes_of(values, labels)
    assert np.allclose(found.eigenvalues, eigenvalues)
    assert np.allclose(np.abs(found.axes), np.abs(vectors.T) * np.sqrt(len(labels) - classes))
    rescaled = values * 10.0 ** random.integers(-9, 9, bands)
    assert np.allclose(axes_of(rescaled, labels).project(rescaled), found.project(values))
