"""The linear learner: one weight for each bin, fitted by L-BFGS with a pass for each step.

It minimises the sum of the weighted losses, plus `lambda_l2` times half the sum of the squared
weights. The intercept is free, so at the optimum each feature's weights sum to 0. The search
therefore has no intercept of its own and penalises weights about their feature's mean, which rids
it of the nearly flat directions that make one-hot problems slow.
"""

from pathlib import Path

import numpy as np

from ootrain.runtime import Runtime
from ootrain.train import passes
from ootrain.train.linear.bin_sums import BinSums
from ootrain.train.linear.bin_trees import tree_of_bins
from ootrain.train.linear.journal import Journal
from ootrain.train.outline import Outline
from ootrain.train.request import Request
from ootrain.train.setup import Start, make_start
from ootrain.train.spill import MAPPING_SLACK_BYTES

_SCIPY_BYTES = 50_000_000
# L-BFGS keeps 25 vectors. The rest is temporaries, and then the trees and their scorer.
_BYTES_PER_WEIGHT = 500
# The search stops when a step lowers the loss by less than this share.
_TOLERANCE = 1e-9
# The loss at the start, in the search's units. Its first step has length 1, which is then short.
_FIRST_LOSS = 100.0


def start_linear(request: Request, runtime: Runtime, scratch: Path) -> Start:
    readers = allot_for_linear(Outline.of(request), runtime)
    return make_start(request, None, runtime, scratch, readers)


def allot_for_linear(outline: Outline, runtime: Runtime) -> int:
    """Take the memory for the weights and the readers, and return how many readers that is."""
    schema, budget, outputs = outline.schema, runtime.budget, outline.objective.outputs
    weights = (outputs + 1) * sum(feature.code_count for feature in schema.features)
    slabs = filter(None, (outline.slab_rows, outline.valid_slab_rows))
    reader_bytes = sum(passes.worker_bytes(schema, rows, outputs) for rows in slabs)
    reader_bytes += 8 * weights + MAPPING_SLACK_BYTES
    fixed_bytes = _SCIPY_BYTES + _BYTES_PER_WEIGHT * weights
    budget.require(fixed_bytes + reader_bytes, "fit a linear model on these columns")
    budget.take(fixed_bytes)
    readers = budget.workers(runtime.threads, reader_bytes, 0.8)
    budget.take(readers * reader_bytes)
    return readers


def fit_linear(request: Request, start: Start, journal: Journal, runtime: Runtime) -> int:
    """Give the start's model its weights, and return the number of L-BFGS iterations."""
    from scipy.optimize import minimize

    model, most = start.model, request.learner.num_iterations
    penalty = request.learner.lambda_l2 * start.census.weight_unit
    problem = _Problem(BinSums(start, request.rule), journal, request, penalty)
    with runtime.progress.task("Training", most, "iteration") as advance:
        found = minimize(
            problem.evaluate,
            np.zeros(problem.scales.size),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: advance(1),
            options={"maxiter": most, "maxfun": 20 * most, "ftol": _TOLERANCE, "gtol": 1e-10},
        )
    if found.nit >= most:
        runtime.progress.note(
            f"The loss was still falling after {most:,} iterations. For the optimum, raise "
            "--num-iterations or --lambda-l2."
        )
    weights, means = problem.centred(problem.weights(found.x))
    model.base_scores = (model.base_scores + means.sum(axis=1)).tolist()
    for feature, coding in enumerate(start.codings):
        bins = slice(*problem.first_bins[feature : feature + 2])
        for values, hessians in zip(weights[:, bins], problem.hessians[:, bins], strict=True):
            model.trees.append(tree_of_bins(feature, coding, values, problem.rows[bins], hessians))
    return int(found.nit)


class _Problem:
    """The penalised loss, in coordinates in which each bin has about the same curvature."""

    def __init__(self, sums: BinSums, journal: Journal, request: Request, penalty: float) -> None:
        self._sums, self._journal, self._penalty = sums, journal, penalty
        size = 1 + (1 + request.rule.objective.outputs) * sums.bins
        first = journal.answer(np.empty(0), size, sums.at_start)
        self.first_bins, self.rows = sums.first_bins, first[1 : 1 + sums.bins]
        self.hessians = first[1 + sums.bins :].reshape(-1, sums.bins)
        self._seen = self.rows > 0  # the other bins keep a weight of 0
        self._loss_unit = first[0] / _FIRST_LOSS if first[0] > 0 else 1.0
        curvatures = np.maximum(self.hessians + self._penalty, 1e-12 * self.hessians.max())
        self.scales = np.sqrt(self._loss_unit / curvatures[:, self._seen])

    def weights(self, point: np.ndarray) -> np.ndarray:
        weights = np.zeros(self.hessians.shape)
        weights[:, self._seen] = point.reshape(self.scales.shape) * self.scales
        return weights

    def centred(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights less their feature's mean, and those means."""
        starts, sizes = self.first_bins[:-1], np.diff(self.first_bins)
        means = np.add.reduceat(weights, starts, axis=1) / np.add.reduceat(1 * self._seen, starts)
        return (weights - means.repeat(sizes, axis=1)) * self._seen, means

    def evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = self.weights(point)
        sums = self._journal.answer(point, 1 + weights.size, lambda: self._sums.at(weights))
        centred = self.centred(weights)[0]
        loss = sums[0] + self._penalty / 2 * np.square(centred).sum()
        gradient = sums[1:].reshape(weights.shape) + self._penalty * centred
        scaled = gradient[:, self._seen] * self.scales / self._loss_unit
        return loss / self._loss_unit, scaled.reshape(-1)
