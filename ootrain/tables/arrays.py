"""Moving between Arrow and NumPy without copies.

pyarrow's own converters (`to_numpy`, `pa.array`, `pa.scalar`, and Python values given to compute
functions) import pandas if it is installed, which costs a quarter of a second and 30 MB.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa


def view(array: pa.Array, dtype: Any) -> np.ndarray:
    """The values of a fixed-width array, read-only. Those at nulls mean nothing."""
    return _read_only(array.buffers()[1], dtype)[array.offset : array.offset + len(array)]


def text_buffers(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of a string or binary array, read-only."""
    _, offsets, text = array.buffers()
    ends = _read_only(offsets, np.int32)[array.offset : array.offset + len(array) + 1]
    return ends, _read_only(text, np.uint8)


def flags(array: pa.Array) -> np.ndarray:
    """A boolean array's values, with False for null."""
    first_byte, first_bit = divmod(array.offset, 8)
    packed = _read_only(array.buffers()[1], np.uint8)[first_byte:]
    bits = np.unpackbits(packed, count=first_bit + len(array), bitorder="little")
    values = bits[first_bit:].view(np.bool_)
    return values & flags(array.is_valid()) if array.null_count else values


def filled(array: pa.Array, dtype: Any, blank: Any) -> np.ndarray:
    """The values of a fixed-width array, with `blank` for null."""
    values = view(array, dtype)
    return np.where(flags(array.is_valid()), values, blank) if array.null_count else values


def from_numpy(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """An array of `values`, with nulls where `present` is False."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if present is None else _bitmap(present)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_bytes(text: Any, offsets: np.ndarray) -> pa.Array:
    """A binary array whose values are the runs of `text` between `offsets`."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def from_strings(strings: Iterable[str]) -> pa.Array:
    encoded = [string.encode() for string in strings]
    return from_bytes(b"".join(encoded), np.cumsum([0, *map(len, encoded)])).view(pa.string())


def null_where(mask: pa.Array, array: pa.Array) -> pa.Array:
    return array.take(from_numpy(np.arange(len(array)), ~flags(mask)))


def decoded(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _bitmap(mask: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _read_only(buffer: pa.Buffer | None, dtype: Any) -> np.ndarray:
    """Always read-only, because numba compiles a kernel again for writable arrays."""
    data = memoryview(buffer if buffer is not None else b"").toreadonly()
    return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)
