"""Metrics that are a weighted mean of one term for each row."""

import math
from collections.abc import Callable

import numpy as np

from ootrain.kernels import metrics as kernels
from ootrain.metrics.base import Metric, Scored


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


class LogLoss(_Mean):
    name = "logloss"
    aliases = ("binary_logloss", "log_loss")
    objectives = ("binary",)

    def summarize(self, scored: Scored) -> np.ndarray:
        return self._sums(kernels.sum_log_loss, scored, scored.raw)


class Accuracy(_Mean):
    name = "accuracy"
    higher_is_better = True
    objectives = ("binary",)

    def summarize(self, scored: Scored) -> np.ndarray:
        return self._sums(kernels.sum_hits, scored, scored.raw)


class RootMeanSquaredError(_Mean):
    name = "rmse"
    aliases = ("l2_root", "root_mean_squared_error")

    def summarize(self, scored: Scored) -> np.ndarray:
        return self._sums(kernels.sum_errors, scored, self.objective.predict(scored.raw), True)

    def finish(self, total: np.ndarray) -> float:
        return math.sqrt(super().finish(total))


class MeanAbsoluteError(_Mean):
    name = "mae"
    aliases = ("l1", "mean_absolute_error")

    def summarize(self, scored: Scored) -> np.ndarray:
        return self._sums(kernels.sum_errors, scored, self.objective.predict(scored.raw), False)
