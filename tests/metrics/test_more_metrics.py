"""The metrics of numbers, amounts and many classes, against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from scipy.special import huber, xlogy
from sklearn import metrics as reference

from ootrain import objectives
from ootrain.budget import Budget
from ootrain.metrics import Scored, make_metric, ranked
from ootrain.runtime import Runtime
from tests.learners.tables import labels_for

BINARY, CLASSES = objectives.Binary(("0", "1"), 3.0), objectives.Multiclass(tuple("01234"))
NUMBER = objectives.Regression()


def mean_of(terms):
    return lambda y, p, sample_weight: np.average(terms(y, p), weights=sample_weight)


def of_classes(function, **more):
    return lambda y, p, **w: function(y, p.argmax(1) if p.ndim > 1 else p > 0.5, **more, **w)


CASES = [
    (BINARY, "average_precision", reference.average_precision_score),
    (BINARY, "logloss", reference.log_loss),
    (BINARY, "f1", of_classes(reference.f1_score)),
    (CLASSES, "logloss", partial(reference.log_loss, labels=range(5))),
    (CLASSES, "accuracy", of_classes(reference.accuracy_score)),
    (CLASSES, "f1", of_classes(reference.f1_score, average="macro")),
    (NUMBER, "mse", reference.mean_squared_error),
    (NUMBER, "r2", reference.r2_score),
    (NUMBER, "mape", reference.mean_absolute_percentage_error),
    (objectives.Huber(0.7), "huber", mean_of(lambda y, p: huber(0.7, y - p))),
    (objectives.Quantile(0.3), "quantile", partial(reference.mean_pinball_loss, alpha=0.3)),
    (objectives.Poisson(), "poisson", reference.mean_poisson_deviance),
    (objectives.Poisson(), "rmse", reference.root_mean_squared_error),
    (objectives.Gamma(), "gamma", reference.mean_gamma_deviance),
    (objectives.Tweedie(1.7), "tweedie", partial(reference.mean_tweedie_deviance, power=1.7)),
    (
        objectives.CrossEntropy(),
        "logloss",
        mean_of(lambda y, p: -xlogy(y, p) - xlogy(1 - y, 1 - p)),
    ),
]


def tallied(metric, raw, labels, weights, folder):
    tally = metric.tally(Runtime(Budget(10**9), 1), folder)
    for part in np.array_split(np.arange(len(labels)), 7):
        of_part = None if weights is None else weights[part]
        tally.add(tally.prepare(Scored(raw[:, part], labels[part], of_part)))
    try:
        return tally.finish()
    finally:
        tally.close()


@pytest.mark.parametrize(("objective", "name", "function"), CASES)
@pytest.mark.parametrize(("weighted", "decimals"), [(False, 0), (True, 0), (True, 9)])
def test_it_equals_scikit_learn(
    tmp_path, monkeypatch, objective, name, function, weighted, decimals
):
    monkeypatch.setattr(ranked, "_MOST_ENTRIES", 300)
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(objective.outputs, 2001)).round(decimals)
    labels = labels_for(objective.name, rng, raw[0])
    weights = rng.exponential(size=2001) * (rng.random(2001) < 0.9) if weighted else None
    expected = function(labels, objective.predict(raw).T.squeeze(), sample_weight=weights)
    found = tallied(make_metric(name, objective), raw, labels, weights, tmp_path)
    assert found == pytest.approx(expected, rel=1e-9)


def test_r2_of_small_differences_between_huge_labels(tmp_path):
    labels, raw = 1e12 + np.random.default_rng(1).normal(size=(2, 1000))
    found = tallied(make_metric("r2", NUMBER), raw[None], labels, None, tmp_path)
    assert found == pytest.approx(reference.r2_score(labels - 1e12, raw - 1e12), rel=1e-12)
