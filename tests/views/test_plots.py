import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

from corexq.views import plots
from corexq.views.profiles import AnswerShares, read_profiles

SHARES = np.array([[0.8, 0.2], [0.1, 0.9]])
CURVE = pd.DataFrame(
    {"n_factors": [3, 1, 2], "tc": [1.9, 1.0, 2.0], "error": 0.1, "chosen": [False, False, True]}
)


def calls(text):
    """Each plot that shows users' text, with `text` in every place that takes some."""
    series = pd.Series([0.3, 0.1], [text, "b"])
    square = pd.DataFrame(SHARES, series.index, series.index)
    answers, scores = pd.Series([text, "b"] * 5, name=text), pd.Series(range(10), name=text)
    return [
        (plots.plot_tc, series),
        (plots.plot_mi, square),
        (plots.plot_profile, [(text, AnswerShares([text, "b"], SHARES))], text),
        (plots.plot_column, answers, scores),
        (plots.plot_topic_words, series, text),
        (plots.plot_prevalence, square),
        (plots.plot_prevalence, square.set_axis([2001, 2002])),
    ]


def new_axes():
    return Figure(figsize=(4, 3), dpi=40).subplots()


@pytest.mark.parametrize("call", calls("_$x^$ <b>"), ids=lambda call: call[0].__name__)
def test_text_is_drawn_as_typed_on_the_given_axes(call):
    plot, *values = call
    ax, figures, settings = new_axes(), pyplot.get_fignums(), matplotlib.rcParams.copy()
    assert plot(*values, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png")  # maths would fail to parse here
    assert "_$x^$ <b>" in [text.get_text() for text in ax.findobj(Text)]
    assert pyplot.get_fignums() == figures
    assert matplotlib.rcParams.copy() == settings


def test_chinese_takes_a_font_that_has_it():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no font has Chinese")
    ax = plots.plot_tc(pd.Series({"身高 height": 1.0}), ax=new_axes())
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of each missing letter
        ax.figure.savefig(io.BytesIO(), format="png")


def test_without_axes_a_plot_opens_its_own_figure():
    ax = plots.plot_convergence([1.0, 1.5, 1.6])
    assert pyplot.gcf() is ax.figure
    pyplot.close(ax.figure)
    assert ax.lines[0].get_xydata().tolist() == [[1, 1.0], [2, 1.5], [3, 1.6]]


def test_bars_run_down_in_the_order_given():
    ax = plots.plot_tc(pd.Series({"first": 2.0, "second": 0.5}), ax=new_axes())
    assert [bar.get_width() for bar in ax.patches] == [2.0, 0.5]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["first", "second"]
    assert ax.yaxis_inverted()


def test_the_size_curve_rings_the_chosen_size():
    ax = plots.plot_size_curve(CURVE, ax=new_axes())
    assert list(ax.lines[0].get_xdata()) == [1, 2, 3]
    assert ax.collections[-1].get_offsets().tolist() == [[2, 2.0]]


def test_a_profile_stacks_each_states_shares_with_a_key_for_each_scale():
    profiles = [("a", AnswerShares(["no", "yes"], SHARES)), ("b", AnswerShares(["1", "2"], SHARES))]
    ax = plots.plot_profile(profiles, ax=new_axes())
    widths = np.array([bar.get_width() for bar in ax.patches[:4]]).reshape(2, 2)
    assert widths / widths.sum(axis=1, keepdims=True) == pytest.approx(SHARES)
    keys = [[text.get_text() for text in key.get_texts()] for key in ax.artists]
    assert keys == [["no", "yes"], ["1", "2"]]


def test_rare_answers_of_a_long_profile_are_pooled():
    weights = np.arange(1, 31) / 465
    table = pd.DataFrame({"column": 7, "answer": range(30), "state": 0, "probability": weights})
    answers, shares = read_profiles(table, ["7"])["7"]
    assert answers == [*map(str, range(19, 30)), "19 others"]
    assert shares[0] == pytest.approx([*weights[19:], weights[:19].sum()])


@pytest.mark.parametrize(
    ("answers", "order"),
    [
        ([3.0, 1.0, 2.0, np.nan], ["1", "2", "3"]),
        (["low", "mid", "high", None], ["low", "mid", "high"]),
        (pd.Categorical(list("abc_"), list("cab_"), True).remove_categories("_"), list("cab")),
    ],
)
def test_boxes_follow_the_answers_order_or_else_the_score(answers, order):
    answers = pd.Series(answers, index=[9, 9, 4, 1])
    ax = plots.plot_column(answers, pd.Series([0.0, 1.0, 2.0, 3.0]), ax=new_axes())
    assert [label.get_text() for label in ax.get_xticklabels()] == order


def test_a_measurement_is_scattered_without_its_missing_rows():
    values = pd.Series([np.nan, *range(1, 40)])
    ax = plots.plot_column(values, pd.Series(-np.arange(40.0)), ax=new_axes())
    assert ax.collections[0].get_offsets().tolist() == [[i, -i] for i in range(1, 40)]


def test_prevalence_over_time_is_a_line_for_each_of_the_commonest_topics():
    months = pd.period_range("2020-01", periods=3, freq="M")
    shares = pd.DataFrame([np.arange(12) / 20] * 3, months, [f"t{j}" for j in range(12)])
    ax = plots.plot_prevalence(shares, ax=new_axes())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(shares.columns[2:])
    assert list(ax.lines[0].get_ydata()) == [0.1] * 3


@pytest.mark.parametrize(
    ("plot", "nothing"), [(plots.plot_tc, pd.Series(dtype=float)), (plots.plot_mi, pd.DataFrame())]
)
def test_no_factor_is_said_in_words(plot, nothing):
    assert plot(nothing, ax=new_axes()).texts[0].get_text() == "No factor was found"
