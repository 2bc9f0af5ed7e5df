from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.inputs.sources import Chunk
from corexq.inputs.text.memory import cutting_texts_once
from corexq.inputs.text.token_rows import Tokens
from corexq.inputs.text.tokens import WordFinder

TEXTS = [
    "",
    " The space shuttle, the SPACE station.\nC# or c++? ",
    "...",
    "Größe\xa0und 東京の天気 \ud800 ask jo@example.com",
    "one",
    " ",
]


def words_in(texts, find, in_order):
    chunk = Chunk(pd.Series(texts, dtype=object), np.ones(len(texts)), 0)
    tokens = Tokens.of(chunk, find, in_order)
    return [[tokens.words[n] for n in tokens.numbers[a:b]] for a, b in pairwise(tokens.offsets)]


@pytest.mark.parametrize("texts", [TEXTS, [], [""]])
def test_texts_cut_at_once_have_the_words_that_each_has_alone(texts):
    find = WordFinder(("space shuttle",))
    assert words_in(texts, find, True) == [find(text) for text in texts]
    for words, text in zip(words_in(texts, find, False), texts, strict=True):
        assert sorted(word for word in words if word != "0") == sorted(set(find(text)) - {"0"})


def test_a_job_cuts_its_texts_once_and_then_forgets_them(monkeypatch):
    texts, cut, spaced = ["rocket orbit moon", "goal puck team"] * 10, [], WordFinder.spaced
    plain = cq.TopicModel(2).fit(texts).transform(texts)
    monkeypatch.setattr(WordFinder, "spaced", lambda *args: cut.append(1) or spaced(*args))
    with cutting_texts_once():
        model = cq.TopicModel(2).fit(texts)
        assert np.array_equal(model.transform(texts), plain) and len(cut) == len(texts)
        assert np.array_equal(model.transform(texts[::-1]), plain[::-1])
    cut.clear()
    model.transform(texts)
    assert len(cut) == len(texts)
