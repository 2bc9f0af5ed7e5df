"""A bare layer for profiled rows: by the pipeline, after any search that is special to it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from corexq.engine.tables.hierarchy import Joined
from corexq.engine.tables.pipeline import Request, Result
from corexq.engine.tables.structure import Structure
from corexq.engine.topics.family import Guidance, TopicFamily
from corexq.engine.topics.fit import CorpusCounts
from corexq.engine.topics.size import sized_fit
from corexq.engine.topics.solvers import WordGroupSolver
from corexq.fitted.columns import Columns
from corexq.fitted.description import PassiveLinks
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.keys import engine_key, read_key
from corexq.inputs.table.profiling import Profiles
from corexq.models.fitting.back_end import fit_with_back_end
from corexq.models.fitting.factors import DiscreteJob, Job, job_for
from corexq.models.fitting.joint_layers import joint_layers
from corexq.models.fitting.options import TableOptions
from corexq.models.fitting.screening import check_fittable
from corexq.models.fitting.several_parents import with_pattern
from corexq.stream.batch import Batch, joined
from corexq.stream.progress import progress_bar


class FittedLayer(NamedTuple):
    layer: TableLayer
    structure: Structure  # of its usable columns, with the factors in the order they were found
    above: list[Joined]  # the groups of the upper layers, over the factors in that order
    joint: tuple[TableLayer, ...] = ()  # those layers, if they were fitted with this one


def fit_factors(
    source: Source,
    names: list[Any],
    profiles: Profiles,
    options: TableOptions,
    parents: np.ndarray | None = None,
) -> FittedLayer:
    """It warns of nothing. `parents` has every column's group, if a tree has decided them."""
    check_fittable(profiles, names)
    scales = read_key(options.groups, names) if parents is None else {}
    key, sizes = engine_key(scales, profiles), [own.size for own in options.above]
    request = Request(options.size, options.seed, key, True, sizes, options.is_deep)
    leaders = request.key.leaders if request.key else np.empty(0, np.int64)
    with progress_bar(options.verbose, "Fitting factors", "passes") as bar:
        job = job_for(source, profiles, options, bar.update)
        if has_back_end(job):
            assert isinstance(job, DiscreteJob)
            result, found = fit_with_back_end(job, request)
        else:
            if parents is not None:
                request = request.given(parents[list(profiles.usable)])
            result = _branches(job, request) if options.kind == "branches" else job.run(request)
            found = job.read_out(result.states, leaders)
    layer = TableLayer(
        factors=found.factors,
        tcs=found.tcs,
        description=found.description,
        trace=found.trace,
        titles=dict(enumerate(scales)),
        columns=Columns(names, dict(profiles.set_aside), profiles.cells),
        passive=PassiveLinks.none(len(found.tcs)),
    )
    layer = with_pattern(layer, source, options.max_parents, options.seed)
    joint = tuple(joint_layers(layer, found, source))
    return FittedLayer(layer, result.states.structure, result.above, joint)


def has_back_end(job: Job) -> bool:
    return job.options.mi_estimator is not None and len(job.profiles.usable) > 1


def _branches(job: Job, request: Request) -> Result:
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
    parents = found.parts.parents.numpy()
    has_sibling = (parents < size) & (np.bincount(parents + 1)[parents + 1] > 1)
    result = job.run(request.given(np.where(has_sibling, parents, -1)))
    structure = replace(result.states.structure, curve=curve)
    return result._replace(states=result.states._replace(structure=structure))


def _present(chunk: Chunk, columns: list[int], device: str) -> Batch:
    return Batch(sparse.csr_array(np.asarray(chunk.data)[:, columns] == 1), chunk.weights, device)
