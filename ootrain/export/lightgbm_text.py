"""LightGBM's text model, version 4.

A categorical feature's number there is its position in `pandas_categorical`, which is our code
less one. LightGBM sends blank and unseen categories right, so a split that sends them left is
written with its sides exchanged. The base scores are added to the first iteration's leaves.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ootrain.budget import Budget
from ootrain.errors import OotrainError
from ootrain.export.values import RawSplit, blank_numbers, raw_splits, typed_levels
from ootrain.model.model import Model
from ootrain.model.nodes import Nodes
from ootrain.model.tree import Tree
from ootrain.naming import distinct_names
from ootrain.schema import OFFSET_ROLES, Column, Schema

_OBJECTIVES = {
    "binary": "binary sigmoid:1",
    "multiclass": "multiclass num_class:{outputs}",
    "l1": "regression_l1",
    "binary_forest": "regression",  # its raw score is the probability
} | {
    name: name
    for name in (
        "regression", "huber", "quantile", "poisson", "gamma", "tweedie", "cross_entropy",
        "lambdarank",
    )
}  # fmt: skip
_CATEGORICAL, _DEFAULT_LEFT, _NAN_IS_MISSING = 1, 2, 8  # the bits of `decision_type`
# Spaces part names, = parts a line, and LightGBM writes names into JSON without escaping them.
_UNFIT_IN_A_NAME = re.compile(r'[\s"\\\x00-\x1f]|^=|=$')
_ZERO_BAND = float(np.float32(1e-35))  # LightGBM reads every number up to this size as 0
_BESIDE_ZERO = 2.0**-150  # the edges that only set 0 apart from its neighbours
_LARGEST_GAIN = float(np.finfo(np.float32).max)
_HARMLESS_OVERSHOOT = 1e-6
_WORD_BYTES = 100
_USE_ONNX = "Use --format onnx, which can."


def write_model(model: Model, path: Path, nulls_as_nan: bool, budget: Budget) -> dict[str, str]:
    """Returns the name that each feature has in the file."""
    _check_model(model)
    budget.require(_text_bytes(model), "export this model for LightGBM")
    names = _feature_names(model.schema)
    trees = _with_base_scores(model)
    sizes = []
    for number, tree in enumerate(trees):  # made twice, so that only one tree's text is held
        splits = list(raw_splits(Nodes(tree), model.schema))
        _check_splits(splits, model.schema, nulls_as_nan)
        sizes.append(len(_tree_text(number, tree, model.schema)))
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(_head(model, names, sizes))
        file.writelines(_tree_text(n, tree, model.schema) for n, tree in enumerate(trees))
        file.write(_tail(model))
    return dict(zip(model.schema.names, names, strict=True))


def _check_model(model: Model) -> None:
    if model.objective.name not in _OBJECTIVES:
        raise OotrainError(
            f"LightGBM's format cannot express the objective {model.objective.name}. {_USE_ONNX}"
        )
    if model.objective.name == "binary_forest" and _overshoot(model) > _HARMLESS_OVERSHOOT:
        raise OotrainError(
            "LightGBM's format cannot express that this forest's probabilities are clipped to "
            f"between 0 and 1. {_USE_ONNX}"
        )
    for role, column in model.schema.roles.items():
        if role in OFFSET_ROLES:
            raise OotrainError(
                f"LightGBM's format cannot express the model's {role} column {column.name!r}. "
                + _USE_ONNX
            )


def _text_bytes(model: Model) -> int:
    """The most that one tree takes on its way to text. A set has a bit for every level."""
    levels = np.array([len(feature.levels) for feature in model.schema.features])
    words = max(levels[tree.splits["feature"]].sum() // 32 for tree in model.trees)
    return _WORD_BYTES * int(words)


def _overshoot(model: Model) -> float:
    """The furthest that a raw score can lie outside 0 to 1."""
    values, base = [tree.leaves["value"] for tree in model.trees], model.base_scores[0]
    return max(-base - sum(map(np.min, values)), base + sum(map(np.max, values)) - 1)


def _check_splits(splits: list[RawSplit], schema: Schema, nulls_as_nan: bool) -> None:
    for split in (split for split in splits if split.members is None):
        column = schema.features[split.feature]
        if -_ZERO_BAND <= split.threshold < _ZERO_BAND and abs(split.threshold) != _BESIDE_ZERO:
            raise OotrainError(
                f"LightGBM reads numbers up to 1e-35 as 0, so it cannot express the split of "
                f"{column.name!r} at {split.threshold:g}. {_USE_ONNX}"
            )
        for number in () if nulls_as_nan else blank_numbers(column):
            if (number <= split.threshold) != split.missing_passes:
                raise OotrainError(
                    f"LightGBM's format cannot express that {number:g} is a blank in "
                    f"{column.name!r} (--null-values). {_USE_ONNX} Or, if your serving code "
                    "turns such values into NaN, add --nulls-as-nan."
                )


def _feature_names(schema: Schema) -> list[str]:
    fitted = [_UNFIT_IN_A_NAME.sub("_", name) or "_" for name in schema.names]
    changed = [new for old, new in zip(schema.names, fitted, strict=True) if old != new]
    renamed = iter(distinct_names(changed, schema.names))
    return [
        old if old == new else next(renamed) for old, new in zip(schema.names, fitted, strict=True)
    ]


def _with_base_scores(model: Model) -> list[Tree]:
    trees = list(model.trees)
    for output, base_score in enumerate(model.base_scores):
        leaves = trees[output].leaves.copy()
        leaves["value"] += base_score
        trees[output] = replace(trees[output], leaves=leaves)
    return trees


def _head(model: Model, names: list[str], tree_sizes: list[int]) -> str:
    outputs = model.objective.outputs
    entries = {
        "version": ["v4"],
        "num_class": [outputs],
        "num_tree_per_iteration": [outputs],
        "label_index": [0],
        "max_feature_idx": [len(names) - 1],
        "objective": [_OBJECTIVES[model.objective.name].format(outputs=outputs)],
        "feature_names": names,
        "feature_infos": map(_feature_info, model.schema.features),
        "tree_sizes": tree_sizes,
    }
    return f"tree\n{_lines(entries)}\n"


def _feature_info(column: Column) -> str:
    if column.categorical:
        return ":".join(map(str, range(-1, len(column.levels))))
    low, high = column.edges[[0, -1]].tolist() if len(column.edges) else (0, 0)
    return f"[{low}:{high}]"


def _tail(model: Model) -> str:
    parameters = {
        "boosting": "gbdt",
        "objective": _OBJECTIVES[model.objective.name].split()[0],
        "num_class": model.objective.outputs,
    }
    listed = "".join(f"[{name}: {value}]\n" for name, value in parameters.items())
    levels = [typed_levels(column) for column in model.schema.features if column.categorical]
    return (
        f"end of trees\n\nparameters:\n{listed}\nend of parameters\n\n"
        f"pandas_categorical:{json.dumps(levels)}\n"
    )


def _tree_text(number: int, tree: Tree, schema: Schema) -> str:
    nodes = Nodes(tree)
    splits = list(_missing_on_the_right(raw_splits(nodes, schema), schema))
    sets = [_bitset(split.members - 1) for split in splits if split.members is not None]
    set_numbers = iter(range(len(sets)))
    rows = nodes.side_sums(nodes.leaf_rows).sum(axis=1)
    weighted_values = nodes.side_sums(nodes.leaf_rows * tree.leaves["value"]).sum(axis=1)
    entries: dict[str, Iterable[Any]] = {
        "num_leaves": [len(tree.leaves)],
        "num_cat": [len(sets)],
        "split_feature": [split.feature for split in splits],
        "split_gain": np.minimum(tree.splits["gain"], _LARGEST_GAIN).astype(np.float32),
        "threshold": [s.threshold if s.members is None else next(set_numbers) for s in splits],
        "decision_type": map(_decision_type, splits),
        "left_child": [split.passing for split in splits],
        "right_child": [split.failing for split in splits],
        "leaf_value": tree.leaves["value"].tolist(),
        "leaf_weight": tree.leaves["hessian"].tolist(),
        "leaf_count": nodes.leaf_rows.tolist(),
        "internal_value": (weighted_values / rows).tolist(),
        "internal_weight": nodes.side_sums(tree.leaves["hessian"]).sum(axis=1).tolist(),
        "internal_count": rows.tolist(),
    }
    if sets:
        entries["cat_boundaries"] = np.cumsum([0, *map(len, sets)]).tolist()
        entries["cat_threshold"] = np.concatenate(sets).tolist()
    return f"Tree={number}\n{_lines(entries | {'is_linear': [0], 'shrinkage': [1]})}\n\n"


def _missing_on_the_right(splits: Iterable[RawSplit], schema: Schema) -> Iterator[RawSplit]:
    for split in splits:
        if split.members is not None and split.missing_passes:
            others = np.ones(schema.features[split.feature].code_count, bool)
            others[split.members] = False
            members = np.flatnonzero(others)
            split = RawSplit(split.feature, split.failing, split.passing, False, members=members)
        yield split


def _decision_type(split: RawSplit) -> int:
    kind = _DEFAULT_LEFT * split.missing_passes if split.members is None else _CATEGORICAL
    return kind | _NAN_IS_MISSING


def _bitset(positions: np.ndarray) -> np.ndarray:
    bits = np.zeros((int(positions.max(initial=0)) // 32 + 1) * 32, bool)
    bits[positions] = True
    return np.packbits(bits, bitorder="little").view("<u4")


def _lines(entries: dict[str, Any]) -> str:
    return "".join(f"{key}={' '.join(map(str, values))}\n" for key, values in entries.items())
