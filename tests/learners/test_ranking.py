"""Lambdarank against LightGBM, and NDCG against scikit-learn."""

import lightgbm
import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from ootrain.budget import Budget
from ootrain.errors import OotrainError, UsageError
from ootrain.metrics import Scored, make_metric, queries
from ootrain.objectives import Lambdarank
from ootrain.runtime import Runtime
from tests.learners.tables import FEATURES, labels_for, raw_scores, table
from tests.train.binned import fit, number, random_table, write_store


@pytest.mark.parametrize("bucket_rows", [500, 2**17])
def test_trees_on_scattered_queries_equal_lightgbms(tmp_path, monkeypatch, bucket_rows):
    monkeypatch.setattr(queries, "BUCKET_ROWS", bucket_rows)
    rng, features = np.random.default_rng(0), [number("a", 50), number("b", 20), number("c", 5)]
    codes, signal = random_table(rng, 5000, features)
    labels, groups = labels_for("lambdarank", rng, signal), rng.geometric(0.02, 5000)
    path = write_store(tmp_path, features, codes, label=labels, group=groups)
    options = {"objective": "lambdarank", "num_leaves": 5, "min_data_in_leaf": 0}
    options |= {"min_sum_hessian_in_leaf": 5.0}
    ours = raw_scores(fit(path, num_iterations=4, **options).model, path)[0]

    values, order = np.where(np.array(codes) == 0, np.nan, codes).T, groups.argsort(kind="stable")
    sizes = np.unique(groups, return_counts=True)[1]
    data = lightgbm.Dataset(values[order], labels[order], group=sizes)
    peer = lightgbm.train(
        options | {"min_data_in_bin": 1, "verbose": -1, "num_threads": 1}, data, 4
    )
    np.testing.assert_allclose(ours, peer.predict(values), atol=1e-4)


@pytest.mark.parametrize("bucket_rows", [100, 2**17])
@pytest.mark.parametrize(("top", "decimals"), [(1, 0), (5, 0), (10, 9), (10**6, 1)])
def test_ndcg_equals_scikit_learn(tmp_path, monkeypatch, bucket_rows, top, decimals):
    monkeypatch.setattr(queries, "BUCKET_ROWS", bucket_rows)
    rng = np.random.default_rng(1)
    scores, weights = rng.normal(size=(60, 25)).round(decimals), rng.exponential(size=60)
    labels = rng.integers(0, 4, (60, 25)) * (np.arange(60) > 2)[:, None] * 1.0
    groups = np.arange(60, dtype=np.uint64).repeat(25)
    tally = make_metric(f"ndcg@{top}", Lambdarank()).tally(Runtime(Budget(10**9), 1), tmp_path)
    for part in np.split(rng.permutation(1500), 20):
        columns = scores.ravel()[None, part], labels.ravel()[part], weights[groups[part]]
        tally.add(tally.prepare(Scored(*columns, groups[part])))
    expected = ndcg_score(2**labels - 1, scores, k=top, sample_weight=weights)
    assert tally.finish() == pytest.approx(expected, rel=1e-9)
    tally.close()


def test_the_curve_stops_training_and_ends_at_the_reported_value(tmp_path):
    codes, labels = table("lambdarank", 3000)
    path = write_store(tmp_path, FEATURES, codes, label=labels, group=np.arange(3000) % 150)
    result = fit(path, objective="lambdarank", holdout=0.3, early_stopping_rounds=3)
    curve = result.model.curves["ndcg@10"]
    assert 1 < len(curve) == result.best_iteration < 100
    assert result.metrics["ndcg@10"] == curve[-1] == max(curve)


def test_what_ranking_cannot_take_is_named(tmp_path):
    features, codes, grades = [number("a", 3)], [np.ones(10_001)], np.arange(10_001) % 3

    def rank(**roles):
        fit(write_store(tmp_path, features, codes, **roles), objective="lambdarank")

    with pytest.raises(UsageError, match="--group"):
        rank(label=grades)
    with pytest.raises(OotrainError, match=r"the value 0\.5.*whole numbers from 0 to 30"):
        rank(label=grades / 2, group=grades)
    with pytest.raises(OotrainError, match="more than 10,000 rows"):
        rank(label=grades, group=0 * grades)
    with pytest.raises(UsageError, match="needs a rank"):
        make_metric("ndcg@0", Lambdarank())
