import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer

import corexq as cq

pytestmark = pytest.mark.filterwarnings("ignore:Set aside", "ignore:No (factor|topic) was found")
SCALE = ["Never", "Sometimes", "Always"]


@pytest.fixture(scope="module")
def survey():
    """Two traits, one rated 1 to 3 with 0 for missed and one answered in words."""
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(400, 2)).repeat(4, axis=1)
    levels = np.digitize(traits + 0.6 * rng.normal(size=(400, 8)), [-0.5, 0.5])
    columns = {f"a{i}": levels[:, i] + 1 for i in range(4)}
    columns |= {f"b{i}": np.array(SCALE)[levels[:, 4 + i]] for i in range(4)}
    frame = pd.DataFrame(columns | {"noise": rng.integers(1, 4, 400), "wave": 1})
    frame.loc[:9, "a0"] = 0
    frame.loc[:9, "b0"] = " " + frame.loc[:9, "b0"].str.upper()
    frame.index = [f"person-{i}" for i in range(400)]
    frame.attrs["labels"] = {"a0": "I like parties.", "wave": "Which wave?"}
    return frame


@pytest.fixture(scope="module")
def model(survey):
    fitted = cq.CorEx(2, missing=0).fit(survey)
    return fitted.rename({int(fitted.groups_[0]): "Rated", int(fitted.groups_[4]): "Worded"})


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    themes = [
        "nasa orbit moon rocket launch",
        "hockey goal puck coach team",
        "soup salt rice pan oven",
    ]
    return [" ".join(rng.choice(themes[i % 3].split(), 3, False)) + f" #{i}!" for i in range(150)]


@pytest.fixture(scope="module")
def topics(texts):
    return cq.TopicModel(3, anchors={"space": ["nasa"]}).fit(texts)


def new_axes():
    return Figure().subplots()


def ticks(labels):
    return [label.get_text() for label in labels]


def explorer(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1])


def test_wording_from_the_data_is_the_default_for_labels(model):
    assert "I like parties." in model.draw().source
    source = model.draw({"a0": "Other wording"}).source
    assert "Other wording" in source
    assert "I like parties." not in source
    with pytest.warns(UserWarning, match="No label matches.*'A0'.*'a0'"):
        model.draw({"A0": "Wrong case"})


def test_edges_agree_with_the_loadings(model):
    edges, loadings = model.edges().set_index("child"), model.loadings().query("factor >= 0")
    assert edges.parent.to_dict() == loadings.factor_name.to_dict()
    assert edges.mi.to_dict() == loadings.mi.to_dict()


def test_support_is_drawn_only_for_the_model_it_was_measured_on(model):
    table = model.loadings()[["factor"]].assign(support=0.85)
    drawing = model.draw(stability=table)
    assert "noise (85%)" in drawing.source
    assert set(drawing.edges.support) == {0.85}
    with pytest.raises(ValueError, match="another model"):
        model.draw(stability=table.assign(factor=0))


def test_a_report_has_rows_only_when_given_data(model, survey, tmp_path):
    without = model.report(tmp_path / "a.html").read_text("utf-8")
    assert "person-" not in without
    assert "no individual rows" in without
    assert re.search(r"Which wave\? \[wave]</td><td[^>]*>Set aside</td><td[^>]*>Constant", without)
    with_rows = model.report(tmp_path / "b.html", survey).read_text("utf-8")
    assert re.findall(r"person-\d+", with_rows) == list(model.anomalies(survey).index)
    assert "includes values from individual rows" in with_rows


def text_of(path, section):
    html = path.read_text("utf-8").partition(f'<section id="{section}"')[2]
    return " ".join(re.sub("<[^>]*>", " ", html.partition("</section>")[0]).split())


def test_rows_go_by_a_column_of_ids(model, survey, tmp_path):
    frame = survey.assign(code=np.arange(400) + 1e10).set_axis([7] * 400)
    page = model.report(tmp_path / "r.html", frame, ids="code").read_text("utf-8")
    odd = model.anomalies(survey.reset_index(drop=True)).index
    assert re.findall(r'data-th="code">(.*?)<', page) == [str(10**10 + row) for row in odd]


def test_a_report_shows_a_whole_study_without_its_rows(survey, tmp_path):
    team = np.where(survey["a1"] > 1, "north", "south").astype(object)
    team[:2] = "Secret pair"
    frame = survey.drop(columns=["noise", "wave"])
    key = {"Rated": ["a0", "a1", "a2"], "Worded": ["b0", "b1", "b2", "b3", "a3"]}
    fitted = cq.CorEx(groups=key, missing=0).fit(frame)
    checked = cq.check_key(frame, key, missing=0)
    frame = frame.assign(team=team)
    path = fitted.report(tmp_path / "r.html", frame, by="team", key=checked, rows=False)
    assert not re.search("person-|Secret", path.read_text("utf-8"))

    findings, rated = text_of(path, "findings"), fitted.summary().iloc[0]
    means = fitted.compare(frame, "team").query("name == 'Rated'").set_index("group")["mean"]
    assert all(f"{means[team]:+.2f} for “{team}”" in findings for team in ("north", "south"))
    assert "400 rows" in path.read_text("utf-8") and "agree with the key on 7 of 8" in findings
    assert "a3 Worded Rated" in text_of(path, "key")
    assert "1 group of under 5 rows" in text_of(path, "groups")
    assert re.search(r"north \(n = \d+\) .*south \(n = \d+, d = -", text_of(path, "groups"))
    factors = text_of(path, "factors")
    assert f"{rated.omega:.2f} ({rated.omega_low:.2f}, {rated.omega_high:.2f})" in factors
    assert re.search(rf"reliability is \w+ \({rated.reliability:.2f}", factors)
    assert f"Worded {fitted.scores(frame).corr().iloc[0, 1]:z.2f}" in factors
    item = fitted.item_table(frame).loc["a0"]
    assert f"{item.item_rest:.2f} {item.alpha_if_deleted:.2f}" in text_of(path, "columns")

    plain = "Column Name Columns Keyed to Fits best Its Also reflects With which it Strongest "
    plain += "columns With a high score Low scorers High scorers Why Strength (TC)"
    terms = text_of(path, "terms").lower()
    assert "p &lt; 0.001" in text_of(path, "groups") and "how often chance" in terms
    for heading in re.findall(r"<th(?: [^>]*)?>([^<]+)</th>", path.read_text("utf-8")):
        if heading[0].isupper() and heading[-1] != "." and heading not in plain:
            assert heading.lower().removeprefix("its ") in terms


def test_a_report_tells_of_covariates_and_segments(survey, tmp_path):
    frame = survey.iloc[:, :4].assign(site=["x", "y"] * 200)
    adjusted = cq.CorEx(1, given=["site"], missing=0).fit(frame)
    assert "after allowing for “site”" in adjusted.report(tmp_path / "a.html").read_text("utf-8")
    sorter = cq.CorEx(1, n_states="auto", missing=0).fit(frame.iloc[:, :4])
    segments = text_of(sorter.report(tmp_path / "b.html", frame, rows=False), "segments")
    for segment in sorter.segments(frame).itertuples():
        assert f"{segment.n:.0f} {segment.share:.1%} {segment.certainty:.0%}" in segments


def test_a_report_says_what_other_sizes_would_change(plant, tmp_path):
    loadings = 0.75 * np.eye(4).repeat(4, axis=0)
    loadings[0] = [0.6, 0, 0.45, 0]
    fitted = cq.CorEx().fit(plant(loadings, 0.2, 1500)[0])
    path, others = fitted.report(tmp_path / "r.html"), list(fitted.solutions(3))[1:]
    assert f"{others[0]} factors" in text_of(path, "evidence")
    assert "With which it MI q0" in text_of(path, "columns")
    assert ("become one" if others[0] < 4 else "splits in 2") in text_of(path, "evidence")


def test_a_loaded_model_shows_the_same(model, tmp_path):
    model.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    assert loaded.draw().source == model.draw().source
    assert loaded._repr_html_() == model._repr_html_()


def test_plots_show_the_models_own_numbers(model):
    assert [bar.get_width() for bar in model.plot_tc(ax=new_axes()).patches] == list(model.tcs_)
    assert list(model.plot_convergence(ax=new_axes()).lines[0].get_ydata()) == list(model.history_)
    named = model.plot_tc(names={"Rated": "Mine"}, ax=new_axes())
    assert set(ticks(named.get_yticklabels())) == {"Mine", "Worded"}
    ax = model.plot_mi(ax=new_axes())
    row = ticks(ax.get_yticklabels()).index("I like parties.")
    assert list(ax.images[0].get_array()[row]) == list(model.mis_[:, 0])

    ax = model.plot_profile("Worded", top=1, ax=new_axes())
    [column] = ticks(ax.get_yticklabels())
    shares = model.profiles().query(f"column == {column!r} and state == 0").probability.to_numpy()
    widths = np.array([bar.get_width() for bar in ax.patches[:3]])
    assert widths / widths.sum() == pytest.approx(shares)


def test_a_column_is_plotted_as_the_model_reads_it(model, survey):
    ax = model.plot_column(survey, "a0", ax=new_axes())
    assert ticks(ax.get_xticklabels()) == ["1", "2", "3"]
    scores = model.transform(survey)[:, model.groups_[0]]
    medians = [segment[0, 1] for segment in ax.collections[1].get_segments()]
    assert medians == pytest.approx([np.median(scores[survey.a0 == n]) for n in (1, 2, 3)])
    assert ticks(model.plot_column(survey, "b0", ax=new_axes()).get_xticklabels()) == SCALE


def test_a_weight_column_does_not_shift_the_plotted_column(survey):
    frame = survey.iloc[:, :4].copy()
    frame.insert(0, "weight", 7.0)
    fitted = cq.CorEx(1, missing=0).fit(frame, survey_weight="weight")
    assert ticks(fitted.plot_column(frame, "a0", ax=new_axes()).get_xticklabels()) == list("123")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, _: model.plot_size_curve(), "size was given"),
        (lambda model, _: model.plot_profile(5), "no factor 5"),
        (lambda model, rows: model.plot_column(rows, "wave"), "does not use a column 'wave'"),
        (lambda model, rows: model.plot_column(rows, "noise"), "'noise' has no factor"),
        (lambda model, _: model.draw(stability=True), "stability must be the table"),
        (lambda model, _: model.report("r.html", by="wave"), "needs the data too"),
        (lambda model, rows: model.report("r.html", rows, by="town"), "'town'"),
        (lambda model, rows: model.report("r.html", rows, ids="code"), "'code' is not a column"),
        (lambda model, rows: model.report("r.html", rows, titel="x"), "titel"),
        (lambda model, _: model.report("r.html", key={"a": ["a0"]}), "check_key"),
        (lambda model, _: model.explore({"a0": "Wording"}), "labels="),
        (lambda model, _: model.explore(height=0), "height"),
    ],
)
def test_what_cannot_be_shown_is_explained(model, survey, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(model, survey)


def test_the_notebook_summary_appears_once_fitted(model):
    assert "2 factors · 8 of 9 columns placed" in model._repr_mimebundle_()["text/html"]
    assert "n_factors" in cq.CorEx(2)._repr_html_()
    assert cq.CorEx(2)._repr_mimebundle_()["text/plain"] == "CorEx(n_factors=2)"
    with pytest.raises(NotFittedError):
        cq.CorEx().draw()


def test_noise_gives_a_report_that_says_so(tmp_path):
    noise = np.random.default_rng(0).integers(0, 3, (200, 5))
    fitted = cq.CorExTree().fit(noise)
    page = fitted.report(tmp_path / "r.html", noise).read_text("utf-8")
    assert "No factor was found" in page and "no individual rows" in page
    assert not re.search("Unusual|careless", page)
    assert "Chosen: 0" in ticks(fitted.plot_size_curve(ax=new_axes()).get_legend().get_texts())


def test_a_linear_model_on_disk_is_reported_without_profiles(survey, tmp_path):
    survey.iloc[:, :4].to_parquet(tmp_path / "rows.parquet", index=False)
    fitted = cq.LinearCorEx(1).fit(tmp_path / "rows.parquet")
    path = fitted.report(tmp_path / "r.html", tmp_path / "rows.parquet")
    assert "profiles" not in explorer(path)["layers"][0][0]
    assert 'id="anomalies"' in path.read_text("utf-8")


def test_a_topic_report_has_documents_only_when_given_texts(topics, texts, tmp_path):
    assert not re.search(r"#\d+!", topics.report(tmp_path / "a.html").read_text("utf-8"))
    space = explorer(topics.report(tmp_path / "b.html", texts))["layers"][0][0]
    best = topics.examples(texts).query("topic == 0").document
    assert ["".join(pieces) for _, pieces in space["documents"]] == [texts[i] for i in best]


def test_a_topic_report_compares_groups_and_knows_ids(topics, texts, tmp_path):
    frame = pd.DataFrame({"text": texts, "kind": ["sky", "ice", "food"] * 50})
    frame["post"] = [f"post-{i}" for i in range(150)]
    support = topics.topic_info()[["name"]].assign(support=[0.9, 0.3, 0.8])
    path = topics.report(tmp_path / "r.html", frame, by="kind", ids="post", stability=support)
    assert "differ beyond chance on 3 of 3 topics" in text_of(path, "findings")
    assert "these change most" in text_of(path, "findings")
    assert "sky (n = 50) 100.0%" in text_of(path, "groups")
    best = topics.examples(texts).query("topic == 0").document
    shown = explorer(path)["layers"][0][0]["documents"]
    assert [name for name, _ in shown] == [f"post post-{i}" for i in best]
    assert "post-" in topics.explore(frame, ids="post").html
    assert "post-" not in topics.explore().html


def test_a_report_on_counts_claims_no_excerpts(texts, tmp_path):
    vectorizer = CountVectorizer(min_df=2)
    counts = vectorizer.fit_transform(texts)
    fitted = cq.TopicModel(3).fit(counts, vocabulary=vectorizer.get_feature_names_out())
    page = fitted.report(tmp_path / "r.html", counts).read_text("utf-8")
    assert "no individual documents" in page


def test_topic_plots_match_the_topic_tables(topics, texts):
    words = ticks(topics.plot_topic_words("space", top=4, ax=new_axes()).get_yticklabels())
    assert words == ["★nasa", *topics.topic_words(4)[0][1:]]
    bars = topics.plot_prevalence(ax=new_axes()).patches
    assert [bar.get_width() for bar in bars] == list(topics.topic_info().share)
    ax = topics.plot_prevalence(texts, ["sky", "ice", "food"] * 50, topics=["space"], ax=new_axes())
    groups = ticks(ax.get_legend().get_texts())
    shares = dict(zip(groups, (line.get_xdata()[0] for line in ax.lines), strict=True))
    assert shares == {"food": 0, "ice": 0, "sky": 1}
    drawn = [lines.get_segments()[0][:, 0].tolist() for lines in ax.collections]
    table = topics.compare(texts, ["sky", "ice", "food"] * 50).query("name == 'space'")
    assert drawn == table[["low", "high"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("layer", "offered"),
    [
        (cq.CorEx(), {"plot_column", "plot_profile"}),
        (cq.LinearCorEx(), {"plot_column"}),
        (cq.TopicModel(), {"plot_topic_words", "plot_prevalence"}),
    ],
)
def test_a_model_offers_only_the_plots_that_it_can_draw(layer, offered):
    special = {"plot_column", "plot_profile", "plot_topic_words", "plot_prevalence"}
    for model in (layer, cq.CorExTree((layer, "auto"))):
        assert {name for name in special if hasattr(model, name)} == offered


def test_a_report_without_data_says_how_many_rows_the_model_rests_on(tmp_path):
    model = cq.CorEx().fit(cq.datasets.gaussian_groups(2, 4, 300)[0])
    page = model.report(tmp_path / "report.html").read_text("utf-8")
    assert "The model rests on at least 300 rows." in page
