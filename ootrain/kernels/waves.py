"""The bookkeeping that grows a best-first tree in waves.

Best-first growth is replayed on the gains known so far. Chosen nodes whose children are not yet
known make the next wave. A node that a replay does not choose can never be chosen by a later one,
so when no chosen node is left to expand, the replay is the tree. Holding nodes back or dropping
their histograms changes the work, never the tree.
"""

import numpy as np

from ootrain.kernels.jit import helper, kernel
from ootrain.kernels.structs import MULTIPLICITY_UNIT, NONE

Array = np.ndarray
Record = np.void

# Indices into the grower's counters.
NODES, FREE_SLOTS, CHOSEN = 0, 1, 2
# A task is worth a thread from about this many updates.
TASK_UPDATES = 200_000
TASKS_PER_WORKER = 6
# With this many panels, tasks divide those. With fewer, they divide the tiles.
MANY_PANELS = 8


@helper
def _before(splits: Array, priority: Array, one: int, other: int) -> bool:
    gain, other_gain = splits[one]["gain"], splits[other]["gain"]
    return gain > other_gain or (gain == other_gain and priority[one] < priority[other])


@helper
def _replay(nodes: Array, splits: Array, work: Array, chosen: Array) -> int:
    """List the nodes that best-first growth splits. Ties go to the node that appeared first."""
    heap, priority = work[0], work[1]
    size, count, pending, end = 0, 0, 0, 1
    while True:
        for node in range(pending, end):
            if splits[node]["field"] == NONE:
                continue
            priority[node], place = 2 * count + node - pending, size
            size += 1
            while place and _before(splits, priority, node, heap[(place - 1) // 2]):
                heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
            heap[place] = node
        if size == 0 or count == len(chosen):
            return count
        chosen[count], size, place = heap[0], size - 1, 0
        while True:
            child = 2 * place + 1
            if child >= size:
                break
            child += child + 1 < size and _before(splits, priority, heap[child + 1], heap[child])
            if _before(splits, priority, heap[size], heap[child]):
                break
            heap[place], place = heap[child], child
        heap[place] = heap[size]
        pending = nodes[chosen[count]]["left"]
        end = pending if pending == NONE else pending + 2
        count += 1


@helper
def _free(slot: int, counters: Array, free_slots: Array) -> None:
    if slot != NONE:
        free_slots[counters[FREE_SLOTS]] = slot
        counters[FREE_SLOTS] += 1


@helper
def _take(counters: Array, free_slots: Array) -> int:
    counters[FREE_SLOTS] -= 1
    return free_slots[counters[FREE_SLOTS]]


@helper
def _make_children(node: Record, split: Record, monotone: int, children: Array) -> None:
    middle = (split["left_value"] + split["right_value"]) / 2
    for side in range(2):
        child = children[side]
        child["left"], child["slot"], child["depth"] = NONE, NONE, node["depth"] + 1
        child["gradient"] = (
            node["gradient"] - split["left_gradient"] if side else split["left_gradient"]
        )
        child["hessian"] = (
            node["hessian"] - split["left_hessian"] if side else split["left_hessian"]
        )
        child["value"] = split["right_value"] if side else split["left_value"]
        direction = monotone if side else -monotone
        child["lower"] = middle if direction > 0 else node["lower"]
        child["upper"] = middle if direction < 0 else node["upper"]


@kernel
def plan_wave(
    nodes: Array,
    splits: Array,
    fields: Array,
    counters: Array,
    free_slots: Array,
    promising_gain: float,
    patience: int,
    work: Array,
    chosen: Array,
    wave: Array,
    set_words: int,
) -> int:
    """Replay, make the children of the nodes to expand, and return how many nodes that is.

    Nodes with less than `promising_gain` wait until no others are left, and then one in `patience`
    goes at a time. Every expansion is left enough free slots for its histograms.
    """
    counters[CHOSEN] = _replay(nodes, splits, work, chosen)
    waiting, keeps, count, promising = work[0], work[1], 0, 0
    for node in range(counters[NODES]):
        keeps[node] = 0
    for number in range(counters[CHOSEN]):
        node = chosen[number]
        if nodes[node]["left"] == NONE:
            waiting[count], keeps[node] = node, 1
            count += 1
            if splits[node]["gain"] >= promising_gain:
                promising = count
    for node in range(counters[NODES]):
        if not keeps[node]:
            _free(nodes[node]["slot"], counters, free_slots)
            nodes[node]["slot"] = NONE

    # The first waiting node is certainly in the tree, and room is kept for all such nodes.
    spare = (len(nodes) - counters[NODES]) // 2 - len(chosen)
    wanted = promising if promising else (count + patience - 1) // patience
    wanted = min(wanted, max(spare, 1), len(wave))
    size = words = slots = 0
    while size < wanted:
        node = waiting[size]
        field = fields[splits[node]["field"]]
        end_word = words + (field["codes"] + 31) // 32
        slots += 1 if nodes[node]["slot"] != NONE else 2
        while counters[FREE_SLOTS] < slots and count - 1 > size:
            count -= 1
            _free(nodes[waiting[count]]["slot"], counters, free_slots)
            nodes[waiting[count]]["slot"] = NONE
        if counters[FREE_SLOTS] < slots or end_word > set_words:
            break
        left = nodes[node]["left"] = counters[NODES]
        counters[NODES] += 2
        _make_children(nodes[node], splits[node], field["monotone"], nodes[left:])
        splits[left]["field"] = splits[left + 1]["field"] = NONE
        wave[size]["node"], wave[size]["first_word"] = node, words
        size, words = size + 1, end_word
    return size


@kernel
def count_children(wave: Array, left_counts: Array, sampled: bool, nodes: Array) -> None:
    """Give the children their rows, from every worker's counts."""
    for number in range(len(wave)):
        node = nodes[wave[number]["node"]]
        left, right = nodes[node["left"]], nodes[node["left"] + 1]
        rows = units = 0
        for worker in range(len(left_counts)):
            rows += left_counts[worker, number, 0]
            units += left_counts[worker, number, 1]
        left["rows"], right["rows"] = rows, node["rows"] - rows
        left["represented"] = units / MULTIPLICITY_UNIT if sampled else np.float64(rows)
        right["represented"] = node["represented"] - left["represented"]


@kernel
def plan_histograms(
    wave: Array,
    seen_share: float,
    nodes: Array,
    rules: Array,
    shape: tuple[int, int, int, int],
    counters: Array,
    free_slots: Array,
    next_part: Array,
    tasks: Array,
) -> int:
    """Choose the child to build, give out slots, and return the number of tasks.

    The left children's rows have been counted in `seen_share` of the tiles. `shape` is the
    number of workers, tiles in a window, panels, and updates for a row. The root is an expansion
    of no node.
    """
    workers, tiles, panels, row_updates = shape
    count = total_rows = 0
    for number in range(len(wave)):
        expansion = wave[number]
        expansion["built"], expansion["derived"], expansion["subtracts"] = 0, NONE, 0
        if expansion["node"] != NONE:
            node = nodes[expansion["node"]]
            left = node["left"]
            if node["depth"] + 1 == rules[0]["max_depth"]:
                expansion["built"] = NONE
                continue
            estimate = min(np.int64(nodes[left]["rows"] / seen_share), node["rows"])
            nodes[left]["rows"], nodes[left + 1]["rows"] = estimate, node["rows"] - estimate
            smaller = np.int64(2 * estimate > node["rows"])
            expansion["built"], expansion["derived"] = left + smaller, left + 1 - smaller
            expansion["subtracts"] = node["slot"] != NONE
            nodes[expansion["derived"]]["slot"], node["slot"] = node["slot"], NONE
        for child in (expansion["built"], expansion["derived"]):
            if child != NONE and nodes[child]["slot"] == NONE:
                slot = nodes[child]["slot"] = _take(counters, free_slots)
                task = tasks[count]
                task["node"], task["slot"], task["part"], task["group"] = child, slot, 0, 0
                total_rows += nodes[child]["rows"]
                count += 1

    task_rows = max(total_rows // (workers * TASKS_PER_WORKER), TASK_UPDATES // row_updates) + 1
    for number in range(count):
        whole = tasks[number]
        rows = nodes[whole["node"]]["rows"]
        pieces = rows // task_rows + 1 if workers > 1 else 1
        parts = 1 if panels >= MANY_PANELS else min(pieces, tiles, counters[FREE_SLOTS] + 1)
        groups = min(pieces // parts, panels)
        whole["parts"], whole["groups"], slot = parts, groups, whole["slot"]
        whole["size"] = rows // (parts * groups)
        for piece in range(1, parts * groups):
            if piece % groups == 0:
                next_part[slot] = _take(counters, free_slots)
                slot = next_part[slot]
            tasks[count] = whole
            task = tasks[count]
            task["slot"], task["part"], task["group"] = slot, piece // groups, piece % groups
            count += 1
    return count


@kernel
def finish_wave(
    wave: Array,
    chunks: int,
    candidates: Array,
    candidate_categories: Array,
    fields: Array,
    nodes: Array,
    splits: Array,
    categories: Array,
    counters: Array,
    free_slots: Array,
    next_part: Array,
) -> None:
    """Give each child the best split of its chunks, and free the slots that held parts."""
    for number in range(len(wave)):
        for side in range(2):
            child = wave[number]["derived"] if side else wave[number]["built"]
            if child == NONE:
                continue
            for chunk in range(number * chunks, (number + 1) * chunks):
                found, best = candidates[chunk, side], splits[child]
                if found["field"] == NONE:
                    continue
                if best["field"] != NONE:
                    later = fields[found["field"]]["feature"] > fields[best["field"]]["feature"]
                    if found["gain"] < best["gain"] or (found["gain"] == best["gain"] and later):
                        continue
                splits[child] = found
                for member in range(found["category_count"]):
                    categories[child, member] = candidate_categories[chunk, side, member]
            slot = nodes[child]["slot"]
            while True:
                part = next_part[slot]
                if part == NONE:
                    break
                _free(part, counters, free_slots)
                next_part[slot], slot = NONE, part
