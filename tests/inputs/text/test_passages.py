import pytest

from corexq.common.wording import gives_no_answer
from corexq.inputs.text.passages import passage_spans


def passages(text, conjunctions=("and", "but")):
    return list(filter(None, passage_spans([text], conjunctions).trimmed([text])[1]))


@pytest.mark.parametrize(
    "expected",
    [
        ["the war", "//", "jobs", "; ", "taxes", ", ", "BUT not gas"],
        ["Dr. No paid $1,200.50 in the U.S. at 5:30", " ", "and left!", " ", "why?"],
        ["a brand-new and/or used node.js app", " - ", "it works"],
        ["Too slow.", "", "Never again", "\r\n", "sandwiches"],
        ["菜很好", "，", "服务太慢。", "", "不会再来"],
    ],
)
def test_the_clauses_of_an_answer(expected):
    assert passages("".join(expected)) == expected[::2]


def test_a_long_text_is_cut_into_sentences_or_else_by_length():
    sentence = "It rained, and the line was\nwrapped by hand."
    assert passages(" ".join([sentence] * 20)) == [sentence] * 20
    assert {len(passage.split()) for passage in passages("spoken word " * 300)} == {30}


def test_refusals_and_their_look_alikes():
    refusals = [
        "",
        " ",
        "-",
        "No comment.",
        "Not sure",
        "NOTHING",
        "n/a",
        "I don’t know, sorry",
        "Ved ikke",
    ]
    answers = [
        "Nothing works",
        "No parking",
        "Not sure it is safe",
        "I don't like it",
        "42",
        "Thanks",
    ]
    assert all(map(gives_no_answer, refusals))
    assert not any(map(gives_no_answer, answers))
