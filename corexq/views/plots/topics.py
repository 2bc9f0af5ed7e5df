"""What a topic is about, and where it occurs."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from corexq.views.palette import COLOURS, colour
from corexq.views.plots.canvas import (
    GRID,
    MAIN,
    axes,
    bars,
    heat_map,
    legend,
    nothing_to_show,
    set_title,
)

_MOST_GROUPS = 100  # more cannot each have a legible label
_SHARE = "Share of documents"


def plot_topic_words(
    mis: pd.Series, title: str = "", colour: str = MAIN, ax: Axes | Figure | None = None
) -> Axes:
    """A bar for each word's mutual information with its topic. `mis` is indexed by word."""
    if mis.empty:
        return nothing_to_show(ax, "This topic has no words")
    ax = bars(mis, colour, "{:.3f}", ax)
    ax.set_xlabel("Mutual information with the topic (nats)")
    set_title(ax, title)
    return ax


def plot_prevalence(
    shares: pd.Series | pd.DataFrame,
    colours: str | Sequence[str] = MAIN,
    ax: Axes | Figure | None = None,
) -> Axes:
    """The share of documents that have each topic.

    A Series indexed by topic gives bars in `colours`. A DataFrame with a column per topic gives
    lines for the ten commonest topics when its rows are times or numbers, and else a heat map.
    """
    if shares.empty:
        return nothing_to_show(ax, "No topic was found")
    if isinstance(shares, pd.Series):
        ax = bars(shares, colours, "{:.1%}", ax)
        ax.set_xlabel(_SHARE)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        return ax
    if isinstance(shares.index, pd.PeriodIndex):
        shares = shares.to_timestamp()
    if shares.index.dtype.kind not in "Miuf" and shares.index.inferred_type != "date":
        if len(shares) > _MOST_GROUPS:
            raise ValueError(
                f"{len(shares):,} groups are too many to plot; the most is {_MOST_GROUPS}. "
                "If they are dates, group them with freq=."
            )
        return heat_map(shares.T, _SHARE, ax, percent=True)
    return _lines(shares.sort_index(), ax)


def _lines(shares: pd.DataFrame, ax: Axes | Figure | None) -> Axes:
    commonest = sorted(shares.mean().reset_index(drop=True).nlargest(len(COLOURS)).index)
    ax = axes(ax, width=8.5, height=3.8)
    marker = "o" if len(shares) < 25 else ""
    lines = [
        ax.plot(shares.index, shares.iloc[:, topic], color=colour(n), marker=marker, ms=3.5)[0]
        for n, topic in enumerate(commonest)
    ]
    legend(ax, lines, shares.columns[commonest], fontsize=9, bbox_to_anchor=(1, 1))
    if shares.index.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif shares.index.dtype.kind != "f":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel(_SHARE)
    ax.set_ylim(bottom=0)
    ax.grid(axis="y", color=GRID)
    return ax
