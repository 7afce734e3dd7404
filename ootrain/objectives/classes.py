"""Objectives for a label that names a class."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ootrain.errors import OotrainError, UsageError
from ootrain.objectives.base import LARGEST_LINKED_STEP, Labels, Objective
from ootrain.objectives.links import LogisticLoss, log_odds, steady_log
from ootrain.options import LearnerOptions
from ootrain.schema import Column

# A store lists its labels up to this many, and each class costs a tree in every iteration.
MOST_CLASSES = 1000
# Stands in for the share of a class that has no training rows.
_LEAST_SHARE = 1e-12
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


def positive_class(names: list[str], column: Column, asked: str | None) -> str:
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


def _class_names(labels: Labels) -> list[str]:
    """In the order of their stored labels. Of very many, only the first and the last."""
    shown = labels.distinct or (labels.minimum, labels.maximum)
    names = [class_name(label, labels.column) for label in shown]
    if len(names) == 1:
        raise OotrainError(
            f"The label {labels.column.name!r} has one class only, {names[0]!r}, so there is "
            "nothing to learn. Add rows of another class, or choose another --label."
        )
    return names


def _blank_others(
    targets: np.ndarray, others: np.ndarray, labels: np.ndarray, column: Column, known: list[str]
) -> np.ndarray:
    """`others` marks the rows of no known class, whose labels must be blank."""
    if others.any():
        for label in labels[others & ~np.isnan(labels)][:1]:
            raise OotrainError(
                f"The label {column.name!r} has the value {class_name(label, column)!r}, and "
                f"the model's classes are {_listed(known)}. Correct or blank it."
            )
        targets[others] = np.nan
    return targets


def _one_class_left(column: Column, name: str) -> OotrainError:
    return OotrainError(
        f"The rows left for training have one class only in the label {column.name!r}: "
        f"{name!r}. Train on more rows, or hold fewer out."
    )


@dataclass(frozen=True)
class Binary(LogisticLoss):
    name = "binary"
    task = "binary"
    default_metrics = ("logloss", "auc", "accuracy")

    classes: tuple[str, ...]  # the negative class, then the positive
    scale_pos_weight: float = 1.0

    def __str__(self) -> str:
        return f"binary, with the positive class {self.classes[1]!r}"

    @classmethod
    def for_labels(cls, labels: Labels, learner: LearnerOptions) -> Self:
        column, names = labels.column, _class_names(labels)
        if labels.distinct is None or len(names) != 2:
            raise OotrainError(
                f"The objective binary needs two classes, and the label {column.name!r} has more: "
                f"{_listed(names)}. Choose another --objective, or correct the labels."
            )
        positive = positive_class(names, column, learner.positive_class)
        classes = tuple(sorted(names, key=lambda name: name == positive))
        return cls(classes, **cls.given_options(learner))

    def targets(self, labels: np.ndarray, column: Column) -> np.ndarray:
        negative, positive = (labels == _stored_label(name, column) for name in self.classes)
        targets, others = positive.astype(np.float64), ~(negative | positive)
        return _blank_others(targets, others, labels, column, list(self.classes))

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        share, offset = means
        if not 0 < share < 1:
            raise _one_class_left(column, self.classes[round(share)])
        return [log_odds(share) + steady_log(self.scale_pos_weight) - offset]

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        super().gradients(scores, targets, output, gradients, hessians)
        self.weigh_classes(targets, gradients, hessians)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        super().losses(scores, targets, losses)
        self.weigh_classes(targets, losses)

    def weigh_classes(self, targets: np.ndarray, *arrays: np.ndarray) -> None:
        if self.scale_pos_weight != 1:
            weights = 1 + (self.scale_pos_weight - 1) * targets
            for values in arrays:
                values *= weights


@dataclass(frozen=True)
class Multiclass(Objective):
    """Softmax. A target is the position of its class."""

    name = "multiclass"
    aliases = ("softmax",)
    task = "multiclass"
    default_metrics = ("logloss", "accuracy")
    largest_step = LARGEST_LINKED_STEP

    classes: tuple[str, ...]  # numbers rise, and text is in alphabetical order

    def __str__(self) -> str:
        return f"multiclass, with {len(self.classes)} classes"

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @classmethod
    def for_labels(cls, labels: Labels, learner: LearnerOptions) -> Self:
        names = _class_names(labels)
        if labels.distinct is None or len(names) > MOST_CLASSES:
            raise OotrainError(
                f"The label {labels.column.name!r} has more than {MOST_CLASSES:,} values, such as "
                f"{names[0]!r} and {names[-1]!r}, and that is the limit for multiclass. Merge the "
                "rare classes, or check --label and --objective."
            )
        return cls(tuple(sorted(names) if labels.column.categorical else names))

    def targets(self, labels: np.ndarray, column: Column) -> np.ndarray:
        stored = np.array([_stored_label(name, column) for name in self.classes], np.float64)
        order = stored.argsort()
        positions = order.take(stored[order].searchsorted(labels), mode="clip")
        targets, others = positions.astype(np.float64), stored[positions] != labels
        return _blank_others(targets, others, labels, column, list(self.classes))

    def base_terms(self, targets: np.ndarray, offsets: np.ndarray | None) -> Iterator[np.ndarray]:
        """An offset is added to every class, and so changes no probability."""
        return (targets == output for output in range(self.outputs))

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        if np.count_nonzero(means) < 2:
            raise _one_class_left(column, self.classes[np.argmax(means)])
        return [steady_log(max(share, _LEAST_SHARE)) for share in means]

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        self._differentiate(scores, _softmax_sums(scores), targets, output, gradients, hessians)

    def each_output(
        self, scores: np.ndarray, targets: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
    ) -> Iterator[int]:
        sums = _softmax_sums(scores)
        for output in range(self.outputs):
            self._differentiate(scores, sums, targets, output, gradients, hessians)
            yield output

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        from ootrain.kernels.losses import add_logarithms

        highest, totals = _softmax_sums(scores)
        own = np.take_along_axis(scores, targets.astype(np.intp)[None], axis=0)[0]
        add_logarithms(totals, np.subtract(highest, own, out=losses))

    def predict(self, raw: np.ndarray) -> np.ndarray:
        odds = raw - raw.max(axis=0)
        np.exp(odds, out=odds)
        return np.divide(odds, odds.sum(axis=0), out=odds)

    def _differentiate(
        self,
        scores: np.ndarray,
        sums: tuple[np.ndarray, np.ndarray],
        targets: np.ndarray,
        output: int,
        *derivatives: np.ndarray,
    ) -> None:
        """Every class moves at once, so each step is shortened, as in Friedman's algorithm."""
        from ootrain.kernels.losses import softmax_gradients

        damping, of_class = self.outputs / (self.outputs - 1), np.ascontiguousarray(scores[output])
        softmax_gradients(of_class, *sums, targets, float(output), damping, *derivatives)


def _softmax_sums(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest score, and its sum of exp(score - highest)."""
    from ootrain.kernels.losses import add_exponentials

    highest, totals = scores.max(axis=0), np.zeros(scores.shape[1])
    for of_class in scores:
        add_exponentials(np.ascontiguousarray(of_class), highest, totals)
    return highest, totals
