"""Cutting text in any script into words."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from icu4py.breakers import WordBreaker

from corexq.inputs.text.boilerplate import without_lines
from corexq.inputs.text.markup import blank, without_markup
from corexq.inputs.text.passages import SHORT_TEXT

# Scripts written without spaces, which ICU's dictionaries cut into words.
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HIRAGANA = "\u3041-\u3096"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_SOUTHEAST_ASIAN = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _SOUTHEAST_ASIAN
_RUNS = re.compile(f"([{_HAN}]+|[{_HIRAGANA}]+|[{_SOUTHEAST_ASIAN}]+)|([{_KATAKANA}]+)")
_ANY_UNSPACED = re.compile(f"[{_UNSPACED}]+")
_BREAKS = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))  # a table for bytes.translate
# Some encodings use the space as a digit, so only one beside a small letter ends a run.
_LONG_RUN = re.compile(r"(?<![!-~])(?:[!-~]|(?<![a-z]) (?![a-z])){40,}+")
_SYMBOL = re.compile(r"[^\w ]")
_LEGIBLE = re.compile(r"[A-Za-z]{4,}")
_NAME_WITH_SYMBOLS = re.compile(r"((?<!\w)(?:[a-z]#|[a-z]{1,12}\+\+)(?![a-z#+])|\.net\b)")
# A search that begins with a fixed character is many times as fast, and rules out most texts.
_NAME_ENDINGS = re.compile(r"#(?<=\b[a-z]#)"), re.compile(r"\+\+(?<=[a-z]..)")
_INNER_SPACE = "\xa0"  # of a term; normalised text has none
_BREAK = "0"  # no word, so no phrase runs across it
NEXT_PASSAGE = "P"  # the token between two passages; normalised text has no capitals
_BETWEEN = "\x1e"  # until then a kind of space, so that a term such as "law and order" is found


def normalised(text: str) -> str:
    """Lower case, with one spelling for each accented or full-width letter."""
    if text.isascii():
        return text.lower()
    # Lowering a Turkish dotted capital leaves a combining dot behind.
    return unicodedata.normalize("NFKC", text).lower().replace("i\u0307", "i")


def words_of(text: str, edition: int = 3) -> list[str]:
    """The candidate words of normalised text. `is_word` has the last say on each."""
    return (_spaced_words if edition > 2 else _paired_words)(text).split()


def is_unspaced(term: str) -> bool:
    return bool(_ANY_UNSPACED.search(term))


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where a text as it was typed has words, with "isn't" and "C++" whole."""
    spans: list[tuple[int, int]] = []
    for found in _typed_word().finditer(text):
        ends = [found.start()]
        for word in WordBreaker(found[0], "") if is_unspaced(found[0]) else [found[0]]:
            ends.append(ends[-1] + len(word))
        spans += pairwise(ends)
    return spans


def _spaced_words(text: str) -> str:
    if text.isascii():
        return text.encode().translate(_BREAKS).decode()
    text = _ANY_UNSPACED.sub(lambda run: f" {' '.join(WordBreaker(run[0], ''))} ", text)
    # Most breaks are ASCII in any script, and bytes are the quickest way to find those.
    return _other_breaks().sub(" ", text.encode(errors="replace").translate(_BREAKS).decode())


def _paired_words(text: str) -> str:
    """As in formats 1 and 2: overlapping pairs of characters, but a run of katakana whole."""
    words = []
    for paired, whole in [] if text.isascii() else _RUNS.findall(text):
        words += [a + b for a, b in pairwise(_letter().findall(paired))] or [paired or whole]
    return " ".join([*words, _spaced_words(_RUNS.sub(" ", text) if words else text)])


def is_word(token: str) -> bool:
    """False for numbers, and for single letters other than ideographs and Korean syllables."""
    if len(token) == 1:
        return unicodedata.name(token, "").startswith(("CJK", "HANGUL"))
    return token.isalpha() or any(map(str.isalpha, token))


@dataclass(frozen=True)
class WordFinder:
    """From raw text to its candidate words in order, then those of `terms` that it has."""

    # Normalised, and may be what `words_of` would cut up: "space shuttle", "3.5".
    terms: tuple[str, ...] = ()
    # The format of the model that it reads for. The first read markup as text and "c++" as "c".
    edition: int = 3
    skipped: frozenset[str] = frozenset()  # the digests of lines

    def __call__(self, text: str) -> list[str]:
        return [restored(word) for word in self.spaced([self.cleaned(text)]).split(" ") if word]

    def cleaned(self, text: str) -> str:
        """With spaces for all that is not to be read, so that the rest stays in its place."""
        text = without_lines(text, self.skipped).replace(_BETWEEN, " ")
        return _without_encoded_data(text if self.edition == 1 else without_markup(text))

    def spaced(self, passages: list[str]) -> str:
        """The words of a cleaned text, with a break after each clause and `NEXT_PASSAGE`."""
        text = normalised(_BETWEEN.join(passages))
        cut = _spaced_words if self.edition > 2 else _paired_words
        marked = text.replace(_BETWEEN, f" {NEXT_PASSAGE} ")
        if self.edition == 2 or len(text) <= 2 * SHORT_TEXT:  # long texts are seldom given phrases
            for mark in (", ", ". ", "? ", "! ", "; ", ": ", "\n") if self.edition > 1 else ():
                marked = marked.replace(mark, f" {_BREAK} ")
        words = cut(marked) if self.edition == 1 else _running_words(marked, cut)
        for ending, head, pattern in self._searches:
            if head in text and (matches := list(pattern.finditer(text))):
                parts, place, position = words.split(NEXT_PASSAGE), 0, 0
                for match in matches:
                    place += text.count(_BETWEEN, position, position := match.start())
                    parts[place] += ending
                words = NEXT_PASSAGE.join(parts)
        return words

    @cached_property
    def _searches(self) -> list[tuple[str, str, re.Pattern[str]]]:
        return [
            (f" {_BREAK} {term.replace(' ', _INNER_SPACE)} ", term.split()[0], _pattern(term))
            for term in self.terms
        ]


def restored(word: str) -> str:
    """A word of `WordFinder.spaced` as the vocabulary spells it."""
    return word.replace(_INNER_SPACE, " ")


def _running_words(text: str, cut: Callable[[str], str]) -> str:
    """The words that `cut` finds, with names such as "c#" whole."""
    has_symbols = "#" in text or "++" in text
    if not (".net" in text or (has_symbols and any(end.search(text) for end in _NAME_ENDINGS))):
        return cut(text)
    parts = enumerate(_NAME_WITH_SYMBOLS.split(text))
    return " ".join([part if place % 2 else cut(part) for place, part in parts])


def _without_encoded_data(text: str) -> str:
    """Drop long runs of mixed symbols, which would be cut into the same scraps in any file."""

    def legible(run: re.Match[str]) -> str:
        in_words = sum(map(len, _LEGIBLE.findall(run[0]))) / len(run[0])
        return blank(run) if in_words < 0.5 and len(set(_SYMBOL.findall(run[0]))) >= 5 else run[0]

    # Prose has a space every six or seven characters, and needs no search.
    return _LONG_RUN.sub(legible, text) if len(text) > 9 * text.count(" ") else text


def _pattern(term: str) -> re.Pattern[str]:
    spaced = rf"(?![{_UNSPACED}])[\w{_marks()}]"
    before = f"(?<!{spaced})" if re.match(spaced, term[0]) else ""
    after = f"(?!{spaced})" if re.match(spaced, term[-1]) else ""
    return re.compile(before + r"[\s-]+".join(map(re.escape, term.split())) + after)


@cache
def _marks() -> str:
    """Vowel signs, accents and joiners: parts of words that `re` does not count as such."""
    characters = map(chr, range(0x300, 0x1F000))
    return (
        "".join(c for c in characters if unicodedata.category(c) in ("Mn", "Mc")) + "\u200c\u200d"
    )


@cache
def _other_breaks() -> re.Pattern[str]:
    """Runs of symbols. A mark stays only where it goes on with a word."""
    return re.compile(rf"[^\w ](?:(?<![{_marks()}])|(?<![^ ].))[^\w ]*+")


@cache
def _typed_word() -> re.Pattern[str]:
    return re.compile(rf"(?:(?<!\S)\.)?\w(?:[\w{_marks()}]|['’.-]\w)*+(?:#|\+\+)?")


@cache
def _letter() -> re.Pattern[str]:
    return re.compile(f".[{_marks()}]*")


def spelling(term: str) -> str:
    """A word or phrase as the default vectoriser writes it."""
    return " ".join(normalised(term).split())
