"""Ways to pair replies with other prompts. Each keeps one innocent reason for them to be alike."""

from collections.abc import Callable

import numpy as np

from corexq.estimators import joint_codes, shuffle_within
from corexq.estimators.columns import cell_sizes
from corexq.estimators.shuffles import rank_within
from corexq.influence.dialogue.turns import Exchanges

Shuffle = Callable[[np.random.Generator], np.ndarray]
"""Gives each exchange the position of the one whose prompt it gets."""

_WINDOW = 6  # exchanges; short beside a drift, yet with 720 orders
_MOST_STAGES, _EXCHANGES_PER_STAGE = 50, 10  # fine, but with enough in each to shuffle


def within(strata: np.ndarray) -> Shuffle:
    """Keeps whatever the strata stand for."""
    return lambda rng: shuffle_within(strata, rng)


def context_shuffles(exchanges: Exchanges, across_conversations: bool) -> list[Shuffle]:
    """Three shuffles that keep the context of an exchange.

    Two stay among the same two people in the same conversation, so they keep its topic and each
    person's habits. The first turns the sequence of prompts in a circle, which keeps each
    speaker's memory, and the second mixes a few neighbours, which keeps a slow drift. People with
    a single exchange are pooled in their conversation and then, if `across_conversations`, with
    all others like them. The third keeps the course that all conversations take from their
    opening to their close.
    """
    n_rows = len(exchanges)
    people = np.sort([exchanges.responder, exchanges.addressee], axis=0)
    dyads = joint_codes([exchanges.context, *people], n_rows)
    backward = exchanges.responder > exchanges.addressee
    lone = cell_sizes(joint_codes([dyads, backward], n_rows)) == 1
    dyads = np.where(lone, dyads.max() + 1 + exchanges.context, dyads)
    backward &= ~lone
    if across_conversations:
        dyads = np.where(cell_sizes(dyads) == 1, dyads.max() + 1, dyads)
    dyads = np.unique(dyads, return_inverse=True)[1]
    runs = joint_codes([dyads, backward], n_rows)
    order, sizes = np.argsort(runs, kind="stable"), cell_sizes(runs)
    first, place = np.searchsorted(runs[order], runs), rank_within(runs)
    # A's turn is both a reply to B and B's next prompt, so the two directions turn opposite ways.
    way = np.where(backward, -1, 1)

    def rotated(rng: np.random.Generator) -> np.ndarray:
        shifts = (rng.random(dyads.max() + 1)[dyads] * sizes).astype(np.int64)
        return order[first + (place + way * shifts) % sizes]

    windows = place * np.maximum(sizes // _WINDOW, 1) // sizes
    n_stages = min(_MOST_STAGES, n_rows // _EXCHANGES_PER_STAGE)
    stages = rank_within(exchanges.context) * n_stages // cell_sizes(exchanges.context)
    return [rotated, within(joint_codes([runs, windows], n_rows)), within(stages)]
