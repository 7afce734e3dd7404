"""The model's own memory comes out of the budget, however large it grows."""

import re
from pathlib import Path

import pytest

from ootrain.kernels.growing import SEARCH, grow
from ootrain.train.booster import Booster
from scripts.faults.harness import attempt, succeed

TRAIN = "train", "s.zarr", "--num-iterations", 25, "--holdout", 0.2, "--threads", 1


def named_limit(finished):
    assert finished.status == 1
    return int(re.search(r"--memory (\d+)MB", finished.log)[1])


@pytest.mark.parametrize("sample", ["all", 3000])
def test_a_model_that_outgrows_the_limit_stops_and_goes_on_unchanged(sample, work, monkeypatch):
    succeed(*TRAIN, "--sample", sample, "-o", "roomy.json")
    monkeypatch.setattr("ootrain.train.model_room._TREE_BYTES", 10**6)
    monkeypatch.setattr("ootrain.train.model_room.STEP_BYTES", 15 * 10**6)
    arguments = *TRAIN, "--sample", sample, "-o", "tight.json", "--memory"
    finished = attempt(*arguments, f"{named_limit(attempt(*arguments, '1MB'))}MB")
    assert "trees in the checkpoint" in finished.log
    assert "Resuming" in succeed(*arguments, f"{named_limit(finished)}MB").log
    assert Path("tight.json").read_bytes() == Path("roomy.json").read_bytes()


@pytest.mark.parametrize("sample", ["all", 3000])
def test_rows_that_give_way_to_the_model_change_nothing(sample, work, monkeypatch):
    succeed(*TRAIN, "--sample", sample, "-o", "roomy.json")
    monkeypatch.setattr("ootrain.train.model_room.STEP_BYTES", 1)
    prepare, close, holding = Booster._prepare, Booster._close, []

    def prepare_with_all_that_is_free(self):
        prepared, budget = prepare(self), self._job.runtime.budget
        holding.append(budget.free_bytes)
        budget.take(holding[-1])
        return prepared

    def close_and_give_back(self):
        close(self)
        self._job.runtime.budget.take(-holding[-1])

    monkeypatch.setattr(Booster, "_prepare", prepare_with_all_that_is_free)
    monkeypatch.setattr(Booster, "_close", close_and_give_back)
    succeed(*TRAIN, "--sample", sample, "-o", "tight.json")
    assert len(holding) >= 3
    assert Path("tight.json").read_bytes() == Path("roomy.json").read_bytes()


def test_an_init_model_counts_towards_the_limit(work, monkeypatch):
    monkeypatch.setattr("ootrain.train.model_room._TREE_BYTES", 10**6)
    arguments = "train", "s.zarr", "-o", "n.json", "--num-iterations", 1, "--memory", "1MB"
    alone = named_limit(attempt(*arguments))
    assert named_limit(attempt(*arguments, "--init-model", "m.json")) >= alone + 6


def test_a_large_tree_grows_in_few_waves_under_the_smallest_limit(work, monkeypatch):
    waves = []

    def one_wave_at_a_time(board, worker, step, goes_on, tables, *arrays):
        for each in range(3) if goes_on else [step]:
            if each == SEARCH:
                waves.append(int(tables.growth[0]["wave"]))
            grow(board, worker, each, False, tables, *arrays)

    monkeypatch.setattr("ootrain.train.growing.grower.grow", one_wave_at_a_time)
    tree = "--num-leaves", 4096, "--min-data-in-leaf", 1, "--num-iterations", 1
    arguments = "train", "t.csv", "-o", "n.json", "--label", "noise", *tree, "--memory"
    succeed(*arguments, f"{named_limit(attempt(*arguments, '1MB'))}MB")
    assert sum(waves) >= 4096 and len(waves) < 400
