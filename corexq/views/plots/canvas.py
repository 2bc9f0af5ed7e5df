"""What the plots share: the Axes, its style, and text that stays text."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

from corexq.views.palette import COLOURS, FAINT, MUTED, tint
from corexq.views.text import clean, clip

MAIN = COLOURS[0]
GRID = tint(FAINT, 0.5)
_SHADES = LinearSegmentedColormap.from_list("shades", ["#f7f9fc", tint(MAIN, 0.6), MAIN, "#12335c"])


def axes(ax: Axes | Figure | None, width: float = 6.4, height: float = 3.4) -> Axes:
    """Styled Axes: `ax` itself, or new ones that fill an empty Figure or a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot  # chooses a backend, so only when it is needed

        ax = pyplot.figure()
    if isinstance(ax, Figure):
        ax.set_size_inches(width, height)
        ax.set_layout_engine("constrained")
        ax = ax.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(color=FAINT, labelsize=9)
    ax.set_axisbelow(True)
    return ax


def as_typed(*texts: Text) -> None:
    """Stop `texts` being read as maths, and give them fonts for any letters that theirs lacks."""
    for text in texts:
        text.set_parse_math(False)
        text.set_usetex(False)
        if not text.get_text().isascii():
            own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            lacking = {ord(x) for x in text.get_text() if not own.get_char_index(ord(x))}
            others = {_family_with(code) for code in lacking - {ord("\n")}}
            text.set_fontfamily([*text.get_fontfamily(), *sorted(others - {""})])


@cache
def _charmaps() -> dict[str, frozenset[int]]:
    """The letters of each installed family, sans-serif families first."""
    regular = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last" not in font.name
    }
    names = sorted(regular, key=lambda name: ("Sans" not in name, "Mono" in name, name))
    return {name: frozenset(font_manager.get_font(regular[name]).get_charmap()) for name in names}


def _family_with(code: int) -> str:
    return next((name for name, codes in _charmaps().items() if code in codes), "")


def set_title(ax: Axes, title: str, pad: float = 8) -> None:
    """Title the plot, as typed."""
    as_typed(ax.set_title(clip(clean(title), 72), fontsize=11, pad=pad))


def set_ticks(
    ax: Axes,
    axis: str,
    labels: Iterable[object],
    room: int = 56,
    at: Sequence[float] = (),
    **style: Any,
) -> None:
    """Put `labels` on the "x" or "y" axis as typed, by default at 0, 1, 2 and so on."""
    texts = [clip(clean(label), room) for label in labels]
    target = ax.xaxis if axis == "x" else ax.yaxis
    target.set_ticks(at or range(len(texts)))
    as_typed(*target.set_ticklabels(texts, **style))
    target.set_tick_params(length=0)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object], **style: Any) -> Legend:
    """A legend whose labels stay as typed, even with the leading underscore that would hide one."""
    made = ax.legend(handles, ["label"] * len(labels), frameon=False, loc="upper left", **style)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(clip(clean(label), 36))
        as_typed(text)
    return made


def nothing_to_show(ax: Axes | Figure | None, message: str) -> Axes:
    """Blank Axes that say why."""
    ax = axes(ax, height=1.2)
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, ha="center", va="center", color=MUTED, transform=ax.transAxes)
    return ax


def bars(
    values: pd.Series, colours: str | Sequence[str], number: str, ax: Axes | Figure | None
) -> Axes:
    """A bar for each value from the top down, with the value in the format `number`."""
    ax = axes(ax, height=1.0 + 0.25 * len(values))
    drawn = ax.barh(range(len(values)), values.to_numpy(float), height=0.7, color=colours)
    ax.bar_label(drawn, fmt=number.format, padding=3, fontsize=8, color=MUTED)
    set_ticks(ax, "y", values.index, room=46)
    ax.set_ylim(len(values) - 0.4, -0.6)
    ax.margins(x=0.12)
    return ax


def heat_map(table: pd.DataFrame, unit: str, ax: Axes | Figure | None, percent: bool) -> Axes:
    """`table` as shaded cells, with a colour bar."""
    rows, columns = table.shape
    ax = axes(ax, width=5.5 + min(0.42 * columns, 7.5), height=2.0 + 0.18 * rows)
    values = table.to_numpy(float)
    largest = np.nanmax(values, initial=0) or 1
    image = ax.imshow(values, _SHADES, aspect="auto", interpolation="nearest", vmin=0, vmax=largest)
    set_ticks(ax, "y", table.index, fontsize=8)
    ax.xaxis.tick_top()
    slanted: dict[str, Any] = {"rotation": 40, "ha": "left", "rotation_mode": "anchor"}
    set_ticks(ax, "x", table.columns, room=32, fontsize=8, **slanted)
    ax.spines[:].set_visible(False)
    style = {"shrink": min(1, 14 / rows), "aspect": 18, "anchor": (0, 1), "pad": 0.03}
    bar = ax.figure.colorbar(
        image, ax=ax, label=unit, format="{x:.0%}" if percent else None, **style
    )
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(labelsize=8, length=0)
    return ax
