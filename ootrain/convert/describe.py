"""From the sample to a schema: each column's type, and its edges or its commonest levels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from ootrain.convert.choice import Choice
from ootrain.convert.edges import choose_edges
from ootrain.convert.inference import MixedTypes, infer_type
from ootrain.convert.levels import Levels
from ootrain.convert.roles import MOST_CLASSES, role_values
from ootrain.convert.sample import Chunk, Chunks
from ootrain.convert.survey import Survey
from ootrain.errors import OotrainError
from ootrain.kernels.binning import count_distinct
from ootrain.kernels.spellings import ABSENT
from ootrain.runtime import Runtime
from ootrain.schema import Column, Role, Schema, ValueType
from ootrain.tables import arrays, values
from ootrain.tables.cells import BadCell
from ootrain.tables.names import refuse_all
from ootrain.tables.spellings import level_keys, to_keys
from ootrain.tables.values import Conventions

_LEAST_ROWS_OF_AN_ID = 100
_Read = Callable[[pa.Array, Conventions], np.ndarray]


@dataclass(frozen=True)
class Description:
    schema: Schema
    unique: frozenset[str]  # columns whose sampled values all differ, as ids do


def describe(
    survey: Survey, choice: Choice, conventions: Conventions, runtime: Runtime, ahead: int
) -> Description:
    """Raises one error for all the columns that hold a value that cannot be read."""
    describer = _Describer(survey, choice, conventions)
    groups = range(len(survey.sample.groups))
    refuse_all(
        [each for found in runtime.ordered(describer.group, groups, ahead) for each in found]
    )
    features = tuple(describer.features[name] for name in choice.features)
    roles = {role: describer.roles[role] for role in choice.roles}
    return Description(Schema(features, roles), frozenset(describer.unique))


class _Describer:
    def __init__(self, survey: Survey, choice: Choice, conventions: Conventions) -> None:
        self.features: dict[str, Column] = {}
        self.roles: dict[Role, Column] = {}
        self.unique: set[str] = set()
        self._survey, self._choice, self._conventions = survey, choice, conventions

    def group(self, group: int) -> list[str]:
        """Describe one group of the sample's columns, and return their problems."""
        problems = []
        for name, chunks in self._survey.sample.columns(group).items():
            roles = [role for role, column in self._choice.roles.items() if column == name]
            try:
                for role in roles:
                    self.roles[role] = self._role(role, name, chunks)
                if not roles:
                    self.features[name] = self._feature(name, chunks)
            except OotrainError as error:
                problems.append(str(error))
        return problems

    def _feature(self, name: str, chunks: Chunks) -> Column:
        fixed = self._choice.fixed_features.get(name)
        numbers = None
        if not fixed and name not in self._choice.categorical:
            numbers = self._clean_numbers(chunks)
        if numbers is not None:
            column = self._column(name, "number")
        else:
            column = self._with_null_values(fixed) if fixed else self._typed(name, chunks)
        if column.categorical:
            return self._with_levels(column, chunks, self._choice.max_categories)
        if numbers is None:
            read = partial(_numbers, column.value_type)
            numbers = np.concatenate([found for _, found in self._read(name, chunks, read)])
        if any(chunk.array.type == pa.float32() for chunk in chunks()):
            # In other files the same values may be decimals, which no edge should tell from these.
            with np.errstate(over="ignore"):
                numbers = numbers.astype(np.float32, copy=False)
        distinct, counts = _counted(numbers)
        if len(distinct) == len(numbers) and column.value_type == "number":
            self._note_unique(name, len(numbers) * bool((np.floor(distinct) == distinct).all()))
        if fixed:
            return column
        whole = self._survey.sample_rows == self._survey.rows
        return replace(column, edges=choose_edges(distinct, counts, self._choice.max_bin, whole))

    def _role(self, role: Role, name: str, chunks: Chunks) -> Column:
        if fixed := self._choice.fixed_roles.get(role):
            column = self._with_null_values(fixed)
        elif role == "label":
            plain = name not in self._choice.categorical and self._clean_numbers(chunks) is not None
            column = self._column(name, "number") if plain else self._typed(name, chunks)
        elif role == "group":
            column = self._column(name, self._infer(name, chunks, categorical=True))
        else:
            dated = role == "time" and self._infer(name, chunks, categorical=False) == "timestamp"
            column = self._column(name, "timestamp" if dated else "number")
        if column.categorical:
            return self._with_levels(column, chunks, MOST_CLASSES, is_label=True)
        for _ in self._read(name, chunks, partial(role_values, role, column)):
            pass
        return column

    def _clean_numbers(self, chunks: Chunks) -> np.ndarray | None:
        """The usual case, settled without a census of the spellings."""
        found = []
        for chunk in chunks():
            kind, array = values.declared_type(chunk.array.type), chunk.array
            if kind is None and chunk.decimal == "." and not self._conventions.grouped:
                array = values.cast_if_clean(array, pa.float64())
            elif kind != "number":
                return None
            if array is None:
                return None
            if array.type == pa.float32() and not self._conventions.null_values:
                found.append(arrays.filled(array, np.float32, np.nan))
            else:
                found.append(values.to_numbers(array, "number", self._conventions))
        return np.concatenate(found) if found[1:] else found[0]

    def _typed(self, name: str, chunks: Chunks) -> Column:
        categorical = name in self._choice.categorical
        if name in self._choice.numeric:
            kind = self._infer(name, chunks, categorical=True)
            return self._column(name, "number" if kind == "text" else kind)
        kind = self._infer(name, chunks, categorical)
        return replace(self._column(name, kind), categorical=categorical or kind == "text")

    def _infer(self, name: str, chunks: Chunks, categorical: bool) -> ValueType:
        try:
            return infer_type(chunks, self._conventions, categorical)
        except MixedTypes as mixed:
            text, other = map(self._survey.locate, mixed.args)
            raise OotrainError(
                f"Column {name!r} is text in {text}, but not in {other}. "
                "Settle its type with --categorical or --numeric."
            ) from None

    def _with_levels(
        self, column: Column, chunks: Chunks, most: int, is_label: bool = False
    ) -> Column:
        """Add the commonest levels that fit; of equally common ones, those that come first."""
        levels = Levels(column, most, self._conventions)
        read = partial(_keys, column.value_type)
        parts = [(chunk.picks, keys) for chunk, keys in self._read(column.name, chunks, read)]
        picks, keys = map(np.concatenate, zip(*parts, strict=True))
        keys = keys[np.argsort(picks, kind="stable")]
        distinct, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        if len(distinct) == len(keys):
            self._note_unique(column.name, len(keys))
        order = np.lexsort((firsts, -counts))
        wanted = order[levels.codes(distinct[order]) == ABSENT]
        if is_label and len(wanted) > levels.room:
            raise OotrainError(
                f"The label {column.name!r} has more than {MOST_CLASSES:,} classes, which is the "
                "limit. Is this the right --label?"
            )
        wanted = wanted[: levels.room]
        wanted_picks = np.sort(picks)[firsts[wanted]]
        spellings: list[str] = []
        for chunk in chunks():
            rows = np.flatnonzero(np.isin(chunk.picks, wanted_picks))
            spelt = self._conventions.with_decimal(chunk.decimal)
            spellings += levels.spell(chunk.array, rows, len(rows), spelt)
        rows_of = counts[distinct.searchsorted(level_keys(spellings, column.value_type))]
        levels.admit([name for _, name in sorted(zip((-rows_of).tolist(), spellings, strict=True))])
        return levels.column()

    def _read(self, name: str, chunks: Chunks, read: _Read) -> Iterator[tuple[Chunk, np.ndarray]]:
        for chunk in chunks():
            try:
                yield chunk, read(chunk.array, self._conventions.with_decimal(chunk.decimal))
            except BadCell as bad:
                where = self._survey.locate(int(chunk.picks[bad.index]))
                raise bad.explained(name, chunk.array, where) from None

    def _column(self, name: str, value_type: ValueType) -> Column:
        return Column(name, value_type, null_values=self._conventions.null_values)

    def _with_null_values(self, column: Column) -> Column:
        return replace(column, null_values=self._conventions.null_values)

    def _note_unique(self, name: str, distinct_rows: int) -> None:
        if distinct_rows >= _LEAST_ROWS_OF_AN_ID:
            self.unique.add(name)


def _numbers(value_type: ValueType, array: pa.Array, spelt: Conventions) -> np.ndarray:
    return values.to_numbers(array, value_type, spelt)


def _keys(value_type: ValueType, array: pa.Array, spelt: Conventions) -> np.ndarray:
    return to_keys(array, value_type, spelt)


def _counted(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values that are not blank, and the rows of each."""
    ordered, counts = (
        np.sort(numbers).astype(np.float64, copy=False),
        np.empty(len(numbers), np.int64),
    )
    found = count_distinct(ordered, counts)
    return ordered[:found], counts[:found]
