"""Sharing the memory budget among slabs, running jobs and open files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ootrain.runtime import Runtime
from ootrain.schema import Column
from ootrain.tables.cells import Request
from ootrain.tables.csv_file import BLOCK_BYTES_A_COLUMN, JOB_BYTES_A_TEXT_BYTE, CsvFile
from ootrain.tables.table import Table

# Each column of each batch needs the GIL for a moment, so more threads only slow a conversion.
MOST_THREADS = 8
_LEAST_JOB_BYTES = 16_000_000
_USUAL_JOB_BYTES = 32_000_000
_MOST_JOB_BYTES = 256_000_000
_MOST_OPEN_BYTES = 512_000_000
_COLUMN_BYTES = 8_000  # its edges, its search tables and the Python objects that describe it
_LEVEL_BYTES = 200  # apart from its spelling: the string, its slots and its share of the manifest
_FILE_BYTES = 3_000
_FOOTER_GROWTH = 10
_REUSED_BYTES = 2**23


@dataclass(frozen=True)
class Allowance:
    request: Request
    ahead: int  # jobs that may be started and not yet used
    size_bytes: int  # all that reading may take


def table_bytes(table: Table, column_count: int) -> int:
    """What is held throughout: headers, tables for binning, and two Parquet footers."""
    footers = (file.footer_bytes for file in table.files if not isinstance(file, CsvFile))
    held = _FILE_BYTES * len(table.files) + _COLUMN_BYTES * column_count
    return held + _FOOTER_GROWTH * max(footers, default=0) * min(len(table.files), 2)


def level_bytes(columns: Iterable[Column]) -> int:
    spelt = (_LEVEL_BYTES + 3 * len(level) for column in columns for level in column.levels)
    return sum(spelt)


def least_job_bytes(table: Table) -> int:
    texts = [file for file in table.files if isinstance(file, CsvFile)]
    by_record = (
        16 * JOB_BYTES_A_TEXT_BYTE * file.head.record_bytes + 2000 * len(file.names)
        for file in texts
    )
    return max(_LEAST_JOB_BYTES, int(min(max(by_record, default=0), _MOST_JOB_BYTES)))


def allow(
    table: Table,
    types: dict[str, pa.DataType],
    features: Iterable[str],
    runtime: Runtime,
    verbatim: Iterable[str] = (),
) -> Allowance:
    """Spend what is free on reading. The caller has made sure that one job fits."""
    free_bytes, least_bytes = runtime.budget.free_bytes, least_job_bytes(table)
    widest = max((len(file.names) for file in table.files if isinstance(file, CsvFile)), default=0)
    wanted_bytes = max(_USUAL_JOB_BYTES, JOB_BYTES_A_TEXT_BYTE * BLOCK_BYTES_A_COLUMN * widest)
    # A quarter more than its job, for the text that waits its turn.
    workers = runtime.budget.workers(runtime.threads, least_bytes * 5 // 4)
    job_bytes = min(wanted_bytes, _MOST_JOB_BYTES, free_bytes * 4 // 5 // workers)
    job_bytes = max(job_bytes, least_bytes * 4 // 5)
    size_bytes = workers * job_bytes * 5 // 4
    open_bytes = 0
    if not all(isinstance(file, CsvFile) for file in table.files):
        open_bytes = min(max(free_bytes - size_bytes, 0), _MOST_OPEN_BYTES)
    request = Request(
        types,
        frozenset(features),
        job_bytes,
        open_bytes,
        workers,
        runtime.scratch,
        frozenset(verbatim),
    )
    ahead = 2 * workers if workers == runtime.threads else workers
    return Allowance(request, ahead, size_bytes + open_bytes)


@contextmanager
def reading_scope(runtime: Runtime) -> Iterator[None]:
    """On leaving, give memory back to the budget and to the system, for whatever runs next."""
    # Once it has freed a block this large, glibc reuses smaller ones. Otherwise it hands each
    # batch's arrays back to the system, and the next batch faults them in again.
    np.empty(_REUSED_BYTES, np.uint8)
    try:
        with runtime.budget.scope():
            yield
    finally:
        pa.default_memory_pool().release_unused()
