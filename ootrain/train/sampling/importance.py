"""The chance that a sample keeps a row: minimal-variance sampling (Ibragimov and Gusev, 2019).

It is the row's weight times sqrt(gradient² + smoothing * hessian), over a threshold, and at most
1. A small pilot of rows sets the two constants.
"""

from dataclasses import dataclass

import numpy as np

from ootrain.kernels.draws import add_importance, draw_rows
from ootrain.objectives.base import Objective

PILOT_ROWS = 2**16
# Gradients move while a sample is in use, so a row that has none now still gets a fair chance.
_SMOOTHING = 0.5
_LEAST_OF_MEAN = 1 / 16
_LEAST_PROBABILITY = 2.0**-25
_THRESHOLD_STEPS = 12


@dataclass(frozen=True)
class Pilot:
    """Some rows, each of which stands for `counts` rows of the store."""

    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    counts: np.ndarray

    @classmethod
    def join(cls, parts: list["Pilot"]) -> "Pilot":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.ascontiguousarray(np.concatenate(field, axis=-1)) for field in fields))


@dataclass(frozen=True)
class Chances:
    smoothing: float
    threshold: float
    least: float

    @classmethod
    def for_sample(cls, objective: Objective, pilot: Pilot, rows: int) -> "Chances":
        """Chances that keep about `rows` rows."""
        gradients, hessians = np.empty((2, len(pilot.targets)))
        masses, magnitude, curvature = pilot.weights * pilot.counts, 0.0, 0.0
        for _ in objective.each_output(pilot.scores, pilot.targets, gradients, hessians):
            magnitude += float((masses * np.abs(gradients)).sum())
            curvature += float((masses * hessians).sum())
        mean_magnitude = magnitude / float(masses.sum())
        smoothing = _SMOOTHING * mean_magnitude * magnitude / curvature if curvature else 0.0
        sizes = pilot.weights * np.sqrt(_squares(objective, pilot.scores, pilot.targets, smoothing))
        least = max(_LEAST_OF_MEAN * rows / float(pilot.counts.sum()), _LEAST_PROBABILITY)
        threshold = float((sizes * pilot.counts).sum()) / rows
        if threshold < 1e-290:
            return cls(smoothing, 1.0, min(least / _LEAST_OF_MEAN, 1.0))
        for _ in range(_THRESHOLD_STEPS):
            threshold *= float((np.clip(sizes / threshold, least, 1) * pilot.counts).sum()) / rows
        return cls(smoothing, threshold, least)

    def draw(
        self,
        objective: Objective,
        scores: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        share: float,
        seed: int,
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """From a `share` of the store: the rows kept, their chances, and the largest importance.

        Rows of no weight are never kept.
        """
        squares = _squares(objective, scores, targets, self.smoothing)
        chosen, kept = np.empty(len(targets), np.int64), np.zeros(len(targets) + 128, np.uint8)
        weights = np.empty(0) if weights is None else weights
        limits = self.threshold, self.least, share
        count, largest = draw_rows(squares, weights, *limits, seed, kept, chosen)
        return chosen[:count], squares[:count], largest


def _squares(
    objective: Objective, scores: np.ndarray, targets: np.ndarray, smoothing: float
) -> np.ndarray:
    squares, (gradients, hessians) = np.zeros(len(targets)), np.empty((2, len(targets)))
    for _ in objective.each_output(scores, targets, gradients, hessians):
        add_importance(gradients, hessians, smoothing, squares)
    return squares
