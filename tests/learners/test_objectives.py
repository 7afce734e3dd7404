"""Each objective: its derivatives, its trees against LightGBM's, and the labels it refuses."""

import lightgbm
import numpy as np
import pytest

from ootrain import objectives
from ootrain.errors import OotrainError, UsageError
from ootrain.model.file import load_model
from tests.learners.tables import FEATURES, labels_for, raw_scores, table
from tests.train import naive
from tests.train.binned import fit, number, random_table, write_store

# Each objective, and its hessian over the true one, or None where that is only a stand-in.
SMOOTH = [
    (objectives.Regression(), 1),
    (objectives.Binary(("0", "1")), 1),
    (objectives.Binary(("0", "1"), scale_pos_weight=7.0), 1),
    (objectives.CrossEntropy(), 1),
    (objectives.Multiclass(("0", "1", "2", "3")), 4 / 3),
    (objectives.Poisson(), np.exp(0.7)),
    (objectives.Gamma(), 1),
    (objectives.Tweedie(1.0), 1),
    (objectives.Tweedie(1.3), 1),
    (objectives.AbsoluteError(), None),
    (objectives.Huber(0.6), None),
    (objectives.Quantile(0.2), None),
]


@pytest.mark.parametrize(("objective", "damping"), SMOOTH, ids=repr)
def test_derivatives_equal_finite_differences(objective, damping):
    rng, step = np.random.default_rng(0), 1e-4
    targets = labels_for(objective.name, rng, rng.normal(size=300))
    scores = rng.normal(size=(objective.outputs, 300))

    def at(output, shift):
        moved, found = scores.copy(), np.empty((3, 300))
        moved[output] += shift
        objective.losses(moved, targets, found[0])
        objective.gradients(moved, targets, output, found[1], found[2])
        return found

    gradients, hessians = np.empty((2, 300))
    for output in objective.each_output(scores, targets, gradients, hessians):
        slopes = (at(output, step) - at(output, -step)) / (2 * step)
        np.testing.assert_allclose(gradients, slopes[0], rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(hessians, damping * slopes[1] if damping else 1, rtol=1e-5)
        assert at(output, 0)[0].min() > -1e-9


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "multiclass"},
        {"objective": "poisson"},
        {"objective": "gamma"},
        {"objective": "tweedie", "tweedie_variance_power": 1.2},
        {"objective": "cross_entropy"},
        {"objective": "huber", "alpha": 8.0},
    ],
    ids=lambda options: options["objective"],
)
def test_weighted_trees_equal_lightgbms(tmp_path, options):
    rng = np.random.default_rng(1)
    features = [number("a", 100), number("b", 30), number("c", 5)]
    codes, signal = random_table(rng, 6000, features)
    labels, weights = labels_for(options["objective"], rng, signal), rng.integers(1, 4, 6000)
    path = write_store(tmp_path, features, codes, label=labels, weight=weights)
    options = options | {"num_leaves": 6, "min_data_in_leaf": 0, "min_sum_hessian_in_leaf": 30.0}
    ours = raw_scores(fit(path, num_iterations=4, max_delta_step=0.0, **options).model, path)

    values = np.where(np.array(codes) == 0, np.nan, codes).T
    options |= {"min_data_in_bin": 1, "verbose": -1, "num_class": len(ours), "num_threads": 1}
    peer = lightgbm.train(options, lightgbm.Dataset(values, labels, weight=weights), 4)
    np.testing.assert_allclose(ours.T.squeeze(), peer.predict(values, raw_score=True), atol=1e-5)


@pytest.mark.parametrize("spread", ["normal", "ties", "wild"])
@pytest.mark.parametrize("weighted", [False, True])
def test_refitted_leaves_are_exact_quantiles(tmp_path, spread, weighted):
    rng, rows = np.random.default_rng(2), 70_000
    codes, signal = random_table(rng, rows, FEATURES)
    labels = signal + rng.normal(size=rows)
    labels = {"normal": labels, "ties": labels.round(), "wild": np.sinh(labels) ** 9}[spread]
    weights = rng.integers(1, 4, rows) if weighted else np.ones(rows, int)
    roles = {"label": labels, "offset": rng.integers(0, 2, rows)} | (
        {"weight": weights} if weighted else {}
    )
    path = write_store(tmp_path, FEATURES, codes, **roles)
    model = fit(path, objective="quantile", alpha=0.25, num_iterations=1, learning_rate=0.5).model

    def quantile(values, chosen):
        repeated = np.repeat(values[chosen], weights[chosen])
        return np.quantile(repeated, 0.25, method="averaged_inverted_cdf")

    assert model.base_scores == pytest.approx([quantile(labels - roles["offset"], slice(None))])
    residuals = labels - (model.base_scores[0] + roles["offset"])
    leaves = naive.leaf_numbers(model.trees[0], model.schema, codes)
    expected = [quantile(residuals, leaves == leaf) / 2 for leaf in range(31)]
    np.testing.assert_allclose(model.trees[0].leaves["value"], expected, rtol=1e-12)


def test_huber_learns_labels_far_larger_than_alpha(tmp_path):
    rng = np.random.default_rng(3)
    codes, signal = random_table(rng, 3000, FEATURES)
    path = write_store(tmp_path, FEATURES, codes, label=1e5 * signal)
    errors = raw_scores(fit(path, objective="huber", num_iterations=40).model, path) - 1e5 * signal
    assert np.abs(errors).mean() < 0.3e5 * signal.std()


@pytest.mark.parametrize("objective", ["poisson", "tweedie", "gamma"])
def test_exposure_scales_the_prediction_and_the_start_fits_it(tmp_path, objective):
    exposures = np.random.default_rng(4).uniform(0.01, 50, 500)
    codes = [np.ones(500)]
    path = write_store(tmp_path, [number("a", 3)], codes, label=3 * exposures, exposure=exposures)
    model = fit(path, objective=objective, num_iterations=2).model
    assert model.base_scores == pytest.approx([np.log(3)])
    np.testing.assert_allclose(model.objective.predict(raw_scores(model, path))[0], 3 * exposures)


def test_scale_pos_weight_is_a_weight_on_the_positive_rows(tmp_path):
    codes, labels = table("binary", 3000)
    plain = write_store(tmp_path, FEATURES, codes, label=labels)
    weighted = write_store(tmp_path, FEATURES, codes, label=labels, weight=1 + 4 * labels)
    model = fit(plain, scale_pos_weight=5.0, num_iterations=3).model
    assert load_model(tmp_path / "model.json").objective == model.objective
    expected = raw_scores(fit(weighted, num_iterations=3).model, plain)
    np.testing.assert_allclose(raw_scores(model, plain), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("objective", "labels", "message"),
    [
        ("poisson", [1, -2.5], "'label' has the value -2.5"),
        ("tweedie", [0, 0], "is 0 in every training row"),
        ("gamma", [0, 3], "has the value 0, and the objective gamma takes numbers above 0"),
        ("cross_entropy", [0, 1.5], "has the value 1.5"),
        ("l1", [0, np.inf], "has the value inf"),
        ("multiclass", [4, 4], "one class only, '4'"),
        ("multiclass", range(1001), "more than 1,000 values"),
    ],
)
def test_unsuitable_labels_are_named(tmp_path, objective, labels, message):
    path = write_store(tmp_path, [number("a", 3)], [np.ones(len(labels))], label=np.array(labels))
    with pytest.raises(OotrainError, match=message):
        fit(path, objective=objective)


def test_options_of_other_objectives_are_refused(tmp_path):
    path = write_store(tmp_path, [number("a", 3)], [np.ones(3)], label=np.arange(3))
    with pytest.raises(UsageError, match="--alpha does not apply to the objective regression"):
        fit(path, alpha=0.5)
    with pytest.raises(UsageError, match="--alpha must be below 1"):
        fit(path, objective="quantile", alpha=2.0)
    first = fit(path, objective="quantile", alpha=0.3, num_iterations=1).model
    with pytest.raises(UsageError, match=r"--init-model has --alpha 0\.3"):
        fit(path, alpha=0.4, init=first)
