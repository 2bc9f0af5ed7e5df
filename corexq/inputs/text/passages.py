"""Where a text's passages begin: its clauses or, in a long text, its sentences."""

import re
from functools import cache
from itertools import pairwise

# Characters. A short answer lists its subjects a clause each, while prose keeps to one a sentence.
SHORT_TEXT = 500
# Words. A transcript without punctuation still changes its subject, so it is cut by length.
_LONGEST, _WINDOW = 500, 30

# Each kind of break follows a mark, since a search that begins with a set of characters is fast.
_SPACED, _UNSPACED = ".!?…؟۔।॥։።။។", "。！？"
_AFTER = r"[\"'”’»)」』]*+"
_SENTENCE = (
    # Not after an initial or a title: "J. Smith", "U.S. troops", "Dr. No".
    rf"(?<=[{_SPACED}])(?<!\b[^\W\d]\.)(?<!\b(?:[DMS]r|Ms|St|vs)\.)(?<!\bMrs\.){_AFTER}[\s\0]"
    rf"|(?<=[{_UNSPACED}])[{_UNSPACED}]*+{_AFTER}"
    r"|(?<=\n)\s*?(?:\n|[-*•] )"
)
_CLAUSE = (
    r"(?<=[;|•—\n，；、،؛])|(?<=[,:])(?!\d)|(?<=[/\\.-][/\\.-])[/\\.-]*+|(?<=\s[-–/])\s"
    r"|(?<=[a-z]{2}[.!?])(?=[A-Z][a-z])"
)
_WORDS = re.compile(rf"(?:\s*+\S++){{{_WINDOW}}}")
_BEFORE, _BEHIND = " \t\r\n\xa0,;:|/\\-–—•*，；、", " \t\r\n\xa0,;:|/\\-–—•，；、،؛"


def passage_starts(text: str, conjunctions: tuple[str, ...]) -> list[int]:
    """Each passage runs to the start of the next. Some may have no words."""
    if len(text) <= SHORT_TEXT:
        return [0, *[found.end() for found in _clauses(conjunctions).finditer(text)]]
    starts = [0, *[found.end() for found in _sentences().finditer(text)]]
    if len(text) < 2 * _LONGEST:
        return starts
    for start, end in list(pairwise([*starts, len(text)])):
        if end - start > 2 * _LONGEST and len(text[start:end].split()) > _LONGEST:
            while found := _WORDS.match(text, start, end):
                starts.append(start := found.end())
    return sorted(starts)


def trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """A passage without the spaces and marks that only part it from its neighbours."""
    rest = text[start:end].lstrip(_BEFORE)
    return end - len(rest), end - len(rest) + len(rest.rstrip(_BEHIND))


def single_spaced(cleaned: str) -> str:
    return " ".join(cleaned.replace("\0", "").split())


@cache
def _sentences() -> re.Pattern[str]:
    return re.compile(rf"[{_SPACED}{_UNSPACED}\n](?:{_SENTENCE})")


@cache
def _clauses(conjunctions: tuple[str, ...]) -> re.Pattern[str]:
    joining = "|".join(map(re.escape, conjunctions)) or "(?!)"
    marks = rf"[{_SPACED}{_UNSPACED}\n;|•—，；、،؛,:/\\–-]"
    return re.compile(rf"{marks}(?:{_SENTENCE}|{_CLAUSE})| (?=(?i:{joining}) )")
