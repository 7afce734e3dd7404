"""Following paths through trees: the scores of a few rows, and exact Shapley values for many.

A row of `splits` is a feature, the two children (a split of the same tree, or `~leaf`), the first
and last of its bits in `left_bits`, and a code. The first bit is for blanks, the next for that code
and so on, and the last for all other codes. A feature's row of `columns` is its offset in the slab,
the bytes of a code, and the number of codes that are known.
"""

import numpy as np

from ootrain.kernels.intrinsics import address_of, load8, load16
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray

BLOCK_ROWS = 128
# What a row did at the splits on one feature, from the root down to and including an edge.
_LEFT_EARLIER, _LEAVES_HERE, _FOLLOWS = 0.0, 1.0, 2.0


@helper
def _side(codes: Array, column: Array, split: Array, left_bits: Array, row: int) -> int:
    """0 for left and 1 for right."""
    # A mask, in place of a branch on the width. There is a gap after every column.
    code = load16(address_of(codes) + column[0] + row * column[1]) & ((1 << 8 * column[1]) - 1)
    bit = min(split[3] + 1 + ((code - split[5]) & 0xFFFFF), split[4])  # lower codes wrap around
    bit = bit if (code > 0) & (code < column[2]) else split[3]
    return 1 - (load8(address_of(left_bits) + (bit >> 3)) >> (bit & 7) & 1)


@kernel
def walk_trees(
    codes: Array,
    columns: Array,
    splits: Array,
    left_bits: Array,
    tree_starts: Array,
    values: Array,
    walks: Array,
    scores: Array,
) -> None:
    """Add each tree, in order, to its output's row of `scores`, which is not empty.

    Each step of a walk waits for memory, so many walks go in step and their waits overlap.
    `walks` is scratch: for each, its tree, row and node; and a list of those still going.
    """
    trees, rows, nodes, going = walks[0], walks[1], walks[2], walks[3]
    tree = row = 0
    while tree < len(tree_starts) - 1:
        count = unfinished = 0
        while count < len(going) and tree < len(tree_starts) - 1:
            has_splits = tree_starts[tree + 1] > tree_starts[tree]
            trees[count], rows[count], nodes[count], going[unfinished] = (
                tree,
                row,
                has_splits - 1,
                count,
            )
            count, unfinished, row = count + 1, unfinished + has_splits, row + 1
            if row == scores.shape[1]:
                tree, row = tree + 1, 0
        while unfinished:
            stepping, unfinished = unfinished, 0
            for place in range(stepping):
                walk = np.uint64(going[place])
                split = splits[np.uint64(tree_starts[np.uint64(trees[walk])] + nodes[walk])]
                side = _side(codes, columns[np.uint64(split[0])], split, left_bits, rows[walk])
                nodes[walk], going[np.uint64(unfinished)] = split[np.uint64(1 + side)], walk
                unfinished += nodes[walk] >= 0
        for done in range(count):
            leaf = tree_starts[trees[done]] + trees[done] + ~nodes[done]
            scores[np.uint32(trees[done]) % np.uint32(len(scores)), rows[done]] += values[leaf]


@helper
def _choose(state: float, left_earlier: float, leaves_here: float, follows: float) -> float:
    return follows if state == _FOLLOWS else leaves_here if state == _LEAVES_HERE else left_earlier


@helper
def _descend(
    rule: Array, cover: Array, scale: float, states: Array, above: Array, below: Array
) -> None:
    """Replace the feature's factor in each product by its factor below the edge."""
    before, after = cover[0], cover[1]
    for point in range(len(rule)):
        t = rule[point, 0]
        ratio, source, target = scale / (before * (1 - t) + t), above[point], below[point]
        factors = scale * cover[2], after * (1 - t) * ratio, (after * (1 - t) + t) * ratio
        for row in range(len(states)):
            target[row] = source[row] * _choose(states[row], *factors)


@helper
def _ascend(
    rule: Array, cover: Array, states: Array, below: Array, above: Array, credit: Array
) -> None:
    """Credit the feature for the leaves under an edge, less what an edge above will give it."""
    before, after = cover[0], cover[1]
    for point in range(len(rule)):
        t, weight, source, target = rule[point, 0], rule[point, 1], below[point], above[point]
        earlier = (1 - before) / (before * (1 - t) + t)
        leaves_here = weight * (-1 / (1 - t) - earlier)
        follows = weight * ((1 - after) / (after * (1 - t) + t) - earlier)
        for row in range(len(states)):
            credit[row] += source[row] * _choose(states[row], 0.0, leaves_here, follows)
            target[row] += source[row]


@kernel
def add_shapley_values(
    codes: Array,
    columns: Array,
    splits: Array,
    left_bits: Array,
    shares: Array,
    values: Array,
    rule: Array,
    path: Array,
    covers: Array,
    states: Array,
    products: Array,
    sums: Array,
    first_row: int,
    credits: Array,
) -> None:
    """Add one tree's path-dependent Shapley values to `credits[feature, row - first_row]`.

    On the way to a leaf, let z be the share of training rows that pass a feature's splits, and o
    be 1 if this row passes them. The leaf gives that feature `value * (o - z)` times the integral,
    over t from 0 to 1, of the product of `z * (1 - t) + o * t` for the other features. That is a
    polynomial, so the Gauss-Legendre `rule` (points, weights) integrates it exactly. One walk over
    the tree carries `products` down and their value-weighted `sums` up, for a block of rows.

    Scratch is by depth. `path` has the split, its next side, and the depth of the feature's last
    split above; `covers` has z before and after the edge, and the edge's share; `states` has each
    row's side and state. The last depth of `covers` and `states` stands for no split above.
    """
    nowhere = len(path) - 1
    covers[nowhere, 1] = 1.0
    for row in range(BLOCK_ROWS):
        states[nowhere, 1, row] = _FOLLOWS
        for point in range(len(rule)):
            products[0, point, row], sums[0, point, row] = 1.0, 0.0
    for first in range(0, credits.shape[1], BLOCK_ROWS):
        rows = min(BLOCK_ROWS, credits.shape[1] - first)
        depth = path[0, 0] = path[0, 1] = 0
        while depth > 0 or path[0, 1] < 2:
            number, side = path[depth, 0], path[depth, 1]
            if side == 2:
                depth -= 1
            else:
                split, sides, state = splits[number], states[depth, 0], states[depth, 1, :rows]
                if side == 0:
                    column, path[depth, 2] = columns[split[0]], nowhere
                    for row in range(rows):
                        sides[row] = _side(codes, column, split, left_bits, first_row + first + row)
                    for above in range(depth):
                        if splits[path[above, 0], 0] == split[0]:
                            path[depth, 2] = above
                path[depth, 1] += 1
                cover, earlier, child = covers[depth], states[path[depth, 2], 1], split[1 + side]
                cover[0], cover[2] = covers[path[depth, 2], 1], shares[number, side]
                cover[1] = cover[0] * cover[2]
                for row in range(rows):
                    here = _FOLLOWS if sides[row] == float(side) else _LEAVES_HERE
                    state[row] = here if earlier[row] == _FOLLOWS else _LEFT_EARLIER
                below = products[depth + 1] if child >= 0 else sums[depth + 1]
                scale = 1.0 if child >= 0 else values[~child]
                _descend(rule, cover, scale, state, products[depth], below)
                if child >= 0:
                    depth += 1
                    path[depth, 0], path[depth, 1] = child, 0
                    for point in range(len(rule)):
                        for row in range(rows):
                            sums[depth, point, row] = 0.0
                    continue
            credit, state = credits[splits[path[depth, 0], 0], first:], states[depth, 1, :rows]
            _ascend(rule, covers[depth], state, sums[depth + 1], sums[depth], credit)
