"""What encoding sees in each column, added up over all the rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ootrain.schema import Column
from ootrain.store.manifest import ColumnStatistics


@dataclass
class Tally:
    """An entry for each feature, and then for each role."""

    missing: np.ndarray
    unkept: np.ndarray  # rows in levels that have no code
    outside: np.ndarray  # rows beyond the range that the edges were chosen for, in an append
    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    def empty(cls, column_count: int) -> "Tally":
        missing, unkept, outside = np.zeros((3, column_count), np.int64)
        least = np.full(column_count, np.inf)
        return cls(missing, unkept, outside, least, -least)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.missing + other.missing,
            self.unkept + other.unkept,
            self.outside + other.outside,
            np.minimum(self.least, other.least) + 0.0,
            np.maximum(self.greatest, other.greatest) + 0.0,
        )

    def see(self, positions: Any, blanks: Any, least: Any, greatest: Any) -> None:
        self.missing[positions] += blanks
        self.least[positions] = np.fmin(self.least[positions], least)
        self.greatest[positions] = np.fmax(self.greatest[positions], greatest)

    def see_one(self, position: int, blanks: float, least: float, greatest: float) -> None:
        """As `see`, in a fifth of the time. Neither limit may be NaN."""
        self.missing[position] += int(blanks)
        self.least[position] = min(self.least[position], least)
        self.greatest[position] = max(self.greatest[position], greatest)

    def statistics(
        self, columns: Sequence[Column], rows: int, unique: Collection[str]
    ) -> dict[str, ColumnStatistics]:
        found = {}
        for position, column in enumerate(columns):
            missing, unkept = int(self.missing[position]), int(self.unkept[position])
            if column.categorical:
                one_value = len(column.levels) == 1 and not unkept
            else:
                one_value = bool(self.least[position] == self.greatest[position])
            constant = missing == rows or (one_value and not missing)
            found[column.name] = ColumnStatistics(missing, unkept, constant, column.name in unique)
        return found

    def to_json(self) -> dict[str, str]:
        """Numbers are spelt as text, since strict JSON has no infinity."""
        return {f.name: " ".join(map(repr, getattr(self, f.name).tolist())) for f in fields(self)}

    @classmethod
    def from_json(cls, data: dict[str, str]) -> "Tally":
        counts = (
            np.array(data[name].split(), np.int64) for name in ("missing", "unkept", "outside")
        )
        limits = (np.array(data[name].split(), np.float64) for name in ("least", "greatest"))
        return cls(*counts, *limits)
