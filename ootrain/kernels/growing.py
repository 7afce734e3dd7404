"""Run the steps of a tree's waves on all the workers, with no Python between them.

A wave splits the rows of every chosen node, sums the smaller child's histogram, and searches both
children. Worker 0 leads: it keeps the books between steps, and offers each step as tasks.
"""

import numpy as np

from ootrain.kernels.histograms import accumulate
from ootrain.kernels.jit import call_kernel, entry_address, helper, kernel
from ootrain.kernels.partition import SET_WORDS, partition, write_sets
from ootrain.kernels.splits import search
from ootrain.kernels.structs import NONE, TILE_ROWS, Buffers, Tables, Tiles
from ootrain.kernels.turns import DISMISSED, finish_task, offer_tasks, take_task
from ootrain.kernels.waves import (
    TASK_UPDATES,
    TASKS_PER_WORKER,
    count_children,
    even_pieces,
    finish_wave,
    order_wave,
    plan_histograms,
    plan_wave,
)

PARTITION, ACCUMULATE, SEARCH = range(3)
# About a tenth of a second, after which Python gets a look at signals and the clock.
_MOST_UPDATES = 2**28
_UPDATES_PER_SPLIT_ROW, _UPDATES_PER_REPLAYED_NODE = 4, 150


def load_steps(tables: Tables, tiles: Tiles, own: Buffers) -> None:
    """Each is a kernel that does one task. Any later arguments must be of the same types."""
    steps = partition, accumulate, search
    tables.steps[:] = [entry_address(step, 0, 0, tables, tiles, own) for step in steps]


@helper
def _prepare(tables: Tables, tiles: Tiles) -> int:
    """Return the number of the step's tasks."""
    growth, nodes = tables.growth[0], tables.nodes
    step, workers, wave = growth["step"], growth["workers"], tables.wave[: growth["wave"]]
    is_root = wave[0]["node"] == NONE
    is_first = growth["first_tile"] == 0 and growth["first_panel"] == 0
    if step == PARTITION:
        if is_root:
            return 0
        if is_first:
            order_wave(wave, tiles.bounds[0], tables.work[0])
            write_sets(wave, tables.splits, tables.categories, tables.fields, tables.sets)
            for number in range(len(wave)):
                growth["updates"] += _UPDATES_PER_SPLIT_ROW * nodes[wave[number]["node"]]["rows"]
            for worker in range(workers):
                for number in range(len(wave)):
                    tables.left_counts[worker, number, 0] = 0
                    tables.left_counts[worker, number, 1] = 0
        window = growth["end_tile"] - growth["first_tile"]
        growth["pieces"] = min(len(wave), 2 * (workers - 1) // window + 1)
        return window * growth["pieces"]
    if not is_root and (is_first or step == SEARCH):
        count_children(wave, tables.left_counts[:workers], len(tiles.multiplicities) > 0, nodes)
    if step == ACCUMULATE:
        if is_first:
            seen_share = min(growth["end_tile"] * TILE_ROWS / nodes[0]["rows"], 1.0)
            plan_histograms(tables, seen_share, len(tiles.panels))
        return growth["tasks"]
    updates = 2 * len(wave) * growth["search_updates"]
    growth["updates"] += updates + _UPDATES_PER_REPLAYED_NODE * growth["nodes"]
    wanted = min(updates // TASK_UPDATES + 1, workers * TASKS_PER_WORKER) // len(wave)
    growth["pieces"] = even_pieces(min(wanted, len(tables.fields)), workers)
    return len(wave) * growth["pieces"]


@kernel
def grow(
    board: np.ndarray,
    worker: int,
    step: int,
    goes_on: bool,
    tables: Tables,
    tiles: Tiles,
    own: Buffers,
) -> None:
    """Lead a step on the window and the group of panels, and if it `goes_on`, whole waves.

    Any other worker than 0 takes tasks until it is dismissed.
    """
    growth, leads = tables.growth[0], worker == 0
    if leads:
        growth["updates"] = 0
    while not board[DISMISSED]:
        if leads:
            growth["step"] = step
            offer_tasks(board, _prepare(tables, tiles))
        while True:
            task = take_task(board, leads)
            if task < 0:
                break
            call_kernel(tables.steps[growth["step"]], (task, worker, tables, tiles, own))
            finish_task(board)
        if board[DISMISSED]:
            return
        if step == SEARCH:
            finish_wave(tables)
            plan_wave(tables, len(tables.sets) - SET_WORDS)
            goes_on &= growth["wave"] > 0 and growth["updates"] < _MOST_UPDATES
        if not goes_on:
            return
        step = (step + 1) % 3
