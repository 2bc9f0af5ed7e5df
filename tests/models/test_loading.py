import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import corexq as cq
from corexq.datasets import hierarchy
from corexq.files.archive import write_archive


@pytest.fixture(scope="module")
def table():
    frame = hierarchy((4, 1), 4, 600)[0].rename(columns={"g0_0": "身高"}).assign(wave=1)
    frame["g1_0"] = np.where(frame["g1_0"] > 0, "sí", "no")
    frame["g2_0"] = frame["g2_0"].round().clip(-2, 2).where(frame.index % 9 > 0, 99)
    frame.attrs["labels"] = {"身高": "How tall are you?"}
    return frame


@pytest.mark.filterwarnings("ignore:Set aside")
@pytest.mark.parametrize(
    "model",
    [
        cq.CorEx(missing=np.array([99]), column_types={"g1_0": ("no", "sí")}),
        cq.CorExTree(
            (cq.CorEx(4, n_states=2), 1), missing={99}, random_state=np.random.RandomState(0)
        ),
    ],
)
def test_a_saved_model_comes_back_whole(table, model, tmp_path):
    model = clone(model).fit(table).rename({0: "first"})
    path = tmp_path / "a folder with spaces" / "my model"
    path.parent.mkdir()
    model.save(path)
    loaded = cq.load(path)
    np.testing.assert_array_equal(loaded.transform(table), model.transform(table))
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    assert loaded.tree_ == model.tree_
    assert loaded.labels_ == {"身高": "How tall are you?"}
    assert set(vars(loaded)) >= set(vars(model))
    assert clone(loaded).fit(table).tc_ == pytest.approx(model.tc_, rel=0.01)
    with pytest.raises(ValueError, match="same order"):
        loaded.transform(table.iloc[:, ::-1])


@pytest.mark.parametrize(
    "content", [[], {"class": "load"}, {"class": "CorEx", "params": {}, "state": {}}]
)
def test_an_archive_that_is_no_model_is_refused(content, tmp_path):
    write_archive(tmp_path / "model", content)
    with pytest.raises(ValueError, match="does not hold a whole corexq model"):
        cq.load(tmp_path / "model")


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        cq.CorEx().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
