"""Objectives for a numeric label, whose score is the prediction or its log odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ootrain.errors import OotrainError, UsageError
from ootrain.objectives.base import Labels, Objective, Refit
from ootrain.objectives.links import LogisticLoss, log_odds
from ootrain.options import LearnerOptions
from ootrain.schema import Column

# Sums of squares of larger labels could overflow.
LARGEST_LABEL = 1e100
# A slope at which any error that matters reaches the gradient's bound.
_STEP = 1e200


class Numeric(Objective):
    label_range: ClassVar[tuple[float, float]] = (-LARGEST_LABEL, LARGEST_LABEL)
    label_words: ClassVar[str] = f"up to ±{LARGEST_LABEL:g}"

    @classmethod
    def for_labels(cls, labels: Labels, learner: LearnerOptions) -> Self:
        objective = cls(**cls.given_options(learner))
        objective.targets(np.array([labels.minimum, labels.maximum]), labels.column)
        return objective

    def targets(self, labels: np.ndarray, column: Column) -> np.ndarray:
        if column.categorical:
            raise OotrainError(
                f"The label {column.name!r} holds text, such as {column.levels[0]!r}, and the "
                f"objective {self.name} needs numbers. Choose another --objective or --label."
            )
        for label in labels[self._unsuitable(labels)][:1]:
            raise OotrainError(
                f"The label {column.name!r} has the value {label:.15g}, and the objective "
                f"{self.name} takes {self.label_words}. Correct or blank such labels."
            )
        return labels

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        target, offset = means
        return [target - offset]

    def _unsuitable(self, labels: np.ndarray) -> np.ndarray:
        return (labels < self.label_range[0]) | (labels > self.label_range[1])

    def _nothing_to_learn(self, column: Column, label: int) -> OotrainError:
        return OotrainError(
            f"The label {column.name!r} is {label} in every training row, so the objective "
            f"{self.name} has nothing to learn. Train on more rows, or choose another --label."
        )


@dataclass(frozen=True)
class Regression(Numeric):
    name = "regression"
    aliases = (
        "l2",
        "l2_root",
        "mse",
        "rmse",
        "regression_l2",
        "mean_squared_error",
        "root_mean_squared_error",
    )
    default_metrics = ("rmse", "mae")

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


class _Robust(Numeric):
    """The gradient is bounded. Every hessian is taken to be 1, and the leaves are refitted."""

    def _clipping(self) -> tuple[float, float, float]:
        """The gradient's slope against the error, and its lowest and highest value."""
        return _STEP, -1.0, 1.0

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        from ootrain.kernels.losses import clipped_gradients

        clipped_gradients(scores[0], targets, *self._clipping(), gradients)
        hessians.fill(1)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        from ootrain.kernels.losses import clipped_gradients

        clipping = self._clipping()
        clipped_gradients(scores[0], targets, *clipping, losses)
        losses *= scores[0] - targets - losses / (2 * clipping[0])


@dataclass(frozen=True)
class AbsoluteError(_Robust):
    name = "l1"
    aliases = ("mae", "regression_l1", "mean_absolute_error")
    default_metrics = ("mae", "rmse")

    @property
    def refit(self) -> Refit:
        return Refit(0.5)


@dataclass(frozen=True)
class Huber(_Robust):
    name = "huber"
    default_metrics = ("huber", "mae", "rmse")

    alpha: float = 0.9

    @property
    def refit(self) -> Refit:
        """The best value lies within `alpha` of the median. A plain step is never longer than
        `alpha`, so on labels such as prices it would get nowhere."""
        return Refit(0.5, self.alpha)

    def _clipping(self) -> tuple[float, float, float]:
        return 1.0, -self.alpha, self.alpha


@dataclass(frozen=True)
class Quantile(_Robust):
    name = "quantile"
    default_metrics = ("quantile", "mae")

    alpha: float = 0.9

    def __post_init__(self) -> None:
        if not self.alpha < 1:
            raise UsageError(f"For quantile, --alpha must be below 1, not {self.alpha:g}.")

    @property
    def refit(self) -> Refit:
        return Refit(self.alpha)

    def _clipping(self) -> tuple[float, float, float]:
        return _STEP, -self.alpha, 1 - self.alpha


@dataclass(frozen=True)
class CrossEntropy(LogisticLoss, Numeric):
    name = "cross_entropy"
    aliases = ("xentropy",)
    task = "share"
    default_metrics = ("logloss", "rmse")
    label_range = (0.0, 1.0)
    label_words = "numbers from 0 to 1"

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        share, offset = means
        if not 0 < share < 1:
            raise self._nothing_to_learn(column, round(share))
        return [log_odds(share) - offset]
