"""Divides the memory budget among workers, histograms, mapped windows and rows."""

from dataclasses import dataclass, replace

from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.train import passes
from ootrain.train.growing import gradients
from ootrain.train.growing.grower import FEWEST_SLOTS, Sizes
from ootrain.train.growing.workset import Shape
from ootrain.train.spill import MAPPING_SLACK_BYTES

# Longer windows than this save nothing that can be measured.
_MOST_WINDOW_BYTES = 2**27
# The recoding tables, the counts of codes and of clumps, the schema's edges, and the pilot.
_BYTES_PER_CODE, _PILOT_BYTES = 40, 8_000_000


@dataclass(frozen=True)
class Needs:
    """The memory that a job takes, apart from its rows."""

    fixed_bytes: int
    reader_bytes: int
    worker_bytes: int
    sizes: Sizes
    least_window_bytes: int

    @classmethod
    def of(
        cls, schema: Schema, slab_rows: int, sizes: Sizes, shape: Shape, model_bytes: int
    ) -> "Needs":
        code_bytes = _BYTES_PER_CODE * sum(feature.code_count for feature in schema.features)
        fixed_bytes = sizes.table_bytes + model_bytes + code_bytes + _PILOT_BYTES
        reader_bytes = passes.worker_bytes(schema, slab_rows, shape.outputs) + MAPPING_SLACK_BYTES
        worker_bytes = sizes.worker_bytes + gradients.WORKER_BYTES
        return cls(fixed_bytes, reader_bytes, worker_bytes, sizes, shape.least_window_bytes())

    def with_validation_store(self, schema: Schema, slab_rows: int, outputs: int) -> "Needs":
        more_bytes = passes.worker_bytes(schema, slab_rows, outputs)
        return replace(self, reader_bytes=self.reader_bytes + more_bytes)

    @property
    def least_slots(self) -> int:
        """A wave expands about a node for each slot, so with two a large tree takes minutes."""
        return max(FEWEST_SLOTS, min(self.sizes.leaves // 64, 2**24 // self.sizes.slot_bytes))

    @property
    def least_bytes(self) -> int:
        one_worker = self.reader_bytes + self.worker_bytes
        slots = self.least_slots * self.sizes.slot_bytes
        return self.fixed_bytes + one_worker + slots + self.least_window_bytes


@dataclass(frozen=True)
class Allotment:
    readers: int
    workers: int
    slots: int
    window_bytes: int


def allot(needs: Needs, slab_count: int, runtime: Runtime) -> Allotment:
    """Take the least that works, then shares of the rest. What is left over holds rows."""
    budget = runtime.budget
    budget.require(needs.least_bytes, "train on these columns")
    budget.take(needs.least_bytes)

    def more(wanted: int, bytes_each: int, share: float) -> int:
        count = max(0, min(wanted, int(budget.free_bytes * share) // bytes_each))
        budget.take(count * bytes_each)
        return count

    workers = 1 + more(runtime.threads - 1, needs.worker_bytes, 0.5)
    readers = 1 + more(min(workers, slab_count) - 1, needs.reader_bytes, 0.5)
    extra_slots = needs.sizes.useful_slots(workers) - needs.least_slots
    slots = needs.least_slots + more(extra_slots, needs.sizes.slot_bytes, 0.6)
    window_bytes = needs.least_window_bytes + more(_MOST_WINDOW_BYTES, 1, 0.15)
    return Allotment(readers, workers, slots, window_bytes)
