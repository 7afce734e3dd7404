"""Choosing where numeric bins part, and turning numbers into codes."""

import numpy as np

from ootrain.kernels.jit import kernel

CELLS = 1024
_LAST_CELL = float(CELLS - 1)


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


@kernel
def bin_numbers(
    matrix: np.ndarray,
    features: np.ndarray,
    grids: np.ndarray,
    searches: np.ndarray,
    cell_codes: np.ndarray,
    all_edges: np.ndarray,
    buffer: np.ndarray,
    starts: np.ndarray,
    code_bytes: np.ndarray,
    below: np.ndarray,
    blanks: np.ndarray,
) -> None:
    """Write the codes of `matrix[i]`, which is `features[i]`, to `buffer` from `starts[i]` on.

    A feature's grid (origin, scale) puts a value in a cell, and `cell_codes` counts the edges in
    earlier cells. Its search (first edge, steps) bisects the few edges that share the cell; they
    are padded with inf. `below` is scratch for a run of rows: each stage is a loop of its own over
    that run, because one fused loop compiles to branches that cannot be predicted.
    """
    for column in range(len(features)):
        feature = features[column]
        origin, scale = grids[feature, 0], grids[feature, 1]
        edges, cells = all_edges[searches[feature, 0] :], cell_codes[feature]
        missing = 0
        for start in range(0, matrix.shape[1], len(below)):
            values = matrix[column, start : start + len(below)]
            for row in range(len(values)):
                cell = (values[row] - origin) * scale
                cell = cell if cell > 0.0 else 0.0
                below[row] = np.int32(cell if cell < _LAST_CELL else _LAST_CELL)
            for row in range(len(values)):
                below[row] = cells[np.uint32(below[row])]
            for shift in range(searches[feature, 1] - 1, -1, -1):
                probes = edges[(1 << shift) - 1 :]
                for row in range(len(values)):
                    below[row] += np.int32(probes[np.uint32(below[row])] < values[row]) << shift
            # NaN is in the first cell and above no edge, so its code stays at 0.
            for row in range(len(values)):
                below[row] += values[row] == values[row]
                missing += values[row] != values[row]
            codes = buffer[starts[column] + start * code_bytes[column] :]
            if code_bytes[column] == 1:
                for row in range(len(values)):
                    codes[row] = below[row]
            else:
                for row in range(len(values)):
                    codes[2 * row], codes[2 * row + 1] = below[row], below[row] >> 8
        blanks[column] = missing
