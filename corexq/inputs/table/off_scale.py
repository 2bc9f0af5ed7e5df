"""Numbers that lie off their scale, judged by their counts alone."""

import re
from collections.abc import Collection

import numpy as np

# What codebooks use: -1 to -9, 7 to 9, and runs such as -99, 77, 98, 888 and 9997.
_CODE = re.compile(r"-[1-9]|[7-9]|-?(9+[5-9]|([6-8])\2+)")
_WIDEST_GAP = 3  # in a small sample, so many of a scale's points in a row may go unchosen
_FULL_END = 10  # rows; where a scale ends on as many, a count would have gone on to the next value
_FULL_END_SHARE = 0.01
_LONG = 12  # values; more are a measurement, and no scale


def looks_like_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def scale_ends(values: np.ndarray, weights: np.ndarray) -> tuple[int, int]:
    """The lowest and highest point of whole numbers in order, without those that lie far off."""
    if values[-1] - values[0] == len(values) - 1:
        return int(values[0]), int(values[-1])
    runs = np.split(np.arange(len(values)), np.flatnonzero(np.diff(values) > 1) + 1)
    main = max(runs, key=lambda run: (len(run) > 1, weights[run].sum()))
    low, high = main[0], main[-1]
    if _is_mirrored(values) or _is_even(values):
        return int(values[0]), int(values[-1])
    while low > 0 and _continues(values[low - 1], values[low]):
        low -= 1
    while high + 1 < len(values) and _continues(values[high + 1], values[high]):
        high += 1
    return int(values[low]), int(values[high])


def _continues(value: float, end: float) -> bool:
    gap = abs(value - end) - 1
    return gap == 0 or (gap <= _WIDEST_GAP and not looks_like_code(value))


def codes_past_a_gap(values: np.ndarray, weights: np.ndarray, least_gap: int) -> list[float]:
    """The values beyond a run of whole numbers that stops short, as a scale does and no count."""
    if (values % 1).any():
        return []
    low, high = scale_ends(values, weights)
    inside = (values >= low) & (values <= high)
    if low == high or inside.sum() <= high - low:
        return []
    full = max(_FULL_END, _FULL_END_SHARE * weights[inside].sum())
    below, above = values[values < low], values[values > high]
    found = []
    if len(below) and low - below[-1] > least_gap - (low > 0 > below[-1]):
        found += below.tolist() * bool(below[-1] < 0 <= low or weights[inside][0] >= full)
    if len(above) and above[0] - high > least_gap and weights[inside][-1] >= full:
        found += above.tolist()
    return found


def _is_even(values: np.ndarray) -> bool:
    """Whether the numbers go by equal steps, as 2, 4, 6, 8 and 0, 33, 66, 99 do."""
    return len(values) > 2 and not np.ptp(np.diff(values))


def _is_mirrored(values: np.ndarray) -> bool:
    """Whether the numbers lie round 0 as -2, -1, 1, 2 do, though one end may go unchosen."""
    return bool(-7 < values[0] < -1 and abs(values[0] + values[-1]) <= 1)


def far_codes(values: np.ndarray, weights: np.ndarray) -> list[float]:
    """Codes such as -99 or 999, far from all else that a column holds. `values` are in order."""
    low, high = 0, len(values)
    while low < high and values[low] < 0 and looks_like_code(values[low]):
        low += 1
    # Negative numbers that run on from 0, as in -4 to 3, are points. A lone -1 may be either.
    if low > 1 or _is_mirrored(values):
        while 0 < low < high and values[low] <= 0 and values[low] - values[low - 1] <= 2:
            low -= 1
        low = 0 if _is_mirrored(values) else low
    while high > low and values[high - 1] > 9 and looks_like_code(values[high - 1]):
        high -= 1
    rest = values[low:high]
    if len(rest) < 2 or len(rest) == len(values) or _is_even(values):
        return []
    gaps = np.maximum(rest[0] - values, values - rest[-1])
    codes = gaps > rest[-1] - rest[0]
    if len(rest) > _LONG:
        # A tail thins out by degrees, and repeats no value. A code is a pile beyond its end.
        for side, tail in (
            (np.s_[:low], np.s_[low : low + 5]),
            (np.s_[high:], np.s_[high - 5 : high]),
        ):
            is_apart = gaps[side] > np.ptp(values[tail]) + 1
            codes[side] |= is_apart & (weights[side] > 2) & (abs(values[side]) % 10 == 9)
        if rest[0] >= 0 and low:  # an amount cannot be negative, though -1 is not far from 0
            codes[:low] |= weights[low - 1] > max(3 * weights[low : low + 3].max(), 4)
        codes &= weights >= 2  # alone, a value may be chance
    elif len(rest) > 2 and rest[0] >= 0 and (steps := np.unique(np.diff(rest))).min() > 2:
        codes[:low] |= len(steps) == 1 and (values[:low] % steps[0] > 0).all()  # -1 by 0, 25, 50
    # Codes come in runs, such as 97 to 99.
    codes[:low] |= codes[:low].any() and rest[0] >= 0 and len(rest) > _LONG
    codes[high:] |= codes[high:].any() & (gaps[high:] > gaps[-1] / 2)
    return values[codes].tolist()


def negative_codes(values: np.ndarray, labelled: Collection[float]) -> list[float]:
    """The negative numbers with labels, unless the scale runs through 0 or lies round it."""
    points = np.union1d(values, list(labelled)).astype(float)
    lowest = points[points >= 0].min(initial=np.inf)
    if np.isin(-points[points > 0], points).all():
        lowest = -points[-1] if points[-1] > 0 else points[0]
    while lowest <= 0 and lowest - 1 in points:
        lowest -= 1
    below = points[points < lowest].tolist()
    return below if all(code in labelled for code in below) else []
