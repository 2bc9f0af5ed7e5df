"""Cutting text in any script into words."""

import re
import unicodedata
from functools import cache
from itertools import pairwise

from icu4py.breakers import WordBreaker

# Scripts written without spaces, which ICU's dictionaries cut into words.
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HIRAGANA = "\u3041-\u3096"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_SOUTHEAST_ASIAN = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _SOUTHEAST_ASIAN
_RUNS = re.compile(f"([{_HAN}]+|[{_HIRAGANA}]+|[{_SOUTHEAST_ASIAN}]+)|([{_KATAKANA}]+)")
_ANY_UNSPACED = re.compile(f"[{_UNSPACED}]+")
_BREAKS = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))  # a table for bytes.translate
_NAME_WITH_SYMBOLS = re.compile(r"((?<!\w)(?:[a-z]#|[a-z]{1,12}\+\+)(?![a-z#+])|\.net\b)")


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
    if not is_unspaced(text):
        return list(map(re.Match.span, _typed_word().finditer(text)))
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


def words_and_names(text: str, edition: int) -> list[str]:
    """`words_of`, with names such as "c#" whole."""
    parts = enumerate(_NAME_WITH_SYMBOLS.split(text) if edition > 1 else [text])
    return [word for n, part in parts for word in ([part] if n % 2 else words_of(part, edition))]


def term_pattern(term: str) -> re.Pattern[str]:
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
    return re.compile(rf"(?:(?<!\S)\.)?\w++(?:(?:['’.-]\w|(?![ -~])[{_marks()}])\w*+)*+(?:#|\+\+)?")


@cache
def _letter() -> re.Pattern[str]:
    return re.compile(f".[{_marks()}]*")


def spelling(term: str) -> str:
    """A word or phrase as the default vectoriser writes it."""
    return " ".join(normalised(term).split())
