"""Choosing a numeric column's edges, and applying them."""

from collections.abc import Sequence

import numpy as np

from ootrain.kernels.binning import CELLS, KINDS, bin_numbers, choose_cuts
from ootrain.schema import Column
from ootrain.slab import Slab

_DOMINANT_SHARE = 0.25
_RUN_ROWS = 512
_ALL_PRESENT = np.empty(0, np.bool_)
_HUGE = 1e38  # parts the infinities from all else, and still fits a float32
_BESIDE_ZERO = 2e-35  # LightGBM, which runs exported models, cannot tell up to 1e-35 from 0


def choose_edges(distinct: np.ndarray, counts: np.ndarray, max_bin: int, whole: bool) -> np.ndarray:
    """Edges from a sample's distinct values, in rising order, and their counts.

    Unless the sample is the `whole` column, a dominant value is hemmed in closely, so that rare
    values that the sample missed fall outside its bin. So is a constant, for what is appended.
    """
    if not len(distinct):
        return np.empty(0)
    commonest = int(counts.argmax())
    dominant = counts[commonest] >= _DOMINANT_SHARE * counts.sum() and np.isfinite(
        distinct[commonest]
    )
    hemmed = dominant and (not whole or len(distinct) == 1)
    at_an_end = hemmed and commonest in (0, len(distinct) - 1)
    cuts = np.arange(len(distinct) - 1)
    if len(distinct) > max_bin:
        most_bins = max_bin - (at_an_end and max_bin > 15)
        cuts = cuts[: choose_cuts(counts, commonest, most_bins, cuts)]
    with np.errstate(over="ignore", invalid="ignore"):
        edges = _between(distinct[cuts], distinct[cuts + 1])
        if hemmed:
            edges = _hem(edges, distinct, commonest, max_bin)
    return edges[np.isfinite(edges)]


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """An edge near the middle of each pair, with `low <= edge < high`.

    Where it can be, it is halfway between two neighbouring float32 values. A float32 and the
    decimal that it prints as then fall on the same side, and both give the same edges.
    """
    low32, high32 = low.astype(np.float32), high.astype(np.float32)
    middle32 = (low32.astype(np.float64) / 2 + high32.astype(np.float64) / 2).astype(np.float32)
    edges = _float32_boundary(np.where(middle32 < high32, middle32, low32), np.inf)
    fitting = (low32 < high32) & (low <= edges) & (edges < high) & np.isfinite(edges)
    if fitting.all():
        return edges
    middle = np.where(high == np.inf, _HUGE, np.where(low == -np.inf, -_HUGE, low / 2 + high / 2))
    return np.where(fitting, edges, np.clip(middle, low, np.nextafter(high, -np.inf)))


def _float32_boundary(single: np.ndarray, towards: float) -> np.ndarray:
    """The last number, in that direction, that rounds to `single`."""
    neighbour = np.nextafter(single, np.float32(towards))
    return (single.astype(np.float64) + neighbour.astype(np.float64)) / 2


def _hem(edges: np.ndarray, distinct: np.ndarray, commonest: int, max_bin: int) -> np.ndarray:
    value = distinct[commonest]
    single = np.array(value, np.float32)
    # Large integers are closer together than float32 values.
    below = min(max(_float32_boundary(single, -np.inf), value - 0.5), np.nextafter(value, -np.inf))
    above = max(min(_float32_boundary(single, np.inf), value + 0.5), value)
    if value == 0:
        below, above = -_BESIDE_ZERO, _BESIDE_ZERO
    lower, upper = edges[edges < value].tolist(), edges[edges >= value].tolist()
    if upper:
        upper[0] = min(upper[0], above)
    elif len(lower) + 1 < max_bin:
        upper = [above]
    if lower:
        lower[-1] = max(lower[-1], below)
    elif len(upper) + 1 < max_bin:
        lower = [below]
    return np.array(lower + upper, np.float64)


class Binner:
    """Turns numbers into codes. Converting and scoring both use it, so they cannot disagree."""

    def __init__(self, features: Sequence[Column]) -> None:
        self._grids = np.zeros((len(features), 2))
        self._searches = np.zeros((len(features), 2), np.int64)
        self._cell_codes = np.zeros((len(features), CELLS), np.uint16)
        padded, start = [], 0
        for position, feature in enumerate(features):
            steps = self._lay_grid(position, feature.edges) if len(feature.edges) else 0
            self._searches[position] = start, steps
            padded += [feature.edges, np.full(2**steps, np.inf)]
            start += len(feature.edges) + 2**steps
        self._edges = np.concatenate([np.empty(0), *padded])

    def write(
        self,
        matrix: np.ndarray,
        features: np.ndarray,
        slab: Slab,
        row: int,
        present: np.ndarray = _ALL_PRESENT,
    ) -> np.ndarray:
        """Bin `matrix[feature, row]` into `slab`. Rows that are not `present` are blanks, like NaN.

        Returns three rows: each feature's count of blanks, its least value and its greatest.
        """
        assert row + matrix.shape[1] <= slab.capacity
        kind = KINDS.index(matrix.dtype) if matrix.dtype in KINDS else 0
        data = np.ascontiguousarray(matrix, KINDS[kind]).reshape(-1).view(np.uint8)
        data.flags.writeable = False  # or the kernel would be compiled for both sorts
        numbers = data, kind, matrix.shape[1], present
        tables = self._grids, self._searches, self._cell_codes, self._edges
        target = slab.buffer, slab.offsets, slab.code_bytes, row
        seen = np.empty((3, len(features)))
        bin_numbers(*numbers, features, *tables, *target, np.empty((4, _RUN_ROWS)), seen)
        return seen

    def _lay_grid(self, position: int, edges: np.ndarray) -> int:
        """Returns the steps that bisecting the fullest cell takes."""
        inner = edges[1:-1] if len(edges) > 3 else edges  # the outermost may be huge
        with np.errstate(all="ignore"):
            scale = (CELLS - 3) / (inner[-1] - inner[0])
            scale = scale if 1e-300 < scale < 1e300 else 1.0
            origin = inner[0] - 1.5 / scale
            cells = np.clip((edges - origin) * scale, 0, CELLS - 1).astype(np.int64)
        in_cell = np.bincount(cells, minlength=CELLS)
        self._grids[position] = origin, scale
        self._cell_codes[position] = np.cumsum(in_cell) - in_cell
        return int(in_cell.max()).bit_length()
