"""Labels, weights and features on which trainers lose the signal or diverge."""

import numpy as np
import pytest

from tests.train.binned import category, fit, number, random_table, scores, write_store


def log_loss(raw, labels):
    return np.logaddexp(0, np.where(labels, -raw, raw)).mean()


@pytest.mark.parametrize("rows", [400, 80_000])
def test_small_differences_on_labels_of_a_billion(tmp_path, rows):
    codes = np.resize([1, 2, 3, 4], rows)
    labels = 1e9 + np.array([0, 0.001, 0.004, 0.002, 0.003])[codes]
    path = write_store(tmp_path, [number("x", 4)], [codes], label=labels)
    model = fit(path, learning_rate=0.5, num_iterations=30).model
    np.testing.assert_allclose(scores(model, path), labels, rtol=0, atol=1e-5)


@pytest.mark.parametrize("rows", [400, 80_000])
def test_one_huge_label_hides_no_small_ones(tmp_path, rows):
    codes = np.resize([1, 2, 3, 4], rows)
    labels = codes * 1.0
    codes[7], labels[7] = 5, 1e12
    path = write_store(tmp_path, [number("x", 5)], [codes], label=labels)
    model = fit(path, learning_rate=1.0, num_iterations=2, min_data_in_leaf=1).model
    np.testing.assert_allclose(scores(model, path), labels, rtol=1e-12, atol=1e-3)


def test_light_rows_are_fitted_as_well_as_heavy_ones(tmp_path):
    codes = np.resize([1, 2, 3, 4], 80_000)
    labels, weights = np.array([0, 5.0, -3, 2, 7])[codes], np.where(codes > 2, 1e-6, 1.0)
    path = write_store(tmp_path, [number("x", 4)], [codes], label=labels, weight=weights)
    model = fit(path, learning_rate=1.0, num_iterations=1, min_data_in_leaf=0).model
    np.testing.assert_allclose(scores(model, path), labels, atol=1e-3)


def test_scaling_every_weight_down_changes_nothing(tmp_path):
    rng, features = np.random.default_rng(1), [number("a", 30), category("b", 9)]
    codes, labels = random_table(rng, 30_000, features)
    found = []
    for weight in 1.0, 1e-9:
        path = write_store(tmp_path, features, codes, label=labels, weight=np.full(30_000, weight))
        found.append(scores(fit(path, num_iterations=3, num_leaves=8).model, path))
    np.testing.assert_allclose(*found, atol=1e-3)


@pytest.mark.parametrize("sample", ["all", 100_000])
def test_one_positive_in_ten_thousand_beats_a_constant(tmp_path, sample):
    rng, rows = np.random.default_rng(2), 1_400_000
    features = [number(f"x{n}", 255) for n in range(5)]
    codes = [rng.integers(1, 256, rows) for _ in features]
    risk = np.exp((codes[0] + codes[1]) / 74)
    chances = 1e-4 * risk / risk.mean()
    labels, half = 1.0 * (rng.random(rows) < chances), rows // 2
    train = write_store(tmp_path, features, [c[:half] for c in codes], label=labels[:half])
    test = write_store(tmp_path, features, [c[half:] for c in codes])
    raw, truth = scores(fit(train, sample=sample).model, test), chances[half:]

    def expected_loss(raw):
        return (truth * np.logaddexp(0, -raw) + (1 - truth) * np.logaddexp(0, raw)).mean()

    assert expected_loss(raw) < expected_loss(np.log(labels[:half].mean()))


@pytest.mark.parametrize("sample", ["all", 20_000])
def test_a_feature_that_is_rarely_set_is_found(tmp_path, sample):
    rng, rows = np.random.default_rng(3), 400_000
    noise, rare = rng.integers(1, 51, rows), np.ones(rows, int)
    rare[-40:] = 2
    features = [number("noise", 50), number("rare", 2)]
    path = write_store(tmp_path, features, [noise, rare], label=rare - 1.0)
    raw = scores(fit(path, sample=sample, num_iterations=40).model, path)
    assert raw[-40:].min() > 0 > raw[:-40].max()


def test_a_sample_of_sorted_weighted_rows_loses_little(tmp_path):
    rng, rows = np.random.default_rng(4), 500_000
    features = [number("a", 100), number("b", 100), category("c", 50)]
    codes, signal = random_table(rng, rows, features)
    labels = 1.0 * (signal + rng.logistic(size=rows) > 1)
    order, weights = labels.argsort(), 10 ** rng.uniform(-3, 3, rows)
    codes, labels = [column[order] for column in codes], labels[order]
    path = write_store(tmp_path, features, codes, label=labels, weight=weights)
    results = [fit(path, sample=sample, num_iterations=24) for sample in ("all", 100_000)]
    whole, sampled = (log_loss(scores(result.model, path), labels) for result in results)
    assert sampled < 1.003 * whole
    assert results[1].sample_rows == pytest.approx(100_000, rel=0.1)
    assert results[1].passes == 4
