"""Train the peers on one job, in a process of their own, and print a JSON line for each mode.

Only the training call is timed: loading and binning are not. Plain LightGBM comes first, and sets
the quality to reach. A mode is given up once it is clearly behind one that has reached it, or is on
pace to take longer than `--patience`. The mode that scores fastest always trains to the end.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from benchmarks.jobs import JOBS, LEARNING_RATE, QUALITY_MARGIN, Job
from benchmarks.rows import Table, lightgbm_data

PROBE_ROWS = 4_000_000
BAGGING = {"bagging_fraction": 0.1, "bagging_freq": 1}
QUANTIZED = {"use_quantized_grad": True}
LIGHTGBM_MODES: dict[str, dict[str, Any]] = {
    "plain": {},
    "bagging": BAGGING,
    "quantized bagging": BAGGING | QUANTIZED,
    "quantized": QUANTIZED,
}
FASTEST_SCORER = "xgboost depth-wise"

Predict = Callable[[np.ndarray], np.ndarray]
# Takes a function to call after each tree, which says whether to give up.
Train = Callable[[Callable[[], bool]], Predict]
Modes = Iterator[tuple[str, Train]]


def faster_layout(options: dict[str, Any], data: lightgbm.Dataset) -> dict[str, Any]:
    """LightGBM's own choice between rows and columns goes by the root alone, and can halve its
    speed."""
    head = data.subset(np.arange(min(data.num_data(), PROBE_ROWS))).construct()

    def seconds(layout: dict[str, Any]) -> float:
        times: list[float] = []
        clock = [lambda _: times.append(time.process_time())]
        lightgbm.train(options | layout, head, 4, callbacks=clock)
        return times[-1] - times[0]

    return min({"force_row_wise": True}, {"force_col_wise": True}, key=seconds)


class Peers:
    def __init__(self, job: Job, table: Table, trees: int, threads: int, by_column: bool) -> None:
        self.job, self.table, self.trees, self.threads = job, table, trees, threads
        self.by_column = by_column
        self.categorical = [table.names.index(name) for name in job.categorical]
        self.types = ["c" if name in job.categorical else "q" for name in table.names]

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.concatenate([rows for rows, _ in self.table.batches()])

    def lightgbm(self) -> Modes:
        options = {
            "objective": self.job.objective,
            "num_class": self.job.classes if self.job.classes > 2 else 1,
            "num_leaves": self.job.num_leaves,
            "max_bin": self.job.max_bin,
            "min_data_in_leaf": self.job.min_data_in_leaf(self.table.rows),
            "learning_rate": LEARNING_RATE,
            "num_threads": self.threads,
            "verbose": -1,
        }
        data = lightgbm_data(self.table, options, self.categorical)

        def train(options: dict[str, Any], behind: Callable[[], bool]) -> Predict:
            def watch(state: Any) -> None:
                if behind():
                    raise lightgbm.callback.EarlyStopException(state.iteration, [])

            booster = lightgbm.train(options, data, self.trees, callbacks=[watch])
            return partial(booster.predict, num_threads=self.threads)

        options |= {"force_col_wise": True} if self.by_column else faster_layout(options, data)
        for mode, extra in LIGHTGBM_MODES.items():
            yield mode, partial(train, options | extra)

    def xgboost(self) -> Modes:
        import xgboost

        data = xgboost.QuantileDMatrix(
            self.matrix, self.table.labels(), feature_types=self.types, **self._xgboost_bins
        )
        shape = {"grow_policy": "lossguide", "max_leaves": self.job.num_leaves, "max_depth": 0}
        yield "leaf-wise", partial(self._train_xgboost, data, shape)
        yield "depth-wise", partial(self._train_xgboost, data, {"max_depth": self._depth})

    def external(self) -> Modes:
        import xgboost

        from benchmarks.pages import XGBoostRows

        with tempfile.TemporaryDirectory(dir=".") as cache:
            rows = XGBoostRows(self.table, self.types, f"{cache}/pages")
            pages = [xgboost.ExtMemQuantileDMatrix(rows, **self._xgboost_bins)]
            shape = {"max_depth": self._depth}
            yield "XGBoost", lambda behind: self._train_xgboost(pages[0], shape, behind)
            pages.clear()  # XGBoost removes its own files

    def catboost(self) -> Modes:
        import catboost
        import pandas as pd

        def frame(rows: np.ndarray) -> pd.DataFrame:
            whole = dict.fromkeys(self.categorical, np.int32)
            return pd.DataFrame(rows).fillna(dict.fromkeys(whole, -1)).astype(whole)

        pool = catboost.Pool(frame(self.matrix), self.table.labels(), self.categorical)
        pool.quantize(border_count=self.job.max_bin - 1)
        options = {
            "loss_function": {0: "RMSE", 2: "Logloss"}.get(self.job.classes, "MultiClass"),
            "depth": self._depth,
            "iterations": self.trees,
            "learning_rate": LEARNING_RATE,
            "thread_count": self.threads,
            "allow_writing_files": False,
        }

        def train(behind: Callable[[], bool]) -> Predict:
            watch = argparse.Namespace(after_iteration=lambda _: not behind())
            model = catboost.CatBoost(options).fit(pool, verbose=False, callbacks=[watch])
            kind = "Probability" if self.job.classes else "RawFormulaVal"
            column = 1 if self.job.classes == 2 else slice(None)
            return lambda rows: model.predict(frame(rows), kind).T[column].T

        yield "symmetric", train

    @property
    def _depth(self) -> int:
        return (self.job.num_leaves - 1).bit_length()

    @property
    def _xgboost_bins(self) -> dict[str, Any]:
        return {"max_bin": self.job.max_bin, "nthread": self.threads, "enable_categorical": True}

    def _train_xgboost(
        self, data: Any, shape: dict[str, Any], behind: Callable[[], bool]
    ) -> Predict:
        import xgboost

        class Watch(xgboost.callback.TrainingCallback):
            def after_iteration(self, *_: Any) -> bool:
                return behind()

        classes = self.job.classes
        objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(classes, "multi:softprob")
        options = shape | {"objective": objective, "learning_rate": LEARNING_RATE}
        options |= {"max_bin": self.job.max_bin, "nthread": self.threads}
        options |= {"num_class": classes} if classes > 2 else {}
        return xgboost.train(options, data, self.trees, callbacks=[Watch()]).inplace_predict


class Race:
    """Modes are compared by processor time after each tree, which other work does not inflate."""

    def __init__(self, job: Job, test: Table, trees: int, patience: float) -> None:
        self._job, self._test, self._trees, self._patience = job, test, trees, patience
        self._best_pace: list[float] = []
        self._best_seconds = 0.0
        self._loss_limit: float | None = None

    def run(self, name: str, train: Train) -> None:
        pace: list[float] = []

        def behind() -> bool:
            pace.append(time.process_time() - processor_start)
            if not self._best_pace or len(pace) == self._trees or name == FASTEST_SCORER:
                return False
            share = pace[-1] / self._best_pace[max(len(pace), self._trees // 10) - 1]
            return share > 1.15 or share * self._best_seconds > self._patience

        processor_start, started = time.process_time(), time.time()
        try:
            predict = train(behind)
        except lightgbm.basic.LightGBMError:  # quantized modes can fail a check
            return
        seconds = time.time() - started
        if len(pace) < self._trees and self._best_pace:
            likely = self._best_seconds * pace[-1] / self._best_pace[len(pace) - 1]
            fate = f"stopped after {len(pace)} trees, on pace for {likely:.1f} s"
            print(f"  {name:30}{fate}", file=sys.stderr, flush=True)
            return
        loss, predict_seconds = self._held_out_loss(predict)
        self._loss_limit = self._loss_limit or loss * (1 + QUALITY_MARGIN)
        if loss <= self._loss_limit and (not self._best_pace or pace[-1] < self._best_pace[-1]):
            self._best_pace, self._best_seconds = pace, seconds
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        result = {"name": name, "seconds": seconds, "loss": loss, "peak_bytes": peak_bytes}
        print(json.dumps(result | {"predict_seconds": predict_seconds}), flush=True)

    def _held_out_loss(self, predict: Predict) -> tuple[float, float]:
        """And the seconds that predicting took."""
        parts, seconds, labels = [], 0.0, self._test.labels()
        for rows, _ in self._test.batches():
            rows, started = np.ascontiguousarray(rows), time.perf_counter()
            parts.append(predict(rows))
            seconds += time.perf_counter() - started
        found = np.concatenate(parts).astype(np.float64)
        if not self._job.classes:
            return float(np.sqrt(np.mean((found - labels) ** 2))), seconds
        found = found if found.ndim == 2 else np.column_stack([1 - found, found])
        chances = found[np.arange(len(found)), labels.astype(int)]
        return float(-np.log(np.maximum(chances, 1e-15)).mean()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", help="of lightgbm, xgboost, external and catboost, as A,B")
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--modes", default="", help="only these, such as plain,quantized")
    parser.add_argument("--patience", type=float, default=np.inf, help="in seconds")
    crash = "for LightGBM, whose row-wise bagging crashes on 100M rows of 40 columns"
    parser.add_argument("--by-column", action="store_true", help=crash)
    given = parser.parse_args()
    job, table = JOBS[given.job], Table(given.train)
    race = Race(job, Table(given.test, table.levels), given.trees, given.patience)
    peers = Peers(job, table, given.trees, given.threads, given.by_column)
    for peer in given.peers.split(","):
        for mode, train in getattr(peers, peer)():
            if not given.modes or mode in given.modes.split(","):
                race.run(f"{peer} {mode}", train)


if __name__ == "__main__":
    main()
