"""Files of format version 1 must open and score as recorded, whatever changes later."""

import json
import shutil
from pathlib import Path

import pytest

from scripts.faults.harness import succeed, write_table

FOLDER = Path(__file__).parent / "fixtures" / "format-1"
STORE, MODEL = FOLDER / "store.zarr", FOLDER / "model.json"
RECORDED = json.loads((FOLDER / "recorded.json").read_text())


def raw_scores(model, data):
    lines = succeed("predict", model, data, "-o", "-", "--raw").output.split()
    return [float(line) for line in lines[1:]]


def test_the_store_is_whole():
    assert succeed("verify", STORE, "--json").json["rows"] == RECORDED["rows"]
    assert succeed("inspect", STORE, "--json").json["fingerprint"] == RECORDED["fingerprint"]


def test_the_model_scores_as_recorded():
    expected = RECORDED["raw_scores_of_every_150th_row"]
    assert raw_scores(MODEL, STORE)[::150] == raw_scores(MODEL, FOLDER / "rows.csv") == expected
    metrics = succeed("evaluate", MODEL, STORE, "--json", "--metric", "logloss,auc,accuracy")
    assert metrics.json["metrics"] == pytest.approx(RECORDED["metrics"], rel=1e-9)


def test_the_store_can_grow_and_the_model_go_on(tmp_path):
    store = shutil.copytree(STORE, tmp_path / "store.zarr")
    more = write_table(tmp_path / "more.csv", 4000, first_row=4500)
    assert succeed("convert", more, "-o", store, "--append", "--json").json["rows"] == 8500
    assert raw_scores(MODEL, store) == raw_scores(MODEL, STORE) + raw_scores(MODEL, more)
    options = "--init-model", MODEL, "--num-iterations", 2, "--json"
    assert succeed("train", store, "-o", tmp_path / "m.json", *options).json["iterations"] == 7
