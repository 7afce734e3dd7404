"""Areas under curves: from a fine histogram while training, and exact in a tally."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

import numpy as np

from ootrain.kernels import metrics as kernels
from ootrain.metrics.base import Metric, Scored, Tally
from ootrain.metrics.ranked import RankedWeights, Ranks, rank
from ootrain.runtime import Runtime

# A bin is 0.001 wide at a raw score of 0, and 0.01 wide at 9 (a probability of 1 in 8,000).
_BINS = 8192

# The weights of the negatives and of the positives at each score, in the order of the scores.
Blocks = Iterable[tuple[np.ndarray, np.ndarray]]


class _Area(Metric):
    higher_is_better = True
    tasks = ("binary",)
    direction: ClassVar[int]  # 1 if it takes the scores rising, and -1 if falling

    @abstractmethod
    def area(self, blocks: Blocks) -> float: ...

    def summarize(self, scored: Scored) -> np.ndarray:
        histogram = np.zeros(2 * _BINS)
        slots = np.empty(kernels.LANES, np.uint32)
        logits = self.objective.logits(scored.raw)
        kernels.count_by_score(*scored.for_kernel(logits), slots, histogram)
        return histogram

    def finish(self, total: np.ndarray) -> float:
        negatives, positives = total.reshape(-1, 2)[:: self.direction].T
        return self.area([(negatives, positives)])

    def tally(self, runtime: Runtime, scratch: Path) -> Tally:
        return _ExactTally(self, runtime, scratch)


class AreaUnderCurve(_Area):
    name = "auc"
    direction = 1

    def area(self, blocks: Blocks) -> float:
        """Pairs won and pairs lost are summed apart, so that separated classes give exactly 1."""
        negatives_below = positives_below = won = lost = 0.0
        for negatives, positives in blocks:
            negatives_so_far = negatives_below + np.cumsum(negatives)
            positives_so_far = positives_below + np.cumsum(positives)
            won += np.cumsum(positives * (negatives_so_far - negatives / 2))[-1]
            lost += np.cumsum(negatives * (positives_so_far - positives / 2))[-1]
            negatives_below, positives_below = negatives_so_far[-1], positives_so_far[-1]
        return float(won / (won + lost)) if won + lost > 0 else math.nan


class AveragePrecision(_Area):
    name = "average_precision"
    direction = -1

    def area(self, blocks: Blocks) -> float:
        rows_above = positives_above = total = 0.0
        for negatives, positives in blocks:
            rows_so_far = rows_above + np.cumsum(negatives + positives)
            positives_so_far = positives_above + np.cumsum(positives)
            precisions = positives_so_far / np.where(rows_so_far > 0, rows_so_far, 1)
            total += np.cumsum(positives * precisions)[-1]
            rows_above, positives_above = rows_so_far[-1], positives_so_far[-1]
        return float(total / positives_above) if positives_above > 0 else math.nan


class _ExactTally(Tally):
    def __init__(self, metric: _Area, runtime: Runtime, scratch: Path) -> None:
        self._area = metric
        self._ranked = RankedWeights(runtime, scratch)

    def prepare(self, scored: Scored) -> Ranks:
        weights = scored.weights_or_ones()
        positives = np.where(scored.labels > 0.5, weights, 0.0)
        return rank(self._area.direction * scored.raw[0], weights - positives, positives)

    def add(self, prepared: Ranks) -> None:
        self._ranked.add(prepared)

    def finish(self) -> float:
        blocks = self._ranked.rising()
        return self._area.area((block["negative"], block["positive"]) for block in blocks)

    def close(self) -> None:
        self._ranked.close()
