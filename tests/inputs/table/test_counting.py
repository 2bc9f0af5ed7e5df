import numpy as np
import pandas as pd
import pytest

from corexq.inputs.sources import open_source
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.counting import count_values


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("answers", "shares"),
    [
        ([-2, 0, 1, 9], None),
        ([-128, 9, 127], None),
        ([1, 9, 300], None),
        ([0, 1, 9], [0.96, 0.02, 0.02]),
        ([1.0, 2.0, 9.0, np.nan], None),
        ([0.5, 1.0, 9.0, np.nan], None),
    ],
)
def test_counts_match_a_plain_tally(answers, shares, weighted, order):
    rng = np.random.default_rng(0)
    values = np.asarray(rng.choice(answers, (400, 6), p=shares), order=order)
    values[:, 2] *= 50
    weights = rng.uniform(1, 3, 400) if weighted else np.ones(400)
    chunks = open_source(values, weights).chunks
    counted = count_values(chunks, Cells(range(6), [9]), np.arange(6), []).numbers

    cells = pd.DataFrame(values).assign(weight=weights).melt("weight").query("value != 9")
    expected = cells.groupby(["variable", "value"])["weight"].sum()
    assert list(zip(counted.column, counted.value, strict=True)) == expected.index.tolist()
    np.testing.assert_allclose(counted.weight, expected)
