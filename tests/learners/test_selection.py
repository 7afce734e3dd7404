"""`cv` and `tune`, through the command line."""

import json
import tomllib
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ootrain
from ootrain.budget import Budget
from ootrain.errors import OotrainError, TryAgain
from ootrain.options import ColumnOptions, FoldOptions, LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.selection import ladder, search
from ootrain.selection.folds import fold_rules
from ootrain.selection.record import Run
from ootrain.selection.subsets import write_subset
from ootrain.slab import Slab
from ootrain.store.reader import open_store
from ootrain.train.groups import with_whole_groups
from ootrain.train.ranking import _Draw
from ootrain.train.request import Request
from ootrain.train.rows import hashed
from ootrain.train.setup import make_job
from scripts.faults.harness import attempt, succeed
from tests.learners.tables import FEATURES, StopsAt, table
from tests.train.binned import fit, write_store


@pytest.fixture
def store(tmp_path):
    codes, labels = table("binary", 2000)
    pd.DataFrame(dict(zip("abc", codes, strict=True)) | {'y "é"': labels}).to_csv(
        tmp_path / "t.csv", index=False
    )
    ootrain.convert(tmp_path / "t.csv", tmp_path / "t.zarr", label='y "é"', categorical="b")
    return tmp_path / "t.zarr"


def slabs_of(store):
    for index in range(store.slab_count):
        store.read(index, slab := Slab(store.schema, store.slab_rows))
        yield slab


def sides(store, rule, role):
    """A role's values in the training rows and in the validation rows."""
    parts = [
        [slab.roles[role][rows.indices(mask)] for mask in (rows.training, rows.validation)]
        for slab in slabs_of(store)
        for rows in [rule.apply(slab)]
    ]
    return [np.concatenate(side) for side in zip(*parts, strict=True)]


def request_of(store, runtime, **learner):
    options = ColumnOptions(), LearnerOptions(**learner), ValidationOptions(holdout=0.3)
    return Request.of(store, None, *options, None, runtime)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("roles", [("group",), ("time",), ("group", "time")])
def test_no_group_is_on_both_sides_and_time_runs_forward(tmp_path, seed, roles):
    rng, runtime = np.random.default_rng(seed), Runtime(Budget(10**9), 2)
    rows, count = (300_000, 5000, 900)[seed], int(rng.integers(2, 7))
    keys = rng.integers(0, 2**64, rows // 9, np.uint64)
    values = {"group": rng.choice(keys, rows), "time": rng.geometric(0.3**seed / 2, rows) - 9}
    codes, labels = table("lambdarank", rows)
    path = write_store(tmp_path, FEATURES, codes, label=labels, **{r: values[r] for r in roles})
    with open_store(path) as store:
        request = request_of(store, runtime)
        rules = fold_rules(request, FoldOptions(count), runtime)
        for rule in [*rules, request.rule] if "group" in roles else ():
            training, validation = sides(store, rule, "group")
            assert len(training) and len(validation) and not np.isin(validation, training).any()
        times = [sides(store, rule, "time") for rule in rules if "time" in roles]
        for fold, (training, validation) in enumerate(times):
            assert training.max() < validation.min()
            assert not fold or times[fold - 1][1].max() < validation.min()
        if roles == ("group",):
            held = np.concatenate([sides(store, rule, "group")[1] for rule in rules])
            np.testing.assert_array_equal(np.sort(held), np.sort(values["group"]))


def test_samples_take_whole_groups(tmp_path):
    rows, runtime = 600_000, Runtime(Budget(10**9), 2)
    codes, labels = table("lambdarank", rows)
    path = write_store(tmp_path, FEATURES, codes, label=labels, group=np.arange(rows) % 60_000)
    with open_store(path) as store:
        request = request_of(store, runtime, objective="lambdarank", sample=50_000)
        draw = _Draw(make_job(request, None, runtime, tmp_path), 10)
        drawn = np.concatenate([slab.roles["group"][draw.of(slab)[1]] for slab in slabs_of(store)])
        arguments = store.schema, request.rule, "training", 0.7, partial(hashed, salt=1)
        with write_subset(store, *arguments, tmp_path / "few", runtime) as subset:
            copied = np.concatenate([s.roles["group"][: s.rows] for s in slabs_of(subset)])
        held = sides(store, request.rule, "group")[1]
    for groups, expected in ((drawn, 50_000), (copied, 0.49 * rows)):
        assert len(groups) == pytest.approx(expected, rel=0.05)
        assert set(np.unique(groups, return_counts=True)[1]) == {10}
        assert not np.isin(groups, held).any()


def test_the_first_fold_is_the_holdout_and_the_summary_adds_up(store, tmp_path):
    result = succeed("cv", store, "--folds", 4, "--num-iterations", 5, "--json").json
    held = ootrain.train(store, tmp_path / "m.json", holdout=0.25, num_iterations=5)
    assert result["folds"][0]["metrics"] == held.metrics
    assert sum(fold["rows"] for fold in result["folds"]) == 3 * 2000
    losses = [fold["metrics"]["logloss"] for fold in result["folds"]]
    assert result["mean"]["logloss"] == pytest.approx(np.mean(losses))
    assert result["spread"]["logloss"] == pytest.approx(np.std(losses, ddof=1))
    assert "Spread" in succeed("cv", store, "--learner", "linear").output
    assert "--time" in attempt("cv", store, "--fold-by", "time").log


def test_a_stopped_cv_goes_on_from_its_fold_and_tree(store, tmp_path):
    options = {"folds": 3, "num_iterations": 5}
    with pytest.raises(TryAgain):
        ootrain.cv(store, runtime=StopsAt(7).runtime, **options)
    again = StopsAt(1000)
    assert ootrain.cv(store, runtime=again.runtime, **options) == ootrain.cv(store, **options)
    assert 1000 - again.left == 15 - 7
    assert not list(tmp_path.glob(".*"))


def test_tune_climbs_resumes_and_writes_a_config_for_train(store, tmp_path, monkeypatch):
    monkeypatch.setattr(ladder, "_FEWEST_ROWS", 300)
    best, fixed = tmp_path / "best.toml", ("--label", 'y "é"', "--num-leaves", 30)
    first = succeed("tune", store, "-o", best, "--trials", 4, *fixed, "--json")
    assert first.json["best"] < first.json["defaults"] and first.json["rows"] > 1500
    assert "ptuna" not in first.log and "study" not in first.log
    second = succeed("tune", store, "-o", best, "--trials", 6, *fixed)
    assert "Resuming after trial 4" in second.log and "best of 6 trials" in second.output
    assert "The defaults" not in second.log

    written = tomllib.loads(best.read_text())
    succeed("train", tmp_path / "t.csv", "-o", tmp_path / "m.json", "--config", best)
    assert ootrain.inspect(tmp_path / "m.json")["options"]["learner"] == written["learner"]
    assert written["num-leaves"] == 30
    assert not list(tmp_path.glob(".*"))


def test_tune_survives_failed_trials(store, tmp_path, monkeypatch, capfd):
    def fails_unless_boosting(request, *more, fit=search.fit):
        if request.learner.learner != "gbdt":
            raise OotrainError("No luck.")
        return fit(request, *more)

    monkeypatch.setattr(search, "fit", fails_unless_boosting)
    options = {"trials": 9, "metric": "auc", "early_stopping_rounds": 2}
    result = ootrain.tune(store, tmp_path / "b.toml", **options)
    assert result.trials == 9 and result.failed_trials in (2, 3)
    assert result.best >= result.defaults > 0.5
    assert capfd.readouterr() == ("", "")


def test_a_winner_on_a_sample_gets_more_iterations_for_all_rows(store, tmp_path, monkeypatch):
    monkeypatch.setattr(ladder, "_FEWEST_ROWS", 300)
    monkeypatch.setattr(ladder.Ladder, "promotion", lambda *arguments: None)
    result = ootrain.tune(store, tmp_path / "b.toml", trials=1, early_stopping_rounds=3)
    history = json.loads((tmp_path / "b.toml").read_text().rpartition("# ")[2])["content"]
    assert result.rows < 500
    assert result.options["num_iterations"] > 1.5 * history["runs"][1]["iterations"]


def test_tune_exits_0_at_its_time_limit(store, tmp_path):
    ended = succeed(
        "tune", store, "-o", tmp_path / "b.toml", "--time-limit", "0.000001s", "--seed", 3
    )
    assert "no trial finished" in ended.output
    assert tomllib.loads((tmp_path / "b.toml").read_text()) == {"seed": 3}


def test_only_the_best_third_climb_and_only_if_there_is_time():
    runs = [Run(trial, {}, 0, loss, 1, 1.0) for trial, loss in enumerate([0.5, 0.4, 0.3, None])]
    rungs = ladder.Ladder(2, runs)
    assert rungs.promotion(99, hurry=False) is None
    assert rungs.promotion(99, hurry=True) is runs[2]
    runs.append(Run(4, {}, 0, 0.6, 1, 1.0))
    assert rungs.promotion(9, hurry=False) is runs[2] is rungs.winner()
    assert rungs.promotion(7, hurry=False) is None
    runs += [Run(0, {}, 1, 0.2, 1, 4.0), Run(2, {}, 1, 0.25, 1, 4.0)]
    assert rungs.winner().trial == 0


def grouped_store(tmp_path, groups, **more):
    codes, labels = table("binary", len(groups))
    return write_store(tmp_path, FEATURES, codes, label=labels, group=groups, **more)


@pytest.mark.parametrize("seed", range(3))
def test_a_split_by_time_keeps_short_lived_groups_whole(tmp_path, seed):
    rng, runtime = np.random.default_rng(seed), Runtime(Budget(10**9), 2)
    starts = rng.integers(0, 1000, 2000).repeat(10)
    times = starts + rng.integers(0, 50, 20_000)
    path = grouped_store(tmp_path, np.arange(20_000) // 10, time=times)
    with open_store(path) as store:
        by_time = replace(request_of(store, runtime).rule, holdout=None, valid_from=800)
        training, validation = sides(store, with_whole_groups(by_time, store, runtime), "group")
    assert not np.isin(validation, training).any()
    assert len(validation) == np.count_nonzero(times >= 800)
    assert len(training) >= 0.99 * np.count_nonzero(starts < 750)
    assert fit(path, valid_from="800", num_iterations=1).rows == len(training)


def test_a_split_by_time_warns_of_groups_that_last(tmp_path):
    path = grouped_store(tmp_path, np.arange(2000) % 50, time=np.arange(2000))
    with pytest.warns(UserWarning, match="on both sides"):
        assert fit(path, valid_from="1500", num_iterations=1).rows == 1500


def test_few_groups_are_dealt_out_evenly(tmp_path):
    path = grouped_store(tmp_path, np.arange(2000) % 5 + 1)
    assert [fold.rows for fold in ootrain.cv(path, num_iterations=1).folds] == [1600] * 5
    with pytest.raises(OotrainError, match="6 folds need 6 groups"):
        ootrain.cv(path, folds=6)


def test_tune_samples_the_rows_of_large_groups_and_keeps_train_from(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_MOST_VALIDATION_ROWS", 30)
    path = grouped_store(tmp_path, np.arange(6000) % 52, time=np.arange(6000))
    options = {"trials": 1, "num_iterations": 2, "train_from": "100", "fold_by": "group"}
    assert ootrain.tune(path, tmp_path / "best.toml", **options).failed_trials == 0
    assert tomllib.loads((tmp_path / "best.toml").read_text())["train-from"] == "100"
