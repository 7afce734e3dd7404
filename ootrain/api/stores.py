"""Column options as they apply to a store that exists."""

from pathlib import Path

from ootrain.errors import UsageError
from ootrain.options import ColumnOptions, TextOptions
from ootrain.schema import ROLE_DTYPES, Schema
from ootrain.settings import flag
from ootrain.store.reader import Store, open_store
from ootrain.tables.names import listed, resolve_names


def schema_of(path: Path) -> Schema:
    """The columns and bins of a store or a model."""
    if path.is_dir():
        with open_store(path) as store:
            return store.schema
    from ootrain.model.file import load_model

    return load_model(path).schema


def narrowing(store: Store, columns: ColumnOptions) -> ColumnOptions:
    """The options that training applies itself. Any other must be as the store was made."""
    settings, roles = store.manifest.settings, store.schema.roles
    fixed = [(role, roles[role].name if role in roles else None) for role in ROLE_DTYPES]
    for name, value in [*fixed, ("max_categories", settings["max_categories"])]:
        if getattr(columns, name) not in (None, value):
            made = f"without {flag(name)}" if value is None else f"with {flag(name)} {value}"
            raise _unchangeable(store, f"was made {made}", name)
    if columns.max_bin and columns.max_bin > settings["max_bin"]:
        raise _unchangeable(store, f"was made with --max-bin {settings['max_bin']}", "max_bin")

    stored = {column.name: column for column in (*store.schema.features, *roles.values())}
    header = list(dict.fromkeys([*settings.get("header", ()), *stored]))
    named = {
        name: resolve_names(getattr(columns, name), header, flag(name))
        for name in ("categorical", "numeric", "ignore", "features")
    }
    for name, categorical, held in (("categorical", True, "numbers"), ("numeric", False, "levels")):
        features = (feature for feature in store.schema.features if feature.name in named[name])
        if differing := [
            feature.name for feature in features if feature.categorical != categorical
        ]:
            raise _unchangeable(store, f"holds {listed(differing)} as {held}", name)
    if absent := sorted({*named["features"]} - stored.keys() - {*named["ignore"]}):
        raise _unchangeable(store, f"was made without {listed(absent)}", "features")
    left_out = {*named["ignore"], *(stored.keys() - {*(named["features"] or stored)})}
    ignore = tuple(name for name in store.schema.names if name in left_out)
    return ColumnOptions(ignore=ignore, max_bin=columns.max_bin)


def check_null_values(store: Store, text: TextOptions) -> None:
    known = {value for feature in store.schema.features for value in feature.null_values}
    if others := sorted({value.strip() for value in text.null_values or ()} - known):
        raise _unchangeable(store, f"did not read {listed(others)} as missing", "null_values")


def _unchangeable(store: Store, fact: str, option: str) -> UsageError:
    return UsageError(
        f"{store.path} {fact}, and {flag(option)} cannot change that. "
        "Leave the option out, or convert the tables again."
    )
