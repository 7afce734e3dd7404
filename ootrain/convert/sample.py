"""The rows that types, edges and levels are chosen from.

The sample is a function of the row count and the column count alone: one row, picked by a hash,
from each window of 2**level rows. The picks of a level are among those of the level below, so a
reader that does not yet know the row count can keep too many and thin them out later.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ootrain.tables import arrays
from ootrain.tables.spill import Held, Spill

_MOST_ROWS = 200_000
_USUAL_VALUES = 8_000_000
_USUAL_LEAST_ROWS = 16_384
_MOST_VALUES = 40_000_000
_LEAST_ROWS = 4096
_GROUP_VALUES = 2**18
_LOADED_BYTES = 2**23
_WAITING_BYTES = 2**21
_WAITING_BATCHES = 64


def most_sample_rows(column_count: int) -> int:
    """Wide tables get fewer, but enough to place 255 edges."""
    least = min(max(_MOST_VALUES // column_count, _LEAST_ROWS), _USUAL_LEAST_ROWS)
    return min(max(_USUAL_VALUES // column_count, least), _MOST_ROWS)


def level_for(rows: int, most_rows: int) -> int:
    return max(-(-rows // most_rows) - 1, 0).bit_length()


def picked_rows(level: int, most_rows: int) -> np.ndarray:
    """In rising order, the pick of each of the first `most_rows` windows."""
    rows = np.arange(most_rows, dtype=np.uint64)
    for height in range(level, 0, -1):
        rows = rows * np.uint64(2) + (
            mix(rows * np.uint64(64) + np.uint64(height)) >> np.uint64(63)
        )
    return rows.astype(np.int64)


def mix(keys: np.ndarray) -> np.ndarray:
    """SplitMix64: each bit of the result depends on every bit of the key."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


@dataclass(frozen=True)
class Chunk:
    """Some sampled values of one column. `picks` are their positions in the sample."""

    picks: np.ndarray
    array: pa.Array
    decimal: str


# A column can be gone through many times; long text is never all in memory at once.
Chunks = Callable[[], Iterator[Chunk]]


@dataclass(frozen=True)
class _Part:
    picks: np.ndarray
    load: Held
    decimal: str
    size_bytes: int


class Sample:
    """Takes batches of rows from any thread, and gives them back by column."""

    def __init__(self, names: Sequence[str], rows: int, spill: Spill) -> None:
        width = max(_GROUP_VALUES // max(rows, 1), 1)
        self.groups = [names[start : start + width] for start in range(0, len(names), width)]
        self._group_of = {name: position // width for position, name in enumerate(names)}
        self._parts: list[list[_Part]] = [[] for _ in self.groups]
        self._spill = spill
        self._lock = threading.Lock()
        # Batches from many small files are joined, or their number would cost more than their size.
        self._waiting: list[tuple[np.ndarray, pa.RecordBatch, str]] = []
        self._waiting_bytes = 0

    def add(self, picks: np.ndarray, batch: pa.RecordBatch, decimal: str) -> None:
        size_bytes = batch.get_total_buffer_size()
        with self._lock:
            if self._waiting:
                _, earlier, earlier_decimal = self._waiting[0]
                full = self._waiting_bytes >= _WAITING_BYTES or self._waiting[_WAITING_BATCHES:]
                if full or earlier_decimal != decimal or not earlier.schema.equals(batch.schema):
                    self.flush()
            self._waiting.append((picks.astype(np.int32), batch, decimal))
            self._waiting_bytes += size_bytes

    def saved(self, first: int, stop: int) -> Iterator[pa.RecordBatch]:
        """The picks in this range, in batches for `restore`. Their decimal mark is not kept."""
        with self._lock:
            self.flush()
            parts = [part for group in self._parts for part in group]
        for part in parts:
            if len(rows := np.flatnonzero((first <= part.picks) & (part.picks < stop))):
                batch = part.load().take(arrays.from_numpy(rows))
                yield batch.append_column("pick", arrays.from_numpy(part.picks[rows]))

    def restore(self, batch: pa.RecordBatch) -> None:
        last = batch.num_columns - 1
        self.add(arrays.view(batch.column(last), np.int32), batch.remove_column(last), ".")

    def flush(self) -> None:
        if not self._waiting:
            return
        all_picks, batches, decimals = zip(*self._waiting, strict=True)
        self._waiting, self._waiting_bytes = [], 0
        picks = np.concatenate(all_picks)
        batch = pa.concat_batches(batches) if batches[1:] else batches[0]
        members: dict[int, list[int]] = {}
        for position, name in enumerate(batch.schema.names):
            members.setdefault(self._group_of[name], []).append(position)
        for group, positions in members.items():
            part = batch.select(positions)
            size_bytes = part.get_total_buffer_size()
            self._parts[group].append(_Part(picks, self._spill.hold(part), decimals[0], size_bytes))

    def columns(self, group: int) -> dict[str, Chunks]:
        parts = sorted(self._parts[group], key=lambda part: part.picks[0])
        if sum(part.size_bytes for part in parts) > _LOADED_BYTES:
            return {name: partial(_streamed, parts, name) for name in self.groups[group]}
        chunks: dict[str, list[Chunk]] = {name: [] for name in self.groups[group]}
        alike: dict[tuple[bytes, str], list[tuple[_Part, pa.RecordBatch]]] = {}
        for part in parts:
            batch = part.load()
            key = batch.schema.serialize().to_pybytes(), part.decimal
            alike.setdefault(key, []).append((part, batch))
        for (_, decimal), loaded in alike.items():
            picks = np.concatenate([part.picks for part, _ in loaded])
            batch = pa.concat_batches([batch for _, batch in loaded])
            for name, array in zip(batch.schema.names, batch.columns, strict=True):
                chunks[name].append(Chunk(picks, array, decimal))
        return {name: partial(iter, found) for name, found in chunks.items()}


def plain_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Without dictionaries, which would keep the values of rows that were not picked."""
    for position, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind):
            name = batch.field(position).name
            batch = batch.set_column(position, name, arrays.decoded(batch.column(position)))
    return batch


def _streamed(parts: list[_Part], name: str) -> Iterator[Chunk]:
    for part in parts:
        batch = part.load()
        if name in batch.schema.names:
            yield Chunk(part.picks, batch.column(name), part.decimal)
