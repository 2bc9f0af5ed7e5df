import functools
import itertools

import numpy as np
import pytest
import torch
from sklearn.metrics import mutual_info_score

from corexq.engine.em import run_em, run_guided_em
from corexq.engine.spectral import normal
from corexq.engine.tables.states.family import DiscreteFamily, DiscreteParams, Edges, information

PARENTS = np.array([0, 0, 1, 1, 0])


def random_classes(table, n_states=3):
    edges = Edges.of(table.layout, torch.tensor(PARENTS[:, None] == np.arange(2)))
    log_ratios = normal((len(edges.level), n_states), 1) * edges.slots.observed
    return DiscreteParams(edges, log_ratios, normal((2, n_states), 2).log_softmax(1))


@pytest.fixture
def levels():
    return np.random.default_rng(0).integers(0, 4, (60, 5))


@pytest.mark.parametrize("sparse_from", [0, 1_000])
@pytest.mark.parametrize("implicit", [0, 1, 3])
def test_one_pass_equals_the_formula_cell_by_cell(
    table_of, levels, implicit, sparse_from, monkeypatch
):
    monkeypatch.setattr("corexq.engine.tables.states.family._SPARSE", sparse_from)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(levels))
    table = table_of(levels, weights, n_batches=4, implicit=implicit)
    classes = random_classes(table)
    family = DiscreteFamily(classes.edges)
    sums = table.rows.sum(family.e_step, classes)

    ratios = classes.log_ratios.view(5, 4, 3).exp().numpy()
    tcs, counts = np.zeros(2), np.zeros((5, 4, 3))
    for (row, weight), factor in itertools.product(zip(levels, weights, strict=True), range(2)):
        answered = [c for c in range(5) if PARENTS[c] == factor and row[c]]
        joint = classes.log_priors[factor].exp().numpy() * ratios[answered, row[answered]].prod(0)
        tcs[factor] += weight * np.log(joint.sum())
        counts[answered, row[answered]] += weight * joint / joint.sum()
    np.testing.assert_allclose(sums.tcs, tcs, rtol=1e-4)
    np.testing.assert_allclose(family.counts(sums).view(5, 4, 3), counts, atol=1e-3)


def test_em_never_lowers_tc_and_stays_below_the_tables_own(table_of):
    rng = np.random.default_rng(0)
    hidden = rng.integers(1, 3, (3000, 2))[:, PARENTS]
    levels = np.where(rng.random(hidden.shape) < 0.15, 3 - hidden, hidden)
    table = table_of(levels)
    classes = random_classes(table, n_states=2)
    run = run_em(table.rows, DiscreteFamily(classes.edges), classes, 200, 1e-7)
    shares = np.unique(levels, axis=0, return_counts=True)[1] / len(levels)
    true_tc = float(table.entropy.sum()) + shares @ np.log(shares)
    assert run.converged
    assert np.diff(run.history[1:]).min() > -1e-5
    assert true_tc - 0.01 < run.history[-1] <= true_tc


def test_information_is_the_plug_in_mi(table_of, levels):
    table = table_of(levels[:, :1].clip(min=1))
    states = (levels[:, 0] + (levels[:, 1] == 0)) % 3
    counts = np.zeros((4, 3))
    np.add.at(counts, (levels[:, 0].clip(min=1), states), 1)
    expected = mutual_info_score(levels[:, 0].clip(min=1), states)
    assert float(information(table.layout, torch.tensor(counts))) == pytest.approx(expected)


@pytest.mark.parametrize("is_honest", [True, False])
def test_guided_em_reaches_the_same_optimum_whatever_its_sample(table_of, plant, is_honest):
    levels = plant(0.8 * (PARENTS[:, None] == np.arange(2)), 0, 20_000)[0].to_numpy()
    table, sample = (
        table_of(levels),
        table_of(levels[:5000] if is_honest else levels[:12] * 0 + levels.max(0)),
    )
    classes = random_classes(table, 2)
    family = DiscreteFamily(classes.edges)
    start = run_em(table.rows, family, classes, 8)
    plain = run_em(table.rows, family, start.params, 300, 1e-6)
    sums = functools.partial(sample.rows.sum, family.e_step)
    tolerance = 1e-6 if is_honest else 3e-7  # without a guide, a cycle is one short step
    guided = run_guided_em(table.rows, family, start, sums, 300, tolerance, lambda: None)
    assert guided.converged and guided.history[-1] > plain.history[-1] * (1 - 1e-4)
    assert (np.diff(guided.history[1:]) > -1e-6).all()
    assert not is_honest or len(guided.history) - 8 < len(plain.history) / 2
