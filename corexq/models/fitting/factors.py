"""Finding the factors of a table's usable columns, for first layers, upper layers and resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from corexq.engine.curves.readout import CurveSums, along_curves, with_stretches
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.readout import read_out
from corexq.engine.discrete.sample import DiscreteSample, require_discrete_memory
from corexq.engine.discrete.start import Groups
from corexq.engine.discrete.table import LevelTable
from corexq.engine.em import Progress
from corexq.engine.gaussian.fit import despite_copies
from corexq.engine.gaussian.layer import read_out_gaussians
from corexq.engine.gaussian.sample import GaussianSample, require_gaussian_memory
from corexq.engine.pairwise.states import best_states, edge_measures
from corexq.engine.spectral import START_LOADING
from corexq.engine.structure.keys import Key
from corexq.engine.structure.layer_fit import Sizing, fit_layer
from corexq.engine.structure.measures import Measures, Relations
from corexq.engine.structure.regrouping import Grouping
from corexq.engine.topics.family import Guidance, TopicFamily
from corexq.engine.topics.fit import CorpusCounts
from corexq.engine.topics.size import sized_fit
from corexq.engine.topics.solvers import WordGroupSolver
from corexq.fitted.columns import Columns
from corexq.fitted.curves import Curves
from corexq.fitted.description import Description, PassiveLinks
from corexq.fitted.factors import DiscreteFactors, GaussianFactors
from corexq.fitted.layer import Trace
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.encoding import Encoder
from corexq.inputs.table.fine_levels import FineSample
from corexq.inputs.table.keys import engine_key, read_key
from corexq.inputs.table.normal_scores import NumberReader
from corexq.inputs.table.pair_scores import open_back_end
from corexq.inputs.table.profiling import Profiles
from corexq.inputs.table.scales import level_values
from corexq.models.fitting.back_end import BackEndSearch, with_tcs_of
from corexq.models.fitting.options import USUAL_STATES, TableOptions
from corexq.models.fitting.screening import check_fittable
from corexq.stream.batch import Batch, joined
from corexq.stream.progress import progress_bar


@dataclass(frozen=True)
class _Job:
    source: Source
    profiles: Profiles
    options: TableOptions
    wanted: int | Grouping | None  # the size or the groups that the fit must have
    key: Key | None
    progress: Progress

    @property
    def leaders(self) -> torch.Tensor:
        """The usable columns that lead the scales of the key."""
        return self.key.leaders if self.key else torch.empty(0, dtype=torch.int64)

    def search(self, sample: Any, wanted: int | Grouping | None) -> tuple[Any, Sizing]:
        own = self.options
        return fit_layer(
            sample, wanted, self.source.unit, own.seed, own.max_iter, own.tol, self.key
        )


class _Found(NamedTuple):
    factors: Any
    tcs: np.ndarray
    description: Description
    trace: Trace


def fit_factors(
    source: Source,
    names: list[Any],
    profiles: Profiles,
    options: TableOptions,
    decided: tuple[np.ndarray, np.ndarray] | None = None,
) -> TableLayer:
    """A bare layer, with no warnings. `decided` has each column's parent and sign, from a tree."""
    check_fittable(profiles, names)
    scales = {} if decided else read_key(options.groups, names)
    wanted = _grouping(decided, profiles) if decided else options.size
    find = {"discrete": _discrete, "gaussian": _gaussian, "branches": _branches}[options.kind]
    with progress_bar(options.verbose, "Fitting factors", "passes") as bar:
        key = engine_key(scales, profiles)
        found = find(_Job(source, profiles, options, wanted, key, bar.update))
    return TableLayer(
        **found._asdict(),
        titles=dict(enumerate(scales)),
        columns=Columns(names, dict(profiles.set_aside), profiles.cells),
        passive=PassiveLinks.none(len(found.tcs)),
    )


def level_table(source: Source, encoder: Encoder, device: str) -> LevelTable:
    rows = source.chunks.map(encoder.batch, device).through(joined).kept()
    return LevelTable(rows, encoder.layout)


def _grouping(decided: tuple[np.ndarray, np.ndarray], profiles: Profiles) -> Grouping:
    parents, signs = (part[list(profiles.usable)] for part in decided)
    parents[parents >= 0] = np.unique(parents[parents >= 0], return_inverse=True)[1]
    return Grouping(torch.from_numpy(parents), torch.from_numpy(START_LOADING * signs))


def _gaussian(job: _Job) -> _Found:
    own, weight, n_columns = job.options, job.profiles.weight, len(job.profiles.usable)
    require_gaussian_memory(own.size or 1, n_columns, weight)
    reader = NumberReader.of(job.source, job.profiles)
    rows = job.source.chunks.map(reader.part).kept()
    sample = GaussianSample(rows, weight, n_columns, own.device, own.seed, job.progress)
    fit, sizing = job.search(sample, job.wanted)
    fit = despite_copies(fit, own.max_iter, own.tol)

    layer, tcs, measures, relations = read_out_gaussians(fit, job.leaders)
    table = fit.table.whole or fit.table
    reader = reader.standardised(table.mean.numpy(), table.spread.numpy())
    kinds = ["continuous"] * n_columns
    return _Found(
        GaussianFactors(reader, layer, own.device),
        tcs.numpy(),
        _description(layer.parents.numpy(), kinds, measures, relations, sizing.runners_up),
        Trace.of(fit.run.history, fit.run.converged, sizing.curve),
    )


def _discrete(job: _Job) -> _Found:
    own, encoder = job.options, Encoder.of(job.profiles, job.options.n_bins)
    n_states = USUAL_STATES if own.n_states == "auto" else int(own.n_states)
    require_discrete_memory(encoder.layout, own.size or 1, n_states, job.profiles.weight)
    table = level_table(job.source, encoder, own.device)
    sample = DiscreteSample(table, n_states, own.seed, job.progress)
    if own.n_states == "auto":
        sample.choose_states(own.size, job.source.unit)
    if own.mi_estimator is not None and len(encoder.codings) > 1:
        return _by_back_end(job, encoder, table, sample)
    return _read_out(job, encoder, *job.search(sample, job.wanted))


def _by_back_end(job: _Job, encoder: Encoder, table: LevelTable, sample: DiscreteSample) -> _Found:
    own, source, seed = job.options, job.source, job.options.seed

    def among(columns: np.ndarray, size: int | None) -> tuple[DiscreteFit, Sizing]:
        if len(columns) == len(encoder.codings):
            return job.search(sample, size)
        some = replace(encoder, codings=[encoder.codings[c] for c in columns])
        part = level_table(source, some, own.device)
        return job.search(DiscreteSample(part, sample.n_states, seed, job.progress), size)

    back_end = open_back_end(own.mi_estimator, source, encoder, seed, own.device, job.progress)
    search = BackEndSearch(back_end, FineSample(source, encoder, job.profiles, seed), among, seed)
    groups, (fit, sizing) = search.structure(own.size)
    if fit is None:
        states = best_states(sample.blank(sample.weights), groups, seed)
        fit = DiscreteFit.of(table, states, job.progress, own.max_iter, own.tol)
    curves = search.curves(groups, fit)
    found = _read_out(job, encoder, with_tcs_of(curves, fit, source), sizing)
    if curves.factors:
        found = _with_curves(found, curves.numbered(found.description.groups), source, table)
    mis, second = edge_measures(back_end.links, groups, found.description.groups)
    return found._replace(description=found.description._replace(mis=mis, second=second))


def _branches(job: _Job) -> _Found:
    """Groups of topics that occur in the same documents, by the search for topics.

    Most topics exclude each other. The usual search would count that as a reason to group them,
    and put politics under hardware with a minus sign.
    """
    own, source, usable = job.options, job.source, list(job.profiles.usable)
    present = source.chunks.map(_present, usable, own.device).through(joined).kept()
    solver = WordGroupSolver(TopicFamily(Guidance.none(len(usable)), given_length=False))
    found, size, curve = sized_fit(
        present, solver, present.sum(CorpusCounts.of), own.size, source.unit, own.seed, job.progress
    )
    members = found.parts.parents[:, None] == torch.arange(size)

    encoder = Encoder.of(job.profiles, own.n_bins)
    table = level_table(source, encoder, own.device)
    groups = Groups.of(table, members[:, members.sum(0) > 1], table.ordinal_scores)
    start = groups.params(table, int(own.n_states))
    fit = DiscreteFit.of(table, start, job.progress, own.max_iter, own.tol)
    return _read_out(job, encoder, fit, Sizing(curve))


def _present(chunk: Chunk, columns: list[int], device: str) -> Batch:
    return Batch(sparse.csr_array(np.asarray(chunk.data)[:, columns] == 1), chunk.weights, device)


def _read_out(job: _Job, encoder: Encoder, fit: DiscreteFit, sizing: Sizing) -> _Found:
    shares = fit.table.marginal[:, 0].numpy()
    values, directed = level_values(encoder.codings, fit.level_scores[:, 0].numpy(), shares)
    layer, measures, relations = read_out(
        fit, torch.from_numpy(values)[:, None], torch.from_numpy(directed), job.leaders
    )
    kinds = [coding.kind for coding in encoder.codings]
    return _Found(
        DiscreteFactors(encoder, layer, values, device=job.options.device),
        layer.tcs.numpy(),
        _description(layer.parents.numpy(), kinds, measures, relations, sizing.runners_up),
        Trace.of(fit.run.history, fit.run.converged, sizing.curve),
    )


def _with_curves(found: _Found, curves: Curves, source: Source, table: LevelTable) -> _Found:
    """With the measures of the curved factors taken from their scores."""
    factors, old = replace(found.factors, curves=curves), found.description
    assert old.relations is not None
    curved, directed = list(curves.factors), old.directed.copy()
    sums = source.chunks.sum(_curve_sums, factors)
    factors = replace(factors, layer=with_stretches(factors.layer, curved, sums))
    for columns, encoder, curve in curves.factors.values():
        directed[columns] = curve.is_monotone() & encoder.layout.ordered.numpy()
    measures = Measures(*(torch.from_numpy(getattr(old, name)) for name in Measures._fields))
    values = torch.from_numpy(factors.level_values)[:, None]
    new = _description(
        old.groups,
        old.kinds,
        *along_curves(table, factors.layer, curved, sums, values, measures, old.relations),
    )
    new = new._replace(directed=directed, runners_up=old.runners_up)
    return found._replace(factors=factors, description=new)


def _curve_sums(chunk: Chunk, factors: DiscreteFactors) -> CurveSums:
    posterior = factors.posterior(chunk)
    states = {j: posterior[:, j] for j in factors.curves.factors}
    levels, scored = factors.cell_levels(chunk), factors.scores_and_errors(chunk)
    return CurveSums.of(factors.layer, levels, chunk.weights, states, *scored)


def _description(
    groups: np.ndarray,
    kinds: list[str],
    measures: Measures,
    relations: Relations,
    runners_up: Sequence[torch.Tensor] = (),
) -> Description:
    by_size = {int(other.max()) + 1: other.numpy() for other in runners_up}
    by_size.pop(int(groups.max()) + 1, None)
    others = np.array(list(by_size.values()), np.int64).reshape(-1, len(groups))
    arrays = {name: tensor.numpy() for name, tensor in measures._asdict().items()}
    return Description(groups, kinds, **arrays, relations=relations, runners_up=others)
