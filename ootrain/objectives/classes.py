"""Objectives for a label that names a class."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ootrain.errors import OotrainError, UsageError
from ootrain.objectives.base import Averages, Labels, Objective
from ootrain.options import LearnerOptions
from ootrain.schema import Column

_POSITIVE_WORDS = {"true", "y", "yes"}


def class_name(label: float, column: Column) -> str:
    """A stored label as the user spells it."""
    if column.categorical:
        return column.levels[int(label)]
    if column.value_type == "boolean":
        return "true" if label else "false"
    return repr(float(label) + 0.0).removesuffix(".0")


def _stored_label(name: str, column: Column) -> float:
    """The inverse of `class_name`; NaN for a class that the column cannot hold."""
    if column.categorical:
        return column.levels.index(name) if name in column.levels else math.nan
    try:
        return float({"true": "1", "false": "0"}.get(name.lower(), name))
    except ValueError:
        return math.nan


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")


def _positive_class(names: list[str], column: Column, asked: str | None) -> str:
    if asked is not None:
        for name in names:
            if _stored_label(asked, column) == _stored_label(name, column):
                return name
        raise UsageError(
            f"--positive-class {asked!r} is not a value of the label {column.name!r}, "
            f"which holds {_listed(names)}."
        )
    if not column.categorical:
        return names[1]
    positive = [name for name in names if name.lower() in _POSITIVE_WORDS]
    if len(positive) != 1:
        raise UsageError(
            f"The label {column.name!r} holds {_listed(names)}. Say which of them the model "
            "should give the probability of, with --positive-class."
        )
    return positive[0]


@dataclass(frozen=True)
class Binary(Objective):
    name = "binary"
    default_metrics = ("logloss", "auc", "accuracy")
    largest_step = 0.5

    classes: tuple[str, ...]  # the negative class, then the positive

    def __str__(self) -> str:
        return f"binary, with the positive class {self.classes[1]!r}"

    @classmethod
    def for_labels(cls, labels: Labels, learner: LearnerOptions) -> Self:
        column = labels.column
        shown = labels.distinct or (labels.minimum, labels.maximum)
        names = [class_name(label, column) for label in shown]
        if len(names) == 1:
            raise OotrainError(
                f"The label {column.name!r} has one class only, {names[0]!r}, so there is "
                "nothing to learn. Add rows of another class, or choose another --label."
            )
        if labels.distinct is None or len(names) != 2:
            raise OotrainError(
                f"The objective binary needs two classes, and the label {column.name!r} has more: "
                f"{_listed(names)}. Choose another --objective, or correct the labels."
            )
        positive = _positive_class(names, column, learner.positive_class)
        return cls(tuple(sorted(names, key=lambda name: name == positive)))

    def targets(self, labels: np.ndarray, column: Column) -> np.ndarray:
        negative, positive = (labels == _stored_label(name, column) for name in self.classes)
        targets, others = positive.astype(np.float64), ~(negative | positive)
        if others.any():
            for label in labels[others & ~np.isnan(labels)][:1]:
                raise OotrainError(
                    f"The label {column.name!r} has the value {class_name(label, column)!r}, and "
                    f"the model's classes are {_listed(list(self.classes))}. Correct or blank it."
                )
            targets[others] = np.nan
        return targets

    def base_scores(self, averages: Averages, column: Column) -> list[float]:
        share = averages.target
        if not 0 < share < 1:
            raise OotrainError(
                f"The rows left for training have one class only in the label {column.name!r}: "
                f"{self.classes[round(share)]!r}. Train on more rows, or hold fewer out."
            )
        # Rounding hides the last digits, in which maths libraries differ.
        return [round(math.log(share / (1 - share)), 10) - averages.offset]

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        from ootrain.kernels.losses import logistic_gradients

        logistic_gradients(scores[0], targets, gradients, hessians)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        from ootrain.kernels.losses import logistic_losses

        logistic_losses(scores[0], targets, losses)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(np.minimum(-raw, 709)))
