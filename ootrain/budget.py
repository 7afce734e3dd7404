"""The memory limit, from which every large allocation is drawn."""

from collections.abc import Iterator
from contextlib import contextmanager

from ootrain.errors import OotrainError

# The interpreter, the libraries and the compiler at its peak, with an empty kernel cache.
PROGRAM_BYTES = 320_000_000


class TooLittleMemory(OotrainError):
    def __init__(self, limit_bytes: int, needed_bytes: int, purpose: str) -> None:
        self.smallest_bytes = -(-needed_bytes // 10**6) * 10**6
        super().__init__(
            f"A memory limit of {limit_bytes // 10**6}MB is too small to {purpose}. "
            f"The smallest that would do is --memory {self.smallest_bytes // 10**6}MB."
        )


class Budget:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.taken_bytes = PROGRAM_BYTES

    @property
    def free_bytes(self) -> int:
        return self.limit_bytes - self.taken_bytes

    def require(self, needed_bytes: int, purpose: str) -> None:
        """Refuse a limit that leaves less than `needed_bytes`, naming the smallest that does.

        Ask once for the least that a whole job needs, so that the limit named is enough.
        """
        if needed_bytes > self.free_bytes:
            raise TooLittleMemory(self.limit_bytes, self.taken_bytes + needed_bytes, purpose)

    def workers(self, wanted: int, bytes_each: int, share: float = 1.0) -> int:
        """How many workers fit in a share of what is free; at least one."""
        return max(1, min(wanted, int(self.free_bytes * share) // max(bytes_each, 1)))

    def take(self, size_bytes: int) -> None:
        self.taken_bytes += size_bytes

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Give back, on leaving, all that was taken inside."""
        taken_bytes = self.taken_bytes
        try:
            yield
        finally:
            self.taken_bytes = taken_bytes
