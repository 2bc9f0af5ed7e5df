"""What each column is, judged by its own summary: its kind, or why it is of no use."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from corexq.common import roles
from corexq.common.dates import look_like_dates
from corexq.common.numbers import read_numbers
from corexq.common.personal import FEWEST_PEOPLE, PERSONAL, is_personal, is_personal_text
from corexq.common.wording import says_nothing, word_ranks
from corexq.inputs.table.profiling import MAX_LEVELS, Profile, Profiles

FREE_TEXT = "IDs or free text"
_ROWS_PER_EXTRA_LEVEL = 200  # beyond a scale's points, thinner levels are better binned
_STRAY_WORDS = 0.05  # of the different texts in a column of numbers
_LONGEST_CHOICE = 4  # words; a longer text that few rows give is someone's own


def with_kinds(summaries: Profiles, asked: Collection[int], infer: bool = True) -> Profiles:
    """`asked` has the columns whose type the user gave."""
    names, own = summaries.cells.names, summaries.usable
    offered = Counter(key for profile in own.values() if profile.answers for key in profile.keys)
    ranges = Counter(_ends(p) for p in own.values() if 0 < len(p.values) <= MAX_LEVELS)
    found: dict[int, Profile | str] = {}
    for c, profile in own.items():
        if len(profile.weights) < 2:
            found[c] = "constant" if len(profile.weights) else "all missing"
            is_private = profile.answers and is_personal(names[c], profile.keys)
            found[c] = PERSONAL if is_private else found[c]
        elif profile.answers:
            found[c] = _of_text(profile, names[c], c in asked, summaries.unit, offered)
        elif profile.kind == "continuous":
            found[c] = profile
        else:
            # A scale that other columns share is a rating, whatever its subject.
            found[c] = _of_numbers(profile, names[c], infer and ranges[_ends(profile)] < 3)
    usable = {c: profile for c, profile in found.items() if isinstance(profile, Profile)}
    reasons = {c: why for c, why in found.items() if isinstance(why, str)}
    return replace(summaries.without(reasons), usable=usable)


def _ends(profile: Profile) -> tuple[float, float]:
    return profile.values.item(0), profile.values.item(-1)


def _of_numbers(profile: Profile, name: Any, may_be_codes: bool) -> Profile:
    values, weights, kind = profile.values, profile.weights, profile.kind
    is_many = len(values) > roles.MAX_DISTINCT_NUMBERS
    if kind == "ordinal" and is_many:
        raise ValueError(
            f"Column {name!r} has over {roles.MAX_DISTINCT_NUMBERS} different values, too many to "
            "be 'ordinal'. Use 'continuous'."
        )
    if kind or len(values) > MAX_LEVELS:
        return Profile(kind or "continuous", weights, values)
    rows_per_level = weights.sum() / len(values)
    # Whole numbers that stand for religions or regions have no order, and are not binned.
    are_codes = may_be_codes and len(values) > 2 and rows_per_level >= 2 and not (values % 1).any()
    if are_codes and (roles.is_nominal_name(name) or _is_jagged(values, weights)):
        return Profile("categorical", weights, values)
    least = 2 if len(values) <= roles.MAX_SCALE_POINTS else _ROWS_PER_EXTRA_LEVEL
    repeats = not is_many and rows_per_level >= least
    return Profile("ordinal" if repeats else "continuous", weights, values)


def _is_jagged(values: np.ndarray, weights: np.ndarray) -> bool:
    """Whether many codes from 0 or 1 up are common or rare with no regard to their neighbours."""
    is_dense = values[0] in (0, 1) and values[-1] <= len(values) + 1
    if len(values) <= roles.MAX_SCALE_POINTS or not is_dense:
        return False
    logs = np.log(weights + 1)
    bends = logs[1:-1] - (logs[:-2] + logs[2:]) / 2
    # People round amounts to fives and to weeks, and leave school after 12 or 16 years.
    is_heap = (values % 5 == 0) | (values % 7 == 0) | np.isin(values, (12, 16))
    plain = ~(is_heap[1:-1] | is_heap[:-2] | is_heap[2:])
    noise = np.sqrt(1.5 / (np.minimum(weights[1:-1], (weights[:-2] + weights[2:]) / 2) + 1))
    is_bent = abs(bends) > np.maximum(3 * noise, 0.5)
    is_smooth = logs.std() == 0 or bends.var() < 0.75 * logs.var()  # for codes, twice that
    return bool(not is_smooth and (is_bent[plain].sum() >= 2 or is_bent.mean() > 0.7))


def _of_text(
    profile: Profile, name: Any, is_asked: bool, unit: float, offered: Mapping[str, int]
) -> Profile | str:
    """`offered` says how many of the table's columns have each key."""
    keys, total = profile.keys, profile.weights.sum()
    is_shared = all(offered[key] > 2 for key in keys)
    if not is_asked and is_personal("" if is_shared else name, keys):
        return PERSONAL
    if profile.kind == "ordinal":
        return profile
    if not is_asked and look_like_dates(profile.answers):
        return "dates"
    if not is_asked and _has_decimal_commas(keys):
        return "numbers with decimal commas, which read_table reads"
    weights = dict(zip(keys, profile.weights.tolist(), strict=False))
    # People wrote in if most texts occur once, and either nearly all do or they fill few rows.
    lone = np.mean(profile.weights < unit + 1) if len(keys) == len(profile.weights) else 1
    is_open = len(keys) > roles.MAX_SCALE_POINTS and lone > max(
        0.5, min(0.8, 5 * lone * len(keys) / total)
    )
    own = _own_words(weights, unit, offered, bool(is_open))
    choices = sorted((key for key in keys if key not in own), key=lambda key: -weights[key])
    if own or len(profile.weights) > MAX_LEVELS:
        choices = choices[: MAX_LEVELS - 1]
    is_closed = len(choices) > is_open and not roles.hardly_repeats(len(keys), total)
    is_closed = is_closed and len(keys) < max(total, 4)  # three choices often differ by chance
    # In comments too, a few texts fill many rows. But they are "none" and "no comment".
    is_closed = is_closed and not (own and all(map(says_nothing, choices)))
    if is_open:
        named = sum(weights[key] for key in choices if not says_nothing(key))
        typed = total - sum(map(weights.__getitem__, choices))
        is_closed = is_closed and named > typed
    if not is_asked and (not is_closed or roles.is_id(name, len(keys), total)):
        return FREE_TEXT
    is_kept = np.isin(keys, choices or keys[: MAX_LEVELS - 1])
    kept = profile.weights[: len(keys)][is_kept]
    others = [total - kept.sum()] * (len(kept) < len(profile.weights))
    answers = tuple(a for a, keep in zip(profile.answers, is_kept, strict=True) if keep)
    return Profile("categorical", np.append(kept, others), answers=answers)


def _has_decimal_commas(keys: list[str]) -> bool:
    """Too many to be a list of choices. "1,234" may be either kind of number, so none is read."""
    is_many = len(keys) > MAX_LEVELS and any("," in key for key in keys[:MAX_LEVELS])
    return is_many and np.mean(np.isnan(read_numbers(keys, ","))) < _STRAY_WORDS


def _own_words(
    weights: dict[str, float], unit: float, offered: Mapping[str, int], is_open: bool
) -> set[str]:
    """What one row alone says tells nothing about a factor, and may tell who wrote it."""
    keys = tuple(weights)
    ranks = word_ranks(keys) if len(keys) <= roles.MAX_SCALE_POINTS else np.full(len(keys), np.nan)
    own = set()
    for (key, weight), rank in zip(weights.items(), ranks.tolist(), strict=True):
        n_words = len(key.split())
        most = FEWEST_PEOPLE - 1 if is_open else 3 if n_words > _LONGEST_CHOICE else 1
        # A choice that other questions offer too is nobody's own, nor is a point of a scale.
        is_listed = (offered[key] > 2 and not is_open) or (not np.isnan(rank) and n_words <= 2)
        if (weight < unit * most + 1 and not is_listed) or is_personal_text(key):
            own.add(key)
    return own
