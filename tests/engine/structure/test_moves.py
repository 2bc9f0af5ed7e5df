"""Each repair, from a start that is wrong on purpose."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from corexq.datasets import hierarchy
from corexq.engine.discrete.affinity import affinity
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.start import Groups
from corexq.engine.structure.assignment import reassign_by_affinity
from corexq.engine.structure.moves import repaired

TRUTH = np.repeat(np.arange(4), 6)


def fit_from(table, parents):
    members = torch.tensor(np.asarray(parents)[:, None] == np.arange(max(parents) + 1))
    classes = Groups.of(table, members, table.ordinal_scores).params(table, 3)
    return DiscreteFit.of(table, classes, lambda: None, max_iter=15)


@pytest.fixture
def table(table_of):
    frame = hierarchy((4, 2), n_rows=1500, coupling=0.6)[0]
    return table_of(np.digitize(frame, [-1.2, -0.4, 0.4, 1.2]) + 1)


@pytest.mark.parametrize(
    "start",
    [
        pytest.param([0] * 12 + [1] * 6 + [2] * 6, id="merged"),
        pytest.param([0] * 6 + [1] * 6 + [2] * 6 + [-1] * 6, id="missed"),
        pytest.param([0] * 12 + [1] * 3 + [2] * 3 + [3] * 6, id="merged and split"),
        pytest.param([0] * 3 + [1] * 3 + [2] * 6 + [3] * 6 + [-1] * 6, id="split and missed"),
    ],
)
def test_a_wrong_structure_is_repaired(table, start):
    fit = fit_from(table, start)
    mended = DiscreteFit.of(table, repaired(fit, 4, seed=0), lambda: None)
    assert adjusted_rand_score(TRUTH, mended.parents) == 1
    assert mended.tc > fit.tc


def test_the_right_structure_is_left_alone(table):
    assert repaired(fit_from(table, TRUTH), 8, seed=0) is None


def test_misplaced_columns_move(table):
    start = TRUTH.copy()
    start[[0, 7, 13]] = [1, 3, -1]
    np.testing.assert_array_equal(reassign_by_affinity(fit_from(table, start)).parents, TRUTH)


@pytest.mark.parametrize("skipping", [0.0, 0.7])
def test_p_values_of_noise_are_valid_even_inside_a_group(table_of, skipping):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 408))
    values[:, :8] += 2 * rng.normal(size=(2000, 1))
    levels = np.digitize(values, [-0.5, 0.5]) + 1
    levels[rng.random(2000) < skipping] = 0
    table = table_of(levels)
    fit = fit_from(table, [0] * 108 + [-1] * 300)
    p_values = affinity(table, fit.edges, fit.counts).p_values(torch.zeros(408, 1).long()).numpy()
    assert p_values[:8].max() < 1e-10
    assert (p_values[108:] < 0.05).mean() < 0.09
    assert (p_values[8:108] < 0.01).mean() < 0.1
    assert (p_values[8:] < 0.5).mean() > 0.2
