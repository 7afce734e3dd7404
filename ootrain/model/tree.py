"""One tree, as the list of its splits in the order in which they were made.

A tree starts as leaf 0. Split `n` divides one leaf: its left side keeps that leaf's number, and
its right side is leaf `n + 1`. Splits are on codes. A numeric split sends left the codes from 1 to
`threshold`. A categorical split sends left its next `category_count` entries of `categories`.
Code 0, and any code that the model does not know, goes left if `missing_left`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ootrain.document import Numbers
from ootrain.schema import Schema

TREE_SPLIT = np.dtype(
    [
        ("gain", np.float64),
        ("leaf", np.int32),
        ("feature", np.int32),
        ("threshold", np.int32),
        ("category_count", np.uint16),
        ("missing_left", np.uint16),
    ],
    align=True,
)
# `value` includes the learning rate. `rows` and `hessian` are of the rows that it grew on.
TREE_LEAF = np.dtype([("value", np.float64), ("rows", np.float64), ("hessian", np.float64)])


@dataclass(frozen=True, eq=False)
class Tree:
    splits: np.ndarray
    categories: np.ndarray
    leaves: np.ndarray

    def category_sets(self) -> list[np.ndarray]:
        """For each split, the codes that go left; none for a numeric split."""
        return np.split(self.categories, np.cumsum(self.splits["category_count"]))[:-1]

    def extended(self, earlier: Schema, later: Schema) -> "Tree":
        """The same tree for columns with more levels: those go the way of missing, as they did."""
        splits, sets = self.splits.copy(), self.category_sets()
        for number in np.flatnonzero(splits["category_count"] * splits["missing_left"]).tolist():
            feature = splits["feature"][number]
            added = range(earlier.features[feature].code_count, later.features[feature].code_count)
            sets[number] = np.concatenate([sets[number], np.array(added, np.uint16)])
            splits["category_count"][number] = len(sets[number])
        return Tree(splits, np.concatenate([np.empty(0, np.uint16), *sets]), self.leaves)

    def to_json(self) -> dict[str, Any]:
        return {
            "splits": _columns(self.splits),
            "categories": Numbers(self.categories.tolist()),
            "leaves": _columns(self.leaves),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Tree":
        splits, leaves = _records(data["splits"], TREE_SPLIT), _records(data["leaves"], TREE_LEAF)
        return cls(splits, np.array(data["categories"], np.uint16), leaves)


def check_trees(trees: list[Tree], schema: Schema) -> None:
    """Raise ValueError unless the kernels, which check no bounds, can safely apply the trees."""
    codes = np.array([feature.code_count for feature in schema.features])
    categorical = np.array([feature.categorical for feature in schema.features])
    for tree in trees:
        splits, counts = tree.splits, tree.splits["category_count"]
        features = splits["feature"]
        sound = (
            tree.categories.shape == (counts.sum(),)
            and len(tree.leaves) == len(splits) + 1
            and np.isfinite(tree.leaves["value"]).all()
            and ((splits["leaf"] >= 0) & (splits["leaf"] <= np.arange(len(splits)))).all()
            and ((features >= 0) & (features < len(codes))).all()
            and ((splits["threshold"] >= 0) & (splits["threshold"] < codes[features])).all()
            and (categorical[features] == (counts > 0)).all()
            and (tree.categories < np.repeat(codes[features], counts)).all()
        )
        if not sound:
            raise ValueError("a tree does not fit the columns")


def _columns(records: np.ndarray) -> dict[str, Numbers]:
    return {name: Numbers(records[name].tolist()) for name in records.dtype.names or ()}


def _records(columns: dict[str, list[Any]], dtype: np.dtype[Any]) -> np.ndarray:
    names = dtype.names or ()
    records = np.zeros(len(columns[names[0]]), dtype)
    for name in names:
        records[name] = columns[name]
    return records
