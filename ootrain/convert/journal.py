"""The checkpoint of a long survey: what it has sampled, and how far it has come.

The file is a run of frames, each with its length and its checksum, so whatever a crash cut short
is seen and dropped. The first names the job. Batches count once a mark follows them.
"""

import json
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from crc32c import crc32c

from ootrain.atomic import failures_name
from ootrain.tables.spill import from_stream, to_stream

INTERVAL_SECONDS = 20.0
_FRAME_HEAD = struct.Struct("<cQI")
_JOB, _BATCH, _MARK = b"J", b"B", b"M"

Mark = dict[str, Any]


class Journal:
    """Without a path it keeps nothing."""

    def __init__(self, path: Path | None = None, job: str = "") -> None:
        self.mark: Mark = {}
        self._path, self._job = path, job.encode()
        self._size_bytes = 0  # up to the end of the last mark
        self._saved_at = time.monotonic()
        for kind, content, end in self._frames():
            if kind == _JOB and content != self._job:
                break
            if kind == _MARK:
                self.mark, self._size_bytes = json.loads(content), end

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= INTERVAL_SECONDS

    def batches(self) -> Iterator[pa.RecordBatch]:
        for kind, content, end in self._frames() if self.mark else ():
            if kind == _BATCH and end <= self._size_bytes:
                yield from_stream(content)

    def add(self, batches: Iterable[pa.RecordBatch], mark: Mark) -> None:
        if self._path:
            with failures_name(self._path), self._path.open("ab") as file:
                file.truncate(self._size_bytes)
                if not self._size_bytes:
                    _write_frame(file, _JOB, self._job)
                for batch in batches:
                    _write_frame(file, _BATCH, to_stream(batch).to_pybytes())
                _write_frame(file, _MARK, json.dumps(mark).encode())
            self._size_bytes = self._path.stat().st_size
        self.mark, self._saved_at = mark, time.monotonic()

    def start_again(self) -> None:
        self.mark, self._size_bytes = {}, 0

    def _frames(self) -> Iterator[tuple[bytes, bytes, int]]:
        """The kind, the content and the end of each frame, as far as they are whole."""
        if not (self._path and self._path.exists()):
            return
        file_bytes = self._path.stat().st_size
        with self._path.open("rb") as file:
            while len(head := file.read(_FRAME_HEAD.size)) == _FRAME_HEAD.size:
                kind, size_bytes, checksum = _FRAME_HEAD.unpack(head)
                content = file.read(size_bytes if size_bytes < file_bytes else 0)
                if _checksum(kind, content) != checksum:
                    return
                yield kind, content, file.tell()


def _write_frame(file: BinaryIO, kind: bytes, content: bytes) -> None:
    file.write(_FRAME_HEAD.pack(kind, len(content), _checksum(kind, content)))
    file.write(content)


def _checksum(kind: bytes, content: bytes) -> int:
    return crc32c(content, crc32c(kind))
