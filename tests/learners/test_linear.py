"""The linear learner, against scikit-learn on the same one-hot bins."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from ootrain.errors import UsageError
from ootrain.model.file import load_model
from tests.learners.tables import FEATURES, labels_for, raw_scores, table
from tests.train.binned import category, fit, number, random_table, write_store

WIDE = [*FEATURES, category("d", 300), number("e", 1)]


@pytest.mark.parametrize("objective", ["binary", "multiclass", "regression", "poisson"])
def test_it_reaches_scikit_learns_optimum(tmp_path, objective):
    rng = np.random.default_rng(0)
    codes, signal = random_table(rng, 1500, WIDE)
    labels, weights = labels_for(objective, rng, signal), rng.uniform(0.5, 2, 1500)
    path = write_store(tmp_path, WIDE, codes, label=labels, weight=weights)
    fit(path, learner="linear", objective=objective, lambda_l2=2.0, num_iterations=500)
    model = load_model(tmp_path / "model.json")
    ours = model.objective.predict(raw_scores(model, path))

    one_hot = np.hstack([np.eye(f.code_count)[c] for f, c in zip(WIDE, codes, strict=True)])
    if objective in ("binary", "multiclass"):
        peer = LogisticRegression(C=0.5, tol=1e-8, solver="newton-cg")
        expected = peer.fit(one_hot, labels, weights).predict_proba(one_hot).T[-len(ours) :]
    else:
        poisson = PoissonRegressor(alpha=2 / weights.sum(), tol=1e-9, solver="newton-cholesky")
        peer = poisson if objective == "poisson" else Ridge(2.0)
        expected = peer.fit(one_hot, labels, weights).predict(one_hot)[None]
    np.testing.assert_allclose(ours, expected, atol=2e-3, rtol=2e-3)


def test_merged_bins_share_a_weight_and_held_rows_are_scored(tmp_path):
    codes, labels = table("regression", 3000)
    labels[::7] = np.nan
    path = write_store(tmp_path, FEATURES, codes, label=labels)
    result = fit(path, learner="linear", features=("a",), max_bin=4, holdout=0.2)
    assert len(np.unique(raw_scores(result.model, path))) == 5
    assert result.metrics["rmse"] < np.nanstd(labels)


def test_a_constant_label_is_predicted(tmp_path):
    path = write_store(tmp_path, FEATURES, table("binary", 50)[0], label=np.full(50, 3.0))
    model = fit(path, learner="linear", objective="regression").model
    np.testing.assert_array_equal(raw_scores(model, path), 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "l1"}, "not l1"),
        ({"num_leaves": 7}, "--num-leaves does not apply"),
        ({"monotone_constraints": ("a=+1",)}, "--monotone-constraints does not apply"),
    ],
)
def test_what_it_cannot_honour_is_refused(tmp_path, options, message):
    codes, labels = table("regression", 50)
    with pytest.raises(UsageError, match=message):
        fit(write_store(tmp_path, FEATURES, codes, label=labels), learner="linear", **options)
