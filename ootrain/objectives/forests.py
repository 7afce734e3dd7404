"""What a forest of classes fits: each tree gives the share of a class, by least squares.

For two classes that chooses the same splits as Gini impurity. The raw score is the mean of the
trees, which is already a probability.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ootrain.objectives.base import Objective
from ootrain.objectives.classes import Binary, Multiclass
from ootrain.objectives.links import logarithms
from ootrain.objectives.numbers import Regression
from ootrain.schema import Column

# Trees can all agree that a class is impossible, and its logarithm must stay finite.
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class BinaryForest(Binary):
    name = "binary_forest"
    largest_step = 0.0

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        super().base_scores(means, column)  # refuses a single class
        positive = means[0] * self.scale_pos_weight
        return [positive / (positive + (1 - means[0]))]

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        Regression().gradients(scores, targets, output, gradients, hessians)
        self.weigh_classes(targets, gradients, hessians)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        Regression().losses(scores, targets, losses)
        self.weigh_classes(targets, losses)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return raw.clip(0, 1)

    def logits(self, raw: np.ndarray) -> np.ndarray:
        shares = raw.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return logarithms(shares / (1 - shares))


@dataclass(frozen=True)
class MulticlassForest(Multiclass):
    """Each class has its own trees, against the rest, so the shares are scaled to sum to 1."""

    name = "multiclass_forest"
    largest_step = 0.0

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        super().base_scores(means, column)  # refuses a single class
        return list(means)

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        Regression().gradients(scores[output:], targets == output, 0, gradients, hessians)

    def each_output(
        self, scores: np.ndarray, targets: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
    ) -> Iterator[int]:
        return Objective.each_output(self, scores, targets, gradients, hessians)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        errors = scores - (targets == np.arange(self.outputs)[:, None])
        losses[:] = np.square(errors).sum(axis=0) / 2

    def predict(self, raw: np.ndarray) -> np.ndarray:
        shares = np.maximum(raw, _LEAST_PROBABILITY)
        return np.divide(shares, shares.sum(axis=0), out=shares)

    def logits(self, raw: np.ndarray) -> np.ndarray:
        return logarithms(np.maximum(raw, _LEAST_PROBABILITY))


def for_forest(objective: Objective) -> Objective | None:
    """The objective that a forest fits in place of this one, if it has one."""
    if isinstance(objective, Binary):
        return BinaryForest(objective.classes, objective.scale_pos_weight)
    if isinstance(objective, Multiclass):
        return MulticlassForest(objective.classes)
    return objective if isinstance(objective, Regression) else None
