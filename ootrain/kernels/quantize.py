"""Turn gradients and hessians into the integers that histograms add."""

import numpy as np

from ootrain.kernels.intrinsics import bits_float, float_bits, mix32, use_wide_vectors
from ootrain.kernels.jit import kernel

Array = np.ndarray


@kernel
def weigh(values: Array, weights: Array) -> tuple[float, float]:
    """Multiply by the weights, if any. Return the largest magnitude and the sum of magnitudes.

    Both are reduced as integers, which vectorises and cannot depend on the vector width.
    """
    use_wide_vectors()
    for row in range(len(weights)):
        values[row] *= weights[row]
    top = 0
    for row in range(len(values)):
        top = max(top, float_bits(values[row]) & 0x7FFFFFFFFFFFFFFF)
    largest = bits_float(top)
    scale, total = 2.0**30 / max(largest, 1e-290), 0
    for row in range(len(values)):
        total += np.int32(abs(values[row]) * scale)
    return largest, total / scale


@kernel
def quantize(
    gradients: Array, hessians: Array, scales: tuple[float, float], seed: int, limbs: Array
) -> tuple[int, int]:
    """Round without bias, by a hash of the row, into one limb. Return the integers' sums.

    A limb is a signed 16-bit gradient above an unsigned 16-bit hessian.
    """
    use_wide_vectors()
    gradient_total = hessian_total = 0
    for row in range(len(gradients)):
        noise = mix32(seed + row)
        # The offset keeps the number positive, so that truncating it rounds down.
        gradient = gradients[row] * scales[0] + (np.int32(noise >> 16) * 2.0**-16 + 32768)
        hessian = hessians[row] * scales[1] + np.int32(noise & 0xFFFF) * 2.0**-16
        whole_gradient, whole_hessian = np.int32(np.int32(gradient) - 32768), np.int32(hessian)
        limbs[row] = (whole_gradient << 16) | whole_hessian
        gradient_total += whole_gradient
        hessian_total += whole_hessian
    return gradient_total, hessian_total


@kernel
def quantize_finely(
    gradients: Array,
    hessians: Array,
    scales: tuple[float, float],
    seed: int,
    limb: int,
    limbs: Array,
) -> tuple[int, int]:
    """As `quantize`, for numbers of several limbs, of which this writes one."""
    gradient_total = hessian_total = 0
    for row in range(len(gradients)):
        noise = mix32(seed + row)
        gradient = np.int64(np.floor(gradients[row] * scales[0] + (noise >> 16) * 2.0**-16))
        hessian = np.int64(np.floor(hessians[row] * scales[1] + (noise & 0xFFFF) * 2.0**-16))
        # Adding half of every limb's range, and taking it off again, gives signed digits.
        digit = (((gradient + 0x8000_8000_8000) >> (16 * limb)) & 0xFFFF) ^ 0x8000
        limbs[row] = (digit << 16) | ((hessian >> (16 * limb)) & 0xFFFF)
        gradient_total += gradient
        hessian_total += hessian
    return gradient_total, hessian_total
