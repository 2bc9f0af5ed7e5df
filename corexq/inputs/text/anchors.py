"""Reading the user's anchors and barred words, and finding them in the vocabulary."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch

from corexq.common.warning import warn
from corexq.engine.topics.family import Guidance
from corexq.inputs.text.vectorising import Vectoriser


@dataclass(frozen=True)
class Anchors:
    """Anchored topics in order, with the words that each must have and must not have."""

    names: list[str | None]
    strengths: list[dict[str, float]]
    barred: list[list[str]]
    barred_everywhere: list[str]

    @classmethod
    def read(cls, anchors: Any, barred: Any, strength: Any) -> "Anchors":
        """From `TopicModel`'s parameters."""
        default = _strength(strength, "anchor_strength")
        if anchors is None:
            anchors = {}
        if isinstance(anchors, str) or not isinstance(anchors, Iterable):
            raise TypeError(
                f"anchors must be a dict such as {{'space': ['nasa', 'orbit']}} or a list of "
                f"lists of words, not {anchors!r}."
            )
        named = isinstance(anchors, Mapping)
        groups = dict(anchors) if named else dict(enumerate(anchors))
        strengths = [_group(key, group, default) for key, group in groups.items()]

        by_topic = barred if isinstance(barred, Mapping) else {}
        if unknown := [key for key in by_topic if key not in groups]:
            raise ValueError(f"barred names {unknown}, but the anchored topics are {list(groups)}.")
        return cls(
            [str(key) if named else None for key in groups],
            strengths,
            [words_in(by_topic.get(key, ()), f"barred[{key!r}]") for key in groups],
            [] if barred is None or barred is by_topic else words_in(barred, "barred"),
        )

    @property
    def words(self) -> list[str]:
        """Every anchor, once."""
        return list(dict.fromkeys(word for group in self.strengths for word in group))

    def with_names(self, names: Iterable[str]) -> "Anchors":
        """Then a topic without anchors for each of `names` that is new."""
        new = [name for name in names if name not in self.names]
        return Anchors(
            self.names + new,
            self.strengths + [{} for _ in new],
            self.barred + [[] for _ in new],
            self.barred_everywhere,
        )

    def guidance(
        self, vectoriser: Vectoriser, word_counts: np.ndarray, stop_words: Sequence[str] = ()
    ) -> Guidance:
        """Match words as typed, or else in any case and form, among those that occur."""
        vocabulary, everywhere = vectoriser.vocabulary, [*self.barred_everywhere, *stop_words]
        occurring = np.flatnonzero(word_counts).tolist() if self.words or everywhere else []
        exact = {vocabulary[column]: column for column in occurring}
        loose = dict(zip(vectoriser.keys(exact), occurring, strict=True))

        def column_of(word: str) -> int | None:
            return exact.get(word, loose.get(vectoriser.keys([word])[0]))

        def columns(words: Sequence[str]) -> list[int]:
            """Theirs, and those of the phrases that have them."""
            keys = set(vectoriser.keys(words))
            found = [column for key, column in loose.items() if not keys.isdisjoint(key.split())]
            anchors = set(map(column_of, self.words))
            own = (column for column in map(column_of, words) if column is not None)
            return [*own, *(column for column in found if column not in anchors)]

        strengths = torch.zeros(len(vocabulary), len(self.names))
        barred = torch.zeros(len(vocabulary), len(self.names) + 1, dtype=torch.bool)
        barred[columns(self.barred_everywhere)] = True
        for topic, (name, group) in enumerate(zip(self.names, self.strengths, strict=True)):
            label = repr(topic if name is None else name)
            if self.barred[topic]:
                barred[columns(self.barred[topic]), topic] = True
            missing = [word for word in group if column_of(word) is None]
            if missing and len(missing) == len(group):
                raise ValueError(f"No anchor of topic {label} is in the vocabulary: {missing}.")
            if missing:
                message = f"These anchors of topic {label} are not in the vocabulary: {missing}."
                warn(message)
            for word, strength in group.items():
                if (column := column_of(word)) is None:
                    continue
                if barred[column, topic]:
                    raise ValueError(f"{word!r} is both an anchor of topic {label} and barred.")
                strengths[column, topic] = strength
        stopped = columns(stop_words)
        barred[stopped] |= ~strengths[stopped].any(1, keepdim=True)
        return Guidance(strengths, barred, strengths.sign())


def _group(key: Any, group: Any, default: float) -> dict[str, float]:
    place = f"anchors[{key!r}]"
    words = words_in(group, place)
    if not words:
        raise ValueError(f"{place} has no words.")
    if isinstance(group, Mapping):
        return {word: _strength(group[word], f"{place}[{word!r}]") for word in words}
    return dict.fromkeys(words, default)


def words_in(value: Any, place: str) -> list[str]:
    words = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for word in words:
        if not isinstance(word, str):
            raise TypeError(f"{place} must hold words, but it has {word!r}.")
        if not word.strip():
            raise ValueError(f"{place} has a blank word.")
    return [str(word) for word in words]


def _strength(value: Any, place: str) -> float:
    if not isinstance(value, Real) or not (math.isfinite(value) and float(value) >= 1):
        raise ValueError(f"{place} must be a strength of 1 or more, not {value!r}.")
    return float(value)
