"""Turn gradients and hessians into the integers that histograms add.

Rounding is without bias, by a hash of the row. A limb is a signed 16-bit gradient above an
unsigned 16-bit hessian.
"""

import numpy as np

from ootrain.kernels.intrinsics import bits_float, float_bits, mix32, use_wide_vectors
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray

# Rows that stay in the first-level cache from one loop to the next.
_BLOCK_ROWS = 1024


@helper
def _weigh(values: Array, weights: Array, magnitudes: Array) -> None:
    """The maximum and the sum are taken as integers, which no vector width can change."""
    use_wide_vectors()
    for row in range(len(weights)):
        values[row] *= weights[row]
    top = 0
    for row in range(len(values)):
        top = max(top, float_bits(values[row]) & 0x7FFFFFFFFFFFFFFF)
    scale, total = 2.0**30 / max(bits_float(top), 1e-290), np.int64(len(values))
    for row in range(len(values)):
        total += np.int32(abs(values[row]) * scale)
    magnitudes[0] = bits_float(max(top, float_bits(magnitudes[0])))
    magnitudes[1] += total / scale


@helper
def _round(
    gradients: Array, hessians: Array, scales: Array, seed: int, limbs: Array, totals: Array
) -> None:
    use_wide_vectors()
    gradient_scale, hessian_scale = scales[0], scales[1]
    gradient_total = hessian_total = np.int32(0)
    for row in range(len(gradients)):
        noise = mix32(seed + row)
        # The offset keeps the number positive, so that truncating it rounds down.
        gradient = gradients[row] * gradient_scale + (np.int32(noise >> 16) * 2.0**-16 + 32768)
        hessian = hessians[row] * hessian_scale + np.int32(noise & 0xFFFF) * 2.0**-16
        whole_gradient, whole_hessian = np.int32(np.int32(gradient) - 32768), np.int32(hessian)
        limbs[row] = (whole_gradient << 16) | whole_hessian
        gradient_total = np.int32(gradient_total + whole_gradient)
        hessian_total = np.int32(hessian_total + whole_hessian)
    totals[0] += gradient_total
    totals[1] += hessian_total


@kernel
def quantize(
    gradients: Array,
    hessians: Array,
    weights: Array,
    scales: Array,
    seed: int,
    limbs: Array,
    magnitudes: Array,
    totals: Array,
) -> None:
    """Multiply by the weights, if any, and write numbers of one limb.

    For gradients and then hessians, `magnitudes` takes the largest and a bound on their sum, and
    `totals` the sum of the integers.
    """
    for first in range(0, len(gradients), _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        _weigh(gradients[block], weights[block], magnitudes[0])
        _weigh(hessians[block], weights[block], magnitudes[1])
        _round(gradients[block], hessians[block], scales, seed + first, limbs[block], totals)


@kernel
def quantize_finely(
    gradients: Array,
    hessians: Array,
    scales: Array,
    seed: int,
    limb: int,
    limbs: Array,
    totals: Array,
) -> None:
    """Write one of several limbs of values that are already weighted, and set `totals`."""
    gradient_scale, hessian_scale = scales[0], scales[1]
    gradient_total = hessian_total = np.int64(0)
    for row in range(len(gradients)):
        noise = mix32(seed + row)
        gradient = np.int64(np.floor(gradients[row] * gradient_scale + (noise >> 16) * 2.0**-16))
        hessian = np.int64(np.floor(hessians[row] * hessian_scale + (noise & 0xFFFF) * 2.0**-16))
        # Adding half of every limb's range, and taking it off again, gives signed digits.
        digit = (((gradient + 0x8000_8000_8000) >> (16 * limb)) & 0xFFFF) ^ 0x8000
        limbs[row] = (digit << 16) | ((hessian >> (16 * limb)) & 0xFFFF)
        gradient_total += gradient
        hessian_total += hessian
    totals[0], totals[1] = gradient_total, hessian_total
