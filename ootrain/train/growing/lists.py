"""Lists of the sparse panels' uncommon codes, which are quicker to sum than the panels."""

import numpy as np

from ootrain.kernels.sparse import write_list
from ootrain.runtime import Runtime
from ootrain.train.growing.layout import FEWEST_SPARSE, Layout
from ootrain.train.spill import Arena

# The room for a list, beside its panels'. A longer one would save little.
_ROOM_SHARE = 0.3


def most_list_bytes(layout: Layout, rows: int) -> int:
    """For a layout that was made before anyone knew which features are sparse."""
    return int(_ROOM_SHARE * rows * len(layout.fields)) * (len(layout.fields) >= FEWEST_SPARSE)


class Lists:
    def __init__(self, panels: np.ndarray, runs: list[slice], capacity: int, arena: Arena) -> None:
        """A run gets room if there is memory to spare, and if that holds its rows' places."""
        self._panels, self._runs = panels, runs
        self._rooms: dict[int, np.ndarray] = {}
        for run in runs:
            size_bytes = int(_ROOM_SHARE * panels["row_bytes"][run].sum() * (capacity + 1))
            if 4 * (capacity + 1) < size_bytes < arena.free_bytes - 4096:
                self._rooms[run.start] = arena.allocate((size_bytes,), np.uint8).array

    def close(self) -> None:
        self._rooms.clear()

    def write(self, rows: int, runtime: Runtime, workers: int) -> np.ndarray:
        """Return the panels to sum, in which one stands for each run that could be listed."""
        panels, kept = self._panels.copy(), np.ones(len(self._panels), bool)

        def of_run(worker: int, run: slice) -> None:
            room, parts = self._rooms[run.start], self._panels[run]
            start, items = room.ctypes.data, room[4 * (rows + 1) :]
            if write_list(parts, rows, start, items.ctypes.data, min(len(items) // 2, 2**32 - 1)):
                whole = panels[run.start]
                whole["list_address"], whole["items_address"] = start, items.ctypes.data
                whole["bytes"], whole["entries"] = parts["bytes"].sum(), parts["entries"][-1]
                whole["end_field"] = parts["end_field"][-1]
                kept[run.start + 1 : run.stop] = False

        runs = [run for run in self._runs if run.start in self._rooms]
        runtime.share(of_run, runs, min(workers, len(runs)))
        return panels[kept]
