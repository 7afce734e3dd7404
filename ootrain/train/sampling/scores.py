"""Every row's score, kept between the passes of a sampled training."""

import threading
from functools import cache

import numpy as np

from ootrain.model.model import Model
from ootrain.model.scorer import Scorer, initial_scores
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.train.spill import RowArray

_UNSEEN = -1


class StoreScores:
    """A slab's scores catch up with the model when a pass reads it, which not every pass does."""

    def __init__(self, model: Model, array: RowArray, slab_count: int) -> None:
        self._model, self._array = model, array
        self._applied = np.full(slab_count, _UNSEEN)
        self._preparing = threading.Lock()  # or every worker would prepare the same trees

    def start_pass(self, schema: Schema) -> None:
        """Trees are prepared once for a pass, and let go of with the next."""
        self._scorer = cache(lambda first, end: Scorer(self._model, schema, range(first, end)))

    def at(self, iteration: int, index: int, slab: Slab) -> np.ndarray:
        """A slab's scores after some iterations, which are no fewer than were last asked for."""
        outputs, applied = self._model.objective.outputs, int(self._applied[index])
        start, end = outputs * slab.first_row, outputs * (slab.first_row + slab.rows)
        scores = self._array.array[start:end].reshape(outputs, -1)
        if applied == _UNSEEN:
            scores[:] = initial_scores(self._model, slab)
        with self._preparing:
            scorer = self._scorer(max(applied, 0), iteration)
        scorer.add(slab, scores)
        self._applied[index] = iteration
        return scores

    def release(self) -> None:
        self._array.release()
