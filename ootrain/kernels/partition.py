"""Send rows left or right: while a tree grows, and when a large tree is applied.

A split is a set of codes that go left, one bit to a code. Rows keep their order on each side.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from ootrain.kernels.intrinsics import (
    I1,
    I8,
    I16,
    I32,
    I64,
    address_of,
    call,
    load16,
    load32,
    pointer,
    prefetch,
    store16,
    take_turn,
)
from ootrain.kernels.jit import helper, kernel
from ootrain.kernels.structs import TILE_ROWS

Array = np.ndarray

LANES = 16
# A set of up to this many 32-bit words is looked up in a register. Sets are followed by as many.
SET_WORDS = 16
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_HAS_AVX512 = {"+avx512f", "+avx512bw", "+avx512vl"} <= set(_FEATURES)


@intrinsic
def _split_vector(_context: Any, places: Any, column: Any, count: Any) -> Any:
    """Split up to 16 rows with AVX-512, and return how many went left."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, left, right = (builder.extract_value(arguments[0], i) for i in range(3))
        base, stride, shift, mask, words = (
            builder.extract_value(arguments[1], i) for i in range(5)
        )
        wide, narrow, flags = (ir.VectorType(element, LANES) for element in (I32, I16, I1))
        zeros = wide([0] * LANES)

        def splat(value: Any) -> Any:
            first = builder.insert_element(zeros, builder.trunc(value, I32), I32(0))
            return builder.shuffle_vector(first, zeros, zeros)

        def first_lanes(count: Any) -> Any:
            bits = builder.sub(builder.shl(I64(1), count), I64(1))
            return builder.bitcast(builder.trunc(bits, I16), flags)

        def gather(address: Any, indices: Any, scale: int) -> Any:
            start, name = pointer(builder, address, I8), "llvm.x86.avx512.mask.gather.dpi.512"
            return call(builder, name, wide, zeros, start, indices, live, I32(scale))

        def compress(chosen: Any) -> Any:
            name = "llvm.x86.avx512.mask.compress.v16i32"
            return builder.trunc(call(builder, name, wide, rows, zeros, chosen), narrow)

        live = first_lanes(arguments[2])
        present = builder.load(pointer(builder, source, narrow), align=2)
        rows = builder.zext(present, wide)
        codes = gather(base, builder.mul(rows, splat(stride)), 1)
        codes = builder.and_(builder.lshr(codes, splat(shift)), splat(mask))
        positions = builder.lshr(codes, splat(I64(5)))
        is_small = builder.icmp_signed("<", mask, I64(32 * SET_WORDS))
        with builder.if_else(is_small) as (small, large):
            with small:
                table = builder.load(pointer(builder, words, wide), align=4)
                permuted = call(builder, "llvm.x86.avx512.permvar.si.512", wide, table, positions)
                small_block = builder.block
            with large:
                gathered, large_block = gather(words, positions, 4), builder.block
        found = builder.phi(wide)
        found.add_incoming(permuted, small_block)
        found.add_incoming(gathered, large_block)
        bits = builder.lshr(found, builder.and_(codes, splat(I64(31))))
        goes_left = builder.and_(builder.trunc(bits, flags), live)
        left_count = builder.zext(builder.ctpop(builder.bitcast(goes_left, I16)), I64)
        store = "llvm.masked.store.v16i16.p0"
        target = pointer(builder, left, narrow)
        call(builder, store, ir.VoidType(), compress(goes_left), target, I32(2), live)
        others = compress(builder.not_(goes_left))
        builder.store(others, pointer(builder, right, narrow), align=2)
        return left_count

    return types.int64(places, column, types.int64), generate


if _HAS_AVX512:

    @helper
    def _deal(start: int, count: int, spare: int, column: tuple[int, ...]) -> int:
        left = 0
        for done in range(0, count, LANES):
            places = (start + 2 * done, start + 2 * left, spare + 2 * (done - left))
            left += _split_vector(places, column, min(count - done, LANES))
        return left

else:

    @helper
    def _deal(start: int, count: int, spare: int, column: tuple[int, ...]) -> int:
        base, stride, shift, mask, words = column
        left = 0
        for done in range(count):
            row = load16(start + 2 * done)
            code = (load16(base + row * stride) >> shift) & mask
            store16(start + 2 * left, row)
            store16(spare + 2 * (done - left), row)
            left += (load32(words + 4 * (code >> 5)) >> (code & 31)) & 1
        return left


@helper
def _split_rows(rows: Array, spare: Array, column: tuple[int, ...]) -> int:
    """Reorder `rows`, left side first, and return its size.

    `column` is the address of row 0's code, the bytes from row to row, the code's shift and mask,
    and the address of the set. Both arrays are followed by room for a vector.
    """
    left = _deal(address_of(rows), len(rows), address_of(spare), column)
    right = rows[left:]
    for i in range(len(right)):
        right[i] = spare[i]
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


@kernel
def write_sets(wave: Array, splits: Array, categories: Array, fields: Array, sets: Array) -> None:
    for expansion in wave:
        split = splits[expansion["node"]]
        words = sets[expansion["first_word"] :][: (fields[split["field"]]["codes"] + 31) // 32]
        members = categories[expansion["node"], : split["category_count"]]
        _write_set(split["threshold"], split["missing_left"], members, words)


@kernel
def partition(
    turn: Array,
    wave: Array,
    nodes: Array,
    splits: Array,
    sets: Array,
    fields: Array,
    panels: Array,
    first_panel: int,
    end_panel: int,
    first_tile: int,
    order: Array,
    bounds: Array,
    multiplicities: Array,
    spare: Array,
    left_counts: Array,
) -> None:
    """Split the wave's nodes in a window of tiles, as far as their features are in the panels.

    `left_counts` gains each expansion's rows on the left, and the sum of their multiplicities
    if those are given.
    """
    while True:
        tile = take_turn(turn)
        if tile >= len(order):
            break
        for number in range(len(wave)):
            node = wave[number]["node"]
            field = fields[splits[node]["field"]]
            if not first_panel <= field["panel"] < end_panel:
                continue
            if number + 1 < len(wave):
                prefetch(address_of(order[tile]) + 2 * bounds[tile, wave[number + 1]["node"], 0])
            stride = panels[field["panel"]]["row_bytes"]
            base = panels[field["panel"]]["address"] + (first_tile + tile) * TILE_ROWS * stride
            words = address_of(sets) + 4 * wave[number]["first_word"]
            start, end = bounds[tile, node, 0], bounds[tile, node, 1]
            rows = order[tile, start:end]
            column = (base + field["byte"], stride, field["shift"], field["mask"], words)
            left = _split_rows(rows, spare, column)
            child = nodes[node]["left"]
            bounds[tile, child, 0], bounds[tile, child, 1] = start, start + left
            bounds[tile, child + 1, 0], bounds[tile, child + 1, 1] = start + left, end
            left_counts[number, 0] += left
            if len(multiplicities):
                of_tile, total = multiplicities[tile], 0
                for i in range(left):
                    total += of_tile[rows[i]]
                left_counts[number, 1] += total


@helper
def _add_value(rows: Array, value: float, scores: Array) -> None:
    for i in range(len(rows)):
        scores[rows[i]] += value


@kernel
def add_leaf_values(
    leaves: Array, values: Array, order: Array, bounds: Array, scores: Array
) -> None:
    """Add a tree that has just grown to the scores of one tile."""
    for number in range(len(leaves)):
        rows = order[bounds[leaves[number], 0] : bounds[leaves[number], 1]]
        _add_value(rows, values[number], scores)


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
        bounds[leaf, 1] = start + _split_rows(order[start:end], spare, column)
        bounds[number + 1, 0], bounds[number + 1, 1] = bounds[leaf, 1], end
    for leaf in range(len(values)):
        _add_value(order[bounds[leaf, 0] : bounds[leaf, 1]], values[leaf], scores)
