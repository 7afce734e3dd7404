"""Find a node's best split from its histogram. The rules are LightGBM's, on all the rows."""

import numpy as np

from ootrain.kernels.intrinsics import (
    bits_float,
    float_bits,
    log,
    mix32,
    use_wide_vectors,
)
from ootrain.kernels.jit import helper, kernel
from ootrain.kernels.structs import NONE, Buffers, Tables, Tiles

Array = np.ndarray
Record = np.void
# L1 and L2 penalties, the bounds on a child's value, and the value of the node as a leaf.
Penalties = tuple[float, float, float, float, float]
# See `_ceiling`: the floor, the scale, L2, the two sides' hessians together, and the slope.
Ceiling = tuple[float, float, float, float, float]

# Up to this many codes, each is tried alone against the rest.
ONE_AGAINST_REST_CODES = 4
# Thresholds are ruled out, or tried, this many at a time.
_BLOCK_CODES = 64
# Bins that are finished and then searched while they are in the cache.
_RUN_BINS = 1024


@helper
def _value(gradient: float, hessian: float, penalties: Penalties) -> float:
    l1, l2, lower, upper, _ = penalties
    shrunk = gradient - min(max(gradient, -l1), l1)
    return min(max(-shrunk / (hessian + l2), lower), upper)


@helper
def _improvement(gradient: float, hessian: float, value: float, penalties: Penalties) -> float:
    """Twice the loss saved by `value` against the parent's. Large sums do not cancel in it."""
    l1, l2, _, _, parent = penalties
    slope = 2 * gradient + (hessian + l2) * (value + parent)
    return (parent - value) * slope - 2 * l1 * (abs(value) - abs(parent))


@helper
def _sides(
    left_gradient: int,
    left_hessian: int,
    totals: tuple[int, int, float, float],
    penalties: Penalties,
) -> tuple[float, float, float]:
    """The improvement from a split, and the values of its two sides."""
    gradient, hessian, gradient_step, hessian_step = totals
    left = left_gradient * gradient_step, left_hessian * hessian_step
    right = (gradient - left_gradient) * gradient_step, (hessian - left_hessian) * hessian_step
    left_value, right_value = _value(*left, penalties), _value(*right, penalties)
    improvement = _improvement(left[0], left[1], left_value, penalties)
    improvement += _improvement(right[0], right[1], right_value, penalties)
    return improvement, left_value, right_value


@helper
def _offer(
    best: Record,
    fields: Array,
    field: int,
    left: tuple[int, int],
    totals: tuple[int, int, float, float],
    penalties: Penalties,
    cost: float,
) -> bool:
    """Keep a split if it is the best yet. Ties go to the earlier feature."""
    improvement, left_value, right_value = _sides(left[0], left[1], totals, penalties)
    gain = improvement - cost
    if not gain >= best["gain"]:
        return False
    if gain == best["gain"] and (
        best["field"] == NONE or fields[field]["feature"] >= fields[best["field"]]["feature"]
    ):
        return False
    best["gain"], best["field"] = gain, field
    best["left_gradient"], best["left_hessian"] = left
    best["left_value"], best["right_value"] = left_value, right_value
    return True


@helper
def _ceiling(totals: tuple[int, int, float, float], penalties: Penalties) -> Ceiling:
    """With unbounded values, a split's improvement is `floor + d² / (left * right * scale)`.

    `left` and `right` are the sides' hessians, each with `l2`, and `d` is the left gradient less
    `slope * left`; all are in the histogram's units. The margins are for rounding.
    """
    _, l2, _, _, parent = penalties
    gradient, weight = totals[0] * totals[2], totals[1] * totals[3] + 2 * l2
    floor = ((gradient + parent * weight) ** 2 + 1e-22 * gradient**2) / weight
    total = weight / totals[3]
    scale = totals[3] / totals[2] / totals[2] / total
    return floor, scale, l2 / totals[3], total * (1 - 1e-15), totals[0] / total


@helper
def _may_reach(
    gradients: Array,
    hessians: Array,
    less: tuple[int, int],
    limits: tuple[int, int],
    ceiling: Ceiling,
    wanted: float,
) -> bool:
    """Rule out, with no division, thresholds that fall short even if their values are unbounded."""
    use_wide_vectors()
    floor, scale, l2, total, slope = ceiling
    needed, margin = max(0.998 * wanted - floor, 0.0) * scale, 1e-24 * (slope * total) ** 2
    reaches = False
    for code in range(len(gradients)):
        hessian = hessians[code] - less[1]
        left = hessian + l2
        difference = (gradients[code] - less[0]) - slope * left
        falls_short = difference * difference + margin < needed * left * (total - left)
        fits = np.uint64(hessian - limits[0]) <= np.uint64(limits[1] - limits[0])
        reaches |= bool(fits) & (not falls_short)
    return reaches


@helper
def _search_numbers(
    gradients: Array,
    hessians: Array,
    fields: Array,
    field: int,
    totals: tuple[int, int, float, float],
    least: int,
    penalties: Penalties,
    ceiling: Ceiling,
    cost: float,
    gains: Array,
    best: Record,
) -> None:
    """Of equal gains, one that sends blanks right wins, and then the highest threshold."""
    use_wide_vectors()
    most, direction = totals[1] - least, np.float64(fields[field]["monotone"])
    has_missing = gradients[0] != 0 or hessians[0] != 0
    for missing_left in range(1 + has_missing):
        less = (0, 0) if missing_left else (gradients[0], hessians[0])
        for first in range((len(gradients) - 1) & -_BLOCK_CODES, -1, -_BLOCK_CODES):
            block = gradients[first : first + _BLOCK_CODES], hessians[first : first + _BLOCK_CODES]
            wanted = 0.0 if penalties[0] else best["gain"] + cost  # the ceiling leaves out L1
            if not _may_reach(block[0], block[1], less, (least, most), ceiling, wanted):
                continue
            for code in range(len(block[0])):
                hessian = block[1][code] - less[1]
                gain, left, right = _sides(block[0][code] - less[0], hessian, totals, penalties)
                allowed = (hessian >= least) & (hessian <= most) & ((right - left) * direction >= 0)
                gains[code] = float_bits(gain) if allowed & (first + code > 0) else 0
            top = 0  # positive floats order as their bits do, and an integer maximum vectorises
            for code in range(len(block[0])):
                top = max(top, gains[code])
            if top == 0 or bits_float(top) - cost < best["gain"]:
                continue
            code = len(block[0]) - 1
            while gains[code] != top:
                code -= 1
            sums = block[0][code] - less[0], block[1][code] - less[1]
            if _offer(best, fields, field, sums, totals, penalties, cost):
                best["threshold"], best["category_count"] = first + code, 0
                best["missing_left"] = missing_left if has_missing else 2 * sums[1] >= totals[1]


@helper
def _rank_extremes(keys: Array, codes: Array, flip: int, ranked_keys: Array, ranked: Array) -> None:
    """Fill `ranked` with the codes of the lowest keys, or of the highest when `flip` is -1."""
    size = 0
    for step in range(len(keys)):
        index = len(keys) - 1 - step if flip else step
        key = keys[index] ^ flip
        if size == len(ranked) and key >= ranked_keys[size - 1]:
            continue
        size = min(size + 1, len(ranked))
        place = size - 1
        while place > 0 and ranked_keys[place - 1] > key:
            ranked_keys[place], ranked[place] = ranked_keys[place - 1], ranked[place - 1]
            place -= 1
        ranked_keys[place], ranked[place] = key, codes[index]


@helper
def _luck(chosen: int, offered: int) -> float:
    """What a set of the most extreme codes gains by noise alone, in units of one code's noise.

    This is close to the square of the mean of a normal's tail, for each code in it.
    """
    return chosen * (1.5 * log(offered / chosen) + 0.2)


@helper
def _search_sets(
    gradients: Array,
    hessians: Array,
    fields: Array,
    field: int,
    totals: tuple[int, int, float, float],
    least: int,
    penalties: Penalties,
    cost: float,
    row_hessian: float,
    thinning: float,
    noise: float,
    rules: Record,
    work: Array,
    best: Record,
    categories: Array,
) -> None:
    """Order the codes by their smoothed value, and try the sets at either end.

    A set is charged what it would gain from the `noise` of sampling, or features with many codes
    would win by luck.
    """
    keys, codes, used = work[0], work[1], 0
    smoothing = rules["cat_smooth"] * thinning
    enough = max((smoothing - 0.5) * row_hessian, 1.0)
    for code in range(len(gradients)):
        codes[used] = code
        used += hessians[code] >= enough
    for i in range(used):
        smoothed = hessians[codes[i]] * totals[3] + smoothing
        bits = float_bits(gradients[codes[i]] / smoothed)
        keys[i] = bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)
    ranked = work[2, : min(len(categories), (used + 1) // 2)]
    group_hessian = (rules["min_data_per_group"] * thinning - 0.5) * row_hessian
    for flip in (0, -1):
        _rank_extremes(keys[:used], codes, flip, work[3], ranked)
        gradient = hessian = tried = size = 0
        for place in range(len(ranked)):
            gradient += gradients[ranked[place]]
            hessian += hessians[ranked[place]]
            if totals[1] - hessian < max(least, group_hessian):
                break
            if hessian >= least and hessian - tried >= group_hessian:
                tried = hessian
                sums, luck = (gradient, hessian), noise * _luck(place + 1, used)
                if _offer(best, fields, field, sums, totals, penalties, cost + luck):
                    size = best["category_count"] = place + 1
        if size:
            best["missing_left"] = 0
        for place in range(size):
            categories[place] = ranked[place]
            best["missing_left"] |= ranked[place] == 0


@helper
def _is_drawn(node: Record, feature: int, features: int, fraction: float) -> bool:
    """Whether a node may split on a feature. One is certain to be drawn.

    The seed is the node's sums, as its number depends on how the waves fell.
    """
    gradient, hessian = node["gradient"], node["hessian"]
    seed = np.int64(mix32(gradient ^ (gradient >> 32)))
    seed = np.int64(mix32(seed + (hessian ^ (hessian >> 32))))
    chance = (fraction * features - 1) / max(features - 1, 1)
    return feature == seed % features or mix32(seed + feature) < chance * 2.0**32


@helper
def _search_node(
    node: Record,
    histogram: Array,
    fields: Array,
    first_field: int,
    end_field: int,
    rules: Record,
    work: Array,
    best: Record,
    categories: Array,
) -> None:
    """Improve on `best`, which has no field at first."""
    totals = (node["gradient"], node["hessian"], rules["gradient_step"], rules["hessian_step"])
    l1, l2, step = rules["lambda_l1"], rules["lambda_l2"], rules["max_delta_step"]
    gradient, hessian = totals[0] * totals[2], totals[1] * totals[3]
    parent = _value(gradient, hessian, (l1, l2, -step, step, 0.0))
    lower, upper = max(node["lower"], -step), min(node["upper"], step)
    penalties, cost = (l1, l2, lower, upper, parent), l2 * parent**2 + 2 * l1 * abs(parent)
    # The guards on categories are against noise, so in a sample they count its own rows.
    thinning = node["represented"] / node["rows"]
    set_penalties = (l1, l2 + rules["cat_l2"] * thinning, lower, upper, parent)
    set_cost = cost + 2 * rules["cat_l2"] * thinning * parent**2
    noise = rules["row_noise"] * node["rows"] / hessian
    # As in LightGBM, a side's rows are reckoned from its share of the hessian.
    row_hessian = totals[1] / node["represented"]
    needed = max(
        rules["min_sum_hessian_in_leaf"] / totals[3],
        (rules["min_data_in_leaf"] - 0.5) * row_hessian,
    )
    least = max(1, np.int64(np.ceil(min(needed, 2.0**62))))
    rounding = 8 * node["rows"] * (totals[2] ** 2 + (parent * totals[3]) ** 2) / hessian
    if best["field"] == NONE:
        best["gain"] = max(rules["min_gain_to_split"], rounding + 1e-28 * hessian * parent**2)
    ceiling = _ceiling(totals, penalties)
    for field in range(first_field, end_field):
        if not fields[field]["active"] or least > totals[1] // 2:
            continue
        fraction = rules["feature_fraction_bynode"]
        if fraction < 1 and not _is_drawn(node, fields[field]["feature"], len(fields), fraction):
            continue
        first, codes = fields[field]["first_bin"], fields[field]["codes"]
        gradients, hessians = (
            histogram[0, first : first + codes],
            histogram[1, first : first + codes],
        )
        if not fields[field]["categorical"]:
            _search_numbers(
                gradients, hessians, fields, field, totals, least, penalties, ceiling, cost,
                work[0], best,
            )  # fmt: skip
        elif codes > ONE_AGAINST_REST_CODES:
            _search_sets(
                gradients, hessians, fields, field, totals, least, set_penalties, set_cost,
                row_hessian, thinning, noise, rules, work, best, categories,
            )  # fmt: skip
        else:
            for code in range(codes - 1, -1, -1):
                sums = gradients[code], hessians[code]
                fits = least <= sums[1] <= totals[1] - least
                if fits and _offer(best, fields, field, sums, totals, penalties, cost):
                    best["category_count"], best["missing_left"], categories[0] = 1, code == 0, code


@helper
def _combine(target: Array, source: Array, sign: int, first_bin: int, end_bin: int) -> None:
    use_wide_vectors()
    for plane in range(2):
        sums, others = target[plane, first_bin:end_bin], source[plane, first_bin:end_bin]
        for i in range(len(sums)):
            sums[i] += (others[i] ^ sign) - sign


@helper
def _finish(tables: Tables, expansion: Record, first_bin: int, end_bin: int) -> None:
    """Add up the parts of the children's histograms, or subtract one child from the parent."""
    nodes, histograms = tables.nodes, tables.histograms
    for side in range(2):
        child = expansion["derived"] if side else expansion["built"]
        if child == NONE:
            continue
        histogram, part = histograms[nodes[child]["slot"]], tables.next_part[nodes[child]["slot"]]
        sign = -(side & expansion["subtracts"])
        if sign:
            part = nodes[expansion["built"]]["slot"]
        while part != NONE:
            _combine(histogram, histograms[part], sign, first_bin, end_bin)
            part = NONE if sign else tables.next_part[part]


@kernel
def search(task: int, worker: int, tables: Tables, tiles: Tiles, own: Buffers) -> None:
    """Finish the histograms of an expansion's children in a piece of the fields, and search it."""
    nodes, fields, pieces = tables.nodes, tables.fields, tables.growth[0]["pieces"]
    expansion, piece = tables.wave[task // pieces], task % pieces
    end, end_of_piece = len(fields) * piece // pieces, len(fields) * (piece + 1) // pieces
    tables.candidates[task, 0]["field"] = tables.candidates[task, 1]["field"] = NONE
    while end < end_of_piece:
        first, first_bin, end_bin = end, fields[end]["first_bin"], fields[end]["first_bin"]
        while end < end_of_piece and end_bin - first_bin < _RUN_BINS:
            end, end_bin = end + 1, end_bin + fields[end]["codes"]
        _finish(tables, expansion, first_bin, end_bin)
        for side in range(2):
            child = expansion["derived"] if side else expansion["built"]
            if child != NONE:
                _search_node(
                    nodes[child], tables.histograms[nodes[child]["slot"]], fields, first, end,
                    tables.rules[0], own.work, tables.candidates[task, side],
                    tables.candidate_categories[task, side],
                )  # fmt: skip
