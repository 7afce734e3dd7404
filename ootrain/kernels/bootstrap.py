"""Drawing rows with replacement, as a count for each row."""

import numpy as np

from ootrain.kernels.intrinsics import mix32
from ootrain.kernels.jit import kernel

# The chance that a Poisson count of mean 1 is at most 0, 1, 2 and so on, in 31 bits.
_LIMITS = tuple(
    int(chance * 2**31)
    for chance in (0.367879, 0.735759, 0.919699, 0.981012, 0.996340, 0.999406, 0.999917)
)


@kernel
def bootstrap(seed: int, gradients: np.ndarray, hessians: np.ndarray) -> None:
    """Multiply each row's derivatives by the times that it is drawn."""
    for row in range(len(gradients)):
        draw, count = np.int64(mix32(mix32(row) ^ seed) >> 1), 0.0
        for limit in _LIMITS:
            count += 1.0 if draw >= limit else 0.0
        gradients[row] *= count
        hessians[row] *= count
