"""Monotone constraints: reading the option, and keeping them when leaves are refitted."""

import numpy as np

from ootrain.errors import UsageError
from ootrain.model.model import Model
from ootrain.model.tree import Tree
from ootrain.options import Names
from ootrain.schema import Schema
from ootrain.tables.names import resolve_names

_FLAG = "--monotone-constraints"
_DIRECTIONS = {"+1": 1, "1": 1, "-1": -1, "0": 0}


def directions_of(constraints: Names, schema: Schema) -> np.ndarray:
    """For each feature: 1 if the score may only rise with it, -1 if only fall, or else 0."""
    found: dict[str, int] = {}
    for constraint in constraints:
        pattern, equals, spelt = constraint.rpartition("=")
        direction = _DIRECTIONS.get(spelt.strip())
        if not equals or direction is None:
            raise UsageError(f"{_FLAG} takes entries such as age=+1,price=-1, not {constraint!r}.")
        for name in resolve_names([pattern], schema.names, _FLAG):
            if found.setdefault(name, direction) != direction:
                raise UsageError(f"{_FLAG} gives {name!r} two directions. Keep one.")
    for feature in schema.features:
        if feature.categorical and found.get(feature.name):
            raise UsageError(
                f"{_FLAG} names {feature.name!r}, whose categories have no order. "
                "Leave it out, or convert it with --numeric."
            )
    return np.array([found.get(name, 0) for name in schema.names])


def continued_constraints(asked: Names, init: Model) -> Names:
    """More trees can keep a model's constraints, but cannot give it new ones."""
    earlier = tuple(init.options.get("monotone_constraints", ()))
    wanted, kept = (directions_of(each, init.schema) for each in (asked, earlier))
    for feature in np.flatnonzero((wanted != 0) & (wanted != kept)):
        raise UsageError(
            f"--init-model was trained without this constraint on {init.schema.names[feature]!r}, "
            f"so more trees cannot make it hold. Leave it out of {_FLAG}, or train afresh."
        )
    return asked or earlier


def held_monotone(tree: Tree, values: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Leaf values within the bounds that the grower would set: a constrained split keeps its two
    sides apart at the midpoint of their means."""
    directions = np.empty(len(fields), np.int64)
    directions[fields["feature"]] = fields["monotone"]
    divided, rows = tree.splits["leaf"].tolist(), np.maximum(tree.leaves["rows"], 1)
    sums, middles = values * rows, np.empty(len(divided))
    for number in reversed(range(len(divided))):
        left, right = divided[number], number + 1
        middles[number] = (sums[left] / rows[left] + sums[right] / rows[right]) / 2
        sums[left], rows[left] = sums[left] + sums[right], rows[left] + rows[right]
    lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for number, direction in enumerate(directions[tree.splits["feature"]].tolist()):
        left, right = divided[number], number + 1
        lower[right], upper[right] = lower[left], upper[left]
        if direction:
            below, above = (left, right) if direction > 0 else (right, left)
            upper[below] = lower[above] = min(max(middles[number], lower[left]), upper[left])
    return values.clip(lower, upper)
