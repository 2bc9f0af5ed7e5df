"""The question that the items of a battery repeat, told from the part that differs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from corexq.views.text import clip, length, opening

LONG_LABEL = 72  # letters; about one line of a drawing
_SHORTEST_STEM = 30  # letters; a shorter shared text buries nothing
# Where a stem ends, best first: at an export's own separator, or with a sentence.
_BREAKS = re.compile(r".* (?:[-–—|] |\[)"), re.compile(r".*(?:[.?:!] |[。？：！])")
_WHOLE_WORDS = re.compile(r".*[ _/\u3000-\u9fff]")


class Parts(NamedTuple):
    """A label is `head + gist + tail`, and only its gist is its own."""

    head: str
    gist: str
    tail: str

    @property
    def stem(self) -> str:
        """The shared text as a heading, with an ellipsis where a gist would go on a sentence."""
        head, tail = self.head.rstrip(" -–—|[_/"), self.tail.lstrip("] -–—|_/")
        is_open = tail or self.head[-2:].strip().isalpha()
        return f"{head} … {tail}".strip() if is_open else head


def split_labels(labels: Iterable[str]) -> dict[str, Parts]:
    """The parts of each label that belongs to a battery."""
    long = sorted({label for label in labels if length(label) > _SHORTEST_STEM})
    found = {}
    for head, battery in _batteries(long):
        rests = [label[len(head) :] for label in battery]
        if len(battery) > 1:
            head += _further_head(rests)
            rests = [label[len(head) :] for label in battery]
        tail = _shared_tail(rests) if len(battery) > 1 else ""
        if not tail and "[" in head and all(rest[1:].endswith("]") for rest in rests):
            tail = "]"
        for label, rest in zip(battery, rests, strict=True):
            if head or tail:
                found[label] = Parts(head, rest.removesuffix(tail), tail)
    return found


def _batteries(labels: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Groups of sorted `labels` that share a text, each with any whole question that opens it."""
    questions: dict[str, str] = {}
    for pair in pairwise(labels):
        shared = _shared_start(pair)
        offers = (match[0] for pattern in _BREAKS if (match := pattern.match(shared)))
        if question := next((text for text in offers if length(text) >= _SHORTEST_STEM), ""):
            for label in pair:
                questions[label] = max(questions.get(label, ""), question, key=len)
    batteries = defaultdict(list)
    for label, question in questions.items():
        batteries[question].append(label)
    yield from batteries.items()
    rest = {*labels} - {*questions}
    for direction in (lambda text: text, lambda text: text[::-1]):
        for run in list(_runs(rest, direction)):
            # Two ordinary sentences may well start alike.
            if len(run) > 2 or (len(run) == 2 and max(map(length, run)) > LONG_LABEL):
                rest -= {*run}
                yield "", run


def _runs(labels: Iterable[str], direction: Callable[[str], str]) -> Iterator[list[str]]:
    """Groups of labels that start alike when they are read in `direction`."""
    run: list[str] = []
    for label in sorted(labels, key=direction):
        if run and length(_shared_words([direction(run[-1]), direction(label)])) < _SHORTEST_STEM:
            yield run
            run = []
        run.append(label)
    yield run


def _further_head(rests: list[str]) -> str:
    if length(words := _shared_words(rests)) >= _SHORTEST_STEM:
        return words
    sentence = _BREAKS[1].match(words)
    return sentence[0] if sentence else ""


def _shared_tail(rests: list[str]) -> str:
    tail = _shared_words([rest[::-1] for rest in rests])[::-1]
    return tail if length(tail) >= _SHORTEST_STEM else ""


def _shared_start(texts: Iterable[str]) -> str:
    """It leaves each text at least a letter of its own."""
    return commonprefix([text[:-1] for text in texts])  # noqa: RUF071 - these are no paths


def _shared_words(texts: Iterable[str]) -> str:
    words = _WHOLE_WORDS.match(_shared_start(texts))
    return words[0] if words else ""


def kept_apart(texts: Iterable[str], room: int) -> dict[str, str]:
    """Each text in `room` letters, or whole where that would make it look like another."""
    texts = {*texts}
    shorten = Shortener(texts)
    short = {text: shorten(text, room) for text in texts}
    uses = Counter(short.values())
    return {text: own if uses[own] == 1 else text for text, own in short.items()}


class Shortener:
    """Shortens texts without removing the word at which one first differs from the others."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._differs_at: dict[str, int] = {}
        for pair in pairwise(sorted({text for text in texts if len(text) > _SHORTEST_STEM / 2})):
            for text in pair:
                self._differs_at[text] = max(
                    self._differs_at.get(text, 0), len(_shared_words(pair))
                )

    def __call__(self, text: str, room: int, cut: Callable[[str, int], str] = clip) -> str:
        """`text` in `room` letters. `cut` is how to shorten it when that loses no difference."""
        short, place = cut(text, room), self._differs_at.get(text, 0)
        kept, end = _shared_start([short, text]), short.rpartition("…")[2]
        if short == text or place < len(kept) or place >= len(text) - len(end):
            return short
        start = opening(text, room // 3)
        return f"{start} {opening(text[place:], room - length(start) - 1)}"
