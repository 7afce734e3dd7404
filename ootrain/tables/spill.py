"""Arrow batches that wait in a scratch file once their share of memory is used."""

import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

import pyarrow as pa

from ootrain.atomic import failures_name

Held = Callable[[], pa.RecordBatch]


class Spill:
    """The file has no name, so it goes when the process does. Any thread may use it."""

    def __init__(self, folder: Path | None, memory_bytes: int = 0) -> None:
        self._folder = folder or Path(tempfile.gettempdir())
        self._free_bytes = memory_bytes
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def hold(self, batch: pa.RecordBatch) -> Held:
        """Keep `batch`, and return the function that gives it back."""
        size_bytes = batch.get_total_buffer_size() + 1024 * batch.num_columns
        with self._lock:
            if size_bytes <= self._free_bytes:
                self._free_bytes -= size_bytes
                return lambda: batch
        return self._write(to_stream(batch))

    def close(self) -> None:
        if self._file:
            # Closing the raw file drops what a full disk left in the buffer.
            self._file.raw.close()  # type: ignore[attr-defined]

    def _write(self, content: pa.Buffer) -> Held:
        with self._lock, failures_name(self._folder):
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            descriptor, start, size_bytes = self._file.fileno(), self._file.tell(), content.size
            self._file.write(content)
            self._file.flush()
        return lambda: from_stream(os.pread(descriptor, size_bytes, start))


def to_stream(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def from_stream(content: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(content).read_next_batch()
