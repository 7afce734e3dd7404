"""Sum gradients and hessians by code.

A row's gradient and hessian come as 16-bit limbs. One of each is packed into a 64-bit entry, so
that an update is a single addition. Packed sums are widened before they can overflow.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ootrain.kernels.intrinsics import (
    HAS_AVX512,
    I64,
    add64,
    address_of,
    call,
    load8,
    load16,
    load32,
    pointer,
    prefetch,
    prefetch_far,
    use_wide_vectors,
)
from ootrain.kernels.jit import helper, kernel
from ootrain.kernels.sparse import add_sparse
from ootrain.kernels.structs import (
    AHEAD_ROWS,
    BYTE_LANE_ENTRIES,
    SIX_LANE_ENTRIES,
    TILE_ROWS,
    Buffers,
    Tables,
    Tiles,
)

Array = np.ndarray
Record = np.void

# As many as packed sums can hold.
BATCH_ROWS = TILE_ROWS
# A sweep's sums fit the first-level cache, and its rows stay in the second for the next sweep.
_SWEPT_LANES, _SWEPT_ROWS = 16, 2048


def packed_entries(panels: Array) -> int:
    """The size of a worker's packed sums. They end with a lane for sorting out a shared one."""
    return int(panels["entries"].max()) + 256


def _codes(builder: Any, word: Any, bits: int) -> Iterator[Any]:
    """The eight codes in a word. X86 reads the two low bytes of some registers in a step each."""
    if not HAS_AVX512:
        for lane in range(8):
            yield builder.and_(builder.lshr(word, I64(lane * bits)), I64((1 << bits) - 1))
        return
    if bits == 6:
        word = call(builder, "llvm.x86.bmi.pdep.64", I64, word, I64(0x3F3F_3F3F_3F3F_3F3F))
    for _ in range(4):
        # Empty assembly picks such a register, and keeps LLVM from undoing the shifts.
        word = builder.asm(ir.FunctionType(I64, [I64]), "", "=Q,0", [word], False)
        yield builder.and_(word, I64(255))
        yield builder.and_(builder.lshr(word, I64(8)), I64(255))
        word = builder.lshr(word, I64(16))


def _lane_adder(lanes: int, bits: int) -> Any:
    """An unrolled update of some lanes. It takes and gives the addresses of a lane's code and sums.

    The codes are loaded first, as a load that follows an update has to wait for it. No load runs
    past them, as the next cache line has not been fetched.
    """
    lane_entries = BYTE_LANE_ENTRIES if bits == 8 else SIX_LANE_ENTRIES
    size_bytes = lanes * bits // 8

    @intrinsic
    def add(_context: Any, place: Any, entry: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (at, table), entry = cgutils.unpack_tuple(builder, arguments[0]), arguments[1]

            def word(byte: int) -> Any:
                kind = ir.IntType(8 * min(8, size_bytes - byte))
                address = pointer(builder, builder.add(at, I64(byte)), kind)
                return builder.zext(builder.load(address, align=1), I64)

            words = [word(byte) for byte in range(0, size_bytes, bits)]
            codes = (code for each in words for code in _codes(builder, each, bits))
            for lane, code in zip(range(lanes), codes, strict=False):
                total = builder.gep(pointer(builder, table, I64), [code])
                total = builder.gep(total, [I64(lane * lane_entries)])
                builder.store(builder.add(builder.load(total), entry), total)
            steps = (at, size_bytes), (table, 8 * lanes * lane_entries)
            return context.make_tuple(builder, place, [builder.add(a, I64(n)) for a, n in steps])

        return place(place, types.int64), generate

    return add


_bytes32, _bytes16, _bytes8, _bytes4, _bytes2, _bytes1 = (_lane_adder(32 >> n, 8) for n in range(6))
_sixes64, _sixes32, _sixes16, _sixes8, _sixes4 = (_lane_adder(64 >> n, 6) for n in range(5))


@helper
def _add_narrow_lanes(place: tuple[int, int], lanes: int, sixes: int, entry: int) -> None:
    if lanes & -8:
        end = place[0] + (lanes & -32)
        while place[0] < end:
            place = _bytes32(place, entry)
        if lanes & 16:
            place = _bytes16(place, entry)
        if lanes & 8:
            place = _bytes8(place, entry)
    if lanes & 4:
        place = _bytes4(place, entry)
    if lanes & 2:
        place = _bytes2(place, entry)
    if lanes & 1:
        place = _bytes1(place, entry)
    if sixes:
        end = place[0] + 3 * (sixes & -16)
        while place[0] < end:
            place = _sixes64(place, entry)
        if sixes & 8:
            place = _sixes32(place, entry)
        if sixes & 4:
            place = _sixes16(place, entry)
        if sixes & 2:
            place = _sixes8(place, entry)
        if sixes & 1:
            _sixes4(place, entry)


@helper
def _add_rows(panel: Record, swept: int, base: int, rows: int, entries: Array, packed: int) -> None:
    """Add all but the first `swept` byte lanes."""
    stride, words, sixes = panel["row_bytes"], panel["words"], panel["sixes"]
    starts = address_of(panel["word_starts"])
    lanes, table = panel["bytes"] - swept, packed + 8 * BYTE_LANE_ENTRIES * swept
    first_word, second_word = packed + load32(starts), packed + load32(starts + 4)
    for i in range(len(entries)):
        ahead = base + load32(rows + 4 * (i + AHEAD_ROWS)) * stride
        prefetch(ahead)
        prefetch(ahead + stride - 1)
        at, entry = base + load32(rows + 4 * i) * stride, entries[i]
        if words:
            add64(first_word, load16(at), entry)
            if words > 1:
                add64(second_word, load16(at + 2), entry)
                start, word = starts + 8, at + 4
                while word < at + 2 * words:
                    add64(packed + load32(start), load16(word), entry)
                    start, word = start + 4, word + 2
        _add_narrow_lanes((at + 2 * words + swept, table), lanes, sixes, entry)


@helper
def _add_dense(panel: Record, base: int, rows: int, entries: Array, packed: int) -> None:
    """Where the sums far overflow the first-level cache, a block of rows is swept again for each
    run of lanes. Meanwhile the next block is fetched."""
    stride, sweeps = panel["row_bytes"], max(panel["bytes"] // _SWEPT_LANES - 1, 0)
    for first in range(0, len(entries), _SWEPT_ROWS):
        block, numbers = entries[first : first + _SWEPT_ROWS], rows + 4 * first
        _add_rows(panel, _SWEPT_LANES * sweeps, base, numbers, block, packed)
        # In 256ths of a row: the next block's rows are asked for at an even pace.
        step = 256 // max(sweeps, 2) if first + 2 * _SWEPT_ROWS <= len(entries) else 0
        coming, place = numbers + 4 * len(block), 0
        for sweep in range(sweeps):
            at = base + 2 * panel["words"] + _SWEPT_LANES * sweep
            table = packed + 8 * BYTE_LANE_ENTRIES * _SWEPT_LANES * sweep
            for i in range(len(block)):
                prefetch_far(base + load32(coming + 4 * (place >> 8)) * stride)
                place += step
                prefetch(at + load32(numbers + 4 * (i + AHEAD_ROWS // 3)) * stride)
                _bytes16((at + load32(numbers + 4 * i) * stride, table), block[i])


@helper
def _add_byte_columns(at: int, step: int, columns: int, table: int, entries: Array) -> None:
    for i in range(len(entries)):
        entry = entries[i]
        for column in range(columns):
            add64(table + 8 * BYTE_LANE_ENTRIES * column, load8(at + column * step + i), entry)


@helper
def _add_columns(panel: Record, first_row: int, entries: Array, packed: int) -> None:
    """Add consecutive rows from the panel's copy by unit, a few units at a time.

    Their sums then fit the first-level cache, and no address waits for a row's number.
    """
    at, step, table = panel["copy_address"], panel["copy_rows"], packed
    for word in range(panel["words"]):
        start, codes = packed + panel["word_starts"][word], at + 2 * first_row
        for i in range(len(entries)):
            add64(start, load16(codes + 2 * i), entries[i])
        at += 2 * step
    left = panel["bytes"]
    while left:
        taken = 8 if left >= 8 else 4 if left >= 4 else 1
        if taken == 8:  # a constant count is unrolled
            _add_byte_columns(at + first_row, step, 8, table, entries)
        elif taken == 4:
            _add_byte_columns(at + first_row, step, 4, table, entries)
        else:
            _add_byte_columns(at + first_row, step, 1, table, entries)
        at, table, left = at + taken * step, table + 8 * BYTE_LANE_ENTRIES * taken, left - taken


@helper
def _widen(field: Record, packed: Array, limb: int, fresh: bool, histogram: Array) -> None:
    """Move a field's packed sums to the histogram, and leave zeros."""
    use_wide_vectors()
    gradients = histogram[0, field["first_bin"] :][: field["codes"]]
    hessians = histogram[1, field["first_bin"] :][: field["codes"]]
    sums, shift = packed[field["first_entry"] :], 16 * limb
    if field["shared_entries"]:
        lane, sums = sums[: field["shared_entries"]], packed[len(packed) - 256 :]
        lane_shift, mask = field["lane_shift"], field["mask"]
        for entry in range(len(lane)):
            if lane[entry]:
                sums[np.uint64((entry >> lane_shift) & mask)] += lane[entry]
        is_last = (mask + 1) << lane_shift == len(lane)
        for entry in range(len(lane) * is_last):
            lane[entry] = 0
    running = 0
    for code in range(0 if field["categorical"] else len(gradients)):
        sums[code] = running = running + sums[code]
    if fresh:
        for code in range(len(gradients)):
            gradients[code], hessians[code] = sums[code] >> 32, sums[code] & 0xFFFFFFFF
            sums[code] = 0
        return
    for code in range(len(gradients)):
        gradients[code] += (sums[code] >> 32) << shift
        hessians[code] += (sums[code] & 0xFFFFFFFF) << shift
        sums[code] = 0


@helper
def _entry(limb: int) -> Any:
    return (np.int64(np.int32(limb) >> 16) << 32) | (limb & 0xFFFF)


@helper
def _place(bounds: Array, node: int, row: int) -> tuple[int, int]:
    """A row's tile, and as large a share of the node's rows there as lies before the row."""
    tile = max(row - 1, 0) // TILE_ROWS
    rows = np.int64(bounds[tile, node, 1] - bounds[tile, node, 0])
    return tile, rows * (row - tile * TILE_ROWS) // bounds[tile, 0, 1]


@helper
def _list_rows(
    node: int,
    place: tuple[int, int],
    end: tuple[int, int],
    window: tuple[Array, Array, Array],
    batch: tuple[Array, Array],
) -> tuple[int, tuple[int, int]]:
    """Fill a batch with a node's rows and their first limbs. Return its size and the next place."""
    use_wide_vectors()
    (order, bounds, limbs), (tile, done), count = window, place, 0
    while tile <= end[0] and count < BATCH_ROWS:
        if tile + 4 <= end[0]:
            prefetch(address_of(bounds[tile + 4, node]))
            coming = (tile + 2) * TILE_ROWS + bounds[tile + 2, node, 0]
            for line in range(4):
                prefetch(address_of(order) + 2 * coming + 32 * line)
                prefetch(address_of(limbs) + 4 * coming + 64 * line)
        start = bounds[tile, node, 0] + done
        stop = bounds[tile, node, 0] + end[1] if tile == end[0] else bounds[tile, node, 1]
        left = order[tile, start:stop]
        taken = min(len(left), BATCH_ROWS - count)
        rows, entries = batch[0][count:], batch[1][count:]
        values = limbs[tile * TILE_ROWS + start :]
        for i in range(taken):
            rows[i] = tile * TILE_ROWS + left[i]
        for i in range(min(taken, len(values))):
            entries[i] = _entry(values[i])
        count += taken
        tile, done = (tile + 1, 0) if taken == len(left) else (tile, done + taken)
    return count, (tile, done)


@kernel
def accumulate(task: int, worker: int, tables: Tables, tiles: Tiles, own: Buffers) -> None:
    """Add a task's share of the window to its histogram. The window at tile 0 starts it afresh.

    Rows are numbered from the window's start. The packed sums are all zeros before and after.
    """
    growth, share, rows, packed = tables.growth[0], tables.tasks[task], own.rows, own.packed
    first_tile, first_row = growth["first_tile"], growth["first_tile"] * TILE_ROWS
    bounds, limbs = tiles.bounds[first_tile:], tiles.moving_limbs[first_row:]
    window = tiles.order[first_tile:], bounds, limbs
    node, histogram = share["node"], tables.histograms[share["slot"]]
    size = min(growth["end_tile"] * TILE_ROWS, tables.nodes[0]["rows"]) - first_row
    place = _place(bounds, node, size * share["part"] // share["parts"])
    end = _place(bounds, node, size * (share["part"] + 1) // share["parts"])
    panels = tiles.panels[growth["first_panel"] : growth["end_panel"]]
    first_panel = len(panels) * share["group"] // share["groups"]
    end_panel = len(panels) * (share["group"] + 1) // share["groups"]
    fresh = first_tile == 0
    while place[0] <= end[0]:
        count, place = _list_rows(node, place, end, window, (rows, own.entries))
        if count == 0 and not fresh:
            break
        entries = own.entries[:count]
        for limb in range(len(tiles.limb_addresses)):
            by_row = tiles.limb_addresses[limb] + 4 * first_row
            for i in range(count if limb or not len(limbs) else 0):
                prefetch(by_row + 4 * rows[i + AHEAD_ROWS])
                entries[i] = _entry(load32(by_row + 4 * rows[i]))
            for panel in panels[first_panel:end_panel]:
                if not panel["active"]:
                    continue
                base = panel["address"] + first_row * panel["row_bytes"]
                if panel["sparse"]:
                    add_sparse(panel, tables.fields, first_row, address_of(rows), entries, packed)
                elif node == 0 and panel["copy_address"] and not panel["sixes"]:
                    _add_columns(panel, first_row + rows[0], entries, address_of(packed))
                else:
                    _add_dense(panel, base, address_of(rows), entries, address_of(packed))
                for field in tables.fields[panel["first_field"] : panel["end_field"]]:
                    _widen(field, packed, limb, fresh, histogram)
            fresh = False
