"""Parquet files as runs of rows: stretches of a large file, or bundles of small ones."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from ootrain.tables import parquet_types
from ootrain.tables.cells import Cells, Job, Request, folder_column, with_columns
from ootrain.tables.parquet_file import ParquetFile
from ootrain.tables.parquet_stretch import Stretch, stretches

_BUNDLE_VALUES = 2**19
_BUNDLE_BYTES = 2**21
_SMALL_FILE_ROWS = 16384


class Bundle:
    """Small files with one schema. A job reads them whole, and hands them over as one batch."""

    def __init__(self, files: list[ParquetFile], request: Request, first_row: int) -> None:
        self.first_row = first_row
        self._files, self._request = files, request
        self._starts = list(accumulate((file.rows for file in files), initial=0))
        self.rows = range(self._starts[-1])
        self.size_bytes = sum(file.source.size_bytes for file in files)

    def jobs(self, start: int, stop: int) -> Iterator[Job]:
        yield partial(self._cells, start, stop)

    def _cells(self, start: int, stop: int) -> Iterator[Cells]:
        first, last = self._file_at(start), self._file_at(stop - 1)
        files, wanted = self._files[first : last + 1], self._request.types
        names = [name for name in files[0].names if name in wanted]
        leaves = [files[0].leaves[name][0] for name in names]
        batch = pa.RecordBatch.from_arrays([], [])
        if leaves:
            table = pa.concat_tables([file.read_whole(leaves) for file in files])
            (batch,) = table.combine_chunks().to_batches()
        keys = [key for key in files[0].source.folder_keys if key in wanted and key not in names]
        counts = [(file.source, file.rows) for file in files]
        batch = with_columns(batch, keys, [folder_column(counts, key) for key in keys])
        batch = batch.slice(start - self._starts[first], stop - start)
        locate = partial(self._locate, start)
        batch = parquet_types.simplified(batch, {*self._request.verbatim, *keys}, locate)
        yield Cells(batch, self.first_row + start, locate)

    def _file_at(self, row: int) -> int:
        return int(np.searchsorted(self._starts, row, "right")) - 1

    def _locate(self, start: int, row: int) -> str:
        number = self._file_at(start + row)
        return self._files[number].locate(start + row - self._starts[number])


Run = Stretch | Bundle


def parquet_runs(
    files: Sequence[ParquetFile], request: Request, first_row: int, start: int
) -> Iterator[Run]:
    """The runs of consecutive `files`, from the one that holds row `start` of the table."""
    bundled: list[ParquetFile] = []
    rows = size_bytes = 0
    for file in files:
        if first_row + file.rows <= max(start, first_row):
            first_row += file.rows
            continue
        if bundled and not (
            file.names is bundled[0].names
            and file.source.folder_keys.keys() == bundled[0].source.folder_keys.keys()
            and _is_small(file, rows + file.rows, size_bytes + file.source.size_bytes, request)
        ):
            yield Bundle(bundled, request, first_row - rows)
            bundled, rows, size_bytes = [], 0, 0
        small = _is_small(file, file.rows, file.source.size_bytes, request)
        if bundled or (small and _is_plain(file, request)):
            bundled.append(file)
            rows, size_bytes = rows + file.rows, size_bytes + file.source.size_bytes
        else:
            yield from stretches(file, request, first_row, max(start - first_row, 0))
        first_row += file.rows
    if bundled:
        yield Bundle(bundled, request, first_row - rows)


def _is_small(file: ParquetFile, rows: int, size_bytes: int, request: Request) -> bool:
    few_values = rows * len(request.types) <= _BUNDLE_VALUES
    return file.rows <= _SMALL_FILE_ROWS and few_values and size_bytes <= _BUNDLE_BYTES


def _is_plain(file: ParquetFile, request: Request) -> bool:
    """Whether each wanted column is one Parquet column, or comes from a folder's name."""
    return all(
        not pa.types.is_nested(getattr(kind, "storage_type", kind))
        if (kind := file.types.get(name)) is not None
        else name in file.source.folder_keys
        for name in request.types
    )
