"""Logarithms and exponentials that are the same on every machine, and the logistic loss."""

import math

import numpy as np

from ootrain.objectives.base import LARGEST_LINKED_STEP, Objective


def steady_log(value: float) -> float:
    """Rounding hides the last digits, in which maths libraries differ."""
    return round(math.log(value), 10)


def log_odds(share: float) -> float:
    return steady_log(share / (1 - share))


def logarithms(values: np.ndarray) -> np.ndarray:
    from ootrain.kernels.losses import add_logarithms

    found = np.zeros(values.shape)
    add_logarithms(np.ascontiguousarray(values).reshape(-1), found.reshape(-1))
    return found


def exponentials(values: np.ndarray) -> np.ndarray:
    from ootrain.kernels.losses import add_exponentials

    found = np.zeros(len(values))
    add_exponentials(values, np.zeros(len(values)), found)
    return found


class LogisticLoss(Objective):
    """Targets lie from 0 to 1, and the score is their log odds."""

    largest_step = LARGEST_LINKED_STEP

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        from ootrain.kernels.losses import logistic_gradients

        logistic_gradients(scores[0], targets, gradients, hessians)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        from ootrain.kernels.losses import logistic_losses

        logistic_losses(scores[0], targets, losses)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(np.minimum(-raw, 709)))
