import shutil

import pytest

from corexq.tree import Node, Tree

FLAGS = "disable-gpu disable-quic disable-background-networking disable-component-update"
QUESTIONS = (
    "Please state whether you view the following characters favorably or not. - ",
    "Which of these characters would you trust with your life? Tick all that apply. - ",
)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser):
    """Opens a file, and afterwards checks that it raised no error and fetched nothing."""
    pages, trouble = [], []

    def open_page(path, width=1300, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        own = "data:", path.as_uri()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request))
        page.set_default_timeout(10_000)
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


@pytest.fixture
def battery_tree():
    """Two grid questions about the same three characters, a factor each, with support."""
    columns = tuple(
        Node(question + name, j, 0.3 - i / 10, 1 if i < 2 else -1, support=0.9 - i / 4)
        for j, question in enumerate(QUESTIONS)
        for i, name in enumerate(["Han Solo", "Yoda", "Darth Vader"])
    )
    factors = (Node("factor_0", 0, 0.05, 1, tc=0.6), Node("factor_1", 0, 0.04, -1, tc=0.2))
    return Tree(((*columns, Node("Age")), factors, (Node("layer2_0", tc=0.02),)))


@pytest.fixture
def survey_tree():
    """Two factors under one root, with a reversed column and an unattached one."""
    columns = (
        Node("talks", 0, 0.4, 1),
        Node("quiet", 0, 0.2, -1),
        Node("party", 0, 0.3, 1),
        Node("worry", 1, 0.35, 1),
        Node("sad", 1, 0.1, 1),
        Node("shoe size"),
    )
    factors = (Node("factor_0", 0, 0.05, 1, tc=0.6), Node("factor_1", 0, 0.04, 1, tc=0.2))
    return Tree((columns, factors, (Node("layer2_0", tc=0.02),)))


@pytest.fixture
def deep_tree():
    """Four layers, in which the root and one branch only pass a factor upward."""
    columns = tuple(Node(f"q{i}", i // 2, 0.2, 1) for i in range(6))
    factors = tuple(Node(f"factor_{j}", j // 2, 0.1, 1, tc=0.3) for j in range(3))
    branches = Node("layer2_0", 0, 0.1, 1, tc=0.1), Node("layer2_1", 0, 0.05, -1)
    return Tree((columns, factors, branches, (Node("layer3_0", 0, 0.6, 1),), (Node("layer4_0"),)))


@pytest.fixture
def topic_tree():
    """An anchored topic, a free one and a dead one."""
    words = (
        Node("orbit", 0, 0.3, 1),
        Node("nasa", 0, 0.1, 1, anchor=True),
        Node("hockey", 1, 0.3, 1),
        Node("goal", 1, 0.2, 1),
        Node("thanks", 2, 0.001, 1),
        Node("unused"),
    )
    topics = (
        Node("topic_0", tc=0.5, title="space"),
        Node("topic_1", tc=0.4),
        Node("topic_2", tc=0.001, dead=True),
    )
    return Tree((words, topics), "words")


@pytest.fixture
def wide_tree():
    """20,000 columns: 900 in each of 20 factors, the first ones strongest, and 2,000 unattached."""
    columns = [Node(f"gene{i}", i % 20, 1 / (2 + i // 20), 1) for i in range(18_000)]
    columns += [Node(f"gene{i}") for i in range(18_000, 20_000)]
    return Tree((tuple(columns), tuple(Node(f"factor_{j}", tc=20.0 - j) for j in range(20))))
