"""Parquet files as the peers take them, a batch at a time so that tall ones fit."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.jobs import LABEL

BATCH_VALUES = 20_000_000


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


def lightgbm_data(
    table: Table, options: dict[str, Any], categorical: list[int]
) -> lightgbm.Dataset:
    shared: dict[str, Any] = {"params": options, "categorical_feature": categorical}
    sample = []
    for rows, _ in table.batches():
        sample.append(rows)
        if len(sample) * table.batch_rows >= 200_000:  # LightGBM's own sample size for bins
            break
    reference = lightgbm.Dataset(np.concatenate(sample), **shared).construct()
    del sample
    return lightgbm.Dataset(_LightGBMRows(table), table.labels(), reference, **shared).construct()
