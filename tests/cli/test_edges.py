"""Options and data at their extremes, and options that must not be passed over in silence."""

import re
from pathlib import Path

import numpy as np
import pytest

import ootrain
from scripts.faults.harness import attempt, succeed


def write(name, **columns):
    lines = zip(*(map(str, values) for values in columns.values()), strict=True)
    Path(name).write_text("".join(",".join(line) + "\n" for line in [columns, *lines]))


@pytest.fixture
def x(work):
    return np.random.default_rng(0).normal(size=1000)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("s.zarr --sample 1", 1, "a draw kept no row"),
        ("s.zarr --max-depth 1e30", 2, "must be at most"),
        ("s.zarr --learning-rate 1e308", 2, "must be at most"),
        ("s.zarr --learning-rate 1e-320", 2, "must be at least"),
        ("s.zarr --scratch t.csv", 2, "is not a folder"),
        ("s.zarr --train-from=", 2, "is not a time"),
        ("s.zarr --valid-from=", 2, "is not a time"),
        ("s.zarr --null-values -999", 2, "did not read '-999' as missing"),
        ("s.zarr --init-model m.json --positive-class 0", 2, "--positive-class cannot change"),
        ("t.csv --label age --positive-class 30", 2, "does not apply to the objective regression"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(line, status, message, work):
    finished = attempt("train", *line.split(), "-o", "n.json")
    assert finished.status == status and message in finished.log
    assert not Path("n.json").exists()


@pytest.mark.parametrize("options", ["--early-stopping-rounds 5", "--valid absent.csv"])
def test_a_mistake_in_the_options_is_found_before_converting(options, work):
    finished = attempt("train", "t.csv", "-o", "n.json", "--label", "clicked", *options.split())
    assert finished.status and "Converted" not in finished.log


def test_an_offset_that_the_model_lacks_is_not_added_to_its_scores(x):
    write("r.csv", x=x, y=2 * x, shift=np.full(len(x), 100))
    succeed("convert", "r.csv", "-o", "r.zarr", "--label", "y", "--ignore", "shift")
    succeed("convert", "r.csv", "-o", "v.zarr", "--like", "r.zarr", "--offset", "shift")
    trained = succeed("train", "r.zarr", "-o", "r.json", "--valid", "v.zarr", "--json").json
    evaluated = succeed("evaluate", "r.json", "r.csv", "--json").json
    assert trained["metrics"] == pytest.approx(evaluated["metrics"])
    continued = attempt("train", "v.zarr", "-o", "n.json", "--init-model", "r.json")
    assert continued.status == 2 and "trained without --offset" in continued.log


@pytest.mark.parametrize(
    ("weight", "status", "messages"),
    [
        (1e300, 1, ["too far from 1"]),
        (1e-300, 1, ["too far from 1"]),
        (1e-9, 0, ["average 1e-09, so they are scaled"]),
    ],
)
def test_weights_far_from_one_are_named(weight, status, messages, x):
    write("r.csv", x=x, y=2 * x, w=np.full(len(x), weight))
    finished = attempt("train", "r.csv", "-o", "r.json", "--label", "y", "--weight", "w")
    assert finished.status == status and all(message in finished.log for message in messages)


def test_a_last_tree_that_overflows_is_an_error(work, monkeypatch):
    def overflowing(self, workset, tree, grown):
        tree.leaves["value"][0] = np.inf

    monkeypatch.setattr("ootrain.train.booster.Booster._settle_leaves", overflowing)
    finished = attempt("train", "s.zarr", "-o", "n.json", "--num-iterations", 1)
    assert finished.status == 1 and "diverged" in finished.log


@pytest.mark.parametrize(
    "line",
    [
        "train t.csv -o n.json --label clicked --num-iterations 2",
        "train t.csv -o n.json --label age --objective multiclass --num-iterations 1",
        "train t.csv -o n.json --label clicked --learner linear --num-iterations 2",
        "train t.csv -o n.json --init-model m.json --valid t.csv --num-iterations 2",
        "train s.zarr -o n.json --valid t.csv --num-iterations 2",
        "plan t.csv --label site",
    ],
)
def test_the_limit_named_is_enough_for_converting_and_training(line, work):
    arguments = [*line.split(), "--memory"]
    named = int(re.search(r"--memory (\d+)MB", attempt(*arguments, "100MB").log)[1])
    assert "too small" in attempt(*arguments, f"{named - 2}MB").log
    assert attempt(*arguments, f"{named}MB").status == 0


def test_large_tables_are_not_converted_for_a_training_that_cannot_fit(work, monkeypatch):
    monkeypatch.setattr("ootrain.api.training._SOON_CONVERTED_BYTES", 0)
    arguments = "train", "t.csv", "-o", "n.json", "--label", "age", "--objective", "multiclass"
    finished = attempt(*arguments, "--memory", "400MB")
    assert "too small" in finished.log and "Converted" not in finished.log
    assert attempt(*arguments, "--num-iterations", 1, "--memory", "1GB").status == 0


def test_plan_counts_numbered_classes_and_knows_the_learners(work, monkeypatch):
    monkeypatch.setattr("ootrain.train.estimate._probe_nanoseconds", lambda: 1.0)
    succeed("convert", "t.csv", "-o", "a.zarr", "--label", "age")

    def planned(data, *options):
        plan = succeed("plan", data, "--label", "age", "--memory", "4GB", "--json", *options)
        return plan.json["steps"]["train"]

    plain, classes = planned("a.zarr"), planned("a.zarr", "--objective", "multiclass")
    assert classes["memory_bytes"] > plain["memory_bytes"] + 62 * 8 * 10_000
    assert classes["seconds"] > 2 * plain["seconds"]
    assert planned("t.csv", "--objective", "multiclass") == classes
    assert planned("a.zarr", "--learner", "linear")["seconds"] < plain["seconds"]
    refused = attempt("plan", "a.zarr", "--learner", "forest", "--objective", "poisson")
    assert refused.status == 2 and "--learner forest takes" in refused.log


def test_a_learning_rate_that_runs_away_is_an_error(x):
    write("r.csv", x=x, y=3 * x)
    finished = attempt("train", "r.csv", "--label", "y", "-o", "r.json", "--learning-rate", 10)
    assert finished.status == 1 and "diverged" in finished.log and not Path("r.json").exists()


def test_an_exposure_needs_an_objective_for_numbers(x):
    write("e.csv", x=x, years=1 + x * x, y=np.rint(x * x))
    line = "train", "e.csv", "--label", "y", "--exposure", "years", "-o", "e.json"
    finished = attempt(*line)
    assert finished.status == 2 and "--exposure needs an --objective" in finished.log
    succeed(*line, "--objective", "poisson", "--num-iterations", 1)


def test_a_later_config_file_adds_to_an_earlier(x):
    Path("a.toml").write_text("num-iterations = 2\nnum-leaves = 3\n")
    Path("b.toml").write_text("num-iterations = 4\n")
    succeed("train", "s.zarr", "-o", "c.json", "--config", "a.toml", "--config", "b.toml")
    model = ootrain.load("c.json")
    assert (model.iterations, model.options["num_leaves"]) == (4, 3)
