"""What converting would give and cost, judged in seconds from parts of the input."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, replace

import numpy as np

from ootrain.convert import memory
from ootrain.convert.choice import choose_columns
from ootrain.convert.encoder import Encoder, columns_of, conventions_of
from ootrain.convert.filling import stored_bytes
from ootrain.convert.preparation import Findings, allow_encoding, examine, reserve
from ootrain.convert.sample import Sample, most_sample_rows, plain_batch
from ootrain.convert.survey import Survey, draw_sample
from ootrain.errors import OotrainError
from ootrain.options import ColumnOptions, TextOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.store.layout import choose_slab_rows
from ootrain.store.manifest import ColumnStatistics
from ootrain.tables.cells import Request
from ootrain.tables.csv_file import CsvFile
from ootrain.tables.cursor import Cursor
from ootrain.tables.sources import open_sources
from ootrain.tables.spill import Spill
from ootrain.tables.table import Table, TableFile

_SURVEYED_BYTES = 64_000_000  # smaller inputs are surveyed in full, as `convert` would
_EXCERPTS = 8
_START_SECONDS = 0.5
# Beside the time to encode: the survey decodes Parquet once more, and only scans CSV.
_SURVEY_SHARE = 0.25
_SAMPLE_VALUE_BYTES = 32
_MANIFEST_COLUMN_BYTES = 300


@dataclass(frozen=True)
class Estimate:
    schema: Schema
    statistics: dict[str, ColumnStatistics]  # scaled up from the rows that were read
    rows: int
    store_bytes: int
    scratch_bytes: int  # nothing lasts: the sample's file is gone before the store is written
    memory_bytes: int
    seconds: float
    exact: bool  # whether `rows` and the columns' types and edges are those that `convert` finds


@dataclass(frozen=True)
class _Trial:
    rows: int
    stored_bytes: int
    seconds: float


def estimate_store(
    inputs: Sequence[str],
    columns: ColumnOptions,
    text: TextOptions,
    runtime: Runtime,
    like: Schema | None = None,
) -> Estimate:
    with (
        runtime.at_most(memory.MOST_THREADS),
        open_sources(inputs, runtime) as sources,
        memory.reading_scope(runtime),
    ):
        started = time.monotonic()
        table = Table(sources, text, runtime)
        exact, findings = table.size_bytes <= _SURVEYED_BYTES, None
        conventions = conventions_of(text, like)
        if table.files:
            choice = choose_columns(table, columns, like)
            reserve(table, choice, runtime)
            draw = draw_sample if exact else _draw_excerpts
            findings = examine(table, choice, conventions, runtime, draw)
        if findings is None:
            raise OotrainError("There are no rows in the input. Check it.")
        encoder = Encoder(findings.schema, conventions, choice.max_categories, runtime)
        allowance, _ = allow_encoding(table, encoder, runtime)
        fixed_seconds = _START_SECONDS + time.monotonic() - started
        trial = _try_encoding(table, encoder, allowance)
        peak_bytes = runtime.budget.taken_bytes + allowance.size_bytes
        return _scaled(trial, findings, encoder, fixed_seconds, peak_bytes, exact, runtime)


def _scaled(
    trial: _Trial,
    findings: Findings,
    encoder: Encoder,
    fixed_seconds: float,
    peak_bytes: int,
    exact: bool,
    runtime: Runtime,
) -> Estimate:
    schema, scale = encoder.schema(), findings.rows / trial.rows
    columns = columns_of(schema)
    statistics = {
        name: replace(seen, missing=round(seen.missing * scale), unkept=round(seen.unkept * scale))
        for name, seen in encoder.tally.statistics(columns, trial.rows, findings.unique).items()
    }
    manifest_bytes = sum(_MANIFEST_COLUMN_BYTES + len(str(column.to_json())) for column in columns)
    sample_rows = min(most_sample_rows(len(columns)), findings.rows)
    sample_bytes = _SAMPLE_VALUE_BYTES * sample_rows * len(columns)
    return Estimate(
        schema,
        statistics,
        findings.rows,
        store_bytes=int(trial.stored_bytes * scale) + manifest_bytes,
        scratch_bytes=0,
        memory_bytes=min(peak_bytes + sample_bytes, runtime.budget.limit_bytes),
        seconds=fixed_seconds + trial.seconds * scale * (1 + _SURVEY_SHARE),
        exact=exact,
    )


def _excerpts(table: Table, rows: int) -> Iterator[tuple[TableFile, int]]:
    """Places to read `rows` rows from, spread over the files and their row groups."""
    files = [file for file in table.files if file.rows != 0]
    chosen = [files[i] for i in np.unique(np.arange(_EXCERPTS) * len(files) // _EXCERPTS)]
    for file in chosen:
        starts = [0] if isinstance(file, CsvFile) else file.row_group_starts()
        count = max(min(_EXCERPTS // len(chosen), (file.rows or 0) // rows), 1)
        for position in np.unique(np.arange(count) * len(starts) // count):
            yield file, starts[position]


def _draw_excerpts(
    table: Table, allowance: memory.Allowance, runtime: Runtime, spill: Spill
) -> Survey:
    request = replace(allowance.request, glance=True)
    most_rows = most_sample_rows(len(request.types))
    places = list(_excerpts(table, most_rows // _EXCERPTS))
    sample, rows = Sample(list(request.types), most_rows, spill), 0
    located: list[tuple[int, TableFile, int]] = []
    for file, start in places:
        with closing(Cursor([file], request, rows - start, start)) as cursor:
            jobs = cursor.jobs(most_rows // len(places))
            for found in runtime.ordered(lambda job: list(job()), jobs, allowance.ahead):
                for cells in found:
                    picks = cells.first_row + np.arange(cells.batch.num_rows)
                    sample.add(picks, plain_batch(cells.batch), cells.decimal)
            located.append((rows, file, start))
            rows = cursor.row
    sample.flush()

    def locate(pick: int) -> str:
        first, file, start = next(place for place in reversed(located) if place[0] <= pick)
        return _place(file, start + pick - first, request)

    return Survey(sample, _likely_rows(table) if rows else 0, rows, locate)


def _place(file: TableFile, row: int, request: Request) -> str:
    if not isinstance(file, CsvFile):
        return file.locate(row)
    return f"{file.source.name}, line {next(file.records(request, row)).lines[0]}"


def _likely_rows(table: Table) -> int:
    """CSV files are taken to have as many rows to the byte as the parts that were read."""
    texts = [file for file in table.files if isinstance(file, CsvFile)]
    rate = sum(file.read_rows for file in texts) / max(sum(file.read_bytes for file in texts), 1)
    counted = sum(file.rows or 0 for file in table.files)
    return counted + int(rate * sum(file.source.size_bytes for file in texts if file.rows is None))


def _try_encoding(table: Table, encoder: Encoder, allowance: memory.Allowance) -> _Trial:
    """Encode and compress a slab's worth of rows from each of a few places."""
    schema = encoder.schema()
    slab, trials = Slab(schema, choose_slab_rows(schema)), []
    request = replace(allowance.request, glance=True)
    encoder.compile_kernels(slab)
    for file, start in list(_excerpts(table, slab.capacity))[::2]:
        started = time.monotonic()
        with closing(Cursor(table.files[table.files.index(file) :], request, 0, start)) as cursor:
            encoder.fill(slab, cursor.jobs(slab.capacity), start, allowance.ahead)
            slab.rows = cursor.row - start
        if slab.rows:
            trials.append(_Trial(slab.rows, stored_bytes(slab), time.monotonic() - started))
    return _Trial(*map(sum, zip(*map(astuple, trials), strict=True)))
