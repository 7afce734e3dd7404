"""What holds for every objective and learner: the same bytes, and constraints that are kept."""

import itertools

import numpy as np
import pytest

from ootrain.budget import Budget
from ootrain.errors import OotrainError, TryAgain
from ootrain.runtime import Runtime
from tests.learners.tables import FEATURES, StopsAt, labels_for, raw_scores, table
from tests.train.binned import fit, random_table, write_store

JOBS = {
    "multiclass": {"objective": "multiclass"},
    "multiclass sampled": {"objective": "multiclass", "sample": 20_000},
    "quantile": {"objective": "quantile"},
    "huber sampled": {"objective": "huber", "sample": 70_000},
    "tweedie sampled": {"objective": "tweedie", "sample": 20_000},
    "lambdarank": {"objective": "lambdarank"},
    "lambdarank sampled": {"objective": "lambdarank", "sample": 20_000},
    "forest": {"objective": "binary", "learner": "forest"},
    "forest sampled": {"objective": "multiclass", "learner": "forest", "sample": 20_000},
    "linear": {"objective": "poisson", "learner": "linear"},
}


def fit_in_least_memory(path, **options):
    with pytest.raises(OotrainError, match="smallest that would do") as refusal:
        fit(path, spare_mb=0, **options)
    least = int(str(refusal.value).rpartition(" ")[2].removesuffix("MB."))
    return fit(path, runtime=Runtime(Budget(least * 10**6), 1), **options)


@pytest.mark.parametrize("job", JOBS)
def test_memory_threads_and_a_stop_change_no_byte(tmp_path, job):
    rows, output = 270_000, tmp_path / "model.json"
    codes, labels = table(JOBS[job]["objective"], rows)
    roles = {"group": np.arange(rows) % 50_000, "weight": 1 + np.arange(rows) % 3}
    path = write_store(tmp_path, FEATURES, codes, label=labels, **roles)
    options = JOBS[job] | {"num_iterations": 12 if "sampled" in job else 4, "holdout": 0.05}
    options |= {} if job == "linear" else {"num_leaves": 5}
    fit_in_least_memory(path, **options)
    expected = output.read_bytes()

    output.unlink()
    with pytest.raises(TryAgain):
        fit(path, runtime=StopsAt(3).runtime, **options)
    again = StopsAt(1000)
    fit(path, runtime=again.runtime, **options)
    assert again.notes[0].startswith("Resuming")
    assert output.read_bytes() == expected
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "job",
    ["regression", "binary", "poisson", "l1", "quantile", "huber", "lambdarank", "forest"],
)
def test_constrained_models_are_monotone(tmp_path, job, seed):
    rng = np.random.default_rng(seed)
    codes, signal = random_table(rng, 3000, FEATURES)
    roles = {"label": labels_for(job, rng, signal), "group": np.arange(3000) // 10}
    options = {"learner" if job == "forest" else "objective": job, "num_iterations": 8}
    options |= {"min_data_in_leaf": 2, "lambda_l1": 0.1 * seed, "max_bin": (None, 20)[seed]}
    path = write_store(tmp_path, FEATURES, codes, **roles)
    grid = np.array(list(itertools.product(*(range(f.code_count) for f in FEATURES)))).T
    every_row = write_store(tmp_path, FEATURES, grid)

    def steps(**constraints):
        scores = raw_scores(fit(path, **options, **constraints).model, every_row)
        scores = scores.reshape([feature.code_count for feature in FEATURES])
        return np.diff(scores[1:], axis=0), -np.diff(scores[:, :, 1:], axis=2)

    assert all(step.min() < 0 for step in steps())
    held = steps(monotone_constraints=("a=+1", "c=-1"))
    assert all(step.min() >= 0 for step in held) and any(step.max() > 0 for step in held)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (("a",), "such as age="),
        (("a=2",), "such as age="),
        (("b=+1",), "no order"),
        (("a=1", "a=-1"), "two directions"),
        (("z=+1",), "'z'"),
    ],
)
def test_bad_constraints_are_named(tmp_path, constraints, message):
    codes, labels = table("regression", 20)
    with pytest.raises(OotrainError, match=message):
        fit(write_store(tmp_path, FEATURES, codes, label=labels), monotone_constraints=constraints)


def test_more_trees_keep_a_models_constraints_and_cannot_add_any(tmp_path):
    codes, labels = table("regression", 3000)
    path, name = write_store(tmp_path, FEATURES, codes, label=labels), FEATURES[0].name
    constrained = {"monotone_constraints": (f"{name}=-1",)}
    whole = fit(path, num_iterations=6, **constrained).model
    start = fit(path, num_iterations=3, **constrained).model
    continued = fit(path, num_iterations=3, init=start).model
    assert np.array_equal(raw_scores(continued, path), raw_scores(whole, path))
    with pytest.raises(OotrainError, match="without this constraint"):
        fit(path, init=fit(path, num_iterations=1).model, **constrained)
