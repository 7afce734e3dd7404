import math

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as reference

from ootrain.budget import Budget
from ootrain.errors import UsageError
from ootrain.metrics import Scored, make_metric, ranked
from ootrain.objectives import Binary, Regression
from ootrain.runtime import Runtime

BINARY, REGRESSION = Binary(("0", "1")), Regression()
REFERENCES = {
    "logloss": lambda y, raw, w: reference.log_loss(y, expit(raw), sample_weight=w),
    "auc": lambda y, raw, w: reference.roc_auc_score(y, raw, sample_weight=w),
    "accuracy": lambda y, raw, w: reference.accuracy_score(y, raw > 0, sample_weight=w),
    "rmse": lambda y, raw, w: reference.root_mean_squared_error(y, raw, sample_weight=w),
    "mae": lambda y, raw, w: reference.mean_absolute_error(y, raw, sample_weight=w),
}


def scored_rows(rows=5003, decimals=9):
    random = np.random.default_rng(5)
    raw = random.normal(0, 2, rows).round(decimals)
    labels = (random.random(rows) < expit(raw)).astype(float)
    return raw, labels, random.exponential(1, rows) * (random.random(rows) < 0.9)


def pieces(raw, labels, weights, size=700):
    for start in range(0, len(raw), size):
        part = slice(start, start + size)
        yield Scored(raw[None, part], labels[part], None if weights is None else weights[part])


def tallied(name, objective, folder, *columns):
    tally = make_metric(name, objective).tally(Runtime(Budget(10**9), 1), folder)
    for scored in pieces(*columns):
        tally.add(tally.prepare(scored))
    try:
        return tally.finish()
    finally:
        tally.close()


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("decimals", [0, 9])
def test_metrics_equal_scikit_learn(name, weighted, decimals, tmp_path):
    raw, labels, weights = scored_rows(decimals=decimals)
    weights = weights if weighted else None
    objective = REGRESSION if name in ("rmse", "mae") else BINARY
    expected = REFERENCES[name](labels, raw, weights)
    exact = tallied(name, objective, tmp_path, raw, labels, weights)
    assert exact == pytest.approx(expected, rel=1e-10)
    metric = make_metric(name, objective)
    total = sum(metric.summarize(scored) for scored in pieces(raw, labels, weights))
    assert metric.finish(total) == pytest.approx(expected, rel=1e-4 if name == "auc" else 1e-10)


@pytest.mark.parametrize("order", ["shuffled", "rising", "falling"])
@pytest.mark.parametrize("decimals", [1, 9])
def test_auc_is_exact_when_it_spills(order, decimals, tmp_path, monkeypatch):
    monkeypatch.setattr(ranked, "_MOST_ENTRIES", 100)
    columns = scored_rows(decimals=decimals)
    if order != "shuffled":
        rows = np.argsort(columns[0] if order == "rising" else -columns[0])
        columns = [column[rows] for column in columns]
    raw, labels, weights = columns
    expected = reference.roc_auc_score(labels, raw, sample_weight=weights)
    assert tallied("auc", BINARY, tmp_path, *columns) == pytest.approx(expected, rel=1e-12)
    assert not list(tmp_path.iterdir())


def test_auc_of_barely_separated_classes_is_exactly_one(tmp_path):
    labels = np.arange(100_000) % 2.0
    raw = np.where(labels, np.nextafter(0.3, 1), 0.3)
    weights = np.random.default_rng(0).random(len(labels))
    assert tallied("auc", BINARY, tmp_path, raw, labels, weights) == 1.0


@pytest.mark.parametrize("name", ["auc", "logloss", "rmse"])
def test_a_metric_of_no_rows_is_not_a_number(name, tmp_path):
    assert math.isnan(tallied(name, BINARY, tmp_path, np.empty(0), np.empty(0), None))


def test_extreme_scores_stay_finite_and_ordered():
    scored = Scored(np.array([[-1e300, -800.0, 800.0, 1e300]]), np.array([0.0, 1.0, 0.0, 1.0]))
    loss, auc = make_metric("logloss", BINARY), make_metric("auc", BINARY)
    assert loss.finish(loss.summarize(scored)) == pytest.approx(400)
    assert auc.finish(auc.summarize(scored)) == 0.75


def test_names_are_checked_against_the_objective():
    assert make_metric("binary_logloss", BINARY).name == "logloss"
    with pytest.raises(UsageError, match="Did you mean 'accuracy'"):
        make_metric("acuracy", BINARY)
    with pytest.raises(UsageError, match="Choose from rmse, mae"):
        make_metric("auc", REGRESSION)
