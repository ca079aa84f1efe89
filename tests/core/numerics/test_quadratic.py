import numpy as np
import pytest

from thematica.core.numerics.quadratic import QuadraticKernel


@pytest.mark.parametrize("bands", [1, 5, 60])
def test_the_whitening_matrices_whiten_each_class(bands):
    roots = np.random.default_rng(0).normal(size=(3, bands, 3 * bands))
    covariances = roots @ roots.swapaxes(1, 2)
    whitening = QuadraticKernel(np.zeros((3, bands)), covariances).whitening()
    np.testing.assert_allclose(whitening @ covariances @ whitening.swapaxes(1, 2), [np.eye(bands)] * 3, atol=1e-10)
