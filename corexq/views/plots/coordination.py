"""How much of the apparent coordination is left once length is accounted for."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corexq.views.palette import COLOURS, FAINT, tint
from corexq.views.plots.canvas import GRID, MAIN, axes, legend, set_ticks, set_title


def plot_coordination(markers: pd.DataFrame, title: str, ax: Axes | Figure | None = None) -> Axes:
    """Raw against conditioned information, for each marker in the index of `markers`.

    Its columns are `mi`, `mi_given_length`, `band_low` and `band_high`; the last row is the mean.
    """
    ax = axes(ax, width=7.2, height=1.2 + 0.3 * len(markers))
    rows = np.arange(len(markers))
    raw, conditioned, low = markers["mi"], markers["mi_given_length"], markers["band_low"]
    ax.hlines(rows, conditioned, raw, color=FAINT, zorder=2)
    drawn: dict[str, object] = {
        "Raw": ax.scatter(raw, rows, 36, "white", edgecolors=COLOURS[1], lw=1.6, zorder=3),
        "Given length": ax.scatter(conditioned, rows, 36, MAIN, zorder=4),
    }
    if low.notna().any():
        ax.use_sticky_edges = False
        band = ax.barh(rows, markers["band_high"] - low, 0.6, left=low, color=tint(MAIN, 0.3))
        drawn["Given length, shuffled"] = band
    if len(markers) > 1:
        ax.axhline(len(markers) - 1.5, color=GRID)
    set_ticks(ax, "y", markers.index, room=30)
    ax.set(xlabel="Mutual information (nats)", ylim=(len(markers) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="x", color=GRID)
    legend(ax, list(drawn.values()), list(drawn), bbox_to_anchor=(1, 1), fontsize=9)
    set_title(ax, title)
    return ax
