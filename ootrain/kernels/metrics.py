"""Sums over scored rows.

Row `i` is added to lane `i % LANES`, which lets the loops vectorise while the order of every sum
stays the same on all processors. An empty `weights` means that each row weighs 1.
"""

import numpy as np

from ootrain.kernels.intrinsics import exp, log1p
from ootrain.kernels.jit import helper, kernel

LANES = 256
# Rows of `work`.
TERMS, TOTALS, WEIGHTS = 0, 1, 2
# Half of the AUC histogram's bins hold scores within this distance of zero.
_SCORE_SCALE = 4.0


@helper
def _add_terms(work: np.ndarray, weights: np.ndarray, start: int, count: int) -> None:
    terms, totals, weight_totals = work[TERMS], work[TOTALS], work[WEIGHTS]
    if len(weights) == 0:
        for lane in range(count):
            totals[lane] += terms[lane]
        weight_totals[0] += count
    else:
        block = weights[start:]
        for lane in range(count):
            totals[lane] += terms[lane] * block[lane]
            weight_totals[lane] += block[lane]


@kernel
def sum_log_loss(
    raw: np.ndarray, labels: np.ndarray, weights: np.ndarray, work: np.ndarray
) -> None:
    terms = work[TERMS]
    for start in range(0, len(raw), LANES):
        scores, truths, count = raw[start:], labels[start:], min(LANES, len(raw) - start)
        for lane in range(count):
            score = scores[lane]
            terms[lane] = log1p(exp(-abs(score))) + (max(score, 0.0) - score * truths[lane])
        _add_terms(work, weights, start, count)


@kernel
def sum_values(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, work: np.ndarray
) -> None:
    terms = work[TERMS]
    for start in range(0, len(values), LANES):
        block, count = values[start:], min(LANES, len(values) - start)
        for lane in range(count):
            terms[lane] = block[lane]
        _add_terms(work, weights, start, count)


@kernel
def sum_hits(raw: np.ndarray, labels: np.ndarray, weights: np.ndarray, work: np.ndarray) -> None:
    terms = work[TERMS]
    for start in range(0, len(raw), LANES):
        scores, truths, count = raw[start:], labels[start:], min(LANES, len(raw) - start)
        for lane in range(count):
            terms[lane] = 1.0 if (scores[lane] > 0.0) == (truths[lane] > 0.5) else 0.0
        _add_terms(work, weights, start, count)


@kernel
def sum_errors(
    predictions: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
    squared: bool,
) -> None:
    terms = work[TERMS]
    for start in range(0, len(labels), LANES):
        values, truths, count = predictions[start:], labels[start:], min(LANES, len(labels) - start)
        for lane in range(count):
            error = abs(values[lane] - truths[lane])
            terms[lane] = error * error if squared else error
        _add_terms(work, weights, start, count)


@kernel
def count_by_score(
    raw: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Add each row's weight to `histogram[2 * bin + label]`. Bins rise with the score."""
    half = len(histogram) // 4
    for start in range(0, len(raw), LANES):
        scores, truths, count = raw[start:], labels[start:], min(LANES, len(raw) - start)
        for lane in range(count):
            place = half + half * (scores[lane] / (_SCORE_SCALE + abs(scores[lane]) * 1.000001))
            place = place if place >= 0.0 else 0.0  # also where the score is not a number
            slots[lane] = 2 * np.int32(place) + (truths[lane] > 0.5)
        if len(weights) == 0:
            for lane in range(count):
                histogram[slots[lane]] += 1.0
        else:
            block = weights[start:]
            for lane in range(count):
                histogram[slots[lane]] += block[lane]
