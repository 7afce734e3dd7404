"""Convert, train and predict with ootrain and its peers, on the same tables, one after the other.

ootrain's commands are timed as whole processes, with their kernels compiled. A peer's time is that
of its own call alone: for training, in the fastest mode with a held-out loss within 0.2% of the
first mode's, which is plain LightGBM unless --modes leaves that out. The time of a script is that
call's and the least that starting, reading and writing would add.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.cases import ALL_PEERS, CASES, GROUPS, Case
from benchmarks.jobs import JOBS, LABEL, QUALITY_MARGIN
from benchmarks.process import elsewhere, ootrain
from benchmarks.reading import lightgbm_seconds
from benchmarks.startup import added_seconds
from benchmarks.tables import write_compressed_csv, write_table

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
        test_rows = round((case.scored_rows or self.job.test_rows) * options.scale)
        self.test = self._table(test_rows, str(test_rows) if case.scored_rows else "test")
        limits = {"memory": case.memory, "threads": self.threads}
        self.converting: dict[str, Any] = {"label": LABEL, "max_bin": self.job.max_bin} | limits
        if self.job.categorical:
            self.converting["categorical"] = ",".join(self.job.categorical)
        self.training: dict[str, Any] = limits | {
            "objective": self.job.objective,
            "num_iterations": self.trees,
            "num_leaves": self.job.num_leaves,
            "min_data_in_leaf": self.job.min_data_in_leaf(self.rows),
            "sample": case.sample,
        }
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
        with (
            tempfile.TemporaryDirectory(dir=self.options.folder) as folder,
            mock.patch.dict(os.environ, self.case.variables),
        ):
            store, model = Path(folder, "s.zarr"), Path(folder, "model.json")
            converting, ours = self._run_commands(store, model)
            times = {"train": ours.seconds, "predict": ours.predict_seconds, "convert": converting}
            interfaces = {"command": times}
            if self.options.python:
                tables = self.source, self.test, Path(folder)
                calls = elsewhere(_time_calls, *tables, self.converting, self.training)
                _print_seconds("from Python", interfaces.setdefault("Python", calls))
            if self.options.limits:
                shown = self.source, store, model, self.threads, self.case.sample == "all"
                _print_seconds("limits", elsewhere(_limits, *shown))
            if self.options.every_command:
                _print_seconds("other commands", self._run_other_commands(store, model))
        if not self.options.no_peers:
            self._compare(interfaces, ours.loss)

    def _compare(self, interfaces: dict[str, dict[str, float]], loss: float) -> None:
        modes = self._run_peers()
        print(*modes, sep="\n")
        print(f"  loss {loss / modes[0].loss - 1:+.2%} against {modes[0].name}")
        equal = [mode for mode in modes if mode.loss <= modes[0].loss * (1 + QUALITY_MARGIN)]
        fastest = {
            "train": min((mode.seconds, mode.name) for mode in equal),
            "predict": min((mode.predict_seconds, mode.name) for mode in equal),
        }
        if self.rows <= MOST_LOADED_ROWS:
            loading = self.source, list(self.job.categorical), self.threads, self.job.max_bin
            fastest["convert"] = elsewhere(lightgbm_seconds, *loading), "lightgbm"
        for step, (seconds, peer) in fastest.items():
            ratios = (f"{name} {seconds / times[step]:.2f}x" for name, times in interfaces.items())
            print(f"  {step} against {peer}, {seconds:.2f} s: {', '.join(ratios)}", flush=True)
        scripts = {
            "predict": min(
                mode.predict_seconds + added_seconds(mode.name.split()[0], self.test)
                for mode in equal
            )
        }
        if "convert" in fastest:
            scripts["convert"] = fastest["convert"][0] + added_seconds("lightgbm")
        for step, seconds in scripts.items():
            ratio = seconds / interfaces["command"][step]
            print(f"  {step} against a script, {seconds:.2f} s: command {ratio:.2f}x", flush=True)

    def _run_commands(self, store: Path, model: Path) -> tuple[float, Result]:
        """The seconds that converting took, and the warm training."""
        run = partial(ootrain, memory=self.case.memory, threads=self.threads)
        run("convert", self.test, "-o", store.with_stem("test"), **self.converting)  # compiles
        converted = run("convert", self.source, "-o", store, **self.converting)
        figures = f"{converted.seconds:8.1f} s{converted.peak_bytes / 1e6:25.0f} MB"
        print(f"  {'ootrain convert':30}{figures}", flush=True)
        train = partial(run, "train", store, "-o", model, **self.training)
        train(num_iterations=1)  # compiles
        metric, results = "logloss" if self.job.classes else "rmse", []
        for cold in range(1 + self.options.cold):
            variables = {"OOTRAIN_DROP_CACHE": str(cold)}
            if cold:
                run("verify", store, variables=variables)  # drops what the warm run left
            trained = train(variables=variables)
            loss = run("evaluate", model, self.test, metric=metric).facts["metrics"][metric]
            predicted = run("predict", model, self.test, "-o", model.with_suffix(".parquet"))
            name = f"ootrain{', cold' * cold} ({trained.facts['passes']} passes)"
            results.append(
                Result(name, trained.seconds, loss, trained.peak_bytes, predicted.seconds)
            )
            print(results[-1], flush=True)
        return converted.seconds, results[0]

    def _run_other_commands(self, store: Path, model: Path) -> dict[str, float]:
        commands: list[tuple[object, ...]] = [
            ("inspect", store),
            ("verify", store),
            ("plan", self.source, "--label", LABEL),
            ("evaluate", model, store),
            ("export", model, "-o", model.with_suffix(".txt"), "--format", "lightgbm"),
            ("report", model, "-o", model.with_suffix(".html"), "--data", self.test),
            ("cv", store, "--folds", 3, "--num-iterations", 20),
            (
                "tune",
                store,
                "-o",
                model.with_suffix(".toml"),
                "--trials",
                3,
                "--num-iterations",
                20,
            ),
        ]
        return {str(command[0]): ootrain(*command).seconds for command in commands}

    def _run_peers(self) -> list[Result]:
        """The modes that ran to the end, the plain one first."""
        options = self.options
        command = ["prlimit", f"--data={options.peer_memory}", sys.executable, "-m"]
        command += ["benchmarks.peers", options.peers or self.case.peers, self.case.job]
        command += [self.train, self.test, "--trees", self.trees, "--threads", self.threads]
        command += ["--patience", options.patience, "--modes", options.modes]
        ended = subprocess.run([*map(str, command)], stdout=subprocess.PIPE)
        if ended.returncode:
            print(f"  the peers ended with status {ended.returncode}, so some modes are missing")
        return [Result(**json.loads(line)) for line in ended.stdout.splitlines()]


def _time_calls(*arguments: Any) -> dict[str, float]:
    """Imported only in the process that runs it, so that this one stays small."""
    from benchmarks.calls import time_calls

    return time_calls(*arguments)


def _limits(
    source: Path, store: Path, model: Path, threads: int, all_rows: bool
) -> dict[str, float]:
    from benchmarks import limits

    found = {"parser": limits.parser_seconds(source, threads), "disk": limits.disk_seconds(store)}
    return found | ({"histograms": limits.histogram_seconds(model, threads)} if all_rows else {})


def _print_seconds(heading: str, seconds: dict[str, float]) -> None:
    figures = ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items())
    print(f"  {heading}: {figures}", flush=True)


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
    add("--modes", default="", help="only these of the peers' modes, such as plain,quantized")
    add("--patience", default="inf", help="give up a later mode on pace for more seconds")
    add("--python", action="store_true", help="time ootrain's Python functions too")
    add("--limits", action="store_true", help="time the parser, the disk and the updates alone")
    add("--every-command", action="store_true", help="time the commands that have no peer too")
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
