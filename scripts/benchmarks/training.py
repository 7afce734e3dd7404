"""Train ootrain and a peer on the same tables, one after the other, and compare them.

ootrain is timed as a whole process, with its kernels compiled. The peer's time is that of its
training call alone, in its fastest mode whose held-out loss is within 0.2% of its plain mode's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.jobs import JOBS, LABEL, QUALITY_MARGIN
from benchmarks.process import elsewhere, ootrain
from benchmarks.tables import write_table


@dataclass(frozen=True)
class Case:
    job: str
    rows: int
    peer: str = "lightgbm"
    sample: str = "all"
    memory: str = "8GB"


CASES = {name: Case(name, job.rows) for name, job in JOBS.items()} | {
    "external": Case("clicks", 30_000_000, "xgboost", memory="512MB"),
    "tall-clicks": Case("clicks", 100_000_000, sample="auto", memory="2GB"),
    "tall-airline": Case("airline", 100_000_000, sample="auto", memory="2GB"),
    "tall-sensors": Case("sensors", 42_000_000, sample="auto", memory="2GB"),
}
USUAL_CASES = [*JOBS, "external"]


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    loss: float
    peak_bytes: int

    def __str__(self) -> str:
        figures = (
            f"{self.seconds:8.1f} s   loss {self.loss:.6f}   peak {self.peak_bytes / 1e6:6.0f} MB"
        )
        return f"  {self.name:28}{figures}"


def table(job: str, rows: int, name: str, options: argparse.Namespace) -> Path:
    """A table in the folder, made unless it is there."""
    path = options.folder / f"{job}-{name}.parquet"
    if not path.exists():
        elsewhere(write_table, job, rows, path, options.seed, name == "test")
    return path


def run_ours(
    case: Case, rows: int, tables: list[Path], options: argparse.Namespace
) -> list[Result]:
    job, results = JOBS[case.job], []
    limits = "--memory", case.memory, "--threads", options.threads
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        store, model = Path(scratch, "store.zarr"), Path(scratch, "model.json")
        columns = ["--label", LABEL, "--max-bin", job.max_bin]
        columns += ["--categorical", ",".join(job.categorical)] if job.categorical else []
        ootrain("convert", tables[0], "-o", store, *columns, *limits)
        train = ["train", store, "-o", model, "--num-leaves", job.num_leaves, *limits]
        train += ["--min-data-in-leaf", job.min_data_in_leaf(rows), "--sample", case.sample]
        ootrain(*train, "--num-iterations", 1)  # compiles
        for cold in [False, True][: 1 + options.cold]:
            run = ootrain(*train, "--num-iterations", options.trees, cold=cold)
            metric = "rmse" if job.objective == "regression" else "logloss"
            loss = ootrain("evaluate", model, tables[1], "--metric", metric).facts["metrics"][metric]
            name = f"ootrain{', cold' * cold} ({run.facts['passes']} passes)"
            results.append(Result(name, run.seconds, loss, run.peak_bytes))
            print(results[-1], flush=True)
    return results


def run_peer(case: Case, tables: list[Path], options: argparse.Namespace) -> list[Result]:
    """The modes that ran to the end, the plain one first."""
    command = ["prlimit", f"--data={options.peer_memory}", sys.executable, "-m", "benchmarks.peers"]
    command += [case.peer, case.job, *map(str, tables)]
    command += ["--trees", str(options.trees), "--threads", str(options.threads)]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    modes = map(json.loads, lines)
    return [
        Result(f"{case.peer} {m['mode']}", m["seconds"], m["loss"], m["peak_bytes"]) for m in modes
    ]


def compare(name: str, options: argparse.Namespace) -> None:
    case = CASES[name]
    rows, test_rows = (round(n * options.scale) for n in (case.rows, JOBS[case.job].test_rows))
    print(f"{name}: {rows:,} rows, {options.trees} trees, --memory {case.memory}", flush=True)
    tables = [
        table(case.job, rows, str(rows), options),
        table(case.job, test_rows, "test", options),
    ]
    ours = run_ours(case, rows, tables, options)[0]
    if options.no_peers:
        return
    modes = run_peer(case, tables, options)
    equal = [mode for mode in modes if mode.loss <= modes[0].loss * (1 + QUALITY_MARGIN)]
    best = min(equal, key=lambda mode: mode.seconds)
    print(*modes, sep="\n")
    print(f"  {best.seconds / ours.seconds:.2f}x {best.name}, ", end="")
    print(f"with a loss {ours.loss / modes[0].loss - 1:+.2%} against {modes[0].name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all but the tall ones")
    add("--folder", type=Path, help="keep tables here, as JOB-ROWS.parquet and JOB-test.parquet")
    add("--scale", type=float, default=1.0, help="multiply the rows by this")
    add("--seed", type=int, default=0, help="of the rule that the labels follow")
    add("--trees", type=int, default=100)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--cold", action="store_true", help="time ootrain again, dropping pages after each read")
    add("--no-peers", action="store_true")
    add("--peer-memory", type=int, default=14 * 10**9, help="cap on a peer, in bytes")
    options = parser.parse_args()
    for name in set(options.cases) - CASES.keys():
        parser.error(f"there is no case {name!r}")
    with tempfile.TemporaryDirectory(dir=".", prefix=".benchmark-") as temporary:
        options.folder = (options.folder or Path(temporary)).resolve()
        options.folder.mkdir(parents=True, exist_ok=True)
        for name in options.cases or USUAL_CASES:
            compare(name, options)


if __name__ == "__main__":
    main()
