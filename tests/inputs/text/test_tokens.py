import re
from itertools import product

import pytest

from corexq.inputs.text.finding import WordFinder
from corexq.inputs.text.tokens import is_word, words_of


def words(text, terms=()):
    return [word for word in WordFinder(tuple(terms))(text) if is_word(word) or word in terms]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A 5G phone, 1993: MP3!", ["5g", "phone", "mp3"]),
        ("L'été à CAFE\u0301", ["été", "café"]),
        ("İstanbul ＡＢＣ", ["istanbul", "abc"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("Привет, мир", ["привет", "мир"]),
        ("机器学习，猫", ["机器", "学习", "猫"]),
        ("東京のホテルwifi", ["東京", "ホテル", "wifi"]),
        ("กินข้าว", ["กิน", "ข้าว"]),
        ("물 좋아요", ["물", "좋아요"]),
    ],
)
def test_words_in_many_scripts(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("term", "text", "found"),
    [
        ("space shuttle", "The Space\n Shuttle flew", True),
        ("space shuttle", "a space-shuttle launch", True),
        ("space shuttle", "aerospace shuttles", False),
        ("space shuttle", "space. Shuttle", False),
        ("c++", "I write C++.", True),
        ("c++", "abc++", False),
        ("人工智能", "我研究人工智能很久", True),
        ("猫", "我的猫很好", True),
    ],
)
def test_phrases(term, text, found):
    assert (term in words(text, [term])) == found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "C#, C++ and ASP.NET, F# or .NET",
            ["c#", "c++", "and", "asp", ".net", "f#", "or", ".net"],
        ),
        ("see https://a.example/b?c=d&e=f now", ["see", "now"]),
        ("at www.shop.example, shop.com/deals or bit.ly/3xY", ["at", "or"]),
        ("RT @some_one: mail jo.bloggs@mail.example #refund", ["mail", "refund"]),
        ('<p class="big">caf&eacute;<br/>open &amp; &lt;b&gt;warm</p>', ["café", "open", "warm"]),
        ("<style>p {color: red}</style>[url=x]late[/url]<!-- note -->", ["late"]),
        ("if low<high and high>top", ["if", "low", "high", "and", "high", "top"]),
        ("R&D in Q&A; node.js", ["in", "node", "js"]),
        ("请看https://a.example/b东京", ["请看", "东京"]),
    ],
)
def test_markup_goes_and_names_with_symbols_stay(text, expected):
    assert words(text) == expected
    assert len(WordFinder().cleaned(text)) == len(text)


def test_released_models_read_text_as_they_were_fitted():
    assert WordFinder(edition=1)("<b>C++</b> @jo") == ["b", "c", "b", "jo"]
    assert WordFinder(edition=2)("机器学习") == ["机器", "器学", "学习"]


def test_a_word_is_a_letter_and_then_letters_and_marks():
    marks = "\u0301\u093f\u200d\U00011001"
    characters = "aé7_ ,\n’\u2003\ud800😀" + marks
    for text in map("".join, product(characters, repeat=3)):
        assert words_of(text) == re.findall(rf"\w[\w{marks}]*", text)
