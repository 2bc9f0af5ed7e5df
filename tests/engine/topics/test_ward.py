import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from corexq.engine.topics.ward import ward


@pytest.mark.parametrize("count", [1, 3, 11, 40])
def test_a_weight_is_a_repeated_point(count):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(40, 5)), rng.integers(1, 6, 40)
    expected = fcluster(linkage(points.repeat(weights, 0), "ward"), count, "maxclust")
    found = ward(torch.tensor(points), torch.tensor(weights), count).numpy()
    assert adjusted_rand_score(expected, found.repeat(weights)) == 1
