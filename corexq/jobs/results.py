"""What the commands share: the results folder, the scores, and the summary of a fit."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from corexq.atomic import replacing
from corexq.files.archive import read_archive, write_archive
from corexq.files.grid import unique_names
from corexq.files.notes import Notes, counted
from corexq.files.output import write_csv
from corexq.jobs.console import say
from corexq.models.stack import CorExTree
from corexq.views.naming import Wording
from corexq.views.text import clip

RESULTS = ("report.html", "tree.svg", "groups.csv", "factors.csv", "scores.csv", "model.corexq")
_MOST_FACTORS_PRINTED = 30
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


@contextmanager
def results_folder(folder: Path, *inputs: Path | None) -> Iterator[dict[str, Path]]:
    """Yield where to write each result. They take their names together, once all are written."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, but --out must be a folder.")
    protect(inputs, (folder / name for name in RESULTS))
    created = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with ExitStack() as stack:
            yield {name: stack.enter_context(replacing(folder / name)) for name in RESULTS}
    except BaseException:
        with suppress(OSError):
            for each in created:
                each.rmdir()
        raise
    say(f"Wrote {', '.join(RESULTS)} to {folder}.")


def write_scores(model: Any, data: Any, ids: pd.Series | None, path: Path) -> None:
    """A row per input row, in order: its ID, if there is one, and its score on each factor."""
    scores = pd.DataFrame(model.transform(data), dtype=float).round(6)
    names = list(model.get_feature_names_out())
    if ids is None and not names:
        ids = pd.Series(range(1, len(scores) + 1), name="row")
    if ids is not None:
        whole = ids.dtype.kind == "f" and (ids.dropna() % 1 == 0).all()
        scores.insert(0, "id", (ids.astype("Int64") if whole else ids).array)
        names.insert(0, ids.name)
    write_csv(scores.set_axis(unique_names(names, Notes()), axis=1), path)


def factor_table(model: CorExTree, details: pd.DataFrame) -> pd.DataFrame:
    """A row per factor of every layer, with the `details` that only the first layer has."""
    table = model.summary()
    repeated = [*table.columns, "n_columns", "top_columns"]
    return table.join(details.drop(columns=repeated, errors="ignore"))


def save_model(model: CorExTree, path: Path, ids: pd.Series | None, **reading: Any) -> None:
    """Save the model with what `apply` must know to read a new file as this one was read."""
    model.save(path)
    reading["id_column"] = None if ids is None else ids.name
    write_archive(path, read_archive(path) | {"reading": reading})


def saved_reading(path: Path) -> dict[str, Any]:
    """What `save_model` added. A model that was saved from Python has nothing."""
    return read_archive(path).get("reading", {})


def say_factors(model: CorExTree) -> None:
    """Print each factor of the first layer with its strongest columns or words."""
    tree, first = model.tree_, model.layers_[0]
    noun, leaf_noun, top = (
        ("topic", "word", 7) if tree.leaves == "words" else ("factor", "column", 3)
    )
    say(f"Found {counted(first.n_factors_, noun)}, explaining {first.tc_:.2f} nats.")
    wording = Wording((leaf.name for leaf in tree.levels[0]), getattr(model, "labels_", None))
    found = zip(first.factor_names_, first.tcs_, tree.children(1), strict=True)
    factors = [(name, tc, children) for name, tc, children in found if children]
    for name, tc, children in factors[:_MOST_FACTORS_PRINTED]:
        heading = f"{name} ({tc:.2f} nats, {counted(len(children), leaf_noun)})"
        leaves = [tree.levels[0][child] for child in children[:top]]
        texts = [
            clip(wording.brief(leaf.name), 84) + " (reversed)" * (leaf.sign < 0) for leaf in leaves
        ]
        if sum(map(len, texts)) <= _ROOM_BESIDE_HEADING:
            say(f"{heading}: {', '.join(texts)}", indent=2)
            continue
        say(heading, indent=2)
        for text in texts:
            say(text, indent=4)
    if len(factors) > _MOST_FACTORS_PRINTED:
        say(f"and {len(factors) - _MOST_FACTORS_PRINTED} more", indent=2)
    for level, layer in enumerate(model.layers_[1:], start=2):
        size = counted(layer.n_factors_, "factor")
        say(f"Layer {level} has {size}, explaining {layer.tc_:.2f} nats.")
