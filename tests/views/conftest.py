import pytest

from corexq.tree import Node, Tree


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
