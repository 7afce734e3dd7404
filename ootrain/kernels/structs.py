"""The records that the training kernels share with Python."""

from typing import Any

import numpy as np

# A tile's rows are numbered in 16 bits, and its columns fit the second-level cache.
TILE_ROWS = 1 << 16
NONE = -1


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# A panel is a block of features, stored row by row. A row holds `words` lanes of 16 bits, then
# `bytes` lanes of 8, then `sixes` groups of four 6-bit lanes. A sparse panel has byte lanes only.
PANEL = _record(
    address=np.int64,
    copy_address=np.int64,  # of its units as columns of `copy_rows` rows; 0 if there is no copy
    copy_rows=np.int64,
    row_bytes=np.int64,
    words=np.int64,
    bytes=np.int64,
    sixes=np.int64,
    sparse=np.int64,
    first_field=np.int64,
    end_field=np.int64,
    entries=np.int64,  # in its table of packed sums
    active=np.int64,
    word_starts=(np.uint32, 50),  # in bytes, of each 16-bit lane's sums
    common=(np.uint8, 64),  # the code that each sparse lane skips
)
LONGEST_ROW_BYTES, SPARSE_LANES = 100, 64
# Entries from one lane's sums to the next. The odd size keeps equal codes out of one cache set.
BYTE_LANE_ENTRIES, SIX_LANE_ENTRIES = 256 + 8, 64

# A field is a feature's place in a panel, and in a histogram. Few-bin features share a lane.
FIELD = _record(
    feature=np.int64,
    codes=np.int64,
    categorical=np.int64,
    monotone=np.int64,
    active=np.int64,
    panel=np.int64,
    byte=np.int64,
    unit_byte=np.int64,
    unit_bytes=np.int64,
    shift=np.int64,
    mask=np.int64,
    first_entry=np.int64,
    shared_entries=np.int64,  # 0 when the lane is the field's alone
    lane_shift=np.int64,
    first_bin=np.int64,
)

SPLIT = _record(
    gain=np.float64,
    field=np.int64,
    threshold=np.int64,  # the highest code that goes left
    missing_left=np.int64,
    category_count=np.int64,
    left_gradient=np.int64,
    left_hessian=np.int64,
    left_value=np.float64,
    right_value=np.float64,
)

# Sums are integers, so that neither threads nor tiles can change them. Children are neighbours.
NODE = _record(
    left=np.int64,
    depth=np.int64,
    slot=np.int64,  # of its histogram
    rows=np.int64,
    represented=np.float64,  # the rows of the store that its rows stand for
    gradient=np.int64,
    hessian=np.int64,
    value=np.float64,
    lower=np.float64,
    upper=np.float64,
)

# A node that a wave splits. `built` and `derived` are its children: the second has a histogram
# by subtraction when the parent's was kept.
EXPANSION = _record(
    node=np.int64,
    first_word=np.int64,
    built=np.int64,
    derived=np.int64,
    subtracts=np.int64,
)

# One of `parts` shares of the tiles by one of `groups` shares of the panels, for one histogram.
TASK = _record(
    node=np.int64,
    slot=np.int64,
    part=np.int64,
    parts=np.int64,
    group=np.int64,
    groups=np.int64,
    size=np.int64,
)

RULES = _record(
    gradient_step=np.float64,
    hessian_step=np.float64,
    row_noise=np.float64,  # the variance that sampling adds to a sum of gradients, for each row
    lambda_l1=np.float64,
    lambda_l2=np.float64,
    max_delta_step=np.float64,
    min_gain_to_split=np.float64,
    min_sum_hessian_in_leaf=np.float64,
    min_data_in_leaf=np.float64,
    min_data_per_group=np.float64,
    cat_smooth=np.float64,
    cat_l2=np.float64,
    feature_fraction_bynode=np.float64,
    max_depth=np.int64,
)

# A sample's rows count for this many times the rows that they stand for, as integers.
MULTIPLICITY_UNIT = 64
