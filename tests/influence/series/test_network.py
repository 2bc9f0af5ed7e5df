from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

import corexq as cq
from corexq.influence import events_to_series


def pairs(table):
    return set(zip(table.source, table.target, strict=True))


def echo(series, rng, delay=1, noise=0.1):
    return np.roll(series, delay) ^ (rng.random(len(series)) < noise)


@pytest.fixture(scope="module")
def chain():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=1500)
    b = echo(a, rng)
    return pd.DataFrame({"A": a, "B": b, "C": echo(b, rng), "D": rng.integers(2, size=1500)})


def test_a_planted_network_of_events():
    rng = np.random.default_rng(1)
    planted = {(int(rng.integers(user)), user) for user in range(1, 20)}
    times = [rng.uniform(0, 2000, 160) for _ in range(20)]
    for source, target in sorted(planted, key=lambda edge: edge[1]):
        answered = times[source][rng.random(len(times[source])) < 0.5]
        times[target] = np.r_[times[target], answered + rng.exponential(1, len(answered))]
    log = pd.DataFrame([(u, t) for u in range(20) for t in times[u]], columns=["user", "timestamp"])
    network = cq.influence_network(events_to_series(log))
    found = pairs(network.edges)
    assert len(network) == 380
    assert len(found & planted) >= 0.9 * max(len(found), len(planted))


def test_a_lone_edge_gets_the_surrogates_that_it_needs():
    series = np.random.default_rng(2).integers(2, size=(300, 8))
    series[:, 1] = np.roll(series[:, 0], 1)
    network = cq.influence_network(series)
    assert pairs(network.edges) == {(0, 1)}
    assert network.p_value[0] < 0.05 / 56
    assert network.n_shuffles.median() < 30


def test_a_shared_day_makes_no_network():
    rate = 0.3 + 0.28 * np.sin(np.arange(1200) * 2 * np.pi / 24)
    network = cq.influence_network(np.random.default_rng(3).random((1200, 6)) < rate[:, None])
    assert network.value.min() > 0.003
    assert network.edges.empty


def test_pruning_removes_the_shortcut_in_a_chain(chain):
    direct = {("A", "B"), ("B", "C")}
    assert pairs(cq.influence_network(chain, 2, prune=False).edges) == {*direct, ("A", "C")}
    pruned = cq.influence_network(chain, 2)
    assert pairs(pruned.edges) == direct
    assert pairs(pruned[pruned.indirect]) == {("A", "C")}
    assert pruned[pruned.indirect].explained_by.item() == ("B",)
    assert "dashed" in pruned.draw().source


def test_pruning_a_chain_that_is_quicker_than_the_steps():
    rng = np.random.default_rng(7)
    delays = np.c_[rng.uniform(0, 3000, 400), rng.exponential(0.7, (400, 2))]
    times = pd.DataFrame(delays.cumsum(axis=1), columns=list("ABC"))
    log = times.melt(var_name="user", value_name="timestamp")
    network = cq.influence_network(events_to_series(log, 1), 2)
    assert pairs(network[network.indirect]) >= {("A", "C")}
    assert pairs(network.edges) == {("A", "B"), ("B", "C")}
    lone = rng.uniform(0, 3000, 60)  # events of A that C answers and B does not
    direct = pd.DataFrame({"user": ["A"] * 60 + ["C"] * 60, "timestamp": np.r_[lone, lone + 1]})
    both = events_to_series(pd.concat([log, direct]), 1)
    assert ("A", "C") in pairs(cq.influence_network(both, 2).edges)


def test_pruning_keeps_a_real_shortcut(chain):
    mixed = np.random.default_rng(4).random(1500) < 0.5
    series = chain.assign(C=np.where(mixed, chain.C, np.roll(chain.A, 1)))
    assert pairs(cq.influence_network(series, 2).edges) == {("A", "B"), ("B", "C"), ("A", "C")}


def test_pruning_keeps_a_chain_of_exact_copies(chain):
    series = {name: np.roll(chain.A, delay) for delay, name in enumerate("ABC")}
    assert pairs(cq.influence_network(series).edges) == {("A", "B"), ("B", "C")}


def test_pruning_continuous_series():
    a, b, c = np.random.default_rng(5).normal(size=(3, 600))
    b += np.roll(a, 1)
    c += np.roll(b, 1)
    network = cq.influence_network({"A": a, "B": b, "C": c}, 2, estimator="gaussian")
    assert pairs(network.edges) == {("A", "B"), ("B", "C")}
    assert pairs(network[network.indirect]) == {("A", "C")}


def test_given_and_trials_can_name_columns(chain):
    frame = chain.assign(day=np.arange(1500) // 100)
    network = cq.influence_network(frame, 2, given="B", trials="day", prune=False)
    assert set(network.source) == {"A", "C", "D"}
    assert network.edges.empty
    assert set(network.n_rows) == {15 * 98}


def test_vector_series_and_pairs_that_never_overlap(chain):
    half = np.arange(1500) < 750
    series = {"AD": chain[["A", "D"]], "B": chain.B.where(half), "C": chain.C.where(~half)}
    network = cq.influence_network(series).set_index(["source", "target"])
    assert network.significant["AD", "B"]
    assert np.isnan(network.value["B", "C"]) and not network.significant["B", "C"]


def test_no_shuffles_gives_values_alone(chain):
    network = cq.influence_network(chain, n_shuffles=0).set_index(["source", "target"])
    assert network.p_value.isna().all()
    assert network.value["A", "B"] == pytest.approx(cq.transfer_entropy(chain.A, chain.B).value)


def test_each_pair_gets_the_q_value_of_its_own_p_value(chain):
    network = cq.influence_network(chain)
    assert network.q_value.to_numpy() == pytest.approx(false_discovery_control(network.p_value))


def test_names_stay_text_in_the_drawing(chain):
    names = ['<b>"a"</b>', "b:port\\N", "c & d", "<lone>"]
    drawing = cq.influence_network(chain.set_axis(names, axis=1)).draw({"c & d": "Cy & Di"})
    texts = set(ElementTree.fromstring(drawing.svg()).itertext())
    assert {*names[:2], "Cy & Di", "No edge drawn: <lone>"} <= texts
    assert len(drawing.edges) == 2
    assert "No significant" in cq.influence_network(chain[["A"]].assign(silent=0)).draw().svg()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame[["A"]], {}, "between 2 and"),
        (lambda frame: frame[["A", "A", "B"]], {}, "named 'A'"),
        (lambda frame: frame.assign(timestamp=1.5), {}, "events_to_series"),
        (lambda frame: frame, {"given": "Z"}, "'Z'"),
        (lambda frame: frame, {"fdr": 5}, "fdr"),
    ],
)
def test_errors_name_the_cause(chain, change, options, message):
    with pytest.raises(ValueError, match=message):
        cq.influence_network(change(chain), **options)
