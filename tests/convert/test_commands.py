"""Awkward inputs through the commands, from the file to the scores."""

import csv
import io
import json
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from scripts.faults.harness import attempt, succeed
from tests.convert.converting import shrink, write, write_parquet

# One tree that gives each leaf its mean label.
EXACT = ("--objective", "regression", "--num-iterations", 1, "--learning-rate", 1)
EXACT += ("--min-data-in-leaf", 1, "--min-data-per-group", 1, "--cat-smooth", 0, "--cat-l2", 0)
TOWNS = {"Köln": 1, "Bonn": 5, "Gießen": 9}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, **columns):
    if name.endswith(".parquet"):
        return write_parquet(Path(name), columns)
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return write(Path(name), text.getvalue())


def train(data, *options):
    return succeed("train", data, "-o", "m.json", "--label", "y", *EXACT, *options)


def scores(data, *options):
    output = succeed("predict", "m.json", data, "-o", "-", *options).output
    return pytest.approx([*map(float, output.split()[1:])], abs=1e-4)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([0, 0, None, None], [0, 0, 1, 1]),
        ([-np.inf, 2, 7, np.inf, None, None], [0, 0, 0, 0, 1, 1]),
        ([1700000001, 1700000002, 1700000003, 1700000004], [0, 0, 1, 1]),
        (["NA", "NA", "FR", "FR", None], [1, 1, 0, 0, 0]),
    ],
    ids=["zeros and blanks", "infinities", "close integers", "Namibia"],
)
def test_values_that_other_readers_merge_are_told_apart(name, x, y):
    train(table(name, x=x, y=y))
    json.loads(Path("m.json").read_text(), parse_constant=pytest.fail)
    assert scores(table("s.csv", x=x, y=y)) == y
    assert scores(table("s.parquet", x=x)) == y
    measured = succeed("evaluate", "m.json", name, "--json").json
    assert measured["rows"] == len(y) and measured["metrics"]["rmse"] < 1e-4


def test_what_appears_only_in_the_last_file_is_learnt(monkeypatch):
    shrink(monkeypatch, sample_rows=200)
    for part in range(9):
        table(f"t/{part}.csv", x=[1, 2] * 100, word=["a", "b"] * 100, y=[0] * 200)
    table("t/9.csv", x=[50, 1] * 100, word=["a", "new"] * 100, y=[3, 7] * 100)
    train("t")
    assert scores(table("s.csv", x=[2, 50, 1], word=["b", "a", "new"])) == [0, 3, 7]


def test_a_category_scores_alone_as_among_others_and_an_unseen_one_as_a_blank():
    train(table("t.csv", x=["oak", "elm", "ash", None] * 2, y=[1, 5, 9, 3] * 2))
    assert scores(table("s.csv", x=["oak"])) == [1]
    assert scores(table("s.parquet", x=["yew", None, "ash"])) == [3, 3, 9]


def test_columns_are_found_by_name_and_an_absent_one_is_named():
    train(table("t.csv", a=[1, 2, 1, 2], b=[1, 1, 2, 2], y=[0, 1, 2, 3]))
    assert scores(table("s.csv", extra=["?", "!"], b=[1, 2], a=[2, 1])) == [1, 2]
    for command in (("predict", "-o", "-"), ("evaluate",)):
        finished = attempt(*command, "m.json", table("s.csv", a=[1], y=[0]))
        assert finished.status == 1 and "has no column 'b'" in finished.log


@pytest.mark.parametrize(
    ("no", "yes", "options"), [("stay", "churn", ("--positive-class", "churn")), (1, 2, ())]
)
def test_two_classes_keep_their_names_and_blank_labels_are_left_out(no, yes, options):
    data = table("t.csv", x=[0, 1, 0] * 30, y=[no, yes, None] * 30)
    assert succeed("convert", data, "-o", "s", "--label", "y", "--json").json["rows"] == 90
    if options:
        assert "--positive-class" in attempt("train", "s", "-o", "m.json").log
    succeed("train", "s", "-o", "m.json", *options)
    assert scores(table("s.csv", x=[0, 1])) == [0, 1]
    measured = succeed("evaluate", "m.json", data, "--json").json
    assert (measured["rows"], measured["metrics"]["auc"]) == (60, 1)


def test_one_class_is_refused_by_column_and_value():
    data = table("t.csv", x=[0, 1], y=["stay", "stay"])
    finished = attempt("train", data, "-o", "m.json", "--label", "y")
    assert finished.status == 1 and "'y'" in finished.log and "stay" in finished.log


def test_the_summary_points_out_an_id_and_a_constant():
    data = table("t.csv", id=[f"u{row}" for row in range(300)], same=[1] * 300, y=[0, 1] * 150)
    finished = succeed("convert", data, "-o", "s", "--label", "y", "--max-categories", 30)
    assert "30 levels  90.0% of rows in levels not kept" in finished.output
    assert "Unique in each row, so of no use (leave out with --ignore): id." in finished.output
    assert "Constant, so of no use (leave out with --ignore): same." in finished.output


RESPELLINGS = {
    "letter case": str.upper,
    "decomposed": lambda word: unicodedata.normalize("NFD", word),
    "final stop": lambda word: word + ".",
    "full width": lambda word: chr(ord(word[0]) + 0xFEE0) + word[1:],
}


@pytest.mark.parametrize("respell", RESPELLINGS.values(), ids=RESPELLINGS)
def test_a_respelt_category_is_never_passed_over_quietly(respell, monkeypatch):
    shrink(monkeypatch)
    towns, labels = [*TOWNS] * 400, [*TOWNS.values()] * 400
    mixed = table("mixed.csv", x=[*towns, respell("Köln")], y=[*labels, 1])
    assert "Warning: Categories match by spelling" in train(mixed, "--quiet").log
    assert not train(table("t.csv", x=towns, y=labels), "--quiet").log
    most = table("most.parquet", x=[respell("Köln")] * 3, y=[1] * 3)
    for command in (("predict", "-o", "-", "--quiet"), ("evaluate", "--quiet")):
        log = succeed(*command, "m.json", mixed).log
        assert "mixed.csv, line 1202: column 'x'" in log and ascii("Köln") in log
        refused = attempt(*command, "m.json", most)
        assert refused.status == 1 and "row 1: column 'x'" in refused.log
        assert not succeed(*command, "m.json", table("new.csv", x=["Ulm"], y=[1])).log


def test_scoring_in_the_wrong_encoding_is_refused_however_late(monkeypatch):
    shrink(monkeypatch)
    train(table("t.csv", x=[*TOWNS] * 2, y=[*TOWNS.values()] * 2))
    data = write(Path("s.csv"), ("x\n" + "Bonn\n" * 900 + "Köln\n").encode("cp1252"))
    finished = attempt("predict", "m.json", data, "-o", "p.csv")
    assert finished.status == 1 and "line 902" in finished.log and "--encoding" in finished.log
    assert scores(data, "--encoding", "cp1252") == [5] * 900 + [1]


def test_rows_that_get_no_score_are_warned_of():
    train(table("t.csv", x=[1, 2], y=[0, 1]))
    data = write(Path("s.csv"), "x,y\n1,0\n,\n2,1\n")
    assert scores(data) == [0, 1]
    assert "Skipped 1 empty row" in succeed("predict", "m.json", data, "-o", "-", "--quiet").log


@pytest.mark.parametrize(
    ("kind", "rare", "value_type"),
    [(pa.string(), "007", "text"), (pa.timestamp("s"), 86400, "timestamp")],
)
def test_a_sparse_column_that_the_sample_missed_has_its_declared_type(
    monkeypatch, kind, rare, value_type
):
    shrink(monkeypatch, sample_rows=2)
    x, y = pa.array([None] * 999 + [rare], kind), [0] * 999 + [1]
    train(table("t.parquet", x=x, y=y))
    assert f'"{value_type}"' in Path("m.json").read_text()
    assert scores("t.parquet") == y
