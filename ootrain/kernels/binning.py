"""Choosing where numeric bins part, and turning numbers into codes."""

import numpy as np

from ootrain.kernels.jit import kernel

CELLS = 1024
_LAST_CELL = float(CELLS - 1)
_ONE = np.uint64(1)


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
    seen: np.ndarray,
) -> None:
    """Write the codes of `matrix[i]`, which is `features[i]`, to `buffer` from `starts[i]` on.

    A feature's grid (origin, scale) puts a value in a cell, and `cell_codes` counts the edges in
    earlier cells. Its search (first edge, first step) bisects the few edges that share the cell;
    they are padded with inf. `seen[i]` gets the blanks, the least value and the greatest.
    """
    for column in range(len(features)):
        feature = features[column]
        origin, scale = grids[feature, 0], grids[feature, 1]
        edges, first_step = all_edges[searches[feature, 0] :], np.uint64(searches[feature, 1])
        values, cells, codes = matrix[column], cell_codes[feature], buffer[starts[column] :]
        wide = code_bytes[column] == 2
        present, least, greatest = np.uint64(0), np.inf, -np.inf
        for row in range(len(values)):
            value = values[row]
            cell = (value - origin) * scale
            cell = cell if cell > 0.0 else 0.0
            cell = cell if cell < _LAST_CELL else _LAST_CELL
            code, step = np.uint64(cells[np.uint64(np.int64(cell))]), first_step
            while step:
                code += step * np.uint64(edges[code + step - _ONE] < value)
                step >>= _ONE
            known = np.uint64(value == value)
            code += known  # NaN is in the first cell and above no edge, so it stays at 0
            present += known
            least = value if value < least else least
            greatest = value if value > greatest else greatest
            if wide:
                codes[2 * row], codes[2 * row + 1] = code, code >> np.uint64(8)
            else:
                codes[row] = code
        seen[column, 0] = len(values) - np.int64(present)
        seen[column, 1], seen[column, 2] = least, greatest
