"""Metrics that are a weighted mean of one term for each row."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import ClassVar

import numpy as np

from ootrain.kernels import metrics as kernels
from ootrain.metrics.base import Metric, Scored
from ootrain.objectives.base import Objective
from ootrain.objectives.classes import Multiclass


class _Mean(Metric):
    def finish(self, total: np.ndarray) -> float:
        return float(total[0] / total[1]) if total[1] > 0 else math.nan

    @staticmethod
    def _sums(
        kernel: Callable[..., None], scored: Scored, values: np.ndarray, *more: bool
    ) -> np.ndarray:
        """The sum of the weighted terms, and the sum of the weights."""
        work = np.zeros((3, kernels.LANES))
        kernel(*scored.for_kernel(values), work, *more)
        return work[kernels.TOTALS :].cumsum(axis=1)[:, -1].copy()  # adds in a fixed order

    def _loss_sums(self, objective: Objective, scored: Scored, raw: np.ndarray) -> np.ndarray:
        losses = np.empty(len(scored.labels))
        objective.losses(np.ascontiguousarray(raw), np.ascontiguousarray(scored.labels), losses)
        return self._sums(kernels.sum_values, scored, losses)


class LogLoss(_Mean):
    name = "logloss"
    aliases = ("binary_logloss", "multi_logloss", "log_loss", "cross_entropy", "xentropy")
    tasks = ("binary", "multiclass", "share")

    def summarize(self, scored: Scored) -> np.ndarray:
        logits = self.objective.logits(scored.raw)
        if self.objective.task == "multiclass":
            return self._loss_sums(Multiclass(()), scored, logits)
        return self._sums(kernels.sum_log_loss, scored, logits)


class Accuracy(_Mean):
    name = "accuracy"
    higher_is_better = True
    tasks = ("binary", "multiclass")

    def summarize(self, scored: Scored) -> np.ndarray:
        if self.objective.task == "multiclass":
            return self._sums(kernels.sum_values, scored, scored.raw.argmax(0) == scored.labels)
        return self._sums(kernels.sum_hits, scored, self.objective.logits(scored.raw))


class MeanSquaredError(_Mean):
    name = "mse"
    aliases: ClassVar[tuple[str, ...]] = ("l2", "mean_squared_error")

    def summarize(self, scored: Scored) -> np.ndarray:
        return self._sums(kernels.sum_errors, scored, self.objective.predict(scored.raw), True)


class RootMeanSquaredError(MeanSquaredError):
    name = "rmse"
    aliases = ("l2_root", "root_mean_squared_error")

    def finish(self, total: np.ndarray) -> float:
        return math.sqrt(super().finish(total))


class MeanAbsoluteError(_Mean):
    name = "mae"
    aliases = ("l1", "mean_absolute_error")

    def summarize(self, scored: Scored) -> np.ndarray:
        return self._sums(kernels.sum_errors, scored, self.objective.predict(scored.raw), False)


class MeanAbsolutePercentageError(_Mean):
    """A fraction, not a percentage. As in scikit-learn, a label of 0 makes it enormous."""

    name = "mape"
    aliases = ("mean_absolute_percentage_error",)
    tasks = ("number", "share")

    def summarize(self, scored: Scored) -> np.ndarray:
        errors = np.abs(self.objective.predict(scored.raw)[0] - scored.labels)
        errors /= np.maximum(np.abs(scored.labels), np.finfo(np.float64).eps)
        return self._sums(kernels.sum_values, scored, errors)


class _OwnLoss(_Mean):
    """The loss of the objective whose name the metric's starts with."""

    factor: ClassVar[float] = 1.0

    @classmethod
    def suits(cls, objective: Objective) -> bool:
        return cls.name.partition("_")[0] == objective.name

    def summarize(self, scored: Scored) -> np.ndarray:
        return self._loss_sums(self.objective, scored, scored.raw)

    def finish(self, total: np.ndarray) -> float:
        return self.factor * super().finish(total)


class HuberLoss(_OwnLoss):
    name = "huber"


class PinballLoss(_OwnLoss):
    name = "quantile"
    aliases = ("pinball",)


class PoissonDeviance(_OwnLoss):
    name = "poisson_deviance"
    aliases = ("poisson",)
    factor = 2.0


class GammaDeviance(_OwnLoss):
    name = "gamma_deviance"
    aliases = ("gamma",)
    factor = 2.0


class TweedieDeviance(_OwnLoss):
    name = "tweedie_deviance"
    aliases = ("tweedie",)
    factor = 2.0


class ExplainedShare(Metric):
    """R². The labels' sums are exact fractions, so labels far from 0 do not cancel."""

    name = "r2"
    higher_is_better = True

    def summarize(self, scored: Scored) -> np.ndarray:
        weights, labels = scored.weights_or_ones(), scored.labels
        errors = (weights * np.square(self.objective.predict(scored.raw)[0] - labels)).sum()
        origin = labels[weights.argmax()] if len(labels) else 0.0
        deviations = labels - origin
        sums = (weights.sum(), (weights * deviations).sum(), (weights * deviations**2).sum())
        shift, weight, first, second = map(Fraction, (origin, *sums))
        squares = second + shift * (2 * first + shift * weight)
        return np.array([float(errors), weight, first + shift * weight, squares], object)

    def finish(self, total: np.ndarray) -> float:
        errors, weight, first, squares = total
        spread = float(squares - first**2 / weight) if weight else 0.0
        return 1 - errors / spread if spread > 0 else math.nan
