import numpy as np
import torch
from scipy import sparse

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.mixture_start import SharedAxes
from corexq.stream.rows import Rows


def test_axes_taken_from_more_components_are_those_found_alone():
    rng, n_words = np.random.default_rng(0), 600
    is_own = rng.integers(5, size=(800, 1)) == np.arange(n_words) % 5
    matrix = sparse.csr_array(rng.random(is_own.shape) < np.where(is_own, 0.08, 0.003))
    rows, phrases = Rows.of(Documents(matrix, np.ones(800))), torch.zeros(n_words, dtype=torch.bool)
    shared = SharedAxes()
    shared.of(rows, phrases, 12)
    taken, alone = (axes.of(rows, phrases, 5) for axes in (shared, SharedAxes()))
    assert torch.allclose(taken, alone, atol=1e-3)
