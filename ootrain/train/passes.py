"""The one way of reading a store in training: a map over its slabs, on all the workers."""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.store.reader import Store

# A slab's shard while it is mapped, and the arrays that a visit makes, for each of its rows.
_VISIT_ROW_BYTES = 56


def worker_bytes(schema: Schema, slab_rows: int, outputs: int) -> int:
    slab_bytes = Slab.size_bytes(schema, slab_rows)
    return slab_bytes + min(slab_bytes, 2**23) + slab_rows * (_VISIT_ROW_BYTES + 16 * (outputs - 1))


class Turns:
    """Lets the visits of one pass do something in the order of their slabs."""

    def __init__(self, indices: Iterable[int] | None = None) -> None:
        self._coming = itertools.count() if indices is None else iter(indices)
        self._next, self._broken = next(self._coming, None), False
        self._changed = threading.Condition()

    @contextmanager
    def take(self, index: int) -> Iterator[None]:
        """Every visit of the pass takes its turn once. After a failure, order no longer matters."""
        with self._changed:
            self._changed.wait_for(lambda: self._next == index or self._broken)
            yield
            self._next = next(self._coming, None)
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self._broken = True
            self._changed.notify_all()


class Reader:
    """Makes passes over a store. `schema` is all that any of them will want."""

    def __init__(self, store: Store, schema: Schema, runtime: Runtime, workers: int) -> None:
        self.store, self.schema, self._slabs_read = store, schema, 0
        self._runtime = runtime
        self._slabs = [Slab(schema, store.slab_rows) for _ in range(min(workers, store.slab_count))]

    @property
    def passes(self) -> int:
        """The reads of the whole store that all the passes over features add up to."""
        return -(-self._slabs_read // self.store.slab_count)

    def narrowed(self, features: Collection[int]) -> Schema:
        """The schema with only some features, which are all that a pass with it reads."""
        return Schema(tuple(self.schema.features[i] for i in sorted(features)), self.schema.roles)

    def visit(
        self,
        schema: Schema,
        function: Callable[[int, Slab], None],
        turns: Collection[Turns] = (),
        indices: Sequence[int] | None = None,
    ) -> None:
        """Call `function(index, slab)` for the slabs, by default all. It may change the slab."""
        indices = range(self.store.slab_count) if indices is None else indices
        self._slabs_read += len(indices) * bool(schema.features)
        self.peek(schema, function, turns, indices)

    def peek(
        self,
        schema: Schema,
        function: Callable[[int, Slab], None],
        turns: Collection[Turns],
        indices: Sequence[int],
    ) -> None:
        """As `visit`, for too few slabs to count towards `passes`."""
        slabs = [slab.view(schema) for slab in self._slabs]

        def read(worker: int, position: int) -> None:
            try:
                if (ahead := position + 2 * len(slabs)) < len(indices):
                    self.store.prefetch(indices[ahead], schema)
                self.store.read(indices[position], slabs[worker])
                function(indices[position], slabs[worker])
            except BaseException:
                for waiting in turns:
                    waiting.abandon()
                raise

        self._runtime.share(read, range(len(indices)), len(slabs))


def reader_of_roles(store: Store, runtime: Runtime) -> Reader:
    """It reads no feature, and its one worker visits the slabs in order."""
    schema = Schema((), store.schema.roles)
    runtime.budget.require(worker_bytes(schema, store.slab_rows, 1), "read this store")
    return Reader(store, schema, runtime, workers=1)
