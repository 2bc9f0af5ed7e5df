import numpy as np
import pytest

import corexq as cq


def driven(seed, power, coupling=0.0, n_steps=500, n_drivers=5):
    """The source follows the drivers at once, and the target a step later."""
    rng = np.random.default_rng(seed)
    drivers = rng.normal(size=(n_steps, n_drivers))
    source, target = (drivers**power).sum(axis=1) + rng.normal(size=(2, n_steps))
    return source, np.roll(target + coupling * source, 1), drivers


@pytest.mark.parametrize("power", [1, 2])
def test_given_drivers_are_not_taken_for_influence(power):
    def test(seed, coupling):
        source, target, drivers = driven(seed, power, coupling)
        return cq.transfer_entropy(source, target, n_shuffles=19, given=drivers)

    assert np.mean([test(seed, 0).p_value for seed in range(5)]) > 0.3
    real = [test(seed, 0.6) for seed in range(4)]
    assert {result.p_value for result in real} == {0.05}
    assert np.mean(list(map(float, real))) == pytest.approx(np.log(1 + 0.6**2) / 2, abs=0.05)


@pytest.mark.parametrize("coupling", [0, 0.8])
def test_a_network_given_its_drivers(coupling):
    source, target, drivers = driven(1, 2, coupling)
    network = cq.influence_network({"A": source, "B": target}, n_shuffles=40, given=drivers)
    assert list(network.edges.source) == (["A"] if coupling else [])
    assert set(network.untestable) == {""}


def test_too_many_drivers_give_a_reason_and_no_p_value():
    source, target, drivers = driven(0, 1, n_steps=60, n_drivers=30)
    result = cq.transfer_entropy(source, target, given=drivers)
    assert result.p_value is None and "too few" in result.untestable and "no test" in repr(result)
    network = cq.influence_network({"A": source, "B": target}, given=drivers)
    assert network.p_value.isna().all() and network.value.notna().all() and network.edges.empty
    assert network.untestable.str.contains("too few").all()
