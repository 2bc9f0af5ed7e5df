import re
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pygraphviz
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corexq.tree import Node, Tree
from corexq.views.drawing import draw_tree
from corexq.views.text import clean

SVG = "{http://www.w3.org/2000/svg}"


def texts(drawing, node=None):
    root = ElementTree.fromstring(drawing.svg(""))
    if node:
        root = root.find(f".//{SVG}g[@id='{node}']")
    return [element.text for element in root.iter(f"{SVG}text")]


def edge(drawing, tail, head):
    graph = pygraphviz.AGraph(string=drawing.source)
    return dict(graph.get_edge(tail, head).attr)


def test_factors_are_named_after_their_strongest_columns(survey_tree):
    drawing = draw_tree(survey_tree)
    assert texts(drawing, "n1_0") == ["talks, party, quiet", "TC 0.60 · 3 columns"]
    assert texts(drawing, "n2_0")[0] == "talks, worry"


@pytest.mark.parametrize("names", [["Outgoing"], {0: "Outgoing"}, {"factor_0": "Outgoing"}])
def test_the_users_names_reach_the_drawing_and_its_edges(survey_tree, names):
    drawing = draw_tree(survey_tree, names=names)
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
    drawing = draw_tree(survey_tree, labels)
    assert texts(drawing, "n0_0")[0] == "I talk a lot."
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
        draw_tree(survey_tree, **options)


def test_edges_show_strength_direction_and_branch(survey_tree):
    drawing = draw_tree(survey_tree)
    talks, quiet, party = (edge(drawing, "n1_0", f"n0_{i}") for i in range(3))
    assert float(talks["penwidth"]) > float(party["penwidth"]) > float(quiet["penwidth"])
    assert quiet["style"] == "dashed" != talks.get("style")
    assert "(R)" in texts(drawing, "n0_1")
    assert talks["color"] == quiet["color"] != edge(drawing, "n1_1", "n0_3")["color"]


def test_columns_run_down_the_page_by_strength_with_the_unattached_last(survey_tree):
    root = ElementTree.fromstring(draw_tree(survey_tree).svg())
    places = {text.text: text.attrib for text in root.iter(f"{SVG}text")}
    order = ["talks", "party", "quiet", "worry", "sad", "shoe size"]
    assert sorted(order, key=lambda name: float(places[name]["y"])) == order
    assert len({places[name]["x"] for name in order[:-1]}) == 1


def test_the_legend_lists_only_what_is_drawn(survey_tree, topic_tree):
    def listed(tree):
        page = " ".join(texts(draw_tree(tree)))
        return {key for key in ("Width", "Reversed", "Anchor", "Support", "Dead") if key in page}

    assert listed(survey_tree) == {"Width", "Reversed"}
    assert listed(topic_tree) == {"Anchor", "Dead"}
    columns = tuple(replace(node, support=0.42, sign=1) for node in survey_tree.levels[0])
    resampled = Tree((columns, *survey_tree.levels[1:]))
    assert listed(resampled) == {"Width", "Support"}
    assert "42%" in texts(draw_tree(resampled), "n0_0")


def test_topics_carry_their_words_with_anchors_first(topic_tree):
    drawing = draw_tree(topic_tree)
    assert {"space", "★nasa, orbit", "hockey, goal"} <= set(texts(drawing))
    assert "unused" not in drawing.source


@pytest.mark.parametrize("above", [(), ((),)])
def test_a_tree_without_factors_says_so(above):
    shown = texts(draw_tree(Tree(((Node("a"), Node("b")), *above))))
    assert "No factor was found" in shown
    assert "a · b" in shown


def test_a_wide_tree_shows_the_top_few_and_counts_the_rest(wide_tree):
    drawing = draw_tree(wide_tree)
    shown = texts(drawing)
    assert shown.count("+897 more") == 20
    assert {"gene0", "gene20", "gene40"} <= set(shown)
    assert "Unattached: 2,000 columns that no factor explains" in shown
    assert len(shown) < 150
    assert len(drawing.edges) == 18_000
    assert "+895 more" in draw_tree(wide_tree, top=5).source


def test_items_of_one_grid_question_stay_distinct():
    stem = "Please state whether you view the following characters favorably or not. - "
    people = ["Han Solo", "Yoda", "R2 D2"]
    columns = tuple(Node(stem + name, 0, 0.3 - i / 10) for i, name in enumerate(people))
    drawing = draw_tree(Tree((columns, (Node("factor_0"),))))
    assert texts(drawing, "n1_0")[0] == "Han Solo, Yoda, R2 D2"
    assert re.fullmatch(r"Please state whether .*… Yoda", *texts(drawing, "n0_1"))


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
    drawing = draw_tree(Tree(((Node(label, 0, 0.1),), (Node("f", title=label),))))
    if typed := clean(label):
        assert texts(drawing, "n0_0") == [typed]
        assert texts(drawing, "n1_0")[0] == typed
        link = ElementTree.fromstring(drawing.svg("")).find(f".//{SVG}g[@id='a_n0_0']/{SVG}a")
        assert link.get("{http://www.w3.org/1999/xlink}title") == typed
    else:
        assert "TC 0.00 · 1 column" in texts(drawing)
