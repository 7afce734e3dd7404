"""Which classes rows have and which they are given: the confusion matrix, and F1."""

import math
from typing import Any

import numpy as np

from ootrain.metrics.base import Metric, Scored
from ootrain.objectives.base import Objective
from ootrain.objectives.classes import Binary, Multiclass


def predicted_classes(objective: Objective, raw: np.ndarray) -> np.ndarray:
    """The position of each row's likeliest class. A tie goes to the earlier one."""
    if objective.task == "binary":
        return (objective.logits(raw)[0] > 0).astype(np.intp)
    return raw.argmax(axis=0)


def confusion_matrix(objective: Objective, scored: Scored) -> np.ndarray:
    """The weight of the rows at `[true class, predicted class]`."""
    count = max(objective.outputs, 2)
    cells = count * scored.labels.astype(np.intp) + predicted_classes(objective, scored.raw)
    return np.bincount(cells, scored.weights, count * count).reshape(count, count)


class Confusion:
    """Adds up the matrices of runs of rows."""

    def __init__(self, objective: Binary | Multiclass) -> None:
        self._objective = objective
        self._matrix = np.zeros((len(objective.classes),) * 2, np.int64)

    def prepare(self, scored: Scored) -> np.ndarray:
        return confusion_matrix(self._objective, scored)

    def add(self, prepared: np.ndarray) -> None:
        self._matrix = self._matrix + prepared

    def facts(self) -> dict[str, Any]:
        return {"classes": list(self._objective.classes), "matrix": self._matrix.tolist()}


class F1(Metric):
    """Of the positive class; for multiclass, the mean over the classes that are true or given."""

    name = "f1"
    higher_is_better = True
    tasks = ("binary", "multiclass")

    def summarize(self, scored: Scored) -> np.ndarray:
        matrix = confusion_matrix(self.objective, scored)
        return np.array([2 * matrix.diagonal(), matrix.sum(axis=0) + matrix.sum(axis=1)])

    def finish(self, total: np.ndarray) -> float:
        hits, sizes = total[:, 1:] if self.objective.task == "binary" else total
        present = sizes > 0
        return float((hits[present] / sizes[present]).mean()) if present.any() else math.nan
