"""What training and scoring need to know of a loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ootrain.options import LearnerOptions
from ootrain.schema import Column

# What is predicted, which decides the metrics that apply. A share lies from 0 to 1.
Task = Literal["number", "share", "binary", "multiclass", "rank"]
# The learner options that belong to some objectives only, as fields of the same names.
OBJECTIVE_OPTIONS = ("alpha", "tweedie_variance_power", "scale_pos_weight")
# After shrinkage. A Newton step through a link function is enormous where the hessian is small.
LARGEST_LINKED_STEP = 0.5


@dataclass(frozen=True)
class Labels:
    """The labels of a store, as stored. `distinct` is None when there are very many."""

    column: Column
    minimum: float
    maximum: float
    distinct: Sequence[float] | None


@dataclass(frozen=True)
class Refit:
    """Each leaf is moved to within `slack` of this quantile of its rows' residuals."""

    quantile: float
    slack: float = 0.0


@dataclass(frozen=True)
class Objective(ABC):
    """A loss. Its fields are saved in the model. Scores are arrays of `[outputs, rows]`."""

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()  # LightGBM's other names for it
    task: ClassVar[Task] = "number"
    default_metrics: ClassVar[tuple[str, ...]]
    # The default bounds on a leaf's value: after shrinkage (or 0 for none), and before it.
    largest_step: ClassVar[float] = 0.0
    largest_newton_step: ClassVar[float] = math.inf

    @classmethod
    @abstractmethod
    def for_labels(cls, labels: Labels, learner: LearnerOptions) -> Self:
        """The objective for these labels, or an error that names one that does not suit it."""

    @classmethod
    def given_options(cls, learner: LearnerOptions) -> dict[str, Any]:
        own = (field.name for field in fields(cls) if field.name in OBJECTIVE_OPTIONS)
        return {name: getattr(learner, name) for name in own if getattr(learner, name) is not None}

    def __str__(self) -> str:
        return self.name

    @property
    def outputs(self) -> int:
        return 1

    @property
    def refit(self) -> Refit | None:
        """For a loss whose gradients say which way a leaf should go, but not how far."""
        return None

    @abstractmethod
    def targets(self, labels: np.ndarray, column: Column) -> np.ndarray:
        """Stored labels as the numbers that the loss takes. Blanks stay NaN."""

    def base_terms(self, targets: np.ndarray, offsets: np.ndarray | None) -> Iterator[np.ndarray]:
        """Values for each row, whose weighted means over the training rows `base_scores` takes."""
        yield targets
        yield np.zeros(len(targets)) if offsets is None else offsets

    @abstractmethod
    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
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

    def each_output(
        self, scores: np.ndarray, targets: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
    ) -> Iterator[int]:
        """As `gradients`, for each output in turn, doing only once what they have in common."""
        for output in range(self.outputs):
            self.gradients(scores, targets, output, gradients, hessians)
            yield output

    @abstractmethod
    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        """Fill in the loss that `gradients` differentiates."""

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def logits(self, raw: np.ndarray) -> np.ndarray:
        """For classes and shares: scores whose sigmoid or softmax is the prediction."""
        return raw
