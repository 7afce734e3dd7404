"""Apply small trees to a slab's columns, many rows to an instruction.

Each row has a byte that names its leaf, and every split is tested on every row. A test reads one
byte a row: a numeric code, or a bit of a byte that was looked up for eight splits at once.
"""

import numpy as np

from ootrain.kernels.intrinsics import address_of, load8, load16, use_wide_vectors
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray

BLOCK_ROWS = 512


@helper
def _test(column: Array, test: Array, new_leaf: int, leaves: Array) -> None:
    use_wide_vectors()
    leaf, mask = np.uint8(test[0]), np.uint8(test[3])
    low, span = np.uint8(test[4]), np.uint8(test[5])
    for row in range(BLOCK_ROWS):
        goes_right = np.uint8(np.uint8(column[row] & mask) - low) > span
        # New leaves have higher numbers, and a maximum needs no masked store.
        moved = np.uint8(new_leaf) if goes_right & (leaves[row] == leaf) else np.uint8(0)
        leaves[row] = max(leaves[row], moved)


@kernel
def add_small_trees(
    codes: Array,
    columns: Array,
    lookups: Array,
    tables: Array,
    tests: Array,
    tree_starts: Array,
    values: Array,
    looked_up: Array,
    leaves: Array,
    scores: Array,
) -> None:
    """Add trees, in order, to the scores of a slab's first rows.

    A feature's row of `columns` starts with its offset. A row of `lookups` is a two-byte feature
    and the start and last index of its table. A row of `tests` is the leaf to divide, whether it
    reads a lookup or a feature, which one, and `mask`, `low` and `span`: a row stays left if
    `(byte & mask) - low`, modulo 256, is at most `span`.
    """
    use_wide_vectors()
    for first in range(0, len(scores), BLOCK_ROWS):
        for number in range(len(lookups)):
            source = address_of(codes) + columns[lookups[number, 0], 0] + 2 * first
            table, last = address_of(tables) + lookups[number, 1], lookups[number, 2]
            target = looked_up[number * BLOCK_ROWS :]
            for row in range(BLOCK_ROWS):
                target[row] = load8(table + min(load16(source + 2 * row), last))
        block = scores[first : first + BLOCK_ROWS]
        for tree in range(len(tree_starts) - 1):
            start = tree_starts[tree]
            for row in range(BLOCK_ROWS):
                leaves[row] = 0
            for split in range(tree_starts[tree + 1] - start):
                test = tests[start + split]
                if test[1]:
                    column = looked_up[test[2] * BLOCK_ROWS :]
                else:
                    column = codes[columns[test[2], 0] + first :]
                _test(column, test, split + 1, leaves)
            of_tree = values[start + tree :]
            for row in range(len(block)):
                block[row] += of_tree[leaves[row]]
