"""The objective for ranking the rows of each query by a grade of relevance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ootrain.objectives.base import LARGEST_LINKED_STEP
from ootrain.objectives.numbers import Numeric
from ootrain.schema import Column

# Both are LightGBM's limits too.
HIGHEST_GRADE = 30
MOST_QUERY_ROWS = 10_000
_NEEDS_QUERIES = "lambdarank has no loss for a row alone: train.ranking works on whole queries"


def are_not_grades(labels: np.ndarray) -> np.ndarray:
    return (labels < 0) | (labels > HIGHEST_GRADE) | (labels > np.floor(labels))


@dataclass(frozen=True)
class Lambdarank(Numeric):
    name = "lambdarank"
    task = "rank"
    default_metrics = ("ndcg@10",)
    largest_step = LARGEST_LINKED_STEP
    label_words = f"whole numbers from 0 to {HIGHEST_GRADE}"

    def base_scores(self, means: Sequence[float], column: Column) -> list[float]:
        if not means[0]:
            raise self._nothing_to_learn(column, 0)
        return [0.0]

    def gradients(
        self,
        scores: np.ndarray,
        targets: np.ndarray,
        output: int,
        gradients: np.ndarray,
        hessians: np.ndarray,
    ) -> None:
        raise TypeError(_NEEDS_QUERIES)

    def losses(self, scores: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
        raise TypeError(_NEEDS_QUERIES)

    def _unsuitable(self, labels: np.ndarray) -> np.ndarray:
        return are_not_grades(labels)
