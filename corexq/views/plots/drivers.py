"""The share of an outcome that each factor accounts for."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from corexq.views.palette import COLOURS, MUTED, tint
from corexq.views.plots.canvas import GRID, axes, legend, nothing_to_show, set_ticks, set_title


def plot_drivers(table: pd.DataFrame, outcome: str, ax: Axes | Figure | None = None) -> Axes:
    """A bar for each `name`, largest first, from `share`, `low`, `high` and `correlation`."""
    table = table.dropna().sort_values("share", ascending=False)
    if table.empty:
        return nothing_to_show(ax, "No factor can be weighed against the outcome")
    ax = axes(ax, 6.8, 1.4 + 0.27 * len(table))
    places, falls = np.arange(len(table)), (table["correlation"] < 0).to_numpy(int)
    colours = [tint(colour, 0.75) for colour in COLOURS[:2]]
    ax.barh(places, table["share"], height=0.7, color=[colours[way] for way in falls])
    ax.hlines(places, table["low"], table["high"], color="black", lw=1)
    for place, share, high in zip(places, table["share"], table["high"], strict=True):
        text, end = f"{share:.1%}", (high, place)
        ax.annotate(text, end, (4, 0), textcoords="offset points", va="center", size=8, c=MUTED)
    set_ticks(ax, "y", table["name"], room=46)
    ax.set(ylim=(len(table) - 0.4, -0.6), xlim=(0, 1.15 * table["high"].max()))
    ax.set_xlabel("Share of the variance, with its 95% interval")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", color=GRID)
    set_title(ax, f"{outcome}: {table['share'].sum():.0%} explained")
    ways = np.unique(falls)
    marks, labels = [Patch(color=colours[way]) for way in ways], np.take(["Rises", "Falls"], ways)
    legend(
        ax,
        marks,
        list(labels),
        bbox_to_anchor=(1, 1),
        fontsize=9,
        title="The outcome",
        title_fontsize=9,
    )
    return ax
