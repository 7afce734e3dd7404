"""The second reading: encode every row, write the slabs, and keep a checkpoint."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from ootrain.convert.choice import Choice
from ootrain.convert.encoder import Encoder
from ootrain.convert.preparation import allow_encoding
from ootrain.convert.tally import Tally
from ootrain.errors import OotrainError, TryAgain
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.store import shard
from ootrain.store.writer import StoreWriter
from ootrain.tables.cursor import Cursor
from ootrain.tables.table import Table
from ootrain.tables.values import Conventions

CHECKPOINT_SECONDS = 20.0


@dataclass(frozen=True)
class State:
    """All that a conversion needs in order to carry on."""

    schema: Schema
    rows: int  # in the tables
    unique: frozenset[str]
    tally: Tally  # of the rows encoded so far
    started_at: float = field(default_factory=time.monotonic)  # of the work not yet saved

    def to_json(self, table: Table) -> dict[str, Any]:
        return {
            "schema": self.schema.to_json(),
            "rows": self.rows,
            "unique": sorted(self.unique),
            "tally": self.tally.to_json(),
            "files": table.learned(),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any], table: Table) -> "State":
        """Also tells the table's CSV files what the survey learned of them."""
        table.recall(data["files"])
        schema, tally = Schema.from_json(data["schema"]), Tally.from_json(data["tally"])
        return cls(schema, data["rows"], frozenset(data["unique"]), tally)


@dataclass(frozen=True)
class _Milestone:
    """How things stood when the store's first `slab_count` slabs had been filled."""

    slab_count: int
    tally: Tally
    level_counts: dict[int, int]


def fill_store(
    writer: StoreWriter,
    table: Table,
    state: State,
    conventions: Conventions,
    choice: Choice,
    known_range: Tally | None,
    runtime: Runtime,
) -> State:
    """Write every slab that `writer` still lacks, and return the state at the end."""
    encoder = Encoder(state.schema, conventions, choice.max_categories, runtime)
    encoder.tally, encoder.known_range = state.tally, known_range
    _Filling(writer, table, state, encoder, runtime).run()
    return replace(state, schema=encoder.schema(), tally=encoder.tally)


def stored_bytes(slab: Slab) -> int:
    """What the rows of `slab` take in a store."""
    columns = (*slab.codes, *slab.roles.values())
    return sum(len(shard.compress(column[: slab.rows])) for column in columns)


class _Filling:
    def __init__(
        self, writer: StoreWriter, table: Table, state: State, encoder: Encoder, runtime: Runtime
    ) -> None:
        self._writer, self._table, self._state = writer, table, state
        self._encoder, self._runtime = encoder, runtime
        self._allowance, self._slab_count = allow_encoding(table, encoder, runtime)
        writer.begin(state.schema)
        self._base_rows = writer.base.rows if writer.base else 0
        done = max(writer.first_slab * writer.slab_rows - self._base_rows, 0)
        self._cursor = Cursor(table.files, self._allowance.request, skip=done)
        self._saved_at, self._save_seconds = state.started_at, 0.0

    def run(self) -> None:
        writer, runtime, cursor = self._writer, self._runtime, self._cursor
        reached = self._milestone(writer.first_slab)
        task = runtime.progress.task("convert", self._state.rows, "rows", cursor.row)
        try:
            with task as advance, closing(cursor):
                self._save_if_due(reached)
                filled = self._filled(advance)
                for milestone in runtime.ordered(self._write, filled, self._slab_count):
                    reached = milestone or reached
                    self._save_if_due(reached)
        except TryAgain:
            self._save(reached)
            raise
        self._table.check_unchanged()
        if cursor.row != self._state.rows:
            raise OotrainError("The input changed during the run. Run again once it is complete.")

    def _filled(self, advance: Callable[[int], None]) -> Iterator[tuple[Slab, _Milestone]]:
        writer, cursor = self._writer, self._cursor
        slabs = [Slab(self._state.schema, writer.slab_rows) for _ in range(self._slab_count)]
        for index in count(writer.first_slab):
            slab, start = slabs[index % len(slabs)], cursor.row
            is_first = index == writer.first_slab
            held = writer.read_tail(slab) if is_first else 0
            jobs = cursor.jobs(writer.slab_rows - held)
            self._encoder.fill(slab, jobs, start - held, self._allowance.ahead)
            if cursor.row == start:
                return
            slab.rows = held + cursor.row - start
            if is_first:
                self._check_disk(slab, self._state.rows - start + held)
            advance(cursor.row - start)
            yield slab, self._milestone(index + 1)

    def _write(self, filled: tuple[Slab, _Milestone]) -> _Milestone | None:
        """Only a full slab can end a checkpoint."""
        slab, milestone = filled
        self._writer.write(milestone.slab_count - 1, slab)
        return milestone if slab.rows == self._writer.slab_rows else None

    def _milestone(self, slab_count: int) -> _Milestone:
        return _Milestone(slab_count, self._encoder.tally, self._encoder.level_counts())

    def _save_if_due(self, milestone: _Milestone) -> None:
        # The schema of thousands of columns takes a second to write, so it is written less often.
        wait_seconds = min(max(50 * self._save_seconds, CHECKPOINT_SECONDS), 3 * CHECKPOINT_SECONDS)
        if time.monotonic() - self._saved_at >= wait_seconds:
            self._save(milestone)

    def _save(self, milestone: _Milestone) -> None:
        started = time.monotonic()
        schema = self._encoder.schema(milestone.level_counts)
        state = replace(self._state, schema=schema, tally=milestone.tally)
        self._writer.checkpoint(milestone.slab_count, state.to_json(self._table))
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started

    def _check_disk(self, first: Slab, rows: int) -> None:
        """The first slab shows how well the rows compress."""
        folder = self._writer.path.resolve().parent
        free_bytes = shutil.disk_usage(folder).free
        if Slab.size_bytes(first.schema, rows) <= free_bytes:
            return
        needed_bytes = stored_bytes(first) * rows // first.rows
        if needed_bytes > free_bytes:
            raise OotrainError(
                f"The store needs about {needed_bytes:,} bytes, but {folder} has {free_bytes:,} "
                "free. Make room, lower --max-bin, or put it on another disk with -o (for "
                "`train`, with --scratch)."
            )
