"""Sets the starting score and the leaf values of l1, huber and quantile from their residuals."""

import threading
from dataclasses import replace

import numpy as np

from ootrain.kernels.structs import TILE_ROWS
from ootrain.model.scorer import offsets_of
from ootrain.model.tree import Tree
from ootrain.objectives.base import Refit
from ootrain.slab import Slab
from ootrain.train.growing.gradients import Grown
from ootrain.train.growing.monotone import held_monotone
from ootrain.train.growing.quantiles import Count, QuantileFinder
from ootrain.train.growing.workset import Workset
from ootrain.train.job import Job
from ootrain.train.passes import Reader
from ootrain.train.rows import RowRule


def refitted_base(base: float, refit: Refit, reader: Reader, rule: RowRule, weight: float) -> float:
    """From passes over the labels alone."""
    order = np.arange(TILE_ROWS, dtype=np.uint16)

    def sweep(count: Count) -> None:
        def visit(index: int, slab: Slab) -> None:
            rows, offsets = rule.apply(slab), offsets_of(slab)
            chosen = rows.indices(rows.training)
            for first in range(0, len(chosen), TILE_ROWS):
                part = chosen[first : first + TILE_ROWS]
                scores = np.zeros(len(part)) if offsets is None else offsets[part]
                weights = np.empty(0) if rows.weights is None else rows.weights[part]
                bounds = np.array([[0, len(part)]], np.int32)
                count(threading.get_ident(), order, bounds, rows.targets[part], scores, weights)

        reader.visit(reader.narrowed(()), visit)

    root = np.zeros(1, np.int64)
    return float(QuantileFinder(refit).refitted(np.array([base]), root, weight, sweep)[0])


class LeafRefitter:
    def __init__(self, job: Job, refit: Refit) -> None:
        self._job, self._finder = job, QuantileFinder(refit)

    def refit(self, workset: Workset, tree: Tree, grown: Grown) -> Grown:
        """Change the leaves of a tree that has just grown, while its rows still lie in them."""
        job, learner = self._job, self._job.learner

        def sweep(count: Count) -> None:
            def of_tile(worker: int, tile: int) -> None:
                rows = workset.rows_of(tile)
                places = workset.order.array[tile], workset.bounds.array[tile]
                values = workset.targets.array[rows], workset.scores.array[0, rows]
                count(worker, *places, *values, workset.weights_of(rows))

            for window in workset.windows(with_panels=False):
                job.runtime.share(of_tile, window, min(job.workers, len(window)))

        steps = tree.leaves["value"] / learner.learning_rate
        steps = self._finder.refitted(steps, grown.leaves, job.census.weight, sweep)
        if learner.max_delta_step and learner.max_delta_step > 0:
            steps = steps.clip(-learner.max_delta_step, learner.max_delta_step)
        if learner.monotone_constraints:
            steps = held_monotone(tree, steps, job.layout.fields)
        tree.leaves["value"] = values = steps * learner.learning_rate
        return replace(grown, values=values)
