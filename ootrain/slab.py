"""A run of consecutive rows as codes: what converting writes and what training and scoring read."""

import copy

import numpy as np

from ootrain.schema import ROLE_DTYPES, Schema

# Kernels work on whole blocks of this many rows, so every column has room for a last one.
ROW_ALIGNMENT = 512
# Keeps columns, whose lengths are often powers of two, out of each other's cache sets.
_COLUMN_GAP_BYTES = 192


class Slab:
    """A reusable buffer with one column of codes for each feature of `schema`, and its roles.

    The columns share one byte buffer, so that a kernel reaches them all through `offsets`.
    Only the first `rows` entries of a column are meaningful.
    """

    def __init__(self, schema: Schema, capacity: int) -> None:
        self.schema = schema
        self.capacity = capacity
        self.first_row = 0
        self.rows = 0
        self.code_bytes = np.array([f.code_dtype.itemsize for f in schema.features], np.int64)
        sizes = self.code_bytes * _aligned(capacity) + _COLUMN_GAP_BYTES
        self.offsets = np.cumsum(sizes) - sizes
        self.buffer = aligned_bytes(sizes.sum())
        self.codes = [
            self.buffer[start : start + capacity * feature.code_dtype.itemsize].view(
                feature.code_dtype
            )
            for start, feature in zip(self.offsets.tolist(), schema.features, strict=True)
        ]
        self.roles = {role: np.zeros(capacity, ROLE_DTYPES[role]) for role in schema.roles}

    def view(self, schema: Schema) -> "Slab":
        """The same memory, seen as only some of its features and roles."""
        positions = {name: position for position, name in enumerate(self.schema.names)}
        chosen = [positions[name] for name in schema.names]
        view = copy.copy(self)
        view.schema, view.codes = schema, [self.codes[position] for position in chosen]
        view.offsets, view.code_bytes = self.offsets[chosen], self.code_bytes[chosen]
        view.roles = {role: self.roles[role] for role in schema.roles}
        return view

    @staticmethod
    def size_bytes(schema: Schema, capacity: int) -> int:
        row_bytes = sum(feature.code_dtype.itemsize for feature in schema.features)
        row_bytes += sum(ROLE_DTYPES[role].itemsize for role in schema.roles)
        return row_bytes * _aligned(capacity) + _COLUMN_GAP_BYTES * len(schema.features)


def aligned_bytes(count: int) -> np.ndarray:
    """At least so many zeros, from the start of a cache line."""
    raw = np.zeros(count + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :]


def _aligned(rows: int) -> int:
    return -(-rows // ROW_ALIGNMENT) * ROW_ALIGNMENT
