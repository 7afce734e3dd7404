"""Whole trees, against a naive best-first grower and against LightGBM on the same bins."""

import lightgbm
import numpy as np
import pytest

from ootrain.kernels.growing import grow
from ootrain.options import LearnerOptions
from ootrain.train.growing import grower
from tests.train import naive
from tests.train.binned import category, fit, number, random_table, scores, write_store

MIXED = [
    number("a", 255),
    category("b", 3),
    number("c", 7),
    category("d", 40),
    number("e", 63),
    category("f", 300),
    number("g", 2),
]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_leaves": 40, "min_data_in_leaf": 5, "min_data_per_group": 10, "cat_smooth": 3},
        {"lambda_l1": 2.0, "lambda_l2": 5.0, "max_cat_threshold": 4},
        {"max_depth": 3, "max_delta_step": 0.7},
        {"min_gain_to_split": 60.0, "min_sum_hessian_in_leaf": 200.0, "cat_l2": 0.0},
    ],
)
def test_a_weighted_tree_equals_the_naive_one(tmp_path, options):
    rng = np.random.default_rng(1)
    codes, signal = random_table(rng, 4000, MIXED)
    labels, weights = signal + rng.normal(size=4000), rng.uniform(0.2, 3, 4000)
    path = write_store(tmp_path, MIXED, codes, label=labels, weight=weights)
    options = {"num_leaves": 12, "num_iterations": 1, "learning_rate": 1.0} | options
    model = fit(path, **options).model

    base = np.average(labels, weights=weights)
    gradients = (base - labels) * weights
    values, gains = naive.grow(MIXED, codes, gradients, weights, LearnerOptions(**options))
    assert len(gains) > 3
    np.testing.assert_allclose(model.trees[0].splits["gain"], gains, rtol=1e-7)
    np.testing.assert_allclose(scores(model, path), base + values, atol=1e-8)


@pytest.mark.parametrize("objective", ["regression", "binary"])
@pytest.mark.parametrize("with_categories", [False, True])
def test_boosted_trees_equal_lightgbms(tmp_path, objective, with_categories):
    rng = np.random.default_rng(2)
    features = [number("a", 200), number("b", 30), number("c", 5)]
    codes, signal = random_table(rng, 9000, features)
    if with_categories:
        features.append(category("d", 12))
        codes.append(rng.integers(1, 13, 9000))
        signal += rng.normal(size=13)[codes[-1]]
    labels = signal + rng.normal(size=9000)
    labels = labels if objective == "regression" else 1.0 * (labels > 0)
    # LightGBM rounds its reckoning of rows bin by bin, so row counts are kept out of play.
    options = {"num_leaves": 10, "min_data_in_leaf": 0, "min_sum_hessian_in_leaf": 10.0}
    options |= {
        "min_data_per_group": 1,
        "cat_smooth": 1.0,
        "lambda_l2": 1.0,
        "objective": objective,
    }
    path = write_store(tmp_path, features, codes, label=labels)
    ours = scores(fit(path, num_iterations=5, max_delta_step=0.0, **options).model, path)

    table = np.where(np.array(codes) == 0, np.nan, codes).T
    categorical = [3] if with_categories else []
    data = lightgbm.Dataset(table, labels, categorical_feature=categorical)
    peer = lightgbm.train(options | {"min_data_in_bin": 1, "verbose": -1}, data, 5)
    np.testing.assert_allclose(ours, peer.predict(table, raw_score=True), atol=1e-6)


def test_one_limb_of_precision_gives_nearly_the_exact_tree(tmp_path):
    rng = np.random.default_rng(3)
    features = [number("a", 20), category("b", 12), number("c", 9)]
    codes, signal = random_table(rng, 150_000, features)
    labels = signal + rng.normal(size=150_000)
    path = write_store(tmp_path, features, codes, label=labels)
    options = {"num_leaves": 10, "num_iterations": 1, "learning_rate": 1.0}
    gradients, hessians = labels.mean() - labels, np.ones(150_000)
    values, _ = naive.grow(features, codes, gradients, hessians, LearnerOptions(**options))
    np.testing.assert_allclose(
        scores(fit(path, **options).model, path), labels.mean() + values, atol=1e-4
    )


@pytest.mark.parametrize("num_leaves", [2, 31, 128, 300])
def test_the_leaves_hold_the_rows_that_scoring_sends_there(tmp_path, num_leaves):
    rng = np.random.default_rng(4)
    features = [*MIXED, category("h", 2000), number("i", 1000)]
    codes, signal = random_table(rng, 70_000, features)
    path = write_store(tmp_path, features, codes, label=signal)
    model = fit(path, num_leaves=num_leaves, num_iterations=3).model
    for tree in model.trees:
        assert len(tree.leaves) == num_leaves
        rows = np.bincount(naive.leaf_numbers(tree, model.schema, codes))
        np.testing.assert_array_equal(rows, tree.leaves["rows"])
        assert rows.min() >= 20
    np.testing.assert_array_equal(scores(model, path), naive.raw_scores(model, codes))


def test_a_side_with_next_to_none_of_the_weight_is_not_ruled_out(tmp_path):
    first, second, weights = np.arange(5000) % 2, np.zeros(5000, int), np.ones(5000)
    labels = 1.0 * first
    second[1], labels[1], weights[1] = 1, -50, 1e-12
    features, codes = [number("a", 2), number("b", 2)], [first + 1, second + 1]
    path = write_store(tmp_path, features, codes, label=labels, weight=weights)
    options = {"lambda_l1": 10.0, "min_data_in_leaf": 0, "min_sum_hessian_in_leaf": 0.0}
    assert len(fit(path, num_iterations=1, **options).model.trees[0].leaves) == 3


def test_a_tree_that_peels_off_small_groups_can_be_stopped_as_it_grows(tmp_path, monkeypatch):
    rng, calls = np.random.default_rng(5), []
    codes = np.where(rng.random(1_000_000) < 0.98, 1, rng.integers(2, 251, 1_000_000))
    path = write_store(tmp_path, [category("a", 250)], [codes], label=rng.normal(size=251)[codes])
    monkeypatch.setattr(grower, "grow", lambda *arguments: calls.append(grow(*arguments)))
    fit(
        path, threads=1, num_iterations=1, num_leaves=250, max_cat_threshold=1, min_data_per_group=1
    )
    assert len(calls) >= 3
