"""Send rows left or right: while a tree grows, and when a large tree is applied.

A split is a set of codes that go left, one bit to a code. Rows keep their order on each side.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ootrain.kernels.intrinsics import (
    HAS_AVX2,
    HAS_AVX512,
    I1,
    I8,
    I16,
    I32,
    I64,
    address_of,
    load16,
    load32,
    pointer,
    prefetch,
    splat,
    store16,
    store32,
)
from ootrain.kernels.jit import helper, kernel
from ootrain.kernels.lanes import LANES, WIDE, look_up, store_chosen
from ootrain.kernels.structs import TILE_ROWS, Buffers, Tables, Tiles

Array = np.ndarray

_AHEAD_ROWS = 256
# A spare buffer holds the right side's rows, their limbs, and a bit for the side of every row.
_SPARE_LIMBS = 2 * (TILE_ROWS + LANES)
_SPARE_SIDES = 3 * _SPARE_LIMBS
SPARE_BYTES = _SPARE_SIDES + TILE_ROWS // 8
# A set of up to this many 32-bit words is looked up in a vector. Sets are followed by as many.
SET_WORDS = 16


@intrinsic
def _find_left_bits(_context: Any, rows: Any, column: Any) -> Any:
    """A bit for each of 16 rows that goes left, by a set that fits one vector.

    The codes are loaded one by one: on many processors, a gather is slower.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not HAS_AVX2:
            return I64(0)  # never reached, but it has to compile
        base, stride, shift, mask, words = cgutils.unpack_tuple(builder, arguments[1])

        def each(value: Any) -> Any:
            return splat(builder, builder.trunc(value, I32), LANES)

        def load(address: Any, offset: Any, element: Any) -> Any:
            place = builder.gep(pointer(builder, address, I8), [offset])
            return builder.load(builder.bitcast(place, element.as_pointer()), align=1)

        codes = WIDE(None)
        for lane in range(LANES):
            row = builder.zext(load(arguments[0], I64(2 * lane), I16), I64)
            codes = builder.insert_element(
                codes, load(base, builder.mul(row, stride), I32), I32(lane)
            )
        codes = builder.and_(builder.lshr(codes, each(shift)), each(mask))
        found = look_up(builder, load(words, I64(0), WIDE), builder.lshr(codes, each(I64(5))))
        found = builder.lshr(found, builder.and_(codes, each(I64(31))))
        goes_left = builder.trunc(found, ir.VectorType(I1, LANES))
        return builder.zext(builder.bitcast(goes_left, I16), I64)

    return types.int64(types.int64, column), generate


@helper
def _left_bits(rows: int, column: tuple[int, ...]) -> int:
    prefetch(rows + 2 * _AHEAD_ROWS)
    return _find_left_bits(rows, column)


def _dealer(element: Any) -> Any:
    """Send 16 values from an address to two others, by their bits, and count those on the left."""

    @intrinsic
    def deal(_context: Any, bits: Any, source: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if not HAS_AVX2:
                return I64(0)  # never reached, but it has to compile
            bits, source, left, right = arguments
            values = builder.load(pointer(builder, source, ir.VectorType(element, LANES)), align=1)
            store_chosen(builder, values, bits, left)
            store_chosen(builder, values, builder.not_(bits), right)
            return builder.ctpop(bits)

        return types.int64(*[types.int64] * 4), generate

    return deal


_deal_rows, _deal_limbs = _dealer(I16), _dealer(I32)


@intrinsic
def _copy(_context: Any, target: Any, source: Any, size_bytes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places = (pointer(builder, address, I8) for address in arguments[:2])
        cgutils.raw_memcpy(builder, *places, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@helper
def _deal_vectors(rows: int, limbs: int, count: int, spare: int, column: tuple[int, ...]) -> int:
    """With AVX2 all the bits are found first, as they come too late for the stores that follow."""
    sides = spare + _SPARE_SIDES
    for done in range(0, 0 if HAS_AVX512 else count, LANES):
        store16(sides + (done >> 3), _left_bits(rows + 2 * done, column))
    left = 0
    for done in range(0, count, LANES):
        right = done - left
        prefetch(limbs + 4 * (done + _AHEAD_ROWS) if limbs else rows)
        bits = _left_bits(rows + 2 * done, column) if HAS_AVX512 else load16(sides + (done >> 3))
        went_left = _deal_rows(bits, rows + 2 * done, rows + 2 * left, spare + 2 * right)
        if limbs:
            _deal_limbs(bits, limbs + 4 * done, limbs + 4 * left, spare + _SPARE_LIMBS + 4 * right)
        left += went_left
    return left


@helper
def _split_rows(rows: int, limbs: int, count: int, spare: int, column: tuple[int, ...]) -> int:
    """Reorder the rows at an address, left side first, and return that side's size.

    Their limbs move with them, unless that address is 0. `column` is the address of row 0's code,
    the bytes from row to row, the code's shift and mask, and the address of the set.
    """
    base, stride, shift, mask, words = column
    whole = left = 0
    if HAS_AVX2 and mask < 32 * SET_WORDS:
        whole = count - count % LANES
        if stride == 1:  # a constant stride folds into the addresses
            left = _deal_vectors(rows, limbs, whole, spare, (base, 1, shift, mask, words))
        elif stride == 2:
            left = _deal_vectors(rows, limbs, whole, spare, (base, 2, shift, mask, words))
        else:
            left = _deal_vectors(rows, limbs, whole, spare, column)
    for done in range(whole, count):
        row = load16(rows + 2 * done)
        code = (load16(base + row * stride) >> shift) & mask
        store16(rows + 2 * left, row)
        store16(spare + 2 * (done - left), row)
        if limbs:
            limb = load32(limbs + 4 * done)
            store32(limbs + 4 * left, limb)
            store32(spare + _SPARE_LIMBS + 4 * (done - left), limb)
        left += (load32(words + 4 * (code >> 5)) >> (code & 31)) & 1
    _copy(rows + 2 * left, spare, 2 * (count - left))
    if limbs:
        _copy(limbs + 4 * left, spare + _SPARE_LIMBS, 4 * (count - left))
    return left


@helper
def _write_set(threshold: int, missing_left: int, members: Array, words: Array) -> None:
    for word in range(len(words)):
        below = 0 if len(members) else threshold + 1 - 32 * word
        words[word] = (1 << min(max(below, 0), 32)) - 1
    if not missing_left:
        words[0] &= 0xFFFFFFFE
    for member in members:
        words[member >> 5] |= 1 << (member & 31)


@helper
def write_sets(wave: Array, splits: Array, categories: Array, fields: Array, sets: Array) -> None:
    first_word = 0
    for expansion in wave:
        split = splits[expansion["node"]]
        words = sets[first_word:][: (fields[split["field"]]["codes"] + 31) // 32]
        members = categories[expansion["node"], : split["category_count"]]
        _write_set(split["threshold"], split["missing_left"], members, words)
        expansion["first_word"], first_word = first_word, first_word + len(words)


@kernel
def partition(task: int, worker: int, tables: Tables, tiles: Tiles, own: Buffers) -> None:
    """Split a piece of the wave's nodes in one tile, as far as their features are in the group.

    The worker's `left_counts` gain each expansion's rows on the left, and their multiplicities.
    """
    growth, wave, limbs = tables.growth[0], tables.wave, tiles.moving_limbs
    pieces, size, left_counts = growth["pieces"], growth["wave"], tables.left_counts[worker]
    tile, piece = growth["first_tile"] + task // pieces, task % pieces
    order, bounds = tiles.order[tile], tiles.bounds[tile]
    of_tile = address_of(limbs) + 4 * tile * TILE_ROWS
    for number in range(size * piece // pieces, size * (piece + 1) // pieces):
        node = wave[number]["node"]
        place = tables.splits[node]["field"]
        field = tables.fields[place]
        if not growth["first_panel"] <= field["panel"] < growth["end_panel"]:
            continue
        if number + 1 < size:
            coming = bounds[wave[number + 1]["node"], 0]
            for line in range(4):
                prefetch(address_of(order) + 2 * coming + 32 * line)
                prefetch(of_tile + 4 * coming + 64 * line)
        stride = tiles.columns[place, 1]
        base = tiles.columns[place, 0] + tile * TILE_ROWS * stride
        words = address_of(tables.sets) + 4 * wave[number]["first_word"]
        start, end = bounds[node, 0], bounds[node, 1]
        rows, moving = order[start:end], of_tile + 4 * start if len(limbs) else 0
        column = (base, stride, field["shift"], field["mask"], words)
        left = _split_rows(address_of(rows), moving, len(rows), address_of(own.spare), column)
        child = tables.nodes[node]["left"]
        bounds[child, 0], bounds[child, 1] = start, start + left
        bounds[child + 1, 0], bounds[child + 1, 1] = start + left, end
        left_counts[number, 0] += left
        if len(tiles.multiplicities):
            counts, total = tiles.multiplicities[tile], 0
            for i in range(left):
                total += counts[rows[i]]
            left_counts[number, 1] += total


@helper
def _add_value(rows: Array, value: float, scores: Array) -> None:
    for i in range(len(rows)):
        scores[rows[i]] += value


@kernel
def add_leaf_values(
    leaves: Array, values: Array, order: Array, bounds: Array, scores: Array
) -> None:
    """Add a tree that has just grown to the scores of one tile, and put its rows at the root."""
    for row in range(0, len(scores), 8):  # memory gives lines in order much faster
        prefetch(address_of(scores) + 8 * row)
    for number in range(len(leaves)):
        rows = order[bounds[leaves[number], 0] : bounds[leaves[number], 1]]
        _add_value(rows, values[number], scores)
    for row in range(len(scores)):
        order[row] = row
    bounds[0, 0], bounds[0, 1] = 0, len(scores)


@kernel
def add_large_tree(
    codes: Array,
    first_row: int,
    columns: Array,
    splits: Array,
    categories: Array,
    values: Array,
    order: Array,
    spare: Array,
    words: Array,
    bounds: Array,
    scores: Array,
) -> None:
    """Add a tree to the scores of up to a tile of a slab's rows.

    A feature's row of `columns` is its offset, its width, the codes that the model knows and the
    codes that the slab may hold. Codes that the model does not know go the way of missing.
    """
    for row in range(len(scores)):
        order[row] = row
    bounds[0, 0], bounds[0, 1] = 0, len(scores)
    first_category = 0
    for number in range(len(splits)):
        split = splits[number]
        feature, leaf = split["feature"], split["leaf"]
        width, known, possible = columns[feature, 1], columns[feature, 2], columns[feature, 3]
        members = categories[first_category : first_category + split["category_count"]]
        first_category += len(members)
        threshold, missing_left = np.int64(split["threshold"]), np.int64(split["missing_left"])
        _write_set(threshold, missing_left, members, words[: (possible + 31) // 32])
        for code in range(known, possible if split["missing_left"] else 0):
            words[code >> 5] |= 1 << (code & 31)
        base = address_of(codes) + columns[feature, 0] + first_row * width
        mask = 255 if possible <= 256 else 511 if possible <= 512 else 65535
        start, end = bounds[leaf, 0], bounds[leaf, 1]
        column = (base, width, 0, mask, address_of(words))
        bounds[leaf, 1] = start + _split_rows(
            address_of(order[start:]), 0, end - start, address_of(spare), column
        )
        bounds[number + 1, 0], bounds[number + 1, 1] = bounds[leaf, 1], end
    for leaf in range(len(values)):
        _add_value(order[bounds[leaf, 0] : bounds[leaf, 1]], values[leaf], scores)
