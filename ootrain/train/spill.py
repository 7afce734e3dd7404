"""Arrays that grow with the row count: in RAM while the budget lasts, then in scratch files."""

import copy
import math
import mmap
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ootrain.atomic import failures_name
from ootrain.budget import Budget
from ootrain.errors import OotrainError
from ootrain.pagecache import drop_if_cold, read_ahead
from ootrain.units import format_size

# Kernels load whole vectors, which may run past the last row.
_PADDING_BYTES = 128
# Touching a byte of a mapped file may map the whole huge page around it, at both ends of a range.
MAPPING_SLACK_BYTES = 4 * 2**20


class RowArray:
    """An array of zeros. A spilled one is a mapped file with no name, so a kill leaves nothing.

    Mapped pages count as resident memory, so whoever touches a spilled array releases it again
    before touching more than a window's worth.
    """

    def __init__(self, shape: tuple[int, ...], dtype: Any, folder: Path | None) -> None:
        size_bytes = array_bytes(shape, dtype)
        self.spilled = folder is not None
        if folder is None:
            self._mapping = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE)
            with suppress(AttributeError, OSError):  # huge pages are Linux's, and optional there
                self._mapping.madvise(mmap.MADV_HUGEPAGE)
        else:
            with failures_name(folder):
                self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                # A write to a mapping of a full disk would be a crash, not an error.
                os.posix_fallocate(self._file.fileno(), 0, size_bytes)
            self._mapping = mmap.mmap(self._file.fileno(), size_bytes)
        self.array = np.frombuffer(self._mapping, dtype, math.prod(shape)).reshape(shape)
        self.address: int = self.array.ctypes.data

    def release(self) -> None:
        if self.spilled:
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def finished_with(self, start_byte: int, size_bytes: int) -> None:
        """Say that a released range will not be wanted again soon."""
        if self.spilled and size_bytes:
            drop_if_cold(self._file.fileno(), start_byte, size_bytes)

    def expect(self, start_byte: int, size_bytes: int) -> None:
        """Have the disk start on a range."""
        if self.spilled and size_bytes:
            read_ahead(self._file.fileno(), start_byte, size_bytes)

    def close(self) -> None:
        """The memory and the disk space go when the last view of the array does."""
        del self.array, self._mapping
        if self.spilled:
            self._file.close()


def array_bytes(shape: tuple[int, ...], dtype: Any) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize + _PADDING_BYTES


class Arena:
    """Gives out arrays, first come first resident, and takes them all back at once."""

    def __init__(self, budget: Budget, folder: Path) -> None:
        self._budget, self._folder = budget, folder
        self._arrays: list[RowArray] = []
        self._taken_bytes = self.spilled_bytes = 0

    @property
    def free_bytes(self) -> int:
        return self._budget.free_bytes

    def allocate(self, shape: tuple[int, ...], dtype: Any, share: float = 1.0) -> RowArray:
        """An array that is resident if it fits in `share` of the memory still free."""
        size_bytes = array_bytes(shape, dtype)
        resident = size_bytes <= share * self.free_bytes
        if resident:
            self._budget.take(size_bytes)
            self._taken_bytes += size_bytes
        else:
            self.spilled_bytes += size_bytes
        return self._make(shape, dtype, resident)

    def _make(self, shape: tuple[int, ...], dtype: Any, resident: bool) -> RowArray:
        if not resident:
            check_disk(array_bytes(shape, dtype), self._folder)
        self._arrays.append(RowArray(shape, dtype, None if resident else self._folder))
        return self._arrays[-1]

    def close(self) -> None:
        while self._arrays:
            self._arrays.pop().close()
        self._budget.take(-self._taken_bytes)
        self._taken_bytes = 0


class Rehearsal(Arena):
    """Makes an arena's choices on a copy of the budget, and allocates nothing."""

    def __init__(self, budget: Budget) -> None:
        self.budget = copy.copy(budget)
        super().__init__(self.budget, Path())

    def _make(self, shape: tuple[int, ...], dtype: Any, resident: bool) -> RowArray:
        return RowArray((0,), dtype, None)


def check_disk(needed_bytes: int, folder: Path) -> None:
    if needed_bytes > 0 and needed_bytes > (free_bytes := shutil.disk_usage(folder).free):
        raise OotrainError(
            f"Training needs {format_size(needed_bytes)} of scratch space ({needed_bytes} bytes), "
            f"and {folder} has {format_size(free_bytes)} free ({free_bytes} bytes). Free some, "
            "raise --memory, or name a folder on another disk with --scratch."
        )
