"""The first reading: count the rows, check every CSV record's shape, and draw the sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ootrain.convert.memory import Allowance
from ootrain.convert.sample import Sample, level_for, most_sample_rows, picked_rows, plain_batch
from ootrain.runtime import Runtime
from ootrain.tables import arrays
from ootrain.tables.cells import Job
from ootrain.tables.csv_file import CsvFile, Records
from ootrain.tables.cursor import Cursor, parsing_jobs
from ootrain.tables.spill import Held, Spill
from ootrain.tables.table import Table


@dataclass(frozen=True)
class Survey:
    sample: Sample
    rows: int  # of the table
    sample_rows: int
    locate: Callable[[int], str]  # the file and line of a position in the sample


@dataclass(frozen=True)
class _Candidates:
    """Records that are kept unparsed until the row count says which are in the sample."""

    file: CsvFile
    rows: np.ndarray
    lines: np.ndarray
    load: Held


def draw_sample(table: Table, allowance: Allowance, runtime: Runtime, spill: Spill) -> Survey:
    return _Surveyor(table, allowance, runtime, spill).survey()


class _Surveyor:
    def __init__(self, table: Table, allowance: Allowance, runtime: Runtime, spill: Spill) -> None:
        self._table, self._allowance, self._runtime, self._spill = table, allowance, runtime, spill
        self._request = allowance.request
        self._most_rows = most_sample_rows(len(self._request.types))

    def survey(self) -> Survey:
        files = self._table.files
        with self._runtime.progress.task("survey", self._table.size_bytes, "B") as advance:
            # Guessing low only keeps more candidates. A guess that was too high costs a rereading.
            level = level_for(sum(file.likely_rows for file in files) // 2, self._most_rows)
            candidates = self._scan(level, advance)
            self._first_rows = np.cumsum([0, *(file.rows or 0 for file in files)])
            rows = int(self._first_rows[-1])
            if level > (true_level := level_for(rows, self._most_rows)):
                candidates = self._scan(true_level, lambda _: None)
            picked = picked_rows(true_level, self._most_rows)
            self._picked = picked[picked < rows]
            self._lines = np.zeros(len(self._picked), np.int64)
            self._sample = Sample(list(self._request.types), len(self._picked), self._spill)
            jobs = parsing_jobs(self._thinned(candidates), self._request)
            for _ in self._runtime.ordered(self._add_parsed, jobs, self._allowance.ahead):
                pass
            jobs = self._parquet_jobs(advance)
            for _ in self._runtime.ordered(self._add_picked, jobs, self._allowance.ahead):
                pass
        self._sample.flush()
        return Survey(self._sample, rows, len(self._picked), self._locate)

    def _scan(self, level: int, advance: Callable[[int], None]) -> list[_Candidates]:
        candidates, row = [], 0
        picked = picked_rows(level, self._most_rows)
        for file in self._table.files:
            if not isinstance(file, CsvFile):
                row += file.rows
                continue
            reported_bytes = 0
            for records in file.records(self._request):
                self._runtime.check_stop()
                if (needed := level_for(row + len(records), self._most_rows)) > level:
                    level, picked = needed, picked_rows(needed, self._most_rows)
                rows = picked[slice(*picked.searchsorted([row, row + len(records)]))].copy()
                if len(rows):
                    text = pa.RecordBatch.from_arrays([records.chosen(rows - row)], ["record"])
                    lines = records.lines[rows - row]
                    candidates.append(_Candidates(file, rows, lines, self._spill.hold(text)))
                row += len(records)
                advance(file.read_bytes - reported_bytes)
                reported_bytes = file.read_bytes
        return candidates

    def _thinned(self, candidates: list[_Candidates]) -> Iterator[tuple[Records, int]]:
        """The sampled records, each run with the position in the sample of its first."""
        for each in candidates:
            picks = np.minimum(self._picked.searchsorted(each.rows), len(self._picked) - 1)
            kept = np.flatnonzero(self._picked[picks] == each.rows)
            if len(kept):
                self._lines[picks[kept]] = each.lines[kept]
                offsets, text = arrays.text_buffers(each.load()[0].take(arrays.from_numpy(kept)))
                yield Records(each.file, text, offsets, each.lines[kept]), int(picks[kept[0]])

    def _parquet_jobs(self, advance: Callable[[int], None]) -> Iterator[Job]:
        for file, first_row in zip(self._table.files, self._first_rows.tolist(), strict=False):
            if not isinstance(file, CsvFile):
                cursor, reported_bytes = Cursor([file], self._request, first_row), 0
                for job in cursor.jobs():
                    yield job
                    read_bytes = file.source.size_bytes * (cursor.row - first_row) // file.rows
                    advance(read_bytes - reported_bytes)
                    reported_bytes = read_bytes
                advance(file.source.size_bytes - reported_bytes)

    def _add_parsed(self, job: Job) -> None:
        for cells in job():
            picks = cells.first_row + np.arange(cells.batch.num_rows)
            self._sample.add(picks, plain_batch(cells.batch), cells.decimal)

    def _add_picked(self, job: Job) -> None:
        for cells in job():
            self._runtime.check_stop()
            ends = [cells.first_row, cells.first_row + cells.batch.num_rows]
            picks = np.arange(*self._picked.searchsorted(ends))
            if len(picks):
                batch = cells.batch.take(arrays.from_numpy(self._picked[picks] - cells.first_row))
                self._sample.add(picks, plain_batch(batch), cells.decimal)

    def _locate(self, pick: int) -> str:
        row = self._picked[pick]
        number = self._first_rows.searchsorted(row, "right") - 1
        file = self._table.files[number]
        if isinstance(file, CsvFile):
            return f"{file.source.name}, line {self._lines[pick]}"
        return file.locate(row - self._first_rows[number])
