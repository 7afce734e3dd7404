"""Objectives for counts and amounts. The score is the logarithm of the prediction."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ootrain.objectives.base import LARGEST_LINKED_STEP
from ootrain.objectives.links import exponentials, steady_log
from ootrain.objectives.numbers import LARGEST_LABEL, Numeric
from ootrain.schema import Column


class _Amount(Numeric):
    largest_step = LARGEST_LINKED_STEP
    label_range = (0.0, LARGEST_LABEL)
    label_words = f"numbers from 0 to {LARGEST_LABEL:g}"
    damping: ClassVar[float] = 1.0  # multiplies the hessian

    @property
    @abstractmethod
    def power(self) -> float:
        """The label's variance goes as this power of its mean."""

    def base_terms(self, targets: np.ndarray, offsets: np.ndarray | None) -> Iterator[np.ndarray]:
        """The ratio of their means makes the gradients sum to 0."""
        offsets = np.zeros(len(targets)) if offsets is None else offsets
        yield targets * exponentials((1 - self.power) * offsets)
        yield exponentials((2 - self.power) * offsets)

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        observed, expected = means
        if not observed > 0:
            raise self._nothing_to_learn(column, 0)
        return [steady_log(observed) - steady_log(expected)]

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        from ootrain.kernels.losses import tweedie_gradients

        tweedie_gradients(scores[0], targets, self.power, self.damping, gradients, hessians)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        from ootrain.kernels.losses import tweedie_losses

        tweedie_losses(scores[0], targets, self.power, losses)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(raw, 709))


@dataclass(frozen=True)
class Poisson(_Amount):
    name = "poisson"
    default_metrics = ("poisson_deviance", "rmse")
    damping = 2.0137527074704766  # e to the 0.7, LightGBM's default poisson_max_delta_step

    @property
    def power(self) -> float:
        return 1.0


@dataclass(frozen=True)
class Gamma(_Amount):
    name = "gamma"
    default_metrics = ("gamma_deviance", "rmse")
    label_range = (1 / LARGEST_LABEL, LARGEST_LABEL)
    label_words = f"numbers above 0 (tweedie takes 0 too), up to {LARGEST_LABEL:g}"

    @property
    def power(self) -> float:
        return 2.0


@dataclass(frozen=True)
class Tweedie(_Amount):
    name = "tweedie"
    default_metrics = ("tweedie_deviance", "rmse")
    # Leaves around a few huge amounts ask for more. On claims this bound cut the deviance by 3%.
    largest_newton_step = 1.0

    tweedie_variance_power: float = 1.5

    @property
    def power(self) -> float:
        return float(self.tweedie_variance_power)
