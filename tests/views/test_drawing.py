import re
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pygraphviz
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corexq.tree import Node, Tree
from corexq.views.drawing import draw_outline
from corexq.views.outline import Outline
from corexq.views.text import clean

SVG = "{http://www.w3.org/2000/svg}"


def draw(tree, labels=None, names=None, top=None, answers=None):
    return draw_outline(Outline(tree, labels, names, answers), top)


def texts(drawing, node=None):
    root = ElementTree.fromstring(drawing.svg(""))
    if node:
        root = root.find(f".//{SVG}g[@id='{node}']")
    return [clean("".join(element.itertext())) for element in root.iter(f"{SVG}text")]


def edge(drawing, tail, head):
    graph = pygraphviz.AGraph(string=drawing.source)
    return dict(graph.get_edge(tail, head).attr)


def test_factors_are_named_after_their_strongest_columns(survey_tree):
    drawing = draw(survey_tree)
    assert texts(drawing, "n1_0") == ["talks, party", "3 columns · strength 0.60"]
    assert " ".join(texts(drawing, "n2_0")[:-1]) == "What both factors share"


@pytest.mark.parametrize("names", [["Outgoing"], {0: "Outgoing"}, {"factor_0": "Outgoing"}])
def test_the_users_names_reach_the_drawing_and_its_edges(survey_tree, names):
    drawing = draw(survey_tree, names=names)
    assert texts(drawing, "n1_0")[0] == "Outgoing"
    assert list(drawing.edges.query("parent == 'Outgoing'").child) == ["talks", "party", "quiet"]


@pytest.mark.parametrize(
    "labels",
    [
        {"talks": "I talk a lot.", "elsewhere": "Ignored"},
        pd.Series({"talks": "I talk a lot.", "sad": None}),
        pd.DataFrame({"column": ["talks"], "label": ["I talk a lot."]}),
        pd.DataFrame({"column": ["talks"], "label": ["I talk a lot."]}).set_index("column"),
    ],
)
def test_labels_come_in_any_form(survey_tree, labels):
    drawing = draw(survey_tree, labels)
    assert texts(drawing, "n0_0") == ["I talk a lot. talks"]
    assert texts(drawing, "n0_4") == ["sad"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": pd.DataFrame({"item": ["a"], "text": ["b"]})}, "'column' and 'label'"),
        ({"labels": ["a", "b"]}, "labels must be a mapping"),
        ({"names": {"factor_9": "x"}}, "no factor 'factor_9'"),
        ({"names": ["a", "b", "c"]}, "no factor 2"),
        ({"names": "Outgoing"}, "not one string"),
        ({"top": 0}, "top must be"),
    ],
)
def test_bad_options_are_named(survey_tree, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(survey_tree, **options)


def test_edges_show_strength_direction_and_branch(survey_tree):
    drawing = draw(survey_tree)
    talks, quiet, party = (edge(drawing, "n1_0", f"n0_{i}") for i in range(3))
    assert float(talks["penwidth"]) > float(party["penwidth"]) > float(quiet["penwidth"])
    assert quiet["style"] == "dashed" != talks.get("style")
    assert texts(drawing, "n0_1") == ["quiet (R)"]
    assert talks["color"] == quiet["color"] != edge(drawing, "n1_1", "n0_3")["color"]


def test_columns_run_down_the_page_by_strength_with_the_unattached_last(survey_tree):
    root = ElementTree.fromstring(draw(survey_tree).svg())
    places = {text.text: text.attrib for text in root.iter(f"{SVG}text")}
    order = ["talks", "party", "quiet", "worry", "sad", "shoe size"]
    assert sorted(order, key=lambda name: float(places[name]["y"])) == order
    assert len({places[name]["x"] for name in order[:-1]}) == 1


def test_the_legend_lists_only_what_is_drawn(survey_tree, topic_tree):
    def listed(tree):
        page = " ".join(texts(draw(tree)))
        return {key for key in ("Width", "Reversed", "Anchor", "Support", "Dead") if key in page}

    assert listed(survey_tree) == {"Width", "Reversed"}
    assert listed(topic_tree) == {"Anchor", "Dead"}
    columns = tuple(replace(node, support=0.42, sign=1) for node in survey_tree.levels[0])
    resampled = Tree((columns, *survey_tree.levels[1:]))
    assert listed(resampled) == {"Width", "Support"}
    assert texts(draw(resampled), "n0_0") == ["talks 42%"]


def test_topics_carry_their_words_with_anchors_first(topic_tree):
    drawing = draw(topic_tree)
    assert texts(drawing, "n1_0") == ["space ★nasa, orbit"]
    assert texts(drawing, "n1_1") == ["hockey, goal"]
    assert "unused" not in drawing.source


@pytest.mark.parametrize("above", [(), ((),)])
def test_a_tree_without_factors_says_so(above):
    shown = texts(draw(Tree(((Node("a"), Node("b")), *above))))
    assert "No factor was found" in shown
    assert "a · b" in shown


def test_a_wide_tree_shows_the_top_few_and_counts_the_rest(wide_tree):
    drawing = draw(wide_tree)
    shown = texts(drawing)
    assert shown.count("+897 more") == 20
    assert {"gene0", "gene20", "gene40"} <= set(shown)
    assert "Unattached: 2,000 columns that no factor explains" in shown
    assert len(shown) < 150
    assert len(drawing.edges) == 18_000
    assert "+895 more" in draw(wide_tree, top=5).source


def test_a_battery_has_its_question_once_above_its_items(battery_tree):
    drawing = draw(battery_tree, names=["Liked", "Trusted"])
    page = " ".join(texts(drawing))
    assert page.count("view the following characters favorably or not.") == 1
    assert page.count("Tick all that apply.") == 1
    assert texts(drawing, "n0_1") == texts(drawing, "n0_4") == ["Yoda 65%"]


def test_a_factor_says_which_worded_answer_is_high(survey_tree):
    answers = {"talks": ("Never", "Often"), "worry": ("No", "Yes")}
    drawing = draw(survey_tree, {"worry": "I worry."}, {1: "Anxious"}, answers=answers)
    assert texts(drawing, "n1_0")[:2] == ["talks, party", "High: towards “Often”"]
    assert texts(drawing, "n1_1")[:3] == ["Anxious", "High: towards “Yes”", "on “I worry.”"]


def test_no_box_only_passes_a_factor_upward(deep_tree):
    drawing = draw(deep_tree)
    boxes = set(re.findall(r'id="(n[1-9]_\d)"', drawing.svg("")))
    assert boxes == {"n1_0", "n1_1", "n1_2", "n2_0", "n3_0"}
    assert edge(drawing, "n3_0", "n2_1_gap")["style"] == "dashed"
    assert edge(drawing, "n2_1_gap", "n1_2")["style"] == "dashed"
    assert "n0_0" not in draw_outline(Outline(deep_tree), folded=True).source


def test_topics_and_branches_go_by_share(topic_tree):
    shares = zip(topic_tree.levels[1][:2], (0.1, 0.25), strict=True)
    topics = tuple(replace(node, parent=0, share=share) for node, share in shares)
    drawing = draw(Tree((topic_tree.levels[0][:4], topics, (Node("b", share=0.3),)), "words"))
    assert texts(drawing, "n2_0") == ["hockey, space", "30.0% · 2 topics"]
    places = {
        t.text: float(t.get("y")) for t in ElementTree.fromstring(drawing.svg()).iter(f"{SVG}text")
    }
    assert places["25.0%"] < places["10.0%"]


def test_names_that_differ_only_in_the_middle_stay_apart():
    names = [f"{'How far do you agree ' * 5}that {who} {'is kind to people ' * 5}" for who in "AB"]
    columns = (*(Node(f"q{j}", j, 0.2, 1) for j in range(3)), *map(Node, [n[:-1] for n in names]))
    factors = (*(Node(f"f{j}", 0, 0.1, 1, title=names[j]) for j in range(2)), Node("f2"))
    drawing = draw(Tree((columns, factors, (Node("top"),))))
    assert texts(drawing, "n1_0") != texts(drawing, "n1_1")
    first, second = " ".join(texts(drawing, "n2_0")[:-1]).split(" + ")
    assert first != second
    assert len(set(" ".join(texts(drawing, "unattached")[1:]).split(" · "))) == 2


def test_a_notebook_that_shows_no_svg_gets_a_png(survey_tree):
    assert draw(survey_tree)._repr_png_().startswith(b"\x89PNG")


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.text("a\\\"'<>&;#:[]{}|NGnl1 \n\x00身é%", min_size=1, max_size=10))
@example("a:b")
@example("<b>")
@example("C:\\new")
@example("身高")
@example("&amp; &#65;")
@example("\\N \\G \\")
@example("]")
@example('<g id="x">')
@example("<!-- x -->")
def test_any_text_appears_as_typed(label):
    drawing = draw(Tree(((Node(label, 0, 0.1),), (Node("f", title=label),))))
    if typed := clean(label):
        assert texts(drawing, "n0_0") == [typed]
        assert texts(drawing, "n1_0")[0] == typed
        link = ElementTree.fromstring(drawing.svg("")).find(f".//{SVG}g[@id='a_n0_0']/{SVG}a")
        assert link.get("{http://www.w3.org/1999/xlink}title") == typed
    else:
        assert "1 column · strength 0.00" in texts(drawing)
