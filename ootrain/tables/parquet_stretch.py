"""Row groups, read in blocks of columns so that one of any size fits in memory."""

import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from ootrain.tables import parquet_types
from ootrain.tables.cells import Cells, Job, Request, folder_column, with_columns
from ootrain.tables.names import element_of
from ootrain.tables.parquet_file import BUFFER_BYTES, ParquetFile
from ootrain.tables.spill import Spill

_BATCH_ROWS = 65536
_BATCH_VALUES = 2**18
# Long columns decode a fifth faster than short ones, and each batch holds the GIL for a while.
_LONG_BATCHES, _FEWEST_BATCH_COLUMNS = 4, 3
_JOB_VALUES = 2**20
_BATCH_TEXT_BYTES = 2**21
# An open column holds a page, and a dictionary both as read and as decoded.
_PAGES_BYTES = 2**22
_SMALL_DICTIONARY_BYTES = 2**19
# Up to this many times, decoding a row group again is cheaper than a trip through scratch.
_MOST_REREADS = 3


def stretches(
    file: ParquetFile, request: Request, first_row: int, start: int
) -> Iterator["Stretch"]:
    """The row groups from the one that holds row `start` of `file`; small ones go together."""
    with file.reading():
        metadata = file.open().metadata
    least_rows = min(_BATCH_ROWS // 4, 4 * _BATCH_VALUES // len(request.types))
    groups: list[int] = []
    begin = end = 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        end += metadata.row_group(group).num_rows
        if end - begin >= least_rows or group == metadata.num_row_groups - 1:
            if end > max(start, begin):
                yield Stretch(file, metadata, groups, range(begin, end), request, first_row)
            groups, begin = [], end


@dataclass
class _Column:
    name: str
    elements: dict[str, int]  # the wanted elements of a list, by their names
    length: int = 1
    size_bytes: int = 0  # uncompressed, in this stretch
    as_dictionary: bool = False

    @property
    def open_bytes(self) -> int:
        return min(3 * self.size_bytes, _PAGES_BYTES) + min(self.size_bytes, BUFFER_BYTES) + 16384


class Stretch:
    """Some row groups. Each block of columns is read onwards by one job at a time."""

    def __init__(
        self,
        file: ParquetFile,
        metadata: Any,
        groups: list[int],
        rows: range,
        request: Request,
        first_row: int,
    ) -> None:
        self.file, self.groups, self.rows, self.request = file, groups, rows, request
        self.first_row = first_row  # of the file
        self.size_bytes = file.source.size_bytes * len(rows) // file.rows
        self.spill = Spill(request.scratch)
        weakref.finalize(self, self.spill.close)
        columns = self._wanted_columns()
        self._measure(columns, metadata)
        dictionaries = [file.leaves[column.name][0] for column in columns if column.as_dictionary]
        with file.reading():
            self.reader = file.open(metadata, dictionaries)
        self.batch_rows = self._choose_batch_rows(columns)
        self._blocks = [_Block(self, block) for block in self._cut_into_blocks(columns)]
        free_bytes = request.open_bytes
        for block in self._blocks:
            block.stays_open = block.open_bytes <= free_bytes
            free_bytes -= block.open_bytes * block.stays_open

    def jobs(self, start: int, stop: int) -> Iterator[Job]:
        """Jobs for these rows of the file. They must end before later rows are asked for."""
        by_values = _JOB_VALUES * len(self._blocks) // ((stop - start) * len(self.request.types))
        together = max(min(by_values, len(self._blocks) // (4 * self.request.threads)), 1)
        for first in range(0, len(self._blocks), together):
            yield partial(_cells_of, self._blocks[first : first + together], start, stop)
        if stop == self.rows.stop:
            self._blocks = []  # they refer to the stretch, which can now go with its last job
        keys = [key for key in self.file.source.folder_keys if key not in self.file.types]
        if keys := [key for key in keys if key in self.request.types]:
            yield partial(self._folder_cells, keys, start, stop)

    def cells(self, batch: pa.RecordBatch, start: int) -> Cells:
        return Cells(batch, self.first_row + start, partial(self.locate, start))

    def locate(self, start: int, row: int) -> str:
        return self.file.locate(start + row)

    def _folder_cells(self, keys: list[str], start: int, stop: int) -> Iterator[Cells]:
        for at in range(start, stop, _BATCH_ROWS):
            counts = [(self.file.source, min(stop - at, _BATCH_ROWS))]
            columns = [folder_column(counts, key) for key in keys]
            yield self.cells(pa.RecordBatch.from_arrays(columns, keys), at)

    def _wanted_columns(self) -> list[_Column]:
        columns: dict[str, _Column] = {}
        for name in self.request.types:
            if name in self.file.types:
                columns.setdefault(name, _Column(name, {}))
            elif name not in self.file.source.folder_keys and (element := element_of(name)):
                column = columns.setdefault(element[0], _Column(element[0], {}))
                if not column.elements:
                    column.length = self.file.list_length(column.name)
                column.elements[name] = element[1]
        return list(columns.values())

    def _measure(self, columns: list[_Column], metadata: Any) -> None:
        groups = [metadata.row_group(group) for group in self.groups]
        for column in columns:
            leaves = self.file.leaves[column.name]
            chunks = [group.column(leaf) for group in groups for leaf in leaves]
            column.size_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
            if column.name in self.request.verbatim:
                decoded_bytes = self.file.text_bytes(column.name) * len(self.rows)
                column.size_bytes = max(column.size_bytes, decoded_bytes)
            # Arrow keeps every distinct value of a row group that it reads as a dictionary.
            column.as_dictionary = (
                parquet_types.is_bytes(self.file.types[column.name])
                and column.name not in self.request.verbatim
                and column.size_bytes <= 2 * len(self.rows) + _SMALL_DICTIONARY_BYTES
                and all(_is_dictionary_encoded(chunk) for chunk in chunks)
            )

    def _choose_batch_rows(self, columns: list[_Column]) -> int:
        """One size for all blocks, as the reader has one setting."""
        row_bytes = max((column.size_bytes for column in columns), default=0) // len(self.rows)
        longest = max((column.length for column in columns), default=1)
        by_text = _BATCH_TEXT_BYTES // max(row_bytes, 1)
        by_width = 16 * _BATCH_VALUES // max(len(columns), 1)
        by_memory = self.request.open_bytes // (32 * max(len(columns), 1))
        roomy = min(by_memory, 4 * by_width, _LONG_BATCHES * _BATCH_ROWS)
        usual = min(_BATCH_ROWS, max(by_width, 4096))
        rows = min(max(usual, roomy), by_text, _BATCH_VALUES // max(longest, 1))
        return 1 << max(rows, 1).bit_length() - 1

    def _cut_into_blocks(self, columns: list[_Column]) -> Iterator[list[_Column]]:
        batch_rows = min(self.batch_rows, len(self.rows))
        values = len(self.rows) * len(columns)
        block_count = min(2 * self.request.threads, -(-values // _BATCH_VALUES))
        most_columns = -(-len(columns) // max(block_count, 1))
        most_values = max(_BATCH_VALUES, _FEWEST_BATCH_COLUMNS * batch_rows)
        block: list[_Column] = []
        block_values = block_bytes = 0
        for column in columns:
            column_values = batch_rows * column.length
            text_bytes = column.size_bytes * batch_rows // len(self.rows)
            column_bytes = column.open_bytes + 24 * column_values + 2 * text_bytes
            if block and (
                len(block) == most_columns
                or block_values + column_values > most_values
                or block_bytes + column_bytes > self.request.job_bytes
            ):
                yield block
                block, block_values, block_bytes = [], 0, 0
            block.append(column)
            block_values += column_values
            block_bytes += column_bytes
        if block:
            yield block


class _Block:
    """Where memory cannot keep its readers open, a block is read again or waits in scratch."""

    def __init__(self, stretch: Stretch, columns: list[_Column]) -> None:
        self.stays_open = False
        batch_rows = min(stretch.batch_rows, len(stretch.rows))
        self.open_bytes = sum(c.open_bytes + 16 * batch_rows * c.length for c in columns)
        self._stretch = stretch
        self._columns = columns
        self._is_plain = all(parquet_types.is_plain(stretch.file.types[c.name]) for c in columns)
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._next_row = 0
        self._unused: pa.RecordBatch | None = None

    def cells(self, start: int, stop: int) -> Iterator[Cells]:
        stretch = self._stretch
        with stretch.file.reading():
            if self._batches is None:
                self._open()
            while self._next_row < stop:
                at = self._next_row
                batch = self._take((start if at < start else stop) - at)
                if at >= start:
                    yield stretch.cells(batch if self._is_plain else self._prepared(batch, at), at)
            # A job that starts with the stretch may be the short end of a slab, so it is no guide.
            rereads = len(stretch.rows) // (stop - start) if start > stretch.rows.start else 0
            finished = stop == stretch.rows.stop or stretch.request.glance
            if finished or (not self.stays_open and rereads <= _MOST_REREADS):
                self._batches = self._unused = None
            elif not self.stays_open:
                self._move_to_scratch()

    def _open(self) -> None:
        stretch = self._stretch
        leaves = [leaf for column in self._columns for leaf in stretch.file.leaves[column.name]]
        self._batches = stretch.reader.iter_batches(
            stretch.batch_rows, stretch.groups, leaves, use_threads=False
        )
        self._next_row = stretch.rows.start

    def _take(self, most_rows: int) -> pa.RecordBatch:
        assert self._batches is not None
        batch = self._unused if self._unused is not None else next(self._batches, None)
        if batch is None:
            raise pa.ArrowInvalid("it has fewer rows than its footer says.")
        self._unused = batch.slice(most_rows) if batch.num_rows > most_rows else None
        self._next_row += min(most_rows, batch.num_rows)
        return batch if self._unused is None else batch.slice(0, most_rows)

    def _move_to_scratch(self) -> None:
        assert self._batches is not None
        spill = self._stretch.spill
        held = deque([] if self._unused is None else [spill.hold(self._unused)])
        held.extend(spill.hold(batch) for batch in self._batches)
        self._batches, self._unused, self.stays_open = (load() for load in held), None, True

    def _prepared(self, batch: pa.RecordBatch, start: int) -> pa.RecordBatch:
        """With lists as their elements, and every other column in a type that `values` reads."""
        stretch = self._stretch
        locate = partial(stretch.locate, start)
        for column in self._columns:
            if column.elements:
                lists = batch.column(column.name)
                elements = parquet_types.list_elements(
                    column.name, lists, column.length, column.elements.values(), locate
                )
                batch = with_columns(batch, list(column.elements), elements)
                if column.name not in stretch.request.types:
                    batch = batch.drop_columns([column.name])
        return parquet_types.simplified(batch, stretch.request.verbatim, locate)


def _cells_of(blocks: list[_Block], start: int, stop: int) -> Iterator[Cells]:
    for block in blocks:
        yield from block.cells(start, stop)


def _is_dictionary_encoded(chunk: Any) -> bool:
    encodings = " ".join(chunk.encodings)
    return "DICTIONARY" in encodings and "DELTA" not in encodings
