"""A tree seen from its root, as explanations and other programs' formats need it.

A child is the number of a split, or `~leaf`. Split 0 is the root, and a split's number is below
those of the splits under it.
"""

from functools import cached_property

import numpy as np

from ootrain.model.tree import Tree

_MOST_ROWS = 2**31 - 2**16  # LightGBM counts rows in 32 bits


class Nodes:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.children = np.zeros((len(tree.splits), 2), np.int64)
        parents: dict[int, tuple[int, int]] = {}
        for split, leaf in enumerate(tree.splits["leaf"].tolist()):
            if leaf in parents:
                self.children[parents[leaf]] = split
            self.children[split] = ~leaf, ~(split + 1)
            parents[leaf], parents[split + 1] = (split, 0), (split, 1)

    @cached_property
    def leaf_rows(self) -> np.ndarray:
        """Whole and positive, so that contributions are the same here and after an export."""
        rows = self.tree.leaves["rows"]
        scale = _MOST_ROWS / max(rows.sum(), _MOST_ROWS)
        return np.maximum(np.rint(rows * scale), 1).astype(np.int64)

    def side_sums(self, of_leaves: np.ndarray) -> np.ndarray:
        """For each split, the sums over the leaves on its left and on its right."""
        totals, sums = of_leaves.tolist(), []
        for split, leaf in reversed(list(enumerate(self.tree.splits["leaf"].tolist()))):
            sums.append((totals[leaf], totals[split + 1]))
            totals[leaf] += totals[split + 1]
        return np.array(sums[::-1], of_leaves.dtype).reshape(-1, 2)

    def mean_value(self) -> float:
        return float(np.average(self.tree.leaves["value"], weights=self.leaf_rows))

    def longest_paths(self) -> tuple[int, int]:
        """The most splits, and the most distinct features, on the way to any leaf."""
        depths, features = [0], [0]  # of each leaf; the features as bits
        for leaf, feature in self.tree.splits[["leaf", "feature"]].tolist():
            depths[leaf] += 1
            features[leaf] |= 1 << feature
            depths.append(depths[leaf])
            features.append(features[leaf])
        return max(depths), max(map(int.bit_count, features))

    def left_codes(self) -> list[np.ndarray]:
        """For each split, the known codes that go left, in rising order."""
        tree = self.tree
        tests = tree.splits[["threshold", "missing_left"]].tolist()
        return [
            np.sort(np.append(members[members > 0], np.zeros(missing_left, members.dtype)))
            if len(members)
            else np.arange(1 - missing_left, threshold + 1)
            for (threshold, missing_left), members in zip(tests, tree.category_sets(), strict=True)
        ]
