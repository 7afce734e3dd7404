"""The model's bytes depend on the store and the learner options, and on nothing else."""

import os
import subprocess
import sys

import numpy as np
import pytest

from ootrain.budget import Budget
from ootrain.errors import OotrainError, TryAgain
from ootrain.kernels.intrinsics import HAS_AVX512
from ootrain.runtime import Runtime
from ootrain.train import job, resources
from tests.train.binned import category, fit, number, random_table, write_store

ROWS = 300_000
JOBS = {
    "all rows": {"num_leaves": 150, "num_iterations": 3, "holdout": 0.1},
    "sampled": {"sample": 140_000, "num_iterations": 7, "feature_fraction": 0.8, "holdout": 0.1},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Every kind of lane, in several panels."""
    rng = np.random.default_rng(5)
    features = [number(f"n{i}", bins) for i, bins in enumerate([255] * 11 + [63] * 9 + [15, 9, 3])]
    features += [category("a", 300), category("b", 3000), category("c", 5)]
    codes, signal = random_table(rng, ROWS, features)
    for i in range(30):
        features.append(number(f"sparse{i}", 100))
        codes.append(np.where(rng.random(ROWS) < 0.05, rng.integers(0, 101, ROWS), 1 + i))
        signal += (codes[-1] > 60) * 2 / (1 + i)
    labels = 1.0 * (signal + rng.normal(size=ROWS) > 0)
    return write_store(tmp_path_factory.mktemp("store"), features, codes, label=labels)


def trained(store, output, **options):
    fit(store, output=output, **options)
    return output.read_bytes()


def smallest_limit(store, **options):
    with pytest.raises(OotrainError, match="smallest that would do") as refusal:
        fit(store, spare_mb=0, **options)
    return int(str(refusal.value).split("--memory ")[1].split("MB")[0]) * 10**6


@pytest.mark.parametrize("name", JOBS)
def test_memory_and_threads_change_nothing(store, tmp_path, monkeypatch, name):
    expected = trained(store, tmp_path / "roomy.json", threads=3, **JOBS[name])
    for threads in 1, 12:
        assert trained(store, tmp_path / "other.json", threads=threads, **JOBS[name]) == expected

    spilled, make = [], job.Job.workset

    def watched(*arguments, **keywords):
        workset = make(*arguments, **keywords)
        spilled.append(workset.spills)
        return workset

    monkeypatch.setattr(job.Job, "workset", watched)
    least = smallest_limit(store, **JOBS[name])
    for more_bytes in 0, 40 * 10**6:
        runtime = Runtime(Budget(least + more_bytes), 2)
        assert trained(store, tmp_path / "tight.json", runtime=runtime, **JOBS[name]) == expected
    assert spilled[0]
    assert not list(tmp_path.glob(".*"))


def test_windows_of_one_tile_and_one_panel_change_nothing(store, tmp_path, monkeypatch):
    options = JOBS["all rows"]
    expected = trained(store, tmp_path / "roomy.json", **options)
    monkeypatch.setattr(resources.Shape, "least_window_bytes", lambda shape: 0)
    runtime = Runtime(Budget(smallest_limit(store, **options)), 2)
    assert trained(store, tmp_path / "tight.json", runtime=runtime, **options) == expected


@pytest.mark.parametrize("features", ["", "+avx2"])
def test_a_simpler_processor_changes_nothing(store, tmp_path, features):
    if features and not HAS_AVX512:
        pytest.skip("this processor has nothing beyond AVX2")
    script = (
        "import sys; from pathlib import Path; from tests.train.binned import fit\n"
        f"for name, options in {JOBS}.items():\n"
        "    fit(Path(sys.argv[1]), output=Path(sys.argv[2], name), **options)"
    )
    processor = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | processor | {"NUMBA_BOUNDSCHECK": "0"}
    subprocess.run([sys.executable, "-c", script, store, tmp_path], env=environment, check=True)
    for name, options in JOBS.items():
        assert trained(store, tmp_path / "native", **options) == (tmp_path / name).read_bytes()


class StopsAfter(Runtime):
    checks = 0

    def check_stop(self):
        self.checks -= 1
        if self.checks < 0:
            raise TryAgain("stopped")


@pytest.mark.parametrize("name", JOBS)
def test_stopping_anywhere_changes_nothing(store, tmp_path, name):
    counting = StopsAfter(Budget(2**31), 1)
    counting.checks = 10**9
    expected = trained(store, tmp_path / "whole.json", runtime=counting, **JOBS[name])
    for share in 0.2, 0.5, 0.75, 0.999:
        runtime = StopsAfter(Budget(2**31), 1)
        runtime.checks = int(share * (10**9 - counting.checks))
        with pytest.raises(TryAgain):
            fit(store, output=tmp_path / "cut.json", runtime=runtime, **JOBS[name])
        assert trained(store, tmp_path / "cut.json", **JOBS[name]) == expected


@pytest.mark.parametrize("first", [2, 3, 6])
def test_a_continued_sampled_model_equals_an_unbroken_one(store, tmp_path, first):
    expected = trained(store, tmp_path / "whole.json", sample=50_000, num_iterations=8)
    start = fit(store, output=tmp_path / "start.json", sample=50_000, num_iterations=first).model
    options = {"sample": 50_000, "num_iterations": 8 - first, "init": start}
    assert trained(store, tmp_path / "rest.json", **options) == expected
