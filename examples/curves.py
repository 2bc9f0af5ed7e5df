"""Groups tied by curves: each back end beside the default and factor analysis.

python examples/curves.py --rows 300 --seeds 5 --estimators ksg lnc
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import corexq as cq
from corexq.datasets import curves

# From training rows and new ones: each column's group, and the new rows' scores.
Method = Callable[[pd.DataFrame, pd.DataFrame], tuple[np.ndarray, np.ndarray]]
N_NEW = 1000


def factor_analysis(frame: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each column's largest varimax loading. Unlike CorEx, it is told that there are 4 factors."""
    fitted = FactorAnalysis(4, rotation="varimax", random_state=0).fit(scale(frame))
    return np.abs(fitted.components_).argmax(0), fitted.transform(scale(new))


def corex(
    frame: pd.DataFrame, new: pd.DataFrame, estimator: str | None
) -> tuple[np.ndarray, np.ndarray]:
    layer = cq.CorEx(mi_estimator=estimator).fit(frame)
    return layer.groups_, layer.transform(new)


def agreement(method: Method, n_rows: int, seed: int) -> tuple[float, float]:
    """The adjusted Rand index of the groups found, with the columns in a random order, and the
    least share of a hidden variable that a line in its best score explains on new rows.
    """
    frame, groups, hidden = curves(n_rows + N_NEW, seed, return_hidden=True)
    order = np.random.default_rng(seed).permutation(len(groups))
    found, scores = method(frame.iloc[:n_rows, order], frame.iloc[n_rows:, order])
    shares = np.corrcoef(hidden[n_rows:].T, scores.T)[:4, 4:] ** 2
    return adjusted_rand_score(groups[order], found), shares.max(1, initial=0).min()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--estimators", nargs="+", default=["gaussian", "plugin", "ksg", "lnc", "nce", "nes"]
    )
    options = parser.parse_args()
    methods = {"factor analysis": factor_analysis, "default": partial(corex, estimator=None)}
    methods |= {name: partial(corex, estimator=name) for name in options.estimators}
    print(f"{str(options.rows) + ' rows':<18}{'ARI':>6}{'worst':>7}{'R^2':>7}{'worst':>7}")
    for name, method in methods.items():
        scores = [agreement(method, options.rows, seed) for seed in range(options.seeds)]
        (ari, share), (worst_ari, worst_share) = np.mean(scores, 0), np.min(scores, 0)
        print(f"{name:<18}{ari:6.2f}{worst_ari:7.2f}{share:7.3f}{worst_share:7.3f}", flush=True)


if __name__ == "__main__":
    main()
