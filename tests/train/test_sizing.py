"""`--sample auto` follows the optimism that it measures."""

import numpy as np
import pytest

from ootrain.options import LearnerOptions
from ootrain.train.growing.coarsen import choose_coding
from ootrain.train.sampling import sizing
from tests.train.binned import category, fit, number, random_table, scores, write_store

DEFAULTS = LearnerOptions()


def needed(optimism, iteration=20, gain=1e-4, categorical_share=1.0):
    reading = sizing.Reading(10**7, categorical_share, gain + optimism, gain, 0.0)
    return sizing.needed_rows(DEFAULTS, reading, iteration, 10**9)


def test_small_tables_use_every_row():
    assert sizing.first_rows(DEFAULTS, 3_999_999, 0.5) is None
    assert sizing.first_rows(DEFAULTS, 2**33, 0.5) == sizing.FEWEST_ROWS
    assert sizing.first_rows(LearnerOptions(sample=1000), 1000, 0.5) is None


def test_the_size_follows_optimism_up_to_all_the_rows():
    assert needed(4e-4) == pytest.approx(2 * needed(2e-4))
    assert needed(2e-4, iteration=400) == pytest.approx(8 * needed(2e-4))
    assert needed(2e-4, gain=0.01, categorical_share=0) < needed(2e-4, gain=0.01)
    assert needed(-1) == 10**7 / 2
    assert needed(0.02) is None


def test_noise_drives_a_run_to_all_the_rows_and_signal_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sizing, "FEWEST_ROWS", 20_000)
    rng, features = np.random.default_rng(1), [number("a", 200), number("b", 200)]
    codes, signal = random_table(rng, 200_000, features)
    for labels, all_rows in (signal, False), (rng.normal(size=200_000), True):
        result = fit(write_store(tmp_path, features, codes, label=labels), num_iterations=8)
        assert (result.sample_rows == 200_000) == all_rows


def test_a_category_does_not_win_splits_by_the_luck_of_a_sample(tmp_path):
    rng, features = np.random.default_rng(3), [number("weak", 50), category("noise", 60)]
    codes = [rng.integers(1, feature.code_count, 400_000) for feature in features]
    labels = 0.08 * (codes[0] > 25) + rng.normal(size=400_000)
    path = write_store(tmp_path, features, codes, label=labels)
    options = {"num_leaves": 2, "num_iterations": 6, "learning_rate": 0.01, "sample": 20_000}
    assert [tree.splits["feature"][0] for tree in fit(path, **options).model.trees] == [0] * 6


def test_merged_bins_are_even_and_keep_a_common_value_alone():
    counts = np.full(256, 10)
    counts[100] = 5000
    recode = choose_coding(number("x", 255), counts, 15).recode
    sizes = np.bincount(recode)
    assert (recode[0], sizes[0], len(sizes), sizes[recode[100]]) == (0, 1, 16, 1)
    assert sizes.max() <= 24


def test_a_lower_max_bin_gives_a_model_for_the_stores_own_bins(tmp_path):
    rng, features = np.random.default_rng(2), [number("a", 255), category("b", 40)]
    codes, labels = random_table(rng, 20_000, features)
    path = write_store(tmp_path, features, codes, label=labels)
    model = fit(path, max_bin=7, num_iterations=30).model
    splits = np.concatenate([tree.splits for tree in model.trees])
    assert 4 < len(set(splits["threshold"][splits["feature"] == 0])) <= 7
    assert np.mean((scores(model, path) - labels) ** 2) < 0.1 * labels.var()
