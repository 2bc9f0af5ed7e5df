"""A layer whose curved groups come from a back end, and whose scores then follow their curves."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from corexq.engine.back_ends.curves.readout import CurveSums, along_curves, with_stretches
from corexq.engine.back_ends.pairwise.edges import edge_measures
from corexq.engine.back_ends.pairwise.groups import parents_of
from corexq.engine.back_ends.search import BackEndSearch
from corexq.engine.em import run_em
from corexq.engine.tables.hierarchy import Factors, Joined, joined
from corexq.engine.tables.measures import Measures
from corexq.engine.tables.pipeline import Request, Result
from corexq.engine.tables.states.joint import TreeFit, Upper, UpperFamily, banded_branches
from corexq.engine.tables.structure import Structure
from corexq.fitted.curves import CurvedFactor, Curves
from corexq.fitted.factors import DiscreteFactors
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.fine_levels import FineSample
from corexq.inputs.table.pair_scores import open_back_end
from corexq.models.fitting.factors import DiscreteJob, Found
from corexq.stream.rows import Rows


def fit_with_back_end(job: DiscreteJob, request: Request) -> tuple[Result, Found]:
    own, source, seed, n_columns = job.options, job.source, request.seed, len(job.profiles.usable)

    def among(columns: np.ndarray, size: int | None) -> Structure:
        return job.run(Request(size, seed, free=columns)).states.structure

    back_end = open_back_end(own.mi_estimator, source, job.encoder, seed, own.device, job.progress)
    fine = FineSample(source, job.encoder, job.profiles, seed)
    search = BackEndSearch(back_end, fine.cells, among, seed)
    groups, is_ordinary = search.structure(request.size)
    asked = request if is_ordinary else request.given(parents_of(groups, n_columns))
    result = job.run(asked)
    structure, fit = result.states
    curves = Curves(
        {
            j: CurvedFactor(members, fine.encoder(members), curve)
            for j, (members, curve) in search.curves(groups, structure, fit.first.run.tcs).items()
        }
    )
    if curves.factors and result.above:  # those layers have to rest on the curves
        result = job.run(request.given(structure.parents)._replace(sizes_above=()))
        fit = result.states.fit
    states = result.states._replace(fit=_with_tcs_of(curves, fit, source))
    found = job.read_out(states, np.empty(0, np.int64))
    if curves.factors:
        found, first = _with_curves(found, curves, source, fit)
        found = found._replace(upper=_above(found.factors, joined(first, request.sizes_above), job))
    mis, second = edge_measures(back_end.links, groups, found.description.groups)
    return result, found._replace(description=found.description._replace(mis=mis, second=second))


def _with_tcs_of(curves: Curves, fit: TreeFit, source: Source) -> TreeFit:
    """The fit, in which a curved factor explains what its curve does on all rows."""
    if not curves.factors:
        return fit
    sums, factors = fit.run.sums, list(curves.factors)
    tcs = sums.tcs.clone()
    tcs[factors] = tcs.new_tensor(source.chunks.sum(_tcs, curves, len(tcs))[factors])
    history = [*fit.run.history[:-1], float(tcs.sum() / sums.weight)]
    sums = sums._replace(tcs=tcs, first=sums.first._replace(tcs=tcs))
    return TreeFit(fit.table, fit.run._replace(sums=sums, history=history), fit.progress)


def _tcs(chunk: Chunk, curves: Curves, n_factors: int) -> np.ndarray:
    return chunk.weights @ curves.pointwise(chunk, np.zeros((len(chunk.weights), n_factors)))


def _with_curves(
    found: Found, curves: Curves, source: Source, fit: TreeFit
) -> tuple[Found, Factors]:
    """With the measures of the curved factors taken from their scores."""
    old, curves = found.description, curves.numbered(found.description.groups)
    assert old.relations is not None
    factors, curved, directed = (
        replace(found.factors, curves=curves).in_own_order(
            np.isin(old.groups, list(curves.factors))
        ),
        list(curves.factors),
        old.directed.copy(),
    )
    sums = source.chunks.sum(_curve_sums, factors)
    factors = replace(factors, layer=with_stretches(factors.layer, curved, sums))
    for columns, encoder, curve in curves.factors.values():
        directed[columns] = curve.is_monotone() & encoder.layout.ordered.numpy()
    measures = Measures(old.mis, old.correlations, directed, old.second, old.reliabilities)
    measures, relations, first = along_curves(
        fit.table, factors.layer, curved, sums, factors.level_values, measures, old.relations
    )
    found = found._replace(
        factors=factors, description=old._replace(**measures._asdict(), relations=relations)
    )
    return found, first


def _above(factors: DiscreteFactors, above: list[Joined], job: DiscreteJob) -> Upper | None:
    """The upper layers, by EM on the first one's posteriors."""
    if not above:
        return None
    priors = factors.layer.log_priors.exp()
    counts = [own or factors.n_states for own in job.table.wanted_states(len(above) + 1)[1:]]
    family = UpperFamily(banded_branches(priors, above, counts), priors)
    rows = job.source.chunks.sum(_posteriors, factors)
    run = run_em(Rows.of(*rows), family, family.shape, *job.stopping)
    return Upper.of(run.params, run.tcs)


def _posteriors(chunk: Chunk, factors: DiscreteFactors) -> list[tuple[Tensor, Tensor]]:
    return [(factors.beliefs(chunk).posterior.cpu(), torch.tensor(chunk.weights))]


def _curve_sums(chunk: Chunk, factors: DiscreteFactors) -> CurveSums:
    posterior = factors.posterior(chunk)
    states = {j: posterior[:, j] for j in factors.curves.factors}
    levels, scored = factors.cell_levels(chunk), factors.scores_and_errors(chunk)
    return CurveSums.of(factors.layer, levels, chunk.weights, states, *scored)
