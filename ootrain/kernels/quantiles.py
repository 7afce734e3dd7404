"""Histograms of residuals, from which exact quantiles are found."""

import numpy as np

from ootrain.kernels.jit import kernel

Array = np.ndarray

# What a bucket holds.
WEIGHT, LOWEST, HIGHEST = 0, 1, 2


@kernel
def count_residuals(
    nodes: Array,
    spans: Array,
    order: Array,
    bounds: Array,
    targets: Array,
    scores: Array,
    weights: Array,
    scale: float,
    buckets: Array,
) -> None:
    """Add one tile's rows in each of `nodes` to that node's row of `buckets`.

    The inner buckets divide the node's span, a start and a width, evenly. The outer two take the
    rest. Weights are scaled to whole numbers, so that their sums are exact in any order.
    """
    last = buckets.shape[1] - 1.0
    for number in range(len(nodes)):
        start, width, table = spans[number, 0], spans[number, 1], buckets[number]
        rows = order[bounds[nodes[number], 0] : bounds[nodes[number], 1]]
        for place in range(len(rows)):
            row = rows[place]
            residual = targets[row] - scores[row]
            position = (residual - start) / width * (last - 2) + 1
            bucket = np.uint32(min(position, last) if position > 0 else 0.0)
            table[bucket, WEIGHT] += np.ceil(weights[row] * scale) if len(weights) else 1.0
            table[bucket, LOWEST] = min(table[bucket, LOWEST], residual)
            table[bucket, HIGHEST] = max(table[bucket, HIGHEST], residual)
