"""Tables as slabs under a schema that is fixed, for scoring."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ootrain.convert import memory
from ootrain.convert.encoder import Encoder, columns_of, conventions_of, parser_types
from ootrain.convert.kept import Keeper
from ootrain.convert.respelling import refuse_respelt, warn_of_respelt
from ootrain.errors import OotrainError
from ootrain.options import TextOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import ROW_ALIGNMENT, Slab
from ootrain.store.layout import choose_slab_rows
from ootrain.tables.cursor import Cursor
from ootrain.tables.sources import open_sources
from ootrain.tables.table import Table

Result = TypeVar("Result")
_LEAST_SLAB_ROWS = 2 * ROW_ALIGNMENT
_MOST_UNSEEN_NOTED = 5


def read_slabs(
    inputs: Sequence[str],
    schema: Schema,
    text: TextOptions,
    runtime: Runtime,
    work: Callable[[Slab, pa.Table], Result],
    keep: Sequence[str] = (),
    work_row_bytes: int = 64,
    unread: Sequence[str] = (),
) -> Iterator[Result]:
    """Yield `work(slab, kept)` for each slab of the tables, in row order.

    `work` runs on the worker threads and may take `work_row_bytes` for each row, its result
    included. The slab is reused once the result has been used. `kept` has the columns that `keep`
    names, as the files have them. Tables with no rows give one slab with none. The tables must
    have every feature and role of `schema`, except that a weight may be absent from them all, and
    the `unread` features, which are only looked for.
    """
    with open_sources(inputs, runtime) as sources, memory.reading_scope(runtime):
        table = Table(sources, text, runtime)
        if not table.files:
            raise OotrainError(f"{sources[0].name} is empty: it has not even a header.")
        schema = _without_absent_weight(schema, table, runtime)
        keeper = Keeper(table, keep)
        table.check_columns(
            [*(column.name for column in columns_of(schema)), *unread], keeper.names
        )
        slabs = _make_slabs(table, schema, runtime, work_row_bytes + keeper.row_bytes)
        types = parser_types(schema, as_text=keeper.names)
        allowance = memory.allow(table, types, [*schema.names, *unread], runtime, keeper.names)
        conventions = conventions_of(text, schema)
        encoder = Encoder(schema, conventions, 0, runtime)
        refuse_respelt(table, schema, conventions)
        cursor = Cursor(table.files, allowance.request)

        def filled() -> Iterator[tuple[Slab, pa.Table]]:
            for number in count():
                slab = slabs[number % len(slabs)]
                slab.first_row = cursor.row
                jobs = (partial(keeper.noting, job) for job in cursor.jobs(slab.capacity))
                encoder.fill(slab, jobs, slab.first_row, allowance.ahead)
                slab.rows = cursor.row - slab.first_row
                if slab.rows or not number:
                    yield slab, keeper.take()
                if slab.rows < slab.capacity:
                    return

        with closing(cursor):
            yield from runtime.ordered(lambda both: work(*both), filled(), len(slabs))
        table.check_unchanged()
        if skipped := table.skipped_rows():
            runtime.progress.warn(f"{skipped} They get no score.")
        warn_of_respelt(encoder.respelt.values(), runtime.progress)
        _note_unseen(encoder, cursor.row, runtime)


def _without_absent_weight(schema: Schema, table: Table, runtime: Runtime) -> Schema:
    weight = schema.roles.get("weight")
    if weight is None or table.has_column(weight.name):
        return schema
    runtime.progress.note(f"There is no column {weight.name!r}, so every row has the same weight.")
    return Schema(schema.features, {r: c for r, c in schema.roles.items() if r != "weight"})


def _make_slabs(table: Table, schema: Schema, runtime: Runtime, row_bytes: int) -> list[Slab]:
    """One for each thread to work on and one to fill, as large as half the free memory allows."""
    budget, columns = runtime.budget, columns_of(schema)
    held_bytes = memory.table_bytes(table, len(columns)) + memory.level_bytes(columns)

    def slab_bytes(rows: int) -> int:
        return Slab.size_bytes(schema, rows) + rows * row_bytes

    job_bytes = memory.least_job_bytes(table)
    budget.require(held_bytes + job_bytes + slab_bytes(_LEAST_SLAB_ROWS), "read these tables")
    budget.take(held_bytes)
    free_bytes = min(budget.free_bytes // 2, budget.free_bytes - job_bytes)
    rows, wanted = choose_slab_rows(schema), runtime.threads + 1
    while rows > _LEAST_SLAB_ROWS and wanted * slab_bytes(rows) > free_bytes:
        rows //= 2
    slab_count = max(min(wanted, free_bytes // slab_bytes(rows)), 1)
    budget.take(slab_count * slab_bytes(rows))
    return [Slab(schema, rows) for _ in range(slab_count)]


def _note_unseen(encoder: Encoder, rows: int, runtime: Runtime) -> None:
    unseen = encoder.tally.unkept
    worst = [at for at in np.argsort(-unseen, kind="stable")[:_MOST_UNSEEN_NOTED] if unseen[at]]
    if worst:
        counts = ", ".join(f"{unseen[at]:,} in {encoder.columns[at].name!r}" for at in worst)
        runtime.progress.note(
            f"Of {rows:,} rows, some have categories that the model does not know, and these "
            f"count as missing: {counts}."
        )
