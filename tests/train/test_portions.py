"""A sampling pass reads only some slabs, as long as they can stand for the others."""

import numpy as np
import pytest

from ootrain.store import layout
from ootrain.train.sampling import portions
from ootrain.train.sampling.portions import Portion
from tests.train.binned import category, fit, number, random_table, scores, write_store

ROWS = 400_000
FEATURES = [number("a", 100), number("b", 100), category("c", 200)]
OPTIONS = {"sample": 16_000, "num_iterations": 34, "num_leaves": 8}


@pytest.fixture(autouse=True)
def many_short_slabs(monkeypatch):
    monkeypatch.setattr(layout, "LARGEST_SLAB_ROWS", 4096)
    monkeypatch.setattr(portions, "FEWEST_SLABS", 16)


def table(seed=0):
    rng = np.random.default_rng(seed)
    codes, signal = random_table(rng, ROWS, FEATURES)
    return codes, 1.0 * (signal + rng.logistic(size=ROWS) > 0)


def last_share(result):
    return result.model.sampling["round"]["portion"]["share"]


@pytest.mark.parametrize("slab_count", [200, 1000, 20_000])
def test_portions_are_spread_evenly_overlap_and_reach_every_slab(slab_count):
    rows, portion, seen, last = np.ones(slab_count), Portion(), set(), None
    for _ in range(11):
        portion = portion.following(0.0, rows)
        slabs = portion.slabs(rows)
        assert len(slabs) == pytest.approx(slab_count / 8, abs=3)
        assert np.diff(slabs).max() <= 13
        if last is not None:
            assert len(np.intersect1d(slabs, last)) == pytest.approx(len(slabs) / 4, abs=3)
        seen, last = seen | set(slabs.tolist()), slabs
    assert len(seen) == slab_count


def test_slabs_without_training_rows_take_no_turn():
    rows = np.r_[np.zeros(900), np.ones(100)]
    slabs = Portion().following(0.0, rows).slabs(rows)
    assert slabs.min() >= 900 and len(slabs) == pytest.approx(16, abs=2)


def test_shuffled_rows_are_read_in_portions_at_no_cost_in_loss(tmp_path, monkeypatch):
    codes, labels = table()
    path = write_store(tmp_path, FEATURES, codes, label=labels)
    in_portions = fit(path, **OPTIONS)
    monkeypatch.setattr(portions, "FEWEST_SLABS", ROWS)
    whole = fit(path, **OPTIONS)
    assert (last_share(whole), whole.passes) == (1, 5)
    assert last_share(in_portions) < 0.5 and in_portions.passes <= 3
    losses = [
        np.logaddexp(0, scores(each.model, path) * (1 - 2 * labels)).mean()
        for each in (in_portions, whole)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    assert in_portions.model.trees[-1].leaves["rows"].sum() == pytest.approx(ROWS, rel=0.05)


def test_rows_sorted_by_a_category_are_all_read(tmp_path):
    codes, labels = table()
    order = codes[2].argsort(kind="stable")
    path = write_store(tmp_path, FEATURES, [each[order] for each in codes], label=labels[order])
    assert last_share(fit(path, **OPTIONS)) == 1


@pytest.mark.parametrize("clumped", ["feature", "label"])
def test_a_clump_in_one_slab_is_met_by_every_pass(tmp_path, clumped):
    codes, labels = table()
    codes[0][codes[0] == 7] = 8
    if clumped == "feature":
        codes[0][200_000:201_000] = 7
    else:
        labels[200_000:201_000] = 0.5
    path = write_store(tmp_path, FEATURES, codes, label=labels)
    result = fit(path, **OPTIONS | {"num_iterations": 3, "objective": "cross_entropy"})
    assert result.model.sampling["round"]["portion"]["least_share"] == 1


def test_a_rule_that_changes_from_slab_to_slab_widens_the_portions(tmp_path):
    codes, labels = table()
    flipped = np.random.default_rng(1).random(ROWS // 4096 + 1).repeat(4096)[:ROWS] < 0.3
    path = write_store(tmp_path, FEATURES, codes, label=np.where(flipped, 1 - labels, labels))
    assert last_share(fit(path, **OPTIONS)) == 1


def test_rare_positives_in_one_slab_are_all_drawn(tmp_path):
    codes, _ = table()
    labels = np.zeros(ROWS)
    labels[200_000:200_050], codes[0][200_000:200_050] = 1, 7
    path = write_store(tmp_path, FEATURES, codes, label=labels)
    result = fit(path, **OPTIONS | {"num_iterations": 3})
    assert last_share(result) == 1
    assert scores(result.model, path)[200_000:200_050].min() > result.model.base_scores[0]


@pytest.mark.parametrize("first", [2, 9, 14])
def test_threads_and_continuing_change_nothing(tmp_path, first):
    codes, labels = table()
    path, options = write_store(tmp_path, FEATURES, codes, label=labels), OPTIONS | {"holdout": 0.1}
    whole = fit(path, output=tmp_path / "whole.json", **options | {"num_iterations": 26})
    start = fit(path, threads=1, **options | {"num_iterations": first}).model
    rest = options | {"num_iterations": 26 - first, "init": start, "threads": 3}
    fit(path, output=tmp_path / "rest.json", **rest)
    assert last_share(whole) < 1
    assert (tmp_path / "rest.json").read_bytes() == (tmp_path / "whole.json").read_bytes()


def test_a_round_saved_without_a_portion_goes_on(tmp_path):
    codes, labels = table()
    path = write_store(tmp_path, FEATURES, codes, label=labels)
    start = fit(path, **OPTIONS | {"num_iterations": 3}).model
    del start.sampling["round"]["portion"]
    assert fit(path, **OPTIONS | {"num_iterations": 5, "init": start}).iterations == 8
