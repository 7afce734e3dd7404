"""Fills the workset with a fresh sample for each round of trees.

A sample is a function of the store, the earlier trees and its `Round`, which the model keeps. What
the pass for the next one measures decides the size of later samples, and of their portions.
"""

from dataclasses import asdict, replace

import numpy as np

from ootrain.errors import OotrainError
from ootrain.kernels.packing import compact_rows
from ootrain.kernels.structs import MULTIPLICITY_UNIT, TILE_ROWS
from ootrain.model.scorer import Scorer, initial_scores
from ootrain.slab import Slab
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.workset import Shape, Workset
from ootrain.train.job import Job
from ootrain.train.sampling import sizing
from ootrain.train.sampling.drawing import Drawn, Round, draw
from ootrain.train.sampling.importance import PILOT_ROWS, Chances, Pilot
from ootrain.train.sampling.portions import Portion
from ootrain.train.sampling.scores import StoreScores
from ootrain.train.spill import Arena, Rehearsal, RowArray, check_disk

# A sample this many times too small is drawn again before it is used.
_REDRAW_RATIO = 2
_CAPACITY_MARGIN = 1.1


class Sampler:
    def __init__(self, job: Job, first_rows: int) -> None:
        self._job, self._model, self._first_rows = job, job.model, first_rows
        size = self._model.objective.outputs * job.reader.store.rows
        rehearsal = Rehearsal(job.runtime.budget)
        rehearse(rehearsal, job.layout, job.shape, size, first_rows)
        check_disk(rehearsal.spilled_bytes, job.scratch)
        self._arena = job.arena()
        array = _allocate_scores(self._arena, job.layout, job.shape, size, first_rows)
        self._scores = StoreScores(job.model, array, job.reader.store.slab_count)
        self._drawn: Drawn | None = None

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
        current = Round.from_json(saved["round"]) if saved else self._first_round()
        drawn = self._drawn or self._draw(current, current.next_rows)
        following = self._follow(current, drawn) if now == current.end else current
        self._model.sampling = {
            "key": self._job.sampling_key,
            "round": following and asdict(following),
        }
        if following is None or self._drawn is None:
            return None
        return self._drawn.workset, self._drawn.represented, following.end

    def _first_round(self) -> Round:
        now, rows = self._model.iterations, self._first_rows
        chances = Chances.for_sample(self._model.objective, self._pilot_from_store(), rows)
        return Round(now, now + sizing.FIRST_ROUND_ITERATIONS, chances, rows)

    def _follow(self, last: Round, used: Drawn) -> Round | None:
        job, learner, rows = self._job, self._job.learner, last.next_rows
        # The next draw overwrites the sample.
        used_rows, sample_loss = used.workset.rows, job.gradient_step.loss(used.workset)
        known = _pilot_of(used.workset), used.largest_importance
        earlier = last.portion.widened(1.0) if used.is_clumped else last.portion
        chances, portion = self._plan(*known, rows, earlier)
        end = last.end + sizing.next_round_iterations(learner, last.end - last.first)
        following = Round(last.end, end, chances, rows, portion)
        drawn = self._draw(following, rows, used)
        if not used.true_loss > 0:
            return following
        gains = (used.sample_loss - sample_loss) / used.true_loss, *drawn.gain_and_gap(used)
        of_iteration = (gain / (last.end - last.first) for gain in gains)
        reading = sizing.Reading(used_rows, self._categorical_share(last.first), *of_iteration)
        needed = sizing.needed_rows(learner, reading, last.end, job.census.training_rows)
        if needed is None:
            return None
        least_share = used.share * sizing.portion_shortfall(learner, reading, last.end)
        if needed > _REDRAW_RATIO * rows or min(least_share, 1) > _REDRAW_RATIO * drawn.share:
            rows = max(rows, needed)
            chances, portion = self._plan(*known, rows, earlier.widened(least_share))
            following = replace(following, chances=chances, portion=portion)
            self._draw(following, rows)
        return replace(following, next_rows=needed, portion=following.portion.widened(least_share))

    def _plan(
        self, pilot: Pilot, largest: float, rows: int, last: Portion
    ) -> tuple[Chances, Portion]:
        chances = Chances.for_sample(self._model.objective, pilot, rows)
        highest = max(largest / chances.threshold, rows / self._job.census.training_rows)
        return chances, last.following(highest, self._job.census.slab_rows)

    def _categorical_share(self, first: int) -> float:
        trees = self._model.trees[first * self._model.objective.outputs :]
        counts = np.concatenate([tree.splits["category_count"] for tree in trees])
        return np.count_nonzero(counts) / max(len(counts), 1)

    def _pilot_from_store(self) -> Pilot:
        job, starts = self._job, self._job.census.training_starts
        schema, step = job.reader.narrowed(self._model.used_features()), _step(int(starts[-1]))
        scorer, parts = Scorer(self._model, schema), {}

        def visit(index: int, slab: Slab) -> None:
            rows = job.rule.apply(slab)
            chosen = rows.indices(rows.training)[-starts[index] % step :: step]
            weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
            scores = initial_scores(self._model, slab)[:, chosen].copy()
            compact_rows(slab.buffer, slab.offsets, slab.code_bytes, chosen.copy())
            scorer.add(slab, scores)
            counts = np.full(len(chosen), float(step))
            parts[index] = Pilot(scores, rows.targets[chosen], weights, counts)

        job.reader.visit(schema, visit)
        return Pilot.join([parts[index] for index in sorted(parts)])

    def _draw(self, current: Round, expected_rows: int, last: Drawn | None = None) -> Drawn:
        """Draw a round's sample. One that turns out not to fit is drawn again, into more room."""
        needed, first_try = _capacity(expected_rows), None
        while True:
            workset = self._drawn.workset if self._drawn else None
            if (
                workset is None
                or not needed / _CAPACITY_MARGIN**0.5 < workset.capacity < 2 * needed
            ):
                if workset:
                    workset.close()
                workset = self._job.workset(needed, sampled=True)
            self._drawn = draw(self._job, self._scores, workset, current, last)
            first_try, last = first_try or self._drawn, None
            if not workset.rows:
                raise OotrainError("--sample is so small that a draw kept no row. Raise it.")
            if workset.rows <= workset.capacity:
                return replace(self._drawn, earlier_losses=first_try.earlier_losses)
            needed = int(_CAPACITY_MARGIN * workset.rows)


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
