"""The levels of a categorical column, and their codes."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ootrain.kernels.spellings import ABSENT, look_up
from ootrain.schema import Column
from ootrain.tables.spellings import blank_keys, level_keys, to_spellings
from ootrain.tables.values import Conventions

MOST_LEVEL_BYTES = 1024


@dataclass(frozen=True)
class Newcomers:
    """Rows whose values had no code when a worker looked, and the first spellings among them."""

    rows: np.ndarray
    keys: np.ndarray
    spellings: list[str]


class Levels:
    """Any thread may look codes up. One thread adds levels, in row order."""

    def __init__(self, column: Column, most_levels: int, conventions: Conventions) -> None:
        self._column = column
        self._most_levels = most_levels
        self._blank_keys = blank_keys(column.value_type, conventions.null_values)
        self.names: list[str] = []
        self._keys = np.empty(0, np.uint64)
        self._extend(list(column.levels))

    @property
    def room(self) -> int:
        return max(self._most_levels - len(self.names), 0)

    def column(self, level_count: int | None = None) -> Column:
        return replace(self._column, levels=tuple(self.names[:level_count]))

    def codes(self, keys: np.ndarray) -> np.ndarray:
        """0 for a blank, and ABSENT for a value that is not a level."""
        return self.counted_codes(keys)[0]

    def counted_codes(self, keys: np.ndarray) -> tuple[np.ndarray, int, int]:
        """The codes, and how many of them are blank and how many ABSENT."""
        codes = np.empty(len(keys), np.int32)
        blanks, absent = look_up(keys, codes, *self._table, False)
        return codes, blanks, absent

    def newcomers(
        self, array: pa.Array, keys: np.ndarray, rows: np.ndarray, room: int, spelt: Conventions
    ) -> Newcomers:
        """`room` is from before `rows` were found to have no code, so it is never too small."""
        firsts = rows[np.sort(np.unique(keys[rows], return_index=True)[1])]
        spellings = self.spell(array, firsts, room, spelt)
        return Newcomers(rows.astype(np.int32), keys[rows], spellings)

    def spell(self, array: pa.Array, rows: np.ndarray, most: int, spelt: Conventions) -> list[str]:
        """The first `most` of the values at `rows` that are short enough to be levels."""
        spellings: list[str] = []
        for start in range(0, len(rows), 1024):
            if len(spellings) >= most:
                break
            found = to_spellings(array, rows[start : start + 1024], self._column.value_type, spelt)
            spellings += [each for each in found if len(each.encode()) <= MOST_LEVEL_BYTES]
        return spellings[:most]

    def admit(self, spellings: list[str]) -> None:
        """Add those that are not levels yet, while there is room."""
        if self.room and spellings:
            codes = self.codes(level_keys(spellings, self._column.value_type))
            if new := [spellings[i] for i in np.flatnonzero(codes == ABSENT)[: self.room]]:
                self._extend(new)

    def _extend(self, spellings: list[str]) -> None:
        """The table is replaced, never changed, since workers may be reading it."""
        self._keys = np.append(self._keys, level_keys(spellings, self._column.value_type))
        keys = np.append(self._keys, self._blank_keys)
        codes = np.zeros(len(keys), np.int32)
        codes[: len(self._keys)] = np.arange(1, len(self._keys) + 1)
        slots = 1 << (3 * len(keys) + 1).bit_length()
        table = np.zeros(slots, np.uint64), np.full(slots, ABSENT, np.int32)
        look_up(keys, codes, *table, True)
        self._table = table
        self.names += spellings
