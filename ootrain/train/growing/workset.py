"""The rows that trees grow on, all the training rows or a sample, laid out for the grower.

Work goes a window of tiles at a time, and within it a group of panels at a time, so that what is
mapped from scratch files never exceeds `window_bytes`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ootrain.kernels.packing import pack_rows
from ootrain.kernels.structs import MULTIPLICITY_UNIT, TILE_ROWS
from ootrain.runtime import Runtime
from ootrain.slab import Slab
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.lists import Lists
from ootrain.train.spill import MAPPING_SLACK_BYTES, Arena, RowArray

MOST_LIMBS = 3
# A window is the longest stretch without a look at signals and the clock.
_MOST_WINDOW_BYTES = 2**29
_MOST_WINDOW_TILES = 1024
# Resident rows get at least this. For others, sweeping the panels in groups beats a shorter window.
_FEWEST_WINDOW_TILES = 4
# With longer rows, splitting is too small a part of the work to be worth a copy.
_LONGEST_COPIED_BYTES = 256
_NO_VALUES = np.empty(0)


@dataclass(frozen=True)
class Shape:
    """What a workset holds for each row and tile, besides the panels."""

    outputs: int
    nodes: int
    weighted: bool
    sampled: bool

    def row_bytes(self, limbs: int = 1) -> int:
        scalars = 2 + 8 + 8 * (self.weighted or self.sampled) + 4 * self.sampled
        return scalars + self.outputs * (8 + 4 * limbs) + -(-8 * self.nodes // TILE_ROWS)

    def least_window_bytes(self) -> int:
        arrays = 6 + self.outputs * (1 + MOST_LIMBS)
        slack_bytes = min(arrays, 10) * MAPPING_SLACK_BYTES
        return TILE_ROWS * (self.row_bytes(MOST_LIMBS) + 64) + slack_bytes


class Workset:
    def __init__(
        self, layout: Layout, shape: Shape, capacity: int, arena: Arena, window_bytes: int
    ) -> None:
        """Arrays are asked for in the order in which they gain from being resident."""
        self.layout, self.shape, self.capacity, self.rows = layout, shape, capacity, 0
        self._arena, self._window_bytes = arena, window_bytes
        tiles = -(-capacity // TILE_ROWS)
        self.order = arena.allocate((tiles, TILE_ROWS), np.uint16)
        self.bounds = arena.allocate((tiles, shape.nodes, 2), np.int32)
        self._limbs = [arena.allocate((shape.outputs, capacity), np.uint32)]
        self.multiplicities = arena.allocate((tiles * shape.sampled, TILE_ROWS), np.uint32)
        self.scores = arena.allocate((shape.outputs, capacity), np.float64)
        self._place_panels()
        self.targets = arena.allocate((capacity,), np.float64)
        self.weights = arena.allocate((capacity * (shape.weighted or shape.sampled),), np.float64)
        self._place_columns()
        runs = [] if self.spills else layout.sparse_runs
        self._lists = Lists(self.panels, runs, capacity, arena)
        self._summed_panels: np.ndarray | None = None

    def _place_columns(self) -> None:
        """With room to spare, keep a copy by unit, for splitting rows and summing the root."""
        fields, row_bytes = self.layout.fields, self.layout.row_bytes
        panels = self.panels[fields["panel"]]
        self.columns = np.column_stack([panels["address"] + fields["byte"], panels["row_bytes"]])
        self._copies = np.zeros(len(fields), np.int64)
        rows = self.capacity // 4096 * 4096 + 4096 + 320  # which keeps columns in other cache sets
        if row_bytes <= _LONGEST_COPIED_BYTES and row_bytes * rows < self._arena.free_bytes - 4096:
            starts = np.cumsum(self.panels["row_bytes"]) - self.panels["row_bytes"]
            address = self._arena.allocate((row_bytes * rows,), np.uint8).address
            self.panels["copy_address"], self.panels["copy_rows"] = address + starts * rows, rows
            units = self.panels["copy_address"][fields["panel"]] + fields["unit_byte"] * rows
            self.columns[:, 0] = units + fields["byte"] - fields["unit_byte"]
            self.columns[:, 1] = fields["unit_bytes"]
            self._copies = np.where(units == np.append(units[1:], 0), 0, units)

    def _place_panels(self) -> None:
        self.panels = self.layout.panels.copy()
        sizes = (self.panels["row_bytes"] * self.capacity + 63) // 64 * 64
        ends = np.cumsum(sizes)
        self._resident_panels = int(np.searchsorted(ends, self._arena.free_bytes - 4096))
        resident_bytes = int(sizes[: self._resident_panels].sum())
        self._resident = self._arena.allocate((resident_bytes,), np.uint8)
        self._spilled = self._arena.allocate((int(ends[-1]) - resident_bytes,), np.uint8)
        self.panels["address"] = ends - sizes + self._resident.address
        moved = self._spilled.address - self._resident.address - resident_bytes
        self.panels["address"][self._resident_panels :] += moved

    def close(self) -> None:
        self._lists.close()
        self._arena.close()

    @property
    def tiles(self) -> int:
        return -(-self.rows // TILE_ROWS)

    @property
    def spills(self) -> bool:
        return self._spilled.spilled

    def rows_of(self, tile: int) -> slice:
        return slice(tile * TILE_ROWS, min((tile + 1) * TILE_ROWS, self.rows))

    def weights_of(self, rows: slice) -> np.ndarray:
        """Empty when all the weights are 1."""
        return self.weights.array[rows] if len(self.weights.array) else _NO_VALUES

    def limbs(self, count: int) -> list[RowArray]:
        """The arrays for gradients of `count` limbs. Most jobs never need a second."""
        while len(self._limbs) < count:
            self._limbs.append(self._arena.allocate(self._limbs[0].array.shape, np.uint32))
        return self._limbs[:count]

    def moving_limbs(self, output: int) -> np.ndarray:
        """The limbs that move with their rows as a tree grows. Writing to a file costs too much."""
        return self._limbs[0].array[output, : 0 if self._limbs[0].spilled else None]

    def write_values(
        self,
        position: int,
        scores: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        probabilities: np.ndarray | None = None,
    ) -> float:
        """Return the rows of the store that these stand for."""
        rows, represented = slice(position, position + len(targets)), float(len(targets))
        self.scores.array[:, rows], self.targets.array[rows] = scores, targets
        if probabilities is not None:
            weights = (1 if weights is None else weights) / probabilities
            multiplicities = np.rint(MULTIPLICITY_UNIT / probabilities)
            self.multiplicities.array.reshape(-1)[rows] = multiplicities
            represented = multiplicities.sum() / MULTIPLICITY_UNIT
        if weights is not None:
            self.weights.array[rows] = weights
        self.release()
        return represented

    def write_codes(self, position: int, slab: Slab, chosen: np.ndarray) -> None:
        """Pack the chosen rows of a slab, whose features are the layout's, from `position` on."""
        layout, features = self.layout, self.layout.fields["feature"]
        source = slab.buffer, slab.offsets[features], slab.code_bytes[features], chosen
        self._summed_panels = None
        recoding = layout.recode, layout.recode_starts
        resident = [slice(self._resident_panels)]
        spilled = [slice(i, i + 1) for i in range(self._resident_panels, len(self.panels))]
        for group in resident + spilled:
            pack_rows(*source, *recoding, layout.fields, self.panels[group], self._copies, position)
            self._spilled.release()

    def summed_panels(self, runtime: Runtime, workers: int) -> np.ndarray:
        """The panels, with sparse ones listed. All the rows have been written."""
        if self._summed_panels is None:
            self._summed_panels = self._lists.write(self.rows, runtime, workers)
        return self._summed_panels

    def windows(self, with_panels: bool = True) -> Iterator[range]:
        """Runs of tiles, each released when the next is asked for. One with panels has room for
        no scores, targets or weights."""
        if self.tiles <= _FEWEST_WINDOW_TILES and not self._arena.spilled_bytes:
            yield range(self.tiles)  # working it out would take a share of a small tree's time
            return
        tile_bytes, slack_bytes = self._mapped_beside_panels(with_panels)
        tiles = self._fitting_tiles(tile_bytes, slack_bytes)
        if with_panels and self.spills:
            row_bytes = self.panels["row_bytes"][self._resident_panels :]
            all_bytes = tile_bytes + TILE_ROWS * int(row_bytes.sum())
            tiles = self._fitting_tiles(
                all_bytes, slack_bytes + len(row_bytes) * MAPPING_SLACK_BYTES
            )
            if tiles < _FEWEST_WINDOW_TILES:
                widest_bytes = tile_bytes + TILE_ROWS * int(row_bytes.max())
                tiles = self._fitting_tiles(widest_bytes, slack_bytes + MAPPING_SLACK_BYTES)
        longest = _MOST_WINDOW_BYTES // (TILE_ROWS * self.layout.row_bytes)
        tiles = max(1, min(tiles, max(longest, _FEWEST_WINDOW_TILES), _MOST_WINDOW_TILES))
        count = -(-self.tiles // tiles)
        starts = [self.tiles * number // count for number in range(count + 1)]
        for number in range(count):
            window = range(starts[number], starts[number + 1])
            if with_panels and self.spills and number + 1 < count:
                for span in self._spilled_spans(range(window.stop, starts[number + 2])):
                    self._spilled.expect(*span)
            yield window
            self.release()
            if with_panels and self.spills:
                for span in self._spilled_spans(window):
                    self._spilled.finished_with(*span)

    def panel_groups(self, window: range) -> Iterator[range]:
        """Runs of panels that may be mapped at once for a window. With lists, one covers all."""
        first = 0
        if self.spills:
            tile_bytes, slack_bytes = self._mapped_beside_panels(growing=True)
            room_bytes = self._window_bytes - len(window) * tile_bytes - slack_bytes
            used_bytes = 0
            for index in range(self._resident_panels, len(self.panels)):
                row_bytes = int(self.panels["row_bytes"][index])
                size_bytes = len(window) * TILE_ROWS * row_bytes + MAPPING_SLACK_BYTES
                if used_bytes and used_bytes + size_bytes > room_bytes:
                    yield range(first, index)
                    self._spilled.release()
                    first, used_bytes = index, 0
                used_bytes += size_bytes
        yield range(first, len(self.panels))
        if first:
            self._spilled.release()

    def release(self) -> None:
        for array in (*self._beside_panels(growing=False), self._spilled):
            array.release()

    def _beside_panels(self, growing: bool) -> list[RowArray]:
        values = () if growing else (self.scores, self.targets, self.weights)
        return [self.order, self.bounds, *self._limbs, self.multiplicities, *values]

    def _mapped_beside_panels(self, growing: bool) -> tuple[int, int]:
        """The bytes mapped for each tile of a window, and for the window as a whole."""
        spilled = [array for array in self._beside_panels(growing) if array.spilled]
        tiles = -(-self.capacity // TILE_ROWS)
        tile_bytes = sum(array.array.nbytes for array in spilled) // max(tiles - 1, 1)
        runs = len(spilled) + self.scores.spilled * (self.shape.outputs - 1)
        return tile_bytes, runs * MAPPING_SLACK_BYTES

    def _fitting_tiles(self, tile_bytes: int, slack_bytes: int) -> int:
        return (self._window_bytes - slack_bytes) // max(tile_bytes, 1)

    def _spilled_spans(self, window: range) -> Iterator[tuple[int, int]]:
        for panel in self.panels[self._resident_panels :]:
            tile_bytes = TILE_ROWS * int(panel["row_bytes"])
            start_byte = int(panel["address"]) - self._spilled.address
            yield start_byte + window.start * tile_bytes, len(window) * tile_bytes
