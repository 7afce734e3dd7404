"""Arrow batches that wait in a scratch file once their share of memory is used."""

import threading
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from ootrain.scratch import ScratchFile

Held = Callable[[], pa.RecordBatch]


class Spill:
    """Any thread may use it."""

    def __init__(self, folder: Path | None, memory_bytes: int = 0) -> None:
        self._file = ScratchFile(folder)
        self._free_bytes = memory_bytes
        self._lock = threading.Lock()

    def hold(self, batch: pa.RecordBatch) -> Held:
        """Keep `batch`, and return the function that gives it back."""
        size_bytes = batch.get_total_buffer_size() + 1024 * batch.num_columns
        with self._lock:
            if size_bytes <= self._free_bytes:
                self._free_bytes -= size_bytes
                return lambda: batch
        content = to_stream(batch)
        place = self._file.append(content), content.size
        return lambda: from_stream(self._file.read(*place))

    def close(self) -> None:
        self._file.close()


def to_stream(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def from_stream(content: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(content).read_next_batch()
