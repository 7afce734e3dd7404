"""Which columns are used, and as what, by the options and the headers alone."""

import re
from dataclasses import dataclass, field

from ootrain.errors import OotrainError, UsageError
from ootrain.options import DEFAULT_MAX_BIN, DEFAULT_MAX_CATEGORIES, ColumnOptions
from ootrain.schema import OFFSET_ROLES, ROLE_DTYPES, Column, Role, Schema
from ootrain.tables.names import listed, no_such_column, refuse_all, resolve_names
from ootrain.tables.table import Table

_LISTS = ("categorical", "numeric", "ignore", "features")
# What pandas calls an index with no name when it writes Parquet. It would leak the rows' order.
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True)
class Choice:
    header: list[str]  # every column of the input, used or not
    features: list[str]
    roles: dict[Role, str]
    categorical: frozenset[str]
    numeric: frozenset[str]
    max_bin: int
    max_categories: int
    # From an earlier schema: columns whose type, edges and first levels are settled.
    fixed_features: dict[str, Column] = field(default_factory=dict)
    fixed_roles: dict[Role, Column] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *self.roles.values()]))


def choose_columns(table: Table, options: ColumnOptions, like: Schema | None) -> Choice:
    known = table.column_names(unopened=options.ignore)
    roles = {role: name for role in ROLE_DTYPES if (name := getattr(options, role)) is not None}
    lists = _resolve(table, options, roles, known + _absent(like, known))
    if both := sorted({*lists["categorical"]} & {*lists["numeric"]}):
        raise UsageError(f"{listed(both)} cannot be both --categorical and --numeric.")
    fixed_roles = _inherited_roles(like, roles, known) if like else {}
    roles |= {role: column.name for role, column in fixed_roles.items()}
    if like:
        _check_agreement(like, lists, roles, options.max_bin)
        features = like.names
    else:
        left_out = {*lists["ignore"], *roles.values()}
        indices = {*filter(_PANDAS_INDEX.fullmatch, known)} - {
            *lists["categorical"],
            *lists["numeric"],
        }
        wanted = set(lists["features"]) or set(known) - indices
        features = [name for name in known if name in wanted and name not in left_out]
    if not features:
        advice = table.header_advice() or " Check --ignore and --features."
        raise OotrainError(f"No column is left to be a feature.{advice}")
    choice = Choice(
        known,
        features,
        dict(sorted(roles.items())),
        frozenset(lists["categorical"]),
        frozenset(lists["numeric"]),
        options.max_bin or DEFAULT_MAX_BIN,
        options.max_categories or DEFAULT_MAX_CATEGORIES,
        {feature.name: feature for feature in like.features} if like else {},
        fixed_roles,
    )
    table.check_columns(choice.names)
    return choice


def _absent(like: Schema | None, known: list[str]) -> list[str]:
    present = set(known)
    return [name for name in (like.names if like else ()) if name not in present]


def _resolve(
    table: Table, options: ColumnOptions, roles: dict[Role, str], known: list[str]
) -> dict[str, list[str]]:
    unknown = [(role, name) for role, name in roles.items() if name not in known]
    problems = [f"--{role}: {no_such_column(name, known)}" for role, name in unknown]
    lists = {}
    for flag in _LISTS:
        lists[flag] = resolve_names(getattr(options, flag), known, f"--{flag}", problems)
    if problems:
        problems[-1] += table.header_advice()
    refuse_all(problems)
    return lists


def _inherited_roles(like: Schema, given: dict[Role, str], known: list[str]) -> dict[Role, Column]:
    """A table that is only to be scored may lack the label, and every role that scores ignore."""
    return {
        role: column
        for role, column in like.roles.items()
        if given.get(role, column.name) == column.name
        and (column.name in known or role in OFFSET_ROLES)
    }


def _check_agreement(
    like: Schema, lists: dict[str, list[str]], roles: dict[Role, str], max_bin: int | None
) -> None:
    categorical = {feature.name for feature in like.features if feature.categorical}
    numeric = set(like.names) - categorical
    conflicts = {
        "--categorical": numeric.intersection(lists["categorical"]),
        "--numeric": categorical.intersection(lists["numeric"]),
        "--ignore": set(like.names).intersection(lists["ignore"]),
        "--features": set(like.names).difference(lists["features"] or like.names),
        "--max-bin": {f.name for f in like.features if max_bin and len(f.edges) >= max_bin},
    } | {f"--{role}": {name}.intersection(like.names) for role, name in roles.items()}
    for flag, names in conflicts.items():
        if names:
            raise UsageError(
                f"{flag} would change {listed(sorted(names))}, but the columns and bins are "
                f"already fixed by --like or --append. Leave {flag} out, or convert afresh."
            )
