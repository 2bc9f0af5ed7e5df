import numpy as np
import pytest
from scipy import sparse

from corexq.analysis.coherence import co_occurrence, npmi, short_text_coherence


def coherence(rows, weights=None):
    rows = np.array(rows)
    weights = np.ones(len(rows)) if weights is None else np.array(weights, float)
    (together,) = co_occurrence(sparse.csr_array(rows), weights, [np.arange(rows.shape[1])])
    return npmi(together, weights.sum())


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1, 1], [0, 0]], 1),
        ([[1, 1], [1, 1]], 1),
        ([[1, 0], [0, 1]], -1),
        ([[1, 1], [1, 0], [0, 1], [0, 0]], 0),
        ([[3, 1], [1, 0], [0, 0], [0, 0]], np.log(2) / np.log(4)),
        ([[1, 1, 0], [0, 0, 1]], -1 / 3),
    ],
)
def test_closed_forms(rows, expected):
    assert coherence(rows) == pytest.approx(expected)


def test_weights_are_frequencies():
    rows = [[1, 1], [1, 0], [0, 0]]
    assert coherence(rows, [1, 1, 2]) == pytest.approx(coherence([*rows, [0, 0]]))


def test_one_word_has_no_coherence():
    assert np.isnan(coherence([[1], [0]]))


def test_short_texts_rank_a_clean_topic_above_a_few_copies_and_above_chance():
    def score(rows, weights):
        (together,) = co_occurrence(
            sparse.csr_array(rows), np.array(weights, float), [np.arange(4)]
        )
        return short_text_coherence(together, sum(weights)), npmi(together, sum(weights))

    synonyms = score([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1], [0] * 4], [40, 40, 40, 7880])
    copies = score([[1] * 4, [0] * 4], [4, 7996])
    chance = score(list(np.ndindex(2, 2, 2, 2)), [500] * 16)
    assert synonyms[1] < 0 < copies[1]
    assert synonyms[0] > 2 * copies[0] > chance[0] == pytest.approx(0)
