"""Fills the workset with a fresh sample for each round of trees.

One pass applies the latest trees to every row, measures the loss, and draws the next sample. A
sample is a function of the store, the earlier trees and its `Round`, which the model keeps.
"""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np

from ootrain.errors import OotrainError
from ootrain.kernels.structs import MULTIPLICITY_UNIT, TILE_ROWS
from ootrain.model.scorer import Scorer, initial_scores
from ootrain.slab import Slab
from ootrain.train import sizing
from ootrain.train.importance import PILOT_ROWS, Chances, Pilot
from ootrain.train.job import Job
from ootrain.train.layout import Layout
from ootrain.train.passes import Turns
from ootrain.train.rows import Rows
from ootrain.train.seeds import derived_seed
from ootrain.train.spill import Arena, Rehearsal, RowArray, check_disk
from ootrain.train.workset import Shape, Workset

# Rows drawn from at a time. Fewer would fit the cache better, but pass the GIL around more.
_BLOCK_ROWS = 2**16
# A sample this many times too small is drawn again before it is used.
_REDRAW_RATIO = 2
_CAPACITY_MARGIN = 1.1


@dataclass(frozen=True)
class Round:
    first: int
    end: int
    chances: Chances
    next_rows: int


@dataclass(frozen=True)
class _Drawn:
    workset: Workset
    represented: float
    true_loss: float
    sample_loss: float


class Sampler:
    def __init__(self, job: Job, first_rows: int) -> None:
        self._job, self._model, self._first_rows = job, job.model, first_rows
        size = self._model.objective.outputs * job.reader.store.rows
        rehearsal = Rehearsal(job.runtime.budget)
        rehearse(rehearsal, job.layout, job.shape, size, first_rows)
        check_disk(rehearsal.spilled_bytes, job.scratch)
        self._arena = job.arena()
        self._scores = _allocate_scores(self._arena, job.layout, job.shape, size, first_rows)
        self._applied: int | None = None
        self._drawn: _Drawn | None = None

    def close(self) -> None:
        if self._drawn:
            self._drawn.workset.close()
        self._arena.close()

    def prepare(self) -> tuple[Workset, float, int] | None:
        """A sample for the model's next iteration, the rows that it stands for, and the iteration
        at which it is spent. None once only all the rows will do."""
        saved, now = self._model.sampling, self._model.iterations
        if saved and saved["round"] is None:
            return None
        if saved is None:
            chances = self._chances(self._pilot_from_store(), self._first_rows)
            current = Round(now, now + sizing.FIRST_ROUND_ITERATIONS, chances, self._first_rows)
            drawn = self._draw(current, self._first_rows)
        else:
            current = Round(**saved["round"] | {"chances": Chances(**saved["round"]["chances"])})
            drawn = self._drawn or self._draw(current, current.next_rows)
        following = self._follow(current, drawn) if now == current.end else current
        self._model.sampling = {
            "key": self._job.sampling_key,
            "round": following and asdict(following),
        }
        if following is None or self._drawn is None:
            return None
        return self._drawn.workset, self._drawn.represented, following.end

    def _follow(self, last: Round, used: _Drawn) -> Round | None:
        job, learner, rows = self._job, self._job.learner, last.next_rows
        iterations, used_rows = last.end - last.first, used.workset.rows
        pilot, sample_loss = _pilot_of(used.workset), job.gradient_step.loss(used.workset)
        end = last.end + sizing.next_round_iterations(learner, iterations)
        following = Round(last.end, end, self._chances(pilot, rows), rows)
        true_loss = self._draw(following, rows).true_loss
        if learner.sample != "auto" or not used.true_loss > 0:
            return following
        unit = used.true_loss * iterations
        gains = (used.sample_loss - sample_loss) / unit, (used.true_loss - true_loss) / unit
        reading = sizing.Reading(used_rows, *gains, self._categorical_share(last.first))
        needed = sizing.needed_rows(learner, reading, last.end, job.census.training_rows)
        if needed is None:
            return None
        if needed > _REDRAW_RATIO * rows:
            following = replace(following, chances=self._chances(pilot, needed))
            self._draw(following, needed)
        return replace(following, next_rows=needed)

    def _chances(self, pilot: Pilot, rows: int) -> Chances:
        return Chances.for_sample(self._model.objective, pilot, rows)

    def _categorical_share(self, first: int) -> float:
        trees = self._model.trees[first * self._model.objective.outputs :]
        counts = np.concatenate([tree.splits["category_count"] for tree in trees])
        return np.count_nonzero(counts) / max(len(counts), 1)

    def _updated_scores(self, slab: Slab, scorer: Scorer) -> np.ndarray:
        outputs = self._model.objective.outputs
        start, end = outputs * slab.first_row, outputs * (slab.first_row + slab.rows)
        scores = self._scores.array[start:end].reshape(outputs, -1)
        if self._applied is None:
            scores[:] = initial_scores(self._model, slab)
        scorer.add(slab, scores)
        return scores

    def _pilot_from_store(self) -> Pilot:
        job, starts = self._job, self._job.census.training_starts
        schema, step = job.reader.narrowed(self._model.used_features()), _step(int(starts[-1]))
        scorer, parts = Scorer(self._model, schema), {}

        def visit(index: int, slab: Slab) -> None:
            rows, scores = job.rule.apply(slab), self._updated_scores(slab, scorer)
            chosen = rows.indices(rows.training)[-starts[index] % step :: step]
            weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
            counts = np.full(len(chosen), float(step))
            parts[index] = Pilot(scores[:, chosen], rows.targets[chosen], weights, counts)
            self._scores.release()

        job.reader.visit(schema, visit)
        self._applied = self._model.iterations
        return Pilot.join([parts[index] for index in sorted(parts)])

    def _draw(self, current: Round, expected_rows: int) -> _Drawn:
        """Draw a round's sample. One that turns out not to fit is drawn again, into more room."""
        needed = _capacity(expected_rows)
        while True:
            workset = self._drawn.workset if self._drawn else None
            if (
                workset is None
                or not needed / _CAPACITY_MARGIN**0.5 < workset.capacity < 2 * needed
            ):
                if workset:
                    workset.close()
                workset = self._job.workset(needed, sampled=True)
            self._drawn = self._fill(workset, current)
            if not workset.rows:
                raise OotrainError("--sample is so small that a draw kept no row. Raise it.")
            if workset.rows <= workset.capacity:
                return self._drawn
            needed = int(_CAPACITY_MARGIN * workset.rows)

    def _fill(self, workset: Workset, current: Round) -> _Drawn:
        job, model, schema = self._job, self._model, self._job.reader.schema
        before = Scorer(model, schema, range(self._applied or 0, current.first))
        since = Scorer(model, schema, range(current.first, model.iterations))
        sums, turns = np.zeros((3, job.reader.store.slab_count)), [Turns(), Turns()]
        rider = (
            job.validation.ride(schema, turns[1]) if job.validation and job.rule.holds_out else None
        )
        workset.rows = 0

        def visit(index: int, slab: Slab) -> None:
            rows, scores = job.rule.apply(slab), self._updated_scores(slab, before)
            chosen, chances, sums[:, index] = self._choose(slab, rows, scores, current)
            with turns[0].take(index):
                position, workset.rows = workset.rows, workset.rows + len(chosen)
            if position + len(chosen) <= workset.capacity:
                if model.iterations > current.first:
                    since.add(slab, scores := scores.copy())
                weights = None if rows.weights is None else rows.weights[chosen]
                workset.write_values(
                    position, scores[:, chosen], rows.targets[chosen], weights, chances
                )
                workset.write_codes(position, slab, chosen)
            self._scores.release()
            if rider:
                rider[0](index, slab)

        job.reader.visit(schema, visit, turns)
        self._applied = current.first
        if rider:
            rider[1]()
        return _Drawn(workset, *map(math.fsum, sums))

    def _choose(
        self, slab: Slab, rows: Rows, scores: np.ndarray, current: Round
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A slab's rows in the sample; their chances; and the sums for a `_Drawn`."""
        objective, targets, weights = self._model.objective, rows.targets, rows.weights
        if rows.training is not None:
            targets = np.where(rows.training, targets, targets[rows.training.argmax()])
            weights = rows.training * (1.0 if weights is None else weights)
        sums, parts = np.zeros(3), [(np.empty(0, np.int64), np.empty(0))]
        seed = derived_seed(self._job.learner.seed, "sample", current.first, slab.first_row)
        for first in range(0, slab.rows if weights is None or weights.any() else 0, _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            values = scores[:, block], targets[block]
            of_block = None if weights is None else weights[block]
            chosen, chances = current.chances.draw(objective, *values, of_block, seed + first)
            objective.losses(*values, losses := np.empty(len(values[1])))
            if of_block is not None:
                losses *= of_block
            represented = np.rint(MULTIPLICITY_UNIT / chances).sum() / MULTIPLICITY_UNIT
            sums += represented, losses.sum(), (losses[chosen] / chances).sum()
            parts.append((chosen + first, chances))
        chosen, chances = map(np.concatenate, zip(*parts, strict=True))
        return chosen, chances, sums


def rehearse(arena: Rehearsal, layout: Layout, shape: Shape, scores: int, sample_rows: int) -> None:
    """Ask for what a sampler would."""
    _allocate_scores(arena, layout, shape, scores, sample_rows)
    Workset(layout, shape, _capacity(sample_rows), arena, 0)


def _allocate_scores(
    arena: Arena, layout: Layout, shape: Shape, scores: int, sample_rows: int
) -> RowArray:
    """Every row's score is touched once a pass, so the sample has the better claim to memory."""
    claimed_bytes = 2 * sample_rows * (layout.row_bytes + shape.row_bytes())
    return arena.allocate((scores,), np.float64, 1 - claimed_bytes / max(arena.free_bytes, 1))


def _capacity(expected_rows: int) -> int:
    return int(_CAPACITY_MARGIN * expected_rows) + TILE_ROWS


def _step(rows: int) -> int:
    """An odd stride, which a period in the data is less likely to share."""
    return rows // PILOT_ROWS | 1


def _pilot_of(workset: Workset) -> Pilot:
    step, parts = _step(workset.rows), []
    for window in workset.windows(with_panels=False):
        start, stop = window.start * TILE_ROWS, min(window.stop * TILE_ROWS, workset.rows)
        rows = slice(start + -start % step, stop, step)
        counts = workset.multiplicities.array.reshape(-1)[rows] / MULTIPLICITY_UNIT
        values = workset.scores.array[:, rows].copy(), workset.targets.array[rows].copy()
        parts.append(Pilot(*values, workset.weights.array[rows] / counts, counts * step))
    return Pilot.join(parts)
