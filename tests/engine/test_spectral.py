import numpy as np
import pytest
import torch

from corexq.engine.spectral import normal, top_eigenvectors, varimax


@pytest.mark.parametrize(("size", "noise"), [(30, 0.1), (600, 0.1), (600, 0.0)])
def test_top_eigenvectors_match_a_full_solve(size, noise):
    spikes, jitter = (
        normal((size, 4), 1) * torch.tensor([1, 0.8, 0.5, 0.4]),
        normal((size, size), 2),
    )
    matrix = spikes @ spikes.T + noise * (jitter + jitter.T)
    values, vectors = top_eigenvectors(lambda block: matrix.float() @ block, size, 4, seed=0)
    exact_values, exact_vectors = torch.linalg.eigh(matrix)
    np.testing.assert_allclose(values, exact_values.flip(0)[:4], rtol=1e-3)
    np.testing.assert_allclose((vectors * exact_vectors.flip(1)[:, :4]).sum(0).abs(), 1, atol=1e-3)


def test_varimax_undoes_a_rotation_of_simple_structure():
    simple = torch.eye(3, dtype=torch.float64).repeat_interleave(4, 0)
    rotated = varimax(simple @ torch.linalg.qr(normal((3, 3), 0)).Q)
    np.testing.assert_allclose(rotated.abs().amax(1), 1, atol=1e-2)
