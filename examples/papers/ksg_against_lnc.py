"""KSG against LNC on six functional relationships as the noise shrinks.

After Gao, Ver Steeg and Galstyan, "Efficient estimation of mutual information for strongly
dependent variables" (2015).
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import corexq as cq
from corexq.estimators.samplers import noisy_function

RELATIONSHIPS = {
    "x": lambda x: x,
    "4x²": lambda x: 4 * x**2,
    "4x³ + x² - 4x": lambda x: 4 * x**3 + x**2 - 4 * x,
    "2^(x²)": lambda x: 2 ** (x**2),
    "sin(8πx)": lambda x: np.sin(8 * np.pi * x),
    "0.2 sin(8x - 4) + 1.1(2x - 1)": lambda x: 0.2 * np.sin(8 * x - 4) + 1.1 * (2 * x - 1),
}
WIDTHS = 10.0 ** -np.arange(9)


def measure(name: str, width: float, n_rows: int, seed: int) -> dict[str, object]:
    """The truth and both estimates on one sample."""
    x, y, truth = noisy_function(n_rows, RELATIONSHIPS[name], width, seed)
    estimates = {e: cq.mutual_information(x, y, estimator=e).value for e in ("KSG", "LNC")}
    return {"y": name, "width": width, "truth": truth, **estimates}


def draw(means: pd.DataFrame) -> Figure:
    """A panel per relationship."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    for axes, name in zip(figure.subplots(2, 3, sharey=True).flat, RELATIONSHIPS, strict=True):
        for column, style in {"truth": "k--", "KSG": "o-", "LNC": "s-"}.items():
            axes.semilogx(means.loc[name, column], style, markersize=3, label=column)
        axes.set_title(f"y = {name}")
        axes.invert_xaxis()
    figure.axes[0].legend()
    figure.supxlabel("width of the uniform noise")
    figure.supylabel("mutual information (nats)")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    cases = product(RELATIONSHIPS, WIDTHS, [options.rows], range(options.seeds))
    means = pd.DataFrame(measure(*case) for case in cases).groupby(["y", "width"]).mean()
    print(means.round(2).to_string())
    options.out.mkdir(parents=True, exist_ok=True)
    draw(means).savefig(options.out / "ksg-against-lnc.png", dpi=80)


if __name__ == "__main__":
    main()
