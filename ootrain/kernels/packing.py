"""Move chosen rows of a slab into panels, or to the front of the slab."""

import numpy as np

from ootrain.kernels.intrinsics import address_of, load8, load16, store8
from ootrain.kernels.jit import kernel

Array = np.ndarray

# Rows packed at a time, so that they stay in the first-level cache while every field is written.
BLOCK_ROWS = 512


@kernel
def pack_rows(
    codes: Array,
    offsets: Array,
    code_bytes: Array,
    chosen: Array,
    recode: Array,
    recode_starts: Array,
    fields: Array,
    panels: Array,
    position: int,
) -> None:
    """Write the chosen rows of a slab's columns to the panels, from row `position` on.

    A field's code is `recode[recode_starts[field] + the stored code]`. Only the bytes of these
    rows are written, as other threads are packing their neighbours.
    """
    for index in range(len(panels)):
        panel = panels[index]
        stride = panel["row_bytes"]
        for first in range(0, len(chosen), BLOCK_ROWS):
            rows = chosen[first : first + BLOCK_ROWS]
            start = panel["address"] + (position + first) * stride
            for byte in range(len(rows) * stride):
                store8(start + byte, 0)
            for number in range(panel["first_field"], panel["end_field"]):
                field = fields[number]
                source, width = address_of(codes) + offsets[number], code_bytes[number]
                table, mask = recode[recode_starts[number] :], (1 << 8 * width) - 1
                shift, at = field["shift"], start + field["byte"]
                spans = field["mask"] << shift > 255
                for i in range(len(rows)):
                    code = table[np.uint64(load16(source + rows[i] * width) & mask)] << shift
                    store8(at, load8(at) | code)
                    if spans:
                        store8(at + 1, load8(at + 1) | code >> 8)
                    at += stride


@kernel
def compact_rows(codes: Array, offsets: Array, code_bytes: Array, chosen: Array) -> None:
    """Move the chosen rows, which are in rising order, to the front of every column."""
    for column in range(len(offsets)):
        start, width = address_of(codes) + offsets[column], code_bytes[column]
        for byte in range(width):
            for i in range(len(chosen)):
                store8(start + i * width + byte, load8(start + chosen[i] * width + byte))
