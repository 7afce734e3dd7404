"""One sampling pass: apply the latest trees to a portion's slabs, measure the loss, and draw."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ootrain.model.scorer import Scorer
from ootrain.slab import Slab
from ootrain.train.growing.workset import Workset
from ootrain.train.job import Job
from ootrain.train.passes import Turns
from ootrain.train.rows import Rows
from ootrain.train.sampling.clumps import Clumps
from ootrain.train.sampling.importance import Chances
from ootrain.train.sampling.portions import Portion, can_be_shared
from ootrain.train.sampling.scores import StoreScores
from ootrain.train.sampling.sizing import FIRST_ROUND_ITERATIONS
from ootrain.train.seeds import derived_seed

# Rows drawn from at a time. Fewer would fit the cache better, but pass the GIL around more.
_BLOCK_ROWS = 2**16


@dataclass(frozen=True)
class Round:
    """Some iterations that grow on one sample, and how it is drawn."""

    first: int
    end: int
    chances: Chances
    next_rows: int
    portion: Portion = field(default_factory=Portion)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "chances": Chances(**data["chances"]),
            "portion": Portion(**data.get("portion", {"least_share": 1.0})),
        }
        return cls(**data | parts)


@dataclass(frozen=True)
class Drawn:
    workset: Workset
    first: int  # the iteration that it was drawn for
    share: float  # of the training rows, in the slabs that were read
    represented: float
    sample_loss: float
    largest_importance: float
    is_clumped: bool
    # For each slab that was read: its loss now, and when the sample before was drawn.
    losses: dict[int, float]
    earlier_losses: dict[int, float]

    @property
    def true_loss(self) -> float:
        return math.fsum(self.losses.values()) / self.share

    def gain_and_gap(self, last: "Drawn") -> tuple[float, float]:
        """The share of the loss that the trees grown on `last` took off, and how far that differs
        between the slabs that it came from and the others."""
        read, same = set(self.losses), self.losses.keys() & last.losses.keys()
        gap = self._gain_on(same) - self._gain_on(read - same) if read - same else 0.0
        return self._gain_on(read), abs(gap)

    def _gain_on(self, slabs: set[int]) -> float:
        before = math.fsum(self.earlier_losses[index] for index in slabs)
        return 1 - math.fsum(self.losses[index] for index in slabs) / before if before > 0 else 0.0


def draw(
    job: Job, kept: StoreScores, workset: Workset, current: Round, last: Drawn | None
) -> Drawn:
    """Fill the workset. If the sample does not fit, `workset.rows` still gives its size."""
    model, schema, slab_rows = job.model, job.reader.schema, job.census.slab_rows
    slabs = current.portion.slabs(slab_rows).tolist()
    share = int(slab_rows[slabs].sum()) / job.census.training_rows
    since = Scorer(model, schema, range(current.first, model.iterations))
    losses, earlier_losses = {}, {}
    sums, largest = np.zeros((2, len(slab_rows))), np.zeros(len(slab_rows))
    turns, rider = [Turns(slabs), Turns()], None
    if job.validation and job.rule.holds_out and current.portion.share == 1:
        rider = job.validation.ride(schema, turns[1])
    is_first = current.end - current.first == FIRST_ROUND_ITERATIONS
    clumps = Clumps(schema, model.objective) if is_first and can_be_shared(slab_rows) else None
    kept.start_pass(schema)
    workset.rows = 0

    def visit(index: int, slab: Slab) -> None:
        rows = _weighed(job.rule.apply(slab))
        if last and index in last.losses:
            earlier_losses[index] = last.losses[index]
        elif last:
            earlier_losses[index] = _losses(job, rows, kept.at(last.first, index, slab)).sum()
        scores = kept.at(current.first, index, slab)
        of_rows = _losses(job, rows, scores)
        seed = derived_seed(job.learner.seed, "sample", current.first, slab.first_row)
        chosen, chances, largest[index] = _choose(job, rows, scores, current.chances, share, seed)
        losses[index], sums[0, index] = of_rows.sum(), (of_rows[chosen] / chances).sum()
        if clumps:
            clumps.add(slab, chosen, rows.targets[chosen])
        with turns[0].take(index):
            position, workset.rows = workset.rows, workset.rows + len(chosen)
        if position + len(chosen) <= workset.capacity:
            if model.iterations > current.first:
                since.add(slab, scores := scores.copy())
            weights = None if rows.weights is None else rows.weights[chosen]
            sums[1, index] = workset.write_values(
                position, scores.take(chosen, axis=1), rows.targets[chosen], weights, chances
            )
            workset.write_codes(position, slab, chosen)
        kept.release()
        if rider:
            rider[0](index, slab)

    job.reader.visit(schema, visit, turns, slabs)
    if rider:
        rider[1]()
    sample_loss, represented = map(math.fsum, sums)
    spread = float(largest.max()), bool(clumps and clumps.found(slab_rows))
    return Drawn(
        workset, current.first, share, represented, sample_loss, *spread, losses, earlier_losses
    )


def _weighed(rows: Rows) -> Rows:
    """The same rows, of which those that are not for training have no weight."""
    if rows.training is None:
        return rows
    stand_in = rows.targets[rows.training.argmax()] if rows.training.any() else 0.0
    weights = rows.training * (1.0 if rows.weights is None else rows.weights)
    return Rows(np.where(rows.training, rows.targets, stand_in), weights, None, None)


def _losses(job: Job, rows: Rows, scores: np.ndarray) -> np.ndarray:
    losses = np.empty(len(rows.targets))
    for first in range(0, len(losses), _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        job.model.objective.losses(scores[:, block], rows.targets[block], losses[block])
    if rows.weights is not None:
        losses *= rows.weights
    return losses


def _choose(
    job: Job, rows: Rows, scores: np.ndarray, chances: Chances, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """A slab's rows in the sample, their chances, and the largest importance of any row."""
    parts = []
    for first in range(0, len(rows.targets), _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        weights = None if rows.weights is None else rows.weights[block]
        values = job.model.objective, scores[:, block], rows.targets[block], weights
        chosen, of_chosen, largest = chances.draw(*values, share, seed + first)
        parts.append((chosen + first, of_chosen, [largest]))
    chosen, of_chosen, largests = map(np.concatenate, zip(*parts, strict=True))
    return chosen, of_chosen, float(largests.max())
