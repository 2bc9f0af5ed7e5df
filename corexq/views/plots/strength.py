"""How much each factor explains, and of which columns."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corexq.views.plots.canvas import MAIN, bars, heat_map, nothing_to_show


def plot_tc(
    tcs: pd.Series, colours: str | Sequence[str] = MAIN, ax: Axes | Figure | None = None
) -> Axes:
    """A bar for each factor's total correlation. `tcs` is indexed by the factors' names."""
    if tcs.empty:
        return nothing_to_show(ax, "No factor was found")
    ax = bars(tcs, colours, "{:.2f}" if tcs.max() >= 0.5 else "{:.3f}", ax)
    ax.set_xlabel("Total correlation explained (nats)")
    return ax


def plot_mi(mis: pd.DataFrame, ax: Axes | Figure | None = None) -> Axes:
    """A heat map of mutual information, with a row per column and a column per factor."""
    if mis.empty:
        return nothing_to_show(ax, "No factor was found")
    return heat_map(mis, "Mutual information (nats)", ax, percent=False)
