"""How a sample was drawn: as users declare it, and as arrays with an entry per row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from corexq.common.options import check_range, listed
from corexq.files.names import select_columns
from corexq.inputs.per_row import check_column, lined_up
from corexq.inputs.sources import Chunk, Source, row_weights

METHODS = ("fay", "brr", "jk1", "jk2", "bootstrap")
_PARTS = ("weight", "strata", "cluster")
# Adjustments for non-response move replicate weights by less than this share from their method's.
_LEEWAY = 0.25
_CLEAR = 0.45  # of a row's largest shift; no method's shifts lie on this line
_ROWS_LOOKED_AT = 2_000  # to tell the method, which is the same in all


@dataclass(frozen=True, repr=False)
class Design:
    """How a sample was drawn, for errors and tests that allow for it. Every part is optional.

    Parameters
    ----------
    weight : str or array
        Design weights, whose scale means nothing. Alone, they are the same as `survey_weight`.
    strata : str or array
        Each row's stratum.
    cluster : str or array
        Each row's primary sampling unit, such as a school; or the person, to pair their waves.
        Units with one label in different strata are different units.
    replicates : str, list of str, or array
        Replicate weights, by their names or a pattern such as "W_FSTR*". They then give the
        errors, in the place of strata and clusters.
    method : "fay", "brr", "jk1", "jk2" or "bootstrap"
        How the replicates were made. By default, the one that their spread shows.
    rho : float
        Fay's coefficient.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=1)
    >>> table["school"] = table.index // 20
    >>> layer = cq.CorEx(design=cq.Design(cluster="school")).fit(table)
    >>> layer.compare(table).attrs["design"]
    '100 clusters'
    """

    weight: Any = None
    strata: Any = None
    cluster: Any = None
    replicates: Any = None
    method: str | None = None
    rho: float = 0.5

    def __post_init__(self) -> None:
        if self.method is not None and self.method not in METHODS:
            raise ValueError(f"method must be one of {listed(METHODS)}, not {self.method!r}.")
        if self.method is not None and self.replicates is None:
            raise ValueError(f"method={self.method!r} is for replicate weights. Give replicates=.")
        check_range("rho", self.rho, least=0, below=1)
        own = self.replicates
        if is_list_like(own) and np.ndim(own) == 1 and all(isinstance(name, str) for name in own):
            object.__setattr__(self, "replicates", tuple(map(str, own)))

    def __repr__(self) -> str:
        shown = [name for name in (*_PARTS, "replicates", "method") if self._has(name)]
        shown += ["rho"] * (self.method == "fay")
        return f"Design({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def columns(self) -> list[str]:
        """Those that it names, once it is `resolved`."""
        return list({name: 0 for part in (*_PARTS, "replicates") for name in self._names(part)})

    @property
    def is_weights_only(self) -> bool:
        return not any(map(self._has, ("strata", "cluster", "replicates")))

    def resolved(self, source: Source) -> "Design":
        """With the names of its replicates, once every column is found among these rows."""
        parts = {part: name for part in _PARTS for name in self._names(part)}
        for part, name in parts.items():
            check_column(source, name, part)
        if not (requests := self._names("replicates")):
            return self
        names = [name for name in getattr(source.head, "columns", ()) if isinstance(name, str)]
        try:
            found = [name for name in select_columns(requests, names) if name not in parts.values()]
        except ValueError as error:
            raise ValueError(f"The design's replicates match no column. {error}") from None
        if len(found) < 2:
            raise ValueError(
                f"replicates={self.replicates!r} matches {len(found)} column(s) besides the "
                "design's others, but at least two are needed."
            )
        return replace(self, replicates=tuple(found))

    def _has(self, part: str) -> bool:
        return getattr(self, part) is not None

    def _names(self, part: str) -> list[str]:
        """The columns that a part is given by, or none if it is given as values."""
        given = getattr(self, part)
        names = list(given) if part == "replicates" and isinstance(given, tuple) else [given]
        return names if all(isinstance(name, str) for name in names) else []


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows' weights, and which rows were drawn together."""

    weights: np.ndarray  # (n_rows,) 0 for a row that takes no part
    are_counts: bool = True  # and not a survey's weights
    clusters: np.ndarray | None = None  # (n_rows,) or None if the rows are independent
    strata: np.ndarray | None = None  # (n_clusters,)
    replicates: np.ndarray | None = None  # (n_rows, n_replicates) weights, on any scale
    scale: float = 1.0  # of the replicates' squared deviations
    description: str = ""  # such as "weights, 154 clusters"
    columns: tuple[str, ...] = ()  # of the table, that all this was read from

    @property
    def df(self) -> float:
        """The design's degrees of freedom. Those of independent rows are their groups' own."""
        if self.replicates is not None:
            return self.replicates.shape[1] - 1
        return np.inf if self.strata is None else len(self.strata) - self.strata.max() - 1

    @property
    def weighting(self) -> dict[str, np.ndarray]:
        """The weights as the option that `open_source` takes."""
        if self.are_counts:
            return {"sample_weight": self.weights} if (self.weights != 1).any() else {}
        return {"survey_weight": self.weights}

    def take(self, rows: np.ndarray) -> "Sample":
        """A subgroup, which keeps every cluster of the design, though some may be empty."""
        per_row = {name: getattr(self, name) for name in ("weights", "clusters", "replicates")}
        return replace(self, **{name: x[rows] for name, x in per_row.items() if x is not None})


def check_model_design(design: Any) -> None:
    """A model keeps its design for other rows, so that can only name columns."""
    _check_type(design)
    for part in (*_PARTS, "replicates") if design else ():
        if design._has(part) and not design._names(part):
            raise TypeError(f"A model's design must give its {part} by the name of a column.")


def with_weights(design: Design | None, sample_weight: Any, survey_weight: Any) -> Design:
    """The design, with any survey weights that were given beside it."""
    _check_type(design)
    design = design or Design()
    if sample_weight is not None and (design.weight is not None or not design.is_weights_only):
        raise ValueError("sample_weight counts independent rows, so it does not go with a design.")
    if survey_weight is None:
        return design
    if design.weight is not None and not (
        isinstance(survey_weight, str) and survey_weight == design.weight
    ):
        raise ValueError("Give the weights in the design or as survey_weight, not both.")
    return replace(design, weight=survey_weight)


def read_sample(
    X: Any, source: Source, design: Design, sample_weight: Any = None, for_errors: bool = True
) -> Sample:
    """Of the rows of `X`, all of which `source` has. Errors need two clusters in each stratum."""
    design = design.resolved(source)
    names = design.columns
    if isinstance(sample_weight, str):
        check_column(source, sample_weight, "sample_weight")
        names.append(sample_weight)
    table = X[names] if isinstance(X, pd.DataFrame) else pd.concat(source.chunks.map(_named, names))
    counts = table[sample_weight] if isinstance(sample_weight, str) else sample_weight
    given = _part(design, "weight", X, table) if design._names("weight") else design.weight
    weights = row_weights(
        np.arange(len(table)),
        lined_up(counts, X, "sample_weight"),
        given.squeeze(axis=1) if design._names("weight") else lined_up(given, X, "survey_weight"),
    )
    parts = ["weights"] * (design.weight is not None)
    sample = Sample(weights, not parts and design.is_weights_only)
    if design.replicates is not None:
        sample, method = _replicated(sample, design, _part(design, "replicates", X, table))
        parts.append(method)
    labels = [_part(design, part, X, table, weights > 0) for part in ("strata", "cluster")]
    if design.cluster is not None or (design.strata is not None and design.replicates is None):
        strata, clusters = (None if own is None else own.iloc[:, 0] for own in labels)
        sample = _clustered(sample, strata, clusters, for_errors and design.replicates is None)
        assert sample.strata is not None
        parts += [f"{sample.strata.max() + 1:,} strata"] * (strata is not None)
        parts += [f"{len(sample.strata):,} clusters"] * (clusters is not None)
    return replace(sample, description=", ".join(parts), columns=tuple(names))


def _check_type(design: Any) -> None:
    if not isinstance(design, Design | None):
        raise TypeError(f"design must be a corexq.Design, not {design!r}.")


def _named(chunk: Chunk, names: list[str]) -> pd.DataFrame:
    return chunk.data[names] if names else pd.DataFrame(index=range(len(chunk.weights)))


def _part(design: Design, part: str, X: Any, table: pd.DataFrame, needed: Any = True) -> Any:
    """A part's values as a DataFrame, which has no gap in the `needed` rows; or None."""
    if (given := getattr(design, part)) is None:
        return None
    if names := design._names(part):
        values = table[names]
    else:
        given = given.compute() if hasattr(given, "compute") else lined_up(given, X, part)
        values = pd.DataFrame(given if is_list_like(given) else [given])
        if len(values) != len(table) or (values.shape[1] > 1) != (part == "replicates"):
            raise ValueError(
                f"The design's {part} has shape {np.shape(given)}, but there are {len(table):,} "
                "rows. Give a column's name, or values for every row."
            )
    gaps = values.isna().to_numpy(copy=True)
    for at, dtype in enumerate(values.dtypes):
        if not is_numeric_dtype(dtype):
            gaps[:, at] |= (values.iloc[:, at].astype(str).str.strip() == "").to_numpy()
    for at in np.flatnonzero(gaps.any(0)).tolist():
        if len(rows := np.flatnonzero(gaps[:, at] & needed)):
            name = values.columns[at]
            raise ValueError(
                f"The design's {part}{f' {name!r}' * isinstance(name, str)} is missing in "
                f"{len(rows):,} row(s), first in row {values.index[rows[:1]].tolist()[0]!r}. "
                "Fill the gaps, or leave those rows out."
            )
    return values


def _clustered(
    sample: Sample, strata: pd.Series | None, clusters: pd.Series | None, needs_two: bool
) -> Sample:
    n_rows = len(sample.weights)
    layers, names = (np.zeros(n_rows, int), []) if strata is None else pd.factorize(strata)
    units = np.arange(n_rows) if clusters is None else pd.factorize(clusters)[0]
    is_known, numbers = (layers >= 0) & (units >= 0), np.zeros(n_rows, np.intp)
    pairs, numbers[is_known] = np.unique((layers * n_rows + units)[is_known], return_inverse=True)
    used, of_clusters, sizes = np.unique(pairs // n_rows, return_inverse=True, return_counts=True)
    if len(pairs) < 2:
        raise ValueError("The design has only one cluster, but at least two are needed.")
    if needs_two and len(lonely := used[sizes < 2]):
        raise ValueError(
            f"There is only one {'row' if clusters is None else 'cluster'} in the stratum "
            f"{listed(pd.Index(names)[lonely].tolist())}, but errors need two in each. Join it to "
            "a similar stratum. To study a subgroup, keep all rows and give the others weight 0."
        )
    return replace(sample, clusters=numbers, strata=of_clusters)


def _replicated(sample: Sample, design: Design, table: pd.DataFrame) -> tuple[Sample, str]:
    """The sample with its replicates, and what they are in words."""
    if not all(map(is_numeric_dtype, table.dtypes)):
        table = table.apply(pd.to_numeric, errors="coerce")
    replicates, count = np.asfortranarray(table.to_numpy(np.float64)), table.shape[1]
    totals, used = replicates @ np.ones(count), sample.weights > 0
    if not np.isfinite(totals).all():
        name = table.columns[np.isfinite(replicates).all(0).argmin()]
        raise ValueError(f"Replicate weights must be finite numbers, which {name!r} are not.")
    weights = sample.weights * (max(totals @ used, 1e-300) / count / sample.weights.sum())
    # Over the replicates, a row's weight averages its own, up to the noise of a bootstrap.
    if np.median(abs(totals[used] / count / weights[used] - 1)) > max(count**-0.5, _LEEWAY / 2):
        raise ValueError(
            "The replicates are not whole weights that vary around the design's weight. Give the "
            "weight that they belong to, and multiply any replicate factors by it."
        )
    scales = {
        "fay": 1 / count / (1 - design.rho) ** 2,
        "brr": 1 / count,
        "jk1": (count - 1) / count,
        "jk2": 1.0,
        "bootstrap": 1 / (count - 1),
    }
    looked_at = np.flatnonzero(used)[:: 1 + used.sum() // _ROWS_LOOKED_AT]
    method = design.method or _method_shown(
        replicates[looked_at] / weights[looked_at, None], scales
    )
    clusters = np.zeros(len(used), np.intp)
    clusters[used] = pd.factorize(_moves(replicates.T, weights)[used])[0]
    strata = np.zeros(clusters.max() + 1, np.intp)
    found = Sample(sample.weights, False, clusters, strata, replicates, scales[method])
    return found, f"{count:,} replicates ({method})"


def _moves(replicates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A hash of the replicates in which each row clearly rises or falls: its cluster."""
    reach = _CLEAR * np.maximum(replicates.max(0) - weights, weights - replicates.min(0))
    moves = (replicates > weights + reach).view(np.int8)
    moves -= replicates < weights - reach
    # Whole numbers this small add up exactly, in any order.
    salts = np.random.default_rng(0).integers(2**52 // len(moves), size=len(moves)).astype(float)
    return np.einsum("p,pr->r", salts, moves)


def _method_shown(factors: np.ndarray, scales: dict[str, float]) -> str:
    """Under every method, the scale times a row's squared deviations adds up to 1."""
    spread = max(np.median(((factors - 1) ** 2).sum(1)), 1e-12)
    misses = {method: abs(np.log(scale * spread)) for method, scale in scales.items()}
    if misses[best := min(misses, key=misses.__getitem__)] > _LEEWAY:
        raise ValueError(
            "The replicates do not show how they were made. Give their method, one of "
            f"{listed(METHODS)}, and for Fay's its rho."
        )
    return best
