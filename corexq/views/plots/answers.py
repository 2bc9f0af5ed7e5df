"""How answers vary with a factor."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from corexq.views.palette import MUTED, answer_colours, tint
from corexq.views.plots.canvas import (
    GRID,
    MAIN,
    as_typed,
    axes,
    legend,
    nothing_to_show,
    set_ticks,
    set_title,
)
from corexq.views.profiles import (
    AnswerShares,
    box_of,
    by_scale,
    is_measurement,
    scores_by_answer,
    state_names,
)
from corexq.views.text import clean, clip, length

_PANEL = 0.94  # the width of one state's bars, of the 1 that it has
_KEY_LINE, _KEY_GAP = 0.65, 0.35  # in rows
_KEY_STYLE = {"fontsize": 8, "handlelength": 0.8, "handletextpad": 0.4, "columnspacing": 1.1}
_MOST_POINTS = 4000  # more only overlap


def plot_profile(
    profiles: list[tuple[str, AnswerShares]], title: str = "", ax: Axes | Figure | None = None
) -> Axes:
    """For each labelled column, the share of each answer in each state of its factor."""
    if not profiles:
        return nothing_to_show(ax, "This factor has no columns")
    n_states = len(profiles[0][1].shares)
    groups = by_scale(profiles)
    key_lines = [_key_lines(group[0][1].answers) for group in groups]
    depth = len(profiles) + sum(_KEY_LINE * lines + _KEY_GAP for lines in key_lines)
    ax = axes(ax, width=4 + 2 * min(n_states, 4), height=0.8 + 0.3 * depth)
    rows, below = [], 0.0
    for group, lines in zip(groups, key_lines, strict=True):
        answers = group[0][1].answers
        colours = answer_colours(len(answers))
        for _, profile in group:
            for state, widths in enumerate(profile.shares * _PANEL):
                lefts = state + np.cumsum(widths) - widths
                ax.barh(below + 0.5, widths, 0.76, lefts, color=colours, lw=0)
            rows.append(below + 0.5)
            below += 1
        place = {"bbox_to_anchor": (0, below), "bbox_transform": ax.transData}
        keys = [Patch(color=colour) for colour in colours]
        across = math.ceil(len(answers) / lines)
        ax.add_artist(
            legend(ax, keys, answers, ncols=across, borderaxespad=0, **place, **_KEY_STYLE)
        )
        below += _KEY_LINE * lines + _KEY_GAP
    ax.legend_ = None  # every key is already among the Axes' artists
    set_ticks(ax, "y", (label for group in groups for label, _ in group), at=rows)
    ax.set_xticks(np.arange(n_states) + _PANEL / 2, state_names(n_states))
    ax.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    ax.set(xlim=(-0.02, n_states - 1 + _PANEL), ylim=(depth, 0))
    ax.spines[:].set_visible(False)
    set_title(ax, title)
    return ax


def _key_lines(answers: list[str]) -> int:
    letters = sum(min(length(answer), 36) + 5 for answer in answers)
    return math.ceil(letters / 95)


def plot_column(
    values: pd.Series, scores: pd.Series, colour: str = MAIN, ax: Axes | Figure | None = None
) -> Axes:
    """One column against a factor's scores, row by row. The Series' names label the plot.

    A column with few answers gets a box for each, and a measurement gets a scatter plot.
    """
    answered = values.notna().to_numpy()
    if not answered.any():
        return nothing_to_show(ax, "This column has no answers")
    x, y = values[answered], scores.to_numpy(float)[answered]
    ax = axes(ax)
    if is_measurement(x):
        step = math.ceil(len(x) / _MOST_POINTS)
        alpha = np.clip(300 / len(x), 0.2, 0.8)
        points = x.to_numpy(float)[::step], y[::step]
        ax.scatter(*points, s=9, color=colour, alpha=alpha, lw=0, rasterized=True)
    else:
        _boxes(ax, x, y, colour)
    ax.grid(axis="y", color=GRID)
    as_typed(ax.set_xlabel(clip(clean(values.name), 76)))
    ax.set_ylabel("Factor score")
    set_title(ax, str(scores.name or ""), pad=16)
    return ax


def _boxes(ax: Axes, answers: pd.Series, scores: np.ndarray, colour: str) -> None:
    """A box for each of the commonest answers."""
    groups = scores_by_answer(answers, scores)
    # Drawn by hand because Axes.boxplot makes matplotlib settle on a backend.
    places = np.arange(len(groups))
    quantiles = [box_of(group) for _, group in groups]
    lowest, low, median, high, highest = np.transpose(quantiles)
    ax.use_sticky_edges = False
    ax.vlines(places, lowest, highest, colour, lw=1.2, zorder=1)
    ax.bar(places, high - low, 0.56, low, color=tint(colour, 0.25), edgecolor=colour, zorder=2)
    ax.hlines(median, places - 0.28, places + 0.28, colour, lw=2.2, zorder=3)
    names = [answer for answer, _ in groups]
    crowded = max(length(name) for name in names) * len(names) > 64
    slanted: dict[str, Any] = (
        {"rotation": 25, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    set_ticks(ax, "x", names, room=30, **slanted)
    top = ax.get_xaxis_transform()
    for position, (_, group) in enumerate(groups):
        ax.text(position, 1.01, f"n={len(group):,}", transform=top, ha="center", size=7, c=MUTED)
