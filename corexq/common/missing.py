"""The `missing` option: codes for every column, and codes for named ones."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_list_like

from corexq.common.cells import answer_key
from corexq.common.numbers import as_number, plain_numbers
from corexq.common.options import listed


class MissingCodes(NamedTuple):
    everywhere: list[Any]
    by_column: dict[Any, list[Any]]

    @classmethod
    def of(cls, missing: Any) -> "MissingCodes":
        """From a code, a mapping from column to codes, or a list of those."""
        codes = cls([], {})
        for entry in _as_list(missing):
            if not isinstance(entry, Mapping):
                codes.everywhere.append(_plain(entry, missing))
                continue
            for name, own in entry.items():
                listed = codes.by_column.setdefault(name, [])
                listed += (_plain(code, missing) for code in _as_list(own))
        return codes

    def as_option(self) -> Any:
        """The same codes as the option takes them, in plain values."""
        if self.by_column and not self.everywhere:
            return self.by_column
        return self.everywhere + [self.by_column] * bool(self.by_column)

    def keys_in(self, name: Any, codes: Mapping[str, Any]) -> set[str]:
        """The keys that are missing in a column. A code also stands for its label in `codes`."""
        keys = set(map(answer_key, [*self.everywhere, *self.by_column.get(name, ())]))
        return keys | {
            answer_key(label) for label, code in codes.items() if answer_key(code) in keys
        }

    def unmatched(
        self, seen: Mapping[Any, Iterable[Any]], codes: Mapping[Any, Mapping[str, Any]]
    ) -> list[str]:
        """The codes that are not among those `seen` in each column, as a message names them."""
        found = {
            name: {
                answer_key(each) for cell in own for each in (cell, codes.get(name, {}).get(cell))
            }
            for name, own in seen.items()
        }
        anywhere = set().union(*found.values())
        missed = [repr(code) for code in self.everywhere if answer_key(code) not in anywhere]
        # A code that is given for a whole battery need not turn up in each of its columns.
        columns: dict[Any, list[Any]] = {}
        for name, own in self.by_column.items():
            for code in own:
                columns.setdefault(code, []).append(name)
        return missed + [
            f"{code!r} in {listed(names, 3)}"
            for code, names in columns.items()
            if not any(answer_key(code) in found.get(name, ()) for name in names)
        ]


def spelled_codes(cells: Iterable[Any]) -> list[Any]:
    """Each distinct code once, in order: numbers as numbers, and words in one spelling."""
    spellings = {answer_key(text): text for text in sorted(str(cell).strip() for cell in cells)}
    numbers = {key: as_number(key) for key in spellings}
    known = sorted({number for number in numbers.values() if number is not None})
    words = [text for key, text in spellings.items() if numbers[key] is None]
    return [*plain_numbers(known), *words]


def _as_list(codes: Any) -> list[Any]:
    is_several = is_list_like(codes) and not isinstance(codes, Mapping)
    return [] if codes is None else list(codes) if is_several else [codes]


def _plain(code: Any, option: Any) -> Any:
    if not np.isscalar(code):
        raise ValueError(
            "missing must be a number, a string, a list of them, or a dict of those by column, "
            f"not {option!r}."
        )
    return code.item() if isinstance(code, np.generic) else code
