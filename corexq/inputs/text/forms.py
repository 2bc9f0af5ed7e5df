"""Which spellings are one word, and which are no word at all."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from Stemmer import Stemmer

from corexq.inputs.text.tokens import is_word, spelling


class Forms(NamedTuple):
    """Spellings with one Snowball stem (Porter, 2001) are forms of one word."""

    language: str | None  # None leaves every spelling a word of its own
    function_words: frozenset[str]
    stop_words: frozenset[str]  # the user's, skipped in every form

    def stems(self, words: Sequence[str]) -> list[str]:
        if self.language is None:
            return list(words)
        # A stemmer has state, so threads cannot share one. Three letters that end in "s" are
        # seldom a plural: "ios" is not "io".
        stems = Stemmer(self.language, 0).stemWords(words)
        return [
            word if len(word) == 3 and word[2] == "s" else stem
            for word, stem in zip(words, stems, strict=True)
        ]

    def keys(self, terms: Iterable[str]) -> list[str]:
        """What the forms of each word or phrase have in common."""
        spelled = list(map(spelling, terms))
        stems = self.stems(" \n ".join(spelled).split(" "))
        return " ".join(stems).split(" \n ")[: len(spelled)]

    def content(self, tokens: Sequence[str], stems: Sequence[str]) -> list[bool]:
        """Whether each token could be a word of a topic. A searched phrase is only an anchor."""
        stopped = set(self.stems(list(self.stop_words)))
        skipped = self.function_words
        return [
            token not in skipped and stem not in stopped and is_word(token) and " " not in token
            for token, stem in zip(tokens, stems, strict=True)
        ]
