"""LinearCorEx beside PyPI's linearcorex and Ledoit-Wolf, on wide, short, weak planted groups.

    python examples/benchmarks/linear.py [N_COLUMNS ...]

There are 300 rows and 32 independent factors; a column is sqrt(0.1) times its factor plus unit
noise. linearcorex (the `bench` extra) takes minutes on the wider table.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from linearcorex import Corex
from scipy.stats import Covariance, multivariate_normal
from sklearn.covariance import LedoitWolf
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import corexq as cq

N_FACTORS = 32
N_ROWS = 300
N_HELD_OUT = 1000
MAX_COVARIANCE_COLUMNS = 2048


def timed(fit: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """The fitted model, and the median CPU seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        model = fit()
        seconds.append(time.process_time() - start)
    return model, float(np.median(seconds))


def likelihood_gain(covariance: np.ndarray, training: np.ndarray, held_out: np.ndarray) -> float:
    """Held-out nats per row, above a model of independent columns."""
    joint, apart = (
        multivariate_normal(training.mean(0), Covariance.from_cholesky(root)).logpdf(held_out)
        for root in (np.linalg.cholesky(covariance), np.diag(training.std(0)))
    )
    return float(np.mean(joint - apart))


def compare(n_columns: int) -> pd.DataFrame:
    table, groups = cq.datasets.gaussian_groups(
        N_FACTORS, n_columns // N_FACTORS, N_ROWS + N_HELD_OUT, signal=0.1**0.5
    )
    training, held_out = np.split(table.to_numpy(), [N_ROWS])
    ours, our_time = timed(lambda: cq.LinearCorEx(N_FACTORS).fit(training), repeats=3)
    peer, peer_time = timed(lambda: Corex(N_FACTORS, seed=0).fit(training))
    rows = {
        "LinearCorEx": {"time": 1.0, "ARI": adjusted_rand_score(groups, ours.groups_)},
        "linearcorex": {
            "time": peer_time / our_time,
            "ARI": adjusted_rand_score(groups, peer.clusters()),
        },
    }
    if n_columns <= MAX_COVARIANCE_COLUMNS:
        shrunk, shrunk_time = timed(lambda: LedoitWolf(store_precision=False).fit(training))
        rows["Ledoit-Wolf"] = {"time": shrunk_time / our_time}
        covariances = ours.get_covariance(), peer.get_covariance(), shrunk.covariance_
        for row, covariance in zip(rows.values(), covariances, strict=True):
            row["held-out gain"] = likelihood_gain(covariance.astype(float), training, held_out)
    return pd.DataFrame(rows).T


def main(widths: Sequence[int] = (1024, 8192)) -> None:
    """Print each method's time relative to LinearCorEx, its ARI and its covariance's likelihood."""
    cq.LinearCorEx(2).fit(cq.datasets.gaussian_groups(2)[0])  # so that no import is timed
    with threadpool_limits(1):
        table = pd.concat({width: compare(width) for width in widths}, names=["columns", "method"])
    print(table.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Benchmark LinearCorEx.")
    parser.add_argument("widths", nargs="*", type=int, default=[1024, 8192])
    main(parser.parse_args().widths)
