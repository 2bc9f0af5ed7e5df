import numpy as np
import pytest

from corexq.engine.topics.held_out import HeldOut, choose_size


@pytest.mark.parametrize("peak", [1, 3, 8, 13])
def test_the_peak_of_a_known_curve_is_found_in_few_fits(peak):
    asked = []

    def attempt(size):
        asked.append(size)
        held_out = min(size, peak) - 0.2 * max(size - peak, 0)
        return HeldOut(np.ones(size), np.full(100, held_out), np.ones(100))

    chosen, curve = choose_size([attempt], limit=60)
    assert chosen == peak
    assert curve.query("chosen")["n_factors"].tolist() == [peak]
    assert len(asked) <= 9
