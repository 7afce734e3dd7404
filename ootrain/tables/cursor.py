"""Walking through a table, handing out its rows as jobs."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from ootrain.tables.cells import Job, Request
from ootrain.tables.csv_file import CsvFile, Parser, Records, same_layout
from ootrain.tables.table import TableFile

if TYPE_CHECKING:
    from ootrain.tables.parquet_runs import Run

ALL_ROWS = 2**63


class Cursor:
    """`row` counts the rows handed out or skipped, from `first_row` at the start of `files`."""

    def __init__(
        self, files: Sequence[TableFile], request: Request, first_row: int = 0, skip: int = 0
    ) -> None:
        self.row = first_row + skip
        self._request = request
        self._parser = Parser(request)
        self._runs = self._walk(files, first_row, skip)
        self._unused: Records | Run | None = None

    def jobs(self, rows: int = ALL_ROWS) -> Iterator[Job]:
        """Jobs for the next `rows` rows, or all that are left. Finish them before asking again."""
        stop = self.row + rows
        while self.row < stop and (run := self._next_run()):
            if isinstance(run, Records):
                yield from parsing_jobs(self._records(run, stop), self._request, self._parser)
            else:
                start = self.row - run.first_row
                count = min(run.rows.stop - start, stop - self.row)
                self._unused = run if start + count < run.rows.stop else None
                yield from run.jobs(start, start + count)
                self.row += count

    def close(self) -> None:
        self._runs.close()

    def _next_run(self) -> "Records | Run | None":
        run, self._unused = self._unused, None
        return run or next(self._runs, None)

    def _records(self, run: "Records | Run | None", stop: int) -> Iterator[tuple[Records, int]]:
        """From `run` on, until row `stop` or a file of another format."""
        while isinstance(run, Records):
            count = min(len(run), stop - self.row)
            self.row += count
            yield run.part(0, count), self.row - count
            if self.row == stop:
                run = run.part(count, len(run)) or None
                break
            run = self._next_run()
        self._unused = run

    def _walk(
        self, files: Sequence[TableFile], first_row: int, skip: int
    ) -> "Generator[Records | Run]":
        start = first_row + skip
        for group in format_groups(files):
            if isinstance(file := group[0], CsvFile):
                if file.rows is None or first_row + file.rows > start:
                    yield from file.records(self._request, max(start - first_row, 0))
            else:
                yield from typed_runs(group, self._request, first_row, start)
            first_row += sum(file.rows or 0 for file in group)


def format_groups(files: Sequence[TableFile]) -> Iterator[list[TableFile]]:
    """Each CSV file alone, and neighbouring Parquet files together."""
    for is_text, group in groupby(files, lambda file: isinstance(file, CsvFile)):
        neighbours = list(group)
        yield from ([file] for file in neighbours) if is_text else [neighbours]


def typed_runs(
    group: list[TableFile], request: Request, first_row: int, start: int
) -> "Iterator[Run]":
    from ootrain.tables.parquet_runs import parquet_runs

    files = [file for file in group if not isinstance(file, CsvFile)]
    return parquet_runs(files, request, first_row, start)


def parsing_jobs(
    runs: Iterable[tuple[Records, int]], request: Request, parser: Parser | None = None
) -> Iterator[Job]:
    """Jobs for runs of records, each given with its first row. Small neighbours share a job."""
    parser = parser or Parser(request)
    waiting: list[Records] = []
    waiting_bytes = first_row = next_row = 0
    for run, row in runs:
        if waiting and not (
            row == next_row
            and same_layout(waiting[0].file, run.file)
            and waiting_bytes + run.size_bytes <= run.file.block_bytes(request)
            and row + len(run) - first_row <= run.file.most_rows(request)
        ):
            yield partial(parser.cells, waiting, first_row)
            waiting = []
        if not waiting:
            waiting_bytes, first_row = 0, row
        waiting.append(run)
        waiting_bytes, next_row = waiting_bytes + run.size_bytes, row + len(run)
    if waiting:
        yield partial(parser.cells, waiting, first_row)
