"""What training and scoring need to know of a loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ootrain.options import LearnerOptions
from ootrain.schema import Column


@dataclass(frozen=True)
class Labels:
    """The labels of a store, as stored. `distinct` is None when there are very many."""

    column: Column
    minimum: float
    maximum: float
    distinct: Sequence[float] | None


@dataclass(frozen=True)
class Averages:
    """Weighted means over the training rows."""

    target: float
    offset: float


@dataclass(frozen=True)
class Objective(ABC):
    """A loss. Its fields are saved in the model. Scores are arrays of `[outputs, rows]`."""

    name: ClassVar[str]
    default_metrics: ClassVar[tuple[str, ...]]
    # The largest leaf value by default, after shrinkage, or 0 for no bound. A Newton step through a
    # link function can be enormous where the hessian is small.
    largest_step: ClassVar[float] = 0.0

    @classmethod
    @abstractmethod
    def for_labels(cls, labels: Labels, learner: LearnerOptions) -> Self:
        """The objective for these labels, or an error that names one that does not suit it."""

    def __str__(self) -> str:
        return self.name

    @property
    def outputs(self) -> int:
        return 1

    @abstractmethod
    def targets(self, labels: np.ndarray, column: Column) -> np.ndarray:
        """Stored labels as the numbers that the loss takes. Blanks stay NaN."""

    @abstractmethod
    def base_scores(self, averages: Averages, column: Column) -> list[float]:
        """The constant that boosting starts from."""

    @abstractmethod
    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        """Fill in one output's derivatives, unweighted. They must not vary with the machine."""

    @abstractmethod
    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        """Fill in the loss that `gradients` differentiates."""

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return raw
