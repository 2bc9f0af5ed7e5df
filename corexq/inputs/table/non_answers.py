"""Finding the codes and phrases that stand for no answer, from the table's own evidence."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from corexq.common.cells import MARKS, answer_key
from corexq.common.numbers import read_numbers
from corexq.common.wording import is_denial, is_doubt, is_non_answer, word_ranks
from corexq.inputs.table.batteries import FEWEST_SHARING, Battery
from corexq.inputs.table.off_scale import codes_past_a_gap, far_codes, looks_like_code
from corexq.inputs.table.profiling import Profile, Profiles
from corexq.inputs.table.relations import correlations, standardised
from corexq.inputs.table.sample import MOST_COMPARED, TableSample

Found = dict[int, set[str]]  # keys by position
_NUMBERED = re.compile(r"(-?\d+)($| ?[-=.:)] ?[^\d\s])")
_MOST_CODES = 4  # 6 to 9, after a scale of five points
_CLIFF = 0.05  # no scale's end falls off twenty times as steeply as the point beside it
_SKIPPING = 0.12  # a habit this strong means that some people skip whole pages
_RARE = 0.25  # of the cells; an answer that is commoner may be a floor
_SURE = 4.0  # standard errors; wrongly dropping a scale's end would do much harm


def listed_non_answers(
    usable: Mapping[int, Profile],
    batteries: list[Battery],
    answer_codes: Mapping[int, Mapping[str, float]],
) -> Found:
    """What the values and their counts show. `answer_codes` are the numbers behind labels."""
    found: Found = defaultdict(set)
    shared = {c for battery in batteries for c in battery.columns}
    for c, profile in usable.items():
        if profile.answers:
            found[c] |= _phrases(profile.answers, c in shared or profile.kind == "ordinal")
            found[c] |= _labelled_codes(profile, answer_codes.get(c, {}))
        else:
            found[c] |= set(map(answer_key, _lone_codes(profile, c not in shared)))
    for battery in batteries:
        for key in {*_words_among_numbers(battery.answers), *_denials(battery.answers)}:
            _add(found, usable, battery.columns, key)
    return {c: keys for c, keys in found.items() if keys}


def behaving_non_answers(profiles: Profiles, batteries: list[Battery], drawn: TableSample) -> Found:
    """What the rows show, for values beside a scale and phrases that no list has."""
    found: Found = defaultdict(set)
    for battery in batteries:
        if battery.answers:
            keys = _habits(battery, drawn) if battery.n_points > 3 else []
            columns = dict.fromkeys(keys, battery.columns)
        else:
            columns = _numbers_off(battery, profiles, drawn)
        for key, own in columns.items():
            _add(found, profiles.usable, own, key)
    return found


def _add(found: Found, usable: Mapping[int, Profile], columns: list[int], key: str) -> None:
    for c in columns:
        if key in map(answer_key, usable[c].answers or usable[c].values):
            found[c].add(key)


def _phrases(answers: tuple[str, ...], is_scale: bool) -> set[str]:
    """In a lone list of choices, "Don't know" is one more choice."""
    listed = set(filter(is_non_answer, answers))
    marks = {answer for answer in answers if answer_key(answer) in MARKS} - listed
    doubts = set(filter(is_doubt, answers))
    if not listed | marks | doubts:
        return set()
    rest = tuple(answer for answer in answers if answer not in listed | marks | doubts)
    ranks = word_ranks(rest)
    is_known = len(rest) > 1 and not np.isnan(ranks).all()
    if not (is_scale or is_known or (rest and not np.isnan(read_numbers(rest)).any())):
        return set()
    # Between as many answers for as against, "?" and "Not sure" are the middle.
    lacks_middle = len(rest) % 2 == 0 and not (ranks == 0).any()
    return set(map(answer_key, listed if lacks_middle else listed | marks | doubts))


def _labelled_codes(profile: Profile, codes: Mapping[str, float]) -> set[str]:
    """Labels whose codes lie off the scale. A code is in the file, or in front: "9 - Other"."""
    if profile.kind != "ordinal":
        numbered = (_NUMBERED.match(answer) for answer in profile.answers)
        codes = {found.string: int(found[1]) for found in numbered if found}
    answers = [answer for answer in profile.answers if answer in codes]
    values = np.array([codes[answer] for answer in answers])
    if len(set(values)) < len(profile.weights):
        return set()
    order = values.argsort()
    off = _lone_codes(Profile("ordinal", profile.weights[order], values[order]), True)
    return {answer_key(answer) for answer in answers if codes[answer] in off}


def _lone_codes(profile: Profile, is_alone: bool) -> list[float]:
    values, weights = profile.values, profile.weights
    has_negative_code = values[0] < 0 and values[0] % 1 == 0
    if not has_negative_code and not looks_like_code(values[-1]):
        return []
    # With no other column to go by, the gap must be wider, and what lies past it the usual codes.
    near = codes_past_a_gap(values, weights, least_gap=2) if is_alone else []
    is_coded = all(map(looks_like_code, near)) and any(abs(code) in (1, 9) for code in near)
    is_rare = weights[np.isin(values, near)].sum() < _RARE * weights.sum()
    return far_codes(values, weights) + (near if is_coded and is_rare else [])


def _denials(answers: tuple[str, ...]) -> list[str]:
    """Beside a whole scale, an answer that denies something else, as "Haven't tried it" does."""
    unplaced = [a for a, rank in zip(answers, word_ranks(answers), strict=True) if np.isnan(rank)]
    return unplaced if len(answers) - len(unplaced) > 3 and all(map(is_denial, unplaced)) else []


def _words_among_numbers(answers: tuple[str, ...]) -> list[str]:
    """A word beside a whole scale of numbers, unless it is a point such as "None" or "5+"."""
    numbers = read_numbers(answers)
    points = np.sort(numbers[~np.isnan(numbers)])
    if len(points) < 4 or points[0] > 1 or (np.diff(points) != 1).any():
        return []
    is_unplaced = np.isnan(word_ranks(answers)) & np.isnan(numbers)
    return np.array(answers)[is_unplaced].tolist() if is_unplaced.sum() <= len(points) / 2 else []


def _numbers_off(battery: Battery, profiles: Profiles, drawn: TableSample) -> dict[str, list[int]]:
    """By key, the columns in which a number past a gap, or at an end, is no point of the scale."""
    columns = battery.items or battery.columns[:MOST_COMPARED]
    own = [profiles.usable[c] for c in columns]
    values, lines = np.unique(np.concatenate([p.values for p in own]), return_inverse=True)
    weights = np.bincount(lines, np.concatenate([p.weights for p in own]))
    apart = codes_past_a_gap(values, weights, least_gap=1)
    on_scale = ~np.isin(values, apart)
    points, counts = values[on_scale], weights[on_scale]
    suspects = {value: looks_like_code(value) for value in apart}
    if len(points) > 2 and (np.diff(points) == 1).all():
        steepness = counts[0] / counts[1] / min(counts[1] / counts[2], 1)
        is_cliff = (
            len(points) > 3
            and points[0] in (0, -1)
            and steepness < _CLIFF < counts[1] / counts.sum()
        )
        ends = {points[0]: True} if is_cliff else {}
        if len(battery.items) > FEWEST_SHARING:
            ends = dict.fromkeys(points[[0, -1]], False) | ends
        most = weights.sum() * (0.5 if len(points) > 3 else _RARE / 2)
        suspects |= {end: ends[end] for end in ends if weights[values == end] < most}
    found = {}
    for value, is_presumed in suspects.items():
        rest = points[points != value]
        if value in points and not _is_spread_evenly(value, own):
            continue
        cells, row_weights = _varied(drawn.take(columns), drawn.weights)
        is_average, is_extreme = _who_gives(value, rest, cells, row_weights)
        if (is_average or is_presumed) and is_extreme.sum() <= (cells == value).any(0).sum() / 2:
            extreme = np.array(columns)[is_extreme]  # a longer scale among the others
            found[answer_key(value)] = [c for c in battery.columns if c not in extreme]
    if not found and battery.items and points[-1] in suspects:
        run = _codes_above(battery, points, counts, drawn)
        return dict.fromkeys(map(answer_key, run), battery.columns)
    return found


def _codes_above(
    battery: Battery, points: np.ndarray, counts: np.ndarray, drawn: TableSample
) -> np.ndarray:
    """Codes that carry on from a scale, such as 6 and 7, hide each other. Try them as one."""
    for n_codes in range(2, min(len(points) - 4, _MOST_CODES) + 1):
        if counts[-n_codes:].max() < 0.7 * counts[-n_codes - 1]:  # the scale ends with a step down
            cells = drawn.take(battery.items).clip(max=points[-n_codes])
            rows = _varied(cells, drawn.weights)
            if _who_gives(points[-n_codes], points[:-n_codes], *rows)[0]:
                return points[-n_codes:]
    return points[:0]


def _is_spread_evenly(value: float, profiles: list[Profile]) -> bool:
    """People skip questions about equally, but a true end may fill one column and spare another."""
    shares = [p.weights[p.values == value].sum() / p.weights.sum() for p in profiles]
    return bool(max(shares) < max(_RARE, 3 * np.median(shares)))


def _varied(cells: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without straight-liners, who would make any answer look like a habit."""
    is_varied = np.fmax.reduce(cells, 1) > np.fmin.reduce(cells, 1)
    return cells[is_varied], weights[is_varied]


class _Leanings:
    """For each cell, how far towards one end of the scale the row's other answers put it."""

    def __init__(self, cells: np.ndarray, weights: np.ndarray, end: float) -> None:
        links = correlations(cells, weights)
        links *= abs(links) * end  # close columns count the most
        self.sums, self.sizes = standardised(cells, weights) @ links, ~np.isnan(cells) @ abs(links)
        self.weights = weights

    def mean(self, chosen: np.ndarray, pooled: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The mean over some cells, in all or per column, and its variance."""
        sums, sizes = self.sums * chosen, self.sizes * chosen
        if pooled:
            sums, sizes = sums.sum(1, keepdims=True), sizes.sum(1, keepdims=True)
        total = np.maximum(self.weights @ sizes, 1e-12)
        level = self.weights @ sums / total
        # One row's worth of doubt is added, or a few rows that agree would look certain.
        prior = np.maximum(sizes.max(0, initial=0), 1e-12) ** 2
        return level, (self.weights @ (sums - level * sizes) ** 2 + prior) / total**2


def _who_gives(
    value: float, points: np.ndarray, cells: np.ndarray, weights: np.ndarray
) -> tuple[bool, np.ndarray]:
    """Whether those who give `value` are average, and the columns in which they are extreme.

    A scale's true end is chosen by the people whose other answers are the most extreme, more so
    than the point beside it. Those who skip a question are average.
    """
    end, neighbour = (-1, points[0]) if value < points[0] else (1, points[-1])
    given, beside = cells == value, cells == neighbour
    others = np.where((cells >= points[0]) & (cells <= points[-1]), cells, np.nan)
    if not given.any():
        return False, np.zeros(cells.shape[1], dtype=bool)
    leanings = _Leanings(others, weights, end)
    (own, variance), (near, _) = leanings.mean(given, False), leanings.mean(beside, False)
    is_extreme = (own - near / 2 > 3 * np.sqrt(variance)) & (own > near)
    (own, variance), (near, near_variance) = leanings.mean(given), leanings.mean(beside)
    # On 17 real questionnaires, codes came to under a tenth of the neighbour and true ends to over
    # a third. Leaving a true end out makes its people look milder, so more proof follows.
    is_milder = near - own > _SURE * np.sqrt(variance + near_variance)
    if not (is_milder & (abs(own) < near / 3 + np.sqrt(variance))).item():
        return False, is_extreme
    is_rare = weights @ given.mean(1) < _RARE * weights.sum()
    if is_rare and _habit(given, weights) > max(_SKIPPING, 1.5 * _habit(beside, weights)):
        return True, is_extreme
    leanings = _Leanings(np.where(given, neighbour, others), weights, end)
    return bool(leanings.mean(given)[0] < 0.7 * leanings.mean(beside)[0]), is_extreme


def _habit(chosen: np.ndarray, weights: np.ndarray) -> float:
    """How much an answer goes with itself in the least related columns, which only habit joins."""
    chosen = chosen[:, chosen.any(0)]
    if chosen.shape[1] < FEWEST_SHARING:
        return 0.0
    pairs = np.triu_indices(chosen.shape[1], 1)
    return float(np.quantile(correlations(chosen.astype(float), weights)[pairs], 0.25))


def _habits(battery: Battery, drawn: TableSample) -> list[str]:
    """An answer that the scale's words do not place, and that some give whatever is asked."""
    ranks = word_ranks(battery.answers)
    if not np.isnan(ranks).any() or not battery.items:
        return []
    codes, weights = _varied(drawn.take(battery.items), drawn.weights)
    numbers = [drawn.reader.numbering[battery.items[0]][key] for key in battery.answers]
    habits = np.array([_habit(codes == answer, weights) for answer in numbers])
    *_, second, first = habits.argsort()
    # Liking a scale's ends gave up to 0.26 on real questionnaires, and then for both ends alike.
    is_habit = habits[first] > max(0.3, 4 * habits[second]) and np.isnan(ranks[first])
    is_rare = weights @ (codes == numbers[first]).mean(1) < _RARE * weights.sum()
    return [battery.answers[first]] if is_habit and is_rare else []
