"""Random choices of rows. Each is a hash of the row, so no order of work can change it."""

import numpy as np

from ootrain.kernels.intrinsics import (
    address_of,
    bits_float,
    differing_bytes,
    float_bits,
    load8,
    load16,
    lowest_bit,
    mix32,
    use_wide_vectors,
)
from ootrain.kernels.jit import kernel

Array = np.ndarray


@kernel
def hash_fractions(keys: Array, salt: int, fractions: Array) -> None:
    """A number from 0 to 1 for each 64-bit key."""
    for row in range(len(keys)):
        high = mix32(np.int64(keys[row] >> np.uint64(32)) + salt)
        fractions[row] = (mix32(mix32(np.int64(keys[row])) ^ high) + 0.5) * 2.0**-32


@kernel
def add_importance(gradients: Array, hessians: Array, smoothing: float, squares: Array) -> None:
    use_wide_vectors()
    for row in range(len(squares)):
        squares[row] += gradients[row] * gradients[row] + smoothing * hessians[row]


@kernel
def draw_rows(
    squares: Array,
    weights: Array,
    threshold: float,
    least: float,
    share: float,
    seed: int,
    kept: Array,
    chosen: Array,
) -> tuple[int, float]:
    """Keep rows in proportion to their importance: weight times the root of `squares`.

    The rows are a `share` of all, and a chance lies from `least` to that. The chosen rows' chances
    end up at the front of `squares`. `kept` is zeros, with 128 to spare. Return the count of the
    chosen, and the largest importance.
    """
    use_wide_vectors()
    scale, dice, top = 1 / threshold, 2.0**31 / share, 0
    for row in range(len(squares)):
        weight = weights[row] if len(weights) else 1.0
        importance = weight * np.sqrt(squares[row])
        top = max(top, float_bits(importance))  # an integer maximum vectorises
        squares[row] = min(max(importance * scale, least), share) if weight > 0 else 0.0
    for row in range(len(squares)):
        kept[row] = np.int32(mix32(mix32(row) ^ seed) >> 1) < squares[row] * dice
    count, zeros = 0, address_of(kept) + len(squares) + 64
    for first in range(0, len(squares), 64):
        bits = differing_bytes(address_of(kept) + first, zeros)
        while bits:
            place = np.uint64(first + lowest_bit(bits))
            chosen[count], squares[count] = place, squares[place]
            count, bits = count + 1, bits & (bits - 1)
    return count, bits_float(top)


@kernel
def tally_slab(
    codes: Array, offsets: Array, code_bytes: Array, chosen: Array, starts: Array, counts: Array
) -> None:
    """Count the codes of a slab's chosen rows. A column's entries in `counts` go from its start.

    The rows of `counts` are zeros to work in, the total, and the most that any slab has had.
    """
    for column in range(len(offsets)):
        source, width = address_of(codes) + offsets[column], code_bytes[column]
        for folding in (False, True):
            for row in chosen:
                at = source + row * width
                entry = starts[column] + (load16(at) if width == 2 else load8(at))
                if folding:
                    counts[1, entry] += counts[0, entry]
                    counts[2, entry] = max(counts[2, entry], counts[0, entry])
                counts[0, entry] = 0 if folding else counts[0, entry] + 1
