"""What training needs to know before the first tree, from the labels and a few slabs."""

import math
import threading
from dataclasses import dataclass

import numpy as np

from ootrain.model.scorer import offsets_of
from ootrain.slab import Slab
from ootrain.train.passes import Reader
from ootrain.train.rows import RowRule

_LIGHT_MEAN_WEIGHT = 0.01
_COUNTED_SLABS = 4
_COUNTED_VALUES = 2**24


@dataclass(frozen=True)
class Census:
    # The rows of each kind before each slab, and after the last.
    training_starts: np.ndarray
    validation_starts: np.ndarray
    means: list[float]  # of the objective's base terms
    weight: float  # of all the training rows
    weight_spread: float  # the mean weight over the smallest

    @property
    def training_rows(self) -> int:
        return int(self.training_starts[-1])

    @property
    def slab_rows(self) -> np.ndarray:
        """The training rows in each slab."""
        return np.diff(self.training_starts)

    @property
    def mean_weight(self) -> float:
        return self.weight / self.training_rows

    @property
    def weight_unit(self) -> float:
        """The weight that penalties are measured in. Tiny weights would drown in units of 1."""
        return self.mean_weight if self.mean_weight < _LIGHT_MEAN_WEIGHT else 1.0

    @property
    def validation_rows(self) -> int:
        return int(self.validation_starts[-1])


def take_census(reader: Reader, rule: RowRule) -> Census:
    counts = np.zeros((2, reader.store.slab_count + 1), np.int64)
    sums: dict[int, list[float]] = {}
    lightest = np.full(reader.store.slab_count, np.inf)

    def count(index: int, slab: Slab) -> None:
        rows = rule.apply(slab)
        for kind, mask in enumerate((rows.training, rows.validation)):
            counts[kind, index + 1] = slab.rows if mask is None else np.count_nonzero(mask)
        used = slice(None) if rows.training is None else rows.training
        weights = None if rows.weights is None else rows.weights[used]
        lightest[index] = 1 if weights is None else weights.min(initial=np.inf)
        offsets = offsets_of(slab)
        terms = rule.objective.base_terms(
            rows.targets[used], None if offsets is None else offsets[used]
        )
        weight = counts[0, index + 1] if weights is None else weights.sum()
        sums[index] = [weight, *((t if weights is None else t * weights).sum() for t in terms)]

    reader.visit(reader.narrowed(()), count)
    starts = counts.cumsum(axis=1)
    weight, *totals = map(math.fsum, zip(*sums.values(), strict=True))
    if not weight:
        return Census(starts[0], starts[1], [], 0.0, 1)
    spread = weight / starts[0, -1] / lightest.min()
    return Census(starts[0], starts[1], [total / weight for total in totals], weight, spread)


def count_codes(reader: Reader) -> list[np.ndarray]:
    """For each feature, the rows with each code, among some rows from all over the store."""
    features, slab_count = reader.schema.features, reader.store.slab_count
    counts = [np.zeros(feature.code_count, np.int64) for feature in features]
    step = -(-slab_count // _COUNTED_SLABS)
    rows_each = min(max(_COUNTED_VALUES // _COUNTED_SLABS // len(features), 1024), 16_384)
    adding = threading.Lock()

    def count(index: int, slab: Slab) -> None:
        rows = slice(0, slab.rows, -(-slab.rows // rows_each))
        with adding:
            for total, codes in zip(counts, slab.codes, strict=True):
                total += np.bincount(codes[rows], minlength=len(total))

    reader.peek(reader.schema, count, (), range(step // 2, slab_count, step))
    return counts
