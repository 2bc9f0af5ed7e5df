"""Checks of the options that users pass, and how messages list names."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

MAX_STATES = 48  # time and memory grow with their square, and few tables support more
_KINDS = ("ordinal", "categorical", "continuous", "multiple", "ignore")
_LISTED = 8  # names; about a line of a message


def whole_number(name: str, value: Any, least: int, most: int | None = None, why: str = "") -> int:
    """The option as an int, or an error that gives its range and then `why`."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if is_whole and least <= value and (most is None or value <= most):
        return int(value)
    bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
    raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}. {why}".strip())


def check_range(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    least: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> None:
    """Refuse an option that is not a finite number within these limits. A 0-d tensor will do."""
    with suppress(TypeError, ValueError):  # text and arrays cannot be compared
        if above < value < below and least <= value <= most:
            return
    limits = {"above": above, "of at least": least, "below": below, "at most": most}
    wanted = " and ".join(f"{words} {x:g}" for words, x in limits.items() if math.isfinite(x))
    raise ValueError(f"{name} must be a number {wanted}, not {value!r}.")


def size_option(name: str, value: Any) -> int | None:
    """A number of factors, or None for "auto"."""
    if value is None or (isinstance(value, str) and value == "auto"):
        return None
    return whole_number(name, value, 1, why='Use "auto" to have it chosen.')


def seed_of(random_state: Any) -> int:
    """One integer to seed everything from. None gives a fresh one, and no global state is used."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole_number("random_state", random_state, 0, 2**32 - 1)


def listed(names: Iterable[Any], most: int = _LISTED) -> str:
    """The first few names, quoted, and how many more there are."""
    names = list(names)
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_stopping(max_iter: Any, tol: Any) -> None:
    """Refuse options that could not stop an iteration."""
    whole_number("max_iter", max_iter, 1)
    check_range("tol", tol, least=0, below=1)


def check_states(n_states: Any) -> None:
    if n_states != "auto":
        why = "A factor with one state is a constant, and explains nothing." * (n_states == 1)
        whole_number("n_states", n_states, 2, MAX_STATES, why)


def check_device_name(name: Any) -> None:
    if not re.fullmatch(r"(cpu|cuda)(:\d+)?", str(name)):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}.")


def check_column_type(name: Any, kind: Any) -> None:
    if not isinstance(kind, list | tuple) and kind not in _KINDS:
        raise ValueError(
            f"column_types gives {kind!r} for {name!r}. Use one of {listed(_KINDS)}, "
            "or a list of the answers in order."
        )
