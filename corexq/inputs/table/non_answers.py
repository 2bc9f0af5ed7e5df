"""The codes and phrases that stand for no answer.

A list of phrases, a file's labels or the counts make an answer suspect. A likely one is missing
unless it behaves like a point of its scale, and any other only if it clearly does not.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np

from corexq.common.cells import MARKS, answer_key, key_values
from corexq.common.wording import is_doubt, is_non_answer, word_ranks
from corexq.inputs.table.batteries import FEWEST_SHARING, Battery
from corexq.inputs.table.leanings import RARE, Leanings, habit, varied
from corexq.inputs.table.off_scale import (
    codes_past_a_gap,
    far_codes,
    looks_like_code,
    negative_codes,
)
from corexq.inputs.table.profiling import Profile
from corexq.inputs.table.sample import MOST_COMPARED, TableSample

Finding = tuple[int, str, str]  # a column's position, a key, and why it is missing there
_PHRASE, _AVERAGE = "it stands for no answer", "those who give it are average in other answers"
_OFF_SCALE = "off the scale"
_NUMBERED = re.compile(r"(-?\d+)($| ?[-=.:)] ?[^\d\s]|\. )")
_MOST_CODES = 4  # 6 to 9, after a scale of five points
_CLIFF = 0.05  # no scale's end falls off twenty times as steeply as the point beside it
_OUTER = 1.4  # the rank of "very" or "strongly": a scale that has it both ways lacks no end


def labelled_codes(c: int, profile: Profile, labels: Mapping[str, float]) -> Iterator[Finding]:
    """The codes that a file labels, or that stand in front of answers as in "9 - Other"."""
    if not labels and profile.answers:
        numbered = filter(None, map(_NUMBERED.match, profile.answers))
        labels = {found.string: int(found[1]) for found in numbered}
    codes = {answer_key(text): code for text, code in labels.items() if not isinstance(code, str)}
    if not codes or (profile.answers and not {*profile.keys} <= {*codes}):
        return
    values = np.array([codes[key] for key in profile.keys]) if profile.answers else profile.values
    phrases = [code for text, code in codes.items() if is_non_answer(text, surely=True)]
    rest = np.setdiff1d(values, phrases)
    if not len(rest):
        return
    off = negative_codes(rest, {*codes.values()} - {*phrases})
    rest = rest[~np.isin(rest, off)] if rest[-1] not in off else rest
    # A phrase that carries on from a worded scale may be its end, which the rows will tell.
    low, high = (
        (max(rest[0] - 1, min(rest[0], 0)), rest[-1] + 1) if profile.answers else rest[[0, -1]]
    )
    off += [code for code in phrases if not low <= code <= high]
    if profile.answers and len(set(values)) == len(profile.weights):
        far = _lone_codes(np.sort(values), profile.weights[values.argsort()], True)
        off += [code for code in far if code > 0]
    for key, value in zip(profile.keys, values.tolist(), strict=True):
        if value in off:
            yield c, key, "labelled, with a code off the scale"


def far_numbers(drawn: TableSample, batteries: list[Battery]) -> Iterator[Finding]:
    """The numbers that their counts alone show to be codes."""
    shared = {c for battery in batteries for c in battery.items}
    for c, own in drawn.profiles.usable.items():
        for code in () if own.answers else _lone_codes(own.values, own.weights, c not in shared):
            yield c, answer_key(code), _OFF_SCALE


def _lone_codes(values: np.ndarray, weights: np.ndarray, is_alone: bool) -> list[float]:
    low, high = values.item(0), values.item(-1)
    if not (low < 0 and low % 1 == 0) and not (high % 1 == 0 and looks_like_code(high)):
        return []
    # With no other column to go by, the gap must be wider, and what lies past it the usual codes.
    near = codes_past_a_gap(values, weights, least_gap=2) if is_alone else []
    is_coded = all(map(looks_like_code, near)) and any(abs(code) in (1, 9) for code in near)
    is_rare = weights[np.isin(values, near)].sum() < RARE * weights.sum()
    return far_codes(values, weights) + (near if is_coded and is_rare else [])


def phrases(
    drawn: TableSample,
    batteries: list[Battery],
    without: Callable[[Mapping[int, list[str]]], TableSample],
) -> Iterator[Finding]:
    """The words beside a scale. `without` gives the sample with some answers as gaps."""
    usable, worded = drawn.profiles.usable, [battery for battery in batteries if battery.answers]
    lone = drawn.reader.numbering.keys() - {c for battery in worded for c in battery.columns}
    scales = [(b.columns, _suspects(b.answers, usable[b.columns[0]], True)) for b in worded]
    for battery, (_, suspects) in zip(worded, scales, strict=True):
        suspects |= dict.fromkeys(_habits(battery, drawn), True)
    scales += [([c], _suspects(tuple(usable[c].keys), usable[c], False)) for c in sorted(lone)]
    if not (scales := [(columns, suspects) for columns, suspects in scales if suspects]):
        return
    clean = without({c: list(suspects) for columns, suspects in scales for c in columns})
    core = clean.related(clean.columns)
    of_core = cache(lambda: Leanings(clean.take(core), clean.weights))
    for columns, suspects in scales:
        numbering = drawn.reader.numbering[columns[0]]
        items = clean.related(c for c in columns if c in clean.links)
        rest = tuple(key for key in numbering if key not in suspects)
        codes, rows, places = drawn.take(items), np.ones(len(drawn.weights), bool), slice(None)
        leanings = None
        if len(items) >= FEWEST_SHARING:
            rows = varied(codes)
            leanings = Leanings(clean.take(items)[rows], clean.weights[rows])
        elif items and items[0] in core:  # any related column of the table can tell
            leanings, codes, place = of_core(), codes[:, :1], core.index(items[0])
            places = slice(place, place + 1)
        for key, is_likely in suspects.items():
            given = codes[rows] == numbering[key]
            if not leanings or (len(items) < FEWEST_SHARING and not is_likely):
                is_missing = is_likely
            elif is_likely:
                is_missing = not leanings.is_point(given, 0, _lacks_middle(rest), places)
            else:
                is_missing = leanings.is_skipping(given, 0, True)
            why = _PHRASE if is_likely else _AVERAGE
            yield from ((c, key, why) for c in columns if is_missing and key in usable[c].keys)


def _suspects(keys: tuple[str, ...], profile: Profile, is_shared: bool) -> dict[str, bool]:
    """The keys that may be no answer, and whether each is likely to be none."""
    doubts = {key for key in keys if is_doubt(key) or (key in MARKS and not is_non_answer(key))}
    listed = set(filter(is_non_answer, keys)) - doubts
    figures = {key: n for key, n in zip(keys, key_values(keys), strict=True) if not np.isnan(n)}
    # Among words, -99 is a code. Beside other numbers, 9 is one more.
    codes = {*figures} if all(map(looks_like_code, figures.values())) else set()
    listed |= codes
    rest = tuple(key for key in keys if key not in listed | doubts)
    if len(rest) < 2 or not (is_shared or listed or doubts):
        return {}
    ranks, numbers = word_ranks(rest), key_values(rest)
    placed, points = ranks[~np.isnan(ranks)], np.sort(numbers[~np.isnan(numbers)])
    if not (is_shared or profile.kind == "ordinal" or len(placed) or len(points) == len(rest)):
        return {}  # in a lone list of choices, "Don't know" is one more choice
    is_run = len(points) > max(3, len(rest) * 2 / 3) and np.ptp(points) < len(points)
    is_run = is_run and points[0] <= 1
    has_ends = is_run or (len(placed) > 1 and -placed.min() == placed.max() >= _OUTER)
    found = {key: has_ends or key in codes or is_non_answer(key, surely=True) for key in listed}
    found |= dict.fromkeys(doubts, not _lacks_middle(rest))
    if is_shared and (is_run or len(placed) > 2):
        is_unplaced = np.isnan(ranks) & np.isnan(numbers)
        found |= dict.fromkeys(np.array(rest)[is_unplaced].tolist(), bool(is_run))
    if profile.kind == "ordinal":  # what a declared order has among its points is one of them
        inside = [place for place, key in enumerate(profile.keys) if key not in found] or [0]
        return {k: found[k] for k in found.keys() - profile.keys[inside[0] : inside[-1]]}
    return found


def _lacks_middle(keys: tuple[str, ...]) -> bool:
    """Between as many answers for as against, "?" and "Not sure" are the middle."""
    return len(keys) % 2 == 0 and not (word_ranks(keys) == 0).any()


def _habits(battery: Battery, drawn: TableSample) -> list[str]:
    """In words that no list has, an answer that some give whatever is asked."""
    if battery.n_points < 4 or not battery.items or not np.isnan(word_ranks(battery.answers)).all():
        return []
    codes = drawn.take(battery.items)
    codes, weights = codes[varied(codes)], drawn.weights[varied(codes)]
    habits = np.array([habit(codes == answer, weights) for answer in range(battery.n_points)])
    *_, second, first = habits.argsort()
    # Liking a scale's ends gave up to 0.26 on real questionnaires, and then for both ends alike.
    is_habit = habits[first] > max(0.3, 4 * habits[second])
    is_rare = weights @ (codes == first).mean(1) < RARE * weights.sum()
    numbering = drawn.reader.numbering[battery.items[0]]
    return [key for key in numbering if numbering[key] == first and is_habit and is_rare]


def near_numbers(drawn: TableSample, batteries: list[Battery]) -> Iterator[Finding]:
    """The numbers past a gap in a battery's scale, or at its ends, that are no points of it."""
    usable = drawn.profiles.usable
    for battery in (battery for battery in batteries if not battery.answers):
        for codes, why, spared in _codes_of(battery, drawn):
            for c in set(battery.columns) - spared:
                *values, top = usable[c].values.tolist()
                # A count that goes on past the code only starts as the scale does.
                if not battery.ends[1] < codes[-1] < top or looks_like_code(top):
                    yield from ((c, answer_key(code), why) for code in {*values, top} & {*codes})


def _codes_of(battery: Battery, drawn: TableSample) -> Iterator[tuple[list[float], str, set[int]]]:
    """Codes, why they are, and the columns in which they are points of a longer scale."""
    columns = battery.items or battery.columns[:MOST_COMPARED]
    counted = drawn.related(battery.columns, None) if battery.items else battery.columns
    own = [drawn.profiles.usable[c] for c in counted]
    values, lines = np.unique(np.concatenate([p.values for p in own]), return_inverse=True)
    weights = np.bincount(lines, np.concatenate([p.weights for p in own]))
    apart = codes_past_a_gap(values, weights, least_gap=1)
    points, counts = values[~np.isin(values, apart)], weights[~np.isin(values, apart)]
    suspects = [([value], looks_like_code(value)) for value in apart]
    if not suspects and len(points) > 2 and np.ptp(points) < len(points):
        steepness = counts[0] / counts[1] / min(counts[1] / counts[2], 1)
        is_cliff = points[0] in (0, -1) and steepness < _CLIFF < counts[1] / counts.sum()
        suspects = [([points[0]], True)] if is_cliff and len(points) > 3 else []
        if len(battery.items) > FEWEST_SHARING and not suspects:
            most = weights.sum() * (0.5 if len(points) > 3 else RARE / 2)
            suspects = [([points[end]], False) for end in (0, -1) if counts[end] < most]
            # Codes that carry on from a scale, such as 6 and 7, hide each other. It ends in a step.
            for n in range(2, min(len(points) - 4, _MOST_CODES) + 1):
                is_step = counts[-n:].max() < 0.7 * counts[-n - 1]
                suspects += [(points[-n:].tolist(), False)] if is_step else []
        suspects = [
            (codes, likely)
            for codes, likely in suspects
            if _is_spread_evenly(codes, columns, drawn)
        ]
    if not suspects:
        return
    rows = varied(cells := drawn.take(columns))
    cells, row_weights = cells[rows].astype(np.float32), drawn.weights[rows]
    for codes, is_likely in suspects:
        rest = points[~np.isin(points, codes)]
        given, side = (cells >= codes[0]) & (cells <= codes[-1]), -1 if codes[0] < rest[0] else 1
        on_scale = np.where((cells >= rest[0]) & (cells <= rest[-1]), cells, np.nan)
        leanings, is_even = Leanings(on_scale, row_weights), len(rest) % 2 == 0
        # A choice that was retyped gets the next free ID, even if it is the scale's first.
        may_be_first = side > 0 and rest[0] > 1 and codes[0] < 10
        if is_likely and leanings.is_point(given, 0 if may_be_first else side, is_even):
            continue
        if is_likely or leanings.is_skipping(given, side, is_even):
            held = [(c, slice(p, p + 1)) for p, c in enumerate(columns) if given[:, p].any()]
            spared = {c for c, p in held if leanings.is_point(given[:, p], side, False, p)}
            # Unrelated columns may share a range by chance, so most of them must hold the code.
            if len(spared) <= len(held) / 2 and (battery.items or len(held) > len(columns) / 2):
                yield codes, _OFF_SCALE if is_likely else _AVERAGE, spared


def _is_spread_evenly(codes: list[float], columns: list[int], drawn: TableSample) -> bool:
    """People skip questions about equally, but a true end may fill one column and spare another."""
    shares = [
        sum(w for v, w in zip(p.values.tolist(), p.weights.tolist(), strict=True) if v in codes)
        / p.weights.sum()
        for p in map(drawn.profiles.usable.__getitem__, columns)
    ]
    return bool(max(shares) < max(RARE, 3 * np.median(shares)))
