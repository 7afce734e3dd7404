"""Random choices of rows. Each is a hash of the row, so no order of work can change it."""

import numpy as np

from ootrain.kernels.intrinsics import mix32, use_wide_vectors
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
    squares: Array, weights: Array, threshold: float, least: float, seed: int, chosen: Array
) -> int:
    """Keep rows in proportion to weight times the root of `squares`, and return how many.

    `squares` is replaced by the probabilities, which lie from `least` to 1, or are 0 for a row of
    no weight.
    """
    use_wide_vectors()
    scale = 1 / threshold
    for row in range(len(squares)):
        weight = weights[row] if len(weights) else 1.0
        probability = min(max(weight * np.sqrt(squares[row]) * scale, least), 1.0)
        squares[row] = probability if weight > 0 else 0.0
    count = 0
    for row in range(len(squares)):
        chosen[count] = row
        count += np.int32(mix32(mix32(row) ^ seed) >> 1) < squares[row] * 2.0**31
    return count
