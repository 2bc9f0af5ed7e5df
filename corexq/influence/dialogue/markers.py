"""Categories of function words, and which of them each turn uses.

The English lists are model-written. They are not LIWC's, so figures differ a little from studies
that use LIWC.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
from types import MappingProxyType

import numpy as np

ALL = "all"

_LISTS = {
    "articles": "a an the",
    "auxiliary verbs": """am is are was were be been being have has had having do does did doing
        done can cannot could may might must ought shall should will would ain't aren't can't
        couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't shan't shouldn't
        wasn't weren't won't wouldn't 'd 'll 'm 're 've he's here's how's it's she's that's there's
        what's where's who's""",
    "conjunctions": """although and as because but however if nor once or otherwise since so
        than though till unless until whenever whereas wherever whether while whilst yet""",
    "adverbs": """absolutely actually again almost already also always anyway apparently
        basically certainly clearly completely definitely especially essentially even ever exactly
        generally hardly here how indeed instead just maybe merely nearly never now obviously often
        only perhaps probably quite rather really simply sometimes soon still then there therefore
        thus too totally truly usually very well when where why""",
    "impersonal pronouns": """anybody anyone anything everybody everyone everything it its itself
        nobody nothing somebody someone something that these this those what whatever which
        whichever who whoever whom whose""",
    "personal pronouns": """i me my mine myself we us our ours ourselves let's you your yours
        yourself yourselves y'all he him his himself she her hers herself they them their theirs
        themselves""",
    "prepositions": """about above across after against along amid among around at before behind
        below beneath beside besides between beyond by despite down during except for from in
        inside into near of off on onto out outside over per through throughout to toward towards
        under underneath unlike up upon versus via with within without""",
    "quantifiers": """all another any both couple each either enough entire every few fewer fewest
        half least less little lot lots many more most much neither none numerous plenty several
        some various whole""",
}
MARKERS: Mapping[str, frozenset[str]] = MappingProxyType(
    {name: frozenset(words.split()) for name, words in _LISTS.items()}
)

# Python's \w leaves out combining marks, which the scripts of South Asia have inside every word.
_LETTERS = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff]+"
_WORD = re.compile(rf"{_LETTERS}(?:'{_LETTERS})*")


def read_markers(markers: Mapping[str, Iterable[str]] | None) -> dict[str, frozenset[str]]:
    """Users' word lists, checked and spelled as words in a text will be."""
    if markers is None:
        return dict(MARKERS)
    if not isinstance(markers, Mapping) or not markers:
        raise TypeError("markers must map at least one name to a list of words")
    if ALL in markers:
        raise ValueError(f"The marker name {ALL!r} is kept for the mean of the others")
    lists = {}
    for name, words in markers.items():
        listed = words.split() if isinstance(words, str) else words
        lists[name] = frozenset(_spelled(str(word)).strip() for word in listed)
        if not lists[name]:
            raise ValueError(f"The marker {name!r} has no words")
        for word in sorted(lists[name]):
            if not _WORD.fullmatch(word.removesuffix("*").strip("'")):
                raise ValueError(f"{word!r} in the marker {name!r} is not a single word")
    return lists


def scan(texts: Iterable[str], markers: Mapping[str, frozenset[str]]) -> tuple[np.ndarray, ...]:
    """Each text's number of words (n,), and whether it uses each marker (n, n_markers).

    A contraction counts for its parts too, so "I'm" is a pronoun and an auxiliary verb. A listed
    word that ends in * matches any ending.
    """
    lists = [(words, tuple(w[:-1] for w in words if w[-1] == "*")) for words in markers.values()]

    @cache
    def bits(word: str) -> int:
        head, apostrophe, tail = word.partition("'")
        forms = {word, head, head + apostrophe, apostrophe + tail, tail if len(tail) > 2 else ""}
        return sum(
            1 << place
            for place, (words, stems) in enumerate(lists)
            if not forms.isdisjoint(words) or word.startswith(stems)
        )

    lengths, used = [], []
    for text in texts:
        words, found = _WORD.findall(_spelled(text)), 0
        for word in set(words):
            found |= bits(word)
        lengths.append(len(words))
        used.append([found >> place & 1 for place in range(len(lists))])
    return np.array(lengths), np.array(used, dtype=bool)


def _spelled(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
