import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import corexq as cq
from corexq.influence import MARKERS
from corexq.influence.dialogue.markers import read_markers, scan

ARTICLE = {"articles": ["the"]}


def talk(lengths, used):
    """A conversation per row of `lengths`, in which A and B take turns."""
    conversation, turn = np.indices(lengths.shape).reshape(2, -1)
    text = [
        "the " * u + "x " * (n - u)
        for n, u in zip(lengths.flat, used.astype(int).flat, strict=True)
    ]
    speaker = np.array(["A", "B"])[turn % 2]
    return pd.DataFrame({"conversation": conversation, "speaker": speaker, "text": text})


def coupled_lengths(rng, shape=(20, 30), noise=0.3):
    logs = rng.normal(size=shape)
    for turn in range(1, shape[1]):
        logs[:, turn] = np.sqrt(1 - noise**2) * logs[:, turn - 1] + noise * logs[:, turn]
    return np.exp(2.3 + 0.7 * logs).astype(int) + 1


def by_length(rng, chance=lambda lengths: 1 - 0.93**lengths, noise=0.3):
    lengths = coupled_lengths(rng, noise=noise)
    return lengths, rng.random(lengths.shape) < chance(lengths)


def by_rate(rng, rates):
    return rng.integers(1, 20, (20, 30)), rng.random((20, 30)) < rates


def echoed(seed=0):
    """B repeats A's use of the marker half the time."""
    rng = np.random.default_rng(seed)
    lengths, used = by_length(rng)
    used[:, 1::2] = np.where(rng.random((20, 15)) < 0.5, used[:, ::2], used[:, 1::2])
    return talk(lengths, used)


def row(table, responder="B", marker="articles"):
    return table[(table.responder == responder) & (table.marker == marker)].iloc[0]


INNOCENT = {
    "length": by_length,
    "jagged length": lambda rng: by_length(rng, lambda n: 0.1 + 0.8 * (n // 3 % 2), noise=0.05),
    "topic": lambda rng: by_rate(rng, rng.random((20, 1))),
    "drift": lambda rng: by_rate(rng, np.linspace(0, 1, 30)),
}


@pytest.mark.parametrize("cause", INNOCENT)
def test_confounders_fool_the_raw_test_alone(cause):
    tables = (
        cq.coordination(
            talk(*INNOCENT[cause](np.random.default_rng(seed))), "speaker", 19, markers=ARTICLE
        )
        for seed in range(25)
    )
    rows = pd.concat(tables).query("marker == 'articles'")
    assert (rows.raw_p_value <= 0.05).mean() > 0.5
    assert (rows.p_value <= 0.05).mean() <= 0.1


def test_an_echoed_marker_is_found_in_its_direction():
    table = cq.coordination(echoed())
    assert row(table).p_value < 0.01
    assert row(table).mi_given_length > row(table).band_high
    assert row(table, "A").p_value > 0.05
    assert row(table, marker="adverbs").p_value == 1
    assert row(table, marker="all").mi == pytest.approx(row(table).mi / 8)
    assert list(table.marker[:9]) == [*MARKERS, "all"]
    gap = table.asymmetry("B", "A").mi_given_length["articles"]
    assert gap == row(table).mi_given_length - row(table, "A").mi_given_length > 0.03


def test_the_measures_match_a_count_by_hand():
    used = np.array([[1, 1], [1, 1], [1, 1], [1, 0], [0, 1], [0, 0], [0, 0], [0, 0]] * 100)
    found = row(cq.coordination(talk(np.full(used.shape, 3), used), n_shuffles=0))
    truth = 0.75 * np.log(1.5) + 0.25 * np.log(0.5)
    assert (found.n_exchanges, found.probability_gain) == (800, 0.25)
    assert [found.mi, found.mi_given_length] == pytest.approx([truth, truth], abs=0.001)
    assert np.isnan(found.p_value)


@pytest.mark.parametrize("spread", [0, 0.01])
def test_given_removes_a_confounder_that_changes_every_exchange(spread):
    rng = np.random.default_rng(1)
    mood = rng.choice([0.1, 0.9], (20, 15)).repeat(2, axis=1)
    turns = talk(*by_rate(rng, mood)).assign(mood=mood.ravel() + spread * rng.random(600))
    assert row(cq.coordination(turns, markers=ARTICLE)).p_value < 0.01
    assert row(cq.coordination(turns, markers=ARTICLE, given="mood")).p_value > 0.05


def test_exchanges_stay_inside_conversations_and_sections():
    turns = pd.DataFrame(
        {
            "conversation": [1, 1, 2, 2, 2, 2, 2, 2, 2, 1],
            "section": [0, 0, 0, 0, 1, 1, 1, 1, 1, 0],
            "speaker": ["A", "B", "A", "B", "A", "A", "B", None, "A", "A"],
            "text": "the end",
        }
    )
    table = cq.coordination(turns)
    assert (row(table, "B").n_exchanges, row(table, "A").n_exchanges) == (3, 1)
    assert not table.scored.any() and table.mi.isna().all()
    with pytest.raises(ValueError, match="too few to score"):
        table.asymmetry("A", "B")


def test_threads_turn_numbers_and_convokit_names_give_the_same_table():
    turns = echoed()
    expected = cq.coordination(turns, n_shuffles=0)
    numbered = turns.assign(turn=turns.index).sample(frac=1, random_state=0)
    previous = pd.Series(turns.index - 1).where(turns.index % 30 > 0)
    thread = turns.assign(id=turns.index, reply_to=previous).sample(frac=1, random_state=0)
    convokit = thread.rename(columns={"conversation": "conversation_id"}).set_index("id")
    for table, by in [
        (numbered.rename(columns=str.title), "speaker"),
        (thread, "speaker"),
        (convokit.assign(**{"meta.role": convokit.speaker}), "role"),
    ]:
        pd.testing.assert_frame_equal(cq.coordination(table, by, 0), expected, atol=2e-3)


def test_words_contractions_and_stems():
    lengths, used = scan(["I’m THE one.", "Theory, therefore", ""], MARKERS)
    assert list(lengths) == [3, 2, 0]
    assert [list(np.array(list(MARKERS))[found]) for found in used] == [
        ["articles", "auxiliary verbs", "personal pronouns"],
        ["adverbs"],
        [],
    ]
    own = read_markers({"hedge": ["Seem*"], "article": "l' le"})
    assert scan(["it seemed", "l'eau"], own)[1].tolist() == [[True, False], [False, True]]


def test_the_plot_shows_both_values_and_the_band():
    table = cq.coordination(echoed(), n_shuffles=19, markers={"$x_1$": ["the"]})
    ax = table.plot_markers("B", "A", Figure())
    found = row(table, marker="$x_1$")
    assert [dots.get_offsets()[0, 0] for dots in ax.collections[1:]] == [
        found.mi,
        found.mi_given_length,
    ]
    assert ax.patches[0].get_x() == pytest.approx(found.band_low)
    assert not ax.get_yticklabels()[0].get_parse_math()


def test_turn_by_turn_length_coordination_is_found():
    turns = talk(*by_length(np.random.default_rng(2), noise=0.7))
    result = cq.length_coordination(turns)
    assert result.p_value == 1 / 201
    assert result.value > 2 * result.null_mean
    assert cq.length_coordination(turns, 0, responder="B").n_rows == 300


@pytest.mark.parametrize(
    "context",
    [np.linspace(0, 2, 20)[:, None], np.arange(30) % 2 * 2, np.linspace(0, 2, 30)],
    ids=["conversation", "speaker", "drift"],
)
def test_context_is_not_length_coordination(context):
    results = []
    for seed in range(30):
        noise = np.random.default_rng(seed).normal(1.5, 0.4, (20, 30))
        lengths = np.exp(context + noise).astype(int) + 1
        results.append(cq.length_coordination(talk(lengths, lengths < 0), 19))
    assert min(result.value for result in results) > 0.15
    assert sum(result.p_value <= 0.05 for result in results) <= 4


def test_length_explains_most_coordination_in_court(data_dir):
    turns = pd.read_csv(data_dir / "supreme_court" / "utterances.csv.gz")
    table = cq.coordination(turns, by="role", n_shuffles=20)
    means = table.query("marker == 'all' and scored and responder != addressee")
    assert len(means) == 2
    assert (means.raw_p_value < 0.05).all()
    assert (means.mi_given_length < means.mi / 2).all()
    assert cq.length_coordination(turns, 20).p_value < 0.05


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda turns: turns.drop(columns="text"), {}, "no column 'text'"),
        (lambda turns: turns, {"by": "role"}, "no column 'role'"),
        (lambda turns: turns, {"given": "topic"}, "no column 'topic'"),
        (lambda turns: turns.assign(speaker="A"), {}, "No turn answers"),
        (lambda turns: turns.assign(text="bonjour"), {}, "another language"),
        (lambda turns: turns.assign(reply_to="nobody"), {}, "matches an id"),
        (lambda turns: turns.assign(id=1, reply_to=1), {}, "the id 1"),
        (lambda turns: turns, {"markers": {"all": ["a"]}}, "kept for the mean"),
        (lambda turns: turns, {"markers": {"m": ["you know"]}}, "not a single word"),
    ],
)
def test_errors_name_the_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        cq.coordination(change(echoed()), **options)


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y %H:%M", "%d.%m.%Y %H:%M", "%a %b %d %H:%M:%S %z %Y", "%H:%M"]
)
def test_times_as_text_order_the_turns(form):
    turns = echoed()
    times = pd.date_range("2024-03-02", periods=len(turns), freq="min", tz="UTC")
    mixed = turns.assign(timestamp=times.strftime(form)).sample(frac=1, random_state=0)
    found, expected = (cq.coordination(t, n_shuffles=0, markers=ARTICLE) for t in (mixed, turns))
    assert row(found).mi == pytest.approx(row(expected).mi)


def test_times_that_cannot_order_the_turns_are_refused():
    turns = echoed().assign(timestamp=np.r_[np.nan, 1:600])
    assert row(cq.coordination(turns, n_shuffles=0)).n_exchanges == 300
    with pytest.raises(ValueError, match="'timestamp' has no value in row 599"):
        cq.coordination(turns[::-1])
    with pytest.raises(ValueError, match="'noon' in row 0"):
        cq.coordination(turns.assign(timestamp="noon"))


@pytest.mark.parametrize("column", ["text", "speaker"])
def test_blank_cells_are_missing(column):
    turns = echoed()
    blank, missing = (
        cq.coordination(
            turns.assign(**{column: turns[column].mask(turns.index % 7 == 0, gap)}), n_shuffles=0
        )
        for gap in (" ", None)
    )
    pd.testing.assert_frame_equal(blank, missing)
