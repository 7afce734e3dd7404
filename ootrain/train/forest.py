"""A random forest: every tree is fitted to the labels, on its own bootstrap of the rows.

Leaves are shrunk by the number of trees, so that the trees' sum is their mean. On tall tables a
pass draws an even sample, and a round of trees each bootstrap that.
"""

from collections.abc import Iterator

import numpy as np

from ootrain.kernels.bootstrap import bootstrap
from ootrain.model.scorer import initial_scores
from ootrain.model.tree import Tree
from ootrain.options import LearnerOptions
from ootrain.slab import Slab
from ootrain.train.booster import Booster, write_rows
from ootrain.train.growing.gradients import Grown
from ootrain.train.growing.workset import Workset
from ootrain.train.job import Job
from ootrain.train.sampling import sizing
from ootrain.train.seeds import derived_seed

# The trees' noise averages out, so a forest needs far fewer rows for a leaf than boosting does.
_SAMPLE_ROWS_PER_LEAF = 1000


def sample_rows(learner: LearnerOptions, rows: int) -> int:
    if isinstance(learner.sample, int):
        return min(learner.sample, rows)
    wanted = max(sizing.FEWEST_ROWS, _SAMPLE_ROWS_PER_LEAF * learner.num_leaves)
    return wanted if learner.sample == "auto" and 2 * wanted <= rows else rows


class Forest(Booster):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        job.gradient_step.derivatives = self._bootstrapped

    def _prepare(self) -> tuple[Workset, float, int]:
        job, rows = self._job, self._job.census.training_rows
        wanted = sample_rows(job.learner, rows)
        if self._workset is None or wanted < rows:
            self._workset = self._workset or job.workset(wanted, sampled=wanted < rows)
            self._load(self._workset)
        return self._workset, rows, self._round_end()

    def _load(self, workset: Workset) -> None:
        """Draw one row from each of as many even stretches as the workset holds."""
        job, total = self._job, self._job.census.training_rows
        starts = [row * workset.capacity // total for row in job.census.training_starts.tolist()]

        def load(index: int, slab: Slab) -> None:
            rows, count = job.rule.apply(slab), starts[index + 1] - starts[index]
            chosen = rows.indices(rows.training)
            if count < len(chosen):
                edges = np.arange(count + 1) * len(chosen) // max(count, 1)
                seed = derived_seed(job.learner.seed, "sample", self._round_end(), index)
                draws = (np.random.PCG64(seed).random_raw(count) >> 1).astype(np.int64)
                chosen = chosen[edges[:-1] + draws % np.diff(edges)]
            scores = initial_scores(self._model, slab)[:, chosen]
            write_rows(workset, starts[index], slab, rows, chosen, scores, starts[-1] / total)

        job.reader.visit(job.reader.schema, load)
        workset.rows = workset.capacity

    def _bootstrapped(
        self, workset: Workset, rows: slice, gradients: np.ndarray, hessians: np.ndarray
    ) -> Iterator[int]:
        scores, targets = workset.scores.array[:, rows], workset.targets.array[rows]
        seed = derived_seed(self._job.learner.seed, "bootstrap", self._model.iterations, rows.start)
        for output in self._model.objective.each_output(scores, targets, gradients, hessians):
            bootstrap(seed, gradients, hessians)
            yield output

    def _settle_leaves(self, workset: Workset, tree: Tree, grown: Grown) -> None:
        """No tree sees another's scores. Rounded gradients can put a share just past 0 or 1."""
        if self._model.objective.task != "number":
            base, shrinkage = self._model.base_scores[grown.output], self._job.learner.learning_rate
            tree.leaves["value"] = grown.values.clip(-base * shrinkage, (1 - base) * shrinkage)

    def _add_pending(self, workset: Workset | None) -> None:
        """The rows only go back to the root, for the next class."""
        if workset:
            self._job.gradient_step.add_tree(workset, None)

    def _validate(self) -> None:
        """Part of a forest is not a smaller forest, so it has no curve."""
