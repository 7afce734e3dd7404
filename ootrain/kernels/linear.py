"""A table with one entry for each code of each feature: reading it, and adding to it.

A row of `columns` is a feature's offset in the slab, its width in bytes, the mask of its code and
its first entry. Features go four at a time, so that an update need not wait for the one before.
"""

import numpy as np

from ootrain.kernels.intrinsics import address_of, load16
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray
Column = tuple[int, int, int, int]

FEATURES_AT_ONCE = 4


@helper
def _column(codes: Array, column: Array, first_row: int) -> Column:
    return address_of(codes) + column[0] + first_row * column[1], column[1], column[2], column[3]


@helper
def _entry(column: Column, row: int) -> np.uint64:
    address, width, mask, first_entry = column
    return np.uint64(first_entry + (load16(address + row * width) & mask))


@kernel
def add_entries(codes: Array, columns: Array, first_row: int, table: Array, scores: Array) -> None:
    for at in range(0, len(columns), FEATURES_AT_ONCE):
        a, b = _column(codes, columns[at], first_row), _column(codes, columns[at + 1], first_row)
        c, d = (
            _column(codes, columns[at + 2], first_row),
            _column(codes, columns[at + 3], first_row),
        )
        for row in range(len(scores)):
            pair = table[_entry(a, row)] + table[_entry(b, row)]
            scores[row] += pair + (table[_entry(c, row)] + table[_entry(d, row)])


@kernel
def add_to_entries(
    codes: Array, columns: Array, first_row: int, values: Array, table: Array
) -> None:
    for at in range(0, len(columns), FEATURES_AT_ONCE):
        a, b = _column(codes, columns[at], first_row), _column(codes, columns[at + 1], first_row)
        c, d = (
            _column(codes, columns[at + 2], first_row),
            _column(codes, columns[at + 3], first_row),
        )
        for row in range(len(values)):
            value = values[row]
            table[_entry(a, row)] += value
            table[_entry(b, row)] += value
            table[_entry(c, row)] += value
            table[_entry(d, row)] += value
