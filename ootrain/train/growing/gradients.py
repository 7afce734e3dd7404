"""Bring the workset's scores up to date, and turn them into integer gradients.

Each tree gets power-of-two scales, and as many 16-bit limbs as its gradients' spread needs. Both
follow from sums over all the rows. The last tree's are tried first, which usually saves a sweep.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ootrain.errors import OotrainError
from ootrain.kernels.partition import add_leaf_values
from ootrain.kernels.quantize import quantize, quantize_finely
from ootrain.kernels.structs import MULTIPLICITY_UNIT, TILE_ROWS
from ootrain.objectives.base import Objective
from ootrain.runtime import Runtime
from ootrain.train.growing.workset import MOST_LIMBS, Workset
from ootrain.train.seeds import derived_seed

WORKER_BYTES = 2 * 8 * TILE_ROWS
# On so few rows, full precision costs nothing that can be noticed.
_EXACT_ROWS = 10_000
# The ratio of the largest magnitude to the mean that one limb, and two, can serve.
_SPREADS = (2**11, 2**16)
_NOISE_STEP = 61
_NO_LEAVES = np.empty(0, np.int64), np.empty(0)

# Fills in some rows' unweighted gradients and hessians, and yields the output, for each in turn.
Derivatives = Callable[[Workset, slice, np.ndarray, np.ndarray], Iterator[int]]


class Diverged(OotrainError):
    """The scores have run away, so the trees so far are not worth keeping."""

    def __init__(self, sign: str) -> None:
        super().__init__(
            f"Training has diverged: {sign}. "
            "Lower --learning-rate, or bound the leaf values with --max-delta-step. "
            "If there is an --offset, check that it is on the scale of the raw score."
        )


@dataclass(frozen=True)
class Precision:
    limbs: int
    gradient_scale: float
    hessian_scale: float


_UNKNOWN = Precision(1, 0.0, 0.0)


@dataclass(frozen=True)
class Gradients:
    """One output's integer gradients, ready for a tree."""

    precision: Precision
    moving_limbs: np.ndarray
    limb_addresses: np.ndarray
    row_noise: float  # the variance that sampling adds to a sum of gradients, for each row in it
    gradient: int
    hessian: int


@dataclass(frozen=True)
class Grown:
    """The grower's nodes that are the leaves of its latest tree, and their values."""

    output: int
    leaves: np.ndarray
    values: np.ndarray


class _Sums:
    """For each output and tile."""

    def __init__(self, outputs: int, tiles: int) -> None:
        self.magnitudes = np.zeros((outputs, tiles, 2, 2))  # gradient or hessian; largest or sum
        self.totals = np.zeros((outputs, tiles, 2), np.int64)
        self.noises = np.zeros((outputs, tiles))


class GradientStep:
    def __init__(
        self, objective: Objective, seed: int, least_limbs: int, runtime: Runtime, workers: int
    ) -> None:
        self._objective, self._seed, self._least_limbs = objective, seed, least_limbs
        self._runtime = runtime
        self._buffers = np.empty((workers, 2, TILE_ROWS))
        self._precisions: list[Precision] = [_UNKNOWN] * objective.outputs
        # Forests and ranking put in their own, as theirs depend on more than a row's scores.
        self.derivatives: Derivatives = self._own_derivatives

    def add_tree(self, workset: Workset, grown: Grown | None) -> None:
        self._sweep(workset, lambda worker, tile: _add_tree(workset, tile, grown))

    def compute(self, workset: Workset, iteration: int, pending: Grown | None) -> list[Gradients]:
        """Add the pending tree on the way. Every tile's rows end at the root."""
        stale = [*range(self._objective.outputs)]
        sums = _Sums(len(stale), workset.tiles)
        while stale:
            self._quantize(workset, iteration, pending, stale, sums)
            tried, pending = self._precisions.copy(), None
            for output in stale:
                self._precisions[output] = self._precision(sums.magnitudes[output], workset.rows)
            stale = [output for output in stale if self._precisions[output] != tried[output]]
        return [
            Gradients(
                precision,
                workset.moving_limbs(output),
                np.array(
                    [limb.array[output].ctypes.data for limb in workset.limbs(precision.limbs)]
                ),
                math.fsum(sums.noises[output]) / workset.rows,
                *sums.totals[output].sum(axis=0).tolist(),
            )
            for output, precision in enumerate(self._precisions)
        ]

    def loss(self, workset: Workset) -> float:
        """The sum of the weighted losses."""
        sums = np.zeros(workset.tiles)

        def of_tile(worker: int, tile: int) -> None:
            rows = workset.rows_of(tile)
            losses = self._buffers[worker, 0, : rows.stop - rows.start]
            self._objective.losses(
                workset.scores.array[:, rows], workset.targets.array[rows], losses
            )
            if len(weights := workset.weights_of(rows)):
                losses *= weights
            sums[tile] = losses.sum()

        self._sweep(workset, of_tile)
        return math.fsum(sums)

    def _quantize(
        self, workset: Workset, iteration: int, pending: Grown | None, stale: list[int], sums: _Sums
    ) -> None:
        """Write the limbs and the sums of the `stale` outputs."""
        tried = self._precisions
        limbs = workset.limbs(max(precision.limbs for precision in tried))
        scales = np.array([(each.gradient_scale, each.hessian_scale) for each in tried])
        seeds = {
            output: derived_seed(self._seed, "rounding", iteration, output) for output in stale
        }

        def of_tile(worker: int, tile: int) -> None:
            _add_tree(workset, tile, pending)
            rows = workset.rows_of(tile)
            gradients, hessians = self._buffers[worker, :, : rows.stop - rows.start]
            for output in self.derivatives(workset, rows, gradients, hessians):
                if output not in seeds:
                    continue
                rounding = scales[output], seeds[output] + rows.start
                magnitudes, totals = sums.magnitudes[output, tile], sums.totals[output, tile]
                magnitudes[:] = totals[:] = 0
                targets = [limb.array[output, rows] for limb in limbs[: tried[output].limbs]]
                values = gradients, hessians, workset.weights_of(rows)
                quantize(*values, *rounding, targets[0], magnitudes, totals)
                sums.noises[output, tile] = _sampling_noise(workset, tile, gradients)
                for number, target in enumerate(targets if len(targets) > 1 else ()):
                    quantize_finely(gradients, hessians, *rounding, number, target, totals)

        self._sweep(workset, of_tile)

    def _own_derivatives(
        self, workset: Workset, rows: slice, gradients: np.ndarray, hessians: np.ndarray
    ) -> Iterator[int]:
        scores, targets = workset.scores.array[:, rows], workset.targets.array[rows]
        return self._objective.each_output(scores, targets, gradients, hessians)

    def _sweep(self, workset: Workset, of_tile: Callable[[int, int], None]) -> None:
        for window in workset.windows(with_panels=False):
            self._runtime.share(of_tile, window, min(len(self._buffers), len(window)))

    def _precision(self, magnitudes: np.ndarray, rows: int) -> Precision:
        largest = magnitudes[:, :, 0].max(axis=0).tolist()
        if not all(value < 1e140 for value in largest):
            raise Diverged("the gradients are no longer finite")
        sums = [math.fsum(magnitudes[:, kind, 1]) for kind in range(2)]
        spread = max(
            top * rows / total if total else 1 for top, total in zip(largest, sums, strict=True)
        )
        limbs = max(1 + sum(spread > most for most in _SPREADS), self._least_limbs)
        if rows <= _EXACT_ROWS or spread > rows / 16:
            limbs = MOST_LIMBS
        lower_limbs = 2.0 ** (16 * (limbs - 1))
        gradient_scale = _scale(largest[0], 32_000 * lower_limbs, sums[0])
        return Precision(limbs, gradient_scale, _scale(largest[1], 65_000 * lower_limbs, sums[1]))


def _scale(largest: float, limit: float, total: float) -> float:
    """The greatest power of two that keeps a row within `limit`, and the sum within 63 bits."""
    most = min(limit / max(largest, 1e-140), 2.0**61 / max(total, 1e-140))
    return math.ldexp(0.5, math.frexp(most)[1])


def _sampling_noise(workset: Workset, tile: int, gradients: np.ndarray) -> float:
    """Judged by some of the tile's rows. The gradients have been weighted."""
    if not workset.shape.sampled:
        return 0.0
    some = slice(0, len(gradients), _NOISE_STEP)
    missed = 1 - MULTIPLICITY_UNIT / workset.multiplicities.array[tile, some]
    return float((gradients[some] ** 2 * missed).mean()) * len(gradients)


def _add_tree(workset: Workset, tile: int, grown: Grown | None) -> None:
    """Add a tree, if there is one, and gather the tile's rows at the root again."""
    leaves = (grown.leaves, grown.values) if grown else _NO_LEAVES
    scores = workset.scores.array[grown.output if grown else 0, workset.rows_of(tile)]
    add_leaf_values(*leaves, workset.order.array[tile], workset.bounds.array[tile], scores)
