"""The records that the training kernels share with Python."""

from typing import Any, NamedTuple

import numpy as np

# A tile's rows are numbered in 16 bits, and its columns fit the second-level cache.
TILE_ROWS = 1 << 16
NONE = -1
# How far down a list of rows their codes are asked for from memory.
AHEAD_ROWS = 24


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# A panel is a block of features, stored row by row. A row holds `words` lanes of 16 bits, then
# `bytes` lanes of 8, then `sixes` groups of four 6-bit lanes. A sparse panel has byte lanes only.
PANEL = _record(
    address=np.int64,
    copy_address=np.int64,  # of its units as columns of `copy_rows` rows; 0 if there is no copy
    copy_rows=np.int64,
    list_address=np.int64,  # of a sparse panel's list, or 0
    items_address=np.int64,
    row_bytes=np.int64,
    words=np.int64,
    bytes=np.int64,
    sixes=np.int64,
    sparse=np.int64,
    first_field=np.int64,
    end_field=np.int64,
    entries=np.int64,  # up to the end of its packed sums
    active=np.int64,
    word_starts=(np.uint32, 50),  # in bytes, of each 16-bit lane's sums
    common=(np.uint8, 64),  # the code that each sparse lane skips
)
LONGEST_ROW_BYTES, SPARSE_LANES, LISTED_LANES = 100, 64, 256
# Entries from one lane's sums to the next. The odd size keeps equal codes out of one cache set.
BYTE_LANE_ENTRIES, SIX_LANE_ENTRIES = 256 + 8, 64

# A field is a feature's place in a panel, and in a histogram. Few-bin features share a lane. A
# numeric field's bin holds the sum over its own code and all lower ones.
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
    common=np.int64,  # the code that is skipped, if its panel is sparse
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

# One of `parts` shares of the rows by one of `groups` shares of the panels, for one histogram.
TASK = _record(
    node=np.int64,
    slot=np.int64,
    part=np.int64,
    parts=np.int64,
    group=np.int64,
    groups=np.int64,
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

# Where the growth of a tree stands. Python sets the first nine before it asks for a step.
GROWTH = _record(
    workers=np.int64,
    row_updates=np.int64,  # the work, in histogram updates, of summing a row
    search_updates=np.int64,  # and of searching a node
    promising_gain=np.float64,
    patience=np.int64,
    first_tile=np.int64,  # of the window
    end_tile=np.int64,
    first_panel=np.int64,  # of the group
    end_panel=np.int64,
    step=np.int64,
    pieces=np.int64,  # into which the step divides each tile's splits, or each search
    updates=np.int64,  # so far in this call
    # How much of each of these tables is in use.
    nodes=np.int64,
    free_slots=np.int64,
    chosen=np.int64,
    wave=np.int64,
    tasks=np.int64,
)


class Tables(NamedTuple):
    """The grower's arrays, which all its workers share."""

    steps: np.ndarray  # the addresses of their kernels
    growth: np.ndarray
    rules: np.ndarray
    fields: np.ndarray
    nodes: np.ndarray
    splits: np.ndarray  # each node's best
    categories: np.ndarray  # of those splits
    chosen: np.ndarray  # the nodes that best-first growth splits, in its order
    wave: np.ndarray
    sets: np.ndarray  # the codes that go left in the wave, as bits
    left_counts: np.ndarray  # [worker, expansion, rows or multiplicities]
    tasks: np.ndarray
    histograms: np.ndarray  # [slot, gradient or hessian, bin]
    free_slots: np.ndarray
    next_part: np.ndarray  # chains the slots of a histogram that is built in parts
    candidates: np.ndarray  # [search task, side]
    candidate_categories: np.ndarray
    work: np.ndarray


class Tiles(NamedTuple):
    """A workset and one output's gradients."""

    panels: np.ndarray
    columns: np.ndarray  # for each field, the address of its code in row 0 and the bytes to row 1
    order: np.ndarray
    bounds: np.ndarray  # [tile, node, start or end in `order`]
    multiplicities: np.ndarray  # empty unless the rows are a sample
    moving_limbs: np.ndarray  # the first limbs, lying as the rows do in `order`; or empty
    limb_addresses: np.ndarray  # of all the limbs. Those that do not move lie by row


class Buffers(NamedTuple):
    """One worker's own."""

    rows: np.ndarray
    entries: np.ndarray
    packed: np.ndarray
    spare: np.ndarray
    work: np.ndarray
