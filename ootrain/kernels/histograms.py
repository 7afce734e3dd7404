"""Sum gradients and hessians by code.

A row's gradient and hessian come as 16-bit limbs. One of each is packed into a 64-bit entry, so
that an update is a single addition. Packed sums are widened before they can overflow.
"""

import numpy as np

from ootrain.kernels.intrinsics import (
    add64,
    address_of,
    differing_bytes,
    load8,
    load16,
    load32,
    lowest_bit,
    prefetch,
    take_turn,
)
from ootrain.kernels.jit import helper, kernel
from ootrain.kernels.structs import BYTE_LANE_ENTRIES, SIX_LANE_ENTRIES, TILE_ROWS

Array = np.ndarray
Record = np.void

# Packed sums hold 65,536 rows; half of that keeps a batch in the second-level cache.
BATCH_ROWS = 1 << 15
AHEAD_ROWS = 24


@helper
def _add_bytes(at: int, table: int, entry: int, lanes: int) -> tuple[int, int]:
    for lane in range(lanes):
        add64(table + lane * 8 * BYTE_LANE_ENTRIES, load8(at + lane), entry)
    return at + lanes, table + lanes * 8 * BYTE_LANE_ENTRIES


@helper
def _add_sixes(at: int, table: int, entry: int, groups: int) -> tuple[int, int]:
    for group in range(groups):
        codes = load32(at + 3 * group)
        for lane in range(4):
            start = table + (4 * group + lane) * 8 * SIX_LANE_ENTRIES
            add64(start, (codes >> (6 * lane)) & 63, entry)
    return at + 3 * groups, table + groups * 32 * SIX_LANE_ENTRIES


@helper
def _add_words(at: int, starts: int, table: int, entry: int, lanes: int) -> tuple[int, int]:
    for lane in range(lanes):
        add64(table, load32(starts + 8 * lane) + load16(at + 2 * lane), entry)
    return at + 2 * lanes, starts + 8 * lanes


@helper
def _add_dense(panel: Record, base: int, rows: int, entries: Array, packed: int) -> None:
    """Lane counts are taken a bit at a time, so that every run of updates is unrolled."""
    row_bytes, words, lanes, sixes = (
        panel["row_bytes"],
        panel["words"],
        panel["bytes"],
        panel["sixes"],
    )
    word_starts = address_of(panel["word_starts"])
    for i in range(len(entries)):
        ahead = base + load32(rows + 4 * (i + AHEAD_ROWS)) * row_bytes
        prefetch(ahead)
        prefetch(ahead + row_bytes - 1)
        at, table, entry = base + load32(rows + 4 * i) * row_bytes, packed, entries[i]
        if words:
            starts = word_starts
            if words & 4:
                at, starts = _add_words(at, starts, packed, entry, 4)
            if words & 2:
                at, starts = _add_words(at, starts, packed, entry, 2)
            if words & 1:
                at, starts = _add_words(at, starts, packed, entry, 1)
        if lanes & 16:
            at, table = _add_bytes(at, table, entry, 16)
        if lanes & 15:
            if lanes & 8:
                at, table = _add_bytes(at, table, entry, 8)
            if lanes & 4:
                at, table = _add_bytes(at, table, entry, 4)
            if lanes & 2:
                at, table = _add_bytes(at, table, entry, 2)
            if lanes & 1:
                at, table = _add_bytes(at, table, entry, 1)
        if sixes:
            if sixes & 8:
                at, table = _add_sixes(at, table, entry, 4)
                at, table = _add_sixes(at, table, entry, 4)
            if sixes & 4:
                at, table = _add_sixes(at, table, entry, 4)
            if sixes & 2:
                at, table = _add_sixes(at, table, entry, 2)
            if sixes & 1:
                at, table = _add_sixes(at, table, entry, 1)


@helper
def _add_sparse(panel: Record, base: int, rows: int, entries: Array, packed: Array) -> None:
    """Skip each lane's commonest code, and give it what the others leave of the total."""
    row_bytes, common, table = panel["row_bytes"], address_of(panel["common"]), address_of(packed)
    used = -1 if row_bytes == 64 else (1 << row_bytes) - 1
    total = 0
    for i in range(len(entries)):
        prefetch(base + load32(rows + 4 * (i + AHEAD_ROWS)) * row_bytes)
        at, entry = base + load32(rows + 4 * i) * row_bytes, entries[i]
        total += entry
        lanes = differing_bytes(at, common) & used
        while lanes:
            lane = lowest_bit(lanes)
            add64(table, lane * BYTE_LANE_ENTRIES + load8(at + lane), entry)
            lanes &= lanes - 1
    for lane in range(row_bytes):
        sums = packed[lane * BYTE_LANE_ENTRIES :][:256]
        rest = total
        for code in range(256):
            rest -= sums[code]
        sums[load8(common + lane)] = rest


@helper
def _widen(field: Record, packed: Array, limb: int, fresh: bool, histogram: Array) -> None:
    gradients = histogram[0, field["first_bin"] :][: field["codes"]]
    hessians = histogram[1, field["first_bin"] :][: field["codes"]]
    sums, shift = packed[field["first_entry"] :], 16 * limb
    if fresh:
        for code in range(len(gradients)):
            gradients[code] = hessians[code] = 0
    if field["shared_entries"] == 0:
        for code in range(len(gradients)):
            gradients[code] += (sums[code] >> 32) << shift
            hessians[code] += (sums[code] & 0xFFFFFFFF) << shift
        return
    lane_shift, mask = field["lane_shift"], field["mask"]
    for entry in range(field["shared_entries"]):
        if sums[entry]:
            code = (entry >> lane_shift) & mask
            gradients[code] += (sums[entry] >> 32) << shift
            hessians[code] += (sums[entry] & 0xFFFFFFFF) << shift


@helper
def _list_rows(
    node: int, tile: int, done: int, end_tile: int, order: Array, bounds: Array, rows: Array
) -> tuple[int, int, int]:
    """Fill a batch with a node's rows, going on after `done` of those in `tile`."""
    count = 0
    while tile < end_tile and count < BATCH_ROWS:
        if tile + 4 < end_tile:
            prefetch(address_of(bounds[tile + 4, node]))
            prefetch(address_of(order[tile + 2]) + 2 * bounds[tile + 2, node, 0])
        left = order[tile, bounds[tile, node, 0] + done : bounds[tile, node, 1]]
        taken = min(len(left), BATCH_ROWS - count)
        target = rows[count:]
        for i in range(taken):
            target[i] = tile * TILE_ROWS + left[i]
        count += taken
        tile, done = (tile + 1, 0) if taken == len(left) else (tile, done + taken)
    return count, tile, done


@helper
def _gather_entries(limbs: int, rows: int, entries: Array) -> None:
    for i in range(len(entries)):
        prefetch(limbs + 4 * load32(rows + 4 * (i + AHEAD_ROWS)))
        both = load32(limbs + 4 * load32(rows + 4 * i))
        entries[i] = (((both << 32) >> 48) << 32) | (both & 0xFFFF)


@kernel
def accumulate(
    turn: Array,
    tasks: Array,
    panels: Array,
    fields: Array,
    first_tile: int,
    order: Array,
    bounds: Array,
    limb_addresses: Array,
    histograms: Array,
    rows: Array,
    entries: Array,
    packed: Array,
) -> None:
    """Add a window of tiles to the tasks' histograms. The window at tile 0 starts them afresh.

    `order` and `bounds` are the window's own. `rows`, `entries` and `packed` belong to the
    worker; `packed` is all zeros before and after.
    """
    first_row = first_tile * TILE_ROWS
    while True:
        number = take_turn(turn)
        if number >= len(tasks):
            break
        task = tasks[number]
        tile = len(order) * task["part"] // task["parts"]
        end_tile = len(order) * (task["part"] + 1) // task["parts"]
        first_panel = len(panels) * task["group"] // task["groups"]
        end_panel = len(panels) * (task["group"] + 1) // task["groups"]
        done, fresh = 0, first_tile == 0
        while fresh or tile < end_tile:
            count, tile, done = _list_rows(task["node"], tile, done, end_tile, order, bounds, rows)
            if count == 0 and not fresh:
                break
            for limb in range(len(limb_addresses)):
                batch = entries[:count]
                _gather_entries(limb_addresses[limb] + 4 * first_row, address_of(rows), batch)
                for index in range(first_panel, end_panel):
                    panel = panels[index]
                    if not panel["active"]:
                        continue
                    base = panel["address"] + first_row * panel["row_bytes"]
                    if panel["sparse"]:
                        _add_sparse(panel, base, address_of(rows), batch, packed)
                    else:
                        _add_dense(panel, base, address_of(rows), batch, address_of(packed))
                    for field in range(panel["first_field"], panel["end_field"]):
                        _widen(fields[field], packed, limb, fresh, histograms[task["slot"]])
                    for entry in range(panel["entries"]):
                        packed[entry] = 0
                fresh = False
