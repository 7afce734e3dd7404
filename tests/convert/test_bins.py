"""Edges and levels come from the whole input."""

import numpy as np
import pytest

from ootrain.convert.edges import choose_edges
from ootrain.convert.sample import level_for, picked_rows
from tests.convert.converting import convert, shrink, write, write_parquet


def codes_of(values, max_bin=255, whole=True):
    edges = choose_edges(*np.unique(values, return_counts=True), max_bin, whole)
    assert np.isfinite(edges).all() and (np.diff(edges) > 0).all() and len(edges) < max_bin
    return edges.searchsorted(values)


@pytest.mark.parametrize(
    "values",
    [
        [1700000001.0, 1700000002, 1700000003, 1700000004],
        [-np.inf, -1.7e308, -1e39, 0, 5e-324, 1e-50, 1, np.nextafter(1, 2), 1e39, 1.7e308, np.inf],
        [-np.inf, np.inf],
    ],
)
@pytest.mark.parametrize("whole", [True, False])
def test_few_values_get_a_bin_each(values, whole):
    assert (np.diff(codes_of(np.array(values), whole=whole)) == 1).all()


@pytest.mark.parametrize("max_bin", [2, 3, 15, 63, 255])
@pytest.mark.parametrize("whole", [True, False])
def test_bins_are_all_used_and_even(max_bin, whole):
    counts = np.bincount(codes_of(np.random.default_rng(0).normal(size=20000), max_bin, whole))
    assert len(counts) == max_bin
    assert counts.max() - counts.min() <= 2


@pytest.mark.parametrize("max_bin", [3, 15, 255])
@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("common", [-9.0, 0.0, 2.5, 9.0])
def test_the_commonest_value_is_alone_and_the_rest_share_the_other_bins(max_bin, whole, common):
    values = np.append(np.full(9000, common), np.random.default_rng(0).normal(size=3000))
    codes = codes_of(values, max_bin, whole)
    assert np.count_nonzero(codes == codes[0]) == 9000
    assert len(set(codes)) >= 0.99 * max_bin - 1


def test_float32_values_and_their_decimals_get_the_same_edges():
    decimals = np.random.default_rng(0).normal(size=5000).round(3)
    singles = decimals.astype(np.float32).astype(np.float64)
    edges = [
        choose_edges(*np.unique(v, return_counts=True), 255, False) for v in (decimals, singles)
    ]
    np.testing.assert_array_equal(*edges)


def test_a_sample_is_spread_over_all_rows_and_thins_out_of_a_larger_one():
    assert [level_for(rows, 100) for rows in (0, 100, 101, 200, 201)] == [0, 0, 1, 1, 2]
    coarse, fine = picked_rows(33, 1000), picked_rows(30, 8000)
    assert (coarse >> 33).tolist() == list(range(1000))
    assert set(coarse) <= set(fine)
    assert 400 < np.count_nonzero(coarse % 2) < 600


def test_values_and_categories_of_the_last_tenth_get_their_own_codes(tmp_path, monkeypatch):
    shrink(monkeypatch, sample_rows=500)
    for part in range(10):
        rows = "".join(f"{part * 400 + row},w{part}\n" for row in range(400))
        write(tmp_path / f"{part}.csv", "x,w\n" + rows + ("0,rare\n" if part == 9 else ""))
    stored = convert(tmp_path / "*.csv", max_bin=50)
    assert len(set(stored.codes["x"][3600:4000])) >= 5
    assert stored.words("w")[-2:] == ["w9", "rare"]


@pytest.mark.parametrize("usual", [0, 0.1, 1700000001])
def test_rare_values_that_the_sample_missed_stay_apart(tmp_path, monkeypatch, usual):
    shrink(monkeypatch, sample_rows=10)
    values = np.full(5000, float(usual))
    values[[1234, 4321]] += [1, -1]
    stored = convert(write_parquet(tmp_path / "a.parquet", {"x": values, "same": values * 0}))
    assert [stored.codes["x"][row] for row in (4321, 0, 1234)] == [1, 2, 3]
    assert not stored.statistics("x").constant
    assert stored.statistics("same").constant


def test_the_commonest_levels_are_kept_wherever_they_lie(tmp_path, monkeypatch):
    shrink(monkeypatch, sample_rows=500)
    words = [f"id{row}" for row in range(3000)] + ["late"] * 300 + ["last"] * 600 + [""] * 5
    rows = "".join(f"{word},u{row}\n" for row, word in enumerate(words))
    stored = convert(write(tmp_path / "a.csv", "w,id\n" + rows), max_categories=3)
    assert stored.column("w").levels[:2] == ("last", "late")
    assert (stored.statistics("w").unkept, stored.statistics("w").missing) == (2999, 5)
    assert stored.codes["w"].count(0) == 3004
    assert stored.statistics("id").unique and not stored.statistics("w").unique


def test_very_long_text_is_not_kept_as_a_level(tmp_path):
    stored = convert(write(tmp_path / "a.csv", f"w\n{'a' * 2000}\nb\n"))
    assert stored.words("w") == [None, "b"]
    assert stored.statistics("w").unkept == 1


def test_more_bins_than_a_byte_holds(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", {"x": np.arange(1000)})
    assert convert(path, max_bin=1000).codes["x"] == list(range(1, 1001))
