"""Cutting text in any script into words."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from corexq.inputs.text.boilerplate import without_lines
from corexq.inputs.text.markup import without_markup

# Scripts written without spaces are cut into overlapping pairs of characters. A run of katakana
# is nearly always one loan word, so it stays whole.
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HIRAGANA = "\u3041-\u3096"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_SOUTHEAST_ASIAN = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _SOUTHEAST_ASIAN
_RUNS = re.compile(f"([{_HAN}]+|[{_HIRAGANA}]+|[{_SOUTHEAST_ASIAN}]+)|([{_KATAKANA}]+)")
_ANY_UNSPACED = re.compile(f"[{_UNSPACED}]")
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


def normalised(text: str) -> str:
    """Lower case, with one spelling for each accented or full-width letter."""
    if text.isascii():
        return text.lower()
    # Lowering a Turkish dotted capital leaves a combining dot behind.
    return unicodedata.normalize("NFKC", text).lower().replace("i\u0307", "i")


def words_of(text: str) -> list[str]:
    """The candidate words of normalised text. `is_word` has the last say on each."""
    return _spaced_words(text).split()


def _spaced_words(text: str) -> str:
    if text.isascii():
        return text.encode().translate(_BREAKS).decode()
    words = []
    if _ANY_UNSPACED.search(text):
        for paired, whole in _RUNS.findall(text):
            letters = _letter().findall(paired)
            words += [a + b for a, b in pairwise(letters)] or [paired or whole]
        text = _RUNS.sub(" ", text)
    # Most breaks are ASCII in any script, and bytes are the quickest way to find those.
    rest = text.encode(errors="replace").translate(_BREAKS).decode()
    return " ".join([*words, _other_breaks().sub(" ", rest)])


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
    # Reads markup as text and "c++" as "c", as the models of format 1 were fitted.
    literal: bool = False
    skipped: frozenset[str] = frozenset()  # the digests of lines

    def __call__(self, text: str) -> list[str]:
        return [restored(word) for word in self.spaced(text, True).split(" ") if word]

    def spaced(self, text: str, with_breaks: bool) -> str:
        """The words with only spaces between them and, if asked, a break after each clause."""
        text = without_lines(text, self.skipped)
        text = normalised(_without_encoded_data(text if self.literal else without_markup(text)))
        words = _spaced_words(text) if self.literal else _running_words(text, with_breaks)
        for ending, head, pattern in self._searches:
            if head in text and pattern.search(text):
                words += ending
        return words

    @cached_property
    def _searches(self) -> list[tuple[str, str, re.Pattern[str]]]:
        return [
            (f" {_BREAK} {term.replace(' ', _INNER_SPACE)}", term.split()[0], _pattern(term))
            for term in self.terms
        ]


def restored(word: str) -> str:
    """A word of `WordFinder.spaced` as the vocabulary spells it."""
    return word.replace(_INNER_SPACE, " ")


def _running_words(text: str, with_breaks: bool) -> str:
    """`_spaced_words`, with names such as "c#" whole."""
    for mark in (", ", ". ", "? ", "! ", "; ", ": ", "\n") if with_breaks else ():
        if mark in text:
            text = text.replace(mark, f" {_BREAK} ")
    has_symbols = "#" in text or "++" in text
    if not (".net" in text or (has_symbols and any(end.search(text) for end in _NAME_ENDINGS))):
        return _spaced_words(text)
    parts = enumerate(_NAME_WITH_SYMBOLS.split(text))
    return " ".join([part if place % 2 else _spaced_words(part) for place, part in parts])


def _without_encoded_data(text: str) -> str:
    """Drop long runs of mixed symbols, which would be cut into the same scraps in any file."""

    def legible(run: re.Match[str]) -> str:
        in_words = sum(map(len, _LEGIBLE.findall(run[0]))) / len(run[0])
        return " " if in_words < 0.5 and len(set(_SYMBOL.findall(run[0]))) >= 5 else run[0]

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
def _letter() -> re.Pattern[str]:
    return re.compile(f".[{_marks()}]*")


def spelling(term: str) -> str:
    """A word or phrase as the default vectoriser writes it."""
    return " ".join(normalised(term).split())
