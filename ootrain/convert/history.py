"""The files that a store was made from, so that an append adds each file once."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ootrain.tables.names import refuse_all
from ootrain.tables.sources import Source

Record = dict[str, Any]


def record_of(source: Source) -> Record:
    path = None if source.pipe_digest else str(source.path.parent.resolve() / source.path.name)
    return {
        "path": path,
        "bytes": source.size_bytes,
        "modified_ns": source.modified_ns,
        "digest": source.digest,
    }


def new_sources(sources: Sequence[Source], records: Iterable[Record]) -> list[Source]:
    """Those of `sources` that the store does not have. One that it has, changed, is an error."""
    by_path: dict[str, Record] = {}
    by_content: dict[tuple[int, str], list[Record]] = {}
    for record in records:
        by_path[record["path"]] = record
        by_content.setdefault((record["bytes"], record["digest"]), []).append(record)
    new, problems = [], []
    for source in sources:
        now = record_of(source)
        earlier = by_path.get(now["path"]) if now["path"] else None
        if earlier is None or not earlier["bytes"]:
            alike = by_content.get((now["bytes"], now["digest"]), ())
            if not any(_is_same_file(source, record) for record in alike):
                new.append(source)
        elif not is_unchanged(source, now, earlier):
            problems.append(
                f"{source.name} has changed since it was added to the store (its size, content or "
                "time of modification). Restore it, leave it out, or rebuild with --overwrite."
            )
    refuse_all(problems)
    return new


def is_unchanged(source: Source, now: Record, earlier: Record) -> bool:
    """The digest covers a small file, so there a new time of modification means nothing."""
    keys = ["path", "bytes", "digest", *([] if source.digest_is_whole else ["modified_ns"])]
    return all(now[key] == earlier[key] for key in keys)


def _is_same_file(source: Source, record: Record) -> bool:
    """For equal content: the same pipe again, or a file whose folder has been moved."""
    if record["path"] is None or source.pipe_digest:
        return record["path"] is None and source.pipe_digest is not None
    earlier = Path(record["path"])
    same_keys = [part for part in earlier.parent.parts if "=" in part] == [
        part for part in source.path.parent.resolve().parts if "=" in part
    ]
    moved = earlier.name == source.path.name and same_keys and not earlier.exists()
    return moved and (source.modified_ns == record["modified_ns"] or not source.digest_is_whole)
