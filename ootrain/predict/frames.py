"""Scoring a table in memory. Cells become codes by the functions that `convert` uses."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import ootrain.tables  # noqa: F401 (it sets up Arrow's allocator, so it comes before Arrow)

# isort: split
import numpy as np
import pyarrow as pa

from ootrain.convert.edges import Binner
from ootrain.convert.encoder import columns_of, conventions_of
from ootrain.convert.levels import Levels
from ootrain.convert.roles import role_values
from ootrain.machine import available_cores
from ootrain.model.model import Model
from ootrain.options import TextOptions
from ootrain.predict.contributions import Explainer
from ootrain.predict.paths import Paths
from ootrain.schema import Column, Schema
from ootrain.slab import ROW_ALIGNMENT, Slab
from ootrain.tables import values
from ootrain.tables.cells import BadCell
from ootrain.tables.frames import Frame, locator, open_frame
from ootrain.tables.spellings import to_keys

# Following each row's path beats working on columns, up to a number of rows that grows with a tree.
_ROWS_TO_WALK, _ROWS_TO_WALK_A_LEAF = 32, 0.2
_PART_VALUES = 2**21
_MOST_PART_ROWS = 2**16
_FEWEST_SHARED_ROWS = 8192  # starting threads costs about as much as scoring this many
_FEWEST_SHARED_EXPLANATIONS = 128


class FrameScorer:
    """Made once for a model. Any number of threads may use it at once."""

    def __init__(self, model: Model) -> None:
        self._model, features = model, model.schema.features
        roles = dict(
            each for each in model.schema.roles.items() if each[0] in ("offset", "exposure")
        )
        self._schema = Schema(features, roles)
        self._wanted = [column.name for column in columns_of(self._schema)]
        self._conventions = conventions_of(TextOptions(), self._schema)
        self._positions = {column.name: at for at, column in enumerate(features)}
        self._plain = [c.name for c in features if not c.categorical and c.value_type == "number"]
        self._levels = {c.name: Levels(c, 0, self._conventions) for c in features if c.categorical}
        self._binner, self._scorer = Binner(features), model.scorer(self._schema)
        self._part_rows = min(max(_PART_VALUES // len(features), 2048), _MOST_PART_ROWS)
        leaves = np.mean([len(tree.leaves) for tree in model.trees])
        self._most_rows_to_walk = max(_ROWS_TO_WALK, leaves * _ROWS_TO_WALK_A_LEAF)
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
        scorer = self._paths if frame.rows <= self._most_rows_to_walk else self._scorer
        scores = np.empty((self._model.objective.outputs, frame.rows))
        self._compute(frame, scorer.raw_scores, scores, threads, _FEWEST_SHARED_ROWS)
        return scores

    def contributions(self, table: Any, threads: int | None) -> np.ndarray:
        """`[outputs, features + 1, rows]`."""
        frame, explainer = open_frame(table, self._wanted), self._explainer
        result = np.empty((self._model.objective.outputs, len(self._positions) + 1, frame.rows))

        def explain(slab: Slab) -> np.ndarray:
            return explainer.contributions(slab, range(slab.rows))

        self._compute(frame, explain, result, threads, _FEWEST_SHARED_EXPLANATIONS)
        return result

    def _compute(
        self,
        frame: Frame,
        function: Callable[[Slab], np.ndarray],
        result: np.ndarray,
        threads: int | None,
        fewest_shared_rows: int,
    ) -> None:
        def work(rows: range) -> None:
            result[..., rows.start : rows.stop] = function(self._slab_of(frame, rows))

        workers = 1 if frame.rows < fewest_shared_rows else threads or available_cores()
        step = max(min(-(-frame.rows // workers), self._part_rows), 1)
        parts = [range(at, min(at + step, frame.rows)) for at in range(0, frame.rows, step)]
        if workers == 1:
            for rows in parts:
                work(rows)
            return
        with ThreadPoolExecutor(workers, thread_name_prefix="ootrain") as pool:
            list(pool.map(work, parts))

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
        for name in (name for name in self._wanted if name not in done):
            array = frame.array(name, rows)
            try:
                self._encode(name, array, slab)
            except BadCell as bad:
                raise bad.explained(name, array, locator(rows)(bad.index)) from None
        return slab

    def _encode(self, name: str, array: pa.Array, slab: Slab) -> None:
        spelt = self._conventions
        if name not in self._positions:
            for role, column in self._schema.roles.items():
                if column.name == name:
                    slab.roles[role][: slab.rows] = role_values(role, column, array, spelt)
            return
        position = self._positions[name]
        feature: Column = self._schema.features[position]
        if feature.categorical:
            codes = self._levels[name].codes(to_keys(array, feature.value_type, spelt))
            slab.codes[position][: slab.rows] = np.maximum(codes, 0)
        else:
            numbers = values.to_numbers(array, feature.value_type, spelt)
            self._binner.write(numbers[np.newaxis], np.array([position]), slab, 0)
