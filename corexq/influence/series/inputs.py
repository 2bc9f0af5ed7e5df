"""Time series as users bring them, checked and laid end to end by trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.roles import hardly_repeats
from corexq.estimators.columns import Column, Variable, take
from corexq.estimators.inputs import read_variables


@dataclass(frozen=True, eq=False)
class Timeline:
    """Where each step lies when trials of these `lengths` follow one another."""

    lengths: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        """The first step of each trial."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def trial(self) -> np.ndarray:
        """Each step's trial."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def position(self) -> np.ndarray:
        """Each step's place in its trial."""
        return np.arange(len(self.trial)) - self.starts[self.trial]

    @cached_property
    def spans(self) -> list[slice]:
        """The steps of each trial."""
        return [slice(*ends) for ends in pairwise([*self.starts, len(self.trial)])]


def read_series(
    inputs: Mapping[str, Any], trials: Any, rng: np.random.Generator
) -> tuple[list[Variable], Timeline]:
    """The columns of each named input, with each trial's steps together and in order."""
    listed = {name: data for name, data in inputs.items() if _lists_trials(name, data)}
    if listed:
        if trials is not None or len(listed) < len(inputs):
            raise ValueError(
                f"{next(iter(listed))} is a list of trials, so {', '.join(inputs)} must all be "
                "such lists and trials= must be left out. Pass several series as the columns of "
                "one array or DataFrame"
            )
        timeline = Timeline(_common_lengths(listed))
        inputs = {name: _end_to_end(name, data) for name, data in listed.items()}
    variables: list[Variable] = list(read_variables(inputs, rng))
    n_steps = len(variables[0][0].values)
    for name, variable in zip(inputs, variables, strict=True):
        for column in variable:
            _check_column(name, column)
    if trials is None:
        return variables, timeline if listed else Timeline(np.array([n_steps]))
    if np.ndim(trials) != 1 or len(trials) != n_steps:
        raise ValueError(f"trials must hold one label for each of the {n_steps:,} steps")
    labels = pd.factorize(pd.Series(trials))[0]
    if labels.min() < 0:
        raise ValueError(f"trials has no label in row {labels.argmin()} (counting from 0)")
    order = np.argsort(labels, kind="stable")
    return [take(variable, order) for variable in variables], Timeline(np.bincount(labels))


def _lists_trials(name: str, data: Any) -> bool:
    if not isinstance(data, list | tuple) or not data or not pd.api.types.is_list_like(data[0]):
        return False
    if isinstance(data[0], list | tuple) and len({np.shape(item) for item in data}) == 1:
        raise ValueError(
            f"{name} is a list of lists, which could be trials or a vector per step. Pass a list "
            "of arrays for trials, or one array with a row per step"
        )
    return True


def _common_lengths(listed: Mapping[str, Sequence[Any]]) -> np.ndarray:
    (first, lengths), *others = ((name, list(map(len, data))) for name, data in listed.items())
    for name, own in others:
        if len(own) != len(lengths):
            raise ValueError(f"{first} has {len(lengths):,} trials, but {name} has {len(own):,}")
        for trial, (expected, found) in enumerate(zip(lengths, own, strict=True)):
            if expected != found:
                raise ValueError(
                    f"The series must have the same length, but in trial {trial} (counting from "
                    f"0) {first} has {expected:,} steps and {name} has {found:,}"
                )
    return np.array([length for length in lengths if length])


def _end_to_end(name: str, trials: Sequence[Any]) -> pd.DataFrame:
    frames = [
        pd.DataFrame(trial.to_frame(0) if isinstance(trial, pd.Series) else trial)
        for trial in trials
        if len(trial)
    ]
    joined = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    if any(frame.shape[1] != joined.shape[1] for frame in frames):
        raise ValueError(f"The trials of {name} must all have the same columns")
    return joined


def _check_column(name: str, column: Column) -> None:
    present = ~np.isnan(column.values)
    if not present.any():
        raise ValueError(f"The column {column.label!r} of {name} has no values")
    if column.nominal and hardly_repeats(len(np.unique(column.values[present])), present.sum()):
        raise ValueError(
            f"The column {column.label!r} of {name} holds text that hardly ever repeats; "
            "turn it into numbers or a few categories, or leave it out"
        )
