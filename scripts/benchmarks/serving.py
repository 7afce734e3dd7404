"""Time scoring and explaining beside LightGBM, which is given the same trees by an export.

    python -m scripts.benchmarks.serving clicks clicks-test.parquet FOLDER

The model is trained on the table once and kept in FOLDER. Each figure is the median of several
calls, after one that warms up. Both sides get the same pandas frame and the same threads.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import ootrain
from ootrain.machine import available_cores
from scripts.benchmarks.jobs import JOBS, LABEL

_SECONDS_TO_REPEAT = 0.5
_EXPLAINED_LEAF_ROWS = 400_000  # rows times leaves: a few seconds of LightGBM


def median_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < _SECONDS_TO_REPEAT:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def compare(what: str, ours: Callable, theirs: Callable, frame: pd.DataFrame) -> float:
    """Print one line, and return LightGBM's seconds for a row."""
    head = frame[:100]
    difference = np.abs(ours(head) - theirs(head)).max()
    our_seconds, their_seconds = (median_seconds(partial(call, frame)) for call in (ours, theirs))
    print(
        f"{what:14} {len(frame):>9,} rows  ootrain {our_seconds * 1000:9.2f} ms  "
        f"LightGBM {their_seconds * 1000:9.2f} ms  {their_seconds / our_seconds:5.1f}x  "
        f"largest difference {difference:.0e}",
        flush=True,
    )
    return their_seconds / len(frame)


def prepare(name: str, table: Path, folder: Path) -> Path:
    path, job = folder / f"{name}.json", JOBS[name]
    if not path.exists():
        shape = {"num_leaves": job.num_leaves, "max_bin": job.max_bin}
        ootrain.train(table, path, label=LABEL, categorical=job.categorical, **shape)
        ootrain.export(path, path.with_suffix(".txt"), format="lightgbm")
    return path


def time_command(path: Path, frame: pd.DataFrame, threads: int, their_row_seconds: float) -> None:
    """The whole process, from Parquet to Parquet, against LightGBM's rate for its call alone."""
    rows, scores = path.with_suffix(".rows.parquet"), path.with_suffix(".scores.parquet")
    arguments = [path, rows, "-o", scores, "--contributions", "--threads", str(threads), "--quiet"]
    command = [sys.executable, "-m", "ootrain", "predict", *arguments]
    frame[:100].to_parquet(rows)
    subprocess.run(command, check=True)
    frame.to_parquet(rows)
    seconds = median_seconds(partial(subprocess.run, command, check=True))
    print(
        f"{'the command':14} {len(frame):>9,} rows  ootrain {seconds * 1000:9.2f} ms  "
        f"{their_row_seconds * len(frame) / seconds:.1f}x LightGBM's rate"
    )
    rows.unlink()
    scores.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument("--rows", type=int, nargs="*", default=[1, 1000, 1_000_000])
    parser.add_argument("--no-contributions", action="store_true")
    given = parser.parse_args()

    path, job = prepare(given.job, given.table, given.folder), JOBS[given.job]
    model, booster = ootrain.load(path), lightgbm.Booster(model_file=path.with_suffix(".txt"))
    frame = pd.read_parquet(given.table, columns=model.features)
    frame = frame.astype({c.name: "category" for c in model.schema.features if c.categorical})
    theirs = partial(booster.predict, num_threads=given.threads)
    for rows in given.rows:
        compare("predict", partial(model.predict, threads=given.threads), theirs, frame[:rows])
    if not given.no_contributions:
        rows = _EXPLAINED_LEAF_ROWS // job.num_leaves
        ours = partial(model.contributions, threads=given.threads)
        rate = compare("contributions", ours, partial(theirs, pred_contrib=True), frame[:rows])
        time_command(path, frame[: 10 * rows], given.threads, rate)


if __name__ == "__main__":
    main()
