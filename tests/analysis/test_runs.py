from itertools import groupby

import numpy as np
import pytest

from corexq.fitted.runs import longest_runs


@pytest.mark.parametrize("n_columns", [1, 2, 7, 64, 255, 256, 600])
def test_the_longest_run_is_that_of_a_plain_count(n_columns):
    rng = np.random.default_rng(n_columns)
    changes = rng.random((200, n_columns)) < rng.random((200, 1)) ** 4
    answers = (changes.cumsum(1) % 5).astype(float)
    answers[rng.random(answers.shape) < 0.002] = answers[0] = np.nan
    counted = [
        max((len(list(run)) for answer, run in groupby(row) if not np.isnan(answer)), default=0)
        for row in answers.tolist()
    ]
    assert longest_runs(answers).tolist() == counted
