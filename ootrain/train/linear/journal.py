"""The results of a linear fit's passes, kept so that a resumed fit need not make them again.

SciPy cannot save its optimiser, but given the same answers it asks the same questions. A record is
a digest of question and answer, then the answer. The first that does not match ends the replay.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ootrain.atomic import failures_name
from ootrain.progress import Progress

_DIGEST_BYTES = 32


class Journal:
    def __init__(self, path: Path, key: str, progress: Progress) -> None:
        self._path, self._key, self._progress = path, key.encode(), progress
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        self._end_byte = 0

    def close(self) -> None:
        os.close(self._descriptor)

    def answer(
        self, question: np.ndarray, size: int, compute: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """`compute()`, which gives `size` floats, unless the next record has them."""
        record = os.pread(self._descriptor, _DIGEST_BYTES + 8 * size, self._end_byte)
        content = record[_DIGEST_BYTES:]
        if record[:_DIGEST_BYTES] != self._digest(question, content):
            content = compute().tobytes()
            with failures_name(self._path):
                os.ftruncate(self._descriptor, self._end_byte)
                os.pwrite(
                    self._descriptor, self._digest(question, content) + content, self._end_byte
                )
        elif not self._end_byte:
            self._progress.note("Resuming from the checkpoint.")
        self._end_byte += _DIGEST_BYTES + len(content)
        return np.frombuffer(content)

    def _digest(self, question: np.ndarray, content: bytes) -> bytes:
        return hashlib.sha256(self._key + question.tobytes() + content).digest()
