"""SIGKILL at seeded moments. Usage: python -m scripts.faults.kills [--count 100]"""

import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

from scripts.faults import harness
from scripts.faults.harness import COLUMN_OPTIONS, attempt, finish, snapshot, start, succeed


class Job:
    """A command that works in `folder`, which starts each trial as a copy of `before`."""

    def __init__(self, folder: Path, before: Path, output: Path, *arguments) -> None:
        self.folder, self.before, self.output = folder, before, output
        self.arguments = [*arguments, "-o", output, "--quiet"]
        self.reset()
        self.earlier = self.state()
        succeed(*self.arguments)  # also warms this process up
        self.expected, self.later = snapshot(folder), self.state()
        self.reset()
        started = time.monotonic()
        assert finish(self.start()) == 0
        self.seconds = time.monotonic() - started

    def reset(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.before, self.folder)

    def start(self) -> int:
        return start(lambda: attempt(*self.arguments).status)

    def state(self):
        """What a reader of the output sees."""
        if not self.output.is_dir():
            return self.output.exists() and self.output.read_bytes()
        succeed("verify", self.output)
        return succeed("inspect", self.output, "--json").json["fingerprint"]

    def recover(self) -> str:
        """Check what a kill left and what a rerun makes of it, and say when the kill came."""
        state, saved = self.state(), any(self.folder.glob(".*checkpoint"))
        assert state in (self.earlier, self.later), f"{self.arguments} left half an output"
        succeed(*self.arguments)
        differences = snapshot(self.folder).items() ^ self.expected.items()
        assert not differences, (self.arguments, differences)
        if state == self.later:
            return "after the commit"
        return "with a checkpoint" if saved else "early"

    def kill_midway(self, chance: random.Random) -> None:
        while True:
            self.reset()
            child = self.start()
            time.sleep(chance.uniform(0, self.seconds))
            os.kill(child, signal.SIGKILL)
            if (status := finish(child)) == -signal.SIGKILL:
                return
            assert status == 0


def make_jobs(root: Path) -> dict[str, Job]:
    first = harness.write_table(root / "first.csv", 10_000)
    second = harness.write_table(root / "second.csv", 30_000, first_row=10_000)
    empty, begun, work = root / "empty", root / "begun", root / "work"
    empty.mkdir()
    begun.mkdir()
    succeed("convert", first, "-o", begun / "s.zarr", *COLUMN_OPTIONS)
    succeed("train", begun / "s.zarr", "-o", begun / "m.json", "--num-iterations", 1)
    succeed("convert", first, second, "-o", root / "whole.zarr", *COLUMN_OPTIONS)
    store, model, tables = work / "s.zarr", work / "m.json", (first, second, *COLUMN_OPTIONS)
    learning = "--num-iterations", 25, "--holdout", 0.1, "--feature-fraction", 0.8
    training = "train", root / "whole.zarr", *learning
    return {
        "convert": Job(work, empty, store, "convert", *tables),
        "append": Job(work, begun, store, "convert", *tables, "--append"),
        "train, sampled": Job(work, begun, model, *training, "--sample", 8000),
        "train, all rows": Job(work, begun, model, *training, "--sample", "all"),
        "train from tables": Job(work, empty, model, "train", *tables, *learning),
    }


def trials(root: Path, count: int, seed: int) -> Counter:
    """Kill convert, append and train; each rerun must end with an undisturbed run's bytes."""
    chance, counted = random.Random(seed), Counter()
    with harness.in_miniature():
        jobs = list(make_jobs(root).items())
        for trial in range(count):
            name, job = jobs[trial % len(jobs)]
            job.kill_midway(chance)
            counted[f"{name}: killed {job.recover()}"] += 1
    return counted


if __name__ == "__main__":
    harness.main(trials, 100)
