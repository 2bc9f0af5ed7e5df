"""The leaves of continuous factors: a Gaussian copula, in which a tied value is a stretch of z.

Stretches have no closed form once a factor is integrated out. So a factor's states are the points
of a fine grid, and it is its point plus a little noise. Columns without ties follow that sum, which
is as good as Gaussian, and the others follow the point. Every sum over the states is then exact.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import ndtr, ndtri, softmax
from scipy.stats import qmc

from corexq.engine.tables.quantified import normal_density
from corexq.engine.tables.states.branches import Beliefs, Branches
from corexq.engine.tables.states.family import normalised
from corexq.fitted.distribution.levels import whole_as_integers
from corexq.fitted.factors import GaussianFactors
from corexq.inputs.sources import Chunk
from corexq.inputs.table.densities import Density, log_normal_between
from corexq.inputs.table.encoding import range_names, warn_of_unseen

_GRID = np.linspace(-4.8, 4.8, 49)
_BLUR = 0.15**2  # the noise's variance, which smooths the grid to one part in 50,000
_MOST_TIED_LOADING = 0.99  # a column that followed the points more closely would show them
_RANK, ROOT_STATES = 4, 256  # the dimensions that the factors share, and the points among those
_SHARES = np.arange(1, 5) / 5  # where a continuous column is cut into ranges


@dataclass(frozen=True)
class NormalLeaves:
    factors: GaussianFactors
    densities: Mapping[int, Density]  # of every usable column, by place

    @cached_property
    def root(self) -> tuple[list[Branches], np.ndarray]:
        """A layer that makes the factors correlate, and their (n_factors, n_points) priors."""
        between = self.factors.layer.between.numpy()
        if len(between) < 2:
            return [], np.tile(softmax(-(_GRID**2) / 2 / (1 - _BLUR)), (len(between), 1))
        loadings = _shared_loadings(between)
        points = ndtri(qmc.Sobol(_RANK, scramble=False).random(ROOT_STATES) + 0.5 / ROOT_STATES)
        points = np.linalg.solve(np.linalg.cholesky(points.T @ points / ROOT_STATES), points.T)
        noises = 1 - _BLUR - (loadings**2).sum(1)[:, None, None]
        logits = -((_GRID[:, None] - (loadings @ points)[:, None]) ** 2) / 2 / noises
        parents, prior = torch.zeros(len(between)).long(), torch.ones(1, ROOT_STATES).double()
        branches, priors = Branches.of(
            parents, torch.from_numpy(softmax(logits, 1)), prior / ROOT_STATES
        )
        return [branches], priors.numpy()

    def beliefs(self, chunk: Chunk) -> Beliefs:
        return self._beliefs(self._cells(chunk))

    def with_margins(self, chunk: Chunk) -> tuple[Beliefs, np.ndarray]:
        cells, logs = self._cells(chunk), np.zeros(len(chunk.weights))
        for place, density in self.densities.items():
            logs += np.nan_to_num(density.log_chances(cells[place]))
        return self._beliefs(cells), logs

    def answers(self, place: int) -> list[Any]:
        lowest = self._lowest_values(place)
        if self.densities[place].is_listed:
            return whole_as_integers(lowest).tolist()
        return range_names(tuple(lowest.tolist()))

    def chances(self, chunk: Chunk, place: int, given_all: np.ndarray) -> np.ndarray:
        cuts = self.densities[place].bands(self._lowest_values(place)[1:])[0]
        if (factor := self._parents[place]) < 0:
            below = np.tile(ndtr(cuts), (len(chunk.weights), 1))
        else:
            places = np.flatnonzero(self._parents == factor)
            _, pulls, precisions = self._evidence(self._cells(chunk, places), places)
            means, spreads = self._predicted(
                place, _GRID[:, None], pulls[factor], precisions[factor]
            )
            below = np.array(
                [(ndtr((c - means) / spreads) * given_all[factor]).sum(0) for c in cuts]
            ).T
        return np.diff(below, axis=1, prepend=0, append=1).clip(min=0)

    def drawn(self, given: Chunk, states: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        _, pulls, precisions = self._evidence(self._cells(given))
        means, variances = _blurred(points := _GRID[states], pulls, precisions, _BLUR)
        blurred = means + np.sqrt(variances) * rng.normal(size=points.shape)
        found = []
        for place, (factor, slope, noise) in enumerate(
            zip(self._parents, *self._links, strict=True)
        ):
            scores = np.sqrt(noise) * rng.normal(size=states.shape[1])
            if factor >= 0:
                scores += slope * (blurred if self.densities[place].is_smooth else points)[factor]
            found.append(self.densities[place].value_at(scores))
        return found

    @cached_property
    def _parents(self) -> np.ndarray:
        return self.factors.layer.parents.numpy()

    @cached_property
    def _links(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's z is a slope times its factor, plus noise. The slopes and variances."""
        loadings = self.factors.layer.loadings.numpy().copy()
        tied = [place for place, density in self.densities.items() if not density.is_smooth]
        found = loadings[tied] / [_attenuation(self.densities[place]) for place in tied]
        loadings[tied] = found.clip(-_MOST_TIED_LOADING, _MOST_TIED_LOADING)
        noises = 1 - loadings**2
        loadings[tied] /= np.sqrt(1 - _BLUR)
        return loadings, noises

    def _cells(self, chunk: Chunk, places: np.ndarray | slice = slice(None)) -> np.ndarray:
        reader = self.factors.reader
        positions, own = reader.usable[places], np.arange(len(reader.usable))[places]
        cells = reader.cells.floats(chunk, positions).T
        unseen = {}
        for place, position, numbers in zip(own.tolist(), positions, cells, strict=True):
            if self.densities[place].is_listed:
                for cell in numbers[
                    np.isnan(self.densities[place].bands(numbers)[0]) > np.isnan(numbers)
                ][:1]:
                    unseen[reader.cells.names[position]] = cell.item()
        warn_of_unseen(unseen)
        return cells

    def _beliefs(self, cells: np.ndarray) -> Beliefs:
        return Beliefs(*normalised(torch.from_numpy(self._evidence(cells)[0])))

    def _evidence(
        self, columns: np.ndarray, places: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """(n_factors, n_points, n_rows) logits of the states, from all columns or some.

        Also gives the sums by which the columns without ties tell of the factors themselves.
        """
        places = np.arange(len(columns)) if places is None else places
        logits = np.log(self.root[1])[:, :, None].repeat(columns.shape[1], 2)
        # The log ratio of the cells that are points is quadratic: in the state, or in the factor.
        sums = np.zeros((3, 2, len(logits), columns.shape[1]))
        for place, cells in zip(places.tolist(), columns, strict=True):
            density, factor = self.densities[place], self._parents[place]
            if factor < 0:
                continue
            (low, high), (slope, noise) = density.bands(cells), (own[place] for own in self._links)
            is_point, z = high == low, np.where(high == low, low, 0)
            constant = z**2 / 2 * (1 - 1 / noise) - is_point * np.log(noise) / 2
            terms = constant, z * slope / noise, is_point * slope**2 / noise
            sums[:, int(density.is_smooth), factor] += terms
            if (is_band := high > low).any():
                low, first, which = np.unique(low[is_band], return_index=True, return_inverse=True)
                ends = np.stack([low, high[is_band][first]])
                given = log_normal_between(*((ends[:, None] - slope * _GRID[:, None]) / noise**0.5))
                logits[factor][:, is_band] += (given - log_normal_between(*ends))[:, which]
        constants, (_, pulls), (_, precisions) = sums
        kept = 1 / (1 + _BLUR * precisions)
        constant = constants.sum(0) + (_BLUR * pulls**2 * kept + np.log(kept)) / 2
        linear, square = sums[1:, 0] + sums[1:, 1] * kept
        logits += constant[:, None] + _GRID[:, None] * (
            linear[:, None] - _GRID[:, None] * square[:, None] / 2
        )
        return logits, pulls, precisions

    def _predicted(
        self, place: int, points: np.ndarray, pulls: np.ndarray, precisions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of a column's z at each of its factor's points."""
        slope, noise = (own[place] for own in self._links)
        blur = _BLUR * self.densities[place].is_smooth
        means, variances = _blurred(points, pulls, precisions, blur)
        return slope * means, np.sqrt(noise + slope**2 * variances)

    def _lowest_values(self, place: int) -> np.ndarray:
        """Of each of a column's answers or ranges."""
        density = self.densities[place]
        if density.is_listed:
            return np.unique(density.values)
        lowest = np.unique(density.value_at(np.append(-np.inf, ndtri(_SHARES))))
        return lowest if len(lowest) > 1 else density.value_at(np.array([-np.inf, np.inf]))


def _blurred(
    points: np.ndarray, pulls: np.ndarray, precisions: np.ndarray, blur: float
) -> tuple[np.ndarray, np.ndarray]:
    """A factor's mean and variance, given its point and the columns without ties."""
    kept = 1 / (1 + blur * precisions)
    return (points + blur * pulls) * kept, blur * kept


def _attenuation(density: Density) -> float:
    """The correlation of z with a column's normal scores, which its ties lower."""
    values = np.unique(density.value_at(density.scores))
    low, high = density.bands(values)
    low, high = low[high > low], high[high > low]
    shares, (left, right) = ndtr(high) - ndtr(low), normal_density(np.stack([low, high]))
    within = shares + low * left - high * right - (left - right) ** 2 / shares.clip(min=1e-300)
    return float(np.sqrt(1 - within.sum()))


def _shared_loadings(between: np.ndarray) -> np.ndarray:
    """(n_factors, _RANK) by principal axis factoring, which leaves each some noise of its own."""
    reduced, least_noise = between.copy(), 2 * _BLUR
    communalities = 1 - 1 / np.linalg.inv(between).diagonal()
    for _ in range(30):
        np.fill_diagonal(reduced, communalities)
        values, axes = np.linalg.eigh(reduced)
        loadings = axes[:, ::-1][:, :_RANK] * np.sqrt(values[::-1][:_RANK].clip(min=0))
        communalities = (squares := (loadings**2).sum(1)).clip(max=1 - least_noise)
    loadings *= np.sqrt(communalities / squares.clip(min=1e-12))[:, None]
    return np.pad(loadings, ((0, 0), (0, _RANK - loadings.shape[1])))
