"""Comments beside ratings: their topics hang under the factors, and do not shape them."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import corexq as cq
from corexq.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Set aside")
THEMES = [
    ["parcel", "van", "driver", "delayed", "courier"],
    ["staff", "rude", "desk", "manager", "queue"],
    ["price", "costly", "discount", "money", "bill"],
]


@pytest.fixture(scope="module")
def survey():
    """Two traits. Those high on the first write of parcels, and a fifth write nothing."""
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(600, 2))
    answers = np.digitize(traits.repeat(4, 1) + 0.6 * rng.normal(size=(600, 8)), [-1, -0.3, 0.3, 1])
    frame = pd.DataFrame(answers + 1, columns=[f"{t}{i}" for t in "ab" for i in range(4)])
    themes = np.where(traits[:, 0] + rng.normal(size=600) > 1.4, 0, rng.integers(1, 3, 600))
    texts = [f"{' '.join(rng.choice(THEMES[t], 3, False))} #{i}!" for i, t in enumerate(themes)]
    frame["why"] = pd.Series(texts).mask(rng.random(600) < 0.2)
    frame["return"] = traits[:, 1] - 2 * frame["why"].isin(np.array(texts)[themes == 2])
    return frame.set_axis(range(1000, 1600))


def fit(rows, **options):
    return cq.CorExTree(passive=["return"], **{"text": {"why": 3}} | options).fit(rows)


@pytest.fixture(scope="module")
def tree(survey):
    return fit(survey)


def topic_of(tree, word):
    return int(tree.topic_links()["top_words"].str.contains(word).argmax())


def test_a_planted_topic_hangs_under_its_factor_with_its_writers_difference(tree, survey):
    parcel = topic_of(tree, "parcel")
    link, has = tree.topic_links().loc[parcel], tree.topic_mentions(survey).iloc[:, parcel]
    assert link.column == "why" and link.factor == tree.groups_[0]
    assert has.isna().equals(survey["why"].isna())
    assert (link.share, link.n) == pytest.approx((has.mean(), has.count()))
    scores = tree.scores(survey).iloc[:, link.factor]
    welch = ttest_ind(scores[has == 1], scores[has == 0], equal_var=False).confidence_interval()
    assert link.effect == pytest.approx(np.mean(welch))
    assert (link.low, link.high) == pytest.approx(welch, abs=0.01)


@pytest.mark.filterwarnings("ignore:.*See codebook_")
def test_beginners_find_r_hard_to_learn_and_experts_find_it_slow(data_dir):
    frame = cq.read_table(data_dir / "social_surveys/r_community.csv.gz")
    tree = cq.CorExTree(text=["What do you like least about using R?"]).fit(frame)
    level = tree.loadings().loc["How would you rate your level of experience using R?"]
    for word, end in (("learning curve", "Beginner"), ("memory", "Expert")):
        link = tree.topic_links().loc[topic_of(tree, word)]
        assert link.factor == level.factor
        assert (level.high if link.effect > 0 else level.low) == end


def test_topics_do_not_shape_the_factors_and_need_asking_for(tree, survey):
    plain = fit(survey, text=None)
    pd.testing.assert_frame_equal(tree.scores(survey), plain.scores(survey))
    assert not plain.topics_ and "parcel" not in plain.draw().source
    with pytest.raises(ValueError, match="text="):
        plain.topic_links()


def test_shuffled_comments_are_seldom_linked(tree, survey):
    rng = np.random.default_rng(1)
    shuffled = (survey.assign(why=rng.permutation(survey["why"])) for _ in range(40))
    assert sum((tree.topic_links(rows)["factor"] >= 0).any() for rows in shuffled) <= 4


def test_clusters_that_share_a_comment_and_a_score_count_once(tree, survey):
    rows = survey.sample(frac=1, random_state=0)[:40].assign(why=survey["why"].to_numpy()[:40])
    rows = rows.assign(team=range(40)).loc[rows.index.repeat(30)]
    assert (tree.topic_links(rows)["factor"] >= 0).any()
    assert (tree.topic_links(rows, design=cq.Design(cluster="team"))["factor"] < 0).all()


def test_a_count_of_two_is_a_repeated_row(tree, survey):
    counts = np.arange(600) % 2 + 1
    repeated = tree.topic_links(survey.loc[survey.index.repeat(counts)])
    pd.testing.assert_frame_equal(tree.topic_links(survey, sample_weight=counts), repeated)


def test_drivers_divide_an_outcome_among_factors_and_topics(tree, survey):
    found = tree.drivers(survey, "return")
    predictors = tree.scores(survey).join(tree.topic_mentions(survey).fillna(0)).assign(one=1)
    residual = np.linalg.lstsq(predictors, survey["return"])[1][0]
    assert list(found["name"]) == [*tree.factor_names_, *tree.topic_links()["name"]]
    assert found["share"].sum() == pytest.approx(1 - residual / 600 / survey["return"].var(ddof=0))
    assert found["share"][2:].idxmax() == 2 + topic_of(tree, "price")


def test_links_are_saved_and_follow_edits(survey, tmp_path):
    tree = fit(survey, text={"why": cq.TopicModel(3, anchors={"Post": ["parcel"]})})
    before = tree.topic_links()
    tree.flip(int(before["factor"][0])).save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    assert loaded.text["why"].anchors == {"Post": ["parcel"]}
    assert loaded.topic_links()["low"][0] == -before["high"][0]
    pd.testing.assert_frame_equal(loaded.topic_links(), loaded.topic_links(survey))
    loaded.topics_["why"].drop([1])
    with pytest.raises(ValueError, match="link_topics"):
        loaded.draw()
    assert len(loaded.link_topics(survey).topic_links()) == 2


def test_a_table_on_disk_gives_the_same_links(tree, survey, tmp_path):
    survey.to_parquet(tmp_path / "rows.parquet", index=False)
    pd.testing.assert_frame_equal(fit(tmp_path / "rows.parquet").topic_links(), tree.topic_links())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": ["how"]}, "text='how' is not a column"),
        ({"text": {"why": "many"}}, r"text\['why'\]"),
        ({"text": "blank"}, "comments of 'blank'"),
        ({"layers": (cq.TopicModel(),)}, "first layer"),
    ],
)
def test_bad_options_are_named(survey, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cq.CorExTree(**{"text": "why"} | options).fit(survey.assign(blank=None))


def test_the_command_mentions_the_option_and_then_writes_the_topics(survey, tmp_path, capsys):
    survey.to_csv(file := tmp_path / "rows.csv", index=False)
    out, usual = tmp_path / "out", ["tree", str(file), "--no-stability", "--outcome", "return"]
    assert main([*usual, "--out", str(out)]) == 0
    assert re.search("Comments were set aside: why.*--text", capsys.readouterr().out)
    assert not any(b"parcel" in path.read_bytes() for path in out.iterdir())

    for flags, has_excerpts in (([], False), (["--rows"], True)):
        assert main([*usual, "--text", "why", *flags, "--out", str(out)]) == 0
        page = (out / "report.html").read_text("utf-8")
        assert bool(re.search(r"#\d+!", page)) is has_excerpts
        assert ("with --rows" in page) is not has_excerpts
    links, scores = (pd.read_csv(out / name) for name in ("topics.csv", "scores.csv"))
    assert scores.filter(like="why - ").mean().tolist() == pytest.approx(links["share"].tolist())
    assert (
        f"{links['effect'].max():.2f} higher" in page and "parcel" in (out / "tree.svg").read_text()
    )
    assert len(pd.read_csv(out / "drivers.csv")) == 2 + len(links)
    assert main(["apply", str(out / "model.corexq"), str(file), "--out", str(out / "new.csv")]) == 0
    assert (out / "new.csv").read_bytes() == (out / "scores.csv").read_bytes()
