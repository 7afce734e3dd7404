"""A model's trees as the tables of `kernels.paths`."""

import numpy as np

from ootrain.kernels.paths import walk_trees
from ootrain.model.model import Model
from ootrain.model.nodes import Nodes
from ootrain.model.scorer import initial_scores
from ootrain.slab import Slab

_WALKS = 128


class Paths:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.tree_starts = np.cumsum([0, *(len(tree.splits) for tree in model.trees)])
        self.values = np.concatenate([tree.leaves["value"] for tree in model.trees])
        self.splits = np.empty((self.tree_starts[-1], 6), np.int64)
        packed, first_bit = [], 0
        for tree, start in zip(model.trees, self.tree_starts.tolist(), strict=False):
            nodes, splits = Nodes(tree), self.splits[start : start + len(tree.splits)]
            splits[:, 0], splits[:, 1:3] = tree.splits["feature"], nodes.children
            bits, bounds, splits[:, 5] = _left_bits(nodes.left_codes())
            splits[:, 3], splits[:, 4] = first_bit + bounds[:-1], first_bit + bounds[1:] - 1
            packed.append(bits)
            first_bit += 8 * len(bits)
        self.left_bits = np.concatenate(packed)
        self._features = {name: feature for feature, name in enumerate(model.schema.names)}
        self._code_counts = [feature.code_count for feature in model.schema.features]
        self._latest: tuple[np.ndarray | None, np.ndarray] = None, np.empty(0)

    def columns(self, slab: Slab) -> np.ndarray:
        """The slab may lack the features that no tree uses."""
        offsets, columns = self._latest
        if offsets is slab.offsets:
            return columns
        columns = np.zeros((len(self._features), 3), np.int64)
        present = [self._features[name] for name in slab.schema.names]
        columns[present, :2] = np.stack([slab.offsets, slab.code_bytes], axis=1)
        columns[:, 2] = self._code_counts
        self._latest = slab.offsets, columns
        return columns

    def raw_scores(self, slab: Slab) -> np.ndarray:
        """The very sums of `Scorer`, and sooner when there are only a few rows."""
        scores = initial_scores(self.model, slab)
        trees = self.splits, self.left_bits, self.tree_starts, self.values
        walk_trees(slab.buffer, self.columns(slab), *trees, np.empty((4, _WALKS), np.int64), scores)
        return scores


def _left_bits(left_codes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The bits of a tree's splits, where each split's begin, and each one's lowest code."""
    runs, lowest = [np.empty(0, bool)], []
    for codes in left_codes:
        has_blank = int(len(codes) > 0 and codes[0] == 0)
        low, high = (int(codes[has_blank]), int(codes[-1])) if len(codes) > has_blank else (1, 0)
        run = np.zeros(high - low + 3, bool)
        run[0], run[1:][codes[has_blank:] - low] = has_blank, True
        runs.append(run)
        lowest.append(low)
    bounds = np.cumsum([*map(len, runs)])
    return np.packbits(np.concatenate(runs), bitorder="little"), bounds, lowest
