"""Train one peer on one job, in a process of its own, and print a JSON line for each mode.

Only the training call is timed: loading and binning are not.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xgboost

from benchmarks.jobs import JOBS, LABEL, LEARNING_RATE, QUALITY_MARGIN, Job

BATCH_VALUES, PROBE_ROWS = 20_000_000, 4_000_000
BAGGING = {"bagging_fraction": 0.1, "bagging_freq": 1}
QUANTIZED = {"use_quantized_grad": True}
# Plain comes first because it sets the quality that the others have to reach.
LIGHTGBM_MODES: dict[str, dict[str, Any]] = {
    "plain": {},
    "bagging": BAGGING,
    "quantized bagging": BAGGING | QUANTIZED,
    "quantized": QUANTIZED,
}


class Table:
    """A Parquet file as batches of float32 rows, with text turned into codes."""

    def __init__(self, path: Path, levels: dict[str, pa.Array] | None = None) -> None:
        self.file = pq.ParquetFile(path, pre_buffer=False)
        self.rows: int = self.file.metadata.num_rows
        self.names = [name for name in self.file.schema_arrow.names if name != LABEL]
        self.batch_rows = BATCH_VALUES // len(self.names)
        head = next(self.file.iter_batches(self.batch_rows))
        text = [name for name in self.names if pa.types.is_string(head[name].type)]
        self.levels = levels or {name: head[name].unique() for name in text}

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in self.file.iter_batches(self.batch_rows):
            columns = [
                pc.index_in(batch[name], self.levels[name]) if name in self.levels else batch[name]
                for name in self.names
            ]
            values = [column.to_numpy(zero_copy_only=False) for column in columns]
            yield np.array(values, np.float32).T, _numeric_label(batch[LABEL])

    def labels(self) -> np.ndarray:
        batches = self.file.iter_batches(1_000_000, columns=[LABEL])
        return np.concatenate([_numeric_label(batch[LABEL]) for batch in batches])


def _numeric_label(column: pa.Array) -> np.ndarray:
    if pa.types.is_string(column.type):
        column = pc.equal(column, "Y")
    return np.asarray(column.to_numpy(zero_copy_only=False), np.float32)


class _LightGBMRows(lightgbm.Sequence):
    """Rows in order. With a reference data set LightGBM never asks for them any other way."""

    def __init__(self, table: Table) -> None:
        self.rows, self.batch_size, self.batches = table.rows, table.batch_rows, table.batches()
        self.pending = np.empty((0, len(table.names)), np.float32)

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, wanted: Any) -> np.ndarray:
        count = wanted.stop - wanted.start
        while len(self.pending) < count:
            self.pending = np.concatenate([self.pending, next(self.batches)[0]])
        rows, self.pending = self.pending[:count], self.pending[count:]
        return np.ascontiguousarray(rows)


class _XGBoostRows(xgboost.DataIter):
    def __init__(self, table: Table, types: list[str], cache: str) -> None:
        super().__init__(cache_prefix=cache, on_host=False)
        self.table, self.types, self.batches = table, types, table.batches()

    def reset(self) -> None:
        self.batches = self.table.batches()

    def next(self, input_data: Any) -> bool:
        batch = next(self.batches, None)
        if batch is not None:
            input_data(data=batch[0], label=batch[1], feature_types=self.types)
        return batch is not None


class _TooSlow(Exception):
    """A mode is clearly behind one that has already reached equal quality."""


def _held_out_loss(job: Job, test: Table, predict: Any) -> float:
    predictions = np.concatenate([predict(rows) for rows, _ in test.batches()]).astype(np.float64)
    labels = test.labels()
    if job.objective == "regression":
        return float(np.sqrt(np.mean((predictions - labels) ** 2)))
    return float(-np.mean(np.log(np.where(labels > 0, predictions, 1 - predictions))))


def _report(mode: str, started: float, ended: float, loss: float) -> None:
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    result = {"mode": mode, "started": started, "seconds": ended - started, "loss": loss}
    print(json.dumps(result | {"peak_bytes": peak_bytes}), flush=True)


def faster_layout(options: dict[str, Any], data: lightgbm.Dataset) -> dict[str, Any]:
    """LightGBM's own choice between rows and columns goes by the root alone, and can halve its
    speed."""
    head = data.subset(np.arange(min(data.num_data(), PROBE_ROWS))).construct()

    def seconds(layout: dict[str, Any]) -> float:
        times: list[float] = []
        lightgbm.train(
            options | layout, head, 4, callbacks=[lambda _: times.append(time.process_time())]
        )
        return times[-1] - times[0]

    return min({"force_row_wise": True}, {"force_col_wise": True}, key=seconds)


def run_lightgbm(job: Job, table: Table, test: Table, trees: int, threads: int) -> None:
    options = {
        "objective": job.objective,
        "num_leaves": job.num_leaves,
        "max_bin": job.max_bin,
        "min_data_in_leaf": job.min_data_in_leaf(table.rows),
        "learning_rate": LEARNING_RATE,
        "num_threads": threads,
        "verbose": -1,
    }
    shared: dict[str, Any] = {
        "params": options,
        "categorical_feature": [table.names.index(name) for name in job.categorical],
    }
    sample = []
    for rows, _ in table.batches():
        sample.append(rows)
        if len(sample) * table.batch_rows >= 200_000:  # LightGBM's own sample size for bins
            break
    reference = lightgbm.Dataset(np.concatenate(sample), **shared).construct()
    del sample
    data = lightgbm.Dataset(_LightGBMRows(table), table.labels(), reference, **shared).construct()

    # Modes are compared by processor time after each tree, which other work does not inflate.
    best_pace: list[float] = []
    pace: list[float] = []

    def watch(_: Any) -> None:
        pace.append(time.process_time() - processor_start)
        if best_pace and len(pace) >= 10 and pace[-1] > 1.15 * best_pace[len(pace) - 1]:
            raise _TooSlow

    loss_limit = None
    for mode, extra in LIGHTGBM_MODES.items():
        try:
            layout = faster_layout(options | extra, data)
            pace, processor_start, started = [], time.process_time(), time.time()
            booster = lightgbm.train(options | extra | layout, data, trees, callbacks=[watch])
        except (_TooSlow, lightgbm.basic.LightGBMError):  # quantized modes can fail a check
            continue
        ended = time.time()
        loss = _held_out_loss(job, test, booster.predict)
        _report(mode, started, ended, loss)
        loss_limit = loss_limit or loss * (1 + QUALITY_MARGIN)
        if loss <= loss_limit and (not best_pace or pace[-1] < best_pace[-1]):
            best_pace = pace


def run_xgboost(job: Job, table: Table, test: Table, trees: int, threads: int) -> None:
    types = ["c" if name in job.categorical else "q" for name in table.names]
    options = {
        "objective": "binary:logistic" if job.objective == "binary" else "reg:squarederror",
        "max_depth": 5,
        "max_bin": job.max_bin,
        "learning_rate": LEARNING_RATE,
        "nthread": threads,
    }
    with tempfile.TemporaryDirectory(dir=".") as cache:
        rows = _XGBoostRows(table, types, f"{cache}/pages")
        data = xgboost.ExtMemQuantileDMatrix(
            rows, max_bin=job.max_bin, nthread=threads, enable_categorical=True
        )
        started = time.time()
        booster = xgboost.train(options, data, trees)
        ended = time.time()
        del data, rows
    _report("external memory", started, ended, _held_out_loss(job, test, booster.inplace_predict))


def main() -> None:
    peers = {"lightgbm": run_lightgbm, "xgboost": run_xgboost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    table = Table(arguments.train)
    test = Table(arguments.test, table.levels)
    peers[arguments.peer](JOBS[arguments.job], table, test, arguments.trees, arguments.threads)


if __name__ == "__main__":
    main()
