"""What the charts of a model on labelled rows are drawn from, gathered in bounded memory.

Any thread may `prepare` rows; one thread `add`s them, in row order.
"""

from collections.abc import Sequence

import numpy as np

from ootrain.metrics import Scored
from ootrain.objectives.base import Objective

Curve = tuple[np.ndarray, np.ndarray]

_LOGIT_BINS, _LARGEST_LOGIT = 8192, 16
_GROUPS = 15
SAMPLE_ROWS = 100_000


class ClassScores:
    """For some outputs, each against the rest, histograms of the predicted log-odds."""

    def __init__(self, objective: Objective, outputs: Sequence[int]) -> None:
        self._objective, self._outputs = objective, outputs
        # The weight of the class, of the rest, and of all rows times their probability.
        self._sums = np.zeros((len(outputs), 3, _LOGIT_BINS))

    def prepare(self, scored: Scored) -> np.ndarray:
        predictions, sums = self._objective.predict(scored.raw), np.empty_like(self._sums)
        weights = 1.0 if scored.weights is None else scored.weights
        for place, output in enumerate(self._outputs):
            chances = predictions[output]
            truth = scored.labels if len(predictions) == 1 else scored.labels == output
            with np.errstate(divide="ignore"):
                positions = (np.log(chances) - np.log1p(-chances)) / (2 * _LARGEST_LOGIT) + 0.5
            bins = np.clip(positions * _LOGIT_BINS, 0, _LOGIT_BINS - 1).astype(np.intp)
            for kind, values in enumerate((truth, 1.0 - truth, chances)):
                sums[place, kind] = np.bincount(bins, values * weights, _LOGIT_BINS)
        return sums

    def add(self, prepared: np.ndarray) -> None:
        self._sums += prepared

    def has_both_classes(self, place: int) -> bool:
        return bool(self._sums[place, :2].sum(axis=1).all())

    def roc(self, place: int) -> Curve:
        found, mistaken = self._from_the_top(place)
        return np.append(0, mistaken / mistaken[-1]), np.append(0, found / found[-1])

    def precision_recall(self, place: int) -> Curve:
        found, mistaken = self._from_the_top(place)
        precision = found / (found + mistaken)
        return np.append(0, found / found[-1]), np.append(precision[0], precision)

    def calibration(self, place: int) -> Curve:
        """Groups are even in rows and expected positives together, so a rare class gets several."""
        positives, negatives, expected = self._sums[place]
        weights = positives + negatives
        sizes = weights / weights.sum() + expected / (expected.sum() or 1)
        return _group_means(sizes, weights, expected, positives)

    def _from_the_top(self, place: int) -> np.ndarray:
        sums = self._sums[place, :2, ::-1]
        return np.cumsum(sums[:, sums.any(axis=0)], axis=1)


class Residuals:
    """An even sample of rows: those that drew the lowest of seeded random numbers."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._random = np.random.default_rng(0)
        self._rows: np.ndarray = np.empty((4, 0))  # draw, prediction, label, weight
        self._highest_draw = 1.0

    def prepare(self, scored: Scored) -> np.ndarray:
        weights = scored.weights_or_ones()
        rows = np.stack([self._objective.predict(scored.raw)[0], scored.labels, weights])
        return rows[:, (weights > 0) & np.isfinite(rows[0])]

    def add(self, prepared: np.ndarray) -> None:
        draws = self._random.random((prepared.shape[1],))
        low = draws < self._highest_draw
        self._rows = np.hstack([self._rows, np.vstack([draws[low], prepared[:, low]])])
        if self._rows.shape[1] > SAMPLE_ROWS:
            self._highest_draw = np.partition(self._rows[0], SAMPLE_ROWS)[SAMPLE_ROWS]
            self._rows = self._rows[:, self._rows[0] < self._highest_draw]

    def sample(self) -> np.ndarray:
        """Predictions in rising order, and their labels and weights."""
        return self._rows[1:, np.argsort(self._rows[1], kind="stable")]

    def calibration(self) -> Curve:
        predictions, labels, weights = self.sample()
        sizes = np.zeros(len(weights))  # all at the last of equal predictions, which stay together
        np.add.at(sizes, np.searchsorted(predictions, predictions, "right") - 1, weights)
        return _group_means(sizes, weights, predictions * weights, labels * weights)


def _group_means(
    sizes: np.ndarray, weights: np.ndarray, predicted: np.ndarray, seen: np.ndarray
) -> Curve:
    """Weighted sums in the order of their predictions, as the means of groups of even size."""
    groups = (
        ((np.cumsum(sizes) - sizes) / sizes.sum() * _GROUPS).clip(0, _GROUPS - 1).astype(np.intp)
    )
    totals, *sums = (np.bincount(groups, values) for values in (weights, predicted, seen))
    return sums[0][totals > 0] / totals[totals > 0], sums[1][totals > 0] / totals[totals > 0]
