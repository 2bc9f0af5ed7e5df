"""Who gets threads, and that the caller's settings come back."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import corexq as cq
from corexq.stream.rows import Rows
from corexq.stream.threads import allowed_threads, sparing_threads, threads_for


def settings():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return torch.get_num_threads(), set(blas)


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    with threadpool_limits(2, "blas"):
        torch.set_num_threads(2)
        yield
    torch.set_num_threads(before)


def test_only_large_products_get_the_callers_threads():
    with sparing_threads():
        with threads_for(1e6):
            assert settings() == (1, {1})
        with threads_for(1e10):
            assert torch.get_num_threads() == 2
        assert torch.get_num_threads() == 1
    assert settings() == (2, {2})


def test_settings_survive_an_error_and_calls_that_overlap():
    with pytest.raises(KeyError), sparing_threads():
        raise KeyError
    both_inside = threading.Barrier(2)

    @sparing_threads()
    def call(_):
        both_inside.wait(10)
        return torch.get_num_threads()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, range(2))) == [1, 1]
    assert settings() == (2, {2})


def test_batches_run_side_by_side_and_add_up_in_order():
    side_by_side = threading.Barrier(2)

    def listed(part):
        side_by_side.wait(10)
        return [part]

    assert Rows.of(*range(6)).sum(listed) == list(range(6))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, spy: cq.mutual_information(x["a"], x["b"], estimator=spy),
        lambda x, spy: cq.total_correlation(x, estimator=spy),
        lambda x, spy: cq.pairwise_mutual_information(x, estimator=spy),
        lambda x, spy: cq.transfer_entropy(x["a"], x["b"], n_shuffles=2, estimator=spy),
        lambda x, spy: cq.influence_network(x, estimator=spy),
    ],
)
def test_estimators_keep_threads_for_their_searches_alone(call):
    seen = []

    class Spy(cq.estimators.Gaussian):
        def measure(self, *args):
            seen.append((*settings(), allowed_threads()))
            return super().measure(*args)

        measure_pairs = cq.estimators.Estimator.measure_pairs

    call(pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"]), Spy())
    assert seen and all(inside == (1, {1}, 2) for inside in seen)
    assert settings() == (2, {2})


def test_torch_keeps_its_setting_if_it_is_first_imported_inside_a_call():
    program = """
from corexq.stream.threads import sparing_threads, threads_for
with sparing_threads():
    import torch
    torch.set_num_threads(3)
    with threads_for(0):
        print(torch.get_num_threads())
print(torch.get_num_threads())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "3"], done.stderr
