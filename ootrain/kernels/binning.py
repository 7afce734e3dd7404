"""Choosing where numeric bins part, and turning numbers into codes."""

import numpy as np

from ootrain.kernels.intrinsics import use_wide_vectors
from ootrain.kernels.jit import helper, kernel

CELLS = 1024
_LAST_CELL = float(CELLS - 1)
KINDS = tuple(map(np.dtype, (np.float64, np.float32, np.int64, np.int32)))  # binned as they are


@kernel
def count_distinct(ordered: np.ndarray, counts: np.ndarray) -> int:
    """Move the distinct values of `ordered` to its front, and fill `counts` with the rows of each.

    NaN, which sorts last, is left out. Returns how many there are.
    """
    found = 0
    for row in range(len(ordered)):
        value = ordered[row]
        if value != value:
            break
        ordered[found], counts[found] = value + 0.0, row + 1
        found += row + 1 == len(ordered) or ordered[row + 1] != value
    for position in range(found - 1, 0, -1):
        counts[position] -= counts[position - 1]
    return found


@kernel
def choose_cuts(counts: np.ndarray, commonest: int, most_bins: int, cuts: np.ndarray) -> int:
    """Group distinct values, given the rows of each in rising order, into bins of even size.

    A bin ends after each position put in `cuts`; their number is returned. A value that fills
    a bin by itself is left out of the others' share, so that every bin is put to use.
    """
    rows = 0
    for count in counts:
        rows += count
    heavy = rows / most_bins
    light_rows, light_bins = rows, most_bins
    for count in counts:
        if count >= heavy:
            light_rows -= count
            light_bins -= 1
    isolated = commonest if counts[commonest] >= heavy else -1
    made = filled = 0
    for value in range(len(counts) - 1):
        left = most_bins - 1 - made
        share = light_rows / max(light_bins, 1)
        filled += counts[value]
        if value == isolated or value + 1 == isolated:
            cut = left > 0
        elif left <= (2 if value < isolated else 0):
            cut = False
        else:
            wanted = share / 2 if counts[value + 1] >= heavy else share
            cut = counts[value] >= heavy or filled >= wanted or len(counts) - 1 - value <= left
        if cut:
            cuts[made] = value
            made += 1
            light = filled - counts[value] if counts[value] >= heavy else filled
            light_rows -= light
            light_bins -= counts[value] < heavy
            filled = 0
    return made


@helper
def _load(data: np.ndarray, kind: int, start: int, values: np.ndarray) -> None:
    """Fill `values` from position `start` of `data`, the bytes of numbers of one of KINDS."""
    if kind == 0:
        doubles = data.view(np.float64)[start:]
        for row in range(len(values)):
            values[row] = doubles[row]
    elif kind == 1:
        singles = data.view(np.float32)[start:]
        for row in range(len(values)):
            values[row] = singles[row]
    elif kind == 2:
        longs = data.view(np.int64)[start:]
        for row in range(len(values)):
            values[row] = longs[row]
    else:
        integers = data.view(np.int32)[start:]
        for row in range(len(values)):
            values[row] = integers[row]


@helper
def _extremes(lows: np.ndarray, highs: np.ndarray, count: int) -> tuple[float, float]:
    """Folded in halves, since LLVM does not vectorise a running minimum."""
    while count > 1:
        half = count // 2
        count -= half
        later_lows, later_highs = lows[count:], highs[count:]
        for at in range(half):
            lows[at] = later_lows[at] if later_lows[at] < lows[at] else lows[at]
            highs[at] = later_highs[at] if later_highs[at] > highs[at] else highs[at]
    return lows[0], highs[0]


@kernel
def bin_numbers(
    data: np.ndarray,
    kind: int,
    rows: int,
    present: np.ndarray,
    features: np.ndarray,
    grids: np.ndarray,
    searches: np.ndarray,
    cell_codes: np.ndarray,
    all_edges: np.ndarray,
    buffer: np.ndarray,
    offsets: np.ndarray,
    code_bytes: np.ndarray,
    first_row: int,
    scratch: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Write the codes of `features`, whose `rows` values each follow one another in `data`.

    Blanks are NaN, or are False in `present` unless that is empty. `seen[:, i]` gets a feature's
    count of blanks, and its least and greatest value.

    A feature's grid (origin, scale) puts a value in a cell, and `cell_codes` counts the edges in
    earlier cells. Its search (first edge, steps) bisects the few edges that share the cell; they
    are padded with inf. `scratch` holds a run of rows: each stage is a loop of its own over that
    run, because one fused loop compiles to branches that cannot be predicted.
    """
    use_wide_vectors()
    run = scratch.shape[1]
    below, lows, highs = scratch[1].view(np.int32), scratch[2], scratch[3]
    lanes = max(min(rows, run), 1)
    for column in range(len(features)):
        feature = features[column]
        origin, scale = grids[feature, 0], grids[feature, 1]
        edges, cells = all_edges[searches[feature, 0] :], cell_codes[feature]
        missing = 0
        for lane in range(lanes):
            lows[lane], highs[lane] = np.inf, -np.inf
        for start in range(0, rows, run):
            values = scratch[0][: rows - start]
            _load(data, kind, column * rows + start, values)
            flags = present[start : start + run]
            for row in range(len(flags)):
                values[row] = values[row] if flags[row] else np.nan
            for row in range(len(values)):
                value, low, high = values[row], lows[row], highs[row]
                missing += value != value
                lows[row] = value if value < low else low
                highs[row] = value if value > high else high
            for row in range(len(values)):
                cell = (values[row] - origin) * scale
                cell = cell if cell > 0.0 else 0.0
                below[row] = np.int32(cell if cell < _LAST_CELL else _LAST_CELL)
            top = max(searches[feature, 1] - 1, 0)
            probes = edges[(1 << top) - 1 :]
            for row in range(len(values)):
                code = cells[np.uint32(below[row])]
                below[row] = code + (np.int32(probes[code] < values[row]) << top)
            for shift in range(top - 1, -1, -1):
                probes = edges[(1 << shift) - 1 :]
                for row in range(len(values)):
                    below[row] += np.int32(probes[np.uint32(below[row])] < values[row]) << shift
            # NaN is in the first cell and above no edge, so its code stays at 0.
            codes = buffer[offsets[feature] + (first_row + start) * code_bytes[feature] :]
            if code_bytes[feature] == 1:
                for row in range(len(values)):
                    codes[row] = below[row] + (values[row] == values[row])
            else:
                for row in range(len(values)):
                    code = below[row] + (values[row] == values[row])
                    codes[2 * row], codes[2 * row + 1] = code, code >> 8
        seen[0, column] = missing
        seen[1, column], seen[2, column] = _extremes(lows, highs, lanes)
