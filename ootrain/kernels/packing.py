"""Move chosen rows of a slab into panels, or to the front of the slab."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ootrain.kernels.intrinsics import I8, address_of, load8, load16, pointer, store8
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray

# Rows packed at a time, so that they stay in the first-level cache while every field is written.
BLOCK_ROWS = 512


@intrinsic
def _clear(_context: Any, address: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, pointer(builder, arguments[0], I8), arguments[1], 0)

    return types.void(types.int64, types.int64), generate


@helper
def _copy(source: int, source_step: int, target: int, target_step: int, count: int) -> None:
    for i in range(count):
        store8(target + i * target_step, load8(source + i * source_step))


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
    copies: Array,
    position: int,
) -> None:
    """Write the chosen rows of a slab's columns to the panels, from row `position` on.

    A field's code is `recode[recode_starts[field] + the stored code]`. If the last field of a
    unit has an address in `copies`, the unit is copied to the column there. Only the bytes of
    these rows are written, as other threads are packing their neighbours.
    """
    for index in range(len(panels)):
        panel = panels[index]
        stride = panel["row_bytes"]
        for first in range(0, len(chosen), BLOCK_ROWS):
            rows = chosen[first : first + BLOCK_ROWS]
            start = panel["address"] + (position + first) * stride
            _clear(start, len(rows) * stride)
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
                if copies[number]:
                    size = field["unit_bytes"]
                    column = copies[number] + (position + first) * size
                    for byte in range(size):
                        _copy(
                            start + field["unit_byte"] + byte,
                            stride,
                            column + byte,
                            size,
                            len(rows),
                        )


@kernel
def compact_rows(codes: Array, offsets: Array, code_bytes: Array, chosen: Array) -> None:
    """Move the chosen rows, which are in rising order, to the front of every column."""
    for column in range(len(offsets)):
        start, width = address_of(codes) + offsets[column], code_bytes[column]
        for byte in range(width):
            for i in range(len(chosen)):
                store8(start + i * width + byte, load8(start + chosen[i] * width + byte))
