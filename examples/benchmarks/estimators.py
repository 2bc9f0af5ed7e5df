"""Speed of the neighbour estimators against scikit-learn's `mutual_info_regression`.

Run with OMP_NUM_THREADS=1. Each time is the least processor time of three alternating runs.
"""

import time
from collections.abc import Callable

import numpy as np
from sklearn.feature_selection import mutual_info_regression

import corexq as cq
from corexq.estimators.samplers import correlated_gaussians


def least_seconds(*calls: Callable[[], object]) -> list[float]:
    """The least processor time of each call."""
    seconds = np.empty((3, len(calls)))
    for run, index in np.ndindex(seconds.shape):
        start = time.process_time()
        calls[index]()
        seconds[run, index] = time.process_time() - start
    return seconds.min(axis=0).tolist()


def main() -> None:
    x, y, _ = correlated_gaussians(100_000, 0.6)
    peer, ksg, lnc = least_seconds(
        lambda: mutual_info_regression(x, y[:, 0], random_state=0),
        lambda: cq.mutual_information(x, y, estimator="ksg"),
        lambda: cq.mutual_information(x, y, estimator="lnc"),
    )
    table = np.hstack(correlated_gaussians(2000, 0.6, n_columns=15)[:2])
    peer_pairs, pairs = least_seconds(
        # Each pair once, as corexq does it.
        lambda: [mutual_info_regression(table[:, :i], table[:, i]) for i in range(1, 30)],
        lambda: cq.pairwise_mutual_information(table),
    )
    rows = [
        ("KSG, 100,000 scalar pairs", ksg, peer),
        ("LNC, 100,000 scalar pairs", lnc, peer),
        ("KSG, all pairs of 30 columns, 2,000 rows", pairs, peer_pairs),
    ]
    print(f"{'':42}{'corexq':>9}{'scikit-learn KSG':>18}{'times as fast':>15}")
    for case, ours, theirs in rows:
        print(f"{case:42}{ours:8.2f}s{theirs:17.2f}s{theirs / ours:15.1f}")


if __name__ == "__main__":
    main()
