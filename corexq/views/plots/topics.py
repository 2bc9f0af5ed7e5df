"""What a topic is about, and where it occurs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from corexq.views.palette import COLOURS, MUTED, colour
from corexq.views.plots.canvas import (
    GRID,
    MAIN,
    axes,
    bars,
    heat_map,
    legend,
    nothing_to_show,
    set_ticks,
    set_title,
)
from corexq.views.text import spelled

_MOST_GROUPS = 100  # more cannot each have a legible label
_MOST_DOTS = 6  # groups; more cannot be told apart in one row
_MOST_WRITTEN = 24  # groups; more leave no room in a cell for its interval
_SHARE = "Share of documents"
_SHARE_WITH_INTERVAL = "Share of documents, with 95% interval"

# The low and the high ends, each shaped like the shares.
Intervals = tuple[np.ndarray, np.ndarray]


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
    intervals: Intervals | None = None,
    ax: Axes | Figure | None = None,
) -> Axes:
    """The share of documents that have each topic.

    A Series indexed by topic gives bars in `colours`. A DataFrame with a column per topic gives
    lines for the ten commonest topics when its rows are times or numbers, dots for a few groups,
    and else a heat map.
    """
    if shares.empty:
        return nothing_to_show(ax, "No topic was found")
    if isinstance(shares, pd.Series):
        return _bars(shares, colours, intervals, ax)
    if isinstance(shares.index, pd.PeriodIndex):
        shares = shares.to_timestamp()
    is_time = shares.index.dtype.kind == "M" or shares.index.inferred_type == "date"
    # Two numbers are codes, such as those of a treatment and its control.
    if is_time or (shares.index.dtype.kind in "iuf" and (len(shares) > 2 or intervals is None)):
        return _lines(shares, intervals, ax)
    if isinstance(shares.index, pd.MultiIndex):
        shares = shares.set_axis(list(map(spelled, shares.index)))
    if intervals is not None and len(shares) <= _MOST_DOTS:
        return _dots(shares, intervals, ax)
    if len(shares) > _MOST_GROUPS:
        raise ValueError(
            f"{len(shares):,} groups are too many to plot; the most is {_MOST_GROUPS}. "
            "If they are dates, group them with freq=."
        )
    ax = heat_map(shares.T, _SHARE, ax, percent=True)
    if intervals is not None and len(shares) <= _MOST_WRITTEN:
        _write_intervals(ax, shares.to_numpy(float), intervals)
    return ax


def _bars(
    shares: pd.Series,
    colours: str | Sequence[str],
    ends: Intervals | None,
    ax: Axes | Figure | None,
) -> Axes:
    ax = bars(shares, colours, "{:.1%}", ax)
    if ends is not None:
        ax.hlines(range(len(shares)), *ends, color="black", linewidth=1)
        for label, high in zip(ax.texts[-len(shares) :], ends[1], strict=True):
            label.xy = high, label.xy[1]  # type: ignore[attr-defined]
    ax.set_xlabel(_SHARE if ends is None else _SHARE_WITH_INTERVAL)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _dots(shares: pd.DataFrame, intervals: Intervals, ax: Axes | Figure | None) -> Axes:
    n_groups, n_topics = shares.shape
    ax = axes(ax, width=8, height=1.1 + n_topics * (0.14 + 0.09 * n_groups))
    dots = []
    for group, (low, high) in enumerate(zip(*intervals, strict=True)):
        rows = np.arange(n_topics) + 0.7 * ((group + 0.5) / n_groups - 0.5)
        ax.hlines(rows, low, high, color=colour(group), linewidth=1.2)
        dots += ax.plot(shares.iloc[group], rows, "o", color=colour(group), ms=4, clip_on=False)
    for row in range(1, n_topics):
        ax.axhline(row - 0.5, color=GRID, linewidth=0.5)
    set_ticks(ax, "y", shares.columns, room=46)
    legend(ax, dots, list(shares.index), fontsize=9, bbox_to_anchor=(1, 1))
    ax.set(xlim=(0, None), ylim=(n_topics - 0.5, -0.5), xlabel=_SHARE_WITH_INTERVAL)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _write_intervals(ax: Axes, shares: np.ndarray, intervals: Intervals) -> None:
    low, high = (100 * ends for ends in intervals)
    for (group, topic), share in np.ndenumerate(shares):
        ink = "white" if share > shares.max() / 2 else "black"
        text = f"{low[group, topic]:.0f}–{high[group, topic]:.0f}"
        ax.text(group, topic, text, ha="center", va="center", fontsize=6, color=ink)
    ax.set_xlabel("Numbers are 95% intervals, in per cent", fontsize=8, color=MUTED)


def _lines(shares: pd.DataFrame, intervals: Intervals | None, ax: Axes | Figure | None) -> Axes:
    order = shares.index.argsort()
    shares = shares.iloc[order]
    commonest = sorted(shares.mean().reset_index(drop=True).nlargest(len(COLOURS)).index)
    ax = axes(ax, width=8.5, height=3.8)
    marker = "o" if len(shares) < 25 else ""
    lines = []
    for n, topic in enumerate(commonest):
        lines += ax.plot(
            shares.index, shares.iloc[:, topic], color=colour(n), marker=marker, ms=3.5
        )
        if intervals is not None:
            low, high = (ends[order, topic] for ends in intervals)
            ax.fill_between(shares.index, low, high, color=colour(n), alpha=0.12, linewidth=0)
    legend(ax, lines, shares.columns[commonest], fontsize=9, bbox_to_anchor=(1, 1))
    if shares.index.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif shares.index.dtype.kind != "f":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel(_SHARE if intervals is None else _SHARE_WITH_INTERVAL)
    ax.set_ylim(bottom=0)
    ax.grid(axis="y", color=GRID)
    return ax
