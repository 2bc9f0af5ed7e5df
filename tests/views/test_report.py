import re
from dataclasses import replace

import pandas as pd
import pytest

from corexq.tree import Node, Tree
from corexq.views.findings import Findings, RowExamples, Study
from corexq.views.outline import CommentTopic, Outline
from corexq.views.report import explorer_of, summary_html, write_report

AWKWARD = '</script><i id="x">$x^$ =1+1 "身\'<!--'


@pytest.fixture
def visit(open_page, tmp_path):
    def visit(*arguments, **options):
        return open_page(write_report(tmp_path / "my report.html", *arguments), **options)

    return visit


@pytest.fixture
def survey(survey_tree):
    outline = Outline(survey_tree, {"sad": "Je suis déprimé"}, ["Outgoing", "Anxious"])
    profiles = profiles_of("worry", ["Never", "Often"])
    return Findings(outline, profiles=profiles, set_aside={"email": "looks like an ID"})


def profiles_of(column, answers):
    rows = [(column, a, s, 0.9 if s == i else 0.1) for s in (0, 1) for i, a in enumerate(answers)]
    return pd.DataFrame(rows, columns=["column", "answer", "state", "probability"])


def press(page, *keys):
    """The id or else the text of what has the focus after the keys, and the panel's heading."""
    for key in keys:
        page.keyboard.press(key)
    focused = page.evaluate("document.activeElement.id || document.activeElement.innerText")
    return focused.split("\n")[0], page.inner_text("#panel h3")


def test_a_survey_can_be_clicked_and_zoomed(visit, survey):
    page = visit(survey)
    heading, items = page.locator("#panel h3"), page.locator("#panel li > span:first-child")
    assert items.all_text_contents() == ["talks", "party", "quiet(R)"]

    page.click("#n1_1")
    assert heading.inner_text() == "Anxious"
    shares = page.locator("#panel .share").evaluate_all("all => all.map(x => x.title)")
    assert shares == ["Never: 90%", "Often: 10%", "Never: 10%", "Often: 90%"]
    page.click("#panel .note .factor")  # up to the root
    assert items.all_text_contents() == ["Outgoing", "Anxious"]
    page.click("#n0_2")
    assert page.inner_text("#panel .found").startswith("party")
    page.click("#factors .card button:has-text('Anxious')")
    assert page.get_attribute("#tree .selected", "id") == "n1_1"

    def width():
        return page.locator("#tree svg").bounding_box()["width"]

    fitted = width()
    page.click("#zoom-in")
    assert width() == pytest.approx(1.3 * fitted, rel=0.01)
    page.click("#zoom-fit")
    assert width() == fitted
    assert re.search(r"email.*looks like an ID\s+shoe size", page.inner_text("#codebook"))
    assert "no individual rows" in page.inner_text("#contents")


def test_search_finds_any_column_or_factor(visit, survey):
    page = visit(survey)
    for query, first in [
        ("DEPRIME je", "in Anxious"),
        ("shoe", "has no factor"),
        ("email", "set aside: looks like an ID"),
        ("factor_1", "Anxious"),
        ("quiet talks", "Outgoing"),
    ]:
        page.fill("#search", query)
        assert page.inner_text("#matches") == "1 match"
        assert first in page.inner_text(".result")
    assert page.get_attribute("#tree .found", "id") == "n1_0"
    page.fill("#search", "email")
    assert press(page, "Enter") == ("Set aside", "Set aside")
    page.fill("#search", "nowhere")
    assert press(page, "ArrowDown", "Enter")[0] == "search"
    press(page, "Escape")
    assert page.input_value("#search") == "" and page.is_hidden("#found")


def test_search_minds_no_apostrophe_quote_hyphen_or_plural(visit, survey_tree):
    labels = {"talks": "Don’t mind “small” e‑mail", "quiet": "Long-term worries", "sad": "A box"}
    page = visit(Findings(Outline(survey_tree, labels, ["One", "Two"])))
    for column, queries in {
        "talks": ["don't", "dont", "don´t", '"small"', "email", "e-mails", "e mail"],
        "quiet": ["long term", "longterm", "long–term worry"],
        "sad": ["boxes"],
        "party": ["parties"],
    }.items():
        for query in queries:
            page.fill("#search", query)
            assert labels.get(column, column) in page.inner_text(".result"), query


def test_the_first_screen_has_the_tree_and_back_stays_on_the_page(visit, survey):
    page = visit(survey)
    for place in ("#tree svg", "#findings"):
        box = page.locator(place).bounding_box()
        assert box["y"] < 200 and box["y"] + box["height"] < 800
    assert "nats" not in page.inner_text("header") + page.inner_text("#findings")
    address = page.url
    page.click(".cards button >> nth=0")
    page.go_back()
    assert page.url == address


def test_a_deep_tree_opens_folded(visit, deep_tree):
    page = visit(Findings(Outline(deep_tree)))
    assert page.locator("#tree .clickable").count() == 5
    page.click("#folded-n1_2")
    assert page.inner_text("#panel .note .factor") == "What both branches share"
    page.click("#show-columns")
    assert page.get_attribute("#tree .selected", "id") == "n1_2"
    page.click("#n0_1")
    assert page.inner_text("#panel .found") == "q1"
    page.click("#show-outline")
    assert page.locator("#outline .row").count() == 7


def test_the_keyboard_alone_will_do_and_a_reload_keeps_the_place(visit, survey):
    page = visit(survey)
    page.focus("#search")
    page.keyboard.type("rt")  # in "party"
    assert press(page, "Enter") == ("n0_2", "Outgoing")
    assert press(page, "ArrowLeft", "ArrowLeft") == ("n2_0", "What both factors share")
    assert press(page, "ArrowRight", "ArrowRight") == ("n0_2", "Outgoing")
    assert press(page, "ArrowLeft", "ArrowDown") == ("n1_1", "Anxious")
    assert press(page, "Enter") == ("Anxious", "Anxious")
    assert press(page, "Tab", "Enter") == ("What both factors share",) * 2
    page.go_back()
    assert press(page) == ("n1_1", "Anxious")
    page.reload()
    assert press(page) == ("n1_1", "Anxious")
    page.click("nav a[href='#terms']")
    page.reload()
    assert page.get_attribute("#tree .selected", "id") == "n1_1"


def test_the_outline_folds_by_tap_and_by_key(visit, survey):
    page = visit(survey, width=390)
    rows = page.locator("#outline .row > span")
    assert rows.all_text_contents()[1:] == ["Outgoing", "Anxious", "Unattached", "Set aside"]
    page.click("#outline .row:has-text('Anxious')")
    assert rows.all_text_contents()[2:5] == ["Anxious", "worry", "Je suis déprimé"]
    assert press(page, "ArrowDown") == ("worry", "Anxious")
    press(page, "ArrowLeft", "ArrowLeft")
    assert "worry" not in rows.all_text_contents()
    page.click("#fold-all")
    assert rows.count() == 3
    page.fill("#search", "quiet")
    assert press(page, "Enter") == ("quiet(R)", "Outgoing")


def test_a_topic_shows_its_words_and_documents(visit, topic_tree):
    documents = [[(4, "A launch")], [(9, "Skip this. " * 99 + "A Goal in hockey, no goalie.")], []]
    words = (*topic_tree.levels[0], *(Node(f"rare{i}", 0, 1e-4, 1) for i in range(300)))
    tree = Tree((words, topic_tree.levels[1]), "words")
    page = visit(Findings(Outline(tree)), RowExamples(documents=documents, id_name="Post"))
    assert "includes excerpts" in page.inner_text("#contents")
    assert "★nasa" in page.inner_text("#panel")
    page.fill("#search", "rare299")
    assert "in space" in page.inner_text(".result")
    page.fill("#search", "goal")
    assert page.get_attribute("#tree .found", "id") == "n1_1"
    page.click(".result")
    assert page.locator("#panel mark").all_text_contents() == ["Goal", "hockey"]
    excerpt = page.inner_text("#panel blockquote")
    assert re.fullmatch(r"….{20,50} A Goal in hockey, no goalie.\nPost 9", excerpt)


def test_markup_is_shown_as_typed_everywhere(visit, open_page, tmp_path):
    tree = Tree(((Node(AWKWARD, 0, 0.2, 1),), (Node("factor_0", tc=0.1, title=AWKWARD),)))
    compared = pd.DataFrame({"factor": 0, "name": "", "group": [AWKWARD, "b"], "n": 9, "mean": 0})
    findings = Findings(
        Outline(tree),
        profiles=profiles_of(AWKWARD, [AWKWARD, "b"]),
        set_aside={"id": AWKWARD},
        study=Study(AWKWARD, 18, [AWKWARD], [AWKWARD], compared.assign(low=0, high=1, p_value=1)),
    )
    anomalies = pd.DataFrame({"answers": [AWKWARD]})
    sample = RowExamples(anomalies, id_name=AWKWARD)
    page = visit(findings, sample, AWKWARD)
    page.fill("#search", "x^")
    places = "h1,.lead,.cards,#n0_0,#panel h3,#panel li,#panel .ends,.key,#findings,.result,"
    places += "#outline,#branches,#factors,#groups .span,#columns,#codebook,#anomalies"
    for place in places.split(","):
        assert AWKWARD in page.text_content(place), place
    assert page.locator("i").count() == 0

    cells = summary_html("CorEx", findings) + explorer_of(findings, sample, 400).html
    (tmp_path / "cells.html").write_text(cells, "utf-8-sig")
    page = open_page(tmp_path / "cells.html")
    assert AWKWARD in page.inner_text("td")
    assert page.frame_locator("iframe").locator("#panel h3").inner_text() == AWKWARD
    assert sum(frame.locator("i").count() for frame in page.frames) == 0


def test_markup_in_comments_is_shown_as_typed(visit, survey_tree, deep_tree):
    linked = CommentTopic(AWKWARD, "topic_0", AWKWARD, [AWKWARD], 0.2, 50, 0, 0.4, 0.2, 0.6)
    topics = [linked, linked._replace(column="other", factor=-1)]
    sample = RowExamples(documents=[[(AWKWARD, f"x {AWKWARD} y")]] * 2)
    for tree, node in ((survey_tree, "#n0_6"), (deep_tree, "#folded-n0_6")):
        page = visit(Findings(Outline(tree, topics=topics)), sample)
        page.click(node)
        for place in (node, "#findings", "#comments h3", "#comments mark", "#panel blockquote"):
            assert AWKWARD in page.text_content(place), place
        assert AWKWARD in page.text_content("#tree [id$=unlinked0]")
        assert page.locator("i").count() == 0


def test_explorers_share_a_page_and_need_no_scripts(open_page, survey, topic_tree, tmp_path):
    cells = [explorer_of(own, None, 400).html for own in (survey, Findings(Outline(topic_tree)))]
    (tmp_path / "a.html").write_text("".join(cells), "utf-8-sig")
    page = open_page(tmp_path / "a.html")
    first, second = (page.frame_locator("iframe").nth(n).locator for n in (0, 1))
    first("#n1_1").click()
    second("#search").fill("goal")
    second("#search").press("Enter")
    assert first("#panel h3").inner_text() == "Anxious"
    assert second("#panel h3").inner_text() == "hockey, goal"
    assert first("#tree .found").count() == page.locator("img:visible").count() == 0
    assert "#" not in page.url

    (tmp_path / "b.html").write_text(re.sub("(?s)<script.*?</script>", "", cells[0]), "utf-8-sig")
    page = open_page(tmp_path / "b.html")
    assert page.locator("img:visible").evaluate("image => image.naturalWidth") > 300
    assert page.is_hidden("iframe")


def test_a_wide_report_is_small_and_finds_any_column(visit, wide_tree, tmp_path):
    page = visit(Findings(Outline(wide_tree)))
    assert (tmp_path / "my report.html").stat().st_size < 1_000_000
    assert page.locator("*").count() < 6000
    page.fill("#search", "gene17999")
    page.click(".result")
    assert page.get_attribute("#tree .selected", "id") == "n1_19"
    assert page.inner_text("#panel .found").startswith("gene17999")
    page.click("#panel .more:has-text('Show more')")
    assert "Show more (688 left)" in page.inner_text("#panel")


def test_a_report_without_factors_says_so(visit):
    page = visit(Findings(Outline(Tree(((Node("a"), Node("b")), ())))))
    assert "No factor was found" in page.inner_text(".lead")
    page.fill("#search", "b")
    assert page.inner_text("#matches") == "1 match"


def test_the_same_findings_give_the_same_file(survey_tree, tmp_path):
    first, second = (write_report(tmp_path / n, Findings(Outline(survey_tree))) for n in "ab")
    assert first.read_bytes() == second.read_bytes()


def test_a_failed_report_keeps_the_earlier_one(survey_tree, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    broken = replace(Findings(Outline(survey_tree)), profiles=pd.DataFrame())
    with pytest.raises(KeyError):
        write_report(path, broken)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_a_notebook_summary_stays_short(wide_tree):
    summary = summary_html("CorEx", Findings(Outline(wide_tree)))
    assert "20 factors · 18,000 of 20,000 columns placed" in summary
    assert summary.count("<tr>") == 11
    assert "and 10 more" in summary
