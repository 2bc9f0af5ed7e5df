"""Who gets threads, and that the caller's settings come back."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from corexq.stream.rows import Rows
from corexq.stream.threads import sparing_threads, threads_for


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
