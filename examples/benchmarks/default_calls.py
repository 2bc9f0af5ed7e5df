"""The default calls where they are hardest: shared cores, wide and long tables, a cold start."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import Manager, get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from measuring import Row, apart, measured
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score as ari
from tables import ratings, warm_up

import corexq as cq
from corexq.inputs.table import pilot

PLANTED = np.arange(50) // 10


def wall_seconds(job: str, together: Any) -> float:
    small, long = ratings(3_000, 25, 5)[0], ratings(1_000_000 if job == "long" else 100, 50, 5)[0]
    texts = [f"w{n % 9} w{n % 9 + 9} v{n % 997} u{n % 9}x{n % 5}" for n in range(5_000)]
    pairs = np.random.default_rng(0).normal(size=(2, 1000, 6)).cumsum(0)
    call = {
        "CorExTree": lambda: cq.CorExTree().fit(small),
        "LinearCorEx": lambda: cq.LinearCorEx().fit(small),
        "long": lambda: cq.CorEx(5).fit(long),
        "TopicModel": lambda: cq.TopicModel(9).fit(texts),
        "mutual_information": lambda: cq.mutual_information(*pairs),
    }[job]
    call()
    together.wait()
    start = time.perf_counter()
    for _ in range(3):
        call()
    return (time.perf_counter() - start) / 3


def shared_cores() -> Iterator[Row]:
    """Wall seconds with default threads: a fit alone, and one for each core at once."""
    default = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    n_cores = len(os.sched_getaffinity(0))

    def slowest(job: str, count: int, environment: dict[str, str]) -> float:
        with (
            patch.dict(os.environ, environment, clear=True),
            Manager() as manager,
            ProcessPoolExecutor(count, get_context("spawn")) as pool,
        ):
            return max(pool.map(wall_seconds, [job] * count, [manager.Barrier(count)] * count))

    for job in ("CorExTree", "LinearCorEx", "long", "TopicModel", "mutual_information"):
        alone, shared = slowest(job, 1, default), slowest(job, n_cores, default)
        single = slowest(job, 1, dict(os.environ))
        yield {
            "job": job,
            "one thread": single,
            "alone": alone,
            "shared": shared,
            "x": shared / alone,
        }


def on_shape(model: str, size: int | str, shape: tuple[int, int, int]) -> Row:
    table, groups = ratings(*shape)
    warm_up()
    fitted, cost = measured(lambda: getattr(cq, model)(size).fit(table), 3)
    return {"model": model, "size": size, "shape": shape, "ARI": ari(groups, fitted.groups_)} | {
        "seconds": cost.seconds
    }


def wide() -> Iterator[Row]:
    """Four times the columns and factors, and choosing the size of 20,000 columns."""
    for model in ("CorEx", "LinearCorEx"):
        for first, second in (
            ((50, (500, 500, 50)), (200, (500, 2_000, 200))),
            ((10, (200, 20_000, 10)), ("auto", (200, 20_000, 10))),
        ):
            yield (before := apart(on_shape, model, *first))
            after = apart(on_shape, model, *second)
            yield after | {"x": after["seconds"] / before["seconds"]}


def write_parquet(folder: str, millions: int) -> None:
    for part in range(millions):
        frame = pd.DataFrame(ratings(1_000_000, 50, 5, seed=part)[0]).add_prefix("item")
        frame.to_parquet(Path(folder) / f"{part}.parquet")


def on_parquet(method: str, folder: str) -> Row:
    warm_up()
    if method == "FactorAnalysis":
        values = pd.read_parquet(folder).to_numpy(float)
        values = (values - values.mean(0)) / values.std(0)
        cost = measured(lambda: FactorAnalysis(5, rotation="varimax").fit(values))[1]
        return {"method": method, **cost._asdict()}
    if method == "CorEx, no pilot":
        pilot.PILOT_ROWS = pilot.PILOT_CELLS = 10**12
    fitted, cost = measured(lambda: getattr(cq, method.split(",")[0])(5).fit(folder))
    return {"method": method, **cost._asdict(), "ARI": ari(PLANTED, fitted.groups_)} | {
        "TC x 1000": 1000 * fitted.tc_
    }


def parquet() -> Iterator[Row]:
    """2 and 10 million rows of 50 planted ratings, from Parquet. The peer has them in memory."""
    for millions, methods in (
        (2, ("FactorAnalysis", "CorEx", "CorEx, no pilot", "LinearCorEx")),
        (10, ("CorEx", "LinearCorEx")),
    ):
        with tempfile.TemporaryDirectory() as folder:
            write_parquet(folder, millions)
            yield from ({"millions": millions} | apart(on_parquet, m, folder) for m in methods)


def on_dask() -> Iterator[Row]:
    """Wall seconds for 10 and 100 million such rows on two workers. Files are read repeatedly."""
    import dask.dataframe as dd
    from distributed import Client

    with (
        tempfile.TemporaryDirectory() as folder,
        Client(n_workers=2, threads_per_worker=1, dashboard_address=None),
    ):
        write_parquet(folder, 10)
        cq.CorEx(5).fit(dd.read_parquet(f"{folder}/0.parquet"))
        for millions in (10, 100):
            for part in range(10, millions):
                os.link(f"{folder}/{part % 10}.parquet", f"{folder}/{part}.parquet")
            start = time.perf_counter()
            groups = cq.CorEx(5).fit(dd.read_parquet(folder)).groups_
            seconds = time.perf_counter() - start
            yield {"millions": millions, "seconds": seconds, "ARI": ari(PLANTED, groups)}


def cold_start() -> Iterator[Row]:
    """Wall seconds of new processes, the least of five."""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(ratings(300, 50, 5)[0]).add_prefix("q").to_csv(f"{folder}/a.csv", index=False)
        commands = {
            "imports": ["-c", "import torch, pandas, sklearn"],
            "corexq tree, 300 x 50": ["-m", "corexq", "tree", "a.csv", "--out", "out"],
            "corexq apply": [
                "-m",
                "corexq",
                "apply",
                "out/model.corexq",
                "a.csv",
                "--out",
                "b.csv",
            ],
            "a wrong file name": ["-m", "corexq", "tree", "b.xlsx", "--out", "out"],
        }
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        for name, command in list(commands.items()) * 5:
            start = time.perf_counter()
            done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True)
            seconds[name].append(time.perf_counter() - start)
            assert done.returncode == ("wrong" in name), done.stderr
    for name, times in seconds.items():
        yield {"command": name, "seconds": min(times), "x": min(times) / min(seconds["imports"])}


SECTIONS = (shared_cores, wide, parquet, on_dask, cold_start)
