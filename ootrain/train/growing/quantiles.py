"""Exact weighted quantiles of many sets of residuals at once, in memory that ignores the rows.

Each sweep counts the residuals into buckets, and the next one looks inside the bucket that holds
the quantile. Three usually do. The spans that are tried change the work, never the answer.
"""

import math
from collections.abc import Callable

import numpy as np

from ootrain.kernels.quantiles import HIGHEST, LOWEST, WEIGHT, count_residuals
from ootrain.objectives.base import Refit

_BUCKETS = 2**15
_FEWEST_BUCKETS_EACH = 16
# Whole numbers add exactly up to 2**53, and the total weight is known only roughly.
_TOTAL_WEIGHT = 2.0**48

# Takes a worker's number, then the order, bounds, targets, scores and weights of a tile.
Count = Callable[..., None]
Sweep = Callable[[Count], None]


def worker_bytes(sets: int) -> int:
    """A table of three numbers a bucket, and as much again for reading it."""
    return 2 * 24 * max(_BUCKETS, _FEWEST_BUCKETS_EACH * sets)


class QuantileFinder:
    def __init__(self, refit: Refit) -> None:
        self._refit = refit
        self._reach = 1.0  # how far from 0 the last answers lay

    def refitted(
        self, values: np.ndarray, nodes: np.ndarray, weight: float, sweep: Sweep
    ) -> np.ndarray:
        """Each node's value, moved to within the slack of its quantile."""
        values, slack = values.copy(), self._refit.slack
        scale = math.ldexp(_TOTAL_WEIGHT, -math.frexp(weight)[1])
        unsettled = np.arange(len(nodes))
        spans = np.tile([-2 * self._reach, 4 * self._reach], (len(nodes), 1))
        while len(unsettled):
            low, high = self._bracket(self._count(nodes[unsettled], spans, scale, sweep))
            current = values[unsettled]
            exact, near = ~(low < high), (current - slack <= low) & (high <= current + slack)
            moved = np.clip(current, low - slack, low + slack)
            values[unsettled] = np.where(exact & ~near & np.isfinite(low), moved, current)
            remain = ~exact & ~near & np.isfinite(high - low)
            unsettled, spans = unsettled[remain], np.stack([low, high - low], axis=1)[remain]
        self._reach = float(np.abs(values).max()) or self._reach
        return values

    def _count(
        self, nodes: np.ndarray, spans: np.ndarray, scale: float, sweep: Sweep
    ) -> np.ndarray:
        size = max(_BUCKETS // len(nodes), _FEWEST_BUCKETS_EACH)
        tables: dict[int, np.ndarray] = {}

        def count(worker: int, *tile: np.ndarray) -> None:
            if worker not in tables:
                tables[worker] = np.tile([0, np.inf, -np.inf], (len(nodes), size, 1))
            count_residuals(nodes, spans, *tile, scale, tables[worker])

        sweep(count)
        total, *others = tables.values()
        for other in others:
            for part, join in ((WEIGHT, np.add), (LOWEST, np.minimum), (HIGHEST, np.maximum)):
                join(total[:, :, part], other[:, :, part], out=total[:, :, part])
        return total

    def _bracket(self, buckets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on each quantile. One that falls between two residuals is their midpoint."""
        running = buckets[:, :, WEIGHT].cumsum(axis=1)
        wanted = np.minimum(self._refit.quantile * running[:, -1:], running[:, -1:] - 0.5)
        reaching, passing = (running >= wanted).argmax(axis=1), (running > wanted).argmax(axis=1)
        sets = np.arange(len(buckets))
        low, high = buckets[sets, passing, LOWEST], buckets[sets, reaching, HIGHEST]
        between = reaching < passing
        low[between] = high[between] = (low[between] + high[between]) / 2
        return low, high
