"""A CSV file as runs of whole records, which any thread can parse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ootrain.errors import OotrainError
from ootrain.kernels import records as scan
from ootrain.options import TextOptions
from ootrain.tables import arrays
from ootrain.tables.cells import UNTYPED, Cells, Request, folder_column, with_columns
from ootrain.tables.dialect import MOST_RECORD_BYTES, Head
from ootrain.tables.sources import Source
from ootrain.tables.streams import COMPRESSIONS, open_text, reading_text
from ootrain.tables.values import blank_spellings_in

# Parsing and binning take 2.2 bytes for each byte of text, and 20 for each value. A job within
# these two shares of its memory therefore fits.
JOB_BYTES_A_TEXT_BYTE = 6
JOB_BYTES_A_VALUE = 32
_LEAST_BLOCK_BYTES = 2**21
# The parser has a cost for each column of each block, so wide files are read in larger blocks.
BLOCK_BYTES_A_COLUMN = 8192
_MOST_BLOCK_BYTES_A_COLUMN = 2**18  # bounds the arrays that the scan fills
LANDMARK_BYTES = 2**28


@dataclass(frozen=True)
class Records:
    """Record i is `text[offsets[i]:offsets[i + 1]]`, and starts on `lines[i]`."""

    file: "CsvFile"
    text: np.ndarray
    offsets: np.ndarray
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def size_bytes(self) -> int:
        return int(self.offsets[-1] - self.offsets[0])

    def part(self, start: int, stop: int) -> "Records":
        return replace(self, offsets=self.offsets[start : stop + 1], lines=self.lines[start:stop])

    def chosen(self, positions: np.ndarray) -> pa.Array:
        return arrays.from_bytes(self.text, self.offsets).take(arrays.from_numpy(positions))


class CsvFile:
    def __init__(self, source: Source, head: Head, text: TextOptions) -> None:
        self.source = source
        self.head = head
        self.names = head.dialect.names
        self.rows: int | None = None  # known once the file has been read to its end
        self.empty_rows = 0
        self.read_rows = self.read_bytes = 0  # so far; bytes as they are on the disk
        self._text = text
        # (row, offset in the text, line) now and then, where a later reading can start.
        self._landmarks = [(0, head.size_bytes, head.line_count + 1)]

    def to_json(self) -> dict[str, Any]:
        """What reading the whole file has shown."""
        return {"rows": self.rows, "landmarks": self._landmarks}

    def recall(self, learned: dict[str, Any]) -> None:
        self.rows, self._landmarks = learned["rows"], [*map(tuple, learned["landmarks"])]

    @property
    def likely_rows(self) -> int:
        """Judged by the first records, and as if the file were not compressed."""
        guess = (self.source.size_bytes - self.head.size_bytes) / self.head.record_bytes
        return max(int(guess), 0) if self.rows is None else self.rows

    def keeps_empty_rows(self, request: Request) -> bool:
        """A row with no value at all is data only if every column is a feature."""
        return request.features.issuperset(self.names)

    def block_bytes(self, request: Request) -> int:
        wanted = max(_LEAST_BLOCK_BYTES, BLOCK_BYTES_A_COLUMN * len(self.names))
        most = min(
            _MOST_BLOCK_BYTES_A_COLUMN * len(self.names), request.job_bytes // JOB_BYTES_A_TEXT_BYTE
        )
        return min(wanted, most)

    def most_rows(self, request: Request) -> int:
        return max(request.job_bytes // (JOB_BYTES_A_VALUE * len(self.names)), 1)

    def records(self, request: Request, start: int = 0) -> Iterator[Records]:
        """Check the shape of every record from row `start` on, and yield them in blocks."""
        block_bytes, keep_empty = self.block_bytes(request), self.keeps_empty_rows(request)
        if self.source.path.suffix.lower() not in COMPRESSIONS:
            block_bytes = min(block_bytes, self.source.size_bytes + 1)
        most_rows = self.most_rows(request)
        row, offset, line = max(mark for mark in self._landmarks if mark[0] <= start)
        rest, ended, self.empty_rows = np.empty(0, np.uint8), False, 0
        with open_text(self.source, self._text) as (stream, file):
            with reading_text(self.source, 0):
                _advance(stream, offset)
            while not ended:
                with reading_text(self.source, line - 1):
                    text, size, ended = _extended(rest, stream, max(block_bytes, len(rest)))
                whole = size if ended else _after_last_break(text, size)
                records, used, line = self._scan(text, whole, line, keep_empty)
                rest, offset, row = text[used:size], offset + used, row + len(records)
                self.read_rows, self.read_bytes = row, file.tell()
                self._check_unfinished(rest, line, ended)
                if not ended and offset >= self._landmarks[-1][1] + LANDMARK_BYTES:
                    self._landmarks.append((row, offset, line))
                for first in range(max(len(records) - (row - start), 0), len(records), most_rows):
                    yield records.part(first, first + most_rows)
        self.source.check_unchanged()
        self.rows = row

    def _scan(
        self, text: np.ndarray, size: int, line: int, keep_empty: bool
    ) -> tuple[Records, int, int]:
        width, delimiter = len(self.names), ord(self.head.dialect.delimiter)
        offsets, lines = np.empty(size // width + 1, np.int64), np.empty(size // width, np.int64)
        offsets[0] = 0
        count, removed, used, line, fault, fields = scan.scan_records(
            text, size, delimiter, width, keep_empty, line, offsets[1:], lines
        )
        self.empty_rows += removed
        if fault == scan.WRONG_FIELD_COUNT:
            hint = " If the first line is a title, add --skip-rows; or check --delimiter."
            raise self._error(
                line,
                f"the row has {fields} field{'s' * (fields > 1)}, but the first has {width}. "
                f"Repair or remove it.{hint if line < self.head.line_count + 10 else ''}",
            )
        if fault == scan.TEXT_AFTER_QUOTE:
            raise self._error(
                line,
                "a quote is not closed at the end of its field. "
                'Close it, and write any quote inside the field twice ("").',
            )
        return Records(self, text, offsets[: count + 1].copy(), lines[:count].copy()), used, line

    def _check_unfinished(self, rest: np.ndarray, line: int, ended: bool) -> None:
        if ended and len(rest):
            raise self._error(line, "a quote is never closed. Is the file cut short?")
        if len(rest) > MOST_RECORD_BYTES:
            limit = f"the limit of {MOST_RECORD_BYTES // 10**6} MB"
            raise self._error(line, f"the record is longer than {limit}. Is a quote not closed?")

    def _error(self, line: int, problem: str) -> OotrainError:
        self.source.check_unchanged()
        return OotrainError(f"{self.source.name}, line {line}: {problem}")


def _advance(stream: pa.NativeFile, offset: int) -> None:
    if stream.seekable():
        stream.seek(offset)
        return
    for done in range(0, offset, _LEAST_BLOCK_BYTES):
        stream.read(min(offset - done, _LEAST_BLOCK_BYTES))


def _extended(rest: np.ndarray, stream: pa.NativeFile, more: int) -> tuple[np.ndarray, int, bool]:
    """`rest` and the next bytes, their size, and whether the file ended: always with a break."""
    # From Arrow's allocator, which reuses pages where NumPy's would fault in new ones.
    text = np.frombuffer(pa.allocate_buffer(len(rest) + more + 1 + scan.WORD_BYTES), np.uint8)
    text[: len(rest)] = rest
    size = len(rest) + stream.readinto(text[len(rest) : len(rest) + more])
    ended = size < len(rest) + more
    if ended and size and text[size - 1] not in b"\r\n":
        text[size] = ord("\n")
        size += 1
    return text, size, ended


def _after_last_break(text: np.ndarray, size: int) -> int:
    """A carriage return in the last byte does not count, since a line feed may follow it."""
    window = 4096
    while True:
        start = max(size - window, 0)
        tail = text[start:size].tobytes()
        found = max(tail.rfind(b"\n"), tail.rfind(b"\r", 0, len(tail) - 1))
        if found >= 0 or not start:
            return start + found + 1
        window *= 16


class Parser:
    """Parses records into the requested columns, and learns how the files spell a blank."""

    def __init__(self, request: Request) -> None:
        self._request = request
        # The parser builds a table of these for each column, so only those met are listed.
        self._blanks = frozenset([""])

    def cells(self, runs: Sequence[Records], first_row: int) -> Iterator[Cells]:
        """Parse `runs`, which share a dialect, as one text."""
        file = runs[0].file
        pieces = [run.text[run.offsets[0] : run.offsets[-1]] for run in runs]
        text = pa.py_buffer(pieces[0] if len(runs) == 1 else np.concatenate(pieces))
        names = [name for name in file.names if name in self._request.types]
        keys = [name for name in file.source.folder_keys if name in self._request.types]
        keys = [name for name in keys if name not in file.names]
        batch = self._batch(text, file, names) if names else pa.RecordBatch.from_arrays([], [])
        counts = [(run.file.source, len(run)) for run in runs]
        batch = with_columns(batch, keys, [folder_column(counts, key) for key in keys])
        assert batch.num_rows == sum(map(len, runs)) or not batch.num_columns
        yield Cells(batch, first_row, partial(_locate, runs), file.head.dialect.decimal)

    def _batch(self, text: pa.Buffer, file: CsvFile, names: list[str]) -> pa.RecordBatch:
        types = {name: self._request.types[name] for name in names}
        typed = [name for name, kind in types.items() if kind != UNTYPED]
        if typed:
            try:
                return self._parse(text, file, types, null_values=list(self._blanks))
            except pa.ArrowInvalid:
                pass  # As text, a value is either understood after all or blamed by its line.
        batch = self._parse(
            text, file, dict.fromkeys(names, UNTYPED), null_values=[""], strings_can_be_null=True
        )
        if typed:
            self._blanks |= blank_spellings_in(pa.concat_arrays(batch.select(typed).columns))
        return batch

    def _parse(
        self, text: pa.Buffer, file: CsvFile, types: dict[str, pa.DataType], **nulls: object
    ) -> pa.RecordBatch:
        dialect = file.head.dialect
        blank_lines_are_rows = len(dialect.names) == 1 and file.keeps_empty_rows(self._request)
        table = pyarrow.csv.read_csv(
            text,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=text.size + 1, column_names=dialect.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=not blank_lines_are_rows,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                decimal_point=dialect.decimal,
                **nulls,
            ),
        )
        batches = table.to_batches()
        return pa.concat_batches(batches) if batches[1:] else batches[0]


def same_layout(first: CsvFile, second: CsvFile) -> bool:
    """Whether the records of two files can be parsed as one text."""
    return (
        first.head.dialect is second.head.dialect
        and first.source.folder_keys.keys() == second.source.folder_keys.keys()
        and (len(first.names) > 1 or first is second)  # a lone CR and a blank line would merge
    )


def _locate(runs: Sequence[Records], row: int) -> str:
    for run in runs:
        if row < len(run):
            break
        row -= len(run)
    return f"{run.file.source.name}, line {run.lines[row]}"
