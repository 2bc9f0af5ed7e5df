"""A column's answers in each state of its factor."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.views.text import clean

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
    names = [f"{answer:g}" if isinstance(answer, float) else clean(answer) for answer in answers]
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
    """What to call the states of a factor, which rise with its strongest column."""
    words = {2: ["low", "high"], 3: ["low", "middle", "high"]}.get(n_states)
    return [f"State {n}" + (f" ({words[n]})" if words else "") for n in range(n_states)]
