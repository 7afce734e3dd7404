"""The time that a job's unavoidable part takes alone, in seconds."""

import os
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.dataset

import ootrain
from benchmarks.calls import seconds_of
from ootrain.model.nodes import Nodes


@numba.njit
def _update(codes: np.ndarray, sums: np.ndarray, repeats: int) -> None:
    for _ in range(repeats):
        for row in range(len(codes)):
            word = codes[row]
            for lane in range(8):
                sums[np.uint64(264 * lane + (word >> 8 * lane & 255))] += row


def histogram_seconds(model: Path, threads: int) -> float:
    """One addition in the first-level cache for each feature of the root and each smaller child."""
    codes = np.random.default_rng(0).integers(0, 256, 8192, np.uint8).view(np.int64)
    sums, loaded = np.zeros(8 * 264, np.int64), ootrain.load(model)
    each = min(seconds_of(_update, codes, sums, 1000) for _ in range(5)) / (8192 * 1000)
    rows = sum(
        tree.leaves["rows"].sum() + Nodes(tree).side_sums(tree.leaves["rows"]).min(axis=1).sum()
        for tree in loaded.trees
    )
    return rows * len(loaded.features) * each / threads


def parser_seconds(table: Path, threads: int) -> float:
    """One reading by Arrow, which keeps nothing."""
    pa.set_cpu_count(threads)
    data = pyarrow.dataset.dataset(table, format="parquet" if table.suffix == ".parquet" else "csv")
    return seconds_of(sum, map(len, data.to_batches()))


def disk_seconds(store: Path) -> float:
    """One reading of the store's files from the disk."""
    files, buffer = list(store.glob("*/c.*")), bytearray(2**22)

    def read() -> None:
        for path in files:
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass

    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return seconds_of(read)
