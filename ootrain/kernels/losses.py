"""Each objective's gradients, hessians and loss, row by row and before weighting."""

import numpy as np

from ootrain.kernels.intrinsics import exp, log, log1p, use_wide_vectors
from ootrain.kernels.jit import kernel

Array = np.ndarray


@kernel
def logistic_gradients(scores: Array, labels: Array, gradients: Array, hessians: Array) -> None:
    use_wide_vectors()
    for row in range(len(scores)):
        odds = exp(-abs(scores[row]))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        gradients[row] = (1 - labels[row]) - rarer if scores[row] > 0 else rarer - labels[row]
        hessians[row] = rarer * likelier


@kernel
def logistic_losses(scores: Array, labels: Array, losses: Array) -> None:
    use_wide_vectors()
    for row in range(len(scores)):
        score = scores[row]
        losses[row] = (max(score, 0.0) - score * labels[row]) + log1p(exp(-abs(score)))


@kernel
def add_logarithms(values: Array, scores: Array) -> None:
    for row in range(len(scores)):
        scores[row] += log(values[row])


@kernel
def add_exponentials(values: Array, shifts: Array, totals: Array) -> None:
    use_wide_vectors()
    for row in range(len(totals)):
        totals[row] += exp(values[row] - shifts[row])


@kernel
def softmax_gradients(
    scores: Array,
    highest: Array,
    totals: Array,
    labels: Array,
    label: float,
    damping: float,
    gradients: Array,
    hessians: Array,
) -> None:
    """For one class. `totals` has the sums over the classes of exp(score - highest)."""
    use_wide_vectors()
    for row in range(len(scores)):
        probability = exp(scores[row] - highest[row]) / totals[row]
        gradients[row] = probability - (1.0 if labels[row] == label else 0.0)
        hessians[row] = damping * probability * (1 - probability)


@kernel
def tweedie_gradients(
    scores: Array, labels: Array, power: float, damping: float, gradients: Array, hessians: Array
) -> None:
    """A power of 1 is Poisson's loss, and 2 is the gamma loss."""
    use_wide_vectors()
    for row in range(len(scores)):
        observed = labels[row] * exp((1 - power) * scores[row])
        expected = exp((2 - power) * scores[row])
        gradients[row] = expected - observed
        hessians[row] = damping * ((power - 1) * observed + (2 - power) * expected)


@kernel
def tweedie_losses(scores: Array, labels: Array, power: float, losses: Array) -> None:
    """Half the deviance, which is 0 for a perfect prediction."""
    use_wide_vectors()
    if power == 1:
        for row in range(len(scores)):
            excess = log(max(labels[row], 1e-300)) - scores[row]
            losses[row] = labels[row] * (excess - 1) + exp(scores[row])
    elif power == 2:
        for row in range(len(scores)):
            excess = log(max(labels[row], 1e-300)) - scores[row]
            losses[row] = (exp(excess) - 1) - excess
    else:
        first, second = 1 / (1 - power), 1 / (2 - power)
        for row in range(len(scores)):
            own = exp((1 - power) * log(max(labels[row], 1e-300)))
            observed = labels[row] * (own * second - exp((1 - power) * scores[row])) * first
            losses[row] = observed + exp((2 - power) * scores[row]) * second


@kernel
def clipped_gradients(
    scores: Array, labels: Array, slope: float, low: float, high: float, gradients: Array
) -> None:
    """The error times `slope`, kept from `low` to `high`. An enormous slope makes a step."""
    for row in range(len(scores)):
        gradients[row] = min(max((scores[row] - labels[row]) * slope, low), high)
