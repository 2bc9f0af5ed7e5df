from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import corexq as cq
from corexq.datasets import hierarchy
from corexq.files.archive import read_archive, write_archive
from corexq.models.branches import Branches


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
    loaded.save(tmp_path / "again")
    assert repr(read_archive(tmp_path / "again")) == repr(read_archive(path))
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


@pytest.mark.filterwarnings("ignore:Set aside")
@pytest.mark.parametrize(
    ("part", "key", "damage", "message"),
    [
        ("layer", "log_ratios", lambda array: array[1:], "layer.log_ratios has shape"),
        ("layer", "log_priors", lambda array: array[:, :2], "layer.log_priors has shape"),
        ("description", "mis", lambda array: array[0], "description.mis has shape"),
        ("description", "groups", lambda array: array + 1, "groups points past the factors"),
    ],
)
def test_arrays_that_do_not_fit_together_are_named(table, tmp_path, part, key, damage, message):
    cq.CorEx(4).fit(table).save(tmp_path / "model")
    content, _ = read_archive(tmp_path / "model")
    content["state"][part][key] = damage(content["state"][part][key])
    write_archive(tmp_path / "model", content)
    with pytest.raises(ValueError, match=message):
        cq.load(tmp_path / "model")


def test_what_a_command_saved_survives_load_and_save(tmp_path):
    released = Path(__file__).parent / "released/format1/command.corexq"
    model = cq.load(released)
    assert [type(layer) for layer in model.layers_] == [cq.TopicModel, Branches]
    model.save(tmp_path / "again")
    assert type(cq.load(tmp_path / "again").layers_[1]) is Branches
    reading = read_archive(tmp_path / "again")[0]["reading"]
    assert reading == read_archive(released)[0]["reading"]
    assert set(reading.values()) == {"ticket_id", "text"}
