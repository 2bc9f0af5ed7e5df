"""Whether the fit settled, and why it has this many factors."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from corexq.views.palette import COLOURS
from corexq.views.plots.canvas import GRID, MAIN, axes, nothing_to_show


def plot_convergence(history: ArrayLike, ax: Axes | Figure | None = None) -> Axes:
    """The total correlation after each iteration."""
    tcs = np.asarray(history, float)
    if not len(tcs):
        return nothing_to_show(ax, "The fit took no iterations")
    ax = _counting_axes(ax, "Iteration", "Total correlation (nats)")
    ax.plot(np.arange(1, len(tcs) + 1), tcs, color=MAIN, marker="o" if len(tcs) < 60 else "", ms=4)
    return ax


def plot_size_curve(curve: pd.DataFrame, ax: Axes | Figure | None = None) -> Axes:
    """Held-out total correlation by size. `curve` has `n_factors`, `tc`, `error` and `chosen`."""
    curve = curve.sort_values("n_factors")
    ax = _counting_axes(ax, "Number of factors", "Held-out total correlation (nats)")
    tried = ax.errorbar(curve.n_factors, curve.tc, curve.error, color=MAIN, marker="o", ms=4)
    chosen = curve[curve.chosen]
    ring = ax.scatter(chosen.n_factors, chosen.tc, 170, "none", edgecolors=COLOURS[1], lw=2)
    sizes = ", ".join(map(str, chosen.n_factors))
    ax.legend([tried, ring], ["Tried, with its error", f"Chosen: {sizes}"], frameon=False)
    ax.margins(0.07)
    return ax


def _counting_axes(ax: Axes | Figure | None, counted: str, measured: str) -> Axes:
    ax = axes(ax)
    ax.set(xlabel=counted, ylabel=measured)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.grid(axis="y", color=GRID)
    return ax
