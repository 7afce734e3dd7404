"""Apply small trees to a slab's columns, many rows to an instruction.

Each row has a byte that names its leaf, and every split is tested on every row. A test reads one
byte a row: a numeric code, or a bit of a word that was looked up for 32 splits at once.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ootrain.kernels.intrinsics import (
    HAS_AVX512,
    I8,
    I32,
    I64,
    address_of,
    call,
    load16,
    load32,
    pointer,
    prefetch,
    splat,
    use_wide_vectors,
)
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray

BLOCK_ROWS, LOOKUP_BYTES = 512, 4
# Up to this many leaf values are looked up in registers. The values are followed by as many.
REGISTER_LEAVES = 32
TEST_WORDS = 6
_LANES, _HELD_VECTORS = 64 if HAS_AVX512 else 32, 8


@intrinsic
def _find_leaves(_context: Any, tests: Any, count: Any, sources: Any, leaves: Any) -> Any:
    """Run one tree's tests on a block of rows, whose leaves stay in registers meanwhile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(I8, _LANES)

        def at(address: Any, offset: int, element: Any) -> Any:
            return pointer(builder, builder.add(address, I64(offset)), element)

        for first in range(0, BLOCK_ROWS, _HELD_VECTORS * _LANES):
            places = range(first, first + _HELD_VECTORS * _LANES, _LANES)
            held = [cgutils.alloca_once_value(builder, kind(None)) for _ in places]
            with cgutils.for_range(builder, arguments[1]) as loop:
                test = builder.add(arguments[0], builder.mul(loop.index, I64(4 * TEST_WORDS)))
                source = builder.zext(builder.load(at(test, 0, I32)), I64)
                column = builder.load(builder.gep(at(arguments[2], 0, I64), [source]))
                leaf, new_leaf, mask, low, span = (
                    builder.bitcast(splat(builder, builder.load(word), _LANES // 4), kind)
                    for word in (at(test, 4 * number, I32) for number in range(1, TEST_WORDS))
                )
                for place, variable in zip(places, held, strict=True):
                    tested = builder.and_(builder.load(at(column, place, kind), align=1), mask)
                    goes_right = builder.icmp_unsigned(">", builder.sub(tested, low), span)
                    now = builder.load(variable)
                    moves = builder.and_(goes_right, builder.icmp_unsigned("==", now, leaf))
                    builder.store(builder.select(moves, new_leaf, now), variable)
            for place, variable in zip(places, held, strict=True):
                builder.store(builder.load(variable), at(arguments[3], place, kind), align=1)

    return types.void(types.int64, types.int64, types.int64, types.int64), generate


@intrinsic
def _add_few_values(_context: Any, values: Any, leaves: Any, scores: Any) -> Any:
    """Add to a block of scores their leaves' values, with AVX-512."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if not HAS_AVX512:
            return  # never reached, but it has to compile
        floats, whole = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(I64, 8)

        def at(which: int, offset: int, kind: Any) -> Any:
            return pointer(builder, builder.add(arguments[which], I64(offset)), kind)

        table = [builder.load(at(0, 64 * part, floats), align=8) for part in range(4)]
        with cgutils.for_range(builder, I64(BLOCK_ROWS // 8)) as loop:
            source = builder.gep(at(1, 0, ir.VectorType(I8, 8)), [loop.index])
            leaf = builder.zext(builder.load(source, align=1), whole)
            low, high = (
                call(builder, "llvm.x86.avx512.vpermi2var.pd.512", floats, first, leaf, second)
                for first, second in (table[:2], table[2:])
            )
            value = builder.select(builder.icmp_unsigned("<", leaf, whole([16] * 8)), low, high)
            target = builder.gep(at(2, 0, floats), [loop.index])
            builder.store(builder.fadd(builder.load(target, align=8), value), target, align=8)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def _spread_bytes(_context: Any, words: Any, planes: Any) -> Any:
    """Send each byte of 16 words to a block of its own."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind, plane = ir.VectorType(I8, 16 * LOOKUP_BYTES), ir.VectorType(I8, 16)
        mixed = builder.load(pointer(builder, arguments[0], kind), align=1)
        for byte in range(LOOKUP_BYTES):
            order = ir.VectorType(I32, 16)([*range(byte, 16 * LOOKUP_BYTES, LOOKUP_BYTES)])
            target = pointer(builder, builder.add(arguments[1], I64(byte * BLOCK_ROWS)), plane)
            builder.store(builder.shuffle_vector(mixed, mixed, order), target, align=1)

    return types.void(types.int64, types.int64), generate


@helper
def _look_up(codes: int, table: int, last: int, words: Array, planes: int) -> None:
    use_wide_vectors()
    for row in range(BLOCK_ROWS):
        words[row] = load32(table + LOOKUP_BYTES * min(load16(codes + 2 * row), last))
    for row in range(0, BLOCK_ROWS, 16):
        _spread_bytes(address_of(words) + LOOKUP_BYTES * row, planes + row)
        prefetch(codes + 2 * (row + BLOCK_ROWS))


@kernel
def add_small_trees(
    codes: Array,
    columns: Array,
    lookups: Array,
    tables: Array,
    features: Array,
    tests: Array,
    tree_starts: Array,
    values: Array,
    looked_up: Array,
    sources: Array,
    words: Array,
    leaves: Array,
    scores: Array,
) -> None:
    """Add trees, in order, to the scores of a slab's first rows.

    A feature's row of `columns` starts with its offset. A row of `lookups` is a two-byte feature
    and the start and last index of its table. The first columns of bytes are the looked-up ones,
    and the rest are those of `features`. A row of `tests` is such a column, and then, each in all
    four bytes of a word: the leaf to divide, the new leaf, `mask`, `low` and `span`. A row stays
    left if `(byte & mask) - low`, modulo 256, is at most `span`.
    """
    use_wide_vectors()
    planes = LOOKUP_BYTES * len(lookups)
    for plane in range(planes):
        sources[plane] = address_of(looked_up) + plane * BLOCK_ROWS
    for first in range(0, len(scores), BLOCK_ROWS):
        for number in range(len(lookups)):
            source = address_of(codes) + columns[lookups[number, 0], 0] + 2 * first
            table = address_of(tables) + LOOKUP_BYTES * lookups[number, 1]
            _look_up(source, table, lookups[number, 2], words, sources[LOOKUP_BYTES * number])
        for number in range(len(features)):
            sources[planes + number] = address_of(codes) + columns[features[number], 0] + first
        block = scores[first : first + BLOCK_ROWS]
        for tree in range(len(tree_starts) - 1):
            start, splits = tree_starts[tree], tree_starts[tree + 1] - tree_starts[tree]
            _find_leaves(address_of(tests[start:]), splits, address_of(sources), address_of(leaves))
            of_tree = values[start + tree :]
            if HAS_AVX512 and splits < REGISTER_LEAVES and len(block) == BLOCK_ROWS:
                _add_few_values(address_of(of_tree), address_of(leaves), address_of(block))
            else:
                for row in range(len(block)):
                    block[row] += of_tree[leaves[row]]
