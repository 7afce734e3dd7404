"""Convert, train and predict with ootrain and its peers, on the same tables, one after the other.

ootrain is timed as a whole process, with its kernels compiled. A peer's time is that of its own
call alone: for training, in the fastest mode with a held-out loss within 0.2% of plain LightGBM's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.jobs import JOBS, LABEL, QUALITY_MARGIN
from benchmarks.process import elsewhere, ootrain
from benchmarks.reading import lightgbm_seconds
from benchmarks.tables import write_compressed_csv, write_table


@dataclass(frozen=True)
class Case:
    job: str
    rows: int
    peers: str = "lightgbm"
    sample: str = "all"
    memory: str = "8GB"
    threads: int | None = None
    compressed_csv: bool = False
    variables: dict[str, str] = field(default_factory=dict)


ALL_PEERS = "lightgbm,xgboost,external,catboost"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
USUAL = {name: Case(name, JOBS[name].rows) for name in ("clicks", "airline", "sensors", "wide")}
ODD = {name: Case(name, job.rows, ALL_PEERS) for name, job in JOBS.items() if name not in USUAL} | {
    "gzip": Case("clicks", 500_000, ALL_PEERS, compressed_csv=True),
    "1-thread": Case("clicks", 500_000, ALL_PEERS, threads=1),
    "avx2": Case("clicks", 1_000_000, ALL_PEERS, variables=AVX2),
}
USUAL["external"] = Case("clicks", 30_000_000, "external", memory="512MB")
TALL = {
    f"tall-{job}": Case(job, rows, sample="auto", memory="2GB")
    for job, rows in (("clicks", 100_000_000), ("airline", 100_000_000), ("sensors", 42_000_000))
}
CASES = USUAL | ODD | TALL
GROUPS = {"usual": USUAL, "odd": ODD, "tall": TALL}
# Past this, LightGBM's own loading would not fit in memory.
MOST_LOADED_ROWS = 10_000_000


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    loss: float
    peak_bytes: int
    predict_seconds: float

    def __str__(self) -> str:
        figures = f"{self.seconds:8.1f} s   loss {self.loss:.6f}   {self.peak_bytes / 1e6:6.0f} MB"
        return f"  {self.name:30}{figures}   predict {self.predict_seconds:.2f} s"


class Comparison:
    def __init__(self, case: Case, options: argparse.Namespace) -> None:
        self.case, self.options, self.job = case, options, JOBS[case.job]
        self.rows = round(case.rows * options.scale)
        self.trees, self.threads = options.trees or self.job.trees, case.threads or options.threads
        self.source = self.train = self._table(self.rows, str(self.rows))
        self.test = self._table(round(self.job.test_rows * options.scale), "test")
        if case.compressed_csv:
            self.source = self.train.with_suffix(".csv.gz")
            elsewhere(write_compressed_csv, self.train, self.source)

    def _table(self, rows: int, name: str) -> Path:
        """A table in the folder, made unless it is there."""
        path = self.options.folder / f"{self.case.job}-{name}.parquet"
        if not path.exists():
            elsewhere(write_table, self.case.job, rows, path, self.options.seed, name == "test")
        return path

    def run(self) -> None:
        with tempfile.TemporaryDirectory(dir=self.options.folder) as scratch:
            converting, ours = self._run_ours(Path(scratch))
        if self.options.no_peers:
            return
        modes = self._run_peers()
        equal = [mode for mode in modes if mode.loss <= modes[0].loss * (1 + QUALITY_MARGIN)]
        best = min(equal, key=lambda mode: mode.seconds)
        print(*modes, sep="\n")
        print(f"  train {best.seconds / ours.seconds:.2f}x {best.name}, ", end="")
        print(f"with a loss {ours.loss / modes[0].loss - 1:+.2%} against {modes[0].name}")
        best = min(equal, key=lambda mode: mode.predict_seconds)
        print(f"  predict {best.predict_seconds / ours.predict_seconds:.2f}x {best.name}")
        if self.rows <= MOST_LOADED_ROWS:
            loading = self.source, list(self.job.categorical), self.threads, self.job.max_bin
            print(f"  convert {elsewhere(lightgbm_seconds, *loading) / converting:.2f}x lightgbm")

    def _run_ours(self, scratch: Path) -> tuple[float, Result]:
        """The seconds that converting took, and the warm training."""
        case, job, store, model = self.case, self.job, scratch / "s.zarr", scratch / "model.json"
        run = partial(ootrain, memory=case.memory, threads=self.threads, variables=case.variables)
        columns = ["--label", LABEL, "--max-bin", job.max_bin]
        columns += ["--categorical", ",".join(job.categorical)] if job.categorical else []
        converting = run("convert", self.source, "-o", store, *columns).seconds
        print(f"  {'ootrain convert':30}{converting:8.1f} s", flush=True)
        train = [
            "train",
            store,
            "-o",
            model,
            "--num-leaves",
            job.num_leaves,
            "--sample",
            case.sample,
        ]
        train += [
            "--min-data-in-leaf",
            job.min_data_in_leaf(self.rows),
            "--objective",
            job.objective,
        ]
        run(*train, num_iterations=1)  # compiles
        metric, results = "logloss" if job.classes else "rmse", []
        for cold in range(1 + self.options.cold):
            variables = case.variables | {"OOTRAIN_DROP_CACHE": str(cold)}
            if cold:
                run("verify", store, variables=variables)  # drops what the warm run left
            trained = run(*train, num_iterations=self.trees, variables=variables)
            loss = run("evaluate", model, self.test, metric=metric).facts["metrics"][metric]
            predicting = run("predict", model, self.test, "-o", scratch / "scores.parquet").seconds
            name = f"ootrain{', cold' * cold} ({trained.facts['passes']} passes)"
            results.append(Result(name, trained.seconds, loss, trained.peak_bytes, predicting))
            print(results[-1], flush=True)
        return converting, results[0]

    def _run_peers(self) -> list[Result]:
        """The modes that ran to the end, the plain one first."""
        options = self.options
        command = ["prlimit", f"--data={options.peer_memory}", sys.executable, "-m"]
        command += ["benchmarks.peers", options.peers or self.case.peers, self.case.job]
        command += [self.train, self.test, "--trees", self.trees, "--threads", self.threads]
        command += ["--plain-only"] * options.plain_only
        output = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, check=True).stdout
        return [Result(**json.loads(line)) for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=["usual"], help=f"of {', '.join([*GROUPS, *CASES])}")
    add("--folder", type=Path, help="keep tables here, as JOB-ROWS.parquet and JOB-test.parquet")
    add("--scale", type=float, default=1.0, help="multiply the rows by this")
    add("--seed", type=int, default=0, help="of the rule that the labels follow")
    add("--trees", type=int)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--cold", action="store_true", help="time ootrain again, dropping pages after each read")
    add("--peers", help=f"of {ALL_PEERS}, in place of each case's own")
    add("--plain-only", action="store_true", help="try only each peer's first mode")
    add("--no-peers", action="store_true")
    add("--peer-memory", type=int, default=19 * 10**9, help="cap on a peer, in bytes")
    options = parser.parse_args()
    names = [name for given in options.cases for name in GROUPS.get(given, [given])]
    for name in set(names) - CASES.keys():
        parser.error(f"there is no case {name!r}")
    with tempfile.TemporaryDirectory(dir=".", prefix=".benchmark-") as temporary:
        options.folder = (options.folder or Path(temporary)).resolve()
        options.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            comparison = Comparison(CASES[name], options)
            print(f"{name}: {comparison.rows:,} rows, {comparison.trees} trees", flush=True)
            comparison.run()


if __name__ == "__main__":
    main()
