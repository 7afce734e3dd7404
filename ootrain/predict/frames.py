"""Scoring a table in memory. Cells become codes by the functions that `convert` uses."""

import os
import threading
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import ootrain.tables  # noqa: F401 (it sets up Arrow's allocator, so it comes before Arrow)

# isort: split
import numpy as np
import pyarrow as pa

from ootrain.budget import Budget
from ootrain.convert.edges import Binner
from ootrain.convert.encoder import columns_of, conventions_of
from ootrain.convert.levels import Levels
from ootrain.convert.respelling import Twins, has_words, warn_of_respelt
from ootrain.convert.roles import role_values
from ootrain.kernels.spellings import ABSENT
from ootrain.machine import available_cores
from ootrain.model.model import Model
from ootrain.model.scorer import SMALL_TREE_LEAVES
from ootrain.options import TextOptions
from ootrain.predict.contributions import Explainer
from ootrain.predict.paths import Paths
from ootrain.progress import Progress
from ootrain.runtime import Runtime
from ootrain.schema import OFFSET_ROLES, Column, Schema
from ootrain.slab import ROW_ALIGNMENT, Slab
from ootrain.tables import values
from ootrain.tables.cells import BadCell
from ootrain.tables.frames import Frame, locator, open_frame
from ootrain.tables.spellings import to_keys

_ROWS_TO_WALK_A_LEAF = 1 / 3  # up to here, following each row's path beats working on columns
_PART_VALUES = 2**21
_MOST_PART_ROWS = 2**16
# Waking threads pays from about this many rows: of small trees, and of costlier work.
_FEWEST_SHARED_ROWS, _FEWEST_SHARED_COSTLY_ROWS = 8192, 64


class FrameScorer:
    """Made once for a model. Any number of threads may use it at once."""

    def __init__(self, model: Model) -> None:
        self._model, features = model, model.features_to_read()
        roles = {r: column for r, column in model.schema.roles.items() if r in OFFSET_ROLES}
        self._schema = Schema(features, roles)
        self._read = [column.name for column in columns_of(self._schema)]
        self._wanted = [*dict.fromkeys([*model.schema.names, *self._read])]
        self._conventions = conventions_of(TextOptions(), self._schema)
        self._positions = {column.name: at for at, column in enumerate(features)}
        self._plain = [
            c.name for c in features if not c.categorical and c.value_type != "timestamp"
        ]
        self._levels = {c.name: Levels(c, 0, self._conventions) for c in features if c.categorical}
        self._unwarned = {c.name: Twins(c) for c in features if has_words(c)}
        self._binner, self._scorer = Binner(features), model.scorer(self._schema)
        self._part_rows = min(max(_PART_VALUES // len(features), 2048), _MOST_PART_ROWS)
        self._mean_leaves = sum(len(tree.leaves) for tree in model.trees) / len(model.trees)
        self._local = threading.local()

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self._model)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._paths)

    def raw_scores(self, table: Any, threads: int | None) -> np.ndarray:
        """`[outputs, rows]`."""
        frame = open_frame(table, self._wanted)
        is_costly = self._mean_leaves > SMALL_TREE_LEAVES
        workers = _workers(frame, threads, is_costly)
        walks = frame.rows <= max(workers * self._mean_leaves * _ROWS_TO_WALK_A_LEAF, 1)
        scores = np.empty((self._model.objective.outputs, frame.rows))
        score = (self._paths if walks else self._scorer).raw_scores
        self._compute(frame, lambda slab, part: np.copyto(part, score(slab)), scores, workers)
        return scores

    def contributions(self, table: Any, threads: int | None) -> np.ndarray:
        """`[outputs, features + 1, rows]`."""
        frame, explainer = open_frame(table, self._wanted), self._explainer
        result = explainer.empty(frame.rows)
        workers = _workers(frame, threads, is_costly=True)
        self._compute(frame, lambda slab, part: explainer.fill(slab, 0, part), result, workers)
        return result

    def _compute(
        self,
        frame: Frame,
        fill: Callable[[Slab, np.ndarray], None],
        result: np.ndarray,
        workers: int,
    ) -> None:
        def work(_worker: int, rows: range) -> None:
            fill(self._slab_of(frame, rows), result[..., rows.start : rows.stop])

        step = max(min(-(-frame.rows // workers), self._part_rows), 1)
        parts = [range(at, min(at + step, frame.rows)) for at in range(0, frame.rows, step)]
        if workers > 1:
            _runtime(os.getpid(), workers).share(work, parts, workers)
            return
        for rows in parts:
            work(0, rows)

    def _slab_of(self, frame: Frame, rows: range) -> Slab:
        slab = getattr(self._local, "slab", None)
        if slab is None or slab.capacity < len(rows):
            slab = self._local.slab = Slab(self._schema, max(len(rows), ROW_ALIGNMENT))
        slab.rows = len(rows)
        plain, matrix = frame.matrix(self._plain, rows)
        if plain:
            matrix = values.without_null_numbers(matrix, self._conventions)
            self._binner.write(matrix, np.array([self._positions[n] for n in plain]), slab, 0)
        done = set(plain)
        for name in (name for name in self._read if name not in done):
            array = frame.array(name, rows)
            try:
                self._encode(name, array, slab, rows)
            except BadCell as bad:
                raise bad.explained(name, array, locator(rows)(bad.index)) from None
        return slab

    def _encode(self, name: str, array: pa.Array, slab: Slab, rows: range) -> None:
        spelt = self._conventions
        if name not in self._positions:
            for role, column in self._schema.roles.items():
                if column.name == name:
                    slab.roles[role][: slab.rows] = role_values(role, column, array, spelt)
            return
        position = self._positions[name]
        feature: Column = self._schema.features[position]
        if feature.categorical:
            keys = to_keys(array, feature.value_type, spelt)
            codes, _, absent = self._levels[name].counted_codes(keys)
            slab.codes[position][: slab.rows] = np.maximum(codes, 0) if absent else codes
            if absent and name in self._unwarned:
                self._warn_once_of_respelt(name, array, np.flatnonzero(codes == ABSENT), rows)
        else:
            numbers = values.to_numbers(array, feature.value_type, spelt)
            self._binner.write(numbers[np.newaxis], np.array([position]), slab, 0)

    def _warn_once_of_respelt(
        self, name: str, array: pa.Array, unknown: np.ndarray, rows: range
    ) -> None:
        twins = self._unwarned.get(name)
        count, description = twins.find(locator(rows), array, unknown) if twins else (0, "")
        if count:
            self._unwarned.pop(name, None)
            warn_of_respelt([description], Progress())


def _workers(frame: Frame, threads: int | None, is_costly: bool) -> int:
    fewest_rows = _FEWEST_SHARED_COSTLY_ROWS if is_costly else _FEWEST_SHARED_ROWS
    return (threads or _cores()) if frame.rows >= fewest_rows else 1


@cache
def _runtime(_process: int, threads: int) -> Runtime:
    """Its threads are kept from call to call. A forked child lacks them, so it gets its own."""
    return Runtime(Budget(0), threads)


_cores = cache(available_cores)
