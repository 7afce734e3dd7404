"""The passes of a linear fit: sums over the training rows for each bin of each feature.

Bins are numbered feature after feature. Each slab is summed alone and the slabs are added in
order, so that neither threads nor memory change a sum.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ootrain.kernels.linear import FEATURES_AT_ONCE, add_entries, add_to_entries
from ootrain.model.scorer import initial_scores
from ootrain.slab import Slab
from ootrain.train.passes import Turns
from ootrain.train.rows import RowRule
from ootrain.train.setup import Start

# Rows at a time, so that their scores stay in the second-level cache.
_BLOCK_ROWS = 2**15
# Takes rows' scores, targets and weights, and yields the values to sum for each bin.
Terms = Callable[[np.ndarray, np.ndarray, np.ndarray], Iterator[np.ndarray]]


class BinSums:
    def __init__(self, start: Start, rule: RowRule) -> None:
        self._model, self._reader, self._rule = start.model, start.reader, rule
        sizes = np.array([len(coding.recode) for coding in start.codings])
        self._first_entries = np.cumsum(sizes) - sizes
        self.first_bins = np.cumsum([0] + [coding.codes for coding in start.codings])
        self.bins = int(self.first_bins[-1])
        # The bin of each stored code, and last that of the columns that only fill a set of four.
        recodes = zip(start.codings, self.first_bins, strict=False)
        self._bins_of_entries = np.concatenate([*(c.recode + at for c, at in recodes), [self.bins]])

    def at_start(self) -> np.ndarray:
        """The loss with no weights; the rows in each bin; each output's hessians in each bin."""
        objective = self._model.objective

        def terms(
            scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
        ) -> Iterator[np.ndarray]:
            yield np.sign(weights)
            gradients, hessians = np.empty((2, len(targets)))
            for _ in objective.each_output(scores, targets, gradients, hessians):
                yield hessians * weights

        return self._sum(None, terms, 1 + objective.outputs)

    def at(self, bin_weights: np.ndarray) -> np.ndarray:
        """The loss at `[outputs, bins]` of weights, and then its gradient."""
        objective = self._model.objective

        def terms(
            scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
        ) -> Iterator[np.ndarray]:
            gradients, hessians = np.empty((2, len(targets)))
            for _ in objective.each_output(scores, targets, gradients, hessians):
                yield gradients * weights

        tables = np.pad(bin_weights, ((0, 0), (0, 1))).take(self._bins_of_entries, axis=1)
        return self._sum(tables, terms, objective.outputs)

    def _sum(self, tables: np.ndarray | None, terms: Terms, count: int) -> np.ndarray:
        loss, totals, turns = np.zeros(1), np.zeros((count, len(self._bins_of_entries))), Turns()

        def visit(index: int, slab: Slab) -> None:
            sums = np.zeros_like(totals)
            of_slab = self._sum_slab(slab, tables, terms, sums)
            with turns.take(index):
                np.add(loss, of_slab, out=loss)
                np.add(totals, sums, out=totals)

        self._reader.visit(self._reader.schema, visit, [turns])
        by_bin = (np.bincount(self._bins_of_entries, total)[:-1] for total in totals)
        return np.concatenate([loss, *by_bin])

    def _sum_slab(
        self, slab: Slab, tables: np.ndarray | None, terms: Terms, sums: np.ndarray
    ) -> float:
        rows, columns, loss = self._rule.apply(slab), self._columns(slab), 0.0
        targets, weights = (
            rows.targets,
            np.ones(slab.rows) if rows.weights is None else rows.weights,
        )
        if rows.training is not None:
            targets, weights = np.where(rows.training, targets, 1.0), weights * rows.training
        all_scores = initial_scores(self._model, slab)
        for first in range(0, slab.rows if weights.any() else 0, _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            scores, losses = all_scores[:, block], np.empty(len(targets[block]))
            for output, table in enumerate(() if tables is None else tables):
                add_entries(slab.buffer, columns, first, table, scores[output])
            self._model.objective.losses(scores, targets[block], losses)
            loss += (losses * weights[block]).sum()
            for values, table in zip(
                terms(scores, targets[block], weights[block]), sums, strict=True
            ):
                add_to_entries(slab.buffer, columns, first, values, table)
        return loss

    def _columns(self, slab: Slab) -> np.ndarray:
        masks = (1 << 8 * slab.code_bytes) - 1
        columns = np.stack([slab.offsets, slab.code_bytes, masks, self._first_entries], axis=1)
        filler = [0, 0, 0, len(self._bins_of_entries) - 1]
        return np.vstack([columns, *[filler] * (-len(columns) % FEATURES_AT_ONCE)])
