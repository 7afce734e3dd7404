"""Applies trees to slabs. Each score is the same sum, in the same order, whichever kernel runs."""

import threading
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ootrain.kernels.losses import add_logarithms
from ootrain.kernels.partition import SPARE_BYTES, add_large_tree
from ootrain.kernels.scoring import (
    BLOCK_ROWS,
    LOOKUP_BYTES,
    REGISTER_LEAVES,
    TEST_WORDS,
    add_small_trees,
)
from ootrain.kernels.structs import TILE_ROWS
from ootrain.model.model import Model
from ootrain.model.tree import Tree
from ootrain.schema import OFFSET_ROLES, Schema
from ootrain.slab import Slab, aligned_bytes

# Up to here, testing every split on every row beats following each row's own path.
SMALL_TREE_LEAVES = 128
SMALL_TREES_AT_ONCE = 16


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.order = np.empty(TILE_ROWS, np.uint16)
        self.spare = np.empty(SPARE_BYTES, np.uint8)
        self.words = np.zeros(2**16 // 32, np.uint32)
        self.leaves = aligned_bytes(BLOCK_ROWS)


_scratch = _Scratch()


def offsets_of(slab: Slab) -> np.ndarray | None:
    """What the offset and exposure columns add to each row's raw score."""
    if not slab.roles.keys() & OFFSET_ROLES:
        return None
    offsets = np.zeros(slab.rows)
    if "offset" in slab.roles:
        offsets += slab.roles["offset"][: slab.rows]
    if "exposure" in slab.roles:
        add_logarithms(slab.roles["exposure"], offsets)
    return offsets


def initial_scores(model: Model, slab: Slab) -> np.ndarray:
    scores = np.full((len(model.base_scores), slab.rows), np.array(model.base_scores)[:, None])
    if (offsets := offsets_of(slab)) is not None:
        scores += offsets
    return scores


class Scorer:
    """Some iterations of a model, by default all, made ready for slabs of one schema."""

    def __init__(self, model: Model, slab_schema: Schema, iterations: range | None = None) -> None:
        self._model = model
        places = {name: place for place, name in enumerate(slab_schema.names)}
        present = [(n, places[name]) for n, name in enumerate(model.schema.names) if name in places]
        self._features, self._places = np.array(present, np.int64).reshape(-1, 2).T
        self._columns = np.zeros((len(model.schema.features), 4), np.int64)
        for feature, place in present:
            known, offered = model.schema.features[feature], slab_schema.features[place]
            width = offered.code_dtype.itemsize
            self._columns[feature, 1:] = width, known.code_count, offered.code_count
        outputs = model.objective.outputs
        iterations = range(model.iterations) if iterations is None else iterations
        trees = model.trees[iterations.start * outputs : iterations.stop * outputs]
        self._steps = [self._prepare(trees[output::outputs]) for output in range(outputs)]

    def raw_scores(self, slab: Slab) -> np.ndarray:
        scores = initial_scores(self._model, slab)
        self.add(slab, scores)
        return scores

    def add(self, slab: Slab, scores: np.ndarray) -> None:
        """Add the trees to `scores`, which is `[outputs, rows]`, for the slab's first rows."""
        columns = self._columns.copy()
        columns[self._features, 0] = slab.offsets[self._places]
        for steps, of_output in zip(self._steps, scores, strict=True):
            for step in steps:
                step.add(slab.buffer, columns, of_output)

    def _prepare(self, trees: list[Tree]) -> list["_SmallTrees | _LargeTrees"]:
        steps: list[_SmallTrees | _LargeTrees] = []
        for small, group in groupby(trees, lambda tree: len(tree.leaves) <= SMALL_TREE_LEAVES):
            run = list(group)
            if not small:
                steps.append(_LargeTrees(run))
                continue
            for first in range(0, len(run), SMALL_TREES_AT_ONCE):
                steps.append(_SmallTrees(run[first : first + SMALL_TREES_AT_ONCE], self._columns))
        return steps


class _LargeTrees:
    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = [(t.splits, t.categories, t.leaves["value"].copy()) for t in trees]
        self._most_leaves = max(len(tree.leaves) for tree in trees)

    def add(self, codes: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> None:
        bounds = np.empty((self._most_leaves, 2), np.int64)
        work = _scratch.order, _scratch.spare, _scratch.words, bounds
        for first in range(0, len(scores), TILE_ROWS):
            of_tile = scores[first : first + TILE_ROWS]
            for tree in self._trees:
                add_large_tree(codes, first, columns, *tree, *work, of_tile)


class _SmallTrees:
    """Trees as the byte tests of `add_small_trees`. Two-byte columns are looked up first."""

    def __init__(self, trees: Sequence[Tree], columns: np.ndarray) -> None:
        splits = np.concatenate([tree.splits for tree in trees])
        self._starts = np.cumsum([0] + [len(tree.splits) for tree in trees])
        self._values = np.concatenate(
            [*(t.leaves["value"] for t in trees), np.zeros(REGISTER_LEAVES)]
        )
        low = 1 - np.minimum(splits["missing_left"], 1)
        tests = np.zeros((len(splits), TEST_WORDS), np.uint32)
        new_leaves = np.concatenate([np.arange(1, len(tree.leaves)) for tree in trees])
        tests[:, 1], tests[:, 2], tests[:, 3] = splits["leaf"], new_leaves, 255
        tests[:, 4], tests[:, 5] = low, splits["threshold"] - low
        members = np.concatenate([tree.categories for tree in trees])
        ends = np.cumsum(splits["category_count"], dtype=np.int64).tolist()

        lookups: list[tuple[int, int, int]] = []
        tables, table_entries = [np.empty(0, np.uint32)], 0
        wide = columns[splits["feature"], 1] == 2
        for feature in sorted(set(splits["feature"][wide].tolist())):
            numbers = np.flatnonzero(splits["feature"] == feature).tolist()
            for first in range(0, len(numbers), 8 * LOOKUP_BYTES):
                table = np.zeros(
                    columns[feature, 2] + 1, np.uint32
                )  # the last is for unknown codes
                for bit, number in enumerate(numbers[first : first + 8 * LOOKUP_BYTES]):
                    split, end = splits[number], ends[number]
                    table[members[end - int(split["category_count"]) : end]] |= 1 << bit
                    table[1 : split["threshold"] + 1] |= 1 << bit
                    table[0] |= 1 << bit if split["missing_left"] else 0
                    byte, mask = len(lookups) * LOOKUP_BYTES + bit // 8, 1 << bit % 8
                    tests[number, 0], tests[number, 3:] = byte, (mask, mask, 0)
                table[-1] = table[0]
                lookups.append((feature, table_entries, len(table) - 1))
                tables.append(table)
                table_entries += len(table)
        self._features, places = np.unique(splits["feature"][~wide], return_inverse=True)
        tests[~wide, 0] = LOOKUP_BYTES * len(lookups) + places
        tests[:, 1:] = (tests[:, 1:] & 255) * 0x01010101
        self._tests = tests
        self._lookups = np.array(lookups, np.int64).reshape(-1, 3)
        self._tables = np.concatenate(tables)

    def add(self, codes: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> None:
        planes = LOOKUP_BYTES * len(self._lookups)
        sources = np.empty(planes + len(self._features), np.int64)
        add_small_trees(
            codes, columns, self._lookups, self._tables, self._features, self._tests, self._starts,
            self._values, aligned_bytes(planes * BLOCK_ROWS), sources, _scratch.words,
            _scratch.leaves, scores,
        )  # fmt: skip
