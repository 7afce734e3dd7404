"""LambdaRank's gradients and NDCG, a query at a time.

A label is a whole grade below `GRADES`, and its gain is 2 to that power, less 1. `starts` marks
the first row of each query. `work` has `WORK_ROWS` rows, each longer than the longest query.
"""

import numpy as np

from ootrain.kernels.intrinsics import exp, log, use_wide_vectors
from ootrain.kernels.jit import helper, kernel

Array = np.ndarray

GRADES = 32
WORK_ROWS = 7
_SCORES, _GAINS, _ODDS, _GRADIENTS, _HESSIANS, _PULLS, _CURVES = range(WORK_ROWS)
# Only pairs with a row ranked this high count: LightGBM's lambdarank_truncation_level.
_TRUNCATION = 30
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
def _total(values: Array, count: int) -> float:
    """Four running sums, so that an addition need not wait for the one before."""
    values[count] = values[count + 1] = values[count + 2] = 0.0
    first = second = third = fourth = 0.0
    for place in range(0, count, 4):
        first, second = first + values[place], second + values[place + 1]
        third, fourth = third + values[place + 2], fourth + values[place + 3]
    return (first + second) + (third + fourth)


@helper
def _add_pairs(upper: int, size: int, discounts: Array, spread: float, work: Array) -> None:
    """Add the pairs of one row with each row ranked below it."""
    score, gain, odds = work[_SCORES, upper], work[_GAINS, upper], work[_ODDS, upper]
    below, count, discount = upper + 1, size - upper - 1, discounts[upper]
    scores, gains, all_odds = work[_SCORES][below:], work[_GAINS][below:], work[_ODDS][below:]
    gradients, hessians = work[_GRADIENTS][below:], work[_HESSIANS][below:]
    pulls, curves, lower_discounts = work[_PULLS], work[_CURVES], discounts[below:]
    for lower in range(count):
        gap, both = gain - gains[lower], odds + all_odds[lower]
        wrong = (all_odds[lower] if gap > 0 else odds) / both
        change = gap * (discount - lower_discounts[lower]) / (spread + (score - scores[lower]))
        pulls[lower] = change * wrong
        curves[lower] = abs(change * wrong) * (1 - wrong)
    for lower in range(count):
        gradients[lower] += pulls[lower]
        hessians[lower] += curves[lower]
    work[_GRADIENTS, upper] -= _total(pulls, count)
    work[_HESSIANS, upper] += _total(curves, count)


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
        ideal = _ideal_gain(rows, labels, discounts, _TRUNCATION, work[_PULLS])
        _rank(rows, scores, labels, work)
        best, pulled = work[_SCORES, 0], 0.0
        for place in range(size):
            work[_ODDS, place] = exp(work[_SCORES, place] - best)
            work[_GRADIENTS, place] = work[_HESSIANS, place] = 0.0
        spread = 1.0 if best == work[_SCORES, size - 1] else 0.01
        for upper in range(min(size - 1, _TRUNCATION) if ideal else 0):
            _add_pairs(upper, size, discounts, spread, work)
            for lower in range(size - upper - 1):
                work[_PULLS, lower] = abs(work[_PULLS, lower])
            pulled += 2 * _total(work[_PULLS], size - upper - 1)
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
        ideal = _ideal_gain(rows, labels, discounts, top, work[_PULLS])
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
