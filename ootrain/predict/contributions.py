"""Exact TreeSHAP: each feature's share of a row's raw score."""

import copy
from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from ootrain.kernels.paths import BLOCK_ROWS, add_shapley_values
from ootrain.model.model import Model
from ootrain.model.nodes import Nodes
from ootrain.model.scorer import offsets_of
from ootrain.naming import distinct_names
from ootrain.predict.paths import Paths
from ootrain.slab import Slab

# Every tree is applied to a run of rows before the next is begun, so that its sums stay in cache.
_RUN_VALUES, _MOST_RUN_BLOCKS = 2**17, 16


def contribution_names(model: Model) -> list[str]:
    """For each output, the features and then the bias."""
    parts = [*distinct_names(model.schema.names, ["bias"]), "bias"]
    if model.objective.outputs > 1:
        classes = getattr(model.objective, "classes", ())
        parts = distinct_names([f"{name}_{part}" for name in classes for part in parts])
    return [f"contribution_{part}" for part in parts]


class Explainer:
    def __init__(self, paths: Paths) -> None:
        self._paths, model = paths, paths.model
        self._biases = np.array(model.base_scores)
        self._trees: list[tuple[int, tuple[np.ndarray, ...]]] = []
        self._depths = self._points = 1
        self._width = len(self._biases) * (len(model.schema.features) + 1)
        blocks = min(max(_RUN_VALUES // self._width // BLOCK_ROWS, 1), _MOST_RUN_BLOCKS)
        self.run_rows = blocks * BLOCK_ROWS
        for number, tree in enumerate(model.trees):
            nodes, output = Nodes(tree), number % model.objective.outputs
            self._biases[output] += nodes.mean_value()
            if len(tree.splits):
                self._trees.append((output, self._tables(number, nodes)))

    @property
    def scratch_bytes(self) -> int:
        """For each thread."""
        return 16 * self._depths * (self._points + 1) * BLOCK_ROWS + 8 * self._width * self.run_rows

    def empty(self, rows: int) -> np.ndarray:
        """`[outputs, features + 1, rows]`. The last is the bias, with any offset and exposure."""
        return np.empty((len(self._biases), self._width // len(self._biases), rows))

    def fill(self, slab: Slab, first_row: int, result: np.ndarray) -> None:
        """Write the contributions of the slab's rows from `first_row` on into part of `empty`."""
        columns, scratch, rows = self._paths.columns(slab), self._scratch(), result.shape[2]
        for first in range(0, rows, self.run_rows):
            of_run = result[:, :-1, first : first + self.run_rows]
            credits = np.zeros(of_run.shape)
            for output, tables in self._trees:
                place = first_row + first, credits[output]
                add_shapley_values(slab.buffer, columns, *tables, *scratch, *place)
            of_run[:] = credits
        result[:, -1] = self._biases[:, np.newaxis]
        if (offsets := offsets_of(_rows_of(slab, first_row, rows))) is not None:
            result[:, -1] += offsets

    def _tables(self, number: int, nodes: Nodes) -> tuple[np.ndarray, ...]:
        paths, (depth, features) = self._paths, nodes.longest_paths()
        rule = _gauss_legendre((features + 1) // 2)
        self._depths, self._points = max(self._depths, depth + 2), max(self._points, len(rule))
        start, rows = paths.tree_starts[number], nodes.side_sums(nodes.leaf_rows)
        shares = rows / rows.sum(axis=1, keepdims=True)
        return paths.splits[start:], paths.left_bits, shares, paths.values[start + number :], rule

    def _scratch(self) -> tuple[np.ndarray, ...]:
        depths = self._depths
        path, covers = np.empty((depths, 3), np.int64), np.empty((depths, 3))
        products, sums = np.empty((2, depths, self._points, BLOCK_ROWS))
        return path, covers, np.empty((depths, 2, BLOCK_ROWS)), products, sums


def _rows_of(slab: Slab, first: int, count: int) -> Slab:
    """Only the roles of these rows."""
    part = copy.copy(slab)
    part.rows = count
    part.roles = {role: values[first:] for role, values in slab.roles.items()}
    return part


@cache
def _gauss_legendre(count: int) -> np.ndarray:
    """Points between 0 and 1, and their weights: exact for degrees below `2 * count`."""
    points, weights = leggauss(count)
    return np.stack([(points + 1) / 2, weights / 2], axis=1)
