import pytest


def test_tasks_never_change_the_parameters_that_workers_pass_around():
    dask = pytest.importorskip("dask")
    from corexq.stream.dask_rows import DaskRows

    def counted(part, cache):
        cache.append(part)
        return part

    cache = []
    rows = DaskRows([dask.delayed(list)(parts) for parts in ([1, 2], [], [4])])
    assert rows.sum(counted, cache) == 7
    assert cache == []
