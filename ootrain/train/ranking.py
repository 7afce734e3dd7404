"""Boosting for lambdarank, whose gradients need all the rows of a query at once.

The store's rows lie in any order. Loading spreads the queries, by a hash, over buckets that are
stretches of the workset, so that a bucket holds whole queries and fits in memory. Samples are of
whole queries too.
"""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ootrain.errors import OotrainError
from ootrain.kernels.packing import compact_rows
from ootrain.kernels.ranking import lambda_gradients
from ootrain.metrics import queries
from ootrain.model.scorer import Scorer, initial_scores
from ootrain.options import LearnerOptions
from ootrain.slab import Slab
from ootrain.train.booster import Booster, write_rows
from ootrain.train.growing.workset import Workset
from ootrain.train.job import Job
from ootrain.train.passes import Turns
from ootrain.train.rows import Rows, hashed
from ootrain.train.seeds import derived_seed
from ootrain.train.spill import Arena, RowArray

# A bucket's rows in five mapped arrays, with the pages around them.
WORKER_BYTES = 24_000_000
# No loss tells how large a sample must be, so `auto` takes one that is plainly large enough.
_FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_LEAF = 20_000_000, 100_000
_BUCKET_SALT = 0xB0C5


def sample_rows(learner: LearnerOptions, rows: int) -> int:
    if isinstance(learner.sample, int):
        return min(learner.sample, rows)
    wanted = max(_FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_LEAF * learner.num_leaves)
    return wanted if learner.sample == "auto" and 2 * wanted <= rows else rows


def allocate_queries(arena: Arena, rows: int) -> tuple[RowArray, RowArray, RowArray]:
    """The rows' order by query, which of them start a query, and their derivatives."""
    order, starts = arena.allocate((rows,), np.uint32), arena.allocate((rows,), np.bool_)
    return order, starts, arena.allocate((rows, 2), np.float32)


class _Draw:
    """The queries of one round, and the bucket of each."""

    def __init__(self, job: Job, round_end: int) -> None:
        wanted = sample_rows(job.learner, job.census.training_rows)
        self._rule, self._salt = job.rule, derived_seed(job.learner.seed, "sample", round_end)
        self.chance = wanted / job.census.training_rows
        self.buckets = -(-wanted // queries.BUCKET_ROWS)

    def of(self, slab: Slab) -> tuple[Rows, np.ndarray, np.ndarray]:
        """A slab's rows, those that are drawn, and their buckets."""
        rows = self._rule.apply(slab)
        chosen = rows.indices(rows.training)
        if self.chance < 1:
            chosen = chosen[hashed(slab, self._salt)[chosen] < self.chance]
        return rows, chosen, (hashed(slab, _BUCKET_SALT)[chosen] * self.buckets).astype(np.intp)


class Ranker(Booster):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        job.gradient_step.derivatives = self._stored_derivatives
        self._arena = job.arena()
        self._buckets: list[slice] = []

    def _close(self) -> None:
        super()._close()
        self._arena.close()

    def _prepare(self) -> tuple[Workset, float, int]:
        job, draw = self._job, _Draw(self._job, self._round_end())
        if self._workset is None or draw.chance < 1:
            self._close()
            bounds = self._bucket_bounds(draw)
            self._buckets = list(map(slice, bounds[:-1].tolist(), bounds[1:].tolist()))
            rows = int(bounds[-1])
            self._workset = job.workset(rows, sampled=draw.chance < 1)
            self._order, self._starts, self._derivatives = allocate_queries(self._arena, rows)
            with closing(job.arena()) as arena:
                groups = arena.allocate((rows,), np.uint64)
                self._load(self._workset, draw, bounds[:-1].copy(), groups)
                self._find_queries(groups)
        return self._workset, self._workset.rows / draw.chance, self._round_end()

    def _bucket_bounds(self, draw: _Draw) -> np.ndarray:
        sizes, turns, reader = np.zeros(draw.buckets + 1, np.int64), Turns(), self._job.reader

        def count(index: int, slab: Slab) -> None:
            found = np.bincount(draw.of(slab)[2], minlength=draw.buckets)
            with turns.take(index):
                sizes[1:] += found

        reader.visit(reader.narrowed(()), count, [turns])
        queries.check_bucket(sizes.max())
        if not sizes.any():
            raise OotrainError("--sample is too small to draw a whole query. Raise it.")
        return sizes.cumsum()

    def _load(self, workset: Workset, draw: _Draw, ends: np.ndarray, groups: RowArray) -> None:
        """`ends` says how far each bucket has been filled."""
        reader, turns = self._job.reader, Turns()
        scorer = Scorer(self._model, reader.schema)

        def load(index: int, slab: Slab) -> None:
            rows, chosen, buckets = draw.of(slab)
            sizes = np.bincount(buckets, minlength=draw.buckets)
            with turns.take(index):
                positions = ends.tolist()
                np.add(ends, sizes, out=ends)
            scores, of_rows = (
                initial_scores(self._model, slab)[:, chosen],
                slab.roles["group"][chosen],
            )
            weights = None if rows.weights is None else rows.weights[chosen]
            rows = Rows(rows.targets[chosen], weights, None, None)
            if len(chosen) < slab.rows:
                compact_rows(slab.buffer, slab.offsets, slab.code_bytes, chosen)
            scorer.add(slab, scores)
            parts = np.split(buckets.argsort(kind="stable"), sizes.cumsum()[:-1])
            for position, part in zip(positions, parts, strict=True):
                if len(part):
                    write_rows(workset, position, slab, rows, part, scores[:, part], draw.chance)
                    groups.array[position : position + len(part)] = of_rows[part]
                    groups.release()

        reader.visit(reader.schema, load, [turns])
        workset.rows = workset.capacity

    def _find_queries(self, groups: RowArray) -> None:
        def find(worker: int, rows: slice) -> None:
            self._order.array[rows], self._starts.array[rows] = queries.by_query(groups.array[rows])
            for array in (groups, self._order, self._starts):
                array.release()

        self._job.runtime.share(find, self._buckets, min(self._job.workers, len(self._buckets)))

    def _grow_iteration(self, workset: Workset, represented: float) -> None:
        def differentiate(worker: int, rows: slice) -> None:
            lambda_gradients(
                self._order.array[rows], self._starts.array[rows], workset.scores.array[0, rows],
                workset.targets.array[rows], queries.discounts(), queries.work_space(),
                self._derivatives.array[rows],
            )  # fmt: skip
            for array in (workset, self._order, self._starts, self._derivatives):
                array.release()

        self._add_pending(workset)
        with self._timed("gradients"):
            workers = min(self._job.workers, len(self._buckets))
            self._job.runtime.share(differentiate, self._buckets, workers)
        super()._grow_iteration(workset, represented)

    def _stored_derivatives(
        self, workset: Workset, rows: slice, gradients: np.ndarray, hessians: np.ndarray
    ) -> Iterator[int]:
        gradients[:], hessians[:] = self._derivatives.array[rows].T
        self._derivatives.release()
        yield 0
