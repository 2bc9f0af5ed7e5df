"""What the wording of a scale's answers says about their order, and which are no answers."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from corexq.common import lexicon
from corexq.common.numbers import are_numbers
from corexq.common.personal import is_personal_text
from corexq.common.platforms import known

_LONGEST_NON_ANSWER = 8  # words; a longer text that holds "don't know" says something else too
_LONGEST_REFUSAL = 48  # characters
_NUMBER = re.compile(r"(-?\d+(?:[,. ]\d{3})*)(?:[.,](\d+))?( ?k\b)?")
_WORD, _APOSTROPHES = re.compile(r"[^\W_]+"), re.compile("['’‘`´ʼ′]")
_NUDGE = 1e-6  # puts "under 18" before "18 to 24"


def is_non_answer(answer: str, surely: bool = False) -> bool:
    """Whether an answer holds a phrase such as "Don't know"; if `surely`, and nothing else."""
    text, sure = _plain(answer), _phrases("sure")
    if surely:
        spare = _pattern(f"{sure}|{_phrases('doubts')}|or|\\d+")
        return bool(spare.match(text)) and _has(sure, text) and not spare.sub("", text).strip()
    is_short = len(text.split()) <= _LONGEST_NON_ANSWER
    return is_short and _has(f"{sure}|{_phrases('possible')}", text)


def is_doubt(answer: str) -> bool:
    """Whether an answer is a phrase such as "Not sure", which may be a scale's middle."""
    return bool(_pattern(_phrases("doubts")).fullmatch(_plain(answer)))


def says_nothing(answer: str) -> bool:
    """Whether an answer is "None of these", "No comment" or the like."""
    return bool(re.fullmatch(_phrases("nothing"), _plain(answer))) or is_non_answer(answer)


def gives_no_answer(text: str) -> bool:
    """Whether an open answer is blank, or only such as "No comment" or "Not sure, sorry"."""
    if len(text) > _LONGEST_REFUSAL:
        return text.isspace()
    return bool(_refusals().fullmatch(_plain(text) + " "))


def is_impersonal(answer: str) -> bool:
    """Whether a word among numbers may be shown and saved: a phrase of ours, or a single word."""
    is_listed = is_non_answer(answer, surely=True) or is_doubt(answer)
    return is_listed or (len(answer.split()) <= 1 and not is_personal_text(answer))


@lru_cache(maxsize=1024)  # the columns of a battery ask about the same answers
def word_ranks(answers: tuple[str, ...]) -> np.ndarray:
    """A number per answer that rises along their scale, and NaN where the words do not tell.

    All are NaN unless most of the answers have a place, since a word such as "high" may also turn
    up among choices that have no order.
    """
    if not are_numbers(answers).all():  # bare numbers are text only if they were declared codes
        for read in (_band_ranks, _phrase_ranks):
            ranks = np.array(read(answers), dtype=float)
            told = ranks[~np.isnan(ranks)]
            if len(told) >= 2 / 3 * len(answers) and len(set(told)) > max(len(told) / 2, 1):
                return ranks
    return np.full(len(answers), np.nan)


def _unaccented(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    if letters.isascii():
        return letters
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(maxsize=4096)
def _plain(answer: str) -> str:
    return " ".join(_WORD.findall(_unaccented(_APOSTROPHES.sub("", answer))))


@cache
def _phrases(kind: str) -> str:
    return "|".join(known("non_answers")[kind])


@cache
def _refusals() -> re.Pattern[str]:
    phrase = f"(?:(?:{_phrases('sure')}|{_phrases('doubts')}|{_phrases('open')}) )"
    padding = f"(?:(?:{_phrases('padding')}) )"
    return re.compile(f" |{padding}*{phrase}(?:{phrase}|{padding})*")


@cache
def _pattern(entries: str) -> re.Pattern[str]:
    choices = "|".join(line.strip() for line in entries.strip().splitlines())
    return re.compile(rf"\b(?:{choices})\b")


def _has(entries: str, text: str) -> bool:
    return bool(_pattern(entries).search(text))


def _first(table: Sequence[tuple[float, str]], text: str) -> float | None:
    return next((value for value, entries in table if _has(entries, text)), None)


def _band_ranks(answers: Sequence[str]) -> list[float]:
    """For "18-29" and "> 60", "1 = Never", and numbers whose ends alone are words."""
    ranks = [_band_start(answer) for answer in answers]
    told = [rank for rank in ranks if not np.isnan(rank)]
    if len(told) < 2:
        return ranks
    for place in np.flatnonzero(np.isnan(ranks)).tolist():
        if side := _lean(answers[place]):
            ranks[place] = (max(told) if side > 0 else min(told)) + side
    return ranks


def _lean(answer: str) -> float:
    """Which way an answer leans when it is read alone: -1, 1, or 0 if there is no telling."""
    text = _plain(answer)
    return float(np.sign(np.nan_to_num(_phrase_rank(_split_prefixes(text, set()), None))))


def _band_start(answer: str) -> float:
    text = _unaccented(answer)
    for words, figures in lexicon.SPELLED_OUT.items():
        text = _pattern(words).sub(figures, text)
    number = _NUMBER.search(text)
    if not number:
        return np.nan
    before, after = text[: number.start()], _plain(text[number.end() :])
    is_below = _has(lexicon.BELOW, before) or "<" in before or "≤" in before
    is_above = _has(lexicon.ABOVE, before) or ">" in before
    for entries in (lexicon.BELOW, lexicon.ABOVE, lexicon.BEFORE_BAND):
        before = _pattern(entries).sub("", before)
    if _plain(before):  # "Site 2" is a name
        return np.nan
    value = float(f"{re.sub('[,. ]', '', number[1])}.{number[2] or 0}") * (1000 if number[3] else 1)
    if period := re.search(rf"\b(a |an |per |every )?({'|'.join(lexicon.DAYS)})s?\b", after):
        value *= lexicon.DAYS[period[2]] ** (-1 if period[1] else 1)
    elif re.search(r"\dk\b", after) and not number[3]:  # 25-50k
        value *= 1000
    return value + _NUDGE * (is_above - is_below)


def _phrase_ranks(answers: Sequence[str]) -> list[float]:
    texts = [_plain(answer) for answer in answers]
    texts = [_with_spaces(text, texts) for text in texts]
    words = {word for text in texts for word in text.split()}
    texts = [_split_prefixes(text, words) for text in texts]
    # "Very tired" and "not tired" grade one quality. "Very left" and "very right" name two.
    graded = {_subject(text) for text in texts if _is_graded(text) and _head(text) is None} - {""}
    shared = [subject for subject in graded if sum(_subject(t) == subject for t in texts) > 1]
    subject = shared[0] if len(shared) == 1 else None
    ranks = [_phrase_rank(text, subject) for text in texts]
    heads = [head for text in texts if (head := _head(text)) is not None]
    # From "not difficult" to "very difficult", the scale is one of difficulty.
    return [-rank for rank in ranks] if len(heads) > 1 and set(heads) == {-1} else ranks


def _with_spaces(text: str, answers: Sequence[str]) -> str:
    """Beside "agree", "stronglyagree" is two words."""
    for other in answers:
        start = text.removesuffix(other)
        if start != text and any(_pattern(words).fullmatch(start) for _, words in lexicon.DEGREES):
            return f"{start} {other}"
    return text


def _split_prefixes(text: str, words: set[str]) -> str:
    """Mark with "un" each word that negates a word of the lexicon, or of another answer."""

    def split(word: str) -> str:
        if (whole := re.sub("less$", "ful", word)) != word and whole in words:
            return f"_un {whole}"
        for prefix in lexicon.NEGATIVE_PREFIXES:
            rest = word.removeprefix(prefix)
            if rest != word and len(rest) > 3 and (rest in words or _head(rest) == 1):
                return f"_un {rest}"
        return word

    return " ".join(map(split, text.split()))


def _head(text: str) -> float | None:
    return _first(lexicon.HEADS, text)


def _subject(text: str) -> str:
    """What is left of an answer without the words that grade it."""
    negations = (lexicon.FULL_NEGATIONS, lexicon.WEAK_NEGATIONS, lexicon.NEGATIONS, "_un")
    for entries in (*(entries for _, entries in lexicon.DEGREES), *negations, lexicon.FILLERS):
        text = _pattern(entries).sub("", text)
    return " ".join(text.split())


def _is_graded(text: str) -> bool:
    return _multiple(text) != 1 and not _has(lexicon.MIDDLES, text) and not is_doubt(text)


def _phrase_rank(text: str, subject: str | None) -> float:
    if _has(lexicon.MIDDLES, text) or is_doubt(text.replace("_un ", "un")):
        return 0.0
    head = _head(text)
    if head is None:
        is_known = _subject(text) == subject or (not _subject(text) and _is_graded(text))
        return _multiple(text) if is_known else np.nan
    is_whole = abs(head) == 3 or " " not in text  # "no" and "no schooling" negate nothing
    return head * ((_first(lexicon.DEGREES, text) or 1.0) if is_whole else _multiple(text))


def _multiple(text: str) -> float:
    """What the words around a quality make of it: -1 for "not", 1.4 for "very"."""
    degree = _first(lexicon.DEGREES, text) or 1.0
    if _has(lexicon.FULL_NEGATIONS, text):
        return -2.0
    if _has(lexicon.WEAK_NEGATIONS, text):
        return -0.5 * degree
    if _has(lexicon.NOT_VERY, text):
        return -0.5
    return degree * (-1) ** (_has(lexicon.NEGATIONS, text) + _has("_un", text))
