"""LambdaRank's gradients and NDCG, a query at a time.

A label is a whole grade below `GRADES`, and its gain is 2 to that power, less 1. `starts` marks
the first row of each query. `work` has `WORK_ROWS` rows, each as long as the longest query can be.
"""

import numpy as np

from ootrain.kernels.intrinsics import exp, log, use_wide_vectors
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray

GRADES = 32
WORK_ROWS = 6
_SCORES, _GAINS, _ODDS, _GRADIENTS, _HESSIANS, _TOP = range(WORK_ROWS)
# Only pairs with a row ranked this high count: LightGBM's lambdarank_truncation_level.
_TRUNCATION = 30
# Those rows lie in the lanes of `work[_TOP]`, as loops of a fixed length leave no remainder.
_LANES = 32
_SCORE, _GAIN, _ODD, _DISCOUNT, _GRADIENT, _HESSIAN, _PULLED, _PULL, _CURVE = range(
    0, 9 * _LANES, _LANES
)
_GAPS = (1750, 701, 301, 132, 57, 23, 10, 4, 1)


@kernel
def fill_discounts(discounts: Array) -> None:
    for rank in range(len(discounts)):
        discounts[rank] = log(2.0) / log(rank + 2.0)


@helper
def _query_end(starts: Array, first: int) -> int:
    end = first + 1
    while end < len(starts) and not starts[end]:
        end += 1
    return end


@helper
def _rank(rows: Array, scores: Array, labels: Array, work: Array) -> None:
    """Shell-sort a query's rows by falling score, then by number, and list scores and gains."""
    keys = work[_SCORES]
    for place in range(len(rows)):
        keys[place] = scores[rows[place]]
    for gap in _GAPS:
        for end in range(gap, len(rows)):
            key, row, place = keys[end], rows[end], end
            while place >= gap and (
                keys[place - gap] < key or (keys[place - gap] == key and rows[place - gap] > row)
            ):
                keys[place], rows[place] = keys[place - gap], rows[place - gap]
                place -= gap
            keys[place], rows[place] = key, row
    for place in range(len(rows)):
        work[_GAINS, place] = (1 << np.int64(labels[rows[place]])) - 1


@helper
def _ideal_gain(rows: Array, labels: Array, discounts: Array, top: int, counts: Array) -> float:
    for grade in range(GRADES):
        counts[grade] = 0
    for place in range(len(rows)):
        counts[np.int64(labels[rows[place]])] += 1
    total, rank = 0.0, 0
    for grade in range(GRADES - 1, 0, -1):
        for _ in range(min(int(counts[grade]), top - rank)):
            total += ((1 << grade) - 1) * discounts[rank]
            rank += 1
    return total


@helper
def _total(top: Array, first: int) -> float:
    """The sum of a row of lanes, in an order that lets the additions overlap."""
    total = 0.0
    for lane in range(first, first + _LANES, 8):
        low = (top[lane] + top[lane + 4]) + (top[lane + 2] + top[lane + 6])
        total += low + ((top[lane + 1] + top[lane + 5]) + (top[lane + 3] + top[lane + 7]))
    return total


@helper
def _fill_lanes(size: int, discounts: Array, work: Array) -> None:
    """A lane with no row has no discount, and so no effect."""
    top = work[_TOP]
    for lane in range(_LANES):
        place = min(lane, size - 1)
        top[_SCORE + lane], top[_GAIN + lane] = work[_SCORES, place], work[_GAINS, place]
        top[_ODD + lane] = work[_ODDS, place]
        top[_DISCOUNT + lane] = discounts[lane] if lane < min(size, _TRUNCATION) else 0.0
        top[_GRADIENT + lane] = top[_HESSIAN + lane] = top[_PULLED + lane] = 0.0


@helper
def _add_pairs(lower: int, discount: float, spread: float, work: Array) -> None:
    """Add the pairs of one row with each of the top rows that is ranked above it."""
    score, gain, odds, top = (
        work[_SCORES, lower],
        work[_GAINS, lower],
        work[_ODDS, lower],
        work[_TOP],
    )
    for lane in range(_LANES):
        gap, distance = top[_GAIN + lane] - gain, spread + abs(top[_SCORE + lane] - score)
        share = 1 / ((top[_ODD + lane] + odds) * distance)
        wrong = (odds if gap > 0 else top[_ODD + lane]) * share
        pull = gap * max(top[_DISCOUNT + lane] - discount, 0.0) * wrong
        curve = abs(pull) * max(1 - wrong * distance, 0.0)
        top[_PULL + lane], top[_CURVE + lane] = pull, curve
        top[_GRADIENT + lane] -= pull
        top[_HESSIAN + lane] += curve
        top[_PULLED + lane] += abs(pull)
    work[_GRADIENTS, lower], work[_HESSIANS, lower] = _total(top, _PULL), _total(top, _CURVE)


@kernel
def lambda_gradients(
    order: Array,
    starts: Array,
    scores: Array,
    labels: Array,
    discounts: Array,
    work: Array,
    derivatives: Array,
) -> None:
    """Fill in `[row, gradient or hessian]`. `order` lists the rows query by query, and is left
    ranked, so that the next call has little to sort."""
    use_wide_vectors()
    first = 0
    while first < len(order):
        end = _query_end(starts, first)
        rows, size, first = order[first:end], end - first, end
        ideal = _ideal_gain(rows, labels, discounts, _TRUNCATION, work[_TOP])
        _rank(rows, scores, labels, work)
        best, top = work[_SCORES, 0], work[_TOP]
        for place in range(size):
            work[_ODDS, place] = exp(work[_SCORES, place] - best)
        spread = 1.0 if best == work[_SCORES, size - 1] else 0.01
        _fill_lanes(size, discounts, work)
        for lower in range(size):
            _add_pairs(lower, discounts[lower], spread, work)
        for lane in range(min(size, _LANES)):
            work[_GRADIENTS, lane] += top[_GRADIENT + lane]
            work[_HESSIANS, lane] += top[_HESSIAN + lane]
        pulled = 2 * _total(top, _PULLED)
        # Queries with many wrong pairs are damped, as by LightGBM's lambdarank_norm.
        scale = log(1 + pulled / ideal) / log(2.0) / pulled if pulled else 0.0
        for place in range(size):
            derivatives[rows[place], 0] = work[_GRADIENTS, place] * scale
            derivatives[rows[place], 1] = work[_HESSIANS, place] * scale


@kernel
def sum_ndcg(
    order: Array,
    starts: Array,
    scores: Array,
    labels: Array,
    weights: Array,
    discounts: Array,
    top: int,
    work: Array,
) -> tuple[float, float]:
    """The sum of the queries' weighted NDCG, and of their weights. Tied rows share their ranks."""
    total = total_weight = 0.0
    first = 0
    while first < len(order):
        end = _query_end(starts, first)
        rows, size, first = order[first:end], end - first, end
        ideal = _ideal_gain(rows, labels, discounts, top, work[_TOP])
        _rank(rows, scores, labels, work)
        weight = found = gains = shared = tied = 0.0
        for place in range(size):
            weight += weights[rows[place]] / size
            gains, tied = gains + work[_GAINS, place], tied + 1
            shared += discounts[place] if place < top else 0.0
            if place + 1 == size or work[_SCORES, place + 1] != work[_SCORES, place]:
                found += gains * shared / tied
                gains = shared = tied = 0.0
        total += weight * found / ideal if ideal else 0.0
        total_weight += weight
    return total, total_weight
