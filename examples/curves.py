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


def factor_analysis(frame: pd.DataFrame) -> np.ndarray:
    """Each column's largest varimax loading. Unlike CorEx, it is told that there are 4 factors."""
    fitted = FactorAnalysis(4, rotation="varimax", random_state=0).fit(scale(frame))
    return np.abs(fitted.components_).argmax(0)


def corex(frame: pd.DataFrame, estimator: str | None) -> np.ndarray:
    return cq.CorEx(mi_estimator=estimator).fit(frame).groups_


def agreement(method: Callable[[pd.DataFrame], np.ndarray], n_rows: int, seed: int) -> float:
    """The adjusted Rand index of the groups found, with the columns in a random order."""
    frame, groups = curves(n_rows, seed)
    order = np.random.default_rng(seed).permutation(len(groups))
    return adjusted_rand_score(groups[order], method(frame.iloc[:, order]))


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
    print(f"{'ARI, ' + str(options.rows) + ' rows':<18}  mean  worst")
    for name, method in methods.items():
        scores = [agreement(method, options.rows, seed) for seed in range(options.seeds)]
        print(f"{name:<18}{np.mean(scores):6.2f}{min(scores):7.2f}", flush=True)


if __name__ == "__main__":
    main()
