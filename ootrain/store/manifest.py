"""What a store holds. A store is whatever its manifest says, so the manifest is committed last."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ootrain.document import Damaged, dump_document, load_document
from ootrain.schema import Schema

FORMAT_VERSION = 1
MOST_LABEL_VALUES = 1000
REMEDY = "Restore the store from a copy, or convert the tables again with --overwrite."
# The manifest is the one attribute of the Zarr group.
GROUP_START = b'{"zarr_format": 3, "node_type": "group", "attributes": {"ootrain": '
_GROUP_END = b"}}\n"


@dataclass(frozen=True)
class LabelSummary:
    """The stored labels. With none present, `minimum` is inf and `maximum` is -inf."""

    missing: int = 0
    minimum: float = np.inf
    maximum: float = -np.inf
    # Rows for each distinct value, in rising order; None past MOST_LABEL_VALUES of them.
    values: dict[float, int] | None = field(default_factory=dict)

    @classmethod
    def of(cls, labels: np.ndarray) -> "LabelSummary":
        present = labels[~np.isnan(labels)] + 0.0  # turns -0.0 into 0.0
        if not len(present):
            return cls(len(labels))
        values = None
        # The head alone settles it for most regression labels, and spares sorting them all.
        if len(np.unique(present[: 4 * MOST_LABEL_VALUES])) <= MOST_LABEL_VALUES:
            distinct, counts = np.unique(present, return_counts=True)
            if len(distinct) <= MOST_LABEL_VALUES:
                values = dict(zip(distinct.tolist(), counts.tolist(), strict=True))
        return cls(len(labels) - len(present), float(present.min()), float(present.max()), values)

    def __add__(self, other: "LabelSummary") -> "LabelSummary":
        values = None
        if self.values is not None and other.values is not None:
            distinct = sorted(self.values.keys() | other.values.keys())
            if len(distinct) <= MOST_LABEL_VALUES:
                values = {v: self.values.get(v, 0) + other.values.get(v, 0) for v in distinct}
        minimum, maximum = min(self.minimum, other.minimum), max(self.maximum, other.maximum)
        return LabelSummary(self.missing + other.missing, minimum, maximum, values)

    def to_json(self) -> dict[str, Any]:
        """Numbers are spelt as text, since strict JSON has no infinity."""
        values = None if self.values is None else {repr(v): n for v, n in self.values.items()}
        limits = {"minimum": repr(self.minimum), "maximum": repr(self.maximum)}
        return {"missing": self.missing, **limits, "values": values}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "LabelSummary":
        spelt = data["values"]
        values = None if spelt is None else {float(v): int(n) for v, n in spelt.items()}
        return cls(int(data["missing"]), float(data["minimum"]), float(data["maximum"]), values)


@dataclass(frozen=True)
class ColumnStatistics:
    """What converting saw in one column, over all the rows of the store."""

    missing: int = 0  # rows that were blank
    unkept: int = 0  # rows in levels that were not kept
    constant: bool = False
    unique: bool = False  # a different value in each row, as in an id


@dataclass(frozen=True, eq=False)
class Manifest:
    schema: Schema
    rows: int
    slab_rows: int
    shard_bytes: int  # the most that a shard holds before compression, unless it is one chunk
    # For each slab, the digests of its shards in the order of the layout's blocks, in hex.
    digests: tuple[str, ...]
    label: LabelSummary
    statistics: dict[str, ColumnStatistics]  # by column name
    # The converter's records, as plain JSON: one for each input, and how they were read.
    sources: tuple[dict[str, Any], ...]
    settings: dict[str, Any]
    fingerprint: str  # of the columns and the rows; no path or time has a part in it

    def to_bytes(self) -> bytes:
        content = {
            "rows": self.rows,
            "slab_rows": self.slab_rows,
            "shard_bytes": self.shard_bytes,
            "fingerprint": self.fingerprint,
            "label": self.label.to_json(),
            "settings": self.settings,
            "sources": self.sources,
            "statistics": {name: asdict(counts) for name, counts in self.statistics.items()},
            "schema": self.schema.to_json(),
            "digests": self.digests,
        }
        return GROUP_START + dump_document("store", FORMAT_VERSION, content) + _GROUP_END

    @classmethod
    def from_bytes(cls, data: bytes, path: Path) -> "Manifest":
        framed = data.startswith(GROUP_START) and data.endswith(_GROUP_END)
        document = data[len(GROUP_START) : -len(_GROUP_END)] if framed else b""
        content = load_document("store", FORMAT_VERSION, document, path, REMEDY)
        try:
            return cls(
                Schema.from_json(content["schema"]),
                int(content["rows"]),
                int(content["slab_rows"]),
                int(content.get("shard_bytes", 2**22)),
                tuple(bytes.fromhex(digests).hex() for digests in content["digests"]),
                LabelSummary.from_json(content["label"]),
                {name: ColumnStatistics(**seen) for name, seen in content["statistics"].items()},
                tuple(content["sources"]),
                dict(content["settings"]),
                bytes.fromhex(content["fingerprint"]).hex(),
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Damaged(f"{path} is damaged: an entry is missing or wrong. {REMEDY}") from None


def content_fingerprint(schema: Schema, rows: int, digests: tuple[str, ...]) -> str:
    hashed = hashlib.sha256(json.dumps([rows, digests, sorted(schema.roles)]).encode())
    for column in (*schema.features, *(schema.roles[role] for role in sorted(schema.roles))):
        described = [column.name, column.value_type, column.categorical, len(column.edges)]
        hashed.update(json.dumps([described, column.levels]).encode())
        hashed.update(np.asarray(column.edges, "<f8").tobytes())
    return hashed.hexdigest()
