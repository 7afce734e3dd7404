"""Catching categories that were meant to be the same but are spelt apart."""

import unicodedata
from contextlib import closing

import numpy as np
import pyarrow as pa

from ootrain.convert.memory import least_job_bytes
from ootrain.errors import OotrainError
from ootrain.progress import Progress
from ootrain.schema import Column, Schema
from ootrain.tables import arrays
from ootrain.tables.cells import UNTYPED, BadCell, Request
from ootrain.tables.cursor import Cursor
from ootrain.tables.spellings import to_spellings
from ootrain.tables.table import Table
from ootrain.tables.values import Conventions

_CHECKED_ROWS = 200


def check_letter_case(table: Table, schema: Schema, conventions: Conventions) -> None:
    """Refuse a column if most of its first values are known levels in all but their case.

    They would all count as missing. A few such values are simply other categories.
    """
    columns = {c.name: c for c in schema.features if c.categorical and c.value_type == "text"}
    if not columns:
        return
    types = dict.fromkeys(columns, UNTYPED)
    request = Request(types, frozenset(schema.names), least_job_bytes(table), glance=True)
    with closing(Cursor(table.files, request)) as cursor:
        for cells in (cells for job in cursor.jobs(_CHECKED_ROWS) for cells in job()):
            for name, array in zip(cells.batch.schema.names, cells.batch.columns, strict=True):
                if found := _other_case(columns[name], array, conventions):
                    row, value, level = found
                    raise OotrainError(
                        f"{cells.locate(row)}: column {name!r} holds {value!r}, where the known "
                        f"category is {level!r}. Most of its values differ so in letter case, and "
                        "categories match by spelling. Spell them as the training data did."
                    )


def note_near_twins(schema: Schema, progress: Progress) -> None:
    """Point out levels that differ only in letter case, in Unicode form or in a final full stop."""
    twins = []
    for column in (*schema.features, *schema.roles.values()):
        seen: dict[str, str] = {}
        for level in column.levels if column.value_type == "text" else ():
            first = seen.setdefault(
                unicodedata.normalize("NFKC", level).casefold().rstrip("."), level
            )
            if first != level:
                twins.append(f"{first[:40]!a} and {level[:40]!a} in {column.name!r}")
                break
    if twins:
        progress.note(
            f"Categories match by spelling, so these are kept apart: {'; '.join(twins[:5])}."
        )


def _other_case(column: Column, array: pa.Array, spelt: Conventions) -> tuple[int, str, str] | None:
    rows = np.flatnonzero(arrays.flags(array.is_valid()))
    try:
        spellings = to_spellings(array, rows, "text", spelt)
    except BadCell:
        return None  # encoding reports it
    unknown = set(spellings).difference(column.levels, [""])
    levels = {level.casefold(): level for level in column.levels} if unknown else {}
    found = [
        (int(row), value, levels[value.casefold()])
        for row, value in zip(rows, spellings, strict=True)
        if value in unknown and value.casefold() in levels
    ]
    return found[0] if 2 * len(found) > len(spellings) - spellings.count("") else None
