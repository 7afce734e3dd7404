"""Telling rows that a program holds from the names of files."""

import os
from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Protocol

from ootrain.settings import as_paths

if TYPE_CHECKING:
    from ootrain.tables.sources import Inputs


class ArrowStream(Protocol):
    """Arrow, pandas and Polars tables, Arrow's batch readers and DuckDB's relations are these."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class LazyQuery(Protocol):
    """A Polars LazyFrame."""

    def collect_batches(self) -> Iterable[ArrowStream]: ...


Rows = ArrowStream | LazyQuery | Iterable[ArrowStream]


def as_inputs(given: Any) -> "Inputs":
    from ootrain.tables.sources import Batches

    if isinstance(given, str | os.PathLike):
        return as_paths(given)
    is_table = hasattr(given, "__arrow_c_stream__") or hasattr(given, "collect_batches")
    if is_table or isinstance(given, dict) or not isinstance(given, Iterable):
        return Batches(given)
    rest = iter(given)
    first = list(islice(rest, 1))
    parts = chain(first, rest)
    return as_paths(parts) if first and isinstance(first[0], str | os.PathLike) else Batches(parts)
