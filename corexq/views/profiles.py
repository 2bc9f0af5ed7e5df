"""A column's answers against its factor: in each state, or by score."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.views.text import spelled

_MOST_BOXES = 15  # more do not fit side by side
_BINS = 5  # of a measurement
_MOST_ANSWERS = 12  # more shades cannot be told apart; a scale of 0 to 10 fits


class AnswerShares(NamedTuple):
    """`shares[state, answer]` is the probability of the answer in that state."""

    answers: list[str]
    shares: np.ndarray


def read_profiles(table: pd.DataFrame, columns: list[str]) -> dict[str, AnswerShares]:
    """The profiles of `columns`, from a table with `column`, `answer`, `state`, `probability`."""
    names = table["column"].astype(str)
    wanted = names.isin(columns)
    found = {name: _profile(rows) for name, rows in table[wanted].groupby(names[wanted])}
    return {name: found[name] for name in columns if name in found}


def _profile(rows: pd.DataFrame) -> AnswerShares:
    positions, answers = pd.factorize(rows["answer"], use_na_sentinel=False)
    shares = np.zeros((rows["state"].max() + 1, len(answers)))
    np.add.at(shares, (rows["state"], positions), rows["probability"])
    names = list(map(spelled, answers))
    if len(names) <= _MOST_ANSWERS:
        return AnswerShares(names, shares)
    kept = np.sort(np.argsort(-shares.max(axis=0))[: _MOST_ANSWERS - 1])
    rest = np.delete(shares, kept, axis=1).sum(axis=1)
    others = f"{len(names) - len(kept)} others"
    return AnswerShares(
        [*(names[i] for i in kept), others], np.column_stack([shares[:, kept], rest])
    )


def by_scale(profiles: list[tuple[str, AnswerShares]]) -> list[list[tuple[str, AnswerShares]]]:
    """Labelled profiles in groups that have the same answers, and so can share a key."""
    groups: dict[tuple[str, ...], list[tuple[str, AnswerShares]]] = {}
    for label, profile in profiles:
        groups.setdefault(tuple(profile.answers), []).append((label, profile))
    return list(groups.values())


def state_names(n_states: int) -> list[str]:
    """What to call the states of a factor, which rise with most of its columns."""
    words = {2: ["low", "high"], 3: ["low", "middle", "high"]}.get(n_states)
    return [f"State {n}" + (f" ({words[n]})" if words else "") for n in range(n_states)]


def box_of(scores: pd.Series) -> np.ndarray:
    """The ends of a box's whiskers, its quartiles and its median, in rising order."""
    return np.quantile(scores, [0.05, 0.25, 0.5, 0.75, 0.95])


def is_measurement(answers: pd.Series) -> bool:
    """Whether a column has too many numbers to give each a box."""
    return pd.api.types.is_numeric_dtype(answers) and answers.nunique() > _MOST_BOXES


def scores_by_answer(answers: pd.Series, scores: np.ndarray) -> list[tuple[str, pd.Series]]:
    """The scores for each of the commonest answers, in their own order or else by median score.

    A measurement is cut into fifths.
    """
    answers = answers.reset_index(drop=True)
    if is_measurement(answers):
        bins = pd.Series(scores).groupby(pd.qcut(answers, _BINS, False, duplicates="drop"))
        spans = [(answers[group.index], group) for _, group in bins]
        return [(f"{own.min():.4g} to {own.max():.4g}", group) for own, group in spans]
    common = set(answers.value_counts().index[:_MOST_BOXES])
    by_answer = pd.Series(scores).groupby(answers, observed=True)
    groups = [(spelled(answer), group) for answer, group in by_answer if answer in common]
    ordered = isinstance(answers.dtype, pd.CategoricalDtype) and answers.dtype.ordered
    if not (ordered or pd.api.types.is_numeric_dtype(answers)):
        groups.sort(key=lambda pair: pair[1].median())
    return groups
