"""How many rows a sample needs.

Trees gain more on the sample that they grew on than on all the rows. The difference, their
optimism, is noise that they have fitted, and it falls as one over the sample's rows. Each pass
measures it, and the next samples are sized to keep it within an allowance.
"""

import math
from dataclasses import dataclass

from ootrain.options import LearnerOptions

FEWEST_ROWS = 2_000_000
_FIRST_ROWS_PER_LEAF, _MORE_FOR_CATEGORIES = 4000, 12_000
# Past this share of the rows, a sample saves less than its passes cost.
_LARGEST_SHARE = 0.5
# Optimism allowed to each tree, as a share of the loss, at a learning rate of 0.1. About an eighth
# of it stays in the held-out loss, so it tapers after the first hundred such trees.
_ALLOWED_OF_LOSS = 0.9e-4
# Sets of categories are charged for their luck, so less of their optimism stays.
_MORE_OF_LOSS_FOR_CATEGORIES = 0.6
# While trees still gain much, later ones repair what they get wrong. That hardly holds for sets of
# categories, where the noise is spread over more directions than trees come back to.
_ALLOWED_OF_NUMERIC_GAIN, _ALLOWED_OF_CATEGORICAL_GAIN = 0.3, 0.02
FIRST_ROUND_ITERATIONS = 2


@dataclass(frozen=True)
class Reading:
    """What a round of trees did. Gains are for each iteration, as shares of the loss."""

    sample_rows: int
    categorical_share: float  # of its splits
    sample_gain: float
    true_gain: float
    slab_gap: float  # between the gain on slabs that the sample came from, and on others


def first_rows(learner: LearnerOptions, rows: int, categorical_share: float) -> int | None:
    """The size of the first sample, or None to use all the rows. The share is of the features."""
    if isinstance(learner.sample, int):
        return learner.sample if learner.sample < rows else None
    if learner.sample == "all" or rows * _LARGEST_SHARE < FEWEST_ROWS:
        return None
    return max(FEWEST_ROWS, min(_usual_rows(learner, categorical_share), rows // 4))


def likely_rows(learner: LearnerOptions, rows: int, categorical_share: float) -> int | None:
    """The size at which samples usually settle, for planning."""
    first = first_rows(learner, rows, categorical_share)
    if first is None or learner.sample != "auto":
        return first
    likely = max(first, _usual_rows(learner, categorical_share))
    return likely if likely < _LARGEST_SHARE * rows else None


def _usual_rows(learner: LearnerOptions, categorical_share: float) -> int:
    per_leaf = _FIRST_ROWS_PER_LEAF + _MORE_FOR_CATEGORIES * categorical_share
    return round(per_leaf) * learner.num_leaves


def _allowance(learner: LearnerOptions, reading: Reading, iteration: int) -> float:
    pace = learner.learning_rate / 0.1
    age = max(iteration * pace / 100, 1.0)
    share = reading.categorical_share
    of_gain = share * _ALLOWED_OF_CATEGORICAL_GAIN + (1 - share) ** 2 * _ALLOWED_OF_NUMERIC_GAIN
    of_loss = _ALLOWED_OF_LOSS * (1 + _MORE_OF_LOSS_FOR_CATEGORIES * share)
    return max(of_loss * pace / (age * math.sqrt(age)), of_gain * reading.true_gain)


def portion_shortfall(learner: LearnerOptions, reading: Reading, iteration: int) -> float:
    """How many times more slabs a sample should have come from."""
    return reading.slab_gap / _allowance(learner, reading, iteration)


def needed_rows(learner: LearnerOptions, reading: Reading, iteration: int, rows: int) -> int | None:
    """The size that a reading calls for, or None for all the rows."""
    if isinstance(learner.sample, int):
        return learner.sample
    optimism = reading.sample_gain - reading.true_gain
    needed = reading.sample_rows * optimism / _allowance(learner, reading, iteration)
    # One reading is noisy, so it may only halve the sample.
    needed = max(needed, reading.sample_rows / 2, FEWEST_ROWS)
    return round(needed) if needed < _LARGEST_SHARE * rows else None


def next_round_iterations(learner: LearnerOptions, last: int) -> int:
    """Rounds start short, to get readings early. Large trees wear a sample out sooner."""
    return min(2 * last, 10 if learner.num_leaves <= 128 else 6)
