"""Taking what some columns, the covariates, explain out of the others.

The factors of what is left explain TC(X;Y | Z), where the covariates shift the columns' ranks.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BSpline

from corexq.common import roles
from corexq.common.personal import FEWEST_PEOPLE
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.cells import Cells, dtypes_of, holds_numbers
from corexq.inputs.table.equating import Ladders, fit_equating
from corexq.inputs.table.pilot import some_rows
from corexq.inputs.table.profiling import Profiles, number_sample
from corexq.stream.hashing import hash_dense_rows, scramble, uniform
from corexq.stream.limits import require_memory

COVARIATE = "a covariate"
_MOST_GROUPS = 500  # more sites or batches than studies have; the cost grows with their square
_KNOTS = np.linspace(0, 1, 5)  # quantiles; a quadratic spline on these follows any effect of age
_DEGREE = 2
_FITTED_CELLS = 2_000_000  # they fix the effects better than any factor could notice
_N_DRAWS = 12  # evenly through each band, so a score is within a 24th of a step of its mean
_GAP = ""  # the key of a missing covariate, which is a group like any other


class Covariate(NamedTuple):
    position: int
    # Its groups, with a digest for the name of a small one. Of a continuous one, at most the gaps.
    keys: tuple[str, ...]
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
        sizes = source.chunks.all.sum(_group_sizes, cells, position, source.is_counted)
        if len(sizes) > _MOST_GROUPS:
            raise ValueError(f"given names {name!r}, which has over {_MOST_GROUPS} groups.")
        keys = (key if n >= FEWEST_PEOPLE else _digest(key) for key, n in sizes.items())
        return cls(position, tuple(sorted(keys)), ())

    def basis(self, chunk: Chunk, cells: Cells) -> sparse.csr_array:
        """(n_rows, n_terms) a row's group, or its place on a spline."""
        places = {key: place for place, key in enumerate(self.keys)}
        if self.knots:
            values = cells.floats(chunk, np.array([self.position]))[:, 0]
            codes, keys, spellings = np.where(np.isnan(values), -1, 0), [_GAP], [""]
        else:
            codes, keys, spellings = cells.answers(chunk, self.position)
        found = [places.get(key, places.get(_digest(key), -1)) for key in [*keys, _GAP]]
        groups = np.array(found)[codes]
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
    ladders: Ladders
    effects: np.ndarray  # (n_terms, n_columns) in standard deviations behind the answers
    is_continuous: np.ndarray  # (n_columns,)

    @classmethod
    def of(
        cls,
        source: Source,
        answers: AnswerValues,
        raw: Profiles,
        kinds: Mapping[int, Any],
        seed: int,
    ) -> "Adjustment":
        """`kinds` has the covariates, with any type that the user gave them."""
        cells, n_columns = answers.cells, len(answers.positions)
        covariates = [Covariate.of(source, cells, c, kind, seed) for c, kind in kinds.items()]
        n_terms = sum(len(c.keys) + bool(c.knots) * (len(c.knots) + 1) for c in covariates)
        what = f"Allowing {n_columns:,} columns for {n_terms:,} groups"
        require_memory(32 * n_columns * n_terms**2, what, "Give fewer covariates.")
        rows = some_rows(source, max(_FITTED_CELLS // n_columns, 50 * n_terms), seed)
        is_continuous = np.array([raw.usable[c].kind == "continuous" for c in answers.positions])
        known = [
            np.array(list(answers.words[c].values()))
            if c in answers.words
            else raw.usable[c].values
            for c in answers.positions
        ]
        known = [own[: 0 if free else None] for own, free in zip(known, is_continuous, strict=True)]
        basis = _basis(covariates, rows, cells)
        fitted = fit_equating(answers.values(rows), rows.weights, basis, known)
        return cls(answers, covariates, *fitted, is_continuous)

    def applied(self, source: Source) -> Source:
        """The same table, with answers that say nothing of the covariates.

        A band may overlap those of two answers. A hash of the row then picks one, by its share.
        """
        return source.map(self._drawn, source.head)

    def averaged(self, function: Callable[[Chunk], np.ndarray], chunk: Chunk) -> np.ndarray:
        """The mean of `function` over such picks, which is free of their noise."""
        values, bands = self._bands(chunk)
        draws = (np.arange(_N_DRAWS) + 0.5) / _N_DRAWS
        tables = (self._table(chunk, values, self.ladders.equated(bands, draw)) for draw in draws)
        return np.mean([function(chunk._replace(data=table)) for table in tables], axis=0)

    def restored(self, chunk: Chunk, equated: np.ndarray) -> np.ndarray:
        """Values that are free of the covariates, as the chunk's rows would give them."""
        return self.ladders.restored(equated, self._shifts(chunk))

    def _shifts(self, chunk: Chunk) -> np.ndarray:
        if not len(chunk.weights):
            return self.effects[:0]
        return _basis(self.covariates, chunk, self.answers.cells) @ self.effects

    def _bands(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        values = self.answers.values(chunk)
        return values, self.ladders.bands(values, self._shifts(chunk))

    def _drawn(self, chunk: Chunk) -> Any:
        values, bands = self._bands(chunk)
        hashes = hash_dense_rows(bands[0], 0)[:, None] + self.answers.positions.astype(np.uint64)
        return self._table(chunk, values, self.ladders.equated(bands, uniform(scramble(hashes))))

    def _table(self, chunk: Chunk, values: np.ndarray, equated: np.ndarray) -> Any:
        """The chunk's cells, with the equated answers as that column spells them."""
        frame = pd.DataFrame(chunk.data)
        columns: list[Any] = [frame.iloc[:, c].array for c in range(frame.shape[1])]
        for place, position in enumerate(self.answers.positions):
            own, new = values[:, place], equated[:, place]
            # An answer that the fit never saw stays, to be dealt with as in any model.
            is_known = self.is_continuous[place] | np.isin(own, self.ladders.values[:, place])
            new = np.where(is_known & ~np.isnan(own), new, own)
            if words := self.answers.words.get(position):
                moved = np.flatnonzero(~np.isnan(own) & (new != own))
                picks = np.abs(new[moved, None] - list(words.values())).argmin(1)
                columns[position] = np.array(columns[position], dtype=object)
                columns[position][moved] = np.array(list(words), dtype=object)[picks]
            else:
                is_truth = frame.dtypes.iloc[position].kind == "b"
                columns[position] = pd.array(new, "boolean") if is_truth else new
        return pd.DataFrame(dict(enumerate(columns)), frame.index).set_axis(frame.columns, axis=1)


def _basis(covariates: list[Covariate], chunk: Chunk, cells: Cells) -> sparse.csr_array:
    return sparse.hstack([covariate.basis(chunk, cells) for covariate in covariates], format="csr")


def _group_sizes(chunk: Chunk, cells: Cells, position: int, is_counted: bool) -> Counter[str]:
    codes, keys, _ = cells.answers(chunk, position)
    counts = np.bincount(codes + 1, chunk.weights if is_counted else None, len(keys) + 1)
    sizes = pd.Series(counts, [_GAP, *keys]).groupby(level=0).sum()
    return Counter(sizes[sizes > 0][: _MOST_GROUPS + 1].to_dict())


def _digest(key: str) -> str:
    """It finds the group again in new rows, though a saved model does not spell the name."""
    return key and hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]


def _n_gaps(chunk: Chunk, cells: Cells, position: int) -> int:
    return int(np.isnan(cells.floats(chunk, np.array([position]))).sum())
