"""Bytes that wait on the disk. The file has no name, so a kill leaves nothing behind."""

import os
import tempfile
import threading
from pathlib import Path
from typing import IO, Any

from ootrain.atomic import failures_name


class ScratchFile:
    """It is made on the first write. Any thread may use it."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder or Path(tempfile.gettempdir())
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, content: Any) -> int:
        """Return the byte at which the content starts."""
        with self._lock, failures_name(self._folder):
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            start_byte = self._file.tell()
            self._file.write(content)
            self._file.flush()
        return start_byte

    def read(self, start_byte: int, size_bytes: int) -> bytes:
        assert self._file
        return os.pread(self._file.fileno(), size_bytes, start_byte)

    def close(self) -> None:
        if self._file:
            # Closing the raw file drops what a full disk left in the buffer.
            self._file.raw.close()  # type: ignore[attr-defined]
