"""Finding the queries among rows that lie in any order."""

from functools import cache

import numpy as np

from ootrain.errors import OotrainError
from ootrain.kernels.ranking import WORK_ROWS, fill_discounts
from ootrain.objectives.ranking import MOST_QUERY_ROWS

# Queries are spread by a hash over buckets of about this many rows, which are sorted in memory.
BUCKET_ROWS = 2**17
_MOST_BUCKET_ROWS = 4 * BUCKET_ROWS


@cache
def discounts() -> np.ndarray:
    fill_discounts(found := np.empty(MOST_QUERY_ROWS))
    return found


def work_space() -> np.ndarray:
    return np.empty((WORK_ROWS, MOST_QUERY_ROWS))


def check_bucket(rows: int) -> None:
    """Queries within the limit do not overfill a bucket."""
    if rows > _MOST_BUCKET_ROWS:
        raise _too_large()


def by_query(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' numbers, query by query, and for each of those whether it starts a query."""
    order = groups.argsort(kind="stable").astype(np.uint32)
    starts, ordered = np.ones(len(groups), np.bool_), groups[order]
    starts[1:] = ordered[1:] != ordered[:-1]
    if (ordered[MOST_QUERY_ROWS:] == ordered[:-MOST_QUERY_ROWS]).any():
        raise _too_large()
    return order, starts


def _too_large() -> OotrainError:
    return OotrainError(
        f"A value of the --group column has more than {MOST_QUERY_ROWS:,} rows, the limit for a "
        "query in ranking. Check that the column names queries, or divide the largest."
    )
