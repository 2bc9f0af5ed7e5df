import numpy as np
from scipy.stats import norm

from corexq.inputs.table.margins import Margins
from corexq.inputs.table.profiling import Profile


def margins_of(table):
    columns = (np.unique(column, return_counts=True) for column in table.T)
    return Margins.of([Profile("continuous", counts * 1.0, values) for values, counts in columns])


def test_curves_are_interpolation_and_invert():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.lognormal(size=900), rng.integers(1, 6, 900), rng.random(900)])
    margins = margins_of(table)[0]
    cells = rng.uniform(-1, 7, (20_000, 3))
    cells[::7, 1] = np.nan
    scores = margins.to_scores(cells)
    for c in range(3):
        expected = np.interp(cells[:, c], margins.values[:, c], margins.scores[:, c])
        np.testing.assert_allclose(scores[:, c], expected, atol=1e-12)
    inside = cells.clip(margins.values[0], margins.values[-1])
    np.testing.assert_allclose(margins.to_values(scores), inside, atol=1e-12)


def test_tied_values_get_their_middle_rank():
    table = np.repeat([[0.0], [1], [5]], [50, 30, 20], axis=0)
    scores = margins_of(table)[0].to_scores(np.array([[0.0], [1], [5]]))
    np.testing.assert_allclose(scores[:, 0], norm.ppf([0.25, 0.65, 0.9]))


def test_a_wild_value_is_fenced_off_but_a_rare_flag_is_not():
    table = np.column_stack([np.random.default_rng(0).standard_normal(200), np.zeros(200)])
    table[0] = 1e9, 1
    margins, fences = margins_of(table)
    assert margins.values[-1, 0] == table[1:, 0].max() < fences[1, 0] < 1e9
    assert margins.values[-1, 1] == 1 < fences[1, 1]
