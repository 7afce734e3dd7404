"""Catching categories that were meant to be the same but are spelt apart.

Categories match by spelling, since ids may differ in nothing but letter case. So a respelling is
never merged with its level. It is warned of, or refused if it would blank most of a column.
"""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ootrain.convert.levels import Levels
from ootrain.convert.memory import least_job_bytes
from ootrain.errors import OotrainError
from ootrain.kernels.spellings import ABSENT
from ootrain.progress import Progress
from ootrain.schema import Column, Schema
from ootrain.tables import arrays, values
from ootrain.tables.cells import UNTYPED, BadCell, Request
from ootrain.tables.cursor import Cursor
from ootrain.tables.spellings import to_keys, to_spellings
from ootrain.tables.table import Table
from ootrain.tables.values import Conventions

_CHECKED_ROWS = 200
_MOST_NAMED = 5
_RULE = "Categories match by spelling, in which letter case, Unicode form and a final stop count"


class Twins:
    """Finds the values that are a text column's levels in all but their spelling."""

    def __init__(self, column: Column) -> None:
        self._column = column

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """The levels' folded keys in rising order, and the first level with each."""
        return np.unique(_folded_keys(arrays.from_strings(self._column.levels)), return_index=True)

    def pair(self) -> tuple[str, str] | None:
        """Two levels that are twins of each other."""
        levels, (keys, firsts) = self._column.levels, self._table
        if len(keys) == len(levels):
            return None
        later = levels[np.setdiff1d(np.arange(len(levels)), firsts)[0]]
        return levels[self._levels_of(arrays.from_strings([later]))[0]], later

    def find(
        self, locate: Callable[[int], str], array: pa.Array, unknown: np.ndarray
    ) -> tuple[int, str]:
        """How many of the `unknown` rows respell a level, and a description of the first."""
        chosen = arrays.decoded(array.take(arrays.from_numpy(unknown)))
        if not values.is_text(chosen.type) or not self._column.levels:
            return 0, ""
        levels = self._levels_of(values.as_string(chosen))
        if not len(found := np.flatnonzero(levels >= 0)):
            return 0, ""
        (value,) = to_spellings(chosen, found[:1], "text", Conventions())
        return len(found), (
            f"{locate(int(unknown[found[0]]))}: column {self._column.name!r} holds "
            f"{value[:40]!a}, where the known category is "
            f"{self._column.levels[levels[found[0]]][:40]!a}"
        )

    def _levels_of(self, text: pa.Array) -> np.ndarray:
        """The position of each value's twin among the levels, or -1."""
        (keys, firsts), wanted = self._table, _folded_keys(text)
        places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        return np.where(keys[places] == wanted, firsts[places], -1)


def has_words(column: Column) -> bool:
    return column.categorical and column.value_type == "text"


def refuse_respelt(table: Table, schema: Schema, conventions: Conventions) -> None:
    """Refuse a column if most of its first values respell known levels."""
    columns = {column.name: column for column in schema.features if has_words(column)}
    if not columns:
        return
    types = dict.fromkeys(columns, UNTYPED)
    request = Request(types, frozenset(schema.names), least_job_bytes(table), glance=True)
    with closing(Cursor(table.files, request)) as cursor:
        for cells in (cells for job in cursor.jobs(_CHECKED_ROWS) for cells in job()):
            for name, array in zip(cells.batch.schema.names, cells.batch.columns, strict=True):
                try:
                    keys = to_keys(array, "text", conventions)
                    codes = Levels(columns[name], 0, conventions).codes(keys)
                    unknown = np.flatnonzero(codes == ABSENT)
                    count, first = Twins(columns[name]).find(cells.locate, array, unknown)
                except BadCell:
                    continue  # encoding reports it
                if 2 * count > np.count_nonzero(codes):
                    raise OotrainError(
                        f"{first}. Most of its values differ so. {_RULE}. "
                        "Spell them as the training data did."
                    )


def warn_of_twins(schema: Schema, progress: Progress) -> None:
    """Point out levels that were kept apart by their spelling alone."""
    columns = filter(has_words, (*schema.features, *schema.roles.values()))
    pairs = [(column.name, pair) for column in columns if (pair := Twins(column).pair())]
    named = [f"{one[:40]!a} and {other[:40]!a} in {name!r}" for name, (one, other) in pairs]
    if named:
        progress.warn(
            f"{_RULE}. So these are kept apart: {'; '.join(named[:_MOST_NAMED])}. "
            "If they mean the same, spell them alike."
        )


def warn_of_respelt(descriptions: Iterable[str], progress: Progress) -> None:
    """`descriptions` are from `Twins.find`."""
    for description in list(descriptions)[:_MOST_NAMED]:
        progress.warn(
            f"{description}, so it counts as missing. {_RULE}. "
            "If they mean the same, spell it as the training data did."
        )


def _folded_keys(text: pa.Array) -> np.ndarray:
    """Keys that are equal for twins."""
    if arrays.text_buffers(text)[1].max(initial=0) < 128:
        text = pc.ascii_lower(text)
    else:
        text = pc.utf8_lower(pc.utf8_upper(pc.utf8_normalize(text, "NFKD")))
        text = pc.replace_substring(text, "ß", "ss")
    return to_keys(pc.ascii_rtrim(text, ". \t"), "text", Conventions())
