"""A layer that was fitted to a table, or to the factors of the layer below."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from corexq.engine.tables.gaussian.layer import GaussianLayer
from corexq.engine.tables.pattern import FactorModel
from corexq.fitted.columns import Columns
from corexq.fitted.composite import Composite
from corexq.fitted.description import Description, PassiveLinks
from corexq.fitted.factors import DiscreteFactors, GaussianFactors
from corexq.fitted.layer import Layer
from corexq.fitted.norms import Norms
from corexq.fitted.topic_links import TopicLinks
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.covariates import Adjustment
from corexq.inputs.table.densities import Densities
from corexq.stream.batch import rows_at_once


@dataclass(frozen=True, eq=False, kw_only=True)
class TableLayer(Layer):
    columns: Columns
    factors: DiscreteFactors | GaussianFactors
    description: Description
    passive: PassiveLinks
    adjustment: Adjustment | None = None  # for covariates
    composite: Composite | None = None  # the scores of an upper layer that is fitted jointly
    densities: Densities | None = None  # of its numbers; as with norms, not every layer has them
    topic_links: TopicLinks | None = None  # of a tree's comments
    norms: Norms | None = None  # none for an upper layer, and some that older formats hold

    @property
    def column_names(self) -> list[Any]:
        return self.columns.names

    @cached_property
    def groups(self) -> np.ndarray:
        return self.columns.widened(self.description.groups, -1)

    @cached_property
    def mis(self) -> np.ndarray:
        mis = np.zeros((self.n_factors, len(self.columns.names)))
        mis[:, self.columns.usable] = self.description.mis
        return mis

    @property
    def lone_columns(self) -> np.ndarray:
        """The positions of the columns that have a factor to themselves, and only pass upward."""
        sizes = np.bincount(self.groups + 1)[self.groups + 1]
        return np.flatnonzero((self.groups >= 0) & (sizes == 1))

    def congeneric(self) -> FactorModel:
        """The Gaussian model of the standardised usable columns, each with its main parent."""
        layer, found = self.factors.layer, self.description
        if isinstance(layer, GaussianLayer):
            return FactorModel.congeneric(
                found.groups, layer.loadings.numpy(), layer.between.numpy()
            )
        # A model in format 1 has only the columns' correlations with the scores.
        sizes = np.abs(found.correlations) if layer.loadings is None else layer.loadings.numpy()
        between = found.relations.between if found.relations else np.eye(self.n_factors)
        return FactorModel.congeneric(found.groups, sizes * found.keying, between)

    def factor_model(self) -> FactorModel:
        """The same with all the parents that count towards the scores."""
        return self.factors.pattern.model if self.factors.pattern else self.congeneric()

    def by_name(self, X: Any) -> Any:
        """Of a table that has any columns in any order, the rows that `open` takes."""
        return self.columns.picked_from(X, self.groups)

    def open(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        source = self.adjusted(self.open_raw(X, sample_weight, survey_weight))
        most = rows_at_once(self.n_factors * getattr(self.factors, "n_states", 1))
        pieces = source.chunks.through(lambda chunks: (p for c in chunks for p in c.pieces(most)))
        return replace(source, chunks=pieces)

    def open_raw(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        """As `open`, before any allowance for covariates."""
        return self.columns.open(X, sample_weight, survey_weight, self.factors.model_name)

    def open_weighted(self, X: Any, sample_weight: Any = None) -> Source:
        """As `open`, weighted by the fit's column of weights if `X` has it and gets no others."""
        return self.open(X, **self.columns.weights_for(X, sample_weight, None))

    def adjusted(self, source: Source) -> Source:
        return self.adjustment.applied(source) if self.adjustment else source

    def averaged(self, X: Any, scorer: Callable[[Chunk], np.ndarray]) -> Any:
        """Stack what `scorer` gives for these rows, without the noise that covariates add."""
        if self.adjustment:
            scorer = partial(self.adjustment.averaged, scorer)
        return self.open_raw(X).gather(scorer)

    def scores(self, chunk: Chunk) -> np.ndarray:
        return self.factors.scores_and_errors(chunk)[0]

    def scores_above(self, below: np.ndarray, chunk: Any) -> np.ndarray:
        """An upper layer's scores and errors as (2, n_rows, n_factors), from those `below`.

        Without a composite it reads its own columns, in `chunk`. A lone child keeps its score.
        """
        if self.composite:
            both = self.composite.scores_and_errors(self.groups, below)
        else:
            both = np.stack(self.factors.scores_and_errors(chunk))
        alone, keying = self.lone_columns, self.columns.widened(self.description.keying, 1)
        both[:, :, self.groups[alone]] = below[:, :, alone]
        both[0][:, self.groups[alone]] *= keying[alone]
        return both

    def states(self, chunk: Chunk) -> np.ndarray:
        return self.factors.states(chunk)

    def pointwise_tc(self, chunk: Chunk) -> np.ndarray:
        return self.factors.pointwise_tc(chunk)

    def upward(self, chunk: Chunk) -> np.ndarray:
        return self.factors.upward(chunk)

    def on(self, device: str) -> Self:
        if device == self.factors.device:
            return self
        return replace(self, factors=replace(self.factors, device=device))

    def with_column_names(self, names: list[str]) -> Self:
        return replace(self, columns=replace(self.columns, names=names))

    def flipped(self, factor: int) -> Self:
        """With a factor turned round."""
        is_turned = np.arange(self.n_factors) == factor
        description = self.description.turned(np.zeros(len(self.columns.usable), bool), is_turned)
        factors, passive = self.factors.turned(factor), self.passive.turned(is_turned)
        composite = self.composite and self.composite.turned(self.groups == factor)
        turned = replace(self, factors=factors, description=description)
        links = self.topic_links and self.topic_links.turned(factor)
        return replace(turned, topic_links=links, passive=passive, composite=composite)

    def mirrored(self, position: int, top: float) -> Self:
        """Reading a column as before, now that its values are taken from `top`."""
        is_turned = self.columns.usable == position
        if not is_turned.any():
            return self
        factors = self.factors.mirrored(int(is_turned.argmax()), top)
        description = self.description.turned(is_turned, np.zeros(self.n_factors, bool))
        composite = self.composite and self.composite.turned(
            np.arange(len(self.groups)) == position
        )
        return replace(self, factors=factors, description=description, composite=composite)
