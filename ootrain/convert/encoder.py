"""Filling slabs with the codes of a table's rows. Converting and scoring both come through here."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from ootrain.convert.edges import Binner
from ootrain.convert.levels import Levels, Newcomers
from ootrain.convert.respelling import Twins, has_words
from ootrain.convert.roles import MOST_CLASSES, TOO_MANY_CLASSES, role_values
from ootrain.convert.tally import Tally
from ootrain.errors import OotrainError
from ootrain.kernels.spellings import ABSENT
from ootrain.options import TextOptions
from ootrain.runtime import Runtime
from ootrain.schema import Column, Role, Schema
from ootrain.slab import Slab
from ootrain.tables import arrays, values
from ootrain.tables.cells import UNTYPED, BadCell, Cells, Job
from ootrain.tables.names import listed
from ootrain.tables.spellings import to_keys
from ootrain.tables.values import Conventions

# Shorter columns are binned many at a time, to spare calls; longer ones singly, to stay in cache.
_LONG_BATCH_ROWS = 8192


def columns_of(schema: Schema) -> list[Column]:
    """In the order of a tally."""
    return [*schema.features, *(schema.roles[role] for role in sorted(schema.roles))]


def conventions_of(text: TextOptions, schema: Schema | None) -> Conventions:
    """A schema remembers the null values that it was made with."""
    remembered = (
        value for column in (columns_of(schema) if schema else ()) for value in column.null_values
    )
    null_values = {*remembered, *(value.strip() for value in text.null_values or ())}
    return Conventions(tuple(sorted(null_values)), text.date_format, text.decimal is not None)


def parser_types(schema: Schema, as_text: Iterable[str] = ()) -> dict[str, pa.DataType]:
    """The CSV parser makes numbers and booleans itself, which is fastest. All else is text."""
    parsed = {"number": pa.float64(), "boolean": pa.bool_()}
    types = {
        column.name: UNTYPED if column.categorical else parsed.get(column.value_type, UNTYPED)
        for column in columns_of(schema)
    }
    exact = (column.name for role, column in schema.roles.items() if role in ("group", "time"))
    return types | dict.fromkeys((*exact, *as_text), UNTYPED)


@dataclass
class _Outcome:
    """What a job leaves for the thread that sees the jobs in row order."""

    tally: Tally
    # A column's position, the slab row that the newcomers count from, and the error if they are
    # classes that find no room.
    newcomers: list[tuple[int, int, Newcomers, OotrainError | None]] = field(default_factory=list)
    respelt: dict[int, str] = field(default_factory=dict)


class Encoder:
    """With `most_levels` of 0 the schema is frozen, and unseen categories are coded as blanks."""

    def __init__(
        self, schema: Schema, conventions: Conventions, most_levels: int, runtime: Runtime
    ) -> None:
        self.columns = columns_of(schema)
        self.tally = Tally.empty(len(self.columns))
        self.known_range: Tally | None = None  # if set, values outside it are counted
        # When frozen: for a column's position, the first value that respells one of its levels.
        self.respelt: dict[int, str] = {}
        frozen = enumerate(() if most_levels else schema.features)
        self._twins = {position: Twins(column) for position, column in frozen if has_words(column)}
        self._conventions, self._runtime = conventions, runtime
        self._feature_count = len(schema.features)
        self._roles: list[Role] = sorted(schema.roles)
        self._binner = Binner(schema.features)
        self._positions: dict[str, list[int]] = {}
        self._levels: dict[int, Levels] = {}
        self._plain: dict[str, int] = {}  # the features that are plain numbers
        for position, column in enumerate(self.columns):
            self._positions.setdefault(column.name, []).append(position)
            is_feature = position < self._feature_count
            if column.categorical:
                most = most_levels if is_feature or not most_levels else MOST_CLASSES
                self._levels[position] = Levels(column, most, conventions)
            elif is_feature and column.value_type == "number":
                self._plain[column.name] = position

    def level_counts(self) -> dict[int, int]:
        return {position: len(levels.names) for position, levels in self._levels.items()}

    def columns_with_room(self) -> list[Column]:
        return [self.columns[at] for at, levels in self._levels.items() if levels.room]

    def schema(self, level_counts: dict[int, int] | None = None) -> Schema:
        """With the levels met so far, or those that there were at `level_counts`."""
        columns = list(self.columns)
        for position, count in (level_counts or self.level_counts()).items():
            columns[position] = self._levels[position].column(count)
        roles = dict(zip(self._roles, columns[self._feature_count :], strict=True))
        return Schema(tuple(columns[: self._feature_count]), roles)

    def compile_kernels(self, slab: Slab) -> None:
        """For a caller that times `fill`."""
        self._binner.write(np.empty((0, 0)), np.empty(0, np.int64), slab, 0)

    def fill(self, slab: Slab, jobs: Iterable[Job], first_row: int, ahead: int) -> None:
        """Run `jobs` into `slab`, whose row 0 stands for the table's `first_row`."""
        for outcome in self._runtime.ordered(partial(self._run, slab, first_row), jobs, ahead):
            for position, row, newcomers, overflow in outcome.newcomers:
                levels = self._levels[position]
                levels.admit(newcomers.spellings)
                codes = levels.codes(newcomers.keys)
                unkept = np.count_nonzero(codes == ABSENT)
                if unkept and overflow:
                    raise overflow
                outcome.tally.unkept[position] += unkept
                self._store_codes(slab, position, row + newcomers.rows, codes)
            self.tally += outcome.tally
            for position, description in outcome.respelt.items():
                self.respelt.setdefault(position, description)

    def _run(self, slab: Slab, first_row: int, job: Job) -> _Outcome:
        outcome = _Outcome(Tally.empty(len(self.columns)))
        for cells in job():
            self._runtime.check_stop()
            batch, row = cells.batch, cells.first_row - first_row
            plain, features, schema = [], [], batch.schema
            kinds = schema.types if batch.num_rows < _LONG_BATCH_ROWS else None
            for index, name in enumerate(schema.names):
                if kinds and kinds[index].id in values.NUMPY_TYPES and name in self._plain:
                    plain.append(index)
                    features.append(self._plain[name])
                    continue
                for position in self._positions.get(name, ()):
                    try:
                        self._encode(cells, batch.column(index), position, slab, row, outcome)
                    except BadCell as bad:
                        where = cells.locate(bad.index)
                        raise bad.explained(name, batch.column(index), where) from None
            if plain:
                tensor = batch.select(plain).to_tensor(null_to_nan=True, row_major=False)
                matrix = values.without_null_numbers(np.asarray(tensor).T, self._conventions)
                self._bin(matrix, np.array(features), slab, row, outcome.tally)
        return outcome

    def _encode(
        self, cells: Cells, array: pa.Array, position: int, slab: Slab, row: int, outcome: _Outcome
    ) -> None:
        column, spelt = self.columns[position], self._conventions.with_decimal(cells.decimal)
        if column.categorical:
            self._encode_levels(cells, array, position, slab, row, outcome)
        elif self._is_binned_as_stored(column, array):
            numbers = arrays.view(array, values.NUMPY_TYPES[array.type.id])[np.newaxis]
            present = [arrays.flags(array.is_valid())] if array.null_count else []
            seen = self._binner.write(numbers, np.array([position]), slab, row, *present)
            outcome.tally.see_one(position, *seen[:, 0].tolist())
        elif position < self._feature_count:
            numbers = values.to_numbers(array, column.value_type, spelt)
            self._bin(numbers[np.newaxis], np.array([position]), slab, row, outcome.tally)
        else:
            role = self._roles[position - self._feature_count]
            found = role_values(role, column, array, spelt)
            slab.roles[role][row : row + len(array)] = found
            blanks = np.count_nonzero(found != found)
            outcome.tally.see(position, blanks, np.fmin.reduce(found), np.fmax.reduce(found))

    def _is_binned_as_stored(self, column: Column, array: pa.Array) -> bool:
        plain = column.name in self._plain and array.type.id in values.NUMPY_TYPES
        return plain and not (self._conventions.null_values or self.known_range)

    def _encode_levels(
        self, cells: Cells, array: pa.Array, position: int, slab: Slab, row: int, outcome: _Outcome
    ) -> None:
        column, levels = self.columns[position], self._levels[position]
        spelt, room = self._conventions.with_decimal(cells.decimal), levels.room
        keys = to_keys(array, column.value_type, spelt)
        codes, blanks, absent = levels.counted_codes(keys)
        outcome.tally.missing[position] += blanks
        self._store_codes(slab, position, slice(row, row + len(codes)), codes, not absent)
        if not absent:
            return
        unknown = np.flatnonzero(codes == ABSENT)
        if position in self._twins and position not in self.respelt:
            try:
                count, first = self._twins[position].find(cells.locate, array, unknown)
            except BadCell as fault:
                raise BadCell(unknown[fault.index], fault.complaint) from None
            if count:
                outcome.respelt.setdefault(position, first)
        overflow = None
        if position >= self._feature_count:
            frozen = f"which is not among the classes {listed(levels.names)}. Repair the label."
            full = room or len(levels.names) >= MOST_CLASSES
            bad = BadCell(unknown[-1 if room else 0], TOO_MANY_CLASSES if full else frozen)
            overflow = bad.explained(column.name, array, cells.locate(bad.index))
        if room or overflow:
            newcomers = levels.newcomers(array, keys, unknown, room, spelt)
            outcome.newcomers.append((position, row, newcomers, overflow))
        else:
            outcome.tally.unkept[position] += len(unknown)

    def _store_codes(
        self,
        slab: Slab,
        position: int,
        rows: slice | np.ndarray,
        codes: np.ndarray,
        all_known: bool = False,
    ) -> None:
        if position < self._feature_count:
            slab.codes[position][rows] = codes if all_known else np.maximum(codes, 0)
        else:
            slab.roles["label"][rows] = np.where(codes > 0, codes - 1, np.nan)

    def _bin(
        self, matrix: np.ndarray, features: np.ndarray, slab: Slab, row: int, tally: Tally
    ) -> None:
        blanks, least, greatest = self._binner.write(matrix, features, slab, row)
        tally.see(features, blanks.astype(np.int64), least, greatest)
        if self.known_range:
            low, high = self.known_range.least[features], self.known_range.greatest[features]
            for index in np.flatnonzero((least < low) | (greatest > high)):
                outside = (matrix[index] < low[index]) | (matrix[index] > high[index])
                tally.outside[features[index]] += np.count_nonzero(outside)
