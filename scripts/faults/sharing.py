"""Jobs at once on one store. Usage: python -m scripts.faults.sharing [--count 30]"""

import random
import shutil
import time
from collections import Counter
from pathlib import Path

from scripts.faults import harness
from scripts.faults.harness import COLUMN_OPTIONS, attempt, finish, snapshot, start, succeed


def trials(root: Path, count: int, seed: int) -> Counter:
    """Two trainings and an append at once must each give what they would have given alone."""
    chance, counted = random.Random(seed), Counter()
    first = harness.write_table(root / "first.csv", 10_000)
    second = harness.write_table(root / "second.csv", 5000, first_row=10_000)
    begun, store = root / "begun.zarr", root / "s.zarr"
    append = ["convert", first, second, "-o", store, "--append", *COLUMN_OPTIONS]
    trainings = {
        model: ["train", store, "-o", model, "--num-iterations", 30, "--holdout", 0.2, *more]
        for model, more in ((root / "a.json", []), (root / "b.json", ["--sample", 3000]))
    }
    with harness.in_miniature():
        succeed("convert", first, "-o", begun, *COLUMN_OPTIONS)
        shutil.copytree(begun, store)
        alone = {}
        for when in ("before", "after"):
            for model, command in trainings.items():
                succeed(*command)
                alone[model, model.read_bytes()] = when
            succeed(*append)
        expected = snapshot(store)
        for trial in range(count):
            shutil.rmtree(store)
            shutil.copytree(begun, store)
            children = []
            for command in chance.sample([append, *trainings.values()], 3):
                children.append(start(lambda command=command: attempt(*command).status))
                time.sleep(chance.uniform(0, 0.06))
            assert [finish(child) for child in children] == [0, 0, 0], trial
            assert snapshot(store) == expected, trial
            for model in trainings:
                counted[f"trainings saw the store {alone[model, model.read_bytes()]} it grew"] += 1
    return counted


if __name__ == "__main__":
    harness.main(trials, 30)
