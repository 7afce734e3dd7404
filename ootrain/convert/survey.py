"""The first reading: count the rows, check every CSV record's shape, and draw the sample.

CSV files come first, since their rows must be counted. Their records wait unparsed, as candidates,
until the count says which are in the sample. Parquet files are then read at the rows picked.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ootrain.convert.journal import Journal, Mark
from ootrain.convert.memory import Allowance
from ootrain.convert.sample import Sample, level_for, most_sample_rows, picked_rows, plain_batch
from ootrain.errors import TryAgain
from ootrain.runtime import Runtime
from ootrain.tables import arrays
from ootrain.tables.cells import Job
from ootrain.tables.csv_file import CsvFile, Records
from ootrain.tables.cursor import format_groups, parsing_jobs, typed_runs
from ootrain.tables.spill import Held, Spill
from ootrain.tables.table import Table

_CANDIDATES = pa.schema(
    {"file": pa.int64(), "row": pa.int64(), "line": pa.int64(), "record": pa.binary()}
)
_Advance = Callable[[int], None]
_RunEnd = tuple[int, int] | None


@dataclass(frozen=True)
class Survey:
    sample: Sample
    rows: int  # of the table
    sample_rows: int
    locate: Callable[[int], str]  # the file and line of a position in the sample


def draw_sample(
    table: Table,
    allowance: Allowance,
    runtime: Runtime,
    spill: Spill,
    journal: Journal | None = None,
) -> Survey:
    return _Surveyor(table, allowance, runtime, spill, journal or Journal()).survey()


class _Surveyor:
    def __init__(
        self, table: Table, allowance: Allowance, runtime: Runtime, spill: Spill, journal: Journal
    ) -> None:
        self._table, self._runtime, self._spill, self._journal = table, runtime, spill, journal
        self._request, self._ahead = allowance.request, allowance.ahead
        self._most_rows = most_sample_rows(len(self._request.types))
        # Guessing low only keeps more candidates. A guess that was too high costs a second scan.
        guess = level_for(sum(file.likely_rows for file in table.files) // 2, self._most_rows)
        self._level: int = journal.mark.get("level", guess)
        # Every CSV row before `_scanned` has been seen, and every Parquet row before `_sampled`.
        self._scanned: int = journal.mark.get("scanned", 0)
        self._sampled: int = journal.mark.get("sampled", 0)
        if journal.mark:
            table.recall(journal.mark["files"])
        saved = (batch for batch in journal.batches() if batch.schema == _CANDIDATES)
        self._candidates: list[Held] = [spill.hold(batch) for batch in saved]

    def survey(self) -> Survey:
        task = self._runtime.progress.task("survey", self._table.size_bytes, "B")
        with task as advance, self._saving_when_stopped():
            self._scan(advance)
            self._first_rows = np.cumsum([0, *(file.rows or 0 for file in self._table.files)])
            rows = int(self._first_rows[-1])
            level = level_for(rows, self._most_rows)
            if level < self._level:
                self._level, self._scanned, self._candidates = level, 0, []
                self._journal.start_again()
                self._scan(lambda _: None)
            picked = picked_rows(level, self._most_rows)
            self._picked = picked[picked < rows]
            self._lines = np.zeros(len(self._picked), np.int64)
            self._sample = Sample(list(self._request.types), len(self._picked), self._spill)
            self._sample_parquet(advance)
            self._save_if_due()
        jobs = parsing_jobs(self._thinned(), self._request)
        for _ in self._runtime.ordered(self._add_parsed, jobs, self._ahead):
            pass
        self._sample.flush()
        return Survey(self._sample, rows, len(self._picked), self._locate)

    def _scan(self, advance: _Advance) -> None:
        self._picked, first_row = picked_rows(self._level, self._most_rows), 0
        for number, file in enumerate(self._table.files):
            if isinstance(file, CsvFile):
                reported_bytes, row = 0, max(self._scanned, first_row)
                unread = file.rows is None or row < first_row + file.rows
                for records in file.records(self._request, row - first_row) if unread else ():
                    self._keep_candidates(number, records, row)
                    self._scanned = row = row + len(records)
                    advance(file.read_bytes - reported_bytes)
                    reported_bytes = file.read_bytes
                    self._save_if_due()
                    self._runtime.check_stop()
                advance(file.source.size_bytes - reported_bytes)
            first_row += file.rows or 0

    def _keep_candidates(self, file_number: int, records: Records, row: int) -> None:
        if (needed := level_for(row + len(records), self._most_rows)) > self._level:
            self._level, self._picked = needed, picked_rows(needed, self._most_rows)
        rows = self._picked[slice(*self._picked.searchsorted([row, row + len(records)]))].copy()
        if len(rows):
            places = np.full(len(rows), file_number), rows, records.lines[rows - row]
            columns = [*map(arrays.from_numpy, places), records.chosen(rows - row)]
            batch = pa.RecordBatch.from_arrays(columns, schema=_CANDIDATES)
            self._candidates.append(self._spill.hold(batch))

    def _thinned(self) -> Iterator[tuple[Records, int]]:
        """The sampled records, each run with the position in the sample of its first."""
        for load in self._candidates:
            batch = load()
            numbers, rows, lines = (arrays.view(batch[i], np.int64) for i in range(3))
            picks = np.minimum(self._picked.searchsorted(rows), len(self._picked) - 1)
            kept = np.flatnonzero(self._picked[picks] == rows)
            if len(kept):
                file = self._table.files[numbers[0]]
                assert isinstance(file, CsvFile)
                self._lines[picks[kept]] = lines[kept]
                offsets, text = arrays.text_buffers(batch["record"].take(arrays.from_numpy(kept)))
                yield Records(file, text, offsets, lines[kept]), int(picks[kept[0]])

    def _add_parsed(self, job: Job) -> None:
        for cells in job():
            picks = cells.first_row + np.arange(cells.batch.num_rows)
            self._sample.add(picks, plain_batch(cells.batch), cells.decimal)

    def _sample_parquet(self, advance: _Advance) -> None:
        for batch in self._journal.batches():
            if batch.schema != _CANDIDATES:
                self._sample.restore(batch)
        jobs = self._parquet_jobs()
        self._picks_among = lru_cache(16)(partial(_picks_among, self._picked))  # for every column
        # Waiting jobs hold no rows. With more of them, a slow column does not stall the threads.
        ahead = self._ahead * (3 if self._ahead > self._runtime.threads else 1)
        for done in self._runtime.ordered(self._add_picked, jobs, ahead):
            if done:
                self._sampled, size_bytes = done
                advance(size_bytes)
            self._save_if_due()

    def _parquet_jobs(self) -> Iterator[tuple[Job, _RunEnd]]:
        """The last job of each run comes with the row at which the run ends, and its size."""
        first_row, start = 0, self._sampled
        for group in format_groups(self._table.files):
            if not isinstance(group[0], CsvFile):
                for run in typed_runs(group, self._request, first_row, start):
                    first = max(run.rows.start, start - run.first_row)
                    *others, last = run.jobs(first, run.rows.stop)
                    yield from ((job, None) for job in others)
                    yield last, (run.first_row + run.rows.stop, run.size_bytes)
            first_row += sum(file.rows or 0 for file in group)

    def _add_picked(self, work: tuple[Job, _RunEnd]) -> _RunEnd:
        job, done = work
        for cells in job():
            self._runtime.check_stop()
            picks, rows = self._picks_among(cells.first_row, cells.batch.num_rows)
            if len(picks):
                batch = pc.call_function("take", [cells.batch, rows])
                self._sample.add(picks, plain_batch(batch), cells.decimal)
        return done

    def _locate(self, pick: int) -> str:
        row = self._picked[pick]
        number = self._first_rows.searchsorted(row, "right") - 1
        file = self._table.files[number]
        if isinstance(file, CsvFile):
            return f"{file.source.name}, line {self._lines[pick]}"
        return file.locate(row - self._first_rows[number])

    @contextmanager
    def _saving_when_stopped(self) -> Iterator[None]:
        try:
            yield
        except TryAgain:
            self._save()
            raise

    def _save_if_due(self) -> None:
        if self._journal.due:
            self._save()

    def _save(self) -> None:
        mark: Mark = {"level": self._level, "scanned": self._scanned, "sampled": self._sampled}
        mark |= {"candidates": len(self._candidates), "files": self._table.learned()}
        self._journal.add(self._unsaved_batches(), mark)

    def _unsaved_batches(self) -> Iterator[pa.RecordBatch]:
        saved = self._journal.mark
        yield from (load() for load in self._candidates[saved.get("candidates", 0) :])
        if self._sampled > saved.get("sampled", 0):
            first, stop = self._picked.searchsorted([saved.get("sampled", 0), self._sampled])
            yield from self._sample.saved(first, stop)


def _picks_among(picked: np.ndarray, first_row: int, count: int) -> tuple[np.ndarray, pa.Array]:
    """The positions in the sample of those among some rows, and their places in those rows."""
    picks = np.arange(*picked.searchsorted([first_row, first_row + count]))
    return picks, arrays.from_numpy(picked[picks] - first_row)
