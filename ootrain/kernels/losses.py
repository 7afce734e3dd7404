"""Each objective's gradients, hessians and loss, row by row and before weighting."""

import numpy as np

from ootrain.kernels.intrinsics import exp, log, log1p
from ootrain.kernels.jit import kernel

Array = np.ndarray


@kernel
def logistic_gradients(scores: Array, labels: Array, gradients: Array, hessians: Array) -> None:
    for row in range(len(scores)):
        odds = exp(-abs(scores[row]))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        gradients[row] = (1 - labels[row]) - rarer if scores[row] > 0 else rarer - labels[row]
        hessians[row] = rarer * likelier


@kernel
def logistic_losses(scores: Array, labels: Array, losses: Array) -> None:
    for row in range(len(scores)):
        score = scores[row]
        losses[row] = (max(score, 0.0) - score * labels[row]) + log1p(exp(-abs(score)))


@kernel
def add_logarithms(values: Array, scores: Array) -> None:
    for row in range(len(scores)):
        scores[row] += log(values[row])
