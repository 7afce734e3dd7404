"""Slabs and their raw scores, in row order, whether the rows come from tables or a store."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ootrain.errors import OotrainError, UsageError
from ootrain.kernels.scoring import LOOKUP_BYTES
from ootrain.model.model import Model
from ootrain.model.scorer import SMALL_TREES_AT_ONCE
from ootrain.options import TextOptions
from ootrain.runtime import Runtime
from ootrain.schema import OFFSET_ROLES, Role, Schema
from ootrain.slab import Slab
from ootrain.store.reader import Store, open_store, store_among

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")


@dataclass(frozen=True)
class ScoredSlab:
    slab: Slab
    raw: np.ndarray  # [outputs, rows]
    kept: "pa.Table | None" = None


@dataclass(frozen=True)
class Scoring:
    model: Model
    inputs: Sequence[str]
    text: TextOptions
    runtime: Runtime

    def map(
        self,
        work: Callable[[ScoredSlab], Result],
        work_row_bytes: int,
        roles: Collection[Role] = (),
        keep: Sequence[str] = (),
    ) -> Generator[Result, None, None]:
        """Yield `work` of each slab. It runs on the workers, and its result must own its memory.

        Slabs have the offsets that the model needs, and those of `roles` that the data has.
        """
        self.runtime.budget.take(_model_bytes(self.model))
        row_bytes = work_row_bytes + 8 * (self.model.objective.outputs + 1)
        path = store_among(self.inputs)
        if path is None:
            return self._map_tables(work, row_bytes, roles, keep)
        if keep:
            raise UsageError(f"--keep needs tables: the store {path} holds only binned values.")
        return self._map_store(path, work, row_bytes, roles)

    def _map_tables(
        self,
        work: Callable[[ScoredSlab], Result],
        row_bytes: int,
        roles: Collection[Role],
        keep: Sequence[str],
    ) -> Generator[Result, None, None]:
        from ootrain.convert.stream import read_slabs

        known, wanted = self.model.schema, {*roles, *OFFSET_ROLES}
        features = self.model.features_to_read()
        unread = sorted({*known.names} - {feature.name for feature in features})
        schema = Schema(features, {r: c for r, c in known.roles.items() if r in wanted})
        scorer = self.model.scorer(schema)
        with self.runtime.progress.task("Scoring", None, "rows") as advance:

            def score(slab: Slab, kept: "pa.Table") -> Result:
                advance(slab.rows)
                return work(ScoredSlab(slab, scorer.raw_scores(slab), kept))

            yield from read_slabs(
                self.inputs, schema, self.text, self.runtime, score, keep, row_bytes, unread
            )

    def _map_store(
        self,
        path: Path,
        work: Callable[[ScoredSlab], Result],
        row_bytes: int,
        roles: Collection[Role],
    ) -> Generator[Result, None, None]:
        runtime = self.runtime
        with open_store(path) as store:
            schema = self._schema_in(store, roles)
            scorer = self.model.scorer(schema)
            worker_bytes = Slab.size_bytes(schema, store.slab_rows) + store.layout.shard_bytes
            worker_bytes += row_bytes * store.slab_rows
            runtime.budget.require(worker_bytes, "score this store")
            workers = runtime.budget.workers(runtime.threads + 1, worker_bytes)

            def score(index: int) -> Result:
                slab = slabs[index % workers]
                store.prefetch(index + workers, schema)
                store.read(index, slab)
                advance(slab.rows)
                return work(ScoredSlab(slab, scorer.raw_scores(slab)))

            slabs = [Slab(schema, store.slab_rows) for _ in range(min(workers, store.slab_count))]
            with runtime.progress.task("Scoring", store.rows, "rows") as advance:
                yield from runtime.ordered(score, range(store.slab_count), workers)

    def _schema_in(self, store: Store, roles: Collection[Role]) -> Schema:
        """Only the features that some tree splits on are read."""
        if "label" in roles and "label" not in store.schema.roles:
            raise OotrainError(f"{store.path} has no label. Convert the tables with --label.")
        features = self.model.columns_in(store.schema, store.path)
        used = tuple(features[feature] for feature in sorted(self.model.used_features()))
        wanted = {*roles, *(OFFSET_ROLES & self.model.schema.roles.keys())}
        return Schema(used, {r: c for r, c in store.schema.roles.items() if r in wanted})


def _model_bytes(model: Model) -> int:
    """The trees as loaded and as prepared, with a bit for each level in each categorical split."""
    levels = np.array([len(feature.levels) for feature in model.schema.features])
    tree_bytes = sum(
        150 * len(tree.leaves)
        + 6 * len(tree.categories)
        + levels[tree.splits["feature"]].sum() // 8
        for tree in model.trees
    )
    return int(tree_bytes + len(model.trees) * LOOKUP_BYTES * levels.sum() // SMALL_TREES_AT_ONCE)
