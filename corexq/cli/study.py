"""What `corexq tree` does beyond the fit: keys, names, comparisons and further scores."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from corexq.cli.console import say
from corexq.files.keys import read_key_file
from corexq.files.labels import read_labels
from corexq.files.names import find_name, match_names
from corexq.files.notes import counted, listing
from corexq.inputs.table.kinds import FREE_TEXT
from corexq.models.display import has_segments
from corexq.models.tree import CorExTree
from corexq.models.validation import check_key
from corexq.views.findings import SIGNIFICANT, Study
from corexq.views.report.highlights import fit_sentence, key_cost, key_sentence
from corexq.views.text import length

_FOR_KEY_CHECK = "missing", "column_types", "given", "design", "infer"


def key_of(
    path: Path | None, columns: list[str], outcome: str | None
) -> dict[str, list[str]] | None:
    if path is None:
        return None
    key = read_key_file(path)

    def found(name: str) -> str:
        if name.removeprefix("-").startswith(tuple(f"{column} - " for column in columns)):
            return name  # an option of a multiple choice
        is_marked = name.startswith("-") and not match_names([name], columns)
        return f"-{find_name(name[1:], columns)}" if is_marked else find_name(name, columns)

    names = {scale: list(map(found, own)) for scale, own in key.items()}
    if outcome is None:
        return names
    kept = {
        s: [name for name in own if name not in (outcome, f"-{outcome}")]
        for s, own in names.items()
    }
    return {scale: own for scale, own in kept.items() if own}


def name_and_turn(model: CorExTree, names: Sequence[str], flips: Sequence[str]) -> None:
    """`names` are in the factors' order, or like "N1=Worry", or one file of such pairs."""
    if len(names) == 1 and Path(names[0]).is_file():
        pairs = read_labels(names[0])
        # The first pair may be the header.
        known = [which for which in pairs if which != next(iter(pairs)) or _is_factor(model, which)]
        model.rename({_factor(model, which): pairs[which] for which in known})
    elif names:
        parts = [part.strip() for text in names for part in text.split(",")]
        if len(parts) > model.layers_[0].n_factors_:
            raise ValueError(
                f"--names gives {len(parts)} names for {model.layers_[0].n_factors_} factors."
            )
        split = [part.rpartition("=") for part in parts]
        model.rename({_factor(model, w) if w else j: name for j, (w, _, name) in enumerate(split)})
    for j in {_factor(model, part.strip()) for text in flips for part in text.split(",")}:
        model.flip(j)


def _is_factor(model: CorExTree, which: str) -> bool:
    first = model.layers_[0]
    return which.isdecimal() or bool(match_names([which], [*first.factor_names_, *first.columns_]))


def _factor(model: CorExTree, which: str) -> int:
    """The position of a factor that is given by its name, its number or one of its columns."""
    first = model.layers_[0]
    places = {name: j for name, j in zip(first.columns_, first.groups_, strict=True) if j >= 0}
    places |= {key: j for j, name in enumerate(first.factor_names_) for key in (str(j), name)}
    if not (match := match_names([which], list(places))):
        raise ValueError(f"{which!r} is neither a factor nor a column that has one.")
    return int(places[match[which]])


def key_verdicts(model: CorExTree, frame: Any, weights: dict[str, str]) -> pd.DataFrame:
    """Check the key that the model was given, and say where the data disagree."""
    options = {name: getattr(model, name) for name in _FOR_KEY_CHECK}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*See codebook_")  # the fit has said it
        checked = check_key(frame, model.groups, **weights, **options)
    odd = checked[~checked["agrees"]]
    say(key_sentence(checked) + key_cost(checked))
    for own in odd.head(10).itertuples():
        verdict = f"fits {'none' if pd.isna(own.found) else own.found}"
        if own.wrong_sign:
            verdict = f"should {'not ' * (own.sign > 0)}be reversed"
        say(f"{own.Index} is keyed to {own.keyed}, but {verdict}.", indent=2)
    return checked


def comment_hints(model: CorExTree, rows: pd.DataFrame) -> list[str]:
    """Say that --text can read the free text that was set aside, if it has words like prose."""
    aside = [name for name, why in model.set_aside_.items() if why == FREE_TEXT]
    texts = {name: rows[name].dropna().astype(str).drop_duplicates()[:1000] for name in aside}
    prose = [name for name, own in texts.items() if own.map(_is_phrase).mean() > 0.5]
    if not prose:
        return []
    hint = (
        f"Comments were set aside: {listing(prose)}. Name a column with --text to add its topics."
    )
    say(hint, indent=2)
    return [hint]


def _is_phrase(text: str) -> bool:
    """Several words, or letters of a script that has no spaces, which take two places each."""
    return " " in text.strip() or length(text) > len(text)


def say_findings(found: Study) -> None:
    """A line each about the comments, the fit, the groups, any biased items and the outcome."""
    if found.links is not None:
        linked = found.links[found.links["factor"] >= 0]
        say(
            f"The comments have {counted(len(found.links), 'topic')}, {len(linked)} under a factor."
        )
        for own in linked.itertuples():
            words = ", ".join(own.top_words.split(", ")[:4])
            say(f"{own.name} ({words}): {own.effect:+.2f} on {own.factor_name}", indent=2)
    if found.fit is not None:
        say(fit_sentence(found.fit))
    if found.comparison is not None:
        differing = found.comparison.loc[found.comparison["p_value"] < SIGNIFICANT, "name"].unique()
        on = listing(differing) or "no factor"
        say(f"By {listing(found.by)}, the means differ (p < {SIGNIFICANT}) on {on}.")
    if found.bias is not None and len(biased := found.bias.index[found.bias["flagged"]]):
        say(f"The groups answer {listing(biased)} differently.", indent=2)
    if found.drivers is not None and len(top := found.drivers.dropna().nlargest(3, "share")):
        outcome, total = found.drivers.attrs["outcome"], found.drivers.attrs["r_squared"]
        say(f"The factors account for {total:.1%} of {listing([outcome])}. The largest shares:")
        for own in top.itertuples():
            say(f"{own.name}: {own.share:.1%} (r = {own.correlation:z.2f})", indent=2)


def scorer(model: Any, options: Namespace) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """The scores of some rows, and whatever else the options add for each."""
    first = model.first_layer_

    def score(rows: pd.DataFrame) -> pd.DataFrame:
        parts = [model.scores(rows, errors=options.errors)]
        if options.means:
            parts.append(first.scores(rows, means=True).add_suffix("_mean"))
        if has_segments(model):
            names = [f"{name}_segment" for name in first.factor_names_]
            states = pd.DataFrame(first.predict(first.fitted_.by_name(rows)), parts[0].index, names)
            parts.append(states.astype("Int64").mask(states < 0))
        if model.hierarchy_.comments:
            parts.append(model.topic_mentions(rows).astype("Int64"))
        if options.quality:
            parts.append(first.quality(rows))
        return pd.concat(parts, axis=1)

    return score
