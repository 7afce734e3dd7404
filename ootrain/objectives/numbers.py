"""Objectives for a numeric label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ootrain.errors import OotrainError
from ootrain.objectives.base import Averages, Labels, Objective
from ootrain.options import LearnerOptions
from ootrain.schema import Column

# Sums of squares of larger labels could overflow.
LARGEST_LABEL = 1e100


@dataclass(frozen=True)
class Regression(Objective):
    name = "regression"
    default_metrics = ("rmse", "mae")

    @classmethod
    def for_labels(cls, labels: Labels, learner: LearnerOptions) -> Self:
        objective = cls()
        objective.targets(np.array([labels.minimum, labels.maximum]), labels.column)
        return objective

    def targets(self, labels: np.ndarray, column: Column) -> np.ndarray:
        if column.categorical:
            raise OotrainError(
                f"The label {column.name!r} holds text, such as {column.levels[0]!r}, and the "
                f"objective {self.name} needs numbers. Choose another --objective or --label."
            )
        for label in labels[np.abs(labels) > LARGEST_LABEL][:1]:
            raise OotrainError(
                f"The label {column.name!r} has the value {label:g}, and the objective "
                f"{self.name} takes up to ±{LARGEST_LABEL:g}. Correct or blank such labels."
            )
        return labels

    def base_scores(self, averages: Averages, column: Column) -> list[float]:
        return [averages.target - averages.offset]

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        np.subtract(scores[0], targets, out=gradients)
        hessians.fill(1)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        np.square(np.subtract(scores[0], targets, out=losses), out=losses)
        losses *= 0.5
