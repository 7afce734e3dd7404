"""Kills that chance seldom hits. Usage: python -m scripts.faults.steps"""

from collections import Counter
from functools import partial
from pathlib import Path

from scripts.faults import harness
from scripts.faults.kills import make_jobs


def trials(root: Path, count: int, seed: int) -> Counter:
    """Kill each job just before each of its first `count` renamings and removals."""
    counted = Counter()
    with harness.in_miniature(checkpoint_seconds=0.05):
        for name, job in make_jobs(root).items():
            for step in range(count):
                job.reset()
                if not harness.dies_at_step(step, partial(harness.succeed, *job.arguments)):
                    break
                counted[f"{name}: killed {job.recover()}"] += 1
    return counted


if __name__ == "__main__":
    harness.main(trials, 1000)
