"""The example configs, what the commands write for many classes, and real tables."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, log_loss

import ootrain
from scripts.faults.harness import attempt, succeed
from tests.learners.tables import table

CONFIGS = Path(__file__).parents[2] / "configs"
OBJECTIVE_OF_CONFIG = {
    "classes": "multiclass",
    "counts": "poisson",
    "amounts": "tweedie",
    "quantile": "quantile",
    "shares": "cross_entropy",
    "ranking": "lambdarank",
    "forest": "binary",
    "linear": "binary",
}
NAMES = np.array(["west", "a,b", "=1+1", "größe"])


def write_table(path, objective, label="y", **others):
    codes, labels = table(objective, 1500)
    columns = dict(zip(["power", "b", "c"], codes, strict=True))
    columns[label] = NAMES[labels.astype(int)] if objective == "multiclass" else labels
    columns |= {name: 1 + np.arange(1500) % count for name, count in others.items()}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(("name", "objective"), OBJECTIVE_OF_CONFIG.items())
def test_each_example_config_trains_and_evaluates(tmp_path, name, objective):
    config, model = CONFIGS / f"{name}.toml", tmp_path / "m.json"
    entries = tomllib.loads(config.read_text())
    roles = {entries[role]: 90 for role in ("weight", "exposure", "group") if role in entries}
    rows = write_table(tmp_path / "t.csv", objective, entries["label"], **roles)
    trained = succeed("train", rows, "-o", model, "--config", config, "--json").json
    assert trained["objective"].startswith(objective)
    measured = succeed("evaluate", model, rows, "--config", config, "--json").json["metrics"]
    assert measured.keys() == trained["metrics"].keys() and None not in measured.values()


def test_the_search_config(tmp_path):
    options, store = ("--config", CONFIGS / "search.toml", "--json"), tmp_path / "t.zarr"
    rows = write_table(tmp_path / "t.csv", "binary", "churned", customer=90)
    succeed("convert", rows, "-o", store, *options)
    assert len(succeed("cv", store, "--num-iterations", 5, *options).json["folds"]) == 4
    assert (
        succeed("tune", store, "-o", tmp_path / "b.toml", "--trials", 1, *options).json["best"]
        > 0.7
    )


@pytest.mark.parametrize("learner", ["gbdt", "forest", "linear"])
def test_classes_keep_their_names_in_predictions_and_the_confusion_matrix(tmp_path, learner):
    rows, model = write_table(tmp_path / "t.csv", "multiclass"), tmp_path / "m.json"
    succeed("train", rows, "-o", model, "--label", "y", "--learner", learner, "--num-iterations", 8)
    succeed("predict", model, rows, "-o", tmp_path / "p.csv", "--keep", "y")
    scored, classes = pd.read_csv(tmp_path / "p.csv"), sorted(NAMES)
    assert list(scored) == ["y", "prediction", *(f"probability_{name}" for name in classes)]
    probabilities = scored.iloc[:, 2:].to_numpy()
    assert list(scored["prediction"]) == [classes[n] for n in probabilities.argmax(axis=1)]

    facts = succeed("evaluate", model, rows, "--json").json
    assert facts["metrics"]["logloss"] == pytest.approx(log_loss(scored["y"], probabilities))
    expected = confusion_matrix(scored["y"], scored["prediction"]).tolist()
    assert facts["confusion"] == {"classes": classes, "matrix": expected}
    assert "größe" in succeed("evaluate", model, rows).output

    pd.read_csv(rows).replace("west", "north").to_csv(rows, index=False)
    refused = attempt("evaluate", model, rows)
    assert refused.status == 1 and "north" in refused.log


@pytest.mark.parametrize("job", ["multiclass", "lambdarank", "linear"])
def test_the_smallest_memory_limit_that_is_named_holds(tmp_path, job):
    rows, output = 300_000, tmp_path / "m.json"
    codes, labels = table("binary", rows)
    labels += np.arange(rows) % 29
    columns = dict(zip("abcyg", [*codes, labels, np.arange(rows) % 30_000], strict=True))
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    ootrain.convert(tmp_path / "t.parquet", path := tmp_path / "t.zarr", label="y", group="g")
    how = ["--learner=linear", "--objective=poisson"] if job == "linear" else ["--objective", job]
    line = ["train", path, "-o", output, *how, "--num-iterations=1", "--holdout=0.5", "--json"]
    least = attempt(*line, "--memory=321MB").log.split()[-1].removesuffix(".")
    printed = subprocess.check_output([sys.executable, "-m", "ootrain", *line, "--memory", least])
    assert json.loads(printed)["peak_memory_bytes"] < int(least.removesuffix("MB")) * 10**6


@pytest.mark.skipif("OOTRAIN_TEST_DATA" not in os.environ, reason="needs real data")
def test_shuttle_is_learnt_with_the_default_options(tmp_path):
    rows = Path(os.environ["OOTRAIN_TEST_DATA"], "shuttle.csv.gz")
    result = ootrain.train(rows, tmp_path / "m.json", label="Class", holdout=0.25)
    assert result.metrics["accuracy"] > 0.999
