"""The random forest, against scikit-learn's at equal size."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from ootrain.errors import UsageError
from ootrain.kernels.bootstrap import bootstrap
from ootrain.model.file import load_model
from tests.learners.tables import FEATURES, labels_for, raw_scores, table
from tests.train.binned import fit, number, random_table, write_store


@pytest.mark.parametrize("objective", ["binary", "multiclass", "regression"])
def test_its_loss_is_near_scikit_learns(tmp_path, objective):
    rng, features = np.random.default_rng(0), [number(name, 30) for name in "abcdefghi"]
    codes, signal = random_table(rng, 9000, features, blanks=0)
    values, labels = np.array(codes).T, labels_for(objective, rng, signal)
    path = write_store(tmp_path, features, values[:4000].T, label=labels[:4000])
    test = write_store(tmp_path, features, values[4000:].T, label=labels[4000:])
    size = {"num_iterations": 25, "num_leaves": 64, "min_data_in_leaf": 10}
    result = fit(path, valid=test, learner="forest", objective=objective, **size)
    model = load_model(tmp_path / "model.json")
    ours = model.objective.predict(raw_scores(model, test)).T.squeeze()

    is_number = objective == "regression"
    kind = RandomForestRegressor if is_number else RandomForestClassifier
    peer = kind(25, max_leaf_nodes=64, min_samples_leaf=10, random_state=0)
    peer.fit(values[:4000], labels[:4000])
    theirs = (peer.predict if is_number else peer.predict_proba)(values[4000:])
    loss = root_mean_squared_error if is_number else log_loss
    assert loss(labels[4000:], ours) < 1.02 * loss(labels[4000:], theirs)
    assert next(iter(result.metrics.values())) == pytest.approx(loss(labels[4000:], ours))


def test_bootstrap_counts_are_poisson_and_differ_by_seed():
    counts = np.ones((2, 60_000))
    for seed in range(2):
        bootstrap(seed, counts[seed], np.ones(60_000))
    np.testing.assert_allclose(np.cov(counts), np.eye(2), atol=0.03)
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.01)


def test_samples_give_ten_trees_to_a_pass_and_keep_the_mean(tmp_path):
    codes, labels = table("binary", 20_000)
    path = write_store(tmp_path, FEATURES, codes, label=labels)
    result = fit(path, learner="forest", num_iterations=30, sample=4000)
    assert (result.passes, result.sample_rows) == (3, 4000)
    assert raw_scores(result.model, path).mean() == pytest.approx(labels.mean(), abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "poisson"}, "not poisson"),
        ({"learning_rate": 0.5}, "--learning-rate does not apply"),
        ({"holdout": 0.5, "early_stopping_rounds": 2}, "--early-stopping-rounds does not apply"),
    ],
)
def test_what_it_cannot_honour_is_refused(tmp_path, options, message):
    codes, labels = table("poisson", 50)
    with pytest.raises(UsageError, match=message):
        fit(write_store(tmp_path, FEATURES, codes, label=labels), learner="forest", **options)
