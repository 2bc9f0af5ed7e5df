"""The same fit from memory, from disk and on a Dask cluster."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
import torch

import corexq as cq
from corexq.datasets import hierarchy
from corexq.files.parquet import ParquetRows


@pytest.fixture(scope="module")
def table():
    frame = hierarchy((4, 1), 4, 12_000)[0]
    frame.iloc[:, :8] = frame.iloc[:, :8].round().clip(-2, 2)
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)


@pytest.fixture(scope="module")
def worded(table):
    return table.assign(g0_0=table["g0_0"].map(dict(zip(range(-2, 3), "vwxyz", strict=True))))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        yield client


def assert_same(tree, expected):
    assert len(tree.layers_) == len(expected.layers_) == 2
    for layer, other in zip(tree.layers_, expected.layers_, strict=True):
        np.testing.assert_array_equal(layer.groups_, other.groups_)
        assert layer.tc_ == pytest.approx(other.tc_, rel=1e-3)


def test_a_memory_map_in_small_chunks_that_are_never_cached(table, tmp_path, monkeypatch):
    expected = cq.CorExTree((4, 1)).fit(table.to_numpy())
    np.save(tmp_path / "table.npy", table.to_numpy())
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    monkeypatch.setattr("corexq.inputs.sources._CHUNK_CELLS", 50_000)
    monkeypatch.setattr("corexq.inputs.sources._DISK_BUDGET", 0)
    monkeypatch.setattr("corexq.stream.batch._MAX_BATCH_ENTRIES", 1)
    tree = cq.CorExTree((4, 1)).fit(mapped)
    assert_same(tree, expected)
    np.testing.assert_allclose(tree.transform(mapped), expected.transform(mapped), atol=1e-2)


def test_a_folder_of_parquet_files_with_a_weight_column(worded, tmp_path):
    weighted = worded.assign(count=np.arange(len(worded)) % 3, spare=1.0)
    for part in range(3):
        weighted.iloc[part * 4000 :][:4000].to_parquet(
            tmp_path / f"{part}.parquet", row_group_size=1500
        )
    expected = cq.CorExTree().fit(worded, sample_weight=weighted["count"])
    rows = ParquetRows(tmp_path, [*worded.columns, "count"])
    tree = cq.CorExTree().fit(rows, sample_weight="count")
    assert_same(tree, expected)
    np.testing.assert_allclose(tree.transform(rows), expected.transform(worded), atol=1e-2)
    with pytest.warns(UserWarning, match="spare"):
        assert cq.CorEx(4).fit(str(tmp_path)).n_factors_ == 4


def test_a_path_that_is_not_parquet_is_refused(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="read_table"):
        cq.CorEx().fit(tmp_path / "table.csv")
    with pytest.raises(FileNotFoundError, match="absent"):
        cq.CorEx().fit(tmp_path / "absent")


def test_a_dask_frame_gives_the_same_tree_and_lazy_scores(client, worded):
    import dask.dataframe as dd

    expected = cq.CorExTree((4, 1)).fit(worded)
    parts = [worded[:0], worded[:5000], worded[5000:]]
    frame = dd.concat([dd.from_pandas(part, npartitions=1) for part in parts])
    tree = cq.CorExTree((4, 1)).fit(frame)
    assert_same(tree, expected)
    scores = tree.transform(frame, level="all")
    assert hasattr(scores, "dask")
    errors = abs(scores.compute() - expected.transform(worded, level="all"))
    assert errors[:, :4].max() < 1e-2
    # Rounding can end EM a step apart, which moves a row that lies between two states.
    assert (errors[:, 4] > 0.05).mean() < 0.01


def test_a_fit_survives_a_killed_worker(client, table, monkeypatch):
    import dask.array as da

    from corexq.engine.tables.states import rows

    expected = cq.CorExTree((4, 1)).fit(table.to_numpy())
    go_on, victims = rows.sample, [max(client.run(os.getpid).values())]

    def kill_then_go_on(*args):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return go_on(*args)

    monkeypatch.setattr(rows, "sample", kill_then_go_on)
    assert_same(
        cq.CorExTree((4, 1)).fit(da.from_array(table.to_numpy(), chunks=(3000, 5))), expected
    )
    assert not victims


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_same_tree(worded):
    expected, tree = (cq.CorExTree(device=device).fit(worded) for device in ("cpu", "cuda"))
    assert_same(tree, expected)
    np.testing.assert_allclose(tree.transform(worded), expected.transform(worded), atol=1e-2)
    np.testing.assert_allclose(
        tree.layers_[0].surprise(worded), expected.layers_[0].surprise(worded), atol=1e-2
    )


@pytest.mark.parametrize("group_rows", [7, 1000, 90_000])
def test_row_groups_of_any_length_give_each_row_once(group_rows, tmp_path):
    table = pd.DataFrame({"place": np.arange(70_000 if group_rows > 7 else 3000)})
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=group_rows)
    assert pd.concat(cq.ParquetRows(tmp_path / "rows.parquet")).equals(table)
