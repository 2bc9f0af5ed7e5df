"""Recovering known groups of columns, after Ver Steeg and Galstyan (arXiv:1406.1222).

    python examples/papers/latent_trees.py [--largest 8192] [--seeds 5] [--out erasure.png]

CorEx stands beside k-means, spectral clustering and factor analysis of the columns, on the erasure
tree as it grows and, if COREXQ_DATA holds big5/, on the Big-5 survey.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score

import corexq as cq
from corexq.datasets import ERASED, erasure_tree

MAX_PEER_COLUMNS = 2048  # the peers need dense floats, and one needs all pairs


def peer_groups(values: np.ndarray, size: int, seed: int) -> dict[str, np.ndarray]:
    """Each peer's groups of the standardised columns."""
    standard = (values - values.mean(0)) / np.maximum(values.std(0), 1e-9)
    closeness = np.abs(standard.T @ standard) / len(standard)
    spectral = SpectralClustering(size, affinity="precomputed", random_state=seed)
    analysis = FactorAnalysis(size, rotation="varimax", random_state=seed)
    return {
        "k-means": KMeans(size, random_state=seed).fit_predict(standard.T),
        "spectral clustering": spectral.fit_predict(closeness),
        "factor analysis": np.abs(analysis.fit(standard).components_).argmax(0),
    }


def on_erasure_tree(n_columns: int, seed: int) -> dict[str, float]:
    table, truth = erasure_tree(n_columns, random_state=seed)
    found = {"CorEx": cq.CorEx(8, n_states=2, random_state=seed).fit(table).groups_}
    if n_columns <= MAX_PEER_COLUMNS:
        # The peers are told what the codes mean: an erased cell lies between the two values.
        found |= peer_groups(np.where(table == ERASED, 0.5, table), 8, seed)
    return {method: adjusted_rand_score(truth, groups) for method, groups in found.items()}


def on_big5(folder: Path, seed: int) -> dict[str, float]:
    key = pd.read_csv(folder / "key.csv")
    answers = pd.read_csv(folder / "data.csv", sep="\t")[key["item"]]
    found = {"CorEx": cq.CorEx(5, missing=0, random_state=seed).fit(answers).groups_}
    found |= peer_groups(answers.to_numpy(float), 5, seed)
    return {method: adjusted_rand_score(key["scale"], groups) for method, groups in found.items()}


def plot(recovery: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.4), layout="constrained")
    ax = figure.subplots()
    for method, marker in zip(recovery, "os^D", strict=True):
        ax.plot(recovery[method], marker=marker, markersize=4, label=method)
    ax.set_xscale("log", base=2)
    ax.set_xticks(recovery.index, [f"{size:,}" for size in recovery.index])
    ax.set(xlabel="Columns", ylabel="ARI with the true groups", ylim=(-0.03, 1.03))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description="Recover the erasure tree and the Big-5 key.")
    parser.add_argument("--largest", type=int, default=8192)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("erasure.png"))
    options = parser.parse_args()
    seeds = range(options.seeds)
    widths = [2**power for power in range(5, options.largest.bit_length())]
    means = {n: pd.DataFrame(on_erasure_tree(n, seed) for seed in seeds).mean() for n in widths}
    recovery = pd.DataFrame(means).T.rename_axis("columns")[list(means[32].index)]
    print(f"Erasure tree, mean ARI\n{recovery.round(3).to_string(na_rep='')}")
    plot(recovery, options.out)
    if (folder := Path(os.environ.get("COREXQ_DATA", "")) / "big5").is_dir():
        scores = pd.DataFrame(on_big5(folder, seed) for seed in seeds)
        print(f"\nBig-5, mean ARI\n{scores.mean().round(3).to_string()}")


if __name__ == "__main__":
    main()
