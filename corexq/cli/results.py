"""What the commands share: the results folder, the scores, and the summary of a fit."""

import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corexq.cli.console import say
from corexq.cli.ownership import is_result, refuse_foreign
from corexq.cli.steps import step
from corexq.common.atomic import replacing
from corexq.common.cells import answer_key
from corexq.common.personal import FEWEST_PEOPLE
from corexq.files.grid import unique_names
from corexq.files.notes import Notes, counted, listing
from corexq.files.output import write_csv, write_parts
from corexq.files.streams import Table, first_rows, parts_of
from corexq.inputs.table.encoding import OTHER
from corexq.models.tree import CorExTree
from corexq.views.naming import Wording
from corexq.views.outline import LOW_SUPPORT
from corexq.views.text import clip

RESULTS = ("report.html", "tree.svg", "groups.csv", "factors.csv", "scores.csv", "model.corexq")
_OPTIONAL = (
    "codebook.csv",
    "comparison.csv",
    "drivers.csv",
    "imputed.csv",
    "passages.csv",
    "topics.csv",
)
_STOPS = (signal.SIGINT, signal.SIGTERM)
_MOST_FACTORS_PRINTED = 30
_MOST_PASSIVE_PRINTED = 10
_ROOM_BESIDE_HEADING = 72


def fitting_options(options: Namespace) -> dict[str, Any]:
    """The parameters that every layer takes. In a log, a progress bar would only be clutter."""
    return {"device": options.device, "verbose": sys.stderr.isatty(), "random_state": options.seed}


def protect(inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
    """Refuse to write over a file that the command reads."""
    read = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.exists() and any(map(output.samefile, read)):
            raise ValueError(f"The results would replace the input {output}. Give another --out.")


def refuse_foreign_results(folder: Path, names: Sequence[str] = RESULTS) -> None:
    refuse_foreign(folder / name for name in names)


@contextmanager
def results_folder(
    folder: Path, *inputs: Path | None, more: Sequence[str] = ()
) -> Iterator[dict[str, Path]]:
    """Yield where to write each result. They take their names together, once all are written."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but --out must be a folder.")
    names = [*RESULTS, *more]
    protect(inputs, (folder / name for name in names))
    created = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with replacing_together(folder, names) as paths:
            yield paths
    except BaseException:
        with suppress(OSError):
            for each in created:
                each.rmdir()
        raise
    say(f"Wrote {', '.join(names)} to {folder}.")
    for path in (folder / name for name in _OPTIONAL if name not in names):
        is_input = path.exists() and any(each and each.samefile(path) for each in inputs)
        if path.is_file() and is_result(path) and not is_input:
            path.unlink()
            say(f"Removed {path.name}, which belonged to the model that was replaced.")


@contextmanager
def replacing_together(folder: Path, names: Sequence[str]) -> Iterator[dict[str, Path]]:
    with ExitStack() as stack:
        for stop in _STOPS:
            stack.callback(signal.signal, stop, signal.getsignal(stop))
        yield {name: stack.enter_context(replacing(folder / name)) for name in names}
        # Ctrl-C between two renames would leave some results new and some old.
        for stop in _STOPS:
            signal.signal(stop, signal.SIG_IGN)


@step("Scoring")
def write_scores(
    model: Any,
    table: Table,
    pick: Callable[[pd.DataFrame], Any],
    id_column: str | None,
    path: Path,
    id_heading: str | None = None,
    kept: Sequence[str] = (),
    score: Callable[[Any], pd.DataFrame] | None = None,
) -> None:
    """A row per input row, in order: its ID, if any, the `kept` columns, and its scores.

    `pick` gives what the model reads of some rows, and `score` the columns to write for that.
    """
    names = list(model.get_feature_names_out())
    has_ids = id_column is not None or not names
    if score is None:
        score = model.scores
    else:
        names = list(score(pick(first_rows(table)[:1])).columns)
    kept = [name for name in kept if name != id_column]

    def scored(part: pd.DataFrame) -> pd.DataFrame:
        scores = pd.DataFrame(score(pick(part))).reset_index(drop=True)
        scores.columns = pd.RangeIndex(len(names))
        floats = scores.select_dtypes("floating").astype(float)
        scores[floats.columns] = floats.round(6) + 0.0  # which turns the -0 of rounding into 0
        for place, name in enumerate(kept):
            scores.insert(place, f"kept {place}", _as_ids(part[name]))
        if has_ids:
            scores.insert(0, "id", _as_ids(part[id_column]) if id_column else part.index)
        return scores

    # Where a name is taken twice, the scores keep theirs.
    copied = [id_heading or id_column or "row"] * has_ids + kept
    header = unique_names(names + copied, Notes())[len(names) :] + names
    write_parts(header, map(scored, parts_of(table)), path)


def write_comparison(table: pd.DataFrame, path: Path) -> None:
    """Without the groups whose figures would tell about individuals."""
    is_large = table["n"] >= FEWEST_PEOPLE
    if not is_large.all():
        say(f"Groups of under {FEWEST_PEOPLE} rows are left out of the comparison.", indent=2)
    write_csv(table[is_large], path)


def write_codebook(model: CorExTree, path: Path) -> None:
    table = model.codebook_
    for name in ("answers", "missing"):
        table[name] = ["; ".join(map(str, own)) for own in table[name]]
    table.insert(0, "label", table.index.map(model.labels_))
    write_csv(table.reset_index(), path)


def write_imputed(model: CorExTree, table: Table, names: list[str], path: Path) -> None:
    """These columns with their gaps filled, and how many cells of each row are new."""
    listed = {name: own for name, own in model.codebook_["answers"].items() if own[-1:] == [OTHER]}
    fitted = {name for name in listed if name in names and name not in model.set_aside_}

    def filled(part: pd.DataFrame) -> pd.DataFrame:
        n_gaps = len(model.columns_) - len(model.set_aside_) - model.quality(part)["answered"]
        rows = model.impute(part)[names]
        for name in fitted:  # a write-in is someone's own words
            is_listed = (
                rows[name].astype(object).map(answer_key).isin(set(map(answer_key, listed[name])))
            )
            rows[name] = rows[name].astype(object).where(is_listed, OTHER)
        return rows.assign(n_imputed=n_gaps)

    write_parts([*names, "n_imputed"], map(filled, parts_of(table)), path)


def file_name(path: Path) -> str:
    """What a report calls its source. The folders above would tell about the user's machine."""
    return path.absolute().name


def ids_of(table: Table, id_column: str | None) -> pd.Series | None:
    """Each row's ID, by its number."""
    if id_column is None:
        return None
    return pd.concat(part[id_column] for part in parts_of(table[[id_column]]))


def _as_ids(column: pd.Series) -> Any:
    """Whole numbers are written in full, though a gap or SPSS has made floats of them."""
    known = column.dropna()
    whole = column.dtype.kind == "f" and ((known % 1 == 0) & (known.abs() < 2.0**63)).all()
    return (column.astype("Int64") if whole else column).array


def factor_table(model: CorExTree, details: pd.DataFrame) -> pd.DataFrame:
    """A row per factor of every layer, with the `details` that only the first layer has."""
    table = model.summary()
    repeated = [*table.columns, "n_columns", "top_columns"]
    return table.join(details.drop(columns=repeated, errors="ignore"))


def save_model(model: CorExTree, path: Path, **reading: Any) -> None:
    """Save the model with what `apply` must know to read a new file as this one was read."""
    model.reading_ = reading
    model.save(path)


def say_factors(model: CorExTree) -> None:
    """Print each factor of the first layer with its strongest columns or words."""
    tree, first = model.tree_, model.layers_[0]
    noun, leaf_noun, top = (
        ("topic", "word", 7) if tree.leaves == "words" else ("factor", "column", 3)
    )
    dead = getattr(first, "dead_", np.zeros(first.n_factors_, bool))
    say(f"Found {counted(int((~dead).sum()), noun)}, explaining {first.tc_:.2f} nats.")
    wording = Wording((leaf.name for leaf in tree.levels[0]), getattr(model, "labels_", None))
    pairs = zip(first.factor_names_, first.fitted_.shown_names, strict=True)
    names = [name if name == shown else f"{name} “{shown}”" for name, shown in pairs]
    found = zip(names, first.tcs_, tree.children(1), dead, strict=True)
    factors = [
        (name, tc, children) for name, tc, children, is_dead in found if children and not is_dead
    ]
    for name, tc, children in factors[:_MOST_FACTORS_PRINTED]:
        heading = f"{name} ({tc:.2f} nats, {counted(len(children), leaf_noun)})"
        leaves = [tree.levels[0][child] for child in children[:top]]
        texts = [
            clip(wording.brief(leaf.name), 84)
            + " (reversed)" * (leaf.sign < 0)
            + (f" (high: {clip(leaf.pole, 30)})" if leaf.pole else "")
            for leaf in leaves
        ]
        are_sentences = any(text.endswith((".", "?")) for text in texts)
        if sum(map(len, texts)) <= _ROOM_BESIDE_HEADING and not are_sentences:
            say(f"{heading}: {', '.join(texts)}", indent=2)
            continue
        say(heading, indent=2)
        for text in texts:
            say(text, indent=4)
    if len(factors) > _MOST_FACTORS_PRINTED:
        say(f"and {len(factors) - _MOST_FACTORS_PRINTED} more", indent=2)
    if tree.leaves == "columns" and (others := list(model.solutions(3))[1:]):
        sizes = "sizes are" if len(others) > 1 else "size is"
        say(f"The next best {sizes} {' and '.join(map(str, others))}, for --layers.")
    for level, layer in enumerate(model.layers_[1:], start=2):
        if layer.n_factors_:
            explained = f", explaining {layer.tc_:.2f} nats" if layer.tc_ else ""
            say(f"Layer {level} has {counted(layer.n_factors_, 'factor')}{explained}.")


def say_passive(correlations: pd.DataFrame, ordered: pd.Series) -> None:
    if correlations.empty:
        return
    say("Passive columns, each with its closest factor:")
    for name, row in correlations.head(_MOST_PASSIVE_PRINTED).iterrows():
        closest = row.abs().idxmax()
        strength = f"r = {row[closest]:.2f}" if ordered[name] else f"eta = {row[closest]:.2f}"
        say(f"{listing([name])}: {closest} ({strength})", indent=2)
    if len(correlations) > _MOST_PASSIVE_PRINTED:
        say(f"and {len(correlations) - _MOST_PASSIVE_PRINTED} more", indent=2)


def say_support(support: pd.Series) -> None:
    doubtful = support.index[support < LOW_SUPPORT]
    weak = f" It is under {LOW_SUPPORT} for {listing(doubtful)}." if len(doubtful) else ""
    say(f"Support over resamples is {support.mean():.2f} on average.{weak}")
