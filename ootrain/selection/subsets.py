"""Random samples of a store as small stores, so that a short trial makes no long passes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.store.layout import choose_slab_rows
from ootrain.store.reader import Store, open_store
from ootrain.store.writer import WRITE_BYTES, StoreWriter
from ootrain.train.passes import Reader, Turns, worker_bytes
from ootrain.train.rows import RowRule
from ootrain.train.setup import NoRows


def write_subset(
    store: Store,
    schema: Schema,
    rule: RowRule,
    purpose: str,
    share: float,
    draw: Callable[[Slab], np.ndarray],
    path: Path,
    runtime: Runtime,
) -> Store:
    """The rows that `rule` gives to "training" or "validation", and whose draw is under `share`."""
    reader_bytes = worker_bytes(schema, store.slab_rows, 1)
    writer_bytes = Slab.size_bytes(schema, choose_slab_rows(schema)) + WRITE_BYTES
    runtime.budget.require(reader_bytes + writer_bytes, "sample this store")
    with runtime.budget.scope(), StoreWriter(path, "sample", overwrite=True) as writer:
        runtime.budget.take(writer_bytes)
        writer.begin(schema)
        filler, turns = _Filler(writer, schema), Turns()

        def visit(index: int, slab: Slab) -> None:
            rows = rule.apply(slab)
            chosen = rows.indices(getattr(rows, purpose))
            chosen = chosen[draw(slab)[chosen] < share]
            with turns.take(index):
                filler.add(slab, chosen)

        workers = runtime.budget.workers(runtime.threads, reader_bytes)
        Reader(store, schema, runtime, workers).visit(schema, visit, [turns])
        filler.flush()
        if not filler.rows:
            raise NoRows(purpose, store)
        writer.commit(schema, filler.rows, {}, [])
    return open_store(path)


class _Filler:
    def __init__(self, writer: StoreWriter, schema: Schema) -> None:
        self._writer, self._slab, self.rows = writer, Slab(schema, writer.slab_rows), 0

    def add(self, source: Slab, chosen: np.ndarray) -> None:
        slab = self._slab
        while len(chosen):
            part, chosen = np.split(chosen, [slab.capacity - slab.rows])
            columns = ([*each.codes, *each.roles.values()] for each in (slab, source))
            for target, values in zip(*columns, strict=True):
                target[slab.rows : slab.rows + len(part)] = values[part]
            slab.rows += len(part)
            if slab.rows == slab.capacity:
                self.flush()

    def flush(self) -> None:
        slab = self._slab
        if slab.rows:
            slab.first_row = self.rows
            self._writer.write(self.rows // slab.capacity, slab)
            self.rows, slab.rows = self.rows + slab.rows, 0
