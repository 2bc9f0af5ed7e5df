"""Exact inference in a latent tree: a row's likelihood, a column given the others, and draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from corexq.engine.tables.states.branches import Beliefs, Branches, downward_pass, upward_pass
from corexq.inputs.sources import Chunk
from corexq.stream.batch import rows_at_once


class Leaves(Protocol):
    """The first layer: how each factor's state gives the cells of its columns."""

    def beliefs(self, chunk: Chunk) -> Beliefs:
        """With log Z as the gain over independent columns."""

    def with_margins(self, chunk: Chunk) -> tuple[Beliefs, np.ndarray]:
        """The same, and the (n_rows,) log-likelihood of the answered cells as independent ones."""

    def answers(self, place: int) -> list[Any]:
        """A column's answers in order, or the names of its ranges."""

    def chances(self, chunk: Chunk, place: int, given_all: np.ndarray) -> np.ndarray:
        """(n_rows, n_answers) for rows that lack the column, from their first-layer posteriors."""

    def drawn(self, given: Chunk, states: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Each usable column's cells, for (n_factors, n_rows) states and one `given` row."""


@dataclass(frozen=True)
class LatentTree:
    leaves: Leaves
    above: Sequence[Branches]
    width: int  # the most numbers that a layer holds for a row

    def log_likelihoods(self, chunk: Chunk) -> np.ndarray:
        found = []
        for first, margins in map(self.leaves.with_margins, chunk.pieces(rows_at_once(self.width))):
            gains = (own.log_z.sum(0).numpy() for own in upward_pass(first, self.above))
            found.append(margins + sum(gains))
        return np.concatenate(found)

    def conditionals(self, chunk: Chunk, places: Sequence[int]) -> list[np.ndarray]:
        """For each of these columns, (n_rows, n_answers), which holds where a row lacks it."""
        found = []
        for rows in chunk.pieces(rows_at_once(self.width)):
            given_all = downward_pass(self._up(rows), self.above)[0].numpy()
            found.append([self.leaves.chances(rows, place, given_all) for place in places])
        return list(map(np.concatenate, zip(*found, strict=True)))

    def drawn(self, given: Chunk, n_rows: int, rng: np.random.Generator) -> list[np.ndarray]:
        """From the top down, each factor given its parent and what `given` has beneath it."""
        beliefs = [own.posterior[:, :, 0].numpy() for own in self._up(given)]
        states = np.array([picks(own[None], np.zeros(n_rows, np.intp), rng) for own in beliefs[-1]])
        for branches, below in zip(self.above[::-1], beliefs[-2::-1], strict=True):
            tables = (below[:, :, None] * branches.ratios.numpy()).mT
            parents = branches.parents.tolist()
            states = np.array(
                [picks(t, states[p], rng) for t, p in zip(tables, parents, strict=True)]
            )
        return self.leaves.drawn(given, states.reshape(-1, n_rows).astype(np.intp), rng)

    def _up(self, chunk: Chunk) -> list[Beliefs]:
        return upward_pass(self.leaves.beliefs(chunk), self.above)


def picks(odds: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of `rows`, a position drawn by that row of `odds`."""
    ends, n_steps = odds.cumsum(1), (odds.shape[1] - 1).bit_length()
    shares = np.ones((len(odds), 2**n_steps))
    shares[:, : odds.shape[1] - 1] = ends[:, :-1] / ends[:, -1:].clip(min=1e-300)
    # A binary search of all rows at once, which `searchsorted` would do one by one.
    found, drawn = rows << n_steps, rng.random(len(rows))
    for step in 2 ** np.arange(n_steps)[::-1]:
        found += step * (drawn >= shares.ravel()[step - 1 :].take(found))
    return found & (2**n_steps - 1)
