"""LinearCorEx beside PyPI's linearcorex and Ledoit-Wolf, on wide, short, weak planted groups."""

from collections.abc import Iterator

import numpy as np
from measuring import Row, apart, measured
from scipy.stats import Covariance, multivariate_normal
from sklearn.covariance import LedoitWolf
from sklearn.metrics import adjusted_rand_score

import corexq as cq

N_FACTORS = 32
N_ROWS = 300
N_HELD_OUT = 1000
MAX_COVARIANCE_COLUMNS = 2048


def likelihood_gain(covariance: np.ndarray, training: np.ndarray, held_out: np.ndarray) -> float:
    """Held-out nats per row, above a model of independent columns."""
    joint, apart = (
        multivariate_normal(training.mean(0), Covariance.from_cholesky(root)).logpdf(held_out)
        for root in (np.linalg.cholesky(covariance), np.diag(training.std(0)))
    )
    return float(np.mean(joint - apart))


def on_planted(method: str, n_columns: int) -> Row:
    from linearcorex import Corex

    table, groups = cq.datasets.gaussian_groups(
        N_FACTORS, n_columns // N_FACTORS, N_ROWS + N_HELD_OUT, signal=0.1**0.5
    )
    training, held_out = np.split(table.to_numpy(), [N_ROWS])
    model = {
        "LinearCorEx": cq.LinearCorEx(N_FACTORS),
        "linearcorex": Corex(N_FACTORS, seed=0),
        "Ledoit-Wolf": LedoitWolf(store_precision=False),
    }[method]
    cost = measured(lambda: model.fit(training), 1 if method == "linearcorex" else 3)[1]
    row = {"columns": n_columns, "method": method, **cost._asdict()}
    if method != "Ledoit-Wolf":
        found = model.groups_ if method == "LinearCorEx" else model.clusters()
        row["ARI"] = adjusted_rand_score(groups, found)
    if n_columns <= MAX_COVARIANCE_COLUMNS:
        covariance = model.covariance_ if method == "Ledoit-Wolf" else model.get_covariance()
        row["held-out gain"] = likelihood_gain(covariance.astype(float), training, held_out)
    return row


def continuous() -> Iterator[Row]:
    """300 rows and 32 factors; a column is sqrt(0.1) times its factor plus unit noise."""
    for width in (1024, 8192):
        methods = ["LinearCorEx", "linearcorex"] + ["Ledoit-Wolf"] * (
            width <= MAX_COVARIANCE_COLUMNS
        )
        rows = [apart(on_planted, method, width) for method in methods]
        yield from (row | {"x first": row["seconds"] / rows[0]["seconds"]} for row in rows)


SECTIONS = (continuous,)
