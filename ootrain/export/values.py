"""Splits and levels in terms of raw values, which other runtimes see in place of codes."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ootrain.model.nodes import Nodes
from ootrain.schema import Column, Schema, null_numbers

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_PLAIN_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?(e-[0-9]+)?")


@dataclass(frozen=True)
class RawSplit:
    """A row goes to `passing` if its number is at most `threshold`, or its code is a member."""

    feature: int
    passing: int
    failing: int
    missing_passes: bool
    threshold: float = 0.0
    members: np.ndarray | None = None


def raw_splits(nodes: Nodes, schema: Schema) -> Iterator[RawSplit]:
    tests = nodes.tree.splits[["feature", "threshold", "missing_left"]].tolist()
    for (feature, code, missing_left), (left, right), members in zip(
        tests, nodes.children.tolist(), nodes.left_codes(), strict=True
    ):
        column = schema.features[feature]
        if column.categorical:
            yield RawSplit(feature, left, right, bool(missing_left), members=members)
        elif code == 0:  # no number goes left, and no threshold is below -inf
            yield RawSplit(feature, right, left, not missing_left, math.inf)
        else:
            threshold = float(column.edges[code - 1]) if code <= len(column.edges) else math.inf
            yield RawSplit(feature, left, right, bool(missing_left), threshold)


def typed_levels(column: Column) -> list[str | int | float]:
    """The levels as a typed table holds them. Spellings such as 007 exist only as text."""
    if column.value_type == "boolean":
        return [level == "true" for level in column.levels]
    if column.value_type != "number":
        return list(column.levels)
    numbers = [_as_number(level) for level in column.levels]
    all_plain = not any(isinstance(number, str) for number in numbers)
    return numbers if all_plain and len(set(numbers)) == len(numbers) else list(column.levels)


def blank_numbers(column: Column) -> tuple[float, ...]:
    return () if column.value_type == "timestamp" else null_numbers(column.null_values)


def _as_number(level: str) -> str | int | float:
    if _PLAIN_INTEGER.fullmatch(level):
        return int(level)
    return float(level) if _PLAIN_FRACTION.fullmatch(level) else level
