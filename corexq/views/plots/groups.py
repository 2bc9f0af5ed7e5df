"""Mean scores by group."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corexq.views.palette import COLOURS, FAINT
from corexq.views.plots.canvas import GRID, as_typed, axes, nothing_to_show
from corexq.views.text import clean, clip, spelled

_MARKERS = "osD^v"  # for print, and for groups beyond the colours
_MOST_GROUPS = 30  # more could not be told apart


def plot_comparison(table: pd.DataFrame, ax: Axes | Figure | None = None) -> Axes:
    """A point and an interval for each `name` and `group`, from `mean`, `low` and `high`."""
    if table.empty:
        return nothing_to_show(ax, "No factor was found")
    (rows, names), (columns, groups) = (pd.factorize(table[key]) for key in ("name", "group"))
    if len(groups) > _MOST_GROUPS:
        raise ValueError(
            f"A plot shows up to {_MOST_GROUPS} groups, and there are {len(groups):,}."
        )
    ax = axes(ax, 6.8, 0.9 + len(names) * max(0.4, 0.16 * len(groups) + 0.15))
    heights = rows + 0.7 * ((columns + 0.5) / len(groups) - 0.5)
    means, ends = table["mean"].to_numpy(), table[["low", "high"]].to_numpy().T
    marks = []
    for g in range(len(groups)):
        own, marker = columns == g, _MARKERS[(g + g // len(COLOURS)) % len(_MARKERS)]
        errors, colour = np.abs(ends - means)[:, own], COLOURS[g % len(COLOURS)]
        marks.append(
            ax.errorbar(means[own], heights[own], xerr=errors, fmt=marker, color=colour, ms=4)
        )
    ax.axvline(0, color=FAINT, lw=1)
    ax.set_yticks(range(len(names)), [clip(clean(name), 52) for name in names])
    ax.set(xlabel="Mean score, with its 95% interval", ylim=(len(names) - 0.5, -0.5))
    ax.grid(axis="x", color=GRID)
    labels = [clip(spelled(group), 30) for group in groups]
    legend = ax.legend(
        marks, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9
    )
    as_typed(*ax.get_yticklabels(), *legend.get_texts())
    return ax
