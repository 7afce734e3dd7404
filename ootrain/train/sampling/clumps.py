"""Whether the rows with some code or label lie together in a few slabs, which a portion may miss.

The first sample is drawn from every slab, so it shows any clump that trees could learn from.
"""

import threading

import numpy as np

from ootrain.kernels.draws import tally_slab
from ootrain.objectives.base import Objective
from ootrain.schema import Schema
from ootrain.slab import Slab

_LABEL_CODES = 2**16
# Rows that are spread over this many slabs are met by nearly every portion.
_ENOUGH_SLABS = 16
# A count is beyond chance from this many standard deviations, and as many rows, above its mean.
_SIGNIFICANCE = 6


class Clumps:
    """Counts each code's drawn rows: in all, and in the slab with the most. Any thread may add."""

    def __init__(self, schema: Schema, objective: Objective) -> None:
        sizes = np.array([*(feature.code_count for feature in schema.features), _LABEL_CODES])
        self._starts = np.cumsum(sizes) - sizes
        self._counts = np.zeros((3, sizes.sum()), np.uint32)
        self._has_classes, self._adding = objective.task == "multiclass", threading.Lock()

    def add(self, slab: Slab, chosen: np.ndarray, targets: np.ndarray) -> None:
        """A label's code is its class, or its sign, its exponent and four more bits."""
        labels = targets if self._has_classes else targets.view(np.uint64) >> np.uint64(48)
        first_byte = np.zeros(1, np.int64)
        label_column = labels.astype("<u2").view(np.uint8), first_byte, first_byte + 2
        with self._adding:
            tally_slab(
                slab.buffer, slab.offsets, slab.code_bytes, chosen, self._starts, self._counts
            )
            tally_slab(*label_column, np.arange(len(chosen)), self._starts[-1:], self._counts)

    def found(self, slab_rows: np.ndarray) -> bool:
        """`slab_rows` are each slab's training rows."""
        _, total, most = self._counts
        expected = total * (slab_rows.max() / slab_rows.sum())
        unlikely = most > expected + _SIGNIFICANCE * (np.sqrt(expected) + 1)
        return bool((unlikely & (most > total // _ENOUGH_SLABS)).any())
