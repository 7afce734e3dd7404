"""The bookkeeping that grows a best-first tree in waves.

Best-first growth is replayed on the gains known so far. Chosen nodes whose children are not yet
known make the next wave. A node that a replay does not choose can never be chosen by a later one,
so when no chosen node is left to expand, the replay is the tree. Holding nodes back or dropping
their histograms changes the work, never the tree.
"""

import numpy as np

from ootrain.kernels.jit import helper
from ootrain.kernels.structs import MULTIPLICITY_UNIT, NONE, Tables

Array = np.ndarray
Record = np.void

# A task is worth a thread from about this many updates.
TASK_UPDATES = 16_000
TASKS_PER_WORKER = 6
# What each bin costs a task, in updates; and what a part must do for each to be worth merging.
_UPDATES_PER_BIN, _PART_UPDATES_PER_BIN = 3, 10
# With this many panels for each worker, tasks divide only those, which costs little.
_MANY_PANELS, MOST_TASKS_PER_WORKER = 4, 3 * TASKS_PER_WORKER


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
def _sort(keys: Array) -> None:
    """Shell's sort, as numba's own allocates."""
    gap = len(keys)
    while gap > 1:
        gap = gap // 3 + 1
        for end in range(gap, len(keys)):
            key, place = keys[end], end
            while place >= gap and keys[place - gap] > key:
                keys[place], place = keys[place - gap], place - gap
            keys[place] = key


@helper
def _free(slot: int, growth: Record, free_slots: Array) -> None:
    if slot != NONE:
        free_slots[growth["free_slots"]] = slot
        growth["free_slots"] += 1


@helper
def _take(growth: Record, free_slots: Array) -> int:
    growth["free_slots"] -= 1
    return free_slots[growth["free_slots"]]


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


@helper
def plan_wave(tables: Tables, set_words: int) -> None:
    """Replay, list the nodes to expand, and make their children.

    Nodes with less than the promising gain wait until no others are left, and then one in
    `patience` goes at a time. Every expansion is left enough free slots for its histograms.
    """
    growth, nodes, splits, chosen = tables.growth[0], tables.nodes, tables.splits, tables.chosen
    growth["chosen"] = _replay(nodes, splits, tables.work, chosen)
    waiting, keeps, count, promising = tables.work[0], tables.work[1], 0, 0
    for node in range(growth["nodes"]):
        keeps[node] = 0
    for number in range(growth["chosen"]):
        node = chosen[number]
        if nodes[node]["left"] == NONE:
            waiting[count], keeps[node] = node, 1
            count += 1
            if splits[node]["gain"] >= growth["promising_gain"]:
                promising = count
    for node in range(growth["nodes"]):
        if not keeps[node]:
            _free(nodes[node]["slot"], growth, tables.free_slots)
            nodes[node]["slot"] = NONE

    # The first waiting node is certainly in the tree, and room is kept for all such nodes.
    spare = (len(nodes) - growth["nodes"]) // 2 - len(chosen)
    wanted = promising if promising else -(-count // growth["patience"])
    wanted = min(wanted, max(spare, 1), len(tables.wave))
    size = words = slots = 0
    while size < wanted:
        node = waiting[size]
        field = tables.fields[splits[node]["field"]]
        words += (field["codes"] + 31) // 32
        slots += 1 if nodes[node]["slot"] != NONE else 2
        while growth["free_slots"] < slots and count - 1 > size:
            count -= 1
            _free(nodes[waiting[count]]["slot"], growth, tables.free_slots)
            nodes[waiting[count]]["slot"] = NONE
        if growth["free_slots"] < slots or words > set_words:
            break
        left = nodes[node]["left"] = growth["nodes"]
        growth["nodes"] += 2
        _make_children(nodes[node], splits[node], field["monotone"], nodes[left:])
        splits[left]["field"] = splits[left + 1]["field"] = NONE
        tables.wave[size]["node"] = node
        size += 1
    growth["wave"] = size


@helper
def order_wave(wave: Array, bounds: Array, keys: Array) -> None:
    """Put the nodes in the order of their rows in a tile, which memory can foresee."""
    for number in range(len(wave)):
        keys[number] = np.int64(bounds[wave[number]["node"], 0]) << 32 | wave[number]["node"]
    _sort(keys[: len(wave)])
    for number in range(len(wave)):
        wave[number]["node"] = keys[number] & 0xFFFFFFFF


@helper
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


@helper
def even_pieces(wanted: int, workers: int) -> int:
    """One, or up to `wanted` such that the workers finish together."""
    return 1 if workers == 1 else max(wanted - wanted % workers * (wanted > workers), 1)


@helper
def plan_histograms(tables: Tables, seen_share: float, panels: int) -> None:
    """Choose the child to build, give out slots, and list the tasks, the largest first.

    The left children's rows have been counted in `seen_share` of the workset. The root is an
    expansion of no node.
    """
    growth, nodes, keys = tables.growth[0], tables.nodes, tables.work[0]
    workers, bins = growth["workers"], tables.histograms.shape[2]
    count = total = 0
    for expansion in tables.wave[: growth["wave"]]:
        expansion["built"], expansion["derived"], expansion["subtracts"] = 0, NONE, 0
        if expansion["node"] != NONE:
            node = nodes[expansion["node"]]
            left = node["left"]
            if node["depth"] + 1 == tables.rules[0]["max_depth"]:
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
                nodes[child]["slot"] = _take(growth, tables.free_slots)
                keys[count] = -min(nodes[child]["rows"], 1 << 30) << 32 | child
                total += nodes[child]["rows"] * growth["row_updates"] + _UPDATES_PER_BIN * bins
                count += 1
    _sort(keys[:count])

    by_panels = panels >= _MANY_PANELS * workers
    tasks = workers * (MOST_TASKS_PER_WORKER if by_panels else TASKS_PER_WORKER)
    task_updates = max(total // tasks + 1, TASK_UPDATES)
    growth["tasks"] = 0
    growth["updates"] += total
    for key in keys[:count]:
        child = key & 0xFFFFFFFF
        updates, slot = nodes[child]["rows"] * growth["row_updates"], nodes[child]["slot"]
        pieces = (updates + _UPDATES_PER_BIN * bins) // task_updates + 1
        worthwhile = updates // (_PART_UPDATES_PER_BIN * bins + TASK_UPDATES) + 1
        parts = even_pieces(min(pieces, worthwhile, growth["free_slots"] + 1), workers)
        parts = 1 if by_panels else parts
        groups = min(even_pieces(pieces // parts, workers), panels)
        for piece in range(parts * groups):
            if piece and piece % groups == 0:
                tables.next_part[slot] = _take(growth, tables.free_slots)
                slot = tables.next_part[slot]
            task = tables.tasks[growth["tasks"]]
            task["node"], task["slot"], task["parts"], task["groups"] = child, slot, parts, groups
            task["part"], task["group"] = piece // groups, piece % groups
            growth["tasks"] += 1


@helper
def finish_wave(tables: Tables) -> None:
    """Give each child the best split of its pieces, and free the slots that held parts."""
    growth, fields, next_part = tables.growth[0], tables.fields, tables.next_part
    for number in range(growth["wave"]):
        for side in range(2):
            child = tables.wave[number]["derived"] if side else tables.wave[number]["built"]
            if child == NONE:
                continue
            for task in range(number * growth["pieces"], (number + 1) * growth["pieces"]):
                found, best = tables.candidates[task, side], tables.splits[child]
                if found["field"] == NONE:
                    continue
                if best["field"] != NONE:
                    later = fields[found["field"]]["feature"] > fields[best["field"]]["feature"]
                    if found["gain"] < best["gain"] or (found["gain"] == best["gain"] and later):
                        continue
                tables.splits[child] = found
                members = tables.candidate_categories[task, side]
                for member in range(found["category_count"]):
                    tables.categories[child, member] = members[member]
            slot = tables.nodes[child]["slot"]
            while True:
                part = next_part[slot]
                if part == NONE:
                    break
                _free(part, growth, tables.free_slots)
                next_part[slot], slot = NONE, part
