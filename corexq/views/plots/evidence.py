"""Whether the fit settled, and why it has this many factors."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from corexq.views.findings import sizes_to_plot
from corexq.views.palette import COLOURS
from corexq.views.plots.canvas import GRID, MAIN, axes, nothing_to_show


def plot_convergence(history: ArrayLike, ax: Axes | Figure | None = None) -> Axes:
    """The total correlation after each iteration."""
    tcs = np.asarray(history, float)
    if not len(tcs):
        return nothing_to_show(ax, "The fit took no iterations")
    ax = _counting_axes(ax, "Iteration", "Total correlation (nats)")
    ax.plot(np.arange(1, len(tcs) + 1), tcs, color=MAIN, marker="o" if len(tcs) < 60 else "", ms=4)
    # A fit that starts near its end should look flat, not like a climb through the fifth digit.
    low, high = ax.get_ylim()
    slack = max(0, 0.02 * abs(tcs[-1]) - (high - low)) / 2
    ax.set_ylim(low - slack, high + slack)
    return ax


def plot_size_curve(curve: pd.DataFrame, ax: Axes | Figure | None = None) -> Axes:
    """Total correlation by size. `curve` has `n_factors`, `tc`, `error` and `chosen`."""
    curve = sizes_to_plot(curve)
    ax = _counting_axes(ax, "Number of factors", "TC beyond chance (nats)")
    tried = ax.errorbar(curve.n_factors, curve.tc, curve.error, color=MAIN, marker="o", ms=4)
    chosen = curve[curve.chosen]
    ring = ax.scatter(chosen.n_factors, chosen.tc, 170, "none", edgecolors=COLOURS[1], lw=2)
    sizes = ", ".join(map(str, chosen.n_factors))
    ax.legend(
        [tried, ring],
        ["Tried, with its error", f"Chosen: {sizes}"],
        frameon=False,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        fontsize=9,
    )
    ax.margins(0.1)
    return ax


def _counting_axes(ax: Axes | Figure | None, counted: str, measured: str) -> Axes:
    ax = axes(ax)
    ax.set(xlabel=counted, ylabel=measured)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.grid(axis="y", color=GRID)
    return ax
