"""How each column is read, and what was seen in it."""

from collections.abc import Mapping

from ootrain.report.text import Facts, percent, shown, table
from ootrain.schema import Schema
from ootrain.store.manifest import ColumnStatistics
from ootrain.units import counted

MOST_IN_A_SUMMARY = 60
_MOST_NAMED = 10


def column_facts(
    schema: Schema, statistics: Mapping[str, ColumnStatistics], rows: int
) -> list[Facts]:
    found = []
    for role, column in [*sorted(schema.roles.items()), *(("feature", f) for f in schema.features)]:
        kind = "category" if column.categorical else column.value_type
        facts: Facts = {"name": column.name, "role": role, "type": kind}
        if column.categorical:
            facts["levels"] = len(column.levels)
        elif role == "feature":
            facts["bins"] = len(column.edges) + 1
        if seen := statistics.get(column.name):
            facts |= {"missing_share": seen.missing / rows, "unkept_share": seen.unkept / rows}
            facts |= {"constant": seen.constant, "unique": seen.unique}
        found.append(facts)
    return found


def column_lines(columns: list[Facts], most: int | None = None) -> list[str]:
    """A table of the first `most` columns, then the useless features among all of them."""
    cells = [("Column", "Type", "Missing", "Kept as", "")]
    for column in columns[:most]:
        missing = percent(column["missing_share"]) if "missing_share" in column else ""
        unkept = column.get("unkept_share")
        note = f"{percent(unkept)} of rows in levels not kept" if unkept else ""
        cells.append((shown(column["name"]), column["type"], missing, codes_of(column), note))
    lines = table(cells, "<<><<")
    if most is not None and len(columns) > most:
        lines.append(f"  ... and {len(columns) - most:,} more, which --json lists.")
    features = [column for column in columns if column["role"] == "feature"]
    for key, why in (("constant", "Constant"), ("unique", "Unique in each row")):
        if names := [feature["name"] for feature in features if feature.get(key)]:
            more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
            listed = ", ".join(map(shown, names[:_MOST_NAMED]))
            lines.append(f"{why}, so of no use (leave out with --ignore): {listed}{more}.")
    return lines


def codes_of(column: Facts) -> str:
    if column["role"] != "feature":
        return f"the {column['role']}"
    return (
        counted(column["bins"], "bin") if "bins" in column else counted(column["levels"], "level")
    )
