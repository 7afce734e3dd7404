"""A job's estimate."""

from ootrain.report.columns import MOST_IN_A_SUMMARY, column_lines
from ootrain.report.text import Facts, table
from ootrain.units import counted, format_duration, format_size


def plan_text(facts: Facts) -> str:
    rows = counted(facts["rows"], "row")
    heading = f"{rows}:" if facts["exact"] else f"About {rows}, judged from parts of the input:"
    cells = [("Step", "Scratch", "Memory", "Time")]
    for name, step in facts["steps"].items():
        scratch, memory = map(format_size, (step["scratch_bytes"], step["memory_bytes"]))
        cells.append((name, scratch, memory, format_duration(step["seconds"])))
    takes = "will take about" if "convert" in facts["steps"] else "takes"
    return "\n".join(
        [
            heading,
            *column_lines(facts["columns"], MOST_IN_A_SUMMARY),
            f"The store {takes} {format_size(facts['store_bytes'])}. Estimates for this machine:",
            *table(cells, "<>>>"),
        ]
    )
