"""Grows one best-first tree on a workset. The waves themselves run in `kernels/growing.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ootrain.kernels import structs
from ootrain.kernels.growing import ACCUMULATE, PARTITION, SEARCH, grow, load_steps
from ootrain.kernels.histograms import BATCH_ROWS, packed_entries
from ootrain.kernels.partition import SET_WORDS, SPARE_BYTES
from ootrain.kernels.structs import AHEAD_ROWS, NODE, NONE, RULES, SPLIT, Buffers, Tables, Tiles
from ootrain.kernels.waves import MOST_TASKS_PER_WORKER, TASKS_PER_WORKER
from ootrain.model.tree import TREE_LEAF, TREE_SPLIT, Tree
from ootrain.options import LearnerOptions
from ootrain.runtime import Runtime
from ootrain.slab import aligned_bytes
from ootrain.train.growing.crew import Crew
from ootrain.train.growing.gradients import Gradients, Grown
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.workset import Workset
from ootrain.train.spill import RowArray

FEWEST_SLOTS = 2
_MOST_WAVE = 2048
_SET_WORDS = 2**18
# The work in a tree, in histogram updates, that is worth another thread.
_TREE_UPDATES = 400_000
_UPDATES_PER_NUMERIC_BIN, _UPDATES_PER_CATEGORY = 2, 30
# A wave expands one in so many of the nodes that wait, since their children may oust the rest. It
# costs a replay of the tree, which is little for a small one.
_LARGE_TREE_PATIENCE, _SMALL_TREE_PATIENCE, _SMALL_TREE_LEAVES = 2, 6, 128
# With scratch files, a wave costs a sweep of them. So it takes every node with this share of the
# gain of the last tree's weakest split.
_PROMISING_SHARE = 0.5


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
        return cls(leaves, layout.bins, most_codes, set_size, packed_entries(layout.panels))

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
        return self.leaves + self.wave // 2 + (workers > 1) * workers * TASKS_PER_WORKER + 1

    @property
    def table_bytes(self) -> int:
        split_bytes = SPLIT.itemsize + 2 * self.set_size
        node_bytes = NODE.itemsize + split_bytes + 16
        return self.nodes * node_bytes + 4 * self.wave * split_bytes + 4 * _SET_WORDS

    @property
    def worker_bytes(self) -> int:
        entries = max(self.panel_entries, structs.LISTED_LANES * structs.BYTE_LANE_ENTRIES)
        tables = 8 * entries + 32 * self.most_codes + 16 * self.wave
        return 12 * BATCH_ROWS + SPARE_BYTES + tables


def make_buffers(sizes: Sizes) -> Buffers:
    return Buffers(
        rows=np.zeros(BATCH_ROWS + AHEAD_ROWS, np.uint32),
        entries=np.empty(BATCH_ROWS, np.int64),
        packed=aligned_bytes(8 * sizes.panel_entries)[: 8 * sizes.panel_entries].view(np.int64),
        spare=np.empty(SPARE_BYTES, np.uint8),
        work=np.empty((4, sizes.most_codes + 1), np.int64),
    )


def make_tables(sizes: Sizes, fields: np.ndarray, slots: int, workers: int) -> Tables:
    pieces = workers * TASKS_PER_WORKER
    return Tables(
        steps=np.zeros(3, np.int64),
        growth=np.zeros(1, structs.GROWTH),
        rules=np.zeros(1, RULES),
        fields=fields,
        nodes=np.zeros(sizes.nodes, NODE),
        splits=np.zeros(sizes.nodes, SPLIT),
        categories=np.zeros((sizes.nodes, sizes.set_size), np.uint16),
        chosen=np.zeros(sizes.leaves - 1, np.int64),
        wave=np.zeros(sizes.wave, structs.EXPANSION),
        sets=np.zeros(_SET_WORDS + SET_WORDS, np.uint32),
        left_counts=np.zeros((workers, sizes.wave, 2), np.int64),
        tasks=np.zeros(2 * sizes.wave + workers * MOST_TASKS_PER_WORKER, structs.TASK),
        histograms=RowArray((slots, 2, sizes.bins), np.int64, None).array,
        free_slots=np.zeros(slots, np.int64),
        next_part=np.full(slots, NONE),
        candidates=np.zeros((sizes.wave + pieces, 2), SPLIT),
        candidate_categories=np.zeros((sizes.wave + pieces, 2, sizes.set_size), np.uint16),
        work=np.zeros((2, sizes.nodes), np.int64),
    )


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
        self._layout, self._learner, self._runtime = layout, learner, runtime
        self._weight_unit, fields = weight_unit, layout.fields
        self._buffers = [make_buffers(sizes) for _ in range(workers)]
        self._tables = make_tables(sizes, fields, slots, workers)
        self._growth, self._rules = self._tables.growth[0], self._tables.rules[0]
        for name in set(RULES.names or ()) & vars(learner).keys():
            self._rules[name] = getattr(learner, name)
        if (learner.max_delta_step or 0) <= 0:
            self._rules["max_delta_step"] = np.inf
        costs = np.where(fields["categorical"], _UPDATES_PER_CATEGORY, _UPDATES_PER_NUMERIC_BIN)
        self._growth["search_updates"] = (costs * fields["codes"]).sum()
        self._weakest_gains: dict[int, float] = {}

    def grow(
        self, workset: Workset, output: int, gradients: Gradients, represented: float
    ) -> tuple[Tree, Grown]:
        """The workset's rows, which stand for `represented`, are at the root, and end in leaves."""
        tables, growth = self._tables, self._growth
        self._start(workset, output, gradients, represented)
        panels = workset.summed_panels(self._runtime, len(self._buffers))
        panels["active"] = np.maximum.reduceat(tables.fields["active"], panels["first_field"])
        tiles = Tiles(
            panels, workset.columns, workset.order.array, workset.bounds.array,
            workset.multiplicities.array, gradients.moving_limbs, gradients.limb_addresses,
        )  # fmt: skip
        if not tables.steps.all():
            load_steps(tables, tiles, self._buffers[0])
        crew = Crew(self._runtime, int(growth["workers"]))

        def run(worker: int, step: int = PARTITION, goes_on: bool = False) -> None:
            grow(crew.board, worker, step, goes_on, tables, tiles, self._buffers[worker])

        def lead() -> None:
            while growth["wave"] and not crew.is_broken:
                self._advance(workset, partial(run, 0))

        crew.run(lead, run)
        chosen = tables.chosen[: growth["chosen"]]
        is_full = len(chosen) == len(tables.chosen)
        self._weakest_gains[output] = float(tables.splits["gain"][chosen].min()) if is_full else 0.0
        return self._tree(chosen, output)

    def _start(
        self, workset: Workset, output: int, gradients: Gradients, represented: float
    ) -> None:
        tables, growth, rules = self._tables, self._growth, self._rules
        rules["gradient_step"] = 1 / gradients.precision.gradient_scale / self._weight_unit
        rules["hessian_step"] = 1 / gradients.precision.hessian_scale / self._weight_unit
        rules["row_noise"] = gradients.row_noise / self._weight_unit**2
        sums = gradients.gradient, gradients.hessian
        tables.nodes[0] = (NONE, 0, NONE, workset.rows, represented, *sums, 0.0, -np.inf, np.inf)
        tables.splits[0]["field"] = tables.wave[0]["node"] = NONE
        tables.free_slots[:] = np.arange(len(tables.free_slots))[::-1]
        growth["nodes"], growth["wave"], growth["free_slots"] = 1, 1, len(tables.free_slots)
        growth["row_updates"] = len(tables.fields) * gradients.precision.limbs
        updates = workset.rows * len(tables.fields) + growth["search_updates"] * len(tables.chosen)
        growth["workers"] = min(len(self._buffers), 1 + updates // _TREE_UPDATES)
        weakest = self._weakest_gains.get(output, np.inf)  # 0 if that tree had room for every split
        if workset.spills or not weakest:
            growth["promising_gain"], growth["patience"] = _PROMISING_SHARE * weakest, 1
        else:
            is_small = len(tables.chosen) < _SMALL_TREE_LEAVES
            growth["promising_gain"] = np.inf
            growth["patience"] = _SMALL_TREE_PATIENCE if is_small else _LARGE_TREE_PATIENCE

    def _advance(self, workset: Workset, run: Callable[[int, bool], None]) -> None:
        """Finish at least one wave. Rows that are mapped a part at a time go a step at a time."""
        growth = self._growth
        for window in workset.windows():
            growth["first_tile"], growth["end_tile"] = window.start, window.stop
            is_whole = len(window) == workset.tiles and not workset.spills
            for step in (PARTITION,) if is_whole else (PARTITION, ACCUMULATE):
                for group in workset.panel_groups(window):
                    self._runtime.check_stop()
                    growth["first_panel"], growth["end_panel"] = group.start, group.stop
                    run(step, is_whole)
        if not is_whole:
            run(SEARCH, False)

    def _tree(self, chosen: np.ndarray, output: int) -> tuple[Tree, Grown]:
        found = self._tables.splits[chosen]
        splits = np.zeros(len(chosen), TREE_SPLIT)
        for name in ("gain", "threshold", "missing_left", "category_count"):
            splits[name] = found[name]
        splits["feature"] = self._layout.fields["feature"][found["field"]]
        splits["threshold"][found["category_count"] > 0] = 0
        self._layout.restore_thresholds(splits)
        members = self._tables.categories[chosen]
        unused = np.arange(members.shape[1]) >= found["category_count"][:, None]
        members[unused] = np.iinfo(np.uint16).max
        members.sort(axis=1)

        leaf_of_node, leaf_nodes = {0: 0}, [0]
        lefts = self._tables.nodes["left"][chosen]
        for node, left in zip(chosen.tolist(), lefts.tolist(), strict=True):
            leaf_of_node[left], leaf_of_node[left + 1] = leaf_of_node[node], len(leaf_nodes)
            leaf_nodes[leaf_of_node[node]] = left
            leaf_nodes.append(left + 1)
        splits["leaf"] = [leaf_of_node[node] for node in chosen.tolist()]

        nodes, leaves = self._tables.nodes[leaf_nodes], np.zeros(len(leaf_nodes), TREE_LEAF)
        leaves["value"] = nodes["value"] * self._learner.learning_rate
        leaves["rows"] = nodes["represented"]
        leaves["hessian"] = nodes["hessian"] * self._rules["hessian_step"]
        grown = Grown(output, np.array(leaf_nodes), leaves["value"].copy())
        return Tree(splits, members[~unused], leaves), grown
