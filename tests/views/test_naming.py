from dataclasses import replace

import pytest

from corexq.tree import Node, Tree
from corexq.views.naming import Wording
from corexq.views.outline import Outline
from corexq.views.text import clip

ITEMS = ["the police", "your neighbours", "the people who run the local council"]
QUESTION = "Thinking about the last twelve months, how far have you been able to trust"


@pytest.mark.parametrize(
    ("pattern", "stem"),
    [
        (QUESTION + " these? - {}", QUESTION + " these?"),
        (QUESTION + " these? [{}]", QUESTION + " these?"),
        (QUESTION + " these: {}", QUESTION + " these:"),
        (QUESTION + " {}", QUESTION + " …"),
        (QUESTION + " {} to look after your personal data?", "… to look after your personal data?"),
        ("{} - " + QUESTION + " them?", QUESTION + " them?"),
        ("在过去的十二个月里，您对下列各方面的信任程度如何？{}", "信任程度如何？"),
    ],
)
def test_a_stem_is_told_from_the_part_that_differs(pattern, stem):
    labels = [pattern.format(item) for item in ITEMS]
    wording = Wording([*labels, "How old are you, in years, as of today?"])
    assert list(map(wording.gist, labels)) == ITEMS
    assert wording.stem(labels[0]).endswith(stem)
    assert wording.stem("How old are you, in years, as of today?") == ""
    for label, item in zip(labels[:2], ITEMS, strict=False):
        assert item in clip(wording.brief(label, 54), 32)


def test_batteries_that_differ_late_in_their_questions_stay_apart():
    labels = [
        f"{QUESTION} your {whom} in each of these matters? - {item}"
        for whom in ("doctor", "banker")
        for item in ("Money", "Health")
    ]
    wording = Wording(labels)
    assert len({wording.brief(label, 54) for label in labels}) == 4
    assert not wording.stands_alone(labels[0])


def test_sentences_that_happen_to_start_alike_stay_whole():
    labels = [f"I get uncomfortable when my partner is {how}." for how in ("close", "away")]
    assert list(map(Wording(labels).gist, labels)) == labels


def test_a_factor_is_named_by_the_wording_of_its_high_end(survey_tree):
    labels = {
        "talks": "I talk to a lot of different people at parties.",
        "quiet": "I am quiet.",
        "party": "I am the life of the party.",
        "worry": "I worry.",
        "sad": "I often feel blue.",
    }
    names = ["I talk to a lot of different people at parties", "I worry; I often feel blue"]
    assert Outline(survey_tree, labels).names[1] == names
    turned = tuple(replace(node, sign=-node.sign) for node in survey_tree.levels[0])
    names = ["I am quiet", "I worry (R); I often feel blue (R)"]
    assert Outline(Tree((turned, *survey_tree.levels[1:])), labels).names[1] == names


def test_items_that_two_questions_share_are_named_with_their_question(battery_tree):
    first, second = Outline(battery_tree).names[1]
    assert "favorably" in first and "trust" in second
    assert first.endswith("Han Solo") and second.endswith("Han Solo")


def test_a_branch_is_named_after_its_factors():
    columns = tuple(Node(f"q{j}", j, 0.2, 1) for j in range(3))
    factors = (Node("a", 0, 0.2, 1, title="Warmth"), Node("b", 0, 0.1, -1), Node("c"))
    outline = Outline(Tree((columns, factors, (Node("d"),))), {"q1": "I worry."})
    assert outline.names[2] == ["Warmth + I worry (R)"]
