"""How the columns of a table become codes. Stores and models both carry a schema.

Code 0 is missing, and a code never changes its meaning.

* A numeric value has code `1 + (the number of edges below it)`, so a value on an edge falls in
  the lower bin. Edges are finite and rise strictly.
* A category has code `1 + (its position in levels)`. Levels that were not kept, or never seen,
  share code 0 with blanks.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import numpy as np

from ootrain.document import Numbers

Role = Literal["label", "weight", "offset", "exposure", "group", "time"]
# A group is a hash of its spelling, and a time is exact. A text label is its position in
# `levels`; a blank label is NaN.
ROLE_DTYPES: dict[Role, np.dtype[Any]] = {
    "label": np.dtype(np.float64),
    "weight": np.dtype(np.float64),
    "offset": np.dtype(np.float64),
    "exposure": np.dtype(np.float64),
    "group": np.dtype(np.uint64),
    "time": np.dtype(np.int64),
}

# The roles that add to a raw score.
OFFSET_ROLES: frozenset[Role] = frozenset({"offset", "exposure"})

ValueType = Literal["number", "boolean", "timestamp", "text"]


@dataclass(frozen=True, eq=False)
class Column:
    """A feature, or a column with a role. `value_type` says how its cells are read."""

    name: str
    value_type: ValueType = "number"
    categorical: bool = False
    edges: np.ndarray = field(default_factory=lambda: np.empty(0))
    levels: tuple[str, ...] = ()
    null_values: tuple[str, ...] = ()  # the user's own spellings of a blank

    @property
    def code_count(self) -> int:
        """The number of codes, the missing one included."""
        return 1 + (len(self.levels) if self.categorical else len(self.edges) + 1)

    @property
    def code_dtype(self) -> np.dtype[Any]:
        """Categories always get two bytes, because an append may add levels."""
        return np.dtype(np.uint16 if self.categorical or self.code_count > 256 else np.uint8)

    def extends(self, earlier: "Column") -> bool:
        """Whether every code of `earlier` means the same here."""
        return (
            (self.value_type, self.categorical) == (earlier.value_type, earlier.categorical)
            and np.array_equal(self.edges, earlier.edges)
            and self.levels[: len(earlier.levels)] == earlier.levels
        )

    def to_json(self) -> dict[str, Any]:
        values = (
            {"levels": self.levels} if self.categorical else {"edges": Numbers(self.edges.tolist())}
        )
        nulls = {"null_values": self.null_values} if self.null_values else {}
        return {"name": self.name, "type": self.value_type} | values | nulls

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Column":
        edges = np.array(data.get("edges", ()), np.float64)
        levels = tuple(data.get("levels", ()))
        null_values = tuple(data.get("null_values", ()))
        return cls(data["name"], data["type"], "levels" in data, edges, levels, null_values)


@dataclass(frozen=True, eq=False)
class Schema:
    features: tuple[Column, ...]
    roles: dict[Role, Column]

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def to_json(self) -> dict[str, Any]:
        return {
            "features": [feature.to_json() for feature in self.features],
            "roles": {role: column.to_json() for role, column in sorted(self.roles.items())},
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Schema":
        features = tuple(Column.from_json(feature) for feature in data["features"])
        roles = {role: Column.from_json(column) for role, column in data["roles"].items()}
        return cls(features, roles)


@cache
def null_numbers(null_values: tuple[str, ...]) -> tuple[float, ...]:
    """The numbers, such as -999, that stand for a blank; also as a float32 column holds them."""
    numbers = []
    for spelling in null_values:
        with suppress(ValueError), np.errstate(over="ignore"):
            numbers += [float(spelling), float(np.float32(float(spelling)))]
    return tuple(sorted({number for number in numbers if not math.isnan(number)}))
