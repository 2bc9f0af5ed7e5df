"""What a back end costs: against the default, and as the table gets wider.

python examples/benchmarks/backends.py
"""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import corexq as cq
from corexq.datasets import curves, gaussian_groups

ESTIMATORS = ("gaussian", "plugin", "ksg", "lnc", "nce", "nes")
N_ROWS = 300


def timed(table: tuple[np.ndarray, np.ndarray], estimator: str | None) -> tuple[float, float]:
    """The CPU seconds of a fit to the columns in a random order, and its ARI."""
    values, groups = table
    order = np.random.default_rng(0).permutation(len(groups))
    start = time.process_time()
    model = cq.CorEx(mi_estimator=estimator).fit(np.asarray(values)[:, order])
    return time.process_time() - start, adjusted_rand_score(groups[order], model.groups_)


def larger_groups(n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    return gaussian_groups(5, n_columns // 5, N_ROWS, signal=1.5)


def more_groups(n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    return gaussian_groups(n_columns // 10, 10, N_ROWS, signal=1.5)


def curves_in_noise(n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    frame, groups = curves(N_ROWS)
    noise = np.random.default_rng(1).standard_normal((N_ROWS, n_columns - len(groups)))
    return np.hstack([frame, noise]), np.concatenate([groups, np.full(noise.shape[1], -1)])


def against_default() -> pd.DataFrame:
    table = curves(1000)
    timed(table, None)  # the first fit pays for imports
    results = {name or "default": timed(table, name) for name in (None, *ESTIMATORS)}
    frame = pd.DataFrame(results, index=["CPU seconds", "ARI"]).T
    return frame.assign(ratio=frame["CPU seconds"] / results["default"][0])


def against_width() -> pd.DataFrame:
    results = {
        table.__name__.replace("_", " "): [*timed(table(100), "ksg"), *timed(table(1000), "ksg")]
        for table in (larger_groups, more_groups, curves_in_noise)
    }
    frame = pd.DataFrame(results, index=["s, 100", "ARI, 100", "s, 1,000", "ARI, 1,000"]).T
    return frame.assign(ratio=frame["s, 1,000"] / frame["s, 100"])


def main() -> None:
    print("Curves, 1,000 rows and 24 columns")
    print(against_default().round(2).to_string(), flush=True)
    print(f'\n"ksg" on 100 and on 1,000 columns of {N_ROWS} rows')
    print(against_width().round(2).to_string())


if __name__ == "__main__":
    main()
