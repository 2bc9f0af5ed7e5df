"""Finding phrases: two words that, where both occur, nearly always stand side by side."""

from collections import Counter

import numpy as np

from corexq.inputs.text.token_rows import Tokens
from corexq.inputs.text.vectorising import Vectoriser
from corexq.stream.rows import Rows

# Words that merely share a topic come in either order, so at most half of their meetings look like
# a phrase. A phrase beats a half by this many standard errors, which takes seven documents.
_STANDARD_ERRORS = 2.6
_FEWEST_DOCUMENTS = _STANDARD_ERRORS**2
_MIN_LIFT = 3.0  # over chance meetings, or any two common words in a fixed order would do


def found_phrases(tokens: Rows[Tokens], words: Vectoriser, most: int) -> list[str]:
    """Up to `most` phrases of the vectoriser's words, each in its commonest spelling."""
    pairs, alone, n_tokens = tokens.sum(_side_by_side, words)
    codes = np.array([code for code, n in pairs.items() if n >= _FEWEST_DOCUMENTS], np.int64)
    if not len(codes):
        return []
    adjacent = np.array([pairs[code] for code in codes.tolist()])
    both, spellings = tokens.sum(_meetings, words, codes)
    by_chance = alone[codes // words.n_places] * alone[codes % words.n_places] / n_tokens
    is_phrase = (2 * adjacent - both > _STANDARD_ERRORS * np.sqrt(both)) & (
        adjacent > _MIN_LIFT * by_chance
    )
    ranked = sorted(spellings, key=lambda form: (spellings[form], form))
    commonest = dict(ranked)
    kept = sorted(codes[is_phrase].tolist(), key=lambda code: (-pairs[code], code))
    return [commonest[code] for code in kept[:most]]


def _side_by_side(tokens: Tokens, words: Vectoriser) -> tuple[Counter[int], np.ndarray, float]:
    """The documents that have each pair, each word's occurrences, and all tokens."""
    places, weights = words.places(tokens), tokens.weights
    codes = words.pairs(tokens, places)
    distinct, codes[codes >= 0] = np.unique(codes[codes >= 0], return_inverse=True)
    documents = tokens.presence(codes, len(distinct)).T @ tokens.chunk.weights
    alone = np.bincount(places[places >= 0], weights[places >= 0], words.n_places)
    pairs = Counter(dict(zip(distinct.tolist(), documents.tolist(), strict=True)))
    return pairs, alone, float(weights.sum())


def _meetings(
    tokens: Tokens, words: Vectoriser, wanted: np.ndarray
) -> tuple[np.ndarray, Counter[tuple[int, str]]]:
    """The documents that have both words of each pair, and the count of each spelling of it."""
    places, weights = words.places(tokens), tokens.chunk.weights
    matrix = tokens.presence(places, words.n_places)
    first, second = np.divmod(wanted, words.n_places)
    both = (matrix.T.astype(float).multiply(weights).tocsr() @ matrix)[first, second]

    codes = words.pairs(tokens, places)
    starts = np.flatnonzero(np.isin(codes, wanted))
    spelled = (
        tokens.numbers[starts].astype(np.int64) * len(tokens.words) + tokens.numbers[starts + 1]
    )
    _, examples, kinds = np.unique(spelled, return_index=True, return_inverse=True)
    counts, starts = np.bincount(kinds, tokens.weights[starts]), starts[examples]
    parts = codes[starts], tokens.numbers[starts], tokens.numbers[starts + 1], counts
    found = zip(*(part.tolist() for part in parts), strict=True)
    return both, Counter(
        {(code, f"{tokens.words[a]} {tokens.words[b]}"): n for code, a, b, n in found}
    )
