"""From a table of turns to exchanges: who answered whom, and with which turn."""

from collections.abc import Hashable
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from corexq.common.dates import ambiguous
from corexq.estimators import joint_codes
from corexq.influence.tables import find_column, optional_column, require_complete, require_frame
from corexq.influence.times import readings


@dataclass(frozen=True, eq=False)
class Exchanges:
    """Replies in the order in which they were made. Each field has an entry per exchange.

    Attributes
    ----------
    prompt, reply : ndarray
        Row numbers in the table of turns.
    context : ndarray
        A code for the conversation and section.
    responder, addressee : ndarray
        Codes for the speakers of the reply and of the prompt.
    """

    prompt: np.ndarray
    reply: np.ndarray
    context: np.ndarray
    responder: np.ndarray
    addressee: np.ndarray

    def __len__(self) -> int:
        return len(self.reply)

    def take(self, rows: np.ndarray) -> "Exchanges":
        """The exchanges at these positions."""
        return Exchanges(*(getattr(self, field.name)[rows] for field in fields(self)))


def read_turns(turns: pd.DataFrame) -> tuple[Exchanges, list[str]]:
    """The exchanges between different, known speakers, and the text of every turn."""
    require_frame("turns", turns)
    conversation = require_complete(find_column(turns, "conversation"))
    speaker = pd.factorize(find_column(turns, "speaker"))[0]
    text = find_column(turns, "text")
    section = optional_column(turns, "section")
    parts = [conversation] if section is None else [conversation, section]
    context = joint_codes((pd.factorize(part)[0] + 1 for part in parts), len(turns))
    reply_to = optional_column(turns, "reply_to")
    threaded = reply_to is not None and bool(_filled(reply_to).any())
    reply = _spoken_order(turns, context, threaded)
    if reply_to is None or not threaded:
        prompt = np.r_[-1, reply[:-1]]
    else:
        prompt = _answered_rows(turns, reply_to, conversation)[reply]
    usable = _filled(find_column(turns, "speaker")) & _filled(text)
    kept = (prompt >= 0) & usable[prompt] & usable[reply]
    kept &= (context[prompt] == context[reply]) & (speaker[prompt] != speaker[reply])
    if not kept.any():
        raise ValueError("No turn answers another speaker's turn in the same conversation")
    prompt, reply = prompt[kept], reply[kept]
    exchanges = Exchanges(prompt, reply, context[reply], speaker[reply], speaker[prompt])
    return exchanges, [str(turn) for turn in text]


def exchanges_by_pair(
    turns: pd.DataFrame, exchanges: Exchanges, by: Hashable
) -> dict[tuple[Hashable, Hashable], Exchanges]:
    """The exchanges of each responder and addressee, named by their value in the column `by`."""
    codes, names = pd.factorize(find_column(turns, by), sort=True)
    pairs = pd.DataFrame({"from": codes[exchanges.reply], "to": codes[exchanges.prompt]})
    groups = {
        (names[responder], names[addressee]): exchanges.take(rows)
        for (responder, addressee), rows in sorted(pairs.groupby(["from", "to"]).indices.items())
        if responder >= 0 and addressee >= 0
    }
    if not groups:
        raise ValueError(f"No exchange has a value of {by!r} for both of its turns")
    return groups


def _filled(column: pd.Series) -> np.ndarray:
    """Where there is a value. A file's empty cell is read as missing or as blank, by chance."""
    return (column.notna() & (column.astype(str).str.strip() != "")).to_numpy(bool)


def _spoken_order(turns: pd.DataFrame, context: np.ndarray, threaded: bool) -> np.ndarray:
    """Row numbers by context, then by turn number or time, else as listed."""
    for name in ("turn", "timestamp"):
        column = optional_column(turns, name)
        if column is not None and _filled(column).any():
            try:
                return _order_by(column, context)
            except ValueError as error:
                # A thread says who answers whom anyway, and turns may have names, not numbers.
                if name == "timestamp" and not threaded:
                    hint = "or drop the column if the rows are in order"
                    raise ValueError(f"{error}, {hint}") from None
    return np.argsort(context, kind="stable")


def _order_by(column: pd.Series, context: np.ndarray) -> np.ndarray:
    timed = np.flatnonzero(_filled(column))
    order, *others = (
        timed[np.lexsort((pd.factorize(times, sort=True)[0][timed], context[timed]))]
        for times in readings(column.where(_filled(column)))
    )
    if any(np.any(order != other) for other in others):
        raise ambiguous(column)
    if len(timed) == len(column):
        return order
    listed = np.argsort(context, kind="stable")
    if np.any(listed[np.isin(listed, timed)] != order):
        raise ValueError(
            f"Column {column.name!r} has no value in row {_filled(column).argmin()} (counting "
            "from 0), and the rows are not in its order; fill it in"
        )
    return listed


def _answered_rows(turns: pd.DataFrame, reply_to: pd.Series, conversation: pd.Series) -> np.ndarray:
    """The row that each turn answers, or -1. Ids need only be unique within a conversation."""
    columns = (optional_column(turns, name) for name in ("id", "turn"))
    ids = next((column for column in columns if column is not None), turns.index.to_series())
    if turns.index.name == "id":
        ids = turns.index.to_series()
    where = f"column {ids.name!r}" if ids.name is not None else "the index (there is no 'id')"
    threads = pd.factorize(conversation)[0]
    known = pd.MultiIndex.from_arrays([threads, _as_text(require_complete(ids))])
    if known.has_duplicates:
        repeated = ids.iloc[known.duplicated().argmax()]
        raise ValueError(f"Two turns of one conversation have the id {repeated} in {where}")
    rows = known.get_indexer(pd.MultiIndex.from_arrays([threads, _as_text(reply_to)]))
    if rows.max() < 0:
        raise ValueError(f"No value of {reply_to.name!r} matches an id in {where}")
    return np.where(reply_to.isna(), -1, rows)


def _as_text(ids: pd.Series) -> list[str]:
    """Ids in one spelling: a column of whole numbers with gaps is read as 1.0, 2.0 and so on."""
    return [str(int(i) if isinstance(i, float) and i.is_integer() else i) for i in ids]
