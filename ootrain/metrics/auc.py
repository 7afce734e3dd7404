"""The area under the ROC curve: from a fine histogram while training, and exact in a tally."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ootrain.kernels import metrics as kernels
from ootrain.metrics.base import Metric, Scored, Tally
from ootrain.metrics.ranked import RankedWeights, Ranks, rank
from ootrain.runtime import Runtime

# A bin is 0.001 wide at a raw score of 0, and 0.01 wide at 9 (a probability of 1 in 8,000).
_BINS = 8192


class AreaUnderCurve(Metric):
    name = "auc"
    higher_is_better = True
    objectives = ("binary",)

    def summarize(self, scored: Scored) -> np.ndarray:
        histogram = np.zeros(2 * _BINS)
        slots = np.empty(kernels.LANES, np.uint32)
        kernels.count_by_score(*scored.for_kernel(scored.raw), slots, histogram)
        return histogram

    def finish(self, total: np.ndarray) -> float:
        return area([(total[0::2], total[1::2])])

    def tally(self, runtime: Runtime, scratch: Path) -> Tally:
        return _ExactTally(runtime, scratch)


def area(blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """The AUC, from the weights of negatives and of positives at each score, in rising order.

    Pairs won and pairs lost are summed apart, so that separated classes give exactly 1.
    """
    negatives_below = positives_below = won = lost = 0.0
    for negatives, positives in blocks:
        negatives_so_far = negatives_below + np.cumsum(negatives)
        positives_so_far = positives_below + np.cumsum(positives)
        won += np.cumsum(positives * (negatives_so_far - negatives / 2))[-1]
        lost += np.cumsum(negatives * (positives_so_far - positives / 2))[-1]
        negatives_below, positives_below = negatives_so_far[-1], positives_so_far[-1]
    return float(won / (won + lost)) if won + lost > 0 else math.nan


class _ExactTally(Tally):
    def __init__(self, runtime: Runtime, scratch: Path) -> None:
        self._ranked = RankedWeights(runtime, scratch)

    def prepare(self, scored: Scored) -> Ranks:
        weights = np.ones(len(scored.labels)) if scored.weights is None else scored.weights
        positives = np.where(scored.labels > 0.5, weights, 0.0)
        return rank(scored.raw[0], weights - positives, positives)

    def add(self, prepared: Ranks) -> None:
        self._ranked.add(prepared)

    def finish(self) -> float:
        return area((block["negative"], block["positive"]) for block in self._ranked.rising())

    def close(self) -> None:
        self._ranked.close()
