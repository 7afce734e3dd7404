"""Trees as the attributes of ONNX's TreeEnsembleRegressor.

That operator compares in double precision but gives its sums in single. So each output has two
targets: whole multiples of a unit, whose sum a float32 holds exactly, and what is left over.

A set of categories is a chain of tests: of single codes, and of runs of them. Codes are negated,
because onnxruntime 1.21 all but hangs on loading deep trees that test for small positive numbers.
"""

import math
from array import array
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from onnx import numpy_helper

from ootrain.export.values import RawSplit, raw_splits
from ootrain.model.model import Model
from ootrain.model.nodes import Nodes
from ootrain.model.tree import Tree

_WHOLE_BITS = 23  # one less than a float32 has, which leaves room for rounding
_NODE_FIELDS = (
    "treeids", "nodeids", "featureids", "truenodeids", "falsenodeids", "missing_value_tracks_true",
)  # fmt: skip


def node_count(model: Model) -> int:
    """At most this many nodes are written."""
    return sum(2 * len(tree.leaves) + len(tree.categories) for tree in model.trees)


class Ensemble:
    """Output `k`'s raw score, less its base, is `unit * (target[k] + target[outputs + k])`."""

    def __init__(self, model: Model) -> None:
        self._schema, self._outputs = model.schema, model.objective.outputs
        largest = np.array([np.abs(tree.leaves["value"]).max() for tree in model.trees])
        largest_sum = largest.reshape(-1, self._outputs).sum(axis=0).max()
        self.unit = 2.0 ** max(math.frexp(largest_sum)[1] - _WHOLE_BITS, -1000)
        self._nodes, self._thresholds = array("i"), array("d")
        self._modes: list[bytes] = []
        self._targets, self._weights = array("i"), array("d")
        for number, tree in enumerate(model.trees):
            self._add_tree(number, tree)

    def attributes(self) -> dict[str, Any]:
        nodes = np.array(self._nodes).reshape(-1, len(_NODE_FIELDS)).T
        trees, leaves, targets = np.array(self._targets).reshape(-1, 3).T
        return {f"nodes_{name}": ids for name, ids in zip(_NODE_FIELDS, nodes, strict=True)} | {
            "nodes_modes": self._modes,
            "nodes_values_as_tensor": numpy_helper.from_array(np.array(self._thresholds)),
            "target_treeids": trees,
            "target_nodeids": leaves,
            "target_ids": targets,
            "target_weights_as_tensor": numpy_helper.from_array(np.array(self._weights)),
            "n_targets": 2 * self._outputs,
        }

    def _add_tree(self, number: int, tree: Tree) -> None:
        splits = list(raw_splits(Nodes(tree), self._schema))
        chains = [list(_chain(split)) for split in splits]
        starts = np.cumsum([0, *map(len, chains)]).tolist()

        def node_of(child: int) -> int:
            return starts[child] if child >= 0 else starts[-1] + ~child

        for split, chain, start, stop in zip(splits, chains, starts, starts[1:], strict=False):
            for node, (mode, threshold, child) in enumerate(chain, start):
                following = node + 1 if node + 1 < stop else node_of(split.failing)
                fields = (
                    number,
                    node,
                    split.feature,
                    node_of(child),
                    following,
                    split.missing_passes,
                )
                self._add_node(mode, threshold, fields)
        output = number % self._outputs
        for node, units in enumerate((tree.leaves["value"] / self.unit).tolist(), starts[-1]):
            self._add_node(b"LEAF", 0, (number, node, 0, 0, 0, 0))
            self._targets.extend((number, node, output, number, node, self._outputs + output))
            self._weights.extend((round(units), units - round(units)))

    def _add_node(self, mode: bytes, threshold: float, fields: tuple[int, ...]) -> None:
        self._modes.append(mode)
        self._thresholds.append(threshold)
        self._nodes.extend(fields)


def _chain(split: RawSplit) -> Iterator[tuple[bytes, float, int]]:
    """Tests, each with the child that it leads to. A row that meets none fails the split."""
    if split.members is None:
        yield b"BRANCH_LEQ", split.threshold, split.passing
        return
    for _, run in groupby(enumerate(split.members.tolist()), lambda each: each[1] - each[0]):
        codes = [code for _, code in run]
        if len(codes) > 2:
            yield b"BRANCH_GT", -codes[0], split.failing
            yield b"BRANCH_GTE", -codes[-1], split.passing
        else:
            yield from ((b"BRANCH_EQ", -code, split.passing) for code in codes)
