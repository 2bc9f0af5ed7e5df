import numpy as np
import pandas as pd
import pytest

import corexq as cq


def fidelity(layer, table, kept):
    short = table.astype(float)
    short.loc[:, ~table.columns.isin(kept)] = np.nan
    return (
        pd.DataFrame(layer.transform(short)).corrwith(pd.DataFrame(layer.transform(table))).mean()
    )


def test_every_factor_is_covered_first_and_all_items_are_faithful(ratings):
    table = ratings[0]
    layer = cq.CorEx(3).fit(table)
    form = layer.short_form(table, n_items=15)
    assert sorted(form["factor"][:3]) == [0, 1, 2]
    assert sorted(form["column"]) == sorted(table.columns)
    assert form["fidelity"].iloc[-1] == pytest.approx(1)
    assert form["fidelity"][5] == pytest.approx(
        fidelity(layer, table, form["column"][:6]), abs=0.02
    )
    with pytest.raises(ValueError, match="n_items"):
        layer.short_form(table, n_items=16)


def test_fifteen_big5_items_hold_on_other_people(big5):
    chosen_on, others = big5[0].iloc[::2], big5[0].iloc[1::2]
    layer = cq.CorEx(5, missing=0).fit(chosen_on)
    assert fidelity(layer, others, layer.short_form(chosen_on, 15)["column"]) >= 0.86
