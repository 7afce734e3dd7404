"""Grows one best-first tree on a workset, in waves.

A wave splits the rows of every chosen node, sums the smaller child's histogram, subtracts for the
larger, and searches both. Workers share each step through a counter, inside one kernel call.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ootrain.kernels import waves
from ootrain.kernels.histograms import AHEAD_ROWS, BATCH_ROWS, accumulate
from ootrain.kernels.partition import SET_WORDS, SPARE_BYTES, partition, write_sets
from ootrain.kernels.splits import search
from ootrain.kernels.structs import EXPANSION, NODE, NONE, RULES, SPLIT, TASK, TILE_ROWS
from ootrain.model.tree import TREE_LEAF, TREE_SPLIT, Tree
from ootrain.options import LearnerOptions
from ootrain.runtime import Runtime
from ootrain.train.crew import Buffers, Crew
from ootrain.train.gradients import Gradients, Grown
from ootrain.train.layout import Layout
from ootrain.train.spill import RowArray
from ootrain.train.workset import Workset

FEWEST_SLOTS = 2
_MOST_WAVE = 2048
_SET_WORDS = 2**18
# The work, in histogram updates, that is worth another thread: in a step, and in a whole tree.
_SHARED_UPDATES, _TREE_UPDATES = 40_000, 500_000
_UPDATES_PER_NUMERIC_BIN, _UPDATES_PER_CATEGORY = 4, 40
_UPDATES_PER_SPLIT_ROW, _UPDATES_PER_BUILT_ROW = 5, 20


@dataclass(frozen=True)
class Sizes:
    """How large the grower's tables are."""

    leaves: int
    bins: int
    most_codes: int
    set_size: int
    panel_entries: int

    @classmethod
    def of(cls, layout: Layout, learner: LearnerOptions, rows: int) -> "Sizes":
        deepest = 2 ** min(learner.max_depth, 30) if learner.max_depth > 0 else rows
        leaves = max(2, min(learner.num_leaves, deepest, rows))
        most_codes = int(layout.fields["codes"].max())
        set_size = min(learner.max_cat_threshold, most_codes // 2 + 1)
        return cls(leaves, layout.bins, most_codes, set_size, int(layout.panels["entries"].max()))

    @property
    def nodes(self) -> int:
        """A tree's nodes, and as many again twice for expansions that prove wasted."""
        return 6 * self.leaves

    @property
    def wave(self) -> int:
        return min(self.leaves, _MOST_WAVE)

    @property
    def slot_bytes(self) -> int:
        return 16 * self.bins

    def useful_slots(self, workers: int) -> int:
        return self.leaves + self.wave // 2 + (workers > 1) * workers * waves.TASKS_PER_WORKER + 1

    @property
    def table_bytes(self) -> int:
        split_bytes = SPLIT.itemsize + 2 * self.set_size
        node_bytes = NODE.itemsize + split_bytes + 16
        return self.nodes * node_bytes + 4 * self.wave * split_bytes + 4 * _SET_WORDS

    @property
    def worker_bytes(self) -> int:
        tables = 8 * self.panel_entries + 32 * self.most_codes + 16 * self.wave
        return 12 * BATCH_ROWS + SPARE_BYTES + tables


class _Worker:
    def __init__(self, sizes: Sizes) -> None:
        self.rows = np.zeros(BATCH_ROWS + AHEAD_ROWS, np.uint32)
        self.entries = np.empty(BATCH_ROWS, np.int64)
        self.packed = np.zeros(sizes.panel_entries, np.int64)
        self.spare = np.empty(SPARE_BYTES, np.uint8)
        self.work = np.empty((4, sizes.most_codes + 1), np.int64)


class Grower:
    def __init__(
        self,
        layout: Layout,
        learner: LearnerOptions,
        weight_unit: float,
        sizes: Sizes,
        slots: int,
        runtime: Runtime,
        workers: int,
    ) -> None:
        """`learner.max_delta_step` has been settled: it is a bound, or 0 for none."""
        self._layout, self._learner, self._crew = layout, learner, Crew(runtime)
        self._weight_unit = weight_unit
        self._workers = [_Worker(sizes) for _ in range(workers)]
        self._rules = np.zeros(1, RULES)
        for name in set(RULES.names or ()) & vars(learner).keys():
            self._rules[name] = getattr(learner, name)
        if (learner.max_delta_step or 0) <= 0:
            self._rules["max_delta_step"] = np.inf
        self._nodes, self._splits = np.zeros(sizes.nodes, NODE), np.zeros(sizes.nodes, SPLIT)
        self._categories = np.zeros((sizes.nodes, sizes.set_size), np.uint16)
        self._replay_work = np.zeros((2, sizes.nodes), np.int64)
        self._chosen = np.zeros(sizes.leaves - 1, np.int64)
        self._counters = np.zeros(3, np.int64)
        self._histograms = RowArray((slots, 2, sizes.bins), np.int64, None).array
        self._free_slots, self._next_part = np.zeros(slots, np.int64), np.full(slots, NONE)
        self._wave = np.zeros(sizes.wave, EXPANSION)
        self._sets = np.zeros(_SET_WORDS + SET_WORDS, np.uint32)
        self._left_counts = np.zeros((workers, sizes.wave, 2), np.int64)
        pieces = workers * waves.TASKS_PER_WORKER
        self._tasks = np.zeros(2 * sizes.wave + pieces, TASK)
        self._candidates = np.zeros((sizes.wave + pieces, 2), SPLIT)
        self._candidate_categories = np.zeros((sizes.wave + pieces, 2, sizes.set_size), np.uint16)
        costs = np.where(
            layout.fields["categorical"], _UPDATES_PER_CATEGORY, _UPDATES_PER_NUMERIC_BIN
        )
        self._search_updates = int((costs * layout.fields["codes"]).sum())
        self._weakest_gains: dict[int, float] = {}

    def grow(
        self, workset: Workset, output: int, gradients: Gradients, represented: float
    ) -> tuple[Tree, Grown]:
        """The workset's rows, which stand for `represented`, are at the root, and end in leaves."""
        self._start(workset, gradients, represented)
        updates = workset.rows * len(self._layout.fields) + self._search_updates * len(self._chosen)
        workers = min(len(self._workers), 1 + updates // _TREE_UPDATES)
        self._crew.lead(lambda: self._grow_waves(workset, output, gradients), workers)
        chosen = self._chosen[: self._counters[waves.CHOSEN]]
        is_full = len(chosen) == len(self._chosen)
        self._weakest_gains[output] = float(self._splits["gain"][chosen].min()) if is_full else 0.0
        return self._tree(chosen, output)

    def _grow_waves(self, workset: Workset, output: int, gradients: Gradients) -> None:
        self._wave[0]["node"] = NONE
        wave = self._wave[:1]
        # A wave over scratch files costs a sweep of them, so it pays to risk more in each.
        boldness, patience = (0.5, 1) if workset.spills else (1.1, 2)
        promising_gain = boldness * self._weakest_gains.get(output, np.inf)
        while len(wave):
            self._expand(workset, gradients, wave)
            size = waves.plan_wave(
                self._nodes, self._splits, self._layout.fields, self._counters, self._free_slots,
                promising_gain, patience, self._replay_work, self._chosen, self._wave, _SET_WORDS,
            )  # fmt: skip
            wave = self._wave[:size]

    def _start(self, workset: Workset, gradients: Gradients, represented: float) -> None:
        self._rules["gradient_step"] = 1 / gradients.precision.gradient_scale / self._weight_unit
        self._rules["hessian_step"] = 1 / gradients.precision.hessian_scale / self._weight_unit
        self._rules["row_noise"] = gradients.row_noise / self._weight_unit**2
        sums = gradients.gradient, gradients.hessian
        self._nodes[0] = (NONE, 0, NONE, workset.rows, represented, *sums, 0.0, -np.inf, np.inf)
        self._splits[0]["field"] = NONE
        self._free_slots[:] = np.arange(len(self._free_slots))[::-1]
        self._counters[:] = 1, len(self._free_slots), 0
        active = self._layout.fields["active"]
        workset.panels["active"] = np.maximum.reduceat(active, workset.panels["first_field"])

    def _expand(self, workset: Workset, gradients: Gradients, wave: np.ndarray) -> None:
        is_root = wave[0]["node"] == NONE
        if not is_root:
            if workset.tiles > 1:  # in the order of their rows, which memory can foresee
                wave[:] = wave[workset.bounds.array[0, wave["node"], 0].argsort()]
            write_sets(wave, self._splits, self._categories, self._layout.fields, self._sets)
            self._left_counts[:, : len(wave)] = 0
        rows = workset.rows if is_root else int(self._nodes["rows"][wave["node"]].sum())
        for window in workset.windows():
            if not is_root:
                self._partition(
                    workset, gradients, wave, window, rows * len(window) // workset.tiles
                )
            if window.start == 0:
                tasks = self._plan_tasks(workset, gradients, wave, window)
            self._accumulate(workset, gradients, tasks, window, rows)
        if not is_root:
            waves.count_children(wave, self._left_counts, workset.shape.sampled, self._nodes)
        self._search(wave)

    def _partition(
        self, workset: Workset, gradients: Gradients, wave: np.ndarray, window: range, rows: int
    ) -> None:
        tiles = slice(window.start, window.stop)
        tree = wave, self._nodes, self._splits, self._sets, self._layout.fields, workset.columns
        arrays = (a.array[tiles] for a in (workset.order, workset.bounds, workset.multiplicities))
        of_window = window.start, *arrays
        for group in workset.panel_groups(window):
            self._share(
                partition,
                (*tree, group.start, group.stop, *of_window, gradients.moving_limbs),
                lambda number: (self._workers[number].spare, self._left_counts[number]),
                rows * _UPDATES_PER_SPLIT_ROW * (len(window) > 1),
            )
        if window.start == 0:
            waves.count_children(wave, self._left_counts, workset.shape.sampled, self._nodes)

    def _plan_tasks(
        self, workset: Workset, gradients: Gradients, wave: np.ndarray, window: range
    ) -> np.ndarray:
        seen_share = min(window.stop * TILE_ROWS / workset.rows, 1.0)
        row_updates = len(self._layout.fields) * gradients.precision.limbs
        shape = len(self._workers), len(window), len(workset.panels), row_updates
        count = waves.plan_histograms(
            wave, seen_share, self._nodes, self._rules, shape, self._counters, self._free_slots,
            self._next_part, self._tasks,
        )  # fmt: skip
        tasks = self._tasks[:count]
        # The largest go first, so that the workers finish together.
        return tasks[(-tasks["size"]).argsort()] if len(window) > 1 else tasks

    def _accumulate(
        self, workset: Workset, gradients: Gradients, tasks: np.ndarray, window: range, rows: int
    ) -> None:
        tiles, fields = slice(window.start, window.stop), self._layout.fields
        of_window = window.start, workset.order.array[tiles], workset.bounds.array[tiles]
        limbs = gradients.moving_limbs, gradients.limb_addresses
        updates = (
            rows * (len(fields) + _UPDATES_PER_BUILT_ROW) * len(window) // (3 * workset.tiles)
            + self._layout.bins
        )

        def buffers(number: int) -> tuple[np.ndarray, ...]:
            worker = self._workers[number]
            return worker.rows, worker.entries, worker.packed

        for group in workset.panel_groups(window):
            panels = workset.panels[group.start : group.stop]
            arguments = tasks, panels, fields, *of_window, *limbs, self._histograms
            self._share(accumulate, arguments, buffers, updates * (len(tasks) > 1))

    def _search(self, wave: np.ndarray) -> None:
        fields, updates = self._layout.fields, 2 * len(wave) * self._search_updates
        pieces = len(self._workers) * waves.TASKS_PER_WORKER if updates > _SHARED_UPDATES else 1
        chunks = max(1, min(pieces // len(wave), len(fields)))
        found = self._candidates, self._candidate_categories
        self._share(
            search,
            (
                wave,
                chunks,
                self._nodes,
                fields,
                self._rules,
                self._histograms,
                self._next_part,
                *found,
            ),
            lambda number: (self._workers[number].work,),
            updates,
        )
        waves.finish_wave(
            wave, chunks, *found, fields, self._nodes, self._splits, self._categories,
            self._counters, self._free_slots, self._next_part,
        )  # fmt: skip

    def _share(
        self, kernel: Any, arguments: tuple[Any, ...], buffers: Buffers, updates: int
    ) -> None:
        self._crew.share(kernel, arguments, buffers, helpers=updates // _SHARED_UPDATES)

    def _tree(self, chosen: np.ndarray, output: int) -> tuple[Tree, Grown]:
        found = self._splits[chosen]
        splits = np.zeros(len(chosen), TREE_SPLIT)
        for name in ("gain", "threshold", "missing_left", "category_count"):
            splits[name] = found[name]
        splits["feature"] = self._layout.fields["feature"][found["field"]]
        splits["threshold"][found["category_count"] > 0] = 0
        self._layout.restore_thresholds(splits)
        members = self._categories[chosen]
        unused = np.arange(members.shape[1]) >= found["category_count"][:, None]
        members[unused] = np.iinfo(np.uint16).max
        members.sort(axis=1)

        leaf_of_node, leaf_nodes = {0: 0}, [0]
        for node, left in zip(chosen.tolist(), self._nodes["left"][chosen].tolist(), strict=True):
            leaf_of_node[left], leaf_of_node[left + 1] = leaf_of_node[node], len(leaf_nodes)
            leaf_nodes[leaf_of_node[node]] = left
            leaf_nodes.append(left + 1)
        splits["leaf"] = [leaf_of_node[node] for node in chosen.tolist()]

        nodes, leaves = self._nodes[leaf_nodes], np.zeros(len(leaf_nodes), TREE_LEAF)
        leaves["value"] = nodes["value"] * self._learner.learning_rate
        leaves["rows"] = nodes["represented"]
        leaves["hessian"] = nodes["hessian"] * self._rules["hessian_step"]
        grown = Grown(output, np.array(leaf_nodes), leaves["value"].copy())
        return Tree(splits, members[~unused], leaves), grown
