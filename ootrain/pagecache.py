"""Advice to the kernel about which pages of a file to keep. Without such advice, nothing."""

import os

_CAN_ADVISE = hasattr(os, "posix_fadvise")
_DROP_CACHE = _CAN_ADVISE and os.environ.get("OOTRAIN_DROP_CACHE") == "1"


def read_ahead(descriptor: int, start: int, size_bytes: int) -> None:
    """Start reading a range in the background."""
    if _CAN_ADVISE:
        os.posix_fadvise(descriptor, start, size_bytes, os.POSIX_FADV_WILLNEED)


def drop_if_cold(descriptor: int, start: int = 0, size_bytes: int = 0) -> None:
    """With OOTRAIN_DROP_CACHE=1, forget a range (by default the whole file) that is not mapped.

    Benchmarks use it to make a small file behave like one larger than RAM.
    """
    if _DROP_CACHE:
        os.fdatasync(descriptor)  # only clean pages can be dropped
        os.posix_fadvise(descriptor, start, size_bytes, os.POSIX_FADV_DONTNEED)
