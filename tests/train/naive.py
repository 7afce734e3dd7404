"""Slow, obvious versions of growing and applying a tree: floats, one leaf at a time."""

from dataclasses import dataclass, replace

import numpy as np

from ootrain.options import LearnerOptions


def leaf_value(gradient, hessian, options, l2):
    value = -np.sign(gradient) * max(abs(gradient) - options.lambda_l1, 0) / (hessian + l2)
    step = options.max_delta_step or np.inf
    return float(np.clip(value, -step, step))


def worth(gradient, hessian, options, l2):
    value = leaf_value(gradient, hessian, options, l2)
    return -(2 * gradient * value + (hessian + l2) * value**2 + 2 * options.lambda_l1 * abs(value))


def candidate_sets(feature, gradients, hessians, counts, options):
    """The sets of codes that may go left, each with its L2 penalty."""
    codes, l2 = list(range(feature.code_count)), options.lambda_l2
    if not feature.categorical:
        for missing in [], [0]:
            yield from ((missing + codes[1:stop], l2) for stop in range(len(codes), 1, -1))
    elif len(codes) <= 4:
        yield from (([code], l2) for code in reversed(codes))
    else:
        used = [c for c in codes if counts[c] >= options.cat_smooth - 0.5 and hessians[c] > 0]
        used.sort(key=lambda code: gradients[code] / (hessians[code] + options.cat_smooth))
        group = options.min_data_per_group - 0.5
        for ranked in used, used[::-1]:
            tried = 0
            for size in range(1, min(options.max_cat_threshold, (len(used) + 1) // 2) + 1):
                rows = counts[ranked[:size]].sum()
                enough = rows >= options.min_data_in_leaf - 0.5 and rows - tried >= group
                if enough and counts.sum() - rows >= group:
                    tried = rows
                    yield ranked[:size], l2 + options.cat_l2


@dataclass
class Leaf:
    rows: np.ndarray
    depth: int
    value: float
    gain: float = 0.0
    sides: tuple = ()


def search(leaf, features, codes, row_gradients, row_hessians, options):
    if leaf.depth == options.max_depth:
        return leaf
    leaf.gain = options.min_gain_to_split
    for feature, column in zip(features, codes, strict=True):
        present, size = column[leaf.rows], feature.code_count
        gradients = np.bincount(present, row_gradients[leaf.rows], size)
        hessians = np.bincount(present, row_hessians[leaf.rows], size)
        counts = hessians * len(leaf.rows) / hessians.sum()
        whole = worth(gradients.sum(), hessians.sum(), options, options.lambda_l2)
        for chosen, l2 in candidate_sets(feature, gradients, hessians, counts, options):
            left = np.isin(np.arange(size), chosen)
            sums = [(gradients[side].sum(), hessians[side].sum()) for side in (left, ~left)]
            if min(counts[left].sum(), counts[~left].sum()) < options.min_data_in_leaf - 0.5:
                continue
            if min(sums[0][1], sums[1][1]) < max(options.min_sum_hessian_in_leaf, 1e-12):
                continue
            gain = sum(worth(*side, options, l2) for side in sums) - whole
            if gain > leaf.gain * (1 + 1e-9) + 1e-12:
                values = [leaf_value(*side, options, l2) for side in sums]
                leaf.gain, leaf.sides = gain, (left[present], *values)
    return leaf


def grow(features, codes, gradients, hessians, options: LearnerOptions):
    """Each row's leaf value before shrinkage, and the gains in the order of the splits."""
    options = replace(options, lambda_l1=options.lambda_l1 or 0)
    data = features, codes, gradients, hessians, options
    leaves, gains = [search(Leaf(np.arange(len(gradients)), 0, 0.0), *data)], []
    while len(leaves) < options.num_leaves and any(leaf.sides for leaf in leaves):
        best = max((leaf for leaf in leaves if leaf.sides), key=lambda leaf: leaf.gain)
        leaves = [leaf for leaf in leaves if leaf is not best]
        goes_left, *values = best.sides
        for side, value in zip((goes_left, ~goes_left), values, strict=True):
            leaves.append(search(Leaf(best.rows[side], best.depth + 1, value), *data))
        gains.append(best.gain)
    result = np.empty(len(gradients))
    for leaf in leaves:
        result[leaf.rows] = leaf.value
    return result, gains


def leaf_numbers(tree, schema, codes):
    leaves = np.zeros(len(codes[0]), int)
    for number, (split, members) in enumerate(zip(tree.splits, tree.category_sets(), strict=True)):
        column = codes[split["feature"]]
        left = np.isin(column, members) if len(members) else column <= split["threshold"]
        missing = (column == 0) | (column >= schema.features[split["feature"]].code_count)
        left[missing] = split["missing_left"]
        leaves[(leaves == split["leaf"]) & ~left] = number + 1
    return leaves


def raw_scores(model, codes):
    scores = np.full(len(codes[0]), model.base_scores[0])
    for tree in model.trees:
        scores += tree.leaves["value"][leaf_numbers(tree, model.schema, codes)]
    return scores
