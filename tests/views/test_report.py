import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from corexq.tree import Node, Tree
from corexq.views.findings import Findings, RowExamples
from corexq.views.outline import Outline
from corexq.views.report import summary_html, write_report

FLAGS = "disable-gpu disable-quic disable-background-networking disable-component-update"
AWKWARD = '</script><i id="x">$x^$ =1+1 "身\'<!--'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and afterwards checks that it raised no error and fetched nothing."""
    page = browser.new_page(viewport={"width": 1300, "height": 800}, offline=True)
    trouble, path = [], tmp_path / "my report.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda r: r.url.startswith(("data:", path.as_uri())) or trouble.append(r))

    def visit(*arguments):
        page.goto(write_report(path, *arguments).as_uri())
        return page

    yield visit
    page.close()
    assert not trouble


def profiles_of(column, answers):
    rows = [(column, a, s, 0.9 if s == i else 0.1) for s in (0, 1) for i, a in enumerate(answers)]
    return pd.DataFrame(rows, columns=["column", "answer", "state", "probability"])


def test_a_survey_can_be_clicked_searched_and_zoomed(visit, survey_tree):
    outline = Outline(survey_tree, {"sad": "Je suis déprimé"}, ["Outgoing", "Anxious"])
    profiles = profiles_of("worry", ["Never", "Often"])
    page = visit(Findings(outline, profiles=profiles, set_aside={"email": "looks like an ID"}))
    heading, items = page.locator("#panel h3"), page.locator("#panel .item > span:first-child")
    assert items.all_text_contents() == ["talks", "party", "quiet(R)"]

    page.click("#n1_1")
    assert heading.inner_text() == "Anxious"
    shares = page.locator("#panel .share").evaluate_all("all => all.map(x => x.title)")
    assert shares == ["Never: 90%", "Often: 10%", "Never: 10%", "Often: 90%"]
    page.click("#panel .note .factor")  # up to the root
    assert items.all_text_contents() == ["Outgoing", "Anxious"]
    page.click("#n0_2")
    assert page.inner_text("#panel .found").startswith("party")
    page.click("#factors button:has-text('Anxious')")
    assert page.get_attribute("#tree .selected", "id") == "n1_1"

    page.fill("#search", "DEPRIME")
    assert heading.inner_text() == "1 match"
    assert page.get_attribute("#tree .found", "id") == "n0_4"
    page.fill("#search", "shoe")
    assert "has no factor" in page.inner_text("#panel")
    page.fill("#search", "")
    assert (heading.inner_text(), page.locator("#tree .found").count()) == ("Anxious", 0)

    def width():
        return page.locator("#tree svg").bounding_box()["width"]

    fitted = width()
    page.click("#zoom-in")
    assert width() == pytest.approx(1.3 * fitted, rel=0.01)
    page.click("#zoom-fit")
    assert width() == fitted

    assert re.search(r"email.*looks like an ID\s+shoe size", page.inner_text("#left-out"))
    assert "no individual rows" in page.inner_text("#contents")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]


def test_a_topic_shows_its_words_and_documents(visit, topic_tree):
    documents = [[(4, "A launch")], [(9, "Skip this. " * 99 + "A Goal in hockey, no goalie.")], []]
    page = visit(Findings(Outline(topic_tree)), RowExamples(documents=documents))
    assert "includes excerpts" in page.inner_text("#contents")
    assert "★nasa" in page.inner_text("#panel")
    page.fill("#search", "goal")
    assert page.get_attribute("#tree .found", "id") == "n1_1"
    page.click("#panel .result")
    assert page.locator("blockquote mark").all_text_contents() == ["Goal", "hockey"]
    excerpt = page.inner_text("blockquote")
    assert re.fullmatch(r"….{20,50} A Goal in hockey, no goalie.\nDocument 9", excerpt)


def test_markup_is_shown_as_typed_everywhere(visit):
    tree = Tree(((Node(AWKWARD, 0, 0.2),), (Node("factor_0", tc=0.1, title=AWKWARD),)))
    findings = Findings(
        Outline(tree), profiles=profiles_of(AWKWARD, [AWKWARD, "b"]), set_aside={"id": AWKWARD}
    )
    sample = RowExamples(pd.DataFrame({"answers": [AWKWARD]}), documents=[[(AWKWARD, AWKWARD)]])
    page = visit(findings, sample, AWKWARD)
    places = "h1,#n0_0,#panel h3,.item,.key,blockquote,#factors,#columns,#left-out,#anomalies"
    for place in places.split(","):
        assert AWKWARD in page.text_content(place), place
    assert page.locator("i").count() == 0
    page.set_content(summary_html("CorEx", findings))
    assert AWKWARD in page.inner_text("td")
    assert page.locator("i").count() == 0


def test_a_wide_report_is_small_and_finds_any_column(visit, wide_tree, tmp_path):
    page = visit(Findings(Outline(wide_tree)))
    assert (tmp_path / "my report.html").stat().st_size < 1_000_000
    assert page.locator("*").count() < 6000
    page.fill("#search", "gene17999")
    page.click("#panel .result")
    assert page.get_attribute("#tree .selected", "id") == "n1_19"
    assert page.inner_text("#panel .found").startswith("gene17999")
    page.click("#panel .more")
    assert page.inner_text("#panel .more") == "Show more (688 left)"


def test_a_report_without_factors_says_so(visit):
    page = visit(Findings(Outline(Tree(((Node("a"), Node("b")), ())))))
    assert "No factor was found" in page.text_content("#tree")
    page.fill("#search", "b")
    assert page.inner_text("#panel h3") == "1 match"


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
