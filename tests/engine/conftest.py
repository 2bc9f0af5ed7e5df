import numpy as np
import pytest
import torch
from scipy import sparse

from corexq.engine.batch import Batch
from corexq.engine.levels import Layout
from corexq.engine.rows import Rows
from corexq.engine.table import Table


@pytest.fixture
def table_of():
    """Builds a Table from levels (0 is missing), cut into any number of batches."""

    def build(levels, weights=None, n_batches=1, implicit=1):
        sizes = levels.max(0) + 1
        rows, columns = np.nonzero(levels != implicit)
        features = (np.cumsum(sizes) - sizes)[columns] + levels[rows, columns]
        entries = np.ones(len(rows), dtype=bool), (rows, features)
        matrix = sparse.csr_array(entries, shape=(len(levels), sizes.sum()))
        whole = Batch(matrix, np.ones(len(levels)) if weights is None else weights)
        batches = [whole.take(part) for part in np.array_split(np.arange(len(levels)), n_batches)]
        layout = Layout(
            torch.tensor(sizes),
            torch.full((len(sizes),), implicit),
            torch.ones(len(sizes), dtype=bool),
        )
        return Table(Rows.of(*batches), layout)

    return build
