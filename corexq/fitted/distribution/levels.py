"""The leaves of factors with states: each column has a table of its levels, by state.

A level of a continuous column is a bin, within which the column's own density takes over. The
columns of a curve follow its points, and its states are stretches of those.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from corexq.engine.back_ends.curves.curve import stretches
from corexq.engine.tables.states.branches import Beliefs
from corexq.fitted.distribution.tree import picks
from corexq.fitted.factors import DiscreteFactors
from corexq.inputs.sources import Chunk
from corexq.inputs.table.densities import Density, log_normal_between
from corexq.inputs.table.encoding import OTHER, Coding


class _Column(NamedTuple):
    coding: Coding
    factor: int
    marginal: np.ndarray  # (n_levels,) without the level for a gap, as in `chances`
    chances: np.ndarray  # (n_levels, n_states), or by the points of a curve

    @property
    def spellings(self) -> np.ndarray:
        """Its answers. Past the most levels, neighbours share one."""
        if not self.coding.answers:
            return np.array(self.coding.values)
        return np.array([*self.coding.answers, OTHER][: len(self.coding.levels)], object)

    @property
    def shares(self) -> np.ndarray:
        """(n_answers, n_levels) each answer's share of each level."""
        levels = np.array(self.coding.levels or range(1, len(self.marginal) + 1))
        is_own = levels[:, None] == np.arange(1, len(self.marginal) + 1)
        return is_own / is_own.sum(0)


@dataclass(frozen=True)
class LevelLeaves:
    given: DiscreteFactors
    densities: Mapping[int, Density]  # of the continuous columns, by place

    def beliefs(self, chunk: Chunk) -> Beliefs:
        return self._factors.beliefs(chunk)

    def with_margins(self, chunk: Chunk) -> tuple[Beliefs, np.ndarray]:
        encoder, batch = self.given.encoder, self.given.batch(chunk)
        stored, unstored = self._stored_logs
        logs = batch.matrix @ stored + unstored
        for places, own, _ in self.given.curves.factors.values():
            logs += self._level_logs[places, own.levels(chunk)].sum(1)
        positions = np.array([encoder.codings[place].position for place in self.densities], np.intp)
        numbers = encoder.cells.floats(chunk, positions).T
        for density, cells in zip(self.densities.values(), numbers, strict=True):
            logs += np.nan_to_num(density.log_chances(cells))
        return self._factors.beliefs(chunk, batch), logs

    def answers(self, place: int) -> list[Any]:
        column = self._columns[place]
        if place in self.densities:
            return column.coding.level_names()
        return whole_as_integers(column.spellings[self._order(place)]).tolist()

    def chances(self, chunk: Chunk, place: int, given_all: np.ndarray) -> np.ndarray:
        column = self._columns[place]
        if column.factor < 0:
            found = np.tile(column.marginal, (len(chunk.weights), 1))
        elif column.factor in self.given.curves.factors:
            points, shares = self._points(chunk, column.factor)
            outside = given_all[column.factor].T / (points @ shares).clip(min=1e-300)
            found = (points * (outside @ shares.T)) @ column.chances.T
        else:
            found = given_all[column.factor].T @ column.chances.T
        found = found if place in self.densities else found @ column.shares[self._order(place)].T
        return found / found.sum(1, keepdims=True)

    def drawn(self, given: Chunk, states: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        causes, found = [*states, np.zeros(states.shape[1], np.intp)], []
        for factor in self.given.curves.factors:
            points, shares = self._points(given, factor)
            causes[factor] = picks(points * shares.T, states[factor], rng)
        for place, column in enumerate(self._columns):
            levels = picks(column.chances.T, causes[column.factor], rng)
            if place in self.densities:
                ends = ndtr(self._cuts(place))
                scores = ndtri(rng.uniform(ends[levels], ends[levels + 1]))
                found.append(self.densities[place].value_at(scores))
            else:
                is_shared = len(column.spellings) > len(column.marginal)
                places = picks(column.shares.T, levels, rng) if is_shared else levels
                found.append(whole_as_integers(column.spellings).take(places))
        return found

    @cached_property
    def _factors(self) -> DiscreteFactors:
        """With ratios that make each state's chances add up to exactly 1."""
        layer = self.given.layer
        marginal = layer.marginal.clamp(min=1e-12) * layer.layout.observed
        layer = replace(
            layer, marginal=marginal / layer.layout.per_level(layer.layout.per_column(marginal))
        )
        log_ratios = (layer.conditionals / layer.marginal).log().nan_to_num()
        return replace(self.given, layer=replace(layer, log_ratios=log_ratios))

    @cached_property
    def _columns(self) -> list[_Column]:
        layer, codings = self._factors.layer, self.given.encoder.codings
        starts = layer.layout.starts[1:].numpy()
        tables = (
            np.split(part.numpy(), starts) for part in (layer.marginal[:, 0], layer.conditionals)
        )
        columns = [
            _Column(coding, factor, marginal[1:], chances[1:])
            for coding, factor, marginal, chances in zip(
                codings, layer.parents.tolist(), *tables, strict=True
            )
        ]
        for factor, (places, encoder, curve) in self.given.curves.factors.items():
            for at, (place, coding) in enumerate(zip(places, encoder.codings, strict=True)):
                own = at, slice(1, coding.n_levels + 1)
                columns[place] = _Column(coding, factor, curve.marginal[own], curve.chances[own])
        return columns

    @cached_property
    def _level_logs(self) -> np.ndarray:
        """(n_usable, most levels + 1) log p(answer), or what a bin adds to the log density."""
        codings = [*self.given.encoder.codings, *(column.coding for column in self._columns)]
        logs = np.zeros((len(self._columns), max(own.n_levels for own in codings) + 1))
        for place, column in enumerate(self._columns):
            if place in self.densities:
                cuts = self._cuts(place)
                within = -log_normal_between(cuts[:-1], cuts[1:])
            else:
                within = np.log(column.shares.max(0))
            logs[place, 1 : len(within) + 1] = np.log(column.marginal) + within
        return logs

    @cached_property
    def _stored_logs(self) -> tuple[np.ndarray, float]:
        """Outside any curves, what each stored level adds to a row that stores none."""
        logs, layout = self._level_logs.copy(), self.given.encoder.layout
        for places, _, _ in self.given.curves.factors.values():
            logs[places] = 0
        implicit = logs[np.arange(len(logs)), layout.implicit.numpy()]
        columns = layout.column.numpy()
        return logs[columns, layout.rank.numpy()] - implicit[columns], implicit.sum()

    def _points(self, chunk: Chunk, factor: int) -> tuple[np.ndarray, np.ndarray]:
        """A curve's (n_rows, n_points) posterior, and each point's shares in the states."""
        _, encoder, curve = self.given.curves.factors[factor]
        return curve.posterior(encoder.levels(chunk)), stretches(curve.prior, self.given.n_states)

    def _cuts(self, place: int) -> np.ndarray:
        """The ends of a continuous column's bins, in z."""
        density, cuts = self.densities[place], np.array(self._columns[place].coding.values[1:])
        lows = density.bands(np.ceil(cuts) if density.is_whole else cuts)[0]
        return np.concatenate([[-np.inf], lows, [np.inf]])

    def _order(self, place: int) -> np.ndarray:
        """Numbers rise. Words go as their column's scale does, be that given or learned."""
        coding = self._columns[place].coding
        if not coding.answers:
            return np.arange(coding.n_levels)
        start = int(self.given.layer.layout.starts[place])
        return self.given.level_values[start + np.array(coding.levels)].argsort(kind="stable")


def whole_as_integers(cells: np.ndarray) -> np.ndarray:
    is_whole = (
        cells.dtype.kind == "f" and (cells == cells.round()).all() and (abs(cells) < 2**53).all()
    )
    return cells.astype(np.int64) if is_whole else cells
