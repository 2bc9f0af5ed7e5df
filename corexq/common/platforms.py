"""The columns that survey platforms and sample designs add, as `known_columns.toml` lists them."""

import re
import tomllib
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

PLATFORM = "recorded by the survey platform"
DESIGN = "the survey's design"
_BREAKS = re.compile(r"[\W_]+")


@cache
def known(file: str) -> dict[str, Any]:
    """One of the tables beside this module."""
    return tomllib.loads(files(__package__).joinpath(f"{file}.toml").read_text("utf-8"))


def platform_columns(names: Collection[Any], labels: Mapping[Any, str] | None = None) -> list[Any]:
    """The dates, timers, display orders, addresses and the like, by name or by wording."""
    layouts, keys = known("known_columns")["platforms"].values(), _keys(names, labels or {})
    found = _matching([entry for layout in layouts for entry in layout.get("always", ())], keys)
    found |= {key.removesuffix("page_submit") + "click_count" for key in found}
    # Signs are few, and wording such as "Start date" is no sign of a platform.
    plain = keys if not labels else _keys(names, {})
    signs = _matching([entry for layout in layouts for entry in layout["signs"]], plain)
    for layout in layouts:
        own = _matching(layout["signs"], signs)
        # Any table of contracts or tasks has a start and an end date, or steps that are complete.
        if len(own) > 1 and not all(sign.endswith(("date", "complete")) for sign in own):
            found |= own | _matching(layout["others"], plain)
    return _named(found, keys, names)


def design_columns(names: Collection[Any], labels: Mapping[Any, str]) -> list[Any]:
    """The weights, strata and sampling units, by name or by wording."""
    layout, keys = known("known_columns")["design"], _keys(names, labels)
    found = _matching(layout["always"], keys)
    return _named(found | _matching(layout["others"], keys) if found else found, keys, names)


def _keys(names: Collection[Any], labels: Mapping[Any, str]) -> dict[str, list[Any]]:
    keys: dict[str, list[Any]] = {}
    for name, text in zip([*names, *labels], map(str, [*names, *labels.values()]), strict=True):
        key = text if text.isalnum() else _BREAKS.sub("_", text).rstrip("_")
        keys.setdefault(key.lower(), []).append(name)
    return keys


def _matching(entries: list[str], keys: Collection[str]) -> set[str]:
    return set(filter(re.compile("|".join(entries)).fullmatch, keys))


def _named(found: set[str], keys: Mapping[str, list[Any]], names: Collection[Any]) -> list[Any]:
    chosen = {name for key in found for name in keys.get(key, ())}
    return [name for name in names if name in chosen]
