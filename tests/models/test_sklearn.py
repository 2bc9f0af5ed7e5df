import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import corexq as cq

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MODELS = [cq.CorEx(2), cq.CorExTree((2, 1)), cq.LinearCorEx(2)]


def one_prediction_a_row(estimator):
    why = "it wants one prediction for a row, which has a state for each factor"
    return {f"check_estimator_sparse_{kind}": why for kind in ("array", "matrix")}


@estimator_checks.parametrize_with_checks(MODELS, expected_failed_checks=one_prediction_a_row)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_pandas_checks(model, check):
    getattr(estimator_checks, check)(type(model).__name__, model)


def test_in_a_pipeline_and_a_grid_search(ratings):
    table = ratings[0]
    target = table["g0_0"] + table["g0_2"] > 6
    assert (
        make_pipeline(cq.CorEx(3), LogisticRegression()).fit(table, target).score(table, target)
        > 0.85
    )
    search = GridSearchCV(cq.CorEx(), {"n_factors": [1, 2, 3]}, cv=2).fit(table)
    assert (np.diff(search.cv_results_["mean_test_score"]) > 0).all()
