"""Taking what some columns, the covariates, explain out of the others.

The factors of what is left explain TC(X;Y | Z), where the covariates shift the columns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BSpline

from corexq.common import roles
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.cells import Cells, dtypes_of, holds_numbers
from corexq.inputs.table.profiling import Profiles, number_sample
from corexq.stream.hashing import hash_dense_rows, scramble, uniform
from corexq.stream.limits import require_memory

COVARIATE = "a covariate"
_MOST_GROUPS = 500  # more sites or batches than studies have; the cost grows with their square
_KNOTS = np.linspace(0, 1, 5)  # quantiles; a quadratic spline on these follows any effect of age
_DEGREE = 2
_GAP = ""  # the key of a missing covariate, which is a group like any other


class Covariate(NamedTuple):
    position: int
    keys: tuple[str, ...]  # its groups; of a continuous one, at most that of the gaps
    knots: tuple[float, ...]

    @classmethod
    def of(cls, source: Source, cells: Cells, position: int, kind: Any, seed: int) -> "Covariate":
        """`kind` is the type that the user gave the column, if any."""
        name, dtype = cells.names[position], dtypes_of(source.head)[position]
        is_code = roles.is_id_name(name) or roles.is_nominal_name(name)
        is_number = (holds_numbers(dtype) or dtype.kind in "Mm") and not is_code
        if kind == "continuous" or (kind is None and is_number):
            values, weights = number_sample(source, cells, np.array([position]), seed)
            known = ~np.isnan(values[:, 0])
            if known.sum() > (1 if kind else roles.MAX_SCALE_POINTS):  # the sample's rows differ
                knots = np.quantile(
                    values[known, 0], _KNOTS, weights=weights[known], method="inverted_cdf"
                )
                knots = np.unique(knots)
                has_gaps = source.chunks.all.sum(_n_gaps, cells, position) > 0
                return cls(position, (_GAP,) * bool(has_gaps), tuple(knots.tolist()))
        keys = source.chunks.all.fold(or_, _keys_seen, cells, position)
        if len(keys) > _MOST_GROUPS:
            raise ValueError(f"given names {name!r}, which has over {_MOST_GROUPS} groups.")
        return cls(position, tuple(sorted(keys)), ())

    def basis(self, chunk: Chunk, cells: Cells) -> sparse.csr_array:
        """(n_rows, n_terms) a row's group, or its place on a spline."""
        places = {key: place for place, key in enumerate(self.keys)}
        if self.knots:
            values = cells.floats(chunk, np.array([self.position]))[:, 0]
            codes, keys, spellings = np.where(np.isnan(values), -1, 0), [None], [""]
        else:
            codes, keys, spellings = cells.answers(chunk, self.position)  # type: ignore[assignment]
        groups = np.array([places.get(key, -1) for key in [*keys, _GAP]])[codes]  # type: ignore[arg-type]
        in_group = codes < 0 if self.knots else np.ones(len(codes), dtype=bool)
        for row in np.flatnonzero(in_group & (groups < 0))[:1]:
            what = "no value" if codes[row] < 0 else repr(spellings[codes[row]])
            raise ValueError(
                f"The covariate {cells.names[self.position]!r} has {what} in "
                f"{chunk.row_name(row)}, which it never had in the fit. So its effect is not known."
            )
        entries = np.ones(in_group.sum()), (np.flatnonzero(in_group), groups[in_group])
        terms = sparse.csr_array(entries, (len(codes), len(self.keys)))
        if not self.knots:
            return terms
        inside = np.nan_to_num(values).clip(self.knots[0], self.knots[-1])
        spline = BSpline.design_matrix(inside, np.pad(self.knots, _DEGREE, "edge"), _DEGREE)
        return sparse.hstack([terms, spline * ~in_group[:, None]], format="csr")


@dataclass(frozen=True)
class Adjustment:
    answers: AnswerValues
    covariates: list[Covariate]
    effects: np.ndarray  # (n_terms, n_columns) departures from the columns' means

    @classmethod
    def of(
        cls, source: Source, answers: AnswerValues, kinds: Mapping[int, Any], seed: int
    ) -> "Adjustment":
        """Least squares for each column on its answered rows. `kinds` has the covariates."""
        covariates = [
            Covariate.of(source, answers.cells, c, kind, seed) for c, kind in kinds.items()
        ]
        n_terms = sum(len(c.keys) + bool(c.knots) * (len(c.knots) + 1) for c in covariates)
        what = f"Allowing {len(answers.positions):,} columns for {n_terms:,} groups"
        require_memory(32 * len(answers.positions) * n_terms**2, what, "Give fewer covariates.")
        blank = cls(answers, covariates, np.empty(0))
        grams, products, totals, counts = source.chunks.all.sum(blank._normal_equations)
        # Each covariate's terms add up to 1 in every row.
        centred = (
            products - grams.sum(2) / len(covariates) * (totals / counts.clip(min=1e-9))[:, None]
        )
        effects = np.linalg.solve(grams + 1e-6 * np.eye(n_terms), centred[:, :, None])
        return cls(answers, covariates, effects[:, :, 0].T.copy())

    def shifts(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_columns) what the covariates add to each cell."""
        return self._basis(chunk) @ self.effects

    def applied(self, source: Source) -> Source:
        """The same table, with numbers that the covariates do not explain for its answers."""
        return source.map(self._adjusted, self._adjusted(Chunk(source.head[:0], np.empty(0), 0)))

    def blurred(self, source: Source, raw: Profiles) -> Source:
        """As `applied`, with each answer spread evenly over its step of the scale.

        Each group shifts the points of a scale to values of its own. A fit to those
        would tell the groups apart again, and the covariate would come back as a factor.
        """
        steps = np.zeros(len(self.answers.positions))
        for place, position in enumerate(self.answers.positions):
            words = self.answers.words.get(position)
            points = np.unique(list(words.values())) if words else raw.usable[position].values
            steps[place] = np.median(np.diff(points)) if len(points) > 1 else 0
        spread = source.map(partial(self._adjusted, steps=steps), self.applied(source).head)
        return replace(spread, chunks=spread.chunks.kept())

    def _adjusted(self, chunk: Chunk, steps: np.ndarray | None = None) -> Any:
        frame, positions = pd.DataFrame(chunk.data).copy(deep=False), self.answers.positions
        values = np.empty((0, len(positions)))
        if len(frame):
            values = self.answers.values(chunk) - self.shifts(chunk)
        if steps is not None:
            cells = hash_dense_rows(values, 0)[:, None] + positions.astype(np.uint64)
            values += steps * (uniform(scramble(cells)) - 0.5)
        adjusted = pd.DataFrame(values, frame.index, frame.columns[positions])
        return pd.concat([frame.drop(columns=adjusted.columns), adjusted], axis=1)[frame.columns]

    def _basis(self, chunk: Chunk) -> sparse.csr_array:
        parts = [covariate.basis(chunk, self.answers.cells) for covariate in self.covariates]
        return sparse.hstack(parts, format="csr")

    def _normal_equations(self, chunk: Chunk) -> tuple[np.ndarray, ...]:
        basis, values = self._basis(chunk), self.answers.values(chunk)
        answered = ~np.isnan(values) * chunk.weights[:, None]
        weighted = np.nan_to_num(values) * answered
        grams = [(basis * basis[:, [term]]).T @ answered for term in range(basis.shape[1])]
        return np.stack(grams).T, weighted.T @ basis, weighted.sum(0), answered.sum(0)


def _keys_seen(chunk: Chunk, cells: Cells, position: int) -> set[str]:
    codes, keys, _ = cells.answers(chunk, position)
    return {keys[code] if code >= 0 else _GAP for code in np.unique(codes)[: _MOST_GROUPS + 1]}


def _n_gaps(chunk: Chunk, cells: Cells, position: int) -> int:
    return int(np.isnan(cells.floats(chunk, np.array([position]))).sum())
