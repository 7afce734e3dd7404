"""Sum the lanes of sparse panels, skipping each lane's commonest code.

The other codes are found in the panel's rows, or taken from a list of them. A list has the place of
each row's first item, and of the end, in 32 bits. An item is two bytes: a code and its lane.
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
    store16,
    store32,
    use_wide_vectors,
)
from ootrain.kernels.jit import helper, kernel
from ootrain.kernels.structs import AHEAD_ROWS, BYTE_LANE_ENTRIES, SPARSE_LANES

Array = np.ndarray
Record = np.void


@helper
def _uncommon_lanes(panel: Record, at: int) -> int:
    used = -1 if panel["bytes"] == SPARSE_LANES else (1 << panel["bytes"]) - 1
    return differing_bytes(at, address_of(panel["common"])) & used


@kernel
def write_list(panels: Array, rows: int, address: int, items: int, most_items: int) -> bool:
    """List some neighbouring panels as one. Return whether that fits."""
    use_wide_vectors()
    count = 0
    for row in range(rows):
        store32(address + 4 * row, count)
        for number in range(len(panels)):
            at = panels[number]["address"] + row * panels[number]["row_bytes"]
            lanes = _uncommon_lanes(panels[number], at)
            while lanes:
                if count >= most_items:
                    return False
                lane = lowest_bit(lanes)
                store16(items + 2 * count, (number * SPARSE_LANES + lane) << 8 | load8(at + lane))
                count, lanes = count + 1, lanes & (lanes - 1)
    store32(address + 4 * rows, count)
    return True


@helper
def _add_listed(panel: Record, first_row: int, rows: int, entries: Array, table: int) -> None:
    starts, items = panel["list_address"] + 4 * first_row, panel["items_address"]
    last = len(entries) - 1
    for i in range(len(entries)):
        prefetch(starts + 4 * load32(rows + 4 * (i + AHEAD_ROWS)))
        ahead = items + 2 * load32(starts + 4 * load32(rows + 4 * min(i + AHEAD_ROWS // 2, last)))
        prefetch(ahead)
        prefetch(ahead + 63)
        start, entry = starts + 4 * load32(rows + 4 * i), entries[i]
        at, end = items + 2 * load32(start), items + 2 * load32(start + 4)
        while at < end:
            item = load16(at)
            add64(table, item + (item >> 8) * (BYTE_LANE_ENTRIES - 256), entry)
            at += 2


@helper
def _add_found(panel: Record, first_row: int, rows: int, entries: Array, table: int) -> None:
    """The next row's lanes are found first, so that a mispredicted branch does not wait."""
    row_bytes = panel["row_bytes"]
    base = panel["address"] + first_row * row_bytes
    following = base + load32(rows) * row_bytes
    coming = _uncommon_lanes(panel, following) if len(entries) else 0
    for i in range(len(entries)):
        prefetch(base + load32(rows + 4 * (i + AHEAD_ROWS)) * row_bytes)
        at, lanes, entry = following, coming, entries[i]
        following = base + load32(rows + 4 * min(i + 1, len(entries) - 1)) * row_bytes
        coming = _uncommon_lanes(panel, following)
        while lanes:
            lane = lowest_bit(lanes)
            add64(table, lane * BYTE_LANE_ENTRIES + load8(at + lane), entry)
            lanes &= lanes - 1


@helper
def add_sparse(
    panel: Record, fields: Array, first_row: int, rows: int, entries: Array, packed: Array
) -> None:
    """A lane's commonest code gets what the others leave of the total."""
    use_wide_vectors()
    first_entry = panel["entries"] - panel["bytes"] * BYTE_LANE_ENTRIES
    if panel["list_address"]:
        _add_listed(panel, first_row, rows, entries, address_of(packed) + 8 * first_entry)
    else:
        _add_found(panel, first_row, rows, entries, address_of(packed) + 8 * first_entry)
    total = 0
    for i in range(len(entries)):
        total += entries[i]
    for lane in range(panel["bytes"]):
        sums, rest = packed[first_entry + lane * BYTE_LANE_ENTRIES :][:256], total
        for code in range(256):
            rest -= sums[code]
        sums[fields[panel["first_field"] + lane]["common"]] = rest
