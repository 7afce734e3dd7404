"""A feature's weights as a balanced tree with a leaf for each bin.

A linear model is then a model like any other, to score, explain and export.
"""

import numpy as np

from ootrain.model.tree import TREE_LEAF, TREE_SPLIT, Tree
from ootrain.train.growing.coarsen import Coding

# Explanations divide by the rows of a node.
_FEWEST_ROWS = 1e-6


def tree_of_bins(
    feature: int, coding: Coding, weights: np.ndarray, rows: np.ndarray, hessians: np.ndarray
) -> Tree:
    """A split's gain is the variance that it adds to the score, times its rows."""
    rows = np.maximum(rows, _FEWEST_ROWS)
    spans, splits, sets = [range(coding.codes)], [], [np.empty(0, np.uint16)]

    def divide(leaf: int, left: range, right: range) -> None:
        sizes = [rows[side.start : side.stop].sum() for side in (left, right)]
        sums = [(rows[s.start : s.stop] * weights[s.start : s.stop]).sum() for s in (left, right)]
        gain = sizes[0] * sizes[1] / sum(sizes) * (sums[0] / sizes[0] - sums[1] / sizes[1]) ** 2
        if coding.categorical:
            sets.append(np.array(left, np.uint16))
            splits.append((gain, leaf, feature, 0, len(left), 0 in left))
        else:
            threshold = int(coding.recode.searchsorted(left[-1], "right")) - 1
            splits.append((gain, leaf, feature, threshold, 0, False))
        spans[leaf] = left
        spans.append(right)

    if not coding.categorical:
        divide(0, range(1, coding.codes), range(1))
    for leaf, span in enumerate(spans):  # which grows as this goes
        while len(span) > 1:
            span, right = span[: len(span) // 2], span[len(span) // 2 :]
            divide(leaf, span, right)
    bins, leaves = [span.start for span in spans], np.zeros(len(spans), TREE_LEAF)
    leaves["value"], leaves["rows"], leaves["hessian"] = weights[bins], rows[bins], hessians[bins]
    return Tree(np.array(splits, TREE_SPLIT), np.concatenate(sets), leaves)
