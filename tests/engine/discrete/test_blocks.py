"""Working through many factors a block at a time changes no result."""

import numpy as np
import pandas as pd

import corexq as cq
from corexq.engine.discrete import table


def test_blocks_of_factors_give_the_same_fit(monkeypatch):
    values = cq.datasets.gaussian_groups(7, 5, 400, random_state=1)[0].round().clip(-2, 2)
    values = values.mask(np.random.default_rng(0).random(values.shape) < 0.1)
    whole = cq.CorEx(7).fit(values)

    counts, blocks = [], table.LevelTable.blocks
    monkeypatch.setattr(table, "_BLOCK_NUMBERS", 500)
    monkeypatch.setattr(
        table.LevelTable, "blocks", lambda *a: counts.append(len(found := blocks(*a))) or found
    )
    split = cq.CorEx(7).fit(values)
    assert max(counts) > 2
    pd.testing.assert_frame_equal(split.loadings(), whole.loadings(), atol=1e-5)
    np.testing.assert_allclose(split.mis_, whole.mis_, atol=1e-6)
