"""Each number in a report's findings, worked out again from the input file and the scores."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from corexq.cli import main

pytestmark = pytest.mark.filterwarnings("ignore")


class Results:
    def __init__(self, out, *arguments):
        assert main([*map(str, arguments), "--out", str(out)]) == 0
        page = (out / "report.html").read_text("utf-8")
        lead = re.search('class="lead">(.*?)</p>', page)[1]
        listed = page.partition('id="findings"')[2].partition("</ul>")[0]
        self.page = html.unescape(page)
        self.sentences = [html.unescape(s) for s in [lead, *re.findall("<li>([^<]*)", listed)]]
        self.scores, self.factors = (pd.read_csv(out / f"{n}.csv") for n in ("scores", "factors"))
        self.groups = pd.read_csv(out / "groups.csv")

    def numbers(self):
        """Those of each sentence, outside quoted names."""
        plain = (re.sub("“.*?”", "", sentence) for sentence in self.sentences)
        return [re.findall(r"[-+]?\d+(?:[,.]\d+)*%?", text) for text in plain]


class Survey(Results):
    def __init__(self, out, file, frame, *options, weights=None):
        super().__init__(out, "tree", file, "--no-stability", *options)
        self.frame, self.scores = frame, self.scores.filter(regex="^factor_")
        self.weights = pd.Series(1.0, frame.index) if weights is None else weights
        self.fitted = self.groups[self.groups["set_aside"].isna()]

    def mean(self, values):
        return np.average(values.dropna(), weights=self.weights[values.dropna().index])

    def lead(self):
        attached, total = (self.fitted["factor"] >= 0).sum(), len(self.fitted)
        columns = [attached, total] if attached < total else [total]
        return [f"{n:,}" for n in (len(self.frame), *columns, self.scores.shape[1])]

    def strongest(self):
        j = self.factors.query("layer == 1")["tc"].argmax()
        rising = self.fitted[(self.fitted["factor"] == j) & (self.fitted["sign"] >= 0)]
        answers = self.frame.iloc[:, self.place(rising["mi"].idxmax())]
        scores = self.scores.iloc[:, j].dropna()
        cuts = scores.sort_values().iloc[[len(scores) // 3 - 1, -(len(scores) // 3)]].tolist()
        high, low = (answers[scores.index[own]] for own in (scores >= cuts[1], scores <= cuts[0]))
        means = [f"{self.mean(own):.1f}" for own in (high, low)]
        ends = [f"{answers.min():g}", f"{answers.max():g}"]
        return [*ends, *means, f"{high.count():,}", f"{low.count():,}"]

    def place(self, row):
        name = self.groups["column"][row]
        return self.frame.columns.get_loc(name) if name in self.frame else row

    def closest(self):
        r = self.scores.corr().to_numpy()[np.triu_indices(self.scores.shape[1], 1)]
        return [f"{r[abs(r).argmax()]:.2f}", "0", "1"]

    def nearly_empty(self, answered):
        few = answered[answered < 0.2 * answered.quantile(0.9)]
        sizes = [f"{len(few):,}", f"{len(answered):,}", f"{len(few) / len(answered):.1%}"]
        return [*sizes, str(few.max()), str(len(self.fitted))]


def test_bfi(data_dir, tmp_path):
    file = data_dir / "bfi/data.csv"
    found = Survey(tmp_path, file, pd.read_csv(file))
    assert found.numbers() == [found.lead(), found.strongest(), found.closest()]


def test_star_wars(data_dir, tmp_path):
    file = data_dir / "surveymonkey_starwars/StarWars.csv"
    frame = pd.read_csv(
        file, encoding="cp1252", header=None, skiprows=2, na_values="Unfamiliar (N/A)"
    )
    found = Survey(tmp_path, file, frame, "--rows")
    given = frame.notna()
    given.iloc[:, 3:9] = np.tile(given.iloc[:, 3:9].any(axis=1), (6, 1)).T  # the check boxes
    answered = given[found.fitted.index].sum(axis=1)
    empty = found.nearly_empty(answered)
    assert found.numbers() == [found.lead(), found.strongest(), found.closest(), empty]
    assert empty[0] == "350"
    unusual = frame[0].isin(map(int, re.findall(r'data-th="RespondentID">(\d+)', found.page)))
    assert unusual.sum() == 10 and answered[unusual].min() > 10


def test_pisa_with_its_design(data_dir, tmp_path):
    frame = pd.read_csv(file := data_dir / "pisa/data.csv.gz")
    options = [
        "--weights",
        "W_FSTUWT",
        "--replicates",
        "W_FSTR*",
        "--by",
        "ST03Q01",
        "--outcome",
        "PV1MATH",
    ]
    found = Survey(tmp_path, file, frame, *options, weights=frame["W_FSTUWT"])
    lead, drivers, groups, bias, strongest, empty = found.numbers()
    assert (lead, strongest) == (found.lead(), found.strongest())
    assert empty == found.nearly_empty(frame[found.fitted["column"]].count(axis=1))

    rows = found.scores.assign(y=frame["PV1MATH"]).dropna()
    r = np.cov(rows.T, aweights=found.weights[rows.index])
    r /= np.sqrt(np.outer(r.diagonal(), r.diagonal()))

    def explained(own):
        return r[-1, own] @ np.linalg.solve(r[np.ix_(own, own)], r[own, -1])

    # Shapley's share is the mean gain over the orders in which the factors could be added.
    rng, k = np.random.default_rng(0), found.scores.shape[1]
    j = abs(r[-1, :-1]).argmax()
    before = [own[: own.index(j)] for own in (rng.permutation(k).tolist() for _ in range(2000))]
    share = np.mean([explained([*own, j]) - explained(own) for own in before])
    assert drivers[:2] == [f"{explained(list(range(k))):.0%}", f"{len(rows):,}"]
    assert float(drivers[2][:-1]) == pytest.approx(100 * share, abs=0.8)

    weights = frame.filter(regex="^W_FST").to_numpy().T  # the full ones, then Fay's replicates
    known, sexes = found.scores.notna().to_numpy(), [frame["ST03Q01"] == sex for sex in (1, 2)]
    filled = found.scores.fillna(0).to_numpy()
    means = np.array([weights[:, s] @ filled[s] / (weights[:, s] @ known[s]) for s in sexes])
    gaps = means[0] - means[1]
    errors = np.sqrt(((gaps[1:] - gaps[0]) ** 2).sum(0) / 20)
    j = abs(gaps[0]).argmax()
    sides = sorted(zip(means[:, 0, j], (known[s, j].sum() for s in sexes), strict=True))[::-1]
    figures = [text for mean, n in sides for text in (f"{mean:+.2f}", f"{n:,}")]
    assert groups == [str((abs(gaps[0]) / errors > 1.99).sum()), str(k), *figures]
    n_biased = found.fitted["bias_flagged"].eq(True).sum()
    assert bias == [str(n_biased), str(n_biased - 2)]


def test_a_saved_model_on_a_part_of_the_restaurants(data_dir, tmp_path):
    rows = pd.read_json(data_dir / "coded_answers/restaurants.jsonl.gz", lines=True)
    part = rows[rows["codes"].map(lambda codes: "service" in codes)]
    for name, own in (("all", rows), ("part", part)):
        own[["text"]].to_csv(tmp_path / f"{name}.csv", index=False)
    old = Results(tmp_path / "all", "topics", tmp_path / "all.csv")
    model = tmp_path / "all/model.corexq"
    found = Results(tmp_path / "part", "topics", tmp_path / "part.csv", "--model", model)

    topics, n = found.factors.query("layer == 1"), str(len(part))
    has = found.scores[topics["name"]] > 0
    members = [own for _, own in topics.groupby("parent")["name"] if len(own) > 1]
    commonest = max(has[own].any(axis=1).mean() for own in members)
    assert found.numbers() == [
        [n, str(len(topics))],
        [n, *(f"{share:.1%}" for share in has.mean().nlargest(3))],
        [str(len(members)), f"{commonest:.1%}", n],
        [f"{1 - has.any(axis=1).mean():.1%}", n],
    ]
    assert topics["share"].tolist() == pytest.approx(has.mean().tolist())
    assert topics["model_share"].tolist() == pytest.approx(old.factors["share"][: len(topics)])
    assert f"{has.mean().max():.1%}" in (tmp_path / "part/tree.svg").read_text("utf-8")
