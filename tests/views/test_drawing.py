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
    assert texts(drawing, "n1_0") == ["talks, party", "High: higher values", "TC 0.60 · 3 columns"]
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
    assert {"space ★nasa, orbit TC 0.50", "hockey, goal TC 0.40"} <= set(texts(drawing))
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


def test_a_factor_says_what_its_ends_are(survey_tree):
    answers = {"talks": ("Never", "Often"), "worry": ("1", "5")}
    drawing = draw(survey_tree, {"worry": "I worry."}, {1: "Anxious"}, answers=answers)
    assert texts(drawing, "n1_0")[:2] == ["talks, party", "High: Often · Low: Never"]
    assert texts(drawing, "n1_1")[:3] == ["Anxious", "High: 5 · Low: 1", "on “I worry.”"]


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
        assert "TC 0.00 · 1 column" in texts(drawing)
