"""Models saved by earlier releases still open and give what they gave.

After a change of the file format, run this file as a script to add the new version's folder.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import corexq as cq
from corexq.files.archive import VERSION

RELEASED = Path(__file__).parent / "released"


def results(model, rows):
    data = pd.DataFrame(rows) if isinstance(rows, dict) else rows
    return {
        "names": list(model.get_feature_names_out()),
        "edges": model.edges()[["parent", "child"]].to_numpy().tolist(),
        "scores": model.transform(data).tolist(),
        "tc": model.score(data),
    }


def test_the_present_format_has_its_models():
    assert list((RELEASED / f"format{VERSION}").glob("*.corexq"))


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.corexq")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_model_opens_whole(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text())
    model = cq.load(path)
    found = results(model, expected["rows"])
    assert (found["names"], found["edges"]) == (expected["names"], expected["edges"])
    np.testing.assert_allclose(found["scores"], expected["scores"], atol=1e-4)
    assert found["tc"] == pytest.approx(expected["tc"], abs=1e-4)
    assert expected["names"][0] in model.report(tmp_path / "report.html").read_text("utf-8")


def test_reliabilities_and_filled_gaps_are_those_that_format_2_gave():
    model = cq.load(RELEASED / "format2/corex.corexq")
    rows = pd.DataFrame(json.loads((RELEASED / "format2/corex.json").read_text())["rows"])
    found = model.summary().loc[1, ["alpha", "alpha_low", "omega"]].tolist()
    assert found == pytest.approx([0.740029, 0.701803, 0.741543], abs=1e-6)
    filled = model.impute(rows.assign(g1_0=np.nan), expected=True)["g1_0"].tolist()
    assert filled == pytest.approx([-0.823268, -0.604839, 1.081665], abs=1e-6)


def write_release(folder):
    numbers = cq.datasets.hierarchy((3, 1), 3, 600)[0].round(2)
    mixed = numbers.assign(g0_0=np.where(numbers["g0_0"] > 0, "yes", "no"), same=1)
    rng = np.random.default_rng(0)
    themes = [["price", "cost", "value", "cheap"], ["late", "parcel", "van", "delivery"]]
    texts = [" ".join(rng.choice(themes[i % 2], 3)) for i in range(200)]
    words = [
        [f"{stem}{end}" for stem in theme for end in "bcdfghjklmnpqrtvwxz"] for theme in themes
    ]
    essays = [" ".join(rng.choice(words[i % 2], 120)) for i in range(100)]
    cases = {
        "covariate": (cq.CorExTree(given="site"), numbers.assign(site=np.arange(600) % 3)),
        "curves": (cq.CorEx(mi_estimator="plugin"), cq.datasets.curves()[0].iloc[:, :6].round(2)),
        "topic_tree": (cq.CorExTree((cq.TopicModel(2), 1)), texts),
        "corex": (cq.CorEx(missing=-9), mixed),
        "back_end": (cq.CorEx(mi_estimator=cq.estimators.KSG(k=5)), numbers),
        "linear": (cq.LinearCorEx(), numbers),
        "tree": (cq.CorExTree((3, 1)), mixed),
        "topics": (cq.TopicModel(2, anchors={"money": ["price"]}), texts),
        "long_topics": (cq.TopicModel(2), essays),
    }
    folder.mkdir(parents=True)
    for name, (model, data) in cases.items():
        model.fit(data).rename({0: "The first"}).save(folder / f"{name}.corexq")
        rows = data[:3] if isinstance(data, list) else data[:3].to_dict("list")
        (folder / f"{name}.json").write_text(json.dumps({"rows": rows, **results(model, rows)}))


if __name__ == "__main__":
    write_release(RELEASED / f"format{VERSION}")
