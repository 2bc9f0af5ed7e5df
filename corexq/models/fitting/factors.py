"""Running the pipeline on the usable columns of a table, an upper layer or a resample."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from corexq.engine.em import Progress
from corexq.engine.tables.correlate import PairSums
from corexq.engine.tables.gaussian.fit import GaussianRows, require_gaussian_memory
from corexq.engine.tables.gaussian.layer import read_out_gaussians
from corexq.engine.tables.layer_fit import States, Stopping, fit_states
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.measures import Measures, Relations
from corexq.engine.tables.pipeline import Request, Result, fit_layer
from corexq.engine.tables.states.joint import Upper
from corexq.engine.tables.states.readout import read_out
from corexq.engine.tables.states.rows import (
    USUAL_STATES,
    DeepRows,
    DiscreteRows,
    require_discrete_memory,
)
from corexq.engine.tables.structure import Structure
from corexq.fitted.description import Description
from corexq.fitted.factors import DiscreteFactors, GaussianFactors
from corexq.fitted.layer import Trace
from corexq.inputs.sources import Source
from corexq.inputs.table.encoding import Encoder
from corexq.inputs.table.normal_scores import NumberReader
from corexq.inputs.table.profiling import Profiles
from corexq.inputs.table.scales import answer_order
from corexq.models.fitting.options import TableOptions
from corexq.stream.batch import Batch, joined
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows

_MOST_DEEP_BINS = 20


class Found(NamedTuple):
    """The parts of a `TableLayer` that a fit gives, and what it found above that."""

    factors: Any
    tcs: np.ndarray
    description: Description
    trace: Trace
    upper: Upper | None = None  # the layers that were fitted with it
    score_pairs: PairSums | None = None  # of the plain scores, on which those layers' own rest


@dataclass(frozen=True)
class Job(ABC):
    """Rows, what their columns are, and what is asked of them."""

    source: Source
    profiles: Profiles
    options: TableOptions
    progress: Progress

    @torch.inference_mode()  # which spares each of very many small steps its bookkeeping
    def run(self, request: Request) -> Result:
        free = not request.is_deep and request.unkeyed
        return fit_layer(self.table.quantified(), request, partial(fit_states, self.table, free))

    @cached_property
    def table(self) -> Any:
        return self.table_of(self.rows)

    @property
    @abstractmethod
    def rows(self) -> Rows[Any]:
        """The cells, encoded."""

    @abstractmethod
    def table_of(self, rows: Rows[Any]) -> Any:
        """Some encoded rows as the pipeline takes them."""

    @abstractmethod
    def read_out(self, states: States, leaders: np.ndarray) -> Found:
        """`leaders` are the columns that the first factors are to rise with."""

    @property
    def stopping(self) -> Stopping:
        return Stopping(self.options.max_iter, self.options.tol)


class DiscreteJob(Job):
    @cached_property
    def encoder(self) -> Encoder:
        n_bins = self.options.n_bins
        if self.options.is_deep:  # as many as a histogram of the rows would have
            n_bins = int(np.clip(np.cbrt(self.profiles.weight), n_bins, _MOST_DEEP_BINS))
        return Encoder.of(self.profiles, n_bins)

    @property
    def rows(self) -> Rows[Batch]:
        own, n_states = self.options, self.options.states_by_layer[0] or USUAL_STATES
        require_discrete_memory(self.encoder.layout, own.size or 1, n_states, self.profiles.weight)
        return self.source.chunks.map(self.encoder.batch, own.device).through(joined).kept()

    def table_of(self, rows: Rows[Batch]) -> DiscreteRows:
        table, ordering = (
            LevelTable(rows, self.encoder.layout),
            partial(answer_order, self.encoder.codings),
        )
        settings = self.stopping, self.source.unit, self.options.seed, self.progress
        kind = DeepRows if self.options.is_deep else DiscreteRows
        return kind(table, ordering, self.options.states_by_layer, *settings)

    def read_out(self, states: States, leaders: np.ndarray) -> Found:
        layer, places, measures, relations, upper, pairs = read_out(*states, leaders)
        kinds = [coding.kind for coding in self.encoder.codings]
        factors = DiscreteFactors(self.encoder, layer, places, device=self.options.device)
        factors = factors.in_own_order(np.array(kinds) == "continuous")
        description = _described(
            states.structure, layer.parents.numpy(), kinds, measures, relations
        )
        return Found(factors, layer.tcs.numpy(), description, _trace(states), upper, pairs)


class GaussianJob(Job):
    @cached_property
    def _reader(self) -> NumberReader:
        return NumberReader.of(self.source, self.profiles)

    @property
    def rows(self) -> Rows[DenseRows]:
        require_gaussian_memory(
            self.options.size or 1, len(self.profiles.usable), self.profiles.weight
        )
        return self.source.chunks.map(self._reader.part).kept()

    def table_of(self, rows: Rows[DenseRows]) -> GaussianRows:
        size, own = (self.profiles.weight, len(self.profiles.usable)), self.options
        return GaussianRows(rows, *size, self.stopping, own.device, own.seed, self.progress)

    def read_out(self, states: States, leaders: np.ndarray) -> Found:
        layer, tcs, measures, relations = read_out_gaussians(*states, leaders)
        table = states.fit.table.whole or states.fit.table
        reader = self._reader.standardised(table.mean.numpy(), table.spread.numpy())
        kinds: Sequence[str] = ["continuous"] * table.n_columns
        description = _described(
            states.structure, layer.parents.numpy(), kinds, measures, relations
        )
        return Found(
            GaussianFactors(reader, layer, self.options.device), tcs, description, _trace(states)
        )


def job_for(source: Source, profiles: Profiles, options: TableOptions, progress: Progress) -> Job:
    kind = GaussianJob if options.kind == "gaussian" else DiscreteJob
    return kind(source, profiles, options, progress)


def _trace(states: States) -> Trace:
    return Trace.of(states.fit.run.history, states.fit.run.converged, states.structure.curve)


def _described(
    structure: Structure,
    groups: np.ndarray,
    kinds: Sequence[str],
    measures: Measures,
    relations: Relations,
) -> Description:
    return Description(groups, list(kinds), *measures, relations, structure.at_other_sizes())
