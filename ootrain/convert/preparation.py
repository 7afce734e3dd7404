"""All that comes before encoding: from headers and options to a schema."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from ootrain.convert import memory
from ootrain.convert.choice import Choice
from ootrain.convert.describe import describe
from ootrain.convert.encoder import Encoder, parser_types
from ootrain.convert.survey import Survey, draw_sample
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.store.layout import SMALLEST_SLAB_ROWS, choose_slab_rows
from ootrain.store.writer import WRITE_BYTES
from ootrain.tables.cells import UNTYPED
from ootrain.tables.spill import Spill
from ootrain.tables.table import Table
from ootrain.tables.values import Conventions

_SLAB_BYTES = 2**24 + 2**20
_GROWTH_BYTES = 8_000_000  # for the levels of a few columns, before the survey has counted them
_MOST_SAMPLE_BYTES = 256_000_000
_PURPOSE = "convert these tables"


@dataclass(frozen=True)
class Findings:
    schema: Schema
    rows: int
    unique: frozenset[str]


def reserve(table: Table, choice: Choice, runtime: Runtime) -> None:
    """Refuse a budget that is too small, and take from it what is held throughout."""
    column_count = len(choice.names)
    held_bytes = memory.table_bytes(table, column_count)
    slab_bytes = max(_SLAB_BYTES, (2 * SMALLEST_SLAB_ROWS + 256) * column_count)
    least_bytes = slab_bytes + WRITE_BYTES + _GROWTH_BYTES + memory.least_job_bytes(table)
    runtime.budget.require(held_bytes + least_bytes, _PURPOSE)
    runtime.budget.take(held_bytes)


def examine(
    table: Table,
    choice: Choice,
    conventions: Conventions,
    runtime: Runtime,
    draw: Callable[[Table, memory.Allowance, Runtime, Spill], Survey] = draw_sample,
) -> Findings | None:
    """Survey the table and describe its columns. None if it has no rows."""
    with memory.reading_scope(runtime):
        sample_bytes = min(runtime.budget.free_bytes // 4, _MOST_SAMPLE_BYTES)
        runtime.budget.take(sample_bytes + _GROWTH_BYTES)
        types = dict.fromkeys(choice.names, UNTYPED)
        allowance = memory.allow(table, types, choice.features, runtime)
        with closing(Spill(runtime.scratch, sample_bytes)) as spill:
            survey = draw(table, allowance, runtime, spill)
            if not survey.rows:
                return None
            found = describe(survey, choice, conventions, runtime, allowance.request.threads)
    return Findings(found.schema, survey.rows, found.unique)


def allow_encoding(
    table: Table, encoder: Encoder, runtime: Runtime
) -> tuple[memory.Allowance, int]:
    """The allowance for reading, and how many slabs may be filled or written at once."""
    budget, job_bytes = runtime.budget, memory.least_job_bytes(table)
    schema = encoder.schema()
    # Levels that the sample missed are rare, so they seldom outnumber those that it found.
    level_bytes = memory.level_bytes([*encoder.columns, *encoder.columns_with_room()])
    slab_bytes = Slab.size_bytes(schema, choose_slab_rows(schema)) + WRITE_BYTES
    budget.require(level_bytes + slab_bytes + job_bytes, _PURPOSE)
    budget.take(level_bytes)
    slab_count = budget.workers(2 + runtime.threads // 4, slab_bytes, share=0.5)
    budget.take(slab_count * slab_bytes)
    return memory.allow(table, parser_types(schema), schema.names, runtime), slab_count
