"""The boosting loop: rounds of trees on a workset, with validation between them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ootrain.model.scorer import Scorer
from ootrain.model.tree import Tree
from ootrain.slab import Slab
from ootrain.train.growing.gradients import Diverged, Grown
from ootrain.train.growing.refit import LeafRefitter
from ootrain.train.growing.workset import Workset
from ootrain.train.job import Job
from ootrain.train.rows import Rows
from ootrain.train.sampling import sizing
from ootrain.train.sampling.sampler import Sampler
from ootrain.train.seeds import derived_seed

# On all the rows, a round is only the stretch between two validation passes.
ROUND_ITERATIONS = 10
_RUNAWAY_GAIN = 100


def write_rows(
    workset: Workset,
    position: int,
    slab: Slab,
    rows: Rows,
    chosen: np.ndarray,
    scores: np.ndarray,
    chance: float = 1.0,
) -> None:
    """Copy the chosen rows of a slab, which were all as likely to be drawn, and their `scores`."""
    used = slice(None) if len(chosen) == slab.rows else chosen
    weights = None if rows.weights is None else rows.weights[used]
    chances = np.full(len(chosen), chance) if workset.shape.sampled else None
    workset.write_values(position, scores, rows.targets[used], weights, chances)
    workset.write_codes(position, slab, chosen)


class Booster:
    """Forests and ranking change how a round's rows are chosen and what a tree is fitted to."""

    def __init__(self, job: Job) -> None:
        self._job, self._model = job, job.model
        self.sample_rows = 0  # the most that any tree grew on
        self.timings: dict[str, float] = Counter()  # type: ignore[assignment]
        self._sampler: Sampler | None = None
        self._workset: Workset | None = None  # unless it is the sampler's
        self._pending: Grown | None = None
        refit = job.model.objective.refit
        self._refitter = refit and LeafRefitter(job, refit)

    def run(
        self, first: int, goal: int, patience: int | None, after_iteration: Callable[[], None]
    ) -> None:
        """Grow until the model has `goal` iterations, or the best one after `first` has stood for
        `patience` more."""
        model, validation = self._model, self._job.validation
        try:
            while model.iterations < goal:
                to_come = (goal - model.iterations) * model.objective.outputs
                self._job.model_room.keep_ahead(to_come, self._close)
                with self._timed("passes"):
                    workset, represented, end = self._prepare()
                if validation and validation.is_due(first, patience):
                    self._validate()
                if patience and validation and validation.best_iteration(first, patience)[1]:
                    return
                self.sample_rows = max(self.sample_rows, workset.rows)
                while model.iterations < min(end, goal):
                    self._grow_iteration(workset, represented)
                    after_iteration()
                self._add_pending(workset if self._sampler else None)
            self._validate()
        finally:
            self._close()

    def _close(self) -> None:
        for holder in (self._sampler, self._workset):
            if holder:
                holder.close()
        self._sampler = self._workset = self._pending = None

    def _prepare(self) -> tuple[Workset, float, int]:
        """The rows for the next trees, the rows that they stand for, and the round's end."""
        job, rows = self._job, self._job.census.training_rows
        first_rows = sizing.first_rows(job.learner, rows, job.layout.categorical_share)
        if self._workset is None and first_rows:
            self._sampler = self._sampler or Sampler(job, first_rows)
            if prepared := self._sampler.prepare():
                return prepared
            self._close()
        if self._workset is None:
            self._workset = job.workset(rows, sampled=False)
            self._load_all_rows(self._workset)
        return self._workset, rows, self._round_end()

    def _round_end(self) -> int:
        return (self._model.iterations // ROUND_ITERATIONS + 1) * ROUND_ITERATIONS

    def _load_all_rows(self, workset: Workset) -> None:
        job = self._job
        scorer = Scorer(self._model, job.reader.schema)

        def load(index: int, slab: Slab) -> None:
            rows, position = job.rule.apply(slab), int(job.census.training_starts[index])
            chosen, scores = rows.indices(rows.training), scorer.raw_scores(slab)
            scores = scores if rows.training is None else scores[:, chosen]
            write_rows(workset, position, slab, rows, chosen, scores)

        job.reader.visit(job.reader.schema, load)
        workset.rows = workset.capacity

    def _grow_iteration(self, workset: Workset, represented: float) -> None:
        """The model gains all the iteration's trees or none, wherever a stop comes."""
        job, trees = self._job, []
        with self._timed("gradients"):
            outputs = job.gradient_step.compute(workset, self._model.iterations, self._pending)
            self._pending = None
        for output, gradients in enumerate(outputs):
            if output:
                self._add_pending(workset)
            self._choose_features(output)
            with self._timed("trees"):
                tree, grown = job.grower.grow(workset, output, gradients, represented)
                self._pending = self._settle_leaves(workset, tree, grown)
            if not np.isfinite(tree.leaves["value"]).all() or self._has_run_away(tree, output):
                raise Diverged("a tree's values have run away")
            trees.append(tree)
        self._model.trees += trees

    def _has_run_away(self, tree: Tree, output: int) -> bool:
        """Steps that overshoot leave ever more to gain, long before anything overflows."""
        first = self._model.trees[output] if self._model.trees else tree
        gain, first_gain = (float(each.splits["gain"].sum()) for each in (tree, first))
        overshoots = self._job.learner.learning_rate > 2 and gain > _RUNAWAY_GAIN * first_gain > 0
        return overshoots or not gain < np.inf

    def _settle_leaves(self, workset: Workset, tree: Tree, grown: Grown) -> Grown | None:
        """Give a new tree its final values, and return what the scores are to gain."""
        return self._refitter.refit(workset, tree, grown) if self._refitter else grown

    def _add_pending(self, workset: Workset | None) -> None:
        if workset and self._pending:
            with self._timed("gradients"):
                self._job.gradient_step.add_tree(workset, self._pending)
            self._pending = None

    def _choose_features(self, output: int) -> None:
        learner, fields = self._job.learner, self._job.layout.fields
        if learner.feature_fraction < 1:
            seed = derived_seed(learner.seed, "features", self._model.iterations, output)
            # A bit generator's raw stream is the one part of numpy.random that never changes.
            draws = np.random.PCG64(seed).random_raw(len(fields))
            count = max(1, round(learner.feature_fraction * len(fields)))
            fields["active"] = (draws <= np.sort(draws)[count - 1])[fields["feature"]]

    def _validate(self) -> None:
        if self._job.validation:
            with self._timed("validation"):
                self._job.validation.catch_up()

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.timings[step] += time.perf_counter() - started
