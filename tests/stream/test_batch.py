import numpy as np
import pytest
import torch
from scipy import sparse

from corexq.stream.batch import Batch


@pytest.mark.parametrize("dtype", [bool, float])
@pytest.mark.parametrize(("n_features", "density"), [(30, 0.3), (20_000, 0.001), (20_000, 0.3)])
def test_products_match_dense_ones(n_features, density, dtype):
    rng = np.random.default_rng(0)
    shape = (7, n_features)
    values = (rng.normal(size=shape) * (rng.random(shape) < density)).astype(dtype)
    batch = Batch(sparse.csr_array(values), np.ones(7))
    right, left = rng.normal(size=(n_features, 3)), rng.normal(size=(7, 3))
    np.testing.assert_allclose(batch.times(torch.tensor(right)), values @ right, atol=1e-3)
    np.testing.assert_allclose(
        batch.transposed_times(torch.tensor(left)), values.T @ left, atol=1e-3
    )
