"""What every metric takes and offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ootrain.objectives.base import Objective, Task
from ootrain.runtime import Runtime

_UNWEIGHTED = np.empty(0)


@dataclass(frozen=True)
class Scored:
    """A run of labelled rows. Labels are the objective's targets."""

    raw: np.ndarray  # [outputs, rows]
    labels: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def for_kernel(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One value for each row, the labels and the weights, in the one form that kernels take."""
        weights = _UNWEIGHTED if self.weights is None else _plain(self.weights)
        return _plain(values).reshape(-1), _plain(self.labels), weights

    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self.labels)) if self.weights is None else self.weights


def _plain(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float64)


class Metric(ABC):
    name: str
    aliases: ClassVar[tuple[str, ...]] = ()  # LightGBM's names for it
    higher_is_better: ClassVar[bool] = False
    tasks: ClassVar[tuple[Task, ...]] = ("number", "share", "binary")
    # Its summaries are of whole queries, so only a tally can take rows as they come.
    takes_queries: ClassVar[bool] = False

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    @classmethod
    def suits(cls, objective: Objective) -> bool:
        return objective.task in cls.tasks

    @abstractmethod
    def summarize(self, scored: Scored) -> np.ndarray:
        """Sums that add up across runs of rows. Any thread may call this."""

    @abstractmethod
    def finish(self, total: np.ndarray) -> float:
        """The metric of the summed summaries; NaN where it has no meaning, as with no rows."""

    def tally(self, runtime: Runtime, scratch: Path) -> "Tally":
        """Start an exact account, for which a metric may use the budget and a scratch folder."""
        return Tally(self)


class Tally:
    """A running total. Any thread may `prepare` rows; one thread `add`s them, in row order."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._total = metric.summarize(Scored(np.empty((metric.objective.outputs, 0)), np.empty(0)))

    def prepare(self, scored: Scored) -> Any:
        return self._metric.summarize(scored)

    def add(self, prepared: Any) -> None:
        self._total = self._total + prepared

    def finish(self) -> float:
        return self._metric.finish(self._total)

    def close(self) -> None:
        """Let go of any scratch file."""
