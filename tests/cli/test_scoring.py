import io
import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

import ootrain
from scripts.faults.harness import attempt, succeed, write_table


def predicted(data, *options, model="m.json"):
    text = succeed("predict", model, data, "-o", "-", *options).output
    return pd.read_csv(io.StringIO(text))


def test_tables_and_stores_score_alike_in_every_output_format(work):
    expected = predicted("t.csv")
    assert list(expected) == ["prediction"] and len(expected) == 10_000
    table = pd.read_csv("t.csv").drop(columns=["clicked", "timestamp"])
    table[table.columns[::-1]].to_parquet("t.parquet")
    for data, threads in (("t.parquet", 1), ("s.zarr", 1), ("s.zarr", 3)):
        succeed("predict", "m.json", data, "-o", "p.parquet", "--threads", threads)
        pd.testing.assert_frame_equal(pd.read_parquet("p.parquet"), expected, check_exact=True)
    raw = predicted("t.csv", "--raw", "--keep", "id,site")
    assert list(raw) == ["id", "site", "prediction"] and list(raw["id"]) == list(range(10_000))
    np.testing.assert_allclose(expit(raw["prediction"]), expected["prediction"], rtol=1e-14)


def test_a_table_with_no_rows_gives_only_a_header(work):
    Path("none.csv").write_text("site,age,score,noise\n")
    assert succeed("predict", "m.json", "none.csv", "-o", "-").output == "prediction\n"


def test_a_bad_row_late_in_the_input_leaves_the_earlier_predictions(work):
    Path("p.csv").write_text("earlier")
    Path("bad.csv").write_text(Path("t.csv").read_text() + "1,2026-01-01,a,3,oops,1,0\n")
    finished = attempt("predict", "m.json", "bad.csv", "-o", "p.csv")
    assert finished.status == 1 and "'oops'" in finished.log and "10002" in finished.log
    assert Path("p.csv").read_text() == "earlier"
    assert work.names() == ["bad.csv", "m.json", "p.csv", "s.zarr", "t.csv"]


def test_a_store_with_other_bins_is_refused_until_it_is_made_like_the_model(work):
    write_table(Path("later.csv"), 3000, first_row=20_000)
    succeed("convert", "later.csv", "-o", "l.zarr")
    assert "convert --like" in attempt("predict", "m.json", "l.zarr", "-o", "-").log
    succeed("convert", "later.csv", "-o", "l.zarr", "--like", "m.json", "--overwrite")
    pd.testing.assert_frame_equal(predicted("l.zarr"), predicted("later.csv"), check_exact=True)


@pytest.mark.parametrize("data", ["w.csv", "w.zarr", "unweighted.csv"])
def test_evaluate_equals_scikit_learn_on_weighted_words_with_blanks(data, work):
    table = pd.read_csv("t.csv", usecols=["site", "score", "clicked"])
    table["clicked"] = table["clicked"].map({0: "stay", 1: "churn"}).where(table.index % 7 > 0)
    table["w"] = np.random.default_rng(0).exponential(size=len(table))
    table.to_csv("w.csv", index=False)
    table.drop(columns="w").to_csv("unweighted.csv", index=False)
    succeed("convert", "w.csv", "-o", "w.zarr", "--label", "clicked", "--weight", "w")
    succeed("train", "w.zarr", "-o", "w.json", "--positive-class", "churn", "--num-iterations", 4)
    known = table.assign(p=predicted("w.csv", model="w.json")["prediction"]).dropna()
    truth, weights = known["clicked"] == "churn", None if data == "unweighted.csv" else known["w"]
    expected = {
        "logloss": metrics.log_loss(truth, known["p"], sample_weight=weights),
        "auc": metrics.roc_auc_score(truth, known["p"], sample_weight=weights),
        "accuracy": metrics.accuracy_score(truth, known["p"] > 0.5, sample_weight=weights),
    }
    found = succeed("evaluate", "w.json", data, "--json").json
    assert (found["rows"], found["unlabelled_rows"]) == (len(known), len(table) - len(known))
    assert found["metrics"] == pytest.approx(expected, rel=1e-9)


def test_a_regression_with_an_offset_is_evaluated_and_needs_its_offset(work):
    options = "--label", "score", "--offset", "noise", "--num-iterations", 3
    succeed("train", "t.csv", "-o", "r.json", *options)
    table = pd.read_csv("t.csv")
    errors = predicted("t.csv", model="r.json")["prediction"] - table["score"]
    expected = {"rmse": (errors**2).mean() ** 0.5, "mae": errors.abs().mean()}
    assert succeed("evaluate", "r.json", "t.csv", "--json").json["metrics"] == pytest.approx(
        expected
    )
    table.drop(columns="noise").to_csv("less.csv", index=False)
    assert "no column 'noise'" in attempt("predict", "r.json", "less.csv", "-o", "-").log


def test_evaluate_on_one_class_an_unknown_class_or_none(work):
    def evaluated(label):
        Path("one.csv").write_text(f"site,age,score,noise,clicked\nsite-1,30,0,0,{label}\n")
        return attempt("evaluate", "m.json", "one.csv", "--json")

    assert evaluated("1").json["metrics"]["auc"] is None
    assert "has the value '2'" in evaluated("2").log
    assert "nothing to evaluate" in evaluated("").log


def test_tables_train_and_validate_as_their_stores_do(work):
    write_table(Path("v.csv"), 2000, first_row=20_000)
    succeed("convert", "v.csv", "-o", "v.zarr", "--like", "s.zarr")
    options = "--num-iterations", 4, "--ignore", "id,noise", "--json"
    stores = succeed("train", "s.zarr", "-o", "a.json", "--valid", "v.zarr", *options).json
    columns = "--label", "clicked", "--time", "timestamp", "--scratch", "spare"
    tables = succeed("train", "t.csv", "-o", "b.json", "--valid", "v.csv", *columns, *options).json
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
    evaluated = succeed("evaluate", "a.json", "v.csv", "--json").json["metrics"]
    assert stores["metrics"] == tables["metrics"] == pytest.approx(evaluated)
    assert not list(Path("spare").iterdir())


@pytest.mark.parametrize("data", ["t.csv", "s.zarr"])
@pytest.mark.parametrize("command", [["predict", "-o", "p.parquet"], ["evaluate"]])
def test_the_smallest_limit_named_is_enough_and_holds(command, data, work):
    arguments = [*command, "m.json", data, "--quiet", "--memory"]
    smallest = int(re.search(r"--memory (\d+)MB", attempt(*arguments, "100MB").log)[1])
    assert attempt(*arguments, f"{smallest - 1}MB").status == 1
    code = (
        "import sys; from ootrain import cli, machine; cli.prepare(); "
        "print(cli.run(sys.argv[1:]), machine.peak_memory_bytes())"
    )
    output = subprocess.check_output([sys.executable, "-c", code, *arguments, f"{smallest}MB"])
    status, peak_bytes = map(int, output.split())
    assert status == 0 and peak_bytes < smallest * 10**6


def test_a_terminal_gets_bars_and_no_time_stamps(work):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-m", "ootrain", "verify", "s.zarr"]
    subprocess.run(command, stderr=theirs, stdout=theirs, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        shown = b"".join(iter(lambda: read_some(terminal), b"")).decode()
    assert re.match(r"\rVerifying: +0%\|", shown) and "s.zarr is whole" in shown


def read_some(terminal):
    with suppress(OSError):  # how a terminal that nobody holds open ends
        return terminal.read(4096)
    return b""


def test_a_wide_model_parses_only_what_it_uses_and_still_needs_every_column(work):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 120))).add_prefix("c")
    frame.assign(y=frame["c77"] > 0).to_csv("wide.csv", index=False)
    model = ootrain.train("wide.csv", "wide.json", label="y", num_iterations=2, num_leaves=2).model
    frame.assign(c5="anything").to_csv("scored.csv", index=False)
    ootrain.predict(model, "scored.csv", "p.parquet")
    assert np.array_equal(pd.read_parquet("p.parquet")["prediction"], model.predict(frame))
    ootrain.predict(model, "scored.csv", "c.parquet", contributions=True)
    assert pd.read_parquet("c.parquet").shape == (300, 122)
    frame.drop(columns="c5").to_csv("short.csv", index=False)
    with pytest.raises(ootrain.OotrainError, match="no column 'c5'"):
        ootrain.predict(model, "short.csv", "p.parquet")
