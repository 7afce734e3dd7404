"""Summaries of a store, and of the conversion that made or extended it."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from ootrain.report.columns import MOST_IN_A_SUMMARY, column_facts, column_lines
from ootrain.report.text import Facts, percent, shown
from ootrain.store.manifest import FORMAT_VERSION, Manifest
from ootrain.units import counted, format_duration, format_size

if TYPE_CHECKING:
    from ootrain.convert.converter import ConvertResult


def store_facts(manifest: Manifest, store_bytes: int) -> Facts:
    return {
        "kind": "store",
        "format_version": FORMAT_VERSION,
        "rows": manifest.rows,
        "features": len(manifest.schema.features),
        "unlabelled_rows": manifest.label.missing,
        "store_bytes": store_bytes,
        "files": len(manifest.sources),
        "fingerprint": manifest.fingerprint,
        "columns": column_facts(manifest.schema, manifest.statistics, manifest.rows),
    }


def store_text(path: str, facts: Facts, most_columns: int | None = None) -> str:
    lines = [
        f"{path}: {counted(facts['rows'], 'row')} and {counted(facts['features'], 'feature')} "
        f"from {counted(facts['files'], 'file')}, in {format_size(facts['store_bytes'])}.",
        *column_lines(facts["columns"], most_columns),
    ]
    if unlabelled := facts["unlabelled_rows"]:
        lines.append(f"Without a label, and so left out of training: {counted(unlabelled, 'row')}.")
    return "\n".join(lines)


def conversion_facts(result: "ConvertResult", store_bytes: int, seconds: float) -> Facts:
    return store_facts(result.manifest, store_bytes) | {
        "rows_added": result.rows_added,
        "files_added": result.files_added,
        "drift": [asdict(drift) for drift in result.drift],
        "seconds": seconds,
    }


def conversion_text(path: str, facts: Facts) -> str:
    added = facts["rows_added"]
    if not added:
        return (
            f"Nothing to add: {path} has these files already, and {counted(facts['rows'], 'row')}."
        )
    lines = [
        store_text(path, facts, MOST_IN_A_SUMMARY),
        f"{'Converted' if added == facts['rows'] else 'Appended'} {counted(added, 'row')} from "
        f"{counted(facts['files_added'], 'file')} in {format_duration(facts['seconds'])}.",
    ]
    drifts = sorted(facts["drift"], key=lambda drift: -drift["rows_outside"] - drift["rows_unkept"])
    lines += [_drift_line(drift, added) for drift in drifts[:MOST_IN_A_SUMMARY]]
    if added < facts["rows"] and not drifts:
        lines.append("  All of them lie within the store's bins and levels.")
    return "\n".join(lines)


def _drift_line(drift: Facts, rows: int) -> str:
    if drift["rows_outside"]:
        known, new = (
            "{:.6g} to {:.6g}".format(*drift[key]) for key in ("known_range", "new_range")
        )
        what = (
            f"{percent(drift['rows_outside'] / rows)} of them lie outside the range that the bins "
            f"were made for ({known}); they run from {new}"
        )
    else:
        what = counted(drift["new_levels"], "new level")
        if drift["rows_unkept"]:
            what += f"; {percent(drift['rows_unkept'] / rows)} of them are in levels not kept"
    return f"  {shown(drift['column'])}: {what}."
